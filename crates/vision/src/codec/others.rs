//! WebP, BMP, GIF and PNM. Of an animation, the first frame is the image.

use std::borrow::Cow;
use std::io::Cursor;

use forebay_core::{Codec, Result, limits};
use image::codecs::bmp::BmpDecoder;
use image::codecs::gif::GifDecoder;
use image::codecs::pnm::PnmDecoder;
use image::{ImageDecoder, ImageResult};

use super::stored::{Layout, Model, Stored};
use super::{check_size, damaged};

pub fn webp(bytes: &[u8]) -> Result<Stored> {
    let failed = |error| damaged(Codec::WebP, error);
    let declared = bytes[4..].first_chunk().map_or(0, |&size| u32::from_le_bytes(size) as usize + 8);
    if bytes.len() + 1 < declared {
        return Err(damaged(Codec::WebP, format_args!("it ends after {} of its {declared} bytes", bytes.len())));
    }
    // An animation's first frame replaces the empty canvas. The library would blend it, and lose what is transparent.
    let mut bytes = Cow::Borrowed(bytes);
    if let Some(flags) = first_frame(&bytes).map(|body| body + 15).filter(|&flags| flags < bytes.len()) {
        bytes.to_mut()[flags] |= 0b10;
    }
    let mut decoder = image_webp::WebPDecoder::new(Cursor::new(&*bytes)).map_err(failed)?;
    let (width, height) = decoder.dimensions();
    let size = check_size(Codec::WebP, (height as usize, width as usize))?;
    let layout = Layout::direct(if decoder.has_alpha() { 4 } else { 3 }, 8);
    let mut pixels = limits::zeros(size.0 * size.1 * layout.channels)?;
    decoder.read_image(&mut pixels).map_err(failed)?;
    Ok(Stored { size, layout, pixels })
}

/// Where the body of a WebP's first animation frame starts.
fn first_frame(file: &[u8]) -> Option<usize> {
    let next = |&at: &usize| {
        Some(at + 8 + (u32::from_le_bytes(*file.get(at + 4..)?.first_chunk()?) as usize).next_multiple_of(2))
    };
    std::iter::successors(Some(12), next).find(|&at| file.get(at..at + 4) == Some(b"ANMF")).map(|at| at + 8)
}

pub fn bmp(bytes: &[u8]) -> Result<Stored> {
    let decoder = BmpDecoder::new(Cursor::new(bytes)).map_err(|error| damaged(Codec::Bmp, error))?;
    let Some(colors) = decoder.get_palette() else { return read(Codec::Bmp, Ok(decoder)) };
    // The library gives indices only for some depths, so it is shown a palette in which each colour is its index.
    let number = |at: usize| u32::from_le_bytes([0, 1, 2, 3].map(|i| bytes[at + i])) as usize;
    let (start, end, entry) = (14 + number(14), number(10), if number(14) == 12 { 3 } else { 4 });
    let mut copy = bytes.to_vec();
    let palette = copy.get_mut(start..end).ok_or_else(|| damaged(Codec::Bmp, "its palette is missing"))?;
    palette.chunks_exact_mut(entry).zip(0..=255).for_each(|(entry, index)| entry.fill(index));
    let Stored { size, layout, pixels } = read(Codec::Bmp, BmpDecoder::new(Cursor::new(&copy[..])))?;
    let pixels = pixels.into_iter().step_by(layout.channels).collect();
    Ok(Stored { size, layout: Layout { model: Model::palette(colors.iter().copied()), channels: 1, bits: 8 }, pixels })
}

pub fn gif(bytes: &[u8]) -> Result<Stored> {
    read(Codec::Gif, GifDecoder::new(Cursor::new(bytes)))
}

pub fn pnm(bytes: &[u8]) -> Result<Stored> {
    read(Codec::Pnm, PnmDecoder::new(Cursor::new(bytes)))
}

fn read(codec: Codec, decoder: ImageResult<impl ImageDecoder>) -> Result<Stored> {
    let failed = |error| damaged(codec, error);
    let decoder = decoder.map_err(failed)?;
    let ((width, height), color) = (decoder.dimensions(), decoder.color_type());
    let size = check_size(codec, (height as usize, width as usize))?;
    let layout = Layout::direct(color.channel_count().into(), color.bytes_per_pixel() / color.channel_count() * 8);
    let mut pixels = limits::zeros(decoder.total_bytes() as usize)?;
    decoder.read_image(&mut pixels).map_err(failed)?;
    Ok(Stored { size, layout, pixels })
}
