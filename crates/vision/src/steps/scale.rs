//! Resizes that keep the shape of the image, as detectors and segmenters are trained with.

use forebay_core::random::Rng;
use forebay_core::{Context, Field, Result, Schema, Step, Values};

use super::{Resize, check_range, check_size, describe_size, describe_varying, move_together, require};
use crate::geometry::{Fill, Interpolation, Move, PaddingMode, Scale, Size};
use crate::targets;

/// How a resize samples. The fields are those of [`Resize`].
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Resampling {
    pub interpolation: Interpolation,
    pub antialias: bool,
    pub mask_corners: bool,
}

impl Default for Resampling {
    fn default() -> Self {
        Self { interpolation: Interpolation::Bilinear, antialias: true, mask_corners: false }
    }
}

impl Resampling {
    fn to(self, step: &str, (height, width): Size) -> Result<Move<'static>> {
        let (Self { interpolation: filter, antialias, mask_corners }, to) = (self, (height.max(1), width.max(1)));
        check_size(step, to).map(|()| Move::Resize(Scale { to, filter, antialias, mask_corners }))
    }
}

fn scaled((height, width): Size, factor: f64) -> Size {
    ((height as f64 * factor) as usize, (width as f64 * factor) as usize)
}

/// Resizes by a random factor of what would fit a target (Ghiasi and others, 2021).
#[derive(Clone, Debug)]
pub struct ScaleJitter {
    /// Width and height, as torchvision takes them here.
    pub target_size: (usize, usize),
    /// The range of the factor.
    pub scale_range: (f64, f64),
    /// How it is sampled.
    pub resampling: Resampling,
}

impl ScaleJitter {
    fn check_arguments(&self) -> Result<()> {
        check_size("ScaleJitter", self.target_size)?;
        check_range("ScaleJitter", "scale_range", self.scale_range, 0.0)
    }

    fn draw(&self, from: Size, rng: &mut Rng) -> Size {
        let fit = (self.target_size.1 as f64 / from.0 as f64).min(self.target_size.0 as f64 / from.1 as f64);
        scaled(from, fit * rng.between(self.scale_range))
    }
}

/// Resizes so that the shorter side has a random length.
#[derive(Clone, Debug)]
pub struct RandomResize {
    /// The least length.
    pub min_size: usize,
    /// The length that it stays below.
    pub max_size: usize,
    /// How it is sampled.
    pub resampling: Resampling,
}

impl RandomResize {
    fn check_arguments(&self) -> Result<()> {
        require(
            (1..self.max_size).contains(&self.min_size),
            "RandomResize",
            "min_size must be from 1 to below max_size",
        )?;
        check_size("RandomResize", (self.max_size, self.max_size))
    }

    fn draw(&self, from: Size, rng: &mut Rng) -> Size {
        let side = self.min_size + rng.below((self.max_size - self.min_size) as u64) as usize;
        Resize::shorter_side(side, None).size_for(from)
    }
}

/// Resizes so that the shorter side has one of some lengths.
#[derive(Clone, Debug)]
pub struct RandomShortestSize {
    /// The lengths.
    pub min_size: Vec<usize>,
    /// The most for the longer side.
    pub max_size: Option<usize>,
    /// How it is sampled.
    pub resampling: Resampling,
}

impl RandomShortestSize {
    fn check_arguments(&self) -> Result<()> {
        require(!self.min_size.is_empty(), "RandomShortestSize", "min_size needs a length")
    }

    fn draw(&self, from: Size, rng: &mut Rng) -> Size {
        let side = self.min_size[rng.below(self.min_size.len() as u64) as usize];
        let most = self.max_size.map_or(f64::INFINITY, |most| most as f64 / from.0.max(from.1) as f64);
        scaled(from, most.min(side as f64 / from.0.min(from.1) as f64))
    }
}

macro_rules! random_resize {
    ($($name:ident),*) => {$(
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
                self.check_arguments()
            }

            fn describe(&self, fields: &mut Vec<Field>) -> Result<()> {
                describe_varying(stringify!($name), fields)
            }

            fn apply(&self, fields: &[Field], values: &mut Values, rng: &mut Rng, cx: &mut Context) -> Result<()> {
                let resize = |from| Ok([self.resampling.to(stringify!($name), self.draw(from, rng))?]);
                move_together((fields, values), cx, resize)
            }
        }
    )*};
}

random_resize!(ScaleJitter, RandomResize, RandomShortestSize);

/// Resizes to fit a size, and fills up the two sides that are short of it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Letterbox {
    /// Height and width.
    pub size: (usize, usize),
    /// The bars' colour: one value, or one for each channel.
    pub fill: Vec<f64>,
    /// The same for masks.
    pub mask_fill: f64,
    /// How it is sampled.
    pub resampling: Resampling,
}

impl Letterbox {
    /// With YOLO's grey.
    pub fn new(size: (usize, usize)) -> Self {
        Self { size, fill: vec![114.0], mask_fill: 0.0, resampling: Resampling::default() }
    }
}

impl Step for Letterbox {
    fn moves_pixels(&self) -> bool {
        true
    }

    fn targets(&self, schema: &Schema) -> Result<Vec<usize>> {
        targets::default_fields("Letterbox", schema, true)
    }

    fn check(&self) -> Result<()> {
        require(!self.fill.is_empty(), "Letterbox", "fill needs a value")?;
        check_size("Letterbox", self.size)
    }

    fn describe(&self, fields: &mut Vec<Field>) -> Result<()> {
        describe_size("Letterbox", fields, self.size)
    }

    fn apply(&self, fields: &[Field], values: &mut Values, _: &mut Rng, cx: &mut Context) -> Result<()> {
        move_together((fields, values), cx, |from| {
            let factor = (self.size.0 as f64 / from.0 as f64).min(self.size.1 as f64 / from.1 as f64);
            let side = |len: usize| ((len as f64 * factor).round_ties_even() as usize).max(1);
            let (fitted, fill) = ((side(from.0), side(from.1)), Fill::new(&self.fill, self.mask_fill));
            let corner = (-(((self.size.0 - fitted.0) / 2) as isize), -(((self.size.1 - fitted.1) / 2) as isize));
            let bars = Move::window(fitted, corner, self.size, PaddingMode::Constant, fill);
            Ok([self.resampling.to("Letterbox", fitted)?, bars])
        })
    }
}
