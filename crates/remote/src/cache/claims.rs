//! Keeping the processes of a host from fetching the same pages at once, by locks on ranges of one empty file.
//! Such locks end with their process, and a forked child has none of them.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::time::{Duration, Instant};

/// A process that has not got the pages by then may be stopped, so they are fetched twice.
const PATIENCE: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_millis(5);

pub struct Claims(File);

/// A lock, until it is dropped.
pub struct Claim<'a>(&'a Claims, Range<u64>);

impl Claims {
    pub fn open(folder: &Path) -> io::Result<Self> {
        super::space::open_private(&folder.join("claims")).map(Self)
    }

    fn set(&self, kind: impl Into<i64>, range: &Range<u64>) -> io::Result<()> {
        // SAFETY: the structure holds only integers, and the call only reads it.
        let result = unsafe {
            let mut lock = std::mem::zeroed::<libc::flock>();
            (lock.l_type, lock.l_whence) = (kind.into() as _, libc::SEEK_SET as _);
            (lock.l_start, lock.l_len) = (range.start as _, (range.end - range.start) as _);
            libc::fcntl(self.0.as_raw_fd(), libc::F_SETLK, &raw const lock)
        };
        if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }

    pub async fn take(&self, id: u128, pages: Range<u64>) -> Option<Claim<'_>> {
        let (first, start) = ((id >> 66) as u64, Instant::now());
        let range = first + pages.start..first + pages.end;
        while let Err(error) = self.set(libc::F_WRLCK, &range) {
            if !matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EACCES)) || start.elapsed() > PATIENCE {
                return None;
            }
            tokio::time::sleep(PAUSE).await;
        }
        Some(Claim(self, range))
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        _ = self.0.set(libc::F_UNLCK, &self.1);
    }
}
