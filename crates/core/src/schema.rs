//! What the fields of a dataset hold.

use std::fmt;
use std::ops::Deref;

use crate::{DType, Error, ErrorKind, Result, Value, listed, show_shape};

/// What a field holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// Numbers; a scalar has no axes.
    Array,
    /// An image.
    Image,
    /// A value for each pixel, such as a class: (height, width), or (planes, height, width).
    Mask,
    /// `float32` (objects, 4): x1, y1, x2, y2 in pixels.
    Boxes,
    /// `float32` (objects, points, 3): x, y, visibility.
    Keypoints,
    /// `float32` (channels, time).
    Audio,
    /// (channels, frequencies, time).
    Spectrogram,
    /// A string.
    Text,
    /// Bytes that nobody interprets.
    Bytes,
    /// A JSON document.
    Json,
    /// Lists or maps that are no array, or whatever a callable returned.
    Object,
}

impl Kind {
    /// The kind that has `name`.
    pub fn from_name(name: &str) -> Option<Self> {
        use Kind::{Array, Audio, Boxes, Bytes, Image, Json, Keypoints, Mask, Object, Spectrogram, Text};
        [Array, Image, Mask, Boxes, Keypoints, Audio, Spectrogram, Text, Bytes, Json, Object]
            .into_iter()
            .find(|kind| kind.name() == name)
    }

    /// The name that users see.
    pub fn name(self) -> &'static str {
        match self {
            Self::Array => "array",
            Self::Image => "image",
            Self::Mask => "mask",
            Self::Boxes => "boxes",
            Self::Keypoints => "keypoints",
            Self::Audio => "audio",
            Self::Spectrogram => "spectrogram",
            Self::Text => "text",
            Self::Bytes => "bytes",
            Self::Json => "json",
            Self::Object => "object",
        }
    }
}

/// One field of every sample.
///
/// The type and shape describe; they do not bind. Where they were learnt from a few samples another may differ, so
/// code that handles a value goes by the value's own.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Field {
    /// Its name.
    pub name: String,
    /// What it holds.
    pub kind: Kind,
    /// The type of its elements, if it holds numbers.
    pub dtype: Option<DType>,
    /// Its axes, `None` for one that varies.
    pub shape: Vec<Option<usize>>,
    /// For an image, whether it is (channels, height, width).
    pub channels_first: bool,
    /// Whether it has a row for each object in the image. Batches hold it as a list.
    pub is_per_object: bool,
    /// Whether steps for images are to leave it alone, whatever it looks like.
    pub is_inert: bool,
    /// Whether it describes TuSimple's lanes. It is dropped once pixels move, unless it has moved with them.
    #[doc(hidden)]
    pub is_coordinates: bool,
    /// Whether it holds a recording or a window of one, whose channels and rate the source knows.
    #[doc(hidden)]
    pub is_signal: bool,
    /// For an image or a sound that is just as it was decoded, what it was decoded to.
    #[doc(hidden)]
    pub encoded: Option<Color>,
    /// For a sound, the rate that it seems to have throughout.
    #[doc(hidden)]
    pub sample_rate: Option<u32>,
}

impl Field {
    /// A field that holds no numbers.
    pub fn new(name: impl Into<String>, kind: Kind) -> Self {
        let (name, shape) = (name.into(), Vec::new());
        Self {
            name,
            kind,
            dtype: None,
            shape,
            channels_first: false,
            is_per_object: false,
            is_inert: false,
            is_coordinates: false,
            is_signal: false,
            encoded: None,
            sample_rate: None,
        }
    }

    /// A field of arrays of one shape.
    pub fn array(name: impl Into<String>, dtype: DType, shape: &[usize]) -> Self {
        Self::varying(name, dtype, shape.iter().copied().map(Some).collect())
    }

    /// A field of arrays, some of whose axes may vary.
    pub fn varying(name: impl Into<String>, dtype: DType, shape: Vec<Option<usize>>) -> Self {
        Self { dtype: Some(dtype), shape, ..Self::new(name, Kind::Array) }
    }

    /// A field of `kind` with a row of the shape `row` for each object.
    pub fn per_object(name: impl Into<String>, kind: Kind, dtype: DType, row: &[Option<usize>]) -> Self {
        let channels_first = kind == Kind::Mask;
        Self { kind, channels_first, is_per_object: true, ..Self::varying(name, dtype, [&[None], row].concat()) }
    }

