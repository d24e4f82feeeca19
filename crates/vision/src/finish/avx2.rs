//! RGB bytes to planes of `float32`, sixteen pixels at a time.
//!
//! The values must be the table's, to the bit. Each division is a product with a reciprocal in two parts, and a formula
//! is used only after it has reproduced all of the table.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

/// For each channel: the mean, and the reciprocal of the deviation.
#[derive(Clone, Copy)]
pub struct Formula([(f32, [f32; 2]); 3]);

/// `1 / x`, and what rounding took from it.
const fn reciprocal(x: f32) -> [f32; 2] {
    let exact = 1.0 / x as f64;
    [exact as f32, (exact - exact as f32 as f64) as f32]
}

impl Formula {
    /// The formula for `(byte / 255 - mean) / deviation`, if this processor has it and it gives `tables`.
    pub fn matching(norms: [(f32, f32); 3], tables: &[[u32; 256]]) -> Option<Self> {
        (is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")).then_some(())?;
        let formula = Self(norms.map(|(mean, deviation)| (mean, reciprocal(deviation))));
        let (row, mut lines): (Vec<u8>, _) = ((0..=255).flat_map(|byte| [byte; 3]).collect(), [[0; 4 * 256]; 3]);
        let [red, green, blue] = &mut lines;
        formula.apply(&row, [red, green, blue], false);
        (lines.as_flattened() == bytemuck::cast_slice(tables.as_flattened())).then_some(formula)
    }

    /// Converts the whole groups of sixteen pixels in `row`, and returns how many pixels those are.
    ///
    /// With `streams`, lines that are whole cache lines go straight to memory, which saves reading them first.
    /// [`fence`] must then come before they are used.
    pub fn apply(&self, row: &[u8], lines: [&mut [u8]; 3], streams: bool) -> usize {
        let streams = streams && lines.iter().all(|line| (line.as_ptr().addr() | line.len()) % 64 == 0);
        // SAFETY: a formula exists only where the processor has both features, and streamed lines are aligned.
        unsafe { if streams { self.convert::<true>(row, lines) } else { self.convert::<false>(row, lines) } };
        row.len() / 48 * 16
    }

    /// With `STREAMS`, each line must begin at a multiple of 32.
    #[target_feature(enable = "avx2,fma")]
    unsafe fn convert<const STREAMS: bool>(&self, row: &[u8], lines: [&mut [u8]; 3]) {
        let times =
            |x, [high, low]: [f32; 2]| _mm256_fmadd_ps(x, _mm256_set1_ps(high), _mm256_mul_ps(x, _mm256_set1_ps(low)));
        let channel = |group: [__m256i; 2], number: i32, (mean, by_deviation), to: &mut [u8; 64]| {
            let picks = _mm256_add_epi32(_mm256_setr_epi32(0, 3, 6, 9, 4, 7, 10, 13), _mm256_set1_epi32(number - 256));
            for (bytes, to) in group.into_iter().zip(to.as_chunks_mut::<32>().0) {
                let x = times(_mm256_cvtepi32_ps(_mm256_shuffle_epi8(bytes, picks)), const { reciprocal(255.0) });
                let (x, to) = (times(_mm256_sub_ps(x, _mm256_set1_ps(mean)), by_deviation), to.as_mut_ptr().cast());
                // SAFETY: `to` has 32 bytes, and is aligned where it is streamed.
                unsafe { if STREAMS { _mm256_stream_ps(to, x) } else { _mm256_storeu_ps(to, x) } };
            }
        };
        // The halves of a register hold bytes 0 to 15 and 8 to 23 of eight pixels, and each gives four.
        // SAFETY: both loads of 16 bytes lie within the slices that they are given.
        let load = |eight: &[u8]| unsafe { _mm256_loadu2_m128i(eight[8..24].as_ptr().cast(), eight.as_ptr().cast()) };
        let ([red, green, blue], norms) = (lines.map(|line| line.as_chunks_mut::<64>().0), self.0);
        for (((group, red), green), blue) in row.as_chunks::<48>().0.iter().zip(red).zip(green).zip(blue) {
            let group = [load(group), load(&group[24..])];
            channel(group, 0, norms[0], red);
            channel(group, 1, norms[1], green);
            channel(group, 2, norms[2], blue);
        }
    }
}

/// Waits for this thread's streamed stores.
pub fn fence() {
    // SAFETY: every x86-64 processor has SSE.
    unsafe { _mm_sfence() };
}
