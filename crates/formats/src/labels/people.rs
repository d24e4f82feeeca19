//! Tables with a row for each subject, who may have several recordings.

use forebay_core::storage::disk::read;
use std::collections::HashMap;
use std::path::Path;

use forebay_core::{Error, Kind, Result, listed};
use serde_json::Value as Json;

use super::matching::{Matched, name_column};
use super::names::{NameIndex, loose};
use super::table::{Row, Table};
use super::{Labelled, Samples, headed, is_blank, typing};
use crate::Options;
use crate::column::Column;
use crate::tree::Tree;

/// Names of the column that says whose row it is.
const SUBJECT_WORDS: [&str; 7] =
    ["participantid", "participant", "subjectid", "subject", "sub", "patientid", "patient"];

/// Recordings, to be matched to subjects.
pub struct People<'a> {
    pub tree: &'a dyn Tree,
    pub files: &'a [usize],
    /// The subject of each, or nothing if their names follow no scheme.
    pub subjects: &'a [String],
}

/// A table with a row for each recording, which is empty for one whose subject it lacks.
struct Assigned {
    matched: Matched,
    /// `subject` and `session`, where the table is what shows them.
    own: Vec<Column>,
    /// The recordings without a row.
    strangers: Vec<usize>,
}

fn key(subject: &str) -> String {
    let subject = loose(subject.trim());
    subject.strip_prefix("sub-").map_or(subject.clone(), loose)
}

impl People<'_> {
    fn samples(&self) -> Samples<'_> {
        let (tree, files) = (self.tree, self.files);
        Samples {
            count: files.len(),
            files: Some((tree, files)),
            names: NameIndex::of(tree, files),
            folders_name_classes: false,
        }
    }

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
    fn assign(&self, mut table: Table, column: usize) -> Result<Option<Assigned>> {
        let mut rows = HashMap::<String, &Row>::new();
        let mut repeated = None;
        for row in table.rows.iter().filter(|row| !row.text(column).is_empty()) {
            let first = *rows.entry(key(&row.text(column))).or_insert(row);
            repeated = repeated.or((first.cells != row.cells).then_some((first.line, row)));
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
                row.text(column)
            )));
        }
        let mut own = Vec::new();
        if self.subjects.is_empty() {
            let subjects: Vec<_> = found.iter().map(|found| Some(found.as_ref()?.0.text(column))).collect();
            let sessions: Vec<_> =
                found.iter().map(|found| Some(&found.as_ref()?.1).filter(|rest| !rest.is_empty())).collect();
            own.push(Column::strings("subject", Kind::Text, &subjects));
            own.extend(sessions.iter().any(Option::is_some).then(|| Column::strings("session", Kind::Text, &sessions)));
        }
        let strangers = (0..found.len()).filter(|&recording| found[recording].is_none()).collect();
        let known = |cell: &Json| if cell.as_str().is_some_and(is_blank) { Json::Null } else { cell.clone() };
        let row = |found: &Option<(&Row, String)>| match found {
            Some((row, _)) => Row { line: row.line, cells: row.cells.iter().map(known).collect() },
            None => Row { line: 0, cells: Vec::new() },
        };
        table.rows = found.iter().map(row).collect();
        Ok(Some(Assigned { matched: Matched { table, name_column: Some(column) }, own, strangers }))
    }

    fn lacking(&self, strangers: &[usize]) -> String {
        let names = strangers.iter().map(|&recording| String::from_utf8_lossy(self.tree.name(self.files[recording])));
        format!("it has no row for the subject of {} recordings: {}.", strangers.len(), listed(names, 3))
    }

    /// The fields from a `participants.tsv` that lies with the recordings, if it is about them.
    pub fn participants(&self, path: &Path, warnings: &mut Vec<String>) -> Result<Option<Labelled>> {
        let mut labelled = || {
            let table = headed(&read(path)?, &SUBJECT_WORDS)?;
            let table = table.and_then(|table| Some((table.column(&SUBJECT_WORDS)?, table)));
            let assigned = table.map(|(column, table)| self.assign(table, column)).transpose()?.flatten();
            let Some(Assigned { matched, mut own, strangers }) = assigned else {
                warnings.push(format!(
                    "{}: no column \"participant_id\" there names these subjects, so it is not used.",
                    path.display()
                ));
                return Ok(None);
            };
            warnings
                .extend((!strangers.is_empty()).then(|| format!("{}: {}", path.display(), self.lacking(&strangers))));
            own.extend(typing::described(&matched)?);
            Ok(Some(Labelled { columns: own, classes: None }))
        };
        labelled().map_err(|error: Error| error.advise(super::OR_IGNORE).in_file(path))
    }

    /// The fields from the table that the user named, if its rows are subjects and not files.
    pub fn labelled(&self, path: &Path, options: &Options) -> Result<Option<Labelled>> {
        let labelled = || {
            let Some(table) = headed(&read(path)?, &SUBJECT_WORDS).ok().flatten() else {
                return Ok(None);
            };
            let (Some(column), samples) = (table.column(&SUBJECT_WORDS), self.samples()) else { return Ok(None) };
            if name_column(&table, &samples).is_some_and(|(names, _)| names != column) {
                return Ok(None);
            }
            let Some(Assigned { matched, own, strangers }) = self.assign(table, column)? else { return Ok(None) };
            if !strangers.is_empty() {
                return Err(Error::format(format!("{} Add them, or move them away.", self.lacking(&strangers))));
            }
            let mut labelled = typing::columns(&matched, &samples, options)?;
            labelled.columns.splice(..0, own);
            Ok(Some(labelled))
        };
        labelled().map_err(|error: Error| error.in_file(path))
    }
}
