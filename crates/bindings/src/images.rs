//! The images that the command line draws.

use forebay::{Error, Field, Value};
use forebay_core::Deferred;
use forebay_core::signal::Trace;
use forebay_signal::Excerpt;
use pyo3::prelude::*;

use crate::dataset::Dataset;
use crate::errors::{OrRaise, detached};

/// A PNG of the first field of the samples `indices`, with the others drawn over it.
#[pyfunction]
pub fn contact_sheet(
    py: Python<'_>,
    dataset: &Dataset,
    indices: Vec<u64>,
    columns: usize,
    cell: usize,
) -> PyResult<Vec<u8>> {
    detached(py, |cx| {
        let schema = dataset.0.schema()?;
        let first = |index: u64| {
            let mut values = dataset.0.values(index.into(), cx)?.into_iter().zip(schema.iter());
            let mark = |(value, field): (Value, &Field)| {
                if let Value::Array(array) = value { Some((field.kind, array)) } else { None }
            };
            match values.next().map(|(value, _)| value).unwrap_or_default() {
                Value::Array(array) => Ok((array, values.filter_map(mark).collect())),
                other => Err(Error::usage(format!("sample {index} has {other:?} there. Choose a field of numbers."))),
            }
        };
        forebay_vision::encode_png(&forebay_vision::contact_sheet(indices.into_iter().map(first), columns, cell)?)
    })
}

/// A PNG of up to the first `seconds` of the signals `indices`.
#[pyfunction]
pub fn trace_sheet(
    py: Python<'_>,
    dataset: &Dataset,
    indices: Vec<u64>,
    columns: usize,
    seconds: f64,
) -> PyResult<Vec<u8>> {
    detached(py, |cx| {
        let start = |index: u64| {
            let (signal, _) = dataset.0.signal(index.into(), cx)?;
            let times = 0..signal.axes().n_times.min((seconds * signal.axes().sfreq).ceil() as u64);
            (&Trace(Excerpt::of(&signal, times, None)) as &dyn Deferred).to_array(cx)
        };
        let arrays = indices.into_iter().map(start).collect::<forebay::Result<Vec<_>>>()?;
        forebay_vision::encode_png(&forebay_vision::trace_sheet(&arrays, columns)?)
    })
}

/// A made-up photo.
#[pyfunction]
pub fn example_jpeg(py: Python<'_>, size: (usize, usize), label: usize, seed: u64) -> PyResult<Vec<u8>> {
    py.detach(|| forebay_vision::encode_jpeg(&forebay_vision::example_image(size, label, seed)?, 90)).or_raise(py)
}
