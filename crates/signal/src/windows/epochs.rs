//! Epochs around events, placed as MNE places them.

use std::ops::Range;

use forebay_core::signal::{Finder, Signal};
use forebay_core::{Context, Error, Result};

use super::events::is_event;
use super::{Cut, Cutter, Labels, Run};
use crate::reading::with_rows;
use crate::spans::{Span, marked, within};

/// How far epochs reach, in seconds from their event. Start from the default and set what is needed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Epochs {
    /// The time of the first sample.
    pub tmin: f64,
    /// The time of the last.
    pub tmax: f64,
    /// The mean from the first of these to the second is subtracted. `None` within is an end of the epoch.
    pub baseline: Option<(Option<f64>, Option<f64>)>,
    /// The trigger channel whose codes are the events, in place of annotations.
    pub stim: Option<String>,
}

impl Default for Epochs {
    fn default() -> Self {
        Self { tmin: -0.2, tmax: 0.5, baseline: Some((None, Some(0.0))), stim: None }
    }
}

impl Epochs {
    /// The samples of an epoch, counted from its event, and those of its baseline, counted from its start.
    pub(super) fn in_samples(&self, sfreq: f64) -> Result<(Range<i64>, Option<Span>)> {
        let Self { tmin, tmax, .. } = *self;
        let [first, last] = [tmin, tmax].map(|seconds| (seconds * sfreq).round_ties_even());
        if !(tmin <= tmax && first > -1e15 && last < 1e15) {
            return Err(Error::usage(format!(
                "tmin={tmin} must not come after tmax={tmax}. Both are seconds from the event."
            )));
        }
        let reach = first as i64..last as i64 + 1;
        let Some(given) = self.baseline else { return Ok((reach, None)) };
        let (from, to) = (given.0.unwrap_or(first / sfreq), given.1.unwrap_or(last / sfreq));
        // A product can be rounded to the other side of a sample, whose own time decides.
        let near = |seconds: f64| [-1.0, 0.0, 1.0].map(|step| (seconds * sfreq).round() + step).into_iter();
        let low = near(from).find(|sample| sample / sfreq >= from).unwrap_or(f64::INFINITY).max(first);
        let high = near(to).rfind(|sample| sample / sfreq <= to).unwrap_or(f64::NEG_INFINITY).min(last);
        let is_within = from >= (first - 1.0) / sfreq && to <= (last + 1.0) / sfreq;
        if !is_within || low > high || (given == (None, Some(0.0)) && first == 0.0) {
            return Err(Error::usage(format!(
                "the baseline from {from} to {to} s is no stretch of the epoch from {tmin} to {tmax} s. Choose one \
                 that is, or pass baseline=None."
            )));
        }
        Ok((reach, Some((low - first) as u64..(high - first) as u64 + 1)))
    }

    /// The sample and the text of each event, in order.
    pub(super) fn events(&self, signal: &dyn Signal, cx: &mut Context) -> Result<Vec<(u64, String)>> {
        let axes = signal.axes();
        let Some(stim) = &self.stim else {
            let notes = signal.annotations(cx)?.iter().filter(|note| is_event(note));
            return Ok(notes.map(|note| (marked(note, axes).start, note.description.clone())).collect());
        };
        // As in `find_events`, an event is a step up, and what the channel starts with is none.
        let (channel, mut events, mut before) = (Finder::new(&axes.channels).get(stim)?, Vec::new(), u64::MAX);
        for piece in axes.pieces(0..axes.n_times) {
            with_rows((signal, &[channel]), piece.clone(), cx, |values, _| {
                for (time, value) in piece.zip(values) {
                    // Calibration can leave a code just short of whole.
                    let code = value.abs().round() as u64;
                    if !axes.is_trigger(channel) && (value.abs() - code as f64).abs() > 1e-9 + 1e-3 * code.min(1) as f64
                    {
                        return Err(Error::usage(format!(
                            "{stim:?} is not of the type \"stim\", and has values such as {value}, which are no codes. \
                             Put SetChannels(types={{{stim:?}: \"stim\"}}) before all other steps, and Scale if it is in volts."
                        )));
                    }
                    events.extend((code > before).then(|| (time, code.to_string())));
                    before = code;
                }
                Ok(())
            })?;
        }
        Ok(events)
    }
}

impl Cutter<'_> {
    pub(super) fn cut_epochs(
        &self,
        events: Vec<(u64, String)>,
        (labels, stretches): (&Labels, &[Span]),
        cut: &mut Cut,
    ) {
        let mut events: Vec<_> = events.iter().filter_map(|(time, text)| Some((*time, *labels.get(text)?))).collect();
        events.sort_unstable();
        events.dedup();
        let size = self.offsets.1.abs_diff(self.offsets.0);
        for (time, label) in events {
            let times = time.checked_add_signed(self.offsets.0).map(|start| start..start + size);
            match times.filter(|times| within(stretches, times).next().as_ref() == Some(times)) {
                Some(times) => cut.runs.push(Run { start: times.start, size, count: 1, label, ..Run::default() }),
                None => cut.dropped_trials += 1,
            }
        }
    }
}
