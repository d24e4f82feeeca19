//! Trees that are folders and files on disk.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use forebay_core::storage::disk::{self, EntryKind};
use forebay_core::storage::{Ahead, FileList, Mode, Names, Region, StoredFile};
use forebay_core::{CompressedSize, Context, Error, Fingerprint, Result, guarded, parallel};

use super::family::{self, Family};
use super::remembered::{ListingCache, Loose};
use super::{Container, Members, Tree, packed, plan};
use crate::labels::may_hold_labels;
use crate::opened::Opened;
use crate::paths::{Found, Named, broken_link, is_for_people, is_hidden};
use crate::{Format, Options, recording, safetensors};

/// The files below some folders, or that were named.
pub struct Disk {
    /// The folder that holds them all.
    root: PathBuf,
    /// Relative to `root`.
    names: Names,
    /// For each shard, its first file, and the bytes of each name that lead to the shard.
    shards: Vec<(usize, usize)>,
    empty_folders: Vec<Vec<u8>>,
    /// Every folder that was read, relative to `root`.
    folders: Names,
    listed: bool,
    is_whole_folder: bool,
    /// Files from here on were not asked for, but may hold labels.
    beside_from: usize,
}

/// A folder to be read.
struct Folder {
    /// Relative to the root, with a final `/` unless empty.
    name: Vec<u8>,
    /// The device and inode of the folders above, by which a loop of links is noticed.
    above: Vec<(u64, u64)>,
}

/// Opens the samples in `found`.
pub fn open(found: &[Found], named: Named, options: &Options) -> Result<Opened> {
    let is_whole_folder = named == Named::Alone && found[0].is_folder;
    let remembered = is_whole_folder.then(|| ListingCache::of(&found[0].path, options)).flatten();
    match remembered.as_ref().and_then(ListingCache::recall) {
        Some(loose) => open_loose(&found[0].path, loose, options),
        None => Disk::list(found, named)?.open(remembered, options),
    }
}

/// Opens the one recording in `found`.
pub fn open_recording(found: &[Found], format: Format, options: &Options) -> Result<Opened> {
    recording::open(&Disk::list(found, Named::Alone)?, (format, vec![0]), options)
}

fn open_loose(root: &Path, Loose { plan, names, columns }: Loose, options: &Options) -> Result<Opened> {
    let members = Arc::new(FileList::open(root.to_owned(), names, options.mode)?);
    plan.assemble(
        members,
        columns,
        (Format::Folder, "each file of a sample is opened and read", CompressedSize::default()),
        options,
    )
}

impl Disk {
    /// Lists what is in `found`. Each folder is a shard, unless a glob matched it for the files directly in it.
    fn list(found: &[Found], named: Named) -> Result<Self> {
        let folder_of = |found: &Found| match found.path.parent() {
            Some(parent) if !found.is_folder => parent.to_owned(),
            _ => found.path.clone(),
        };
        let mut root = folder_of(&found[0]);
        for found in found {
            while !found.path.starts_with(&root) && root.pop() {}
        }
        let all_folders = found.iter().all(|found| found.is_folder);
        let listed = named != Named::Matched && !all_folders;
        let mut disk = Self {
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
            let name = found.path.strip_prefix(&disk.root).unwrap_or(&found.path).as_os_str().as_bytes();
            if named == Named::Matched && walked.is_some_and(|folder| found.path.starts_with(folder)) {
                continue;
            }
            if found.is_folder {
                let name = if name.is_empty() { Vec::new() } else { [name, b"/"].concat() };
                disk.shards.push((disk.names.len(), name.len()));
                disk.walk(name)?;
                walked = Some(&found.path);
            } else {
                disk.shards.push((disk.names.len(), 0));
                disk.names.push(&[name]);
            }
        }
        if named == Named::Matched && !(all_folders && (0..disk.count()).any(|file| disk.name(file).contains(&b'/'))) {
            disk.shards = vec![(0, 0)];
            disk.empty_folders.clear();
            disk.add_label_files()?;
        }
        Ok(disk)
    }

    fn open(&self, remembered: Option<ListingCache>, options: &Options) -> Result<Opened> {
        let mut warnings = Vec::new();
        let family = guarded(|| family::choose(self, options, &mut warnings))?;
        if let Family::Files(format, files) = &family {
            let is_noted = || guarded(|| Ok(self.peek(files[0]).is_ok_and(|file| safetensors::is_noted(&file))));
            let has_rows =
                options.rows.map_or_else(|| Ok(*format == Format::Safetensors && is_noted()?), Result::<_>::Ok)?;
            if format.is_recording() || format.is_packed() || (has_rows && *format != Format::Folder) {
                let mut opened = match (*format, files.clone()) {
                    files if format.is_recording() => recording::open(self, files, options)?,
                    files => packed::shards(self, files, options, &mut warnings)?.open(options)?,
                };
                opened.warnings.extend(warnings);
                return Ok(opened);
            }
        }
        if let Some(root) = &options.root
            && matches!(family, Family::Grouped(_) | Family::Files(Format::Folder, _))
        {
            return Err(match self.listed {
                true => Error::usage("root= does not apply to a list of files. Leave it out."),
                false => Error::io(std::io::ErrorKind::NotFound, &self.root.join(root.trim_matches('/'))),
            });
        }
        let (plan, files, columns) = guarded(|| plan::of_family(self, family, warnings, options))?;
        let names = files.iter().map(|file| file.map_or(&[][..], |file| self.names.get(file))).collect();
        let loose = Loose { plan, names, columns };
        if let Some(remembered) = remembered {
            remembered.keep(&loose, || {
                let mut is_sample = vec![false; self.count()];
                files.iter().flatten().for_each(|&file| is_sample[file] = true);
                let others =
                    self.names.iter().zip(is_sample).filter(|(name, is_sample)| !is_sample && may_hold_labels(name));
                self.folders.iter().chain(others.map(|(name, _)| name)).collect()
            });
        }
        open_loose(&self.root, loose, options)
    }

