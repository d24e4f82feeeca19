//! WebP, BMP, GIF and PNM. Of an animation, the first frame is the picture.

use std::io::Cursor;

use forebay_core::{Codec, Result};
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
    let mut decoder = image_webp::WebPDecoder::new(Cursor::new(bytes)).map_err(failed)?;
    let (width, height) = decoder.dimensions();
    let size = check_size(Codec::WebP, (height as usize, width as usize))?;
    let layout = Layout::direct(if decoder.has_alpha() { 4 } else { 3 }, 8);
    let mut pixels = vec![0; size.0 * size.1 * layout.channels];
    decoder.read_image(&mut pixels).map_err(failed)?;
    Ok(Stored { size, layout, pixels })
}

pub fn bmp(bytes: &[u8]) -> Result<Stored> {
    let mut decoder = BmpDecoder::new(Cursor::new(bytes)).map_err(|error| damaged(Codec::Bmp, error))?;
    let palette = decoder.get_palette().map(|colors| Model::palette(colors.iter().copied()));
    decoder.set_indexed_color(palette.is_some());
    let mut stored = read(Codec::Bmp, Ok(decoder))?;
    if let Some(palette) = palette {
        stored.layout.model = palette;
        // A palette of black and white is how BMP stores one bit of grey.
        if matches!(&stored.layout.model, Model::Palette(colors) if colors[..3] == [[0; 3], [255; 3], [0; 3]])
            && stored.pixels.iter().all(|&index| index < 2)
        {
            stored.layout = Layout::direct(1, 1);
        }
    }
    Ok(stored)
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
    let mut pixels = vec![0; decoder.total_bytes() as usize];
    decoder.read_image(&mut pixels).map_err(failed)?;
    Ok(Stored { size, layout, pixels })
}
