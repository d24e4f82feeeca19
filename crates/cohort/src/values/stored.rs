//! Values that lie in memory, in one array or in one for each subject or session.

use std::cmp::Reverse;

use forebay_core::{Bytes, DType, Error, Result};
use multiversion::multiversion;

use crate::blocks::{Positions, Side};

/// An array with any strides.
pub struct Part {
    /// What its elements lie in.
    pub bytes: Bytes,
    /// Where the first lies.
    pub offset: usize,
    /// The bytes from one to the next along each of its axes.
    pub strides: Vec<isize>,
    /// Whether they are `float64` rather than `float32`.
    pub is_double: bool,
}

pub struct Stored {
    /// The lengths of the axes that choose a part.
    outer: Vec<usize>,
    parts: Vec<Option<Part>>,
}

/// One side of a block, and the distance between its values in the output.
struct Walk<'a> {
    axis: usize,
    positions: &'a Positions,
    step: usize,
}

impl Stored {
    pub fn new(shape: &[usize], outer: usize, parts: Vec<Option<Part>>) -> Result<Self> {
        let fits = |(outer, inner): &(&[usize], &[usize])| {
            parts.len() == outer.iter().product()
                && parts.iter().flatten().all(|part| part.strides.len() == inner.len())
        };
        let (outer, _) =
            shape.split_at_checked(outer).filter(fits).ok_or_else(|| Error::shape("the parts do not fit."))?;
        Ok(Self { outer: outer.to_vec(), parts })
    }

    pub fn dtype(&self) -> DType {
        if self.parts.iter().flatten().any(|part| part.is_double) { DType::F64 } else { DType::F32 }
    }

    pub fn fill(&self, block: &[Side], to: &mut [f64]) {
        let (mut walks, mut step) = (Vec::with_capacity(block.len()), 1);
        for (axis, positions) in block.iter().rev() {
            walks.push(Walk { axis: *axis, positions, step });
            step *= positions.len();
        }
        // The axes that choose a part go first, and the innermost loop takes the shortest steps through it.
        let any = self.parts.iter().flatten().next();
        walks.sort_by_key(|walk| match walk.axis.checked_sub(self.outer.len()) {
            None => (0, Reverse(0), walk.axis),
            Some(_) if walk.positions.len() == 1 => (1, Reverse(0), walk.axis),
            Some(own) => (2, Reverse(any.map_or(0, |part| part.strides[own].unsigned_abs())), walk.axis),
        });
        self.choose(0, &walks, to);
    }

    fn choose(&self, number: usize, walks: &[Walk], to: &mut [f64]) {
        match (walks.first().filter(|walk| walk.axis < self.outer.len()), &self.parts[number]) {
            (Some(walk), _) => walk.positions.iter().enumerate().for_each(|(i, position)| {
                self.choose(number * self.outer[walk.axis] + position, &walks[1..], &mut to[i * walk.step..]);
            }),
            (None, Some(part)) => self.copy(part, part.offset, walks, to),
            (None, None) => leave_out(walks, to),
        }
    }

    fn copy(&self, part: &Part, at: usize, walks: &[Walk], to: &mut [f64]) {
        let Some((walk, rest)) = walks.split_first() else { return part.read(at, &mut to[..1]) };
        let stride = part.strides[walk.axis - self.outer.len()];
        let place = |position: usize| at.wrapping_add_signed(position as isize * stride);
        let places = walk.positions.iter().map(place);
        match *walk.positions {
            _ if !rest.is_empty() => {
                places.enumerate().for_each(|(i, at)| self.copy(part, at, rest, &mut to[i * walk.step..]));
            }
            Positions::Run { start, len } if walk.step == 1 && stride == if part.is_double { 8 } else { 4 } => {
                part.read(place(start), &mut to[..len]);
            }
            Positions::Run { start, len } => part.gather((start..start + len).map(place), to, walk.step),
            Positions::List(ref list) => part.gather(list.iter().map(|&own| place(own as usize)), to, walk.step),
        }
    }
}

impl Part {
    /// Reads the elements at `places` into every `step`th of `to`.
    fn gather(&self, places: impl Iterator<Item = usize>, to: &mut [f64], step: usize) {
        let (bytes, inside): (&[u8], _) = (&self.bytes, "the element lies in the array");
        if self.is_double {
            places
                .enumerate()
                .for_each(|(i, at)| to[i * step] = f64::from_ne_bytes(*bytes[at..].first_chunk().expect(inside)));
        } else {
            places.enumerate().for_each(|(i, at)| {
                to[i * step] = f32::from_ne_bytes(*bytes[at..].first_chunk().expect(inside)).into()
            });
        }
    }

    /// Reads elements that lie side by side.
    fn read(&self, at: usize, to: &mut [f64]) {
        if self.is_double {
            let len = size_of_val(to);
            bytemuck::cast_slice_mut(to).copy_from_slice(&self.bytes[at..][..len]);
        } else {
            widen(self.bytes[at..][..4 * to.len()].as_chunks().0, to);
        }
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn widen(singles: &[[u8; 4]], to: &mut [f64]) {
    for (to, &bytes) in to.iter_mut().zip(singles) {
        *to = f32::from_ne_bytes(bytes).into();
    }
}

fn leave_out(walks: &[Walk], to: &mut [f64]) {
    match walks.split_first() {
        Some((walk, rest)) => (0..walk.positions.len()).for_each(|i| leave_out(rest, &mut to[i * walk.step..])),
        None => to[0] = f64::NAN,
    }
}
