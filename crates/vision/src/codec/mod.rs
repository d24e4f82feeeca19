//! Decoding. The codec is chosen by content, and the pixels are Pillow's.

mod encode;
mod jpeg;
mod others;
mod png;
mod stored;
mod tiff;

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

pub use encode::{Encode, encode_jpeg, encode_png};
use forebay_core::random::Rng;
use forebay_core::{
    Array, Bytes, Codec, Color, Context, DType, Error, Field, Kind, Result, Schema, Stage, Step, Value, Values, limits,
};
use stored::Stored;
pub use stored::luma;

use crate::geometry::{Interpolation, Rect, Scale, Size};
use crate::lazy_image::{LazyImage, rows_of};

fn damaged(codec: Codec, why: impl Display) -> Error {
    let why = why.to_string();
    Error::format(format!(
        "the {} cannot be decoded: {}. Replace the file.",
        codec.name(),
        why.trim().trim_end_matches('.')
    ))
}

fn check_size(codec: Codec, (height, width): Size) -> Result<Size> {
    if height == 0 || width == 0 {
        return Err(damaged(codec, "it has no pixels"));
    }
    limits::PIXELS.check(height as u64 * width as u64).map(|()| (height, width))
}

/// Runs a decoder, for which a hostile file must not be more than an error.
fn guarded<T>(codec: Codec, decode: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(decode)).unwrap_or_else(|_| Err(damaged(codec, "its structure is not valid")))
}

fn decode_stored(codec: Codec, bytes: &[u8], cx: &mut Context) -> Result<Stored> {
    guarded(codec, || match codec {
        Codec::Jpeg => jpeg::decode(bytes, cx),
        Codec::Png => png::decode(bytes),
        Codec::Tiff => tiff::decode(bytes),
        Codec::WebP => others::webp(bytes),
        Codec::Bmp => others::bmp(bytes),
        Codec::Gif => others::gif(bytes),
        Codec::Pnm => others::pnm(bytes),
        sound => Err(Error::format(format!("this is sound ({}), among images. Leave it out.", sound.name()))),
    })
}

fn codec_of(bytes: &[u8]) -> Result<Codec> {
    Codec::sniff(bytes).ok_or_else(|| match bytes.len() {
        0 => Error::damaged("the file is empty"),
        _ => Error::format(
            "this is not a JPEG, PNG, WebP, TIFF or BMP image. Remove it, or convert it to one; for bare pixels, pass shape=.",
        ),
    })
}

/// The height and width of an encoded image.
pub fn image_size(bytes: &[u8], cx: &mut Context) -> Result<Size> {
    match codec_of(bytes)? {
        Codec::Jpeg => check_size(Codec::Jpeg, jpeg::size(bytes)?),
        Codec::Png => check_size(Codec::Png, png::size(bytes)?),
        codec => decode_stored(codec, bytes, cx).map(|stored| stored.size),
    }
}

/// The EXIF orientation of an encoded image. Decoding does not heed it.
pub fn orientation(bytes: &[u8]) -> u8 {
    if Codec::sniff(bytes) == Some(Codec::Jpeg) { jpeg::orientation(bytes) } else { 1 }
}

/// An encoded image with its stored channels and depth, and with indices in the place of a palette's colours.
pub fn decode_as_stored(bytes: &[u8], cx: &mut Context) -> Result<Array> {
    cx.timed(Stage::Decode, |cx| {
        let stored = decode_stored(codec_of(bytes)?, bytes, cx)?;
        let color = if stored.layout.channels == 1 { Color::Mask } else { Color::Keep };
        stored.into_array(color, cx)
    })
}

/// A JPEG or PNG whose size is known, and whose rows can be had as RGB or grey without holding them all.
pub struct Encoded {
    bytes: Bytes,
    codec: Codec,
    color: Color,
    pub size: Size,
    may_reduce: bool,
}

impl Encoded {
    pub fn channels(&self) -> usize {
        if self.color == Color::Rgb { 3 } else { 1 }
    }

    /// By how much the decoder may reduce it, where `crop` is to be resized by `scale`.
    pub fn reduction(&self, crop: Rect, scale: &Scale) -> usize {
        let blends = scale.antialias && scale.filter != Interpolation::Nearest;
        let room = (crop.height / scale.to.0.max(1)).min(crop.width / scale.to.1.max(1));
        // For a small image, the tables of that decoder cost more than it saves.
        let pays = self.may_reduce && blends && self.size.0 * self.size.1 >= 200 * 200;
        let factor = [8, 4, 2].into_iter().find(|&factor| factor <= room && pays);
        factor.filter(|&factor| jpeg::gains_by_reducing(&self.bytes, factor)).unwrap_or(1)
    }

