//! Staging in an object store, which has neither locks nor renames. Each plan has a hidden folder of its own, and its
//! shards are copied from there within the store. Meanwhile a mark keeps the destination from being opened.

use std::collections::HashSet;

use forebay_core::storage::{EntryKind, Location};
use forebay_core::{Result, parallel};
use forebay_formats::UNFINISHED;

use super::check_names;

pub fn each<T: Send>(files: &[Location], work: impl Fn(&Location) -> Result<T> + Sync) -> Result<Vec<T>> {
    parallel::remotely(true, || parallel::map(files, work))
}

/// The objects below `folder`, apart from those in folders that are not `entered`.
pub fn below(folder: &Location, entered: fn(&[u8]) -> bool) -> Result<Vec<Location>> {
    let mut files = Vec::new();
    for (name, kind) in folder.list_some(usize::MAX)?.unwrap_or_default().iter() {
        match kind {
            EntryKind::Folder if entered(name.as_encoded_bytes()) => files.extend(below(&folder.join(name), entered)?),
            EntryKind::Folder => {}
            _ => files.push(folder.join(name)),
        }
    }
    Ok(files)
}

fn is_shown(name: &[u8]) -> bool {
    !name.starts_with(b".")
}

/// The objects that an output at `destination` replaces. A store can have an object and a folder of one name.
pub fn at_risk(destination: &Location) -> Result<Vec<Location>> {
    let mut files = below(destination, is_shown)?;
    files.retain(|file| file.file_name().is_some_and(|name| is_shown(name.as_encoded_bytes())));
    files.extend(destination.is_file()?.then(|| destination.clone()));
    Ok(files)
}

/// Fails unless what is at `destination` may be replaced. What was never finished always may.
pub fn check_free(destination: &Location, overwrite: bool) -> Result<()> {
    let entries = destination.list_some(usize::MAX)?.unwrap_or_default();
    let names = || entries.iter().map(|(name, _)| name);
    if !names().any(|name| is_shown(name.as_encoded_bytes())) && !destination.is_file()? {
        return Ok(());
    }
    check_names(destination, names(), overwrite || names().any(|name| name == UNFINISHED))
}

pub fn remove_below(folder: &Location) -> Result<()> {
    each(&below(folder, |_| true)?, Location::remove).map(drop)
}

/// Copies each object to its place at or below `destination`, and removes what was there before.
pub fn publish(moves: &[(Location, Location)], destination: &Location, overwrite: bool) -> Result<()> {
    check_free(destination, overwrite)?;
    let (mut old, mark) = (at_risk(destination)?, destination.join(UNFINISHED));
    let new: HashSet<_> = moves.iter().map(|(_, to)| &**to).collect();
    old.retain(|file| !new.contains(&**file));
    if moves.len() > 1 || !old.is_empty() {
        mark.write(b"Forebay was moving shards into this folder, and has not finished.\n")?;
    }
    // A few at a time, since a store that cannot copy has each object pass through here.
    let lots = moves.chunks(moves.len().div_ceil(if moves.len() > 256 { 32 } else { 4 }).max(1));
    parallel::remotely(true, || parallel::map(lots, |lot| lot.iter().try_for_each(|(from, to)| to.copy_from(from))))?;
    each(&old, Location::remove)?;
    if mark.exists()? { mark.remove() } else { Ok(()) }
}
