//! The loader: orders samples, has threads write them straight into batches, and delivers the batches in order.

mod batch;
mod batches;
mod budget;
mod cold;
mod collate;
mod epoch;
mod epoch_iter;
mod fetcher;
mod grid;
mod growth;
mod job;
mod options;
mod padding;
mod planning;
mod processes;
mod progress;
mod rates;
mod reservation;
mod rows;
mod schedule;
mod stats;
mod sync;
#[cfg(test)]
mod tests;
mod workers;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, TryLockError};
use std::time::Duration;

pub use batch::{Batch, Column};
pub use batches::{BATCH_STRIDE, Batches, Sampler};
use budget::Budget;
use cold::{Cold, Gauge};
pub use collate::Collate;
use forebay_core::fork::{ForkSafe, ForkSafeGuard, PerProcess};
use forebay_core::storage::BlockCache;
use forebay_core::{BufferPool, Error, ErrorKind, Result, optional, parallel};
pub use options::LoaderOptions;
pub use padding::Padding;
pub use planning::Planned;
pub use processes::{Pickled, Pickler, Processes, serve};
use progress::Progress;
pub use progress::State;
use schedule::Schedule;
pub use stats::Stats;
use workers::Workers;

use crate::order::{self, Layout, Order, Permutation, Purpose, Windows};
use crate::{Dataset, Interrupt};

/// Small batches are fetched further ahead, up to this many bytes, which rides out the delays of waking threads.
const SMALL_BATCHES: usize = 6 << 20;

/// What jobs need of their loader. It holds no thread, so a job does not keep the threads alive.
struct Setup {
    dataset: Dataset,
    /// Without the weights, which have become `sums`.
    options: LoaderOptions,
    sums: Option<Arc<Vec<f64>>>,
    /// For an order by blocks.
    layout: Option<Arc<Layout>>,
    warning: Option<String>,
    threads: usize,
    /// Those that were started later, because reads were slow.
    more_threads: AtomicUsize,
    buffers: Arc<BufferPool>,
    blocks: Option<Arc<BlockCache>>,
    blocks_ahead: usize,
    /// The bytes that batches in flight may take.
    memory: Option<usize>,
    /// The bytes that they do take, if that is bounded.
    reserved: PerProcess<AtomicUsize>,
    /// The recent cost of one sample, in nanoseconds; zero until known.
    cost: AtomicU64,
    /// The bytes of the largest batch so far; zero until known.
    batch_bytes: AtomicUsize,
    cold: Cold,
    fetch_width: u64,
}

/// What a loader remembers.
struct Memory {
    progress: Progress,
    stats: Stats,
    skipped: BTreeMap<u64, Error>,
    /// The next epoch, if its first batches are already being made.
    anticipated: Option<epoch_iter::EpochIter>,
    gauge: Gauge,
}

struct Shared {
    setup: Arc<Setup>,
    memory: ForkSafe<Memory>,
    /// Held by an iterator from its choice of an epoch to its claim on it.
    choosing: PerProcess<Mutex<()>>,
    workers: PerProcess<Workers>,
}

/// Makes batches of a dataset, epoch after epoch. Its clones are the same loader.
#[derive(Clone)]
pub struct Loader(Arc<Shared>);

impl Loader {
    /// Checks the options. No thread starts before the first batch is asked for.
    pub fn new(dataset: Dataset, mut options: LoaderOptions) -> Result<Self> {
        options.check(&dataset)?;
        let by_blocks = (options.shuffle_blocks || options.shuffle_shards) && options.weights.is_none();
        let layout = by_blocks.then(|| layout_of(&dataset, options.shuffle_shards).map(Arc::new)).transpose()?;
        let (fetch_width, too_large) = budget::fetch_width(&dataset, &options, by_blocks);
        let threads = options.num_workers.unwrap_or_else(parallel::cores);
        let Budget { blocks, blocks_ahead, batches, warning } =
            Budget::new(&dataset, &options, layout.as_deref(), threads);
        let overridden = ((options.shuffle_blocks || options.shuffle_shards) && !by_blocks).then(|| {
            "weights= draws from all samples at random, so nothing is read by blocks or shards. Pass shuffle=True, or \
 leave out weights=."
                .to_owned()
        });
        let sums = options.weights.take().map(|weights| order::running_sums(weights, dataset.len())).transpose()?;
        let setup = Setup {
            threads,
            more_threads: 0.into(),
            blocks_ahead,
            buffers: Arc::default(),
            blocks: blocks.map(|bytes| Arc::new(BlockCache::new(bytes))),
            memory: batches,
            reserved: PerProcess::new(),
            layout,
            warning: overridden.or(too_large).or(warning),
            fetch_width,
            cost: 0.into(),
            batch_bytes: 0.into(),
            cold: Cold::new(dataset.lineage.remote.is_none()),
            sums,
            dataset,
            options,
        };
        let memory = Memory {
            progress: Progress::default(),
            stats: Stats::default(),
            skipped: BTreeMap::new(),
            anticipated: None,
            gauge: Gauge::default(),
        };
        Ok(Self(Arc::new(Shared {
            setup: Arc::new(setup),
            memory: ForkSafe::new(memory),
            choosing: PerProcess::new(),
            workers: PerProcess::new(),
        })))
    }

