//! Which fields are pictures, and which are their masks.

use forebay_core::{Codec, DType, Error, ErrorKind, Field, Kind, Result, Schema, listed};

/// How surely a field is a picture.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Likeness {
    /// (height, width) of bytes or floats.
    Plane,
    /// (channels, height, width).
    Planar,
    /// `uint8` (height, width, channels).
    Interleaved,
    Declared,
}

fn likeness(field: &Field) -> Option<Likeness> {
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

fn may_be_mask(field: &Field) -> bool {
    field.dtype.is_some_and(DType::is_integer) && matches!(field.shape[..], [_, _] | [_, _, Some(1)])
}

fn is_named_mask(field: &Field) -> bool {
    let name = field.name.to_lowercase();
    field.kind == Kind::Mask
        || (may_be_mask(field)
            && ["mask", "masks", "seg", "segmentation"]
                .iter()
                .any(|word| name.split(['_', '/', '.', '-']).any(|part| part == *word)))
}

fn size(field: &Field) -> &[Option<usize>] {
    let planar = field.channels_first || likeness(field) == Some(Likeness::Planar);
    let start = usize::from(planar && field.shape.len() == 3);
    field.shape.get(start..start + 2).unwrap_or_default()
}

/// The one field that is a picture, and, if `with_masks`, its masks.
pub fn default_fields(step: &str, schema: &Schema, with_masks: bool) -> Result<Vec<usize>> {
    let rank = |field: &Field| likeness(field).filter(|_| !is_named_mask(field));
    let best = schema.iter().filter_map(rank).max();
    let pictures: Vec<_> = (0..schema.len()).filter(|&i| best.is_some() && rank(&schema[i]) == best).collect();
    let masks = |picture: Option<&Field>| {
        let same_size = |field: &Field| picture.is_some_and(|p| size(p) == size(field) && !size(p).contains(&None));
        let fits = |&i: &usize| {
            !pictures.contains(&i) && (is_named_mask(&schema[i]) || may_be_mask(&schema[i]) && same_size(&schema[i]))
        };
        (0..schema.len()).filter(fits).collect::<Vec<_>>()
    };
    match pictures[..] {
        [picture] => Ok([vec![picture], if with_masks { masks(Some(&schema[picture])) } else { Vec::new() }].concat()),
        [] if !masks(None).is_empty() => Ok(masks(None)),
        [] => Err(Error::new(
            ErrorKind::Field,
            format!(
                "{step} needs a picture, or uint8 (height, width, channels), but the fields are {}.",
                listed(schema.iter(), 8)
            ),
        )),
        _ => {
            let names = listed(pictures.iter().map(|&i| format!("{:?}", schema[i].name)), 8);
            Err(Error::usage(format!(
                "{step} fits several fields. Name one with on=, or share its draws with on=[{names}]."
            )))
        }
    }
}

/// What each of `fields` is encoded to, if pictures are to be in `codec`. Masks must stay exact, and become PNG.
pub fn codecs_for(fields: &[Field], codec: Codec) -> Result<Vec<Option<Codec>>> {
    let has_color = fields.iter().any(|field| likeness(field) > Some(Likeness::Plane));
    let choose = |field: &Field| {
        let fits = matches!(field.dtype, Some(DType::U8 | DType::U16)) && !field.channels_first;
        match likeness(field) {
            _ if fits && may_be_mask(field) && is_named_mask(field) => Ok(Some(Codec::Png)),
            Some(Likeness::Plane) if fits => Ok(Some(if has_color { Codec::Png } else { codec })),
            Some(Likeness::Declared | Likeness::Interleaved) if fits => Ok(Some(codec)),
            Some(Likeness::Declared) => Err(Error::usage(format!(
                "{} cannot hold {field}. Convert before ToTensor(), or pass encode=\"raw\".",
                codec.name()
            ))),
            _ => Ok(None),
        }
    };
    fields.iter().map(choose).collect()
}

/// Marks each of `fields` as a picture or a mask. A plane of integers beside a picture is a mask.
pub fn mark(step: &str, fields: &mut [Field]) -> Result<()> {
    let is_picture = |field: &Field| likeness(field).filter(|_| !is_named_mask(field));
    let best = fields.iter().filter_map(is_picture).max();
    for field in fields {
        match is_picture(field) {
            Some(Likeness::Declared) => {}
            own if may_be_mask(field) && (own.is_none() || field.shape.len() == 2 && own < best) => {
                field.kind = Kind::Mask
            }
            None if field.kind == Kind::Mask => {}
            Some(own) => (field.kind, field.channels_first) = (Kind::Image, own == Likeness::Planar),
            None => {
                let fitting =
                    "pictures, uint8 (height, width, channels), float (channels, height, width) and integer masks";
                return Err(Error::usage(format!("{step} cannot work on {field}. It takes {fitting}.")));
            }
        }
    }
    Ok(())
}

/// Sets the height and width in the description of a marked field.
pub fn set_size(field: &mut Field, (height, width): (Option<usize>, Option<usize>)) {
    let start = usize::from(field.channels_first);
    if let Some([h, w]) = field.shape.get_mut(start..start + 2) {
        (*h, *w) = (height, width);
    }
}

/// The height and width of a marked field, if neither varies.
pub fn fixed_size(field: &Field) -> Option<(usize, usize)> {
    size(field).first()?.zip(*size(field).get(1)?)
}

/// The number of channels of a marked picture, if it does not vary.
pub fn channels(field: &Field) -> Option<usize> {
    match field.shape[..] {
        [channels, _, _] if field.channels_first => channels,
        [_, _, channels] => channels,
        _ => Some(1),
    }
}
