//! Every kind of JPEG, through `zune-jpeg`.

use forebay_core::{Codec, Error, Result, limits};
use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;
use zune_jpeg::{JpegDecoder, JpegScale, ScanlineReadStatus};

use super::{Request, cut_short, markers, ycc_to_rgb};
use crate::codec::damaged;
use crate::codec::stored::{Layout, Model};

/// Room for the rows that the decoder gives at once.
#[derive(Default)]
pub struct Strip(Vec<u8>);

const STRIP_ROWS: usize = 40;

pub fn layout(channels: usize) -> Layout {
    if channels == 4 { Layout { model: Model::Cmyk, channels, bits: 8 } } else { Layout::direct(channels, 8) }
}

/// The file without stray bytes and metadata in its header.
///
/// Only the decoder's strict mode notices missing data, but it also refuses such bytes, which other decoders accept.
fn tidied(file: &[u8], scans: usize) -> Vec<u8> {
    let mut tidy = vec![0xFF, 0xD8];
    for segment in markers::header(file) {
        let tells_colour = segment.body.starts_with(b"JFIF") || segment.body.starts_with(b"Adobe");
        if matches!(segment.marker, 0xC0..=0xDF) || (matches!(segment.marker, 0xE0 | 0xEE) && tells_colour) {
            tidy.extend_from_slice(&file[segment.end - segment.body.len() - 4..segment.end]);
        }
    }
    tidy.extend_from_slice(&file[scans..]);
    tidy
}

pub fn rows(request: &Request, Strip(strip): &mut Strip, each: &mut dyn FnMut(&Layout, &[u8])) -> Result<()> {
    let &Request { file, scans, size: (height, width), rect, reduction } = request;
    let failed = |error: DecodeErrors, rows| {
        if error.is_recoverable_eof() { cut_short(rows, height) } else { damaged(Codec::Jpeg, error) }
    };
    let options = DecoderOptions::default().set_strict_mode(true).set_max_width(0xFFFF).set_max_height(0xFFFF);
    let tidy;
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(file), options);
    if decoder.decode_headers().is_err() {
        tidy = tidied(file, scans);
        decoder = JpegDecoder::new_with_options(ZCursor::new(&tidy[..]), options);
        decoder.decode_headers().map_err(|error| failed(error, 0))?;
    }
    let stored = decoder.input_colorspace().unwrap_or(ColorSpace::Unknown);
    let output = match stored {
        ColorSpace::Luma | ColorSpace::CMYK | ColorSpace::YCCK => stored,
        _ => ColorSpace::RGB,
    };
    decoder.set_options(options.jpeg_set_out_colorspace(output));
    let layout = layout(output.num_components());
    let stride = width.div_ceil(reduction) * layout.channels;
    let mut hand_on = |rows: &mut [u8], first: usize, count: usize| {
        for row in (0..count).filter(|row| (rect.top..rect.top + rect.height).contains(&(first + row))) {
            let row = &mut rows[row * stride + rect.left * layout.channels..];
            if layout.channels == 4 {
                row.as_chunks_mut().0[..rect.width].iter_mut().for_each(|pixel| *pixel = to_cmyk(*pixel, stored));
            }
            each(&layout, row);
        }
    };
    if reduction == 8 {
        let count = height.div_ceil(reduction);
        limits::make_room(strip, stride * count)?;
        strip.resize(stride * count, 0);
        decoder.decode_scaled_into(JpegScale::Eighth, strip).map_err(|error| failed(error, 0))?;
        hand_on(strip, 0, count);
        return Ok(());
    }
    strip.resize(stride * STRIP_ROWS, 0);

    let (mut session, mut y, last) = (decoder.scanline_output(), 0, request.rows_to_read());
    while y < last {
        let count =
            match session.read_scanlines(strip, stride).map_err(|error: DecodeErrors| -> Error { failed(error, y) })? {
                ScanlineReadStatus::RowsProcessed { rows } if rows > 0 => rows,
                _ => return Err(cut_short(y, height)),
            };
        hand_on(strip, y, count);
        y += count;
    }
    Ok(())
}

/// Like Pillow, takes all four-channel files to be inverted, as Adobe writes them.
fn to_cmyk([a, b, c, k]: [u8; 4], stored: ColorSpace) -> [u8; 4] {
    let [c, m, y] = if stored == ColorSpace::YCCK { ycc_to_rgb([a, b, c]) } else { [!a, !b, !c] };
    [c, m, y, !k]
}
