//! The formula for NEON, sixteen pixels at a time.
#![allow(unsafe_code)]

use std::arch::aarch64::*;

use super::formula::{Norms, reciprocal};

pub fn are_there() -> bool {
    true
}

/// It never streams: these processors notice by themselves that whole lines are written.
#[target_feature(enable = "neon")]
pub fn convert(norms: Norms, row: &[u8], mut lines: [&mut [u8]; 3], _streams: bool) {
    let times = |x, [high, low]: [f32; 2]| vfmaq_n_f32(vmulq_n_f32(x, low), x, high);
    for (group, pixels) in row.as_chunks::<48>().0.iter().enumerate() {
        // SAFETY: `pixels` has the 48 bytes.
        let uint8x16x3_t(red, green, blue) = unsafe { vld3q_u8(pixels.as_ptr()) };
        for ((bytes, (mean, by_deviation)), line) in [red, green, blue].into_iter().zip(norms).zip(&mut lines) {
            let four = |numbers| {
                let x = times(vcvtq_f32_u32(numbers), const { reciprocal(255.0) });
                times(vsubq_f32(x, vdupq_n_f32(mean)), by_deviation)
            };
            let eight = |numbers| [four(vmovl_u16(vget_low_u16(numbers))), four(vmovl_high_u16(numbers))];
            let values = [eight(vmovl_u8(vget_low_u8(bytes))), eight(vmovl_high_u8(bytes))];
            line[64 * group..][..64].copy_from_slice(bytemuck::bytes_of(&values));
        }
    }
}
