//! A loader's threads. They last as long as it does, and work on the oldest job first.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering;
use std::sync::{Arc, PoisonError};

use forebay_core::{Context, Helpers, ScratchPool, parallel};

use super::Setup;
use super::job::Job;
use super::sync::{AtomicBool, AtomicUsize, Condvar, Mutex, MutexGuard, RwLock, lock, thread};

/// Work on one large sample that idle threads may join. Each helper holds a read lock while it helps, so taking the
/// write lock waits for them all.
struct Offer {
    work: RwLock<Option<&'static (dyn Fn() + Sync)>>,
    panicked: AtomicBool,
}

#[derive(Default)]
struct Queue {
    jobs: VecDeque<Arc<Job>>,
    offers: Vec<Arc<Offer>>,
    sleeping: usize,
    closed: bool,
}

#[derive(Default)]
struct WorkQueue {
    queue: Mutex<Queue>,
    work: Condvar,
    /// While set, the caller works in place of the last thread, which sleeps on `relief`.
    caller_works: AtomicBool,
    relief: Condvar,
    /// How often the added threads were sent away. Each ends when this changes.
    dismissals: AtomicUsize,
}

pub struct Workers {
    shared: Arc<WorkQueue>,
    threads: usize,
    may_stand_in: bool,
    /// For threads beyond the cores.
    scratch_pool: Arc<ScratchPool>,
    /// Whether it starts with such threads, so that all take turns with scratch memory.
    is_crowded: bool,
}

impl Workers {
    pub fn start(setup: &Setup) -> Self {
        let cores = parallel::cores();
        let (shared, scratch_pool, is_crowded) =
            (Arc::default(), Arc::new(ScratchPool::new(2 * cores)), setup.threads > cores);
        let mut workers = Self { shared, threads: 0, may_stand_in: false, scratch_pool, is_crowded };
        // If the system has fewer threads to give, those do the work; if it has none, the caller does.
        workers.threads = (0..setup.threads).take_while(|&number| workers.spawn(number, setup)).count();
        // A caller that waited for a store would not hear Ctrl-C.
        let lineage = &setup.dataset.lineage;
        workers.may_stand_in =
            workers.threads > 1 && workers.threads == cores && lineage.callables == 0 && lineage.remote.is_none();
        setup.more_threads.store(0, Ordering::Relaxed);
        workers
    }

    fn spawn(&self, number: usize, setup: &Setup) -> bool {
        let (shared, mut cx, is_last) = (self.shared.clone(), self.context(setup), number + 1 == setup.threads);
        cx.scratch_pool = (self.is_crowded || number >= setup.threads).then(|| self.scratch_pool.clone());
        let builder = thread::Builder::new().name(format!("forebay-{number}")).stack_size(parallel::STACK);
        let term = (number >= setup.threads).then(|| shared.dismissals.load(Ordering::Relaxed));
        builder.spawn(move || shared.serve(is_last, term, &mut cx)).is_ok()
    }

    /// Whether the number of threads is ours to choose, and can still rise.
    pub fn may_grow(&self, setup: &Setup) -> bool {
        setup.options.num_workers.is_none() && self.threads > 0 && setup.all_threads() < most_threads(setup)
    }

    /// Makes four times as many threads, to have more reads in flight.
    pub fn grow(&self, setup: &Setup) {
        let (now, wanted) = (setup.all_threads(), most_threads(setup).min(4 * setup.all_threads()));
        setup.more_threads.fetch_add(wanted.saturating_sub(now), Ordering::Relaxed);
        self.caller_works(false, setup);
        (now..wanted).all(|number| self.spawn(number, setup));
    }

    /// Ends the added threads, which only get in the way once reads are quick.
    pub fn shrink(&self, setup: &Setup) {
        if setup.all_threads() > setup.threads {
            let _queue = lock(&self.shared.queue);
            setup.more_threads.store(0, Ordering::Relaxed);
            self.shared.dismissals.fetch_add(1, Ordering::Relaxed);
            self.shared.work.notify_all();
        }
    }

    /// A context for the caller's own thread.
    pub fn context(&self, setup: &Setup) -> Context {
        let mut cx = Context::default();
        cx.helpers = Some(self.shared.clone());
        (cx.blocks, cx.blocks_ahead) = (setup.blocks.clone(), setup.blocks_ahead);
        cx.scratch_pool = self.is_crowded.then(|| self.scratch_pool.clone());
        cx
    }

