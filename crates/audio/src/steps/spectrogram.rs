//! The short-time Fourier transform.

use std::sync::{Arc, OnceLock};

use forebay_core::fork::set_once;
use forebay_core::random::Rng;
use forebay_core::{Context, DType, Deferred, Error, Field, Kind, Result, Shape, Stage, Step, Value, Values, limits};
use multiversion::multiversion;
use realfft::num_complex::Complex32;
use realfft::{RealFftPlanner, RealToComplex};

use super::mel::Bank;
use super::{change_each, describe, on_sounds, require};
use crate::sound::{Sound, as_floats};

/// This many frames of the result are worked out side by side, since they lie side by side in it.
pub const TILE: usize = 16;

/// What lies beyond the ends of a sound.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Padding {
    Reflect,
    Constant,
    Replicate,
    Circular,
}

/// What a spectrum is divided by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Normalized {
    /// Nothing.
    No,
    /// The norm of the window.
    Window,
    /// The root of `n_fft`.
    FrameLength,
}

/// Turns sounds into (channels, frequencies, time). Its fields are torchaudio's arguments.
#[allow(missing_docs)]
pub struct Spectrogram {
    pub n_fft: usize,
    pub hop_length: usize,
    /// At most `n_fft` weights.
    pub window: Vec<f32>,
    pub pad: usize,
    /// `None` gives complex numbers.
    pub power: Option<f32>,
    pub normalized: Normalized,
    /// `None` unless frames are centred.
    pub center: Option<Padding>,
    plan: OnceLock<Arc<Plan>>,
}

impl std::fmt::Debug for Spectrogram {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let window = forebay_core::checksum(bytemuck::cast_slice(&self.window));
        write!(
            f,
            "Spectrogram{:?}",
            (self.n_fft, self.hop_length, window, self.pad, self.power, self.normalized, self.center)
        )
    }
}

struct Plan {
    fft: Arc<dyn RealToComplex<f32>>,
    /// As long as the transform, and scaled.
    window: Vec<f32>,
    hop: usize,
    pad: usize,
    power: Option<f32>,
    center: Option<Padding>,
}

/// A spectrogram that is still to be worked out.
struct Pending {
    sound: Sound,
    plan: Arc<Plan>,
    bank: Option<Arc<Bank>>,
    frames: usize,
}

impl Spectrogram {
    /// With torchaudio's defaults, and a Hann window of `win_length`.
    pub fn new(n_fft: usize, win_length: usize) -> Self {
        let hann = |at: usize| (std::f64::consts::PI * at as f64 / win_length as f64).sin().powi(2) as f32;
        let window = (0..win_length.min(1 << 21)).map(|at| if win_length == 1 { 1.0 } else { hann(at) }).collect();
        let (power, normalized, center) = (Some(2.0), Normalized::No, Some(Padding::Reflect));
        Self { n_fft, hop_length: win_length / 2, window, pad: 0, power, normalized, center, plan: OnceLock::new() }
    }

    fn plan(&self) -> Arc<Plan> {
        if let Some(plan) = self.plan.get() {
            return plan.clone();
        }
        let divisor = match self.normalized {
            Normalized::No => 1.0,
            Normalized::Window => self.window.iter().map(|weight| weight * weight).sum::<f32>().sqrt(),
            Normalized::FrameLength => (self.n_fft as f32).sqrt(),
        };
        let mut window = vec![0.0; (self.n_fft - self.window.len()) / 2];
        window.extend(self.window.iter().map(|weight| weight / divisor));
        window.resize(self.n_fft, 0.0);
        let (fft, hop) = (RealFftPlanner::new().plan_fft_forward(self.n_fft), self.hop_length);
        set_once(&self.plan, Arc::new(Plan { fft, window, hop, pad: self.pad, power: self.power, center: self.center }))
            .clone()
    }

    /// The frames that a sound of `len` gives, unless it is too short.
    fn frames(&self, len: usize) -> Option<usize> {
        let (len, side) = (len + 2 * self.pad, self.center.map_or(0, |_| self.n_fft / 2));
        let least = match self.center {
            Some(Padding::Reflect) => side + 1,
            Some(Padding::Circular) => side,
            _ => 1,
        };
        (len + 2 * side).checked_sub(self.n_fft).filter(|_| len >= least).map(|spare| spare / self.hop_length + 1)
    }

    pub(super) fn describe_as(&self, fields: &mut [Field], bins: usize) -> Result<()> {
        describe(fields, |name, [channels, len], _| {
            let shape = vec![channels, Some(bins), len.and_then(|len| self.frames(len))];
            let mut field = Field::varying(name, self.power.map_or(DType::C64, |_| DType::F32), shape);
            (field.kind, field.channels_first) = (Kind::Spectrogram, true);
            field
        })
    }

