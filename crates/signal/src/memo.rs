//! Results that are worked out once and then shared between threads.

use std::sync::{Mutex, OnceLock};

use forebay_core::Result;
use forebay_core::fork::{PerProcess, lock, set_once};

/// Results for the few keys that recur, such as a filter for each rate. Looking one up takes no lock.
pub struct Memo<K, V>(Box<[OnceLock<(K, V)>]>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self((0..64).map(|_| OnceLock::new()).collect())
    }
}

impl<K: PartialEq + Clone, V: Clone> Memo<K, V> {
    /// The result for `key`. Once the memo is full, `make` is called each time for new keys.
    pub fn get(&self, key: &K, make: impl FnOnce() -> Result<V>) -> Result<V> {
        if let Some((_, value)) = self.0.iter().map_while(OnceLock::get).find(|(known, _)| known == key) {
            return Ok(value.clone());
        }
        let value = make()?;
        if let Some(free) = self.0.iter().find(|slot| slot.get().is_none()) {
            set_once(free, (key.clone(), value.clone()));
        }
        Ok(value)
    }
}

/// The result of a pass over a recording. Threads that need it at once wait for one of them to make it.
pub struct Memoized<T> {
    value: OnceLock<T>,
    making: PerProcess<Mutex<()>>,
}

impl<T> Default for Memoized<T> {
    fn default() -> Self {
        Self { value: OnceLock::new(), making: PerProcess::new() }
    }
}

impl<T> Memoized<T> {
    pub fn get(&self, make: impl FnOnce() -> Result<T>) -> Result<&T> {
        if let Some(value) = self.value.get() {
            return Ok(value);
        }
        let _turn = lock(self.making.get());
        match self.value.get() {
            Some(value) => Ok(value),
            None => make().map(|value| set_once(&self.value, value)),
        }
    }
}
