//! An image that is still a plan.

use std::any::Any;

use forebay_core::{Array, Context, DType, Deferred, Error, Field, Result, Shape, Stage, Value, limits};
use smallvec::smallvec;

use crate::codec::Encoded;
use crate::finish::{Finisher, Tables, Tone, for_channel};
use crate::geometry::{Interpolation, Move, PaddingMode, Rect, Scale, Size};
use crate::raster::{Erasure, Frame, Raster};
use crate::resize::{Extent, Resizer};

enum Pixels {
    Encoded(Encoded),
    /// `uint8` (height, width) or (height, width, channels).
    Array(Array),
}

/// A margin of one colour.
struct Border {
    /// Where the image lies within it.
    corner: (usize, usize),
    /// With the image.
    size: Size,
    pixel: Vec<u8>,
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
    border: Option<Border>,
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
        Box::new(Self {
            pixels,
            channels,
            flat,
            resized: None,
            window,
            border: None,
            flip,
            tone: None,
            erasures: Vec::new(),
        })
    }

    pub fn encoded(encoded: Encoded) -> Box<Self> {
        let (size, channels) = (encoded.size, encoded.channels());
        Self::new(Pixels::Encoded(encoded), size, channels, channels == 1)
    }

    /// Adds `change` to the plan, if it can take its place in the order.
    fn plan(&mut self, change: Move) -> bool {
        match change {
            _ if !self.erasures.is_empty() => return false,
            Move::Crop(rect) => return self.cut((rect.top as isize, rect.left as isize), rect.size(), None),
            Move::Pad { top, left, size, mode: PaddingMode::Constant, fill }
                if self.tone.is_none() && [1, self.channels].contains(&fill.image.len()) =>
            {
                let pixel = (0..self.channels).map(|channel| for_channel(fill.image, channel).round() as u8);
                return self.cut((top, left), size, Some(pixel.collect()));
            }
            Move::Flip { horizontal: true } => self.flip.1 ^= true,
            Move::Flip { horizontal: false } => self.flip.0 ^= true,
            Move::Resize(scale) if scale.to == self.size() => {}
            Move::Resize(scale) => {
                // These two break ties to one side, so they do not give the same result before a flip as after it.
                let lopsided = matches!(scale.filter, Interpolation::Nearest | Interpolation::Box);
                if self.resized.is_some() || self.border.is_some() || (lopsided && self.flip != (false, false)) {
                    return false;
                }
                self.resized = Some((self.window, scale));
                self.window = Rect::of(scale.to);
            }
            Move::Pad { .. } | Move::Warp(_) => return false,
        }
        true
    }

    fn size(&self) -> Size {
        self.border.as_ref().map_or(self.window.size(), |border| border.size)
    }

    /// Plans a crop of `size`, which may reach beyond the edges if there is a `pixel` to fill with.
    fn cut(&mut self, (top, left): (isize, isize), size: Size, pixel: Option<Vec<u8>>) -> bool {
        let (whole, corner) = (self.size(), self.border.as_ref().map_or((0, 0), |border| border.corner));
        // Of the image along one axis: what is skipped, what is left, and where that then starts.
        let axis = |(start, len): (isize, usize), (whole, is_flipped): (usize, bool), (at, own): (usize, usize)| {
            let start = if is_flipped { whole as isize - start - len as isize } else { start };
            let (first, end) = (start.max(at as isize), (start + len as isize).min((at + own) as isize));
            (first < end).then(|| (first as usize - at, (end - first) as usize, (first - start) as usize))
        };
        let down = axis((top, size.0), (whole.0, self.flip.0), (corner.0, self.window.height));
        let across = axis((left, size.1), (whole.1, self.flip.1), (corner.1, self.window.width));
        let earlier = self.border.as_ref().map(|border| &border.pixel);
        let is_one_color = earlier.zip(pixel.as_ref()).is_none_or(|(earlier, new)| earlier == new);
        let Some((down, across)) = down.zip(across).filter(|_| is_one_color) else { return false };
        self.window = self.window.part(Rect { top: down.0, left: across.0, height: down.1, width: across.1 });
        let pixel = self.border.take().map(|border| border.pixel).or(pixel).filter(|_| self.window.size() != size);
        self.border = pixel.map(|pixel| Border { corner: (down.2, across.2), size, pixel });
        true
    }

    fn frame(&self) -> Frame {
        let (dtype, planar) = (self.dtype(), self.tone.is_some());
        Frame { dtype, size: self.size(), channels: self.channels, planar, flat: self.flat && !planar }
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
        let width =
            self.resized.as_ref().map_or(0, |(crop, _)| crop.left + crop.width).max(self.window.left + self.size().1);
        limits::check_room(2 * (width * self.channels) as u64)?;
        // A resize mirrors for free, by taking its output pixels in reverse.
        let is_mirrored = self.flip.1 && self.resized.is_some() && self.border.is_none();
        let tone = self.tone.as_ref().map(|tone| (tone, tables));
        let mut finisher =
            Finisher::new(to, (self.size(), self.channels), (self.flip.0, self.flip.1 != is_mirrored), tone);
        let mut stream = |each: &mut dyn FnMut(&[u8])| match &self.resized {
            None => self.rows((self.window, 1), cx, each),
            Some((crop, scale)) => {
                let by = if let Pixels::Encoded(file) = &self.pixels { file.reduction(*crop, scale) } else { 1 };
                let from = (Extent::reduced(crop.top, crop.height, by), Extent::reduced(crop.left, crop.width, by));
                let corner = Rect { top: crop.top / by, left: crop.left / by, ..*crop };
                let needed = corner.part(resizer.start(from, self.channels, scale, self.window, is_mirrored)?);
                self.rows((needed, by), cx, &mut |row| resizer.push(row, each))
            }
        };
        if let Some(Border { corner: (top, left), size, pixel }) = &self.border {
            let (blank, len) = (pixel.repeat(size.1), self.window.width * self.channels);
            let mut line = blank.clone();
            (0..*top).for_each(|_| finisher.push(&blank));
            stream(&mut |row| {
                line[left * self.channels..][..len].copy_from_slice(&row[..len]);
                finisher.push(&line);
            })?;
            (top + self.window.height..size.0).for_each(|_| finisher.push(&blank));
        } else {
            stream(&mut |row| finisher.push(row))?;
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
        Raster::new(array, field.channels_first).map(|raster| Some(Self::of(raster)))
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
        let is_plain = image.resized.is_none() && image.border.is_none() && image.erasures.is_empty();
        let untouched = is_plain && image.flip == (false, false);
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
