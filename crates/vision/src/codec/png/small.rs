//! Small, plain PNGs, for which setting up a streaming decoder costs more than decoding.
//!
//! Whatever is unusual or wrong here is left to the general decoder, which also words the errors.

use libdeflater::{Decompressor, crc32};

use crate::codec::stored::Layout;
use crate::geometry::Rect;

/// The most bytes of pixels.
const SMALL: usize = 64 << 10;

/// Keeps its tables and buffers from image to image.
#[derive(Default)]
pub struct Decoder {
    inflater: Decompressor,
    packed: Vec<u8>,
    /// A row of zeros, and then each row after the byte that names its filter.
    rows: Vec<u8>,
}

/// The next chunk's type and body, if its checksum holds.
fn chunk<'a>(rest: &mut &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    let len = u32::from_be_bytes(*rest.first_chunk()?) as usize;
    let (checked, sum) = rest.split_off(..len + 12)?[4..].split_last_chunk()?;
    (crc32(checked) == u32::from_be_bytes(*sum)).then(|| checked.split_at(4))
}

impl Decoder {
    /// Calls `each` with the rows of `rect`, or returns `None` without having called it.
    pub fn rows(&mut self, file: &[u8], rect: Rect, each: &mut dyn FnMut(&Layout, &[u8])) -> Option<()> {
        let mut rest = file.get(8..)?;
        // 8 bits deep, without a palette, and not interlaced.
        let (b"IHDR", &[0, 0, a, b, 0, 0, c, d, 8, color @ (0 | 2 | 4 | 6), 0, 0, 0]) = chunk(&mut rest)? else {
            return None;
        };
        let (width, height) = (usize::from(u16::from_be_bytes([a, b])), usize::from(u16::from_be_bytes([c, d])));
        let channels = 1 + usize::from(color & 2) + usize::from(color >> 2);
        let stride = Some(1 + width * channels).filter(|stride| stride * height <= SMALL && file.len() <= 2 * SMALL)?;
        self.packed.clear();
        loop {
            match chunk(&mut rest)? {
                (b"IDAT", body) => self.packed.extend_from_slice(body),
                (b"IEND", _) => break,
                _ => {}
            }
        }
        self.rows.resize(stride * (height + 1), 0);
        let (zeros, rows) = self.rows.split_at_mut(stride);
        zeros.fill(0);
        self.inflater.zlib_decompress(&self.packed, rows).ok().filter(|&len| len == rows.len())?;
        match channels {
            1 => unfilter::<1>(&mut self.rows, stride),
            2 => unfilter::<2>(&mut self.rows, stride),
            3 => unfilter::<3>(&mut self.rows, stride),
            _ => unfilter::<4>(&mut self.rows, stride),
        }?;
        let layout = Layout::direct(channels, 8);
        (rect.top..rect.top + rect.height)
            .for_each(|y| each(&layout, &self.rows[(y + 1) * stride + 1 + rect.left * channels..]));
        Some(())
    }
}

fn unfilter<const N: usize>(rows: &mut [u8], stride: usize) -> Option<()> {
    let mut rows = rows.chunks_exact_mut(stride);
    let mut above = &*rows.next()?;
    for row in rows {
        let (filter, pixels) = row.split_first_mut()?;
        match filter {
            0 => {}
            1 => add::<N>(pixels, &above[1..], |left, _, _| left),
            2 => pixels.iter_mut().zip(&above[1..]).for_each(|(byte, up)| *byte = byte.wrapping_add(*up)),
            3 => add::<N>(pixels, &above[1..], u8_mean),
            4 => add::<N>(pixels, &above[1..], paeth),
            _ => return None,
        }
        above = row;
    }
    Some(())
}

/// Adds to each byte what `predict` makes of those to its left, above it, and above to its left.
#[inline(always)]
fn add<const N: usize>(row: &mut [u8], above: &[u8], predict: impl Fn(u8, u8, u8) -> u8) {
    let (mut left, mut corner) = ([0; N], [0; N]);
    for (pixel, &up) in row.as_chunks_mut::<N>().0.iter_mut().zip(above.as_chunks::<N>().0) {
        left = std::array::from_fn(|i| pixel[i].wrapping_add(predict(left[i], up[i], corner[i])));
        (*pixel, corner) = (left, up);
    }
}

fn u8_mean(left: u8, up: u8, _corner: u8) -> u8 {
    left.midpoint(up)
}

/// The neighbour nearest to `left + up - corner`, found without a branch.
fn paeth(left: u8, up: u8, corner: u8) -> u8 {
    let (low, high) = (left.min(up), left.max(up));
    let threshold = 3 * i32::from(corner) - i32::from(left) - i32::from(up);
    let unless_high = std::hint::select_unpredictable(i32::from(high) <= threshold, low, corner);
    std::hint::select_unpredictable(threshold <= i32::from(low), high, unless_high)
}
