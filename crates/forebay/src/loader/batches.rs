//! One epoch's batches: keeps jobs in flight, and delivers their results in order.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use forebay_core::{Context, Error, Result, fork};

use super::growth::{SLOW, STRETCH, Usage};
use super::job::{Epoch, Job};
use super::schedule::Schedule;
use super::{Batch, Loader, State};
use crate::dataset::Interrupt;

/// How often a waiting caller looks for an interrupt.
const PATIENCE: Duration = Duration::from_millis(50);
/// A caller that is back within this time is not training, and had better lend a hand.
const EAGER: Duration = Duration::from_millis(1);

/// One rank's indices for one epoch, in the order to load them.
pub trait Sampler: Send {
    /// The next `count` indices, or fewer at the end. Negative ones count from the end of the dataset.
    fn take(&mut self, count: usize) -> Result<Vec<i64>>;
}

/// A batch that is on its way.
struct Pending {
    /// What a sampler failed with is delivered in its turn.
    job: Result<Arc<Job>>,
    positions: (u64, usize),
    /// The state once it is delivered.
    after: State,
}

/// An epoch that has begun.
pub(super) struct Run {
    epoch: Arc<Epoch>,
    /// The epoch and position that it began at.
    start: (u64, u64),
    schedule: Schedule,
    /// The steps that have been made into jobs, and the state after the last of them.
    planned: (u64, State),
    /// A sampler's indices for the next step. Reading ahead shows which batch is the last.
    ahead: Result<Vec<u64>>,
    pending: VecDeque<Pending>,
    /// Set by the first delivery.
    claim: Option<u64>,
    cx: Context,
    /// Since when the caller has had to wait for every batch.
    usage: Option<Usage>,
    generation: u64,
}

