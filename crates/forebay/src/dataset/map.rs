//! Steps on a dataset. All of them run in a [`Mapped`].

use std::ops::Range;
use std::sync::Arc;

use forebay_core::random::Rng;
use forebay_core::signal::Signal;
use forebay_core::storage::{Ahead, Wanted};
use forebay_core::{
    Array, Context, DType, Error, Field, Fingerprint, Output, Renumbered, Result, Schema, Slots, Source, Step, Value,
    Values, kinds,
};

use super::Dataset;

impl Dataset {
    /// Applies `step` to the one field that it fits, and to that field's masks.
    pub fn map(&self, step: impl Step + 'static) -> Result<Self> {
        self.map_step(Arc::new(step), None::<&[&str]>)
    }

    /// Applies `step` to the fields `on`, which share its random draws.
    pub fn map_on(&self, step: impl Step + 'static, on: &[impl AsRef<str>]) -> Result<Self> {
        self.map_step(Arc::new(step), Some(on))
    }

    #[doc(hidden)]
    pub fn map_step(&self, step: Arc<dyn Step>, on: Option<&[impl AsRef<str>]>) -> Result<Self> {
        step.check()?;
        let schema = self.schema()?;
        let mut targets = on.map_or_else(|| step.targets(schema), |on| positions(schema, on))?;
        for companion in targets.clone().into_iter().filter_map(|target| step.companion(schema, target)) {
            targets.extend(Some(companion).filter(|own| !targets.contains(own)));
        }
        let (moves_pixels, changes_signal) =
            (step.moves_pixels(), targets.iter().any(|&target| schema[target].is_signal));
        let moved: Vec<_> = targets.iter().map(|&target| schema[target].name.clone()).collect();
        let mut mapped = self.with(Mapped::new(self, step.clone(), targets)?);
        mapped.lineage.random_steps += u64::from(step.is_random());
        if changes_signal {
            mapped = mapped.with_computed_signals();
        }
        if moves_pixels { mapped.after_moving_pixels(&moved, on.is_none()) } else { Ok(mapped) }
    }

    /// Drops what describes lanes, unless it is among those that have `moved`. If `guards`, other fields that look like
    /// positions can no longer be read. They fail only then, since a later `select` may well leave them out.
    #[doc(hidden)]
    pub fn after_moving_pixels(&self, moved: &[String], guards: bool) -> Result<Self> {
        let kept = self
            .schema()?
            .iter()
            .filter(|field| !field.is_coordinates || field.is_inert || moved.contains(&field.name));
        let kept = self.select(&kept.map(|field| &field.name).collect::<Vec<_>>())?;
        let stale = if guards { Unmoved.targets(kept.schema()?)? } else { Vec::new() };
        Ok(if stale.is_empty() { kept } else { kept.with(Mapped::new(&kept, Arc::new(Unmoved), stale)?) })
    }
}

/// Refuses positions in an image whose pixels have moved.
#[derive(Debug)]
struct Unmoved;

impl Step for Unmoved {
    fn targets(&self, schema: &Schema) -> Result<Vec<usize>> {
        Ok((0..schema.len()).filter(|&field| kinds::may_be_positions(&schema[field])).collect())
    }

    fn describe(&self, _: &mut Vec<Field>) -> Result<()> {
        Ok(())
    }

    fn apply(&self, fields: &[Field], _: &mut Values, _: &mut Rng, _: &mut Context) -> Result<()> {
        Err(Error::usage(format!(
            "a step has moved the image, and {:?} has not moved with it. Before the step, declare what it holds with \
             with_kinds(); or leave it out with select().",
            fields[0].name
        )))
    }
}

/// The positions of the fields `on`.
pub(super) fn positions(schema: &Schema, on: &[impl AsRef<str>]) -> Result<Vec<usize>> {
    let positions = on.iter().map(|name| schema.position(name.as_ref())).collect::<Result<Vec<_>>>()?;
    if positions.is_empty() || (1..positions.len()).any(|i| positions[..i].contains(&positions[i])) {
        return Err(Error::usage("on= must name at least one field, and each only once."));
    }
    Ok(positions)
}

/// Holds back some fields. All others pass through, and still go straight to their place.
struct Holding<'a> {
    out: &'a mut dyn Output,
    targets: &'a [usize],
    /// Those of them that are not read, by their place there.
    skipped: u64,
    takes_encoded: bool,
    held: &'a mut [Value],
}

impl Output for Holding<'_> {
    fn wants(&self, field: usize) -> bool {
        match self.targets.iter().position(|&target| target == field) {
            Some(place) => place >= 64 || self.skipped >> place & 1 == 0,
            None => self.out.wants(field),
        }
    }

    fn wants_encoded(&self, field: usize) -> bool {
        if self.targets.contains(&field) { self.takes_encoded } else { self.out.wants_encoded(field) }
    }

    fn slot(&mut self, field: usize, dtype: DType, shape: &[usize]) -> Result<Option<&mut [u8]>> {
        if self.targets.contains(&field) { Ok(None) } else { self.out.slot(field, dtype, shape) }
    }

    fn part(&mut self, field: usize, len: u64) -> Option<Range<u64>> {
        if self.targets.contains(&field) { None } else { self.out.part(field, len) }
    }

    fn put(&mut self, field: usize, value: Value, cx: &mut Context) -> Result<()> {
        let Some(place) = self.targets.iter().position(|&target| target == field) else {
            return self.out.put(field, value, cx);
        };
        self.held[place] = value;
        Ok(())
    }
}

