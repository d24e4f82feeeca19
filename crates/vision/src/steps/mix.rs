//! Steps that mix each sample of a batch with the one before it.

use forebay_core::kinds::{Likeness, is_named_mask, likeness};
use forebay_core::random::Rng;
use forebay_core::{Array, BatchStep, DType, Error, Field, Kind, Result, Schema, limits};

use super::require;
use crate::targets;

/// Blends images, and their labels alike (Zhang and others, 2018).
#[derive(Clone, Debug)]
pub struct MixUp {
    /// The share of a sample's own is drawn from Beta(alpha, alpha).
    pub alpha: f64,
    /// Needed where labels are indices.
    pub num_classes: Option<usize>,
}

/// Swaps a rectangle between images, and blends their labels by its area (Yun and others, 2019).
#[derive(Clone, Debug)]
pub struct CutMix {
    /// The share of a sample's own is drawn from Beta(alpha, alpha).
    pub alpha: f64,
    /// Needed where labels are indices.
    pub num_classes: Option<usize>,
}

/// The logarithm of a draw from Gamma(`shape`), by Marsaglia and Tsang's method. For small shapes the draw itself underflows.
fn log_gamma(shape: f64, rng: &mut Rng) -> f64 {
    let d = shape + 2.0 / 3.0;
    loop {
        let normal = rng.normal();
        let cube = (1.0 + normal / (9.0 * d).sqrt()).powi(3);
        if cube > 0.0 && (1.0 - rng.unit()).ln() < normal * normal / 2.0 + d * (1.0 - cube + cube.ln()) {
            return (d * cube).ln() + (1.0 - rng.unit()).ln() / shape;
        }
    }
}

fn beta(alpha: f64, rng: &mut Rng) -> f64 {
    1.0 / (1.0 + (log_gamma(alpha, rng) - log_gamma(alpha, rng)).exp())
}

/// The label, and then the images.
fn fields_of(step: &str, (alpha, classes): (f64, Option<usize>), schema: &Schema) -> Result<Vec<usize>> {
    require((1e-6..=1e6).contains(&alpha), step, "alpha must be above 0, and at most a million")?;
    if let Some(field) = schema.iter().find(|field| is_named_mask(field) || (field.is_placed() && !field.is_inert)) {
        return Err(Error::usage(format!("{step} cannot mix {field}. Leave it out with select().")));
    }
    let label = schema.position("label")?;
    match (schema[label].dtype, &schema[label].shape[..]) {
        (Some(dtype), []) if dtype.is_integer() => {
            require(classes.is_some(), step, "the classes have no names, so pass num_classes=")?
        }
        (Some(dtype), [len]) if dtype.is_real() => require(
            len.zip(classes).is_none_or(|(len, told)| len == told),
            step,
            "num_classes is not the labels' length",
        )?,
        _ => {
            return Err(Error::usage(format!(
                "{step} needs class indices or a share for each class, not {}.",
                schema[label]
            )));
        }
    }
    let declared: Vec<_> =
        (0..schema.len()).filter(|&own| schema[own].kind == Kind::Image && !schema[own].is_inert).collect();
    let images = if declared.is_empty() { targets::default_fields(step, schema, false)? } else { declared };
    Ok([vec![label], images].concat())
}

/// Calls `mix` with each row of `array` and the one that was before it. The first gets the last.
fn with_previous(array: &mut Array, mix: impl Fn(&mut [u8], &[u8])) -> Result<()> {
    let (dtype, shape) = (array.dtype(), array.shape().to_vec());
    let mut bytes = std::mem::replace(array, Array::of::<u8>(dtype, &[0], &[])?).into_bytes().into_buffer()?;
    let len = bytes.len() / shape[0];
    let mut last = limits::zeros(len)?;
    last.copy_from_slice(&bytes[(shape[0] - 1) * len..]);
    for row in (0..shape[0]).rev() {
        let (before, own) = bytes.split_at_mut(row * len);
        mix(&mut own[..len], if row == 0 { &last } else { &before[(row - 1) * len..] });
    }
    *array = Array::new(dtype, &shape, bytes)?;
    Ok(())
}

