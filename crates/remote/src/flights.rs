//! The ranges that are on their way into this process. Whoever wants one of them waits for that request, and reads its
//! answer from memory until the disk cache has it.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use bytes::Bytes;
use forebay_core::fork::{PerProcess, lock};
use forebay_core::parallel;
use futures_util::FutureExt;
use futures_util::future::{Either, select};
use rustix::process::{Resource, getrlimit};
use tokio::sync::{Notify, Semaphore};

use crate::bucket::Bucket;
use crate::cache::{Cached, MEMORY};
use crate::failure::{Failure, Outcome};
use crate::network;
use crate::services::Version;

/// A request takes a permit for each this many bytes, which bounds both the connections and their memory.
const PERMIT: u64 = 256 << 10;

/// One version of one object, and where its bytes are kept.
pub struct Target {
    pub bucket: Arc<Bucket>,
    pub key: String,
    pub version: Version,
    pub cached: Cached,
}

pub struct Flight {
    pub range: Range<u64>,
    target: Arc<Target>,
    /// Where the bytes that came start. The cache had the rest of the range.
    answer: Mutex<Option<Outcome<(u64, Bytes)>>>,
    answered: Condvar,
    /// Says that someone waits for it, so that it leaves the queue.
    wanted: Notify,
}

#[derive(Default)]
struct Table {
    /// By object and start. Their ranges do not overlap.
    flights: BTreeMap<(u128, u64), Arc<Flight>>,
    /// Those that stay because the disk cache cannot be counted on, oldest first, and their bytes.
    kept: VecDeque<Arc<Flight>>,
    kept_bytes: u64,
}

struct Flights {
    table: Mutex<Table>,
    permits: Semaphore,
    all_permits: u64,
}

fn flights() -> &'static Flights {
    static FLIGHTS: PerProcess<Flights> = PerProcess::new();
    FLIGHTS.get_or(|| {
        let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let all_permits = (32 * parallel::cores() as u64).clamp(256, 1024).min(descriptors / 4).max(1);
        Flights { table: Mutex::default(), permits: Semaphore::new(all_permits as usize), all_permits }
    })
}

impl Table {
    /// The flight that holds `offset`, or else the first after it.
    fn next(&self, id: u128, offset: u64) -> Option<&Arc<Flight>> {
        let before = self.flights.range((id, 0)..=(id, offset)).next_back().filter(|(_, own)| own.range.end > offset);
        before.or_else(|| self.flights.range((id, offset)..=(id, u64::MAX)).next()).map(|(_, flight)| flight)
    }

    fn remove(&mut self, flight: &Flight) {
        self.flights.remove(&(flight.target.cached.id, flight.range.start));
    }

    fn keep(&mut self, flight: Arc<Flight>) {
        let weight = |flight: &Flight| flight.range.end - flight.range.start + 512;
        self.kept_bytes += weight(&flight);
        while self.kept_bytes > MEMORY
            && let Some(oldest) = self.kept.pop_front()
        {
            self.kept_bytes -= weight(&oldest);
            self.remove(&oldest);
        }
        self.kept.push_back(flight);
    }
}

/// The flight that brings the byte at `offset`, if there is one.
pub fn bringing(id: u128, offset: u64) -> Option<Arc<Flight>> {
    lock(&flights().table).next(id, offset).filter(|flight| flight.range.contains(&offset)).cloned()
}

