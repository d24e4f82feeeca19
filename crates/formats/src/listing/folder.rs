//! Trees that are folders and files in a store.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use forebay_core::storage::{EntryKind, Location, Mode, Names, Region, StoredFile};
use forebay_core::{Error, Result, parallel};

use super::sources::{broken_link, entered};
use super::{Consulted, Found, Named, Places, Sources, Tree};
use crate::formats::Format;
use crate::wire::names::{is_for_people, is_hidden, is_table};
use crate::wire::text::quoted;

/// Lies in a folder of a store for as long as shards are being moved into it.
pub const UNFINISHED: &str = ".forebay-unfinished";

/// The files below some folders, or that were named.
pub struct Folder {
    /// The folder that holds them all.
    root: Location,
    pub around: Consulted,
    hidden: Names,
    /// Relative to `root`.
    names: Names,
    /// For each shard, its first file, and the bytes of each name that lead to the shard.
    shards: Vec<(usize, usize)>,
    empty_folders: Vec<Vec<u8>>,
    /// Every folder that was read, relative to `root`.
    pub folders: Names,
    listed: bool,
    is_whole_folder: bool,
    /// Files from here on were not asked for, but may hold labels.
    beside_from: usize,
}

/// A folder to be read.
struct Unread {
    /// Relative to the root, with a final `/` unless empty.
    name: Vec<u8>,
    /// The device and inode of the folders above, by which a loop of links is noticed.
    above: Vec<(u64, u64)>,
}

impl Folder {
    /// Lists what is in the sources. Each folder is a shard, unless a glob matched it for the files directly in it.
    pub fn list(&Sources { ref found, named }: &Sources) -> Result<Self> {
        let folder_of = |found: &Found| match found.path.parent() {
            Some(parent) if !found.is_folder => parent.to_owned(),
            _ => found.path.to_path_buf(),
        };
        let mut root = folder_of(&found[0]);
        for found in found {
            while !found.path.starts_with(&root) && root.pop() {}
        }
        let all_folders = found.iter().all(|found| found.is_folder);
        let listed = named != Named::Matched && !all_folders;
        let root = found[0].path.at(root);
        let mut tree = Self {
            around: Consulted::new(root.clone()),
            hidden: Names::default(),
            root,
            names: Names::default(),
            shards: vec![],
            empty_folders: vec![],
            folders: Names::default(),
            listed,
            is_whole_folder: named == Named::Alone && all_folders,
            beside_from: usize::MAX,
        };
        let mut walked: Option<&Path> = None;
        for found in found {
            let name = found.path.strip_prefix(&tree.root).unwrap_or(&found.path).as_os_str().as_bytes();
            if named == Named::Matched && walked.is_some_and(|folder| found.path.starts_with(folder)) {
                continue;
            }
            if found.is_folder {
                let name = if name.is_empty() { Vec::new() } else { [name, b"/"].concat() };
                tree.shards.push((tree.names.len(), name.len()));
                tree.walk(name)?;
                walked = Some(&found.path);
            } else {
                tree.shards.push((tree.names.len(), 0));
                tree.names.push(&[name]);
            }
        }
        if named == Named::Matched && !(all_folders && (0..tree.count()).any(|file| tree.name(file).contains(&b'/'))) {
            tree.shards = vec![(0, 0)];
            tree.empty_folders.clear();
            tree.add_label_files()?;
        }
        Ok(tree)
    }

    /// Whether the user named one folder, and no choice from it.
    pub fn is_whole_folder(&self) -> bool {
        self.is_whole_folder
    }

    /// The folder that holds all shards.
    pub fn root(&self) -> &Location {
        &self.root
    }

    /// Where a file is.
    pub fn location(&self, file: usize) -> Location {
        self.root.at(self.path(file))
    }

    /// A file's name below the folder that holds all shards.
    pub fn full_name(&self, file: usize) -> &[u8] {
        self.names.get(file)
    }

