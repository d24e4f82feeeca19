//! Windows in the trials that annotations mark, placed as braindecode places them.

use forebay_core::signal::Annotation;
use forebay_core::{Context, Error, Result};

use super::{Cut, Cutter, Labels};
use crate::spans::{Span, common, len, within};

/// Which annotations mark trials, and how far those reach. Start from the default and set what is needed.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Events {
    /// The label of each text. By default all texts count, and are numbered in sorted order.
    pub labels: Option<Vec<(String, i64)>>,
    /// From the start of an annotation to that of its trial.
    pub start_offset: f64,
    /// From the end of an annotation to that of its trial.
    pub stop_offset: f64,
    /// Whether a window may start no later than one of an earlier trial.
    pub keep_overlapping: bool,
}

pub(super) fn is_event(note: &Annotation) -> bool {
    !note.starts_with("bad") && !note.starts_with("edge")
}

impl Cutter<'_> {
    pub(super) fn cut_trials(
        &self,
        events: &Events,
        (labels, stretches): (&Labels, &[Span]),
        cut: &mut Cut,
        cx: &mut Context,
    ) -> Result<()> {
        let (signal, mut size, mut last_start) = (cut.signal.clone(), self.size, None);
        let (sfreq, n_times) = (signal.axes().sfreq, signal.axes().n_times);
        let notes = signal.annotations(cx)?.iter().filter(|note| is_event(note));
        for (note, &label) in notes.filter_map(|note| Some((note, labels.get(&note.description)?))) {
            let refused =
                |why: String| Error::usage(format!("the trial of {:?} at {} s {why}", note.description, note.onset));
            let onset = (note.onset * sfreq).round_ties_even() as i64;
            let end = onset + (note.duration * sfreq) as i64;
            let (start, stop) = (onset + self.offsets.0, end + self.offsets.1);
            if start < 0 || stop > n_times as i64 {
                return Err(refused(format!(
                    "takes the samples {start} to {stop}, and the recording has {n_times}. Choose a smaller \
                     start_offset= or stop_offset=, or leave the event out with events=."
                )));
            }
            if stop - start < self.size.unwrap_or(1) as i64 {
                return Err(refused(format!(
                    "has {} samples, too few for a window. Lengthen it with stop_offset=, choose a smaller size=, or \
                     leave the event out with events=.",
                    (stop - start).max(0)
                )));
            }
            let (trial, own) = (start as u64..stop as u64, onset as u64..end.max(onset + 1) as u64);
            let (size, earlier) = (*size.get_or_insert(len(&trial) as u64), cut.runs.len());
            // What lies beyond a gap belongs to the trial only if the event lasts until then.
            let is_touched = |times: &Span| {
                let stretch = &stretches[stretches.partition_point(|stretch| stretch.end <= times.start)];
                stretches.len() == 1 || common(stretch, &own).is_some()
            };
            if self.size.is_some() || len(&trial) as u64 == size {
                for times in within(stretches, &trial).filter(is_touched) {
                    self.fill(times, (size, label), &mut cut.runs);
                }
            }
            let Some((first, last)) = cut.runs[earlier..].first().zip(cut.runs.last()) else {
                cut.dropped_trials += 1;
                continue;
            };
            if !events.keep_overlapping && last_start >= Some(first.start) {
                let advice = "Pass overlapping=\"keep\" to allow that, or choose among them with events=.";
                return Err(refused(format!("overlaps the one before. {advice}")));
            }
            last_start = Some(last.start + (last.count - 1) * self.stride);
        }
        Ok(())
    }
}
