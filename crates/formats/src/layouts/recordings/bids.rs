//! BIDS: what the names of recordings say, and the tables that lie with them.

use std::path::Path;

use forebay_core::signal::Annotation;
use forebay_core::storage::{Location, Mode, Region, StoredFile};
use forebay_core::{Error, Kind, Result};

use crate::layouts::labels;
use crate::listing::Tree;
use crate::parts::column::Column;
use crate::parts::recording::Sidecar;

/// The keys in a name, and the fields that they become.
const ENTITIES: [(&str, &str); 8] = [
    ("sub", "subject"),
    ("ses", "session"),
    ("task", "task"),
    ("acq", "acquisition"),
    ("run", "run"),
    ("proc", "processing"),
    ("recording", "recording"),
    ("desc", "description"),
];
/// The folders of a dataset that hold other things than its raw data.
const NOT_RAW: [&[u8]; 4] = [b"derivatives/", b"sourcedata/", b"code/", b"stimuli/"];

/// A file's name up to its first dot.
fn stem(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()?.split('.').next()).unwrap_or("")
}

fn entity<'a>(path: &'a Path, key: &str) -> Option<&'a str> {
    stem(path).split('_').find_map(|word| word.strip_prefix(key)?.strip_prefix('-')).filter(|value| !value.is_empty())
}

/// Whether `files` have BIDS names. If so, leaves in it only the raw data.
pub fn keep_raw(tree: &dyn Tree, files: &mut Vec<usize>) -> bool {
    let is_raw = |&file: &usize| {
        let is_in = |folder: &&[u8]| tree.name(file).split_inclusive(|&byte| byte == b'/').any(|part| part == *folder);
        tree.is_listed() || !NOT_RAW.iter().any(is_in)
    };
    let raw: Vec<_> = files.iter().copied().filter(is_raw).collect();
    let is_named = |files: &[usize]| {
        !files.is_empty()
            && files
                .iter()
                .map(|&file| tree.path(file))
                .all(|path| stem(&path).starts_with("sub-") && entity(&path, "sub").is_some())
    };
    if is_named(&raw) {
        *files = raw;
    }
    is_named(files)
}

/// The fields of recordings that all have BIDS names, and the subject of each.
pub fn describe(paths: &[&Path]) -> (Vec<Column>, Vec<String>) {
    let column = |(key, name): &(&str, &str)| {
        let cells: Vec<_> = paths.iter().map(|path| entity(path, key)).collect();
        cells.iter().any(Option::is_some).then(|| Column::strings(name, Kind::Text, &cells))
    };
    let subjects = paths.iter().filter_map(|path| entity(path, "sub")).map(str::to_owned);
    (ENTITIES.iter().filter_map(column).collect(), subjects.collect())
}

/// The `participants.tsv` that speaks for all of `paths`: in the folder that holds them all, or above their subject's.
pub fn participants(store: &Location, paths: &[&Path]) -> Result<Option<Location>> {
    let mut folders =
        paths[0].ancestors().skip(1).skip_while(|folder| !paths.iter().all(|path| path.starts_with(folder)));
    let above_subject = folders.clone().take(3).find(|folder| stem(folder).starts_with("sub-")).and_then(Path::parent);
    Location::first(
        folders.next().into_iter().chain(above_subject).map(|folder| store.at(folder.join("participants.tsv"))),
        Location::is_file,
    )
}

/// The `_events.tsv` of a recording, if it has one.
pub fn events(path: &Location) -> Result<Option<Sidecar>> {
    let words: Vec<_> =
        stem(path).split('_').filter(|word| word.contains('-') && !word.starts_with("split-")).collect();
    let path = path.with_file_name(format!("{}_events.tsv", words.join("_")));
    // A link to nothing, as in a DataLad dataset that was fetched in part, is an error.
    let file = path.kind()?.map(|_| StoredFile::open(&path, Mode::Lazy)).transpose()?;
    Ok(file.map(|file| Sidecar { file, parse: parse_events }))
}

fn parse_events(file: &Region) -> Result<Vec<Annotation>> {
    let table = labels::headed(&file.head(u64::MAX)?, |name| labels::letters(name) == "onset")?;
    let table = table.ok_or_else(|| Error::format("it has no column \"onset\". Add one, in seconds."))?;
    let (onset, duration) = (table.position("onset"), table.position("duration"));
    let texts = ["trial_type", "value", "stim_type"].map(|name| table.position(name));
    let mut annotations = Vec::new();
    for &row in &table.rows {
        let cell = |column: Option<usize>| Some(table.text(row, column?)).filter(|text| !labels::is_blank(text));
        let seconds = |column| {
            let Some(text) = cell(column) else { return Ok(None) };
            table.number(text).map(Some).ok_or_else(|| {
                Error::format(format!("{text:?} on line {} is no number. Write seconds there, or n/a.", row.line))
            })
        };
        if let Some(onset) = seconds(onset)? {
            let description = texts.into_iter().find_map(cell).map_or("n/a".to_owned(), Into::into);
            annotations.push(Annotation { onset, duration: seconds(duration)?.unwrap_or(0.0), description });
        }
    }
    Ok(annotations)
}
