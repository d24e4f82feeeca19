//! Steps on spectrograms, whose last two axes are frequency and time.

use forebay_core::random::Rng;
use forebay_core::{Array, Context, DType, Error, Field, Kind, Result, Schema, Stage, Step, Value, Values};

use super::{only, require};

/// Changes a copy of each of `values`, given with its frequencies and times.
fn change_each(values: &mut Values, cx: &mut Context, mut change: impl FnMut(&mut [f32], [usize; 2])) -> Result<()> {
    for value in values.iter_mut() {
        let array = match std::mem::take(value).resolve(cx)? {
            Value::Missing => continue,
            Value::Array(array) if array.dtype() == DType::F32 && array.shape().len() >= 2 => array,
            other => {
                return Err(Error::shape(format!(
                    "{other:?} is no spectrogram, which is float32 of (frequencies, time)."
                )));
            }
        };
        let (shape, mut floats) = (array.shape(), bytemuck::pod_collect_to_vec::<u8, f32>(array.bytes()));
        if !floats.is_empty() {
            cx.timed(Stage::Steps, |_| change(&mut floats, [shape[shape.len() - 2], shape[shape.len() - 1]]));
        }
        *value = Value::Array(Array::of(DType::F32, shape, &floats)?);
    }
    Ok(())
}

macro_rules! on_spectrograms {
    () => {
        fn targets(&self, schema: &Schema) -> Result<Vec<usize>> {
            only(schema, Kind::Spectrogram, 2..=3).map(|field| vec![field])
        }

        fn describe(&self, fields: &mut Vec<Field>) -> Result<()> {
            let fits =
                |field: &Field| field.dtype == Some(DType::F32) && field.shape.len() >= 2 && field.kind != Kind::Audio;
            require(fields.iter().all(fits), "this step takes a spectrogram of float32. Put one before it.")
        }
    };
}

/// Turns a spectrogram into decibels.
#[derive(Clone, Copy, Debug)]
pub struct AmplitudeToDb {
    /// Whether its values are powers, and not magnitudes.
    pub is_power: bool,
    /// How far below the sample's peak values are cut off.
    pub top_db: Option<f32>,
}

impl Step for AmplitudeToDb {
    on_spectrograms!();

    fn check(&self) -> Result<()> {
        require(self.top_db.is_none_or(|top| top >= 0.0), "top_db must not be negative.")
    }

    fn apply(&self, _: &[Field], values: &mut Values, _: &mut Rng, cx: &mut Context) -> Result<()> {
        let factor = std::f32::consts::LOG10_2 * if self.is_power { 10.0 } else { 20.0 };
        let at_least = |value: f32, least: f32| if value < least { least } else { value };
        change_each(values, cx, |values, _| {
            values.iter_mut().for_each(|value| *value = factor * at_least(*value, 1e-10).log2());
            if let Some(top) = self.top_db {
                let least = values.iter().copied().fold(f32::MIN, f32::max) - top;
                values.iter_mut().for_each(|value| *value = at_least(*value, least));
            }
        })
    }
}

/// Zeroes a stretch of time.
#[derive(Clone, Copy, Debug)]
pub struct TimeMasking {
    /// It is shorter than this.
    pub time_mask_param: u32,
    /// Whether each channel has a stretch of its own.
    pub iid_masks: bool,
    /// It is also shorter than this share of the time.
    pub p: f64,
}

/// Zeroes a band of frequencies.
#[derive(Clone, Copy, Debug)]
pub struct FrequencyMasking {
    /// It is narrower than this.
    pub freq_mask_param: u32,
    /// Whether each channel has a band of its own.
    pub iid_masks: bool,
}

/// Calls `zero` with each channel, its times, and a range along `axis`. The width is drawn as torchaudio draws it.
fn mask(
    (values, rng, cx): (&mut Values, &mut Rng, &mut Context),
    (axis, most, share, is_iid): (usize, u32, f64, bool),
    zero: fn(&mut [f32], usize, std::ops::Range<usize>),
) -> Result<()> {
    let key = forebay_core::random::Key::new(rng.bits());
    change_each(values, cx, |values, axes| {
        let len = axes[axis] as f64;
        let most = if share < 1.0 { f64::from(most).min((len * share).floor()) } else { f64::from(most) };
        for (channel, number) in values.chunks_mut(axes[0] * axes[1]).zip(0..) {
            let mut rng = key.then(number * u64::from(is_iid)).rng();
            let width = (rng.unit() * most).min(len);
            let start = (rng.unit() * (len - width)) as usize;
            zero(channel, axes[1], start..start + width as usize);
        }
    })
}

impl Step for TimeMasking {
    on_spectrograms!();

    fn is_random(&self) -> bool {
        true
    }

    fn check(&self) -> Result<()> {
        require((0.0..=1.0).contains(&self.p), "p must be from 0 to 1.")
    }

    fn apply(&self, _: &[Field], values: &mut Values, rng: &mut Rng, cx: &mut Context) -> Result<()> {
        mask((values, rng, cx), (1, self.time_mask_param, self.p, self.iid_masks), |channel, times, range| {
            channel.chunks_mut(times).for_each(|row| row[range.clone()].fill(0.0));
        })
    }
}

impl Step for FrequencyMasking {
    on_spectrograms!();

    fn is_random(&self) -> bool {
        true
    }

    fn apply(&self, _: &[Field], values: &mut Values, rng: &mut Rng, cx: &mut Context) -> Result<()> {
        mask((values, rng, cx), (0, self.freq_mask_param, 1.0, self.iid_masks), |channel, times, range| {
            channel[range.start * times..range.end * times].fill(0.0);
        })
    }
}
