//! Crops and padding.

use forebay_core::random::Rng;
use forebay_core::{Context, Error, Field, Result, Schema, Step, Values};

use super::{check_probability, check_range, check_size, describe_size, move_together, require};
use crate::geometry::{Fill, Move, PaddingMode};
use crate::targets;

/// Cuts out the middle. A smaller image is padded with zeros.
#[derive(Clone, Debug)]
pub struct CenterCrop {
    /// Height and width.
    pub size: (usize, usize),
}

impl Step for CenterCrop {
    fn moves_pixels(&self) -> bool {
        true
    }

    fn targets(&self, schema: &Schema) -> Result<Vec<usize>> {
        targets::default_fields("CenterCrop", schema, true)
    }

    fn check(&self) -> Result<()> {
        check_size("CenterCrop", self.size)
    }

    fn describe(&self, fields: &mut Vec<Field>) -> Result<()> {
        describe_size("CenterCrop", fields, self.size)
    }

    fn apply(&self, fields: &[Field], values: &mut Values, _: &mut Rng, cx: &mut Context) -> Result<()> {
        let start = |len: usize, crop: usize| match len.checked_sub(crop) {
            Some(spare) => (spare as f64 / 2.0).round_ties_even() as isize,
            None => -(((crop - len) / 2) as isize),
        };
        move_together((fields, values), cx, |from| {
            let corner = (start(from.0, self.size.0), start(from.1, self.size.1));
            Ok([Move::window(from, corner, self.size, PaddingMode::Constant, Fill::new(&[0.0], 0.0))])
        })
    }
}

/// Adds a border.
#[derive(Clone, Debug)]
pub struct Pad {
    /// Left, top, right and bottom.
    pub padding: [usize; 4],
    /// The value of constant padding: one, or one for each channel.
    pub fill: Vec<f64>,
    /// The same for masks.
    pub mask_fill: f64,
    /// What the padding holds.
    pub padding_mode: PaddingMode,
}

impl Step for Pad {
    fn moves_pixels(&self) -> bool {
        true
    }

    fn targets(&self, schema: &Schema) -> Result<Vec<usize>> {
        targets::default_fields("Pad", schema, true)
    }

    fn check(&self) -> Result<()> {
        require(!self.fill.is_empty(), "Pad", "fill needs a value")?;
        require(self.padding.iter().all(|&side| side < 1 << 31), "Pad", "padding is too large")
    }

    fn describe(&self, fields: &mut Vec<Field>) -> Result<()> {
        targets::mark("Pad", fields)?;
        let [left, top, right, bottom] = self.padding;
        for field in fields {
            let size = targets::fixed_size(field).map(|(height, width)| (top + height + bottom, left + width + right));
            targets::set_size(field, size.unzip());
        }
        Ok(())
    }

    fn apply(&self, fields: &[Field], values: &mut Values, _: &mut Rng, cx: &mut Context) -> Result<()> {
        let [left, top, right, bottom] = self.padding;
        move_together((fields, values), cx, |from| {
            let size = (top + from.0 + bottom, left + from.1 + right);
            check_size("Pad", size)?;
            Ok([Move::window(
                from,
                (-(top as isize), -(left as isize)),
                size,
                self.padding_mode,
                Fill::new(&self.fill, self.mask_fill),
            )])
        })
    }
}

/// Cuts at a random place, after padding.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RandomCrop {
    /// Height and width.
    pub size: (usize, usize),
    /// Left, top, right and bottom.
    pub padding: [usize; 4],
    /// Whether an image that is too small is padded further.
    pub pad_if_needed: bool,
    /// The value of constant padding: one, or one for each channel.
    pub fill: Vec<f64>,
    /// The same for masks.
    pub mask_fill: f64,
    /// What the padding holds.
    pub padding_mode: PaddingMode,
}

impl RandomCrop {
    /// A crop without padding.
    pub fn new(size: (usize, usize)) -> Self {
        Self {
            size,
            padding: [0; 4],
            pad_if_needed: false,
            fill: vec![0.0],
            mask_fill: 0.0,
            padding_mode: PaddingMode::Constant,
        }
    }
}

