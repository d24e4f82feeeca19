//! Formats that store field by field. Each says how one row of a field is reached; a table makes samples of them.

mod by_name;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

pub use by_name::open_arrays;
use forebay_core::storage::{Ahead, StoredFile, Wanted};
use forebay_core::{
    Array, Block, CompressedSize, Context, Error, Field, Fingerprint, Output, Result, Schema, Source, Value, listed,
    show_shape,
};

use crate::parts::manifest::Manifest;
use crate::parts::opened::Opened;
use crate::parts::options::ReadOptions;

/// The rows of one field.
pub trait Series: Send + Sync {
    /// Hands `out` the value in `row`.
    fn deliver(&self, row: u64, field: usize, out: &mut dyn Output, cx: &mut Context) -> Result<()>;

    /// As [`Source::byte_ranges`].
    fn byte_ranges<'a>(&'a self, row: u64, ahead: &mut Ahead<'a>);

    /// As [`Source::read_run`].
    fn deliver_run(&self, _rows: Range<u64>, _out: &mut dyn Output, _cx: &mut Context) -> Result<u64> {
        Ok(0)
    }

    /// The block that `row` lies in, unless rows are uncompressed and in order.
    fn block(&self, _row: u64) -> Result<Option<Block>> {
        Ok(None)
    }

    /// All rows as one view, if that is how they are stored.
    fn whole(&self, _cx: &mut Context) -> Result<Option<Array>> {
        Ok(None)
    }

    /// Tells `fingerprint` of rows that lie in no file.
    fn fingerprint(&self, _survey: &mut Fingerprint) -> Result<()> {
        Ok(())
    }
}

/// A field of a table.
pub struct Stored {
    pub field: Field,
    /// `None` for a lone value.
    pub rows: Option<u64>,
    /// About how many bytes a row takes.
    pub row_bytes: u64,
    pub compressed: CompressedSize,
    pub series: Box<dyn Series>,
}

struct Table {
    file: Option<Arc<StoredFile>>,
    series: Vec<Box<dyn Series>>,
    rows: u64,
    /// The field with the most bytes, its bytes a row, and those of all fields.
    heaviest: (usize, u64, u64),
    schema: Schema,
}

/// The error for a file of which `fields=` leaves nothing.
pub fn nothing_left(left_out: &[String], options: &ReadOptions) -> Error {
    match options.fields.iter().flatten().next() {
        Some((_, name)) => Schema::no_such_field(name, left_out.iter().map(String::as_str)),
        None => Error::format("the file holds no array. Check how it was written."),
    }
}

/// Opens `columns`, of which there is at least one, as samples.
pub fn open(file: Option<Arc<StoredFile>>, columns: Vec<Stored>, access: &'static str) -> Result<Opened> {
    let rows = rows(&columns, file.is_some())?;
    let compressed =
        columns.iter().map(|column| column.compressed).fold(CompressedSize::default(), CompressedSize::beside);
    let weights = || columns.iter().map(|column| column.row_bytes);
    let (place, most) = weights().enumerate().rev().max_by_key(|(_, bytes)| *bytes).unwrap_or_default();
    let heaviest = (place, most.max(1), weights().fold(0, u64::saturating_add).max(1));
    let (fields, series) = columns.into_iter().map(|column| (column.field, column.series)).unzip();
    let table = Table { file, series, rows, heaviest, schema: Schema::new(fields)? };
    Ok(Opened { compressed, ..Opened::new(Arc::new(table), access) })
}

/// The number of rows, on which all columns must agree.
fn rows(columns: &[Stored], of_file: bool) -> Result<u64> {
    let mut by_length = BTreeMap::<Option<u64>, Vec<&Stored>>::new();
    columns.iter().for_each(|column| by_length.entry(column.rows).or_default().push(column));
    if let [&Some(rows)] = by_length.keys().collect::<Vec<_>>()[..] {
        return if rows < 1 << 62 { Ok(rows) } else { Err(Error::damaged("there are impossibly many rows")) };
    }
    let shape = |column: &Stored| {
        let axes = column.field.shape.iter().map_while(|&axis| Some(axis? as u64));
        format!("{} {}", column.field.name, show_shape(column.rows.into_iter().chain(axes)))
    };
    let shapes = listed(columns.iter().map(shape), 20);
    let bytes = |column: &&Stored| u128::from(column.rows.unwrap_or(0)) * u128::from(column.row_bytes);
    let with_rows = by_length.iter().filter(|(rows, _)| rows.is_some());
    let Some((_, most)) = with_rows.max_by_key(|(_, columns)| columns.iter().map(bytes).sum::<u128>()) else {
        return Err(Error::format(format!("no array has a first axis to take rows from: {shapes}. Add one.")));
    };
    let fields = listed(most.iter().map(|column| format!("{:?}", column.field.name)), 20);
    let example = if of_file { format!("as with fields=[{fields}]") } else { format!("such as {fields}") };
    Err(Error::shape(format!("the arrays differ in length: {shapes}. Keep some that agree, {example}.")))
}

