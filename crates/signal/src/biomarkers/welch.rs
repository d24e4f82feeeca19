//! Welch's spectrum: Hamming segments that overlap by half, each less its mean.

use std::f64::consts::TAU;
use std::ops::Range;
use std::sync::Arc;

use forebay_core::{Error, Result, limits};
use multiversion::multiversion;
use realfft::num_complex::Complex64;
use realfft::{RealFftPlanner, RealToComplex};

use super::{Band, Biomarker};
use crate::memo::Memo;

pub struct Plan {
    transform: Arc<dyn RealToComplex<f64>>,
    taper: Vec<f64>,
}

/// A plan for each length of segment.
pub type Plans = Memo<usize, Arc<Plan>>;

/// The sums over the segments so far, for each channel.
pub struct Spectra {
    plan: Arc<Plan>,
    sfreq: f64,
    sums: Vec<f64>,
    segments: Vec<usize>,
    tapered: Vec<f64>,
    spectrum: Vec<Complex64>,
    spare: Vec<Complex64>,
}

impl Spectra {
    pub fn new(plans: &Plans, seconds: f64, sfreq: f64, channels: usize) -> Result<Self> {
        let size = (seconds * sfreq).round_ties_even() as usize;
        if size < 4 {
            return Err(Error::usage(format!("welch_seconds={seconds} is only {size} samples. Make it longer.")));
        }
        limits::check_room((size as u64).saturating_mul(64 * (channels as u64 + 1)))?;
        let plan = plans.get(&size, || {
            let taper = (0..size).map(|i| 0.54 - 0.46 * (TAU * i as f64 / size as f64).cos()).collect();
            Ok(Arc::new(Plan { transform: RealFftPlanner::new().plan_fft_forward(size), taper }))
        })?;
        Ok(Self {
            sfreq,
            sums: vec![0.0; channels * (size / 2 + 1)],
            segments: vec![0; channels],
            tapered: plan.transform.make_input_vec(),
            spectrum: plan.transform.make_output_vec(),
            spare: plan.transform.make_scratch_vec(),
            plan,
        })
    }

    /// The samples in a segment, and from the start of one to that of the next.
    pub fn segment(&self) -> (usize, usize) {
        (self.tapered.len(), self.tapered.len().div_ceil(2))
    }

    pub fn is_empty(&self) -> bool {
        self.segments.contains(&0)
    }

    fn resolution(&self) -> f64 {
        self.sfreq / self.tapered.len() as f64
    }

    /// The bins from the band's lower frequency up to its upper one, which is left out.
    pub fn bins(&self, band: Band) -> Result<Range<usize>> {
        let Some((low, high)) = band else { return Ok(0..self.spectrum.len()) };
        let first_from = |frequency: f64| (frequency / self.resolution() - 1e-6).ceil() as usize;
        let problem = if high > self.sfreq / 2.0 * (1.0 + 1e-6) {
            format!("reaches above half the rate of {} Hz. Choose other bands=", self.sfreq)
        } else if first_from(low) == first_from(high) {
            format!("lies between two frequencies that are {} Hz apart. Raise welch_seconds", self.resolution())
        } else {
            return Ok(first_from(low)..first_from(high).min(self.spectrum.len()));
        };
        Err(Error::usage(format!("the band from {low} to {high} Hz {problem}.")))
    }

    /// Adds the whole segments in `row`.
    pub fn add(&mut self, channel: usize, row: &[f64]) {
        let ((size, hop), bins) = (self.segment(), self.spectrum.len());
        for segment in row.windows(size).step_by(hop) {
            taper(segment, &self.plan.taper, &mut self.tapered);
            let done = self.plan.transform.process_with_scratch(&mut self.tapered, &mut self.spectrum, &mut self.spare);
            done.expect("the sizes are the plan's");
            add_squares(&self.spectrum, &mut self.sums[channel * bins..]);
            self.segments[channel] += 1;
        }
    }

    /// One of the biomarkers that come from the spectrum, unless there is no segment.
    pub fn value(&self, biomarker: Biomarker, channel: usize, bins: Range<usize>) -> Option<f64> {
        let (all, size) = (self.spectrum.len(), self.tapered.len());
        let segments = Some(self.segments[channel]).filter(|&count| count > 0)? as f64;
        // The negative frequencies count for the positive ones, but for the two that have no twin.
        let height = |bin: usize| self.sums[channel * all + bin] * if bin == 0 || 2 * bin == size { 1.0 } else { 2.0 };
        let sum = |bins: Range<usize>| bins.map(height).sum::<f64>();
        let power = |bins| sum(bins) / (segments * size as f64 * self.plan.taper.iter().map(|w| w * w).sum::<f64>());
        Some(match biomarker {
            Biomarker::LogPower => power(bins).log10(),
            Biomarker::RelativePower => sum(bins) / sum(0..all),
            Biomarker::PeakFrequency => {
                bins.rev().max_by(|&a, &b| height(a).total_cmp(&height(b)))? as f64 * self.resolution()
            }
            _ => power(bins),
        })
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn taper(segment: &[f64], weights: &[f64], to: &mut [f64]) {
    let (chunks, rest) = segment.as_chunks::<16>();
    let sums = chunks.iter().fold([0.0; 16], |sums, chunk| std::array::from_fn(|i| sums[i] + chunk[i]));
    let mean = sums.iter().chain(rest).sum::<f64>() / segment.len() as f64;
    for ((to, value), weight) in to.iter_mut().zip(segment).zip(weights) {
        *to = (value - mean) * weight;
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn add_squares(spectrum: &[Complex64], sums: &mut [f64]) {
    for (sum, bin) in sums.iter_mut().zip(spectrum) {
        *sum += bin.norm_sqr();
    }
}
