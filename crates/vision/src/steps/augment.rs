//! Policies that draw from fourteen operations. The arithmetic is Pillow's.

use forebay_core::random::Rng;
use forebay_core::{Context, Field, Result, Schema, Stage, Step, Value, Values};

use super::affine::Sampling;
use super::color::{blend, brightness, check_bytes, contrast, pixels_of, saturation, solarize};
use super::{each_image, images, move_together, require};
use crate::geometry::{Move, Size};
use crate::lazy_image::Subject;
use crate::raster::Frame;
use crate::targets;
use crate::warp::Affine;

/// How far a policy's operations go at its highest magnitude.
struct Reach {
    shear: f64,
    /// In pixels, for a side of this length.
    shift: fn(usize) -> f64,
    degrees: f64,
    /// From a factor of 1.
    tone: f64,
    lost_bits: f64,
}

const USUAL: Reach =
    Reach { shear: 0.3, shift: |len| 150.0 / 331.0 * len as f64, degrees: 30.0, tone: 0.9, lost_bits: 4.0 };
const WIDE: Reach = Reach { shear: 0.99, shift: |_| 32.0, degrees: 135.0, tone: 0.99, lost_bits: 6.0 };

/// Replaces each value by what `table` has for it, which is made from the counts of the values in its channel.
fn by_histogram(pixels: &mut [u8], channels: usize, table: impl Fn(&[usize; 256]) -> Option<[u8; 256]>) {
    for channel in 0..channels {
        let mut counts = [0; 256];
        pixels[channel..].iter().step_by(channels).for_each(|&value| counts[usize::from(value)] += 1);
        if let Some(table) = table(&counts) {
            pixels[channel..].iter_mut().step_by(channels).for_each(|value| *value = table[usize::from(*value)]);
        }
    }
}

fn stretched(counts: &[usize; 256]) -> Option<[u8; 256]> {
    let (low, high) = (counts.iter().position(|&count| count > 0)?, counts.iter().rposition(|&count| count > 0)?);
    let scale = 255.0 / (high - low) as f64;
    (low < high).then(|| std::array::from_fn(|value| (value as f64 * scale - low as f64 * scale) as u8))
}

fn equalized(counts: &[usize; 256]) -> Option<[u8; 256]> {
    let step = (counts.iter().sum::<usize>() - counts.iter().rfind(|&&count| count > 0)?) / 255;
    let mut below = step / 2;
    (step > 0).then(|| {
        counts.map(|count| {
            below += count;
            ((below - count) / step).min(255) as u8
        })
    })
}

/// Moves each pixel but those at the edge away from a smoothed image.
fn sharpness(pixels: &mut [u8], Frame { size: (height, width), channels, .. }: Frame, factor: f32) {
    let (pitch, mut columns) = (width * channels, vec![0_u16; width * channels]);
    let (mut above, mut own) = (pixels[..pitch].to_vec(), vec![0; pitch]);
    for y in (1..height.saturating_sub(1)).filter(|_| width > 2) {
        let (line, below) = pixels[y * pitch..].split_at_mut(pitch);
        own.copy_from_slice(line);
        for (sum, ((&a, &b), &c)) in columns.iter_mut().zip(above.iter().zip(&own).zip(&*below)) {
            *sum = u16::from(a) + u16::from(b) + u16::from(c);
        }
        let sums = columns.iter().zip(&columns[channels..]).zip(&columns[2 * channels..]);
        for (value, ((left, middle), right)) in line[channels..].iter_mut().zip(sums) {
            *value = blend(((left + middle + right + 4 * u16::from(*value) + 6) / 13) as u8, *value, factor);
        }
        std::mem::swap(&mut above, &mut own);
    }
}

