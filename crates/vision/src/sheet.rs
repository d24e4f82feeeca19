//! Contact sheets.

use forebay_core::{Array, Context, DType, Deferred, Error, Kind, Result};

use crate::geometry::{Interpolation, Move, Scale};
use crate::lazy_image::Subject;
use crate::overlay::Tile;
use crate::raster::{Frame, Raster};

const GAP: usize = 4;
const PAPER: u8 = 0xF0;

/// Draws `arrays` in a grid of `columns`, each within a square of `cell` pixels, as `uint8` (height, width, 3).
///
/// Images appear as they are. Other arrays of two or more axes are stretched from their least to their greatest
/// value, with up to three channels as colours, and those of one axis are traces. The masks, boxes and keypoints that
/// come with an array are drawn over it.
pub fn contact_sheet(
    arrays: impl ExactSizeIterator<Item = Result<(Array, Vec<(Kind, Array)>)>>,
    columns: usize,
    cell: usize,
) -> Result<Array> {
    let (columns, pitch) = (columns.clamp(1, arrays.len().max(1)), cell + GAP);
    let (height, width) = (arrays.len().div_ceil(columns) * pitch + GAP, columns * pitch + GAP);
    let cx = &mut Context::default();
    Array::filled(DType::U8, &[height, width, 3], |sheet| {
        sheet.fill(PAPER);
        for (i, array) in arrays.enumerate() {
            let (array, marks) = array?;
            let tile = as_rgb(array, cell)?;
            let (h, w) = tile.frame.size;
            let to = ((h * cell / h.max(w)).max(1), (w * cell / h.max(w)).max(1));
            let filter = if h.max(w) < cell { Interpolation::Nearest } else { Interpolation::Bilinear };
            let Subject::Planned(tile) = Subject::of(tile)
                .moved(Move::Resize(Scale { to, filter, antialias: true, mask_corners: false }), cx)?
            else {
                continue;
            };
            let (top, left) =
                (i / columns * pitch + GAP + (cell - to.0) / 2, i % columns * pitch + GAP + (cell - to.1) / 2);
            let mut pixels = (&*tile as &dyn Deferred).to_array(cx)?.into_bytes().into_buffer()?;
            let mut tile = Tile { pixels: &mut pixels, size: to, from: (h, w) };
            marks.iter().for_each(|(kind, array)| tile.draw(*kind, array));
            for (y, row) in pixels.chunks_exact(to.1 * 3).enumerate() {
                sheet[((top + y) * width + left) * 3..][..row.len()].copy_from_slice(row);
            }
        }
        Ok(())
    })
}

fn as_rgb(array: Array, cell: usize) -> Result<Raster> {
    let rgb = |size| Frame { dtype: DType::U8, size, channels: 3, planar: false, flat: false };
    let dtype = array.dtype();
    let refused = || Error::usage(format!("{array:?} cannot be drawn. Choose a field of real numbers with an axis."));
    let value = |i: usize| dtype.read_float(&array.bytes()[i * dtype.size()..]).unwrap_or(f64::NAN);
    if array.bytes().is_empty() || dtype.read_float(array.bytes()).is_none() {
        return Err(refused());
    }
    let mut shape = array.shape();
    while shape.len() > 3 || (shape.len() > 1 && shape[0] == 1 && shape[shape.len() - 1] > 4) {
        shape = &shape[1..];
    }
    let count = shape.iter().product();
    let finite = (0..count).map(value).filter(|x| x.is_finite());
    let (low, high) = match (dtype, shape) {
        (DType::U8, [_, _, 3 | 4] | [3, _, _]) => (0.0, 255.0),
        _ => finite.fold((f64::MAX, f64::MIN), |(low, high), x| (low.min(x), high.max(x))),
    };
    let level = |i: usize| (value(i) - low) / (high - low).max(f64::MIN_POSITIVE);
    // The size, the channels, and the elements from one pixel and from one channel to the next.
    let (size, channels, steps) = match *shape {
        [] => return Err(refused()),
        [len] => return Raster::filled(rgb((cell, cell)), |to| trace(len, level, (cell, cell), (to, cell))),
        [height, width] => ((height, width), 1, (1, 0)),
        [height, width, channels @ ..=4] => ((height, width), channels, (channels, 1)),
        [channels, height, width, ..] => ((height, width), channels, (1, height * width)),
    };
    Raster::filled(rgb(size), |to| {
        let element = |pixel: usize, channel: usize| pixel * steps.0 + if channels < 3 { 0 } else { channel * steps.1 };
        to.iter_mut().enumerate().for_each(|(i, to)| *to = (level(element(i / 3, i % 3)) * 255.0).round() as u8);
    })
}

/// Draws `float32` (channels, times) in a grid of `columns`, each channel in a lane that its values fill.
pub fn trace_sheet(signals: &[Array], columns: usize) -> Result<Array> {
    const WIDTH: usize = 480;
    let channels = signals.iter().map(|signal| signal.shape()[0]).max().unwrap_or(0).max(1);
    let (columns, lane) = (columns.clamp(1, signals.len().max(1)), (360 / channels).clamp(8, 60));
    let pitch = (channels * lane + 2 * GAP, WIDTH + 2 * GAP);
    let (height, width) = (signals.len().div_ceil(columns) * pitch.0, columns * pitch.1);
    Array::filled(DType::U8, &[height, width, 3], |sheet| {
        sheet.fill(PAPER);
        for (i, signal) in signals.iter().enumerate() {
            let (top, left) = (i / columns * pitch.0 + GAP, i % columns * pitch.1 + GAP);
            let rows = signal.as_slice::<f32>().unwrap_or_default().chunks_exact(signal.shape()[1].max(1));
            for (channel, values) in rows.enumerate() {
                let (low, high) = values.iter().fold((f32::MAX, f32::MIN), |(low, high), &x| (low.min(x), high.max(x)));
                let level = |i: usize| if high > low { f64::from((values[i] - low) / (high - low)) } else { 0.5 };
                let corner = &mut sheet[((top + channel * lane) * width + left) * 3..];
                trace(values.len(), level, (lane, WIDTH), (corner, width));
            }
        }
        Ok(())
    })
}

/// Draws, in each column, the range of the values that fall into it. The rows of `to` are `pitch` pixels apart.
fn trace(len: usize, level: impl Fn(usize) -> f64, (height, width): (usize, usize), (to, pitch): (&mut [u8], usize)) {
    (0..height).for_each(|y| to[y * pitch * 3..][..width * 3].fill(255));
    for x in 0..width {
        let rows = (x * len / width..=((x + 1) * len / width).min(len - 1))
            .map(|i| ((1.0 - level(i)) * (height - 1) as f64) as usize);
        let (top, bottom) = rows.fold((height, 0), |(top, bottom), y| (top.min(y), bottom.max(y)));
        (top..=bottom.min(height - 1)).for_each(|y| to[(y * pitch + x) * 3..][..3].copy_from_slice(&[20, 70, 140]));
    }
}
