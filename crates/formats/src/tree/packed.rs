//! Files on disk that each hold many samples: their order, and what their names and folders say.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use forebay_core::{Error, Kind, Result, listed};

use super::Tree;
use super::classes::{Layout, is_split, sort_naturally};
use super::disk::Disk;
use crate::column::Column;
use crate::parquet::delta;
use crate::paths::{percent_decoded, split_folder, text_of};
use crate::shards::Shards;
use crate::{Classes, Format, Labels, Options};

/// What Hive and Spark name the partition of a missing value.
const NO_VALUE: &str = "__HIVE_DEFAULT_PARTITION__";

/// `files` as shards.
pub fn shards(
    tree: &Disk,
    (format, mut files): (Format, Vec<usize>),
    options: &Options,
    warnings: &mut Vec<String>,
) -> Result<Shards> {
    if format == Format::Parquet && !tree.is_listed() {
        keep_live(tree, &mut files, warnings)?;
    }
    let layout = Layout::of(tree, &files);
    sort_naturally(tree, &mut files);
    let (mut columns, mut classes) = (Vec::new(), None);
    if format.is_packed() || options.rows.is_none() {
        columns = partitions(tree, &files)?;
        if tree.is_whole_folder() && options.classes != Classes::Ignore {
            refuse_splits(tree, &files, &layout)?;
            warnings.extend(incomplete(tree, &files));
        }
    } else if layout.has_folders && !matches!(options.labels, Labels::File(_)) {
        let (label, names) = layout.label(tree, &mut files, options, warnings)?.unzip();
        (columns, classes) = (label.into_iter().collect(), names);
    }
    let paths = files.iter().map(|&file| tree.path(file)).collect();
    // An LMDB is a folder by itself.
    let are_all = tree.is_whole_folder() && tree.name(files[0]) != b"data.mdb";
    Ok(Shards { paths, format, are_all, columns, classes })
}

/// A folder with shards for training and for testing is two datasets.
fn refuse_splits(tree: &Disk, files: &[usize], layout: &Layout) -> Result<()> {
    let mut calls = BTreeMap::new();
    for &file in files {
        let name = tree.name(file);
        let (mut start, below) = (layout.wrapper.len(), &name[layout.wrapper.len()..]);
        for word in below.split(|byte| !byte.is_ascii_alphabetic()) {
            let (before, after) = (&name[..start], &name[start + word.len()..]);
            start += word.len() + 1;
            // A partition such as "split=train" becomes a field.
            if is_split(word) && !before.ends_with(b"=") {
                let mut pattern = tree.path(file).to_string_lossy().into_owned();
                pattern.truncate(pattern.len().saturating_sub(String::from_utf8_lossy(after).len()));
                let rest = if after.starts_with(b"/") { "" } else { "*" };
                calls
                    .entry(String::from_utf8_lossy(word).to_lowercase())
                    .or_insert(format!("\n  fb.open({:?})", pattern + rest));
                break;
            }
        }
    }
    if calls.len() < 2 {
        return Ok(());
    }
    let (names, calls) = (listed(calls.keys(), 6), calls.values().cloned().collect::<String>());
    Err(Error::format(format!(
        "the shards are of the splits {names}. Open each by itself, or pass classes=False for all:{calls}"
    )))
}

/// A warning if names such as `train-00003-of-00008` show that shards are missing.
fn incomplete(tree: &Disk, files: &[usize]) -> Option<String> {
    let total = |&file: &usize| {
        let name = String::from_utf8_lossy(split_folder(tree.name(file)).1).into_owned();
        name.rsplit_once("-of-")?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse::<usize>().ok()
    };
    let totals = files.iter().map(total).collect::<Option<BTreeSet<_>>>()?;
    let (total, first) = (*totals.first()?, tree.path(files[0]));
    (totals.len() == 1 && files.len() < total)
        .then(|| format!("Only {} of the {total} shards named like {} are there.", files.len(), first.display()))
}