    /// Calls `each` with the rows of `rect` in the image after a [`reduction`](Self::reduction), top to bottom. A row
    /// may have more bytes after it.
    pub fn rows(&self, (rect, reduction): (Rect, usize), cx: &mut Context, each: &mut dyn FnMut(&[u8])) -> Result<()> {
        let mut line = Vec::new();
        let mut deep = false;
        let mut convert = |layout: &stored::Layout, row: &[u8]| {
            deep |= layout.bits == 16;
            each(layout.convert(row, rect.width, self.channels(), &mut line));
        };
        let streamed = guarded(self.codec, || match self.codec {
            Codec::Jpeg => jpeg::rows(&self.bytes, (rect, reduction), cx, &mut convert).map(|()| true),
            _ => png::rows(&self.bytes, rect, cx, &mut convert),
        })?;
        if !streamed {
            let whole = decode_stored(self.codec, &self.bytes, cx)?;
            rows_of(&whole.pixels, (self.size.1, whole.layout.pixel_bytes()), rect, &mut |row| {
                convert(&whole.layout, row)
            });
        }
        if deep {
            cx.warn(stored::DEEP_WARNING);
        }
        Ok(())
    }
}

/// The step that turns encoded bytes into an image.
#[derive(Clone, Debug)]
pub struct Decode {
    color: Color,
    /// The results, under any name.
    description: Field,
    is_scaled: bool,
}

impl Decode {
    /// Decodes to `color`. Where the type and the channels depend on the files, `examples` shows some.
    pub fn new(color: Color, examples: impl Iterator<Item = Bytes>) -> Self {
        let usual = if color == Color::Rgb { vec![None, None, Some(3)] } else { vec![None, None] };
        let mut step = Self::described(color, Field::varying("", DType::U8, usual));
        step.description.kind = if color == Color::Mask { Kind::Mask } else { Kind::Image };
        if matches!(color, Color::Keep | Color::Mask) {
            let decoded = examples.filter_map(|bytes| step.decode(bytes, &mut Context::default()).ok());
            let widest = decoded.map(|value| Field::describing("", &value)).reduce(|mut field, other| {
                if !field.widen(&other) && field.shape.len() != other.shape.len() {
                    field.shape = vec![None; 3];
                }
                field
            });
            if let Some(mut field) = widest {
                field.shape[..2].fill(None);
                (step.description.dtype, step.description.shape) = (field.dtype, field.shape);
            }
        }
        step
    }

    /// Decodes to `color`, where the results are known to be as `field` says.
    pub fn described(color: Color, field: Field) -> Self {
        Self { color, description: field, is_scaled: false }
    }

    /// Whether a JPEG that the next resize shrinks a lot may be decoded at a fraction of its size.
    #[must_use]
    pub fn scaled(self, is_scaled: bool) -> Self {
        Self { is_scaled, ..self }
    }

    fn decode(&self, bytes: Bytes, cx: &mut Context) -> Result<Value> {
        // An image file cannot tell one channel from no axis for channels.
        if self.description.shape.get(2) == Some(&Some(1)) {
            let image =
                cx.timed(Stage::Decode, |cx| decode_stored(codec_of(&bytes)?, &bytes, cx)?.into_array(self.color, cx))?;
            let (dtype, shape) = (image.dtype(), [image.shape()[0], image.shape()[1], 1]);
            return Array::new(dtype, &shape, image.into_bytes()).map(Value::Array);
        }
        let codec = codec_of(&bytes)?;
        let size = match (self.color, codec) {
            (Color::Rgb | Color::Gray, Codec::Jpeg) => jpeg::size(&bytes)?,
            (Color::Rgb | Color::Gray, Codec::Png) => png::size(&bytes)?,
            _ => {
                return cx
                    .timed(Stage::Decode, |cx| decode_stored(codec, &bytes, cx)?.into_array(self.color, cx))
                    .map(Value::Array);
            }
        };
        Ok(Value::Deferred(LazyImage::encoded(Encoded {
            size: check_size(codec, size)?,
            bytes,
            codec,
            color: self.color,
            may_reduce: self.is_scaled && codec == Codec::Jpeg,
        })))
    }
}

impl Step for Decode {
    fn decodes_to(&self) -> Option<Color> {
        Some(self.color)
    }

    fn targets(&self, schema: &Schema) -> Result<Vec<usize>> {
        Ok((0..schema.len()).filter(|&field| schema[field].kind == Kind::Bytes).collect())
    }

    fn describe(&self, fields: &mut Vec<Field>) -> Result<()> {
        for field in fields {
            (field.kind, field.dtype, field.shape) =
                (self.description.kind, self.description.dtype, self.description.shape.clone());
        }
        Ok(())
    }

    fn apply(&self, _: &[Field], values: &mut Values, _: &mut Rng, cx: &mut Context) -> Result<()> {
        for value in values.iter_mut() {
            *value = match std::mem::take(value) {
                Value::Bytes(bytes) => self.decode(bytes, cx)?,
                other => other,
            };
        }
        Ok(())
    }
}
