//! `Dataset`.

use std::ffi::OsString;
use std::path::PathBuf;

use forebay::{CacheOptions, Cell, DataId, Shares, Together};
use numpy::PyReadonlyArray1;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList};

use crate::errors::{OrRaise, detached, exception, interrupt};
use crate::steps::{Native, Step};
use crate::{arrays, callable, values};

/// Whatever may call a callable lets go of the GIL first, since other threads may need it to finish.
#[pyclass(frozen, module = "forebay._native")]
pub struct Dataset(pub forebay::Dataset);

impl Dataset {
    fn derive(
        &self,
        py: Python<'_>,
        how: impl FnOnce(&forebay::Dataset) -> forebay::Result<forebay::Dataset> + Send,
    ) -> PyResult<Self> {
        py.detach(|| how(&self.0)).map(Self).or_raise(py)
    }
}

fn cell(value: &Bound<'_, PyAny>) -> PyResult<Cell> {
    if value.is_none() {
        return Ok(Cell::Missing);
    }
    if let Ok(bytes) = value.cast::<PyBytes>() {
        return Ok(Cell::Bytes(bytes.as_bytes().to_vec()));
    }
    value
        .extract()
        .map(Cell::Text)
        .or_else(|_| value.extract().map(Cell::Integer))
        .or_else(|_| value.extract().map(Cell::number))
}

type FieldRow<'py> = (String, &'static str, Option<Bound<'py, numpy::PyArrayDescr>>, Vec<Option<usize>>);

#[pymethods]
impl Dataset {
    fn count(&self) -> u64 {
        self.0.len()
    }

