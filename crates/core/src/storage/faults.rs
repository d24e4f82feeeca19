//! Surviving a mapped page that is gone.
//!
//! Reading a page beyond the end of a shortened file, or one that the disk cannot give, raises `SIGBUS`. Within
//! [`guarded`](crate::guarded) work the handler puts zeros there, so that the read ends, and notes it, so that the result is thrown away.
//! Afterwards the pages fault again: nobody else is to take the zeros for data. All other bus errors are passed on.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::ptr::null_mut;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, Ordering::SeqCst};

use crate::fork::{PerProcess, lock};
use crate::guard::{GUARD, Guard};

/// Half of Linux's default bound on a process's mappings.
const SLOTS: usize = 32_768;
/// The `start` of a slot that is being filled.
const TAKEN: usize = usize::MAX;

/// One mapping, as the handler sees it. It is free while `start` is zero.
struct Slot {
    start: AtomicUsize,
    end: AtomicUsize,
    is_lost: AtomicPtr<AtomicBool>,
    is_writable: AtomicBool,
    /// How many bytes at its end are zeros for the moment.
    zeroed: AtomicUsize,
}

static TABLE: [Slot; SLOTS] = [const {
    Slot {
        start: AtomicUsize::new(0),
        end: AtomicUsize::new(0),
        is_lost: AtomicPtr::new(null_mut()),
        is_writable: AtomicBool::new(false),
        zeroed: AtomicUsize::new(0),
    }
}; SLOTS];
static IN_USE: AtomicUsize = AtomicUsize::new(0);
/// Where the search for a free slot goes on.
static CURSOR: AtomicUsize = AtomicUsize::new(0);
/// The handler that ours has displaced.
static DISPLACED: AtomicPtr<libc::sigaction> = AtomicPtr::new(null_mut());
static PAGE: AtomicUsize = AtomicUsize::new(0);
/// Keeps a mapping from ending while its zeros are taken away.
static RESTORING: PerProcess<Mutex<()>> = PerProcess::new();

/// A mapping's place in the table.
pub(super) struct Enrolled(&'static Slot);

impl Enrolled {
    /// Has a fault in `bytes` set `is_lost`. `None` if there are too many mappings.
    ///
    /// # Safety
    /// `bytes` are a whole mapping. It and `is_lost` outlive the result.
    pub unsafe fn new(bytes: Range<*const u8>, is_writable: bool, is_lost: &AtomicBool) -> Option<Self> {
        IN_USE.fetch_update(SeqCst, SeqCst, |count| (count < SLOTS).then_some(count + 1)).ok()?;
        let mut slots = std::iter::repeat_with(|| &TABLE[CURSOR.fetch_add(1, SeqCst) % SLOTS]);
        let slot = slots.find(|slot| slot.start.compare_exchange(0, TAKEN, SeqCst, SeqCst).is_ok())?;
        listen();
        slot.end.store(bytes.end.expose_provenance(), SeqCst);
        slot.is_writable.store(is_writable, SeqCst);
        slot.is_lost.store(std::ptr::from_ref(is_lost).cast_mut(), SeqCst);
        slot.start.store(bytes.start.expose_provenance(), SeqCst);
        Some(Self(slot))
    }
}

impl Drop for Enrolled {
    fn drop(&mut self) {
        let _alone = lock(RESTORING.get());
        self.0.zeroed.store(0, SeqCst);
        self.0.start.store(0, SeqCst);
        IN_USE.fetch_sub(1, SeqCst);
    }
}

/// Makes the handler ours, if a file is mapped. Others, such as PyTorch's workers, may set theirs at any time.
pub fn listen() {
    if IN_USE.load(SeqCst) == 0 {
        return;
    }
    let ours = on_bus_error as *const () as libc::sighandler_t;
    // SAFETY: zeros are a valid `sigaction`, the calls write only to `before`, and the handler fits `SA_SIGINFO`.
    unsafe {
        let (mut action, mut before) = std::mem::zeroed::<(libc::sigaction, libc::sigaction)>();
        if libc::sigaction(libc::SIGBUS, null_mut(), &mut before) != 0 || before.sa_sigaction == ours {
            return;
        }
        PAGE.store(libc::sysconf(libc::_SC_PAGESIZE) as usize, SeqCst);
        // It is never freed, since a handler may be reading it.
        DISPLACED.store(Box::into_raw(Box::new(before)), SeqCst);
        (action.sa_sigaction, action.sa_flags) = (ours, libc::SA_SIGINFO | libc::SA_ONSTACK);
        libc::sigaction(libc::SIGBUS, &action, null_mut());
    }
}

/// Maps an empty file over all zeros. Failing that, they stay.
#[cold]
pub(crate) fn remove_zeros() {
    let Ok(empty) = super::nameless_file("forebay-gone") else { return };
    let _alone = lock(RESTORING.get());
    for slot in TABLE.iter().filter(|slot| slot.zeroed.load(SeqCst) > 0) {
        let len = slot.zeroed.swap(0, SeqCst);
        // SAFETY: the lock keeps the mapping alive, and these pages of it hold no data.
        unsafe { replace(slot, len, libc::MAP_SHARED, empty.as_raw_fd()) };
    }
}

/// # Safety
/// The last `len` bytes of the slot's mapping, which lives, begin with a page.
unsafe fn replace(slot: &Slot, len: usize, flags: c_int, file: c_int) -> bool {
    let start = std::ptr::with_exposed_provenance_mut(slot.end.load(SeqCst) - len);
    let access = libc::PROT_READ | if slot.is_writable.load(SeqCst) { libc::PROT_WRITE } else { 0 };
    // SAFETY: the caller's promise.
    unsafe { libc::mmap(start, len, access, flags | libc::MAP_FIXED, file, 0) != libc::MAP_FAILED }
}

extern "C" fn on_bus_error(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    const LAST_WORDS: &str = "Forebay: a view was used after its file had been shortened, or had become unreadable.\n";
    // SAFETY: the system passes a valid `info`. The thread that faults keeps its mapping alive, and so its slot and its
    // flag. Only atomics and plain system calls are used.
    unsafe {
        let (was_sent, address) = ((*info).si_code <= 0, (*info).si_addr().addr());
        let holds = |slot: &&Slot| {
            let start = slot.start.load(SeqCst);
            start != 0 && (start..slot.end.load(SeqCst)).contains(&address) && slot.start.load(SeqCst) == start
        };
        if let Some(slot) = TABLE.iter().find(holds).filter(|_| !was_sent) {
            (*slot.is_lost.load(SeqCst)).store(true, SeqCst);
            let page = address - address % PAGE.load(SeqCst);
            let len = slot.end.load(SeqCst) - page;
            if GUARD.get() != Guard::Absent && replace(slot, len, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1) {
                slot.zeroed.fetch_max(len, SeqCst);
                return GUARD.set(Guard::Faulted);
            }
            libc::write(libc::STDERR_FILENO, LAST_WORDS.as_ptr().cast(), LAST_WORDS.len());
        }
        // The fault repeats under the earlier handler. That one may pass it back, and then the default ends the process.
        let default = std::mem::zeroed();
        libc::sigaction(signal, DISPLACED.swap(null_mut(), SeqCst).as_ref().unwrap_or(&default), null_mut());
        if was_sent {
            libc::raise(signal);
        }
    }
}
