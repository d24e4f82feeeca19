//! Triangular filters on the mel scale.

use std::sync::Arc;

use forebay_core::fork::ForkSafe;
use forebay_core::random::Rng;
use forebay_core::{Context, Error, Field, Result, Step, Values};

use super::spectrogram::TILE;
use super::{Spectrogram, change_each, on_sounds, require};

/// Turns sounds into (channels, bands, time). Its fields are torchaudio's arguments.
#[allow(missing_docs)]
pub struct MelSpectrogram {
    pub spectrogram: Spectrogram,
    /// If given, a sound of another rate is an error.
    pub sample_rate: Option<u32>,
    pub n_mels: usize,
    pub f_min: f64,
    pub f_max: Option<f64>,
    /// Whether each band has the same area.
    pub has_slaney_norm: bool,
    /// Whether the scale is Slaney's, and not HTK's.
    pub has_slaney_scale: bool,
    /// By the rate that they are for.
    banks: ForkSafe<Vec<(u32, Arc<Bank>)>>,
}

impl std::fmt::Debug for MelSpectrogram {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let bands = (self.n_mels, self.f_min, self.f_max, self.has_slaney_norm, self.has_slaney_scale);
        write!(f, "MelSpectrogram{:?}", (&self.spectrogram, self.sample_rate, bands))
    }
}

/// For each band, its first bin and its weights.
pub struct Bank(Vec<(usize, Vec<f32>)>);

impl Bank {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    #[inline(always)]
    pub fn band(&self, band: usize, bins: &[[f32; TILE]]) -> [f32; TILE] {
        let (first, weights) = &self.0[band];
        let add = |sums: [f32; TILE], (bin, weight): (&[f32; TILE], &f32)| {
            std::array::from_fn(|own| sums[own] + bin[own] * weight)
        };
        bins[*first..].iter().zip(weights).fold([0.0; TILE], add)
    }
}

/// Slaney's scale is linear up to 1 kHz, which is 15 mels, and then rises by a factor of 6.4 in 27 mels.
fn to_mel(hertz: f64, is_slaney: bool) -> f64 {
    match hertz {
        _ if !is_slaney => 2595.0 * (1.0 + hertz / 700.0).log10(),
        ..1000.0 => hertz * 0.015,
        _ => 15.0 + 27.0 * (hertz / 1000.0).log(6.4),
    }
}

fn to_hertz(mel: f64, is_slaney: bool) -> f64 {
    match mel {
        _ if !is_slaney => 700.0 * (10f64.powf(mel / 2595.0) - 1.0),
        ..15.0 => mel / 0.015,
        _ => 1000.0 * 6.4f64.powf((mel - 15.0) / 27.0),
    }
}

impl MelSpectrogram {
    /// With torchaudio's defaults.
    pub fn new(spectrogram: Spectrogram, n_mels: usize) -> Self {
        let (sample_rate, f_min, f_max, has_slaney_norm, has_slaney_scale, banks) = Default::default();
        Self { spectrogram, sample_rate, n_mels, f_min, f_max, has_slaney_norm, has_slaney_scale, banks }
    }

    fn design(&self, rate: u32) -> Bank {
        let (top, bins) = (f64::from(rate / 2), self.spectrogram.n_fft / 2 + 1);
        let [low, high] = [self.f_min, self.f_max.unwrap_or(top)].map(|hertz| to_mel(hertz, self.has_slaney_scale));
        let edge = |point: usize| {
            to_hertz(low + (high - low) * point as f64 / (self.n_mels + 1) as f64, self.has_slaney_scale)
        };
        let step = top / (bins - 1) as f64;
        let band = |band: usize| {
            let [from, peak, to] = [band, band + 1, band + 2].map(edge);
            let scale = if self.has_slaney_norm { 2.0 / (to - from) } else { 1.0 };
            let weight = |hertz: f64| ((hertz - from) / (peak - from)).min((to - hertz) / (to - peak)).max(0.0) * scale;
            let [first, end] = [from, to].map(|hertz| ((hertz / step).ceil() as usize).min(bins));
            (first, (first..end).map(|bin| weight(bin as f64 * step) as f32).collect())
        };
        Bank((0..self.n_mels).map(band).collect())
    }

    fn bank(&self, rate: u32) -> Result<Arc<Bank>> {
        if let Some(told) = self.sample_rate.filter(|&told| told != rate) {
            return Err(Error::usage(format!(
                "a sound has {rate} Hz, and sample_rate= says {told}. Put Resample({told}) first."
            )));
        } else if let Some((_, bank)) = self.banks.lock().iter().find(|(own, _)| *own == rate) {
            return Ok(bank.clone());
        }
        require(self.f_min < self.f_max.unwrap_or(f64::from(rate / 2)), "f_min must be below half of the rate.")?;
        let (bank, mut banks) = (Arc::new(self.design(rate)), self.banks.lock());
        banks.truncate(15);
        banks.insert(0, (rate, bank.clone()));
        Ok(bank)
    }
}

impl Step for MelSpectrogram {
    on_sounds!();

    fn check(&self) -> Result<()> {
        require((1..=1 << 16).contains(&self.n_mels), "n_mels must be from 1 to 65,536.")?;
        require((0.0..self.f_max.unwrap_or(f64::MAX)).contains(&self.f_min), "f_min must be from 0 to below f_max.")?;
        require(self.spectrogram.power.is_some(), "a mel spectrogram needs a power.")?;
        self.spectrogram.check()
    }

    fn describe(&self, fields: &mut Vec<Field>) -> Result<()> {
        self.spectrogram.describe_as(fields, self.n_mels)
    }

    fn apply(&self, fields: &[Field], values: &mut Values, _: &mut Rng, cx: &mut Context) -> Result<()> {
        change_each((fields, values), cx, |sound| {
            self.bank(sound.extent.rate).and_then(|bank| self.spectrogram.of(sound, Some(bank)))
        })
    }
}
