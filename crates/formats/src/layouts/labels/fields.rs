//! Which column of a table is the label, and the fields that a table gives.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::Hash;

use forebay_core::words::Word;
use forebay_core::{Error, Result, listed};

use super::cells::Cells;
use super::encoding;
use super::sheet::{Sheet, is_called};
use super::table::{Row, Table, Written, is_number};
use super::{Labelled, ORIGINAL, read};
use crate::layouts::{Label, Request, splits};
use crate::listing::Places;
use crate::parts::account::Account;
use crate::wire::text::quoted;

/// A table, and the row of each sample.
pub struct Rows<'a> {
    pub sheet: &'a Sheet,
    pub rows: &'a [Row],
    /// The rows of no sample.
    pub spare: &'a [Row],
    /// The columns that say which sample is meant, and are no fields.
    pub names: &'a [usize],
    /// Whether a column can be the label by being the only one.
    pub may_be_lone: &'a dyn Fn() -> bool,
    /// Where the tables of other splits are looked for.
    pub places: &'a dyn Places,
}

/// The columns that make the label.
enum Choice {
    None,
    Named(usize),
    /// It stays a field under its own name too, if it has one.
    Lone(usize),
    Vector(Vec<usize>),
}

/// Whether two lists divide their items into the same groups.
pub fn group_alike<A: Hash + Eq, B: Hash + Eq>(a: impl Iterator<Item = A>, b: impl Iterator<Item = B>) -> bool {
    let (mut of_a, mut of_b) = (HashMap::new(), HashMap::new());
    a.zip(b).enumerate().all(|(at, (a, b))| *of_a.entry(a).or_insert(at) == *of_b.entry(b).or_insert(at))
}

/// Whether a name says that its values tell samples apart, divide them, or describe them in another way than a class.
fn is_no_label(name: &str) -> bool {
    [Word::Id, Word::Group, Word::Subject, Word::Split, Word::Geometry, Word::Prose].iter().any(|word| word.is_in(name))
}

