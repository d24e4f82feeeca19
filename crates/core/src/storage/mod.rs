//! Stored bytes. A format reads a [`Region`] and never learns whether it is a descriptor, a mapping or memory.

mod ahead;
mod backends;
mod blocks;
mod cache;
mod faults;
mod file;
mod file_list;
pub mod local;
mod lock;
mod mapping;
mod names;
mod notes;
mod open;
mod permissions;
mod region;
#[cfg(target_os = "linux")]
mod ring;
mod shared;
mod store;
pub mod testing;
mod url;
mod watch;

use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::str::FromStr;

pub use ahead::{Ahead, Upcoming, Wanted, prefetch};
pub(crate) use ahead::{copy_rows, widened};
pub use blocks::{BlockCache, Blocks};
pub use faults::listen;
pub(crate) use faults::remove_zeros;
pub use file::StoredFile;
pub use file_list::FileList;
pub use lock::FileLock;
pub use names::Names;
pub use notes::{Notes, Subject};
pub use open::OpenedFile;
pub(crate) use open::Recent;
pub use permissions::copy_permissions;
pub use region::{Reader, Region};
pub use shared::SharedMapping;
pub use store::{Entries, EntryKind, Location, Store};
pub use url::{StorageOptions, url_scheme};
pub use watch::{Stamp, Touched, Watched, changed};

use crate::{Error, Result};

/// Bytes that are read at an offset, from any thread.
pub trait Storage: Send + Sync {
    /// The number of bytes.
    fn size(&self) -> u64;

    /// Fills `to` from `offset`. The range is within [`size`](Self::size).
    fn read_at(&self, offset: u64, to: &mut [u8]) -> Result<()>;

    /// All the bytes, if they are in this process's address space.
    fn resident(&self) -> Option<&[u8]> {
        None
    }

    /// Whether users may hold views of the resident bytes. Passing buffers say no, so that users get copies.
    fn lends(&self) -> bool {
        false
    }

    /// Whether the resident bytes are a file's own, and change with it.
    fn is_mapped(&self) -> bool {
        false
    }

    /// Has the system fetch a range from the disk, and does not wait for that.
    fn advise(&self, _offset: u64, _len: u64) {}

    /// Whether the bytes come over a network, so that each read which was not [fetched](Self::fetch) waits for that.
    fn is_remote(&self) -> bool {
        false
    }

    /// Requests a range from a remote store, and does not wait for it. Returns the bytes that were not here or on
    /// their way.
    fn fetch(&self, _range: Range<u64>) -> u64 {
        0
    }
}

/// How stored bytes are reached. It never changes a value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// Maps large local files, and reads small ones and all that are on a network.
    #[default]
    Auto,
    /// Reads at an offset, when needed.
    Lazy,
    /// Maps files.
    Mmap,
    /// Reads all stored bytes into memory when opening.
    Eager,
}

impl FromStr for Mode {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "auto" => Ok(Self::Auto),
            "lazy" => Ok(Self::Lazy),
            "mmap" => Ok(Self::Mmap),
            "eager" => Ok(Self::Eager),
            _ => Err(Error::usage(format!("mode={name:?} is unknown. Use \"auto\", \"lazy\", \"mmap\" or \"eager\"."))),
        }
    }
}

/// Forebay's own place in the user's cache folder, which may not exist yet.
pub fn cache_folder() -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let usual = || variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    variable("FOREBAY_CACHE_DIR").or_else(|| Some(usual()?.join("forebay")))
}

/// An empty file in memory, which is in no folder. `/proc` shows `name`.
pub fn nameless_file(name: &str) -> std::io::Result<File> {
    #[cfg(target_os = "linux")]
    let file = rustix::fs::memfd_create(name, rustix::fs::MemfdFlags::CLOEXEC)?.into();
    #[cfg(not(target_os = "linux"))]
    let file = tempfile::Builder::new().prefix(name).tempfile()?.into_file();
    Ok(file)
}

/// Filesystems on a network that change a folder's times whenever a name in it changes.
const SHARED: [u32; 10] = [
    0x0000_6969, // NFS
    0x0BD0_0BD0, // Lustre
    0x4750_4653, // GPFS
    0x00C3_6400, // Ceph
    0x1983_0326, // BeeGFS
    0x5346_414F, // AFS
    0x6B41_4653, // kAFS
    0xAAD7_AAEA, // PanFS
    0x1803_1977, // WekaFS
    0x2003_0528, // OrangeFS
];
/// Those that can stand for anything, such as an object store.
const FOREIGN: [u32; 5] = [
    0x6573_5546, // FUSE
    0xFF53_4D42, // CIFS
    0xFE53_4D42, // SMB2
    0x0000_517B, // SMB
    0x0102_1997, // 9p
];

/// The type of the filesystem that `path` is on, if it is known.
fn filesystem(path: &Path) -> Option<u32> {
    rustix::fs::statfs(path).ok().filter(|_| cfg!(target_os = "linux")).map(|filesystem| filesystem.f_type as _)
}

/// Whether `path` is known to be on a local filesystem.
fn is_local(path: &Path) -> bool {
    filesystem(path).is_some_and(|kind| !SHARED.contains(&kind) && !FOREIGN.contains(&kind))
}

/// Whether the times of folders at `path` are known to show when a name in them has changed.
fn has_folder_times(path: &Path) -> bool {
    filesystem(path).is_some_and(|kind| !FOREIGN.contains(&kind))
}
