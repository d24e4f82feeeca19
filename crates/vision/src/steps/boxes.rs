//! Steps that look at the boxes.

use forebay_core::random::Rng;
use forebay_core::{Array, Context, Error, Field, Kind, Result, Schema, Step, Value, Values};

use super::{check_range, describe_varying, move_together, require, size_of};
use crate::geometry::{Move, Rect, Size};
use crate::lazy_mask::LazyMask;
use crate::{positions, targets};

/// torchvision tries for ever where no option can be met and none leaves the image as it is.
const ROUNDS: usize = 1000;

/// The place of the one field of boxes.
fn boxes_among(step: &str, fields: &[Field]) -> Result<usize> {
    let mut all = (0..fields.len()).filter(|&field| fields[field].kind == Kind::Boxes);
    match (all.next(), all.next()) {
        (Some(boxes), None) => Ok(boxes),
        (None, _) => Err(Error::usage(format!("{step} needs boxes. Declare them, as in with_kinds(boxes=\"xyxy\")."))),
        _ => Err(Error::usage(format!("{step} takes one field of boxes. Name it, and those that go with it, in on=."))),
    }
}

/// Cuts a random part that overlaps some box enough (Liu and others, 2016). Boxes whose centre it leaves out become zero,
/// for [`SanitizeBoundingBoxes`] to remove.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RandomIoUCrop {
    /// The range of each side's share.
    pub scale: (f64, f64),
    /// The range of the width over the height.
    pub ratio: (f64, f64),
    /// The least overlaps, of which one is drawn. From 1 up, nothing is cut.
    pub sampler_options: Vec<f64>,
    /// The parts that are tried before another overlap is drawn.
    pub trials: usize,
}

impl Default for RandomIoUCrop {
    fn default() -> Self {
        Self {
            scale: (0.3, 1.0),
            ratio: (0.5, 2.0),
            sampler_options: vec![0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0],
            trials: 40,
        }
    }
}

fn sides(rect: Rect) -> [f32; 4] {
    [rect.left, rect.top, rect.left + rect.width, rect.top + rect.height].map(|side| side as f32)
}

fn has_centre([left, top, right, bottom]: [f32; 4], [x1, y1, x2, y2]: [f32; 4]) -> bool {
    let (x, y) = ((x1 + x2) / 2.0, (y1 + y2) / 2.0);
    left < x && x < right && top < y && y < bottom
}

/// The intersection over the union.
fn overlap(a: [f32; 4], b: [f32; 4]) -> f32 {
    let area = |[x1, y1, x2, y2]: [f32; 4]| (x2 - x1).max(0.0) * (y2 - y1).max(0.0);
    let shared = area([a[0].max(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].min(b[3])]);
    shared / (area(a) + area(b) - shared)
}

impl RandomIoUCrop {
    fn try_part(&self, from: Size, rng: &mut Rng) -> Option<Rect> {
        let [width, height] = [from.1, from.0].map(|len| (len as f64 * rng.between(self.scale)) as usize);
        let fits = width * height > 0 && (self.ratio.0..=self.ratio.1).contains(&(width as f64 / height as f64));
        let mut start = |spare: usize| (spare as f64 * rng.unit()) as usize;
        fits.then(|| Rect { left: start(from.1 - width), top: start(from.0 - height), height, width })
    }

    fn draw(&self, from: Size, boxes: &[[f32; 4]], rng: &mut Rng) -> Option<Rect> {
        for _ in (0..ROUNDS).filter(|_| !boxes.is_empty()) {
            let least = self.sampler_options[rng.below(self.sampler_options.len() as u64) as usize];
            if least >= 1.0 {
                break;
            }
            let meets = |part, own| has_centre(part, own) && f64::from(overlap(part, own)) >= least;
            let mut parts = (0..self.trials).filter_map(|_| self.try_part(from, rng));
            if let Some(part) = parts.find(|&part| boxes.iter().any(|&own| meets(sides(part), own))) {
                return Some(part);
            }
        }
        None
    }
}

impl Step for RandomIoUCrop {
    fn moves_pixels(&self) -> bool {
        true
    }

    fn is_random(&self) -> bool {
        true
    }

    fn targets(&self, schema: &Schema) -> Result<Vec<usize>> {
        targets::default_fields("RandomIoUCrop", schema, true)
    }

    fn check(&self) -> Result<()> {
        check_range("RandomIoUCrop", "(min_scale, max_scale)", self.scale, 0.0)?;
        check_range("RandomIoUCrop", "(min_aspect_ratio, max_aspect_ratio)", self.ratio, 0.0)?;
        require(self.scale.1 <= 1.0, "RandomIoUCrop", "max_scale must be at most 1")?;
        require(self.trials <= 10_000, "RandomIoUCrop", "trials must be at most 10000")?;
        require(!self.sampler_options.is_empty(), "RandomIoUCrop", "sampler_options needs a value")
    }

