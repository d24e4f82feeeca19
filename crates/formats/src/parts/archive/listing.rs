//! What one archive holds.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::io::Read;

use forebay_core::storage::Names;
use forebay_core::{Result, limits};

use crate::parts::index_cache;
use crate::wire::names::normalised;
use crate::wire::zip::Member;

/// No more than zstd can reach.
const MOST_RATIO: u64 = 1 << 16;

/// Where a member is.
#[derive(Clone, Copy, Default)]
pub struct Entry {
    /// Of its bytes in a TAR, and of its header in a ZIP.
    pub offset: u64,
    pub size: u64,
    packed: u64,
    /// Of its bytes in a ZIP. In a TAR that of its header, if the index was not made from this very file.
    pub crc: u32,
    method: u16,
}

impl Entry {
    /// The size of a link that leads nowhere, or of a sparse file.
    pub const UNREADABLE: u64 = (1 << 48) - 1;
    /// The size of a member that a sample lacks.
    pub const ABSENT: u64 = (1 << 48) - 2;
    /// The size of a symbolic link in a listing.
    pub const SYMLINK: u64 = (1 << 48) - 3;
    /// The size of a hard link in a listing.
    pub const HARD_LINK: u64 = (1 << 48) - 4;
    /// The size of a nameless member that marks where another archive was appended to the file.
    pub const JOIN: u64 = (1 << 48) - 5;
    /// The bytes of an entry in a table. A TAR without checksums needs only the first half.
    pub const WIDTH: usize = 24;

    pub fn plain(offset: u64, size: u64) -> Self {
        Self { offset, size, ..Self::default() }
    }

    pub fn to_bytes(self) -> [u8; Self::WIDTH] {
        let mut bytes = [0; Self::WIDTH];
        let numbers = [self.offset, self.size, self.packed, u64::from(self.crc) | u64::from(self.method) << 32];
        bytes.chunks_mut(6).zip(numbers).for_each(|(to, number)| to.copy_from_slice(&number.to_le_bytes()[..6]));
        bytes
    }

    /// From all of an entry's bytes, or from the first half.
    #[inline]
    pub fn from_bytes(bytes: &[u8]) -> Self {
        let number = |at: usize| match bytes.get(at..).and_then(<[u8]>::first_chunk) {
            Some(&[a, b, c, d, e, f]) => u64::from_le_bytes([a, b, c, d, e, f, 0, 0]),
            None => 0,
        };
        Self {
            offset: number(0),
            size: number(6),
            packed: number(12),
            crc: number(18) as u32,
            method: (number(18) >> 32) as u16,
        }
    }
}

impl From<Member> for Entry {
    fn from(Member { header, packed, size, crc, method }: Member) -> Self {
        let most = Self::JOIN - 1;
        Self { offset: header.min(most), size: size.min(most), packed: packed.min(most), crc, method }
    }
}

impl From<Entry> for Member {
    fn from(Entry { offset, size, packed, crc, method }: Entry) -> Self {
        Self { header: offset, packed, size, crc, method }
    }
}

/// Every member, in stored order. The name of a folder ends in `/`.
#[derive(Default)]
pub struct Listing {
    pub names: Names,
    pub entries: Vec<Entry>,
    /// What each link leads to, by its place.
    pub targets: BTreeMap<usize, Vec<u8>>,
}

impl Listing {
    pub fn push(&mut self, name: &[u8], entry: Entry) {
        self.names.push(&[&normalised(name), if name.ends_with(b"/") { b"/" } else { b"" }]);
        self.entries.push(entry);
    }

    /// Adds a link, whose `entry` has the size that says which kind.
    pub fn push_link(&mut self, name: &[u8], entry: Entry, target: &[u8]) {
        self.targets.insert(self.entries.len(), target.to_vec());
        self.push(name, entry);
    }

    /// A TAR's listing as a section. It is compressed, since it is read only to index anew or to name a member.
    pub fn pack(&self) -> Result<Vec<u8>> {
        let (mut bytes, mut previous) = (Vec::new(), 0);
        for (member, (name, entry)) in self.names.iter().zip(&self.entries).enumerate() {
            let step = Entry::plain(entry.offset.wrapping_sub(previous), entry.size);
            bytes.extend_from_slice(&step.to_bytes()[..12]);
            for text in std::iter::once(name).chain(self.targets.get(&member).map(Vec::as_slice)) {
                bytes.extend(text.iter().filter(|&&byte| byte != 0).chain(&[0]));
            }
            previous = entry.offset;
        }
        zstd::bulk::compress(&bytes, 1).map_err(|_| index_cache::unsound())
    }

    /// The checksums of a TAR's headers, as a section.
    pub fn checksums(&self) -> Vec<u8> {
        self.entries.iter().flat_map(|entry| entry.crc.to_le_bytes()).collect()
    }

    /// What [`pack`](Self::pack) made, and perhaps [`checksums`](Self::checksums).
    pub fn unpack(section: &[u8], checksums: Option<&[u8]>) -> Result<Self> {
        let (mut bytes, most) = (Vec::new(), limits::BUFFER_BYTES.most().min(section.len() as u64 * MOST_RATIO));
        let read = zstd::Decoder::new(section).and_then(|decoder| decoder.take(most).read_to_end(&mut bytes));
        read.ok().filter(|&len| (len as u64) < most).ok_or_else(index_cache::unsound)?;
        let (mut listing, mut rest, mut offset) = (Self::default(), &bytes[..], 0);
        fn text<'a>(rest: &mut &'a [u8]) -> Result<&'a [u8]> {
            let text = CStr::from_bytes_until_nul(rest).map_err(|_| index_cache::unsound())?.to_bytes();
            *rest = &rest[text.len() + 1..];
            Ok(text)
        }
        while let Some(step) = rest.split_off(..12).map(Entry::from_bytes) {
            offset = (offset + step.offset) % (1 << 48);
            listing.names.push(&[text(&mut rest)?]);
            if let Entry::SYMLINK | Entry::HARD_LINK = step.size {
                listing.targets.insert(listing.entries.len(), text(&mut rest)?.to_vec());
            }
            listing.entries.push(Entry::plain(offset, step.size));
        }
        if let Some(checksums) = checksums {
            (checksums.len() == 4 * listing.entries.len()).then_some(()).ok_or_else(index_cache::unsound)?;
            let pairs = listing.entries.iter_mut().zip(checksums.as_chunks().0);
            pairs.for_each(|(entry, &crc)| entry.crc = u32::from_le_bytes(crc));
        }
        Ok(listing)
    }
}
