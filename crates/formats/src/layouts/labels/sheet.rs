//! A table whose header is found, and of which it is known which column names the samples.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use forebay_core::words::Word;
use forebay_core::{Error, Result, listed};

use super::Samples;
use super::names::looks_like_file;
use super::table::{Row, Table, is_number};
use crate::layouts::{Match, Request};
use crate::wire::text::quoted;

pub struct Sheet {
    pub table: Table,
    /// `None` for a frame.
    pub path: Option<PathBuf>,
    /// The column that says whose row it is.
    pub names: Option<usize>,
    /// How many of the samples' files that names.
    pub named: usize,
    /// The column from which words were joined.
    pub joined: Option<usize>,
}

/// What shows that a column names the samples. A later one outweighs an earlier.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Naming {
    /// It has no title, and counts the rows.
    Counter,
    /// Its cells are the stems of nearly all, each once.
    Stems,
    /// Its title says so.
    Title,
    /// Its cells have extensions.
    Files,
}

/// Whether the name of the file at `path` has one of these words.
pub fn is_called(path: &Path, word: Word) -> bool {
    word.is_in(&path.file_stem().unwrap_or_default().to_string_lossy())
}

pub fn no_column(table: &Table, name: &str) -> Error {
    let names = listed((0..table.width()).map(|column| quoted(table.name(column))), 20);
    Error::usage(format!("there is no column {name:?}. The columns are {names}."))
}

/// The columns that the user has named.
pub fn told(request: &Request) -> Vec<&String> {
    request
        .label
        .columns()
        .iter()
        .chain(if let Match::Column(name) = &request.matching { Some(name) } else { None })
        .collect()
}

impl Sheet {
    pub fn new(table: Table, path: Option<PathBuf>) -> Self {
        Self { table, path, names: None, named: 0, joined: None }
    }

    pub(super) fn prepare(mut self, samples: &Samples, request: &Request) -> Result<Self> {
        self.table.find_worded_header(&told(request));
        match &request.matching {
            Match::Find => self.find_names(samples)?,
            Match::Line => {}
            Match::Column(name) => {
                let column = self.table.position(name).ok_or_else(|| no_column(&self.table, name))?;
                (self.names, self.named) = (Some(column), self.count_named(column, samples));
            }
        }
        let table = &mut self.table;
        if let Some(column) = self.names.filter(|_| self.named > 0) {
            // A line with only the number of the rows may also be a file's stem.
            let least =
                if table.rows.last().is_some_and(|last| last.width > 1) && table.header.is_none() { 2 } else { 1 };
            let is_value = |table: &Table, row: Row| {
                looks_like_file(table.text(row, column))
                    || (row.width >= least && samples.names.knows(table.text(row, column)))
            };
            table.find_header_above(is_value);
            let (has_files, is_wide) = (table.names_files(column), table.width() > 1);
            let first = table.rows.iter().copied().find(|&row| is_value(table, row)).unwrap_or_default();
            let is_remark = |table: &Table, row: Row| {
                let cell = table.text(row, column);
                let is_unlike = is_number(cell) != is_number(table.text(first, column))
                    && (row.line < first.line || !is_number(cell) && row.width < first.width);
                table.text(row, 0).starts_with('#')
                    || (is_wide && row.width == 1 && cell.contains(' '))
                    || is_unlike
                    || (has_files && !cell.is_empty() && (!cell.contains('.') || row.line < first.line))
            };
            table.retain(|table, row| table.separator.is_none() || !is_remark(table, row) || is_value(table, row));
        } else {
            if table.down(0).skip_while(|cell| !is_number(cell)).all(|cell| is_number(cell) || cell.starts_with('#')) {
                table.find_header_above(|table, row| is_number(table.text(row, 0)));
            }
            table.drop_remarks();
        }
        self.join_words(request);
        Ok(self)
    }

    /// Blanks that separate the cells also separate the words of the last.
    fn join_words(&mut self, request: &Request) {
        let table = &mut self.table;
        let column = table.header.as_ref().map_or(self.names.unwrap_or(0) + 1, |header| header.len().saturating_sub(1));
        let (has_more, is_ragged) = (
            table.rows.iter().any(|row| row.width > column + 1),
            table.rows.iter().any(|row| row.width != table.rows[0].width),
        );
        let is_lone = table.header.is_some() || self.names.is_some() || table.counts_rows(0);
        let is_meant = table.header.is_some() || is_ragged || request.separator.as_deref() == Some(" ");
        if table.is_spaced() && has_more && is_meant && self.names != Some(column) {
            self.joined = Some(if is_lone { column } else { 0 });
            table.join_from(if is_lone { column } else { 0 });
        }
    }

