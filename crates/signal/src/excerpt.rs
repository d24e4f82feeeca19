//! A window as a signal of its own.

use std::ops::Range;
use std::sync::Arc;

use forebay_core::signal::{Axes, Rows, Signal};
use forebay_core::{CompressedSize, Context, Result};

/// Part of a signal. It has no annotations, and steps treat its ends as those of a recording.
pub struct Excerpt {
    source: Arc<dyn Signal>,
    start: u64,
    axes: Axes,
}

impl Excerpt {
    /// The `times` of `source`, which are in range.
    pub fn of(source: &Arc<dyn Signal>, times: Range<u64>) -> Arc<dyn Signal> {
        let axes = Axes { n_times: times.end - times.start, ..source.axes().clone() };
        Arc::new(Self { source: source.clone(), start: times.start, axes })
    }
}

impl Signal for Excerpt {
    fn axes(&self) -> &Axes {
        &self.axes
    }

    fn read(&self, channels: &[usize], times: Range<u64>, to: Rows, cx: &mut Context) -> Result<()> {
        self.source.read(channels, self.start + times.start..self.start + times.end, to, cx)
    }

    fn compressed(&self, channels: &[usize]) -> CompressedSize {
        self.source.compressed(channels)
    }
}