impl Source for Table {
    fn count(&self) -> u64 {
        self.rows
    }

    fn schema(&self) -> Result<&Schema> {
        Ok(&self.schema)
    }

    fn read(&self, row: u64, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        for (field, series) in self.series.iter().enumerate() {
            if out.wants(field) {
                let place = |error: Error| error.at(format_args!("row {row} of {:?}", self.schema[field].name));
                series.deliver(row, field, out, cx).map_err(place)?;
            }
        }
        Ok(())
    }

    fn read_run(&self, rows: Range<u64>, field: usize, out: &mut dyn Output, cx: &mut Context) -> Result<u64> {
        self.series[field].deliver_run(rows, out, cx)
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) -> Result<()> {
        match &self.file {
            Some(file) => file.fingerprint(fingerprint),
            None => self.series.iter().try_for_each(|series| series.fingerprint(fingerprint))?,
        }
        fingerprint.step(self.schema.names().collect::<Vec<_>>());
        Ok(())
    }

    fn byte_ranges<'a>(&'a self, row: u64, wanted: Wanted, ahead: &mut Ahead<'a>) {
        let (heaviest, count) = (self.heaviest.0, self.series.len());
        let fields = if count <= 4 || ahead.wants_all() { 0..count } else { heaviest..heaviest + 1 };
        fields.filter(|&field| wanted.has(field)).for_each(|field| self.series[field].byte_ranges(row, ahead));
    }

    fn origin(&self, _row: u64) -> Option<PathBuf> {
        Some(self.file.as_ref()?.path().to_path_buf())
    }

    fn block(&self, row: u64) -> Result<Block> {
        let (place, own, all) = self.heaviest;
        let with_the_rest = |block: Block| Block { bytes: block.bytes.saturating_mul(all) / own, ..block };
        Ok(self.series[place].block(row)?.map_or(Block::plain(row, all), with_the_rest))
    }

    fn column(&self, field: usize, cx: &mut Context) -> Result<Option<Array>> {
        self.series[field].whole(cx)
    }
}

/// Rows of which some stand for a missing value.
struct Flagged {
    values: Box<dyn Series>,
    flags: Box<dyn Series>,
}

/// Takes one flag.
struct Flag([u8; 1]);

impl Output for Flag {
    fn wants(&self, _: usize) -> bool {
        true
    }

    fn put(&mut self, _: usize, value: Value, _: &mut Context) -> Result<()> {
        let flag = value.as_array().and_then(|array| array.bytes().try_into().ok());
        self.0 = flag.ok_or_else(|| Error::damaged("the flags for missing values are not flags"))?;
        Ok(())
    }
}

impl Series for Flagged {
    fn deliver(&self, row: u64, field: usize, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        let mut flag = Flag([0]);
        self.flags.deliver(row, 0, &mut flag, cx)?;
        if flag.0 == [0] { self.values.deliver(row, field, out, cx) } else { out.put(field, Value::Missing, cx) }
    }

    fn byte_ranges<'a>(&'a self, row: u64, ahead: &mut Ahead<'a>) {
        self.values.byte_ranges(row, ahead);
    }

    fn block(&self, row: u64) -> Result<Option<Block>> {
        self.values.block(row)
    }
}

/// Joins each field that Forebay wrote with missing values to its flags.
pub fn join_flags(columns: &mut Vec<Stored>, manifest: &Manifest) -> Result<()> {
    for entry in manifest.fields.iter().filter(|entry| entry.missing) {
        let mut take = |name: &str| Some(columns.remove(columns.iter().position(|column| column.field.name == name)?));
        match (take(&entry.stored), take(&entry.flags_name())) {
            (Some(values), Some(flags)) if values.rows == flags.rows => {
                columns.push(Stored {
                    series: Box::new(Flagged { values: values.series, flags: flags.series }),
                    ..values
                });
            }
            (None, _) => {}
            _ => return Err(Error::damaged(format_args!("{:?} is missing", entry.flags_name()))),
        }
    }
    Ok(())
}
