//! An image that is still a plan.

use std::any::Any;

use forebay_core::{Array, Context, DType, Deferred, Error, Field, Kind, Result, Shape, Stage, Value, limits};
use smallvec::smallvec;

use crate::codec::Encoded;
use crate::finish::{Finisher, Tables, Tone};
use crate::geometry::{Interpolation, Move, Rect, Scale, Size};
use crate::raster::{Erasure, Frame, Raster};
use crate::resize::{Extent, Resizer};

enum Pixels {
    Encoded(Encoded),
    /// `uint8` (height, width) or (height, width, channels).
    Array(Array),
}

/// `uint8` pixels and what is to be done with them, always in the order of these fields.
pub struct LazyImage {
    pixels: Pixels,
    channels: usize,
    /// Whether a lone channel has no axis.
    flat: bool,
    /// A crop, and its resize.
    resized: Option<(Rect, Scale)>,
    /// A crop of what there is so far.
    window: Rect,
    /// Vertical and horizontal.
    flip: (bool, bool),
    pub tone: Option<Tone>,
    pub erasures: Vec<Erasure>,
}

/// What a step works on: a plan where that is possible, and else any array that has a height and a width.
pub enum Subject {
    Planned(Box<LazyImage>),
    Raster(Raster),
}

impl LazyImage {
    fn new(pixels: Pixels, size: Size, channels: usize, flat: bool) -> Box<Self> {
        let (window, flip) = (Rect::of(size), (false, false));
        Box::new(Self { pixels, channels, flat, resized: None, window, flip, tone: None, erasures: Vec::new() })
    }

    pub fn encoded(encoded: Encoded) -> Box<Self> {
        let (size, channels) = (encoded.size, encoded.channels());
        Self::new(Pixels::Encoded(encoded), size, channels, channels == 1)
    }

    /// Adds `change` to the plan, if it can take its place in the order.
    fn plan(&mut self, change: Move) -> bool {
        match change {
            _ if !self.erasures.is_empty() => return false,
            Move::Crop(mut rect) => {
                if self.flip.0 {
                    rect.top = self.window.height - rect.top - rect.height;
                }
                if self.flip.1 {
                    rect.left = self.window.width - rect.left - rect.width;
                }
                self.window = self.window.part(rect);
            }
            Move::Flip { horizontal: true } => self.flip.1 ^= true,
            Move::Flip { horizontal: false } => self.flip.0 ^= true,
            Move::Resize(scale) if scale.to == self.window.size() => {}
            Move::Resize(scale) => {
                // These two break ties to one side, so they do not give the same result before a flip as after it.
                let lopsided = matches!(scale.filter, Interpolation::Nearest | Interpolation::Box);
                if self.resized.is_some() || (lopsided && self.flip != (false, false)) {
                    return false;
                }
                self.resized = Some((self.window, scale));
                self.window = Rect::of(scale.to);
            }
            Move::Pad { .. } | Move::Warp(_) => return false,
        }
        true
    }

    fn frame(&self) -> Frame {
        let (dtype, planar) = (self.dtype(), self.tone.is_some());
        Frame { dtype, size: self.window.size(), channels: self.channels, planar, flat: self.flat && !planar }
    }

    /// Calls `each` with the rows of `rect`, top to bottom. A row may have more bytes after it.
    fn rows(&self, (rect, reduction): (Rect, usize), cx: &mut Context, each: &mut dyn FnMut(&[u8])) -> Result<()> {
        match &self.pixels {
            Pixels::Encoded(encoded) => encoded.rows((rect, reduction), cx, each),
            Pixels::Array(array) => {
                rows_of(array.bytes(), (array.shape()[1], self.channels), rect, each);
                Ok(())
            }
        }
    }

    fn draw(&self, to: &mut [u8], (resizer, tables): &mut (Resizer, Tables), cx: &mut Context) -> Result<()> {
        // For the rows that the decoder and the finisher hold.
        let width = self
            .resized
            .as_ref()
            .map_or(0, |(crop, _)| crop.left + crop.width)
            .max(self.window.left + self.window.width);
        limits::check_room(2 * (width * self.channels) as u64)?;
        // A resize mirrors for free, by taking its output pixels in reverse.
        let flip = (self.flip.0, self.flip.1 && self.resized.is_none());
        let tone = self.tone.as_ref().map(|tone| (tone, tables));
        let mut finisher = Finisher::new(to, (self.window.size(), self.channels), flip, tone);
        match &self.resized {
            None => self.rows((self.window, 1), cx, &mut |row| finisher.push(row))?,
            Some((crop, scale)) => {
                let by = if let Pixels::Encoded(file) = &self.pixels { file.reduction(*crop, scale) } else { 1 };
                let from = (Extent::reduced(crop.top, crop.height, by), Extent::reduced(crop.left, crop.width, by));
                let corner = Rect { top: crop.top / by, left: crop.left / by, ..*crop };
                let needed = corner.part(resizer.start(from, self.channels, scale, self.window, self.flip.1)?);
                self.rows((needed, by), cx, &mut |row| resizer.push(row, &mut |row| finisher.push(row)))?;
            }
        }
        if !finisher.is_complete() {
            return Err(Error::damaged("the image has fewer rows than its header says"));
        }
        drop(finisher);
        self.erasures.iter().for_each(|erasure| erasure.apply(&self.frame(), to));
        Ok(())
    }
}

