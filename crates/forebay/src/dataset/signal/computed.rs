//! Signals that a callable, a cache or a step for arrays has been at. They exist only whole, so for their windows they
//! go through the block cache.

use std::ops::Range;
use std::sync::Arc;

use forebay_core::signal::{Axes, InMemory, Rows, Signal, Timeline};
use forebay_core::storage::Blocks;
use forebay_core::{
    Array, Collector, CompressedSize, Context, Error, Fingerprint, Output, Renumbered, Result, Schema, Slots, Source,
    Value, show_shape,
};

use super::{Dataset, Signals, signal_field};

impl Dataset {
    /// This dataset, whose last source computes with whole signals, made fit to be cut into windows.
    pub(in crate::dataset) fn with_computed_signals(self) -> Self {
        if matches!(self.lineage.signals, Signals::None) { self } else { self.with(Computing(self.source.clone())) }
    }
}

/// The same samples.
struct Computing(Arc<dyn Source>);

impl Source for Computing {
    fn count(&self) -> u64 {
        self.0.count()
    }

    fn schema(&self) -> Result<&Schema> {
        self.0.schema()
    }

    fn read(&self, index: u64, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        self.0.read(index, out, cx)
    }

    fn read_many(&self, indices: &[u64], field: usize, out: &mut dyn Slots, cx: &mut Context) -> Result<bool> {
        self.0.read_many(indices, field, out, cx)
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) -> Result<()> {
        self.0.fingerprint(fingerprint)
    }

    fn below(&self, index: u64) -> Option<(&dyn Source, u64)> {
        Some((&*self.0, index))
    }

    fn column(&self, field: usize, cx: &mut Context) -> Result<Option<Array>> {
        self.0.column(field, cx)
    }

    fn signal(&self, index: u64, cx: &mut Context) -> Result<Option<Arc<dyn Signal>>> {
        let found = signal_field(self.schema()?).zip(self.0.signal(index, cx)?);
        Ok(found.map(|(field, before)| {
            Arc::new(Computed { source: self.0.clone(), index, field, before, whole: Blocks::default() }) as _
        }))
    }
}

struct Computed {
    source: Arc<dyn Source>,
    index: u64,
    field: usize,
    /// The signal that it is computed from.
    before: Arc<dyn Signal>,
    whole: Blocks<InMemory>,
}

impl Computed {
    fn compute(&self, cx: &mut Context) -> Result<InMemory> {
        let places: Vec<_> = (0..self.source.schema()?.len()).map(|field| (field == self.field).then_some(0)).collect();
        let mut value = Collector(vec![Value::Missing]);
        self.source.read(self.index, &mut Renumbered { out: &mut value, places: &places }, cx)?;
        match value.0.swap_remove(0) {
            Value::Array(values) if values.shape() == self.axes().shape() && values.dtype().is_real() => {
                Ok(InMemory { values, axes: self.axes().clone(), timeline: Timeline::default() })
            }
            other => Err(Error::shape(format!(
                "a callable made {other:?} of a recording of the shape {}, so its channels and its rate are not known. \
                 Use Pick and Resample, or apply the callable after windows().",
                show_shape(self.axes().shape())
            ))),
        }
    }
}

impl Signal for Computed {
    fn axes(&self) -> &Axes {
        self.before.axes()
    }

    fn read(&self, channels: &[usize], times: Range<u64>, to: Rows, cx: &mut Context) -> Result<()> {
        let load = |cx: &mut Context| {
            let whole = self.compute(cx)?;
            let bytes = whole.values.bytes().len() as u64;
            Ok((whole, bytes))
        };
        self.whole.get(0, cx, load)?.read(channels, times, to, cx)
    }

    fn source(&self) -> Option<&dyn Signal> {
        Some(&*self.before)
    }

    fn compressed(&self, _: &[usize]) -> CompressedSize {
        let bytes = 4 * self.axes().channels.len() as u64 * self.axes().n_times;
        CompressedSize { bytes, widest: bytes }.beside(self.before.compressed(&self.axes().all()))
    }
}
