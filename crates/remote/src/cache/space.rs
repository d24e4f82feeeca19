//! Keeping the cache within its limit. Its files grow only under the lock of a file that counts their bytes, and the
//! count is never too low, whenever a process is killed.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use forebay_core::fork::{PerProcess, lock};
use forebay_core::storage::local;
use forebay_core::{Error, Result};
use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::io::Errno;

use super::recent;

/// The files are spread over this many folders.
const FOLDERS: u128 = 16;
/// The count, and its complement.
const COUNT: u64 = 16;

pub struct Space {
    pub folder: PathBuf,
    pub limit: u64,
    /// Tells it from all others in this process.
    pub user: u64,
    count: Option<File>,
}

/// A lock on the count is the whole process's, and ends when the process closes any descriptor of that file. So threads
/// take turns here at both.
static TURN: PerProcess<Mutex<()>> = PerProcess::new();

impl Drop for Space {
    fn drop(&mut self) {
        recent::files().forget(self.user);
        recent::pages().forget(self.user);
        let _turn = lock(TURN.get());
        self.count = None;
    }
}

/// Opens a file for writing, and makes it for this user alone if need be.
pub fn open_private(path: &Path) -> io::Result<File> {
    let open = || File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(path);
    open().or_else(|_| local::create_private_folder(path.parent().unwrap_or(path)).and_then(|()| open()))
}

impl Space {
    /// By default the limit is half of what the disk would have free without the cache.
    pub fn new(folder: PathBuf, limit: Option<u64>) -> Result<Self> {
        static USERS: AtomicU64 = AtomicU64::new(0);
        let count = open_private(&folder.join("count")).map_err(|error| Error::unwritable(error, &folder))?;
        let (user, count) = (USERS.fetch_add(1, Relaxed), Some(count));
        let mut space = Self { folder, limit: limit.unwrap_or(u64::MAX), user, count };
        let used = space.counting(|used| Ok(*used))?;
        if limit.is_none() {
            let disk = rustix::fs::statvfs(&space.folder).map_err(|error| Error::io(error, &space.folder))?;
            space.limit = (disk.f_bavail.saturating_mul(disk.f_frsize) / 2).saturating_add(used / 2);
        } else if used > space.limit {
            space.trim(space.room())?;
        }
        Ok(space)
    }

    /// What is left after the oldest files have made room.
    pub fn room(&self) -> u64 {
        self.limit / 10 * 9
    }

    pub fn path(&self, id: u128, number: u64) -> PathBuf {
        self.folder.join(format!("{:x}/{id:032x}-{number}", id % FOLDERS))
    }

    /// Lets `work` change the count, and nobody else meanwhile.
    fn counting<T>(&self, work: impl FnOnce(&mut u64) -> Result<T>) -> Result<T> {
        self.locked(|count, mut used| work(&mut used).and_then(|done| self.write(count, used).map(|()| done)))
    }

    fn locked<T>(&self, work: impl FnOnce(&File, u64) -> Result<T>) -> Result<T> {
        let (Some(count), _turn) = (&self.count, lock(TURN.get())) else { unreachable!("it is closed when dropped") };
        // Some network filesystems have no locks.
        while fcntl_lock(count, FlockOperation::LockExclusive) == Err(Errno::INTR) {}
        let mut words = [[0; 8]; 2];
        let is_read = count.read_exact_at(words.as_flattened_mut(), 0).is_ok();
        let used = match words.map(u64::from_le_bytes) {
            [used, check] if is_read && used == !check => Ok(used),
            _ => self.evict(u64::MAX),
        };
        let result = used.and_then(|used| work(count, used));
        _ = fcntl_lock(count, FlockOperation::Unlock);
        result
    }

    fn write(&self, count: &File, used: u64) -> Result<()> {
        let written = count.write_all_at([used, !used].map(u64::to_le_bytes).as_flattened(), 0);
        written.map_err(|error| Error::unwritable(error, &self.folder))
    }

    /// Removes the files that were used longest ago until at most `most` bytes are left, and returns how many those are.
    pub fn trim(&self, most: u64) -> Result<u64> {
        self.counting(|used| self.evict(most).inspect(|left| *used = *left))
    }

    fn evict(&self, most: u64) -> Result<u64> {
        let mut files = Vec::new();
        for folder in (0..FOLDERS).map(|number| self.folder.join(format!("{number:x}"))) {
            let paths = if local::stat(&folder)?.is_some() { local::inside(&folder)? } else { Vec::new() };
            for path in paths {
                let Some(file) = local::stat_link(&path)? else { continue };
                files.push((file.accessed().ok().max(file.modified().ok()), file.len(), path));
            }
        }
        let mut used: u64 = files.iter().map(|file| file.1).sum();
        files.sort_unstable_by_key(|file| file.0);
        for (_, len, path) in files {
            if used <= most {
                break;
            }
            local::remove(&path)?;
            used -= len;
        }
        Ok(used)
    }

    /// Makes the file at `path`, which begins with `table` bytes, `len` longer, and returns where those start.
    /// `None` if they are too many for this cache.
    pub fn extend(&self, path: &Path, table: u64, len: u64) -> Result<Option<(File, u64)>> {
        let Some(most) = self.limit.checked_sub(table + len + COUNT) else { return Ok(None) };
        self.locked(|count, used| {
            let used = if used > most { self.evict(most.min(self.room()))? } else { used };
            let failed = |error| Error::unwritable(error, path);
            let file = open_private(path).map_err(failed)?;
            let size = file.metadata().map_err(failed)?.len();
            let place = size.max(table);
            self.write(count, used + (place + len - size))?;
            file.set_len(place + len).map_err(failed)?;
            Ok(Some((file, place)))
        })
    }
}
