//! Work that ends in a right value or an error, whatever happens beneath it.
//!
//! Probes for a format and libraries alike turn a failed read into "not that" or "damaged". So a disk's failure is also
//! noted for the thread, and the guard around the work returns it in place of whatever the work has made of it.

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{Ordering::SeqCst, compiler_fence};

use crate::{Error, ErrorKind, Result};

/// What has happened within a thread's innermost guard.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Guard {
    /// There is none.
    Absent,
    Clear,
    /// The disk failed, as `FAILURE` says.
    Failed,
    /// A mapped page was gone, and zeros were read in its place.
    Faulted,
}

thread_local! {
    pub(crate) static GUARD: Cell<Guard> = const { Cell::new(Guard::Absent) };
    static FAILURE: RefCell<Option<Error>> = const { RefCell::new(None) };
}

/// Tells this thread's guard of `error`, if that is a disk's failure.
pub(crate) fn noted(error: Error) -> Error {
    if error.kind() == ErrorKind::Unavailable && GUARD.get() == Guard::Clear {
        GUARD.set(Guard::Failed);
        FAILURE.set(Some(error.clone()));
    }
    error
}

/// Runs `work`. A failure of the disk, a mapped page that is gone, and a panic within it are each its error.
#[inline]
pub fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    isolated(work).map_err(noted)
}

/// Runs `work` that can be done without, such as reading an index that can be built anew. Its failure fails nothing.
#[inline]
pub fn optional<T>(work: impl FnOnce() -> Result<T>) -> Option<T> {
    isolated(work).ok()
}

#[inline]
fn isolated<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let (outcome, happened) = GUARD.with(|guard| {
        let outer = guard.replace(Guard::Clear);
        // The handler of `SIGBUS` is a hidden reader and writer of the cell.
        compiler_fence(SeqCst);
        let outcome = catch_unwind(AssertUnwindSafe(work));
        compiler_fence(SeqCst);
        (outcome, guard.replace(outer))
    });
    match outcome {
        Ok(result) if !matches!(happened, Guard::Failed | Guard::Faulted) => result,
        outcome => Err(explain(happened, outcome.map(Result::err))),
    }
}

#[cold]
fn explain(happened: Guard, outcome: std::thread::Result<Option<Error>>) -> Error {
    if happened == Guard::Faulted {
        crate::storage::remove_zeros();
        return Error::format("a mapped file has changed since it was opened, or its disk fails. Open it again.");
    }
    let what = match &outcome {
        Ok(Some(error)) if matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Interrupted) => {
            return error.clone();
        }
        _ if let Some(failure) = FAILURE.with_borrow(Clone::clone).filter(|_| happened == Guard::Failed) => {
            return failure;
        }
        Err(panic) => panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied()),
        Ok(_) => None,
    };
    let what = what.unwrap_or("a panic");
    Error::new(
        ErrorKind::Bug,
        format!("Forebay failed ({what}). That is a bug, even if the file is damaged: please report it."),
    )
}

#[cfg(test)]
mod tests {
    use std::io;

    use super::*;

    fn fail(code: i32) -> Result<()> {
        Err(Error::io(io::Error::from_raw_os_error(code), "a".as_ref()))
    }

    fn kind<T>(work: impl FnOnce() -> Result<T>) -> Option<ErrorKind> {
        guarded(work).err().map(|error| error.kind())
    }

    #[test]
    fn a_failure_of_the_disk_cannot_be_discarded_or_renamed() {
        let unavailable = Some(ErrorKind::Unavailable);
        assert_eq!(kind(|| Ok(fail(libc::EIO).is_ok())), unavailable);
        assert_eq!(kind(|| fail(libc::ESTALE).map_err(Error::damaged)), unavailable);
        assert_eq!(kind(|| Ok(guarded(|| fail(libc::EIO)).is_ok())), unavailable);
        assert_eq!(kind(|| Ok(crate::parallel::map(0..8, |_| fail(libc::EIO)).is_ok())), unavailable);
        assert_eq!(kind(|| Ok((fail(libc::EIO).is_ok(), optional(|| fail(libc::EIO))))), unavailable);
    }

    #[test]
    fn optional_work_and_facts_about_a_file_fail_nothing() {
        assert_eq!(kind(|| Ok(optional(|| fail(libc::EIO)))), None);
        assert_eq!(kind(|| Ok(fail(libc::ENOENT).is_ok())), None);
    }

    #[test]
    fn a_panic_is_never_a_bad_sample() {
        let error = guarded::<()>(|| panic!("out of range")).unwrap_err().in_sample(3, None);
        assert_eq!((error.kind(), error.message().contains("out of range")), (ErrorKind::Bug, true));
    }
}
