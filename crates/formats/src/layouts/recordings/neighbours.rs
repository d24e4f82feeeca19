//! The files that lie with recordings and may describe them. Each folder is listed once, however many ask.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use forebay_core::storage::Location;
use forebay_core::{Result, parallel};

use crate::wire::names::is_hidden;

/// How the names of such files end.
const ENDINGS: [&str; 5] = [".tsv", "coordsystem.json", ".csv_bi", "summary.txt", ".edf"];

/// The sorted names in each folder.
pub struct Neighbours(HashMap<PathBuf, Vec<String>>);

impl Neighbours {
    pub fn list<'a>(store: &Location, folders: impl Iterator<Item = &'a Path>) -> Result<Self> {
        let list = |folder: &Path| {
            // A folder above may be closed to this user. A failure of the store stays with the guard around the opening.
            let entries = store.at(folder).list().unwrap_or_default();
            let names = entries.iter().filter_map(|(name, _)| name.to_str()).filter(|name| !is_hidden(name.as_bytes()));
            let mut names: Vec<_> =
                names.filter(|name| ENDINGS.iter().any(|end| ends_with(name, end))).map(str::to_owned).collect();
            names.sort_unstable();
            Ok((folder.to_owned(), names))
        };
        Ok(Self(parallel::map(folders.collect::<HashSet<_>>(), list)?.into_iter().collect()))
    }

    /// The names in `folder` that end so, in any letter case.
    pub fn ending<'a>(&'a self, folder: &Path, end: &'a str) -> impl Iterator<Item = &'a str> + use<'a> {
        self.0.get(folder).into_iter().flatten().map(String::as_str).filter(move |name| ends_with(name, end))
    }

    pub fn has(&self, path: &Path) -> bool {
        let (names, name) = (path.parent().and_then(|folder| self.0.get(folder)), path.file_name().unwrap_or_default());
        names.is_some_and(|names| names.binary_search_by(|own| own.as_bytes().cmp(name.as_encoded_bytes())).is_ok())
    }
}

fn ends_with(name: &str, end: &str) -> bool {
    name.len().checked_sub(end.len()).is_some_and(|start| name.as_bytes()[start..].eq_ignore_ascii_case(end.as_bytes()))
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// A file's name up to its first dot.
pub fn stem(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()?.split('.').next()).unwrap_or("")
}
