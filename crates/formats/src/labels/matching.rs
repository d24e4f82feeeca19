//! Which row of a label file belongs to which sample.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use forebay_core::{Error, Result, listed};

use super::Samples;
use super::names::{Fit, looks_like_file};
use super::table::{Row, Table, is_file_word, label_rank};

/// A header is looked for in this many rows.
pub const TOP: usize = 20;

/// A table with one row for each sample, in the samples' order.
pub struct Matched {
    pub table: Table,
    /// The column that names the files, if one does.
    pub name_column: Option<usize>,
}

fn is_number(cell: &str) -> bool {
    cell.replace(',', ".").parse::<f64>().is_ok()
}

/// The row near the top that has a word that only a header would have.
fn worded_header(table: &Table) -> Option<usize> {
    let words = |row: &Row| row.texts().filter(|cell| label_rank(cell).is_some() || is_file_word(cell)).count();
    let full = |row: &Row| row.cells.len() > 1 || table.rows.last().is_some_and(|last| last.cells.len() == 1);
    let is_header = |row: &Row| {
        // A word that recurs below, such as the class "y" or "photo", is a value.
        let recurs = |(column, cell): (usize, std::borrow::Cow<str>)| {
            !cell.is_empty() && table.rows.iter().filter(|other| other.text(column) == cell).nth(1).is_some()
        };
        let repeated_whole = row.cells.len() > 1 && words(row) > 1;
        words(row) > 0 && full(row) && (repeated_whole || !row.texts().enumerate().any(recurs))
    };
    let top = table.rows.iter().take(TOP).take_while(|row| !row.texts().any(|cell| looks_like_file(&cell)));
    let headers: Vec<_> = top.enumerate().filter(|(_, row)| is_header(row)).collect();
    headers.into_iter().rev().max_by_key(|(_, row)| words(row)).map(|(at, _)| at).filter(|_| !table.typed)
}

/// The column whose cells name the samples, and how many it names.
pub fn name_column(table: &Table, samples: &Samples) -> Option<(usize, usize)> {
    let header =
        table.header.clone().or_else(|| Some(table.rows[worded_header(table)?].texts().map(Into::into).collect()));
    let named = |column: usize| {
        let title = header.as_ref().and_then(|header| header.get(column)).map_or("", String::as_str);
        let cells = || table.rows.iter().map(|row| row.text(column));
        let found: HashSet<_> = cells().flat_map(|cell| samples.names.find(&cell, |_| true).1).collect();
        let with_extension = cells().any(|cell| looks_like_file(&cell));
        // Labels 0 to 9 also fit the files 0.png to 9.png, so bare names must name nearly all, each once.
        let distinct = || cells().collect::<HashSet<_>>().len() * 10 >= table.rows.len() * 9;
        let covering = found.len() * 10 >= samples.count.min(table.rows.len().saturating_sub(2)) * 9;
        let bare =
            label_rank(title).is_none() && table.width() > 1 && (is_file_word(title) || (covering && distinct()));
        (!found.is_empty() && (with_extension || bare)).then_some((
            with_extension,
            is_file_word(title),
            found.len(),
            column,
        ))
    };
    let best = (0..table.width()).rev().filter_map(named).max_by_key(|&(files, word, count, _)| (files, word, count));
    best.map(|(_, _, count, column)| (column, count))
}

/// Whether a file that merely lies beside the samples is meant as their labels. `named_so` says that its name is.
pub fn holds_labels(table: &Table, samples: &Samples, named_so: bool) -> bool {
    if let Some((_, named)) = name_column(table, samples) {
        let labelled = table.rows.iter().filter(|row| row.cells.len() > 1).count() * 2 > table.rows.len();
        // A read-me may mention a file or two.
        return labelled && (named_so || named * 2 > samples.count.min(table.rows.len()));
    }
    let skipped = table.rows.iter().take(TOP).take_while(|row| !is_number(&row.text(0))).count();
    let numbers = skipped * 2 <= table.rows.len() && table.rows[skipped..].iter().all(|row| is_number(&row.text(0)));
    let worded = |row: &Row| row.texts().any(|cell| label_rank(&cell).is_some());
    let says_label = worded_header(table).is_some_and(|at| worded(&table.rows[at]))
        || table.header.iter().flatten().any(|name| label_rank(name).is_some()) && named_so;
    if samples.folders_name_classes {
        // Beside class folders, a short "labels.txt" lists the classes.
        return (named_so || says_label) && table.rows.len() >= samples.count;
    }
    !table.rows.is_empty() && (named_so || says_label || (numbers && !table.typed && table.rows.len() > 1))
}

