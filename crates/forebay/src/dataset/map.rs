//! Native steps.

use std::sync::Arc;

use forebay_core::{Array, Context, DType, Error, Field, Fingerprint, Output, Result, Schema, Source, Step, Value};
use smallvec::SmallVec;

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
        let targets = on.map_or_else(|| step.targets(schema), |on| positions(schema, on))?;
        let mut results: Vec<_> = targets.iter().map(|&target| schema[target].clone()).collect();
        step.describe(&mut results)?;
        results.iter_mut().for_each(|field| field.encoded = step.decodes_to());
        let (moves_pixels, changes_signal) =
            (step.moves_pixels(), targets.iter().any(|&target| schema[target].is_signal));
        let mut fields = schema.to_vec();
        targets.iter().zip(&results).for_each(|(&target, result)| fields[target] = result.clone());
        let (is_random, stream) = (step.is_random(), self.lineage.random_steps);
        let mut mapped = self.with(Mapped {
            source: self.source.clone(),
            step,
            targets,
            results,
            stream,
            schema: Schema::new(fields)?,
        });
        mapped.lineage.random_steps += u64::from(is_random);
        if changes_signal {
            mapped = mapped.with_computed_signals();
        }
        // Positions in a picture would no longer hold.
        let kept = schema.iter().filter(|field| !(moves_pixels && field.is_coordinates));
        mapped.select(&kept.map(|field| &field.name).collect::<Vec<_>>())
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

pub(super) type Held = SmallVec<[Value; 2]>;

/// Holds back some fields. All others pass through, and still go straight to their place.
struct Holding<'a> {
    out: &'a mut dyn Output,
    targets: &'a [usize],
    held: Held,
}

impl Output for Holding<'_> {
    fn wants(&self, field: usize) -> bool {
        self.targets.contains(&field) || self.out.wants(field)
    }

    fn wants_encoded(&self, field: usize) -> bool {
        !self.targets.contains(&field) && self.out.wants_encoded(field)
    }

    fn slot(&mut self, field: usize, dtype: DType, shape: &[usize]) -> Result<Option<&mut [u8]>> {
        if self.targets.contains(&field) { Ok(None) } else { self.out.slot(field, dtype, shape) }
    }

    fn put(&mut self, field: usize, value: Value, cx: &mut Context) -> Result<()> {
        let Some(place) = self.targets.iter().position(|&target| target == field) else {
            return self.out.put(field, value, cx);
        };
        self.held[place] = value;
        Ok(())
    }
}

/// Reads a sample into `out`, letting `change` at the fields `targets` on the way, unless none of them is wanted.
pub(super) fn read_changed(
    (source, index): (&dyn Source, u64),
    targets: &[usize],
    out: &mut dyn Output,
    cx: &mut Context,
    change: impl FnOnce(&mut Held, &mut Context) -> Result<()>,
) -> Result<()> {
    if !targets.iter().any(|&target| out.wants(target)) {
        return source.read(index, out, cx);
    }
    let mut holding = Holding { out, targets, held: targets.iter().map(|_| Value::Missing).collect() };
    source.read(index, &mut holding, cx)?;
    let Holding { out, mut held, .. } = holding;
    change(&mut held, cx)?;
    targets
        .iter()
        .zip(held)
        .try_for_each(|(&target, value)| if out.wants(target) { out.put(target, value, cx) } else { Ok(()) })
}

struct Mapped {
    source: Arc<dyn Source>,
    step: Arc<dyn Step>,
    targets: Vec<usize>,
    results: Vec<Field>,
    stream: u64,
    schema: Schema,
}

impl Source for Mapped {
    fn count(&self) -> u64 {
        self.source.count()
    }

    fn schema(&self) -> Result<&Schema> {
        Ok(&self.schema)
    }

    fn read(&self, index: u64, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        if self.results[0].encoded.is_some() && out.wants_encoded(self.targets[0]) {
            return self.source.read(index, out, cx);
        }
        read_changed((&*self.source, index), &self.targets, out, cx, |values, cx| {
            self.step.apply(&self.results, values, &mut cx.draws.then(self.stream).rng(), cx)
        })
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) -> Result<()> {
        fingerprint.step((format!("{:?}", self.step), &self.targets));
        self.source.fingerprint(fingerprint)
    }

    fn below(&self, index: u64) -> Option<(&dyn Source, u64)> {
        Some((&*self.source, index))
    }

    fn column(&self, field: usize, cx: &mut Context) -> Result<Option<Array>> {
        if self.targets.contains(&field) { Ok(None) } else { self.source.column(field, cx) }
    }
}
