//! Python callables as steps.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use forebay::{Dataset, Draws, Error, ErrorKind, Result, Sample};
use forebay_core::fork::PerProcess;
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

pub fn in_python<T>(work: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T> {
    let running = RUNNING.get();
    running.fetch_add(1, SeqCst);
    let result = match EXITING.load(SeqCst) {
        true => Err(Error::new(ErrorKind::Interrupted, "Python is shutting down.")),
        false => Python::attach(|py| work(py).map_err(|raised| carried(py, raised))),
    };
    running.fetch_sub(1, SeqCst);
    result
}

/// The seed of the callable's own generator, that of the global ones, and what the sample is read for.
fn seeds(draws: Draws) -> (u64, u64, u64, u8) {
    let mut rng = draws.key.rng();
    (rng.bits(), rng.bits(), draws.seed, draws.reason as u8)
}

/// Adds `function(value, seeds)` as a step. Without `on` its value is the sample, and it must return a dict.
pub fn map(dataset: &Dataset, function: Py<PyAny>, on: Option<Vec<String>>, is_random: bool) -> Result<Dataset> {
    let Some(on) = on else {
        return Ok(dataset.map_samples(is_random, move |sample, draws| {
            in_python(|py| {
                let given = PyDict::new(py);
                sample.into_iter().try_for_each(|(name, value)| given.set_item(name, to_python(py, value)?))?;
                let returned = function.bind(py).call1((given, seeds(draws)))?.cast_into::<PyDict>()?;
                returned
                    .iter()
                    .map(|(name, value)| Ok((name.extract()?, from_python(&value)?)))
                    .collect::<PyResult<Sample>>()
            })
        }));
    };
    dataset.map_values(&on, is_random, move |value, draws| {
        in_python(|py| from_python(&function.bind(py).call1((to_python(py, value)?, seeds(draws)))?))
    })
}
