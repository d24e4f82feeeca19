//! The memory that one batch in flight takes, counted against the loader's bound as it grows.
//!
//! How many batches are begun goes by the sizes so far. One that turns out not to fit is given up, and is made again
//! when its turn has come.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use forebay_core::{Error, ErrorKind, Result, limits};

use super::Setup;

pub struct Reservation {
    setup: Arc<Setup>,
    bytes: AtomicUsize,
    /// Of those, the bytes in values that are still to be joined, which takes as much again.
    loose_bytes: AtomicUsize,
    /// Whether the caller waits for it. That one batch is always allowed.
    is_due: AtomicBool,
    is_deferred: AtomicBool,
    has_failed: AtomicBool,
}

impl Reservation {
    pub fn new(setup: Arc<Setup>) -> Self {
        let (bytes, loose_bytes, is_due, is_deferred, has_failed) = Default::default();
        Self { setup, bytes, loose_bytes, is_due, is_deferred, has_failed }
    }

    /// Counts `bytes` more, and gives what `allocate` makes of them.
    pub fn grow<T>(&self, bytes: usize, allocate: impl FnOnce() -> Result<T>) -> Result<T> {
        if let Some(most) = self.setup.memory {
            let own = self.bytes.fetch_add(bytes, Relaxed).saturating_add(bytes);
            let all = self.setup.reserved.get().fetch_add(bytes, Relaxed).saturating_add(bytes);
            if all > most.max(own) && !self.is_due.load(Relaxed) {
                self.is_deferred.store(true, Relaxed);
                return Err(Error::new(ErrorKind::Interrupted, "the batch has to wait for memory."));
            }
        }
        allocate().inspect_err(|_| self.has_failed.store(true, Relaxed))
    }

    /// Counts values that were allocated one by one. Running out of memory among those would end the process.
    pub fn grow_loosely(&self, bytes: usize) -> Result<()> {
        let before = self.loose_bytes.fetch_add(bytes, Relaxed);
        let is_step = before >> 24 != (before + bytes) >> 24;
        self.grow(bytes, || if is_step { limits::check_room(2 * (before + bytes) as u64) } else { Ok(()) })
    }

    /// Makes the count that of the finished batch, which padding may have made larger.
    pub fn settle(&self, bytes: usize) -> Result<()> {
        self.grow(bytes.saturating_sub(self.bytes.load(Relaxed)), || Ok(()))
    }

    pub fn release(&self) {
        if self.setup.memory.is_some() {
            self.setup.reserved.get().fetch_sub(self.bytes.swap(0, Relaxed), Relaxed);
        }
    }

    pub fn set_due(&self) {
        self.is_due.store(true, Relaxed);
    }

    pub fn is_deferred(&self) -> bool {
        self.is_deferred.load(Relaxed)
    }

    /// Whether the batch as a whole lacks memory, which is no sample's fault.
    pub fn is_short(&self) -> bool {
        self.is_deferred() || self.has_failed.load(Relaxed)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.release();
    }
}
