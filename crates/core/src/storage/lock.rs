//! Locks on files, which keep out other threads and other processes alike.
#![allow(unsafe_code)]
#![expect(clippy::disallowed_methods, reason = "this is what stands in for them")]

use std::fs::{File, TryLockError};
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::local::retried;
use crate::fork::ForkSafe;

/// The descriptors of all locks. A forked child lets go of them, or it would hold the locks for as long as it lives.
static DESCRIPTORS: ForkSafe<Vec<RawFd>> = ForkSafe::new(Vec::new());

extern "C" fn let_go() {
    // SAFETY: these calls are allowed after a fork. Each descriptor is a lock's own, and stays valid for its drop.
    unsafe {
        let nothing = libc::open(c"/dev/null".as_ptr(), libc::O_RDONLY | libc::O_CLOEXEC);
        DESCRIPTORS.in_child(|descriptors| descriptors.drain(..).for_each(|own| _ = libc::dup2(nothing, own)));
        libc::close(nothing);
    }
}

/// The lock on a file or a folder, until it is dropped. Its holder may remove or rename the file.
pub struct FileLock(Option<File>);

impl FileLock {
    /// Waits for the lock on `path`. If no folder is there, it is a file that is made where needed.
    pub fn wait(path: &Path) -> io::Result<Self> {
        Self::take(path, File::lock)
    }

    /// As [`wait`](Self::wait), but fails with `WouldBlock` if someone has the lock.
    pub fn now(path: &Path) -> io::Result<Self> {
        Self::take(path, |file| file.try_lock().map_err(TryLockError::into))
    }

    /// The file, open for reading and writing unless it is a folder.
    pub fn file(&self) -> &File {
        self.0.as_ref().unwrap_or_else(|| unreachable!("it is closed only when dropped"))
    }

    fn take(path: &Path, lock: impl Fn(&File) -> io::Result<()>) -> io::Result<Self> {
        loop {
            let own = Self::open(path)?;
            match lock(own.file()) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                // Some network filesystems have no locks, or none for folders.
                Err(error)
                    if matches!(
                        error.raw_os_error(),
                        Some(libc::ENOLCK | libc::ENOSYS | libc::ENOTSUP | libc::EBADF)
                    ) => {}
                locked => locked?,
            }

            match retried(|| Ok((path.metadata()?.ino(), own.file().metadata()?.ino()))) {
                Ok((named, locked)) if named == locked => return Ok(own),
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                // Whoever had the lock before has removed or renamed that file.
                _ => {}
            }
        }
    }

    fn open(path: &Path) -> io::Result<Self> {
        static WATCHING: AtomicBool = AtomicBool::new(false);
        if !WATCHING.load(SeqCst) {
            // SAFETY: the handler is fit for a child, and does no harm if racing threads register it twice.
            unsafe { libc::pthread_atfork(None, None, Some(let_go)) };
            WATCHING.store(true, SeqCst);
        }
        let mut descriptors = DESCRIPTORS.lock();
        let file = match File::options().read(true).write(true).create(true).truncate(false).open(path) {
            Err(error) if error.kind() == io::ErrorKind::IsADirectory => File::open(path),
            file => file,
        }?;
        descriptors.push(file.as_raw_fd());
        Ok(Self(Some(file)))
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        let (mut descriptors, own) = (DESCRIPTORS.lock(), self.file().as_raw_fd());
        // A child that has not run yet still shares the descriptor, so closing it is not enough.
        let _ = self.file().unlock();
        descriptors.retain(|&other| other != own);
        self.0 = None;
    }
}
