//! Dropping bad windows.

use std::ops::Range;

use forebay_core::signal::{Picks, Signal};
use forebay_core::{Context, Result};

use super::{Cutter, Run};
use crate::reading::{len, with_rows};

/// The good EEG channels or, where there is no EEG, all that are neither bad nor triggers.
fn judged(signal: &dyn Signal) -> Picks {
    let axes = signal.axes();
    let has_eeg = axes.channels.iter().any(|channel| channel.is_good_eeg());
    let counts = |&channel: &usize| match &axes.channels[channel] {
        own if has_eeg => own.is_good_eeg(),
        own => !own.is_bad && !axes.is_trigger(channel),
    };
    (0..axes.channels.len()).filter(counts).collect()
}

fn peak_to_peak(signal: &dyn Signal, channels: &[usize], times: Range<u64>, cx: &mut Context) -> Result<f64> {
    let mut bounds = vec![(f64::INFINITY, f64::NEG_INFINITY); channels.len()];
    for piece in signal.axes().pieces(times).filter(|_| !channels.is_empty()) {
        with_rows((signal, channels), piece.clone(), cx, |rows, _| {
            for (bounds, values) in bounds.iter_mut().zip(rows.chunks_exact(len(&piece))) {
                *bounds = values.iter().fold(*bounds, |(low, high), &value| (low.min(value), high.max(value)));
            }
            Ok(())
        })?;
    }
    Ok(bounds.iter().map(|(low, high)| high - low).fold(0.0, f64::max))
}

impl Cutter<'_> {
    /// What is left of `runs` without the windows that are to be dropped.
    pub(super) fn good_runs(&self, signal: &dyn Signal, runs: &[Run], cx: &mut Context) -> Result<Vec<Run>> {
        let notes = if self.windows.skip_bad { signal.annotations(cx)? } else { &[] };
        // The onset of each, and the latest end so far.
        let mut latest = f64::NEG_INFINITY;
        let reach = |note: &forebay_core::signal::Annotation| {
            latest = latest.max(note.end());
            (note.onset, latest)
        };
        let bad: Vec<_> = notes.iter().filter(|note| note.starts_with("bad")).map(reach).collect();
        let (seconds, channels) = (|time: u64| time as f64 / signal.axes().sfreq, judged(signal));
        let mut good = Vec::<Run>::new();
        for run in runs {
            let mut follows_good = false;
            for start in (0..run.count).map(|i| run.start + i * self.stride) {
                let begun = &bad[..bad.partition_point(|&(onset, _)| onset < seconds(start + run.size))];
                let is_good = begun.last().is_none_or(|&(_, end)| end <= seconds(start))
                    && match self.windows.reject {
                        Some(most) => peak_to_peak(signal, &channels, start..start + run.size, cx)? <= most,
                        None => true,
                    };
                match good.last_mut() {
                    Some(last) if is_good && follows_good => last.count += 1,
                    _ if is_good => good.push(Run { start, count: 1, ..*run }),
                    _ => {}
                }
                follows_good = is_good;
            }
        }
        Ok(good)
    }
}
