//! PNG.

mod small;

use std::io::Cursor;

use forebay_core::{Codec, Context, Error, Result, limits};
use png::{ColorType, Decoder, DecodingError, Limits, Reader};

use super::stored::{Layout, Model, Stored, unpack};
use super::{check_size, damaged};
use crate::geometry::{Rect, Size};

fn failed(error: DecodingError) -> Error {
    match error {
        DecodingError::IoError(_) => damaged(Codec::Png, "it is cut short"),
        error => damaged(Codec::Png, error),
    }
}

pub fn size(bytes: &[u8]) -> Result<Size> {
    let header = bytes.get(12..24).filter(|header| header.starts_with(b"IHDR"));
    let number = |at: usize| Some(u32::from_be_bytes(*header?[at..].first_chunk()?) as usize);
    check_size(Codec::Png, number(8).zip(number(4)).ok_or_else(|| damaged(Codec::Png, "it has no header"))?)
}

fn open(bytes: &[u8]) -> Result<(Reader<Cursor<&[u8]>>, Layout)> {
    size(bytes)?;
    let mut decoder = Decoder::new_with_limits(Cursor::new(bytes), Limits { bytes: 1 << 31 });
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    let reader = decoder.read_info().map_err(failed)?;
    let info = reader.info();
    let mut layout = Layout::direct(info.color_type.samples(), info.bit_depth as u8);
    if info.color_type == ColorType::Indexed {
        let colors = info.palette.as_deref().ok_or_else(|| damaged(Codec::Png, "its palette is missing"))?;
        layout.model = Model::palette(colors.as_chunks().0.iter().copied());
    }
    Ok((reader, layout))
}

/// Appends a row of `width` pixels as [`Layout`] wants it.
fn append(row: &[u8], layout: &Layout, width: usize, to: &mut Vec<u8>) {
    match layout.bits {
        16 => to.extend(row.as_chunks().0.iter().flat_map(|&sample| u16::from_be_bytes(sample).to_ne_bytes())),
        bits => to.extend(unpack(row, bits, width * layout.channels)),
    }
}

/// Calls `each` with the rows of `rect`. Returns false, having done nothing, if the image is interlaced.
///
/// All rows are decoded, because only the checksum at their end vouches for those before it.
pub fn rows(bytes: &[u8], rect: Rect, cx: &mut Context, each: &mut dyn FnMut(&Layout, &[u8])) -> Result<bool> {
    if cx.with_scratch(|decoder: &mut small::Decoder, _| decoder.rows(bytes, rect, each)).is_some() {
        return Ok(true);
    }
    let (mut reader, layout) = open(bytes)?;
    if reader.info().interlaced {
        return Ok(false);
    }
    let (width, mut line, mut y) = (reader.info().width as usize, Vec::new(), 0);
    while let Some(row) = reader.next_row().map_err(failed)? {
        if (rect.top..rect.top + rect.height).contains(&y) {
            let mut row = row.data();
            if layout.bits != 8 {
                line.clear();
                append(row, &layout, width, &mut line);
                row = &line;
            }
            each(&layout, &row[rect.left * layout.pixel_bytes()..]);
        }
        y += 1;
    }
    Ok(true)
}

pub fn decode(bytes: &[u8]) -> Result<Stored> {
    let (mut reader, layout) = open(bytes)?;
    let size = size(bytes)?;
    let mut packed = limits::zeros(reader.output_buffer_size().unwrap_or(usize::MAX))?;
    let frame = reader.next_frame(&mut packed).map_err(failed)?;
    if layout.bits == 8 {
        return Ok(Stored { size, layout, pixels: packed });
    }
    let mut pixels = Vec::new();
    limits::make_room(&mut pixels, size.0 * size.1 * layout.pixel_bytes())?;
    packed.chunks_exact(frame.line_size).for_each(|row| append(row, &layout, size.1, &mut pixels));
    Ok(Stored { size, layout, pixels })
}
