//! Giving each channel mean 0 and standard deviation 1.

use std::ops::Range;
use std::sync::Arc;

use forebay_core::signal::{Axes, Rows, Signal};
use forebay_core::{Context, Result};

use crate::memo::Memoized;
use crate::reading::{read_changed, with_rows};
use crate::spans::len;

/// The mean of some values, and their spread about it.
#[derive(Clone, Copy, Default)]
pub struct Moments {
    count: f64,
    pub mean: f64,
    squares: f64,
}

/// The sum of `term` over `values`, in lanes that the processor adds side by side.
fn sum(values: &[f64], term: impl Fn(f64) -> f64) -> f64 {
    let ((lanes, rest), mut sums) = (values.as_chunks::<8>(), [0.0; 8]);
    lanes.iter().for_each(|lane| (0..8).for_each(|i| sums[i] += term(lane[i])));
    sums.into_iter().chain(rest.iter().copied().map(term)).sum()
}

impl Moments {
    fn of(values: &[f64]) -> Self {
        let count = values.len() as f64;
        let mean = sum(values, |value| value) / count;
        Self { count, mean, squares: sum(values, |value| (value - mean).powi(2)) }
    }

    fn add(&mut self, other: Self) {
        let (shift, share) = (other.mean - self.mean, other.count / (self.count + other.count));
        self.squares += other.squares + shift * shift * self.count * share;
        self.mean += shift * share;
        self.count += other.count;
    }

    /// Those of `times` in each of `channels`.
    pub fn read(source: &dyn Signal, channels: &[usize], times: Range<u64>, cx: &mut Context) -> Result<Vec<Self>> {
        let mut all = vec![Self::default(); channels.len()];
        for piece in source.axes().pieces(times) {
            with_rows((source, channels), piece.clone(), cx, |rows, _| {
                all.iter_mut().zip(rows.chunks_exact(len(&piece))).for_each(|(own, values)| own.add(Self::of(values)));
                Ok(())
            })?;
        }
        Ok(all)
    }

    /// The standard deviation of the population.
    pub fn deviation(&self) -> f64 {
        (self.squares / self.count).sqrt()
    }

    /// A constant channel, whose deviation is only rounding, becomes zero.
    fn standardize(self, values: &mut [f64]) {
        let scale = if self.deviation() <= self.mean.abs() * 1e-12 { 0.0 } else { self.deviation().recip() };
        values.iter_mut().for_each(|value| *value = (*value - self.mean) * scale);
    }
}

pub struct Standardized {
    source: Arc<dyn Signal>,
    moments: Memoized<Vec<Moments>>,
}

impl Standardized {
    pub fn new(source: Arc<dyn Signal>) -> Self {
        Self { source, moments: Memoized::default() }
    }
}

impl Signal for Standardized {
    fn axes(&self) -> &Axes {
        self.source.axes()
    }

    fn read(&self, channels: &[usize], times: Range<u64>, to: Rows, cx: &mut Context) -> Result<()> {
        let (source, whole) = (&*self.source, 0..self.axes().n_times);
        if times == whole {
            return read_changed((source, channels), times, to, cx, |_, values| {
                Moments::of(values).standardize(values)
            });
        }
        let moments = self.moments.get(|| Moments::read(source, &self.axes().all(), whole, cx))?;
        read_changed((source, channels), times, to, cx, |row, values| moments[channels[row]].standardize(values))
    }

    fn source(&self) -> Option<&dyn Signal> {
        Some(&*self.source)
    }
}
