//! Encoding of RGB pixels.

use forebay_core::{Array, DType, Error, Result};

fn size_of_rgb(picture: &Array) -> Result<(usize, usize)> {
    match (picture.dtype(), picture.shape()) {
        (DType::U8, &[height, width, 3]) if height.max(width) <= 0xFFFF => Ok((height, width)),
        _ => Err(Error::shape(format!("{picture:?} cannot be encoded. Pass uint8 (height, width, 3)."))),
    }
}

fn failed(error: impl std::fmt::Display) -> Error {
    Error::usage(format!("the picture cannot be encoded: {error}."))
}

/// A PNG file of `uint8` (height, width, 3).
pub fn encode_png(picture: &Array) -> Result<Vec<u8>> {
    let ((height, width), mut file) = (size_of_rgb(picture)?, Vec::new());
    let mut encoder = png::Encoder::new(&mut file, width as u32, height as u32);
    encoder.set_color(png::ColorType::Rgb);
    let mut writer = encoder.write_header().map_err(failed)?;
    writer.write_image_data(picture.bytes()).and_then(|()| writer.finish()).map_err(failed)?;
    Ok(file)
}

/// A JPEG file of `uint8` (height, width, 3), with its colour at half resolution.
pub fn encode_jpeg(picture: &Array, quality: u8) -> Result<Vec<u8>> {
    let ((height, width), mut file) = (size_of_rgb(picture)?, Vec::new());
    let mut encoder = jpeg_encoder::Encoder::new(&mut file, quality);
    encoder.set_sampling_factor(jpeg_encoder::SamplingFactor::R_4_2_0);
    encoder.encode(picture.bytes(), width as u16, height as u16, jpeg_encoder::ColorType::Rgb).map_err(failed)?;
    Ok(file)
}
