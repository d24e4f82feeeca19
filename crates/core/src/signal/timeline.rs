//! What happened when in a recording.

use std::ops::Range;

/// A note on a stretch of a recording.
#[derive(Clone, Debug, PartialEq)]
pub struct Annotation {
    /// Seconds from the first stored sample, not counting gaps.
    pub onset: f64,
    /// Seconds.
    pub duration: f64,
    /// Its text.
    pub description: String,
}

impl Annotation {
    /// Whether its text begins with `word`, in any case.
    pub fn starts_with(&self, word: &str) -> bool {
        self.description.as_bytes().get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word.as_bytes()))
    }

    /// When it ends.
    pub fn end(&self) -> f64 {
        self.onset + self.duration
    }
}

/// Samples that follow one another without a gap.
#[derive(Clone, Debug, PartialEq)]
pub struct Segment {
    /// The samples.
    pub times: Range<u64>,
    /// The seconds that had passed on the clock when it began; NaN if the file does not say.
    pub onset: f64,
}

impl Segment {
    /// The one segment of a recording without gaps.
    pub fn whole(n_times: u64) -> Self {
        Self { times: 0..n_times, onset: 0.0 }
    }

    /// The segments between `starts`, among which are 0 and the end, of a file that does not say how long its gaps are.
    pub fn from_starts(mut starts: Vec<u64>) -> Vec<Self> {
        starts.sort_unstable();
        starts.dedup();
        let segment = |ends: &[u64]| Self { times: ends[0]..ends[1], onset: if ends[0] == 0 { 0.0 } else { f64::NAN } };
        starts.windows(2).map(segment).collect()
    }
}

/// The annotations and the gaps of a recording.
#[derive(Clone, Debug, Default)]
pub struct Timeline {
    /// In order.
    pub annotations: Vec<Annotation>,
    /// Empty if there is no gap.
    pub segments: Vec<Segment>,
}

impl Timeline {
    /// The timeline of `seconds` of data. As in MNE, annotations are sorted, cut to the data, and exact to a
    /// microsecond.
    pub fn new(annotations: impl IntoIterator<Item = Annotation>, seconds: f64) -> Self {
        let exact = |time: f64| (time * 1e6).round_ties_even() / 1e6;
        let seconds = exact(seconds);
        let within = |note: Annotation| {
            // `max` also turns a duration of NaN into 0.
            let (onset, duration) = (exact(note.onset), note.duration.max(0.0));
            let end = exact(onset + duration);
            (onset <= seconds && end >= 0.0).then(|| Annotation {
                onset: onset.max(0.0),
                duration: if onset < 0.0 || end > seconds {
                    exact(end.min(seconds) - onset.max(0.0))
                } else {
                    duration
                },
                ..note
            })
        };
        let mut annotations: Vec<_> = annotations.into_iter().filter_map(within).collect();
        annotations.sort_by(|a, b| a.onset.total_cmp(&b.onset).then(a.duration.total_cmp(&b.duration)));
        Self { annotations, segments: Vec::new() }
    }

    /// The segments of a recording of `n_times` samples.
    pub fn segments(&self, n_times: u64) -> Vec<Segment> {
        if self.segments.is_empty() { vec![Segment::whole(n_times)] } else { self.segments.clone() }
    }
}
