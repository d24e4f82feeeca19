//! A mask that is still a plan. Crops, pads, flips and resizes only say which row and column each pixel comes from, so
//! however many there are, the result is picked in one pass.

use std::any::Any;

use forebay_core::{Array, Context, DType, Deferred, Error, Field, Result, Shape, Stage, Value, limits, show_shape};

use crate::geometry::{Interpolation, Move, PaddingMode, Size};
use crate::raster::{Frame, Raster, gather};
use crate::resize::nearest;
use crate::warp::Warp;

/// For each row or column of the result, that of the source; `None` for the fill.
type Picks = Vec<Option<usize>>;

pub struct LazyMask {
    /// An array, or a deferred one.
    source: Value,
    frame: Frame,
    rows: Picks,
    columns: Picks,
    /// The source's planes that are kept.
    planes: Vec<usize>,
    /// One element, once there is a border.
    fill: Option<Vec<u8>>,
}

/// `value` as an element of `dtype`.
fn element(dtype: DType, value: f64) -> Result<Vec<u8>> {
    let mut bytes = (value as i128).to_le_bytes()[..dtype.size()].to_vec();
    if dtype.is_float() {
        dtype.write_float(value, &mut bytes);
    } else if cfg!(target_endian = "big") {
        bytes.reverse();
    }
    if dtype.is_float() || value == 0.0 || dtype.read_float(&bytes) == Some(value) {
        return Ok(bytes);
    }
    Err(Error::usage(format!("a mask of {dtype} cannot hold mask_fill={value}. Choose a value that it can.")))
}

impl LazyMask {
    fn new(source: Value, planar: bool) -> Result<Box<Self>> {
        let (dtype, shape) = match &source {
            Value::Array(array) => (array.dtype(), Shape::from_slice(array.shape())),
            Value::Deferred(array) => (array.dtype(), array.shape()),
            other => return Err(Error::format(format!("a mask is {other:?} here. Make it an array."))),
        };
        let (size, channels) = match shape[..] {
            [height, width] => ((height, width), 1),
            [planes, height, width] if planar => ((height, width), planes),
            [height, width, channels] if channels > 0 => ((height, width), channels),
            _ => ((0, 0), 0),
        };
        if size.0 * size.1 == 0 {
            return Err(Error::format(format!("{} is not a mask: it needs a height and a width.", show_shape(shape))));
        }
        let frame = Frame { dtype, size, channels, planar, flat: shape.len() == 2 };
        let all = |len| limits::collect((0..len).map(|at| Ok(Some(at))));
        let planes = (0..if planar { channels } else { 1 }).collect();
        Ok(Box::new(Self { source, frame, rows: all(size.0)?, columns: all(size.1)?, planes, fill: None }))
    }

    /// Takes `value`, which is laid out as `field` says. `None` if it is missing.
    pub fn take(value: &mut Value, field: &Field) -> Result<Option<Box<Self>>> {
        match std::mem::take(value) {
            Value::Missing => Ok(None),
            Value::Deferred(deferred) if (&*deferred as &dyn Any).is::<Self>() => {
                Ok((deferred as Box<dyn Any>).downcast().ok())
            }
            other => Self::new(other, field.channels_first).map(Some),
        }
    }

    pub fn size(&self) -> Size {
        (self.rows.len(), self.columns.len())
    }

    fn result(&self) -> Frame {
        let channels = if self.frame.planar { self.planes.len() } else { self.frame.channels };
        Frame { size: self.size(), channels, ..self.frame }
    }

    /// Keeps the planes `rows`.
    pub fn keep(&mut self, rows: &[usize]) {
        self.planes = rows.iter().map(|&row| self.planes[row]).collect();
    }

    fn pick(
        &mut self,
        rows: impl Iterator<Item = Option<usize>>,
        columns: impl Iterator<Item = Option<usize>>,
    ) -> Result<()> {
        self.rows = limits::collect(rows.map(|at| Ok(at.and_then(|at| self.rows[at]))))?;
        self.columns = limits::collect(columns.map(|at| Ok(at.and_then(|at| self.columns[at]))))?;
        Ok(())
    }

    /// Makes `change`, by nearest neighbour.
    pub fn moved(mut self: Box<Self>, change: Move, cx: &mut Context) -> Result<Box<Self>> {
        let ((height, width), Frame { dtype, planar, .. }) = (self.size(), self.frame);
        match change {
            Move::Crop(r) => self.pick((r.top..r.top + r.height).map(Some), (r.left..r.left + r.width).map(Some))?,
            Move::Flip { horizontal: true } => self.columns.reverse(),
            Move::Flip { horizontal: false } => self.rows.reverse(),
            Move::Resize(scale) if scale.mask_corners => {
                // PyTorch's "nearest", which works in single precision.
                let axis = |from: usize, to: usize| {
                    (0..to).map(move |at| Some(((at as f32 * (from as f32 / to as f32)) as usize).min(from - 1)))
                };
                self.pick(axis(height, scale.to.0), axis(width, scale.to.1))?;
            }
            Move::Resize(scale) => {
                self.pick(nearest(height, scale.to.0).map(Some), nearest(width, scale.to.1).map(Some))?
            }
            Move::Pad { top, left, size, mode, fill } => {
                if mode == PaddingMode::Constant {
                    let fill = element(dtype, fill.mask)?;
                    if self.fill.as_ref().is_some_and(|earlier| *earlier != fill) {
                        self = Self::new(Value::Deferred(self), planar)?;
                    }
                    self.fill = Some(fill);
                }
                let axis = |start: isize, count, len| (start..).take(count).map(move |at| mode.source(at, len));
                self.pick(axis(top, size.0, height), axis(left, size.1, width))?;
            }
            Move::Warp(warp) => {
                let raster = Raster { array: (&*self as &dyn Deferred).to_array(cx)?, frame: self.result() };
                let fills = element(dtype, warp.fill.mask)?.repeat(raster.frame.channels);
                let warp = Warp { filter: Interpolation::Nearest, ..warp };
                let warped = cx.timed(Stage::Steps, |_| raster.warped(&warp, &fills))?;
                return Self::new(Value::Array(warped.array), planar);
            }
        }
        Ok(self)
    }
}

impl Deferred for LazyMask {
    fn dtype(&self) -> DType {
        self.frame.dtype
    }

    fn shape(&self) -> Shape {
        self.result().shape()
    }

    fn render(&self, to: &mut [u8], cx: &mut Context) -> Result<()> {
        let drawn: Array;
        let source = match &self.source {
            Value::Array(array) => array,
            Value::Deferred(deferred) => {
                drawn = deferred.to_array(cx)?;
                &drawn
            }
            _ => unreachable!("a mask is made of an array"),
        };
        let Frame { dtype, size: (height, width), channels, planar, .. } = self.frame;
        let fill = self.fill.clone().unwrap_or(vec![0; dtype.size()]).repeat(if planar { 1 } else { channels });
        let results = to.chunks_exact_mut(self.rows.len() * self.columns.len() * fill.len());
        cx.timed(Stage::Steps, |_| {
            for (plane, to) in self.planes.iter().zip(results) {
                let plane = &source.bytes()[plane * height * width * fill.len()..];
                gather((plane, width), (&self.rows, &self.columns), &fill, to);
            }
        });
        Ok(())
    }
}
