//! Steps that are applied only now and then.

use std::sync::Arc;

use forebay_core::random::{Key, Rng};
use forebay_core::{Array, BatchStep, Context, Field, Kind, Result, Schema, Step, Values};

use super::{check_probability, require};
use crate::targets;

/// The fields that any of `steps` takes.
fn targets_of(name: &str, steps: &[Arc<dyn Step>], schema: &Schema) -> Result<Vec<usize>> {
    let mut all = targets::default_fields(name, schema, steps.iter().any(|step| step.moves_pixels()))?;
    for own in steps.iter().map(|step| step.targets(schema)) {
        let new: Vec<_> = own?.into_iter().filter(|field| !all.contains(field)).collect();
        all.extend(new);
    }
    Ok(all)
}

/// Loosens `fields` so that they also describe `others`, which some samples get in their place.
fn allow(step: &str, fields: &mut [Field], others: &[Field]) -> Result<()> {
    let form = |field: &Field| (field.dtype, field.channels_first, field.shape.len());
    let keeps_form = fields.iter().map(form).eq(others.iter().map(form));
    require(keeps_form, step, "its steps must keep the type and the axes; put ToTensor after it")?;
    fields.iter_mut().zip(others).for_each(|(field, other)| _ = field.widen(other));
    Ok(())
}

/// Applies all of some steps, or none.
#[derive(Clone, Debug)]
pub struct RandomApply {
    steps: Vec<Arc<dyn Step>>,
    p: f64,
}

impl RandomApply {
    /// No steps yet, which are applied with probability `p`.
    pub fn new(p: f64) -> Self {
        Self { steps: Vec::new(), p }
    }

    /// The same with one more step.
    #[must_use]
    pub fn then(self, step: impl Step + 'static) -> Self {
        self.then_shared(Arc::new(step))
    }

    #[doc(hidden)]
    #[must_use]
    pub fn then_shared(mut self, step: Arc<dyn Step>) -> Self {
        self.steps.push(step);
        self
    }
}

impl Step for RandomApply {
    fn moves_pixels(&self) -> bool {
        self.steps.iter().any(|step| step.moves_pixels())
    }

    fn needs(&self, field: &Field) -> bool {
        field.kind != Kind::Mask
    }

    fn is_random(&self) -> bool {
        true
    }

    fn targets(&self, schema: &Schema) -> Result<Vec<usize>> {
        targets_of("RandomApply", &self.steps, schema)
    }

    fn check(&self) -> Result<()> {
        check_probability("RandomApply", self.p)?;
        self.steps.iter().try_for_each(|step| step.check())
    }

    fn describe(&self, fields: &mut Vec<Field>) -> Result<()> {
        targets::mark("RandomApply", fields)?;
        let mut changed = fields.to_vec();
        for step in &self.steps {
            step.describe(&mut changed)?;
            allow("RandomApply", &mut fields.clone(), &changed)?;
        }
        allow("RandomApply", fields, &changed)
    }

    fn apply(&self, fields: &[Field], values: &mut Values, rng: &mut Rng, cx: &mut Context) -> Result<()> {
        let steps = if rng.unit() < self.p { &self.steps[..] } else { &[] };
        // Each gets a stream of its own, since a step may draw from a copy of the one that it is given.
        steps.iter().try_for_each(|step| step.apply(fields, values, &mut Key::new(rng.bits()).rng(), cx))
    }
}

/// Applies one of some steps, which are all for samples or all for batches.
#[derive(Debug)]
pub struct RandomChoice<S: ?Sized> {
    steps: Vec<Arc<S>>,
    weights: Vec<f64>,
}

impl<S: ?Sized> RandomChoice<S> {
    /// Each of `steps` is drawn in proportion to its weight.
    pub fn new(steps: Vec<Arc<S>>, weights: Vec<f64>) -> Result<Self> {
        let total: f64 = weights.iter().sum();
        let are_sound = weights.len() == steps.len() && weights.iter().all(|&own| own >= 0.0) && total.is_normal();
        require(are_sound, "RandomChoice", "it needs at least one step, and in p a number from 0 up for each")?;
        Ok(Self { steps, weights })
    }

    fn draw(&self, rng: &mut Rng) -> &S {
        let mut left = rng.unit() * self.weights.iter().sum::<f64>();
        let is_reached = |weight: &f64| {
            left -= weight;
            left < 0.0
        };
        &self.steps[self.weights.iter().position(is_reached).unwrap_or(self.steps.len() - 1)]
    }
}

impl Step for RandomChoice<dyn Step> {
    fn moves_pixels(&self) -> bool {
        self.steps.iter().any(|step| step.moves_pixels())
    }

    fn needs(&self, field: &Field) -> bool {
        field.kind != Kind::Mask
    }

    fn is_random(&self) -> bool {
        true
    }

    fn targets(&self, schema: &Schema) -> Result<Vec<usize>> {
        targets_of("RandomChoice", &self.steps, schema)
    }

    fn check(&self) -> Result<()> {
        self.steps.iter().try_for_each(|step| step.check())
    }

    fn describe(&self, fields: &mut Vec<Field>) -> Result<()> {
        targets::mark("RandomChoice", fields)?;
        let before = fields.clone();
        self.steps[0].describe(fields)?;
        for step in &self.steps {
            let mut changed = before.clone();
            step.describe(&mut changed)?;
            allow("RandomChoice", &mut before.clone(), &changed)?;
            allow("RandomChoice", fields, &changed)?;
        }
        Ok(())
    }

    fn apply(&self, fields: &[Field], values: &mut Values, rng: &mut Rng, cx: &mut Context) -> Result<()> {
        self.draw(rng).apply(fields, values, rng, cx)
    }
}

impl BatchStep for RandomChoice<dyn BatchStep> {
    fn targets(&self, schema: &Schema) -> Result<Vec<usize>> {
        let mut all = self.steps.iter().map(|step| step.targets(schema)).collect::<Result<Vec<_>>>()?;
        all.dedup();
        require(all.len() == 1, "RandomChoice", "its steps must take the same fields").map(|()| all.concat())
    }

    fn apply(&self, fields: &[&Field], arrays: &mut [Array], rng: &mut Rng) -> Result<()> {
        self.draw(rng).apply(fields, arrays, rng)
    }
}
