//! Sets of samples, as ranges that rise and do not touch, and the sets that annotations mark.

use std::ops::Range;

use forebay_core::signal::{Annotation, Axes, Signal};
use forebay_core::{Context, Result};

pub type Span = Range<u64>;

/// The number of samples in `times`.
pub fn len(times: &Span) -> usize {
    (times.end - times.start) as usize
}

/// The samples that both have, if there are any.
pub fn common(a: &Span, b: &Span) -> Option<Span> {
    Some(a.start.max(b.start)..a.end.min(b.end)).filter(|both| !both.is_empty())
}

/// The samples that any of `spans` has.
pub fn union(spans: impl IntoIterator<Item = Span>) -> Vec<Span> {
    let mut spans: Vec<_> = spans.into_iter().filter(|span| !span.is_empty()).collect();
    spans.sort_unstable_by_key(|span| span.start);
    spans.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        kept.end = kept.end.max(if touches { next.end } else { 0 });
        touches
    });
    spans
}

/// The parts of rising `spans` that lie in `times`.
pub fn within<'a>(spans: &'a [Span], times: &'a Span) -> impl Iterator<Item = Span> + 'a {
    spans[spans.partition_point(|span| span.end <= times.start)..].iter().map_while(|span| common(span, times))
}

/// What `holes` leave of `times`. One without samples still cuts it in two.
pub fn between(times: &Span, mut holes: Vec<Span>) -> Vec<Span> {
    holes.push(times.end..times.end);
    holes.sort_unstable_by_key(|hole| (hole.start, hole.end));
    let mut start = times.start;
    let before = |hole: Span| {
        let left = common(&(start..hole.start), times);
        start = start.max(hole.end);
        left
    };
    holes.into_iter().filter_map(before).collect()
}

/// The samples that `note` is about.
pub fn marked(note: &Annotation, axes: &Axes) -> Span {
    let sample = |seconds: f64| ((seconds * axes.sfreq).round_ties_even() as u64).min(axes.n_times);
    sample(note.onset)..sample(note.end())
}

fn outside(signal: &dyn Signal, words: &[&str], cx: &mut Context) -> Result<Vec<Span>> {
    let notes = signal.annotations(cx)?.iter().filter(|note| words.iter().any(|word| note.starts_with(word)));
    let mut holes: Vec<_> = notes.map(|note| marked(note, signal.axes())).collect();
    holes.extend(signal.segments(cx)?.iter().map(|segment| segment.times.end..segment.times.end));
    Ok(between(&(0..signal.axes().n_times), holes))
}

/// The stretches that no window leaves: those between gaps, and between the joins of runs.
pub fn unbroken(signal: &dyn Signal, cx: &mut Context) -> Result<Vec<Span>> {
    outside(signal, &["edge"], cx)
}

/// The stretches that are filtered each by itself. Skips of the acquisition divide them too.
pub fn stretches(signal: &dyn Signal, cx: &mut Context) -> Result<Vec<Span>> {
    outside(signal, &["edge", "bad_acq_skip"], cx)
}

/// The stretches that are measured. Nothing that is annotated as bad is in them.
pub fn clean(signal: &dyn Signal, cx: &mut Context) -> Result<Vec<Span>> {
    outside(signal, &["edge", "bad"], cx)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_union_joins_what_touches_or_overlaps() {
        assert_eq!(union([8..9, 0..4, 1..2, 4..5, 6..6]), [0..5, 8..9]);
    }

    #[test]
    fn holes_may_overlap_be_empty_or_reach_outside() {
        assert_eq!(between(&(2..20), vec![5..5, 0..3, 8..12, 9..10, 18..30]), [3..5, 5..8, 12..18]);
    }
}
