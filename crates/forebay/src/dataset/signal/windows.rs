//! Windows of recordings as samples.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use forebay_core::signal::{Signal, Trace, Window};
use forebay_core::storage::{Ahead, Wanted};
use forebay_core::{
    Block, CompressedSize, Context, DType, Error, Field, Fingerprint, Output, Renumbered, Result, Schema, Source,
    Spans, parallel,
};
use forebay_signal::{Cut, Cutter, Excerpt, Labels, Run, Windows, check_alike};

use super::passes::Passes;
use super::{CutFrom, Dataset, Signals, no_recordings, signal_field};
use crate::dataset::{CacheOptions, Interrupt, Root};

/// The integers that each window has after its signal. Only labelled ones have the last.
const OWN_FIELDS: [&str; 4] = ["recording", "start", "stop", "label"];

impl Dataset {
    /// Cuts the recordings into windows. Also returns warnings, such as of recordings that are too short.
    pub fn windows(&self, windows: &Windows) -> Result<(Self, Vec<String>)> {
        self.windows_until(windows, &|| Ok(()))
    }

    #[doc(hidden)]
    pub fn windows_until(&self, windows: &Windows, interrupt: Interrupt) -> Result<(Self, Vec<String>)> {
        let field = signal_field(self.schema()?).ok_or_else(no_recordings)?;
        if self.is_random() {
            return Err(Error::usage(
                "a random step would have to redo a whole recording for each window. Put it after windows().",
            ));
        }
        let mut passes = Passes { recordings: self, interrupt, warnings: Vec::new() };
        let signals =
            passes.each(1024, |recording, cx| self.source.signal(recording as u64, cx)?.ok_or_else(no_recordings))?;
        let first = signals.first().map(|first| (first.axes(), self.name_of(0)));
        for ((signal, recording), (axes, name)) in signals.iter().zip(0..).zip(first.iter().cycle()) {
            check_alike(signal.axes(), (axes, name)).map_err(|error| self.in_recording(error, recording))?;
        }
        // Without a recording there is no rate, and any that is high enough checks the arguments.
        let cutter = Cutter::new(windows, first.as_ref().map_or(1e6, |(axes, _)| axes.sfreq))?;
        let labelling = passes.labelling(&signals, (windows, &cutter))?;
        if let (None, Some(size)) = (&windows.events, cutter.size) {
            if let Some(longest) =
                signals.iter().map(|signal| signal.axes().n_times).max().filter(|&longest| longest < size)
            {
                return Err(Error::usage(format!(
                    "a window of {size} samples is longer than every recording; the longest has {longest}. Choose a smaller \
                     size, and mind that it is in seconds unless unit=\"samples\"."
                )));
            }
            let is_short = |&recording: &usize| signals[recording].axes().n_times < size;
            passes.warn_of((0..signals.len()).filter(is_short), "are shorter than a window, and give none");
        }
        let (none, step) = (Labels::new(), parallel::cores() * if windows.reject.is_some() { 2 } else { 64 });
        let labels = labelling.as_ref().map_or(&none, |labelling| &labelling.labels);
        let cuts = passes.each(step, |recording, cx| cutter.cut(&signals[recording], labels, cx))?;
        let dropped: u64 = cuts.iter().map(|cut| cut.dropped_trials).sum();
        let why = match windows.epochs {
            Some(_) => "their epoch would reach over an end, a gap or a join",
            None => "a gap cuts them or, without size=, because their length is not that of the recording's first",
        };
        let those = |test: fn(&Cut) -> bool| {
            (0..cuts.len()).filter(|&recording| test(&cuts[recording])).collect::<Vec<_>>().into_iter()
        };
        passes.warn_of(
            those(|cut| cut.dropped_trials > 0),
            &format!("have trials, {dropped} in all, that are left out because {why}"),
        );
        passes.warn_of(those(|cut| cut.is_all_bad), "have no clean window, and give none");
        let emptied = those(|cut| cut.runs.is_empty()).map(|recording| recording as u64).collect();

        // What a callable says of a recording is worked out once, and not for each window.
        let described = if self.lineage.callables > 0 { self.cache(CacheOptions::default())? } else { self.clone() };
        let source = Windowed::new((described.source, field), cuts, &cutter, labelling.is_some())?;
        let inherited = source.schema.names().skip(1 + source.own_fields).map(str::to_owned).collect();
        let compressed = source.packings.iter().copied().fold(CompressedSize::default(), CompressedSize::then);
        let mut cut = self.with(source);
        cut.lineage.compressed = compressed;
        cut.lineage.signals = Signals::Windows(CutFrom { recordings: Arc::new(self.clone()), inherited, emptied });
        cut.lineage.classes = labelling.map_or(cut.lineage.classes, |labelling| labelling.classes);
        let root = Root::Windows(cut.source.clone(), cut.select(&OWN_FIELDS[..3])?.source, self.clone());
        cut.lineage.root = Some(Arc::new(root));
        Ok((cut, passes.warnings))
    }
}

struct Windowed {
    recordings: Arc<dyn Source>,
    signals: Vec<Arc<dyn Signal>>,
    packings: Vec<CompressedSize>,
    /// Each with its recording.
    runs: Vec<(usize, Run)>,
    /// The windows of each run.
    spans: Spans,
    stride: u64,
    baseline: Option<Range<u64>>,
    /// How many of [`OWN_FIELDS`] there are.
    own_fields: usize,
    /// For each field of the recordings, its place here.
    places: Vec<Option<usize>>,
    schema: Schema,
}

