//! What a dataset is made of: its files, and digests by which anything derived from it is known to be current.

use std::collections::HashSet;
use std::hash::Hash;
use std::path::Path;

use xxhash_rust::xxh3::Xxh3;

use crate::storage::Stamp;

/// Gathers from each [`Source`](crate::Source) whatever decides its values.
#[derive(Clone, Default)]
pub struct Fingerprint {
    recipe: Xxh3,
    content: Xxh3,
    /// The number of files.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
    /// Whether something that cannot be described, such as a callable, has a say.
    pub is_opaque: bool,
    watched: HashSet<(u64, u64)>,
    /// Whether one of the watched files is among them.
    pub saw_watched: bool,
    /// If it is set, gathers the present [versions](crate::Context::versions) of all that may change unnoticed.
    pub versions: Option<Vec<u64>>,
}

impl Fingerprint {
    /// A survey that also looks out for the files with these devices and inodes.
    pub fn watching(watched: HashSet<(u64, u64)>) -> Self {
        Self { watched, ..Self::default() }
    }

    /// Notes a setting or a step.
    pub fn step(&mut self, what: impl Hash) {
        what.hash(&mut self.recipe);
    }

    /// Notes data that is held in memory.
    pub fn content(&mut self, what: impl Hash) {
        what.hash(&mut self.content);
    }

    /// Notes a file.
    pub fn file(&mut self, path: &Path, stamp: Stamp, is_local: bool) {
        (self.files, self.bytes) = (self.files + 1, self.bytes + stamp.size);
        self.saw_watched |= self.watched.contains(&stamp.identity);
        self.content((path, stamp.state(is_local)));
    }

    /// A digest of the settings and steps. It stays when the data changes.
    pub fn recipe(&self) -> u128 {
        self.recipe.digest128()
    }

    /// A digest of everything, and of Forebay's version.
    pub fn digest(&self) -> u128 {
        let mut all = self.content.clone();
        (self.recipe(), env!("CARGO_PKG_VERSION")).hash(&mut all);
        all.digest128()
    }
}

/// A quick checksum, for Forebay's own caches.
pub fn checksum(bytes: &[u8]) -> u64 {
    xxhash_rust::xxh3::xxh3_64(bytes)
}

/// A number that tells `what` from other values, within one release.
pub fn digest(what: impl Hash) -> u64 {
    let mut hasher = Xxh3::new();
    what.hash(&mut hasher);
    hasher.digest()
}