    fn describe(&self, fields: &mut Vec<Field>) -> Result<()> {
        boxes_among("RandomIoUCrop", fields)?;
        describe_varying("RandomIoUCrop", fields)
    }

    fn apply(&self, fields: &[Field], values: &mut Values, rng: &mut Rng, cx: &mut Context) -> Result<()> {
        let place = boxes_among("RandomIoUCrop", fields)?;
        let boxes = positions::rows(&values[place])?;
        let Some(part) = size_of((fields, values)).and_then(|size| self.draw(size, &boxes, rng)) else { return Ok(()) };
        move_together((fields, values), cx, |_| Ok([Move::Crop(part)]))?;
        positions::edit(&mut values[place], |row, own| if has_centre(sides(part), boxes[row]) { own } else { [0.0; 4] })
    }
}

/// Removes the objects whose boxes are too small or reach outside the image, from every field that has a row for each.
#[derive(Clone, Debug)]
pub struct SanitizeBoundingBoxes {
    /// The least width and height.
    pub min_size: f64,
    /// The least area.
    pub min_area: f64,
}

impl Default for SanitizeBoundingBoxes {
    fn default() -> Self {
        Self { min_size: 1.0, min_area: 1.0 }
    }
}

impl SanitizeBoundingBoxes {
    fn keeps(&self, corners @ [x1, y1, x2, y2]: [f32; 4], (height, width): Size) -> bool {
        let is_inside = corners.iter().all(|&side| side >= 0.0) && x2 <= width as f32 && y2 <= height as f32;
        let (wide, tall) = (x2 - x1, y2 - y1);
        is_inside && f64::from(wide.min(tall)) >= self.min_size && f64::from(wide * tall) >= self.min_area
    }
}

impl Step for SanitizeBoundingBoxes {
    fn needs(&self, field: &Field) -> bool {
        field.kind == Kind::Boxes
    }

    fn targets(&self, schema: &Schema) -> Result<Vec<usize>> {
        let image = targets::default_fields("SanitizeBoundingBoxes", schema, false)?[0];
        let others =
            (0..schema.len()).filter(|&own| own != image && schema[own].is_per_object && !schema[own].is_inert);
        Ok([image].into_iter().chain(others).collect())
    }

    fn check(&self) -> Result<()> {
        let are_sound = self.min_size >= 1.0 && self.min_area >= 1.0;
        require(are_sound, "SanitizeBoundingBoxes", "min_size and min_area must be at least 1")
    }

    fn describe(&self, fields: &mut Vec<Field>) -> Result<()> {
        boxes_among("SanitizeBoundingBoxes", fields)?;
        targets::mark("SanitizeBoundingBoxes", fields)?;
        let first_axes = fields.iter_mut().filter(|field| field.is_per_object).filter_map(|own| own.shape.first_mut());
        first_axes.for_each(|axis| *axis = None);
        Ok(())
    }

    fn apply(&self, fields: &[Field], values: &mut Values, _: &mut Rng, cx: &mut Context) -> Result<()> {
        let boxes = positions::rows(&values[boxes_among("SanitizeBoundingBoxes", fields)?])?;
        let Some(size) = size_of((fields, values)) else { return Ok(()) };
        let kept: Vec<_> = (0..boxes.len()).filter(|&row| self.keeps(boxes[row], size)).collect();
        for (field, value) in fields.iter().zip(values.iter_mut()).filter(|(field, _)| field.is_per_object) {
            if Field::describing("", value).shape.first() != Some(&Some(boxes.len()))
                && !matches!(value, Value::Missing)
            {
                let (name, count) = (&field.name, boxes.len());
                return Err(Error::format(format!(
                    "{name:?} has {value:?} for {count} boxes. Give it a row for each."
                )));
            } else if kept.len() == boxes.len() {
                continue;
            } else if field.kind == Kind::Mask
                && let Some(mut masks) = LazyMask::take(value, field)?
            {
                masks.keep(&kept);
                *value = Value::Deferred(masks);
            } else if let Value::Array(array) = std::mem::take(value).resolve(cx)? {
                let len = array.bytes().len() / boxes.len();
                let rows: Vec<_> = kept.iter().map(|row| &array.bytes()[row * len..][..len]).collect();
                *value = Value::Array(Array::of(
                    array.dtype(),
                    &[&[kept.len()], &array.shape()[1..]].concat(),
                    &rows.concat(),
                )?);
            }
        }
        Ok(())
    }
}
