//! An epoch that has begun: keeps its jobs in flight, and waits for them in order.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use forebay_core::{Context, Result, fork};

use super::epoch::Epoch;
use super::fetcher::Fetcher;
use super::growth::{SLOW, STRETCH, Usage};
use super::job::Job;
use super::schedule::Schedule;
use super::{BATCH_STRIDE, Batch, Loader, Processes, Sampler, State};
use crate::dataset::Interrupt;

/// How often a waiting caller looks for an interrupt.
const PATIENCE: Duration = Duration::from_millis(50);
/// How often a batch is made anew because a file changed under it.
const RETRIES: usize = 8;

/// The time that it takes a fetcher to get ahead.
const STARTING: Duration = Duration::from_secs(1);

pub type Indices<'a> = Option<&'a mut Box<dyn Sampler>>;

/// A batch that is on its way.
struct Pending {
    /// What a sampler failed with is delivered in its turn.
    job: Result<Arc<Job>>,
    /// The state once it is delivered.
    after: State,
}

pub struct EpochIter {
    epoch: Arc<Epoch>,
    /// Where it began.
    pub start: State,
    schedule: Schedule,
    /// The steps that have been made into jobs, and the state after the last of them.
    planned: (u64, State),
    /// A sampler's indices for the next step. Reading ahead shows which batch is the last.
    ahead: Result<Vec<u64>>,
    pending: VecDeque<Pending>,
    /// Set by the first delivery.
    pub claim: Option<u64>,
    cx: Context,
    /// Since when the caller has had to wait for every batch.
    usage: Option<Usage>,
    generation: u64,
    /// For remote samples; and whether it follows the schedule by itself.
    fetcher: Option<(Fetcher, bool)>,
}

fn sample(loader: &Loader, sampler: &mut Box<dyn Sampler>) -> Result<Vec<u64>> {
    let (dataset, options) = (&loader.0.setup.dataset, &loader.0.setup.options);
    let indices = sampler.take(options.batch_size)?;
    let kept = if options.drop_last && indices.len() < options.batch_size { &[] } else { &indices[..] };
    kept.iter().map(|&index| dataset.checked(index.into())).collect()
}

/// The positions that a batch of `rows` takes up.
fn stride(sampler: &dyn Sampler, rows: usize) -> u64 {
    if sampler.is_batched() { BATCH_STRIDE } else { rows as u64 }
}

impl EpochIter {
    /// The epoch that comes next, with the batches of it that were begun beforehand.
    pub fn upcoming(loader: &Loader, processes: Option<Arc<Processes>>) -> Result<Self> {
        let anticipated = loader.memory().anticipated.take();
        let start = loader.memory().progress.upcoming();
        let fitting = anticipated.filter(|run| run.start == start && run.generation == fork::generation());
        fitting.map_or_else(|| Self::begin(loader, None, processes), Ok)
    }

    pub fn begin(loader: &Loader, sampler: Indices, processes: Option<Arc<Processes>>) -> Result<Self> {
        let (setup, start) = (&loader.0.setup, loader.memory().progress.upcoming());
        let shared = Epoch::new(setup.clone(), start.epoch, processes)?;
        let mut ahead = Ok(Vec::new());
        if let Some(sampler) = sampler.filter(|_| !start.finished) {
            let mut replayed = start.position / setup.options.world_size as u64;
            while replayed > 0
                && let count @ 1.. = sampler.take(replayed.min(1 << 16) as usize)?.len()
            {
                replayed = replayed.saturating_sub(stride(&**sampler, count));
            }
            ahead = sample(loader, sampler);
        }
        Ok(Self {
            epoch: shared,
            start,
            schedule: Schedule::new(&setup.options, setup.dataset.len(), start.resumes_at()),
            planned: (0, State { finished: false, ..start }),
            ahead,
            pending: VecDeque::new(),
            claim: None,
            cx: loader.workers().context(setup),
            usage: None,
            generation: fork::generation(),
            fetcher: None,
        })
    }

    /// Has remote samples fetched before their turn: far ahead if the order `is_known`, and else for the jobs in flight.
    pub fn fetch_ahead(&mut self, is_known: bool) {
        if self.fetcher.is_none() && self.planned.0 == 0 {
            self.fetcher = Fetcher::start(&self.epoch, is_known.then_some(self.schedule)).map(|own| (own, is_known));
        }
    }

    /// The number of batches on their way.
    pub fn in_flight(&self) -> usize {
        self.pending.len()
    }

    /// Whether the next batch can be had without a wait.
    pub fn is_ready(&self) -> bool {
        self.pending.front().is_some_and(|pending| pending.job.as_ref().is_ok_and(|job| job.is_finished()))
    }