fn blend(array: &mut Array, own_share: f64) -> Result<()> {
    let (dtype, ours, theirs) = (array.dtype(), own_share as f32, (1.0 - own_share) as f32);
    require(dtype.is_float() || dtype == DType::U8, "MixUp", "it blends floats or uint8; put ToTensor() before it")?;
    with_previous(array, |own, other| match dtype {
        DType::F32 => {
            for (own, other) in own.as_chunks_mut().0.iter_mut().zip(other.as_chunks().0) {
                *own = (f32::from_ne_bytes(*own) * ours + f32::from_ne_bytes(*other) * theirs).to_ne_bytes();
            }
        }
        DType::U8 => {
            let mixed = |own: u8, other: u8| (f32::from(own) * ours + f32::from(other) * theirs + 0.5) as u8;
            own.iter_mut().zip(other).for_each(|(own, &other)| *own = mixed(*own, other));
        }
        _ => {
            for (own, other) in own.chunks_exact_mut(dtype.size()).zip(other.chunks_exact(dtype.size())) {
                let [a, b] = [&*own, other].map(|element| dtype.read_float(element).unwrap_or_default());
                dtype.write_float(a * own_share + b * (1.0 - own_share), own);
            }
        }
    })
}

/// Blends labels, which become a share for each class if they are indices.
fn blend_labels(labels: &mut Array, classes: Option<usize>, own_share: f64) -> Result<()> {
    let (dtype, rows) = (labels.dtype(), labels.shape()[0]);
    let numbers = labels.bytes().chunks_exact(dtype.size()).map(|element| dtype.read_float(element).unwrap_or(-1.0));
    if let ([_], Some(classes)) = (labels.shape(), classes) {
        let mut shares = limits::zeros::<f32>(rows.saturating_mul(classes))?;
        for (row, label) in numbers.enumerate() {
            if !(0.0..classes as f64).contains(&label) {
                return Err(Error::usage(format!(
                    "the label {label} is none of {classes} classes. Check num_classes=."
                )));
            }
            shares[row * classes + label as usize] = 1.0;
        }
        *labels = Array::of(DType::F32, &[rows, classes], &shares)?;
    } else if !dtype.is_float() {
        *labels = Array::of(DType::F32, labels.shape(), &numbers.map(|share| share as f32).collect::<Vec<_>>())?;
    }
    blend(labels, own_share)
}

impl BatchStep for MixUp {
    fn targets(&self, schema: &Schema) -> Result<Vec<usize>> {
        fields_of("MixUp", (self.alpha, self.num_classes), schema)
    }

    fn apply(&self, _: &[&Field], arrays: &mut [Array], rng: &mut Rng) -> Result<()> {
        let own_share = beta(self.alpha, rng);
        blend_labels(&mut arrays[0], self.num_classes, own_share)?;
        arrays[1..].iter_mut().try_for_each(|images| blend(images, own_share))
    }
}

impl BatchStep for CutMix {
    fn targets(&self, schema: &Schema) -> Result<Vec<usize>> {
        fields_of("CutMix", (self.alpha, self.num_classes), schema)
    }

    fn apply(&self, fields: &[&Field], arrays: &mut [Array], rng: &mut Rng) -> Result<()> {
        let (reach, centre) = ((1.0 - beta(self.alpha, rng)).sqrt() / 2.0, (rng.unit(), rng.unit()));
        let span = |centre: f64, len: usize| {
            let (centre, reach) = ((centre * len as f64) as usize, (reach * len as f64) as usize);
            centre.saturating_sub(reach)..len.min(centre + reach)
        };
        let mut own_shares = Vec::new();
        for (field, images) in fields[1..].iter().zip(&mut arrays[1..]) {
            let is_planar = field.channels_first || likeness(field) == Some(Likeness::Planar);
            let (height, width, channels) = match images.shape()[1..] {
                [height, width, channels] if !is_planar => (height, width, channels),
                [.., height, width] => (height, width, 1),
                _ => return Err(Error::shape(format!("CutMix needs images, not {images:?}."))),
            };
            let (rows, columns, pixel) =
                (span(centre.0, height), span(centre.1, width), channels * images.dtype().size());
            own_shares.push(1.0 - (rows.len() * columns.len()) as f64 / (height * width).max(1) as f64);
            let (pitch, part) = ((width * pixel).max(1), columns.start * pixel..columns.end * pixel);
            with_previous(images, |own, other| {
                let lines = own.chunks_exact_mut(pitch).zip(other.chunks_exact(pitch)).zip((0..height).cycle());
                let inside = lines.filter(|(_, y)| rows.contains(y));
                inside.for_each(|((own, other), _)| own[part.clone()].copy_from_slice(&other[part.clone()]));
            })?;
        }
        blend_labels(&mut arrays[0], self.num_classes, own_shares[0])
    }
}
