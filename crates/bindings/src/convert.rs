//! `Conversion`, the task that writes one of its shards elsewhere, and `Writer`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Mutex;

use forebay::{Column, ConvertOptions, Error, Part, Result, ShardSize, Written};
use forebay_core::fork::lock;
use pyo3::prelude::*;
use pyo3::types::PyList;

use crate::dataset::Dataset;
use crate::errors::{OrRaise, carried, interrupt};
use crate::stores::Storage;
use crate::{arrays, values};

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
    verify: bool,
    storage: Storage,
}

impl Arguments {
    fn options(self) -> Result<ConvertOptions> {
        let mut options = ConvertOptions::default();
        (options.format, options.encode) = (self.format.map(|name| name.parse()).transpose()?, self.encode.parse()?);
        options.shard_size = self.shard_samples.map(ShardSize::Samples).or(self.shard_bytes.map(ShardSize::Bytes));
        (options.compression, options.overwrite, options.verify) = (self.compression, self.overwrite, self.verify);
        options.storage = self.storage.into();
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
pub fn write_shard(
    py: Python<'_>,
    dataset: &Dataset,
    task: (String, PathBuf),
    destination: (PathBuf, Storage),
    shard: u64,
) -> PyResult<()> {
    let destination = (&*destination.0, &destination.1.into());
    py.detach(|| forebay::Conversion::write_shard(&dataset.0, (&task.0, &task.1), destination, shard, &interrupt))
        .or_raise(py)
}

/// Empty once it has published or is closed.
#[pyclass(frozen, module = "forebay._native")]
pub struct Writer(Mutex<Option<forebay::Writer>>);

fn is_closed() -> Error {
    Error::usage("the writer is closed. Write within its `with` block.")
}

#[pymethods]
impl Writer {
    /// `part` is the rank, the number of ranks, and the id that they share.
    #[new]
    fn new(
        py: Python<'_>,
        destination: PathBuf,
        given: Arguments,
        classes: Option<Vec<String>>,
        part: (u64, u64, String),
    ) -> PyResult<Self> {
        let part = Part { rank: part.0, ranks: part.1, id: part.2 };
        py.detach(|| forebay::Writer::new(&destination, given.options()?, classes, part))
            .map(|own| Self(Mutex::new(Some(own))))
            .or_raise(py)
    }

    /// Each field is a list of values, or an array in C order.
    fn write(&self, py: Python<'_>, fields: Vec<(String, Bound<'_, PyAny>)>) -> PyResult<()> {
        let column = |(name, value): (String, Bound<'_, PyAny>)| {
            let column = match value.cast::<PyList>() {
                Ok(list) => Column::Listed(list.iter().map(|own| values::from_python(&own)).collect::<PyResult<_>>()?),
                Err(_) => Column::Stacked(
                    arrays::view(value.cast()?).map_err(|error| error.at(format_args!("{name:?}"))).or_raise(py)?,
                ),
            };
            Ok((name, column))
        };
        let columns = fields.into_iter().map(column).collect::<PyResult<_>>()?;
        py.detach(|| lock(&self.0).as_mut().ok_or_else(is_closed)?.write(columns)).or_raise(py)
    }

    fn flush(&self, py: Python<'_>) -> PyResult<(u64, Vec<String>)> {
        py.detach(|| lock(&self.0).as_mut().ok_or_else(is_closed)?.flush())
            .map(|own| (own.shards, own.fields))
            .or_raise(py)
    }

    fn publish(&self, py: Python<'_>, all: Vec<(u64, Vec<String>)>) -> PyResult<()> {
        let all: Vec<_> = all.into_iter().map(|(shards, fields)| Written { shards, fields }).collect();
        py.detach(|| lock(&self.0).take().ok_or_else(is_closed)?.publish(&all)).or_raise(py)
    }

    fn close(&self, py: Python<'_>) {
        py.detach(|| *lock(&self.0) = None);
    }
}
