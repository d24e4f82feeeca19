//! Changes of colour. The arithmetic is Pillow's, except that hue is not cut to eight bits on the way.

use forebay_core::random::Rng;
use forebay_core::{Context, DType, Error, Field, Result, Schema, Stage, Step, Value, Values};

use super::{check_probability, check_range, each_image, images, require};
use crate::codec::luma;
use crate::lazy_image::Subject;
use crate::raster::{Frame, Raster};
use crate::targets;

pub(super) fn check_bytes(step: &str, field: &Field) -> Result<()> {
    let fits = field.dtype == Some(DType::U8) && !field.channels_first;
    require(fits, step, &format!("it needs uint8 (height, width, channels), not {field}; put it before ToTensor"))
}

/// The pixels of a grey or RGB image.
pub(super) fn pixels_of(subject: Subject, cx: &mut Context) -> Result<Raster> {
    match subject.frame() {
        Frame { dtype: DType::U8, channels: 1 | 3, .. } => subject.into_raster(cx),
        Frame { dtype, channels, .. } => Err(Error::format(format!(
            "colour steps need 1 or 3 channels of uint8, not {channels} of {dtype}. Open the images with color=\"rgb\"."
        ))),
    }
}

/// Changes brightness, contrast, saturation and hue by random amounts, in a random order.
#[derive(Clone, Debug, Default)]
pub struct ColorJitter {
    /// The range of the factor.
    pub brightness: Option<(f64, f64)>,
    /// The range of the factor.
    pub contrast: Option<(f64, f64)>,
    /// The range of the factor.
    pub saturation: Option<(f64, f64)>,
    /// The range of the shift, in turns, within -0.5 to 0.5.
    pub hue: Option<(f64, f64)>,
}

/// Changes pixels of some channels by some amount.
type Change = fn(&mut [u8], usize, f32);

/// Edits the pixels of each image, given its number of channels.
fn edit_each(sample: (&[Field], &mut [Value]), cx: &mut Context, edit: impl Fn(&mut [u8], usize)) -> Result<()> {
    each_image(sample, cx, |subject, cx| {
        let raster = pixels_of(subject, cx)?;
        let channels = raster.frame.channels;
        cx.timed(Stage::Steps, |_| raster.edited(|pixels| edit(pixels, channels))).map(Subject::of)
    })
}

/// Inverts the values from `threshold` up.
pub(super) fn solarize(pixels: &mut [u8], threshold: u16) {
    pixels.iter_mut().for_each(|value| *value = if u16::from(*value) < threshold { *value } else { !*value });
}

/// Moves `value` from `base` by `factor`.
#[inline]
pub(super) fn blend(base: u8, value: u8, factor: f32) -> u8 {
    (f32::from(base) + factor * (f32::from(value) - f32::from(base))) as u8
}

fn blend_all(pixels: &mut [u8], base: u8, factor: f32) {
    let table: [u8; 256] = std::array::from_fn(|value| blend(base, value as u8, factor));
    pixels.iter_mut().for_each(|value| *value = table[*value as usize]);
}

pub(super) fn brightness(pixels: &mut [u8], _channels: usize, factor: f32) {
    blend_all(pixels, 0, factor);
}

pub(super) fn contrast(pixels: &mut [u8], channels: usize, factor: f32) {
    let sum: u64 = match channels {
        3 => pixels.as_chunks().0.iter().map(|&pixel| u64::from(luma(pixel))).sum(),
        _ => pixels.iter().map(|&value| u64::from(value)).sum(),
    };
    let mean = sum as f64 / (pixels.len() / channels) as f64;
    blend_all(pixels, (mean + 0.5) as u8, factor);
}

pub(super) fn saturation(pixels: &mut [u8], channels: usize, factor: f32) {
    for pixel in pixels.as_chunks_mut().0.iter_mut().filter(|_| channels == 3) {
        let grey = luma(*pixel);
        *pixel = pixel.map(|value| blend(grey, value, factor));
    }
}

