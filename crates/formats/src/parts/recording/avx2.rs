//! Frames of `float32` straight into rows, eight channels and eight frames at a time.

use std::arch::x86_64::*;

use bytemuck::{bytes_of, cast_slice_mut, pod_read_unaligned};
use forebay_core::storage::prefetch;

use super::decode::{Calibration, Encoding};

/// The channels and the frames of a square.
const SIDE: usize = 8;
/// The squares that are done side by side, so that frames are read in their order and the rows written are still few.
const ABREAST: usize = 4;
/// The bytes between what is read and what is fetched.
const AHEAD: usize = 4096;

/// Eight neighbouring channels, and for each that is wanted where its row starts.
#[derive(Clone, Copy, Default)]
struct Group {
    first: usize,
    rows: [Option<usize>; SIDE],
    gains: [f64; SIDE],
}

#[target_feature(enable = "avx2")]
#[inline]
fn transpose([a, b, c, d, e, f, g, h]: [__m256; SIDE]) -> [__m256; SIDE] {
    let four = |a, b, c, d| {
        let (low, high) = (
            [_mm256_unpacklo_ps(a, b), _mm256_unpacklo_ps(c, d)],
            [_mm256_unpackhi_ps(a, b), _mm256_unpackhi_ps(c, d)],
        );
        [
            _mm256_shuffle_ps::<0x44>(low[0], low[1]),
            _mm256_shuffle_ps::<0xEE>(low[0], low[1]),
            _mm256_shuffle_ps::<0x44>(high[0], high[1]),
            _mm256_shuffle_ps::<0xEE>(high[0], high[1]),
        ]
    };
    let (early, late, mut turned) = (four(a, b, c, d), four(e, f, g, h), [a; SIDE]);
    for i in 0..4 {
        turned[i] = _mm256_permute2f128_ps::<0x20>(early[i], late[i]);
        turned[i + 4] = _mm256_permute2f128_ps::<0x31>(early[i], late[i]);
    }
    turned
}

/// As [`decode`](super::decode) rounds: in single precision only if `IS_NARROW`, which says that the gain fits in that.
#[target_feature(enable = "avx2")]
#[inline]
fn scaled<const IS_NARROW: bool>(numbers: __m256, gain: f64) -> __m256 {
    if IS_NARROW {
        return _mm256_add_ps(_mm256_mul_ps(numbers, _mm256_set1_ps(gain as f32)), _mm256_setzero_ps());
    }
    let half = |half| {
        _mm256_cvtpd_ps(_mm256_add_pd(_mm256_mul_pd(_mm256_cvtps_pd(half), _mm256_set1_pd(gain)), _mm256_setzero_pd()))
    };
    _mm256_set_m128(half(_mm256_extractf128_ps::<1>(numbers)), half(_mm256_castps256_ps128(numbers)))
}

/// Writes `groups` of `frames`, which have `frame` bytes each, and meanwhile fetches what follows.
#[target_feature(enable = "avx2")]
fn turn<const IS_NARROW: bool>(
    (frames, frame, next): (&[u8], usize, &[u8]),
    groups: &[Group],
    order: [u8; 32],
    to: &mut [f32],
) {
    let count = frames.len() / frame;
    // The last square overlaps the one before.
    for start in (0..count).step_by(SIDE).map(|start| start.min(count - SIDE)) {
        let ahead = start * frame + AHEAD;
        let later = frames.get(ahead..).or_else(|| next.get(ahead - frames.len()..)).unwrap_or_default();
        prefetch(&later[..later.len().min(SIDE * frame)]);
        for group in groups {
            let (square, mut loaded) = (&frames[start * frame + 4 * group.first..], [_mm256_setzero_ps(); SIDE]);
            for (i, own) in loaded.iter_mut().enumerate() {
                *own = _mm256_castsi256_ps(_mm256_shuffle_epi8(
                    pod_read_unaligned(&square[i * frame..][..32]),
                    bytemuck::cast(order),
                ));
            }
            for ((row, &gain), numbers) in group.rows.iter().zip(&group.gains).zip(transpose(loaded)) {
                if let Some(row) = row {
                    cast_slice_mut(&mut to[row + start..][..SIDE])
                        .copy_from_slice(bytes_of(&scaled::<IS_NARROW>(numbers, gain)));
                }
            }
        }
    }
}

/// As `spread` of the interleaved layout, for rows that start every `stride` floats. False if it does not fit this
/// processor or these frames, and has done nothing.
#[allow(unsafe_code)]
pub fn spread(
    (frames, next): (&[u8], &[u8]),
    (encoding, calibrations): (Encoding, &[Calibration]),
    (channels, rows): (&[usize], &[usize]),
    (to, stride): (&mut [f32], usize),
) -> bool {
    let (all, frame) = (calibrations.len(), 4 * calibrations.len());
    let is_plain = |&channel: &usize| {
        matches!(calibrations[channel], Calibration { offset: 0.0, unit: 1.0, is_masked: false, .. })
    };
    let fits = matches!(encoding, Encoding::F32Be | Encoding::F32Le) && all >= SIDE && frames.len() >= SIDE * frame;
    if !(fits && is_x86_feature_detected!("avx2") && channels.iter().all(is_plain)) {
        return false;
    }
    let order = std::array::from_fn(|byte| (byte as u8 % 16) ^ if encoding == Encoding::F32Be { 3 } else { 0 });
    let mut rows = rows.iter().peekable();
    while rows.peek().is_some() {
        let (mut groups, mut count) = ([Group::default(); ABREAST], 0);
        while let Some((group, &&row)) = groups.get_mut(count).zip(rows.peek()) {
            (group.first, count) = (channels[row].min(all - SIDE), count + 1);
            group.gains = std::array::from_fn(|i| calibrations[group.first + i].gain);
            while let Some(&row) = rows.next_if(|&&row| group.rows.get(channels[row] - group.first) == Some(&None)) {
                group.rows[channels[row] - group.first] = Some(row * stride);
            }
        }
        let is_narrow = groups[..count].iter().flat_map(|group| group.gains).all(|gain| f64::from(gain as f32) == gain);
        let turn = if is_narrow { turn::<true> } else { turn::<false> };
        // SAFETY: the processor has AVX2.
        unsafe { turn((frames, frame, next), &groups[..count], order, to) };
    }
    true
}
