//! Reading a step's input into a thread's scratch memory.

use std::ops::Range;

use forebay_core::signal::{Floats, Rows, Signal};
use forebay_core::{Context, Result, Stage, limits};

use crate::spans::len;

/// Lends `work` `len` floats that hold anything.
pub fn with_floats<T>(
    len: usize,
    cx: &mut Context,
    work: impl FnOnce(&mut [f64], &mut Context) -> Result<T>,
) -> Result<T> {
    cx.with_own_scratch(|floats: &mut Vec<f64>, cx| {
        limits::resize(floats, floats.len().max(len), 0.0)?;
        work(&mut floats[..len], cx)
    })
}

/// Gives `work` the `times` of `channels`, row after row. Its time counts as that of steps.
pub fn with_rows<T>(
    (source, channels): (&dyn Signal, &[usize]),
    times: Range<u64>,
    cx: &mut Context,
    work: impl FnOnce(&mut [f64], &mut Context) -> Result<T>,
) -> Result<T> {
    let wanted = times.start as i64..times.end as i64;
    with_margins((source, channels), (&times, wanted), |_, _| 0.0, cx, work)
}

/// As [`with_rows`], for `wanted` times that may reach beyond `stretch`. `extend` gives a value there, from those
/// that were read and the distance from the end. Those come as a function of their own distance from that end.
pub fn with_margins<T>(
    (source, channels): (&dyn Signal, &[usize]),
    (stretch, wanted): (&Range<u64>, Range<i64>),
    extend: impl Fn(&dyn Fn(usize) -> Option<f64>, usize) -> f64,
    cx: &mut Context,
    work: impl FnOnce(&mut [f64], &mut Context) -> Result<T>,
) -> Result<T> {
    let stored = (wanted.start.max(stretch.start as i64) as u64)..(wanted.end as u64).min(stretch.end);
    let (width, before) = ((wanted.end - wanted.start) as usize, (stored.start as i64 - wanted.start) as usize);
    with_floats(width.saturating_mul(channels.len()), cx, |rows, cx| {
        source.read(channels, stored.clone(), Rows::new(Floats::Double(rows), width).from(0, before), cx)?;
        cx.timed(Stage::Steps, |cx| {
            for row in rows.chunks_exact_mut(width) {
                let (left, rest) = row.split_at_mut(before);
                let (read, right) = rest.split_at_mut(len(&stored));
                let (forward, backward) = (|at| read.get(at).copied(), |at| read.iter().nth_back(at).copied());
                left.iter_mut().rev().zip(1..).for_each(|(to, distance)| *to = extend(&forward, distance));
                right.iter_mut().zip(1..).for_each(|(to, distance)| *to = extend(&backward, distance));
            }
            work(rows, cx)
        })
    })
}

/// Writes `times` of `channels` to `to`, after `change` has been at each row that is no trigger.
pub fn read_changed(
    (source, channels): (&dyn Signal, &[usize]),
    times: Range<u64>,
    mut to: Rows,
    cx: &mut Context,
    mut change: impl FnMut(usize, &mut [f64]),
) -> Result<()> {
    with_rows((source, channels), times.clone(), cx, |rows, _| {
        for (row, values) in rows.chunks_exact_mut(len(&times)).enumerate() {
            if !source.axes().is_trigger(channels[row]) {
                change(row, values);
            }
            to.at(row, 0).fill(values.iter().copied());
        }
        Ok(())
    })
}
