//! Labels for samples that are files: from the table that the user gave, or from one that lies with them.

use forebay_core::words::Word;
use forebay_core::{Error, Result};

use super::fields::{self, Rows};
use super::matching::{self, Matched};
use super::search::{self, is_named_as_table};
use super::sheet::{self, Sheet};
use super::table::{self, Table};
use super::{Labelled, Samples, how, or_without, read};
use crate::layouts::classes::Level;
use crate::layouts::{Label, Labels, Ledger, Match, Request};
use crate::wire::text::quoted;

/// The folders that the samples lie in, and whether those may be their classes.
type Folders<'a> = (&'a Level<'a>, &'a dyn Fn() -> bool);

/// The fields of `files` from the table that the user gave, or from one that lies with them. Drops from `files` those
/// that a given table has no row for.
pub fn of_tree(files: &mut Vec<usize>, folders: Folders, request: &Request, ledger: &mut Ledger) -> Result<Labelled> {
    match request.labels {
        Labels::File(_) | Labels::Json(_) => of_given(files, folders, request, ledger),
        Labels::Find if !ledger.tree.is_listed() => of_found(files, folders, request, ledger),
        Labels::Find | Labels::Ignore => Ok(Labelled::default()),
    }
}

fn of_given(
    files: &mut Vec<usize>,
    (_, may_be_classes): Folders,
    request: &Request,
    ledger: &mut Ledger,
) -> Result<Labelled> {
    let (tree, all) = (ledger.tree, std::mem::take(files));
    let samples = Samples::of(tree, &all);
    let sheet = read::given(Some(tree), &samples.names, request)?;
    let path = sheet.path.clone();
    let labelled = || {
        let sheet = sheet.prepare(&samples, request)?;
        let matched = matching::matched(&sheet, &samples, &request.matching)?;
        if let (Some(unused), Some(lacking), Some(column), Match::Find) =
            (matched.unused(&sheet), matched.lacking(&samples), sheet.names, &request.matching)
        {
            return Err(Error::format(format!(
                "{lacking}; and {unused}. Check the names, or choose:\n  fb.open(source, match={})  # only the samples that have a row",
                quoted(sheet.table.name(column))
            )));
        }
        ledger.account.warnings.extend(matched.unused(&sheet).map(|unused| format!("{}: {unused}.", sheet.describe())));
        let with_rows = || all.iter().copied().zip(&matched.rows);
        files.extend(with_rows().filter_map(|(file, row)| row.map(|_| file)));
        ledger.leave_out(
            with_rows().filter_map(|(file, row)| row.is_none().then_some(file)),
            "the table that was given has no row for them",
        );
        let may_be_lone = || sheet.table.header.is_none() || !may_be_classes();
        fields_of(&sheet, &matched, &may_be_lone, request, ledger)
    };
    labelled().map_err(|error| sheet::blame(path.as_deref(), error))
}

fn fields_of(
    sheet: &Sheet,
    matched: &Matched,
    may_be_lone: &dyn Fn() -> bool,
    request: &Request,
    ledger: &mut Ledger,
) -> Result<Labelled> {
    let (rows, names) = (Vec::from_iter(matched.rows.iter().flatten().copied()), Vec::from_iter(sheet.names));
    ledger.take_table(sheet.path.as_deref());
    let rows =
        Rows { sheet, rows: &rows, spare: &matched.spare, names: &names, may_be_lone, places: ledger.tree.places() };
    rows.fields(&how(sheet, matched), request, &mut ledger.account)
}

