//! Worker processes, and the memory that they share with their loader.
#![allow(unsafe_code)]

use std::any::Any;
use std::os::fd::{FromRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use forebay::{Array, DType, Error, Pickler, Result};
use forebay_core::{Address, Buffer, BufferPool};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use rustix::process::{Pid, Signal, getpid, getppid, kill_process, test_kill_process};

use crate::callable::in_python;
use crate::dataset::Dataset;
use crate::errors::OrRaise;
use crate::{arrays, nested};

fn socket(descriptor: RawFd) -> UnixStream {
    // SAFETY: Python passes a duplicate of a socket's descriptor, which it does not use again.
    unsafe { UnixStream::from_raw_fd(descriptor) }
}

#[pyclass(frozen, module = "forebay._native")]
pub struct Processes(pub Arc<forebay::Processes>);

#[pymethods]
impl Processes {
    /// Takes over the descriptors. Each comes with its worker's process id.
    #[new]
    fn new(py: Python<'_>, workers: Vec<(RawFd, i32)>, timeout: f64) -> PyResult<Self> {
        let workers = workers.into_iter().map(|(descriptor, pid)| (socket(descriptor), pid)).collect();
        let timeout = Duration::try_from_secs_f64(timeout).ok().filter(|timeout| !timeout.is_zero());
        Ok(Self(Arc::new(forebay::Processes::new(workers, timeout).or_raise(py)?)))
    }
}

struct Pickle;

impl Pickler for Pickle {
    fn object(&self, object: &(dyn Any + Send + Sync)) -> Result<Vec<u8>> {
        in_python(|py| {
            let object = nested::to_python(py, object).ok_or_else(|| PyTypeError::new_err("an unknown object"))??;
            nested::transfer(py, "dumps", object)?.extract()
        })
    }

    fn cause(&self, error: &Error) -> Option<Vec<u8>> {
        let raised = error.cause()?.downcast_ref::<PyErr>()?;
        in_python(|py| nested::transfer(py, "dump_error", raised.clone_ref(py).into_value(py))?.extract()).ok()
    }
}

/// Reads the runs that come over `descriptor`, which it takes over.
#[pyfunction]
pub fn serve(py: Python<'_>, dataset: &Dataset, seed: u64, workers: u64, descriptor: RawFd) {
    py.detach(|| forebay::serve(&dataset.0, (seed, workers), &socket(descriptor), &Pickle));
}

/// Has this process end with `owner`, whatever its own threads are doing then.
#[pyfunction]
pub fn become_worker(owner: i32, is_child: bool) -> PyResult<()> {
    // Each sample's arrays would otherwise be given back to the system, and faulted in again for the next.
    #[cfg(target_env = "gnu")]
    // SAFETY: `mallopt` has no preconditions.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 256 << 20);
    }
    let owner = Pid::from_raw(owner);
    let parent = if is_child { owner } else { getppid() };
    let watch = move || {
        while getppid() == parent && owner.is_some_and(|owner| test_kill_process(owner).is_ok()) {
            std::thread::sleep(Duration::from_millis(250));
        }
        let _ = kill_process(getpid(), Signal::KILL);
    };
    Ok(std::thread::Builder::new().name("forebay-watch".into()).spawn(watch).map(drop)?)
}

fn bytes(py: Python<'_>, buffer: Buffer) -> PyResult<Bound<'_, PyAny>> {
    arrays::to_numpy(py, Array::new(DType::U8, &[buffer.len()], buffer).or_raise(py)?)
}

/// Memory for batches that workers make whole. It comes back when its last array is dropped.
#[pyclass(frozen, module = "forebay._native")]
pub struct SharedMemory(Arc<BufferPool>);

#[pymethods]
impl SharedMemory {
    #[new]
    fn new() -> Self {
        let pool = Arc::<BufferPool>::default();
        pool.share();
        Self(pool)
    }

    /// Bytes, and their address if they have one. Up to `spare` such are kept for later.
    fn take<'py>(&self, py: Python<'py>, len: usize, spare: usize) -> PyResult<(Bound<'py, PyAny>, Option<Address>)> {
        self.0.keep(len.saturating_mul(spare));
        let buffer = py.detach(|| self.0.take(len)).or_raise(py)?;
        let address = buffer.address();
        Ok((bytes(py, buffer)?, address))
    }
}

/// The bytes that the loader has at `address`, if they can be reached.
#[pyfunction]
pub fn attach(py: Python<'_>, address: Address) -> PyResult<Option<Bound<'_, PyAny>>> {
    Buffer::attach(address).map(|buffer| bytes(py, buffer)).transpose()
}
