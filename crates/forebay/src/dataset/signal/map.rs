//! Steps on signals.

use forebay_core::random::Rng;
use std::any::Any;
use std::sync::Arc;

use forebay_core::signal::{Axes, Channel, ChannelKind, InMemory, Signal, Timeline, Trace};
use forebay_core::{
    Array, CompressedSize, Context, DType, Error, ErrorKind, Field, Result, Schema, Value, Values, listed,
};
use forebay_signal::{Prepared, Step};

use super::{Dataset, Signals, signal_field};
use crate::dataset::map::{Mapped, positions};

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
        let (before, cx) = (self.schema()?[field].clone(), &mut Context::default());
        if !holds_signals(&before) {
            return Err(Error::usage(format!(
                "{:?} takes real (channels, times), not {before}. Name another field with on=.",
                step.step
            )));
        }
        // Every recording is tried, so that one which the step does not fit is named now. Windows are all alike.
        let are_recordings = before.is_signal && matches!(self.lineage.signals, Signals::Recordings);
        let (mut after, mut compressed) = (None::<Field>, CompressedSize::default());
        // What a step names and a recording may lack must be in one of them at least.
        let mut unknown = None::<Vec<&str>>;
        for index in 0..if are_recordings { self.len() } else { self.len().min(1) } {
            let mut result = || {
                let known = before.is_signal.then(|| self.source.signal(index, cx)).transpose()?.flatten();
                let sizes = known.as_ref().map_or([1, 1], |known| known.axes().shape());
                let shape = std::array::from_fn(|axis| before.shape[axis].unwrap_or(sizes[axis]));
                let example = match known {
                    Some(known) if known.axes().shape() == shape => known,
                    known => in_memory(Array::filled(DType::F32, &[0], |_| Ok(()))?, shape, known, cx)?,
                };
                if let Step::SetChannels(changes) = &step.step
                    && unknown.as_ref().is_none_or(|names| !names.is_empty())
                {
                    let lacking = changes.lacking(&example.axes().channels)?;
                    unknown.get_or_insert_with(|| lacking.clone()).retain(|name| lacking.contains(name));
                }
                step.apply(example, cx)
            };
            let result =
                result().map_err(|error| if before.is_signal { self.in_recording(error, index) } else { error })?;
            let own = Field::array(&before.name, DType::F32, &result.axes().shape());
            after.get_or_insert_with(|| own.clone()).widen(&own);
            compressed = compressed.then(result.compressed(&result.axes().all()));
        }
        if let Some(names) = unknown.filter(|names| !names.is_empty()) {
            let message =
                format!("no recording has the channels {names:?}. See ds.recordings[0].channels for the names.");
            return Err(Error::new(ErrorKind::Field, message));
        }
        let mut after = after.unwrap_or_else(|| Field::varying(&before.name, DType::F32, vec![None; 2]));
        if !are_recordings {
            // What varied still does, except for the channels of a signal, which are known.
            (usize::from(before.is_signal)..2)
                .filter(|&axis| before.shape[axis].is_none())
                .for_each(|axis| after.shape[axis] = None);
        }
        after.is_signal = before.is_signal;

        let mut treated =
            self.with(Mapped::new(self, Arc::new(SignalMap { step: step.clone(), result: after }), vec![field])?);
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
    let unnamed = || vec![Channel::new("", ChannelKind::EEG); count].into();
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
    step: Arc<Prepared>,
    result: Field,
}

impl std::fmt::Debug for SignalMap {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.step.step.fmt(f)
    }
}

impl forebay_core::Step for SignalMap {
    fn targets(&self, schema: &Schema) -> Result<Vec<usize>> {
        usual_field(schema).map(|field| vec![field])
    }

    fn describe(&self, fields: &mut Vec<Field>) -> Result<()> {
        fields[0] = self.result.clone();
        Ok(())
    }

    fn apply(&self, _: &[Field], values: &mut Values, _: &mut Rng, cx: &mut Context) -> Result<()> {
        let given = match std::mem::take(&mut values[0]) {
            Value::Missing => return Ok(()),
            Value::Deferred(ref deferred) if let Some(Trace(signal)) = (&**deferred as &dyn Any).downcast_ref() => {
                signal.clone()
            }
            value => match value.resolve(cx)? {
                Value::Array(array) if array.shape().len() == 2 && array.dtype().is_real() => {
                    let known = self.result.is_signal.then(|| values.source.signal(values.index, cx)).transpose()?;
                    let shape = [array.shape()[0], array.shape()[1]];
                    in_memory(array, shape, known.flatten(), cx)?
                }
                other => return Err(Error::shape(format!("{self:?} takes real (channels, times), not {other:?}."))),
            },
        };
        values[0] = Trace(self.step.apply(given, cx)?).into();
        Ok(())
    }

    fn over_signal(&self, signal: &Arc<dyn Signal>, cx: &mut Context) -> Result<Option<Arc<dyn Signal>>> {
        self.step.apply_with_whole(signal, cx).map(Some)
    }
}