/// The batches of one epoch. Dropping it cancels the work in flight.
///
/// After an error it goes on with the next batch.
pub struct Batches {
    loader: Loader,
    sampler: Option<Box<dyn Sampler>>,
    /// False for a preview.
    claims: bool,
    run: Option<Run>,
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
        Self { loader, sampler, claims, run: None, is_over: false, left: None, long_absences: 2, owed: None }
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
        let next = self.run.as_ref().filter(|run| run.claim.is_some()).and_then(|run| run.pending.front());
        let is_ready = next.is_some_and(|pending| pending.job.as_ref().is_ok_and(|job| job.is_finished()));
        if !is_ready {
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
        let run = match &mut self.run {
            // Until it has claimed its epoch, an iterator follows the loader.
            Some(run)
                if run.claim.is_some() || sampler.is_some() || run.start == loader.memory().progress.upcoming() =>
            {
                run
            }
            run if self.claims && sampler.is_none() => run.insert(Run::upcoming(loader)?),
            run => run.insert(Run::begin(loader, sampler.as_deref_mut())?),
        };
        run.notice_fork(loader);
        // What was slow to read in one epoch may be in the page cache for the next.
        let cost = Duration::from_nanos(setup.cost.load(Ordering::Relaxed));
        if run.claim.is_none() || cost < SLOW / 2 {
            workers.shrink(setup);
        }
        let works = workers.caller_works(self.long_absences < 2, setup);
        run.plan(loader, sampler.as_deref_mut(), if self.claims { setup.depth().max(1) } else { 1 });

        let result = match run.pending.front().map(|pending| pending.job.clone()) {
            Some(Ok(job)) => Some(run.wait(loader, &job, works, interrupt)?),
            Some(Err(error)) => Some(Err(error)),
            None => None,
        };
        let after = run.pending.pop_front().map_or_else(|| run.last_state(sampler.is_some()), |pending| pending.after);
        let mut batch = result.transpose()?;
        if let Some(batch) = &mut batch {
            setup.note_size(batch.bytes());
            loader.note_skipped(batch)?;
        }
        if self.claims {
            self.owed = Some((*run.claim.get_or_insert_with(|| loader.memory().progress.claim(after.epoch)), after));
            // A sampler's next epoch is not known yet, and a caller may change its callables or arrays before it.
            let lineage = &setup.dataset.lineage;
            let is_foreseeable = sampler.is_none() && !lineage.has_callable && !lineage.is_borrowed;
            run.plan(loader, sampler, setup.depth());
            let room = setup.depth().saturating_sub(run.pending.len());
            if is_foreseeable && room > 0 && self.long_absences > 2 {
                let mut next = Run::upcoming(loader)?;
                next.plan(loader, None, room);
                loader.memory().anticipated = Some(next);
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

type Indices<'a> = Option<&'a mut Box<dyn Sampler>>;

fn sample(loader: &Loader, sampler: &mut Box<dyn Sampler>) -> Result<Vec<u64>> {
    let (dataset, options) = (&loader.0.setup.dataset, &loader.0.setup.options);
    let indices = sampler.take(options.batch_size)?;
    let kept = if options.drop_last && indices.len() < options.batch_size { &[] } else { &indices[..] };
    kept.iter().map(|&index| dataset.checked(index.into())).collect()
}

impl Run {
    /// The epoch that comes next, with the batches of it that were begun beforehand.
    fn upcoming(loader: &Loader) -> Result<Self> {
        let anticipated = loader.memory().anticipated.take();
        let start = loader.memory().progress.upcoming();
        let fitting = anticipated.filter(|run| run.start == start && run.generation == fork::generation());
        fitting.map_or_else(|| Self::begin(loader, None), Ok)
    }

    fn begin(loader: &Loader, sampler: Indices) -> Result<Self> {
        let (setup, start @ (epoch, position)) = (&loader.0.setup, loader.memory().progress.upcoming());
        let shared = Arc::new(Epoch::new(setup.clone(), epoch)?);
        let mut ahead = Ok(Vec::new());
        if let Some(sampler) = sampler.filter(|_| position != u64::MAX) {
            let mut replayed = position / setup.options.world_size as u64;
            while replayed > 0
                && let count @ 1.. = sampler.take(replayed.min(1 << 16) as usize)?.len()
            {
                replayed = replayed.saturating_sub(count as u64);
            }
            ahead = sample(loader, sampler);
        }
        let position = if position == u64::MAX { loader.state().position } else { position };
        Ok(Self {
            epoch: shared,
            start,
            schedule: Schedule::new(&setup.options, setup.dataset.len(), start.1),
            planned: (0, State { epoch, position, finished: false }),
            ahead,
            pending: VecDeque::new(),
            claim: None,
            cx: loader.workers().context(setup),
            usage: None,
            generation: fork::generation(),
        })
    }

    fn last_state(&self, is_sampled: bool) -> State {
        let position = if is_sampled { self.planned.1.position } else { self.schedule.after(u64::MAX).0 };
        State { position, finished: true, ..self.planned.1 }
    }

    /// Starts jobs until `depth` are in flight or the epoch has no more.
    fn plan(&mut self, loader: &Loader, mut sampler: Indices, depth: usize) {
        let (options, (steps, state)) = (&loader.0.setup.options, &mut self.planned);
        while self.pending.len() < depth {
            let (positions, indices) = match &mut sampler {
                None if *steps == self.schedule.batches() => return,
                None => {
                    let positions = self.schedule.positions(*steps);
                    (state.position, state.finished) = self.schedule.after(*steps + 1);
                    ((positions.start, (positions.end - positions.start) as usize), Ok(None))
                }
                Some(_) if self.ahead.as_ref().is_ok_and(Vec::is_empty) => return,
                Some(sampler) => {
                    let next = if self.ahead.is_ok() { sample(loader, sampler) } else { Ok(Vec::new()) };
                    let indices = std::mem::replace(&mut self.ahead, next);
                    let rows = indices.as_ref().map_or(0, Vec::len);
                    let first = state.position + (options.rank * rows) as u64;
                    state.position += (options.world_size * rows) as u64;
                    state.finished = self.ahead.as_ref().is_ok_and(Vec::is_empty);
                    ((first, rows), indices.map(Some))
                }
            };
            *steps += 1;
            let job = indices.map(|indices| Job::new(self.epoch.clone(), positions.0, positions.1, indices));
            job.iter().for_each(|job| loader.workers().submit(job));
            self.pending.push_back(Pending { job, positions, after: *state });
        }
    }

    /// The outer error is the interrupt's, and the inner one the batch's.
    fn wait(
        &mut self,
        loader: &Loader,
        job: &Job,
        mut works: bool,
        interrupt: Interrupt,
    ) -> Result<Result<Batch>, Error> {
        let (setup, workers, mut asked) = (&*loader.0.setup, loader.workers(), Instant::now());
        // Only slow samples can be waiting for storage, and idle cores mean nothing while batches are ready in time.
        let cost = Duration::from_nanos(setup.cost.load(Ordering::Relaxed));
        let is_hungry = workers.may_grow(setup) && !job.is_finished() && (cost.is_zero() || cost >= SLOW);
        self.usage = is_hungry.then(|| self.usage.take().unwrap_or_else(Usage::now));
        // Callables take turns at the GIL, so one busy core is all that they can show.
        let cores = if setup.dataset.lineage.has_callable { 1 } else { setup.threads };
        loop {
            let mut jobs = self.pending.iter().flat_map(|pending| &pending.job);
            let worked = works && !job.is_finished() && jobs.any(|job| job.work(&mut self.cx));
            let result = if worked { None } else { job.wait(STRETCH) };
            if let Some(usage) = &mut self.usage
                && usage.was_idle(cores)
                && workers.may_grow(setup)
                && self.pending.iter().flat_map(|pending| &pending.job).any(|job| job.has_work())
            {
                workers.grow(setup);
                works = false;
            }
            if let Some(result) = result {
                return Ok(result);
            }
            if asked.elapsed() >= PATIENCE {
                interrupt()?;
                asked = Instant::now();
            }
        }
    }

    /// In a forked child, the threads that had the jobs are gone and may have held their locks. So they start anew.
    fn notice_fork(&mut self, loader: &Loader) {
        if self.generation == fork::generation() {
            return;
        }
        self.generation = fork::generation();
        std::mem::forget(std::mem::replace(&mut self.cx, loader.workers().context(&loader.0.setup)));
        for Pending { job, positions, .. } in &mut self.pending {
            let Ok(job) = job else { continue };
            let new = Job::new(self.epoch.clone(), positions.0, positions.1, job.indices().cloned());
            loader.workers().submit(&new);
            std::mem::forget(std::mem::replace(job, new));
        }
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        if self.generation == fork::generation() {
            self.pending.iter().flat_map(|pending| &pending.job).for_each(|job| job.cancel());
        } else {
            std::mem::forget((std::mem::take(&mut self.pending), std::mem::take(&mut self.cx)));
        }
    }
}
