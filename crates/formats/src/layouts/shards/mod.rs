//! Files on disk that each hold many samples: their order, and what their names and folders say.

mod delta;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;

use forebay_core::words::{Word, parts};
use forebay_core::{Error, Kind, Result, listed};

use super::classes::Level;
use super::labels::{self, Labelled};
use super::{Built, Classes, Evidence, Inventory, Labels, Ledger, Reading, Request, splits};
use crate::formats::Format;
use crate::listing::{Folder, Tree};
use crate::parts::column::{Column, WithColumns};
use crate::parts::opened::Opened;
use crate::parts::options::Unit;
use crate::parts::shards::Shards;
use crate::wire::names::{is_table, percent_decoded, split_folder, text_of};
use crate::wire::text::quoted;

/// What Hive and Spark name the partition of a missing value.
const NO_VALUE: &str = "__HIVE_DEFAULT_PARTITION__";

pub fn detect<'a>(inventory: &'a Inventory<'a>) -> Result<Vec<Reading<'a>>> {
    let mut readings = Vec::new();
    for (format, files) in inventory.candidates(|format| format.is_packed() || format.is_tensors())? {
        let rows = match inventory.unit(format, &files)? {
            Some(Unit::File) => continue,
            Some(_) => "",
            None => ", rows=True",
        };
        let what = if format.is_archive() { "the members of" } else { "a sample for each row of" };
        let sample = format!("{what} {format} shards: {}", inventory.describe(&files));
        let choice = inventory.folder.map(|_| format!("format=\"{format}\"{rows}"));
        let build = move |ledger: &mut Ledger| match inventory.folder {
            Some(folder) => build(folder, (format, files), inventory.request, ledger),
            None => Err(Error::format(format!(
                "it holds {format} files ({}), whose samples are not read from inside an archive. Unpack it first, or choose:\n  \
fb.open(source, format=\"webdataset\")  # the bytes of each as a sample",
                inventory.describe(&files)
            ))),
        };
        readings.push(Reading { evidence: Evidence::Kind, sample, choice, build: Box::new(build) });
    }
    Ok(readings)
}

fn build(
    tree: &Folder,
    (format, mut files): (Format, Vec<usize>),
    request: &Request,
    ledger: &mut Ledger,
) -> Result<Built> {
    if format == Format::Parquet && !tree.is_listed() {
        keep_live(tree, &mut files, ledger)?;
    }
    ledger.tree.sort_naturally(&mut files);
    let (level, mut by_shard) = (Level::of(tree, &files), Labelled::default());
    if format.is_packed() || request.read.unit.is_none() {
        by_shard.columns = partitions(tree, &files)?;
        if tree.is_whole_folder() && request.classes != Classes::Ignore {
            refuse_label_shards(tree, &files)?;
            refuse_splits(tree, &files, level.wrapper)?;
            ledger.account.warnings.extend(incomplete(tree, &files));
        }
    } else if level.has_folders && !request.labels.is_given() {
        by_shard = level.label((&files.clone(), &mut files), &request.classes, ledger)?.unwrap_or_default();
    }
    ledger.take(files.iter().copied());
    if let Some((_, other)) = format.spec().companion {
        ledger.take_paths(&files.iter().map(|&file| tree.path(file).with_extension(other)).collect());
    }
    // An LMDB is a folder by itself.
    let are_all = tree.is_whole_folder() && tree.name(files[0]) != b"data.mdb";
    let shards = Shards { paths: files.iter().map(|&file| tree.location(file)).collect(), are_all };
    if format.is_archive() {
        return Ok(Built::Archives(format, shards));
    }
    let opened = open(format, &shards, by_shard, request)?;
    let is_labels = |&file: &usize| {
        is_table(tree.name(file)) && labels::is_named_so(&tree.path(file)) && !tree.name(file).contains(&b'/')
    };
    if request.labels == Labels::Find
        && opened.source.schema()?.position("label").is_err()
        && let Some(file) = (0..tree.count()).find(is_labels)
    {
        return Err(Error::format(format!(
            "this may hold the labels of the rows, but nothing shows which row is whose. Choose one:\n  \
fb.open(source, labels={})\n  fb.open(source, labels=False)",
            quoted(tree.path(file))
        ))
        .in_file(tree.path(file)));
    }
    Ok(Built::Opened(opened.into()))
}

