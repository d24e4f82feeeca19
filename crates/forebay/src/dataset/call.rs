//! The caller's own functions as steps.

use std::sync::{Arc, OnceLock};

use forebay_core::fork::set_once;
use forebay_core::random::{Key, Rng};
use forebay_core::storage::{Ahead, Wanted};
use forebay_core::{
    Collector, Context, Error, ErrorKind, Field, Fingerprint, Kind, Output, Reason, Result, Schema, Source, Stage,
    Step, Value, Values, listed,
};

use super::map::{Mapped, positions};
use super::{Dataset, Sample};

/// The fields are learnt from the first sample that works, of at most this many.
const TRIES: u64 = 32;
/// Where the input varies in shape, this many results show which axes of the output do.
const EXAMPLES: usize = 4;

/// The random draws of one call.
#[derive(Clone, Copy)]
pub struct Draws {
    /// For a generator of the function's own.
    pub key: Key,
    /// For the generators that it shares with the rest of its program.
    pub seed: u64,
    /// What the sample is read for.
    pub reason: Reason,
}

/// The numbers of a function among the random steps and among the functions.
type Streams = (u64, u64);

type Function<T> = Box<dyn Fn(T, Draws) -> Result<T> + Send + Sync>;

enum Work {
    Whole(Function<Sample>),
    Each(Vec<usize>, Function<Value>),
}

/// A function as a step, once the fields that it gives are known.
struct Call {
    work: Arc<Work>,
    /// The names of the fields that it takes.
    names: Vec<String>,
    results: Vec<Field>,
    streams: Streams,
}

/// A dataset after a function. Its fields are learnt when they are first needed.
struct Called {
    dataset: Dataset,
    work: Arc<Work>,
    mapped: OnceLock<Mapped>,
}

impl Dataset {
    /// Replaces each sample by what `function` makes of it.
    #[doc(hidden)]
    pub fn map_samples(
        &self,
        is_random: bool,
        function: impl Fn(Sample, Draws) -> Result<Sample> + Send + Sync + 'static,
    ) -> Self {
        self.called(Work::Whole(Box::new(function)), is_random).with_computed_signals()
    }

    /// Replaces the value of each field in `on`. All get the same draws.
    #[doc(hidden)]
    pub fn map_values(
        &self,
        on: &[impl AsRef<str>],
        is_random: bool,
        function: impl Fn(Value, Draws) -> Result<Value> + Send + Sync + 'static,
    ) -> Result<Self> {
        let (schema, targets) = (self.schema()?, positions(self.schema()?, on)?);
        let changes_signal = targets.iter().any(|&target| schema[target].is_signal);
        let called = self.called(Work::Each(targets, Box::new(function)), is_random);
        Ok(if changes_signal { called.with_computed_signals() } else { called })
    }

    fn called(&self, work: Work, is_random: bool) -> Self {
        let mut called = self.with(Called { dataset: self.clone(), work: Arc::new(work), mapped: OnceLock::new() });
        called.lineage.random_steps += u64::from(is_random);
        called.lineage.callables += 1;
        called
    }
}

/// A function may change what it is given, in any mode, so it never gets a view.
fn writable(value: Value, cx: &mut Context) -> Result<Value> {
    match value.resolve(cx)? {
        Value::Array(array) => array.into_owned().map(Value::Array),
        value => Ok(value),
    }
}

impl Work {
    /// What it makes of the `sample` that it takes.
    fn call(
        &self,
        sample: impl Iterator<Item = (String, Value)>,
        streams: Streams,
        cx: &mut Context,
    ) -> Result<Sample> {
        let (sample, draws) = (
            sample.map(|(name, value)| Ok((name, writable(value, cx)?))).collect::<Result<Sample>>()?,
            Draws { key: cx.draws.then(streams.0), seed: cx.draws.then(!streams.1).rng().bits(), reason: cx.reason },
        );
        cx.timed(Stage::Callable, |_| match self {
            Self::Whole(function) => function(sample, draws),
            Self::Each(_, function) => {
                sample.into_iter().map(|(name, value)| Ok((name, function(value, draws)?))).collect()
            }
        })
    }
}

impl std::fmt::Debug for Call {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a callable")
    }
}

impl Step for Call {
    fn targets(&self, schema: &Schema) -> Result<Vec<usize>> {
        positions(schema, &self.names)
    }

    fn describe(&self, fields: &mut Vec<Field>) -> Result<()> {
        fields.clone_from(&self.results);
        Ok(())
    }

    fn apply(&self, fields: &[Field], values: &mut Values, _: &mut Rng, cx: &mut Context) -> Result<()> {
        let mut sample = self.work.call(self.names.iter().cloned().zip(values.held.drain(..)), self.streams, cx)?;
        let place = |name: &String| fields.iter().position(|field| field.name == *name);
        if sample.len() != fields.len() || sample.iter().any(|(name, _)| place(name).is_none()) {
            let (own, usual) =
                (listed(sample.iter().map(|(name, _)| name), 10), listed(fields.iter().map(|field| &field.name), 10));
            return Err(Error::shape(format!(
                "the callable returned [{own}] here and [{usual}] for other samples. Return the same keys, with None for a missing value."
            )));
        }
        sample.sort_by_cached_key(|(name, _)| place(name));
        values.held.extend(sample.into_iter().map(|(_, value)| value));
        Ok(())
    }
}