fn hue(pixels: &mut [u8], channels: usize, turns: f32) {
    // In sixths of a turn, and positive.
    let shift = turns * 6.0 + 12.0;
    for pixel in pixels.as_chunks_mut::<3>().0.iter_mut().filter(|_| channels == 3) {
        let [r, g, b] = pixel.map(f32::from);
        let (most, least) = (pixel[0].max(pixel[1]).max(pixel[2]), pixel[0].min(pixel[1]).min(pixel[2]));
        let (top, range) = (f32::from(most), f32::from(most - least));
        let (sector, rise) = if most == pixel[0] {
            (0.0, g - b)
        } else if most == pixel[1] {
            (2.0, b - r)
        } else {
            (4.0, r - g)
        };
        let angle = sector + rise / f32::from((most - least).max(1)) + shift;
        *pixel = [5.0, 3.0, 1.0].map(|start: f32| {
            let k = angle + start;
            let k = k - 6.0 * f32::from((k / 6.0) as u8);
            (top - range * (2.0 - (k - 2.0).abs()).clamp(0.0, 1.0) + 0.5) as u8
        });
    }
}

impl ColorJitter {
    fn changes(&self) -> [(Change, Option<(f64, f64)>); 4] {
        [(brightness, self.brightness), (contrast, self.contrast), (saturation, self.saturation), (hue, self.hue)]
    }
}

impl Step for ColorJitter {
    fn is_random(&self) -> bool {
        true
    }

    fn targets(&self, schema: &Schema) -> Result<Vec<usize>> {
        targets::default_fields("ColorJitter", schema, false)
    }

    fn check(&self) -> Result<()> {
        for (name, range) in
            [("brightness", self.brightness), ("contrast", self.contrast), ("saturation", self.saturation)]
        {
            range.map_or(Ok(()), |range| check_range("ColorJitter", name, range, 0.0))?;
        }
        let hue_fits = self.hue.is_none_or(|(low, high)| -0.5 <= low && low <= high && high <= 0.5);
        require(hue_fits, "ColorJitter", "hue must be within -0.5 and 0.5")
    }

    fn describe(&self, fields: &mut Vec<Field>) -> Result<()> {
        images("ColorJitter", fields)?.try_for_each(|field| check_bytes("ColorJitter", field))
    }

    fn apply(&self, fields: &[Field], values: &mut Values, rng: &mut Rng, cx: &mut Context) -> Result<()> {
        let mut changes = self.changes().map(|(change, range)| range.map(|range| (change, rng.between(range) as f32)));
        rng.shuffle(&mut changes);
        edit_each((fields, values), cx, |pixels, channels| {
            changes.iter().flatten().for_each(|(change, by)| change(pixels, channels, *by));
        })
    }
}

/// Makes each change of [`ColorJitter`] now and then, and at times swaps the channels (Liu and others, 2016).
#[derive(Clone, Debug)]
pub struct RandomPhotometricDistort {
    /// The ranges.
    pub jitter: ColorJitter,
    /// The probability of each change.
    pub p: f64,
}

impl Step for RandomPhotometricDistort {
    fn is_random(&self) -> bool {
        true
    }

    fn targets(&self, schema: &Schema) -> Result<Vec<usize>> {
        targets::default_fields("RandomPhotometricDistort", schema, false)
    }

    fn check(&self) -> Result<()> {
        check_probability("RandomPhotometricDistort", self.p).and_then(|()| self.jitter.check())
    }

    fn describe(&self, fields: &mut Vec<Field>) -> Result<()> {
        images("RandomPhotometricDistort", fields)?.try_for_each(|field| check_bytes("RandomPhotometricDistort", field))
    }

    fn apply(&self, fields: &[Field], values: &mut Values, rng: &mut Rng, cx: &mut Context) -> Result<()> {
        let draw = |(change, range): (Change, Option<_>)| {
            range.filter(|_| rng.unit() < self.p).map(|range| (change, rng.between(range) as f32))
        };
        let mut changes = self.jitter.changes().map(draw);
        if rng.unit() < 0.5 {
            // The contrast comes last.
            changes[1..].rotate_left(1);
        }
        let mut order = [0, 1, 2];
        if rng.unit() < self.p {
            rng.shuffle(&mut order);
        }
        if order.is_sorted() && changes.iter().all(Option::is_none) {
            return Ok(());
        }
        edit_each((fields, values), cx, |pixels, channels| {
            changes.iter().flatten().for_each(|(change, by)| change(pixels, channels, *by));
            if channels == 3 && !order.is_sorted() {
                pixels.as_chunks_mut::<3>().0.iter_mut().for_each(|pixel| *pixel = order.map(|channel| pixel[channel]));
            }
        })
    }
}

