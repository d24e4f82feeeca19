//! What Python's own writers share with the engine's.

use std::path::PathBuf;

use forebay_core::storage;
use pyo3::prelude::*;

use crate::errors::OrRaise;

#[pyfunction]
pub fn check_local(py: Python<'_>, path: PathBuf) -> PyResult<()> {
    storage::local::check_local(&path).or_raise(py)
}

#[pyfunction]
pub fn copy_permissions(py: Python<'_>, old: PathBuf, new: PathBuf) -> PyResult<()> {
    storage::copy_permissions(&old, &new).or_raise(py)
}
