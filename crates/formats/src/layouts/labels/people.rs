//! Tables with a row for each subject, who may have several recordings.

use std::collections::{HashMap, HashSet};

use forebay_core::storage::Location;
use forebay_core::words::Word;
use forebay_core::{Error, Kind, Result, listed};

use super::cells::Cells;
use super::names::{NameIndex, loose};
use super::sheet::Sheet;
use super::table::{Row, Table, Written, is_number};
use super::{Labelled, Rows, Samples, headed, is_blank, or_without, read};
use crate::layouts::{Ledger, Match, Request};
use crate::listing::Tree;
use crate::parts::column::Column;

/// Recordings, to be matched to subjects.
pub struct People<'a> {
    pub tree: &'a dyn Tree,
    pub files: &'a [usize],
    /// The subject of each, or nothing if their names follow no scheme.
    pub subjects: &'a [String],
    /// The fields that their names give.
    pub taken: &'a [&'a str],
}

/// A table with a row for each recording, which is empty for one whose subject it lacks.
struct Assigned {
    table: Table,
    /// `subject` and `session`, where the table is what shows them.
    own: Vec<Column>,
    /// The recordings without a row.
    strangers: Vec<usize>,
}

fn key(subject: &str) -> String {
    let subject = loose(subject.trim());
    super::names::key(subject.strip_prefix("sub-").unwrap_or(&subject))
}

/// The column that says whose row it is.
fn subject_column(table: &Table) -> Option<usize> {
    (0..table.width())
        .filter(|&column| Word::Subject.names(table.title(column)))
        .min_by_key(|&column| !Word::Id.is_in(table.title(column)))
}

