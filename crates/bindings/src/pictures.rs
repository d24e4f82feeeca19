//! The pictures that the command line draws.

use forebay::{Error, Value};
use forebay_core::Context;
use pyo3::prelude::*;

use crate::dataset::Dataset;
use crate::errors::{OrRaise, warn};

/// A PNG of the first field of the samples `indices`.
#[pyfunction]
pub fn contact_sheet(
    py: Python<'_>,
    dataset: &Dataset,
    indices: Vec<u64>,
    columns: usize,
    cell: usize,
) -> PyResult<Vec<u8>> {
    let mut cx = Context::default();
    let first = |index: u64| match dataset.0.values(index.into(), &mut cx)?.swap_remove(0) {
        Value::Array(array) => Ok(array),
        other => Err(Error::usage(format!("sample {index} has {other:?} there. Choose a field of numbers."))),
    };
    let draw =
        || forebay_vision::encode_png(&forebay_vision::contact_sheet(indices.into_iter().map(first), columns, cell)?);
    let sheet = py.detach(draw).or_raise(py)?;
    warn(py, cx.warnings)?;
    Ok(sheet)
}

/// A made-up photo.
#[pyfunction]
pub fn example_jpeg(py: Python<'_>, size: (usize, usize), label: usize, seed: u64) -> PyResult<Vec<u8>> {
    py.detach(|| forebay_vision::encode_jpeg(&forebay_vision::example_picture(size, label, seed)?, 90)).or_raise(py)
}
