//! BIDS: which files are its recordings, what their names say, and which tables speak for each.

mod channels;
mod events;

use std::path::{Path, PathBuf};

use forebay_core::signal::Signal;
use forebay_core::storage::{Location, Mode, StoredFile};
use forebay_core::{Error, Kind, Result, parallel};

use super::entries::Entry;
use super::neighbours::{Neighbours, stem};
use crate::layouts::labels::{self, Table};
use crate::listing::Tree;
use crate::parts::column::Column;
use crate::parts::recording::{Content, Opener, Sidecar};
use crate::wire::text;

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

/// What the name of a recording ends in.
const SUFFIXES: [&str; 5] = ["eeg", "ieeg", "meg", "nirs", "emg"];

fn entities(stem: &str) -> impl Iterator<Item = (&str, &str)> {
    stem.split('_').filter_map(|word| word.split_once('-')).filter(|(_, value)| !value.is_empty())
}

fn entity<'a>(path: &'a Path, key: &str) -> Option<&'a str> {
    entities(stem(path)).find(|(own, _)| *own == key).map(|(_, value)| value)
}

fn is_named(path: &Path) -> bool {
    stem(path).starts_with("sub-") && entity(path, "sub").is_some()
}

/// The folder of its subject that `path` lies in.
fn subject_folder(path: &Path) -> Option<&Path> {
    let name = stem(path).split('_').next().filter(|_| is_named(path))?;
    path.ancestors().skip(1).take(3).find(|folder| folder.file_name().is_some_and(|own| own == name))
}

/// Whether it is named and placed just as BIDS asks.
fn is_proper(path: &Path) -> bool {
    let Some((keys, suffix)) = stem(path).rsplit_once('_') else { return false };
    let is_in_its_type = path.parent().is_some_and(|folder| SUFFIXES.contains(&stem(folder)));
    SUFFIXES.contains(&suffix)
        && keys.split('_').all(|word| word.contains('-'))
        && is_in_its_type
        && subject_folder(path).is_some()
}

/// If `files` are those of a BIDS dataset: its raw data, and the recordings that stray among that.
pub fn sort(tree: &dyn Tree, files: &[usize]) -> Option<(Vec<usize>, Vec<usize>)> {
    let is_raw = |&file: &usize| {
        let is_in = |folder: &&[u8]| tree.name(file).split_inclusive(|&byte| byte == b'/').any(|part| part == *folder);
        tree.is_listed() || !NOT_RAW.iter().any(is_in)
    };
    let raw: Vec<_> = files.iter().copied().filter(is_raw).collect();
    let (proper, strays): (Vec<_>, Vec<_>) = raw.iter().partition(|&&file| is_proper(&tree.path(file)));
    if !proper.is_empty() {
        return Some(if tree.is_listed() { (raw, Vec::new()) } else { (proper, strays) });
    }
    let are_named = |files: &Vec<usize>| !files.is_empty() && files.iter().all(|&file| is_named(&tree.path(file)));
    [raw, files.to_vec()].into_iter().find(are_named).map(|files| (files, Vec::new()))
}

