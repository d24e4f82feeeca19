//! The resize kernels for AVX2. They give the same bytes as the plain ones.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::Weights;

fn has_avx2() -> bool {
    is_x86_feature_detected!("avx2")
}

/// The weights across an RGB row, laid out as the kernel reads them.
///
/// It makes eight pixels at a time, in four vectors: pixel `i` in the low half of vector `i`, and pixel `i + 4` in its
/// high half. One multiply-add takes two neighbouring input pixels.
#[derive(Default)]
pub struct RgbPlan {
    /// Where the input of each output pixel starts, in bytes.
    starts: Vec<[u32; 8]>,
    /// For each eight pixels, for each pair of their taps, the weights of the four vectors.
    weights: Vec<[__m256i; 4]>,
    pairs: usize,
    shift: u32,
    /// No load reaches past this many bytes of a row.
    reach: usize,
}

impl RgbPlan {
    pub fn set(&mut self, weights: &Weights) {
        let (pixels, last) = (weights.spans.len(), weights.spans.len() - 1);
        self.pairs = match weights.spans.iter().map(|span| span.1).max() {
            Some(..=2) => 1,
            most => most.unwrap_or(0).next_multiple_of(4) / 2,
        };
        self.shift = weights.shift;
        self.starts.clear();
        self.weights.clear();
        for first in (0..pixels).step_by(8) {
            let eight: [usize; 8] = std::array::from_fn(|i| last.min(first + i));
            self.starts.push(eight.map(|pixel| weights.spans[pixel].0 as u32 * 3));
            for pair in 0..self.pairs {
                let half = |i: usize| [weights.of(eight[i]).as_chunks::<2>().0[pair]; 4];
                self.weights.push(std::array::from_fn(|i| bytemuck::cast([half(i), half(i + 4)])));
            }
        }
        let furthest = self.starts.iter().flatten().max().map_or(0, |&start| start as usize);
        self.reach = furthest + (self.pairs.div_ceil(2) - 1) * 12 + 16;
    }

    /// Resizes `row`, or returns false if the processor cannot.
    pub fn run(&self, row: &[u8], to: &mut [u8]) -> bool {
        // SAFETY: the processor has AVX2.
        has_avx2().then(|| unsafe { self.run_avx2(row, to) }).is_some()
    }

    #[target_feature(enable = "avx2")]
    fn run_avx2(&self, row: &[u8], to: &mut [u8]) {
        match self.pairs {
            1 => self.kernel::<1>(row, to),
            2 => self.kernel::<2>(row, to),
            _ => self.kernel::<0>(row, to),
        }
    }

    /// `PAIRS` is `self.pairs`, which lets the loops unroll, or 0.
    #[target_feature(enable = "avx2")]
    fn kernel<const PAIRS: usize>(&self, row: &[u8], to: &mut [u8]) {
        let both = |mask: [i8; 16]| _mm256_broadcastsi128_si256(bytemuck::cast(mask));
        // Two neighbouring pixels as the 16-bit pairs (r, r), (g, g), (b, b).
        let first_two = both([0, -1, 3, -1, 1, -1, 4, -1, 2, -1, 5, -1, -1, -1, -1, -1]);
        let next_two = both([6, -1, 9, -1, 7, -1, 10, -1, 8, -1, 11, -1, -1, -1, -1, -1]);
        let without_gaps = both([0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, -1, -1, -1, -1]);
        let (half, shift) = (_mm256_set1_epi32(1 << (self.shift - 1)), _mm256_set1_epi32(self.shift as i32));
        let (row, pairs) = (&row[..self.reach], if PAIRS == 0 { self.pairs } else { PAIRS });

        for (group, (starts, weights)) in self.starts.iter().zip(self.weights.chunks_exact(pairs)).enumerate() {
            let mut sums = [half; 4];
            for (quad, weights) in weights.chunks(2).enumerate() {
                for (i, sum) in sums.iter_mut().enumerate() {
                    // SAFETY: `reach` is the furthest start, plus the last quad's offset, plus the 16 bytes loaded.
                    let pixels = unsafe {
                        let at = |i: usize| row.as_ptr().add(starts[i] as usize + quad * 12).cast();
                        _mm256_loadu2_m128i(at(i + 4), at(i))
                    };
                    for (weights, pick) in weights.iter().zip([first_two, next_two]) {
                        *sum = _mm256_add_epi32(*sum, _mm256_madd_epi16(_mm256_shuffle_epi8(pixels, pick), weights[i]));
                    }
                }
            }
            let words =
                |i: usize| _mm256_packs_epi32(_mm256_srav_epi32(sums[i], shift), _mm256_srav_epi32(sums[i + 1], shift));
            let bytes = _mm256_shuffle_epi8(_mm256_packus_epi16(words(0), words(2)), without_gaps);
            let bytes = _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 1, 2, 4, 5, 6, 3, 7));
            to[group * 24..][..32].copy_from_slice(bytemuck::bytes_of(&bytes));
        }
    }
}

/// Blends rows, or returns false if the processor cannot.
pub fn down(ring: &[u8], starts: &[usize], weights: (&[i16], u32), to: &mut [u8]) -> bool {
    // SAFETY: the processor has AVX2.
    has_avx2().then(|| unsafe { down_avx2(ring, starts, weights, to) }).is_some()
}

#[target_feature(enable = "avx2")]
fn down_avx2(ring: &[u8], starts: &[usize], (weights, shift): (&[i16], u32), to: &mut [u8]) {
    let (zero, half, shift) =
        (_mm256_setzero_si256(), _mm256_set1_epi32(1 << (shift - 1)), _mm256_set1_epi32(shift as i32));
    assert!(starts.iter().all(|&start| start <= ring.len() && to.len() <= ring.len() - start));
    for (block, to) in to.as_chunks_mut::<32>().0.iter_mut().enumerate() {
        let mut sums = [half; 4];
        for (rows, &pair) in starts.as_chunks::<2>().0.iter().zip(weights.as_chunks::<2>().0) {
            // SAFETY: each row has as many bytes in `ring` as `to` has, as was just asserted.
            let load = |start: usize| unsafe { _mm256_loadu_si256(ring.as_ptr().add(start + block * 32).cast()) };
            let (a, b, pair) = (load(rows[0]), load(rows[1]), _mm256_set1_epi32(bytemuck::cast(pair)));
            let (low, high) = (_mm256_unpacklo_epi8(a, b), _mm256_unpackhi_epi8(a, b));
            sums[0] = _mm256_add_epi32(sums[0], _mm256_madd_epi16(_mm256_unpacklo_epi8(low, zero), pair));
            sums[1] = _mm256_add_epi32(sums[1], _mm256_madd_epi16(_mm256_unpackhi_epi8(low, zero), pair));
            sums[2] = _mm256_add_epi32(sums[2], _mm256_madd_epi16(_mm256_unpacklo_epi8(high, zero), pair));
            sums[3] = _mm256_add_epi32(sums[3], _mm256_madd_epi16(_mm256_unpackhi_epi8(high, zero), pair));
        }
        let words =
            |i: usize| _mm256_packs_epi32(_mm256_srav_epi32(sums[i], shift), _mm256_srav_epi32(sums[i + 1], shift));
        *to = bytemuck::cast(_mm256_packus_epi16(words(0), words(2)));
    }
}
