//! Labels for evenly spaced windows, from the annotations that cover them.

use forebay_core::signal::Signal;
use forebay_core::{Context, Result};

use super::{Cutter, Labels, Run};
use crate::spans::{len, marked, union, within};

impl Cutter<'_> {
    /// `runs`, each window with the label that covers most of it, if that is half or more. Of two that cover as
    /// much, the one that was named first wins.
    pub(super) fn labelled_runs(
        &self,
        signal: &dyn Signal,
        runs: &[Run],
        labels: &Labels,
        cx: &mut Context,
    ) -> Result<Vec<Run>> {
        let notes = signal.annotations(cx)?;
        let covered = |&(_, label): &(String, i64)| {
            let own = notes.iter().filter(|note| labels.get(&note.description) == Some(&label));
            (label, union(own.map(|note| marked(note, signal.axes()))))
        };
        let covered: Vec<_> = self.windows.label_from.iter().rev().map(covered).collect();
        self.sift(runs, |times, _| {
            let shares = covered
                .iter()
                .map(|(label, spans)| (*label, within(spans, &times).map(|part| len(&part)).sum::<usize>()));
            let best = shares.max_by_key(|&(_, samples)| samples).filter(|&(_, samples)| 2 * samples >= len(&times));
            Ok(Some(best.map_or(self.windows.background, |(label, _)| label)))
        })
    }
}