    /// Says whether the caller comes back for batches at once, and returns whether it should work while it waits.
    ///
    /// Such a caller needs a core. With a thread on each, it would take turns with one, and every batch would pay for
    /// a sleep and a wake-up. So it takes the last thread's place.
    pub fn caller_works(&self, is_eager: bool, setup: &Setup) -> bool {
        let works = is_eager && self.may_stand_in && setup.all_threads() == setup.threads;
        if self.shared.caller_works.load(Ordering::Relaxed) != works {
            let _queue = lock(&self.shared.queue);
            self.shared.caller_works.store(works, Ordering::Relaxed);
            self.shared.relief.notify_one();
            self.shared.work.notify_all();
        }
        works || self.threads == 0
    }

    pub fn submit(&self, job: &Arc<Job>) {
        if self.threads > 0 {
            let mut queue = lock(&self.shared.queue);
            queue.jobs.push_back(job.clone());
            self.shared.wake(queue, job.runs());
        }
    }

    /// Drops the jobs that were cancelled.
    pub fn sweep(&self) {
        lock(&self.shared.queue).jobs.retain(|job| job.has_work());
    }
}

impl Drop for Workers {
    /// Does not wait for the threads: one may be in a callable that needs a lock which the dropper holds.
    fn drop(&mut self) {
        lock(&self.shared.queue).closed = true;
        self.shared.work.notify_all();
        self.shared.relief.notify_all();
    }
}

fn most_threads(setup: &Setup) -> usize {
    (4 * setup.threads).clamp(64, 256)
}

impl WorkQueue {
    fn wake(&self, queue: MutexGuard<Queue>, wanted: usize) {
        let sleeping = queue.sleeping;
        drop(queue);
        match sleeping {
            0 => {}
            _ if wanted >= sleeping => self.work.notify_all(),
            _ => (0..wanted).for_each(|_| self.work.notify_one()),
        }
    }

    fn serve(&self, is_last: bool, term: Option<usize>, cx: &mut Context) {
        let relieved = || is_last && self.caller_works.load(Ordering::Relaxed);
        let mut queue = lock(&self.queue);
        while !queue.closed && term.is_none_or(|term| term == self.dismissals.load(Ordering::Relaxed)) {
            let spent = queue.jobs.iter().take_while(|job| !job.has_work()).count();
            if spent > 0 {
                // Dropping a job can free a whole batch, so it is done without the lock.
                let spent: Vec<_> = queue.jobs.drain(..spent).collect();
                drop(queue);
                drop(spent);
            } else if relieved() {
                cx.rest();
                queue = self.relief.wait(queue).unwrap_or_else(PoisonError::into_inner);
                continue;
            } else if let Some(offer) = queue.offers.first().cloned() {
                drop(queue);
                if let Some(work) = *offer.work.read().unwrap_or_else(PoisonError::into_inner) {
                    offer.panicked.fetch_or(catch_unwind(AssertUnwindSafe(work)).is_err(), Ordering::Relaxed);
                }
                self.withdraw(&offer);
            } else if let Some(job) = queue.jobs.iter().find(|job| job.needs_prefetch()).cloned() {
                drop(queue);
                job.prefetch();
            } else if let Some(job) = queue.jobs.front().cloned() {
                drop(queue);
                // While reads are cold, a new job must not wait for its turn to be prefetched.
                while !relieved() && job.work(cx) && !job.is_cold() {}
            } else {
                cx.rest();
                queue.sleeping += 1;
                queue = self.work.wait(queue).unwrap_or_else(PoisonError::into_inner);
                queue.sleeping -= 1;
                continue;
            }
            queue = lock(&self.queue);
        }
    }

    fn withdraw(&self, offer: &Arc<Offer>) {
        lock(&self.queue).offers.retain(|other| !Arc::ptr_eq(other, offer));
    }
}

impl Helpers for WorkQueue {
    fn share(&self, work: &(dyn Fn() + Sync)) {
        // SAFETY: helpers use the reference only under the read lock, and it is taken out under the write lock before
        // this function returns or unwinds.
        let lent = unsafe { std::mem::transmute::<&(dyn Fn() + Sync), &'static (dyn Fn() + Sync)>(work) };
        let offer = Arc::new(Offer { work: RwLock::new(Some(lent)), panicked: false.into() });
        let mut queue = lock(&self.queue);
        queue.offers.push(offer.clone());
        self.wake(queue, usize::MAX);
        let own = catch_unwind(AssertUnwindSafe(work));
        *offer.work.write().unwrap_or_else(PoisonError::into_inner) = None;
        self.withdraw(&offer);
        own.unwrap_or_else(|panic| resume_unwind(panic));
        assert!(!offer.panicked.load(Ordering::Relaxed), "a helping thread panicked");
    }
}
