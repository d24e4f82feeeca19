//! A loader's order and progress, for a caller that makes the batches itself or asks for them one by one.

use std::time::Duration;

use forebay_core::{Result, storage};

use super::epoch::Epoch;
use super::job::Job;
use super::schedule::Schedule;
use super::{Batch, Loader, State};
use crate::order::Purpose;

/// One batch of an epoch.
pub struct Planned {
    /// The position of its first sample.
    pub position: u64,
    /// Its samples.
    pub indices: Vec<u64>,
    /// The state once it is delivered.
    pub after: State,
}

#[doc(hidden)]
impl Loader {
    /// Where the next iterator starts.
    pub fn upcoming(&self) -> State {
        self.memory().progress.upcoming()
    }

    /// Takes `epoch`, and returns the claim to [`advance`](Self::advance) with.
    pub fn claim(&self, epoch: u64) -> u64 {
        self.memory().progress.claim(epoch)
    }

    /// Moves the state, unless there has been a later claim.
    pub fn advance(&self, claim: u64, state: State) {
        self.memory().progress.advance(claim, state);
    }

    /// This rank's batches from `start` on, and the position at which the epoch ends.
    pub fn plan(&self, start: State) -> (impl Iterator<Item = Planned> + Send + Sync + use<>, u64) {
        let setup = &self.0.setup;
        let (schedule, order) =
            (Schedule::new(&setup.options, setup.dataset.len(), start.resumes_at()), setup.order(start.epoch));
        let planned = move |step| {
            let (positions, (position, finished)) = (schedule.positions(step), schedule.after(step + 1));
            let indices = schedule.indices(step, &order);
            Planned { position: positions.start, indices, after: State { position, finished, ..start } }
        };
        ((0..schedule.batches()).map(planned), schedule.after(u64::MAX).0)
    }

    /// A seed for each of `count` positions of `epoch`.
    pub fn seeds(&self, epoch: u64, position: u64, count: u64) -> Vec<u64> {
        let draws = Purpose::Draws.key(self.0.setup.options.seed, epoch);
        (position..position + count).map(|position| draws.then(position).rng().bits()).collect()
    }

    /// Makes one batch on this thread, with the draws of those positions. The loader must have no threads.
    pub fn batch_at(&self, epoch: u64, position: u64, indices: &[i64]) -> Result<Option<Batch>> {
        let setup = &self.0.setup;
        let indices = indices.iter().map(|&index| setup.dataset.checked(index.into())).collect::<Result<Vec<_>>>()?;
        let job = Job::new(Epoch::new(setup.clone(), epoch, None)?, position, indices.len(), Some(indices));
        let mut cx = self.workers().context(setup);
        storage::listen();
        job.reservation().set_due();
        while job.work(&mut cx) {}
        let Some(mut batch) = job.wait(Duration::ZERO).transpose()? else { return Ok(None) };
        setup.note_size(batch.bytes());
        self.note_skipped(&mut batch).map(|()| Some(batch))
    }
}