    /// Adds the files below `start`, reading the folders of each level side by side.
    fn walk(&mut self, start: Vec<u8>) -> Result<()> {
        let lead = start.len();
        let mut level = vec![Unread { name: start, above: Vec::new() }];
        while !level.is_empty() {
            let read = parallel::map(&level, |folder| self.read(folder))?;
            let mut next = Vec::new();
            for (folder, (files, folders, hidden)) in level.iter().zip(read) {
                self.folders.push(&[&folder.name]);
                hidden.iter().for_each(|name| self.hidden.push(&[&folder.name, name]));
                files.iter().for_each(|file| self.names.push(&[&folder.name, file]));
                if files.is_empty() && folders.is_empty() && folder.name.len() > lead {
                    self.empty_folders.push(folder.name[lead..].to_vec());
                }
                next.extend(folders);
            }
            level = next;
        }
        Ok(())
    }

    fn read(&self, folder: &Unread) -> Result<(Names, Vec<Unread>, Names)> {
        let path = self.root.join(OsStr::from_bytes(&folder.name));

        let (above, (mut files, mut folders, mut hidden)) =
            (entered(&path, &folder.above)?, <(Names, Vec<_>, Names)>::default());
        for (name, kind) in path.list()?.iter().map(|(name, kind)| (name.as_bytes(), kind)) {
            match kind {
                _ if name == UNFINISHED.as_bytes() => {
                    return Err(Error::format("the writing of this was not finished. Run it again.").in_file(&path));
                }
                _ if is_hidden(name) || (kind == EntryKind::BrokenLink && is_for_people(name)) => hidden.push(&[name]),
                EntryKind::Folder => {
                    folders.push(Unread { name: [&folder.name, name, b"/"].concat(), above: above.clone() })
                }
                EntryKind::File | EntryKind::BrokenLink => files.push(&[name]),
                EntryKind::Other => hidden.push(&[name]),
            }
        }
        Ok((files, folders, hidden))
    }

    /// A glob such as `*.jpg` does not match the label file that lies beside its matches.
    fn add_label_files(&mut self) -> Result<()> {
        let (files, ..) = self.read(&Unread { name: Vec::new(), above: Vec::new() })?;
        let matched: std::collections::HashSet<_> =
            self.names.iter().filter(|name| is_table(name)).map(<[u8]>::to_vec).collect();
        self.beside_from = self.names.len();
        let new = files.iter().filter(|&name| is_table(name) && !matched.contains(name));
        new.for_each(|name| self.names.push(&[name]));
        Ok(())
    }
}

impl Tree for Folder {
    fn archive(&self) -> Option<Format> {
        None
    }

    fn count(&self) -> usize {
        self.names.len()
    }

    fn name(&self, file: usize) -> &[u8] {
        &self.names.get(file)[self.shards[self.shard(file)].1..]
    }

    fn shard(&self, file: usize) -> usize {
        self.shards.partition_point(|&(first, _)| first <= file) - 1
    }

    fn path(&self, file: usize) -> PathBuf {
        (*self.root).join(OsStr::from_bytes(self.names.get(file)))
    }

    fn peek(&self, file: usize) -> Result<Region> {
        let path = self.location(file);
        match StoredFile::open(&path, Mode::Lazy) {
            Err(_) if path.kind()? == Some(EntryKind::BrokenLink) => Err(broken_link(&path)),
            file => file?.region(),
        }
    }

    fn empty_folders(&self) -> &[Vec<u8>] {
        &self.empty_folders
    }

    fn hidden(&self) -> &Names {
        &self.hidden
    }

    fn places(&self) -> &dyn Places {
        &self.around
    }

    fn is_listed(&self) -> bool {
        self.listed
    }

    fn is_beside(&self, file: usize) -> bool {
        file >= self.beside_from
    }

    fn call_for(&self, file: usize, folder: &[u8]) -> String {
        let (name, below) = (self.names.get(file), self.name(file).len() - folder.len());
        quoted(&*self.root.join(OsStr::from_bytes(&name[..name.len() - below])))
    }
}
