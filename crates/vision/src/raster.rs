//! Arrays of any type that have a height and a width: masks, tensors and deep images. Steps change these one by
//! one, without fusing.

use forebay_core::random::Key;
use forebay_core::{Array, DType, Error, Result, Shape, limits};
use smallvec::smallvec;

use crate::finish::{PerChannel, for_channel};
use crate::geometry::{Interpolation, Move, Rect, Scale, Size};
use crate::resize::{Weights, nearest};

/// How an array is an image.
#[derive(Clone, Copy)]
pub struct Frame {
    pub dtype: DType,
    pub size: Size,
    pub channels: usize,
    /// Whether channels come first.
    pub planar: bool,
    /// Whether its lone channel has no axis.
    pub flat: bool,
}

impl Frame {
    pub fn shape(&self) -> Shape {
        let (height, width) = self.size;
        match (self.flat, self.planar) {
            (true, _) => smallvec![height, width],
            (false, true) => smallvec![self.channels, height, width],
            (false, false) => smallvec![height, width, self.channels],
        }
    }

    /// The bytes of one element.
    fn at(&self, channel: usize, y: usize, x: usize) -> std::ops::Range<usize> {
        let (height, width) = self.size;
        let index =
            if self.planar { (channel * height + y) * width + x } else { (y * width + x) * self.channels + channel };
        index * self.dtype.size()..(index + 1) * self.dtype.size()
    }

    /// Writes `value`, rounded if the type is an integer.
    pub fn write(&self, value: f64, to: &mut [u8]) {
        match self.dtype {
            DType::U16 => to.copy_from_slice(&(value.round() as u16).to_ne_bytes()),
            DType::U8 => to[0] = value.round() as u8,
            dtype => dtype.write_float(value, to),
        }
    }

    /// Fails unless `values` has one value, or one for each channel.
    pub fn check_per_channel(&self, what: &str, values: &[f64]) -> Result<()> {
        let (given, channels) = (values.len(), self.channels);
        if given == 1 || given == channels {
            return Ok(());
        }
        Err(Error::shape(format!("{what} has {given} values for {channels} channels. Give one, or one for each.")))
    }
}

/// Writes the pixels of `plane` at `rows` and `columns`, and the pixel `fill` where either is `None`.
pub fn gather(
    (plane, width): (&[u8], usize),
    (rows, columns): (&[Option<usize>], &[Option<usize>]),
    fill: &[u8],
    to: &mut [u8],
) {
    #[inline(always)]
    fn pick(row: &[u8], columns: &[Option<usize>], (fill, pixel): (&[u8], usize), to: &mut [u8]) {
        for (to, column) in to.chunks_exact_mut(pixel).zip(columns) {
            to.copy_from_slice(column.map_or(&fill[..pixel], |x| &row[x * pixel..][..pixel]));
        }
    }
    let (pixel, pitch) = (fill.len(), fill.len() * columns.len());
    let run = columns[0].filter(|&first| columns.iter().copied().eq((first..first + columns.len()).map(Some)));
    for (y, &row) in rows.iter().enumerate() {
        if y > 0 && rows[y - 1] == row {
            to.copy_within((y - 1) * pitch..y * pitch, y * pitch);
            continue;
        }
        let to = &mut to[y * pitch..][..pitch];
        // Constant sizes turn each copy into a load and a store.
        match (row.map(|y| &plane[y * width * pixel..]), pixel) {
            (None, _) => to.chunks_exact_mut(pixel).for_each(|to| to.copy_from_slice(fill)),
            (Some(row), _) if let Some(first) = run => to.copy_from_slice(&row[first * pixel..][..pitch]),
            (Some(row), 1) => pick(row, columns, (fill, 1), to),
            (Some(row), 3) => pick(row, columns, (fill, 3), to),
            (Some(row), 4) => pick(row, columns, (fill, 4), to),
            (Some(row), _) => pick(row, columns, (fill, pixel), to),
        }
    }
}

