//! Rows of cells, in flat memory.

use std::collections::HashSet;

use forebay_core::{Error, Result};

use super::names::looks_like_file;

/// How a cell was written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Written {
    /// Without a type, or as a number, a truth value or nothing.
    Plain,
    /// As a string of JSON.
    Quoted,
    /// As a list or an object of JSON, whose text it has.
    Nested,
}

/// A row of some table. The default has no cell.
#[derive(Clone, Copy, Default)]
pub struct Row {
    /// Its line in the file, or its place in a JSON list, from 1.
    pub line: usize,
    pub width: usize,
    first: usize,
}

/// The rows of a delimited file may still begin with a title and a header.
#[derive(Default)]
pub struct Table {
    /// The names of the columns, once known.
    pub header: Option<Vec<String>>,
    pub rows: Vec<Row>,
    /// What separated the cells, unless they came with their types. A space stands for any run of blanks.
    pub separator: Option<u8>,
    text: String,
    /// Where each cell ends in `text`.
    ends: Vec<usize>,
    written: Vec<Written>,
}

impl Table {
    pub fn new(header: Option<Vec<String>>, separator: Option<u8>) -> Self {
        Self { header, separator, ..Self::default() }
    }

    pub fn push(&mut self, line: usize, cells: impl IntoIterator<Item = (impl AsRef<str>, Written)>) {
        let first = self.ends.len();
        for (text, written) in cells {
            self.text.push_str(text.as_ref());
            self.ends.push(self.text.len());
            self.written.push(written);
        }
        self.rows.push(Row { line, width: self.ends.len() - first, first });
    }

    /// A cell's text; empty if there is none.
    #[inline]
    pub fn text(&self, row: Row, column: usize) -> &str {
        let at = row.first + column;
        if column < row.width {
            &self.text[at.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[at]]
        } else {
            ""
        }
    }

    pub fn written(&self, row: Row, column: usize) -> Written {
        if column < row.width { self.written[row.first + column] } else { Written::Plain }
    }

    pub fn texts(&self, row: Row) -> impl Iterator<Item = &str> + Clone {
        (0..row.width).map(move |column| self.text(row, column))
    }

    pub fn cells(&self, row: Row) -> impl Iterator<Item = (&str, Written)> {
        (0..row.width).map(move |column| (self.text(row, column), self.written(row, column)))
    }

    /// A column's cells.
    pub fn down(&self, column: usize) -> impl Iterator<Item = &str> + Clone {
        self.rows.iter().map(move |&row| self.text(row, column))
    }

    /// Keeps the rows that pass `test`.
    pub fn retain(&mut self, mut test: impl FnMut(&Self, Row) -> bool) {
        let mut rows = std::mem::take(&mut self.rows);
        rows.retain(|&row| test(self, row));
        self.rows = rows;
    }

    /// The number of columns.
    pub fn width(&self) -> usize {
        self.header.as_ref().map_or_else(|| self.rows.iter().map(|row| row.width).max().unwrap_or(0), Vec::len)
    }

    /// Fails if one of `rows` has more cells than the header.
    pub fn check_widths(&self, rows: &[Row]) -> Result<()> {
        let width = self.header.as_ref().map_or(usize::MAX, Vec::len);
        let Some(Row { line, width: cells, .. }) = rows.iter().find(|row| row.width > width) else { return Ok(()) };
        Err(Error::format(format!(
            "line {line} has {cells} cells under {width} column names. Put quotes around cells that hold the separator."
        )))
    }

    pub fn is_spaced(&self) -> bool {
        self.separator == Some(b' ')
    }

    /// What the header calls a column; empty if nothing.
    pub fn title(&self, column: usize) -> &str {
        self.header.as_ref().and_then(|header| header.get(column)).map_or("", String::as_str)
    }

    /// What a column is called in fields and options.
    pub fn name(&self, column: usize) -> String {
        if self.title(column).is_empty() { format!("column{}", column + 1) } else { self.title(column).to_owned() }
    }

    /// The column that is called `name`: to the letter, or else but for case and punctuation.
    pub fn position(&self, name: &str) -> Option<usize> {
        let (mut columns, loosely) = (0..self.width(), letters(name));
        let exact = columns.clone().find(|&column| self.name(column) == name);
        exact.or_else(|| columns.find(|&column| !loosely.is_empty() && letters(self.title(column)) == loosely))
    }

    /// Whether no two rows have the same cell.
    pub fn is_distinct(&self, column: usize) -> bool {
        let mut seen = HashSet::new();
        self.counts_rows(column) || self.down(column).all(|cell| seen.insert(cell))
    }

    /// Whether a column counts the rows, from 0 or from 1.
    pub fn counts_rows(&self, column: usize) -> bool {
        (0..2u64).any(|start| self.down(column).zip(start..).all(|(cell, count)| cell.parse() == Ok(count)))
    }

    /// Whether most cells of a column are named like files of samples.
    pub fn names_files(&self, column: usize) -> bool {
        let cells = self.down(column).filter(|cell| !cell.is_empty()).take(256);
        cells.clone().filter(|cell| looks_like_file(cell)).count() * 2 > cells.count()
    }

    /// Makes one cell of each row's cells from `column` on.
    pub fn join_from(&mut self, column: usize) {
        let mut joined = Self::new(self.header.take(), self.separator);
        for &row in &self.rows {
            let rest = self.texts(row).skip(column).collect::<Vec<_>>().join(" ");
            joined.push(
                row.line,
                self.cells(row).take(column).chain((!rest.is_empty()).then_some((&*rest, Written::Plain))),
            );
        }
        *self = joined;
    }

    /// Whether a comma in a number can be its decimal mark.
    pub fn has_decimal_commas(&self) -> bool {
        self.separator.is_some_and(|separator| separator != b',')
    }

    /// The number in a cell that must have one, unless it says that there is none.
    pub fn quantity(&self, row: Row, column: Option<usize>) -> Result<Option<f64>> {
        let is_none = |text: &&str| ["", "n/a", "na", "nan"].iter().any(|word| word.eq_ignore_ascii_case(text));
        let Some(text) = column.map(|column| self.text(row, column)).filter(|text| !is_none(text)) else {
            return Ok(None);
        };
        let wrong = || {
            Error::format(format!(
                "{text:?} on line {} is no number. Write one there, such as 1200.5, or n/a.",
                row.line
            ))
        };
        // Of two marks, the first groups thousands.
        let grouping = text.find(',').zip(text.find('.')).map(|(comma, point)| if comma < point { ',' } else { '.' });
        let plain = crate::wire::text::fold(text).replace('−', "-").replace(|c| c == ' ' || Some(c) == grouping, "");
        self.number(&plain).map(Some).ok_or_else(wrong)
    }

    /// The finite number in a cell.
    pub fn number(&self, cell: &str) -> Option<f64> {
        cell.replace(',', if self.has_decimal_commas() { "." } else { "," })
            .parse()
            .ok()
            .filter(|number: &f64| number.is_finite())
    }
}

/// A column's name in lower case, without blanks and punctuation.
pub fn letters(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

pub fn is_number(cell: &str) -> bool {
    let parses = |cell: &str| cell.parse().is_ok_and(f64::is_finite);
    parses(cell) || (cell.contains(',') && parses(&cell.replace(',', ".")))
}
