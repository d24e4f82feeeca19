//! The formula for AVX2, sixteen pixels at a time.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::formula::{Norms, reciprocal};

pub fn are_there() -> bool {
    is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")
}

#[target_feature(enable = "avx2,fma")]
pub fn convert(norms: Norms, row: &[u8], lines: [&mut [u8]; 3], streams: bool) {
    let streams = streams && lines.iter().all(|line| (line.as_ptr().addr() | line.len()) % 64 == 0);
    // SAFETY: streamed lines are aligned.
    unsafe { if streams { kernel::<true>(norms, row, lines) } else { kernel::<false>(norms, row, lines) } };
}

/// With `STREAMS`, each line must begin at a multiple of 32.
#[target_feature(enable = "avx2,fma")]
unsafe fn kernel<const STREAMS: bool>(norms: Norms, row: &[u8], lines: [&mut [u8]; 3]) {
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
    let [red, green, blue] = lines.map(|line| line.as_chunks_mut::<64>().0);
    for (((group, red), green), blue) in row.as_chunks::<48>().0.iter().zip(red).zip(green).zip(blue) {
        let group = [load(group), load(&group[24..])];
        channel(group, 0, norms[0], red);
        channel(group, 1, norms[1], green);
        channel(group, 2, norms[2], blue);
    }
}

/// Waits for this thread's streamed stores.
pub fn fence() {
    // SAFETY: every x86-64 processor has SSE.
    unsafe { _mm_sfence() };
}
