//! State that survives `fork`.
//!
//! A forked child inherits the locks of threads that do not exist in it. So whatever holds locks or threads lives in
//! a [`PerProcess`], which the child abandons and builds anew.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

static FORKS: AtomicU64 = AtomicU64::new(0);

/// A number that differs between a process and each of its forked descendants.
pub fn generation() -> u64 {
    static WATCHING: AtomicBool = AtomicBool::new(false);
    extern "C" fn count() {
        FORKS.fetch_add(1, Ordering::Relaxed);
    }
    if !WATCHING.load(Ordering::Acquire) {
        // SAFETY: the handler only touches an atomic, which is allowed after a fork. Racing threads may register it
        // twice, which does no harm.
        unsafe { libc::pthread_atfork(None, None, Some(count)) };
        WATCHING.store(true, Ordering::Release);
    }
    FORKS.load(Ordering::Relaxed)
}

/// Locks `mutex`, also after a panic: panics are reported where they happen, and leave no guarded state half changed.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A value that is made on first use in each process. A child leaks the one that it inherited.
pub struct PerProcess<T> {
    current: AtomicPtr<(u64, T)>,
    /// Shared like a `OnceLock<T>`: any thread may make the value, use it or drop it.
    threads: PhantomData<std::sync::OnceLock<T>>,
}

impl<T> PerProcess<T> {
    /// An empty cell.
    pub const fn new() -> Self {
        Self { current: AtomicPtr::new(ptr::null_mut()), threads: PhantomData }
    }

    /// This process's value, if it has made one.
    pub fn peek(&self) -> Option<&T> {
        self.own(self.current.load(Ordering::Acquire))
    }

    fn own(&self, seen: *mut (u64, T)) -> Option<&T> {
        // SAFETY: a published pointer comes from a `Box` that is freed only in `drop`.
        unsafe { seen.as_ref() }.filter(|(made_in, _)| *made_in == generation()).map(|(_, value)| value)
    }

    /// This process's value. Racing threads may each call `make`; one result is kept.
    pub fn get_or(&self, make: impl Fn() -> T) -> &T {
        loop {
            let seen = self.current.load(Ordering::Acquire);
            if let Some(value) = self.own(seen) {
                return value;
            }
            let made = Box::into_raw(Box::new((generation(), make())));
            if self.current.compare_exchange(seen, made, Ordering::AcqRel, Ordering::Acquire).is_err() {
                // SAFETY: `made` was never published.
                drop(unsafe { Box::from_raw(made) });
            }
        }
    }

    /// This process's value, which starts as the default.
    pub fn get(&self) -> &T
    where
        T: Default,
    {
        self.get_or(T::default)
    }
}

impl<T> Default for PerProcess<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        if self.peek().is_some() {
            // SAFETY: the pointer comes from a `Box`, and `&mut self` shows that nothing borrows it.
            drop(unsafe { Box::from_raw(*self.current.get_mut()) });
        }
    }
}
