//! Trees of files, on disk or in archives: which are samples, in what order, and with which labels.

mod classes;
mod disk;
mod family;
mod keys;
mod packed;
mod plan;
mod remembered;
mod samples;

use std::path::PathBuf;

pub use classes::{Layout, sort_naturally};
pub use disk::{open as open_on_disk, open_recording};
use forebay_core::storage::{Ahead, FileList, Region};
use forebay_core::{Block, Context, Fingerprint, Result};
pub use keys::role_of;
pub use plan::{Plan, labelled, noted_plan, plan};
pub use samples::{Role, Samples};

use crate::Format;

/// What holds the files of a tree.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Container {
    Disk,
    Archive(Format),
}

/// Named files in one or more shards. A file is known by its position, and a shard's files follow one another.
pub trait Tree: Sync {
    /// What holds the files.
    fn container(&self) -> Container;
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
    /// The call that opens `folder`, with which the name of `file` begins.
    fn call_for(&self, file: usize, folder: &[u8]) -> String;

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

/// The files of a tree that hold samples, in the samples' order.
pub trait Members: Send + Sync {
    /// The number of places for a file.
    fn count(&self) -> usize;
    /// Whether a place has its file.
    fn has(&self, index: usize) -> bool;
    /// A file's full path.
    fn path(&self, index: usize) -> PathBuf;
    /// A file's bytes. `expected` is a guess at its size.
    fn region(&self, index: usize, expected: u64, cx: &mut Context) -> Result<Region>;
    /// Tells `fingerprint` of the files on disk.
    fn fingerprint(&self, fingerprint: &mut Fingerprint) -> Result<()>;
    /// Tells `ahead` where a file lies.
    fn byte_ranges<'a>(&'a self, index: usize, ahead: &mut Ahead<'a>);

    /// The block of an archive that a file lies in.
    fn block(&self, _index: usize) -> Option<Block> {
        None
    }

    /// The members as loose files, if they are.
    fn as_files(&self) -> Option<&FileList> {
        None
    }
}

/// The block of a sample in files of its own. Neighbours in order tend to be neighbours on disk.
pub fn loose_block(index: u64) -> Block {
    Block::plain(index, 16 << 10)
}