/// A rectangle to paint over.
#[derive(Clone)]
pub struct Erasure {
    pub rect: Rect,
    /// The values, or else the stream that noise is drawn from.
    pub paint: std::result::Result<PerChannel, Key>,
}

impl Erasure {
    pub fn apply(&self, frame: &Frame, pixels: &mut [u8]) {
        let Rect { top, left, height, width } = self.rect;
        let mut noise = self.paint.as_ref().err().copied().unwrap_or_default().rng();
        for channel in 0..frame.channels {
            for (y, x) in (top..top + height).flat_map(|y| (left..left + width).map(move |x| (y, x))) {
                let value = match &self.paint {
                    Ok(values) => for_channel(values, channel),
                    Err(_) if frame.dtype.is_float() => noise.normal(),
                    Err(_) => noise.below(1 << (8 * frame.dtype.size())) as f64,
                };
                frame.write(value, &mut pixels[frame.at(channel, y, x)]);
            }
        }
    }
}

/// An array, and how it is an image.
pub struct Raster {
    pub array: Array,
    pub frame: Frame,
}

impl Raster {
    pub fn new(array: Array, planar: bool) -> Result<Self> {
        let (size, channels) = match *array.shape() {
            [height, width] => ((height, width), 1),
            [channels, height, width] if planar => ((height, width), channels),
            [height, width, channels] => ((height, width), channels),
            _ => ((0, 0), 0),
        };
        if size.0 * size.1 * channels == 0 {
            return Err(Error::format(format!("{array:?} is not an image: it needs a height and a width.")));
        }
        Ok(Self {
            frame: Frame { dtype: array.dtype(), size, channels, planar, flat: array.shape().len() == 2 },
            array,
        })
    }

    /// A new raster of `frame`, whose bytes `fill` writes.
    pub fn filled(frame: Frame, fill: impl FnOnce(&mut [u8])) -> Result<Self> {
        let array = Array::filled(frame.dtype, &frame.shape(), |to| {
            fill(to);
            Ok(())
        })?;
        Ok(Self { array, frame })
    }

    /// The same raster after `change` has had its bytes, which are copied first if they are a view.
    pub fn edited(self, change: impl FnOnce(&mut [u8])) -> Result<Self> {
        let mut bytes = self.array.into_bytes().into_buffer()?;
        // For the rows that `change` may hold.
        limits::check_room(4 * (self.frame.size.1 * self.frame.channels) as u64)?;
        change(&mut bytes);
        Ok(Self { array: Array::new(self.frame.dtype, &self.frame.shape(), bytes)?, frame: self.frame })
    }

    /// Fails unless the elements are of a type that steps compute with.
    pub fn check_numeric(&self) -> Result<()> {
        match self.frame.dtype {
            dtype if dtype.is_float() || matches!(dtype, DType::U8 | DType::U16) => Ok(()),
            dtype => Err(Error::format(format!("an image of {dtype} cannot be blended or painted. Convert it first."))),
        }
    }

    fn get(&self, channel: usize, y: usize, x: usize) -> f64 {
        self.frame.dtype.read_float(&self.array.bytes()[self.frame.at(channel, y, x)]).unwrap_or_default()
    }

    pub fn moved(&self, change: Move) -> Result<Self> {
        let (height, width) = self.frame.size;
        let all = |len: usize, reversed: bool| (0..len).map(move |at| Some(if reversed { len - 1 - at } else { at }));
        match change {
            Move::Crop(r) => {
                self.gather((r.top..r.top + r.height).map(Some), (r.left..r.left + r.width).map(Some), &[0.0])
            }
            Move::Flip { horizontal } => self.gather(all(height, !horizontal), all(width, horizontal), &[0.0]),
            Move::Pad { top, left, size, mode, fill } => {
                let axis = |start: isize, count, len| (start..).take(count).map(move |at| mode.source(at, len));
                self.gather(axis(top, size.0, height), axis(left, size.1, width), fill.image)
            }
            Move::Resize(Scale { to, filter: Interpolation::Nearest, .. }) => {
                self.gather(nearest(height, to.0).map(Some), nearest(width, to.1).map(Some), &[0.0])
            }
            Move::Resize(scale) => self.blend(&scale),
            Move::Warp(warp) => self.warped(&warp, &self.fill_bytes(warp.fill.image)?),
        }
    }