impl Windowed {
    fn new(
        (recordings, field): (Arc<dyn Source>, usize),
        cuts: Vec<Cut>,
        cutter: &Cutter,
        has_labels: bool,
    ) -> Result<Self> {
        let signals: Vec<_> = cuts.iter().map(|cut| cut.signal.clone()).collect();
        let of_recording = |(recording, cut): (usize, Cut)| cut.runs.into_iter().map(move |run| (recording, run));
        let runs: Vec<_> = cuts.into_iter().enumerate().flat_map(of_recording).collect();
        let size = runs.first().map(|(_, run)| run.size).filter(|&size| runs.iter().all(|(_, run)| run.size == size));
        let shape = vec![signals.first().map(|first| first.axes().channels.len()), size.map(|size| size as usize)];
        let (present, own) = (recordings.schema()?, &OWN_FIELDS[..3 + usize::from(has_labels)]);
        let mut fields = vec![Field::varying(&present[field].name, DType::F32, shape)];
        fields[0].is_signal = true;
        fields.extend(own.iter().map(|&name| Field::array(name, DType::I64, &[])));
        let mut places = vec![None; present.len()];
        for (position, described) in present.iter().enumerate().filter(|&(position, _)| position != field) {
            places[position] = Some(fields.len());
            fields.push(described.clone());
            if let Some(taken) = fields.last_mut().filter(|field| own.contains(&&*field.name)) {
                taken.name.insert_str(0, "recording_");
            }
        }
        Ok(Self {
            packings: signals.iter().map(|signal| signal.compressed(&signal.axes().all())).collect(),
            spans: Spans::of(runs.iter().map(|(_, run)| run.count)),
            own_fields: own.len(),
            schema: Schema::new(fields)?,
            recordings,
            signals,
            runs,
            stride: cutter.stride,
            baseline: cutter.baseline.clone(),
            places,
        })
    }

    /// The recording of a window, its samples there, and its label.
    #[inline]
    fn locate(&self, index: u64) -> (usize, Range<u64>, i64) {
        let (run, within) = self.spans.locate(index);
        let (recording, Run { start, size, label, .. }) = self.runs[run];
        (recording, start + within * self.stride..start + within * self.stride + size, label)
    }
}

impl Source for Windowed {
    fn count(&self) -> u64 {
        self.spans.total()
    }

    fn schema(&self) -> Result<&Schema> {
        Ok(&self.schema)
    }

    fn read(&self, index: u64, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        let (recording, times, label) = self.locate(index);
        let numbers = [recording as i64, times.start as i64, times.end as i64, label];
        if out.wants(0) {
            out.put(0, Trace(Excerpt::of(&self.signals[recording], times, self.baseline.clone())).into(), cx)?;
        }
        for (field, number) in (1..=self.own_fields).zip(numbers) {
            if out.wants(field) {
                out.scalar(field, DType::I64, &number.to_ne_bytes(), cx)?;
            }
        }
        if !self.places.iter().flatten().any(|&field| out.wants(field)) {
            return Ok(());
        }
        self.recordings.read(recording as u64, &mut Renumbered { out, places: &self.places }, cx)
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) -> Result<()> {
        fingerprint.step(("windows", &self.runs, self.stride, &self.baseline, self.own_fields));
        self.recordings.fingerprint(fingerprint)
    }

    fn byte_ranges<'a>(&'a self, index: u64, wanted: Wanted, ahead: &mut Ahead<'a>) {
        if ahead.is_remote() && wanted.has(0) {
            let (recording, times, _) = self.locate(index);
            self.signals[recording].byte_ranges(times, ahead);
        }
    }

    fn origin(&self, index: u64) -> Option<PathBuf> {
        self.recordings.origin(self.locate(index).0 as u64)
    }

    fn block(&self, index: u64) -> Result<Block> {
        let ((run, within), (recording, times, _)) = (self.spans.locate(index), self.locate(index));
        let (CompressedSize { bytes, widest }, axes) = (self.packings[recording], self.signals[recording].axes());
        // A block is a stretch of a recording: about a megabyte of values, or as much as is unpacked at once.
        let frame = 4 * axes.channels.len().max(1) as u64;
        let (samples, bytes) = match bytes {
            0 => ((1u64 << 20).div_ceil(frame), 1 << 20),
            _ => (axes.n_times.div_ceil(bytes.div_ceil(widest.max(1))).max(1), widest.min(bytes)),
        };
        let run_length = (samples - times.start % samples).div_ceil(self.stride);
        Ok(Block { id: times.start / samples, run: run_length, bytes }
            .within(recording, self.spans.length(run) - within))
    }

    fn window(&self, index: u64) -> Option<Window> {
        let ((run, within), (recording, times, _)) = (self.spans.locate(index), self.locate(index));
        let Run { ordinal, in_trial, .. } = self.runs[run].1;
        Some(Window { recording: recording as u64, times, ordinal: ordinal + within, in_trial: in_trial + within })
    }

    fn signal(&self, index: u64, _: &mut Context) -> Result<Option<Arc<dyn Signal>>> {
        let (recording, times, _) = self.locate(index);
        Ok(Some(Excerpt::of(&self.signals[recording], times, self.baseline.clone())))
    }
}
