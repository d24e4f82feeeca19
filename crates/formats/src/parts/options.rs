//! What a format is told about how to read its files.

use forebay_core::storage::Mode;
use forebay_core::{DType, Error, Result, Schema};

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

/// What a sample of a file of arrays is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// A row of each array.
    Row,
    /// The whole file.
    File,
    /// Each array or group at the top.
    Name,
}

/// As the options of the same names.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    pub mode: Mode,
    /// As (new name, stored name).
    pub fields: Option<Vec<(String, String)>>,
    pub root: Option<String>,
    pub unit: Option<Unit>,
    pub dtype: PerField<DType>,
    pub shape: PerField<Vec<Option<usize>>>,
    pub keeps_encoded: bool,
    pub planes: Option<Planes>,
}

impl ReadOptions {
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
    pub fn check_names<T>(&self, setting: &PerField<T>, schema: &Schema) -> Result<()> {
        let PerField::Named(values) = setting else { return Ok(()) };
        values.iter().try_for_each(|(name, _)| schema.position(self.stored_name(name)).map(drop))
    }

    /// Whether the field stored as `name` is to be kept.
    pub fn keeps(&self, name: &str) -> bool {
        self.fields.as_ref().is_none_or(|fields| fields.iter().any(|(_, stored)| stored == name))
    }

    /// Whether the user described headerless bytes.
    pub fn describes_bytes(&self) -> bool {
        !matches!((&self.dtype, &self.shape), (PerField::Unset, PerField::Unset))
    }
}