    /// Waits for the next batch, and returns it with the state after it. If `interrupt` fails, it stays next.
    pub fn next(
        &mut self,
        loader: &Loader,
        (works, is_sampled): (bool, bool),
        interrupt: Interrupt,
    ) -> Result<(Option<Batch>, State)> {
        let mut retries = 0..RETRIES;
        while let Some(Pending { job, after }) = self.pending.front() {
            let (job, after) = (job.clone(), *after);
            let batch = match &job {
                Ok(job) => self.wait(loader, job, works, interrupt)?,
                Err(error) => Err(error.clone()),
            };
            match job {
                Ok(job) if job.reservation().is_deferred() => self.pending[0].job = Ok(again(&job, loader, true)),
                // The change is known by now, so the samples that it spoils fail as any bad sample does.
                Ok(job) if job.is_stale() && retries.next().is_some() => {
                    self.pending[0].job = Ok(again(&job, loader, true))
                }
                _ => {
                    job.iter().for_each(|job| job.reservation().release());
                    self.pending.pop_front();
                    self.fetcher.iter().for_each(|(fetcher, _)| fetcher.count_batch());
                    return Ok((Some(batch?), after));
                }
            }
        }
        Ok((None, self.last_state(is_sampled)))
    }

    fn last_state(&self, is_sampled: bool) -> State {
        let position = if is_sampled { self.planned.1.position } else { self.schedule.after(u64::MAX).0 };
        State { position, finished: true, ..self.planned.1 }
    }

    /// Starts jobs until `depth` are in flight or the epoch has no more.
    pub fn plan(&mut self, loader: &Loader, mut sampler: Indices, depth: usize) {
        let (options, (steps, state)) = (&loader.0.setup.options, &mut self.planned);
        while self.pending.len() < depth {
            let (positions, indices) = match &mut sampler {
                None if *steps == self.schedule.batches() => return,
                None => {
                    let positions = self.schedule.positions(*steps);
                    (state.position, state.finished) = self.schedule.after(*steps + 1);
                    (
                        (positions.start, (positions.end - positions.start) as usize),
                        Ok(self.schedule.share(*steps, &self.epoch.order)),
                    )
                }
                Some(_) if self.ahead.as_ref().is_ok_and(Vec::is_empty) => return,
                Some(sampler) => {
                    let next = if self.ahead.is_ok() { sample(loader, sampler) } else { Ok(Vec::new()) };
                    let indices = std::mem::replace(&mut self.ahead, next);
                    let rows = indices.as_ref().map_or(0, Vec::len);
                    let first = state.position + options.rank as u64 * stride(&***sampler, rows);
                    state.position += options.world_size as u64 * stride(&***sampler, rows);
                    state.finished = self.ahead.as_ref().is_ok_and(Vec::is_empty);
                    ((first, rows), indices.map(Some))
                }
            };
            if let Some((fetcher, false)) = &self.fetcher {
                let planned = || self.schedule.indices(*steps, &self.epoch.order);
                fetcher.tell(indices.clone().map_or(Vec::new(), |chosen| chosen.unwrap_or_else(planned)));
            }
            *steps += 1;
            let job = indices.map(|indices| Job::new(self.epoch.clone(), positions.0, positions.1, indices));
            job.iter().for_each(|job| loader.workers().submit(job));
            self.pending.push_back(Pending { job, after: *state });
        }
    }

    /// The outer error is the interrupt's, and the inner one the batch's.
    fn wait(&mut self, loader: &Loader, job: &Job, mut works: bool, interrupt: Interrupt) -> Result<Result<Batch>> {
        let (setup, workers, mut asked) = (&*loader.0.setup, loader.workers(), Instant::now());
        job.reservation().set_due();
        // Only slow samples can be waiting for storage, and idle cores mean nothing while batches are ready in time.
        let cost = setup.cost();
        // The first batches from a store are late whatever the threads do.
        let has_begun = self.fetcher.as_ref().is_none_or(|(fetcher, _)| fetcher.age() > STARTING);
        let may_grow = workers.may_grow(setup) && self.epoch.processes.is_none() && has_begun;
        let is_hungry = may_grow && !job.is_finished() && (cost.is_zero() || cost >= SLOW);
        self.usage = is_hungry.then(|| self.usage.take().unwrap_or_else(Usage::now));
        // Callables take turns at the GIL, so one busy core is all that they can show.
        let cores = if setup.dataset.lineage.callables > 0 { 1 } else { setup.threads };
        loop {
            setup.cold.measure(&mut loader.memory().gauge);
            let mut jobs = self.pending.iter().flat_map(|pending| &pending.job);
            let worked = works
                && !job.is_finished()
                && (jobs.clone().any(|job| job.prefetch()) || jobs.any(|job| job.work(&mut self.cx)));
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
    pub fn notice_fork(&mut self, loader: &Loader) {
        if self.generation == fork::generation() {
            return;
        }
        self.generation = fork::generation();
        std::mem::forget(self.fetcher.take());
        std::mem::forget(std::mem::replace(&mut self.cx, loader.workers().context(&loader.0.setup)));
        for job in self.pending.iter_mut().flat_map(|pending| &mut pending.job) {
            std::mem::forget(std::mem::replace(job, again(job, loader, false)));
        }
    }
}

/// Starts the same batch anew.
fn again(job: &Job, loader: &Loader, is_due: bool) -> Arc<Job> {
    let new = job.again();
    if is_due {
        new.reservation().set_due();
    }
    loader.workers().submit(&new);
    new
}

impl Drop for EpochIter {
    fn drop(&mut self) {
        if self.generation == fork::generation() {
            self.pending.iter().flat_map(|pending| &pending.job).for_each(|job| job.cancel());
        } else {
            std::mem::forget((std::mem::take(&mut self.pending), std::mem::take(&mut self.cx), self.fetcher.take()));
        }
    }
}
