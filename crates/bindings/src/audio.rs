//! Steps for sound. Their arguments come in the plain form that `forebay.audio` puts them in.

use forebay::audio::{self, Normalized, Padding};
use pyo3::prelude::*;

use crate::choice::choice;
use crate::errors::OrRaise;
use crate::steps::{Step, step};

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Transform {
    n_fft: usize,
    win_length: usize,
    hop_length: usize,
    window: Option<Vec<f32>>,
    pad: usize,
    power: Option<f32>,
    normalized: String,
    center: bool,
    pad_mode: String,
}

impl Transform {
    fn step(self) -> forebay::Result<audio::Spectrogram> {
        use Padding::{Circular, Constant, Reflect, Replicate};
        let mut step = audio::Spectrogram::new(self.n_fft, self.win_length);
        (step.hop_length, step.pad, step.power) = (self.hop_length, self.pad, self.power);
        step.window = self.window.unwrap_or(step.window);
        let ways = [("no", Normalized::No), ("window", Normalized::Window), ("frame_length", Normalized::FrameLength)];
        step.normalized = choice("normalized", &self.normalized, &ways)?;
        let modes = [("reflect", Reflect), ("constant", Constant), ("replicate", Replicate), ("circular", Circular)];
        step.center = self.center.then_some(choice("pad_mode", &self.pad_mode, &modes)?);
        Ok(step)
    }
}

#[pyclass(frozen, module = "forebay._native")]
pub struct Audio;

#[pymethods]
impl Audio {
    #[staticmethod]
    fn resample(py: Python<'_>, rate: u32, width: u32, rolloff: f64, beta: Option<f64>) -> PyResult<Step> {
        let mut own = audio::Resample::new(rate);
        (own.lowpass_filter_width, own.rolloff, own.beta) = (width, rolloff, beta);
        step(py, own)
    }

    #[staticmethod]
    fn mono(py: Python<'_>) -> PyResult<Step> {
        step(py, audio::Mono)
    }

    #[staticmethod]
    fn crop(py: Python<'_>, seconds: f64, is_random: bool) -> PyResult<Step> {
        if is_random { step(py, audio::RandomCrop(seconds)) } else { step(py, audio::CenterCrop(seconds)) }
    }

    #[staticmethod]
    fn spectrogram(py: Python<'_>, transform: Transform) -> PyResult<Step> {
        step(py, transform.step().or_raise(py)?)
    }

    /// `slaney` says whether the norm and the scale are his.
    #[staticmethod]
    fn mel_spectrogram(
        py: Python<'_>,
        transform: Transform,
        sample_rate: Option<u32>,
        n_mels: usize,
        band: (f64, Option<f64>),
        slaney: (bool, bool),
    ) -> PyResult<Step> {
        let mut own = audio::MelSpectrogram::new(transform.step().or_raise(py)?, n_mels);
        (own.sample_rate, (own.f_min, own.f_max), (own.has_slaney_norm, own.has_slaney_scale)) =
            (sample_rate, band, slaney);
        step(py, own)
    }

    #[staticmethod]
    fn amplitude_to_db(py: Python<'_>, is_power: bool, top_db: Option<f32>) -> PyResult<Step> {
        step(py, audio::AmplitudeToDb { is_power, top_db })
    }

    #[staticmethod]
    fn time_masking(py: Python<'_>, time_mask_param: u32, iid_masks: bool, p: f64) -> PyResult<Step> {
        step(py, audio::TimeMasking { time_mask_param, iid_masks, p })
    }

    #[staticmethod]
    fn frequency_masking(py: Python<'_>, freq_mask_param: u32, iid_masks: bool) -> PyResult<Step> {
        step(py, audio::FrequencyMasking { freq_mask_param, iid_masks })
    }
}
