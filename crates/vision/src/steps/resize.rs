//! Resizes.

use forebay_core::random::Rng;
use forebay_core::{Context, Field, Result, Schema, Step, Values};

use super::{check_range, check_size, describe_size, move_each, move_together, require};
use crate::geometry::{Interpolation, Move, Rect, Scale, Size};
use crate::targets;

#[derive(Clone, Copy, Debug)]
enum Goal {
    Exactly(Size),
    Shorter(usize, Option<usize>),
}

/// Resizes.
#[derive(Clone, Debug)]
pub struct Resize {
    goal: Goal,
    /// How pixels are blended.
    pub interpolation: Interpolation,
    /// Whether shrinking blends all the pixels that it covers, as Pillow always does.
    pub antialias: bool,
    /// Whether masks take the pixel at each new one's corner, as in torchvision, and not that at its centre.
    pub mask_corners: bool,
}

impl Resize {
    /// To this height and width.
    pub fn exactly(size: (usize, usize)) -> Self {
        Self { goal: Goal::Exactly(size), interpolation: Interpolation::Bilinear, antialias: true, mask_corners: false }
    }

    /// So that the shorter side is `side`, or less if the longer would pass `max_size`.
    pub fn shorter_side(side: usize, max_size: Option<usize>) -> Self {
        Self { goal: Goal::Shorter(side, max_size), ..Self::exactly((side, side)) }
    }

    pub(super) fn size_for(&self, (height, width): Size) -> Size {
        let (side, most) = match self.goal {
            Goal::Exactly(size) => return size,
            Goal::Shorter(side, most) => (side, most),
        };
        let long = side * height.max(width) / height.min(width).max(1);
        let (short, long) =
            most.filter(|&most| long > most).map_or((side, long), |most| ((most * side / long).max(1), most));
        if width <= height { (long, short) } else { (short, long) }
    }
}

impl Step for Resize {
    fn moves_pixels(&self) -> bool {
        true
    }

    fn targets(&self, schema: &Schema) -> Result<Vec<usize>> {
        targets::default_fields("Resize", schema, true)
    }

    fn check(&self) -> Result<()> {
        match self.goal {
            Goal::Exactly(size) => check_size("Resize", size),
            Goal::Shorter(side, most) => {
                require(most.is_none_or(|most| most > side), "Resize", "max_size must be larger than size")?;
                check_size("Resize", (side, side))
            }
        }
    }

    fn describe(&self, fields: &mut Vec<Field>) -> Result<()> {
        if let Goal::Exactly(size) = self.goal {
            return describe_size("Resize", fields, size);
        }
        targets::mark("Resize", fields)?;
        fields.iter_mut().for_each(|field| {
            targets::set_size(field, targets::fixed_size(field).map(|from| self.size_for(from)).unzip())
        });
        Ok(())
    }

    fn apply(&self, fields: &[Field], values: &mut Values, _: &mut Rng, cx: &mut Context) -> Result<()> {
        move_each((fields, values), cx, |_, size| {
            let Self { interpolation: filter, antialias, mask_corners, .. } = *self;
            let to = self.size_for(size);
            check_size("Resize", to).map(|()| [Move::Resize(Scale { to, filter, antialias, mask_corners })])
        })
    }
}

/// Cuts a part of random area and shape, and resizes it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RandomResizedCrop {
    /// The result's height and width.
    pub size: (usize, usize),
    /// The range of the part's share of the area.
    pub scale: (f64, f64),
    /// The range of its width over its height.
    pub ratio: (f64, f64),
    /// How pixels are blended.
    pub interpolation: Interpolation,
    /// Whether shrinking blends all the pixels that it covers.
    pub antialias: bool,
    /// Whether masks take the pixel at each new one's corner, as in torchvision, and not that at its centre.
    pub mask_corners: bool,
}

/// Draws the sides of a part that has a share in `scale` of `area`. The first over the second is in `ratio`.
pub(super) fn draw_sides(area: usize, scale: (f64, f64), ratio: (f64, f64), rng: &mut Rng) -> (usize, usize) {
    let area = area as f64 * rng.between(scale);
    let ratio = rng.between((ratio.0.ln(), ratio.1.ln())).exp();
    ((area * ratio).sqrt().round_ties_even() as usize, (area / ratio).sqrt().round_ties_even() as usize)
}

/// Draws a place for a part of `size` within `from`.
pub(super) fn draw_place(from: Size, (height, width): Size, rng: &mut Rng) -> Rect {
    let mut start = |spare: usize| rng.below(spare as u64 + 1) as usize;
    Rect { top: start(from.0 - height), left: start(from.1 - width), height, width }
}

impl RandomResizedCrop {
    /// With torchvision's defaults.
    pub fn new(size: (usize, usize)) -> Self {
        Self {
            size,
            scale: (0.08, 1.0),
            ratio: (0.75, 4.0 / 3.0),
            interpolation: Interpolation::Bilinear,
            antialias: true,
            mask_corners: false,
        }
    }

    fn draw(&self, from: Size, rng: &mut Rng) -> Rect {
        for _ in 0..10 {
            let (width, height) = draw_sides(from.0 * from.1, self.scale, self.ratio, rng);
            if (1..=from.0).contains(&height) && (1..=from.1).contains(&width) {
                return draw_place(from, (height, width), rng);
            }
        }
        // The largest middle part whose shape is allowed.
        let side = |exact: f64, most: usize| (exact.round_ties_even() as usize).clamp(1, most);
        let (height, width) = (side(from.1 as f64 / self.ratio.0, from.0), side(from.0 as f64 * self.ratio.1, from.1));
        Rect { top: (from.0 - height) / 2, left: (from.1 - width) / 2, height, width }
    }
}

impl Step for RandomResizedCrop {
    fn moves_pixels(&self) -> bool {
        true
    }

    fn is_random(&self) -> bool {
        true
    }

    fn targets(&self, schema: &Schema) -> Result<Vec<usize>> {
        targets::default_fields("RandomResizedCrop", schema, true)
    }

    fn check(&self) -> Result<()> {
        check_range("RandomResizedCrop", "scale", self.scale, 0.0)?;
        check_range("RandomResizedCrop", "ratio", self.ratio, f64::MIN_POSITIVE)?;
        check_size("RandomResizedCrop", self.size)
    }

    fn describe(&self, fields: &mut Vec<Field>) -> Result<()> {
        describe_size("RandomResizedCrop", fields, self.size)
    }

    fn apply(&self, fields: &[Field], values: &mut Values, rng: &mut Rng, cx: &mut Context) -> Result<()> {
        let scale = Scale {
            to: self.size,
            filter: self.interpolation,
            antialias: self.antialias,
            mask_corners: self.mask_corners,
        };
        move_together((fields, values), cx, |from| Ok([Move::Crop(self.draw(from, rng)), Move::Resize(scale)]))
    }
}
