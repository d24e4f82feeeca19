//! Label files: finding one, matching its rows to samples, and turning its columns into fields.

mod delimited;
mod json;
mod matching;
mod names;
mod people;
mod table;
mod text;
mod typing;

use forebay_core::storage::disk;
use std::path::{Path, PathBuf};

use forebay_core::{Error, Result, listed};
use names::NameIndex;
pub use people::People;
use table::Table;
pub use text::decode as decode_text;
pub use typing::{column, is_blank};

use crate::column::{Column, WithColumns};
use crate::paths::{natural, split_extension, split_folder};
use crate::tree::Tree;
use crate::{Labels, Opened, Options};

/// The fields that a label file or class folders give.
#[derive(Default)]
pub struct Labelled {
    pub columns: Vec<Column>,
    pub classes: Option<Vec<String>>,
}

impl Labelled {
    pub fn has_label(&self) -> bool {
        self.columns.iter().any(|column| column.field.name == "label")
    }
}

/// The samples to be labelled.
struct Samples<'a> {
    count: usize,
    /// Their files. Rows of one file have none.
    files: Option<(&'a dyn Tree, &'a [usize])>,
    names: NameIndex,
    folders_name_classes: bool,
}

impl Samples<'_> {
    /// The samples in the order that a file without names lists them in.
    fn by_line(&self) -> Vec<usize> {
        let mut order: Vec<_> = (0..self.count).collect();
        if let Some((tree, files)) = self.files.filter(|(tree, _)| !tree.is_listed()) {
            let key = |sample: usize| (tree.shard(files[sample]), tree.name(files[sample]));
            order.sort_by(|&a, &b| key(a).0.cmp(&key(b).0).then_with(|| natural(key(a).1, key(b).1)));
        }
        order
    }

    fn describe(&self, sample: usize) -> String {
        match self.files {
            Some((tree, files)) => String::from_utf8_lossy(tree.name(files[sample])).into_owned(),
            None => format!("sample {sample}"),
        }
    }
}

/// Whether a file's extension is that of a label file.
pub fn may_hold_labels(name: &[u8]) -> bool {
    let extension = split_extension(name).1;
    ["csv", "tsv", "txt", "json", "jsonl", "ndjson"]
        .iter()
        .any(|known| known.as_bytes().eq_ignore_ascii_case(extension))
}

fn read_table(bytes: &[u8], names: &NameIndex) -> Result<Table> {
    let text = text::decode(bytes);
    // JSON under a comment or a code fence is refused as JSON, so that its lines are never taken for labels.
    let is_content = |line: &&str| !line.is_empty() && !line.starts_with("//") && !line.starts_with("```");
    let is_json = text.lines().map(str::trim).find(is_content).is_some_and(|line| line.starts_with(['{', '[']));
    if is_json { json::parse(&text) } else { delimited::parse(&text, names) }
}

/// The table in `bytes`, if a row near its top names a column with one of `words`. That row is its header.
pub fn headed(bytes: &[u8], words: &[&str]) -> Result<Option<Table>> {
    let mut table = read_table(bytes, &NameIndex::default())?;
    let is_header = |row: &table::Row| row.texts().any(|cell| words.contains(&&*table::letters(&cell)));
    if let Some(at) = table.rows.iter().take(matching::TOP).position(is_header).filter(|_| table.header.is_none()) {
        table.take_header(at);
        table.drop_repeated_headers();
    }
    Ok(table.column(words).map(|_| table))
}

/// Whether a StyleGAN `dataset.json` says that there are no labels. The folders beside it are then only buckets.
pub fn says_unlabelled(tree: &dyn Tree, wrapper: &[u8], options: &Options) -> bool {
    let is_note =
        |&file: &usize| tree.name(file).strip_suffix(b"dataset.json").is_some_and(|at| wrapper.starts_with(at));
    let note = |file| serde_json::from_slice::<serde_json::Value>(&tree.peek(file).ok()?.head(1 << 16).ok()?).ok();
    options.labels == Labels::Find
        && (0..tree.count())
            .filter(is_note)
            .filter_map(note)
            .any(|note| note.get("labels").is_some_and(|labels| labels.is_null()))
}

