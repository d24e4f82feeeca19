//! Resampling by a windowed sinc, as torchaudio does it, but with only the taps that are not zero.

use std::f64::consts::PI;
use std::ops::Range;
use std::sync::Arc;

use forebay_core::fork::ForkSafe;
use forebay_core::random::Rng;
use forebay_core::{Context, DType, Field, Result, Stage, Step, Value, Values, limits};
use multiversion::multiversion;

use super::{change_each, describe, on_sounds, require};
use crate::sound::{Extent, Planes, Sound, field, holds_rate};

/// The stretches of a sound that are worked on side by side.
const LANES: usize = 32;

/// Brings sounds to one rate.
pub struct Resample {
    /// The new rate.
    pub rate: u32,
    /// The zero crossings of the filter on each side.
    pub lowpass_filter_width: u32,
    /// The cutoff, as a share of the lower Nyquist frequency.
    pub rolloff: f64,
    /// That of a Kaiser window, in the place of Hann's.
    pub beta: Option<f64>,
    /// By the rate that they start from.
    filters: ForkSafe<Vec<(u32, Arc<Filter>)>>,
}

impl std::fmt::Debug for Resample {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Resample{:?}", (self.rate, self.lowpass_filter_width, self.rolloff, self.beta))
    }
}

struct Filter {
    /// The two rates, in their lowest terms.
    old: u64,
    new: u64,
    /// For each of `new` phases, `taps` weights from `reach` frames before its time on.
    weights: Vec<f32>,
    taps: usize,
    reach: i64,
}

/// The modified Bessel function of order zero.
fn bessel(x: f64) -> f64 {
    (1..200).scan(1.0, |term, k| Some(std::mem::replace(term, *term * (x / 2.0 / f64::from(k)).powi(2)))).sum()
}

impl Resample {
    /// With torchaudio's defaults.
    pub fn new(rate: u32) -> Self {
        Self { rate, lowpass_filter_width: 6, rolloff: 0.99, beta: None, filters: ForkSafe::default() }
    }

    fn design(&self, rate: u32) -> Result<Filter> {
        let steps = std::iter::successors(Some((rate, self.rate)), |&(a, b)| (b > 0).then(|| (b, a % b)));
        let divisor = steps.last().map_or(1, |(divisor, _)| divisor);
        let (old, new, width) =
            (u64::from(rate / divisor), u64::from(self.rate / divisor), f64::from(self.lowpass_filter_width));
        let cutoff = old.min(new) as f64 * self.rolloff / old as f64;
        let reach = (width / cutoff) as i64;
        let taps = 2 * reach as usize + 2;
        let mut weights = limits::zeros(taps.saturating_mul(new as usize))?;
        for (weights, phase) in weights.chunks_mut(taps).zip(0..) {
            for (weight, tap) in weights.iter_mut().zip(-reach..) {
                let time = (tap as f64 - (phase * old % new) as f64 / new as f64) * cutoff;
                let window = match self.beta {
                    _ if time.abs() >= width => 0.0,
                    None => (time * PI / width / 2.0).cos().powi(2),
                    Some(beta) => bessel(beta * (1.0 - (time / width).powi(2)).sqrt()) / bessel(beta),
                };
                *weight = (if time == 0.0 { 1.0 } else { (time * PI).sin() / (time * PI) } * window * cutoff) as f32;
            }
        }
        Ok(Filter { old, new, weights, taps, reach })
    }

    fn filter(&self, rate: u32) -> Result<Arc<Filter>> {
        if let Some((_, filter)) = self.filters.lock().iter().find(|(own, _)| *own == rate) {
            return Ok(filter.clone());
        }
        let (filter, mut filters) = (Arc::new(self.design(rate)?), self.filters.lock());
        filters.truncate(15);
        filters.insert(0, (rate, filter.clone()));
        Ok(filter)
    }
}