/// Inverts the bright values, at random.
#[derive(Clone, Debug)]
pub struct RandomSolarize {
    /// The least value that is inverted, of 0 to 255.
    pub threshold: f64,
    /// The probability.
    pub p: f64,
}

impl Step for RandomSolarize {
    fn is_random(&self) -> bool {
        true
    }

    fn targets(&self, schema: &Schema) -> Result<Vec<usize>> {
        targets::default_fields("RandomSolarize", schema, false)
    }

    fn check(&self) -> Result<()> {
        require((0.0..=256.0).contains(&self.threshold), "RandomSolarize", "threshold must be from 0 to 256")?;
        check_probability("RandomSolarize", self.p)
    }

    fn describe(&self, fields: &mut Vec<Field>) -> Result<()> {
        images("RandomSolarize", fields)?.try_for_each(|field| check_bytes("RandomSolarize", field))
    }

    fn apply(&self, fields: &[Field], values: &mut Values, rng: &mut Rng, cx: &mut Context) -> Result<()> {
        if rng.unit() >= self.p {
            return Ok(());
        }
        edit_each((fields, values), cx, |pixels, _| solarize(pixels, self.threshold.ceil() as u16))
    }
}

/// Removes colour.
#[derive(Clone, Debug)]
pub struct Grayscale {
    /// 1 or 3.
    pub num_output_channels: usize,
}

impl Step for Grayscale {
    fn targets(&self, schema: &Schema) -> Result<Vec<usize>> {
        targets::default_fields("Grayscale", schema, false)
    }

    fn check(&self) -> Result<()> {
        require(matches!(self.num_output_channels, 1 | 3), "Grayscale", "num_output_channels must be 1 or 3")
    }

    fn describe(&self, fields: &mut Vec<Field>) -> Result<()> {
        for field in images("Grayscale", fields)? {
            check_bytes("Grayscale", field)?;
            field.shape.resize(2, None);
            field.shape.push(Some(self.num_output_channels));
        }
        Ok(())
    }

    fn apply(&self, fields: &[Field], values: &mut Values, _: &mut Rng, cx: &mut Context) -> Result<()> {
        each_image((fields, values), cx, |subject, cx| {
            let from = pixels_of(subject, cx)?;
            let frame = Frame { channels: self.num_output_channels, flat: false, ..from.frame };
            let convert = |to: &mut [u8]| {
                for (to, pixel) in
                    to.chunks_exact_mut(frame.channels).zip(from.array.bytes().chunks_exact(from.frame.channels))
                {
                    to.fill(pixel.first_chunk().map_or(pixel[0], |&pixel| luma(pixel)));
                }
            };
            cx.timed(Stage::Steps, |_| Raster::filled(frame, convert)).map(Subject::of)
        })
    }
}

/// Removes colour at random, and keeps the number of channels.
#[derive(Clone, Debug)]
pub struct RandomGrayscale {
    /// The probability.
    pub p: f64,
}

impl Step for RandomGrayscale {
    fn is_random(&self) -> bool {
        true
    }

    fn targets(&self, schema: &Schema) -> Result<Vec<usize>> {
        targets::default_fields("RandomGrayscale", schema, false)
    }

    fn check(&self) -> Result<()> {
        check_probability("RandomGrayscale", self.p)
    }

    fn describe(&self, fields: &mut Vec<Field>) -> Result<()> {
        images("RandomGrayscale", fields)?.try_for_each(|field| check_bytes("RandomGrayscale", field))
    }

    fn apply(&self, fields: &[Field], values: &mut Values, rng: &mut Rng, cx: &mut Context) -> Result<()> {
        if rng.unit() >= self.p {
            return Ok(());
        }
        edit_each((fields, values), cx, |pixels, channels| saturation(pixels, channels, 0.0))
    }
}
