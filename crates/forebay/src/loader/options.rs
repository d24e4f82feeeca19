//! What a user can say about how to load.

use std::sync::Arc;

use forebay_core::{BatchStep, Error, Field, Kind, Result};

use super::Collate;
use crate::Dataset;

/// The options of a [`Loader`](super::Loader).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LoaderOptions {
    /// The samples in one batch of this rank.
    pub batch_size: usize,
    /// Whether each epoch is a uniform permutation of all samples.
    pub shuffle: bool,
    /// Whether storage blocks are shuffled instead, and samples within a window of them. It overrides `shuffle`.
    pub shuffle_blocks: bool,
    /// As `shuffle_blocks`, which it overrides, but each rank gets stretches of the storage to itself.
    pub shuffle_shards: bool,
    /// Decides every order and random draw.
    pub seed: u64,
    /// Whether a last step that is not full is left out.
    pub drop_last: bool,
    /// The threads. With 0, the caller's own does the work.
    pub num_workers: Option<usize>,
    /// The batches that are fetched ahead, over all threads.
    pub prefetch_factor: Option<usize>,
    /// The bytes that batches in flight and cached blocks may take. One batch is always allowed.
    pub memory: Option<usize>,
    /// The fields that are not simply stacked.
    pub collate: Vec<(String, Collate)>,
    /// How all other fields are joined.
    pub collate_others: Collate,
    /// What is done to each batch once it is joined.
    pub batch_steps: Vec<Arc<dyn BatchStep>>,
    /// A weight for each sample, to draw by with replacement.
    pub weights: Option<Vec<f64>>,
    /// This process's number among `world_size`.
    pub rank: usize,
    /// The number of processes that share each step.
    pub world_size: usize,
    /// Whether samples are repeated where the last step has fewer than there are ranks.
    pub even: bool,
    /// Whether a bad sample is replaced by another.
    pub skip_errors: bool,
    /// The most bad samples that are skipped. By default a tenth of all or 100, whichever is more, and at most half.
    pub error_budget: Option<u64>,
    /// Whether a sampler will decide the order, which is then taken to be random.
    #[doc(hidden)]
    pub is_sampled: bool,
    /// What to do about a bad sample.
    pub(crate) advice: &'static str,
}

impl LoaderOptions {
    /// Batches in stored order, on one rank.
    pub fn new(batch_size: usize) -> Self {
        Self {
            batch_size,
            shuffle: false,
            shuffle_blocks: false,
            shuffle_shards: false,
            seed: 0,
            drop_last: false,
            num_workers: None,
            prefetch_factor: None,
            memory: None,
            collate: Vec::new(),
            collate_others: Collate::Stack,
            batch_steps: Vec::new(),
            weights: None,
            rank: 0,
            world_size: 1,
            even: true,
            skip_errors: false,
            error_budget: None,
            is_sampled: false,
            advice: "Run \"forebay check\" to list bad files, or pass on_error=\"skip\".",
        }
    }

    /// Whether neighbouring positions are taken to have samples that lie far apart, unless blocks decide the order.
    pub(super) fn is_random(&self) -> bool {
        self.shuffle || self.weights.is_some() || self.is_sampled
    }

    /// How `field` is joined.
    pub(super) fn collation(&self, field: &Field) -> Collate {
        let usual = if field.is_per_object { Collate::List } else { self.collate_others };
        self.collate.iter().find(|(name, _)| *name == field.name).map_or(usual, |(_, how)| *how)
    }

    pub(super) fn check(&self, dataset: &Dataset) -> Result<()> {
        let require = |holds: bool, complaint: &str| if holds { Ok(()) } else { Err(Error::usage(complaint)) };
        require(self.batch_size > 0, "batch_size must be at least 1.")?;
        require(self.rank < self.world_size, "rank must be from 0 to world_size - 1.")?;
        require(self.batch_size.checked_mul(self.world_size).is_some(), "batch_size is too large.")?;
        require(self.prefetch_factor != Some(0), "prefetch_factor must be at least 1.")?;
        require(self.num_workers.is_none_or(|threads| threads <= 4096), "num_workers must be at most 4096.")?;
        for step in &self.batch_steps {
            let schema = dataset.schema()?;
            let are_stacked =
                step.targets(schema)?.iter().all(|&field| self.collation(&schema[field]) != Collate::List);
            require(
                are_stacked,
                "batch_steps= needs the images and labels stacked. Leave out collate= and collate_fn=.",
            )?;
        }
        for (name, collate) in &self.collate {
            let schema = dataset.schema()?;
            let field = &schema[schema.position(name)?];
            if let Some(padding) = collate.padding() {
                require(padding.multiple > 0, "the multiple to pad to must be at least 1.")?;
                field.dtype.map(|dtype| padding.filler(dtype, name)).transpose()?;
                require(
                    !field.shape.is_empty() || field.kind == Kind::Object,
                    &format!("{field} has no axis to pad. Leave it out of collate=."),
                )?;
                let length = format!("{name}_length");
                require(
                    schema.position(&length).is_err(),
                    &format!("padding adds {length:?}, which exists. Drop it with select()."),
                )?;
            }
        }
        dataset.check_batches(|field| {
            let how = self.collate.iter().find(|(name, _)| name == field).map_or(self.collate_others, |(_, how)| *how);
            (self.batch_size > 1 && how != Collate::List).then_some(how.padding().is_some())
        })
    }
}
