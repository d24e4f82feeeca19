//! Polyphase resampling of any part of a signal.
//!
//! As in MNE, the ratio is that of the new length, rounded, to the old. For most lengths it does not reduce, and the
//! whole filter would have millions of taps. So only those that are needed are taken, from a table of its shape.

use std::ops::Range;
use std::sync::Arc;

use forebay_core::signal::{Axes, Rows, Segment, Signal};
use forebay_core::{Context, Error, Result};
use multiversion::multiversion;

use super::design::sinc;
use crate::memo::Memo;
use crate::reading::{with_floats, with_margins};
use crate::spans::{common, len};

/// The filter reaches this many samples of the lower rate to each side.
const REACH: u64 = 10;
const KAISER_BETA: f64 = 5.0;
/// Filters with up to this many taps for each such sample are tabled exactly.
const EXACT: u64 = 512;
/// Finer ones are interpolated from a table with this many, to within 1e-7.
const FINE: u64 = 4096;
/// Taps are worked out for this many results at a time.
const BLOCK: usize = 512;
const LANES: usize = 4;

/// One half of a Kaiser-windowed sinc, scaled so that the taps of one phase add up to about 1.
pub struct Kernel {
    density: u64,
    taps: Vec<f64>,
}

fn bessel_i0(x: f64) -> f64 {
    (1..=24).rev().fold(1.0, |sum, k| 1.0 + sum * (x / f64::from(2 * k)).powi(2))
}

impl Kernel {
    fn new(density: u64) -> Self {
        let tap = |i: u64| {
            let x = i as f64 / density as f64;
            sinc(x) * bessel_i0(KAISER_BETA * (1.0 - (x / REACH as f64).powi(2)).max(0.0).sqrt())
        };
        let mut taps: Vec<_> = (0..=REACH * density).map(tap).collect();
        let scale = density as f64 / (2.0 * taps.iter().sum::<f64>() - taps[0]);
        taps.iter_mut().for_each(|tap| *tap *= scale);
        Self { density, taps }
    }

    /// The value at `position`, in steps of the table.
    #[inline]
    fn at(&self, position: f64) -> f64 {
        match self.taps.get(position as usize..) {
            Some(&[here, next, ..]) => here + (next - here) * (position - position as usize as f64),
            _ => 0.0,
        }
    }
}

/// One segment, which is resampled by itself.
struct Part {
    from: Range<u64>,
    to: Segment,
    up: u64,
    down: u64,
    kernel: Arc<Kernel>,
}

impl Part {
    /// The sample at or before result `at` of this part, and how far the result is past it, in `up`ths.
    fn place(&self, at: u64) -> (u64, u64) {
        let position = u128::from(at) * u128::from(self.down);
        ((position / u128::from(self.up)) as u64, (position % u128::from(self.up)) as u64)
    }

    /// How many samples before its own a result depends on, and how many in all.
    fn reach(&self) -> (usize, usize) {
        let before = (REACH * self.up.max(self.down) / self.up) as usize;
        (before, (2 * before + 2).next_multiple_of(LANES))
    }

    /// Writes the taps for a result that is `phase` past its sample.
    fn taps(&self, phase: u64, to: &mut [f64]) {
        let (finest, up) = (self.up.max(self.down) as f64, self.up as f64);
        let (first, to_table) = (phase as f64 + self.reach().0 as f64 * up, self.kernel.density as f64 / finest);
        for (i, tap) in to.iter_mut().enumerate() {
            *tap = self.kernel.at((first - i as f64 * up).abs() * to_table) * (up / finest);
        }
    }

    /// The first code that is not zero among the samples that result `at` stands for. `codes` start at sample `first`.
    fn trigger(&self, at: u64, (codes, first): (&[f64], i64)) -> f64 {
        let (old, new) = (len(&self.from) as u64, len(&self.to.times) as u64);
        let sample =
            |at: u64| if at < new { ((at as f64 / (new as f64 / old as f64)) as u64).min(old - 1) } else { old };
        let own = &codes[(sample(at) as i64 - first) as usize..][..(sample(at + 1) - sample(at)).max(1) as usize];
        own.iter().copied().find(|&code| code != 0.0).unwrap_or(0.0)
    }
}

/// Writes to each of `results` the product of a row of `taps`, taken in turn, with the values from its start on.
#[multiversion(targets("x86_64+avx2"))]
fn convolve(values: &[f64], starts: &[usize], (taps, width): (&[f64], usize), results: &mut [f64]) {
    for ((result, &start), taps) in results.iter_mut().zip(starts).zip(taps.chunks_exact(width).cycle()) {
        let mut sums = [0.0; LANES];
        for (values, taps) in values[start..][..width].as_chunks::<LANES>().0.iter().zip(taps.as_chunks::<LANES>().0) {
            (0..LANES).for_each(|lane| sums[lane] += values[lane] * taps[lane]);
        }
        *result = (sums[0] + sums[2]) + (sums[1] + sums[3]);
    }
}

