//! What the loader's threads hand work over with. Under the feature `shuttle`, tests get stand-ins whose order they choose.

#[cfg(not(all(test, feature = "shuttle")))]
use std as provider;
use std::sync::PoisonError;

pub use provider::sync::atomic::{AtomicBool, AtomicUsize};
pub use provider::sync::{Condvar, Mutex, MutexGuard, RwLock};
pub use provider::thread;
#[cfg(all(test, feature = "shuttle"))]
use shuttle as provider;

/// As [`forebay_core::fork::lock`].
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
