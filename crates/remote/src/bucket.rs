//! The names in one bucket, host or repository. Each answer is kept, so a dataset sees the versions that it opened.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use forebay_core::fork::ForkSafe;
use forebay_core::storage::Names;

use crate::failure::{Failure, Outcome};
use crate::services::{Entry, Service, Turns};

/// About the entries that one request lists.
const PAGE: usize = 1000;

/// Entries of a folder, by name.
pub struct Listing {
    names: Names,
    entries: Vec<Entry>,
}

impl Listing {
    /// Where a file and a folder have one name, the file is a tool's mark for the folder.
    fn new(mut found: Vec<(String, Entry)>) -> Self {
        found.sort_unstable_by(|a, b| (&a.0, a.1 != Entry::Folder).cmp(&(&b.0, b.1 != Entry::Folder)));
        found.dedup_by(|a, b| a.0 == b.0);
        Self {
            names: found.iter().map(|own| own.0.as_bytes()).collect(),
            entries: found.iter().map(|own| own.1).collect(),
        }
    }

    fn find(&self, name: &str) -> Option<Entry> {
        let place = |entry| self.entries.element_offset(entry).unwrap_or(0);
        self.entries
            .binary_search_by(|entry| self.names.get(place(entry)).cmp(name.as_bytes()))
            .ok()
            .map(|at| self.entries[at])
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], Entry)> {
        self.names.iter().zip(self.entries.iter().copied())
    }
}

#[derive(Default)]
struct Known {
    names: HashMap<String, Option<Entry>>,
    /// `None` where there is no such folder.
    folders: HashMap<String, Option<Arc<Listing>>>,
    /// How many names of each folder were asked for one by one.
    asked: HashMap<String, usize>,
    /// The keys that the user named.
    named: HashSet<String>,
}

pub struct Bucket {
    pub service: Arc<dyn Service>,
    pub root: String,
    /// Unless others write to it meanwhile.
    known: Option<ForkSafe<Known>>,
    turns: Turns,
}

fn split(key: &str) -> (&str, &str) {
    key.rsplit_once('/').unwrap_or(("", key))
}

fn is_within(key: &str, folder: &str) -> bool {
    folder.is_empty() || key.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

fn if_there<T>(outcome: Outcome<T>) -> Outcome<Option<T>> {
    outcome.map(Some).or_else(|failure| if failure == Failure::Absent { Ok(None) } else { Err(failure) })
}

impl Known {
    /// What `key` leads to, if that follows from an earlier answer.
    fn recall(&self, key: &str) -> Option<Option<Entry>> {
        if let Some(entry) = self.names.get(key) {
            return Some(*entry);
        } else if key.is_empty() || matches!(self.folders.get(key), Some(Some(_))) {
            return Some(Some(Entry::Folder));
        }
        let (folder, name) = split(key);
        match self.folders.get(folder) {
            Some(listing) => Some(listing.as_ref().and_then(|listing| listing.find(name))),
            None => matches!(self.recall(folder), Some(None)).then_some(None),
        }
    }
}

impl Bucket {
    pub fn new(service: Arc<dyn Service>, root: String, remembers: bool) -> Self {
        Self { service, root, known: remembers.then(ForkSafe::default), turns: Turns::default() }
    }

    fn with_known<T>(&self, work: impl FnOnce(&mut Known) -> T) -> Option<T> {
        self.known.as_ref().map(|known| work(&mut known.lock()))
    }

    pub fn name(&self, key: &str) {
        self.with_known(|known| {
            known.named.insert(key.to_owned());
            if !self.service.has_listings() {
                known.names.extend(key.match_indices('/').map(|(at, _)| (key[..at].to_owned(), Some(Entry::Folder))));
            }
        });
    }

    /// Whether a denial only means that opening has looked for something that may lie around the data. Without the
    /// right to list, a store denies all that is not there.
    pub fn is_beside_the_point(&self, key: &str, is_listed: bool) -> bool {
        let is_asked_for = |named: &String| match is_listed {
            true => is_within(key, named.find(['*', '?', '[', '{']).map_or(named, |at| split(&named[..at]).0)),
            false => key == named,
        };
        let is_named = self.with_known(|known| known.named.iter().any(is_asked_for)).unwrap_or(true);
        (!is_listed && key.contains('{')) || (self.service.retries().has_worked() && !is_named)
    }

    pub fn recall(&self, key: &str) -> Option<Option<Entry>> {
        self.with_known(|known| known.recall(key)).flatten()
    }

    /// What `key` leads to.
    pub async fn stat(&self, key: &str) -> Outcome<Option<Entry>> {
        let folder = split(key).0;
        if self.known.is_some() && self.service.has_listings() {
            // Once many names of a folder are wanted, as many pages of it are worth a try.
            let _turn = self.turns.take(folder).await;
            let count =
                |known: &mut Known| *known.asked.entry(folder.to_owned()).and_modify(|count| *count += 1).or_insert(1);
            if self.recall(key).is_none()
                && let Some(count @ 8..) = self.with_known(count).filter(|count| count.is_power_of_two())
                && let Err(failure @ Failure::Down(_)) = self.ask_list(folder, count * PAGE / 2).await
            {
                return Err(failure);
            }
        }
        if let Some(entry) = self.recall(key).or(key.is_empty().then_some(Some(Entry::Folder))) {
            return Ok(entry);
        }
        let entry = match self.service.head(key).await.map(if_there) {
            None => self.list(folder, usize::MAX).await?.and_then(|listing| listing.find(split(key).1)),
            Some(Ok(Some(Entry::File(version)))) if version.size > 0 => Some(Entry::File(version)),
            Some(head @ (Ok(_) | Err(Failure::Denied(_)))) if self.service.has_listings() => {
                match self.ask_list(key, 1).await {
                    Ok(Some(_)) => Some(Entry::Folder),
                    Ok(None) | Err(Failure::Denied(_)) => head?,
                    Err(failure) => return Err(failure),
                }
            }
            Some(head) => head?,
        };
        Ok(self.with_known(|known| *known.names.entry(key.to_owned()).or_insert(entry)).unwrap_or(entry))
    }

    /// At least `most` entries of `folder`, if there is one.
    pub async fn list(&self, folder: &str, most: usize) -> Outcome<Option<Arc<Listing>>> {
        let _turn = self.turns.take(folder).await;
        self.ask_list(folder, most).await
    }

    async fn ask_list(&self, folder: &str, most: usize) -> Outcome<Option<Arc<Listing>>> {
        let recall = |known: &mut Known| {
            let is_absent =
                self.service.has_listings() && matches!(known.recall(folder), Some(None | Some(Entry::File(_))));
            known.folders.get(folder).cloned().or(is_absent.then_some(None))
        };
        if let Some(listing) = self.with_known(recall).flatten() {
            return Ok(listing);
        }
        let found = if_there(self.service.clone().list(folder, most).await)?;
        let is_whole = found.as_ref().is_none_or(|(_, is_whole)| *is_whole);
        let listing = found
            .filter(|(found, _)| !found.is_empty() || folder.is_empty())
            .map(|(found, _)| Arc::new(Listing::new(found)));
        let keep = |known: &mut Known| known.folders.entry(folder.to_owned()).or_insert(listing.clone()).clone();
        Ok(is_whole.then(|| self.with_known(keep)).flatten().unwrap_or(listing))
    }
}
