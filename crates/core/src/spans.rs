//! Which part of a whole holds an index.

use std::ops::Range;

/// Parts that lie end to end, such as the samples of shards. A part may be empty.
#[derive(Clone, Debug, Hash)]
pub struct Spans {
    /// Where each part starts, and then where the last ends.
    starts: Vec<u64>,
}

impl Spans {
    /// Parts of these lengths. The total stops at `u64::MAX`.
    pub fn of(lengths: impl IntoIterator<Item = u64>) -> Self {
        let mut end = 0u64;
        let ends = lengths.into_iter().map(|length| {
            end = end.saturating_add(length);
            end
        });
        Self { starts: std::iter::once(0).chain(ends).collect() }
    }

    /// The number of parts.
    pub fn parts(&self) -> usize {
        self.starts.len() - 1
    }

    /// The sum of their lengths.
    pub fn total(&self) -> u64 {
        self.starts[self.parts()]
    }

    /// The indices in `part`.
    #[inline]
    pub fn range(&self, part: usize) -> Range<u64> {
        self.starts[part]..self.starts[part + 1]
    }

    /// The number of indices in `part`.
    #[inline]
    pub fn length(&self, part: usize) -> u64 {
        self.starts[part + 1] - self.starts[part]
    }

    /// The part that holds `index`, which is below the total, and its place within that part.
    #[inline]
    pub fn locate(&self, index: u64) -> (usize, u64) {
        let part = self.starts.partition_point(|&start| start <= index) - 1;
        (part, index - self.starts[part])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn empty_parts_hold_nothing() {
        let spans = Spans::of([0, 2, 0, 0, 1, 0]);
        assert_eq!([0, 1, 2].map(|index| spans.locate(index)), [(1, 0), (1, 1), (4, 0)]);
    }
}