/// The fields of recordings with BIDS names, and the subject of each.
pub fn describe(paths: &[&Path]) -> (Vec<Column>, Vec<String>) {
    let column = |(key, name): &(&str, &str)| {
        let cells: Vec<_> = paths.iter().map(|path| entity(path, key)).collect();
        cells.iter().any(Option::is_some).then(|| Column::strings(name, Kind::Text, &cells))
    };
    let subjects = paths.iter().map(|path| entity(path, "sub").unwrap_or("").to_owned());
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

/// The folders whose tables can speak for the recording at `path`, from its own up to that of the dataset.
pub fn levels(path: &Path) -> impl Iterator<Item = &Path> {
    let top = subject_folder(path).and_then(Path::parent);
    let count = top.map_or(1, |top| path.components().count() - top.components().count());
    path.ancestors().skip(1).take(count)
}

/// The file that ends in `suffix` and speaks for the recording at `path`: the nearest whose name says nothing that the
/// recording's does not, and of several there the one that says most.
fn inherited(path: &Location, suffix: &str, neighbours: &Neighbours) -> Result<Option<Location>> {
    let is_own =
        |(key, value): (&str, &str)| entity(path, key).is_some_and(|own| labels::loose(own) == labels::loose(value));
    let fit = |name: &str| {
        let keys = Some(&name[..name.len() - suffix.len()]).filter(|keys| keys.is_empty() || keys.ends_with('_'))?;
        // Positions can be there in several spaces, of which the name of a recording says nothing.
        let said = || entities(keys).filter(|(key, _)| *key != "space");
        let is_well_formed = keys.split_terminator('_').all(|word| word.contains('-'));
        (is_well_formed && said().all(is_own)).then(|| (said().count(), keys.contains("space-CapTrak")))
    };
    for folder in levels(path) {
        let mut found: Vec<_> = neighbours.ending(folder, suffix).filter_map(|name| Some((fit(name)?, name))).collect();
        found.sort_by_key(|&(fit, _)| std::cmp::Reverse(fit));
        match found[..] {
            [] => {}
            [(a, first), (b, second), ..] if a == b && !second.contains("space-") => {
                return Err(
                    Error::format(format!("both {first} and {second} speak for it. Keep one of them.")).in_file(path)
                );
            }
            [(_, name), ..] => return Ok(Some(path.at(folder.join(name)))),
        }
    }
    Ok(None)
}

/// The table in `bytes` that has `column`. No cell goes on in the next line, so a lone quotation mark is text.
fn table(bytes: &[u8], column: &str) -> Result<(Table, usize)> {
    let escaped =
        |cell: &str| if cell.starts_with('"') { format!("\"{}\"", cell.replace('"', "\"\"")) } else { cell.to_owned() };
    let line = |line: &str| match line.matches('"').count() % 2 {
        0 => format!("{line}\n"),
        _ => line.split('\t').map(escaped).collect::<Vec<_>>().join("\t") + "\n",
    };
    let lines: String = text::decode(bytes)?.lines().map(line).collect();
    let found = labels::headed(lines.as_bytes(), |name| labels::letters(name) == column)?;
    let found = found.and_then(|table| table.position(column).map(|position| (table, position)));
    found.ok_or_else(|| Error::format(format!("it has no column {column:?}. Add one, as BIDS asks.")))
}

/// Tells one recording what its tables say. Returns those that were read at once.
fn inform(entry: &mut Entry, neighbours: &Neighbours, opener: &Opener) -> Result<Vec<PathBuf>> {
    let (path, mut read) = (entry.path.clone(), Vec::new());
    if let Some((stored, events)) = entry.recording().zip(inherited(&path, "events.tsv", neighbours)?) {
        // A link to nothing, as in a DataLad dataset that was fetched in part, is an error.
        stored.sidecars.push(Sidecar {
            file: StoredFile::open(&events, Mode::Lazy)?,
            parse: Box::new(events::parse),
            replaces: true,
        });
    }
    // Saved epochs have been worked on, and know their channels better than the tables of the raw data do.
    let Content::Recording(stored) = &mut entry.parsed.content else { return Ok(read) };
    let mut own = stored.axes().channels.to_vec();
    if let Some(table) = inherited(&path, "channels.tsv", neighbours)? {
        channels::describe(&mut own, &table.read()?).map_err(|error| error.in_file(&table))?;
        read.push(table.to_path_buf());
    }
    if let Some(table) = inherited(&path, "electrodes.tsv", neighbours)? {
        let name = table.file_name().unwrap_or_default().to_string_lossy();
        let twin = table.with_file_name(format!("{}coordsystem.json", &name[..name.len() - "electrodes.tsv".len()]));
        let system = if neighbours.has(&twin) { Some(twin) } else { inherited(&path, "coordsystem.json", neighbours)? };
        if let Some(system) = system {
            let frame = channels::Frame::parse(&system.read()?).map_err(|error| error.in_file(&system))?;
            frame
                .map_or(Ok(()), |frame| frame.place(&mut own, &table.read()?))
                .map_err(|error| error.in_file(&table))?;
            read.extend([table.to_path_buf(), system.to_path_buf()]);
        }
    }
    stored.describe(opener.channels(own, &mut entry.parsed.warnings));
    Ok(read)
}

/// Tells the recordings that have BIDS names what their tables say. Returns the files that were read at once.
pub fn attach(entries: &mut [Entry], neighbours: &Neighbours, opener: &Opener) -> Result<Vec<PathBuf>> {
    let named: Vec<_> = entries.iter_mut().filter(|entry| is_named(&entry.path)).collect();
    Ok(parallel::map(named, |entry| inform(entry, neighbours, opener))?.concat())
}
