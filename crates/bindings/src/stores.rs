//! Object stores: their options, the cache, the traffic and the indexes beside shards.

use std::ffi::OsString;
use std::path::PathBuf;

use forebay::{StorageOptions, remote};
use pyo3::prelude::*;

use crate::errors::OrRaise;
use crate::open::interruptible;

/// The settings, and the command that reads an AWS profile.
#[derive(FromPyObject)]
pub struct Storage(Vec<(String, String)>, Vec<OsString>);

impl From<Storage> for StorageOptions {
    fn from(Storage(settings, profile_reader): Storage) -> Self {
        let mut options = Self::default();
        (options.settings, options.profile_reader) = (settings, profile_reader);
        options
    }
}

#[pyfunction]
pub fn is_url(path: PathBuf) -> bool {
    forebay_core::storage::url_scheme(&path).is_some()
}

#[pyfunction]
pub fn without_secrets(py: Python<'_>, path: PathBuf) -> PyResult<OsString> {
    remote::without_secrets(&path).map(Into::into).or_raise(py)
}

/// The requests of this process so far, and the bytes that they brought.
#[pyfunction]
pub fn traffic() -> (u64, u64) {
    let remote::Traffic { requests, bytes } = remote::traffic();
    (requests, bytes)
}

/// The cache's folder, its size and its limit.
#[pyfunction]
pub fn cache_contents(py: Python<'_>, clears: bool) -> PyResult<(OsString, u64, u64)> {
    py.detach(|| remote::Contents::of_cache(clears)).map(|own| (own.folder.into(), own.bytes, own.limit)).or_raise(py)
}

#[pyfunction]
pub fn index(py: Python<'_>, sources: Vec<PathBuf>, storage: Storage) -> PyResult<Vec<OsString>> {
    let storage = StorageOptions::from(storage);
    let written = py.detach(|| interruptible(move || forebay::index(&sources, &storage))).or_raise(py)?;
    Ok(written.into_iter().map(Into::into).collect())
}
