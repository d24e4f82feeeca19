//! A window as a signal of its own.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use forebay_core::fork::set_once;
use forebay_core::signal::{Annotation, Axes, Rows, Signal, Timeline, Whole};
use forebay_core::{CompressedSize, Context, Result};

use crate::reading::with_rows;
use crate::spans::len;

/// Part of a signal. Steps treat its ends as those of a recording. Of the annotations it keeps only what is bad.
pub struct Excerpt {
    source: Arc<dyn Signal>,
    start: u64,
    axes: Axes,
    /// Its own samples whose mean is subtracted.
    baseline: Option<Range<u64>>,
    /// What it is a part of, unless that is its source.
    whole: Option<Box<Whole>>,
    bad: OnceLock<Vec<Annotation>>,
}

impl Excerpt {
    fn new(source: &Arc<dyn Signal>, times: Range<u64>) -> Self {
        let axes = Axes { n_times: times.end - times.start, ..source.axes().clone() };
        Self { source: source.clone(), start: times.start, axes, baseline: None, whole: None, bad: OnceLock::new() }
    }

    /// The `times` of `source`, which are in range, less the mean of the `baseline` among them.
    pub fn of(source: &Arc<dyn Signal>, times: Range<u64>, baseline: Option<Range<u64>>) -> Arc<dyn Signal> {
        Arc::new(Self { baseline, ..Self::new(source, times) })
    }

    /// All of `window`, as a part of `whole`.
    pub(crate) fn within(window: &Arc<dyn Signal>, whole: Whole) -> Arc<dyn Signal> {
        Arc::new(Self { whole: Some(whole.into()), ..Self::new(window, 0..window.axes().n_times) })
    }
}

impl Signal for Excerpt {
    fn axes(&self) -> &Axes {
        &self.axes
    }

    fn read(&self, channels: &[usize], times: Range<u64>, mut to: Rows, cx: &mut Context) -> Result<()> {
        let stored = |times: &Range<u64>| self.start + times.start..self.start + times.end;
        let Some(baseline) = &self.baseline else { return self.source.read(channels, stored(&times), to, cx) };
        let both = times.start.min(baseline.start)..times.end.max(baseline.end);
        with_rows((&*self.source, channels), stored(&both), cx, |rows, _| {
            for (row, values) in rows.chunks_exact(len(&both)).enumerate() {
                let part = |part: &Range<u64>| values[(part.start - both.start) as usize..][..len(part)].iter();
                let has_baseline = self.axes.channels[channels[row]].kind.has_baseline();
                let mean = if has_baseline { part(baseline).sum::<f64>() / len(baseline) as f64 } else { 0.0 };
                to.at(row, 0).fill(part(&times).map(|value| value - mean));
            }
            Ok(())
        })
    }

    fn byte_ranges<'a>(&'a self, times: Range<u64>, ahead: &mut forebay_core::storage::Ahead<'a>) {
        self.source.byte_ranges(self.start + times.start..self.start + times.end, ahead);
    }

    fn annotations(&self, cx: &mut Context) -> Result<&[Annotation]> {
        if let Some(bad) = self.bad.get() {
            return Ok(bad);
        }
        let [start, seconds] = [self.start, self.axes.n_times].map(|samples| samples as f64 / self.axes.sfreq);
        let begun = self.source.annotations(cx)?.iter().take_while(|note| note.onset < start + seconds);
        let bad = begun.filter(|note| note.end() > start && note.starts_with("bad"));
        let own = bad.map(|note| Annotation {
            onset: note.onset - start,
            duration: note.duration,
            description: "BAD".into(),
        });
        Ok(set_once(&self.bad, Timeline::new(own, seconds).annotations).as_slice())
    }

    fn compressed(&self, channels: &[usize]) -> CompressedSize {
        self.source.compressed(channels)
    }

    fn whole(&self) -> Option<Whole> {
        let own = || Whole { signal: self.source.clone(), start: self.start, is_shifted: self.baseline.is_some() };
        Some(self.whole.as_deref().cloned().unwrap_or_else(own))
    }
}
