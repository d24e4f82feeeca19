//! Rotations, and other affine changes.

use forebay_core::random::Rng;
use forebay_core::{Context, Field, Result, Schema, Step, Values};

use super::{check_range, move_together, require};
use crate::geometry::{Fill, Interpolation, Move};
use crate::targets;
use crate::warp::Affine;

/// How a turned or sheared image is sampled.
#[derive(Clone, Debug)]
pub struct Sampling {
    /// Nearest, bilinear or bicubic.
    pub interpolation: Interpolation,
    /// For what lies outside the image: one value, or one for each channel.
    pub fill: Vec<f64>,
    /// The same for masks.
    pub mask_fill: f64,
}

impl Default for Sampling {
    fn default() -> Self {
        Self { interpolation: Interpolation::Nearest, fill: vec![0.0], mask_fill: 0.0 }
    }
}

impl Sampling {
    pub(super) fn fill(&self) -> Fill<'_> {
        Fill::new(&self.fill, self.mask_fill)
    }

    pub(super) fn check(&self, step: &str) -> Result<()> {
        use Interpolation::{Bicubic, Bilinear, Nearest};
        let is_known = matches!(self.interpolation, Nearest | Bilinear | Bicubic);
        require(is_known, step, "interpolation must be nearest, bilinear or bicubic")?;
        require(!self.fill.is_empty(), step, "fill needs a value")
    }
}

fn check_angles(step: &str, name: &str, (low, high): (f64, f64)) -> Result<()> {
    require(
        low <= high && (high - low).is_finite(),
        step,
        &format!("{name} must be (low, high), or a number from 0 up"),
    )
}

fn check_center(step: &str, center: Option<(f64, f64)>) -> Result<()> {
    require(center.is_none_or(|(x, y)| x.abs().max(y.abs()) < 1e9 && !(x + y).is_nan()), step, "center must be (x, y)")
}

/// Turns counter-clockwise by a random angle.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RandomRotation {
    /// The range of the angle.
    pub degrees: (f64, f64),
    /// Whether the result grows to hold the whole image.
    pub expand: bool,
    /// The (x, y) that stays in place; by default the middle.
    pub center: Option<(f64, f64)>,
    /// How it is sampled.
    pub sampling: Sampling,
}

impl Step for RandomRotation {
    fn moves_pixels(&self) -> bool {
        true
    }

    fn is_random(&self) -> bool {
        true
    }

    fn targets(&self, schema: &Schema) -> Result<Vec<usize>> {
        targets::default_fields("RandomRotation", schema, true)
    }

    fn check(&self) -> Result<()> {
        check_angles("RandomRotation", "degrees", self.degrees)?;
        check_center("RandomRotation", self.center)?;
        self.sampling.check("RandomRotation")
    }

    fn describe(&self, fields: &mut Vec<Field>) -> Result<()> {
        targets::mark("RandomRotation", fields)?;
        fields.iter_mut().filter(|_| self.expand).for_each(|field| targets::set_size(field, (None, None)));
        Ok(())
    }

    fn apply(&self, fields: &[Field], values: &mut Values, rng: &mut Rng, cx: &mut Context) -> Result<()> {
        let turn = Affine { angle: -rng.between(self.degrees), center: self.center, ..Affine::default() };
        move_together((fields, values), cx, |size| {
            let warp = turn.warp(size, self.sampling.interpolation, self.sampling.fill());
            // A right angle swaps the sides, also where that takes the corners off the grid.
            let is_upright = self.expand && self.center.is_none() && turn.angle.rem_euclid(180.0) == 90.0;
            Ok([Move::Warp(if is_upright {
                warp.grown((size.1, size.0))
            } else if self.expand {
                warp.expanded()
            } else {
                warp
            })])
        })
    }
}

/// Turns clockwise, shifts, scales and shears by random amounts, and keeps the size.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RandomAffine {
    /// The range of the angle.
    pub degrees: (f64, f64),
    /// The largest shift, as a share of the width and of the height.
    pub translate: (f64, f64),
    /// The range of the factor; by default 1.
    pub scale: Option<(f64, f64)>,
    /// The ranges of the angles along x and along y.
    pub shear: [(f64, f64); 2],
    /// The (x, y) that stays in place; by default the middle.
    pub center: Option<(f64, f64)>,
    /// How it is sampled.
    pub sampling: Sampling,
}

impl Step for RandomAffine {
    fn moves_pixels(&self) -> bool {
        true
    }

    fn is_random(&self) -> bool {
        true
    }

    fn targets(&self, schema: &Schema) -> Result<Vec<usize>> {
        targets::default_fields("RandomAffine", schema, true)
    }

    fn check(&self) -> Result<()> {
        check_angles("RandomAffine", "degrees", self.degrees)?;
        self.shear.iter().try_for_each(|&range| check_angles("RandomAffine", "shear", range))?;
        let are_shares = [self.translate.0, self.translate.1].iter().all(|share| (0.0..=1.0).contains(share));
        require(are_shares, "RandomAffine", "translate must be two shares from 0 to 1")?;
        self.scale.map_or(Ok(()), |scale| check_range("RandomAffine", "scale", scale, f64::MIN_POSITIVE))?;
        check_center("RandomAffine", self.center)?;
        self.sampling.check("RandomAffine")
    }

    fn describe(&self, fields: &mut Vec<Field>) -> Result<()> {
        targets::mark("RandomAffine", fields)
    }

    fn apply(&self, fields: &[Field], values: &mut Values, rng: &mut Rng, cx: &mut Context) -> Result<()> {
        move_together((fields, values), cx, |size| {
            let angle = rng.between(self.degrees);
            let mut shift = |share: f64, len: usize| (rng.between((-share, share)) * len as f64).round_ties_even();
            let translate = (shift(self.translate.0, size.1), shift(self.translate.1, size.0));
            let scale = rng.between(self.scale.unwrap_or((1.0, 1.0)));
            let shear = self.shear.map(|range| rng.between(range)).into();
            let change = Affine { angle, translate, scale, shear, center: self.center };
            Ok([Move::Warp(change.warp(size, self.sampling.interpolation, self.sampling.fill()))])
        })
    }
}
