//! The other splits of a dataset, whose classes are numbered together with its own.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use forebay_core::words::{Word, parts};

use crate::listing::Places;

/// The words that name a split in `name`, and the other words, in lower case.
pub fn words(name: &str) -> (Vec<String>, Vec<String>) {
    parts(name).map(str::to_lowercase).partition(|word| Word::Split.is(word))
}

/// The files or folders beside `path` whose names differ from its own only in the split, such as `val.csv` beside
/// `train.csv`.
pub fn siblings(places: &dyn Places, path: &Path) -> Vec<PathBuf> {
    let read = |path: &Path| words(&path.file_name().unwrap_or_default().to_string_lossy());
    let ((split, rest), Some(folder)) = (read(path), path.parent()) else { return Vec::new() };
    let is_sibling =
        |other: &PathBuf| matches!(read(other), (own, others) if !own.is_empty() && own != split && others == rest);
    if split.is_empty() {
        Vec::new()
    } else {
        places.entries(folder).into_iter().map(|(other, _)| other).filter(is_sibling).collect()
    }
}

/// The names of the folders in each other split's counterpart of `folder`, which is a split or lies directly in one.
pub fn sibling_folders(places: &dyn Places, folder: &Path) -> Vec<BTreeSet<Vec<u8>>> {
    let (name, above) = (folder.file_name().unwrap_or_default(), folder.parent().unwrap_or(folder));
    // An archive that was unpacked into a folder of its name gives "train/train".
    let within = |other: PathBuf| {
        other.join(if Some(name) == above.file_name() { other.file_name().unwrap_or(name) } else { name })
    };
    let others = siblings(places, folder).into_iter().chain(siblings(places, above).into_iter().map(within));
    let folders = |other: PathBuf| {
        let inner = places.entries(&other).into_iter().filter(|(_, is_folder)| *is_folder);
        inner.filter_map(|(path, _)| path.file_name().map(OsStr::as_encoded_bytes).map(<[u8]>::to_vec)).collect()
    };
    others.map(folders).collect()
}

/// Adds to `own` the classes of those `others` that share one with it, also by way of another.
pub fn unite<T: Ord>(own: &mut BTreeSet<T>, mut others: Vec<BTreeSet<T>>) {
    while let Some(other) = others.iter().position(|other| !other.is_disjoint(own)) {
        own.extend(others.swap_remove(other));
    }
}
