//! Blurring.

use forebay_core::random::Rng;
use forebay_core::{Context, DType, Field, Result, Schema, Stage, Step, Values, limits};

use super::{check_range, each_image, images, require};
use crate::geometry::PaddingMode;
use crate::lazy_image::Subject;
use crate::raster::Raster;
use crate::targets;

/// Blurs with a Gaussian of a random width. The image is reflected at its edges.
#[derive(Clone, Debug)]
pub struct GaussianBlur {
    /// The odd number of taps across and down.
    pub kernel_size: (usize, usize),
    /// The range of the standard deviation, in pixels.
    pub sigma: (f64, f64),
}

/// Each tap's distance from the middle, and its weight. Those too light to count are left out.
fn taps(count: usize, sigma: f64) -> Vec<(isize, f32)> {
    let weights =
        (-(count as isize / 2)..=count as isize / 2).map(|at| (at, (-0.5 * (at as f64 / sigma).powi(2)).exp()));
    let sum: f64 = weights.clone().map(|(_, weight)| weight).sum();
    weights.filter(|(_, weight)| *weight > 1e-9).map(|(at, weight)| (at, (weight / sum) as f32)).collect()
}

fn add(sums: &mut [f32], values: impl Iterator<Item = f32>, weight: f32) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value * weight);
}

fn blurred(from: &Raster, across: &[(isize, f32)], down: &[(isize, f32)]) -> Result<Raster> {
    from.check_numeric()?;
    let (frame, (height, width)) = (from.frame, from.frame.size);
    let (channels, dtype, margin) = (if frame.planar { 1 } else { frame.channels }, frame.dtype, across.len() / 2);
    let (len, pitch) = (width * channels, width * channels * dtype.size());
    let reflected = |at: isize, len: usize| PaddingMode::Reflect.source(at, len).unwrap_or(0);
    let (mut line, mut sums) = (limits::zeros(len + 2 * margin * channels)?, limits::zeros(len)?);
    Raster::filled(frame, |to| {
        for (row, to) in to.chunks_exact_mut(pitch).enumerate() {
            line.fill(0.0);
            for &(offset, weight) in down {
                let source = row / height * height + reflected((row % height) as isize + offset, height);
                let (bytes, middle) = (&from.array.bytes()[source * pitch..][..pitch], &mut line[margin * channels..]);
                let any = |bytes| dtype.read_float(bytes).unwrap_or_default() as f32;
                match dtype {
                    DType::U8 => add(middle, bytes.iter().map(|&value| value.into()), weight),
                    DType::F32 => add(middle, bytes.as_chunks().0.iter().map(|&own| f32::from_ne_bytes(own)), weight),
                    _ => add(middle, bytes.chunks_exact(dtype.size()).map(any), weight),
                }
            }
            for x in (0..margin).chain(margin + width..2 * margin + width) {
                let source = (margin + reflected(x as isize - margin as isize, width)) * channels;
                line.copy_within(source..source + channels, x * channels);
            }
            sums.fill(0.0);
            for (start, &(_, weight)) in across.iter().enumerate() {
                add(&mut sums, line[start * channels..].iter().copied(), weight);
            }
            if dtype == DType::U8 {
                to.iter_mut().zip(&sums).for_each(|(to, sum)| *to = (sum + 0.5) as u8);
            } else {
                to.chunks_exact_mut(dtype.size()).zip(&sums).for_each(|(to, &sum)| frame.write(sum.into(), to));
            }
        }
    })
}

impl Step for GaussianBlur {
    fn is_random(&self) -> bool {
        true
    }

    fn targets(&self, schema: &Schema) -> Result<Vec<usize>> {
        targets::default_fields("GaussianBlur", schema, false)
    }

    fn check(&self) -> Result<()> {
        let fits = [self.kernel_size.0, self.kernel_size.1].iter().all(|&taps| taps % 2 == 1 && taps < 1 << 14);
        require(fits, "GaussianBlur", "kernel_size must be odd, and below 16384")?;
        check_range("GaussianBlur", "sigma", self.sigma, f64::MIN_POSITIVE)
    }

    fn describe(&self, fields: &mut Vec<Field>) -> Result<()> {
        images("GaussianBlur", fields).map(drop)
    }

    fn apply(&self, fields: &[Field], values: &mut Values, rng: &mut Rng, cx: &mut Context) -> Result<()> {
        let sigma = rng.between(self.sigma);
        let (across, down) = (taps(self.kernel_size.0, sigma), taps(self.kernel_size.1, sigma));
        each_image((fields, values), cx, |subject, cx| {
            let raster = subject.into_raster(cx)?;
            cx.timed(Stage::Steps, |_| blurred(&raster, &across, &down)).map(Subject::of)
        })
    }
}
