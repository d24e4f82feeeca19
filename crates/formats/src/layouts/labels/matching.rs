//! Which row of a table belongs to which sample.

use std::collections::{HashMap, HashSet};

use forebay_core::words::{Word, parts};
use forebay_core::{Error, Result, listed};

use super::Samples;
use super::names::{Fit, key};
use super::sheet::Sheet;
use super::table::{Row, Table};
use crate::formats::Format;
use crate::layouts::Match;
use crate::wire::names::{split_extension, split_folder, text_of};
use crate::wire::text::quoted;

pub struct Matched {
    /// Each sample's, if it has one.
    pub rows: Vec<Option<Row>>,
    /// The rows of no sample.
    pub spare: Vec<Row>,
}

pub(super) fn matched(sheet: &Sheet, samples: &Samples, told: &Match) -> Result<Matched> {
    let table = &sheet.table;
    let Some(column) = sheet.names else { return by_line(sheet, samples, told) };
    if sheet.named > 0 {
        return by_name(table, column, samples);
    }
    let keys = samples.keys.clone().or_else(|| numbers(table, column, samples)).ok_or_else(|| {
        let (name, cell) = (table.name(column), table.down(column).next().unwrap_or_default());
        Error::format(format!(
            "its column {name:?} has cells such as {cell:?}, which name none of the samples, such as {}. Check that it belongs to them.",
            samples.describe(0)))
    })?;
    by_key(table, column, &keys)
}

/// A number for each sample that the cells of `column` can stand for: one in the name of its file, or that of its row.
fn numbers(table: &Table, column: usize, samples: &Samples) -> Option<Vec<String>> {
    let cells: HashSet<_> = table.down(column).map(key).collect();
    let of_sample = |way: usize, sample: usize| {
        let Some((tree, files)) = samples.files else { return (way < 2).then(|| key(&(sample + way).to_string())) };
        let stem = text_of(split_extension(split_folder(tree.name(files[sample])).1).0);
        parts(&stem).filter(|word| word.bytes().all(|byte| byte.is_ascii_digit())).nth(way).map(key)
    };
    let fits = |keys: &Vec<String>| {
        let distinct: HashSet<_> = keys.iter().collect();
        distinct.len() == keys.len() && cells.iter().all(|cell| distinct.contains(cell))
    };
    (0..4).filter_map(|way| (0..samples.count).map(|sample| of_sample(way, sample)).collect()).find(fits)
}

fn disagree(table: &Table, column: usize, [first, second]: [Row; 2]) -> Result<()> {
    if (0..first.width.max(second.width)).all(|own| own == column || table.text(first, own) == table.text(second, own))
    {
        return Ok(());
    }
    let name = table.text(second, column);
    Err(Error::format(format!(
        "lines {} and {} disagree about {name:?}. Keep one of them, or open the table itself for a sample for each row.",
        first.line, second.line
    )))
}

/// Several samples may have one key.
pub fn by_key(table: &Table, column: usize, keys: &[String]) -> Result<Matched> {
    let mut rows = HashMap::with_capacity(table.rows.len());
    for &row in table.rows.iter().filter(|&&row| !table.text(row, column).is_empty()) {
        let (first, _) = *rows.entry(key(table.text(row, column))).or_insert((row, false));
        disagree(table, column, [first, row])?;
    }
    let take = |key: &String| {
        let (row, is_used) = rows.get_mut(key)?;
        *is_used = true;
        Some(*row)
    };
    let found = keys.iter().map(take).collect();
    let is_spare = |&row: &Row| !rows.get(&key(table.text(row, column))).is_some_and(|(_, is_used)| *is_used);
    Ok(Matched { rows: found, spare: table.rows.iter().copied().filter(is_spare).collect() })
}

