//! Loads and stores of vectors that check their bounds, so that kernels need no `unsafe` of their own.
#![cfg(target_arch = "x86_64")]

use std::arch::x86_64::{__m128i, __m256i};

use bytemuck::{Pod, bytes_of, cast_slice, cast_slice_mut, pod_read_unaligned};

/// Whether the kernels' instructions are there. Every processor with AVX2 has the others too.
#[inline]
pub fn has_avx2() -> bool {
    is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi2") && is_x86_feature_detected!("lzcnt")
}

/// The 16 bytes from element `at` on.
#[inline(always)]
pub fn load16<T: Pod>(from: &[T], at: usize) -> __m128i {
    pod_read_unaligned(cast_slice(&from[at..at + 16 / size_of::<T>()]))
}

/// The 32 bytes from element `at` on.
#[inline(always)]
pub fn load32<T: Pod>(from: &[T], at: usize) -> __m256i {
    pod_read_unaligned(cast_slice(&from[at..at + 32 / size_of::<T>()]))
}

/// Writes `vector` from element `at` on.
#[inline(always)]
pub fn store<T: Pod, V: Pod>(to: &mut [T], at: usize, vector: V) {
    cast_slice_mut(&mut to[at..at + size_of::<V>() / size_of::<T>()]).copy_from_slice(bytes_of(&vector));
}
