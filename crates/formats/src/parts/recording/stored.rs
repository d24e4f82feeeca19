//! A recording in its files.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use forebay_core::fork::set_once;
use forebay_core::signal::{Annotation, Axes, Channel, InMemory, Rows, Segment, Signal, Timeline};
use forebay_core::storage::{Ahead, Region, StoredFile};
use forebay_core::{CompressedSize, Context, Fingerprint, Result};

use super::{Calibration, Interleaved, Planar};
use crate::parts::stream::Stream;

/// Where the samples lie.
pub enum Layout {
    Planar(Planar),
    Interleaved(Interleaved),
    /// They were text, and have been parsed.
    Parsed(Box<InMemory>),
}

/// Reads a file's timeline, and perhaps a warning.
pub type Scan = dyn Fn(&Region) -> Result<(Timeline, Option<String>)> + Send + Sync;

/// Where the annotations and the gaps are.
pub enum Notes {
    Known(Timeline),
    /// Spread over the records of the first file, and so read only when needed.
    InRecords {
        scan: Box<Scan>,
        may_have_gaps: bool,
    },
}

/// Gives annotations in seconds on the clock since the recording began.
pub type Parse = dyn Fn(&Region) -> Result<Vec<Annotation>> + Send + Sync;

/// Another file with annotations for a recording.
pub struct Sidecar {
    pub file: StoredFile,
    pub parse: Box<Parse>,
    /// Whether they take the place of its own, but for its bad stretches and joins.
    pub replaces: bool,
}

pub struct Stored {
    axes: Axes,
    /// Those with its samples, and then any others that describe it.
    files: Arc<[Stream]>,
    calibrations: Arc<[Calibration]>,
    layout: Layout,
    notes: Notes,
    pub sidecars: Vec<Sidecar>,
    /// The timeline, once it has been read, and a warning about it.
    timeline: OnceLock<Box<(Timeline, Option<String>)>>,
}

/// `note`, which is timed by the clock, in stored time. What lies in a gap moves to its end.
fn without_gaps(note: Annotation, segments: &[Segment], sfreq: f64) -> Annotation {
    let place = |seconds: f64| segments.partition_point(|segment| segment.onset <= seconds).saturating_sub(1);
    let stored = |seconds: f64| {
        let Segment { times, onset } = &segments[place(seconds)];
        let stored = times.start as f64 / sfreq + (seconds - onset);
        if place(seconds) + 1 < segments.len() { stored.min(times.end as f64 / sfreq) } else { stored }
    };
    let duration = stored(note.end()) - stored(note.onset);
    // A difference of floats could lose a sample that the stated duration has.
    let duration = if (duration - note.duration).abs() < 1e-7 { note.duration } else { duration };
    Annotation { onset: stored(note.onset), duration, ..note }
}

impl Stored {
    pub fn new(
        axes: Axes,
        (files, calibrations): (Arc<[Stream]>, Arc<[Calibration]>),
        layout: Layout,
        notes: Notes,
    ) -> Self {
        Self { axes, files, calibrations, layout, notes, sidecars: Vec::new(), timeline: OnceLock::new() }
    }

    /// Tells it what another file says of its channels.
    pub fn describe(&mut self, channels: Arc<[Channel]>) {
        self.axes.channels = channels;
    }