/// `from` begins with the first tap of frame `first`. Stretches of whole periods share their weights, so each takes a
/// lane, and no sum runs across lanes.
#[multiversion(targets("x86_64+avx2"))]
fn convolve(filter: &Filter, first: u64, from: &[f32], to: &mut [f32]) -> Result<()> {
    let &Filter { old, new, taps, .. } = filter;
    let [read, written] = [old, new].map(|frames| (frames * 400u64.div_ceil(old)) as usize);
    let (whole, part) = ((old / new) as usize, old % new);
    let mut rows: Vec<[f32; LANES]> = limits::zeros(from.len().min(read + taps))?;
    let mut sums: Vec<[f32; LANES]> = limits::zeros(to.len().min(written))?;
    for (to, start) in to.chunks_mut(LANES * written).zip((0..).step_by(LANES * read)) {
        for lane in 0..LANES {
            let own = from.get(start + lane * read..).unwrap_or_default();
            rows.iter_mut().zip(own).for_each(|(row, &value)| row[lane] = value);
        }
        let (mut phase, mut remainder, mut at) = ((first % new) as usize, first % new * old % new, 0);
        for result in sums.iter_mut().take(to.len()) {
            let mut sum = [0.0; LANES];
            for (weight, row) in filter.weights[phase * taps..][..taps].iter().zip(&rows[at..][..taps]) {
                for lane in 0..LANES {
                    sum[lane] += weight * row[lane];
                }
            }
            *result = sum;
            let carries = remainder + part >= new;
            (at, remainder) = (at + whole + usize::from(carries), remainder + part - if carries { new } else { 0 });
            phase = if phase as u64 + 1 == new { 0 } else { phase + 1 };
        }
        for (to, lane) in to.chunks_mut(written).zip(0..LANES) {
            to.iter_mut().zip(&sums).for_each(|(to, sum)| *to = sum[lane]);
        }
    }
    Ok(())
}

impl Filter {
    fn read(&self, sound: &Sound, frames: Range<u64>, to: Planes, cx: &mut Context) -> Result<()> {
        let [first, last] = [frames.start, frames.end - 1]
            .map(|own| (u128::from(own) * u128::from(self.old) / u128::from(self.new)) as i64);
        let len = (last - first) as usize + self.taps;
        let from = sound.to_vec(first - self.reach, len, cx)?;
        cx.timed(Stage::Steps, |_| {
            to.iter_mut().zip(from.chunks(len)).try_for_each(|(to, from)| convolve(self, frames.start, from, to))
        })
    }
}

fn scaled(frames: u64, (old, new): (u32, u32)) -> u64 {
    (u128::from(frames) * u128::from(new)).div_ceil(old.into()) as u64
}

impl Step for Resample {
    on_sounds!();

    fn check(&self) -> Result<()> {
        require((1..=1_000_000).contains(&self.rate), "the rate must be from 1 to 1,000,000 Hz.")?;
        require((1..=1024).contains(&self.lowpass_filter_width), "lowpass_filter_width must be from 1 to 1024.")?;
        require((0.01..=1.0).contains(&self.rolloff), "rolloff must be from 0.01 to 1.")?;
        require(self.beta.is_none_or(|beta| (0.0..=100.0).contains(&beta)), "beta must be from 0 to 100.")
    }

    fn describe(&self, fields: &mut Vec<Field>) -> Result<()> {
        fields.iter_mut().filter(|field| holds_rate(field)).for_each(|field| field.dtype = Some(DType::I64));
        describe(fields, |name, [channels, frames], rate| {
            let frames = frames.zip(rate).map(|(frames, rate)| scaled(frames as u64, (rate, self.rate)) as usize);
            field(name, [channels, frames], Some(self.rate))
        })
    }

    fn apply(&self, fields: &[Field], values: &mut Values, _: &mut Rng, cx: &mut Context) -> Result<()> {
        change_each((fields, values), cx, |sound| {
            let Extent { rate, channels, frames } = sound.extent;
            if rate == self.rate {
                return Ok(sound.into());
            }
            let (filter, frames) = (self.filter(rate)?, scaled(frames, (rate, self.rate)));
            let extent = Extent { rate: self.rate, channels, frames };
            sound.then(extent, move |sound, frames, to, cx| filter.read(sound, frames, to, cx)).map(Value::from)
        })?;
        for (_, value) in fields.iter().zip(values.iter_mut()).filter(|(field, _)| holds_rate(field)) {
            *value = Value::scalar(DType::I64, &i64::from(self.rate).to_ne_bytes())?;
        }
        Ok(())
    }
}
