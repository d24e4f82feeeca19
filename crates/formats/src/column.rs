//! Fields that are held in memory beside a source, such as labels.

use std::path::PathBuf;
use std::sync::Arc;

use forebay_core::storage::{Names, Region};
use forebay_core::{Array, Context, DType, Field, Kind, Output, Result, Schema, Source, Value};

enum Cells {
    Numbers { dtype: DType, shape: Vec<usize>, bytes: Region, row: u64 },
    Strings(Names),
}

/// One value for each sample, in flat memory.
pub struct Column {
    pub field: Field,
    cells: Cells,
    /// Empty where nothing is missing.
    missing: Vec<bool>,
}

fn missing<T>(cells: &[Option<T>]) -> Vec<bool> {
    if cells.iter().all(Option::is_some) { Vec::new() } else { cells.iter().map(Option::is_none).collect() }
}

impl Column {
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
        let numbers = Cells::Numbers { dtype, shape: shape.to_vec(), bytes: Region::passing(bytes), row: row as u64 };
        Self { field: Field::array(name, dtype, shape), cells: numbers, missing: missing(cells) }
    }

    /// `int64` scalars.
    pub fn integers(name: &str, cells: impl IntoIterator<Item = Option<i64>>) -> Self {
        let cells: Vec<_> = cells.into_iter().map(|cell| cell.map(i64::to_ne_bytes)).collect();
        Self::numbers(name, DType::I64, &[], &cells)
    }

    /// Text or JSON.
    pub fn strings<S: AsRef<str>>(name: &str, kind: Kind, cells: &[Option<S>]) -> Self {
        let strings = cells.iter().map(|cell| cell.as_ref().map_or("", S::as_ref).as_bytes()).collect();
        Self { field: Field::new(name, kind), cells: Cells::Strings(strings), missing: missing(cells) }
    }

    fn deliver(&self, index: u64, field: usize, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        if self.missing.get(index as usize) == Some(&true) {
            return out.put(field, Value::Missing, cx);
        }
        match &self.cells {
            Cells::Numbers { dtype, shape, bytes, row } => out.stored(field, (*dtype, shape), (bytes, index * row), cx),
            Cells::Strings(strings) => {
                let text = String::from_utf8_lossy(strings.get(index as usize)).into_owned();
                out.put(field, if self.field.kind == Kind::Json { Value::Json(text) } else { Value::Text(text) }, cx)
            }
        }
    }
}

/// A source with columns after its own fields.
pub struct WithColumns {
    source: Arc<dyn Source>,
    columns: Vec<Column>,
    /// If the columns have a value for each run of samples and not for each sample: where the runs start.
    runs: Option<Vec<u64>>,
    schema: Schema,
}

impl WithColumns {
    pub fn join(source: Arc<dyn Source>, columns: Vec<Column>, runs: Option<Vec<u64>>) -> Result<Arc<dyn Source>> {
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
        let index =
            self.runs.as_ref().map_or(index, |starts| starts.partition_point(|&start| start <= index) as u64 - 1);
        for (field, column) in (self.first_column()..).zip(&self.columns) {
            if out.wants(field) {
                column.deliver(index, field, out, cx)?;
            }
        }
        Ok(())
    }

    fn expect(&self, index: u64, cx: &mut Context) {
        self.source.expect(index, cx);
    }

    fn origin(&self, index: u64) -> Option<PathBuf> {
        self.source.origin(index)
    }

    fn column(&self, field: usize, cx: &mut Context) -> Result<Option<Array>> {
        if field < self.first_column() { self.source.column(field, cx) } else { Ok(None) }
    }
}