pub struct Resampled {
    source: Arc<dyn Signal>,
    parts: Vec<Part>,
    axes: Axes,
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

impl Resampled {
    pub fn new(
        source: Arc<dyn Signal>,
        sfreq: f64,
        kernels: &Memo<u64, Arc<Kernel>>,
        cx: &mut Context,
    ) -> Result<Self> {
        let (ratio, mut n_times, mut parts) = (sfreq / source.axes().sfreq, 0, Vec::new());
        if ratio * source.axes().n_times as f64 > 1e15 {
            return Err(Error::usage(format!("no signal can be resampled to {sfreq} Hz. Give the rate in hertz.")));
        }
        for Segment { times: from, onset } in
            source.segments(cx)?.into_iter().filter(|segment| !segment.times.is_empty())
        {
            let old = len(&from) as u64;
            let new = ((ratio * old as f64).round_ties_even() as u64).max(1);
            let (up, down) = (new / gcd(new, old), old / gcd(new, old));
            let density = if up.max(down) <= EXACT { up.max(down) } else { FINE };
            let kernel = kernels.get(&density, || Ok(Arc::new(Kernel::new(density))))?;
            parts.push(Part { from, to: Segment { times: n_times..n_times + new, onset }, up, down, kernel });
            n_times += new;
        }
        Ok(Self { axes: Axes { sfreq, n_times, ..source.axes().clone() }, source, parts })
    }

    /// `times` count from the start of `part`.
    fn resample(
        &self,
        channels: &[usize],
        (part, times): (&Part, Range<u64>),
        mut to: Rows,
        cx: &mut Context,
    ) -> Result<()> {
        let (offset, (before, width)) = (part.from.start as i64, part.reach());
        if part.up == part.down {
            return self.source.read(channels, part.from.start + times.start..part.from.start + times.end, to, cx);
        }
        // A little more than the taps cover, which the mirror images at the ends are taken from.
        let first = part.place(times.start).0 as i64 - width as i64 / 2 - 4;
        let end = (part.place(times.end - 1).0 as usize + width / 2 + 4) as i64;
        let period = (2 * len(&part.from) - 2).max(1);
        let mirror = |inner: &dyn Fn(usize) -> Option<f64>, distance: usize| {
            inner((distance % period).min(period - distance % period)).unwrap_or(0.0)
        };
        with_margins((&*self.source, channels), (&part.from, offset + first..offset + end), mirror, cx, |rows, cx| {
            let (mut starts, mut results) = ([0; BLOCK], [0.0; BLOCK]);
            for block in times.clone().step_by(BLOCK).map(|start| start..times.end.min(start + BLOCK as u64)) {
                let (count, column) = (len(&block), (block.start - times.start) as usize);
                with_floats(count.min(part.up as usize) * width, cx, |taps, _| {
                    let mut phases = taps.chunks_exact_mut(width);
                    for (start, (sample, phase)) in starts.iter_mut().zip(block.clone().map(|at| part.place(at))) {
                        *start = (sample as i64 - before as i64 - first) as usize;
                        phases.next().into_iter().for_each(|taps| part.taps(phase, taps));
                    }
                    for (row, values) in rows.chunks_exact((end - first) as usize).enumerate() {
                        if self.axes.is_trigger(channels[row]) {
                            to.at(row, column).fill(block.clone().map(|at| part.trigger(at, (values, first))));
                        } else {
                            convolve(values, &starts, (taps, width), &mut results[..count]);
                            to.at(row, column).fill(results[..count].iter().copied());
                        }
                    }
                    Ok(())
                })?;
            }
            Ok(())
        })
    }
}

impl Signal for Resampled {
    fn axes(&self) -> &Axes {
        &self.axes
    }

    fn read(&self, channels: &[usize], times: Range<u64>, mut to: Rows, cx: &mut Context) -> Result<()> {
        let later = &self.parts[self.parts.partition_point(|part| part.to.times.end <= times.start)..];
        for (part, own) in later.iter().map_while(|part| Some((part, common(&part.to.times, &times)?))) {
            let (to, start) = (to.from(0, (own.start - times.start) as usize), part.to.times.start);
            self.resample(channels, (part, own.start - start..own.end - start), to, cx)?;
        }
        Ok(())
    }

    fn source(&self) -> Option<&dyn Signal> {
        Some(&*self.source)
    }

    fn segments(&self, _: &mut Context) -> Result<Vec<Segment>> {
        Ok(self.parts.iter().map(|part| part.to.clone()).collect())
    }
}
