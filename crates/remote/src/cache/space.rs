//! Keeping the cache within its limit. Its files grow only under the lock of a file that counts their bytes, and the
//! count is never too low, whenever a process is killed.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use forebay_core::fork::{PerProcess, lock};
use forebay_core::storage::{FileLock, local};
use forebay_core::{Error, Result};

/// The files are spread over this many folders.
const FOLDERS: u128 = 16;
/// The count, and its complement.
const COUNT: u64 = 16;

pub struct Space {
    pub folder: PathBuf,
    pub limit: u64,
}

/// Opens a file for writing, and makes it for this user alone if need be.
pub fn open_private(path: &Path) -> io::Result<File> {
    let open = || File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(path);
    open().or_else(|_| local::create_private_folder(path.parent().unwrap_or(path)).and_then(|()| open()))
}

impl Space {
    /// By default the limit is half of what the disk would have free without the cache.
    pub fn new(folder: PathBuf, limit: Option<u64>) -> Result<Self> {
        let mut space = Self { folder, limit: limit.unwrap_or(u64::MAX) };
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
        // Threads queue here, and not in the kernel with a descriptor each.
        static TURN: PerProcess<Mutex<()>> = PerProcess::new();
        let (path, _turn) = (self.folder.join("count"), lock(TURN.get()));
        let count = FileLock::wait(&path).or_else(|_| open_private(&path).and_then(|_| FileLock::wait(&path)));
        let (count, mut words) = (count.map_err(|error| Error::unwritable(error, &path))?, [[0; 8]; 2]);
        let is_read = count.file().read_exact_at(words.as_flattened_mut(), 0).is_ok();
        let used = match words.map(u64::from_le_bytes) {
            [used, check] if is_read && used == !check => used,
            _ => {
                let private = count.file().set_permissions(Permissions::from_mode(0o600));
                private.map_err(|error| Error::unwritable(error, &path))?;
                self.evict(u64::MAX)?
            }
        };
        work(count.file(), used)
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
