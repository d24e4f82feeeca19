//! The steps, with torchvision's names, arguments and distributions.
//!
//! What each draws, and in which order, is frozen: users' experiments depend on it.

mod affine;
mod augment;
mod blur;
mod boxes;
mod color;
mod crop;
mod erase;
mod flip;
mod mix;
mod resize;
mod scale;
mod sometimes;
mod tensor;

pub use affine::{RandomAffine, RandomRotation, Sampling};
pub use augment::{RandAugment, TrivialAugmentWide};
pub use blur::GaussianBlur;
pub use boxes::{RandomIoUCrop, SanitizeBoundingBoxes};
pub use color::{ColorJitter, Grayscale, RandomGrayscale, RandomPhotometricDistort, RandomSolarize};
pub use crop::{CenterCrop, Pad, RandomCrop, RandomZoomOut};
pub use erase::RandomErasing;
pub use flip::{RandomHorizontalFlip, RandomVerticalFlip};
use forebay_core::{Context, Error, Field, Kind, Result, Value};
pub use mix::{CutMix, MixUp};
pub use resize::{RandomResizedCrop, Resize};
pub use scale::{Letterbox, RandomResize, RandomShortestSize, Resampling, ScaleJitter};
pub use sometimes::{RandomApply, RandomChoice};
pub use tensor::{MasksToInt64, Normalize, ToTensor};

use crate::geometry::{Move, Size};
use crate::lazy_image::Subject;
use crate::lazy_mask::LazyMask;
use crate::positions;
use crate::targets::has_pixels;

/// Fails with `complaint` unless `holds`.
fn require(holds: bool, step: &str, complaint: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::usage(format!("{step}: {complaint}."))) }
}

fn check_size(step: &str, (height, width): Size) -> Result<()> {
    require(height > 0 && width > 0, step, "size must be positive")?;
    forebay_core::limits::PIXELS.check((height as u64).saturating_mul(width as u64))
}

fn check_range(step: &str, name: &str, (low, high): (f64, f64), least: f64) -> Result<()> {
    require(
        least <= low && low <= high && high.is_finite(),
        step,
        &format!("{name} must be (low, high), from {least:.0} up"),
    )
}

fn check_probability(step: &str, p: f64) -> Result<()> {
    require((0.0..=1.0).contains(&p), step, "p must be from 0 to 1")
}

/// The height and width of the first image or mask that is there.
fn size_of((fields, values): (&[Field], &[Value])) -> Option<Size> {
    fields.iter().zip(values).filter(|(field, _)| has_pixels(field)).find_map(|(field, value)| {
        let shape = Field::describing("", value).fixed_shape()?;
        let start = usize::from(field.channels_first && shape.len() == 3);
        Some((*shape.get(start)?, *shape.get(start + 1)?))
    })
}

/// Makes the changes that `choose` gives for its size to each image and mask. Positions follow the first of those.
fn move_each<'a, const N: usize>(
    (fields, values): (&[Field], &mut [Value]),
    cx: &mut Context,
    mut choose: impl FnMut(&Field, Size) -> Result<[Move<'a>; N]>,
) -> Result<()> {
    let mut first = None;
    for (field, value) in fields.iter().zip(values.iter_mut()) {
        let mut changes = |size| choose(field, size).inspect(|&changes| _ = first.get_or_insert((size, changes)));
        if field.kind == Kind::Mask
            && let Some(mask) = LazyMask::take(value, field)?
        {
            *value =
                Value::Deferred(changes(mask.size())?.into_iter().try_fold(mask, |own, change| own.moved(change, cx))?);
        } else if field.kind == Kind::Image
            && let Some(image) = Subject::take(value, field, cx)?
        {
            let mut changes = changes(image.frame().size)?.into_iter();
            *value = changes.try_fold(image, |own, change| own.moved(change, cx))?.into_value();
        }
    }
    let Some((size, changes)) = first else { return Ok(()) };
    let follow = |size, change: &Move| positions::follow((fields, values), size, change).map(|()| change.size(size));
    changes.iter().try_fold(size, follow).map(drop)
}

/// Makes the same changes to all. `choose` gets the size of the images and masks, which must be one and the same.
fn move_together<'a, const N: usize>(
    sample: (&[Field], &mut [Value]),
    cx: &mut Context,
    mut choose: impl FnMut(Size) -> Result<[Move<'a>; N]>,
) -> Result<()> {
    let (fields, mut chosen) = (sample.0, None);
    move_each(sample, cx, |field, size| match chosen {
        None => choose(size).inspect(|&changes| chosen = Some((fields.element_offset(field), size, changes))),
        Some((_, first_size, changes)) if size == first_size => Ok(changes),
        Some((first, first_size, _)) => {
            let (a, b) = (&fields[first.unwrap_or(0)].name, &field.name);
            Err(Error::format(format!("{a:?} is {first_size:?} and {b:?} is {size:?}. Resize them to one size first.")))
        }
    })
}

/// Replaces each image by what `change` makes of it. All else stays.
fn each_image(
    (fields, values): (&[Field], &mut [Value]),
    cx: &mut Context,
    mut change: impl FnMut(Subject, &mut Context) -> Result<Subject>,
) -> Result<()> {
    for (field, value) in fields.iter().zip(values).filter(|(field, _)| field.kind == Kind::Image) {
        if let Some(subject) = Subject::take(value, field, cx)? {
            *value = change(subject, cx)?.into_value();
        }
    }
    Ok(())
}

/// Marks `fields`, and gives those that are images.
fn images<'f>(step: &str, fields: &'f mut [Field]) -> Result<impl Iterator<Item = &'f mut Field> + use<'f>> {
    crate::targets::mark(step, fields)?;
    Ok(fields.iter_mut().filter(|field| field.kind == Kind::Image))
}

/// Marks `fields` and gives them all one size.
fn describe_size(step: &str, fields: &mut [Field], size: Size) -> Result<()> {
    crate::targets::mark(step, fields)?;
    fields.iter_mut().for_each(|field| crate::targets::set_size(field, (Some(size.0), Some(size.1))));
    Ok(())
}

/// Marks `fields`, whose size then differs from sample to sample.
fn describe_varying(step: &str, fields: &mut [Field]) -> Result<()> {
    crate::targets::mark(step, fields)?;
    fields.iter_mut().for_each(|field| crate::targets::set_size(field, (None, None)));
    Ok(())
}
