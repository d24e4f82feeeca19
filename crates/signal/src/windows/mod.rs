//! Where the windows of a recording lie. Evenly spaced ones are one [`Run`], however many they are.

mod coverage;
mod epochs;
mod events;
mod reject;

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;

pub use epochs::Epochs;
pub use events::Events;
use forebay_core::signal::{Axes, Signal};
use forebay_core::{Context, Error, Result, listed};

use crate::spans::{Span, unbroken, within};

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
    /// Makes those trials epochs. Of the events only the labels then count.
    pub epochs: Option<Epochs>,
    /// Without events: the label of a window that annotations with this text cover for half or more.
    pub label_from: Vec<(String, i64)>,
    /// The label of the other windows.
    pub background: i64,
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

    /// An epoch around each of `events` that touches nothing bad.
    pub fn around(events: Events, epochs: Epochs) -> Self {
        Self { events: Some(events), epochs: Some(epochs), skip_bad: true, ..Self::default() }
    }
}

/// The label of each text of an annotation, or code of a trigger, that counts.
pub type Labels = HashMap<String, i64>;

/// Windows of one size and label, a stride apart.
#[derive(Clone, Copy, Debug, Default, Hash)]
pub struct Run {
    /// The first sample of the first.
    pub start: u64,
    /// The samples in each.
    pub size: u64,
    /// Their number.
    pub count: u64,
    /// That of their event.
    pub label: i64,
    /// Those of the first, as in a [`Window`](forebay_core::signal::Window).
    pub ordinal: u64,
    /// See `ordinal`.
    pub in_trial: u64,
}

