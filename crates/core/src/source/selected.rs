//! Some of a source's fields, in another order or under other names.

use std::ops::Range;
use std::sync::Arc;

use crate::storage::{Ahead, Wanted};
use crate::{Array, Blob, Context, DType, Error, Field, Fingerprint, Output, Result, Schema, Slots, Source, Value};

/// A view of some fields. The others are not read.
pub struct Selected {
    source: Arc<dyn Source>,
    /// For each field of the source, its place here.
    places: Vec<Option<usize>>,
    schema: Schema,
}

impl Selected {
    /// The fields `names` of `source`, given as (new name, present name).
    pub fn named<'a>(
        source: &Arc<dyn Source>,
        names: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<Arc<dyn Source>> {
        let present = source.schema()?;
        let (mut fields, mut places) = (Vec::new(), vec![None; present.len()]);
        for (new, name) in names {
            let position = present.position(name)?;
            if places[position].replace(fields.len()).is_some() {
                return Err(Error::usage(format!("the field {name:?} is asked for twice. Name it once.")));
            }
            fields.push(Field { name: new.to_owned(), ..present[position].clone() });
        }
        if fields.is_empty() {
            return Err(Error::usage("no field is left. Name at least one."));
        }
        if *fields == **present && places.is_sorted() {
            return Ok(source.clone());
        }
        Ok(Arc::new(Self { source: source.clone(), places, schema: Schema::new(fields)? }))
    }
}

/// An output that takes some of a source's fields, at other positions.
pub struct Renumbered<'a> {
    /// Where they go.
    pub out: &'a mut dyn Output,
    /// For each field of the source, its place there.
    pub places: &'a [Option<usize>],
}

impl Output for Renumbered<'_> {
    fn wants(&self, field: usize) -> bool {
        self.places[field].is_some_and(|place| self.out.wants(place))
    }

    fn wants_encoded(&self, field: usize) -> bool {
        self.places[field].is_some_and(|place| self.out.wants_encoded(place))
    }

    fn slot(&mut self, field: usize, dtype: DType, shape: &[usize]) -> Result<Option<&mut [u8]>> {
        self.places[field].map_or(Ok(None), |place| self.out.slot(place, dtype, shape))
    }

    fn part(&mut self, field: usize, len: u64) -> Option<Range<u64>> {
        self.out.part(self.places[field]?, len)
    }

    fn put(&mut self, field: usize, value: Value, cx: &mut Context) -> Result<()> {
        self.places[field].map_or(Ok(()), |place| self.out.put(place, value, cx))
    }

    fn blob(&mut self, field: usize, blob: Blob, cx: &mut Context) -> Result<()> {
        self.places[field].map_or(Ok(()), |place| self.out.blob(place, blob, cx))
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

    fn read_many(&self, indices: &[u64], field: usize, out: &mut dyn Slots, cx: &mut Context) -> Result<bool> {
        let present = self.places.iter().position(|&place| place == Some(field));
        present.map_or(Ok(false), |field| self.source.read_many(indices, field, out, cx))
    }

    fn read_run(&self, rows: Range<u64>, field: usize, out: &mut dyn Output, cx: &mut Context) -> Result<u64> {
        let present = self.places.iter().position(|&place| place == Some(field));
        present.map_or(Ok(0), |field| self.source.read_run(rows, field, out, cx))
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) -> Result<()> {
        fingerprint.step(("selected", &self.places, self.schema.names().collect::<Vec<_>>()));
        self.source.fingerprint(fingerprint)
    }

    fn below(&self, index: u64) -> Option<(&dyn Source, u64)> {
        Some((&*self.source, index))
    }

    fn byte_ranges<'a>(&'a self, index: u64, wanted: Wanted, ahead: &mut Ahead<'a>) {
        self.source.byte_ranges(index, wanted.below(&self.places), ahead);
    }

    fn column(&self, field: usize, cx: &mut Context) -> Result<Option<Array>> {
        let present = self.places.iter().position(|&place| place == Some(field));
        present.map_or(Ok(None), |field| self.source.column(field, cx))
    }
}
