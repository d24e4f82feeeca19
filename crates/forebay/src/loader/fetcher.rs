//! A thread that goes through an epoch's order ahead of its batches, and has their bytes fetched from remote stores.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use forebay_core::fork::lock;
use forebay_core::optional;
use forebay_core::storage::{Ahead, Wanted};

use super::epoch::Epoch;
use super::schedule::Schedule;

/// How many samples have their ranges merged: at first, and at most.
const GROUP: (usize, usize) = (16, 4096);
/// It starts this far ahead, and gets further as batches are taken. A look at the first batch then costs little.
const FIRST: u64 = 16 << 20;

#[derive(Default)]
struct Progress {
    /// The steps whose batches have been taken.
    taken: u64,
    /// The steps that it has been told of, and not begun.
    told: VecDeque<Vec<u64>>,
    is_over: bool,
}

/// The thread ends when this is dropped.
pub struct Fetcher(Arc<(Mutex<Progress>, Condvar)>, Instant);

impl Fetcher {
    /// `None` unless the samples are remote. Without a `schedule`, it must be [told](Self::tell) of each step.
    pub fn start(epoch: &Arc<Epoch>, schedule: Option<Schedule>) -> Option<Self> {
        epoch.setup.dataset.lineage.remote.as_ref()?;
        let (fetcher, epoch) = (Self(Arc::default(), Instant::now()), epoch.clone());
        let shared = fetcher.0.clone();
        let builder = std::thread::Builder::new().name("forebay-fetch".to_owned());
        // Without it, each sample is fetched when it is read.
        builder.spawn(move || fetch(&epoch, schedule, &shared)).ok().map(|_| fetcher)
    }

    pub fn age(&self) -> Duration {
        self.1.elapsed()
    }

    fn change(&self, change: impl FnOnce(&mut Progress)) {
        change(&mut lock(&self.0.0));
        self.0.1.notify_one();
    }

    pub fn tell(&self, indices: Vec<u64>) {
        self.change(|progress| progress.told.push_back(indices));
    }

    pub fn count_batch(&self) {
        self.change(|progress| progress.taken += 1);
    }
}

impl Drop for Fetcher {
    fn drop(&mut self) {
        self.change(|progress| progress.is_over = true);
    }
}

/// The groups that have been fetched, and whose batches are still to be taken.
#[derive(Default)]
struct Window {
    /// The last step of each, and its bytes.
    groups: VecDeque<(u64, u64)>,
    bytes: u64,
    /// The bytes of those that have left it.
    passed: u64,
}

impl Window {
    fn pass(&mut self, taken: u64) {
        while let Some((_, bytes)) = self.groups.pop_front_if(|(step, _)| *step < taken) {
            (self.bytes, self.passed) = (self.bytes - bytes, self.passed + bytes);
        }
    }

    fn capacity(&self, most: u64) -> u64 {
        most.min(FIRST + self.passed.saturating_mul(4))
    }
}

fn fetch(epoch: &Epoch, schedule: Option<Schedule>, (progress, changed): &(Mutex<Progress>, Condvar)) -> Option<()> {
    let (source, cache) = (&*epoch.setup.dataset.source, &epoch.setup.dataset.lineage.remote.as_ref()?.cache);
    // The steps that are begun, and the samples of them that are not fetched yet, each with its step.
    let (mut steps, mut samples) = (0, VecDeque::<(u64, u64)>::new());
    let (mut window, mut size) = (Window::default(), GROUP.0);
    loop {
        let most = cache.ahead();
        let is_idle = |own: &mut Progress| {
            window.pass(own.taken);
            let next = samples.front().map_or(steps, |(step, _)| *step);
            let has_work = !samples.is_empty() || !own.told.is_empty() || schedule.is_some();
            // The batch that is waited for is fetched, however large it is.
            !own.is_over && (!has_work || (window.bytes >= window.capacity(most) && next > own.taken))
        };
        let mut own = changed.wait_while(lock(progress), is_idle).unwrap_or_else(PoisonError::into_inner);
        let (taken, mut told) = (!own.is_over).then(|| (own.taken, std::mem::take(&mut own.told)))?;
        drop(own);
        samples.drain(..samples.partition_point(|(step, _)| *step < taken));
        steps = if schedule.is_some() { steps.max(taken) } else { steps };
        while let Some(indices) = match schedule {
            Some(schedule) => {
                (samples.len() < size && steps < schedule.batches()).then(|| schedule.indices(steps, &epoch.order))
            }
            None => told.pop_front(),
        } {
            samples.extend(indices.into_iter().map(|index| (steps, index)));
            steps += 1;
        }
        let (last, group): (Vec<_>, Vec<_>) = samples.drain(..size.min(samples.len())).unzip();
        let Some(&last) = last.last() else {
            schedule.is_none().then_some(())?;
            continue;
        };
        let tell = |index, ahead: &mut _| source.byte_ranges(index, Wanted::ALL, ahead);
        let bytes = optional(|| Ok(Ahead::remote(epoch.setup.fetch_width, &group, tell))).unwrap_or(0);
        window.groups.push_back((last, bytes));
        window.bytes += bytes;
        let fitting = window.capacity(most) / 4 * group.len() as u64 / bytes.max(1);
        size = (fitting as usize).min(2 * size).clamp(1, GROUP.1);
    }
}
