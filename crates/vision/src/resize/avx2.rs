//! The resize kernels for AVX2. They give the same bytes as the plain ones.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::Weights;
use crate::simd::{has_avx2, load16, load32, store};

/// Resizes as many pixels of an RGB row as it can, and returns how many.
pub fn across_rgb(weights: &Weights, row: &[u8], to: &mut [u8]) -> usize {
    // SAFETY: the processor has AVX2.
    if has_avx2() { unsafe { across_rgb_avx2(weights, row, to) } } else { 0 }
}

/// Blends rows, or returns false if the processor cannot.
pub fn down(ring: &[u8], starts: &[usize], weights: (&[i16], u32), to: &mut [u8]) -> bool {
    // SAFETY: the processor has AVX2.
    has_avx2().then(|| unsafe { down_avx2(ring, starts, weights, to) }).is_some()
}

#[target_feature(enable = "avx2")]
fn across_rgb_avx2(weights: &Weights, row: &[u8], to: &mut [u8]) -> usize {
    let both = |mask: [i8; 16]| _mm256_broadcastsi128_si256(load16(&mask, 0));
    // Two neighbouring pixels as the 16-bit pairs (r, r), (g, g), (b, b), for one multiply-add with a pair of weights.
    let first_two = both([0, -1, 3, -1, 1, -1, 4, -1, 2, -1, 5, -1, -1, -1, -1, -1]);
    let next_two = both([6, -1, 9, -1, 7, -1, 10, -1, 8, -1, 11, -1, -1, -1, -1, -1]);
    let without_gaps = both([0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, -1, -1, -1, -1]);
    let (half, shift) = (_mm256_set1_epi32(1 << (weights.shift - 1)), _mm_cvtsi32_si128(weights.shift as i32));
    let (quads, _) = weights.fixed.as_chunks::<4>();
    let per_pixel = weights.taps / 4;

    let (groups, _) = weights.spans.as_chunks::<8>();
    for (group, (spans, quads)) in groups.iter().zip(quads.chunks_exact(8 * per_pixel)).enumerate() {
        // Output pixel i is in the low half of sums[i], and pixel i + 4 in its high half.
        let mut sums = [half; 4];
        for quad in 0..per_pixel {
            for (i, sum) in sums.iter_mut().enumerate() {
                let pixels = |i: usize| load16(row, spans[i].0 * 3 + quad * 12);
                let four = |i: usize| _mm256_set1_epi64x(bytemuck::cast(quads[i * per_pixel + quad]));
                let (pixels, four) =
                    (_mm256_set_m128i(pixels(i + 4), pixels(i)), _mm256_blend_epi32::<0xF0>(four(i), four(i + 4)));
                let a = _mm256_madd_epi16(_mm256_shuffle_epi8(pixels, first_two), _mm256_shuffle_epi32::<0x00>(four));
                let b = _mm256_madd_epi16(_mm256_shuffle_epi8(pixels, next_two), _mm256_shuffle_epi32::<0x55>(four));
                *sum = _mm256_add_epi32(*sum, _mm256_add_epi32(a, b));
            }
        }
        let words =
            |i: usize| _mm256_packs_epi32(_mm256_sra_epi32(sums[i], shift), _mm256_sra_epi32(sums[i + 1], shift));
        let bytes = _mm256_shuffle_epi8(_mm256_packus_epi16(words(0), words(2)), without_gaps);
        store(to, group * 24, _mm256_castsi256_si128(bytes));
        store(to, group * 24 + 12, _mm256_extracti128_si256::<1>(bytes));
    }
    groups.len() * 8
}

#[target_feature(enable = "avx2")]
fn down_avx2(ring: &[u8], starts: &[usize], (weights, shift): (&[i16], u32), to: &mut [u8]) {
    let (zero, half, shift) =
        (_mm256_setzero_si256(), _mm256_set1_epi32(1 << (shift - 1)), _mm_cvtsi32_si128(shift as i32));
    for (block, to) in to.as_chunks_mut::<32>().0.iter_mut().enumerate() {
        let mut sums = [half; 4];
        for (&[a, b], &pair) in starts.as_chunks::<2>().0.iter().zip(weights.as_chunks::<2>().0) {
            let (a, b, pair) =
                (load32(ring, a + block * 32), load32(ring, b + block * 32), _mm256_set1_epi32(bytemuck::cast(pair)));
            let (low, high) = (_mm256_unpacklo_epi8(a, b), _mm256_unpackhi_epi8(a, b));
            sums[0] = _mm256_add_epi32(sums[0], _mm256_madd_epi16(_mm256_unpacklo_epi8(low, zero), pair));
            sums[1] = _mm256_add_epi32(sums[1], _mm256_madd_epi16(_mm256_unpackhi_epi8(low, zero), pair));
            sums[2] = _mm256_add_epi32(sums[2], _mm256_madd_epi16(_mm256_unpacklo_epi8(high, zero), pair));
            sums[3] = _mm256_add_epi32(sums[3], _mm256_madd_epi16(_mm256_unpackhi_epi8(high, zero), pair));
        }
        let words =
            |i: usize| _mm256_packs_epi32(_mm256_sra_epi32(sums[i], shift), _mm256_sra_epi32(sums[i + 1], shift));
        store(to, 0, _mm256_packus_epi16(words(0), words(2)));
    }
}
