//! The sizes of fields that are images or masks, and the codec for each.

use forebay_core::kinds::{Likeness, is_named_mask, likeness, may_be_mask, size};
pub use forebay_core::kinds::{default_fields, mark};
use forebay_core::{Codec, DType, Error, Field, Kind, Result};

/// What each of `fields` is encoded to, if images are to be in `codec`. Masks must stay exact, and become PNG.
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

/// Whether a marked field is an image or a mask.
pub fn has_pixels(field: &Field) -> bool {
    matches!(field.kind, Kind::Image | Kind::Mask)
}

/// Sets the height and width in the description of a marked field, if it has such.
pub fn set_size(field: &mut Field, (height, width): (Option<usize>, Option<usize>)) {
    let start = usize::from(field.channels_first);
    if has_pixels(field)
        && let Some([h, w]) = field.shape.get_mut(start..start + 2)
    {
        (*h, *w) = (height, width);
    }
}

/// The height and width of a marked field, if neither varies.
pub fn fixed_size(field: &Field) -> Option<(usize, usize)> {
    size(field).first()?.zip(*size(field).get(1)?).filter(|_| has_pixels(field))
}

/// The number of channels of a marked image, if it does not vary.
pub fn channels(field: &Field) -> Option<usize> {
    match field.shape[..] {
        [channels, _, _] if field.channels_first => channels,
        [_, _, channels] => channels,
        _ => Some(1),
    }
}