/// Draws one operation and its direction, and applies it at `level`, from 0 to 1.
fn operate(
    (reach, level, sampling): (&Reach, f64, &Sampling),
    sample: (&[Field], &mut [Value]),
    rng: &mut Rng,
    cx: &mut Context,
) -> Result<()> {
    let (operation, signed) = (rng.below(14), if rng.unit() < 0.5 { -level } else { level });
    let affine = |(height, width): Size| {
        let (slant, corner, plain) = ((signed * reach.shear).atan().to_degrees(), Some((0.0, 0.0)), Affine::default());
        let shift = |len: usize| f64::from((signed * (reach.shift)(len)) as f32).trunc();
        match operation {
            1 => Affine { shear: (slant, 0.0), center: corner, ..plain },
            2 => Affine { shear: (0.0, slant), center: corner, ..plain },
            3 => Affine { translate: (shift(width), 0.0), ..plain },
            4 => Affine { translate: (0.0, shift(height)), ..plain },
            _ => Affine { angle: -signed * reach.degrees, ..plain },
        }
    };
    let (factor, kept) =
        ((1.0 + signed * reach.tone) as f32, 0xFF_u8 << (level * reach.lost_bits).round_ties_even() as u8);
    // Values from here up are inverted.
    let threshold = ((255.0 * (1.0 - level)) as f32).ceil() as u8;
    let edit = |pixels: &mut [u8], frame: Frame| match operation {
        6 => brightness(pixels, frame.channels, factor),
        7 => saturation(pixels, frame.channels, factor),
        8 => contrast(pixels, frame.channels, factor),
        9 => sharpness(pixels, frame, factor),
        10 => pixels.iter_mut().for_each(|value| *value &= kept),
        11 => solarize(pixels, threshold.into()),
        12 => by_histogram(pixels, frame.channels, stretched),
        _ => by_histogram(pixels, frame.channels, equalized),
    };
    match operation {
        0 => Ok(()),
        1..=5 => move_together(sample, cx, |size| {
            Ok([Move::Warp(affine(size).warp(size, sampling.interpolation, sampling.fill()))])
        }),
        _ => each_image(sample, cx, |subject, cx| {
            let raster = pixels_of(subject, cx)?;
            let frame = raster.frame;
            cx.timed(Stage::Steps, |_| raster.edited(|pixels| edit(pixels, frame))).map(Subject::of)
        }),
    }
}

/// Applies some random operations, all at one magnitude (Cubuk and others, 2020).
#[derive(Clone, Debug)]
pub struct RandAugment {
    /// How many.
    pub num_ops: usize,
    /// From 0 to below `num_magnitude_bins`.
    pub magnitude: usize,
    /// The number of magnitudes.
    pub num_magnitude_bins: usize,
    /// For the operations that move pixels.
    pub sampling: Sampling,
}

/// Applies one random operation at a random magnitude (Müller and Hutter, 2021).
#[derive(Clone, Debug)]
pub struct TrivialAugmentWide {
    /// The number of magnitudes.
    pub num_magnitude_bins: usize,
    /// For the operations that move pixels.
    pub sampling: Sampling,
}

macro_rules! policy {
    ($name:ident, $reach:expr, $highest:expr, $plan:expr) => {
        impl Step for $name {
            fn moves_pixels(&self) -> bool {
                true
            }

            fn is_random(&self) -> bool {
                true
            }

            fn targets(&self, schema: &Schema) -> Result<Vec<usize>> {
                targets::default_fields(stringify!($name), schema, true)
            }

            fn check(&self) -> Result<()> {
                let rule = "num_magnitude_bins must be at least 2, and above the magnitude";
                require(self.num_magnitude_bins > $highest(self).max(1), stringify!($name), rule)?;
                self.sampling.check(stringify!($name))
            }

            fn describe(&self, fields: &mut Vec<Field>) -> Result<()> {
                images(stringify!($name), fields)?.try_for_each(|field| check_bytes(stringify!($name), field))
            }

            fn apply(&self, fields: &[Field], values: &mut Values, rng: &mut Rng, cx: &mut Context) -> Result<()> {
                let (count, magnitude) = $plan(self, &mut *rng);
                let level = magnitude as f64 / (self.num_magnitude_bins - 1) as f64;
                (0..count).try_for_each(|_| operate((&$reach, level, &self.sampling), (fields, values), rng, cx))
            }
        }
    };
}

policy!(RandAugment, USUAL, |own: &RandAugment| own.magnitude, |own: &RandAugment, _: &mut Rng| (
    own.num_ops,
    own.magnitude
));
policy!(TrivialAugmentWide, WIDE, |_| 0_usize, |own: &TrivialAugmentWide, rng: &mut Rng| (
    1,
    rng.below(own.num_magnitude_bins as u64)
));
