//! One ZIP or TAR file.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use forebay_core::fork::set_once;
use forebay_core::storage::{Ahead, Mode, Region, StoredFile};
use forebay_core::{Context, Error, Result};

use super::{Entry, Listing};
use crate::stream::{Stream, inflated_head};
use crate::zip::{self, Member};
use crate::{Format, kept, tar};

pub struct Shard {
    pub stream: Stream,
    /// A TAR's packed listing. A ZIP has its own.
    packed: Option<Region>,
    /// The listing by offset, once a member had to be named.
    by_offset: OnceLock<(Listing, Vec<usize>)>,
}

impl Shard {
    pub fn open(path: &Path, format: Format, mode: Mode) -> Result<Self> {
        let file = StoredFile::open(path, mode)?;
        if format == Format::Zip {
            return Ok(Self { stream: Stream::plain(file), packed: None, by_offset: OnceLock::new() });
        }
        let bytes = file.for_scanning()?;
        let head = bytes.head(512)?;
        let is_tar = |head: &[u8]| tar::recognises(head) || (head.len() == 512 && head.iter().all(|&byte| byte == 0));
        if !is_tar(&head) && !inflated_head(&bytes, 512).is_some_and(|head| is_tar(&head)) {
            return Err(Format::unknown(&bytes).at("it does not begin with a TAR header"));
        }
        let scan = |scanner: &mut _| Ok(vec![tar::scan(scanner)?.pack()?]);
        let (stream, mut sections) = Stream::open(("tar", file), tar::recognises, scan)?;
        Ok(Self { stream, packed: Some(sections.pop().ok_or_else(kept::unsound)?), by_offset: OnceLock::new() })
    }

    pub fn path(&self) -> &Path {
        self.stream.file.path()
    }

    pub fn list(&self) -> Result<Listing> {
        if let Some(packed) = &self.packed {
            return Listing::unpack(packed);
        }
        let mut listing = Listing::default();
        let file = self.stream.file.for_scanning()?;
        zip::entries(&file, |name, member, is_link| {
            let place = |error: Error| error.at(String::from_utf8_lossy(name));
            member.check_method().map_err(place)?;
            if is_link {
                let target = member.head(&file, 1 << 13).map_err(place)?;
                listing.push_link(name, Entry::plain(member.header.min(file.size()), Entry::SYMLINK), &target);
            } else {
                listing.push(name, member.into());
            }
            Ok(())
        })?;
        Ok(listing)
    }

    /// The path of the archive, and then the name of the member at `offset`.
    pub fn path_of(&self, offset: u64) -> PathBuf {
        let (listing, order) = self.by_offset.get().unwrap_or_else(|| {
            let listing = self.list().unwrap_or_default();
            let mut order: Vec<_> = (0..listing.entries.len()).collect();
            order.sort_by_key(|&member| listing.entries[member].offset);
            set_once(&self.by_offset, (listing, order))
        });
        let found = order.get(order.partition_point(|&member| listing.entries[member].offset < offset));
        found.map_or(self.path().to_owned(), |&member| self.path().join(OsStr::from_bytes(listing.names.get(member))))
    }

    #[inline]
    pub fn byte_ranges<'a>(&'a self, entry: Entry, ahead: &mut Ahead<'a>) {
        // In a ZIP, a header of a length that is not known yet comes first.
        let len = if self.packed.is_none() { Member::from(entry).packed + 256 } else { entry.size };
        if entry.size < Entry::ABSENT {
            self.stream.byte_ranges(entry.offset, len, ahead);
        }
    }

    /// The bytes of a member. Those of a ZIP have their checksum verified.
    #[inline]
    pub fn read(&self, entry: Entry, cx: &mut Context) -> Result<Region> {
        if entry.size == Entry::UNREADABLE {
            return Err(Error::format(
                "this member is sparse, or a link that leads out of the archive or round in a circle. \
Pack the file itself, as with tar --dereference.",
            ));
        }
        if self.packed.is_none() {
            return self.stream.file.with(cx, |file, _| Member::from(entry).verified(file));
        }
        self.stream.with((entry.offset, entry.size), cx, |region, offset, _| region.slice(offset, entry.size))
    }
}
