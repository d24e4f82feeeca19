//! Means, medians and differences along an axis, worked out for the block that is asked for.

use forebay_core::{Error, Result};
use multiversion::multiversion;

use super::{Spare, Values};
use crate::blocks::{Positions, Side, size};

/// The source's values that are held at once, so that they stay in the processor's nearest caches.
const MOST: usize = 1 << 12;

/// How a group of values becomes one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    /// The mean of those that are not missing.
    Mean,
    /// The median of those that are not missing.
    Median,
    /// The first of two minus the second.
    Difference,
}

pub struct Reduced {
    source: Values,
    axis: usize,
    groups: Vec<Positions>,
    how: Reduction,
}

impl Reduced {
    pub fn new(source: Values, axis: usize, groups: Vec<Positions>, how: Reduction) -> Result<Self> {
        if groups.iter().any(|group| group.len() == 0 || (how == Reduction::Difference && group.len() != 2)) {
            return Err(Error::usage("a difference is of two values, and a mean or a median of one or more."));
        }
        Ok(Self { source, axis, groups, how })
    }

    pub fn fill(&self, block: &[Side], to: &mut [f64], spare: &mut Spare) {
        let own = block.iter().position(|(axis, _)| *axis == self.axis).expect("a block has every axis");
        let (wanted, len) = (&block[own].1, size(block));
        let members: usize = wanted.iter().map(|position| self.groups[position].len()).sum();
        // A long group gets more room, or it would be read in scraps.
        let room = MOST.max(members * 64).min(64 * MOST);
        if len > 1 && len / wanted.len() * members > room {
            return self.fill_halves(block, to, spare);
        }
        let inner = size(&block[own + 1..]);
        let mut below = block.to_vec();
        below[..=own].rotate_right(1);
        for (i, position) in wanted.iter().enumerate() {
            below[0].1 = self.groups[position].clone();
            let (count, width) = (size(&below), len / wanted.len());
            spare.with(count + width, |floats, spare| {
                let (rows, extra) = floats.split_at_mut(count);
                self.source.fill(&below, rows, spare);
                match self.how {
                    Reduction::Mean => mean(rows, extra),
                    Reduction::Median => median(rows, width, spare),
                    Reduction::Difference => (0..width).for_each(|cell| rows[cell] -= rows[width + cell]),
                }
                for (to, from) in to[i * inner..].chunks_mut(wanted.len() * inner).zip(rows[..width].chunks(inner)) {
                    to[..inner].copy_from_slice(from);
                }
            });
        }
    }

    fn fill_halves(&self, block: &[Side], to: &mut [f64], spare: &mut Spare) {
        let long = block.iter().position(|(_, positions)| positions.len() > 1).expect("it has several values");
        let (whole, mut half) = (&block[long].1, block.to_vec());
        let middle = whole.len() / 2;
        let (first, second) = to.split_at_mut(size(block) / whole.len() * middle);
        for (start, len, to) in [(0, middle, first), (middle, whole.len() - middle, second)] {
            half[long].1 = whole.at(&Positions::Run { start, len });
            self.fill(&half, to, spare);
        }
    }
}

/// Leaves the columns' means in the first of `rows`, which are as wide as `counts`.
#[multiversion(targets("x86_64+avx2"))]
fn mean(rows: &mut [f64], counts: &mut [f64]) {
    let (sums, rest) = rows.split_at_mut(counts.len());
    for (sum, count) in sums.iter_mut().zip(&mut *counts) {
        (*sum, *count) = if sum.is_nan() { (0.0, 0.0) } else { (*sum, 1.0) };
    }
    for row in rest.chunks_exact(counts.len()) {
        for ((sum, count), &value) in sums.iter_mut().zip(&mut *counts).zip(row) {
            *sum += if value.is_nan() { 0.0 } else { value };
            *count += if value.is_nan() { 0.0 } else { 1.0 };
        }
    }
    for (sum, count) in sums.iter_mut().zip(counts) {
        *sum /= *count;
    }
}

/// Leaves the columns' medians in the first of `rows`.
fn median(rows: &mut [f64], width: usize, spare: &mut Spare) {
    spare.with(rows.len() / width, |column, _| {
        for cell in 0..width {
            let present = rows[cell..].iter().step_by(width).filter(|value| !value.is_nan());
            let count = present.zip(&mut *column).map(|(value, to)| *to = *value).count();
            rows[cell] = match count {
                0 => f64::NAN,
                _ => match column[..count].select_nth_unstable_by(count / 2, f64::total_cmp) {
                    (_, middle, _) if count % 2 == 1 => *middle,
                    (lower, middle, _) => (lower.iter().copied().fold(f64::NEG_INFINITY, f64::max) + *middle) / 2.0,
                },
            };
        }
    });
}
