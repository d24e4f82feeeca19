//! The steps, with torchvision's names, arguments and distributions.
//!
//! What each draws, and in which order, is frozen: users' experiments depend on it.

mod affine;
mod augment;
mod blur;
mod color;
mod crop;
mod erase;
mod flip;
mod resize;
mod sometimes;
mod tensor;

pub use affine::{RandomAffine, RandomRotation, Sampling};
pub use augment::{RandAugment, TrivialAugmentWide};
pub use blur::GaussianBlur;
pub use color::{ColorJitter, Grayscale, RandomGrayscale};
pub use crop::{CenterCrop, Pad, RandomCrop};
pub use erase::RandomErasing;
pub use flip::{RandomHorizontalFlip, RandomVerticalFlip};
use forebay_core::{Context, Error, Field, Kind, Result, Value};
pub use resize::{RandomResizedCrop, Resize};
pub use sometimes::RandomApply;
pub use tensor::{Normalize, ToTensor};

use crate::geometry::{Interpolation, Move, PaddingMode, Scale, Size};
use crate::lazy_image::Subject;
use crate::warp::Warp;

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

/// Makes the same changes to images and masks. `choose` gets their size, which must be one and the same.
fn move_together<'a, const N: usize>(
    (fields, values): (&[Field], &mut [Value]),
    cx: &mut Context,
    choose: impl FnOnce(Size) -> Result<[Move<'a>; N]>,
) -> Result<()> {
    let (mut choose, mut chosen) = (Some(choose), None);
    for (field, value) in fields.iter().zip(values) {
        let Some(subject) = Subject::take(value, field, cx)? else { continue };
        let size = subject.frame().size;
        if let Some(choose) = choose.take() {
            chosen = Some((field, size, choose(size)?));
        }
        let Some((first, first_size, changes)) = &chosen else { continue };
        if size != *first_size {
            let (a, b) = (&first.name, &field.name);
            return Err(Error::format(format!(
                "{a:?} is {first_size:?} and {b:?} is {size:?}. Resize them to one size first."
            )));
        }
        *value = changes.iter().try_fold(subject, |subject, &change| moved(subject, field, change, cx))?.into_value();
    }
    Ok(())
}

/// Makes `change`; a mask takes the nearest neighbour and is padded with class 0.
fn moved(subject: Subject, field: &Field, change: Move, cx: &mut Context) -> Result<Subject> {
    if field.kind != Kind::Mask {
        return subject.moved(change, cx);
    }
    let change = match change {
        Move::Resize(Scale { to, mask_corners: true, .. }) => {
            return subject.into_raster(cx)?.corners(to).map(Subject::Raster);
        }
        Move::Resize(scale) => Move::Resize(Scale { filter: Interpolation::Nearest, ..scale }),
        Move::Pad { top, left, size, mode: mode @ PaddingMode::Constant, .. } => {
            Move::Pad { top, left, size, mode, fill: &[0.0] }
        }
        Move::Warp(warp) => Move::Warp(Warp { filter: Interpolation::Nearest, fill: &[0.0], ..warp }),
        other => other,
    };
    subject.into_raster(cx)?.moved(change).map(Subject::Raster)
}

/// Replaces each image by what `change` makes of it. Masks and missing values stay.
fn each_image(
    (fields, values): (&[Field], &mut [Value]),
    cx: &mut Context,
    mut change: impl FnMut(Subject, &mut Context) -> Result<Subject>,
) -> Result<()> {
    for (field, value) in fields.iter().zip(values).filter(|(field, _)| field.kind != Kind::Mask) {
        if let Some(subject) = Subject::take(value, field, cx)? {
            *value = change(subject, cx)?.into_value();
        }
    }
    Ok(())
}

/// Marks `fields`, and gives those that are images.
fn images<'f>(step: &str, fields: &'f mut [Field]) -> Result<impl Iterator<Item = &'f mut Field> + use<'f>> {
    crate::targets::mark(step, fields)?;
    Ok(fields.iter_mut().filter(|field| field.kind != Kind::Mask))
}

/// Marks `fields` and gives them all one size.
fn describe_size(step: &str, fields: &mut [Field], size: Size) -> Result<()> {
    crate::targets::mark(step, fields)?;
    fields.iter_mut().for_each(|field| crate::targets::set_size(field, (Some(size.0), Some(size.1))));
    Ok(())
}
