//! Many files that hold one sample each.

use std::ffi::OsStr;
use std::fs::File;
use std::io::IoSliceMut;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use rustix::buffer::spare_capacity;
use rustix::fs::{self, OFlags};
use smallvec::SmallVec;

use super::backends::{Descriptor, advise, loaded};
use super::mapping::Mapping;
use super::open::{Open, OpenedFile, Owner, READ, patiently};
use super::watch::{Watch, changed};
use super::{Location, Mode, Names, Region, Stamp, Storage};
use crate::{Buffer, Context, Error, ErrorKind, Fingerprint, Result, digest, parallel};

/// Up to this size a file is read whole, into memory that stays in the processor's cache.
const SMALL: u64 = 256 << 10;
/// Such a file is read once an epoch, so only a large one is worth a mapping.
const MAP_FROM: u64 = 8 << 20;
/// Each eagerly read file starts at a multiple of this, so that views of its arrays are aligned.
const ALIGN: u64 = 16;
/// The system is asked for this much of a file beforehand. It reads ahead in the rest by itself.
const ADVISED: u64 = 1 << 20;

/// Every file's bytes, end to end.
struct Loaded {
    bytes: Region,
    ends: Vec<u64>,
    /// Files that could not be read, by index. They fail when asked for, as in the other modes.
    failed: Vec<(usize, Error)>,
    /// Each file as it was when read.
    stamps: Vec<Stamp>,
}

/// Files below one folder, each read about once an epoch.
pub struct FileList {
    owner: Owner,
    root: Location,
    names: Names,
    mode: Mode,
    local: bool,
    loaded: Option<Loaded>,
}

impl FileList {
    /// The files `names`, relative to `root`. Under [`Mode::Eager`], reads them.
    pub fn open(root: Location, names: Names, mode: Mode) -> Result<Self> {
        let mut files = Self { owner: Owner::new(true), local: root.is_local(), root, names, mode, loaded: None };
        if mode == Mode::Eager {
            files.loaded = Some(files.load().map_err(|error| error.in_file(&files.root))?);
        }
        Ok(files)
    }

    /// The number of files.
    pub fn count(&self) -> usize {
        self.names.len()
    }

    /// Where file `index` is.
    pub fn path(&self, index: usize) -> PathBuf {
        (*self.root).join(OsStr::from_bytes(self.names.get(index)))
    }

    fn location(&self, index: usize) -> Location {
        self.root.at(self.path(index))
    }

    /// Whether there is a file at `index`. An empty name holds the place of one that is missing.
    pub fn has(&self, index: usize) -> bool {
        !self.names.get(index).is_empty()
    }

    /// Asks the filesystem about each file. One that is gone or out of reach has size zero, and fails when it is read.
    fn stamps(&self) -> Result<Vec<Stamp>> {
        let stamp = |index| match self.location(index).stamp() {
            Ok(Some(found)) if self.has(index) => Ok(found),
            Err(error) if error.kind() == ErrorKind::Unavailable => Err(error),
            _ => Ok(Stamp::default()),
        };
        let run = |start| (start..self.count().min(start + 256)).map(stamp).collect::<Result<Vec<_>>>();
        Ok(parallel::map((0..self.count()).step_by(256), run)?.concat())
    }

    /// Tells `fingerprint` of each file as it is now or, if they were all read at once, as it was then.
    pub fn fingerprint(&self, fingerprint: &mut Fingerprint) -> Result<()> {
        fingerprint.step(&*self.root);
        let stamps = self.loaded.as_ref().map_or_else(|| self.stamps(), |loaded| Ok(loaded.stamps.clone()))?;
        for (index, stamp) in stamps.into_iter().enumerate().filter(|(index, _)| self.has(*index)) {
            fingerprint.file(&self.path(index), stamp, self.local);
            fingerprint.versions.iter_mut().for_each(|versions| versions.push(self.version(index, stamp)));
        }
        Ok(())
    }

    /// One of [`Context::versions`].
    fn version(&self, index: usize, stamp: Stamp) -> u64 {
        digest((self.owner.id, index, stamp.state(self.local)))
    }

