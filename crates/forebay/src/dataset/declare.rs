//! Saying what fields hold, where their files do not.

use std::str::FromStr;

use forebay_core::kinds::is_named_mask;
use forebay_core::random::Rng;
use forebay_core::words::Word;
use forebay_core::{
    Array, Color, Context, DType, Error, Field, Kind, Nested, Result, Schema, Step, Value, Values, optional,
    pack_object, show_shape, unpack_object,
};
use forebay_formats::{EncodedField, Options};

use super::Dataset;

/// Whether a field has a row for each object is seen from this many samples.
const LOOKS: u64 = 16;

/// What a field can be declared to hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Declared {
    /// Boxes as two corners.
    Xyxy,
    /// Boxes as a corner and a size.
    Xywh,
    /// Boxes as a centre and a size.
    Cxcywh,
    /// Points as x and y, and maybe a visibility.
    Keypoints,
    /// A value for each pixel.
    Mask,
    /// A row for each object, which does not move.
    Objects,
    /// Nothing that steps for images are to touch.
    Inert,
}

impl FromStr for Declared {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match &*name.to_lowercase() {
            "xyxy" | "boxes" => Ok(Self::Xyxy),
            "xywh" => Ok(Self::Xywh),
            "cxcywh" => Ok(Self::Cxcywh),
            "keypoints" => Ok(Self::Keypoints),
            "mask" => Ok(Self::Mask),
            "objects" => Ok(Self::Objects),
            _ => Err(Error::usage(format!(
                "the kind {name:?} is unknown. Use \"xyxy\", \"xywh\", \"cxcywh\", \"keypoints\", \"mask\", \"objects\" or None."
            ))),
        }
    }
}

/// The numbers in lists of equal lengths within one another. Their lengths are added to `shape` from `depth` on.
fn flatten(nested: &Nested, depth: usize, (numbers, shape): &mut (Vec<f64>, Vec<usize>)) -> Option<()> {
    let Nested::Array(items) = nested else {
        return nested.as_f64().filter(|_| depth == shape.len()).map(|number| numbers.push(number));
    };
    shape.extend((depth == shape.len() && numbers.is_empty()).then_some(items.len()));
    let mut all = (std::mem::take(numbers), std::mem::take(shape));
    (depth < 3 && all.1.get(depth) == Some(&items.len())).then_some(())?;
    items.iter().try_for_each(|item| flatten(item, depth + 1, &mut all))?;
    (*numbers, *shape) = all;
    Some(())
}

fn nested_json(json: &serde_json::Value) -> Nested {
    json.as_array().map_or_else(
        || json.as_f64().map_or(Nested::Nil, Nested::from),
        |items| items.iter().map(nested_json).collect(),
    )
}

/// The numbers in an array, in lists, or in their text; and their shape. A missing value has none.
fn numbers(value: &Value) -> Option<(Vec<f64>, Vec<usize>)> {
    let mut all = Default::default();
    match value {
        Value::Missing => return Some((Vec::new(), vec![0])),
        Value::Array(array) => {
            let elements = array.bytes().chunks_exact(array.dtype().size());
            return Some((
                elements.map(|own| array.dtype().read_float(own)).collect::<Option<_>>()?,
                array.shape().to_vec(),
            ));
        }
        Value::Json(text) | Value::Text(text) => {
            let json = serde_json::from_str(&text.replace('(', "[").replace(')', "]"));
            let words = text.split([' ', ',', ';', '\t']).filter(|word| !word.is_empty());
            let json = json.ok().or_else(|| words.map(|word| word.parse::<f64>().ok()).collect())?;
            flatten(&nested_json(&json), 0, &mut all)?;
        }
        Value::Object(object) => {
            let Value::Object(plain) = unpack_object(&pack_object(&**object).ok()?).ok()? else { return None };
            flatten(plain.downcast_ref()?, 0, &mut all)?;
        }
        Value::Bytes(_) | Value::Deferred(_) => return None,
    }
    Some(all)
}

impl Declared {
    fn is_boxes(self) -> bool {
        matches!(self, Self::Xyxy | Self::Xywh | Self::Cxcywh)
    }