/// Opens `shards` with their labels. `by_shard` has fields with a value for each, unless the shards have their own.
pub fn open(format: Format, shards: &Shards, mut by_shard: Labelled, request: &Request) -> Result<Opened> {
    let (mut opened, spans) = format.rows(shards, &request.read)?;
    let schema = opened.source.schema()?;
    by_shard.columns.retain(|column| schema.position(&column.field.name).is_err());
    if by_shard.has_label() {
        opened.classes = by_shard.classes;
    }
    opened.source = WithColumns::join(opened.source, by_shard.columns, Some(spans))?;
    opened.account.format = format.to_string();
    if format == Format::Jsonl {
        opened = labels::of_columns(opened, &shards.paths[0], request)?;
    }
    labels::of_rows(opened, request)
}

/// Files that are named like labels, among others that are not, have a row for each of theirs.
fn refuse_label_shards(tree: &Folder, files: &[usize]) -> Result<()> {
    let (labels, data): (Vec<_>, Vec<_>) =
        files.iter().map(|&file| tree.path(file)).partition(|path| labels::is_named_so(path));
    let split = |path: &PathBuf| (splits::words(&path.to_string_lossy()).0, path.extension().map(ToOwned::to_owned));
    let call = |path| {
        Some(format!(
            "\n  fb.open({}, labels={})",
            quoted(path),
            quoted(labels.iter().find(|own| split(own) == split(path))?)
        ))
    };
    if labels.is_empty() || labels.len() != data.len() {
        return Ok(());
    }
    let calls: String = data.iter().take(8).filter_map(call).collect();
    Err(Error::format(format!(
        "half of these files are named as the labels of the others. Open one pair at a time:{calls}"
    )))
}

/// A folder with shards for training and for testing is two datasets.
fn refuse_splits(tree: &Folder, files: &[usize], wrapper: &[u8]) -> Result<()> {
    let mut calls = BTreeMap::new();
    for &file in files {
        let (name, path) = (String::from_utf8_lossy(&tree.name(file)[wrapper.len()..]), tree.path(file));
        let place = |word: &str| (word.as_ptr().addr() - name.as_ptr().addr(), word.len());
        // A partition such as "split=train" becomes a field.
        let found = parts(&name)
            .filter(|word| Word::Split.is(word))
            .map(place)
            .find(|(start, _)| !name[..*start].ends_with('='));
        let stem = name.find(|c: char| c.is_ascii_digit()).unwrap_or(name.len());
        let (split, end) =
            found.map_or((String::new(), stem), |(start, len)| (name[start..][..len].to_lowercase(), start + len));
        calls.entry(split).or_insert_with(|| {
            let (path, after) = (path.to_string_lossy(), &name[end..]);
            let rest = if after.starts_with('/') || after.is_empty() { "" } else { "*" };
            format!("\n  fb.open({})", quoted(format!("{}{rest}", &path[..path.len() - after.len()])))
        });
    }
    if calls.len() < 2 {
        return Ok(());
    }
    let names = listed(calls.keys().map(|split| if split.is_empty() { "others" } else { split }), 6);
    Err(Error::format(format!(
        "the shards are of the splits {names}. Open each by itself, or all as one:{}\n  fb.open(source, classes=False)",
        calls.into_values().collect::<String>()
    )))
}

/// A warning if names such as `train-00003-of-00008` show that shards are missing.
fn incomplete(tree: &Folder, files: &[usize]) -> Option<String> {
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
fn keep_live(tree: &Folder, files: &mut Vec<usize>, ledger: &mut Ledger) -> Result<()> {
    let is_marked = |part: &[u8]| part.starts_with(b"_") && !part.contains(&b'=');
    let is_hidden = |file: &usize| tree.name(*file).split(|&byte| byte == b'/').any(is_marked);
    if !files.iter().all(is_hidden) {
        let hidden: Vec<_> = files.extract_if(.., |file| is_hidden(file)).collect();
        ledger.leave_out_aloud(&hidden, "named with a leading underscore", "A list of files opens them.");
    }
    let (mut tables, mut live) = (HashMap::new(), Vec::new());
    for &file in &*files {
        let (path, mut is_live) = (tree.path(file), true);
        for folder in path.ancestors().skip(1) {
            if !tables.contains_key(folder) {
                tables.insert(folder.to_owned(), delta::live_files(&tree.root().at(folder))?);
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
    ledger
        .leave_out(files.iter().copied().filter(|file| live.binary_search(file).is_err()), "removed by the Delta log");
    *files = live;
    if files.is_empty() {
        Err(Error::format("the Delta log has removed every file here. Check the path."))
    } else {
        Ok(())
    }
}

/// The fields that folders named `key=value` give, with a value for each of `files`.
fn partitions(tree: &Folder, files: &[usize]) -> Result<Vec<Column>> {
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
