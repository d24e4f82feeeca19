//! How many threads to use, and short-lived threads for the work of opening a dataset.

use std::sync::Mutex;
use std::thread;

use crate::fork::lock;
use crate::{Result, guarded};

/// This process's share of the cores: those that its affinity mask and cgroup allow, divided among the ranks that
/// `torchrun` or Open MPI started on this host. Ranks that are already bound to cores of their own keep them.
pub fn cores() -> usize {
    let allowed = thread::available_parallelism().map_or(1, usize::from);
    let ranks = ranks_on_host();
    if allowed * ranks <= online() { allowed } else { (allowed / ranks).max(1) }
}

/// The ranks that `torchrun` or Open MPI started on this host.
pub fn ranks_on_host() -> usize {
    let count = |name| std::env::var(name).ok()?.parse::<usize>().ok();
    count("LOCAL_WORLD_SIZE").or_else(|| count("OMPI_COMM_WORLD_LOCAL_SIZE")).unwrap_or(1).max(1)
}

#[allow(unsafe_code)]
fn online() -> usize {
    // SAFETY: `sysconf` has no preconditions.
    usize::try_from(unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }).unwrap_or(1)
}

/// Applies `work` to every item on several threads. The results keep the items' order, and the error is that of the
/// first item that failed.
pub fn map<T: Send, U: Send>(
    items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator + Send>,
    work: impl Fn(T) -> Result<U> + Sync,
) -> Result<Vec<U>> {
    let items = items.into_iter();
    if items.len() < 2 {
        return items.map(|item| guarded(|| work(item))).collect();
    }
    // This work mostly waits for storage, so even a small machine gains from a few threads.
    let threads = cores().clamp(4, 32).min(items.len());
    let done = Mutex::new(Vec::with_capacity(items.len()));
    let queue = Mutex::new(Some(items.enumerate()));
    let next = || lock(&queue).as_mut()?.next();
    let drain = || {
        while let Some((position, item)) = next() {
            let result = guarded(|| work(item));
            if result.is_err() {
                lock(&queue).take();
            }
            lock(&done).push((position, result));
        }
    };
    thread::scope(|scope| {
        for _ in 1..threads {
            // If the system has no thread to give, the others do its share.
            let _ = thread::Builder::new().spawn_scoped(scope, drain);
        }
        drain();
    });
    let mut done = std::mem::take(&mut *lock(&done));
    done.sort_unstable_by_key(|(position, _)| *position);
    done.into_iter().map(|(_, result)| result).collect()
}
