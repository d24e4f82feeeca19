//! Steps on signals.

use std::any::Any;
use std::sync::Arc;

use forebay_core::signal::{Axes, Channel, ChannelKind, InMemory, Signal, Timeline, Trace};
use forebay_core::{
    Array, CompressedSize, Context, DType, Error, ErrorKind, Field, Fingerprint, Output, Result, Schema, Source, Value,
    listed,
};
use forebay_signal::{Prepared, Step};

use super::{Dataset, Signals, signal_field};
use crate::dataset::map::{positions, read_changed};

impl Dataset {
    /// Applies `step` to the signal: of whole recordings, of which it then reads only what a window needs, or of
    /// each window.
    pub fn map_signal(&self, step: Step) -> Result<Self> {
        self.map_signal_on(step, None::<&[&str]>)
    }

    /// As [`map_signal`](Self::map_signal), on the fields `on`, which may also be plain (channels, times) arrays.
    #[doc(hidden)]
    pub fn map_signal_on(&self, step: Step, on: Option<&[impl AsRef<str>]>) -> Result<Self> {
        let (step, schema) = (Arc::new(Prepared::new(step)?), self.schema()?);
        let fields = on.map_or_else(|| usual_field(schema).map(|field| vec![field]), |on| positions(schema, on))?;
        fields.into_iter().try_fold(self.clone(), |dataset, field| dataset.treat(&step, field))
    }

    fn treat(&self, step: &Arc<Prepared>, field: usize) -> Result<Self> {
        let mut fields = self.schema()?.to_vec();
        let (before, cx) = (fields[field].clone(), &mut Context::default());
        if !holds_signals(&before) {
            return Err(Error::usage(format!(
                "{:?} takes real (channels, times), not {before}. Name another field with on=.",
                step.step
            )));
        }
        // Every recording is tried, so that one which the step does not fit is named now. Windows are all alike.
        let are_recordings = before.is_signal && matches!(self.lineage.signals, Signals::Recordings);
        let (mut after, mut compressed) = (None::<Field>, CompressedSize::default());
        for index in 0..if are_recordings { self.len() } else { self.len().min(1) } {
            let mut result = || {
                let known = before.is_signal.then(|| self.source.signal(index, cx)).transpose()?.flatten();
                let sizes = known.as_ref().map_or([1, 1], |known| known.axes().shape());
                let shape = std::array::from_fn(|axis| before.shape[axis].unwrap_or(sizes[axis]));
                let example = match known {
                    Some(known) if known.axes().shape() == shape => known,
                    known => in_memory(Array::filled(DType::F32, &[0], |_| Ok(()))?, shape, known, cx)?,
                };
                step.apply(example, cx)
            };
            let result =
                result().map_err(|error| if before.is_signal { self.in_recording(error, index) } else { error })?;
            let own = Field::array(&before.name, DType::F32, &result.axes().shape());
            after.get_or_insert_with(|| own.clone()).widen(&own);
            compressed = compressed.then(result.compressed(&result.axes().all()));
        }
        let mut after = after.unwrap_or_else(|| Field::varying(&before.name, DType::F32, vec![None; 2]));
        if !are_recordings {
            // What varied still does, except for the channels of a signal, which are known.
            (usize::from(before.is_signal)..2)
                .filter(|&axis| before.shape[axis].is_none())
                .for_each(|axis| after.shape[axis] = None);
        }
        after.is_signal = before.is_signal;
        fields[field] = after;
        let mut treated = self.with(SignalMap {
            source: self.source.clone(),
            step: step.clone(),
            field,
            schema: Schema::new(fields)?,
        });
        if are_recordings {
            treated.lineage.compressed = compressed;
        }
        Ok(treated)
    }
}

fn holds_signals(field: &Field) -> bool {
    field.shape.len() == 2 && field.dtype.is_some_and(DType::is_real)
}

