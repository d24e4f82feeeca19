//! The caller's own functions as steps.

use std::sync::{Arc, OnceLock};

use forebay_core::fork::set_once;
use forebay_core::random::Key;
use forebay_core::storage::{Ahead, Wanted};
use forebay_core::{
    Collector, Context, Error, ErrorKind, Field, Fingerprint, Kind, Output, Result, Schema, Source, Stage, Value,
    listed,
};

use super::map::{positions, read_changed};
use super::{Dataset, Sample};

/// The fields are learnt from the first sample that works, of at most this many.
const TRIES: u64 = 32;
/// Where the input varies in shape, this many results show which axes of the output do.
const EXAMPLES: usize = 4;

type Function<T> = Box<dyn Fn(T, Key) -> Result<T> + Send + Sync>;

enum Work {
    Whole(Function<Sample>),
    Each(Vec<usize>, Function<Value>),
}

struct Called {
    source: Arc<dyn Source>,
    work: Work,
    stream: u64,
    schema: OnceLock<Schema>,
}

impl Dataset {
    /// Replaces each sample by what `function` makes of it. The key names its random draws, if `is_random`.
    #[doc(hidden)]
    pub fn map_samples(
        &self,
        is_random: bool,
        function: impl Fn(Sample, Key) -> Result<Sample> + Send + Sync + 'static,
    ) -> Self {
        self.called(Work::Whole(Box::new(function)), is_random).with_computed_signals()
    }

    /// Replaces the value of each field in `on`. All get the same key.
    #[doc(hidden)]
    pub fn map_values(
        &self,
        on: &[impl AsRef<str>],
        is_random: bool,
        function: impl Fn(Value, Key) -> Result<Value> + Send + Sync + 'static,
    ) -> Result<Self> {
        let (schema, targets) = (self.schema()?, positions(self.schema()?, on)?);
        let changes_signal = targets.iter().any(|&target| schema[target].is_signal);
        let called = self.called(Work::Each(targets, Box::new(function)), is_random);
        Ok(if changes_signal { called.with_computed_signals() } else { called })
    }

    fn called(&self, work: Work, is_random: bool) -> Self {
        let stream = self.lineage.random_steps;
        let mut called = self.with(Called { source: self.source.clone(), work, stream, schema: OnceLock::new() });
        called.lineage.random_steps += u64::from(is_random);
        called.lineage.has_callable = true;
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

impl Called {
    fn change(&self, function: &Function<Value>, value: &mut Value, cx: &mut Context) -> Result<()> {
        let (given, key) = (writable(std::mem::take(value), cx)?, cx.draws.then(self.stream));
        *value = cx.timed(Stage::Callable, |_| function(given, key))?;
        Ok(())
    }

    fn call(&self, mut values: Vec<Value>, cx: &mut Context) -> Result<Sample> {
        let names = self.source.schema()?.names().map(str::to_owned);
        match &self.work {
            Work::Each(targets, function) => {
                targets.iter().try_for_each(|&target| self.change(function, &mut values[target], cx))?;
                Ok(names.zip(values).collect())
            }
            Work::Whole(function) => {
                let sample =
                    names.zip(values).map(|(name, value)| Ok((name, writable(value, cx)?))).collect::<Result<_>>()?;
                cx.timed(Stage::Callable, |cx| function(sample, cx.draws.then(self.stream)))
            }
        }
    }

    /// The fields of the result for sample `index`. One that looks as it did before keeps its description.
    fn example(&self, index: u64, cx: &mut Context) -> Result<Vec<Field>> {
        let before = self.source.schema()?;
        cx.draws = Key::new(index);
        let values = Collector::read(&*self.source, index, cx)?;
        let given: Vec<_> = before.names().zip(&values).map(|(name, value)| Field::describing(name, value)).collect();
        let describe = |(name, value): &(String, Value)| {
            let mut field = Field::describing(name, value);
            let Ok(position) = before.position(name) else { return field };
            if given[position] == field {
                field = before[position].clone();
            } else if before[position].kind == Kind::Mask && field.shape.len() == 2 {
                field.kind = Kind::Mask;
            }
            let is_untouched = matches!(&self.work, Work::Each(targets, _) if !targets.contains(&position));
            (field.encoded, field.is_coordinates) =
                (field.encoded.filter(|_| is_untouched), before[position].is_coordinates);
            if before[position].is_signal && field.shape.len() == 2 {
                // Recordings can differ in what the few examples share.
                let kept = field.shape.iter_mut().zip(&given[position].shape).zip(&before[position].shape);
                kept.filter(|((axis, given), _)| *axis == *given).for_each(|((axis, _), before)| *axis = *before);
                field.is_signal = true;
            }
            field
        };
        Ok(self.call(values, cx)?.iter().map(describe).collect())
    }

    fn learn(&self) -> Result<Schema> {
        let before = self.source.schema()?;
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
            (Some(fields), _) => Schema::new(fields),
            (None, Some(error)) => Err(error),
            (None, None) => Ok(before.clone()),
        }
    }
}

impl Source for Called {
    fn count(&self) -> u64 {
        self.source.count()
    }

    fn schema(&self) -> Result<&Schema> {
        // Learnt outside the cell: a thread that waited in it could hold the lock that the function needs.
        match self.schema.get() {
            Some(schema) => Ok(schema),
            None => self.learn().map(|schema| set_once(&self.schema, schema)),
        }
    }

    fn read(&self, index: u64, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        if let Work::Each(targets, function) = &self.work {
            return read_changed((&*self.source, index), targets, out, cx, |values, cx| {
                values.iter_mut().try_for_each(|value| self.change(function, value, cx))
            });
        }
        let schema = self.schema()?;
        if !(0..schema.len()).any(|field| out.wants(field)) {
            return Ok(());
        }
        let sample = self.call(Collector::read(&*self.source, index, cx)?, cx)?;
        if sample.len() != schema.len() || sample.iter().any(|(name, _)| schema.position(name).is_err()) {
            let (own, usual) = (listed(sample.iter().map(|(name, _)| name), 10), listed(schema.names(), 10));
            return Err(Error::shape(format!(
                "the callable returned [{own}] here and [{usual}] for other samples. Return the same keys, with None for a missing value."
            )));
        }
        sample.into_iter().try_for_each(|(name, value)| match schema.position(&name)? {
            field if out.wants(field) => out.put(field, value, cx),
            _ => Ok(()),
        })
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) -> Result<()> {
        fingerprint.step(("callable", if let Work::Each(targets, _) = &self.work { &targets[..] } else { &[] }));
        fingerprint.is_opaque = true;
        self.source.fingerprint(fingerprint)
    }

    fn byte_ranges<'a>(&'a self, index: u64, wanted: Wanted, ahead: &mut Ahead<'a>) {
        self.source.byte_ranges(index, if let Work::Whole(_) = self.work { Wanted::ALL } else { wanted }, ahead);
    }

    fn below(&self, index: u64) -> Option<(&dyn Source, u64)> {
        Some((&*self.source, index))
    }
}