    /// What the user should hear of, if this order unpacks or fetches the data many times over.
    pub fn warning(&self) -> Option<&str> {
        self.0.setup.warning.as_deref()
    }

    /// For an order by blocks, a number that differs where the storage would give another order.
    #[doc(hidden)]
    pub fn layout(&self) -> Option<u64> {
        self.0.setup.layout.as_deref().map(Layout::digest)
    }

    /// The batches of the next epoch. Nothing changes until the first is delivered, which claims that epoch.
    pub fn iter(&self) -> Batches {
        Batches::new(self.clone(), None, true)
    }

    /// As [`iter`](Self::iter), with this rank's indices coming from `sampler`.
    pub fn iter_sampled(&self, sampler: Box<dyn Sampler>) -> Batches {
        Batches::new(self.clone(), Some(sampler), true)
    }

    /// As [`iter`](Self::iter), but it claims nothing and fetches nothing ahead.
    pub fn preview(&self, sampler: Option<Box<dyn Sampler>>) -> Batches {
        Batches::new(self.clone(), sampler, false)
    }

    /// The number of batches in the next epoch. With a sampler, pass the number of its indices.
    pub fn batch_count(&self, sampled: Option<u64>) -> u64 {
        let start = self.memory().progress.upcoming().resumes_at();
        self.batch_count_from(start, sampled)
    }

    /// The same for an epoch that begins at this position.
    #[doc(hidden)]
    pub fn batch_count_from(&self, start: u64, sampled: Option<u64>) -> u64 {
        let Setup { dataset, options, .. } = &*self.0.setup;
        match sampled {
            Some(len) => Schedule::alone(options, len, start / options.world_size as u64).batches(),
            None => Schedule::new(options, dataset.len(), start).batches(),
        }
    }

    /// Makes `epoch` the next. A restored position within it is kept.
    pub fn set_epoch(&self, epoch: u64) {
        self.memory().progress.set_epoch(epoch);
    }

    /// Where the loader is. It is the same on every rank.
    pub fn state(&self) -> State {
        self.memory().progress.state()
    }

    /// Goes on from `state`, which may come from another batch size or world size.
    pub fn restore(&self, state: State) {
        self.memory().progress.restore(state);
    }

    /// Takes over where `other` is, and which epoch it would begin next.
    #[doc(hidden)]
    pub fn follow(&self, other: &Self) {
        let progress = other.memory().progress.clone();
        self.memory().progress = progress;
    }

    /// Why each sample that was skipped is bad, by index.
    pub fn errors(&self) -> Vec<Error> {
        self.memory().skipped.values().cloned().collect()
    }

    /// Where the time has gone so far.
    pub fn stats(&self) -> Stats {
        Stats { threads: self.0.setup.all_threads(), ..self.memory().stats.clone() }
    }

    /// How many batches may be in flight.
    #[doc(hidden)]
    pub fn depth(&self) -> usize {
        self.0.setup.depth()
    }

    /// Where the memory of its batches comes from.
    #[doc(hidden)]
    pub fn buffers(&self) -> &BufferPool {
        &self.0.setup.buffers
    }

