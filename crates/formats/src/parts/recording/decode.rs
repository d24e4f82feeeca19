//! From stored numbers to physical values.

use forebay_core::signal::Floats;
use multiversion::multiversion;

/// How one number is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    I16Le,
    I16Be,
    U16Le,
    U16Be,
    I24Le,
    I32Le,
    I32Be,
    F32Le,
    F32Be,
    F64Le,
    F64Be,
}

impl Encoding {
    /// The bytes of one number.
    #[inline]
    pub fn size(self) -> usize {
        match self {
            Self::I16Le | Self::I16Be | Self::U16Le | Self::U16Be => 2,
            Self::I24Le => 3,
            Self::I32Le | Self::I32Be | Self::F32Le | Self::F32Be => 4,
            Self::F64Le | Self::F64Be => 8,
        }
    }
}

/// A value is `(number * gain + offset) * unit`. In double precision and in that order, it is MNE's to the bit.
#[derive(Clone, Copy)]
pub struct Calibration {
    pub gain: f64,
    pub offset: f64,
    pub unit: f64,
    /// Whether only the low 17 bits of the value count, as in an EDF's trigger channel.
    pub is_masked: bool,
}

impl Calibration {
    pub fn times(gain: f64) -> Self {
        Self { gain, offset: 0.0, unit: 1.0, is_masked: false }
    }

    #[inline(always)]
    fn write<const N: usize>(self, bytes: &[u8], number: impl Fn([u8; N]) -> f64, to: Floats) {
        let (numbers, Self { gain, offset, unit, is_masked }) = (bytes.as_chunks().0, self);
        let value = |bytes| (number(bytes) * gain + offset) * unit;
        match to {
            _ if is_masked => to.fill(numbers.iter().map(|&bytes| (value(bytes) as i64 & 0x1_FFFF) as f64)),
            Floats::Single(to) => convert(numbers, to, |bytes| value(bytes) as f32),
            Floats::Double(to) => convert(numbers, to, value),
        }
    }

    /// For numbers that `float32` holds exactly. Their product with such a gain is exact in double precision, so it
    /// rounds the same in single, where it takes a third of the work.
    #[inline(always)]
    fn write_narrow<const N: usize>(self, bytes: &[u8], number: impl Fn([u8; N]) -> f32, to: Floats) {
        let gain = self.gain as f32;
        match to {
            Floats::Single(to)
                if (f64::from(gain), self.offset, self.unit, self.is_masked) == (self.gain, 0.0, 1.0, false) =>
            {
                convert(bytes.as_chunks().0, to, |bytes| number(bytes) * gain + 0.0);
            }
            _ => self.write(bytes, |bytes| number(bytes).into(), to),
        }
    }
}

/// A record's stretch is short, so its last numbers are done as a whole run too, which overlaps the one before.
#[inline(always)]
fn convert<From: Copy, To>(numbers: &[From], to: &mut [To], value: impl Fn(From) -> To) {
    const RUN: usize = 16;
    let len = numbers.len().min(to.len());
    let (numbers, to, whole) = (&numbers[..len], &mut to[..len], if len < RUN { len } else { len / RUN * RUN });
    for (to, &number) in to[..whole].iter_mut().zip(numbers) {
        *to = value(number);
    }
    if whole < len
        && let Some((to, &last)) = to.last_chunk_mut::<RUN>().zip(numbers.last_chunk::<RUN>())
    {
        for (to, number) in to.iter_mut().zip(last) {
            *to = value(number);
        }
    }
}

/// Writes the values of the numbers in `bytes`.
///
/// The first processors with AVX-512 slow down under it, and lack VBMI2.
#[multiversion(targets("x86_64+avx512bw+avx512vl+avx512vbmi2", "x86_64+avx2"))]
pub fn decode(bytes: &[u8], encoding: Encoding, calibration: Calibration, to: Floats) {
    match encoding {
        Encoding::I16Le => calibration.write(bytes, |bytes| i16::from_le_bytes(bytes).into(), to),
        Encoding::I16Be => calibration.write_narrow(bytes, |bytes| i16::from_be_bytes(bytes).into(), to),
        Encoding::U16Le => calibration.write(bytes, |bytes| u16::from_le_bytes(bytes).into(), to),
        Encoding::U16Be => calibration.write(bytes, |bytes| u16::from_be_bytes(bytes).into(), to),
        Encoding::I24Le => calibration.write(bytes, |[a, b, c]| (i32::from_le_bytes([0, a, b, c]) >> 8).into(), to),
        Encoding::I32Le => calibration.write(bytes, |bytes| i32::from_le_bytes(bytes).into(), to),
        Encoding::I32Be => calibration.write(bytes, |bytes| i32::from_be_bytes(bytes).into(), to),
        Encoding::F32Le => calibration.write_narrow(bytes, f32::from_le_bytes, to),
        Encoding::F32Be => calibration.write_narrow(bytes, f32::from_be_bytes, to),
        Encoding::F64Le => calibration.write(bytes, f64::from_le_bytes, to),
        Encoding::F64Be => calibration.write(bytes, f64::from_be_bytes, to),
    }
}
