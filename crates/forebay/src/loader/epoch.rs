//! What the jobs of one epoch share.

use std::sync::Arc;

use forebay_core::random::Key;
use forebay_core::{Field, Result, byte_len};

use super::rates::Rates;
use super::{Collate, Processes, Setup};
use crate::order::{Order, Purpose};

/// A field of up to this many bytes is read for a whole run at once. Of larger ones a run has too few.
const TINY: usize = 32 << 10;

pub struct Epoch {
    pub setup: Arc<Setup>,
    pub number: u64,
    /// What reads the samples, if the threads do not.
    pub processes: Option<Arc<Processes>>,
    pub order: Order,
    pub draws: Key,
    pub substitutes: Key,
    pub collate: Vec<Collate>,
    /// The fields that are stacked and tiny.
    pub tiny: Vec<usize>,
    /// Names the draws of batch steps.
    pub mixing: Key,
    pub rates: Option<Rates>,
}

impl Epoch {
    pub fn new(setup: Arc<Setup>, number: u64, processes: Option<Arc<Processes>>) -> Result<Arc<Self>> {
        let (options, schema) = (&setup.options, setup.dataset.schema()?);
        let collate: Vec<_> = schema.iter().map(|field| options.collation(field)).collect();
        let bytes = |field: &Field| byte_len(field.dtype?.size(), &field.fixed_shape()?).ok();
        let is_tiny = |&field: &usize| {
            processes.is_none()
                && collate[field] == Collate::Stack
                && bytes(&schema[field]).is_some_and(|bytes| bytes <= TINY)
        };
        let tiny = (0..schema.len().min(64)).filter(is_tiny).collect();
        let [draws, substitutes, mixing] =
            [Purpose::Draws, Purpose::Substitutes, Purpose::Batches].map(|purpose| purpose.key(options.seed, number));
        Ok(Arc::new(Self {
            order: setup.order(number),
            number,
            processes,
            draws,
            substitutes,
            collate,
            tiny,
            mixing,
            rates: Rates::of(&setup.dataset, options)?,
            setup,
        }))
    }
}