fn unescaped(text: &[u8]) -> String {
    text_of(&percent_decoded(text))
}

/// Drops the Parquet files that are no part of their table: those that its log has removed, and those that a leading
/// underscore hides from Spark and Arrow.
fn keep_live(tree: &Disk, files: &mut Vec<usize>, warnings: &mut Vec<String>) -> Result<()> {
    let is_marked = |part: &[u8]| part.starts_with(b"_") && !part.contains(&b'=');
    let is_hidden = |file: &usize| tree.name(*file).split(|&byte| byte == b'/').any(is_marked);
    if !files.iter().all(is_hidden)
        && let hidden @ [first, ..] = &files.extract_if(.., |file| is_hidden(file)).collect::<Vec<_>>()[..]
    {
        let (count, first) = (hidden.len(), tree.path(*first));
        warnings.push(format!(
            "{count} files, such as {}, are left out for the leading underscore. A list of files opens them.",
            first.display()
        ));
    }
    let (mut tables, mut live) = (HashMap::new(), Vec::new());
    for &file in &*files {
        let (path, mut is_live) = (tree.path(file), true);
        for folder in path.ancestors().skip(1) {
            if !tables.contains_key(folder) {
                tables.insert(folder.to_owned(), delta::live_files(folder)?);
            }
            if let Some(Some(table)) = tables.get_mut(folder) {
                is_live = table.remove(&path);
                break;
            }
            // The user may have named one partition of a table.
            let is_partition = folder.file_name().is_some_and(|name| name.as_encoded_bytes().contains(&b'='));
            if !is_partition && tree.root().starts_with(folder) {
                break;
            }
        }
        live.extend(is_live.then_some(file));
    }
    let absent =
        tables.values().flatten().flatten().filter(|path| tree.is_whole_folder() && path.starts_with(tree.root()));
    if let Some(path) = absent.min() {
        return Err(
            Error::format("the Delta log lists this file, but it is not there. Copy the whole table.").in_file(path)
        );
    }
    *files = live;
    if files.is_empty() {
        Err(Error::format("the Delta log has removed every file here. Check the path."))
    } else {
        Ok(())
    }
}

/// The fields that folders named `key=value` give, with a value for each of `files`.
fn partitions(tree: &Disk, files: &[usize]) -> Result<Vec<Column>> {
    let pairs = |file: usize| -> Vec<(String, String)> {
        let folders = split_folder(tree.full_name(file)).0.split(|&byte| byte == b'/');
        let pair = |folder: &[u8]| {
            let at = folder.iter().position(|&byte| byte == b'=').filter(|&at| at > 0)?;
            Some((unescaped(&folder[..at]), unescaped(&folder[at + 1..])))
        };
        folders.filter_map(pair).collect()
    };
    let all: Vec<_> = files.iter().map(|&file| pairs(file)).collect();
    let keys = |pairs: &[(String, String)]| pairs.iter().map(|(key, _)| key.clone()).collect::<Vec<_>>();
    if let Some(odd) = all.iter().position(|pairs| keys(pairs) != keys(&all[0])) {
        let first = tree.path(files[0]);
        let message = format!("its partitions differ from those of {}. Open them apart.", first.display());
        return Err(Error::format(message).in_file(tree.path(files[odd])));
    }
    let column = |(place, key): (usize, String)| {
        let cells: Vec<_> = all.iter().map(|pairs| Some(&pairs[place].1).filter(|value| *value != NO_VALUE)).collect();
        let numbers = cells.iter().map(|cell| cell.map(|cell| cell.parse()).transpose()).collect::<Result<Vec<_>, _>>();
        numbers.map_or_else(|_| Column::strings(&key, Kind::Text, &cells), |numbers| Column::integers(&key, numbers))
    };
    Ok(keys(&all[0]).into_iter().enumerate().map(column).collect())
}
