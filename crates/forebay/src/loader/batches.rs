//! The iterator over one epoch's batches: claims the epoch, and counts what is delivered.

use std::sync::Arc;
use std::time::{Duration, Instant};

use forebay_core::{Result, storage};

use super::epoch_iter::EpochIter;
use super::growth::SLOW;
use super::{Batch, Loader, Processes, State};
use crate::dataset::Interrupt;

/// A caller that is back within this time is not training, and had better lend a hand.
const EAGER: Duration = Duration::from_millis(1);

/// So many threads would idle through the end of an epoch, unless the next one began meanwhile.
const MANY: usize = 16;

/// The positions that each batch of a batch sampler takes up. Its batches may differ in size between ranks, and a
/// state must not.
pub const BATCH_STRIDE: u64 = 1 << 24;

/// One rank's indices for one epoch, in the order to load them.
pub trait Sampler: Send {
    /// The next `count` indices, or fewer at the end. Negative ones count from the end of the dataset.
    fn take(&mut self, count: usize) -> Result<Vec<i64>>;

    /// Whether `take` gives one whole batch, whatever the count.
    fn is_batched(&self) -> bool {
        false
    }
}

/// The batches of one epoch. Dropping it cancels the work in flight.
///
/// After an error it goes on with the next batch.
pub struct Batches {
    loader: Loader,
    sampler: Option<Box<dyn Sampler>>,
    processes: Option<Arc<Processes>>,
    /// False for a preview.
    claims: bool,
    run: Option<EpochIter>,
    is_over: bool,
    /// When the caller last left with a batch.
    left: Option<Instant>,
    /// How many of its last absences were long, from 0 to 4.
    long_absences: u8,
    /// The claim, and the state after a batch that is taken and not yet counted.
    owed: Option<(u64, State)>,
}

impl Batches {
    pub(super) fn new(loader: Loader, sampler: Option<Box<dyn Sampler>>, claims: bool) -> Self {
        Self {
            loader,
            sampler,
            processes: None,
            claims,
            run: None,
            is_over: false,
            left: None,
            long_absences: 2,
            owed: None,
        }
    }

    /// Has `processes` read the samples.
    #[doc(hidden)]
    #[must_use]
    pub fn by(mut self, processes: Arc<Processes>) -> Self {
        self.loader.buffers().share();
        self.processes = Some(processes);
        self
    }

    /// The next batch. If `interrupt` fails meanwhile, that error is returned and the batch stays next.
    #[doc(hidden)]
    pub fn next_until(&mut self, interrupt: Interrupt) -> Result<Option<Batch>> {
        let batch = self.take(interrupt);
        self.settle();
        batch
    }

    /// The next batch of an epoch that is under way, if it is ready. The loader's state counts it only after
    /// [`settle`](Self::settle), so the caller can prepare it while the one before is in use.
    #[doc(hidden)]
    pub fn next_early(&mut self) -> Result<Option<Batch>> {
        if !self.run.as_ref().is_some_and(|run| run.claim.is_some() && run.is_ready()) {
            return Ok(None);
        }
        // Coming back for this one at once does not show that the caller is quick.
        let absences = self.long_absences;
        let batch = self.take(&|| Ok(()));
        self.long_absences = self.long_absences.max(absences);
        batch
    }

    /// Counts the last batch as delivered.
    #[doc(hidden)]
    pub fn settle(&mut self) {
        if let Some((claim, after)) = self.owed.take() {
            self.loader.memory().progress.advance(claim, after);
        }
    }

    fn take(&mut self, interrupt: Interrupt) -> Result<Option<Batch>> {
        if self.is_over {
            return Ok(None);
        }
        let arrived = Instant::now();
        let away = self.left.take().map(|left| arrived - left);
        if let Some(away) = away {
            self.long_absences =
                if away > EAGER { (self.long_absences + 1).min(4) } else { self.long_absences.saturating_sub(1) };
        }
        storage::listen();
        let batch = self.deliver(interrupt)?;

        let (left, stats) = (Instant::now(), &mut self.loader.memory().stats);
        self.left = Some(left);
        if self.claims {
            stats.away += away.unwrap_or_default();
            stats.waited += left - arrived;
            if let Some(batch) = &batch {
                (stats.batches, stats.samples) = (stats.batches + 1, stats.samples + batch.len() as u64);
                stats.stages.iter_mut().zip(batch.times).for_each(|(sum, time)| *sum += time);
            }
        }
        Ok(batch)
    }

    fn deliver(&mut self, interrupt: Interrupt) -> Result<Option<Batch>> {
        let (loader, mut sampler) = (&self.loader, self.sampler.as_mut());
        let (setup, workers) = (&loader.0.setup, loader.workers());
        let is_unclaimed = self.claims && self.run.as_ref().is_none_or(|run| run.claim.is_none());
        let _alone = is_unclaimed.then(|| loader.choose_alone(interrupt)).transpose()?;
        let run = match &mut self.run {
            // Until it has claimed its epoch, an iterator follows the loader.
            Some(run)
                if run.claim.is_some() || sampler.is_some() || run.start == loader.memory().progress.upcoming() =>
            {
                run
            }
            run if self.claims && sampler.is_none() => run.insert(EpochIter::upcoming(loader, self.processes.clone())?),
            run => run.insert(EpochIter::begin(loader, sampler.as_deref_mut(), self.processes.clone())?),
        };
        run.notice_fork(loader);
        // What was slow to read in one epoch may be in the page cache for the next.
        if run.claim.is_none() || setup.cost() < SLOW / 2 {
            workers.shrink(setup);
        }
        let works = workers.caller_works(self.long_absences < 2, setup);
        run.fetch_ahead(self.claims && sampler.is_none());
        run.plan(loader, sampler.as_deref_mut(), if self.claims { setup.depth().max(1) } else { 1 });

        let (mut batch, after) = run.next(loader, (works, sampler.is_some()), interrupt)?;
        if let Some(batch) = &mut batch {
            setup.note_size(batch.bytes());
            loader.note_skipped(batch)?;
        }
        if self.claims {
            self.owed = Some((*run.claim.get_or_insert_with(|| loader.memory().progress.claim(after.epoch)), after));
            // A sampler's next epoch is not known yet, and a caller may change its callables or arrays before it.
            let lineage = &setup.dataset.lineage;
            let is_foreseeable = sampler.is_none() && lineage.callables == 0 && !lineage.is_borrowed;
            // What is fetched for an epoch that never comes may have to be paid for.
            let is_foreseeable = is_foreseeable && lineage.remote.is_none();
            run.plan(loader, sampler, setup.depth());
            let room = setup.depth().saturating_sub(run.in_flight());
            if is_foreseeable && room > 0 && (self.long_absences > 2 || setup.all_threads() >= MANY) {
                let mut next = EpochIter::upcoming(loader, None)?;
                next.plan(loader, None, room);
                let earlier = loader.memory().anticipated.replace(next);
                drop(earlier);
            }
        }
        if batch.is_none() {
            (self.is_over, self.run) = (true, None);
        }
        Ok(batch)
    }
}

impl Iterator for Batches {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Self::Item> {
        let batch = self.next_until(&|| Ok(()));
        // An epoch that cannot even begin would fail the same way for ever.
        self.is_over |= self.run.is_none();
        batch.transpose()
    }
}

impl Drop for Batches {
    fn drop(&mut self) {
        if self.run.take().is_some()
            && let Some(workers) = self.loader.0.workers.peek()
        {
            workers.sweep();
        }
    }
}
