//! Choosing, renaming and adding fields.

use std::path::PathBuf;
use std::sync::Arc;

use forebay_core::{Array, Context, DType, Error, Field, Output, Result, Schema, Source, Value};

use super::Dataset;

impl Dataset {
    /// Only the fields `names`, in that order. The others are not read.
    pub fn select(&self, names: &[impl AsRef<str>]) -> Result<Self> {
        self.renamed(names.iter().map(|name| (name.as_ref(), name.as_ref())))
    }

    /// Only some fields, given as (new name, present name).
    pub(super) fn renamed<'a>(&self, names: impl Iterator<Item = (&'a str, &'a str)>) -> Result<Self> {
        let present = self.schema()?;
        let (mut fields, mut places) = (Vec::new(), vec![None; present.len()]);
        for (new, name) in names {
            let position = present.position(name)?;
            if places[position].replace(fields.len()).is_some() {
                return Err(Error::usage(format!("the field {name:?} is asked for twice. Name it once.")));
            }
            let mut field = present[position].clone();
            new.clone_into(&mut field.name);
            fields.push(field);
        }
        if fields.is_empty() {
            return Err(Error::usage("no field is left. Name at least one."));
        }
        if *fields == **present && places.is_sorted() {
            return Ok(self.clone());
        }
        Ok(self.with(Selected { source: self.source.clone(), places, schema: Schema::new(fields)? }))
    }

    /// Adds each sample's index in this dataset as the `int64` field `name`.
    pub fn with_index(&self, name: &str) -> Result<Self> {
        let schema = Schema::new([self.schema()?, &[Field::array(name, DType::I64, &[])][..]].concat())?;
        Ok(self.with(Indexed { source: self.source.clone(), schema }))
    }
}

struct Selected {
    source: Arc<dyn Source>,
    /// For each field of the source, its place here.
    places: Vec<Option<usize>>,
    schema: Schema,
}

struct Renumbered<'a> {
    out: &'a mut dyn Output,
    places: &'a [Option<usize>],
}

impl Output for Renumbered<'_> {
    fn wants(&self, field: usize) -> bool {
        self.places[field].is_some_and(|place| self.out.wants(place))
    }

    fn slot(&mut self, field: usize, dtype: DType, shape: &[usize]) -> Result<Option<&mut [u8]>> {
        self.places[field].map_or(Ok(None), |place| self.out.slot(place, dtype, shape))
    }

    fn put(&mut self, field: usize, value: Value, cx: &mut Context) -> Result<()> {
        self.places[field].map_or(Ok(()), |place| self.out.put(place, value, cx))
    }
}

impl Source for Selected {
    fn count(&self) -> u64 {
        self.source.count()
    }

    fn schema(&self) -> Result<&Schema> {
        Ok(&self.schema)
    }

    fn read(&self, index: u64, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        self.source.read(index, &mut Renumbered { out, places: &self.places }, cx)
    }

    fn expect(&self, index: u64, cx: &mut Context) {
        self.source.expect(index, cx);
    }

    fn origin(&self, index: u64) -> Option<PathBuf> {
        self.source.origin(index)
    }

    fn column(&self, field: usize, cx: &mut Context) -> Result<Option<Array>> {
        self.places
            .iter()
            .position(|&place| place == Some(field))
            .map_or(Ok(None), |field| self.source.column(field, cx))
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

    fn expect(&self, index: u64, cx: &mut Context) {
        self.source.expect(index, cx);
    }

    fn origin(&self, index: u64) -> Option<PathBuf> {
        self.source.origin(index)
    }

    fn column(&self, field: usize, cx: &mut Context) -> Result<Option<Array>> {
        if field + 1 < self.schema.len() { self.source.column(field, cx) } else { Ok(None) }
    }
}