pub(super) struct Mapped {
    source: Arc<dyn Source>,
    step: Arc<dyn Step>,
    /// The fields of the source that the step takes.
    targets: Vec<usize>,
    /// The fields that it gives, and their places here.
    results: Vec<Field>,
    places: Vec<usize>,
    /// Those of its targets, by their place there, that it needs only for their own result.
    optional: Vec<usize>,
    /// For each field of the source that passes it by, its place here.
    passing: Vec<Option<usize>>,
    stream: u64,
    schema: Schema,
}

impl Mapped {
    pub fn new(dataset: &Dataset, step: Arc<dyn Step>, targets: Vec<usize>) -> Result<Self> {
        let before = dataset.schema()?;
        let mut results: Vec<_> = targets.iter().map(|&target| before[target].clone()).collect();
        step.describe(&mut results)?;
        results.iter_mut().for_each(|field| field.encoded = step.decodes_to());
        // Lanes that follow the image must not keep it from being batched.
        results.iter_mut().for_each(|field| {
            field.is_per_object |= field.is_coordinates && step.moves_pixels() && field.shape.contains(&None)
        });
        let is_optional = |&own: &usize| results.len() == targets.len() && !step.needs(&results[own]);
        let optional = (1..targets.len().min(64)).filter(is_optional).collect();
        let mut order: Vec<_> = (0..before.len()).filter(|field| !targets.contains(field)).map(Some).collect();
        let first = targets.iter().copied().min().unwrap_or(order.len());
        let places =
            if results.len() == targets.len() { targets.clone() } else { (first..first + results.len()).collect() };
        let mut rising = places.clone();
        rising.sort_unstable();
        rising.into_iter().for_each(|place| order.insert(place, None));
        let mut given: Vec<_> = places.iter().zip(&results).collect();
        given.sort_by_key(|(place, _)| std::cmp::Reverse(**place));
        let (mut fields, mut passing) = (Vec::new(), vec![None; before.len()]);
        for (place, own) in order.into_iter().enumerate() {
            own.inspect(|&own| passing[own] = Some(place));
            fields.extend(own.map(|own| &before[own]).or_else(|| Some(given.pop()?.1)).cloned());
        }
        let (source, stream) = (dataset.source.clone(), dataset.lineage.random_steps);
        Ok(Self { source, step, targets, results, places, optional, passing, stream, schema: Schema::new(fields)? })
    }

    /// The field of the source that passes by to become `field`.
    fn passed(&self, field: usize) -> Option<usize> {
        self.passing.iter().position(|&place| place == Some(field))
    }

    #[inline]
    fn read_holding(&self, values: &mut Values, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        let skipped =
            self.optional.iter().filter(|&&own| !out.wants(self.places[own])).fold(0, |all, own| all | 1 << own);
        let (targets, takes_encoded) = (&self.targets, self.step.takes_encoded());
        self.source.read(
            values.index,
            &mut Holding { out, targets, skipped, takes_encoded, held: &mut values.held },
            cx,
        )
    }
}

impl Source for Mapped {
    fn count(&self) -> u64 {
        self.source.count()
    }

    fn schema(&self) -> Result<&Schema> {
        Ok(&self.schema)
    }

    fn read(&self, index: u64, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        if self.step.decodes_to().is_some() && out.wants_encoded(self.places[0]) {
            return self.source.read(index, out, cx);
        } else if !self.places.iter().any(|&place| out.wants(place)) {
            return self.source.read(index, &mut Renumbered { out, places: &self.passing }, cx);
        }
        let mut values =
            Values { held: self.targets.iter().map(|_| Value::Missing).collect(), source: &*self.source, index };
        match self.places.len() == self.targets.len() {
            true => self.read_holding(&mut values, out, cx)?,
            false => self.read_holding(&mut values, &mut Renumbered { out, places: &self.passing }, cx)?,
        }
        self.step.apply(&self.results, &mut values, &mut cx.draws.then(self.stream).rng(), cx)?;
        self.places
            .iter()
            .zip(values.held)
            .try_for_each(|(&place, value)| if out.wants(place) { out.put(place, value, cx) } else { Ok(()) })
    }

    fn read_many(&self, indices: &[u64], field: usize, out: &mut dyn Slots, cx: &mut Context) -> Result<bool> {
        match self.passed(field) {
            Some(field) => self.source.read_many(indices, field, out, cx),
            None => self.step.apply_many(indices, out),
        }
    }

    fn read_run(&self, rows: Range<u64>, field: usize, out: &mut dyn Output, cx: &mut Context) -> Result<u64> {
        self.passed(field).map_or(Ok(0), |field| self.source.read_run(rows, field, out, cx))
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) -> Result<()> {
        fingerprint.step((format!("{:?}", self.step), &self.targets));
        self.source.fingerprint(fingerprint)
    }

    fn below(&self, index: u64) -> Option<(&dyn Source, u64)> {
        Some((&*self.source, index))
    }

    fn byte_ranges<'a>(&'a self, index: u64, wanted: Wanted, ahead: &mut Ahead<'a>) {
        let is_applied = self.places.iter().any(|&place| wanted.has(place));
        let taken = if is_applied { &self.targets[..] } else { &[] };
        self.source.byte_ranges(index, wanted.below(&self.passing).with(taken), ahead);
    }

    fn column(&self, field: usize, cx: &mut Context) -> Result<Option<Array>> {
        self.passed(field).map_or(Ok(None), |field| self.source.column(field, cx))
    }

    fn signal(&self, index: u64, cx: &mut Context) -> Result<Option<Arc<dyn Signal>>> {
        let Some(signal) = self.source.signal(index, cx)? else { return Ok(None) };
        let is_changed = self.results.iter().any(|field| field.is_signal);
        Ok(is_changed.then(|| self.step.over_signal(&signal, cx)).transpose()?.flatten().or(Some(signal)))
    }
}