    fn memory(&self) -> ForkSafeGuard<'_, Memory> {
        self.0.memory.lock()
    }

    /// Waits until no other thread is about to claim an epoch.
    fn choose_alone(&self, interrupt: Interrupt) -> Result<MutexGuard<'_, ()>> {
        loop {
            match self.0.choosing.get().try_lock() {
                Ok(alone) => return Ok(alone),
                Err(TryLockError::Poisoned(alone)) => return Ok(alone.into_inner()),
                Err(TryLockError::WouldBlock) => interrupt().map(|()| std::thread::sleep(Duration::from_millis(1)))?,
            }
        }
    }

    fn workers(&self) -> &Workers {
        self.0.workers.get_or(|| Workers::start(&self.0.setup))
    }

    /// Records the samples that `batch` skipped, and leaves in it only those not heard of before.
    fn note_skipped(&self, batch: &mut Batch) -> Result<()> {
        let (len, skipped) = (self.0.setup.dataset.len(), &mut self.memory().skipped);
        batch.skipped.retain(|error| skipped.insert(error.index().unwrap_or(0), error.clone()).is_none());
        let budget = self.0.setup.options.error_budget.unwrap_or((len / 10).max(100).min(len.div_ceil(2)));
        match skipped.values().next() {
            Some(first) if skipped.len() as u64 > budget => Err(Error::new(
                ErrorKind::Limit,
                format!(
                    "{} of {len} samples are bad, over the budget of {budget}. Run \"forebay check\" to list them, \
                     or raise error_budget=. The first: {first}",
                    skipped.len()
                ),
            )),
            _ => Ok(()),
        }
    }
}

fn layout_of(dataset: &Dataset, is_for_shards: bool) -> Result<Layout> {
    if dataset.lineage.remote.is_some() {
        // A format may have to read to find its blocks, which must not take a round trip for each in turn.
        let (len, parts) = (u128::from(dataset.len()), 4 * parallel::REQUESTS);
        let start = |part: usize| (len * part as u128 / parts as u128) as u64;
        let look = |part| {
            (start(part)..start(part + 1))
                .step_by((len >> 16).max(1) as usize)
                .try_for_each(|index| dataset.source.block(index).map(drop))
        };
        optional(|| dataset.patiently(|| parallel::map(0..parts, look)));
    }
    Layout::of(&*dataset.source).map(|layout| if is_for_shards { layout.for_shards() } else { layout })
}

impl IntoIterator for &Loader {
    type Item = Result<Batch>;
    type IntoIter = Batches;

    fn into_iter(self) -> Batches {
        self.iter()
    }
}

impl Setup {
    fn order(&self, epoch: u64) -> Order {
        let key = |purpose: Purpose| purpose.key(self.options.seed, epoch);
        match &self.sums {
            Some(sums) => Order::Weighted(sums.clone(), key(Purpose::Weights)),
            None if let Some(layout) = &self.layout => {
                Order::Blocks(Windows::new(layout.clone(), key(Purpose::Blocks)))
            }
            None if self.options.shuffle => {
                Order::Shuffled(Permutation::new(self.dataset.len(), key(Purpose::Shuffle)))
            }
            None => Order::Stored,
        }
    }

    fn cost(&self) -> Duration {
        Duration::from_nanos(self.cost.load(Ordering::Relaxed))
    }

    fn all_threads(&self) -> usize {
        self.threads + self.more_threads.load(Ordering::Relaxed)
    }

    /// How many batches may be in flight. Until the size of one is known, one.
    fn depth(&self) -> usize {
        let bytes = self.batch_bytes.load(Ordering::Relaxed);
        if bytes == 0 || self.threads == 0 {
            return self.threads.min(1);
        }
        // Threads share a batch, run by run. With two runs for each, one late sample does not leave them idle.
        let runs = (self.cost().as_nanos() * self.options.batch_size as u128 / job::RUN.as_nanos()) as usize;
        let pieces = runs.clamp(1, self.options.batch_size).max(bytes >> 21);
        let wanted = ((2 * self.all_threads()).div_ceil(pieces) + 1).max((SMALL_BATCHES / bytes).clamp(2, 8));
        self.options
            .prefetch_factor
            .unwrap_or(wanted)
            .min(self.memory.map_or(usize::MAX, |memory| memory / bytes))
            .max(1)
    }

    fn note_size(&self, bytes: usize) {
        if self.batch_bytes.fetch_max(bytes.max(1), Ordering::Relaxed) < bytes {
            // Besides those in flight, a training loop holds one batch, and for a moment two.
            let usual = bytes.saturating_mul(self.depth().saturating_add(2));
            self.buffers.keep(self.memory.map_or(usual, |memory| memory.clamp(bytes, usual)));
        }
    }
}
