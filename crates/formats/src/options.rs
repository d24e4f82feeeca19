//! What a user can say about how to open a source.

use std::path::PathBuf;

use forebay_core::storage::Mode;
use forebay_core::{Color, DType, Error, Result, Schema};

use crate::Format;

/// A setting for every field that it fits, or for some by name.
#[derive(Clone, Debug, Default)]
pub enum PerField<T> {
    /// Not given.
    #[default]
    Unset,
    /// For every field that it fits.
    All(T),
    /// By the field's stored name, or by its new one.
    Named(Vec<(String, T)>),
}

impl<T> PerField<T> {
    /// Whether it names no field.
    pub fn is_for_all(&self) -> bool {
        !matches!(self, Self::Named(_))
    }
}

/// Where labels come from, besides folder names.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Labels {
    /// From a label file beside the samples, if there is one.
    #[default]
    Find,
    /// From this CSV, TSV, JSON or JSON Lines file.
    File(PathBuf),
    /// From no file.
    Ignore,
}

/// How classes are numbered.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Classes {
    /// By their sorted names.
    #[default]
    Sorted,
    /// By their place in this list.
    Fixed(Vec<String>),
    /// Folder names are not classes.
    Ignore,
}

/// The order of the three planes of a raw Caffe `Datum`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Planes {
    /// Blue first, as OpenCV has them. They are reordered.
    Bgr,
    /// Red first, or no colours at all. They stay as they are.
    Rgb,
}

impl std::str::FromStr for Planes {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match &*name.to_lowercase() {
            "bgr" => Ok(Self::Bgr),
            "rgb" => Ok(Self::Rgb),
            _ => Err(Error::usage(format!("planes={name:?} is unknown. Use \"bgr\" or \"rgb\"."))),
        }
    }
}

/// The options of `open`. Start from the default and set what is needed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The format, where the content leaves a doubt.
    pub format: Option<Format>,
    /// How stored bytes are reached.
    pub mode: Mode,
    /// The fields to keep, as (new name, stored name).
    pub fields: Option<Vec<(String, String)>>,
    /// A folder or group inside the source.
    pub root: Option<String>,
    /// Whether a sample is a row of a tensor file, or the whole file. By default a lone file gives rows.
    pub rows: Option<bool>,
    /// The type of headerless bytes.
    pub dtype: PerField<DType>,
    /// The shape of one headerless sample. One axis may be `None`, to be worked out from the size.
    pub shape: PerField<Vec<Option<usize>>>,
    /// Whether pictures are decoded, or left as bytes.
    pub decode: bool,
    /// Whether a JPEG that a resize shrinks a lot may be decoded at a fraction of its size, which changes values a little.
    pub scaled: bool,
    /// What pictures are decoded to.
    pub color: PerField<Color>,
    /// The order of a Caffe `Datum`'s planes, where its keys do not show it.
    pub planes: Option<Planes>,
    /// The label file.
    pub labels: Labels,
    /// The numbering of classes.
    pub classes: Classes,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            format: None,
            mode: Mode::Auto,
            fields: None,
            root: None,
            rows: None,
            dtype: PerField::Unset,
            shape: PerField::Unset,
            decode: true,
            scaled: false,
            color: PerField::Unset,
            planes: None,
            labels: Labels::Find,
            classes: Classes::Sorted,
        }
    }
}

impl Options {
    fn stored_name<'a>(&'a self, name: &'a str) -> &'a str {
        self.fields.iter().flatten().find(|(new, _)| new == name).map_or(name, |(_, stored)| stored)
    }

    /// What `setting` says of the field stored as `name`.
    pub fn setting<'a, T>(&self, setting: &'a PerField<T>, name: &str) -> Option<&'a T> {
        match setting {
            PerField::Unset => None,
            PerField::All(value) => Some(value),
            PerField::Named(values) => values.iter().find(|(key, _)| self.stored_name(key) == name).map(|(_, v)| v),
        }
    }

    /// Fails if `setting` names a field that is not in `schema`.
    pub(crate) fn check_names<T>(&self, setting: &PerField<T>, schema: &Schema) -> Result<()> {
        let PerField::Named(values) = setting else { return Ok(()) };
        values.iter().try_for_each(|(name, _)| schema.position(self.stored_name(name)).map(drop))
    }

    /// Whether the field stored as `name` is to be kept.
    pub(crate) fn keeps(&self, name: &str) -> bool {
        self.fields.as_ref().is_none_or(|fields| fields.iter().any(|(_, stored)| stored == name))
    }

    /// Those that decide which files of a tree are samples, in which order, and with which labels.
    pub(crate) fn for_plan(&self) -> String {
        format!("{:?}", (self.format, &self.root, &self.labels, &self.classes, self.rows, self.describes_bytes()))
    }

    /// Whether the user described headerless bytes.
    pub(crate) fn describes_bytes(&self) -> bool {
        !matches!((&self.dtype, &self.shape), (PerField::Unset, PerField::Unset))
    }
}