    /// An element for each channel, from one value or one for each.
    pub fn fill_bytes(&self, fill: &[f64]) -> Result<Vec<u8>> {
        let from = self.frame;
        let mut fills = vec![0; from.channels * from.dtype.size()];
        from.check_per_channel("fill", fill)?;
        if fill.iter().any(|&value| value != 0.0) {
            self.check_numeric()?;
            fills.chunks_mut(from.dtype.size()).enumerate().for_each(|(c, to)| from.write(for_channel(fill, c), to));
        }
        Ok(fills)
    }

    /// The pixels at `rows` and `columns`, and `fill` where either is `None`.
    fn gather(
        &self,
        rows: impl Iterator<Item = Option<usize>>,
        columns: impl Iterator<Item = Option<usize>>,
        fill: &[f64],
    ) -> Result<Self> {
        let (rows, columns) = (limits::collect(rows.map(Ok))?, limits::collect(columns.map(Ok))?);
        let fills = self.fill_bytes(fill)?;
        let pixel = if self.frame.planar { self.frame.dtype.size() } else { fills.len() };
        let (height, width) = self.frame.size;
        let planes = self.array.bytes().chunks_exact(height * width * pixel).zip(fills.chunks(pixel));
        Self::filled(Frame { size: (rows.len(), columns.len()), ..self.frame }, |to| {
            for ((plane, fill), to) in planes.zip(to.chunks_exact_mut(rows.len() * columns.len() * pixel)) {
                gather((plane, width), (&rows, &columns), fill, to);
            }
        })
    }

    /// Resizes in floating point.
    fn blend(&self, scale: &Scale) -> Result<Self> {
        fn sum(weights: &Weights, output: usize, value: impl Fn(usize) -> f64) -> f64 {
            let (first, count) = weights.spans[output];
            (first..first + count)
                .zip(&weights.exact[output * weights.taps..])
                .map(|(at, weight)| value(at) * weight)
                .sum()
        }
        self.check_numeric()?;
        let ((height, width), frame) = (self.frame.size, Frame { size: scale.to, ..self.frame });
        let (mut down, mut across) = (Weights::default(), Weights::default());
        down.set((height.into(), scale.to.0), 0..scale.to.0, scale)?;
        across.set((width.into(), scale.to.1), 0..scale.to.1, scale)?;
        let mut line = limits::zeros(width)?;
        Self::filled(frame, |to| {
            for (channel, y) in (0..frame.channels).flat_map(|channel| (0..scale.to.0).map(move |y| (channel, y))) {
                line.iter_mut().enumerate().for_each(|(x, to)| *to = sum(&down, y, |y| self.get(channel, y, x)));
                (0..scale.to.1)
                    .for_each(|x| frame.write(sum(&across, x, |x| line[x]), &mut to[frame.at(channel, y, x)]));
            }
        })
    }

    /// (channels, height, width) of `dtype`. Integers are scaled to 0 to 1, or for `uint8` to 0 to 255.
    pub fn to_tensor(&self, dtype: DType) -> Result<Self> {
        self.check_numeric()?;
        let full = |dtype| match dtype {
            DType::U8 => 255.0,
            DType::U16 => 65_535.0,
            _ => 1.0,
        };
        let frame = Frame { dtype, planar: true, flat: false, ..self.frame };
        Self::filled(frame, |to| {
            for (channel, y) in (0..frame.channels).flat_map(|channel| (0..frame.size.0).map(move |y| (channel, y))) {
                for x in 0..frame.size.1 {
                    let value = self.get(channel, y, x) * full(dtype) / full(self.frame.dtype);
                    frame.write(value, &mut to[frame.at(channel, y, x)]);
                }
            }
        })
    }
}
