//! Recordings and their windows.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use forebay::signal::{Epochs, Events, Windows};
use forebay::{DType, Error};
use forebay_core::Array;
use forebay_core::signal::{Annotation, Axes, Channel, ChannelKind, InMemory, Position, Signal, Timeline};
use numpy::{PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::arrays;
use crate::dataset::Dataset;
use crate::errors::{OrRaise, detached, interrupt, warn};

/// Onset, duration and text.
type Note = (f64, f64, String);

/// One recording, of which nothing is read until it is asked for.
#[pyclass(frozen, module = "forebay._native")]
pub struct Recording {
    signal: Arc<dyn Signal>,
    path: Option<PathBuf>,
}

#[pymethods]
impl Recording {
    #[new]
    fn new(py: Python<'_>, recordings: &Dataset, index: i128) -> PyResult<Self> {
        detached(py, |cx| recordings.0.signal(index, cx)).map(|(signal, path)| Self { signal, path })
    }

    fn header(&self) -> (Option<OsString>, Vec<&str>, f64, u64) {
        let axes = self.signal.axes();
        (self.path.clone().map(Into::into), axes.names().collect(), axes.sfreq, axes.n_times)
    }

    /// The type of each channel, whether it is bad, and where it is.
    fn sensors(&self) -> Vec<(&str, bool, Option<[f64; 3]>)> {
        let channels = self.signal.axes().channels.iter();
        channels.map(|own| (own.kind.name(), own.is_bad, own.position.map(Position::metres))).collect()
    }

    fn annotations(&self, py: Python<'_>) -> PyResult<Vec<Note>> {
        let plain = |note: &Annotation| (note.onset, note.duration, note.description.clone());
        detached(py, |cx| Ok(self.signal.annotations(cx)?.iter().map(plain).collect()))
    }

    fn segments(&self, py: Python<'_>) -> PyResult<Vec<(u64, u64, Option<f64>)>> {
        let segments = detached(py, |cx| self.signal.segments(cx))?.into_iter();
        Ok(segments
            .map(|own| (own.times.start, own.times.end, Some(own.onset).filter(|onset| !onset.is_nan())))
            .collect())
    }
}

/// The arguments that only `event_windows` has, in plain form.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct EventArguments {
    labels: Option<Vec<(String, i64)>>,
    start_offset: f64,
    stop_offset: f64,
    keep_overlapping: bool,
}

/// The arguments that only `epochs` has, in plain form.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct EpochArguments {
    tmin: f64,
    tmax: f64,
    baseline: Option<(Option<f64>, Option<f64>)>,
    stim: Option<String>,
}

/// The arguments of all ways to cut recordings, in plain form.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Arguments {
    size: Option<f64>,
    stride: Option<f64>,
    in_samples: bool,
    start: f64,
    stop: Option<f64>,
    events: Option<EventArguments>,
    epochs: Option<EpochArguments>,
    label_from: Vec<(String, i64)>,
    background: i64,
    overlap_last: bool,
    reject: Option<f64>,
    skip_bad: bool,
}

#[pyfunction]
pub fn windows(py: Python<'_>, recordings: &Dataset, given: Arguments) -> PyResult<Dataset> {
    let mut windows = Windows::default();
    (windows.size, windows.stride, windows.in_samples) = (given.size, given.stride, given.in_samples);
    (windows.start, windows.stop, windows.overlap_last) = (given.start, given.stop, given.overlap_last);
    (windows.reject, windows.skip_bad) = (given.reject, given.skip_bad);
    windows.events = given.events.map(|given| {
        let mut events = Events::default();
        (events.labels, events.keep_overlapping) = (given.labels, given.keep_overlapping);
        (events.start_offset, events.stop_offset) = (given.start_offset, given.stop_offset);
        events
    });
    (windows.label_from, windows.background) = (given.label_from, given.background);
    windows.epochs = given.epochs.map(|given| {
        let mut epochs = Epochs::default();
        (epochs.tmin, epochs.tmax, epochs.baseline, epochs.stim) = (given.tmin, given.tmax, given.baseline, given.stim);
        epochs
    });
    let (dataset, warnings) = py.detach(|| recordings.0.windows_until(&windows, &interrupt)).or_raise(py)?;
    warn(py, warnings).map(|()| Dataset(dataset))
}

/// A recording that MNE has read: `float32` (channels, times) in C order, and what describes it.
#[derive(FromPyObject)]
pub struct Loaded<'py> {
    values: Bound<'py, PyUntypedArray>,
    /// Name, MNE's type, whether it is bad, and where it is.
    channels: Vec<(String, String, bool, [f64; 3])>,
    sfreq: f64,
    annotations: Vec<Note>,
    path: Option<PathBuf>,
}

impl Loaded<'_> {
    fn into_signal(self, previous: Option<&Axes>) -> forebay::Result<(Option<PathBuf>, Arc<dyn Signal>)> {
        let channel = |(name, kind, is_bad, metres): (String, String, bool, _)| Channel {
            name,
            kind: ChannelKind::named(&kind).unwrap_or(ChannelKind::MISC),
            is_bad,
            position: Position::new(metres),
        };
        let channels: Arc<[_]> = self.channels.into_iter().map(channel).collect();
        let channels =
            previous.map(|axes| axes.channels.clone()).filter(|earlier| *earlier == channels).unwrap_or(channels);
        let axes =
            Axes { channels, sfreq: self.sfreq, n_times: self.values.shape().last().map_or(0, |&times| times as u64) };
        let bytes =
            arrays::borrow(&self.values).0.lend().ok_or_else(|| Error::usage("the array cannot be borrowed."))?;
        let note = |(onset, duration, description)| Annotation { onset, duration, description };
        let timeline = Timeline::new(self.annotations.into_iter().map(note), axes.n_times as f64 / axes.sfreq);
        Ok((self.path, Arc::new(InMemory { values: Array::new(DType::F32, &axes.shape(), bytes)?, axes, timeline })))
    }
}

#[pyfunction]
pub fn from_signals(
    py: Python<'_>,
    recordings: Vec<Loaded<'_>>,
    events: Vec<(String, i64)>,
    fields: &str,
) -> PyResult<Dataset> {
    let mut signals = Vec::<(_, Arc<dyn Signal>)>::new();
    for loaded in recordings {
        signals.push(loaded.into_signal(signals.last().map(|(_, signal)| signal.axes())).or_raise(py)?);
    }
    let events: Vec<_> = events.iter().map(|(name, code)| (name.as_str(), Some(*code))).collect();
    let opened = forebay_formats::from_signals(signals, &events, fields).or_raise(py)?;
    warn(py, opened.warnings).map(|()| Dataset(forebay::Dataset::from_recordings(opened.source, opened.classes)))
}
