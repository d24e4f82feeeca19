//! Choosing, renaming and adding fields.

use std::sync::Arc;

use forebay_core::{Array, Context, DType, Field, Fingerprint, Output, Result, Schema, Selected, Source};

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
        let schema = Schema::new([self.schema()?, &[Field::array(name, DType::I64, &[])][..]].concat())?;
        Ok(self.with(Indexed { source: self.source.clone(), schema }))
    }
}

struct Indexed {
    source: Arc<dyn Source>,
    schema: Schema,
}

impl Source for Indexed {
    fn count(&self) -> u64 {
        self.source.count()
    }

    fn schema(&self) -> Result<&Schema> {
        Ok(&self.schema)
    }

    fn read(&self, index: u64, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        self.source.read(index, out, cx)?;
        let field = self.schema.len() - 1;
        if out.wants(field) { out.scalar(field, DType::I64, &index.to_ne_bytes(), cx) } else { Ok(()) }
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) -> Result<()> {
        fingerprint.step(("index", &self.schema[self.schema.len() - 1].name));
        self.source.fingerprint(fingerprint)
    }

    fn below(&self, index: u64) -> Option<(&dyn Source, u64)> {
        Some((&*self.source, index))
    }

    fn column(&self, field: usize, cx: &mut Context) -> Result<Option<Array>> {
        if field + 1 < self.schema.len() { self.source.column(field, cx) } else { Ok(None) }
    }
}
