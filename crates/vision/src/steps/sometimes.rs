//! Steps that are applied only now and then.

use std::sync::Arc;

use forebay_core::random::{Key, Rng};
use forebay_core::{Context, Field, Result, Schema, Step, Values};

use super::{check_probability, require};
use crate::targets;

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

    fn is_random(&self) -> bool {
        true
    }

    fn targets(&self, schema: &Schema) -> Result<Vec<usize>> {
        targets::default_fields("RandomApply", schema, self.moves_pixels())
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
            let form = |field: &Field| (field.dtype, field.channels_first, field.shape.len());
            let keeps_form = fields.iter().map(form).eq(changed.iter().map(form));
            require(keeps_form, "RandomApply", "its steps must keep the type and the axes; put ToTensor after it")?;
        }
        let axes = fields.iter_mut().zip(changed).flat_map(|(field, other)| field.shape.iter_mut().zip(other.shape));
        axes.for_each(|(axis, other)| *axis = axis.filter(|_| *axis == other));
        Ok(())
    }

    fn apply(&self, fields: &[Field], values: &mut Values, rng: &mut Rng, cx: &mut Context) -> Result<()> {
        let steps = if rng.unit() < self.p { &self.steps[..] } else { &[] };
        // Each gets a stream of its own, since a step may draw from a copy of the one that it is given.
        steps.iter().try_for_each(|step| step.apply(fields, values, &mut Key::new(rng.bits()).rng(), cx))
    }
}