    fn fields<'py>(&self, py: Python<'py>) -> PyResult<Vec<FieldRow<'py>>> {
        let row = |field: &forebay::Field| {
            let dtype = field.dtype.map(|dtype| arrays::descriptor(py, dtype)).transpose()?;
            Ok((field.name.clone(), field.kind.name(), dtype, field.shape.clone()))
        };
        py.detach(|| self.0.schema()).or_raise(py)?.iter().map(row).collect()
    }

    fn names(&self, py: Python<'_>) -> PyResult<Vec<&str>> {
        Ok(py.detach(|| self.0.schema()).or_raise(py)?.names().collect())
    }

    fn classes(&self) -> Option<Vec<String>> {
        self.0.classes().map(<[String]>::to_vec)
    }

    fn is_random(&self) -> bool {
        self.0.is_random()
    }

    fn is_borrowed(&self) -> bool {
        self.0.is_borrowed()
    }

    fn data_id(&self, py: Python<'_>) -> PyResult<String> {
        Ok(py.detach(|| self.0.data_id()).or_raise(py)?.to_string())
    }

    fn summary(&self, py: Python<'_>) -> PyResult<Option<(String, u64, u64, String)>> {
        Ok(py.detach(|| self.0.summary()).or_raise(py)?.map(|s| (s.format, s.files, s.bytes, s.access)))
    }

    fn path(&self, py: Python<'_>, index: u64) -> PyResult<Option<OsString>> {
        Ok(self.0.path(index).or_raise(py)?.map(Into::into))
    }

    fn get<'py>(&self, py: Python<'py>, index: i128, seed: Option<u64>) -> PyResult<Bound<'py, PyList>> {
        let read = |cx: &mut _| match seed {
            Some(seed) => self.0.values_drawn((index, seed), cx),
            None => self.0.values(index, cx),
        };
        values::list(py, detached(py, read)?)
    }

    fn recordings(&self, py: Python<'_>) -> PyResult<Self> {
        self.0.recordings().cloned().map(Self).or_raise(py)
    }

    fn emptied(&self) -> Option<(Self, Vec<u64>)> {
        self.0.emptied().map(|(recordings, numbers)| (Self(recordings), numbers.to_vec()))
    }

    /// For a window: its recording, the windows before it in its trial, its start and its stop.
    fn window(&self, py: Python<'_>, index: u64) -> PyResult<Option<(u64, u64, u64, u64)>> {
        Ok(self.0.window(index).or_raise(py)?.map(|own| (own.recording, own.in_trial, own.times.start, own.times.end)))
    }

    fn sequences(&self, py: Python<'_>, length: u64, stride: u64) -> PyResult<Self> {
        self.derive(py, |dataset| dataset.sequences(length, stride))
    }

    fn token_sequences(&self, py: Python<'_>, length: u64, on: Option<&str>) -> PyResult<Self> {
        self.derive(py, |dataset| dataset.token_sequences_until(length, on, &interrupt))
    }

    fn pack(&self, py: Python<'_>, length: u64, on: Option<&str>, pad: i64) -> PyResult<Self> {
        self.derive(py, |dataset| dataset.pack_until(length, (on, pad), &interrupt))
    }

    fn slice(&self, py: Python<'_>, start: u64, step: i64, count: u64) -> PyResult<Self> {
        self.derive(py, |dataset| dataset.slice(start, step, count))
    }

    fn take(&self, indices: PyReadonlyArray1<'_, i64>) -> PyResult<Self> {
        self.0.take(indices.as_slice()?).map(Self).or_raise(indices.py())
    }

    fn select(&self, py: Python<'_>, names: Vec<String>) -> PyResult<Self> {
        self.derive(py, |dataset| dataset.select(&names))
    }

    fn with_index(&self, py: Python<'_>, name: &str) -> PyResult<Self> {
        self.derive(py, |dataset| dataset.with_index(name))
    }

    fn with_path(&self, py: Python<'_>, name: &str) -> PyResult<Self> {
        self.derive(py, |dataset| dataset.with_path(name))
    }

    fn explain(&self) -> &str {
        self.0.explain()
    }

    /// Calls `each` with a list for each of `fields`, for one stretch of the samples after another.
    fn scan(&self, py: Python<'_>, fields: Vec<String>, each: &Bound<'_, PyAny>) -> PyResult<()> {
        let mut batches = py.detach(|| self.0.listed(&fields, 256)).or_raise(py)?;
        while let Some(batch) = py.detach(|| batches.next_until(&interrupt)).or_raise(py)? {
            let columns = batch.columns.into_iter().map(|(_, column)| values::column_to_python(py, column));
            each.call1((columns.collect::<PyResult<Vec<_>>>()?,))?;
        }
        Ok(())
    }

    fn filter(&self, py: Python<'_>, conditions: Vec<(String, Vec<Bound<'_, PyAny>>)>) -> PyResult<Self> {
        let condition =
            |(name, values): (String, Vec<_>)| Ok((name, values.iter().map(cell).collect::<PyResult<_>>()?));
        let conditions = conditions.into_iter().map(condition).collect::<PyResult<Vec<_>>>()?;
        self.derive(py, |dataset| dataset.filter_until(&conditions, &interrupt))
    }

    /// `by` is a field and, for want of one, whether to keep subjects together.
    fn split(
        &self,
        py: Python<'_>,
        shares: &Bound<'_, PyAny>,
        by: (Option<String>, bool),
        stratify: Option<&str>,
        seed: u64,
    ) -> PyResult<Vec<Self>> {
        let counts = shares.extract::<Vec<u64>>().ok().filter(|counts| {
            counts.iter().any(|&count| count > 1) || counts.iter().filter(|&&count| count == 1).count() > 1
        });
        let shares =
            counts.map_or_else(|| shares.extract().map(Shares::Fractions), |counts| Ok(Shares::Counts(counts)))?;
        let by = by.0.as_deref().map_or(if by.1 { Together::Subject } else { Together::Nothing }, Together::Field);
        Ok(py
            .detach(|| self.0.split_until(&shares, (by, stratify), seed, &interrupt))
            .or_raise(py)?
            .into_iter()
            .map(Self)
            .collect())
    }

    fn array<'py>(&self, py: Python<'py>, field: &str) -> PyResult<Bound<'py, PyAny>> {
        values::column_to_python(py, py.detach(|| self.0.array_until(field, &interrupt)).or_raise(py)?)
    }

    /// The image that steps take by default, and the fields that move with it.
    fn image_fields(&self, py: Python<'_>) -> PyResult<Vec<&str>> {
        let schema = py.detach(|| self.0.schema()).or_raise(py)?;
        let fields = forebay_vision::default_fields("a Compose", schema, true).or_raise(py)?;
        Ok(fields.into_iter().map(|field| schema[field].name.as_str()).collect())
    }

    /// The image's layout: "interleaved", "planar" or "plane". `None` if the field is no image.
    fn image_layout(&self, py: Python<'_>, name: &str) -> PyResult<Option<&'static str>> {
        use forebay_core::kinds::{Likeness, likeness};
        let schema = py.detach(|| self.0.schema()).or_raise(py)?;
        let field = &schema[schema.position(name).or_raise(py)?];
        Ok(likeness(field).map(|own| match own {
            _ if field.channels_first || own == Likeness::Planar => "planar",
            _ if field.shape.len() == 2 => "plane",
            _ => "interleaved",
        }))
    }

    /// The fields that have a row for each object, and those that describe lanes.
    fn object_fields(&self, py: Python<'_>) -> PyResult<(Vec<&str>, Vec<&str>)> {
        let schema = py.detach(|| self.0.schema()).or_raise(py)?;
        let names =
            |is: fn(&&forebay::Field) -> bool| schema.iter().filter(is).map(|field| field.name.as_str()).collect();
        Ok((names(|field| field.is_per_object), names(|field| field.is_coordinates)))
    }

    fn after_moving_pixels(&self, py: Python<'_>) -> PyResult<Self> {
        self.derive(py, |dataset| dataset.after_moving_pixels(&[], true))
    }

    fn with_kinds(&self, py: Python<'_>, kinds: Vec<(String, Option<String>)>) -> PyResult<Self> {
        let parse = |(name, kind): (String, Option<String>)| {
            Ok((name, kind.map_or(Ok(forebay::Declared::Inert), |own| own.parse())?))
        };
        self.derive(py, |dataset| {
            dataset.with_kinds(&kinds.into_iter().map(parse).collect::<forebay::Result<Vec<_>>>()?)
        })
    }

    fn views(&self, py: Python<'_>, names: Vec<String>) -> PyResult<(Self, Vec<Vec<String>>)> {
        py.detach(|| self.0.views(&names)).map(|(dataset, views)| (Self(dataset), views)).or_raise(py)
    }

    fn or_else(&self, other: &Self) -> Self {
        Self(self.0.or_else(&other.0))
    }

    fn map_step(&self, py: Python<'_>, step: &Step, on: Option<Vec<String>>) -> PyResult<Self> {
        self.derive(py, |dataset| match &step.0 {
            Native::Signal(step) => dataset.map_signal_on(step.clone(), on.as_deref()),
            _ => dataset.map_step(step.for_images("map()")?, on.as_deref()),
        })
    }

    fn map_callable(
        &self,
        py: Python<'_>,
        function: Py<PyAny>,
        on: Option<Vec<String>>,
        is_random: bool,
    ) -> PyResult<Self> {
        self.derive(py, |dataset| callable::map(dataset, function, on, is_random))
    }

    fn cache(
        &self,
        py: Python<'_>,
        path: Option<PathBuf>,
        max_bytes: Option<u64>,
        key: Option<String>,
    ) -> PyResult<Self> {
        let mut options = CacheOptions::default();
        (options.path, options.max_bytes, options.key) = (path, max_bytes, key);
        self.derive(py, |dataset| dataset.cache(options))
    }

    fn check<'py>(&self, py: Python<'py>, start: u64, stop: u64) -> PyResult<Vec<Bound<'py, PyAny>>> {
        py.detach(|| self.0.check(start..stop)).or_raise(py)?.iter().map(|error| exception(py, error, true)).collect()
    }
}

