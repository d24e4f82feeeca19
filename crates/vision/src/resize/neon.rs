//! The resize kernels for NEON. They give the same bytes as the plain ones.
#![allow(unsafe_code)]

use std::arch::aarch64::*;

use bytemuck::{cast, pod_read_unaligned};

use super::Weights;

/// Sums as bytes.
#[inline]
#[target_feature(enable = "neon")]
fn narrow([low, high]: [int32x4_t; 2], shift: u32) -> [u8; 8] {
    let half = |sums| vqmovn_s32(vrshlq_s32(sums, vdupq_n_s32(-(shift as i32))));
    cast(vqmovun_s16(vcombine_s16(half(low), half(high))))
}

#[inline]
#[target_feature(enable = "neon")]
fn widened(bytes: &[u8]) -> int16x8_t {
    vreinterpretq_s16_u16(vmovl_u8(pod_read_unaligned(&bytes[..8])))
}

/// Resizes a row of RGB. One load takes two neighbouring pixels.
pub fn across_rgb(weights: &Weights, row: &[u8], to: &mut [u8]) {
    #[target_feature(enable = "neon")]
    fn kernel(weights: &Weights, row: &[u8], to: &mut [u8]) {
        for (output, &(first, count)) in weights.spans.iter().enumerate() {
            let mut sum = vdupq_n_s32(0);
            for (pair, &[a, b]) in weights.of(output).as_chunks().0[..count.div_ceil(2)].iter().enumerate() {
                let pixels = widened(&row[3 * first + 6 * pair..]);
                let second = vget_low_s16(vextq_s16::<3>(pixels, pixels));
                sum = vmlal_n_s16(vmlal_n_s16(sum, vget_low_s16(pixels), a), second, b);
            }
            to[3 * output..][..8].copy_from_slice(&narrow([sum; 2], weights.shift));
        }
    }
    // SAFETY: every such processor has NEON.
    unsafe { kernel(weights, row, to) }
}

/// Blends rows. The processor always can.
pub fn down(ring: &[u8], starts: &[usize], weights: (&[i16], u32), to: &mut [u8]) -> bool {
    #[target_feature(enable = "neon")]
    fn kernel(ring: &[u8], starts: &[usize], (weights, shift): (&[i16], u32), to: &mut [u8]) {
        for (block, to) in to.as_chunks_mut::<32>().0.iter_mut().enumerate() {
            let mut sums = [[vdupq_n_s32(0); 2]; 4];
            for (start, &weight) in starts.iter().zip(weights) {
                for ([low, high], bytes) in sums.iter_mut().zip(ring[start + 32 * block..][..32].chunks_exact(8)) {
                    let bytes = widened(bytes);
                    (*low, *high) =
                        (vmlal_n_s16(*low, vget_low_s16(bytes), weight), vmlal_high_n_s16(*high, bytes, weight));
                }
            }
            *to = cast(sums.map(|sums| narrow(sums, shift)));
        }
    }
    // SAFETY: every such processor has NEON.
    unsafe { kernel(ring, starts, weights, to) };
    true
}
