//! Choosing, renaming and adding fields.

use std::path::PathBuf;

use forebay_core::random::Rng;
use forebay_core::{Context, DType, Field, Kind, Result, Schema, Selected, Slots, Step, Value, Values};

use super::Dataset;

impl Dataset {
    /// Only the fields `names`, in that order. The others are not read.
    pub fn select(&self, names: &[impl AsRef<str>]) -> Result<Self> {
        self.renamed(names.iter().map(|name| (name.as_ref(), name.as_ref())))
    }

    /// Only some fields, given as (new name, present name).
    pub(super) fn renamed<'a>(&self, names: impl Iterator<Item = (&'a str, &'a str)>) -> Result<Self> {
        Ok(Self { source: Selected::named(&self.source, names)?, lineage: self.lineage.clone() })
    }

    /// Adds each sample's index in this dataset as the `int64` field `name`.
    pub fn with_index(&self, name: &str) -> Result<Self> {
        self.map(Added::Index(name.to_owned()))
    }

    /// Adds each sample's file as the text field `name`: its path, or `archive::member`.
    pub fn with_path(&self, name: &str) -> Result<Self> {
        self.map(Added::Path(name.to_owned()))
    }
}

/// Adds a field that says where the sample is.
#[derive(Debug)]
pub(super) enum Added {
    Index(String),
    Path(String),
    /// The number of its dataset in a mixture.
    Source(u64),
}

impl Step for Added {
    fn targets(&self, _: &Schema) -> Result<Vec<usize>> {
        Ok(Vec::new())
    }

    fn describe(&self, fields: &mut Vec<Field>) -> Result<()> {
        fields.push(match self {
            Self::Index(name) => Field::array(name, DType::I64, &[]),
            Self::Path(name) => Field::new(name, Kind::Text),
            Self::Source(_) => Field::array("source", DType::I64, &[]),
        });
        Ok(())
    }

    fn apply_many(&self, indices: &[u64], out: &mut dyn Slots) -> Result<bool> {
        let to = if matches!(self, Self::Index(_)) { out.slots(DType::I64, &[])? } else { None };
        Ok(to
            .map(|to| to.as_chunks_mut().0.iter_mut().zip(indices).for_each(|(to, own)| *to = own.to_ne_bytes()))
            .is_some())
    }

    fn apply(
        &self,
        _: &[Field],
        Values { held, source, index }: &mut Values,
        _: &mut Rng,
        _: &mut Context,
    ) -> Result<()> {
        let text = |path: PathBuf| {
            let path = path.as_os_str().as_encoded_bytes();
            let parts = source
                .archive_len(*index)
                .and_then(|len| Some([path.get(..len)?, b"::", path.get(len + 1..)?].concat()));
            Value::Text(String::from_utf8_lossy(parts.as_deref().unwrap_or(path)).into_owned())
        };
        held.push(match self {
            Self::Index(_) => Value::scalar(DType::I64, &index.to_ne_bytes())?,
            Self::Path(_) => source.origin(*index).map_or(Value::Missing, text),
            Self::Source(number) => Value::scalar(DType::I64, &number.to_ne_bytes())?,
        });
        Ok(())
    }
}