    pub(super) fn of(&self, sound: Sound, bank: Option<Arc<Bank>>) -> Result<Value> {
        let frames = self.frames(sound.extent.frames as usize).ok_or_else(|| {
            let (len, n_fft) = (sound.extent.frames, self.n_fft);
            Error::format(format!("a sound of {len} frames is too short for n_fft={n_fft}. Pad it with a crop first."))
        })?;
        Ok(Value::Deferred(Box::new(Pending { sound, plan: self.plan(), bank, frames })))
    }
}

impl Step for Spectrogram {
    on_sounds!();

    fn check(&self) -> Result<()> {
        require((2..=1 << 20).contains(&self.n_fft), "n_fft must be from 2 to 1,048,576.")?;
        require((1..=self.n_fft).contains(&self.window.len()), "win_length must be from 1 to n_fft.")?;
        require(self.hop_length > 0 && self.pad < 1 << 30, "hop_length must be at least 1, and pad below 2**30.")?;
        require(self.power.is_none_or(|power| power > 0.0 && power.is_finite()), "power must be positive.")
    }

    fn describe(&self, fields: &mut Vec<Field>) -> Result<()> {
        self.describe_as(fields, self.n_fft / 2 + 1)
    }

    fn apply(&self, fields: &[Field], values: &mut Values, _: &mut Rng, cx: &mut Context) -> Result<()> {
        change_each((fields, values), cx, |sound| self.of(sound, None))
    }
}

impl Plan {
    /// Fills in the ends of `values`, which has `side` numbers on each beyond the sound.
    fn extend(&self, values: &mut [f32], side: usize) {
        let (first, last) = (side, values.len() - side - 1);
        for step in 1..=side {
            (values[first - step], values[last + step]) = match self.center {
                Some(Padding::Reflect) => (values[first + step], values[last - step]),
                Some(Padding::Replicate) => (values[first], values[last]),
                Some(Padding::Circular) => (values[last + 1 - step], values[first + step - 1]),
                _ => return,
            };
        }
    }
}

/// Writes one channel, of `frames` in each row.
#[multiversion(targets("x86_64+avx2"))]
fn transform(plan: &Plan, bank: Option<&Bank>, from: &[f32], frames: usize, to: &mut [f32]) -> Result<()> {
    let (mut input, mut spectrum, mut scratch) =
        (plan.fft.make_input_vec(), plan.fft.make_output_vec(), plan.fft.make_scratch_vec());
    let mut tile = limits::zeros::<[f32; TILE]>(spectrum.len())?;
    for first in (0..frames).step_by(TILE) {
        let count = TILE.min(frames - first);
        for frame in first..first + count {
            let weighted = from[frame * plan.hop..].iter().zip(&plan.window).map(|(value, weight)| value * weight);
            input.iter_mut().zip(weighted).for_each(|(to, value)| *to = value);
            _ = plan.fft.process_with_scratch(&mut input, &mut spectrum, &mut scratch);
            if plan.power.is_some() {
                tile.iter_mut().zip(&spectrum).for_each(|(row, bin)| row[frame % TILE] = bin.norm_sqr());
            } else {
                let rows = to.chunks_exact_mut(2 * frames).zip(&spectrum);
                rows.for_each(|(row, &Complex32 { re, im })| row[2 * frame..][..2].copy_from_slice(&[re, im]));
            }
        }
        match plan.power {
            None => continue,
            Some(2.0) => {}
            Some(1.0) => tile.as_flattened_mut().iter_mut().for_each(|value| *value = value.sqrt()),
            Some(power) => tile.as_flattened_mut().iter_mut().for_each(|value| *value = value.powf(power / 2.0)),
        }
        for (bin, row) in to.chunks_exact_mut(frames).enumerate() {
            let values = bank.map_or_else(|| tile[bin], |bank| bank.band(bin, &tile));
            row[first..][..count].copy_from_slice(&values[..count]);
        }
    }
    Ok(())
}

impl Deferred for Pending {
    fn dtype(&self) -> DType {
        self.plan.power.map_or(DType::C64, |_| DType::F32)
    }

    fn shape(&self) -> Shape {
        let bins = self.bank.as_ref().map_or(self.plan.fft.complex_len(), |bank| bank.len());
        Shape::from_slice(&[self.sound.extent.channels, bins, self.frames])
    }

    fn render(&self, to: &mut [u8], cx: &mut Context) -> Result<()> {
        let Self { sound, plan, bank, frames } = self;
        let side = plan.center.map_or(0, |_| plan.window.len() / 2);
        let len = sound.extent.frames as usize + 2 * (side + plan.pad);
        let mut values = sound.to_vec(-((side + plan.pad) as i64), len, cx)?;
        sound.note_rate(cx);
        let work = |to: &mut [f32]| {
            let mut channels = to.chunks_mut(to.len() / sound.extent.channels).zip(values.chunks_mut(len));
            channels.try_for_each(|(to, from)| {
                plan.extend(from, side);
                transform(plan, bank.as_deref(), from, *frames, to)
            })
        };
        cx.timed(Stage::Steps, |_| as_floats(to, work))
    }
}