/// The flights for the `missing` ranges, in order, and the bytes of those that are new. No new one has more than
/// `most` bytes, and that for the byte at `forced` does not ask the cache again.
pub fn join_or_start(
    target: &Arc<Target>,
    (missing, most): (Vec<Range<u64>>, u64),
    forced: Option<u64>,
) -> (Vec<Arc<Flight>>, u64) {
    let (id, mut all, mut new) = (target.cached.id, Vec::new(), Vec::new());
    for mut range in missing {
        let mut table = lock(&flights().table);
        while !range.is_empty() {
            let flight = match table.next(id, range.start) {
                Some(next) if next.range.start <= range.start => next.clone(),
                next => {
                    let end = next.map_or(range.end, |next| next.range.start.min(range.end));
                    let range = range.start..end.min(range.start.saturating_add(most));
                    let (answer, answered, wanted) = Default::default();
                    let flight = Arc::new(Flight { range, target: target.clone(), answer, answered, wanted });
                    table.flights.insert((id, flight.range.start), flight.clone());
                    new.push(flight.clone());
                    flight
                }
            };
            range.start = flight.range.end;
            all.push(flight);
        }
    }
    for flight in &new {
        let (own, is_forced) = (flight.clone(), forced.is_some_and(|at| flight.range.contains(&at)));
        let started = network::spawn(async move {
            let outcome = AssertUnwindSafe(own.fly(is_forced)).catch_unwind().await;
            own.end(outcome.unwrap_or(Err(Failure::Bug)));
        });
        started.unwrap_or_else(|failure| flight.end(Err(failure)));
    }
    (all, new.iter().map(|flight| flight.range.end - flight.range.start).sum())
}

impl Flight {
    /// Fetches what is still missing once it is its turn. Returns whether it must stay in memory.
    async fn fly(&self, is_forced: bool) -> Outcome<bool> {
        let Target { bucket, key, version, cached } = &*self.target;
        let count = (self.range.end - self.range.start).div_ceil(PERMIT).min(flights().all_permits);
        let _permit =
            match select(pin!(self.wanted.notified()), pin!(flights().permits.acquire_many(count as u32))).await {
                Either::Left(_) => None,
                // A long queue would keep a store that is away busy, and the process with it.
                Either::Right(_) if !is_forced && bucket.service.retries().is_down() => return Ok(false),
                Either::Right((permit, _)) => permit.ok(),
            };
        // A small object is mostly one sample, and so is wanted by one rank.
        let _claim = if is_forced || version.size <= PERMIT { None } else { cached.claim(&self.range).await };
        let missing = if is_forced { vec![self.range.clone()] } else { cached.missing(self.range.clone()) };
        let Some((first, last)) = missing.first().zip(missing.last()) else { return Ok(false) };
        let (start, cached) = (first.start, cached.clone());
        let bytes = bucket.service.get(key, *version, start..last.end).await?;
        self.tell(Ok((start, bytes.clone())));
        Ok(!tokio::task::spawn_blocking(move || cached.put(start, &bytes)).await.unwrap_or(false))
    }

    fn tell(&self, answer: Outcome<(u64, Bytes)>) {
        lock(&self.answer).get_or_insert(answer);
        self.answered.notify_all();
    }

    fn end(self: &Arc<Self>, stays: Outcome<bool>) {
        let mut table = lock(&flights().table);
        if stays == Ok(true) {
            table.keep(self.clone())
        } else {
            table.remove(self)
        }
        drop(table);
        self.tell(stays.map(|_| (0, Bytes::new())));
    }

    /// Waits for the answer, and reads from `offset` on for as far as it can. Returns how far that was.
    pub fn read_at(&self, offset: u64, to: &mut [u8]) -> Outcome<usize> {
        let answer = lock(&self.answer);
        if answer.is_none() {
            self.wanted.notify_one();
        }
        let answer =
            self.answered.wait_while(answer, |answer| answer.is_none()).unwrap_or_else(PoisonError::into_inner);
        let (start, bytes) = { answer }.clone().unwrap_or(Err(Failure::Bug))?;
        let own = offset.checked_sub(start).and_then(|within| bytes.get(within as usize..));
        let Some(own) = own.filter(|own| !own.is_empty()) else { return Ok(self.target.cached.read_at(offset, to)) };
        let len = own.len().min(to.len());
        to[..len].copy_from_slice(&own[..len]);
        Ok(len)
    }
}