/// The labels in the file that the user named.
fn of_named_file(
    (path, bytes): (&Path, &[u8]),
    samples: &Samples,
    options: &Options,
    warnings: &mut Vec<String>,
) -> Result<Labelled> {
    let mut labelled = || {
        let matched = matching::rows_of(read_table(bytes, &samples.names)?, samples, path, warnings)?;
        let labelled = typing::columns(&matched, samples, options)?;
        if labelled.columns.is_empty() {
            return Err(Error::format("the file has no labels, only names. Add a column of labels."));
        }
        Ok(labelled)
    };
    labelled().map_err(|error| error.in_file(path))
}

/// Gives each row of `opened` the labels on its line of `path`.
pub fn attach_by_line(mut opened: Opened, path: &Path, options: &Options) -> Result<Opened> {
    let count = opened.source.count() as usize;
    let samples = Samples { count, files: None, names: NameIndex::default(), folders_name_classes: false };
    let labelled = of_named_file((path, &disk::read(path)?), &samples, options, &mut opened.warnings)?;
    Ok(Opened {
        source: WithColumns::join(opened.source, labelled.columns, None)?,
        classes: labelled.classes.or(opened.classes),
        ..opened
    })
}

/// The labels of `files`, from the file that the user named or from one in the folders that wrap them.
pub fn of_tree(
    tree: &dyn Tree,
    files: &[usize],
    (wrapper, folders_name_classes): (&[u8], bool),
    options: &Options,
    warnings: &mut Vec<String>,
) -> Result<Labelled> {
    let samples = || Samples {
        count: files.len(),
        files: Some((tree, files)),
        names: NameIndex::of(tree, files),
        folders_name_classes,
    };
    let beside = |&file: &usize| {
        let (name, own) = (tree.name(file), split_folder(tree.name(file)).1);
        may_hold_labels(own) && wrapper.starts_with(&name[..name.len() - own.len()])
    };
    let candidates: Vec<_> = match &options.labels {
        Labels::File(path) => {
            let inside = (0..tree.count()).find(|&file| tree.name(file) == path.as_os_str().as_encoded_bytes());
            return match inside {
                Some(file) if !disk::exists(path)? => {
                    of_named_file((&tree.path(file), &tree.peek(file)?.head(u64::MAX)?), &samples(), options, warnings)
                }
                _ => of_named_file((path, &disk::read(path)?), &samples(), options, warnings),
            };
        }
        Labels::Find if !tree.is_listed() => (0..tree.count()).filter(beside).collect(),
        Labels::Find | Labels::Ignore => Vec::new(),
    };
    if candidates.is_empty() {
        return Ok(Labelled::default());
    }

    let samples = samples();
    let mut found: Vec<(usize, PathBuf, Table)> = Vec::new();
    // Captions that lie beside each sample are no label files.
    for file in candidates.into_iter().filter(|&file| !samples.names.shares_stem(tree.name(file))) {
        let path = tree.path(file);
        let name = String::from_utf8_lossy(split_folder(tree.name(file)).1).to_lowercase();
        let named_so = ["label", "target"].iter().any(|word| name.contains(word)) || name == "dataset.json";
        let bytes = tree.peek(file)?;
        match read_table(&bytes.get(0, bytes.size())?, &samples.names) {
            Ok(table) if matching::holds_labels(&table, &samples, named_so) => {
                found.push((tree.shard(file), path, table))
            }
            Err(error) if named_so => return Err(error.advise(OR_IGNORE).in_file(path)),
            _ => {}
        }
    }
    found.sort_by(|a, b| (a.0, &a.1).cmp(&(b.0, &b.1)));
    if found.windows(2).any(|pair| pair[0].0 == pair[1].0) {
        let calls = listed(found.iter().map(|(_, path, _)| format!("labels={path:?}")), 5);
        return Err(Error::format(format!("several files could hold the labels. Choose one: {calls}. {OR_IGNORE}")));
    }
    let Some((_, path, _)) = found.first() else { return Ok(Labelled::default()) };
    let path = path.clone();
    let by_shard = found.into_iter().map(|(shard, path, table)| (shard, (path, table))).collect();
    let matched = matching::rows_of_shards(by_shard, &samples, warnings);
    matched
        .and_then(|matched| typing::columns(&matched, &samples, options))
        .map_err(|e| e.advise(OR_IGNORE).in_file(path))
}

const OR_IGNORE: &str = "To open the samples without a label file, pass labels=False.";
