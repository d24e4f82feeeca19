//! Fields that are held in memory beside a source, such as labels.

use std::sync::Arc;

use forebay_core::storage::Region;
use forebay_core::{Array, Context, DType, Field, Fingerprint, Kind, Output, Result, Schema, Source, Spans, Value};

use crate::kept;
use crate::manifest::{CellEncoding, Entry};

/// One value for each sample, in flat memory.
pub struct Column {
    pub field: Field,
    shape: Vec<usize>,
    bytes: Region,
    /// For strings, where each starts, and then where the last ends.
    bounds: Region,
    /// A flag for each value; empty where none is missing.
    missing: Region,
}

impl Column {
    fn new<T>(field: Field, bytes: Vec<u8>, bounds: Vec<u8>, cells: &[Option<T>]) -> Self {
        let flags = cells.iter().map(|cell| u8::from(cell.is_none()));
        let missing = if cells.iter().all(Option::is_some) { Vec::new() } else { flags.collect() };
        Self::of(field, [bytes, bounds, missing].map(Region::passing))
    }

    fn of(field: Field, [bytes, bounds, missing]: [Region; 3]) -> Self {
        Self { shape: field.fixed_shape().unwrap_or_default(), field, bytes, bounds, missing }
    }

    /// Arrays of `dtype` and `shape`, each given by its bytes.
    pub fn numbers<B: AsRef<[u8]>>(name: &str, dtype: DType, shape: &[usize], cells: &[Option<B>]) -> Self {
        let row = dtype.size() * shape.iter().product::<usize>();
        let mut bytes = Vec::with_capacity(row * cells.len());
        for cell in cells {
            match cell {
                Some(cell) => bytes.extend_from_slice(cell.as_ref()),
                None => bytes.resize(bytes.len() + row, 0),
            }
        }
        Self::new(Field::array(name, dtype, shape), bytes, Vec::new(), cells)
    }

    /// `int64` scalars.
    pub fn integers(name: &str, cells: impl IntoIterator<Item = Option<i64>>) -> Self {
        let cells: Vec<_> = cells.into_iter().map(|cell| cell.map(i64::to_ne_bytes)).collect();
        Self::numbers(name, DType::I64, &[], &cells)
    }

    /// `float64` scalars.
    pub fn floats(name: &str, cells: &[Option<f64>]) -> Self {
        Self::numbers(name, DType::F64, &[], &cells.iter().map(|cell| cell.map(f64::to_ne_bytes)).collect::<Vec<_>>())
    }

    /// `bool` scalars.
    pub fn flags(name: &str, cells: impl IntoIterator<Item = Option<bool>>) -> Self {
        let cells: Vec<_> = cells.into_iter().map(|cell| cell.map(|flag| [u8::from(flag)])).collect();
        Self::numbers(name, DType::Bool, &[], &cells)
    }

    /// Text or JSON.
    pub fn strings<S: AsRef<str>>(name: &str, kind: Kind, cells: &[Option<S>]) -> Self {
        let (mut bytes, mut bounds) = (Vec::new(), vec![0]);
        for cell in cells {
            bytes.extend_from_slice(cell.as_ref().map_or("", S::as_ref).as_bytes());
            bounds.push(bytes.len() as u64);
        }
        Self::new(Field::new(name, kind), bytes, kept::to_words(bounds), cells)
    }

    fn parts(&self) -> [&[u8]; 3] {
        [&self.bytes, &self.bounds, &self.missing].map(|region| region.resident().unwrap_or_default())
    }

    /// It, for a kept index.
    pub fn to_sections(&self) -> [Vec<u8>; 4] {
        let [bytes, bounds, missing] = self.parts().map(<[u8]>::to_vec);
        [kept::to_json(&Entry::new(&self.field, CellEncoding::Native)), bytes, bounds, missing]
    }

    /// The columns whose sections these are.
    pub fn from_sections(sections: &[Region]) -> Result<Vec<Self>> {
        let column =
            |[field, parts @ ..]: &[Region; 4]| Ok(Self::of(kept::from_json::<Entry>(field)?.field(), parts.clone()));
        sections.as_chunks().0.iter().map(column).collect()
    }

    fn deliver(&self, index: u64, field: usize, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        if self.missing.size() > 0 && self.missing.get(index, 1)?[0] != 0 {
            return out.put(field, Value::Missing, cx);
        }
        if let Some(dtype) = self.field.dtype {
            let row = (dtype.size() * self.shape.iter().product::<usize>()) as u64;
            return out.stored(field, (dtype, &self.shape), (&self.bytes, index * row), cx);
        }
        let [start, end] = kept::words(&self.bounds, index as usize);
        let text = String::from_utf8_lossy(&self.bytes.get(start, end - start)?).into_owned();
        out.put(field, if self.field.kind == Kind::Json { Value::Json(text) } else { Value::Text(text) }, cx)
    }
}

/// A source with columns after its own fields.
pub struct WithColumns {
    source: Arc<dyn Source>,
    columns: Vec<Column>,
    /// The runs of samples that the columns have a value for, unless they have one for each sample.
    runs: Option<Spans>,
    schema: Schema,
}

impl WithColumns {
    pub fn join(source: Arc<dyn Source>, columns: Vec<Column>, runs: Option<Spans>) -> Result<Arc<dyn Source>> {
        if columns.is_empty() {
            return Ok(source);
        }
        let fields = source.schema()?.iter().chain(columns.iter().map(|column| &column.field)).cloned().collect();
        Ok(Arc::new(Self { schema: Schema::new(fields)?, source, columns, runs }))
    }

    fn first_column(&self) -> usize {
        self.schema.len() - self.columns.len()
    }
}

impl Source for WithColumns {
    fn count(&self) -> u64 {
        self.source.count()
    }

    fn schema(&self) -> Result<&Schema> {
        Ok(&self.schema)
    }

    fn read(&self, index: u64, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        self.source.read(index, out, cx)?;
        let index = self.runs.as_ref().map_or(index, |runs| runs.locate(index).0 as u64);
        for (field, column) in (self.first_column()..).zip(&self.columns) {
            if out.wants(field) {
                column.deliver(index, field, out, cx)?;
            }
        }
        Ok(())
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) -> Result<()> {
        self.columns.iter().for_each(|column| fingerprint.content((column.field.to_string(), column.parts())));
        self.source.fingerprint(fingerprint)
    }

    fn below(&self, index: u64) -> Option<(&dyn Source, u64)> {
        Some((&*self.source, index))
    }

    fn column(&self, field: usize, cx: &mut Context) -> Result<Option<Array>> {
        if field < self.first_column() { self.source.column(field, cx) } else { Ok(None) }
    }
}
