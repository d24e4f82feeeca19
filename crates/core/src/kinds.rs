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
        _ if field.is_inert || field.is_per_object || field.is_coordinates => None,
        (Kind::Image, ..) => Some(Likeness::Declared),
        (Kind::Mask | Kind::Audio, ..) => None,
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
    let is_free = !field.is_inert && !field.is_per_object && !field.is_coordinates;
    is_free && field.dtype.is_some_and(DType::is_integer) && matches!(field.shape[..], [_, _] | [_, _, Some(1)])
}

/// Whether it was opened as a mask, or is called one.
pub fn is_named_mask(field: &Field) -> bool {
    let has_planes = (may_be_mask(field) || field.dtype.is_some_and(DType::is_float))
        && matches!(field.shape[..], [_, _] | [_, _, Some(1)]);
    let is_called = Word::Mask.is_in(&field.name) && !Word::Tokens.is_in(&field.name);
    !field.is_inert
        && (field.kind == Kind::Mask || (is_called && !field.is_placed() && (has_planes || is_stack(field))))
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
    let is_declared = field.is_coordinates || field.is_placed() || field.is_inert;
    fits && !is_declared && Word::Positions.is_in(&field.name) && !Word::Label.is_in(&field.name)
}

/// TuSimple's x of each lane in each row, and the y of those rows, if both are among `fields`.
pub fn lanes(fields: &[Field]) -> Option<[usize; 2]> {
    let of_rank = |rank| fields.iter().position(|own| own.is_coordinates && !own.is_inert && own.shape.len() == rank);
    Some([of_rank(2)?, of_rank(1)?])
}

/// Its height and width.
pub fn size(field: &Field) -> &[Option<usize>] {
    let planar = field.channels_first || likeness(field) == Some(Likeness::Planar) || is_stack(field);
    let start = usize::from(planar && field.shape.len() == 3);
    field.shape.get(start..start + 2).unwrap_or_default()
}

/// The one field that is an image, and, for a step that `moves` pixels, its masks, boxes, keypoints and lanes.
pub fn default_fields(step: &str, schema: &Schema, moves: bool) -> Result<Vec<usize>> {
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
    let placed = (0..schema.len()).filter(|&i| schema[i].is_placed() && !schema[i].is_inert);
    let positions = || placed.clone().chain(lanes(schema).into_iter().flatten()).collect();
    match images[..] {
        [image] if moves => Ok([vec![image], masks(Some(&schema[image])), positions()].concat()),
        [image] => Ok(vec![image]),
        [] if !masks(None).is_empty() => Ok([masks(None), if moves { positions() } else { Vec::new() }].concat()),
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

/// Marks each of `fields` that has pixels as an image or a mask. A plane of integers beside an image is a mask.
pub fn mark(step: &str, fields: &mut [Field]) -> Result<()> {
    let is_image = |field: &Field| likeness(field).filter(|_| !is_named_mask(field));
    let best = fields.iter().filter_map(is_image).max();
    let has_pixels = |field: &Field| is_named_mask(field) || !(field.is_per_object || field.is_coordinates);
    if let [first, ..] = &*fields
        && !fields.iter().any(has_pixels)
    {
        return Err(Error::usage(format!("{step} needs the image that {:?} lies in. Add it to on=.", first.name)));
    }
    for field in fields.iter_mut().filter(|field| has_pixels(field)) {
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
