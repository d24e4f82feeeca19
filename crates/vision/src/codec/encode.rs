//! Encoding of pixels.

use forebay_core::random::Rng;
use forebay_core::{Array, Buffer, Codec, Color, Context, DType, Error, Field, Result, Schema, Step, Value, Values};

use super::Decode;

/// The quality of converted JPEGs, whose colour is at full resolution.
const QUALITY: u8 = 95;

fn failed(error: impl std::fmt::Display) -> Error {
    Error::shape(format!("the image cannot be encoded: {error}. Choose another encode=."))
}

/// The height, the width and the channels.
fn size_of(image: &Array) -> Result<(u32, u32, usize)> {
    let (height, width, channels) = match (image.dtype(), image.shape()) {
        (DType::U8 | DType::U16, &[height, width]) => (height, width, 1),
        (DType::U8 | DType::U16, &[height, width, channels @ 1..=4]) => (height, width, channels),
        _ => return Err(failed(format_args!("it is {image:?}"))),
    };
    Ok((height.try_into().map_err(failed)?, width.try_into().map_err(failed)?, channels))
}

/// A PNG file of `uint8` or `uint16` (height, width) or (height, width, channels).
pub fn encode_png(image: &Array) -> Result<Vec<u8>> {
    use png::ColorType::{Grayscale, GrayscaleAlpha, Rgb, Rgba};
    let ((height, width, channels), mut file) = (size_of(image)?, Vec::new());
    let mut encoder = png::Encoder::new(&mut file, width, height);
    encoder.set_color([Grayscale, GrayscaleAlpha, Rgb, Rgba][channels - 1]);
    let mut pixels = std::borrow::Cow::Borrowed(image.bytes());
    if image.dtype() == DType::U16 {
        encoder.set_depth(png::BitDepth::Sixteen);
        pixels = pixels.as_chunks().0.iter().flat_map(|&pair| u16::from_ne_bytes(pair).to_be_bytes()).collect();
    }
    let mut writer = encoder.write_header().map_err(failed)?;
    writer.write_image_data(&pixels).and_then(|()| writer.finish()).map_err(failed)?;
    Ok(file)
}

fn jpeg(image: &Array, quality: u8, sampling: jpeg_encoder::SamplingFactor) -> Result<Vec<u8>> {
    let ((height, width, channels), mut file) = (size_of(image)?, Vec::new());
    let color = match (image.dtype(), channels) {
        (DType::U8, 1) => jpeg_encoder::ColorType::Luma,
        (DType::U8, 3) => jpeg_encoder::ColorType::Rgb,
        _ => return Err(failed(format_args!("JPEG does not hold {image:?}"))),
    };
    let mut encoder = jpeg_encoder::Encoder::new(&mut file, quality);
    encoder.set_sampling_factor(sampling);
    encoder
        .encode(image.bytes(), width.try_into().map_err(failed)?, height.try_into().map_err(failed)?, color)
        .map_err(failed)?;
    Ok(file)
}

/// A JPEG file of grey or RGB `uint8`, with its colour at half resolution.
pub fn encode_jpeg(image: &Array, quality: u8) -> Result<Vec<u8>> {
    jpeg(image, quality, jpeg_encoder::SamplingFactor::R_4_2_0)
}

fn webp(image: &Array) -> Result<Vec<u8>> {
    let ((height, width, _), mut file) = (size_of(image)?, Vec::new());
    let color = match (image.dtype(), image.shape()) {
        (DType::U8, [_, _] | [_, _, 1]) => image_webp::ColorType::L8,
        (DType::U8, [_, _, 3]) => image_webp::ColorType::Rgb8,
        (DType::U8, [_, _, 4]) => image_webp::ColorType::Rgba8,
        _ => return Err(failed(format_args!("WebP does not hold {image:?}"))),
    };
    image_webp::WebPEncoder::new(&mut file).encode(image.bytes(), width, height, color).map_err(failed)?;
    Ok(file)
}

/// Encodes the images of one field so that they decode to the same type and shape.
///
/// As a step it does both, which shows what a reader of the files will get.
#[derive(Clone, Debug)]
pub struct Encode {
    codec: Codec,
    field: Field,
}

impl Encode {
    /// To PNG, lossless WebP or JPEG.
    pub fn new(codec: Codec, field: Field) -> Self {
        Self { codec, field }
    }

    /// What the files are to be decoded to.
    pub fn color(&self) -> Color {
        match (self.field.kind, self.field.dtype, &self.field.shape[..]) {
            (forebay_core::Kind::Mask, _, [_, _]) => Color::Mask,
            (_, Some(DType::U8), [_, _, Some(3)]) => Color::Rgb,
            (_, Some(DType::U8), [_, _] | [_, _, Some(1)]) => Color::Gray,
            _ => Color::Keep,
        }
    }

    /// The file of `image`.
    pub fn encode(&self, image: &Array) -> Result<Vec<u8>> {
        let (shape, own) = (image.shape(), &self.field.shape);
        let comes_back = match self.color() {
            Color::Keep => {
                shape.get(2) != Some(&1) && (self.codec != Codec::WebP || shape.len() == 3)
                    || own.get(2) == Some(&Some(1))
            }
            _ => {
                Some(image.dtype()) == self.field.dtype
                    && shape.len() == own.len()
                    && shape.get(2).copied() == own.get(2).copied().flatten()
            }
        };
        match self.codec {
            _ if !comes_back => Err(failed(format_args!("it is {image:?}, among {}", self.field))),
            Codec::Jpeg => jpeg(image, QUALITY, jpeg_encoder::SamplingFactor::R_4_4_4),
            Codec::WebP => webp(image),
            _ => encode_png(image),
        }
    }
}

impl Step for Encode {
    fn targets(&self, schema: &Schema) -> Result<Vec<usize>> {
        Ok(vec![schema.position(&self.field.name)?])
    }

    fn describe(&self, _: &mut Vec<Field>) -> Result<()> {
        Ok(())
    }

    fn apply(&self, fields: &[Field], values: &mut Values, rng: &mut Rng, cx: &mut Context) -> Result<()> {
        for value in values.iter_mut() {
            *value = match std::mem::take(value).resolve(cx)? {
                Value::Array(image) => Value::Bytes(Buffer::copy_of(&self.encode(&image)?)?.into()),
                other => other,
            };
        }
        Decode::described(self.color(), self.field.clone()).apply(fields, values, rng, cx)
    }
}