    /// The objects, the points of each and the numbers of each point, in keypoints of `shape`.
    fn points<T: Copy + PartialEq + From<usize>>(shape: &[T]) -> Option<[T; 3]> {
        match *shape {
            [points, width] => Some([1.into(), points, width]),
            [objects, points, width] => Some([objects, points, width]),
            _ => None,
        }
        .filter(|[.., width]| [2.into(), 3.into()].contains(width))
    }

    fn unfit(self, what: impl std::fmt::Display) -> String {
        let need = match self {
            Self::Keypoints => "(points, 2 or 3), or (objects, points, 2 or 3)",
            Self::Mask => "(height, width), or (planes, height, width)",
            Self::Objects => "an array with an axis",
            _ => "(4,) or (objects, 4)",
        };
        format!("{what} is not {need}. Reshape it with map(), or declare another kind.")
    }

    fn converted(self, field: &Field, value: &Value) -> Result<Array> {
        let unfit =
            |shape: &dyn std::fmt::Debug| Error::format(self.unfit(format_args!("{:?}, with {shape:?},", field.name)));
        let (all, shape) = numbers(value).ok_or_else(|| unfit(value))?;
        let unfit = || unfit(&format_args!("the shape {}", show_shape(&shape)));
        if self.is_boxes() {
            let corners = |&[a, b, c, d]: &[f64; 4]| match self {
                Self::Xywh => [a, b, a + c, b + d],
                Self::Cxcywh => [a - c / 2.0, b - d / 2.0, a + c / 2.0, b + d / 2.0],
                _ => [a, b, c, d],
            };
            let boxes: Vec<_> = all.as_chunks().0.iter().map(|own| corners(own).map(|side| side as f32)).collect();
            let fits = all.is_empty() || matches!(shape[..], [4] | [_, 4]);
            return if fits { Array::of(DType::F32, &[boxes.len(), 4], &boxes) } else { Err(unfit()) };
        }
        let empty = all.is_empty().then_some([0, field.shape[1].unwrap_or(0), 3]);
        let [objects, points, width] = Self::points(&shape).or(empty).ok_or_else(unfit)?;
        let point = |own: &[f64]| [own[0], own[1], own.get(2).copied().unwrap_or(1.0)].map(|number| number as f32);
        Array::of(DType::F32, &[objects, points, 3], &all.chunks_exact(width).map(point).collect::<Vec<_>>())
    }
}

impl Step for Declared {
    fn targets(&self, _: &Schema) -> Result<Vec<usize>> {
        Err(Error::usage("name the field with on=."))
    }

    fn describe(&self, fields: &mut Vec<Field>) -> Result<()> {
        for field in fields {
            let (was, unfit) = (field.clone(), Error::usage(self.unfit(&*field)));
            let is_listed = matches!(was.kind, Kind::Json | Kind::Object | Kind::Text);
            let own = |kind, row: &[_]| Field::per_object(&was.name, kind, DType::F32, row);
            match (self, &was.shape[..]) {
                (Self::Inert, _) => field.is_per_object |= was.is_placed(),
                (Self::Objects, [_, _, _]) if is_named_mask(&was) => {
                    (field.kind, field.channels_first, field.is_per_object) = (Kind::Mask, true, true);
                }
                (Self::Objects, [_, ..]) => {
                    (field.kind, field.is_per_object) = (if was.is_placed() { Kind::Array } else { was.kind }, true);
                }
                (Self::Mask, [_, _] | [_, _, _]) => {
                    // A last axis of a few is that of channels, as in an optical flow.
                    field.channels_first |= was.shape.get(2).is_some_and(|last| last.is_none_or(|len| len > 4));
                    field.kind = Kind::Mask;
                }
                (Self::Keypoints, shape) if is_listed || matches!(shape, [_, None] | [_, _, None]) => {
                    *field = own(Kind::Keypoints, &[None, Some(3)])
                }
                (Self::Keypoints, shape) if let Some([_, points, _]) = Self::points(shape) => {
                    *field = own(Kind::Keypoints, &[points, Some(3)])
                }
                (_, shape)
                    if self.is_boxes() && (is_listed || matches!(shape, [None | Some(4)] | [_, None | Some(4)])) =>
                {
                    *field = own(Kind::Boxes, &[Some(4)]);
                }
                _ => return Err(unfit),
            }
            field.is_inert = *self == Self::Inert;
        }
        Ok(())
    }

