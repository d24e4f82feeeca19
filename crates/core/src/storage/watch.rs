//! Noticing that a file is no longer the one that was opened.
//!
//! Readers note which files they touch. Before their result is used, each of those is looked at once more.

use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use super::{Location, local};
use crate::{Error, ErrorKind, Result};

/// What tells one state of a file from another without reading it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stamp {
    /// The file's size in bytes.
    pub size: u64,
    modified: (i64, i64),
    /// Unlike `modified`, no program can set it back. A new link or mode changes it too.
    changed: (i64, i64),
    /// Its device and inode, or what else tells a file from all others. Zeros if nothing does.
    pub identity: (u64, u64),
}

impl From<Metadata> for Stamp {
    fn from(of: Metadata) -> Self {
        let (modified, changed) = ((of.mtime(), of.mtime_nsec()), (of.ctime(), of.ctime_nsec()));
        Self { size: of.len(), modified, changed, identity: (of.dev(), of.ino()) }
    }
}

impl Stamp {
    /// That of an object with a `version` that changes when its content does.
    pub fn new(size: u64, version: u64) -> Self {
        Self { size, modified: (0, version as i64), ..Self::default() }
    }

    /// What was passed to [`new`](Self::new).
    pub fn version(self) -> u64 {
        self.modified.1 as u64
    }

    /// That of an open file.
    pub(super) fn of(file: &File) -> std::io::Result<Self> {
        local::retried(|| file.metadata()).map(Self::from)
    }

    /// What is the same in each run for as long as the file is. The device can differ from mount to mount, and some
    /// network filesystems make up their inodes anew.
    pub fn state(self, is_local: bool) -> impl std::hash::Hash {
        (self.size, self.modified, self.changed, is_local.then_some(self.identity.1))
    }

    /// When anything about the file last changed, to the second.
    pub fn changed(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs(self.changed.0.clamp(0, 1 << 40) as u64)
    }
}

/// The error for a file that is no longer the one that was opened.
#[cold]
pub fn changed(path: &Path) -> Error {
    Error::format("the file has changed since it was opened, or is gone. Open the dataset again.").in_file(path)
}

/// A file as it was when opened. Once it has been seen to differ, that stands.
pub(super) struct Watch {
    id: u64,
    pub path: Location,
    pub stamp: Stamp,
    pub is_local: bool,
    /// Whether it has changed, or a mapped page of it could not be read.
    pub is_bad: AtomicBool,
    has_changed: AtomicBool,
    /// The second in which it was last looked at, if it is on a network.
    looked: AtomicU64,
}

impl Watch {
    pub fn new(path: Location, stamp: Stamp, is_local: bool) -> Arc<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let id = NEXT.fetch_add(1, Ordering::Relaxed);
        Arc::new(Self { id, path, stamp, is_local, is_bad: false.into(), has_changed: false.into(), looked: 0.into() })
    }

    /// Fails if the file is known to have changed.
    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.is_bad.load(Ordering::Acquire) { Err(self.fault()) } else { Ok(()) }
    }

    #[cold]
    fn fault(&self) -> Error {
        match if self.has_changed.load(Ordering::Acquire) { Ok(None) } else { self.stamp_now() } {
            Err(error) => error,
            Ok(now) if self.differs(now) => changed(&self.path),
            Ok(_) => {
                let message = "a mapped page of it cannot be read. Check its disk, and open the dataset again.";
                crate::guard::noted(Error::new(ErrorKind::Unavailable, message).in_file(&self.path))
            }
        }
    }

    fn stamp_now(&self) -> Result<Option<Stamp>> {
        self.path.stamp()
    }

    fn differs(&self, now: Option<Stamp>) -> bool {
        let state = |stamp: Stamp| (stamp.size, stamp.modified, self.is_local.then_some(stamp.identity));
        let differs = now.map(state) != Some(state(self.stamp));
        if differs {
            self.has_changed.store(true, Ordering::Release);
            self.is_bad.store(true, Ordering::Release);
        }
        differs
    }

    /// Fails unless `now` is the same file, with the same content.
    pub fn compare(&self, now: Option<Stamp>) -> Result<()> {
        self.differs(now);
        self.check()
    }

    /// Asks the filesystem: a local one each time, and a server once a second.
    pub fn look(&self) -> Result<()> {
        let second = || SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        if !self.is_local && self.looked.swap(second(), Ordering::Relaxed) == second() {
            return self.check();
        }
        match self.stamp_now() {
            // A file that is open can be read without the permission to look it up.
            Err(error) if error.kind() == ErrorKind::Io => self.check(),
            now => self.compare(now?),
        }
    }
}

/// Something other than an opened file that values are read from.
pub trait Watched: Send + Sync {
    /// Fails if what was read from it must not be used.
    fn look(&self) -> Result<()>;
}

/// The files that some work has read.
#[derive(Default)]
pub struct Touched {
    watches: Vec<Arc<Watch>>,
    /// The `id` of some of them, so that a run of samples from a few files notes each once.
    lately: [u64; 16],
    others: Vec<Arc<dyn Watched>>,
}

impl Touched {
    /// Notes a file that is about to be read. Fails if it is known to have changed.
    #[inline]
    pub(super) fn note(&mut self, watch: &Arc<Watch>) -> Result<()> {
        watch.check()?;
        let place = &mut self.lately[(watch.id % 16) as usize];
        if *place != watch.id {
            *place = watch.id;
            if self.watches.len() == self.watches.capacity() && self.watches.len() >= 1024 {
                self.drop_repeats();
                self.watches.reserve(self.watches.len());
            }
            self.watches.push(watch.clone());
        }
        Ok(())
    }

    /// Notes something else that is about to be read.
    #[inline]
    pub fn note_other(&mut self, watched: &Arc<impl Watched + 'static>) {
        if self.others.last().is_none_or(|last| !std::ptr::addr_eq(Arc::as_ptr(last), Arc::as_ptr(watched))) {
            self.others.push(watched.clone());
        }
    }

    /// Takes over the files of `other`.
    pub fn add(&mut self, other: Self) {
        self.watches.extend(other.watches);
        self.others.extend(other.others);
    }

    fn drop_repeats(&mut self) {
        self.watches.sort_unstable_by_key(Arc::as_ptr);
        self.watches.dedup_by(|a, b| Arc::ptr_eq(a, b));
        self.others.sort_unstable_by_key(|other| Arc::as_ptr(other).addr());
        self.others.dedup_by(|a, b| Arc::ptr_eq(a, b));
    }

    /// Looks at every file, and fails if one has changed. What was read must then not be used.
    pub fn look(mut self) -> Result<()> {
        self.drop_repeats();
        let others = self.others.iter().map(|other| other.look());
        self.watches.iter().map(|watch| watch.look()).chain(others).reduce(Result::and).unwrap_or(Ok(()))
    }
}