fn of_found(
    files: &[usize],
    (level, may_be_classes): Folders,
    request: &Request,
    ledger: &mut Ledger,
) -> Result<Labelled> {
    let tree = ledger.tree;
    let candidates = search::candidates(tree, (files, level.wrapper), may_be_classes, request);
    if candidates.is_empty() {
        return Ok(Labelled::default());
    }
    let samples = Samples::of(tree, files);
    let mut found = search::best(candidates, (&samples, may_be_classes), request, ledger)?;
    let Some(path) = found.first().map(|(own, _)| own.path.clone()) else { return Ok(Labelled::default()) };
    // The user has asked for a part of what such a table is about.
    let is_part = request.top.is_none() || request.read.root.is_some() || found[0].0.file.is_none();
    let whole = |sheet: &Sheet, samples: &Samples| {
        let matched = matching::matched(sheet, samples, &request.matching)?;
        let (lacking, unused) = (matched.lacking(samples), matched.unused(sheet).filter(|_| !is_part));
        let call = format!("\n  fb.open(source, labels={}", quoted(sheet.describe()));
        let by = sheet.names.map_or(String::new(), |column| format!(", match={}", quoted(sheet.table.name(column))));
        match (lacking, unused) {
            (Some(lacking), _) => Err(Error::format(format!(
                "{lacking}. Add them, or choose:{call}{by})  # only the samples that have a row"
            ))),
            (_, Some(unused)) => Err(Error::format(format!(
                "{unused}. Add the files, or choose:{call})  # only the rows that have a sample"
            ))),
            _ => Ok(matched),
        }
    };
    let whole =
        |sheet: &Sheet, samples: &Samples| whole(sheet, samples).map_err(|error| or_without(sheet.blame(error)));
    ledger.take(found.iter().filter_map(|(own, _)| own.file));
    let (sheet, matched) = if found.len() == 1 {
        let sheet = found.remove(0).1;
        let matched = whole(&sheet, &samples)?;
        (sheet, matched)
    } else {
        let first = &found[0].1;
        let mut all = Sheet {
            names: first.names,
            ..Sheet::new(Table::new(first.table.header.clone(), first.table.separator), Some(path.clone()))
        };
        let (mut rows, mut spare) = (vec![None; files.len()], Vec::new());
        for (scope, (_, sheet)) in search::scopes(tree, files, &found)?.into_iter().zip(&found) {
            if (&sheet.table.header, sheet.names) != (&all.table.header, all.names) {
                return Err(or_without(sheet.blame(Error::format(format!(
                    "its columns differ from those of {}. Make them alike.",
                    path.display()
                )))));
            }
            let matched = whole(sheet, &Samples::of(tree, &Vec::from_iter(scope.iter().map(|&sample| files[sample]))))?;
            let mut copy = |row: table::Row| {
                all.table.push(row.line, sheet.table.cells(row));
                all.table.rows.last().copied()
            };
            scope.into_iter().zip(matched.rows).for_each(|(sample, row)| rows[sample] = row.and_then(&mut copy));
            spare.extend(matched.spare.into_iter().filter_map(copy));
        }
        (all, Matched { rows, spare })
    };
    // Without a header, only the file's name says what a column is.
    let is_bare = sheet.table.header.is_none() && !is_named_as_table(&path);
    let is_about_else = is_bare
        && [Word::Group, Word::Subject, Word::Geometry, Word::Id, Word::Prose]
            .iter()
            .any(|&word| sheet::is_called(&path, word));
    let may_be_lone = || !is_about_else && (sheet.table.header.is_none() || !may_be_classes());
    let labelled =
        fields_of(&sheet, &matched, &may_be_lone, request, ledger).map_err(|error| or_without(sheet.blame(error)))?;
    let said = matched.rows.iter().flatten().map(|&row| {
        sheet.table.text(row, if sheet.names.is_some_and(|names| names + 1 == row.width) { 0 } else { row.width - 1 })
    });
    if is_bare
        && request.label == Label::Find
        && labelled.has_label()
        && may_be_classes()
        && !fields::group_alike(said, files.iter().map(|&file| level.folder(file)))
    {
        let message = format!(
            "this and the folders divide the samples differently, and either may be their classes. Choose one:\n  fb.open(source, labels={})",
            quoted(&path)
        );
        return Err(or_without(Error::format(message).in_file(&path)));
    }
    Ok(labelled)
}
