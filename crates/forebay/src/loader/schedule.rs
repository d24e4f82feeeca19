//! Which positions of an epoch each rank gets at each step.

use std::ops::Range;

use super::LoaderOptions;
use crate::order::Order;

/// The steps from some position to the end of an epoch.
#[derive(Clone, Copy)]
pub struct Schedule {
    start: u64,
    len: u64,
    batch: u64,
    rank: u64,
    world: u64,
    drop_last: bool,
    even: bool,
}

impl Schedule {
    pub fn new(options: &LoaderOptions, len: u64, start: u64) -> Self {
        let (batch, rank, world) = (options.batch_size as u64, options.rank as u64, options.world_size as u64);
        Self { start: start.min(len), len, batch, rank, world, drop_last: options.drop_last, even: options.even }
    }

    /// The schedule of a rank that has `len` samples all to itself.
    pub fn alone(options: &LoaderOptions, len: u64, start: u64) -> Self {
        Self { rank: 0, world: 1, ..Self::new(options, len, start) }
    }

    /// The full steps, and the samples of a last one that is not full.
    fn steps(&self) -> (u64, u64) {
        let (left, step) = (self.len - self.start, self.batch * self.world);
        (left / step, if self.drop_last { 0 } else { left % step })
    }

    /// The batches that this rank gets.
    pub fn batches(&self) -> u64 {
        let (full, rest) = self.steps();
        full + u64::from(rest > 0 && (self.even || self.rank < rest))
    }

    /// This rank's positions at `step`.
    pub fn positions(&self, step: u64) -> Range<u64> {
        let ((full, rest), first) = (self.steps(), self.start + step * self.batch * self.world);
        let (start, count) = match step < full {
            true => (self.rank * self.batch, self.batch),
            false if rest < self.world => (self.rank % rest, 1),
            false => {
                let (each, spare) = (rest / self.world, rest % self.world);
                (self.rank * each + self.rank.min(spare), each + u64::from(self.rank < spare))
            }
        };
        first + start..first + start + count
    }

    /// This rank's samples at `step`, unless they are those at its positions.
    pub fn share(&self, step: u64, order: &Order) -> Option<Vec<u64>> {
        order.share(self.after(step).0..self.after(step + 1).0, self.positions(step))
    }

    /// This rank's samples at `step`.
    pub fn indices(&self, step: u64, order: &Order) -> Vec<u64> {
        self.share(step, order).unwrap_or_else(|| {
            let positions = self.positions(step);
            let mut indices = vec![0; (positions.end - positions.start) as usize];
            order.fill(positions.start, &mut indices);
            indices
        })
    }

    /// The samples delivered over all ranks after `steps` steps, and whether that ends the epoch.
    pub fn after(&self, steps: u64) -> (u64, bool) {
        let (full, rest) = self.steps();
        (
            self.start + steps.min(full) * self.batch * self.world + if steps > full { rest } else { 0 },
            steps >= full + u64::from(rest > 0),
        )
    }
}
