//! EDF files of annotations alone, such as hypnograms, and the recordings that they belong to.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use forebay_core::signal::{Annotation, Signal};
use forebay_core::storage::{Location, Mode, StoredFile};
use forebay_core::words::parts;
use forebay_core::{Kind, Result};

use super::entries::{self, Entry};
use super::neighbours::{Neighbours, folder_of, stem};
use crate::formats::{Format, edf};
use crate::layouts::Ledger;
use crate::parts::column::Column;
use crate::parts::recording::{Content, Identity, Opener, Parsed, Sidecar};

/// Words that say which of a night's files it is, and not which night.
const ROLES: &str =
    "psg hypnogram hypno hyp sleepscoring scoring scored stages staging annotations annotation annot events";
const DAY: f64 = 86_400.0;

fn holds_only_notes(parsed: &Parsed) -> bool {
    matches!(&parsed.content, Content::Recording(own) if own.axes().channels.is_empty())
}

/// The start of a name of Sleep-EDF, up to the night: `SC4001` is the first night of `SC400`. Two letters follow, of
/// which a hypnogram has its scorer's.
fn sleep_edf(path: &Path) -> Option<&str> {
    let word = stem(path).split('-').next()?;
    let is_one = word.len() == 8 && word.get(2..6)?.bytes().all(|byte| byte.is_ascii_digit());
    word.get(..6).filter(|_| is_one && (word.starts_with("SC4") || word.starts_with("ST7")))
}

/// The fields of recordings that are all of Sleep-EDF, which has two nights of most subjects.
pub fn describe(paths: &[&Path]) -> Vec<Column> {
    let Some(names) = paths.iter().map(|path| sleep_edf(path)).collect::<Option<Vec<_>>>() else { return Vec::new() };
    let subjects: Vec<_> = names.iter().map(|name| name.get(..5)).collect();
    vec![
        Column::strings("subject", Kind::Text, &subjects),
        Column::integers("session", names.iter().map(|name| name[5..].parse().ok())),
    ]
}

/// What the files of one night have in common.
fn night(path: &Path) -> (&Path, String) {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
    let words = stem.split(['-', '_', ' ', '.']).filter(|word| !ROLES.split(' ').any(|role| role == *word));
    (folder_of(path), sleep_edf(path).map_or_else(|| words.collect::<Vec<_>>().join("-"), str::to_owned))
}

fn numbers(path: &Path) -> Vec<&str> {
    let stem = path.file_stem().and_then(|stem| stem.to_str()).unwrap_or("");
    parts(stem).filter(|word| word.starts_with(|c: char| c.is_ascii_digit())).collect()
}

/// The days since some day long ago, unless the date is the one that stands for none.
fn day(identity: &Identity) -> Option<i64> {
    let [year, month, day] =
        identity.date.filter(|&date| date != [1985, 1, 1] && date.iter().all(|own| (0..10_000).contains(own)))?;
    let (year, month) = if month > 2 { (year, month - 3) } else { (year - 1, month + 9) };
    Some(365 * year + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + day)
}

/// The seconds from the start of `recording` to that of `notes`, if that can be the same night.
fn delay(recording: &Parsed, notes: &Parsed) -> Option<f64> {
    let Content::Recording(stored) = &recording.content else { return None };
    let (own, other) = (recording.identity.as_ref()?, notes.identity.as_ref()?);
    let (seconds, length) =
        (other.clock.zip(own.clock).map_or(0.0, |(a, b)| a - b), stored.axes().n_times as f64 / stored.axes().sfreq);
    let delay = match day(other).zip(day(own)) {
        Some((a, b)) => seconds + (a - b) as f64 * DAY,
        None => seconds - (seconds / DAY).round() * DAY,
    };
    (-DAY / 2.0 <= delay && delay < length).then_some(delay)
}

/// Whether the annotations of the file at `path` fit into `entry`. If so, they are added to its own.
fn give(entry: &mut Entry, (path, notes): (&Location, &Parsed)) -> Result<bool> {
    let Some((delay, stored)) = delay(&entry.parsed, notes).zip(entry.recording()) else { return Ok(false) };
    let later = move |note: Annotation| Annotation { onset: note.onset + delay, ..note };
    let parse = Box::new(move |bytes: &_| Ok(edf::annotations_of(bytes)?.into_iter().map(later).collect()));
    stored.sidecars.push(Sidecar { file: StoredFile::open(path, Mode::Lazy)?, parse, replaces: false });
    Ok(true)
}

/// Gives each file of annotations among `entries` to the recording beside it that is named like it. Without one, it
/// goes to the only recording that starts with it, unless their names have different numbers.
pub fn attach(entries: &mut Vec<Entry>, ledger: &mut Ledger) -> Result<()> {
    if entries.iter().all(|entry| holds_only_notes(&entry.parsed)) {
        return Ok(());
    }
    let all: Vec<_> = entries.extract_if(.., |entry| holds_only_notes(&entry.parsed)).collect();
    let paths: Vec<_> = entries.iter().filter(|_| !all.is_empty()).map(|entry| entry.path.to_path_buf()).collect();
    let mut nights = HashMap::<_, Vec<usize>>::new();
    paths.iter().enumerate().for_each(|(position, path)| nights.entry(night(path)).or_default().push(position));
    let mut unplaced = Vec::new();
    for mut notes in all {
        let starts_with_it = |&own: &usize| {
            folder_of(&paths[own]) == folder_of(&notes.path)
                && delay(&entries[own].parsed, &notes.parsed).is_some_and(|delay| delay.abs() < 1.0)
                && numbers(&notes.path).iter().zip(numbers(&paths[own])).all(|(a, b)| *a == b)
        };
        let named = nights.get(&night(&notes.path)).cloned();
        match named.unwrap_or_else(|| (0..paths.len()).filter(starts_with_it).collect())[..] {
            [only] if give(&mut entries[only], (&notes.path, &notes.parsed))? => ledger.take([notes.file]),
            _ => {
                notes.parsed.content =
                    Content::Other("annotations, and no one recording beside it has their name and time");
                unplaced.push(notes);
            }
        }
    }
    entries.extend(unplaced);
    Ok(())
}

/// Gives the recordings that have none yet the files beside them that are named alike, and were not among those `listed`.
pub fn attach_unlisted(
    entries: &mut [Entry],
    listed: &HashSet<PathBuf>,
    neighbours: &Neighbours,
    opener: &Opener,
) -> Result<()> {
    let folders: HashSet<_> = listed.iter().map(|path| folder_of(path)).collect();
    let others = folders.into_iter().flat_map(|folder| neighbours.ending(folder, ".edf").map(|name| folder.join(name)));
    let others: Vec<_> = others.filter(|path| !listed.contains(path)).collect();
    let mut nights = HashMap::<_, Vec<&PathBuf>>::new();
    others.iter().for_each(|path| nights.entry(night(path)).or_default().push(path));
    for entry in entries.iter_mut() {
        let path = entry.path.clone();
        let lacks = entry.recording().is_some_and(|own| own.sidecars.is_empty() && !own.axes().channels.is_empty());
        for other in nights.get(&night(&path)).filter(|_| lacks).into_iter().flatten().map(|other| path.at(other)) {
            let notes = entries::parse(&other, Format::Edf, opener).map_err(|error| error.in_file(&other))?;
            if holds_only_notes(&notes) && !give(entry, (&other, &notes))? {
                entry.parsed.warnings.push(format!("{} is of another time, and is not read with it.", other.display()));
            }
        }
    }
    Ok(())
}