/// Calls `each` with the rows of `rect` in a whole image of `width` and `channels`.
pub fn rows_of(pixels: &[u8], (width, channels): (usize, usize), rect: Rect, each: &mut dyn FnMut(&[u8])) {
    (rect.top..rect.top + rect.height).for_each(|y| each(&pixels[(y * width + rect.left) * channels..]));
}

impl Deferred for LazyImage {
    fn dtype(&self) -> DType {
        self.tone.as_ref().map_or(DType::U8, |tone| tone.dtype)
    }

    fn shape(&self) -> Shape {
        self.frame().shape()
    }

    fn render(&self, to: &mut [u8], cx: &mut Context) -> Result<()> {
        let stage = if matches!(self.pixels, Pixels::Encoded(_)) { Stage::Decode } else { Stage::Steps };
        cx.timed(stage, |cx| cx.with_scratch(|scratch, cx| self.draw(to, scratch, cx)))
    }
}

impl Subject {
    /// Takes `value`, which is laid out as `field` says. `None` if it is missing.
    pub fn take(value: &mut Value, field: &Field, cx: &mut Context) -> Result<Option<Self>> {
        let array = match std::mem::take(value) {
            Value::Missing => return Ok(None),
            Value::Deferred(deferred) if (&*deferred as &dyn Any).is::<LazyImage>() => {
                return Ok((deferred as Box<dyn Any>).downcast().ok().map(Self::Planned));
            }
            Value::Deferred(deferred) => deferred.to_array(cx)?,
            Value::Array(array) => array,
            other => return Err(Error::format(format!("{:?} is {other:?} here, not an image.", field.name))),
        };
        let raster = Raster::new(array, field.channels_first)?;
        Ok(Some(if field.kind == Kind::Mask { Self::Raster(raster) } else { Self::of(raster) }))
    }

    pub fn of(raster: Raster) -> Self {
        match raster.frame {
            Frame { dtype: DType::U8, planar: false, size, channels, flat } => {
                Self::Planned(LazyImage::new(Pixels::Array(raster.array), size, channels, flat))
            }
            _ => Self::Raster(raster),
        }
    }

    pub fn frame(&self) -> Frame {
        match self {
            Self::Planned(image) => image.frame(),
            Self::Raster(raster) => raster.frame,
        }
    }

    /// The pixels as they are by now.
    pub fn into_raster(self, cx: &mut Context) -> Result<Raster> {
        let image = match self {
            Self::Planned(image) => image,
            Self::Raster(raster) => return Ok(raster),
        };
        let frame = image.frame();
        let untouched = image.resized.is_none() && image.flip == (false, false) && image.erasures.is_empty();
        let array = match image.pixels {
            Pixels::Array(array) if untouched && !frame.planar && *array.shape() == *frame.shape() => array,
            _ => (&*image as &dyn Deferred).to_array(cx)?,
        };
        Ok(Raster { array, frame })
    }

    /// Makes `change`, by adding it to the plan where possible.
    pub fn moved(mut self, change: Move, cx: &mut Context) -> Result<Self> {
        if let Self::Planned(image) = &mut self {
            if image.plan(change) {
                return Ok(self);
            }
            self = Self::of(self.into_raster(cx)?);
        }
        if let Self::Planned(image) = &mut self
            && image.plan(change)
        {
            return Ok(self);
        }
        let raster = self.into_raster(cx)?;
        cx.timed(Stage::Steps, |_| raster.moved(change)).map(Self::of)
    }

    /// Converts to (channels, height, width) of `dtype`: from 0 to 1, or unscaled for `uint8`.
    pub fn into_tensor(mut self, dtype: DType, cx: &mut Context) -> Result<Self> {
        if matches!(&self, Self::Planned(image) if !image.erasures.is_empty()) {
            self = Self::of(self.into_raster(cx)?);
        }
        match self {
            Self::Planned(mut image) => {
                image.tone = Some(Tone { dtype, norms: smallvec![] });
                Ok(Self::Planned(image))
            }
            Self::Raster(raster) => cx.timed(Stage::Steps, |_| raster.to_tensor(dtype)).map(Self::Raster),
        }
    }

    pub fn into_value(self) -> Value {
        match self {
            Self::Planned(image) => Value::Deferred(image),
            Self::Raster(raster) => Value::Array(raster.array),
        }
    }
}
