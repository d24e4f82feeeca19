//! The inverse DCT and the conversion to RGB, with libjpeg's results to the bit.

use std::arch::x86_64::*;

use bytemuck::cast;

/// The frequencies along either axis, in the pairs that are multiplied together.
const PAIRED: [usize; 8] = [0, 4, 2, 6, 1, 3, 5, 7];

/// Whether the processor has these instructions, and those that speed up the reading of bits.
pub fn are_there() -> bool {
    is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi1") && is_x86_feature_detected!("bmi2")
}

/// Where [`inverse_dct`] takes the coefficient of this vertical and horizontal frequency.
pub fn place((v, u): (usize, usize)) -> usize {
    let [v, u] = [v, u].map(|frequency| PAIRED.iter().position(|&own| own == frequency).unwrap_or(0));
    v / 2 * 16 + u * 2 + v % 2
}

/// The sum of the products of each pair with `a` and `b`.
#[inline]
#[target_feature(enable = "avx2")]
fn weigh(pairs: __m256i, a: i16, b: i16) -> __m256i {
    _mm256_madd_epi16(pairs, _mm256_set1_epi32(i32::from(b) << 16 | i32::from(a as u16)))
}

/// Eight transforms along one axis. The weights are cosines in 13 bits, as the factors of Loeffler's method add up.
#[inline]
#[target_feature(enable = "avx2")]
fn transform<const SHIFT: i32>([p04, p26, p13, p57]: [__m256i; 4], offset: i32) -> [__m256i; 8] {
    let (add, sub) = (|a, b| _mm256_add_epi32(a, b), |a, b| _mm256_sub_epi32(a, b));
    let round = _mm256_set1_epi32((offset << SHIFT) + (1 << (SHIFT - 1)));
    let (sum, difference) = (add(weigh(p04, 8192, 8192), round), add(weigh(p04, 8192, -8192), round));
    let (outer, inner) = (weigh(p26, 10_703, 4433), weigh(p26, 4433, -10_704));
    let even = [add(sum, outer), add(difference, inner), sub(difference, inner), sub(sum, outer)];
    let odd = [
        add(weigh(p13, 11_363, 9633), weigh(p57, 6437, 2260)),
        add(weigh(p13, 9633, -2259), weigh(p57, -11_362, -6436)),
        add(weigh(p13, 6437, -11_362), weigh(p57, 2261, 9633)),
        add(weigh(p13, 2260, -6436), weigh(p57, 9633, -11_363)),
    ];
    let mut values = [round; 8];
    for i in 0..4 {
        values[i] = _mm256_srai_epi32::<SHIFT>(add(even[i], odd[i]));
        values[7 - i] = _mm256_srai_epi32::<SHIFT>(sub(even[i], odd[i]));
    }
    values
}

/// The rows of a block, from its coefficients and their steps.
#[inline]
#[target_feature(enable = "avx2")]
pub fn inverse_dct(coefficients: [i16; 64], steps: [i16; 64]) -> [[u8; 8]; 8] {
    let (mut pairs, steps): ([__m256i; 4], [__m256i; 4]) = (cast(coefficients), cast(steps));
    for i in 0..4 {
        pairs[i] = _mm256_mullo_epi16(pairs[i], steps[i]);
    }
    let rows = transform::<11>(pairs, 0);
    let turn = |y: usize| {
        let packed = |y: usize| _mm256_castsi256_ps(_mm256_packs_epi32(rows[y], rows[y + 1]));
        let (a, b) = (packed(y), packed(y + 2));
        (_mm256_castps_si256(_mm256_shuffle_ps::<0x88>(a, b)), _mm256_castps_si256(_mm256_shuffle_ps::<0xDD>(a, b)))
    };
    let ((a, b), (c, d)) = (turn(0), turn(4));
    let (low, high) = (|a, b| _mm256_permute2x128_si256::<0x20>(a, b), |a, b| _mm256_permute2x128_si256::<0x31>(a, b));
    let columns = transform::<18>([low(a, c), low(b, d), high(a, c), high(b, d)], 128);
    let turn_back = |x: usize| {
        let packed = |x: usize| _mm256_packs_epi32(columns[x], columns[x + 1]);
        let order: [u8; 16] = [0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15];
        _mm256_shuffle_epi8(_mm256_packus_epi16(packed(x), packed(x + 2)), cast([order; 2]))
    };
    let (left, right) = (turn_back(0), turn_back(4));
    let [r0, r1, r4, r5, r2, r3, r6, r7]: [[u8; 8]; 8] =
        cast([_mm256_unpacklo_epi32(left, right), _mm256_unpackhi_epi32(left, right)]);
    [r0, r1, r2, r3, r4, r5, r6, r7]
}

/// For the bytes of eight pixels from `start` on: where each lies among eight reds and eight greens, or among the blues.
const fn order(start: usize, is_blue: bool) -> [[u8; 16]; 2] {
    let (mut order, mut i) = ([0x80; 16], 0);
    while i < 16 && start + i < 24 {
        let (pixel, channel) = ((start + i) / 3, (start + i) % 3);
        if (channel == 2) == is_blue {
            order[i] = (pixel + channel % 2 * 8) as u8;
        }
        i += 1;
    }
    [order; 2]
}

/// Sixteen pixels. `cb` and `cr` lie around zero.
#[inline]
#[target_feature(enable = "avx2")]
pub fn to_rgb(y: [u8; 16], cb: [i16; 16], cr: [i16; 16], to: &mut [u8; 48]) {
    const ORDERS: [[[u8; 16]; 2]; 4] = [order(0, false), order(0, true), order(16, false), order(16, true)];
    let (y, cb, cr, add) = (_mm256_cvtepu8_epi16(cast(y)), cast(cb), cast(cr), |a, b| _mm256_add_epi16(a, b));
    let doubled = _mm256_mulhi_epi16(add(cr, cr), _mm256_set1_epi16(26_345));
    let red = add(add(y, cr), _mm256_srai_epi16::<1>(add(doubled, _mm256_set1_epi16(1))));
    let blue = add(add(y, cb), _mm256_mulhrs_epi16(cb, _mm256_set1_epi16(25_297)));
    let less =
        |pairs| _mm256_srai_epi32::<15>(_mm256_add_epi32(weigh(pairs, -11_277, -23_401), _mm256_set1_epi32(1 << 14)));
    let green = add(y, _mm256_packs_epi32(less(_mm256_unpacklo_epi16(cb, cr)), less(_mm256_unpackhi_epi16(cb, cr))));
    let (both, blue) = (_mm256_packus_epi16(red, green), _mm256_packus_epi16(blue, blue));
    let bytes = |own: usize| -> [[u8; 16]; 2] {
        cast(_mm256_or_si256(
            _mm256_shuffle_epi8(both, cast(ORDERS[own])),
            _mm256_shuffle_epi8(blue, cast(ORDERS[own + 1])),
        ))
    };
    let (first, rest) = (bytes(0), bytes(2));
    for half in 0..2 {
        to[24 * half..][..16].copy_from_slice(&first[half]);
        to[24 * half + 16..][..8].copy_from_slice(&rest[half][..8]);
    }
}
