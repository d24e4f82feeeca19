//! Worker processes, for datasets with callables that would take turns at one interpreter.
//!
//! A thread claims a run of rows as ever, and hands it to a worker. That reads the samples through its own copy of the
//! dataset, and writes them into the batch in shared memory. Whatever has no place there comes back over a socket.

mod serve;
mod wire;

use std::collections::VecDeque;
use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use forebay_core::fork::{self, lock};
use forebay_core::{Address, Context, DType, Error, ErrorKind, Result, Shape, Value};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, test_kill_process, waitid};
pub use serve::serve;
use wire::{Message, Reader};
pub use wire::{Pickled, Pickler};

/// How often a silent worker is looked at.
const PATIENCE: Duration = Duration::from_millis(200);
/// In a reply, these stand where a field's number would.
const END: u64 = u64::MAX;
const FAILED: u64 = END - 1;

/// Where one field of a run goes.
pub struct Place {
    pub field: usize,
    pub layout: (DType, Shape),
    pub address: Address,
    pub offset: usize,
}

/// Samples at consecutive positions.
pub struct Run<'a> {
    pub epoch: u64,
    pub position: u64,
    pub indices: &'a [u64],
    pub places: &'a [Place],
}

/// The fields of a sample that were not written to their places.
pub type Rest = Result<Vec<(usize, Value)>>;

struct Worker {
    socket: UnixStream,
    pid: Pid,
}

/// The workers of a loader.
pub struct Processes {
    /// The error is that of the first worker that was lost.
    idle: Mutex<Result<VecDeque<Worker>>>,
    freed: Condvar,
    timeout: Option<Duration>,
    generation: u64,
}

impl Processes {
    /// Each has a socket at whose other end it calls [`serve`], and a process id.
    pub fn new(workers: Vec<(UnixStream, i32)>, timeout: Option<Duration>) -> Result<Self> {
        let worker = |(socket, pid): (UnixStream, i32)| {
            socket.set_read_timeout(Some(PATIENCE)).ok()?;
            Some(Worker { socket, pid: Pid::from_raw(pid)? })
        };
        let idle: Option<VecDeque<_>> = workers.into_iter().map(worker).collect();
        let idle = idle.filter(|idle| !idle.is_empty()).ok_or_else(|| Error::usage("these are no workers."))?;
        Ok(Self { idle: Mutex::new(Ok(idle)), freed: Condvar::new(), timeout, generation: fork::generation() })
    }

    /// Has a worker read `run`, up to its first bad sample.
    pub(super) fn read(&self, run: &Run, cx: &mut Context) -> Result<Vec<Rest>> {
        if self.generation != fork::generation() {
            return Err(Error::usage(
                "this iterator's workers belong to the parent process. Iterate over the loader anew.",
            ));
        }
        let idle = self.freed.wait_while(lock(&self.idle), |idle| idle.as_ref().is_ok_and(VecDeque::is_empty));
        let worker = idle.unwrap_or_else(PoisonError::into_inner).as_mut().map_err(|lost| lost.clone())?.pop_front();
        let worker = worker.expect("an idle worker");
        let reply = worker.ask(run, self.timeout);
        match (&mut *lock(&self.idle), &reply) {
            (Ok(idle), Ok(_)) => idle.push_back(worker),
            (idle @ Ok(_), Err(error)) => *idle = Err(error.clone()),
            (Err(_), _) => {}
        }
        if reply.is_ok() {
            self.freed.notify_one()
        } else {
            self.freed.notify_all()
        }
        parse(Reader(&reply?), cx)
    }
}

fn parse(mut reply: Reader, cx: &mut Context) -> Result<Vec<Rest>> {
    let (mut rows, mut values) = (Vec::new(), Vec::new());
    let mut times = reply.0.split_off(reply.0.len() - 8 * (cx.times.len() + 1)..).map(Reader).expect("a whole message");
    cx.times.iter_mut().for_each(|time| *time += Duration::from_nanos(times.word()));
    for _ in 0..times.word() {
        loop {
            match reply.word() {
                END => break rows.push(Ok(std::mem::take(&mut values))),
                FAILED => break rows.push(Err(reply.error())),
                field => values.push((field as usize, reply.value()?)),
            }
        }
    }
    while !reply.0.is_empty() {
        cx.warn(reply.text());
    }
    Ok(rows)
}

impl Worker {
    /// After an error the worker has ended, so it no longer writes to the places.
    fn ask(&self, run: &Run, timeout: Option<Duration>) -> Result<Vec<u8>> {
        let mut request = Message::new();
        request.words([run.epoch, run.position, run.places.len() as u64]);
        for Place { field, layout, address, offset } in run.places {
            request.words([*field as u64, *offset as u64].into_iter().chain(*address));
            request.layout(layout.0, &layout.1);
        }
        request.words(run.indices.iter().copied());
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let reply = request.send(&self.socket).and_then(|()| wire::receive(Patiently(self, deadline)));
        reply.map_err(|error| {
            while !self.has_ended() && kill_process(self.pid, Signal::KILL).is_ok() {
                std::thread::sleep(Duration::from_millis(1));
            }
            let what = if error.kind() == io::ErrorKind::TimedOut { "timed out" } else { "ended" };
            let first = run.indices[0];
            Error::new(ErrorKind::Worker, format!("a worker process {what}, at or soon after sample {first}."))
        })
    }

    fn has_ended(&self) -> bool {
        let ended =
            waitid(WaitId::Pid(self.pid), WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT);
        // A fork server's child is not ours to wait for.
        ended.map_or_else(|_| test_kill_process(self.pid).is_err(), |status| status.is_some())
    }
}

/// A worker's socket, until a deadline. A process that the worker forked may keep it open, so its end is not enough.
struct Patiently<'a>(&'a Worker, Option<Instant>);

impl Read for Patiently<'_> {
    fn read(&mut self, to: &mut [u8]) -> io::Result<usize> {
        loop {
            match (&self.0.socket).read(to) {
                Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
                Err(_) if self.0.has_ended() => return Ok(0),
                Err(_) if self.1.is_some_and(|deadline| Instant::now() > deadline) => {
                    return Err(io::ErrorKind::TimedOut.into());
                }
                Err(_) => {}
                Ok(count) => return Ok(count),
            }
        }
    }
}
