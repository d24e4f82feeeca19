//! Tables of labels: finding one, matching its rows to samples, and turning its columns into fields.

mod cells;
mod delimited;
mod encoding;
mod fields;
mod files;
mod header;
mod json;
mod matching;
mod names;
mod people;
mod read;
mod search;
mod sheet;
mod stored;
mod table;

pub use cells::is_blank;
pub use fields::Rows;
pub use files::of_tree;
use forebay_core::{Error, Result};
pub use json::parse as parse_json;
use matching::Matched;
pub use names::{NameIndex, looks_like_file, loose};
pub use people::People;
pub use read::parse;
pub use search::is_named_so;
pub use sheet::{Sheet, no_column, told};
pub use stored::{join, of_columns, of_fields, of_rows};
pub use table::{Table, letters};

use super::{Labels, Request};
use crate::listing::Tree;
use crate::parts::column::Column;
use crate::wire::names::{natural, text_of};

/// What is put before the name of a field that a label or a table's column displaces.
const ORIGINAL: &str = "original_";

/// The fields that a table or class folders give.
#[derive(Default)]
pub struct Labelled {
    pub columns: Vec<Column>,
    pub classes: Option<Vec<String>>,
}

impl Labelled {
    pub fn has_label(&self) -> bool {
        self.columns.iter().any(|column| column.field.name == "label")
    }
}

/// The samples to be labelled.
#[derive(Default)]
struct Samples<'a> {
    count: usize,
    /// Their files. Rows of one file have none.
    files: Option<(&'a dyn Tree, &'a [usize])>,
    names: NameIndex,
    /// What rows are called in a field of their own.
    keys: Option<Vec<String>>,
    has_other_order: bool,
}

impl<'a> Samples<'a> {
    fn of(tree: &'a dyn Tree, files: &'a [usize]) -> Self {
        Self { count: files.len(), files: Some((tree, files)), names: NameIndex::of(tree, files), ..Self::default() }
    }

    /// The samples in the order that a file without names lists them in.
    fn by_line(&self) -> Vec<usize> {
        let mut order: Vec<_> = (0..self.count).collect();
        if let Some((tree, files)) = self.files.filter(|(tree, _)| !tree.is_listed()) {
            let key = |sample: usize| (tree.shard(files[sample]), tree.name(files[sample]));
            order.sort_by(|&a, &b| key(a).0.cmp(&key(b).0).then_with(|| natural(key(a).1, key(b).1)));
        }
        order
    }

    fn describe(&self, sample: usize) -> String {
        self.files.map_or_else(|| format!("row {sample}"), |(tree, files)| text_of(tree.name(files[sample])))
    }
}

/// Adds to `error` the way to open the samples without the table that was found.
fn or_without(error: Error) -> Error {
    let is_choice = error.message().contains('\n');
    let error = if is_choice { error } else { error.advise("Or pass labels=False:") };
    error.advise("\n  fb.open(source, labels=False)  # without a table")
}

/// How the rows were matched, in words.
fn how(sheet: &Sheet, matched: &Matched) -> String {
    let by = sheet.names.map_or("line".to_owned(), |column| format!("the column {:?}", sheet.table.name(column)));
    let unused = matched.unused(sheet).map_or(String::new(), |unused| format!("; left out: {unused}"));
    format!("{} rows, matched by {by}{unused}", sheet.table.rows.len() - matched.spare.len())
}

/// The table in `bytes`, if a row near its top has a title that passes `test`. That row is its header.
pub fn headed(bytes: &[u8], test: impl Fn(&str) -> bool) -> Result<Option<Table>> {
    let mut table = parse(bytes, &NameIndex::default())?;
    table.find_header_with(&test);
    Ok((0..table.width()).any(|column| test(table.title(column))).then_some(table))
}

/// A field with these values, typed as a column of a table is.
pub fn column(name: &str, values: &[serde_json::Value]) -> Column {
    let table = json::table(None, values.iter().map(|value| [value]));
    cells::Cells { table: &table, rows: &table.rows, column: 0 }.batchable_field(name)
}

/// Whether a StyleGAN `dataset.json` says that there are no labels. The folders beside it are then only buckets.
pub fn says_unlabelled(tree: &dyn Tree, wrapper: &[u8], request: &Request) -> bool {
    let is_note =
        |&file: &usize| tree.name(file).strip_suffix(b"dataset.json").is_some_and(|at| wrapper.starts_with(at));
    let note = |file| serde_json::from_slice::<serde_json::Value>(&tree.peek(file).ok()?.head(1 << 16).ok()?).ok();
    request.labels == Labels::Find
        && (0..tree.count())
            .filter(is_note)
            .filter_map(note)
            .any(|note| note.get("labels").is_some_and(|labels| labels.is_null()))
}
