//! What there is: the files in folders and in archives, as trees of names.

mod archive;
mod folder;
mod patterns;
mod sources;

use std::path::{Path, PathBuf};

pub use archive::ArchiveTree;
pub use folder::{Folder, UNFINISHED};
use forebay_core::Result;
use forebay_core::storage::{EntryKind, Location, Names, Region};
pub use sources::{Found, Named, Sources};

use crate::formats::Format;
use crate::wire::names::{is_hidden, natural};

/// Named files in one or more shards. A file is known by its position, and a shard's files follow one another.
pub trait Tree: Sync {
    /// The format of the archives that hold the files, if they lie in such.
    fn archive(&self) -> Option<Format>;
    /// The number of files.
    fn count(&self) -> usize;
    /// A file's `/`-separated name within its shard.
    fn name(&self, file: usize) -> &[u8];
    /// The shard that a file is in.
    fn shard(&self, file: usize) -> usize;
    /// A file's full path.
    fn path(&self, file: usize) -> PathBuf;
    /// A file's bytes, for a look while opening.
    fn peek(&self, file: usize) -> Result<Region>;
    /// Folders with no file in them, named as files are.
    fn empty_folders(&self) -> &[Vec<u8>];
    /// The files and folders that are no part of it for their names.
    fn hidden(&self) -> &Names;
    /// The arguments of `fb.open` for `folder`, with which the name of `file` begins.
    fn call_for(&self, file: usize, folder: &[u8]) -> String;
    /// What lies around it.
    fn places(&self) -> &dyn Places;

    /// Whether the user named the files one by one. Their order then stands, and nothing beside them is looked at.
    fn is_listed(&self) -> bool {
        false
    }

    /// Whether an archive holds an earlier file of this name too.
    fn is_rewritten(&self, _file: usize) -> bool {
        false
    }

    /// Whether this file is only in the tree because it lies beside those that the user named.
    fn is_beside(&self, _file: usize) -> bool {
        false
    }
}

impl dyn Tree + '_ {
    /// The full path of `folder`, with which the name of `file` begins, and which is empty or ends in `/`.
    pub fn path_of(&self, file: usize, folder: &[u8]) -> PathBuf {
        let depth = self.name(file)[folder.len()..].split(|&byte| byte == b'/').count();
        self.path(file).ancestors().nth(depth).unwrap_or(Path::new("/")).to_owned()
    }

    /// Sorts shard after shard, and within one with 2 before 10.
    pub fn sort_naturally(&self, files: &mut [usize]) {
        let mut keyed: Vec<_> = files.iter().map(|&file| (self.shard(file), self.name(file), file)).collect();
        keyed.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| natural(a.1, b.1)));
        files.iter_mut().zip(keyed).for_each(|(file, key)| *file = key.2);
    }
}

/// Files and folders by their full paths, within a tree or not.
pub trait Places {
    /// What is in `folder` and not hidden, with whether each is a folder. Nothing, if it cannot be looked into.
    fn entries(&self, folder: &Path) -> Vec<(PathBuf, bool)>;
    /// All of a file.
    fn read(&self, file: &Path) -> Result<Vec<u8>>;
}

impl Places for Location {
    // A failure of the store stays with the guard around the opening.
    fn entries(&self, folder: &Path) -> Vec<(PathBuf, bool)> {
        let entries = self.at(folder).list().unwrap_or_default();
        let shown = entries.iter().filter(|(name, _)| !is_hidden(name.as_encoded_bytes()));
        let readable = shown.filter(|(_, kind)| matches!(kind, EntryKind::File | EntryKind::Folder));
        let mut found: Vec<_> = readable.map(|(name, kind)| (folder.join(name), kind == EntryKind::Folder)).collect();
        found.sort_unstable();
        found
    }

    fn read(&self, file: &Path) -> Result<Vec<u8>> {
        Location::read(&self.at(file))
    }
}

/// A store, and the paths in it that were looked at, on which a kept plan then depends.
pub struct Consulted {
    pub store: Location,
    paths: std::sync::Mutex<Names>,
}

impl Consulted {
    fn new(store: Location) -> Self {
        Self { store, paths: Default::default() }
    }

    fn note(&self, path: &Path) -> &dyn Places {
        forebay_core::fork::lock(&self.paths).push(&[path.as_os_str().as_encoded_bytes()]);
        &self.store
    }

    pub fn paths(&self) -> Names {
        forebay_core::fork::lock(&self.paths).clone()
    }
}

impl Places for Consulted {
    fn entries(&self, folder: &Path) -> Vec<(PathBuf, bool)> {
        self.note(folder).entries(folder)
    }

    fn read(&self, file: &Path) -> Result<Vec<u8>> {
        self.note(file).read(file)
    }
}
