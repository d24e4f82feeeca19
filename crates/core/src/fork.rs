//! State that survives `fork`.
//!
//! A forked child inherits the locks of threads that do not exist in it. So whatever holds locks or threads lives in
//! a [`PerProcess`], which the child abandons and builds anew. What the child must keep is a [`ForkSafe`], or a cell that
//! is [set once](set_once): a fork waits while either is being changed.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

static FORKS: AtomicU64 = AtomicU64::new(0);
static BEGUN: AtomicU64 = AtomicU64::new(0);
/// The forks that are waiting or under way, and the threads that they wait for.
static FORKING: AtomicUsize = AtomicUsize::new(0);
static UNFORKED: AtomicUsize = AtomicUsize::new(0);

#[inline]
fn watch_forks() {
    static WATCHING: AtomicBool = AtomicBool::new(false);
    extern "C" fn before() {
        BEGUN.fetch_add(1, Ordering::SeqCst);
        FORKING.fetch_add(1, Ordering::SeqCst);
        while UNFORKED.load(Ordering::SeqCst) > 0 {
            std::thread::yield_now();
        }
    }
    extern "C" fn in_parent() {
        FORKING.fetch_sub(1, Ordering::SeqCst);
    }
    extern "C" fn in_child() {
        FORKS.fetch_add(1, Ordering::Relaxed);
        FORKING.store(0, Ordering::SeqCst);
        UNFORKED.store(0, Ordering::SeqCst);
    }
    if !WATCHING.load(Ordering::Acquire) {
        // SAFETY: the handlers only touch atomics, which is allowed around a fork. Racing threads may register them
        // twice, which does no harm.
        unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
        WATCHING.store(true, Ordering::Release);
    }
}

/// A number that differs between a process and each of its forked descendants.
pub fn generation() -> u64 {
    watch_forks();
    FORKS.load(Ordering::Relaxed)
}

/// A number that changes with each fork, in the parent and in the child.
pub fn count() -> u64 {
    watch_forks();
    BEGUN.load(Ordering::SeqCst)
}

/// While it lasts, the process does not fork. Its thread must not wait for the GIL, nor make a second one.
struct Unforked;

impl Unforked {
    fn begin() -> Self {
        watch_forks();
        loop {
            UNFORKED.fetch_add(1, Ordering::SeqCst);
            if FORKING.load(Ordering::SeqCst) == 0 {
                return Self;
            }
            drop(Self);
            while FORKING.load(Ordering::SeqCst) > 0 {
                std::thread::yield_now();
            }
        }
    }
}

impl Drop for Unforked {
    fn drop(&mut self) {
        UNFORKED.fetch_sub(1, Ordering::SeqCst);
    }
}

/// Puts `value` in `cell`, unless another thread was quicker, and returns what is there.
#[expect(clippy::disallowed_methods, reason = "no child can find the cell half set")]
pub fn set_once<T>(cell: &OnceLock<T>, value: T) -> &T {
    let (mut value, _unforked) = (Some(value), Unforked::begin());
    cell.get_or_init(|| value.take().unwrap_or_else(|| unreachable!("it is called once")))
}

/// A mutex that a child always finds unlocked, with its value whole. Hold it briefly, and never two at once.
#[derive(Default)]
pub struct ForkSafe<T>(Mutex<T>);

/// The lock of a [`ForkSafe`].
pub struct ForkSafeGuard<'a, T> {
    value: MutexGuard<'a, T>,
    _unforked: Unforked,
}

impl<T> ForkSafe<T> {
    /// Wraps `value`.
    pub const fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    /// Locks it.
    pub fn lock(&self) -> ForkSafeGuard<'_, T> {
        let unforked = Unforked::begin();
        ForkSafeGuard { value: lock(&self.0), _unforked: unforked }
    }

    /// Lends the value to a handler that runs in a child, possibly before the fork is known to be over.
    pub(crate) fn in_child(&self, work: impl FnOnce(&mut T)) {
        if let Ok(mut value) = self.0.try_lock() {
            work(&mut value);
        }
    }
}

impl<T> Deref for ForkSafeGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for ForkSafeGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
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