impl Step for RandomCrop {
    fn moves_pixels(&self) -> bool {
        true
    }

    fn is_random(&self) -> bool {
        true
    }

    fn targets(&self, schema: &Schema) -> Result<Vec<usize>> {
        targets::default_fields("RandomCrop", schema, true)
    }

    fn check(&self) -> Result<()> {
        require(!self.fill.is_empty(), "RandomCrop", "fill needs a value")?;
        require(self.padding.iter().all(|&side| side < 1 << 31), "RandomCrop", "padding is too large")?;
        check_size("RandomCrop", self.size)
    }

    fn describe(&self, fields: &mut Vec<Field>) -> Result<()> {
        describe_size("RandomCrop", fields, self.size)
    }

    fn apply(&self, fields: &[Field], values: &mut Values, rng: &mut Rng, cx: &mut Context) -> Result<()> {
        let [left, top, right, bottom] = self.padding;
        let mut start = |len: usize, crop: usize, before: usize, after: usize| {
            // As in torchvision, all that is lacking is added on both sides.
            let lacking = if self.pad_if_needed { crop.saturating_sub(len + before + after) } else { 0 };
            let spare = (len + before + after + 2 * lacking).checked_sub(crop)?;
            Some(rng.below(spare as u64 + 1) as isize - (before + lacking) as isize)
        };
        move_together((fields, values), cx, |from| {
            let corner = start(from.0, self.size.0, top, bottom).zip(start(from.1, self.size.1, left, right));
            let too_small = || {
                let size = self.size;
                Error::format(format!(
                    "the image, {from:?}, is too small for RandomCrop{size:?}. Pass pad_if_needed=True."
                ))
            };
            Ok([Move::window(
                from,
                corner.ok_or_else(too_small)?,
                self.size,
                self.padding_mode,
                Fill::new(&self.fill, self.mask_fill),
            )])
        })
    }
}

/// Puts the image at a random place on a larger canvas.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RandomZoomOut {
    /// The canvas's colour: one value, or one for each channel.
    pub fill: Vec<f64>,
    /// The same for masks.
    pub mask_fill: f64,
    /// The range of the canvas's sides over the image's.
    pub side_range: (f64, f64),
    /// The probability.
    pub p: f64,
}

impl Default for RandomZoomOut {
    fn default() -> Self {
        Self { fill: vec![0.0], mask_fill: 0.0, side_range: (1.0, 4.0), p: 0.5 }
    }
}

impl Step for RandomZoomOut {
    fn moves_pixels(&self) -> bool {
        true
    }

    fn is_random(&self) -> bool {
        true
    }

    fn targets(&self, schema: &Schema) -> Result<Vec<usize>> {
        targets::default_fields("RandomZoomOut", schema, true)
    }

    fn check(&self) -> Result<()> {
        require(!self.fill.is_empty(), "RandomZoomOut", "fill needs a value")?;
        check_probability("RandomZoomOut", self.p)?;
        check_range("RandomZoomOut", "side_range", self.side_range, 1.0)
    }

    fn describe(&self, fields: &mut Vec<Field>) -> Result<()> {
        super::describe_varying("RandomZoomOut", fields)
    }

    fn apply(&self, fields: &[Field], values: &mut Values, rng: &mut Rng, cx: &mut Context) -> Result<()> {
        if rng.unit() >= self.p {
            return Ok(());
        }
        move_together((fields, values), cx, |from| {
            let factor = rng.between(self.side_range);
            let size = ((from.0 as f64 * factor) as usize, (from.1 as f64 * factor) as usize);
            check_size("RandomZoomOut", size)?;
            let mut start = |spare: usize| -((spare as f64 * rng.unit()) as isize);
            let corner = (start(size.0 - from.0), start(size.1 - from.1));
            Ok([Move::window(from, corner, size, PaddingMode::Constant, Fill::new(&self.fill, self.mask_fill))])
        })
    }
}
