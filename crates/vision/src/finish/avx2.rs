//! RGB bytes to planes of `float32`, eight pixels at a time.
//!
//! The values must be the table's, to the bit. Each division is a product and a correction, and a formula is used
//! only after it has reproduced all of the table.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

/// For each channel: the mean, the deviation, and its reciprocal.
#[derive(Clone, Copy)]
pub struct Formula([[f32; 3]; 3]);

impl Formula {
    /// The formula for `(byte / 255 - mean) / deviation`, if this processor has it and it gives `tables`.
    pub fn matching(norms: [(f32, f32); 3], tables: &[[u32; 256]]) -> Option<Self> {
        (is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")).then_some(())?;
        let formula = Self(norms.map(|(mean, deviation)| [mean, deviation, 1.0 / deviation]));
        let (row, mut lines): (Vec<u8>, _) = ((0..=255).flat_map(|byte| [byte; 3]).collect(), [[0; 4 * 256]; 3]);
        let [red, green, blue] = &mut lines;
        formula.apply(&row, [red, green, blue]);
        (lines.as_flattened() == bytemuck::cast_slice(tables.as_flattened())).then_some(formula)
    }

    /// Converts the whole groups of eight pixels in `row`, and returns how many pixels those are.
    pub fn apply(&self, row: &[u8], lines: [&mut [u8]; 3]) -> usize {
        // SAFETY: a formula exists only where the processor has both features.
        unsafe { self.convert(row, lines) };
        row.len() / 24 * 8
    }

    #[target_feature(enable = "avx2,fma")]
    fn convert(&self, row: &[u8], lines: [&mut [u8]; 3]) {
        let divide = |x, by, reciprocal| {
            let guess = _mm256_mul_ps(x, reciprocal);
            _mm256_fmadd_ps(_mm256_fnmadd_ps(guess, by, x), reciprocal, guess)
        };
        for (channel, (line, constants)) in (0..).zip(lines.into_iter().zip(self.0)) {
            let [mean, deviation, reciprocal] = constants.map(|constant| _mm256_set1_ps(constant));
            // The halves hold bytes 0 to 15 and 8 to 23 of a group, and each gives four pixels.
            let picks = _mm256_add_epi32(_mm256_setr_epi32(0, 3, 6, 9, 4, 7, 10, 13), _mm256_set1_epi32(channel - 256));
            for (group, to) in row.as_chunks::<24>().0.iter().zip(line.as_chunks_mut::<32>().0) {
                // SAFETY: both loads of 16 bytes lie within the group.
                let bytes = unsafe { _mm256_loadu2_m128i(group[8..].as_ptr().cast(), group.as_ptr().cast()) };
                let x = _mm256_cvtepi32_ps(_mm256_shuffle_epi8(bytes, picks));
                let x = divide(x, _mm256_set1_ps(255.0), _mm256_set1_ps(1.0 / 255.0));
                let x = divide(_mm256_sub_ps(x, mean), deviation, reciprocal);
                // SAFETY: `to` has 32 bytes.
                unsafe { _mm256_storeu_ps(to.as_mut_ptr().cast(), x) };
            }
        }
    }
}
