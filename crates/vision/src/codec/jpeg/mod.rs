//! JPEG.

mod general;
mod markers;

use forebay_core::{Codec, Context, Error, Result};

use super::stored::{Layout, Stored};
use super::{check_size, damaged};
use crate::geometry::{Rect, Size};

fn cut_short(rows: usize, height: usize) -> Error {
    Error::damaged(format_args!("the JPEG is cut short: it ends after {}% of its rows", rows * 100 / height))
}

pub fn size(file: &[u8]) -> Result<Size> {
    match markers::header(file).find(markers::Segment::is_frame).map(|frame| frame.body) {
        Some(&[8, a, b, c, d, ..]) => {
            check_size(Codec::Jpeg, (u16::from_be_bytes([a, b]).into(), u16::from_be_bytes([c, d]).into()))
        }
        Some([bits, _, _, _, _, ..]) => {
            Err(Error::format(format!("{bits}-bit JPEG is not read. Convert it to 8 bits or PNG.")))
        }
        _ => Err(damaged(Codec::Jpeg, "it is cut short or has no frame header")),
    }
}

/// Whether reducing it by `factor` in the decoder saves time, if rows down to this share of its height are needed.
/// Such a decoder cannot stop early, and is slow with progressive files unless it takes one pixel of each block.
pub fn gains_by_reducing(file: &[u8], factor: usize, share: f64) -> bool {
    markers::header(file).find(markers::Segment::is_frame).is_some_and(|frame| match frame.marker & 3 {
        0 | 1 => share >= 0.75,
        2 => factor == 8,
        _ => false,
    })
}

/// Calls `each` with the rows of a rectangle, and decodes little else. A row may have more bytes after it. The
/// rectangle is one of the picture reduced by 1, 4 or 8.
pub fn rows(file: &[u8], rect: (Rect, usize), cx: &mut Context, each: &mut dyn FnMut(&Layout, &[u8])) -> Result<()> {
    cx.with_scratch(|strip: &mut general::Strip, _| general::rows(file, rect, strip, each))
}

pub fn decode(file: &[u8], cx: &mut Context) -> Result<Stored> {
    let (size, mut channels, mut pixels) = (size(file)?, 0, Vec::new());
    rows(file, (Rect::of(size), 1), cx, &mut |layout, row| {
        channels = layout.channels;
        pixels.extend_from_slice(&row[..size.1 * channels]);
    })?;
    Ok(Stored { size, layout: general::layout(channels), pixels })
}

/// libjpeg's conversion, to the bit.
#[inline]
pub fn ycc_to_rgb([y, cb, cr]: [u8; 3]) -> [u8; 3] {
    let (cb, cr) = (i32::from(cb) - 128, i32::from(cr) - 128);
    [91_881 * cr, -22_554 * cb - 46_802 * cr, 116_130 * cb]
        .map(|chroma| (i32::from(y) + ((chroma + 0x8000) >> 16)).clamp(0, 255) as u8)
}
