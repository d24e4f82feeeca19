//! `Loader`, and the iterator over its batches.

use std::sync::{Mutex, TryLockError};

use forebay::{Collate, LoaderOptions, State};
use forebay_core::fork::{PerProcess, lock};
use forebay_core::limits;
use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyIterator};

use crate::dataset::Dataset;
use crate::errors::{OrRaise, carried, exception, interrupt, warn};
use crate::processes::Processes;
use crate::steps::Step;
use crate::values::column_to_python;

/// The arguments of `forebay.DataLoader`, in plain form.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Arguments<'py> {
    batch_size: usize,
    shuffle: bool,
    shuffle_blocks: bool,
    shuffle_shards: bool,
    is_sampled: bool,
    seed: u64,
    drop_last: bool,
    num_workers: Option<usize>,
    prefetch_factor: Option<usize>,
    memory: Option<usize>,
    /// The value, the multiple, and the side.
    padded: std::collections::BTreeMap<String, (f64, usize, String)>,
    listed: Vec<String>,
    all_listed: bool,
    weights: Option<PyReadonlyArray1<'py, f64>>,
    rank: usize,
    world_size: usize,
    even: bool,
    skip_errors: bool,
    error_budget: Option<u64>,
}

#[pyclass(frozen, module = "forebay._native")]
pub struct Loader(forebay::Loader);

/// Gives indices, or, if the flag is set, lists of them.
struct Sampler(Py<PyIterator>, bool);

impl forebay::Sampler for Sampler {
    fn take(&mut self, count: usize) -> forebay::Result<Vec<i64>> {
        Python::attach(|py| {
            let mut items = self.0.bind(py).clone();
            let indices = match self.1 {
                true => items.next().map_or(Ok(Vec::new()), |batch| batch?.extract()),
                false => items.take(count).map(|index| index?.extract::<i64>()).collect(),
            };
            indices.map_err(|raised| carried(py, raised))
        })
    }

    fn is_batched(&self) -> bool {
        self.1
    }
}

type Position = (u64, u64, bool);

fn position(State { epoch, position, finished }: State) -> Position {
    (epoch, position, finished)
}

fn state((epoch, position, finished): Position) -> State {
    State { epoch, position, finished }
}

/// For each batch: the position of its first sample, its indices, and the state after it.
#[pyclass(module = "forebay._native")]
pub struct Plan(Box<dyn Iterator<Item = forebay::Planned> + Send + Sync>);

#[pymethods]
impl Plan {
    fn __iter__(this: PyRef<'_, Self>) -> PyRef<'_, Self> {
        this
    }

    fn __next__(&mut self) -> Option<(u64, Vec<u64>, Position)> {
        self.0.next().map(|batch| (batch.position, batch.indices, position(batch.after)))
    }
}

#[pymethods]
impl Loader {
    #[new]
    fn new(
        py: Python<'_>,
        dataset: &Dataset,
        given: Arguments<'_>,
        batch_steps: Vec<PyRef<'_, Step>>,
    ) -> PyResult<Self> {
        let mut options = LoaderOptions::new(given.batch_size);
        (options.shuffle, options.seed, options.drop_last) = (given.shuffle, given.seed, given.drop_last);
        (options.num_workers, options.prefetch_factor, options.memory) =
            (given.num_workers, given.prefetch_factor, given.memory);
        (options.rank, options.world_size, options.even) = (given.rank, given.world_size, given.even);
        (options.skip_errors, options.error_budget) = (given.skip_errors, given.error_budget);
        (options.shuffle_blocks, options.is_sampled) = (given.shuffle_blocks, given.is_sampled);
        options.shuffle_shards = given.shuffle_shards;
        options.weights = given
            .weights
            .map(|weights| limits::collect(weights.as_array().iter().map(|&weight| Ok(weight))))
            .transpose()
            .or_raise(py)?;
        options.collate.extend(given.padded.into_iter().map(|(name, (value, multiple, side))| {
            (name, Collate::PadWith(forebay::Padding { value, multiple, is_left: side == "left" }))
        }));
        options.collate.extend(given.listed.into_iter().map(|name| (name, Collate::List)));
        options.collate_others = if given.all_listed { Collate::List } else { Collate::Stack };
        options.batch_steps =
            batch_steps.iter().map(|step| step.for_batches()).collect::<Result<_, _>>().or_raise(py)?;
        let loader = py.detach(|| forebay::Loader::new(dataset.0.clone(), options)).or_raise(py)?;
        warn(py, loader.warning())?;
        Ok(Self(loader))
    }

    fn layout(&self) -> Option<u64> {
        self.0.layout()
    }

