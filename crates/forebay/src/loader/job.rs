//! The making of one batch, by any number of threads.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use forebay_core::storage::{Ahead, OpenedFile, Touched, Upcoming, Wanted};
use forebay_core::{Array, Context, Error, ErrorKind, Output, Result, Stage, guarded, optional};
use smallvec::SmallVec;

use super::collate::{Joiner, mix};
use super::epoch::Epoch;
use super::grid::{Claim, Grid};
use super::processes::{Processes, Rest, Run};
use super::reservation::Reservation;
use super::rows::{PartialBatch, Row, Rows};
use super::sync::{AtomicBool, AtomicUsize, Condvar, Mutex, lock};
use super::{Batch, Collate, Column};
use crate::order::Order;

/// A thread claims about this much work at a time: enough to hide the claiming, and little enough to share a batch.
pub const RUN: Duration = Duration::from_micros(150);
/// And this much for a worker process, which has to be woken.
const PROCESS_RUN: Duration = Duration::from_millis(12);
/// Samples are looked up in groups of this many, so that their misses in the address tables overlap.
const GROUP: usize = 8;
/// The disk is told of this many rows at once, and up to four times as many ahead of their turn.
const PREFETCHED: usize = 256;
/// The substitutes that are tried for one bad sample.
const SUBSTITUTES: u64 = 100;

/// One batch in the making.
pub struct Job {
    epoch: Arc<Epoch>,
    /// The position of its first row in the epoch.
    position: u64,
    /// Its samples, if a sampler chose them.
    indices: Option<Vec<u64>>,
    grid: Grid,
    /// The rows that the disk has been told of.
    prefetched: AtomicUsize,
    cancelled: AtomicBool,
    /// Whether it failed because a file changed while it was made.
    is_stale: AtomicBool,
    /// Their files, by row, where those could stay open. They end with the job, so no later one reads a replaced file.
    opened: Mutex<Vec<(usize, OpenedFile)>>,
    /// What its runs have made, under enough locks that threads seldom meet.
    partials: SmallVec<[Mutex<PartialBatch>; 1]>,
    /// The result, and whether someone sleeps on `finished`.
    result: Mutex<(Option<Result<Batch>>, bool)>,
    finished: Condvar,
    is_finished: AtomicBool,
}

/// Does `work` that only saves time. Whatever is wrong with a sample shows when it is read.
#[inline]
fn hint(work: impl FnOnce()) {
    optional(|| {
        work();
        Ok(())
    });
}

impl Job {
    pub fn new(epoch: Arc<Epoch>, position: u64, rows: usize, indices: Option<Vec<u64>>) -> Arc<Self> {
        let full = epoch.setup.options.batch_size.min(epoch.setup.dataset.len() as usize);
        let partials = (0..(epoch.setup.all_threads() / 4).min(rows).max(1)).map(|_| Mutex::default()).collect();
        Arc::new(Self {
            grid: Grid::new(
                (rows, full),
                epoch.collate.len(),
                epoch.setup.buffers.clone(),
                Reservation::new(epoch.setup.clone()),
            ),
            epoch,
            position,
            indices,
            prefetched: 0.into(),
            cancelled: false.into(),
            is_stale: false.into(),
            opened: Mutex::default(),
            partials,
            result: Mutex::default(),
            finished: Condvar::new(),
            is_finished: false.into(),
        })
    }

    /// The same batch, not yet begun.
    pub fn again(&self) -> Arc<Self> {
        Self::new(self.epoch.clone(), self.position, self.grid.rows(), self.indices.clone())
    }

    pub fn reservation(&self) -> &Reservation {
        &self.grid.reservation
    }

    pub fn is_stale(&self) -> bool {
        self.is_stale.load(Ordering::Relaxed)
    }

    pub fn cancel(&self) {
        self.cancelled.store(true, Ordering::Relaxed);
    }

    /// Whether there are rows that no thread has started on.
    pub fn has_work(&self) -> bool {
        self.grid.has_unclaimed() && !self.cancelled.load(Ordering::Relaxed)
    }

    pub fn is_finished(&self) -> bool {
        self.is_finished.load(Ordering::Acquire)
    }

    fn run_rows(&self) -> usize {
        let (setup, run) = (&self.epoch.setup, if self.epoch.processes.is_some() { PROCESS_RUN } else { RUN });
        let rows = (run.as_nanos() as u64).checked_div(setup.cost.load(Ordering::Relaxed)).unwrap_or(1);
        (rows as usize).max(1)
    }