    fn apply(&self, fields: &[Field], values: &mut Values, _: &mut Rng, cx: &mut Context) -> Result<()> {
        for (field, value) in
            fields.iter().zip(values.iter_mut()).filter(|_| self.is_boxes() || *self == Self::Keypoints)
        {
            *value = Value::Array(self.converted(field, &std::mem::take(value).resolve(cx)?)?);
        }
        Ok(())
    }
}

/// Gives an image that is just as it was decoded as its stored bytes again.
#[derive(Debug)]
struct Undecoded;

impl Step for Undecoded {
    fn takes_encoded(&self) -> bool {
        true
    }

    fn targets(&self, _: &Schema) -> Result<Vec<usize>> {
        Ok(Vec::new())
    }

    fn describe(&self, fields: &mut Vec<Field>) -> Result<()> {
        fields.iter_mut().for_each(|field| *field = Field::new(&field.name, Kind::Bytes));
        Ok(())
    }

    fn apply(&self, _: &[Field], _: &mut Values, _: &mut Rng, _: &mut Context) -> Result<()> {
        Ok(())
    }
}

impl Dataset {
    /// Declares what some fields hold. Beside boxes, other arrays with as many rows then count as being of the objects.
    pub fn with_kinds(&self, kinds: &[(impl AsRef<str>, Declared)]) -> Result<Self> {
        let (schema, mut dataset, mut boxes) = (self.schema()?, self.clone(), None);
        for (name, kind) in kinds.iter().map(|(name, kind)| (name.as_ref(), *kind)) {
            let field = &schema[schema.position(name)?];
            if kind == Declared::Mask && field.encoded == Some(Color::Rgb) {
                // Colours would have lost a palette's indices, and the low bits of a depth.
                let stored = EncodedField { name: name.to_owned(), color: Color::Mask, described: None };
                let encoded = dataset.map_on(Undecoded, &[name])?;
                let options = Options::default();
                let examples = super::open::examples(&encoded, &stored, &options)?;
                dataset = encoded.map_on(super::open::decoder(&stored, examples, &options), &[name])?;
            } else {
                dataset = dataset.map_on(kind, &[name])?;
            }
            boxes = boxes.or((kind.is_boxes() && field.shape.len() != 1).then_some(field));
        }
        let Some(boxes) = boxes else { return Ok(dataset) };
        let candidates: Vec<_> = dataset
            .schema()?
            .iter()
            .filter(|field| may_be_of_objects(field, boxes))
            .map(|own| own.name.clone())
            .collect();
        let names: Vec<_> = candidates.into_iter().filter(|name| dataset.has_rows_like(name, &boxes.name)).collect();
        if names.is_empty() { Ok(dataset) } else { dataset.map_on(Declared::Objects, &names) }
    }

    /// Whether two fields have as many rows as each other, in those of some samples that can be read.
    fn has_rows_like(&self, name: &str, boxes: &str) -> bool {
        let count = self.len().min(LOOKS);
        let rows = |value: &Value| value.as_array().map(|array| array.shape().first().copied());
        (0..count).all(|look| {
            let values = || {
                self.select(&[name, boxes])?
                    .values_drawn(((look * self.len() / count).into(), 0), &mut Context::default())
            };
            optional(values).is_none_or(|values| rows(&values[0]).is_none_or(|own| Some(own) == rows(&values[1])))
        })
    }
}

fn may_be_of_objects(field: &Field, boxes: &Field) -> bool {
    let is_plain = field.kind == Kind::Array
        && forebay_core::kinds::likeness(field).is_none()
        && !Word::Geometry.is_in(&field.name);
    let fits = if is_named_mask(field) { field.shape.len() == 3 } else { is_plain && field.shape.len() == 1 };
    let is_alike =
        |own: &Option<usize>| own.zip(boxes.shape.first().copied().flatten()).is_none_or(|(own, boxes)| own == boxes);
    fits && !field.is_inert && !field.is_per_object && field.shape.first().is_some_and(is_alike)
}