impl People<'_> {
    /// What may name the subject of a recording, the likeliest first, each with what is left of the file's name.
    fn candidates(&self, recording: usize) -> Vec<(String, String)> {
        if let Some(subject) = self.subjects.get(recording) {
            return vec![(subject.clone(), String::new())];
        }
        let name = String::from_utf8_lossy(self.tree.name(self.files[recording])).into_owned();
        let mut parts = name.rsplit('/');
        let stem = parts.next().unwrap_or("");
        let stem = stem.strip_suffix(".gz").unwrap_or(stem);
        let stem = stem.rsplit_once('.').map_or(stem, |(stem, _)| stem);
        let starts = stem.rmatch_indices(['_', '-', '.', ' ']).map(|(at, _)| (&stem[..at], &stem[at + 1..]));
        let all = [(stem, "")].into_iter().chain(starts).chain(parts.map(|folder| (folder, "")));
        all.map(|(subject, rest)| (subject.to_owned(), rest.to_owned())).collect()
    }

    /// `None` if the table is not about these subjects.
    fn assign(&self, table: &Table, column: usize) -> Result<Option<Assigned>> {
        let (mut rows, mut repeated) = (HashMap::<String, Row>::new(), None);
        for &row in table.rows.iter().filter(|&&row| !table.text(row, column).is_empty()) {
            let first = *rows.entry(key(table.text(row, column))).or_insert(row);
            repeated = repeated.or((!table.texts(first).eq(table.texts(row))).then_some((first.line, row)));
        }
        let find = |recording| {
            self.candidates(recording).into_iter().find_map(|(subject, rest)| Some((*rows.get(&key(&subject))?, rest)))
        };
        let found: Vec<_> = (0..self.files.len()).map(find).collect();
        if found.iter().all(Option::is_none) {
            return Ok(None);
        }
        if let Some((first, row)) = repeated {
            return Err(Error::format(format!(
                "lines {first} and {} disagree about the subject {:?}. Give each subject one line, or add a column of \
                 file names.",
                row.line,
                table.text(row, column)
            )));
        }
        let mut own = Vec::new();
        if self.subjects.is_empty() {
            let subjects: Vec<_> = found.iter().map(|found| Some(table.text(found.as_ref()?.0, column))).collect();
            let sessions: Vec<_> =
                found.iter().map(|found| Some(&found.as_ref()?.1).filter(|rest| !rest.is_empty())).collect();
            own.push(Column::strings("subject", Kind::Text, &subjects));
            own.extend(sessions.iter().any(Option::is_some).then(|| Column::strings("session", Kind::Text, &sessions)));
        }
        let strangers = (0..found.len()).filter(|&recording| found[recording].is_none()).collect();
        let mut assigned = Table::new(table.header.clone(), table.separator);
        for row in found.iter().map(|found| found.as_ref().map_or(Row::default(), |(row, _)| *row)) {
            assigned.push(
                row.line,
                table.cells(row).map(|cell| if is_blank(cell.0) { ("", Written::Plain) } else { cell }),
            );
        }
        Ok(Some(Assigned { table: assigned, own, strangers }))
    }

    /// A column that no title marks as the subjects', and whose cells are their names.
    fn naming_column(&self, table: &mut Table) -> Option<usize> {
        let names: HashSet<_> =
            (0..self.files.len()).flat_map(|own| self.candidates(own)).map(|(name, _)| key(&name)).collect();
        let is_name = |cell: &str| !cell.is_empty() && names.contains(&key(cell));
        let fits = |&column: &usize| {
            // Labels can be numbers like those of subjects, or the names of folders.
            let is_telling =
                Word::Id.is_in(table.title(column)) || !(self.subjects.is_empty() || table.down(column).any(is_number));
            table.width() > 1 && is_telling && table.is_distinct(column) && table.down(column).any(is_name)
        };
        let column = (0..table.width()).find(fits)?;
        table.find_header_above(|table, row| is_name(table.text(row, column)));
        Some(column)
    }

    /// `own` and then `columns`, of which those that are named like a field from the files' names get a prefix.
    fn apart(&self, own: Vec<Column>, mut columns: Vec<Column>) -> Vec<Column> {
        for Column { field, .. } in &mut columns {
            if self.taken.contains(&field.name.as_str()) || own.iter().any(|other| other.field.name == field.name) {
                field.name.insert_str(0, "participant_");
            }
        }
        own.into_iter().chain(columns).collect()
    }

    fn lacking(&self, strangers: &[usize]) -> String {
        let names = strangers.iter().map(|&recording| String::from_utf8_lossy(self.tree.name(self.files[recording])));
        format!("it has no row for the subject of {} recordings: {}.", strangers.len(), listed(names, 3))
    }

    /// The fields from a `participants.tsv` that lies with the recordings, if it is about them.
    pub fn participants(&self, path: &Location, ledger: &mut Ledger) -> Result<Option<Labelled>> {
        let mut labelled = || {
            let table = headed(&path.read()?, |title| Word::Subject.names(title))?.unwrap_or_default();
            let (column, place) = (subject_column(&table), path.display());
            let Some(Assigned { table, own, strangers }) =
                column.map(|column| self.assign(&table, column)).transpose()?.flatten()
            else {
                ledger.account.warnings.push(format!(
                    "{place}: no column \"participant_id\" there names these subjects, so it is not used."
                ));
                return Ok(None);
            };
            table.check_widths(&table.rows)?;
            ledger
                .account
                .warnings
                .extend((!strangers.is_empty()).then(|| format!("{place}: {}", self.lacking(&strangers))));
            ledger.account.labels.push(format!("{place}: fields, matched by subject"));
            ledger.take_table(Some(path));
            let others = (0..table.width()).filter(|&other| Some(other) != column && !table.title(other).is_empty());
            let field =
                |column| Cells { table: &table, rows: &table.rows, column }.batchable_field(table.title(column));
            Ok(Some(Labelled { columns: self.apart(own, others.map(field).collect()), classes: None }))
        };
        labelled().map_err(|error: Error| or_without(error).in_file(path))
    }

    /// The fields from the table that the user gave, if its rows are subjects and not files.
    pub fn labelled(&self, request: &Request, ledger: &mut Ledger) -> Result<Option<Labelled>> {
        if !request.labels.is_given() || request.matching == Match::Line {
            return Ok(None);
        }
        let mut sheet = read::given(Some(self.tree), &NameIndex::default(), request)?;
        let told = if let Match::Column(name) = &request.matching { Some(name) } else { None };
        sheet.table.find_header_with(|title| told.map_or(Word::Subject.names(title), |told| told == title));
        let titled = told.map_or(subject_column(&sheet.table), |name| sheet.table.position(name));
        let path = sheet.path.clone();
        let labelled = || {
            let mut sheet = sheet.prepare(&Samples::of(self.tree, self.files), request)?;
            let untitled = || (sheet.named == 0).then(|| self.naming_column(&mut sheet.table)).flatten();
            let Some(column) = titled.or_else(untitled) else { return Ok(None) };
            if sheet.named > 0 && (sheet.names != Some(column) || !Word::Subject.names(sheet.table.title(column))) {
                return Ok(None);
            }
            let Some(Assigned { table, own, strangers }) = self.assign(&sheet.table, column)? else { return Ok(None) };
            if !strangers.is_empty() {
                return Err(Error::format(format!("{} Add them, or move them away.", self.lacking(&strangers))));
            }
            ledger.take_table(sheet.path.as_deref());
            let sheet = Sheet { table, names: Some(column), ..sheet };
            let rows = Rows {
                sheet: &sheet,
                rows: &sheet.table.rows,
                spare: &[],
                names: &[column],
                may_be_lone: &|| true,
                places: self.tree.places(),
            };
            let Labelled { columns, classes } = rows.fields("matched by subject", request, &mut ledger.account)?;
            Ok(Some(Labelled { columns: self.apart(own, columns), classes }))
        };
        labelled().map_err(|error| super::sheet::blame(path.as_deref(), error))
    }
}