/// Matches the one label file of all samples.
pub fn rows_of(table: Table, samples: &Samples, path: &Path, warnings: &mut Vec<String>) -> Result<Matched> {
    rows_among(table, samples, (0..samples.count).collect(), path, warnings)
}

/// Matches the label file of each shard. One file alone may also speak for all shards.
pub fn rows_of_shards(
    mut tables: BTreeMap<usize, (PathBuf, Table)>,
    samples: &Samples,
    warnings: &mut Vec<String>,
) -> Result<Matched> {
    if tables.len() == 1
        && let Some((_, (path, table))) = tables.pop_first()
    {
        return rows_of(table, samples, &path, warnings);
    }
    let mut by_shard = BTreeMap::<usize, Vec<usize>>::new();
    for sample in 0..samples.count {
        by_shard.entry(samples.files.map_or(0, |(tree, files)| tree.shard(files[sample]))).or_default().push(sample);
    }
    let (mut rows, mut first) = (Vec::new(), None::<Matched>);
    for (shard, own) in by_shard {
        let (path, table) = tables.remove(&shard).ok_or_else(|| {
            Error::format(format!(
                "other shards have a label file, but not that of {}. Add it.",
                samples.describe(own[0])
            ))
        })?;
        let mut matched =
            rows_among(table, samples, own.clone(), &path, warnings).map_err(|error| error.in_file(&path))?;
        rows.extend(own.into_iter().zip(std::mem::take(&mut matched.table.rows)));
        let columns = |matched: &Matched| (matched.table.header.clone(), matched.name_column);
        let own_columns = columns(&matched);
        if own_columns != columns(first.get_or_insert(matched)) {
            return Err(
                Error::format("its columns differ from those of the first shard. Make them alike.").in_file(path)
            );
        }
    }
    rows.sort_by_key(|(sample, _)| *sample);
    let mut matched = first.unwrap_or(Matched { table: Table::default(), name_column: None });
    matched.table.rows = rows.into_iter().map(|(_, row)| row).collect();
    Ok(matched)
}

/// Leaves in `table` a row for each of `own`, which are sorted.
fn rows_among(
    mut table: Table,
    samples: &Samples,
    own: Vec<usize>,
    path: &Path,
    warnings: &mut Vec<String>,
) -> Result<Matched> {
    let name_column = name_column(&table, samples).map(|(column, _)| column);
    if let Some(at) = worded_header(&table).or_else(|| unworded_header(&table, name_column, samples)) {
        table.take_header(at);
    }
    table.drop_repeated_headers();
    let order = match name_column {
        Some(column) => by_name(&table, column, samples, &own, path, warnings)?,
        None => by_line(&mut table, samples, &own)?,
    };
    let row = |at: usize| Row { line: table.rows[at].line, cells: table.rows[at].cells.clone() };
    table.rows = order.into_iter().map(row).collect();
    Ok(Matched { table, name_column })
}

/// A header without any of the usual words is the full row just above the first row of values.
fn unworded_header(table: &Table, name_column: Option<usize>, samples: &Samples) -> Option<usize> {
    let is_value = |row: &Row| match name_column {
        Some(column) => looks_like_file(&row.text(column)) || samples.names.knows(&row.text(column)),
        None => is_number(&row.text(0)),
    };
    let first = table.rows.iter().take(TOP).position(is_value).filter(|_| !table.typed)?;
    let above = &table.rows[first.checked_sub(1)?];
    let only_values = name_column.is_some() || table.rows[first..].iter().all(is_value);
    let full = above.cells.len() >= table.rows[first].cells.len() && !above.texts().all(|cell| is_number(&cell));
    (only_values && full && !above.text(0).starts_with('#')).then_some(first - 1)
}

