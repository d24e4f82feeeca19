//! Biomarkers of one subject's recording or windows.

use forebay_core::Context;
use forebay_core::signal::Position;
use forebay_signal::{Band, Biomarker, Session};
use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;

use crate::choice::choice;
use crate::dataset::Dataset;
use crate::errors::{OrRaise, detached};

#[pyclass(frozen, module = "forebay._native")]
pub struct Biomarkers(forebay_signal::Biomarkers);

/// The values, which channels are unfit, and the warnings.
type Measured<'py> = (Bound<'py, PyArray1<f64>>, Vec<bool>, Vec<String>);

#[pymethods]
impl Biomarkers {
    #[new]
    fn new(
        py: Python<'_>,
        names: Vec<String>,
        bands: Vec<Band>,
        welch_seconds: f64,
        dfa_seconds: (f64, f64),
    ) -> PyResult<Self> {
        let known = [
            ("power", Biomarker::Power),
            ("log_power", Biomarker::LogPower),
            ("relative_power", Biomarker::RelativePower),
            ("peak_frequency", Biomarker::PeakFrequency),
            ("amplitude", Biomarker::Amplitude),
            ("dfa", Biomarker::Dfa),
        ];
        let wanted =
            names.iter().map(|name| choice("biomarkers", name, &known)).collect::<Result<_, _>>().or_raise(py)?;
        forebay_signal::Biomarkers::new(wanted, &bands, welch_seconds, dfa_seconds).map(Self).or_raise(py)
    }

    /// The warnings are returned, since this may run in another process.
    fn measure<'py>(
        &self,
        py: Python<'py>,
        ds: &Dataset,
        indices: Vec<u64>,
        channels: Vec<usize>,
    ) -> PyResult<Measured<'py>> {
        let mut cx = Context::default();
        let measure = || {
            let signals = indices.iter().map(|&index| Ok(ds.0.signal(index.into(), &mut cx)?.0));
            let session = Session { signals: &signals.collect::<forebay::Result<Vec<_>>>()?, channels: &channels };
            cx.vouched(|cx| self.0.measure(&session, cx)).map_err(|error| ds.0.in_recording(error, indices[0]))
        };
        let (values, is_unfit) = py.detach(measure).or_raise(py)?;
        Ok((values.into_pyarray(py), is_unfit, cx.warnings.into_iter().map(Into::into).collect()))
    }

    fn filtered<'py>(
        &self,
        py: Python<'py>,
        ds: &Dataset,
        index: u64,
        band: usize,
        channels: Vec<usize>,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let read = |cx: &mut Context| {
            let signal = ds.0.signal(index.into(), cx)?.0;
            cx.vouched(|cx| self.0.filtered(band, &signal, &channels, cx))
                .map_err(|error| ds.0.in_recording(error, index))
        };
        Ok(detached(py, read)?.into_pyarray(py))
    }
}

/// A channel's name, its row, whether it is bad, and where it is.
type Channel = (String, usize, bool, Option<[f64; 3]>);

/// The channels that a sample is a recording of, and its rate.
#[pyfunction]
pub fn measured_channels(py: Python<'_>, ds: &Dataset, index: u64) -> PyResult<(Vec<Channel>, f64)> {
    let signal = detached(py, |cx| ds.0.signal(index.into(), cx))?.0;
    let plain = |row: usize| {
        let own = &signal.axes().channels[row];
        (own.name.clone(), row, own.is_bad, own.position.map(Position::metres))
    };
    Ok((signal.axes().main_channels().into_iter().map(plain).collect(), signal.axes().sfreq))
}

#[pyfunction]
pub fn standard_positions(names: Vec<String>) -> Vec<Option<[f64; 3]>> {
    let positions = forebay_signal::standard_positions(names.iter().map(String::as_str));
    positions.into_iter().map(|position| position.map(Position::metres)).collect()
}