    /// The number of threads that can share it.
    pub fn runs(&self) -> usize {
        self.grid.rows().div_ceil(self.run_rows())
    }

    fn indices(&self, rows: Range<usize>) -> SmallVec<[u64; 64]> {
        let mut indices = SmallVec::from_elem(0, rows.len());
        match &self.indices {
            Some(chosen) => indices.copy_from_slice(&chosen[rows]),
            None => self.epoch.order.fill(self.position + rows.start as u64, &mut indices),
        }
        indices
    }

    pub fn is_cold(&self) -> bool {
        self.epoch.setup.cold.width().is_some()
    }

    /// The rows to prefetch next, if the first `done` have been.
    fn to_prefetch(&self, done: usize) -> Option<Range<usize>> {
        let claimed = (self.is_cold() && self.has_work()).then(|| self.grid.claimed())?;
        let rows = done.max(claimed)..self.grid.rows().min(done.max(claimed) + PREFETCHED);
        (!rows.is_empty() && rows.start < claimed + 4 * PREFETCHED).then_some(rows)
    }

    pub fn needs_prefetch(&self) -> bool {
        self.to_prefetch(self.prefetched.load(Ordering::Relaxed)).is_some()
    }

    /// Has the system fetch some rows from the disk, all at once. False if none are due.
    pub fn prefetch(&self) -> bool {
        let mut rows = None;
        let _ = self.prefetched.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |done| {
            rows = self.to_prefetch(done);
            Some(rows.as_ref()?.end)
        });
        let Some((rows, width)) = rows.zip(self.epoch.setup.cold.width()) else { return false };
        let (source, first, indices) = (&*self.epoch.setup.dataset.source, rows.start, self.indices(rows));
        hint(|| {
            let opened = Ahead::on_disk(width, &indices, |index, ahead| source.byte_ranges(index, Wanted::ALL, ahead));
            if self.epoch.processes.is_none() {
                lock(&self.opened).extend(opened.into_iter().map(|(place, file)| (first + place, file)));
            }
        });
        true
    }

    /// Does one run of rows. False if there was none left.
    pub fn work(&self, cx: &mut Context) -> bool {
        let Some(mut claim) = self.has_work().then(|| self.grid.claim(self.run_rows())).flatten() else { return false };
        let (mut partial, rows, start) = (PartialBatch::default(), claim.rows(), Instant::now());
        let (source, indices) = (&*self.epoch.setup.dataset.source, self.indices(rows.clone()));
        let mut places = [Upcoming::default(); 2 * GROUP];
        cx.cold = self.epoch.setup.cold.width();
        if self.prefetched.load(Ordering::Relaxed) > rows.start {
            cx.opened.extend(lock(&self.opened).extract_if(.., |(row, _)| rows.contains(row)).map(|(_, file)| file));
        }
        // What fails here fails again sample by sample, where the error can name one.
        let tiny = self.epoch.tiny.iter().take(if cx.cold.is_none() && rows.len() > 1 { 64 } else { 0 });
        let is_read = |&&field: &&usize| {
            optional(|| source.read_many(&indices, field, &mut Rows(&mut claim, field), cx)) == Some(true)
        };
        let done = tiny.filter(is_read).fold(0u64, |done, field| done | 1 << field);
        let left = if done.count_ones() as usize == self.epoch.collate.len() { 0 } else { rows.len() };
        let mut made =
            self.epoch.processes.as_ref().map(|workers| self.hand_over(workers, &mut claim, &indices, cx).into_iter());
        for (i, (row, &index)) in rows.clone().zip(&indices).enumerate().take(left) {
            if self.cancelled.load(Ordering::Relaxed) {
                (cx.touched, cx.opened) = (Touched::default(), Vec::new());
                return false;
            }
            if i.is_multiple_of(GROUP) && made.is_none() {
                let coming = indices.iter().enumerate().take(i + 2 * GROUP).skip(if i == 0 { 1 } else { i + GROUP });
                let place =
                    |index| Ahead::in_memory(|ahead| source.byte_ranges(index, Wanted::ALL.without(done), ahead));
                hint(|| coming.for_each(|(later, &index)| places[later % (2 * GROUP)] = place(index)));
            }
            // What the sample before did not fetch of this one, it is best to ask for at once.
            std::mem::replace(&mut cx.upcoming, std::mem::take(&mut places[(i + 1) % (2 * GROUP)])).fetch();
            if let Err(error) =
                self.fill(&mut claim, (row, index, done), (&mut partial, made.as_mut().and_then(Iterator::next)), cx)
            {
                partial.failure = Some((row, error));
                // Earlier rows are all claimed, so the first failure is among those under way. The rest is spared.
                self.grid.claim(usize::MAX).map(Claim::end);
                break;
            }
        }
        if partial.uncounted > 0
            && let Err(error) = self.reservation().grow_loosely(partial.uncounted)
        {
            partial.failure.get_or_insert((rows.end, error));
            self.grid.claim(usize::MAX).map(Claim::end);
        }
        let spent = start.elapsed();
        let (cost, own) = (&self.epoch.setup.cost, spent.as_nanos() as u64 / rows.len() as u64 + 1);
        cost.store(
            Some(cost.load(Ordering::Relaxed)).filter(|&old| old > 0).map_or(own, |old| (old + own) / 2),
            Ordering::Relaxed,
        );
        (partial.times, partial.warnings) = (std::mem::take(&mut cx.times), std::mem::take(&mut cx.warnings));
        partial.times[Stage::Read as usize] = spent.saturating_sub(partial.times.iter().sum());
        partial.touched = std::mem::take(&mut cx.touched);
        cx.opened.clear();
        lock(&self.partials[rows.start / rows.len() % self.partials.len()]).add(partial);

        if let Some(stacks) = claim.end() {
            let mut partial = std::mem::take(&mut *lock(&self.partials[0]));
            self.partials[1..].iter().for_each(|other| partial.add(std::mem::take(&mut *lock(other))));
            let touched = std::mem::take(&mut partial.touched);
            let batch = guarded(|| self.assemble(stacks, partial));
            let batch = touched.look().inspect_err(|_| self.is_stale.store(true, Ordering::Relaxed)).and(batch);
            let batch = batch.and_then(|batch| self.reservation().settle(batch.bytes()).map(|()| batch));
            let batch = batch.inspect_err(|_| self.reservation().release());
            let mut result = lock(&self.result);
            result.0 = Some(batch);
            self.is_finished.store(true, Ordering::Release);
            if result.1 {
                self.finished.notify_one();
            }
        }
        true
    }

    /// Has a worker process read the rows of `claim`. It may stop short.
    fn hand_over(&self, workers: &Processes, claim: &mut Claim, indices: &[u64], cx: &mut Context) -> Vec<Rest> {
        let read = || {
            let mut places = Vec::new();
            for (number, field) in self.epoch.setup.dataset.schema()?.iter().enumerate() {
                if let (Collate::Stack, Some(dtype), Some(shape)) =
                    (self.epoch.collate[number], field.dtype, field.fixed_shape())
                {
                    places.extend(claim.place(number, (dtype, shape.into()))?);
                }
            }
            let position = self.position + claim.rows().start as u64;
            workers.read(&Run { epoch: self.epoch.number, position, indices, places: &places }, cx)
        };
        guarded(read).unwrap_or_else(|error| vec![Err(error)])
    }

    /// Reads one sample into `out`. `made` is what a worker process has made of it already.
    #[inline]
    fn read(&self, (index, position): (u64, u64), made: Option<Rest>, out: &mut Row, cx: &mut Context) -> Result<()> {
        let Some(workers) = &self.epoch.processes else { return self.epoch.setup.dataset.source.read(index, out, cx) };
        let alone = Run { epoch: self.epoch.number, position, indices: &[index], places: &[] };
        let rest = made.unwrap_or_else(|| workers.read(&alone, cx)?.remove(0))?;
        rest.into_iter().try_for_each(|(field, value)| out.put(field, value, cx))
    }

    /// The batch, if it is finished within `patience`.
    pub fn wait(&self, patience: Duration) -> Option<Result<Batch>> {
        let mut result = lock(&self.result);
        if result.0.is_none() {
            result.1 = true;
            result = self.finished.wait_timeout(result, patience).unwrap_or_else(std::sync::PoisonError::into_inner).0;
            result.1 = false;
        }
        result.0.take()
    }

    #[inline]
    fn index(&self, row: usize) -> u64 {
        self.indices.as_ref().map_or_else(|| self.epoch.order.at(self.position + row as u64), |indices| indices[row])
    }

    /// Reads the sample of `row`, or, if it is bad and may be skipped, the first good one of its substitutes.
    #[inline]
    fn fill(
        &self,
        claim: &mut Claim,
        (row, mut index, done): (usize, u64, u64),
        (partial, mut made): (&mut PartialBatch, Option<Rest>),
        cx: &mut Context,
    ) -> Result<()> {
        let Epoch { setup, order, draws, substitutes, collate, .. } = &*self.epoch;
        let (position, kept) = (self.position + row as u64, partial.loose.len());
        cx.draws = draws.then(position);
        for attempt in 0..=SUBSTITUTES {
            cx.rates.clear();
            let out = &mut Row { claim, row, collate, partial, done: if attempt == 0 { done } else { 0 } };
            let Err(error) = guarded(|| self.read((index, position), made.take(), out, cx)) else {
                partial.substitutes.extend((attempt > 0).then_some((row, index)));
                return self
                    .epoch
                    .rates
                    .as_ref()
                    .map_or(Ok(()), |rates| rates.check_noted(cx, || self.describe(index)));
            };
            let error = if error.kind() == ErrorKind::Worker { error } else { setup.dataset.blame(error, index) };
            match error.kind() {
                _ if self.reservation().is_short() => return Err(error),
                ErrorKind::Sample if !setup.options.skip_errors => {
                    return Err(error.advise(setup.options.advice));
                }
                ErrorKind::Sample | ErrorKind::Limit | ErrorKind::Callable if setup.options.skip_errors => {}
                _ => return Err(error),
            }
            partial.loose.truncate(kept);
            partial.skipped.push((row, error));
            let mut rng = substitutes.then(position).then(attempt).rng();
            index = match order {
                // A sample of weight 0 must not come in through the back door.
                Order::Weighted(..) => order.at(rng.bits()),
                _ => rng.below(setup.dataset.len()),
            };
        }
        let first =
            partial.skipped.iter().find(|(at, _)| *at == row).map(|(_, error)| error.to_string()).unwrap_or_default();
        let advice = "Run \"forebay check\" to list the bad samples.";
        Err(Error::new(
            ErrorKind::Limit,
            format!("a sample and {SUBSTITUTES} substitutes for it are all bad. {advice} The first: {first}"),
        ))
    }

    fn describe(&self, index: u64) -> String {
        let path = self.epoch.setup.dataset.source.origin(index).map(|path| format!(" ({})", path.display()));
        format!("sample {index}{}", path.unwrap_or_default())
    }

    fn assemble(&self, stacks: Vec<Option<Array>>, partial: PartialBatch) -> Result<Batch> {
        let (start, Epoch { setup, collate, .. }) = (Instant::now(), &*self.epoch);
        let PartialBatch { loose, mut skipped, substitutes, failure, mut warnings, mut times, .. } = partial;
        if let Some((_, error)) = failure {
            return Err(error);
        }
        let describe = |row: usize| {
            let index =
                substitutes.iter().find(|(at, _)| *at == row).map_or_else(|| self.index(row), |(_, index)| *index);
            self.describe(index)
        };
        let mut by_field: Vec<Vec<_>> = stacks.iter().map(|_| Vec::new()).collect();
        loose.into_iter().for_each(|(field, row, value)| by_field[field].push((row, value)));

        let (mut columns, mut lengths, samples) = (Vec::new(), Vec::new(), self.grid.rows());
        for (((field, &how), stacked), loose) in setup.dataset.schema()?.iter().zip(collate).zip(stacks).zip(by_field) {
            let (column, length) =
                Joiner { field, pool: &setup.buffers, describe: &describe }.join(how, samples, stacked, loose)?;
            columns.push((field.name.clone(), column));
            lengths.extend(length.map(|length| (format!("{}_length", field.name), Column::Stacked(length))));
        }
        self.epoch.rates.as_ref().map_or(Ok(()), |rates| rates.check_columns(&columns, describe))?;
        for (step, number) in setup.options.batch_steps.iter().zip(0..) {
            mix(&**step, (setup.dataset.schema()?, &mut columns), self.epoch.mixing.then(self.position).then(number))?;
        }
        columns.extend(lengths);
        skipped.sort_by_key(|(row, _)| *row);
        warnings.dedup();
        times[Stage::Collate as usize] += start.elapsed();
        Ok(Batch { columns, skipped: skipped.into_iter().map(|(_, error)| error).collect(), warnings, samples, times })
    }
}