fn by_line(table: &mut Table, samples: &Samples, own: &[usize]) -> Result<Vec<usize>> {
    if let Some(cell) = table.rows.iter().flat_map(Row::texts).find(|cell| looks_like_file(cell))
        && samples.files.is_some()
    {
        let sample = samples.describe(own[0]);
        return Err(Error::format(format!(
            "it names files such as {cell:?}, but none of the samples, such as {sample:?}. Check that it belongs to them."
        )));
    }
    table.rows.retain(|row| !row.text(0).starts_with("# "));
    let title = table.rows.iter().take_while(|row| !is_number(&row.text(0))).count();
    if table.header.is_none()
        && title * 2 <= table.rows.len()
        && table.rows[title..].iter().all(|row| is_number(&row.text(0)))
    {
        table.rows.drain(..title);
    }
    if table.rows.len() != own.len() {
        return Err(Error::format(format!(
            "it has {} labels for {} samples, and no file names to match them by. Give each sample one line, \
             or add a column of file names.",
            table.rows.len(),
            own.len()
        )));
    }
    let mut order = vec![0; own.len()];
    let places = samples.by_line().into_iter().filter_map(|sample| own.binary_search(&sample).ok());
    places.enumerate().for_each(|(row, place)| order[place] = row);
    Ok(order)
}

fn by_name(
    table: &Table,
    column: usize,
    samples: &Samples,
    own: &[usize],
    path: &Path,
    warnings: &mut Vec<String>,
) -> Result<Vec<usize>> {
    let among = |sample| own.len() == samples.count || own.binary_search(&sample).is_ok();
    let found: Vec<_> = table.rows.iter().map(|row| samples.names.find(&row.text(column), among)).collect();
    let anchored = found.iter().any(|(fit, _)| fit.anchored);
    let mut best: Vec<Option<(Fit, usize)>> = vec![None; own.len()];
    let mut unused = Vec::new();
    for (at, (row, (fit, named))) in table.rows.iter().zip(found).enumerate() {
        let (line, name) = (row.line, row.text(column));
        let place = match named[..] {
            [sample] if !(anchored && fit.astray) => own.binary_search(&sample).unwrap_or_default(),
            [a, b, ..] if !(anchored && fit.astray) => {
                let (a, b) = (samples.describe(a), samples.describe(b));
                return Err(Error::format(format!(
                    "{name:?} on line {line} fits both {a} and {b}. Write the whole path."
                )));
            }
            _ => {
                unused.extend((row.cells.len() > 1 && !name.starts_with('#')).then_some(name));
                continue;
            }
        };
        let others = |row: &Row| {
            row.cells.iter().enumerate().filter(|(i, _)| *i != column).map(|(_, c)| c.clone()).collect::<Vec<_>>()
        };
        match best[place] {
            Some((kept, other)) if kept == fit && others(&table.rows[other]) != others(row) => {
                let other = table.rows[other].line;
                return Err(Error::format(format!(
                    "lines {other} and {line} disagree about {name:?}. Keep one of them."
                )));
            }
            Some((kept, _)) if kept >= fit => {}
            _ => best[place] = Some((fit, at)),
        }
    }
    let unlabelled: Vec<_> = own.iter().zip(&best).filter(|(_, row)| row.is_none()).collect();
    if !unlabelled.is_empty() {
        let (count, names) =
            (unlabelled.len(), listed(unlabelled.iter().map(|(sample, _)| samples.describe(**sample)), 3));
        return Err(Error::format(format!(
            "it has no row for {count} of the samples: {names}. Add them, or move them away."
        )));
    }
    if !unused.is_empty() {
        let (path, count, names) = (path.display(), unused.len(), listed(&unused, 3));
        warnings.push(format!("{path}: {count} rows name files that are not among the samples: {names}."));
    }
    Ok(best.into_iter().flatten().map(|(_, at)| at).collect())
}
