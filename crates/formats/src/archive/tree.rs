//! The members of some archives, as a tree.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use forebay_core::storage::Region;
use forebay_core::{Context, Error, Result, Spans, listed};

use super::{Entry, Extracted, Shard};
use crate::manifest::{self, Manifest};
use crate::paths::{is_hidden, split_folder};
use crate::tree::{Container, Tree};
use crate::{Format, Options};

pub struct ArchiveTree<'a> {
    shards: &'a [Shard],
    listings: Vec<Extracted>,
    /// Each file's shard, and its place in that listing.
    files: Vec<(usize, usize)>,
    /// What `root=` cuts from each name, with a final `/` unless empty.
    root: Vec<u8>,
    empty_folders: Vec<Vec<u8>>,
    format: Format,
    /// Each shard's.
    pub notes: Vec<Option<Manifest>>,
}

/// Where the first hidden part of `name` starts.
fn hidden_from(name: &[u8]) -> Option<usize> {
    let mut starts = (0..name.len()).filter(|&at| at == 0 || name[at - 1] == b'/');
    starts.find(|&at| name[at..].split(|&byte| byte == b'/').next().is_some_and(is_hidden))
}

impl<'a> ArchiveTree<'a> {
    pub fn new(shards: &'a [Shard], listings: Vec<Extracted>, format: Format, options: &Options) -> Result<Self> {
        let root = options.root.as_deref().map(|root| crate::paths::normalised(root.as_bytes()).into_owned());
        let root = root.filter(|root| !root.is_empty()).map_or(Vec::new(), |root| [&root[..], b"/"].concat());
        let (mut files, mut folders, mut notes) = (Vec::new(), HashSet::new(), Vec::new());
        for (shard, listing) in listings.iter().enumerate() {
            let mut note = None;
            for (member, name) in listing.names.iter().enumerate() {
                match name.strip_prefix(&root[..]) {
                    Some(name) if let Some(at) = hidden_from(name) => folders.extend((at > 0).then(|| &name[..at])),
                    Some(b"" | b"/") | None => {}
                    Some(name) if name.ends_with(b"/") => drop(folders.insert(name)),
                    Some(name) if name == manifest::NAME.as_bytes() => note = Some(listing.entries[member]),
                    Some(_) => files.push((shard, member)),
                }
            }
            let read = |entry| Manifest::parse(&shards[shard].read(entry, &mut Context::default())?.head(u64::MAX)?);
            notes.push(note.map(read).transpose().map_err(|error| error.in_file(shards[shard].path()))?);
        }
        if files.is_empty() && !root.is_empty() {
            let top = listings[0].names.iter().filter_map(|name| name.split(|&byte| byte == b'/').next());
            let top: std::collections::BTreeSet<_> = top.map(String::from_utf8_lossy).collect();
            let (root, top) = (String::from_utf8_lossy(&root[..root.len() - 1]), listed(top, 10));
            return Err(Error::usage(format!("nothing lies below root={root:?}. The archive holds {top}.")));
        }
        let names = files.iter().map(|&(shard, member)| &listings[shard].names.get(member)[root.len()..]);
        for mut name in names.chain(folders.clone().into_iter().map(|folder| &folder[..folder.len() - 1])) {
            while !folders.is_empty()
                && let (folder @ [_, ..], _) = split_folder(name)
            {
                folders.remove(&name[..=folder.len()]);
                name = folder;
            }
        }
        let empty_folders = folders.into_iter().map(<[u8]>::to_vec).collect();
        Ok(Self { shards, listings, files, root, empty_folders, format, notes })
    }

    /// The entry of `file`, with its offset counted over all shards.
    pub fn entry(&self, file: usize, spans: &Spans) -> Entry {
        let (shard, member) = self.files[file];
        let mut entry = self.listings[shard].entries[member];
        let range = spans.range(shard);
        entry.offset = (range.start + entry.offset).min(range.end - 1);
        entry
    }
}

impl Tree for ArchiveTree<'_> {
    fn container(&self) -> Container {
        Container::Archive(self.format)
    }

    fn count(&self) -> usize {
        self.files.len()
    }

    fn name(&self, file: usize) -> &[u8] {
        let (shard, member) = self.files[file];
        &self.listings[shard].names.get(member)[self.root.len()..]
    }

    fn shard(&self, file: usize) -> usize {
        self.files[file].0
    }

    fn path(&self, file: usize) -> PathBuf {
        let (shard, member) = self.files[file];
        self.shards[shard].path().join(OsStr::from_bytes(self.listings[shard].names.get(member)))
    }

    fn peek(&self, file: usize) -> Result<Region> {
        let (shard, member) = self.files[file];
        let bytes = self.shards[shard].read(self.listings[shard].entries[member], &mut Context::default());
        bytes.map_err(|error| error.in_file(self.path(file)))
    }

    fn is_rewritten(&self, file: usize) -> bool {
        let (shard, member) = self.files[file];
        self.listings[shard].rewritten.binary_search(&member).is_ok()
    }

    fn empty_folders(&self) -> &[Vec<u8>] {
        &self.empty_folders
    }

    fn call_for(&self, file: usize, folder: &[u8]) -> String {
        let root = String::from_utf8_lossy(&[&self.root, folder].concat()).into_owned();
        match self.shards {
            [_] => format!("fb.open({:?}, root={root:?})", self.shards[self.shard(file)].path()),
            _ => format!("fb.open(source, root={root:?})"),
        }
    }
}
