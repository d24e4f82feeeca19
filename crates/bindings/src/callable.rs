//! Python callables as steps.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use forebay::{Dataset, Error, ErrorKind, Result, Sample};
use forebay_core::fork::PerProcess;
use forebay_core::random::Key;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::errors::carried;
use crate::values::{from_python, to_python};

static EXITING: AtomicBool = AtomicBool::new(false);
static RUNNING: PerProcess<AtomicUsize> = PerProcess::new();

/// Lets no more callables start, and waits for those that run. Python kills a thread that wants the GIL while it shuts
/// down, which a thread of ours would not survive quietly.
#[pyfunction]
pub fn stop_callables(py: Python<'_>) {
    EXITING.store(true, SeqCst);
    let start = Instant::now();
    py.detach(|| {
        while RUNNING.get().load(SeqCst) > 0 && start.elapsed() < Duration::from_secs(5) {
            std::thread::sleep(Duration::from_millis(1));
        }
    });
}

fn in_python<T>(work: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T> {
    let running = RUNNING.get();
    running.fetch_add(1, SeqCst);
    let result = match EXITING.load(SeqCst) {
        true => Err(Error::new(ErrorKind::Interrupted, "Python is shutting down.")),
        false => Python::attach(|py| work(py).map_err(|raised| carried(py, raised))),
    };
    running.fetch_sub(1, SeqCst);
    result
}

/// The seed of the callable's generator.
fn seed(key: Key) -> (u64, u64) {
    let mut rng = key.rng();
    (rng.bits(), rng.bits())
}

/// Adds `function(value, seed)` as a step. Without `on` its value is the sample, and it must return a dict.
pub fn map(dataset: &Dataset, function: Py<PyAny>, on: Option<Vec<String>>, is_random: bool) -> Result<Dataset> {
    let Some(on) = on else {
        return Ok(dataset.map_samples(is_random, move |sample, key| {
            in_python(|py| {
                let given = PyDict::new(py);
                sample.into_iter().try_for_each(|(name, value)| given.set_item(name, to_python(py, value)?))?;
                let returned = function.bind(py).call1((given, seed(key)))?.cast_into::<PyDict>()?;
                returned
                    .iter()
                    .map(|(name, value)| Ok((name.extract()?, from_python(&value)?)))
                    .collect::<PyResult<Sample>>()
            })
        }));
    };
    dataset.map_values(&on, is_random, move |value, key| {
        in_python(|py| from_python(&function.bind(py).call1((to_python(py, value)?, seed(key)))?))
    })
}
