//! How many threads to use, and short-lived threads for work outside a loader.

use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use crate::fork::lock;
use crate::{Result, guarded};

/// The stack of a thread. Python's own have as much, and callables may recurse as deeply here as there.
pub const STACK: usize = 8 << 20;

/// The threads for work that waits for a network.
pub const REQUESTS: usize = 64;

thread_local!(static IS_REMOTE: Cell<bool> = const { Cell::new(false) });

static WORLD_SIZE: AtomicUsize = AtomicUsize::new(0);

/// This process's share of the cores: those that its affinity mask and cgroup allow, divided among the ranks on this
/// host. Ranks that are already bound to cores of their own keep them.
pub fn cores() -> usize {
    let allowed = thread::available_parallelism().map_or(1, usize::from);
    let ranks = ranks_on_host();
    if allowed * ranks <= online() { allowed } else { (allowed / ranks).max(1) }
}

/// Says how many ranks the job has on all hosts, for want of a launcher that does.
pub fn set_world_size(ranks: usize) {
    WORLD_SIZE.store(ranks, Ordering::Relaxed);
}

/// The ranks on this host, as the launcher says. Where only their total is known, they are taken to be all here, but
/// no more than one for each GPU.
pub fn ranks_on_host() -> usize {
    let text = |name| std::env::var(name).ok();
    let count = |name| text(name)?.parse::<usize>().ok();
    let told = ["LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"].into_iter().find_map(count);
    let of_srun =
        || slurm_tasks(&text("SLURM_STEP_TASKS_PER_NODE")?, count("SLURM_NODEID")?).filter(|&tasks| tasks > 1);
    let of_world = || {
        let world = text("LOCAL_RANK").and(count("WORLD_SIZE")).unwrap_or(WORLD_SIZE.load(Ordering::Relaxed));
        let gpus = (0..world).filter(|gpu| world > 1 && rustix::fs::stat(format!("/dev/nvidia{gpu}")).is_ok()).count();
        if gpus > 0 { gpus } else { world }
    };
    told.or_else(of_srun).unwrap_or_else(of_world).max(1)
}

/// The tasks of `node`, in a list such as `4(x2),3`.
fn slurm_tasks(list: &str, mut node: usize) -> Option<usize> {
    for run in list.split(',') {
        let (tasks, nodes) = run.trim_end_matches(')').split_once("(x").unwrap_or((run, "1"));
        match node.checked_sub(nodes.parse().ok()?) {
            Some(later) => node = later,
            None => return tasks.parse().ok(),
        }
    }
    None
}

#[allow(unsafe_code)]
fn online() -> usize {
    // SAFETY: `sysconf` has no preconditions.
    usize::try_from(unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }).unwrap_or(1)
}

/// Threads for one piece of work, of which the caller's is one.
#[derive(Clone, Copy)]
pub struct Team<'a> {
    threads: usize,
    interrupt: &'a dyn Fn() -> Result<()>,
}

impl<'a> Team<'a> {
    /// By default a thread for each core. The caller's asks `interrupt` now and then, and all stop if that fails.
    pub fn new(threads: Option<usize>, interrupt: &'a dyn Fn() -> Result<()>) -> Self {
        Self { threads: threads.unwrap_or_else(cores), interrupt }
    }

    /// Applies `work` to every item, and returns the state that each thread has kept. The error is that of the first
    /// item that failed.
    pub fn run<T, S: Default + Send>(
        self,
        items: impl ExactSizeIterator<Item = T> + Send,
        work: impl Fn(&mut S, T) -> Result<()> + Sync,
    ) -> Result<Vec<S>> {
        let threads = self.threads.min(items.len());
        let (queue, outcomes) = (Mutex::new(Some(items.enumerate())), Mutex::new((Vec::new(), Vec::new())));
        let next = || lock(&queue).as_mut()?.next();
        let drain = |interrupt: &dyn Fn() -> Result<()>| {
            let (mut state, mut asked) = (S::default(), Instant::now());
            while let Some((position, item)) = next() {
                let mut result = guarded(|| work(&mut state, item));
                if asked.elapsed() > Duration::from_millis(50) {
                    (result, asked) = (result.and_then(|()| interrupt()), Instant::now());
                }
                if let Err(error) = result {
                    lock(&queue).take();
                    lock(&outcomes).1.push((position, error));
                }
            }
            lock(&outcomes).0.push(state);
        };
        thread::scope(|scope| {
            for _ in 1..threads {
                // If the system has no thread to give, the others do its share.
                let _ = thread::Builder::new().stack_size(STACK).spawn_scoped(scope, || drain(&|| Ok(())));
            }
            drain(self.interrupt);
        });
        let (states, errors) = std::mem::take(&mut *lock(&outcomes));
        errors
            .into_iter()
            .min_by_key(|(position, _)| *position)
            .map_or(Ok(states), |(_, error)| Err(crate::guard::noted(error)))
    }
}

/// Runs `work`, in which [`map`] takes many more threads if the storage `is_remote`.
pub fn remotely<T>(is_remote: bool, work: impl FnOnce() -> T) -> T {
    let outer = IS_REMOTE.replace(is_remote);
    let result = work();
    IS_REMOTE.set(outer);
    result
}

/// Applies `work`, which mostly waits for storage, to every item. The results keep the items' order.
pub fn map<T: Send, U: Send>(
    items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator + Send>,
    work: impl Fn(T) -> Result<U> + Sync,
) -> Result<Vec<U>> {
    let items = items.into_iter();
    if items.len() < 2 {
        return items.map(|item| guarded(|| work(item))).collect();
    }
    let keep = |done: &mut Vec<_>, (position, item)| work(item).map(|result| done.push((position, result)));
    let threads = if IS_REMOTE.get() { REQUESTS } else { cores().clamp(4, 32) };
    let done = Team::new(Some(threads), &|| Ok(())).run(items.enumerate(), keep)?;
    let mut done: Vec<(usize, U)> = done.into_iter().flatten().collect();
    done.sort_unstable_by_key(|(position, _)| *position);
    Ok(done.into_iter().map(|(_, result)| result).collect())
}

#[cfg(test)]
mod tests {
    #[test]
    fn slurm_lists_runs_of_nodes() {
        assert_eq!([0, 1, 2, 3].map(|node| super::slurm_tasks("4(x2),3", node)), [Some(4), Some(4), Some(3), None]);
    }
}