/// The field of recordings, or else `signal`, or else the only one of floats with two axes.
fn usual_field(schema: &Schema) -> Result<usize> {
    let fits = |&field: &usize| holds_signals(&schema[field]) && schema[field].dtype.is_some_and(DType::is_float);
    let fitting: Vec<_> = (0..schema.len()).filter(fits).collect();
    let only = fitting.first().copied().filter(|_| fitting.len() == 1);
    signal_field(schema).or(schema.position("signal").ok()).or(only).ok_or_else(|| {
        let fields = listed(schema.iter(), 10);
        Error::new(
            ErrorKind::Field,
            format!("no one field holds (channels, times). Name one with on=; there are {fields}."),
        )
    })
}

/// `values` of `shape` as a signal. It has the channels and the times of `known`, as far as their numbers still fit.
fn in_memory(
    values: Array,
    [count, times]: [usize; 2],
    known: Option<Arc<dyn Signal>>,
    cx: &mut Context,
) -> Result<Arc<dyn Signal>> {
    let unnamed = || vec![Channel { name: String::new(), kind: ChannelKind::Eeg, is_bad: false }; count].into();
    let channels = known.as_ref().map(|known| known.axes().channels.clone()).filter(|channels| channels.len() == count);
    let mut axes = Axes { channels: channels.unwrap_or_else(unnamed), sfreq: f64::NAN, n_times: times as u64 };
    let mut timeline = Timeline::default();
    if let Some(known) = known.filter(|known| known.axes().n_times == axes.n_times) {
        axes.sfreq = known.axes().sfreq;
        timeline = Timeline { annotations: known.annotations(cx)?.to_vec(), segments: known.segments(cx)? };
    }
    Ok(Arc::new(InMemory { values, axes, timeline }))
}

struct SignalMap {
    source: Arc<dyn Source>,
    step: Arc<Prepared>,
    field: usize,
    schema: Schema,
}

impl SignalMap {
    /// The signal that `value` of sample `index` is.
    fn given(&self, value: Value, index: u64, cx: &mut Context) -> Result<Arc<dyn Signal>> {
        if let Value::Deferred(deferred) = &value
            && let Some(Trace(signal)) = (&**deferred as &dyn Any).downcast_ref()
        {
            return Ok(signal.clone());
        }
        match value.resolve(cx)? {
            Value::Array(values) if values.shape().len() == 2 && values.dtype().is_real() => {
                let known = self.schema[self.field].is_signal.then(|| self.source.signal(index, cx)).transpose()?;
                let shape = [values.shape()[0], values.shape()[1]];
                in_memory(values, shape, known.flatten(), cx)
            }
            other => Err(Error::shape(format!("{:?} takes real (channels, times), not {other:?}.", self.step.step))),
        }
    }
}

impl Source for SignalMap {
    fn count(&self) -> u64 {
        self.source.count()
    }

    fn schema(&self) -> Result<&Schema> {
        Ok(&self.schema)
    }

    fn read(&self, index: u64, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        read_changed((&*self.source, index), &[self.field], out, cx, |values, cx| {
            if !matches!(values[0], Value::Missing) {
                let given = self.given(std::mem::take(&mut values[0]), index, cx)?;
                values[0] = Trace(self.step.apply(given, cx)?).into();
            }
            Ok(())
        })
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) -> Result<()> {
        fingerprint.step((format!("{:?}", self.step.step), self.field));
        self.source.fingerprint(fingerprint)
    }

    fn below(&self, index: u64) -> Option<(&dyn Source, u64)> {
        Some((&*self.source, index))
    }

    fn column(&self, field: usize, cx: &mut Context) -> Result<Option<Array>> {
        if field == self.field { Ok(None) } else { self.source.column(field, cx) }
    }

    fn signal(&self, index: u64, cx: &mut Context) -> Result<Option<Arc<dyn Signal>>> {
        match self.source.signal(index, cx)? {
            Some(signal) if self.schema[self.field].is_signal => self.step.apply(signal, cx).map(Some),
            signal => Ok(signal),
        }
    }
}
