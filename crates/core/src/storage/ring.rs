//! Many small files in one system call, through `io_uring`.
#![allow(unsafe_code)]

use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use io_uring::squeue::Flags;
use io_uring::types::{DestinationSlot, Fd, Fixed};
use io_uring::{IoUring, opcode};

/// The files of one call. They are opened into the ring's own table, which spares threads the process's lock.
pub const FILES: usize = 64;

/// Set once the system has refused a ring, as containers and kernels before 5.19 do.
static IS_REFUSED: AtomicBool = AtomicBool::new(false);

/// One thread's ring, from its first use on.
#[derive(Default)]
pub struct Ring {
    ring: Option<IoUring>,
    /// Each ends in a zero.
    names: Vec<u8>,
    /// For each file, its header and room for a byte too many.
    rests: Vec<u8>,
}

fn set_up() -> std::io::Result<IoUring> {
    let ring = IoUring::builder().dontfork().setup_submit_all().setup_coop_taskrun().build(2 * FILES as u32)?;
    ring.submitter().register_files_sparse(FILES as u32).map(|()| ring)
}

/// Submits what is queued, and waits until the kernel is done with all that it took. False if that was not all.
fn complete(ring: &mut IoUring) -> bool {
    let queued = ring.submission().len();
    let _ = ring.submit_and_wait(queued);
    let taken = queued - ring.submission().len();
    while ring.completion().len() < taken {
        // SAFETY: it submits nothing, and takes no argument. Flag 1 is `IORING_ENTER_GETEVENTS`.
        let _ = unsafe { ring.submitter().enter::<()>(0, taken as u32, 1, None) };
    }
    taken == queued
}

impl Ring {
    /// Reads up to [`FILES`] files of `folder`, each of which must be `header` and then exactly a `row` of `to`.
    /// If one is not, or anything fails, returns false with anything in `to`.
    pub fn read_after<'a>(
        &mut self,
        (folder, names): (BorrowedFd, impl Iterator<Item = &'a [u8]>),
        header: &[u8],
        (to, row): (&mut [u8], usize),
    ) -> bool {
        if self.ring.is_none() && !IS_REFUSED.load(Relaxed) {
            self.ring = set_up().inspect_err(|_| IS_REFUSED.store(true, Relaxed)).ok();
        }
        let Some(ring) = &mut self.ring else { return false };
        self.names.clear();
        names.for_each(|name| self.names.extend(name.iter().chain(&[0])));
        let (count, rest) = (to.len() / row, header.len() + 1);
        self.rests.resize(count * rest, 0);
        let part = |part: &mut [u8]| libc::iovec { iov_base: part.as_mut_ptr().cast(), iov_len: part.len() };
        let mut parts = [[part(&mut []); 3]; FILES];
        for ((parts, to), rest) in parts.iter_mut().zip(to.chunks_mut(row)).zip(self.rests.chunks_mut(rest)) {
            let (header, beyond) = rest.split_at_mut(header.len());
            *parts = [header, to, beyond].map(part);
        }
        let mut queue = ring.submission();
        for ((name, parts), slot) in self.names.split_inclusive(|&byte| byte == 0).zip(&parts[..count]).zip(0..) {
            let open = opcode::OpenAt::new(Fd(folder.as_raw_fd()), name.as_ptr().cast())
                .flags(libc::O_RDONLY | libc::O_NONBLOCK)
                .file_index(DestinationSlot::try_from_slot_target(slot).ok());
            let read = opcode::Readv::new(Fixed(slot), parts.as_ptr(), 3);
            // SAFETY: the names, the parts and what they point to are left alone until `complete` has returned, and a
            // ring with entries that were not taken is dropped.
            let _ = unsafe { queue.push_multiple(&[open.build().flags(Flags::IO_LINK), read.build().user_data(1)]) };
        }
        drop(queue);
        let is_sound = complete(ring);
        let size = (header.len() + row) as i64;
        let whole = ring.completion().filter(|done| done.user_data() == 1 && i64::from(done.result()) == size).count();
        if !is_sound || ring.submitter().register_files_update(0, &[-1; FILES][..count]).is_err() {
            IS_REFUSED.store(true, Relaxed);
            self.ring = None;
        }
        whole == count && self.rests.chunks(rest).all(|found| found.starts_with(header))
    }
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsFd;

    use super::*;

    #[test]
    fn only_files_that_are_all_as_expected_count_as_read() {
        let folder = tempfile::tempdir().unwrap();
        for (name, content) in [("a", "#ab"), ("b", "#cd"), ("short", "#e"), ("long", "#fgh"), ("other", "!ij")] {
            std::fs::write(folder.path().join(name), content).unwrap();
        }
        let (root, mut ring) = (std::fs::File::open(folder.path()).unwrap(), Ring::default());
        let mut read = |names: [&str; 3]| {
            let (names, mut to) = (names.iter().map(|name| name.as_bytes()), [0; 6]);
            ring.read_after((root.as_fd(), names), b"#", (&mut to, 2)).then_some(to)
        };
        for odd in ["short", "long", "other", "absent", ".", ""] {
            assert_eq!(read(["b", "a", "b"]), (!IS_REFUSED.load(Relaxed)).then_some(*b"cdabcd"));
            assert_eq!(read(["a", odd, "b"]), None, "{odd}");
        }
    }
}
