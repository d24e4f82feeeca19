//! What was learnt about some content while reading it, and saves time when the same content is read again.

use std::hash::Hash;
use std::sync::Arc;

use xxhash_rust::xxh3::Xxh3;

use super::cache::{Cache, Key};
use crate::fork::PerProcess;
use crate::limits;

/// What an entry takes besides its notes.
const OVERHEAD: u64 = 160;

/// A process's notes of one kind. They take at most a 64th of its share of the memory, and never over 512 MiB.
pub struct Notes<T>(PerProcess<Cache<Arc<[T]>>>);

/// Names content by a digest of 128 bits, so that no note outlives a change.
#[derive(Clone, Copy)]
pub struct Subject(Key);

impl Subject {
    /// `content` must be all that the notes depend on.
    pub fn of(content: impl Hash) -> Self {
        let mut hasher = Xxh3::new();
        content.hash(&mut hasher);
        let digest = hasher.digest128();
        Self(((digest >> 64) as u64, digest as u64))
    }
}

impl<T: Clone + Send + Sync> Notes<T> {
    /// None yet.
    #[expect(clippy::new_without_default, reason = "it is for statics")]
    pub const fn new() -> Self {
        Self(PerProcess::new())
    }

    fn cache(&self) -> &Cache<Arc<[T]>> {
        self.0.get_or(|| Cache::new((limits::memory_share() / 64).min(512 << 20)))
    }

    /// Those on `subject`, unless they have had to make room.
    pub fn get(&self, subject: Subject) -> Option<Arc<[T]>> {
        self.cache().get(subject.0)
    }

    /// Replaces those on `subject`.
    pub fn set(&self, subject: Subject, notes: &[T]) {
        self.cache().insert(subject.0, notes.into(), size_of_val(notes) as u64 + OVERHEAD);
    }
}
