//! Windows of recordings as samples.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use forebay_core::signal::{Signal, Trace};
use forebay_core::{
    Block, CompressedSize, Context, DType, Error, Field, Fingerprint, Output, Renumbered, Result, Schema, Source,
    Spans, listed, parallel,
};
use forebay_signal::{Cut, Cutter, Excerpt, Run, Windows, check_alike, event_texts};

use super::{Dataset, Signals, no_recordings, signal_field};
use crate::dataset::{CacheOptions, Interrupt, Root};

/// The integers that each window has after its signal. Only those at events have the last.
const OWN_FIELDS: [&str; 4] = ["recording", "start", "stop", "label"];

/// Passes over the recordings of a dataset, side by side.
struct Passes<'a> {
    recordings: &'a Dataset,
    interrupt: Interrupt<'a>,
    warnings: Vec<String>,
}

impl Passes<'_> {
    /// Does `work` for each recording, and hears an interrupt after every `step` of them.
    fn each<T: Send>(&mut self, step: usize, work: impl Fn(usize, &mut Context) -> Result<T> + Sync) -> Result<Vec<T>> {
        let (recordings, mut results) = (self.recordings, Vec::new());
        for start in (0..recordings.len() as usize).step_by(step) {
            let one = |index| {
                let mut cx = Context::default();
                let result =
                    cx.vouched(|cx| work(index, cx)).map_err(|error| recordings.in_recording(error, index as u64))?;
                Ok((result, cx.warnings))
            };
            for (result, warnings) in parallel::map(start..(recordings.len() as usize).min(start + step), one)? {
                results.push(result);
                self.warnings
                    .extend(warnings.into_iter().take(8usize.saturating_sub(self.warnings.len())).map(Into::into));
            }
            (self.interrupt)()?;
        }
        Ok(results)
    }

    fn name(&self, recording: usize) -> String {
        let path = self.recordings.source.origin(recording as u64);
        path.map_or(format!("recording {recording}"), |path| path.display().to_string())
    }

    /// Warns that some recordings are as `what` says.
    fn warn_of(&mut self, recordings: impl Iterator<Item = usize>, what: &str) {
        let names: Vec<_> = recordings.map(|recording| self.name(recording)).collect();
        if !names.is_empty() {
            let (count, all) = (names.len(), self.recordings.len());
            self.warnings.push(format!("{count} of the {all} recordings {what}: {}.", listed(names, 3)));
        }
    }

    /// The label of each text that marks a trial.
    fn labels(&mut self, signals: &[Arc<dyn Signal>], given: Option<&[(String, i64)]>) -> Result<Vec<(String, i64)>> {
        let texts = self.each(4 * parallel::cores(), |recording, cx| event_texts(&*signals[recording], cx))?;
        let mut known = BTreeSet::new();
        let found: Vec<_> = texts.iter().flatten().filter(|&text| known.insert(text)).cloned().zip(0..).collect();
        let labels = given.map_or(found, <[_]>::to_vec);
        let quoted = |texts: &mut dyn Iterator<Item = &String>| listed(texts.map(|text| format!("{text:?}")), 20);
        let (absent, present) = (
            quoted(&mut labels.iter().map(|(text, _)| text).filter(|text| !known.contains(text))),
            quoted(&mut known.iter().copied()),
        );
        if signals.is_empty() {
            return Ok(labels);
        }
        if known.is_empty() {
            let message = "no recording has an annotation that marks an event. Those that begin with \"bad\" or \"edge\" do not, \
                           and trigger channels are not looked at. Use windows(), or annotate them.";
            return Err(self.recordings.in_recording(Error::usage(message), 0));
        }
        if labels.iter().all(|(text, _)| !known.contains(text)) {
            return Err(Error::usage(format!("no recording has any of the events [{absent}]. Choose from {present}.")));
        }
        if !absent.is_empty() {
            self.warnings.push(format!("No recording has the events {absent}. There are {present}."));
        }
        let lacks = |&recording: &usize| labels.iter().all(|(text, _)| !texts[recording].contains(text));
        self.warn_of((0..signals.len()).filter(lacks), "have none of the events");
        Ok(labels)
    }
}

/// The name of each label, if the labels are 0, 1 and so on. Texts that share one are joined.
fn classes(labels: &[(String, i64)]) -> Option<Arc<[String]>> {
    let mut texts = BTreeMap::<i64, Vec<&str>>::new();
    labels.iter().for_each(|(text, label)| texts.entry(*label).or_default().push(text));
    texts.keys().copied().eq(0..texts.len() as i64).then(|| texts.values().map(|texts| texts.join("|")).collect())
}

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
        let first = signals.first().map(|first| (first.axes(), passes.name(0)));
        for ((signal, recording), (axes, name)) in signals.iter().zip(0..).zip(first.iter().cycle()) {
            check_alike(signal.axes(), (axes, name)).map_err(|error| self.in_recording(error, recording))?;
        }
        // Without a recording there is no rate, and any that is high enough checks the arguments.
        let cutter = Cutter::new(windows, first.as_ref().map_or(1e6, |(axes, _)| axes.sfreq))?;
        let labels =
            windows.events.as_ref().map(|events| passes.labels(&signals, events.labels.as_deref())).transpose()?;
        if let (None, Some(size)) = (&labels, cutter.size) {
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
        let label_of: HashMap<_, _> = labels.iter().flatten().map(|(text, label)| (text.as_str(), *label)).collect();
        let step = parallel::cores() * if windows.reject.is_some() { 2 } else { 64 };
        let cuts = passes
            .each(step, |recording, cx| cutter.cut(&*signals[recording], |text| label_of.get(text).copied(), cx))?;
        let dropped: u64 = cuts.iter().map(|cut| cut.dropped_trials).sum();
        passes.warn_of(
            (0..cuts.len()).filter(|&recording| cuts[recording].dropped_trials > 0),
            &format!(
                "have trials, {dropped} in all, that are left out because a gap cuts them or, without size=, because their \
                 length is not that of the recording's first"
            ),
        );

        // What a callable says of a recording is worked out once, and not for each window.
        let described = if self.lineage.callables > 0 { self.cache(CacheOptions::default())? } else { self.clone() };
        let source = Windowed::new((described.source, field), signals, cuts, (cutter.stride, labels.is_some()))?;
        let compressed = source.packings.iter().copied().fold(CompressedSize::default(), CompressedSize::then);
        let mut cut = self.with(source);
        (cut.lineage.compressed, cut.lineage.signals) = (compressed, Signals::Windows(Some(Arc::new(self.clone()))));
        cut.lineage.classes = labels.map_or(cut.lineage.classes, |labels| classes(&labels));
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
    /// How many of [`OWN_FIELDS`] there are.
    own_fields: usize,
    /// For each field of the recordings, its place here.
    places: Vec<Option<usize>>,
    schema: Schema,
}

impl Windowed {
    fn new(
        (recordings, field): (Arc<dyn Source>, usize),
        signals: Vec<Arc<dyn Signal>>,
        cuts: Vec<Cut>,
        (stride, has_labels): (u64, bool),
    ) -> Result<Self> {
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
            stride,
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
            out.put(0, Trace(Excerpt::of(&self.signals[recording], times)).into(), cx)?;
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
        fingerprint.step(("windows", &self.runs, self.stride, self.own_fields));
        self.recordings.fingerprint(fingerprint)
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

    fn signal(&self, index: u64, _: &mut Context) -> Result<Option<Arc<dyn Signal>>> {
        let (recording, times, _) = self.locate(index);
        Ok(Some(Excerpt::of(&self.signals[recording], times)))
    }
}
