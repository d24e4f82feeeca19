//! What a thread carries from sample to sample.

use std::any::Any;
use std::borrow::Cow;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::fork::lock;
use crate::random::Key;
use crate::storage::{BlockCache, OpenedFile, Recent, Region, Touched, Upcoming, widened};
use crate::{Result, guarded};

/// Threads that can share in the work on one large sample.
pub trait Helpers: Send + Sync {
    /// Calls `work` on this thread and on any that are idle. Returns when all those calls have.
    fn share(&self, work: &(dyn Fn() + Sync));
}

/// The kinds of work whose time is reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// Reading and copying stored bytes.
    Read,
    /// Decoding, with the steps that are fused into it.
    Decode,
    /// Native steps that run by themselves.
    Steps,
    /// The caller's own functions.
    Callable,
    /// Padding and stacking.
    Collate,
}

impl Stage {
    /// Every stage, in the order of their discriminants.
    pub const ALL: [Self; 5] = [Self::Read, Self::Decode, Self::Steps, Self::Callable, Self::Collate];

    /// The name in reports.
    pub fn name(self) -> &'static str {
        ["read", "decode", "steps", "callable", "collate"][self as usize]
    }
}

/// The time spent in each of [`Stage::ALL`].
pub type StageTimes = [Duration; Stage::ALL.len()];

/// What a sample is read for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reason {
    /// For the caller.
    #[default]
    Delivery,
    /// To learn the fields.
    Example,
    /// To be kept for later epochs.
    Cache,
}

type Scratch = Vec<Box<dyn Any + Send>>;

/// A few sets of scratch memory that many threads take turns at. Threads beyond the cores help with waiting for
/// storage but not with computing, so they need none of their own.
pub struct ScratchPool {
    free: Mutex<Vec<Scratch>>,
    freed: Condvar,
}

impl ScratchPool {
    /// `count` of them, at least one.
    pub fn new(count: usize) -> Self {
        Self { free: Mutex::new((0..count.max(1)).map(|_| Scratch::new()).collect()), freed: Condvar::new() }
    }
}

/// Gives scratch memory back, also after a panic.
struct Seated<'a>(&'a mut Context, Arc<ScratchPool>);

impl Drop for Seated<'_> {
    fn drop(&mut self) {
        lock(&self.1.free).push(std::mem::take(&mut self.0.scratch));
        self.1.freed.notify_one();
        self.0.scratch_pool = Some(self.1.clone());
    }
}

/// One thread's working state.
#[derive(Default)]
pub struct Context {
    /// Names the random draws of the sample at hand.
    pub draws: Key,
    /// What the sample at hand is read for.
    pub reason: Reason,
    /// Time spent since it was last collected.
    pub times: StageTimes,
    /// What the user should hear of, since it was last collected.
    pub warnings: Vec<Cow<'static, str>>,
    /// Help with large samples.
    pub helpers: Option<Arc<dyn Helpers>>,
    /// Where decompressed blocks are kept, if not in the process's own cache.
    pub blocks: Option<Arc<BlockCache>>,
    /// How many blocks may be unpacked before they are needed, where samples are read in their stored order.
    pub blocks_ahead: usize,
    /// Where scratch memory is shared, if it is.
    pub scratch_pool: Option<Arc<ScratchPool>>,
    /// The files that were read since they were last collected.
    pub touched: Touched,
    /// If it is set, gathers a digest of each file of one sample, and each row of the caller's memory, as it is read.
    /// These may change at any time, and are then read as they are.
    pub versions: Option<Vec<u64>>,
    /// What is still to be fetched of the next sample.
    pub upcoming: Upcoming,
    /// While reads reach the disk, the multiple of bytes to ask it for.
    pub cold: Option<u64>,
    /// Files of the samples at hand that are open already.
    pub opened: Vec<OpenedFile>,
    /// For each field of sound that was read, a digest of its name and its last rate.
    pub rates: Vec<(u64, u32)>,
    pub(crate) recent: Recent,
    scratch: Scratch,
}

impl Context {
    /// Counts the time of `work` for `stage`, except what `work` itself counts for another.
    pub fn timed<T>(&mut self, stage: Stage, work: impl FnOnce(&mut Self) -> T) -> T {
        let (start, before) = (Instant::now(), self.times.iter().sum::<Duration>());
        let result = work(self);
        let nested = self.times.iter().sum::<Duration>().saturating_sub(before);
        self.times[stage as usize] += start.elapsed().saturating_sub(nested);
        result
    }

    /// Runs `work` [`guarded`], and fails if a file that it read has changed. Whatever hands out or keeps values
    /// outside a batch goes through here.
    pub fn vouched<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = std::mem::take(&mut self.touched);
        let result = guarded(|| work(self));
        std::mem::replace(&mut self.touched, outer).look().and(result)
    }

    /// Says that bytes of a mapping are read now. Unless told, the system would fetch far more than a short range.
    #[inline]
    pub fn advise(&self, region: &Region, offset: u64, len: u64) {
        if let Some(width) = self.cold.filter(|_| len <= 4 << 20 && region.is_mapped()) {
            region.advise(widened(offset..offset + len, width));
        }
    }

    /// Notes a warning, once.
    pub fn warn(&mut self, warning: impl Into<Cow<'static, str>>) {
        let warning = warning.into();
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// Lends `work` this thread's `T`, which keeps its allocations from sample to sample. It may first wait for
    /// its turn at the pool, so `work` must only compute.
    pub fn with_scratch<T: Any + Send + Default, U>(&mut self, work: impl FnOnce(&mut T, &mut Self) -> U) -> U {
        let Some(scratch_pool) = self.scratch_pool.take() else { return self.with_own_scratch(work) };
        let free = scratch_pool.freed.wait_while(lock(&scratch_pool.free), |free| free.is_empty());
        self.scratch = free.unwrap_or_else(PoisonError::into_inner).pop().unwrap_or_default();
        Seated(self, scratch_pool).0.with_own_scratch(work)
    }

    /// As [`with_scratch`](Self::with_scratch), for work that also reads, and so must not hold the pool's.
    pub fn with_own_scratch<T: Any + Send + Default, U>(&mut self, work: impl FnOnce(&mut T, &mut Self) -> U) -> U {
        let found = self.scratch.iter().position(|kept| kept.is::<T>());
        let mut scratch: Box<T> = found.and_then(|i| self.scratch.swap_remove(i).downcast().ok()).unwrap_or_default();
        let result = work(&mut scratch, self);
        self.scratch.push(scratch);
        result
    }

    /// Lets go of the files that this thread used last, so that an idle thread keeps none open.
    pub fn rest(&mut self) {
        self.recent = Recent::default();
    }

    /// Does `work` on each of `parts`, with the help of idle threads.
    pub fn split<T>(
        &self,
        mut parts: impl Iterator<Item = T> + Send,
        work: impl Fn(T) -> Result<()> + Sync,
    ) -> Result<()> {
        let Some(helpers) = &self.helpers else { return parts.try_for_each(work) };
        let (parts, outcome) = (Mutex::new(parts), Mutex::new(Ok(())));
        helpers.share(&|| {
            if let Err(error) = guarded(|| std::iter::from_fn(|| lock(&parts).next()).try_for_each(&work)) {
                *lock(&outcome) = Err(error);
            }
        });
        std::mem::replace(&mut *lock(&outcome), Ok(()))
    }
}