    fn count_named(&self, column: usize, samples: &Samples) -> usize {
        let mut is_named = vec![false; samples.files.map_or(0, |_| samples.count)];
        let cells = self.table.down(column).take(if is_named.is_empty() { 0 } else { usize::MAX });
        cells
            .flat_map(|cell| samples.names.find(cell).1)
            .filter(|&sample| !std::mem::replace(&mut is_named[sample], true))
            .count()
    }

    /// What shows that `column` names the samples, and how many it names.
    fn naming(&self, column: usize, samples: &Samples) -> Option<(Naming, usize)> {
        let (table, title) = (&self.table, self.table.title(column));
        let (has_files, rows) = (table.names_files(column), table.rows.len());
        let is_titled = Word::File.names(title) || Word::Id.is(title);
        // Labels 0 to 9 also fit the files 0.png to 9.png.
        let repeats = || {
            let some: Vec<_> = table.down(column).take(4096).collect();
            some.iter().collect::<std::collections::HashSet<_>>().len() * 10 < some.len() * 9
        };
        if !has_files && !is_titled && (Word::Label.names(title) || repeats()) {
            return None;
        }
        let named = self.count_named(column, samples);
        let is_called = |word| self.path.as_deref().is_some_and(|path| is_called(path, word));
        let may_be_labels = || {
            is_called(Word::Label)
                || (rows == samples.count && table.down(column).all(is_number) && !is_called(Word::Split))
        };
        let naming = match () {
            _ if named == 0 => return None,
            _ if has_files => Naming::Files,
            _ if Word::File.names(title) => Naming::Title,
            _ if is_titled => Naming::Stems,
            _ if named * 10 < samples.count.min(rows.saturating_sub(2).max(rows.div_ceil(2))) * 9
                || (table.width() == 1 && may_be_labels()) =>
            {
                return None;
            }
            _ if title.is_empty() && table.header.is_some() && table.width() > 2 && table.counts_rows(column) => {
                Naming::Counter
            }
            _ => Naming::Stems,
        };
        Some((naming, named))
    }

    fn find_names(&mut self, samples: &Samples) -> Result<()> {
        let table = &self.table;
        let mut found: Vec<_> =
            (0..table.width()).filter_map(|column| Some((self.naming(column, samples)?, column))).collect();
        found.sort_by_key(|&(evidence, _)| Reverse(evidence));
        let Some(&(best, column)) = found.first() else { return Ok(()) };
        let sample = |cell| samples.names.find(cell).1;
        let differs = |other| !table.down(other).map(sample).eq(table.down(column).map(sample));
        found.retain(|&(evidence, other)| {
            other == column || (evidence.0 == best.0 && evidence.1 * 2 > best.1 && differs(other))
        });
        // Of two bare columns, the second is what is said of the first.
        if found.len() > 1 && !(table.header.is_none() && table.width() == 2 && best.0 == Naming::Stems) {
            let calls =
                found.iter().map(|&(_, column)| format!("\n  fb.open(source, match={})", quoted(table.name(column))));
            return Err(Error::format(format!(
                "several columns name the samples, and differently. Choose one:{}",
                calls.collect::<String>()
            )));
        }
        let ((_, named), column) = found.into_iter().min_by_key(|&(_, column)| column).unwrap_or((best, column));
        (self.names, self.named) = (Some(column), named);
        Ok(())
    }

    /// The columns besides the names that tell rows apart, and say nothing else of them.
    pub fn ids(&self) -> Vec<usize> {
        let (table, width) = (&self.table, self.table.width());
        let is_id = |&column: &usize| {
            let title = table.title(column);
            let is_whole = || table.down(column).all(|cell| cell.parse::<u64>().is_ok());
            let may_be = match (&table.header, self.names) {
                (Some(_), _) if title.is_empty() => is_whole(),
                (Some(_), _) => {
                    (Word::Id.is_in(title) || Word::File.is_in(title) || table.names_files(column))
                        && !Word::Label.is_in(title)
                }
                (None, Some(names)) => {
                    column < names && is_whole() && (width > 2 || (table.counts_rows(column) && table.rows.len() > 2))
                }
                (None, None) => column == 0 && width > 1 && (is_whole() || !table.down(0).any(is_number)),
            };
            may_be && Some(column) != self.names && table.is_distinct(column)
        };
        (0..width).filter(is_id).collect()
    }

    /// Names it in `error`.
    pub fn blame(&self, error: Error) -> Error {
        blame(self.path.as_deref(), error)
    }

    /// It, in words.
    pub fn describe(&self) -> String {
        self.path.as_ref().map_or("the frame".to_owned(), |path| path.display().to_string())
    }
}

/// Names the table at `path` in `error`.
pub fn blame(path: Option<&Path>, error: Error) -> Error {
    match path {
        Some(path) => error.in_file(path),
        None => error.at("the frame"),
    }
}