    /// The bytes of file `index`. A file of at most `expected` bytes costs only an open, a read and a close.
    pub fn region(&self, index: usize, expected: u64, cx: &mut Context) -> Result<Region> {
        if let Some(Loaded { bytes, ends, failed, .. }) = &self.loaded {
            if let Ok(found) = failed.binary_search_by_key(&index, |(index, _)| *index) {
                return Err(failed[found].1.clone());
            }
            let start = index.checked_sub(1).map_or(0, |previous| ends[previous].next_multiple_of(ALIGN));
            return bytes.slice(start, ends[index] - start);
        }
        if !self.root.is_on_disk() {
            let (file, stamp) = self.whole(index, cx)?;
            cx.versions.iter_mut().for_each(|versions| versions.push(self.version(index, stamp)));
            return if stamp.size <= SMALL {
                file.head(u64::MAX).map(|bytes| Region::passing(bytes.into_owned()))
            } else {
                Ok(file)
            };
        }
        let may_map = self.mode == Mode::Mmap || (self.mode == Mode::Auto && self.local);
        if self.mode == Mode::Mmap || (may_map && expected >= MAP_FROM) {
            return self.mapped(index, cx);
        }
        let file = self.open_file(index, cx)?;
        // Only on a local filesystem does a short read prove the end of the file.
        if self.local && expected <= SMALL {
            let mut bytes = Vec::with_capacity(expected as usize + 1);
            if rustix::io::pread(&file, spare_capacity(&mut bytes), 0).is_ok() && bytes.len() < bytes.capacity() {
                return Ok(Region::passing(bytes));
            }
        }
        let file = Descriptor { size: self.stamp(&file, index)?.size, file, path: self.path(index) };
        match file.size {
            ..=SMALL => {
                let mut bytes = vec![0; file.size as usize];
                file.read_at(0, &mut bytes)?;
                Ok(Region::passing(bytes))
            }
            MAP_FROM.. if may_map => self.mapped(index, cx),
            _ => Ok(Region::new(file)),
        }
    }

    /// The file as it is now, in any store, of which nothing is read yet.
    fn whole(&self, index: usize, cx: &mut Context) -> Result<(Region, Stamp)> {
        if !self.root.is_on_disk() {
            let location = self.location(index);
            return location.present().map(|stamp| (location.ranges(stamp), stamp));
        }
        let file = self.open_file(index, cx)?;
        let stamp = self.stamp(&file, index)?;
        Ok((Region::new(Descriptor { file, size: stamp.size, path: self.path(index) }), stamp))
    }

    /// The file as it is now, mapped. Where that is not possible, its bytes are lent from memory, or it stays open.
    fn mapped(&self, index: usize, cx: &mut Context) -> Result<Region> {
        let (mappings, key) = (&Open::get().mappings, (self.owner.id, index as u64));
        let known = mappings.get(key).filter(|(_, watch)| cx.versions.is_none() && watch.look().is_ok());
        let (region, watch) = match known {
            Some(known) => known,
            None => {
                mappings.remove(key);
                let (file, path) = (self.open_file(index, cx)?, self.path(index));
                let stamp = self.stamp(&file, index)?;
                let watch = Watch::new(self.location(index), stamp, self.local);
                let Some(mapping) = Mapping::new(&file, &watch) else {
                    let file = Region::new(Descriptor { file, size: stamp.size, path });
                    return if stamp.size <= 1 << 20 { loaded(&file) } else { Ok(file) };
                };
                mappings.get_or_load(key, || Ok(((Region::new(mapping), watch), 1)))?
            }
        };
        cx.touched.note(&watch).map(|()| region)
    }

    /// Has the system read the start of a local file, and does not wait for that. On a network, opening it twice would
    /// cost more than it saves.
    pub(super) fn advise(&self, index: usize, cx: &mut Context) -> Option<OpenedFile> {
        let file = (self.local && self.loaded.is_none()).then(|| self.open_file(index, cx))?.ok()?;
        advise(&file, 0, ADVISED);
        OpenedFile::keep((self.owner.id, index as u64), file)
    }

    /// As [`Store::fetch`](super::Store::fetch).
    pub(super) fn fetch(&self, index: usize) -> u64 {
        if self.loaded.is_none() && self.has(index) { self.location(index).fetch() } else { 0 }
    }

    /// Whether [`read_after`](Self::read_after) is how a file of `size` bytes is best read.
    pub fn reads_directly(&self, size: u64) -> bool {
        self.local && matches!(self.mode, Mode::Auto | Mode::Lazy) && size <= SMALL
    }

    /// If file `index` is `header` and then exactly as many bytes as `to` has, reads those into `to` with one call.
    /// Otherwise returns false, with anything in `to`.
    pub fn read_after(&self, index: usize, header: &[u8], to: &mut [u8], cx: &mut Context) -> Result<bool> {
        let (file, size) = (self.open_file(index, cx)?, header.len() + to.len());
        let mut found = SmallVec::<[u8; 256]>::from_elem(0, header.len());
        // A byte too many shows a longer file, without a call for its size.
        let read = rustix::io::preadv(&file, &mut [&mut found[..], to, &mut [0]].map(IoSliceMut::new), 0);
        Ok(read == Ok(size) && *found == *header)
    }

