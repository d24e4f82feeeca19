//! `Conversion`, and the task that writes one of its shards elsewhere.

use std::ffi::OsString;
use std::path::PathBuf;

use forebay::{ConvertOptions, Error, Result, ShardSize};
use pyo3::prelude::*;

use crate::dataset::Dataset;
use crate::errors::{OrRaise, carried, interrupt};

/// The arguments of `forebay.convert`, in plain form.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Arguments {
    format: Option<String>,
    encode: String,
    compression: Option<String>,
    shard_samples: Option<u64>,
    shard_bytes: Option<u64>,
    overwrite: bool,
}

impl Arguments {
    fn options(self) -> Result<ConvertOptions> {
        let mut options = ConvertOptions::default();
        (options.format, options.encode) = (self.format.map(|name| name.parse()).transpose()?, self.encode.parse()?);
        options.shard_size = self.shard_samples.map(ShardSize::Samples).or(self.shard_bytes.map(ShardSize::Bytes));
        (options.compression, options.overwrite) = (self.compression, self.overwrite);
        Ok(options)
    }
}

/// Empty once it is finished or closed.
#[pyclass(module = "forebay._native")]
pub struct Conversion(Option<forebay::Conversion>);

fn is_over() -> Error {
    Error::usage("the conversion is over.")
}

/// Calls `progress` with the samples done since the last call, and hears Ctrl-C.
fn report(progress: &Py<PyAny>) -> impl Fn(i64) -> Result<()> {
    move |samples| {
        Python::attach(|py| progress.call1(py, (samples,)).map_err(|raised| carried(py, raised)))
            .and_then(|_| interrupt())
    }
}

impl Conversion {
    fn with<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&forebay::Conversion) -> Result<T> + Send,
    ) -> PyResult<T> {
        py.detach(|| work(self.0.as_ref().ok_or_else(is_over)?)).or_raise(py)
    }
}

#[pymethods]
impl Conversion {
    #[new]
    fn new(py: Python<'_>, dataset: &Dataset, destination: PathBuf, given: Arguments) -> PyResult<Self> {
        let start = || forebay::Conversion::start(&dataset.0, &destination, &given.options()?, &interrupt);
        py.detach(start).map(|conversion| Self(Some(conversion))).or_raise(py)
    }

    fn pending(&self, py: Python<'_>) -> PyResult<Vec<(u64, u64)>> {
        self.with(py, forebay::Conversion::pending)
    }

    fn task(&self, py: Python<'_>) -> PyResult<(String, OsString)> {
        self.with(py, |conversion| Ok((conversion.task().0.to_owned(), conversion.task().1.into())))
    }

    fn write(&self, py: Python<'_>, progress: Py<PyAny>) -> PyResult<()> {
        self.with(py, |conversion| conversion.write(&report(&progress)))
    }

    fn verify(&self, py: Python<'_>, progress: Py<PyAny>) -> PyResult<()> {
        self.with(py, |conversion| conversion.verify(&report(&progress)))
    }

    fn finish(&mut self, py: Python<'_>) -> PyResult<(&'static str, u64, u64)> {
        py.detach(|| self.0.take().ok_or_else(is_over)?.finish()).or_raise(py)
    }

    fn close(&mut self) {
        self.0 = None;
    }
}

#[pyfunction]
pub fn write_shard(py: Python<'_>, dataset: &Dataset, plan: &str, folder: PathBuf, shard: u64) -> PyResult<()> {
    py.detach(|| forebay::Conversion::write_shard(&dataset.0, (plan, &folder), shard, &interrupt)).or_raise(py)
}
