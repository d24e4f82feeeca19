//! The inverse DCT and the conversion to RGB for NEON. The arithmetic is that of the AVX2 kernels, overflows included.

use std::arch::aarch64::*;
use std::array::from_fn;

use bytemuck::cast;

/// Every such processor has these instructions.
pub fn are_there() -> bool {
    true
}

/// Where [`inverse_dct`] takes the coefficient of this vertical and horizontal frequency.
pub fn place((v, u): (usize, usize)) -> usize {
    8 * v + u
}

/// Four transforms along one axis. The weights are cosines in 13 bits, as the factors of Loeffler's method add up.
#[inline]
#[target_feature(enable = "neon")]
fn transform<const SHIFT: i32>(values: [int16x4_t; 8], offset: i32) -> [int16x4_t; 8] {
    let weigh =
        |sum, (i, a): (usize, i16), (j, b): (usize, i16)| vmlal_n_s16(vmlal_n_s16(sum, values[i], a), values[j], b);
    let (zero, round) = (vdupq_n_s32(0), vdupq_n_s32((offset << SHIFT) + (1 << (SHIFT - 1))));
    let (sum, difference) = (weigh(round, (0, 8192), (4, 8192)), weigh(round, (0, 8192), (4, -8192)));
    let (outer, inner) = (weigh(zero, (2, 10_703), (6, 4433)), weigh(zero, (2, 4433), (6, -10_704)));
    let even =
        [vaddq_s32(sum, outer), vaddq_s32(difference, inner), vsubq_s32(difference, inner), vsubq_s32(sum, outer)];
    let odd = |[a, b, c, d]: [i16; 4]| weigh(weigh(zero, (1, a), (3, b)), (5, c), (7, d));
    let odd = [
        odd([11_363, 9633, 6437, 2260]),
        odd([9633, -2259, -11_362, -6436]),
        odd([6437, -11_362, 2261, 9633]),
        odd([2260, -6436, 9633, -11_363]),
    ];
    let mut results = values;
    for i in 0..4 {
        results[i] = vqmovn_s32(vshrq_n_s32::<SHIFT>(vaddq_s32(even[i], odd[i])));
        results[7 - i] = vqmovn_s32(vshrq_n_s32::<SHIFT>(vsubq_s32(even[i], odd[i])));
    }
    results
}

/// Transforms the columns of a block, and returns them as its rows.
#[inline]
#[target_feature(enable = "neon")]
fn pass<const SHIFT: i32>(rows: [int16x8_t; 8], offset: i32) -> [int16x8_t; 8] {
    let left = transform::<SHIFT>(from_fn(|y| vget_low_s16(rows[y])), offset);
    let right = transform::<SHIFT>(from_fn(|y| vget_high_s16(rows[y])), offset);
    let mut rows: [_; 8] = from_fn(|y| vcombine_s16(left[y], right[y]));
    // Three perfect shuffles transpose it.
    for _ in 0..3 {
        let before = rows;
        for i in 0..4 {
            rows[2 * i] = vzip1q_s16(before[i], before[i + 4]);
            rows[2 * i + 1] = vzip2q_s16(before[i], before[i + 4]);
        }
    }
    rows
}

/// The rows of a block, from its coefficients and their steps.
#[inline]
#[target_feature(enable = "neon")]
pub fn inverse_dct(coefficients: [i16; 64], steps: [i16; 64]) -> [[u8; 8]; 8] {
    let (rows, steps): ([int16x8_t; 8], [int16x8_t; 8]) = (cast(coefficients), cast(steps));
    let rows = pass::<18>(pass::<11>(from_fn(|v| vmulq_s16(rows[v], steps[v])), 0), 128);
    from_fn(|y| cast(vqmovun_s16(rows[y])))
}

/// Sixteen pixels. `cb` and `cr` lie around zero.
#[inline]
#[target_feature(enable = "neon")]
#[allow(unsafe_code)]
pub fn to_rgb(y: [u8; 16], cb: [i16; 16], cr: [i16; 16], to: &mut [u8; 48]) {
    let (y, cb, cr): ([uint8x8_t; 2], [int16x8_t; 2], [int16x8_t; 2]) = (cast(y), cast(cb), cast(cr));
    for (half, to) in to.as_chunks_mut::<24>().0.iter_mut().enumerate() {
        let (y, cb, cr) = (vreinterpretq_s16_u16(vmovl_u8(y[half])), cb[half], cr[half]);
        let red = vaddq_s16(vaddq_s16(y, cr), vrshrq_n_s16::<1>(vqdmulhq_n_s16(cr, 26_345)));
        let blue = vaddq_s16(vaddq_s16(y, cb), vqrdmulhq_n_s16(cb, 25_297));
        let less = |cb, cr| vrshrn_n_s32::<15>(vmlal_n_s16(vmull_n_s16(cb, -11_277), cr, -23_401));
        let less = vcombine_s16(less(vget_low_s16(cb), vget_low_s16(cr)), less(vget_high_s16(cb), vget_high_s16(cr)));
        let pixels = uint8x8x3_t(vqmovun_s16(red), vqmovun_s16(vaddq_s16(y, less)), vqmovun_s16(blue));
        // SAFETY: `to` has the 24 bytes.
        unsafe { vst3_u8(to.as_mut_ptr(), pixels) };
    }
}