fn by_name(table: &Table, column: usize, samples: &Samples) -> Result<Matched> {
    let found: Vec<_> = table.down(column).map(|cell| samples.names.find(cell)).collect();
    let anchored = found.iter().any(|(fit, _)| fit.anchored);
    let (mut best, mut spare) = (vec![None::<(Fit, Row)>; samples.count], Vec::new());
    for (&row, (fit, named)) in table.rows.iter().zip(found) {
        match named[..] {
            [sample] if !(anchored && fit.astray) => match best[sample] {
                Some((kept, other)) if kept == fit || disagree(table, column, [other, row]).is_ok() => {
                    disagree(table, column, [other, row])?
                }
                Some((kept, _)) if kept > fit => spare.push(row),
                _ => spare.extend(best[sample].replace((fit, row)).map(|(_, worse)| worse)),
            },
            [a, b, ..] if !(anchored && fit.astray) => {
                let (name, a, b) = (table.text(row, column), samples.describe(a), samples.describe(b));
                return Err(Error::format(format!(
                    "{name:?} on line {} fits both {a} and {b}. Write the whole path, or open only the folder that is meant.",
                    row.line
                )));
            }
            _ => spare.push(row),
        }
    }
    Ok(Matched { rows: best.into_iter().map(|own| own.map(|(_, row)| row)).collect(), spare })
}

fn by_line(sheet: &Sheet, samples: &Samples, told: &Match) -> Result<Matched> {
    let (table, count) = (&sheet.table, sheet.table.rows.len());
    let by_line = if count == samples.count {
        "\n  fb.open(source, match=\"line\")  # rows and samples are in the same order"
    } else {
        ""
    };
    let files =
        (0..table.width()).find(|&column| table.names_files(column) && (column == 0 || samples.files.is_some()));
    let ids = files.or_else(|| sheet.ids().into_iter().find(|&column| !table.counts_rows(column)));
    if let Some(column) = ids.filter(|_| *told == Match::Find) {
        let (name, cells) = (quoted(table.name(column)), listed(table.down(column).take(2).map(quoted), 2));
        let by_number = numbers(table, column, samples).filter(|keys| samples.files.is_some() || keys.len() == count);
        let by_number = by_number
            .map_or(String::new(), |_| format!("\n  fb.open(source, match={name})  # they are the samples' numbers"));
        let choose = if by_number.is_empty() && by_line.is_empty() { "." } else { ", or choose:" };
        return Err(Error::format(format!(
            "its column {name} has names or ids such as {cells}, but none of the samples, such as {}, is called so. \
             Check that it belongs to them{choose}{by_number}{by_line}",
            samples.describe(0)
        )));
    }
    let format =
        samples.files.and_then(|(tree, files)| Format::of_extension(split_extension(tree.name(*files.first()?)).1));
    let subjects = (0..table.width()).find(|&column| Word::Subject.names(table.title(column)));
    if let Some(column) = subjects.filter(|_| *told == Match::Find && format.is_some_and(Format::is_recording)) {
        let (name, cells) = (quoted(table.name(column)), listed(table.down(column).take(2).map(quoted), 2));
        return Err(Error::format(format!(
            "its column {name} has subjects such as {cells}, which were not matched to recordings such as {}. Write \
             them as the names of the files or folders have them, and pass the table as labels=.{by_line}",
            samples.describe(0)
        )));
    }
    if count != samples.count {
        return Err(Error::format(format!(
            "it has {count} labels for {} samples, and no file names to match them by. Give each sample one line, \
             or add a column of file names.",
            samples.count
        )));
    }
    if samples.has_other_order && *told == Match::Find {
        return Err(Error::format(format!(
            "it has no column of keys, and the samples are in the order of their keys' bytes, where 10 comes before 2. \
             Add such a column, or choose:{by_line}"
        )));
    }
    let mut rows = vec![None; count];
    samples.by_line().into_iter().zip(&table.rows).for_each(|(sample, &row)| rows[sample] = Some(row));
    Ok(Matched { rows, spare: Vec::new() })
}

impl Matched {
    /// The samples without a row, in words.
    pub(super) fn lacking(&self, samples: &Samples) -> Option<String> {
        let lacking: Vec<_> = (0..self.rows.len()).filter(|&sample| self.rows[sample].is_none()).collect();
        let names = listed(lacking.iter().take(3).map(|&sample| samples.describe(sample)), 3);
        let more = if lacking.len() > 3 { ", ..." } else { "" };
        (!lacking.is_empty()).then(|| format!("it has no row for {} of the samples: {names}{more}", lacking.len()))
    }

    /// The rows without a sample, in words.
    pub fn unused(&self, sheet: &Sheet) -> Option<String> {
        let names = listed(self.spare.iter().map(|&row| sheet.table.text(row, sheet.names.unwrap_or(0))), 3);
        (!self.spare.is_empty())
            .then(|| format!("{} rows name files that are not among the samples: {names}", self.spare.len()))
    }
}
