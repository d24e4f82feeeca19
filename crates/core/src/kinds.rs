//! The kind of a bare array, which no file states. It is settled here, when a step for images first meets the field,
//! and carried from then on. Fields that were opened as images or masks need none of this.

use crate::words::Word;
use crate::{DType, Error, ErrorKind, Field, Kind, Result, Schema, listed};

/// How surely a field is an image.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    /// (height, width) of bytes or floats.
    Plane,
    /// (channels, height, width).
    Planar,
    /// `uint8` (height, width, channels).
    Interleaved,
    /// It was opened as one, or has been taken for one.
    Declared,
}

/// `None` if it is no image at all.
pub fn likeness(field: &Field) -> Option<Likeness> {
    let few = |axis: Option<usize>| axis.is_some_and(|len| len <= 4);
    match (field.kind, field.dtype?, &field.shape[..]) {
        (Kind::Image, ..) => Some(Likeness::Declared),
        (Kind::Mask, ..) => None,
        (_, DType::U8 | DType::U16, &[_, _, last]) if few(last) => Some(Likeness::Interleaved),
        (_, DType::U8 | DType::U16, &[first, _, _]) if few(first) => Some(Likeness::Planar),
        (_, dtype, &[first, _, last]) if dtype.is_float() && (few(first) || !few(last)) => Some(Likeness::Planar),
        (_, dtype, &[_, _]) if !is_named_mask(field) && (dtype.is_float() || dtype == DType::U8) => {
            Some(Likeness::Plane)
        }
        _ => None,
    }
}

/// Whether it is a plane of integers.
pub fn may_be_mask(field: &Field) -> bool {
    field.dtype.is_some_and(DType::is_integer) && matches!(field.shape[..], [_, _] | [_, _, Some(1)])
}

/// Whether it was opened as a mask, or is called one.
pub fn is_named_mask(field: &Field) -> bool {
    let has_planes = (may_be_mask(field) || field.dtype.is_some_and(DType::is_float))
        && matches!(field.shape[..], [_, _] | [_, _, Some(1)]);
    let is_called = Word::Mask.is_in(&field.name) && !Word::Tokens.is_in(&field.name);
    field.kind == Kind::Mask || (is_called && (has_planes || is_stack(field)))
}

/// Whether it is a plane for each object, or a lone plane with an axis before it.
fn is_stack(field: &Field) -> bool {
    let is_wide = |axis: Option<usize>| axis.is_none_or(|len| len > 4);
    field.kind == Kind::Array
        && field.dtype.is_some_and(|dtype| dtype.is_integer() || dtype.is_float())
        && matches!(field.shape[..], [_, _, last] if is_wide(last))
}

/// Whether it is called like boxes or keypoints, and could hold some.
pub fn may_be_positions(field: &Field) -> bool {
    let fits = match field.shape[..] {
        [] => matches!(field.kind, Kind::Json | Kind::Object),
        [len] => len == Some(4) || Word::Positions.is(&field.name),
        [.., last] => last.is_none_or(|len| (2..=8).contains(&len)),
    };
    fits && !field.is_coordinates && Word::Positions.is_in(&field.name) && !Word::Label.is_in(&field.name)
}

/// Its height and width.
pub fn size(field: &Field) -> &[Option<usize>] {
    let planar = field.channels_first || likeness(field) == Some(Likeness::Planar) || is_stack(field);
    let start = usize::from(planar && field.shape.len() == 3);
    field.shape.get(start..start + 2).unwrap_or_default()
}

/// The one field that is an image, and, if `with_masks`, its masks.
pub fn default_fields(step: &str, schema: &Schema, with_masks: bool) -> Result<Vec<usize>> {
    let rank = |field: &Field| likeness(field).filter(|_| !is_named_mask(field));
    let best = schema.iter().filter_map(rank).max();
    let images: Vec<_> = (0..schema.len()).filter(|&i| best.is_some() && rank(&schema[i]) == best).collect();
    let masks = |image: Option<&Field>| {
        let same_size = |field: &Field| image.is_some_and(|p| size(p) == size(field) && !size(p).contains(&None));
        let fits = |&i: &usize| {
            !images.contains(&i)
                && (is_named_mask(&schema[i])
                    || may_be_mask(&schema[i]) && same_size(&schema[i]) && !Word::Tokens.is_in(&schema[i].name))
        };
        (0..schema.len()).filter(fits).collect::<Vec<_>>()
    };
    match images[..] {
        [image] => Ok([vec![image], if with_masks { masks(Some(&schema[image])) } else { Vec::new() }].concat()),
        [] if !masks(None).is_empty() => Ok(masks(None)),
        [] => Err(Error::new(
            ErrorKind::Field,
            format!(
                "{step} needs an image, or uint8 (height, width, channels), but the fields are {}.",
                listed(schema.iter(), 8)
            ),
        )),
        _ => {
            let names = listed(images.iter().map(|&i| format!("{:?}", schema[i].name)), 8);
            Err(Error::usage(format!(
                "{step} fits several fields. Name one with on=, or share its draws with on=[{names}]."
            )))
        }
    }
}

/// Marks each of `fields` as an image or a mask. A plane of integers beside an image is a mask.
pub fn mark(step: &str, fields: &mut [Field]) -> Result<()> {
    let is_image = |field: &Field| likeness(field).filter(|_| !is_named_mask(field));
    let best = fields.iter().filter_map(is_image).max();
    for field in fields {
        match is_image(field) {
            Some(Likeness::Declared) => {}
            None if is_named_mask(field) => {
                (field.channels_first, field.kind) = (field.channels_first || is_stack(field), Kind::Mask)
            }
            own if may_be_mask(field) && (own.is_none() || field.shape.len() == 2 && own < best) => {
                field.kind = Kind::Mask
            }
            Some(own) => (field.kind, field.channels_first) = (Kind::Image, own == Likeness::Planar),
            None => {
                let fitting =
                    "images, uint8 (height, width, channels), float (channels, height, width) and integer masks";
                return Err(Error::usage(format!("{step} cannot work on {field}. It takes {fitting}.")));
            }
        }
    }
    Ok(())
}