    /// As [`read_after`](Self::read_after) for all of `indices`, whose bytes lie end to end in `to`. False also where
    /// the system cannot do that at once.
    pub fn read_many_after(&self, indices: &[u64], header: &[u8], to: &mut [u8], cx: &mut Context) -> Result<bool> {
        #[cfg(target_os = "linux")]
        if cx.versions.is_none() && !to.is_empty() {
            use super::ring::{FILES, Ring};
            let (root, row) = (self.folder(cx)?, to.len() / indices.len());
            let is_read = cx.with_own_scratch(|ring: &mut Ring, _| {
                indices.chunks(FILES).zip(to.chunks_mut(FILES * row)).all(|(indices, to)| {
                    let names = indices.iter().map(|&index| self.names.get(index as usize));
                    ring.read_after((std::os::fd::AsFd::as_fd(&root), names), header, (to, row))
                })
            });
            cx.recent.folder.keep((self.owner.id, 0), root);
            return Ok(is_read);
        }
        let _ = (indices, header, to, cx);
        Ok(false)
    }

    /// The folder, to be put back into the thread's recent things after use.
    fn folder(&self, cx: &mut Context) -> Result<Arc<OwnedFd>> {
        #[cfg(target_os = "linux")]
        const FOLDER: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);
        #[cfg(not(target_os = "linux"))]
        const FOLDER: OFlags = READ;
        let key = (self.owner.id, 0);
        let open = || {
            let root = patiently(|| fs::open(&*self.root, FOLDER, fs::Mode::empty()));
            Ok((Arc::new(root.map_err(|error| Error::io(error, &self.root))?), 1))
        };
        cx.recent.folder.take_or(key, || Open::get().folders.get_or_load(key, open))
    }

    /// Opens relative to the folder, which spares the kernel a walk along the whole path.
    fn open_file(&self, index: usize, cx: &mut Context) -> Result<File> {
        let file = match cx.opened.iter().position(|opened| opened.key == (self.owner.id, index as u64)) {
            Some(place) => cx.opened.swap_remove(place).file,
            None => {
                let root = self.folder(cx)?;
                let file = patiently(|| fs::openat(&*root, self.names.get(index), READ, fs::Mode::empty()));
                cx.recent.folder.keep((self.owner.id, 0), root);
                File::from(file.map_err(|error| Error::io(error, &self.path(index)))?)
            }
        };
        if let Some(versions) = &mut cx.versions {
            versions.push(self.version(index, self.stamp(&file, index)?));
        }
        Ok(file)
    }

    fn stamp(&self, file: &File, index: usize) -> Result<Stamp> {
        Stamp::of(file).map_err(|error| Error::io(error, &self.path(index)))
    }

    fn load(&self) -> Result<Loaded> {
        let mut stamps = self.stamps()?;
        let sizes: Vec<u64> = stamps.iter().map(|stamp| stamp.size).collect();
        let mut total = 0u64;
        let place = |size: &u64| {
            total = total.next_multiple_of(ALIGN) + size;
            total
        };
        let ends: Vec<u64> = sizes.iter().map(place).collect();
        let mut bytes = Buffer::zeroed(total.next_multiple_of(ALIGN) as usize)?;

        // Runs of files are the unit of work: up to 256 of them, or about 16 MB.
        let (mut runs, mut rest, mut first, mut run_bytes) = (Vec::new(), &mut bytes[..], 0, 0);
        for (index, size) in sizes.iter().enumerate() {
            run_bytes += size.next_multiple_of(ALIGN) as usize;
            if run_bytes >= 16 << 20 || index - first == 255 || index + 1 == sizes.len() {
                let (to, after) = rest.split_at_mut(run_bytes);
                runs.push((first..index + 1, to));
                (rest, first, run_bytes) = (after, index + 1, 0);
            }
        }
        let read = |index: usize, to: &mut [u8], cx: &mut Context| match self.whole(index, cx)? {
            (file, stamp) if stamp.size == sizes[index] => file.read_at(0, to).map(|()| stamp),
            _ => Err(changed(&self.path(index))),
        };
        let outcomes = parallel::map(runs, |(indices, mut to)| {
            let (mut cx, mut outcomes) = (Context::default(), Vec::new());
            indices.clone().for_each(|index| _ = self.fetch(index));
            for index in indices {
                outcomes.push(read(index, &mut to[..sizes[index] as usize], &mut cx));
                to = &mut to[sizes[index].next_multiple_of(ALIGN) as usize..];
            }
            Ok(outcomes)
        })?;
        let mut failed = Vec::new();
        for (index, outcome) in outcomes.into_iter().flatten().enumerate() {
            match outcome {
                Ok(stamp) => stamps[index] = stamp,
                Err(error) => failed.push((index, error)),
            }
        }
        Ok(Loaded { bytes: Region::lasting(bytes), ends, failed, stamps })
    }
}