    /// Whether the user named one folder, and no choice from it.
    pub(super) fn is_whole_folder(&self) -> bool {
        self.is_whole_folder
    }

    /// The folder that holds all shards.
    pub(super) fn root(&self) -> &Path {
        &self.root
    }

    /// A file's name below the folder that holds all shards.
    pub(super) fn full_name(&self, file: usize) -> &[u8] {
        self.names.get(file)
    }

    /// Adds the files below `start`, reading the folders of each level side by side.
    fn walk(&mut self, start: Vec<u8>) -> Result<()> {
        let lead = start.len();
        let mut level = vec![Folder { name: start, above: Vec::new() }];
        while !level.is_empty() {
            let read = parallel::map(&level, |folder| self.read(folder))?;
            let mut next = Vec::new();
            for (folder, (files, folders)) in level.iter().zip(read) {
                self.folders.push(&[&folder.name]);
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

    fn read(&self, folder: &Folder) -> Result<(Names, Vec<Folder>)> {
        let path = self.root.join(OsStr::from_bytes(&folder.name));

        let (mut files, mut folders) = (Names::default(), Vec::new());
        let identity = disk::metadata(&path).map(|metadata| (metadata.dev(), metadata.ino()))?;
        if folder.above.contains(&identity) {
            return Err(crate::paths::looping(&path));
        }
        for (name, kind) in disk::list(&path)?.iter().filter(|(name, _)| !is_hidden(name.as_bytes())) {
            match kind {
                EntryKind::Folder => {
                    let above = [&folder.above[..], &[identity]].concat();
                    folders.push(Folder { name: [&folder.name, name.as_bytes(), b"/"].concat(), above });
                }
                EntryKind::BrokenLink if is_for_people(name.as_bytes()) => {}
                EntryKind::File | EntryKind::BrokenLink => files.push(&[name.as_bytes()]),
                EntryKind::Other => {}
            }
        }
        Ok((files, folders))
    }

    /// A glob such as `*.jpg` does not match the label file that lies beside its matches.
    fn add_label_files(&mut self) -> Result<()> {
        let (files, _) = self.read(&Folder { name: Vec::new(), above: Vec::new() })?;
        let matched: std::collections::HashSet<_> =
            self.names.iter().filter(|name| may_hold_labels(name)).map(<[u8]>::to_vec).collect();
        self.beside_from = self.names.len();
        let new = files.iter().filter(|&name| may_hold_labels(name) && !matched.contains(name));
        new.for_each(|name| self.names.push(&[name]));
        Ok(())
    }
}

impl Tree for Disk {
    fn container(&self) -> Container {
        Container::Disk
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
        self.root.join(OsStr::from_bytes(self.names.get(file)))
    }

    fn peek(&self, file: usize) -> Result<Region> {
        let path = self.path(file);
        match StoredFile::open(&path, Mode::Lazy) {
            Err(_) if !disk::exists(&path)? && disk::stat_link(&path)?.is_some() => Err(broken_link(&path)),
            file => file?.region(),
        }
    }

    fn empty_folders(&self) -> &[Vec<u8>] {
        &self.empty_folders
    }

    fn is_listed(&self) -> bool {
        self.listed
    }

    fn is_beside(&self, file: usize) -> bool {
        file >= self.beside_from
    }

    fn call_for(&self, file: usize, folder: &[u8]) -> String {
        let (name, below) = (self.names.get(file), self.name(file).len() - folder.len());
        format!("fb.open({:?})", self.root.join(OsStr::from_bytes(&name[..name.len() - below])))
    }
}

impl Members for FileList {
    fn count(&self) -> usize {
        self.count()
    }

    fn has(&self, index: usize) -> bool {
        self.has(index)
    }

    fn path(&self, index: usize) -> PathBuf {
        self.path(index)
    }

    fn region(&self, index: usize, expected: u64, cx: &mut Context) -> Result<Region> {
        self.region(index, expected, cx)
    }

    fn byte_ranges<'a>(&'a self, index: usize, ahead: &mut Ahead<'a>) {
        ahead.loose(self, index);
    }

    fn as_files(&self) -> Option<&FileList> {
        Some(self)
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) -> Result<()> {
        self.fingerprint(fingerprint)
    }
}
