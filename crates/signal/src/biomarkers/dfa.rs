//! Detrended fluctuation analysis, after Hardstone and others (2012), with windows that overlap by half.

use forebay_core::{Error, Result};
use multiversion::multiversion;

const SIZES_IN_A_DECADE: f64 = 10.0;

/// For each channel and size of window, the sum of the windows' fluctuations and their number.
pub struct Fluctuations {
    sizes: Vec<usize>,
    sums: Vec<(f64, usize)>,
    profile: Vec<f64>,
}

impl Fluctuations {
    pub fn new((shortest, longest): (f64, f64), sfreq: f64, channels: usize) -> Result<Self> {
        let steps = (SIZES_IN_A_DECADE * (longest / shortest).log10()).round().max(1.0);
        let size = |step| (shortest * sfreq * (longest / shortest).powf(f64::from(step) / steps)).round() as usize;
        let mut sizes: Vec<_> = (0..=steps as u16).map(size).collect();
        sizes.dedup();
        if sizes.len() < 2 || sizes[0] < 4 {
            return Err(Error::usage(format!(
                "dfa_seconds=({shortest}, {longest}) must span several sizes of at least 4 samples at {sfreq} Hz."
            )));
        }
        Ok(Self { sums: vec![(0.0, 0); sizes.len() * channels], sizes, profile: Vec::new() })
    }

    pub fn is_too_short(&self) -> bool {
        self.sums.iter().any(|&(_, windows)| windows == 0)
    }

    pub fn add(&mut self, channel: usize, row: &[f64]) {
        let mean = row.iter().sum::<f64>() / row.len() as f64;
        self.profile.clear();
        self.profile.extend(row.iter().scan(0.0, |sum, value| {
            *sum += value - mean;
            Some(*sum)
        }));
        for (&size, (sum, windows)) in self.sizes.iter().zip(&mut self.sums[channel * self.sizes.len()..]) {
            for window in self.profile.windows(size).step_by(size / 2) {
                (*sum, *windows) = (*sum + fluctuation(window), *windows + 1);
            }
        }
    }

    /// The slope of the mean fluctuation against the size, both in logarithms.
    pub fn exponent(&self, channel: usize) -> f64 {
        let logs = || self.sizes.iter().map(|&size| (size as f64).ln());
        let middle = logs().sum::<f64>() / self.sizes.len() as f64;
        let heights = self.sums[channel * self.sizes.len()..].iter().map(|&(sum, windows)| (sum / windows as f64).ln());
        logs().zip(heights).map(|(x, y)| (x - middle) * y).sum::<f64>()
            / logs().map(|x| (x - middle).powi(2)).sum::<f64>()
    }
}

/// The standard deviation of `window` about the line that fits it best.
#[multiversion(targets("x86_64+avx2"))]
fn fluctuation(window: &[f64]) -> f64 {
    const LANES: usize = 8;
    let n = window.len() as f64;
    // Taking out the line through the ends first keeps the sums small, however steep the profile is.
    let slope = (window[window.len() - 1] - window[0]) / (n - 1.0);
    let (middle, level) = ((n - 1.0) / 2.0, (window[window.len() - 1] + window[0]) / 2.0);
    let mut times: [f64; LANES] = std::array::from_fn(|lane| lane as f64 - middle);
    let (mut sums, mut moments, mut squares) = ([0.0; LANES], [0.0; LANES], [0.0; LANES]);
    let mut add = |values: &[f64]| {
        for (lane, value) in values.iter().enumerate() {
            let rest = value - level - slope * times[lane];
            sums[lane] += rest;
            moments[lane] += rest * times[lane];
            squares[lane] += rest * rest;
            times[lane] += LANES as f64;
        }
    };
    let (chunks, last) = window.as_chunks::<LANES>();
    chunks.iter().for_each(|chunk| add(chunk));
    add(last);
    let [sum, moment, squares] = [sums, moments, squares].map(|lanes| lanes.iter().sum::<f64>());
    ((squares - sum * sum / n - moment * moment / (n * (n * n - 1.0) / 12.0)).max(0.0) / n).sqrt()
}
