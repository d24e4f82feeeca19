//! Where the windows of a recording lie. Evenly spaced ones are one [`Run`], however many they are.

mod events;
mod reject;

use std::ops::Range;

pub use events::{Events, event_texts};
use forebay_core::signal::{Axes, Signal};
use forebay_core::{Context, Error, Result, listed};

use crate::reading::common;

/// How to cut recordings into windows. Start from [`of`](Self::of) or [`at`](Self::at), and set what is needed.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Windows {
    /// The length of a window. Without one, a window is a trial.
    pub size: Option<f64>,
    /// From the start of one to that of the next; by default the size.
    pub stride: Option<f64>,
    /// Whether lengths and positions count samples, not seconds.
    pub in_samples: bool,
    /// Where the first window of each recording starts, unless events place them.
    pub start: f64,
    /// Where the last ends at the latest.
    pub stop: Option<f64>,
    /// The events whose trials are cut, in place of whole recordings.
    pub events: Option<Events>,
    /// Whether samples that are left over get one more window, which overlaps the one before.
    pub overlap_last: bool,
    /// Drops windows in which an EEG channel spans more than this from peak to peak.
    pub reject: Option<f64>,
    /// Drops windows that touch an annotation whose text begins with "bad".
    pub skip_bad: bool,
}

impl Windows {
    /// Windows of `seconds`, end to end.
    pub fn of(seconds: f64) -> Self {
        Self { size: Some(seconds), ..Self::default() }
    }

    /// A window for each of `events`.
    pub fn at(events: Events) -> Self {
        Self { events: Some(events), overlap_last: true, ..Self::default() }
    }
}

/// Windows of one size and label, a stride apart.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Run {
    /// The first sample of the first.
    pub start: u64,
    /// The samples in each.
    pub size: u64,
    /// Their number.
    pub count: u64,
    /// That of their event.
    pub label: i64,
}

/// The windows of one recording.
#[derive(Default)]
pub struct Cut {
    /// In order.
    pub runs: Vec<Run>,
    /// The trials that were left out, for their length or for a gap.
    pub dropped_trials: u64,
}

/// [`Windows`], in samples at one rate.
pub struct Cutter<'a> {
    windows: &'a Windows,
    /// The samples in a window, if that is fixed.
    pub size: Option<u64>,
    /// The samples between the windows of a run.
    pub stride: u64,
    span: Range<u64>,
    /// From an event's start to its trial's, and from its end to the trial's.
    offsets: (i64, i64),
}

impl<'a> Cutter<'a> {
    /// Checks `windows`.
    pub fn new(windows: &'a Windows, sfreq: f64) -> Result<Self> {
        let samples = |name: &str, value: f64, least: i64| {
            let exact = if windows.in_samples { value } else { (value * sfreq).round_ties_even() };
            if exact.fract() == 0.0 && exact.abs() < 9e15 && exact as i64 >= least {
                return Ok(exact as i64);
            }
            let bound = if least == i64::MIN { String::new() } else { format!(", {least} or more") };
            let found =
                if windows.in_samples { String::new() } else { format!(" is {exact} samples at {sfreq} Hz, and") };
            Err(Error::usage(format!("{name}={value}{found} must come to a whole number of samples{bound}.")))
        };
        let count = |name, value: Option<f64>| value.map(|value| samples(name, value, 1).map(|n| n as u64)).transpose();
        let (size, stride) = (count("size", windows.size)?, count("stride", windows.stride)?);
        if size.is_none() && (stride.is_some() || windows.events.is_none()) {
            return Err(Error::usage("windows that lie a stride apart need a size. Pass size=."));
        }
        let span = samples("start", windows.start, 0)? as u64..count("stop", windows.stop)?.unwrap_or(u64::MAX);
        if span.is_empty() {
            return Err(Error::usage("stop= must come after start=. Both count from the start of the recording."));
        }
        if windows.reject.is_some_and(|most| most.is_nan() || most <= 0.0) {
            return Err(Error::usage("reject= must be a positive value from peak to peak, such as 200e-6 volts."));
        }
        let (before, after) =
            windows.events.as_ref().map_or((0.0, 0.0), |events| (events.start_offset, events.stop_offset));
        let offsets = (samples("start_offset", before, i64::MIN)?, samples("stop_offset", after, i64::MIN)?);
        Ok(Self { windows, size, stride: stride.or(size).unwrap_or(1), span, offsets })
    }

    /// The windows of `signal`. `label` gives the label of an event's text, if it is wanted.
    pub fn cut(&self, signal: &dyn Signal, label: impl Fn(&str) -> Option<i64>, cx: &mut Context) -> Result<Cut> {
        let mut cut = Cut::default();
        match (&self.windows.events, self.size) {
            (Some(events), _) => cut = self.cut_trials(signal, events, label, cx)?,
            (None, size) => {
                for times in signal.segments(cx)?.iter().filter_map(|segment| common(&segment.times, &self.span)) {
                    self.fill(times, (size.unwrap_or(1), 0), &mut cut.runs);
                }
            }
        }
        if self.windows.skip_bad || self.windows.reject.is_some() {
            cut.runs = self.good_runs(signal, &cut.runs, cx)?;
        }
        Ok(cut)
    }

    /// Adds the windows that fit into `times`.
    fn fill(&self, times: Range<u64>, (size, label): (u64, i64), runs: &mut Vec<Run>) {
        let Some(room) = (times.end - times.start).checked_sub(size) else { return };
        runs.push(Run { start: times.start, size, count: room / self.stride + 1, label });
        if self.windows.overlap_last && !room.is_multiple_of(self.stride) {
            runs.push(Run { start: times.end - size, size, count: 1, label });
        }
    }
}

/// Fails unless windows with `axes` can stand beside those of `first`, which `name` names.
pub fn check_alike(axes: &Axes, (first, name): (&Axes, &str)) -> Result<()> {
    let mut differences = Vec::new();
    if !axes.has_rate(first.sfreq) {
        differences.push(format!("{} Hz against {} Hz", axes.sfreq, first.sfreq));
    }
    if !axes.names().eq(first.names()) {
        let only = |a: &Axes, b: &Axes, how| {
            let names = listed(
                a.names().filter(|&name| b.names().all(|other| other != name)).map(|name| format!("{name:?}")),
                5,
            );
            (!names.is_empty()).then(|| format!("{how} {names}"))
        };
        let sets: Vec<_> = [only(axes, first, "also"), only(first, axes, "not")].into_iter().flatten().collect();
        differences.push(if sets.is_empty() {
            "its channels in another order".to_owned()
        } else {
            sets.join(", and ")
        });
    }
    if differences.is_empty() {
        return Ok(());
    }
    Err(Error::shape(format!(
        "it differs from {name}: it has {}. Make them alike before they are cut into windows, with \
         ds.map(signal.Pick([...]), signal.Resample(...)).",
        differences.join("; ")
    )))
}
