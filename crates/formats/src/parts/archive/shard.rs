//! One ZIP or TAR file.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use forebay_core::fork::set_once;
use forebay_core::storage::{Ahead, Region, StoredFile};
use forebay_core::{Context, Error, Result, checksum};

use super::{Entry, Listing};
use crate::parts::index_cache;
use crate::parts::stream::{Indexing, Stream};
use crate::wire::zip::{self, Member};

const TAR_HEADER: u64 = 512;

pub struct Shard {
    pub stream: Stream,
    /// A TAR's packed listing. A ZIP has its own.
    packed: Option<Region>,
    /// Those of a TAR's headers, if the listing was not made from this very file.
    checksums: Option<Region>,
    /// The listing by offset, once a member had to be named.
    by_offset: OnceLock<(Listing, Vec<usize>)>,
}

impl Shard {
    /// An archive with a directory of its own.
    pub fn zip(file: StoredFile) -> Result<Self> {
        Ok(Self { stream: Stream::plain(file), packed: None, checksums: None, by_offset: OnceLock::new() })
    }

    /// An archive that is listed by one pass over it, as for [`Stream::open`].
    pub fn scanned(file: StoredFile, indexing: &Indexing) -> Result<Self> {
        let (stream, sections) = Stream::open(file, indexing)?;
        let (packed, checksums) = (sections.first().ok_or_else(index_cache::unsound)?, sections.get(1).cloned());
        Ok(Self { stream, packed: Some(packed.clone()), checksums, by_offset: OnceLock::new() })
    }

    /// A digest of its index, if that may be replaced while the file stays.
    pub fn index_digest(&self) -> Option<u64> {
        Some(checksum(self.checksums.as_ref()?.resident()?) ^ checksum(self.packed.as_ref()?.resident()?))
    }

    /// Whether its members may each be compressed, and have a checksum.
    pub fn is_zip(&self) -> bool {
        self.packed.is_none()
    }

    pub fn path(&self) -> &Path {
        self.stream.file.path()
    }

    pub fn list(&self) -> Result<Listing> {
        if let Some(packed) = &self.packed {
            return Listing::unpack(
                packed.resident().unwrap_or_default(),
                self.checksums.as_ref().and_then(Region::resident),
            );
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
            let header = if self.checksums.is_some() { TAR_HEADER.min(entry.offset) } else { 0 };
            self.stream.byte_ranges(entry.offset - header, len + header, ahead);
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
        if self.checksums.is_some() {
            let sum = |region: &Region, offset, _: &mut _| Ok(crc32fast::hash(&region.get(offset, TAR_HEADER)?));
            if self.stream.with((entry.offset.saturating_sub(TAR_HEADER), TAR_HEADER), cx, sum)? != entry.crc {
                return Err(Error::usage("the archive has changed since it was indexed. Run \"forebay index\" on it."));
            }
        }
        self.stream.with((entry.offset, entry.size), cx, |region, offset, _| region.slice(offset, entry.size))
    }
}