impl Rows<'_> {
    fn cells(&self, column: usize) -> Cells<'_> {
        Cells { table: &self.sheet.table, rows: self.rows, column }
    }

    /// The fields. Adds a line to `account`, with `how` the rows were matched.
    pub fn fields(&self, how: &str, request: &Request, account: &mut Account) -> Result<Labelled> {
        let (table, ids) = (&self.sheet.table, self.sheet.ids());
        table.check_widths(self.rows)?;
        let is_void = |column: usize| {
            table.title(column).is_empty()
                && (ids.contains(&column) || self.cells(column).texts().all(|text| text.is_none()))
        };
        let columns: Vec<_> =
            (0..table.width()).filter(|&column| !self.names.contains(&column) && !is_void(column)).collect();
        let choice = self.choose(&columns, &ids, request)?;
        let (mut labelled, taken) = match &choice {
            Choice::None => (Labelled::default(), &[][..]),
            Choice::Vector(own) => {
                (encoding::vector(&own.iter().map(|&column| self.cells(column)).collect::<Vec<_>>())?, &own[..])
            }
            Choice::Named(column) | Choice::Lone(column) => (
                encoding::label(self.cells(*column), request, &|| self.other_splits(*column))?,
                std::slice::from_ref(column),
            ),
        };
        let mut seen = HashSet::new();
        for &column in &columns {
            let name = table.name(column);
            if taken.contains(&column) && !(matches!(choice, Choice::Lone(_)) && table.header.is_some()) {
                continue;
            } else if !seen.insert(name.clone()) {
                return Err(Error::format(format!("two columns are named {name:?}. Rename one.")));
            }
            let name = if name == "label" && labelled.has_label() { format!("{ORIGINAL}{name}") } else { name };
            let cells = self.cells(column);
            labelled.columns.push(if request.read.keeps(&name) {
                cells.checked_field(&name)?
            } else {
                cells.field(&name)
            });
        }
        let why = match choice {
            Choice::None => "no column is the label (label= names one)".to_owned(),
            Choice::Lone(column) => format!("the label is {:?}, the only column beside the names", table.name(column)),
            _ => format!("the label is {}", listed(taken.iter().map(|&column| quoted(table.name(column))), 10)),
        };
        account.labels.push(format!("{}: {how}; {why}", self.sheet.describe()));
        account.has_chosen_label |= !taken.is_empty();
        Ok(labelled)
    }

    fn choose(&self, columns: &[usize], ids: &[usize], request: &Request) -> Result<Choice> {
        let table = &self.sheet.table;
        // A column that the table lacks may be a stored field.
        let told = request.label.columns().iter().map(|name| table.position(name)).collect::<Option<Vec<_>>>();
        match (&request.label, told) {
            (Label::Find, _) => {}
            (Label::Column(_), Some(told)) => return Ok(Choice::Named(told[0])),
            (Label::Vector(_), Some(told)) => return Ok(Choice::Vector(told)),
            _ => return Ok(Choice::None),
        }
        let has_x = columns.iter().any(|&column| table.title(column).eq_ignore_ascii_case("x"));
        let is_named = |&column: &usize| {
            Word::Label.names(table.title(column)) && !(has_x && table.title(column).eq_ignore_ascii_case("y"))
        };
        let mut named: Vec<_> = columns.iter().copied().filter(is_named).collect();
        named.sort_by_cached_key(|&column| {
            (
                table.title(column) != "label",
                !table.title(column).eq_ignore_ascii_case("label"),
                self.cells(column).whole_numbers().is_none(),
            )
        });
        if let Some(&first) = named.first() {
            let agrees = |&other: &usize| group_alike(self.cells(first).texts(), self.cells(other).texts());
            let is_clear = table.title(first).eq_ignore_ascii_case("label") || named[1..].iter().all(agrees);
            return if is_clear {
                Ok(Choice::Named(first))
            } else {
                Err(self.undecided("several columns are named like the label", &named))
            };
        }
        let others: Vec<_> =
            columns.iter().copied().filter(|column| !ids.contains(column) || !table.counts_rows(*column)).collect();
        match others[..] {
            _ if others.is_empty() || !(self.may_be_lone)() => Ok(Choice::None),
            [only] => Ok(if self.are_labels(only) { Choice::Lone(only) } else { Choice::None }),
            _ if table.header.is_none() => {
                Err(self.undecided("it has no header, and several columns could be the label", &others))
            }
            _ => Ok(Choice::None),
        }
    }

    /// Whether a lone column holds labels: by its title and its cells, or without a title by being no files or prose.
    fn are_labels(&self, column: usize) -> bool {
        let (table, cells, mut seen) = (&self.sheet.table, self.cells(column), HashSet::new());
        let repeats = !cells.texts().all(|text| seen.insert(text));
        if table.names_files(column) || is_no_label(table.title(column)) {
            return false;
        } else if table.header.is_none() {
            return repeats
                || cells.texts().flatten().filter(|text| text.split(' ').count() > 2).count() * 2 <= self.rows.len();
        }
        cells.whole_numbers().is_some() || (repeats && cells.floats().is_none() && !cells.has(Written::Nested))
    }

    fn undecided(&self, why: &str, columns: &[usize]) -> Error {
        let name = |&column: &usize| quoted(self.sheet.table.name(column));
        let example = |&column: &usize| {
            quoted(self.cells(column).texts().flatten().next().unwrap_or("").chars().take(40).collect::<String>())
        };
        let each: String = columns
            .iter()
            .take(8)
            .map(|column| format!("\n  fb.open(source, label={})  # such as {}", name(column), example(column)))
            .collect();
        let are_numbers =
            columns.len() <= 100 && columns.iter().all(|&column| self.cells(column).texts().flatten().all(is_number));
        let all = are_numbers.then(|| {
            format!("\n  fb.open(source, label=[{}])  # a vector", listed(columns.iter().map(name), usize::MAX))
        });
        Error::format(format!(
            "{why}. Choose one:{each}{}\n  fb.open(source, label=False)  # fields, and no label",
            all.unwrap_or_default()
        ))
    }

    /// The cells of `column` in the rows of no sample, and in the tables of the other splits.
    fn other_splits(&self, column: usize) -> Vec<BTreeSet<String>> {
        let (Sheet { table, path, names, joined, .. }, places) = (self.sheet, self.places);
        let distinct = |table: &Table, rows: &[Row], column| {
            Cells { table, rows, column }
                .texts()
                .flatten()
                .collect::<HashSet<_>>()
                .into_iter()
                .map(str::to_owned)
                .collect()
        };
        let of_file = |path: std::path::PathBuf| {
            let mut other = read::parse(&places.read(&path).ok()?, &Default::default()).ok()?;
            other.find_header_with(|title| !title.is_empty() && title == table.title(column));
            joined.inspect(|&from| other.join_from(from));
            let files = names.filter(|&names| table.header.is_none() && table.names_files(names));
            other.retain(|other, row| files.is_none_or(|files| super::names::looks_like_file(other.text(row, files))));
            Some(distinct(&other, &other.rows, other.position(&table.name(column))?))
        };
        let beside = path.iter().flat_map(|path| splits::siblings(places, path));
        let in_others = |path: &std::path::PathBuf| {
            let (folder, name) = (path.parent()?, path.file_name()?.to_owned());
            Some(splits::siblings(places, folder).into_iter().map(move |other| other.join(&name)))
        };
        let others = beside.chain(path.as_ref().and_then(in_others).into_iter().flatten());
        let others = others.filter(|other| !is_called(other, Word::Template)).filter_map(of_file);
        [distinct(table, self.spare, column)].into_iter().chain(others).collect()
    }
}