    fn batches(&self, sampler: Option<(Py<PyIterator>, bool)>, preview: bool, by: Option<&Processes>) -> Batches {
        let mut batches = match sampler.map(|(items, is_batched)| Box::new(Sampler(items, is_batched)) as _) {
            sampler if preview => self.0.preview(sampler),
            Some(sampler) => self.0.iter_sampled(sampler),
            None => self.0.iter(),
        };
        if let Some(processes) = by {
            batches = batches.by(processes.0.clone());
        }
        Batches { batches: Mutex::new(batches), is_abandoned: PerProcess::new() }
    }

    fn batch_at<'py>(
        &self,
        py: Python<'py>,
        epoch: u64,
        position: u64,
        indices: Vec<i64>,
    ) -> PyResult<Option<Bound<'py, PyDict>>> {
        fields(py, py.detach(|| self.0.batch_at(epoch, position, &indices)))
    }

    fn plan(&self, start: Position) -> (Plan, u64) {
        let (batches, end) = self.0.plan(state(start));
        (Plan(Box::new(batches)), end)
    }

    fn seeds(&self, epoch: u64, position: u64, count: u64) -> Vec<u64> {
        self.0.seeds(epoch, position, count)
    }

    fn upcoming(&self) -> Position {
        position(self.0.upcoming())
    }

    fn claim(&self, epoch: u64) -> u64 {
        self.0.claim(epoch)
    }

    fn advance(&self, claim: u64, to: Position) {
        self.0.advance(claim, state(to));
    }

    fn batch_count(&self, sampled: Option<u64>, whole: bool) -> u64 {
        if whole { self.0.batch_count_from(0, sampled) } else { self.0.batch_count(sampled) }
    }

    fn follow(&self, other: &Self) {
        self.0.follow(&other.0);
    }

    fn depth(&self) -> usize {
        self.0.depth()
    }

    fn lend(&self, memory: &Bound<'_, PyArray1<u8>>) -> PyResult<()> {
        crate::arrays::lend(memory, self.0.buffers())
    }

    fn set_epoch(&self, epoch: u64) {
        self.0.set_epoch(epoch);
    }

    fn state(&self) -> Position {
        position(self.0.state())
    }

    fn restore(&self, to: Position) {
        self.0.restore(state(to));
    }

    fn errors<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        self.0.errors().iter().map(|error| exception(py, error, true)).collect()
    }

    fn stats<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (stats, report, stages) = (self.0.stats(), PyDict::new(py), PyDict::new(py));
        stats.stages().try_for_each(|(stage, time)| stages.set_item(stage.name(), time.as_secs_f64()))?;
        report.set_item("batches", stats.batches)?;
        report.set_item("samples", stats.samples)?;
        report.set_item("threads", stats.threads)?;
        report.set_item("waited_seconds", stats.waited.as_secs_f64())?;
        report.set_item("waited_fraction", stats.waiting_share())?;
        report.set_item("stage_seconds", stages)?;
        report.set_item("bottleneck", stats.bottleneck().map(|stage| stage.name()))?;
        report.set_item("advice", stats.advice())?;
        Ok(report)
    }
}

#[pyclass(frozen, module = "forebay._native")]
pub struct Batches {
    batches: Mutex<forebay::Batches>,
    /// Whether a thread of the parent was in the middle of a batch when this process was forked.
    is_abandoned: PerProcess<bool>,
}

impl Batches {
    /// Lends `work` the iterator, without the GIL.
    fn with<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut forebay::Batches) -> forebay::Result<T> + Send,
    ) -> forebay::Result<T> {
        // Under the GIL, no thread of this process can have taken the lock before this is known.
        if *self.is_abandoned.get_or(|| matches!(self.batches.try_lock(), Err(TryLockError::WouldBlock))) {
            return Err(forebay::Error::usage(
                "another thread was using this iterator when the process was forked. Iterate over the loader anew.",
            ));
        }
        py.detach(|| work(&mut lock(&self.batches)))
    }
}

fn fields(py: Python<'_>, batch: forebay::Result<Option<forebay::Batch>>) -> PyResult<Option<Bound<'_, PyDict>>> {
    let Some(batch) = batch.or_raise(py)? else { return Ok(None) };
    warn(py, &batch.warnings)?;
    warn(py, batch.skipped.iter().map(|error| format!("Skipped {error}")))?;
    let fields = PyDict::new(py);
    batch.columns.into_iter().try_for_each(|(name, column)| fields.set_item(name, column_to_python(py, column)?))?;
    Ok(Some(fields))
}

#[pymethods]
impl Batches {
    /// The next batch, or `None` at the end.
    fn next<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyDict>>> {
        fields(py, self.with(py, |batches| batches.next_until(&interrupt)))
    }

    /// The next batch if it is ready, which counts as delivered after `settle`.
    fn next_early<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyDict>>> {
        fields(py, self.with(py, forebay::Batches::next_early))
    }

    fn settle(&self, py: Python<'_>) -> PyResult<()> {
        let settle = |batches: &mut forebay::Batches| {
            batches.settle();
            Ok(())
        };
        self.with(py, settle).or_raise(py)
    }
}