/// The windows of one recording.
pub struct Cut {
    /// In order.
    pub runs: Vec<Run>,
    /// The trials that were left out, for their length, a gap or an end of the recording.
    pub dropped_trials: u64,
    /// Whether it had windows, and all were bad.
    pub is_all_bad: bool,
    /// The recording, on which what was rejected is annotated as bad.
    pub signal: Arc<dyn Signal>,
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
    /// The samples of a window whose mean is subtracted from it.
    pub baseline: Option<Range<u64>>,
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
        if let Some(epochs) = &windows.epochs {
            let (reach, baseline) = epochs.in_samples(sfreq)?;
            let (size, offsets) = (Some(reach.end.abs_diff(reach.start)), (reach.start, reach.end));
            return Self { windows, size, stride: 1, span: 0..u64::MAX, offsets, baseline }.checked();
        }
        if size.is_none() && (stride.is_some() || windows.events.is_none()) {
            return Err(Error::usage("windows that lie a stride apart need a size. Pass size=."));
        }
        let span = samples("start", windows.start, 0)? as u64..count("stop", windows.stop)?.unwrap_or(u64::MAX);
        if span.is_empty() {
            return Err(Error::usage("stop= must come after start=. Both count from the start of the recording."));
        }
        let (before, after) =
            windows.events.as_ref().map_or((0.0, 0.0), |events| (events.start_offset, events.stop_offset));
        let offsets = (samples("start_offset", before, i64::MIN)?, samples("stop_offset", after, i64::MIN)?);
        Self { windows, size, stride: stride.or(size).unwrap_or(1), span, offsets, baseline: None }.checked()
    }

    fn checked(self) -> Result<Self> {
        if self.windows.reject.is_some_and(|most| most.is_nan() || most <= 0.0) {
            return Err(Error::usage("reject= must be a positive value from peak to peak, such as 200e-6 volts."));
        }
        Ok(self)
    }

    /// The texts in `signal` that can give a label.
    pub fn texts(&self, signal: &dyn Signal, cx: &mut Context) -> Result<BTreeSet<String>> {
        if let Some(epochs) = &self.windows.epochs {
            return Ok(epochs.events(signal, cx)?.into_iter().map(|(_, text)| text).collect());
        }
        let notes =
            signal.annotations(cx)?.iter().filter(|note| self.windows.events.is_none() || events::is_event(note));
        Ok(notes.map(|note| note.description.clone()).collect())
    }

    /// The windows of `signal`.
    pub fn cut(&self, signal: &Arc<dyn Signal>, labels: &Labels, cx: &mut Context) -> Result<Cut> {
        let stretches = unbroken(&**signal, cx)?;
        let mut cut = Cut { runs: Vec::new(), dropped_trials: 0, is_all_bad: false, signal: signal.clone() };
        match (&self.windows.epochs, &self.windows.events) {
            (Some(epochs), _) => self.cut_epochs(epochs.events(&**signal, cx)?, (labels, &stretches), &mut cut),
            (None, Some(events)) => self.cut_trials(events, (labels, &stretches), &mut cut, cx)?,
            (None, None) => {
                within(&stretches, &self.span)
                    .for_each(|times| self.fill(times, (self.size.unwrap_or(1), 0), &mut cut.runs));
            }
        }
        self.number(&mut cut.runs, &stretches);
        if !self.windows.label_from.is_empty() {
            cut.runs = self.labelled_runs(&**signal, &cut.runs, labels, cx)?;
        }
        if self.windows.skip_bad || self.windows.reject.is_some() {
            self.drop_bad(&mut cut, cx)?;
        }
        Ok(cut)
    }

    /// Adds the windows that fit into `times`.
    fn fill(&self, times: Span, (size, label): (u64, i64), runs: &mut Vec<Run>) {
        let Some(room) = (times.end - times.start).checked_sub(size) else { return };
        let run = Run { start: times.start, size, count: room / self.stride + 1, label, ..Run::default() };
        runs.push(run);
        if self.windows.overlap_last && !room.is_multiple_of(self.stride) {
            runs.push(Run { start: times.end - size, count: 1, in_trial: run.count, ..run });
        }
    }

    /// Gives the ordinals. They skip one at a gap, and between trials that are half a window or more apart.
    fn number(&self, runs: &mut [Run], stretches: &[Span]) {
        let stretch = |run: &Run| stretches.partition_point(|stretch| stretch.end <= run.start);
        for later in 1..runs.len() {
            let (before, run) = (runs[later - 1], runs[later]);
            let last = before.start + (before.count - 1) * self.stride;
            let is_near = self.windows.epochs.is_some() || run.start <= last + self.stride.max(before.size * 3 / 2);
            runs[later].ordinal =
                before.ordinal + before.count + u64::from(!is_near || stretch(&before) != stretch(&run));
        }
    }

    /// Gives each window of `runs` the label that `judge` finds for it, or drops it.
    fn sift(&self, runs: &[Run], mut judge: impl FnMut(Span, i64) -> Result<Option<i64>>) -> Result<Vec<Run>> {
        let mut kept = Vec::<Run>::new();
        for run in runs {
            let mut before = None;
            for (number, start) in (0..run.count).map(|number| (number, run.start + number * self.stride)) {
                let label = judge(start..start + run.size, run.label)?;
                let (ordinal, in_trial) = (run.ordinal + number, run.in_trial + number);
                match (label, kept.last_mut()) {
                    (Some(_), Some(last)) if label == before => last.count += 1,
                    (Some(label), _) => kept.push(Run { start, size: run.size, count: 1, label, ordinal, in_trial }),
                    (None, _) => {}
                }
                before = label;
            }
        }
        Ok(kept)
    }
}

/// Fails unless windows with `axes` can stand beside those of `first`, which `name` names.
pub fn check_alike(axes: &Axes, (first, name): (&Axes, &str)) -> Result<()> {
    let mut differences = Vec::new();
    if !axes.has_rate(first.sfreq) {
        differences.push(format!("{} Hz against {} Hz", axes.sfreq, first.sfreq));
    }
    if !Arc::ptr_eq(&axes.channels, &first.channels) && !axes.names().eq(first.names()) {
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
        "it differs from {name}: it has {}. Make the recordings alike first, with \
         ds.map(signal.Pick([...]), signal.Resample(...)).",
        differences.join("; ")
    )))
}
