//! From a dataset's values to the cells that a format stores. It is a source, so a loader's threads do the work.

use std::sync::{Arc, Mutex};

use forebay_core::fork::lock;
use forebay_core::{
    Array, Buffer, Bytes, Codec, Context, Error, Field, Fingerprint, Kind, Output, Result, Schema, Source, Stage,
    Value, pack_object,
};
use forebay_formats::write::{CellEncoding, Entry, npy_header};
use forebay_vision::Encode;

use super::plan::Plan;
use crate::Dataset;

pub struct Cells {
    source: Arc<dyn Source>,
    /// For each field: how it is stored, as a field, and what encodes its images.
    fields: Vec<(Entry, Field, Option<Encode>)>,
    /// The entries, with what has turned out otherwise. A form that differs from the one in use means starting anew.
    pub seen: Mutex<Vec<Entry>>,
    schema: Schema,
}

impl Cells {
    pub fn new(dataset: &Dataset, plan: &Plan, entries: Vec<Entry>) -> Result<Self> {
        let schema = Schema::new(entries.iter().map(|entry| Field::new(&entry.name, Kind::Bytes)).collect())?;
        let describe = |(field, entry): (usize, &Entry)| {
            (entry.clone(), entry.field(), plan.encoder(field).map(|(_, encoder)| encoder))
        };
        Ok(Self {
            source: dataset.source.clone(),
            fields: entries.iter().enumerate().map(describe).collect(),
            seen: Mutex::new(entries),
            schema,
        })
    }

    fn unlike(&self, field: usize, value: &dyn std::fmt::Debug) -> Error {
        let usual = &self.fields[field].1;
        Error::shape(format!(
            "this sample has {value:?}, where others have {usual}. Make them alike with map(), or leave the field out."
        ))
    }

    fn of_array(&self, field: usize, array: Array, cx: &mut Context) -> Result<Bytes> {
        let (entry, usual, encoder) = &self.fields[field];
        let is_alike = Some(array.dtype()) == usual.dtype && array.shape().len() == usual.shape.len();
        if !is_alike && encoder.is_none() {
            return Err(self.unlike(field, &array));
        }
        if is_alike
            && usual.shape.iter().zip(array.shape()).any(|(usual, &own)| usual.is_some_and(|usual| usual != own))
        {
            let seen = &mut lock(&self.seen)[field];
            seen.shape.iter_mut().zip(array.shape()).for_each(|(axis, &own)| *axis = axis.filter(|&len| len == own));
            if let CellEncoding::Native | CellEncoding::Raw = entry.encoding {
                seen.encoding = CellEncoding::Npy;
                return Err(self.unlike(field, &array));
            }
        }
        match (entry.encoding, encoder) {
            (_, Some(encoder)) => Buffer::copy_of(&cx.timed(Stage::Steps, |_| encoder.encode(&array))?).map(Into::into),
            (CellEncoding::Native | CellEncoding::Raw | CellEncoding::Integer, _) => Ok(array.into_bytes()),
            (CellEncoding::Npy, _) => {
                let header = npy_header(array.dtype(), array.shape());
                let mut file = Buffer::zeroed(header.len() + array.bytes().len())?;
                file[..header.len()].copy_from_slice(&header);
                file[header.len()..].copy_from_slice(array.bytes());
                Ok(file.into())
            }
            _ => Err(self.unlike(field, &array)),
        }
    }

    fn cell(&self, field: usize, value: Value, cx: &mut Context) -> Result<Value> {
        let copy = |bytes: &[u8]| Buffer::copy_of(bytes).map(Bytes::from);
        let cell = match (value.resolve(cx)?, self.fields[field].0.encoding) {
            (Value::Missing, _) => {
                lock(&self.seen)[field].missing = true;
                return Ok(Value::Missing);
            }
            (Value::Array(array), _) => self.of_array(field, array, cx),
            (Value::Bytes(bytes), CellEncoding::Image) if Codec::sniff(&bytes).is_none() => {
                Err(Error::damaged("this is no image or sound"))
            }
            (Value::Bytes(bytes), CellEncoding::Image | CellEncoding::Bytes) => Ok(bytes),
            (Value::Text(text), CellEncoding::Text) | (Value::Json(text), CellEncoding::Json) => copy(text.as_bytes()),
            (Value::Object(object), CellEncoding::Object) => copy(&pack_object(&*object)?),
            (value, _) => Err(self.unlike(field, &value)),
        };
        cell.map(Value::Bytes)
    }
}

struct Encoding<'a> {
    cells: &'a Cells,
    out: &'a mut dyn Output,
}

impl Output for Encoding<'_> {
    fn wants(&self, _: usize) -> bool {
        true
    }

    fn wants_encoded(&self, field: usize) -> bool {
        matches!(&self.cells.fields[field], (entry, _, None) if entry.encoding == CellEncoding::Image)
    }

    fn put(&mut self, field: usize, value: Value, cx: &mut Context) -> Result<()> {
        let cell = self.cells.cell(field, value, cx)?;
        self.out.put(field, cell, cx)
    }
}

impl Source for Cells {
    fn count(&self) -> u64 {
        self.source.count()
    }

    fn schema(&self) -> Result<&Schema> {
        Ok(&self.schema)
    }

    fn read(&self, index: u64, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        self.source.read(index, &mut Encoding { cells: self, out }, cx)
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) -> Result<()> {
        self.source.fingerprint(fingerprint)
    }

    fn below(&self, index: u64) -> Option<(&dyn Source, u64)> {
        Some((&*self.source, index))
    }
}
