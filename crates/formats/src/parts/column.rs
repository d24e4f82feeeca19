//! Fields that are held in memory beside a source, such as labels.

use crate::parts::table::{Series, Stored};
use crate::wire::u64s;
use std::ops::Range;
use std::sync::Arc;

use forebay_core::storage::{Ahead, Region};
use forebay_core::{
    Array, Context, DType, Field, Fingerprint, Kind, Output, Result, Schema, Slots, Source, Spans, Value, gather,
};

use crate::parts::index_cache;
use crate::parts::manifest::{CellEncoding, Entry};

/// One value for each sample, in flat memory.
pub struct Column {
    pub field: Field,
    shape: Vec<usize>,
    bytes: Region,
    /// For strings and sets, where each starts, and then where the last ends.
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
        Self::new(Field::new(name, kind), bytes, u64s::pack(bounds), cells)
    }

    /// For each set of numbers below `classes`, a `float32` vector with ones there.
    pub fn multi_hot(name: &str, classes: usize, cells: &[Vec<u32>]) -> Self {
        let ends = cells.iter().scan(0, |end, cell| {
            *end += 4 * cell.len() as u64;
            Some(*end)
        });
        let bytes = cells.iter().flatten().flat_map(|class| class.to_ne_bytes()).collect();
        Self::new::<()>(Field::array(name, DType::F32, &[classes]), bytes, u64s::pack([0].into_iter().chain(ends)), &[])
    }

    /// Keeps only the values of `rows`.
    pub fn pick(&mut self, rows: &[usize]) {
        let [bytes, bounds, missing] = self.parts();
        let width = self.field.dtype.map_or(0, DType::size) * self.shape.iter().product::<usize>();
        let range = |row: usize| {
            if bounds.is_empty() {
                [row * width, (row + 1) * width]
            } else {
                u64s::at(&self.bounds, row).map(|at| at as usize)
            }
        };
        let cells = rows.iter().map(|&row| range(row)).map(|[start, end]| &bytes[start..end]);
        let ends = cells.clone().scan(0, |end, cell| {
            *end += cell.len() as u64;
            Some(*end)
        });
        let bounds = if bounds.is_empty() { Vec::new() } else { u64s::pack([0].into_iter().chain(ends)) };
        let parts = [
            cells.flatten().copied().collect(),
            bounds,
            rows.iter().filter_map(|&row| missing.get(row).copied()).collect(),
        ];
        *self = Self::of(self.field.clone(), parts.map(Region::passing));
    }

    /// It as a field of a table.
    pub fn into_stored(self, rows: u64) -> Stored {
        Stored {
            field: self.field.clone(),
            rows: Some(rows),
            row_bytes: 0,
            compressed: Default::default(),
            series: Box::new(self),
        }
    }

    fn parts(&self) -> [&[u8]; 3] {
        [&self.bytes, &self.bounds, &self.missing].map(|region| region.resident().unwrap_or_default())
    }

    /// It, for a kept index.
    pub fn to_sections(&self) -> [Vec<u8>; 4] {
        let [bytes, bounds, missing] = self.parts().map(<[u8]>::to_vec);
        [index_cache::to_json(&Entry::new(&self.field, CellEncoding::Native)), bytes, bounds, missing]
    }

    /// The columns whose sections these are.
    pub fn from_sections(sections: &[Region]) -> Result<Vec<Self>> {
        let column = |[field, parts @ ..]: &[Region; 4]| {
            Ok(Self::of(index_cache::from_json::<Entry>(field)?.field(), parts.clone()))
        };
        sections.as_chunks().0.iter().map(column).collect()
    }
}

impl Series for Column {
    fn byte_ranges<'a>(&'a self, _row: u64, _ahead: &mut Ahead<'a>) {}

    fn fingerprint(&self, fingerprint: &mut Fingerprint) -> Result<()> {
        fingerprint.content((self.field.to_string(), self.parts()));
        Ok(())
    }

    fn deliver(&self, index: u64, field: usize, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        if self.missing.size() > 0 && self.missing.get(index, 1)?[0] != 0 {
            return out.put(field, Value::Missing, cx);
        }
        if let Some(dtype) = self.field.dtype.filter(|_| self.bounds.size() == 0) {
            let row = (dtype.size() * self.shape.iter().product::<usize>()) as u64;
            return out.stored(field, (dtype, &self.shape), (&self.bytes, index * row), cx);
        }
        let [start, end] = u64s::at(&self.bounds, index as usize);
        let cell = self.bytes.get(start, end - start)?;
        if let Some(dtype) = self.field.dtype {
            return out.fill(field, (dtype, &self.shape), cx, |to, _| {
                to.fill(0);
                let (to, classes) = (to.as_chunks_mut().0, cell.as_chunks().0);
                classes.iter().for_each(|&class| to[u32::from_ne_bytes(class) as usize] = 1f32.to_ne_bytes());
                Ok(())
            });
        }
        let text = String::from_utf8_lossy(&cell).into_owned();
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

    fn read_many(&self, indices: &[u64], field: usize, out: &mut dyn Slots, cx: &mut Context) -> Result<bool> {
        let Some(column) = field.checked_sub(self.first_column()).map(|own| &self.columns[own]) else {
            return self.source.read_many(indices, field, out, cx);
        };
        match (column.field.dtype, column.parts()) {
            (Some(dtype), [bytes, [], []]) if self.runs.is_none() => {
                gather(bytes, (dtype, &column.shape), indices, out)
            }
            _ => Ok(false),
        }
    }

    fn read_run(&self, rows: Range<u64>, field: usize, out: &mut dyn Output, cx: &mut Context) -> Result<u64> {
        if field < self.first_column() { self.source.read_run(rows, field, out, cx) } else { Ok(0) }
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) -> Result<()> {
        self.columns.iter().try_for_each(|column| column.fingerprint(fingerprint))?;
        self.source.fingerprint(fingerprint)
    }

    fn below(&self, index: u64) -> Option<(&dyn Source, u64)> {
        Some((&*self.source, index))
    }

    fn column(&self, field: usize, cx: &mut Context) -> Result<Option<Array>> {
        if field < self.first_column() { self.source.column(field, cx) } else { Ok(None) }
    }
}
