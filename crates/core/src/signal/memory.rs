//! A signal that is an array.

use std::ops::Range;

use super::{Annotation, Axes, Rows, Segment, Signal, Timeline};
use crate::{Array, Context, Fingerprint, Result};

/// A signal in memory.
pub struct InMemory {
    /// Real numbers, in the shape of the axes.
    pub values: Array,
    /// Its rows and columns.
    pub axes: Axes,
    /// Its annotations and gaps.
    pub timeline: Timeline,
}

impl Signal for InMemory {
    fn axes(&self) -> &Axes {
        &self.axes
    }

    fn read(&self, channels: &[usize], times: Range<u64>, mut to: Rows, _: &mut Context) -> Result<()> {
        let dtype = self.values.dtype();
        for (row, &channel) in channels.iter().enumerate() {
            let start = channel * self.axes.n_times as usize + times.start as usize;
            let bytes =
                &self.values.bytes()[start * dtype.size()..][..(times.end - times.start) as usize * dtype.size()];
            if dtype == crate::DType::F32 {
                to.at(row, 0).fill(bytes.as_chunks().0.iter().map(|&bytes| f32::from_ne_bytes(bytes).into()));
            } else {
                let value = |bytes| dtype.read_float(bytes).unwrap_or(f64::NAN);
                to.at(row, 0).fill(bytes.chunks_exact(dtype.size()).map(value));
            }
        }
        Ok(())
    }

    fn annotations(&self, _: &mut Context) -> Result<&[Annotation]> {
        Ok(&self.timeline.annotations)
    }

    fn segments(&self, _: &mut Context) -> Result<Vec<Segment>> {
        Ok(self.timeline.segments(self.axes.n_times))
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) {
        fingerprint.content((self.values.bytes(), format!("{:?}", (&self.axes, &self.timeline))));
    }
}