    fn read_timeline(&self) -> Result<(Timeline, Option<String>)> {
        let (Axes { sfreq, n_times, .. }, file) = (&self.axes, &self.files[0].file);
        let (Timeline { mut annotations, segments }, warning) = match &self.notes {
            Notes::Known(timeline) => (timeline.clone(), None),
            Notes::InRecords { scan, .. } => {
                file.for_scanning().and_then(|bytes| scan(&bytes)).map_err(|e| e.in_file(file.path()))?
            }
        };
        for Sidecar { file, parse, replaces } in &self.sidecars {
            let mut own =
                file.for_scanning().and_then(|bytes| parse(&bytes)).map_err(|error| error.in_file(file.path()))?;
            own.sort_by(|a, b| a.onset.total_cmp(&b.onset));
            let is_repeated = |note: &Annotation| {
                let later = &own[own.partition_point(|other| other.onset < note.onset - 0.5 / sfreq)..];
                let mut near = later.iter().take_while(|other| other.onset <= note.onset + 0.5 / sfreq);
                near.any(|other| {
                    other.description == note.description && (other.duration - note.duration).abs() <= 0.5 / sfreq
                })
            };
            let stays =
                |note: &Annotation| !replaces || own.is_empty() || note.starts_with("bad") || note.starts_with("edge");
            annotations.retain(|note| stays(note) && !is_repeated(note));
            annotations.extend(own);
        }
        let by_clock = matches!(self.notes, Notes::InRecords { .. }) && segments.len() > 1;
        let stored =
            annotations.into_iter().map(|note| if by_clock { without_gaps(note, &segments, *sfreq) } else { note });
        // A file of annotations alone has no data to cut them to.
        let seconds = if self.axes.channels.is_empty() { f64::INFINITY } else { *n_times as f64 / sfreq };
        let annotations = Timeline::new(stored, seconds).annotations;
        Ok((Timeline { annotations, segments }, warning.map(|warning| format!("{}: {warning}", file.path().display()))))
    }

    fn timeline(&self) -> Result<&(Timeline, Option<String>)> {
        match self.timeline.get() {
            Some(timeline) => Ok(timeline),
            None => self.read_timeline().map(|timeline| &**set_once(&self.timeline, timeline.into())),
        }
    }
}

impl Signal for Stored {
    fn axes(&self) -> &Axes {
        &self.axes
    }

    fn read(&self, channels: &[usize], times: Range<u64>, to: Rows, cx: &mut Context) -> Result<()> {
        let stored = (&*self.files, &*self.calibrations);
        match &self.layout {
            Layout::Planar(planar) => planar.read(stored, channels, times, to, cx),
            Layout::Interleaved(interleaved) => interleaved.read(stored, channels, times, to, cx),
            Layout::Parsed(parsed) => parsed.read(channels, times, to, cx),
        }
    }

    fn byte_ranges<'a>(&'a self, times: Range<u64>, ahead: &mut Ahead<'a>) {
        let (times, channels) = (times.start..times.end.min(self.axes.n_times), self.axes.channels.len() as u64);
        let each = |file: usize, offset, len| self.files[file].byte_ranges(offset, len, ahead);
        match &self.layout {
            _ if times.is_empty() => {}
            Layout::Planar(planar) => planar.places(times, self.axes.n_times, each),
            Layout::Interleaved(interleaved) => interleaved.places(times, channels, each),
            Layout::Parsed(_) => {}
        }
    }

    fn annotations(&self, cx: &mut Context) -> Result<&[Annotation]> {
        if let (Notes::Known(timeline), []) = (&self.notes, &self.sidecars[..]) {
            return Ok(&timeline.annotations);
        }
        let (timeline, warning) = self.timeline()?;
        warning.iter().for_each(|warning| cx.warn(warning.clone()));
        Ok(&timeline.annotations)
    }

    fn segments(&self, _: &mut Context) -> Result<Vec<Segment>> {
        Ok(match &self.notes {
            Notes::Known(timeline) => timeline.segments(self.axes.n_times),
            Notes::InRecords { may_have_gaps: true, .. } => self.timeline()?.0.segments(self.axes.n_times),
            Notes::InRecords { .. } => vec![Segment::whole(self.axes.n_times)],
        })
    }

    fn compressed(&self, _: &[usize]) -> CompressedSize {
        let all = self.files.iter().map(Stream::compressed).fold(CompressedSize::default(), CompressedSize::then);
        match &self.layout {
            // An epoch shares its file.
            Layout::Planar(planar) => CompressedSize { bytes: all.bytes.min(planar.pitch * planar.records), ..all },
            _ => all,
        }
    }

    fn own_length(&self, channel: usize) -> u64 {
        match &self.layout {
            Layout::Planar(planar) => planar.lanes[channel].samples * planar.records,
            _ => self.axes.n_times,
        }
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) {
        fingerprint.content(&self.axes.channels);
        let sidecar = self.sidecars.iter().map(|sidecar| &sidecar.file);
        self.files.iter().map(|stream| &stream.file).chain(sidecar).for_each(|file| file.fingerprint(fingerprint));
    }
}