    /// The field that `value` is an example of.
    pub fn describing(name: impl Into<String>, value: &Value) -> Self {
        match value {
            Value::Array(array) => Self::array(name, array.dtype(), array.shape()),
            Value::Deferred(array) => Self::array(name, array.dtype(), &array.shape()),
            Value::Text(_) => Self::new(name, Kind::Text),
            Value::Bytes(_) => Self::new(name, Kind::Bytes),
            Value::Json(_) => Self::new(name, Kind::Json),
            Value::Missing | Value::Object(_) => Self::new(name, Kind::Object),
        }
    }

    /// Loosens the shape so that it also describes `other`. False if the two are not the same sort of thing.
    pub fn widen(&mut self, other: &Self) -> bool {
        let alike = self.dtype == other.dtype
            && self.shape.len() == other.shape.len()
            && (self.kind == other.kind || (self.dtype.is_some() && !self.is_placed() && !other.is_placed()));
        if alike {
            self.shape.iter_mut().zip(&other.shape).filter(|(a, b)| *a != *b).for_each(|(axis, _)| *axis = None);
            self.encoded = self.encoded.filter(|_| self.encoded == other.encoded);
            self.sample_rate = self.sample_rate.filter(|_| self.sample_rate == other.sample_rate);
            self.is_coordinates |= other.is_coordinates;
            self.is_per_object |= other.is_per_object;
            self.is_signal |= other.is_signal;
        }
        alike
    }

    /// Whether it holds boxes or keypoints.
    pub fn is_placed(&self) -> bool {
        matches!(self.kind, Kind::Boxes | Kind::Keypoints)
    }

    /// The shape, if no axis varies.
    pub fn fixed_shape(&self) -> Option<Vec<usize>> {
        self.shape.iter().copied().collect()
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let axes = self.shape.iter().map(|axis| axis.map_or("None".to_owned(), |n| n.to_string()));
        match self.dtype {
            Some(dtype) => write!(f, "{:?} {dtype} {}", self.name, show_shape(axes)),
            None => write!(f, "{:?} {}", self.name, self.kind.name()),
        }
    }
}

/// The fields of a dataset, in order. Elsewhere a field is known by its position here.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Schema(Vec<Field>);

impl Schema {
    /// Checks that no name occurs twice.
    pub fn new(fields: Vec<Field>) -> Result<Self> {
        let mut seen = std::collections::HashSet::new();
        match fields.iter().find(|field| !seen.insert(&field.name)) {
            Some(field) => Err(Error::usage(format!("two fields would be named {:?}. Rename one.", field.name))),
            None => Ok(Self(fields)),
        }
    }

    /// The position of the field called `name`.
    pub fn position(&self, name: &str) -> Result<usize> {
        self.iter().position(|field| field.name == name).ok_or_else(|| Self::no_such_field(name, self.names()))
    }

    /// The error for asking for `name` where there are only `names`.
    pub fn no_such_field<'a>(name: &str, names: impl Iterator<Item = &'a str>) -> Error {
        let names = listed(names.map(|name| format!("{name:?}")), 20);
        Error::new(ErrorKind::Field, format!("there is no field {name:?}. The fields are {names}."))
    }

    /// The names of the fields.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.iter().map(|field| field.name.as_str())
    }
}

impl Deref for Schema {
    type Target = [Field];

    fn deref(&self) -> &[Field] {
        &self.0
    }
}

/// What an image is decoded to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Color {
    /// `uint8` (height, width, 3).
    #[default]
    Rgb,
    /// `uint8` (height, width).
    Gray,
    /// The stored channels and depth.
    Keep,
    /// The stored indices, (height, width).
    Mask,
}

impl Color {
    /// The name that `color=` takes.
    pub fn name(self) -> &'static str {
        ["rgb", "gray", "keep", "mask"][self as usize]
    }
}

impl std::str::FromStr for Color {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "rgb" => Ok(Self::Rgb),
            "gray" => Ok(Self::Gray),
            "keep" => Ok(Self::Keep),
            "mask" => Ok(Self::Mask),
            _ => Err(Error::usage(format!("color={name:?} is unknown. Use \"rgb\", \"gray\", \"keep\" or \"mask\"."))),
        }
    }
}
