//! The members of some archives, as a tree.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use forebay_core::storage::{Names, Region};
use forebay_core::{Context, Error, Result, Spans, listed};

use super::{Consulted, Places, Tree};
use crate::formats::Format;
use crate::parts::archive::{Entry, Extracted, Shard};
use crate::parts::manifest::{self, Manifest};
use crate::wire::names::{is_hidden, split_folder};
use crate::wire::text::quoted;

pub struct ArchiveTree<'a> {
    shards: &'a [Shard],
    listings: Vec<Extracted>,
    /// Each file's shard, and its place in that listing.
    files: Vec<(usize, usize)>,
    /// What `root=` cuts from each name, with a final `/` unless empty.
    root: Vec<u8>,
    empty_folders: Vec<Vec<u8>>,
    format: Format,
    hidden: Names,
    pub around: Consulted,
    /// The folder that the user named, if one. Nothing outside it and the archives is looked at.
    top: Option<&'a Path>,
    /// Each shard's.
    pub notes: Vec<Option<Manifest>>,
}

/// Where the first hidden part of `name` starts.
fn hidden_from(name: &[u8]) -> Option<usize> {
    let mut starts = (0..name.len()).filter(|&at| at == 0 || name[at - 1] == b'/');
    starts.find(|&at| name[at..].split(|&byte| byte == b'/').next().is_some_and(is_hidden))
}

impl<'a> ArchiveTree<'a> {
    pub fn new(
        shards: &'a [Shard],
        listings: Vec<Extracted>,
        format: Format,
        (root, top): (Option<&str>, Option<&'a Path>),
    ) -> Result<Self> {
        let root = root.map(|root| crate::wire::names::normalised(root.as_bytes()).into_owned());
        let root = root.filter(|root| !root.is_empty()).map_or(Vec::new(), |root| [&root[..], b"/"].concat());
        let (mut files, mut folders, mut notes, mut hidden) =
            (Vec::new(), HashSet::new(), Vec::new(), Names::default());
        for (shard, listing) in listings.iter().enumerate() {
            let mut note = None;
            for (member, name) in listing.names.iter().enumerate() {
                match name.strip_prefix(&root[..]) {
                    Some(name) if let Some(at) = hidden_from(name) => {
                        folders.extend((at > 0).then(|| &name[..at]));
                        if !name.ends_with(b"/") {
                            hidden.push(&[name]);
                        }
                    }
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
        let around = Consulted::new(shards[0].stream.file.path().clone());
        Ok(Self { shards, listings, files, root, empty_folders, format, hidden, around, top, notes })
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
    fn archive(&self) -> Option<Format> {
        Some(self.format)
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

    fn hidden(&self) -> &Names {
        &self.hidden
    }

    fn places(&self) -> &dyn Places {
        self
    }

    fn call_for(&self, _file: usize, folder: &[u8]) -> String {
        format!("source, root={}", quoted(OsStr::from_bytes(&[&self.root, folder].concat())))
    }
}

impl ArchiveTree<'_> {
    /// The archive that `path` lies in, and what it is called there.
    fn within<'p>(&self, path: &'p Path) -> Option<(usize, &'p [u8])> {
        let inner = |(number, shard): (usize, &Shard)| {
            Some((number, path.strip_prefix(shard.path()).ok()?.as_os_str().as_bytes()))
        };
        self.shards.iter().enumerate().find_map(inner)
    }
}

impl Places for ArchiveTree<'_> {
    fn entries(&self, folder: &Path) -> Vec<(PathBuf, bool)> {
        let Some((shard, inner)) = self.within(folder) else {
            return if self.top.is_some_and(|top| folder.starts_with(top)) {
                self.around.entries(folder)
            } else {
                Vec::new()
            };
        };
        let prefix = if inner.is_empty() { Vec::new() } else { [inner, b"/"].concat() };
        let below = self.listings[shard].names.iter().filter_map(|name| name.strip_prefix(&prefix[..]));
        let firsts = below.filter_map(|name| Some((name.split(|&byte| byte == b'/').next()?, name.contains(&b'/'))));
        let found: BTreeMap<_, _> = firsts.filter(|(name, _)| !name.is_empty() && !is_hidden(name)).collect();
        found.into_iter().map(|(name, is_folder)| (folder.join(OsStr::from_bytes(name)), is_folder)).collect()
    }

    fn read(&self, file: &Path) -> Result<Vec<u8>> {
        let Some((shard, inner)) = self.within(file) else { return self.around.read(file) };
        let member = self.listings[shard].names.iter().position(|name| name == inner);
        let member = member.ok_or_else(|| Error::io(std::io::ErrorKind::NotFound, file))?;
        let bytes = self.shards[shard].read(self.listings[shard].entries[member], &mut Context::default())?;
        Ok(bytes.head(u64::MAX)?.into_owned())
    }
}
