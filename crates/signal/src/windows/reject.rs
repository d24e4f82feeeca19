//! Dropping bad windows.

use std::ops::Range;
use std::sync::Arc;

use forebay_core::signal::{Annotation, Axes, Picks, Rows, Signal};
use forebay_core::{Context, Result};

use super::{Cut, Cutter};
use crate::reading::with_rows;
use crate::spans::{Span, between, len, union, within};

/// Whether each of `channels` is a number throughout `times`, and spans at most `most`.
fn is_calm((signal, channels): (&dyn Signal, &[usize]), times: Span, most: f64, cx: &mut Context) -> Result<bool> {
    let (mut bounds, mut has_nan) = (vec![(f64::INFINITY, f64::NEG_INFINITY); channels.len()], false);
    for piece in signal.axes().pieces(times).filter(|_| !channels.is_empty()) {
        with_rows((signal, channels), piece.clone(), cx, |rows, _| {
            for (bounds, values) in bounds.iter_mut().zip(rows.chunks_exact(len(&piece))) {
                *bounds = values.iter().fold(*bounds, |(low, high), &value| (low.min(value), high.max(value)));
                has_nan |= values.iter().fold(false, |any, value| any | value.is_nan());
            }
            Ok(())
        })?;
    }
    Ok(!has_nan && bounds.iter().all(|(low, high)| high - low <= most))
}

/// Adds `times` to spans that mostly rise, and keeps them few.
fn extend(spans: &mut Vec<Span>, times: Span) {
    match spans.last_mut() {
        Some(last) if (last.start..=last.end).contains(&times.start) => last.end = last.end.max(times.end),
        _ => spans.push(times),
    }
}

impl Cutter<'_> {
    pub(super) fn drop_bad(&self, cut: &mut Cut, cx: &mut Context) -> Result<()> {
        let (signal, axes) = (&*cut.signal, cut.signal.axes());
        let notes = if self.windows.skip_bad { signal.annotations(cx)? } else { &[] };
        // The onset of each, and the latest end so far.
        let mut latest = f64::NEG_INFINITY;
        let reach = |note: &Annotation| {
            latest = latest.max(note.end());
            (note.onset, latest)
        };
        let bad: Vec<_> = notes.iter().filter(|note| note.starts_with("bad")).map(reach).collect();
        let channels: Picks = axes.main_channels().into_iter().filter(|&own| !axes.channels[own].is_bad).collect();
        let (seconds, mut kept, mut rejected) = (|time: u64| time as f64 / axes.sfreq, Vec::new(), Vec::new());
        let good = self.sift(&cut.runs, |times, label| {
            let begun = &bad[..bad.partition_point(|&(onset, _)| onset < seconds(times.end))];
            if begun.last().is_some_and(|&(_, end)| end > seconds(times.start)) {
                return Ok(None);
            }
            let Some(most) = self.windows.reject else { return Ok(Some(label)) };
            let is_good = is_calm((signal, &channels), times.clone(), most, cx)?;
            extend(if is_good { &mut kept } else { &mut rejected }, times);
            Ok(is_good.then_some(label))
        })?;
        (cut.is_all_bad, cut.runs) = (good.is_empty() && !cut.runs.is_empty(), good);
        if !rejected.is_empty() {
            let (kept, mut annotations) = (union(kept), signal.annotations(cx)?.to_vec());
            for times in union(rejected).iter().flat_map(|times| between(times, within(&kept, times).collect())) {
                let (onset, duration) = (seconds(times.start), seconds(times.end - times.start));
                annotations.push(Annotation { onset, duration, description: "BAD_rejected".into() });
            }
            annotations.sort_by(|a, b| a.onset.total_cmp(&b.onset));
            cut.signal = Arc::new(Annotated { source: cut.signal.clone(), annotations });
        }
        Ok(())
    }
}

/// A signal with other annotations.
struct Annotated {
    source: Arc<dyn Signal>,
    annotations: Vec<Annotation>,
}

impl Signal for Annotated {
    fn axes(&self) -> &Axes {
        self.source.axes()
    }

    fn read(&self, channels: &[usize], times: Range<u64>, to: Rows, cx: &mut Context) -> Result<()> {
        self.source.read(channels, times, to, cx)
    }

    fn source(&self) -> Option<&dyn Signal> {
        Some(&*self.source)
    }

    fn annotations(&self, _: &mut Context) -> Result<&[Annotation]> {
        Ok(&self.annotations)
    }
}
