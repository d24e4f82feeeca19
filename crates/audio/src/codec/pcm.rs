//! Frames that lie one after another, of which any can be read by itself.

use std::ops::Range;

use forebay_core::{Bytes, Result, Stage};

use super::adpcm;
use crate::sound::{Extent, Planes, Sound};

/// With the bytes of a number, or of a block.
#[derive(Clone, Copy)]
pub enum Encoding {
    Unsigned,
    Signed(usize),
    Float(usize),
    MuLaw,
    ALaw,
    ImaAdpcm(usize),
    MsAdpcm(usize),
}

impl Encoding {
    pub fn width(self) -> usize {
        if let Self::Signed(width) | Self::Float(width) = self { width } else { 1 }
    }
}

pub struct Stored {
    pub encoding: Encoding,
    pub is_big: bool,
    pub channels: usize,
    pub rate: u32,
    pub data: Range<usize>,
}

/// G.711.
fn expanded(byte: u8, is_a_law: bool) -> f32 {
    let code = if is_a_law { byte ^ 0x55 } else { !byte };
    let (exponent, mantissa) = (code >> 4 & 7, i32::from(code & 15));
    let size = match (is_a_law, exponent) {
        (false, _) => ((mantissa * 8 + 132) << exponent) - 132,
        (true, 0) => mantissa * 16 + 8,
        (true, _) => (mantissa * 16 + 264) << (exponent - 1),
    };
    (if (code >= 128) == is_a_law { size } else { -size }) as f32 / 32768.0
}

/// `value` gets each number's bytes, the lowest first.
#[inline(always)]
fn deal<const N: usize>(from: &[u8], is_big: bool, to: Planes, value: impl Fn([u8; N]) -> f32) {
    let (numbers, channels) = (from.as_chunks::<N>().0, to.len());
    let value = |&(mut bytes): &[u8; N]| {
        if is_big {
            bytes.reverse();
        }
        value(bytes)
    };
    if let [only] = to {
        return only.iter_mut().zip(numbers).for_each(|(to, bytes)| *to = value(bytes));
    }
    for (channel, plane) in to.iter_mut().enumerate() {
        plane.iter_mut().zip(numbers.chunks_exact(channels)).for_each(|(to, frame)| *to = value(&frame[channel]));
    }
}

impl Stored {
    /// Its file is `bytes` from `start` on.
    pub fn into_sound(self, bytes: Bytes, start: usize) -> Result<Sound> {
        let Self { encoding, is_big, channels, rate, data } = self;
        let data = start + data.start..start + data.end;
        if let Encoding::ImaAdpcm(block) | Encoding::MsAdpcm(block) = encoding {
            return adpcm::open((bytes, data), (matches!(encoding, Encoding::ImaAdpcm(_)), block), (channels, rate));
        }
        let frame = channels * encoding.width();
        Sound::new(Extent { rate, channels, frames: (data.len() / frame.max(1)) as u64 }, move |frames, to, cx| {
            let from = &bytes[data.start + frames.start as usize * frame..data.start + frames.end as usize * frame];
            let full = |bytes| i32::from_le_bytes(bytes) as f32 / 2_147_483_648.0;
            cx.timed(Stage::Decode, |_| match encoding {
                Encoding::Signed(1) => deal(from, is_big, to, |[a]| full([0, 0, 0, a])),
                Encoding::Signed(2) => deal(from, is_big, to, |bytes| f32::from(i16::from_le_bytes(bytes)) / 32768.0),
                Encoding::Signed(3) => deal(from, is_big, to, |[a, b, c]| full([0, a, b, c])),
                Encoding::Signed(_) => deal(from, is_big, to, full),
                Encoding::Float(4) => deal(from, is_big, to, f32::from_le_bytes),
                Encoding::Float(_) => deal(from, is_big, to, |bytes| f64::from_le_bytes(bytes) as f32),
                Encoding::MuLaw => deal(from, is_big, to, |[a]| expanded(a, false)),
                Encoding::ALaw => deal(from, is_big, to, |[a]| expanded(a, true)),
                _ => deal(from, is_big, to, |[a]| full([0, 0, 0, a ^ 128])),
            });
            Ok(())
        })
    }
}