impl Called {
    fn streams(&self) -> Streams {
        (self.dataset.lineage.random_steps, self.dataset.lineage.callables)
    }

    fn targets(&self) -> Result<Vec<usize>> {
        Ok(if let Work::Each(targets, _) = &*self.work {
            targets.clone()
        } else {
            (0..self.dataset.schema()?.len()).collect()
        })
    }

    fn mapped(&self) -> Result<&Mapped> {
        // Learnt outside the cell: a thread that waited in it could hold the lock that the function needs.
        if let Some(mapped) = self.mapped.get() {
            return Ok(mapped);
        }
        let (before, targets) = (self.dataset.schema()?, self.targets()?);
        let names = targets.iter().map(|&target| before[target].name.clone()).collect();
        let call = Call { work: self.work.clone(), names, results: self.learn()?, streams: self.streams() };
        Ok(set_once(&self.mapped, Mapped::new(&self.dataset, Arc::new(call), targets)?))
    }

    /// The fields of the result for sample `index`. One that looks as it did before keeps its description.
    fn example(&self, index: u64, cx: &mut Context) -> Result<Vec<Field>> {
        let before = self.dataset.source.schema()?;
        (cx.draws, cx.reason) = (Key::new(index), Reason::Example);
        let mut values = Collector::read(&*self.dataset.source, index, cx)?;
        let given: Vec<_> = before.names().zip(&values).map(|(name, value)| Field::describing(name, value)).collect();
        let describe = |(name, value): &(String, Value)| {
            let mut field = Field::describing(name, value);
            let Ok(position) = before.position(name) else { return field };
            if given[position] == field {
                field = before[position].clone();
            } else if before[position].kind == Kind::Mask
                && [2, before[position].shape.len()].contains(&field.shape.len())
            {
                (field.kind, field.channels_first) =
                    (Kind::Mask, before[position].channels_first && field.shape.len() == 3);
            }
            let earlier = &before[position];
            let is_alike = (field.dtype, field.shape.len(), field.shape.last())
                == (earlier.dtype, earlier.shape.len(), earlier.shape.last());
            field.kind = if earlier.is_placed() && is_alike { earlier.kind } else { field.kind };
            if earlier.is_per_object && !field.shape.is_empty() && (field.kind != Kind::Mask || field.channels_first) {
                (field.is_per_object, field.shape[0]) = (true, None);
            }
            (field.is_coordinates, field.is_inert) = (earlier.is_coordinates, earlier.is_inert);
            if before[position].is_signal && field.shape.len() == 2 {
                // Recordings can differ in what the few examples share.
                let kept = field.shape.iter_mut().zip(&given[position].shape).zip(&before[position].shape);
                kept.filter(|((axis, given), _)| *axis == *given).for_each(|((axis, _), before)| *axis = *before);
                field.is_signal = true;
            }
            field
        };
        let taken = self
            .targets()?
            .into_iter()
            .map(|target| (before[target].name.clone(), std::mem::take(&mut values[target])));
        Ok(self.work.call(taken, self.streams(), cx)?.iter().map(describe).collect())
    }

    fn learn(&self) -> Result<Vec<Field>> {
        let before = self.dataset.source.schema()?;
        let wanted = if before.iter().any(|field| field.shape.contains(&None)) { EXAMPLES } else { 1 };
        let (mut examples, mut first_error) = (Vec::new(), None);
        let tries = self.count().min(TRIES);
        for index in (0..tries).map(|i| (u128::from(i) * u128::from(self.count()) / u128::from(tries)) as u64) {
            match Context::default().vouched(|cx| self.example(index, cx)) {
                Ok(fields) => examples.push(fields),
                Err(error)
                    if matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::Unavailable | ErrorKind::Bug) =>
                {
                    return Err(error);
                }
                Err(error) => drop(first_error.get_or_insert(error.in_sample(index, self.origin(index)))),
            }
            if examples.len() == wanted {
                break;
            }
        }
        let widened = examples.into_iter().reduce(|mut fields, others| {
            fields.iter_mut().zip(&others).filter(|(a, b)| a.name == b.name).for_each(|(a, b)| _ = a.widen(b));
            fields
        });
        match (widened, first_error) {
            (Some(fields), _) if fields.is_empty() => {
                Err(Error::usage("the callable returned no field. Return the sample."))
            }
            (Some(fields), _) => Ok(fields),
            (None, Some(error)) => Err(error),
            (None, None) => Ok(self.targets()?.into_iter().map(|target| before[target].clone()).collect()),
        }
    }
}

impl Source for Called {
    fn count(&self) -> u64 {
        self.dataset.source.count()
    }

    fn schema(&self) -> Result<&Schema> {
        self.mapped()?.schema()
    }

    fn read(&self, index: u64, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        self.mapped()?.read(index, out, cx)
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) -> Result<()> {
        fingerprint.step(("callable", if let Work::Each(targets, _) = &*self.work { &targets[..] } else { &[] }));
        fingerprint.is_opaque = true;
        self.dataset.source.fingerprint(fingerprint)
    }

    fn byte_ranges<'a>(&'a self, index: u64, wanted: Wanted, ahead: &mut Ahead<'a>) {
        self.mapped.get().inspect(|mapped| mapped.byte_ranges(index, wanted, ahead));
    }

    fn below(&self, index: u64) -> Option<(&dyn Source, u64)> {
        Some((&*self.dataset.source, index))
    }
}