#[pyfunction]
pub fn concat(py: Python<'_>, datasets: Vec<PyRef<'_, Dataset>>) -> PyResult<Dataset> {
    let datasets: Vec<_> = datasets.iter().map(|dataset| dataset.0.clone()).collect();
    py.detach(|| forebay::concat(&datasets)).map(Dataset).or_raise(py)
}

#[pyfunction]
pub fn mix(
    py: Python<'_>,
    datasets: Vec<PyRef<'_, Dataset>>,
    weights: Vec<f64>,
    length: Option<u64>,
    seed: u64,
) -> PyResult<Dataset> {
    let datasets: Vec<_> = datasets.iter().map(|dataset| dataset.0.clone()).collect();
    py.detach(|| forebay::mix(&datasets, &weights, length, seed)).map(Dataset).or_raise(py)
}

/// The images and labels of `samples`: from their files, and from the bytes that `recode` gives for each path.
#[pyfunction]
pub fn image_files(py: Python<'_>, samples: Vec<(PathBuf, i64)>, recode: Py<PyAny>) -> PyResult<(Dataset, Dataset)> {
    let recode =
        move |path: &std::path::Path| callable::in_python(|py| recode.call1(py, (path.as_os_str(),))?.extract(py));
    let (own, recoded) = forebay::Dataset::image_files(samples, Box::new(recode)).or_raise(py)?;
    Ok((Dataset(own), Dataset(recoded)))
}

/// Whether two fingerprints stand for the same samples. `None` if one is no fingerprint.
#[pyfunction]
pub fn data_ids_agree(one: &str, other: &str) -> Option<bool> {
    Some(DataId::parse(one)?.agrees(&DataId::parse(other)?))
}
