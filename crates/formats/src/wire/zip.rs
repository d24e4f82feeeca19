//! The members of a ZIP file, which is also what `.npz` and `.pt` files are.

use std::borrow::Cow;
use std::io::{self, Read};

use flate2::{Decompress, FlushDecompress, Status};
use forebay_core::storage::Region;
use forebay_core::{Buffer, Error, Result, limits};
use oem_cp::code_table::DECODING_TABLE_CP437;
use rawzip::extra_fields::ExtraFieldId;
use rawzip::{CompressionMethod, ReaderAt, ZipArchive, ZipFileHeaderRecord, ZipLocator};

/// Stored members of files up to this size have their checksum verified. Larger files are read in parts.
const VERIFIED: u64 = 256 << 10;
/// Deflate cannot shrink data by more than this.
const MOST_DEFLATION: u64 = 1032;
/// Up to this size a deflated member is read at once, for the faster inflater.
const AT_ONCE: u64 = 16 << 20;

pub const STORED: u16 = 0;
pub const DEFLATE: u16 = 8;
pub const LZMA: u16 = 14;
pub const ZSTD: u16 = 93;
const OLD_ZSTD: u16 = 20;

/// A file in an archive.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Member {
    /// Where its local header is.
    pub header: u64,
    pub packed: u64,
    /// Its size when unpacked.
    pub size: u64,
    pub crc: u32,
    pub method: u16,
}

struct Reader<'a>(&'a Region);

impl ReaderAt for Reader<'_> {
    fn read_at(&self, to: &mut [u8], offset: u64) -> io::Result<usize> {
        let len = self.0.size().saturating_sub(offset).min(to.len() as u64) as usize;
        self.0.read_at(offset.min(self.0.size()), &mut to[..len]).map(|()| len).map_err(io::Error::other)
    }
}

/// Whether a file begins as a ZIP file does.
pub fn recognises(head: &[u8]) -> bool {
    head.starts_with(b"PK\x03\x04") || head.starts_with(b"PK\x05\x06")
}

/// Calls `each` with the name of every file in the archive, and the member.
pub fn members(file: &Region, mut each: impl FnMut(&[u8], Member) -> Result<()>) -> Result<()> {
    entries(file, |name, member, _| if name.ends_with(b"/") { Ok(()) } else { each(name, member) })
}

/// A member's name in UTF-8. The format's default is code page 437, but many programs write UTF-8 without saying so.
fn name_of<'a>(record: &ZipFileHeaderRecord<'_>, stored: &'a [u8]) -> Cow<'a, [u8]> {
    let unicode = |(id, field): (_, &[u8])| match *field {
        // The checksum shows that no program has renamed the member without knowing of this field.
        [1, a, b, c, d, ref name @ ..] if id == ExtraFieldId::INFO_ZIP_UNICODE_PATH && !name.is_empty() => {
            (crc32fast::hash(stored) == u32::from_le_bytes([a, b, c, d])).then(|| name.to_vec())
        }
        _ => None,
    };
    let mut name: Cow<[u8]> = match record.extra_fields().find_map(unicode) {
        Some(name) => name.into(),
        None if str::from_utf8(stored).is_ok() => stored.into(),
        None => oem_cp::decode_string_complete_table(stored, &DECODING_TABLE_CP437).into_bytes().into(),
    };
    // Some Windows programs write backslashes.
    if name.contains(&b'\\') {
        name.to_mut().iter_mut().filter(|byte| **byte == b'\\').for_each(|byte| *byte = b'/');
    }
    name
}

/// As [`members`], with the folders too, and with whether each is a symbolic link.
pub fn entries(file: &Region, mut each: impl FnMut(&[u8], Member, bool) -> Result<()>) -> Result<()> {
    let mut found = 0;
    let damaged = |error| Error::damaged(format_args!("the ZIP directory cannot be read ({error})"));
    let mut visit = |record: ZipFileHeaderRecord<'_>| {
        let member = Member {
            header: record.local_header_offset(),
            packed: record.compressed_size_hint(),
            size: record.uncompressed_size_hint(),
            crc: record.crc32(),
            method: record.compression_method().as_u16(),
        };
        if record.flags().is_encrypted() {
            return Err(Error::format("the archive is encrypted. Unpack it, and pack it again without a password."));
        }
        found += 1;
        each(&name_of(&record, record.file_path().as_ref()), member, record.mode().is_symlink())
    };
    let stated = if let Some(bytes) = file.resident() {
        let archive = ZipArchive::from_slice(bytes).map_err(damaged)?;
        let mut entries = archive.entries();
        while let Some(record) = entries.next_entry().map_err(damaged)? {
            visit(record)?;
        }
        archive.entries_hint()
    } else {
        let mut buffer = vec![0; rawzip::RECOMMENDED_BUFFER_SIZE];
        let archive = ZipLocator::new().locate_in_reader(Reader(file), &mut buffer, file.size());
        let archive = archive.map_err(|(_, error)| damaged(error))?;
        let mut entries = archive.entries(&mut buffer);
        while let Some(record) = entries.next_entry().map_err(damaged)? {
            visit(record)?;
        }
        archive.entries_hint()
    };
    if found < stated {
        return Err(Error::damaged(format_args!("the ZIP directory ends after {found} of its {stated} members")));
    }
    Ok(())
}

impl Member {
    /// Where its packed bytes start.
    fn start(&self, file: &Region) -> Result<u64> {
        let mut header = [0; 30];
        file.read_at(self.header, &mut header)?;
        if !header.starts_with(b"PK\x03\x04") {
            return Err(Error::damaged("a member is not where the ZIP directory says"));
        }
        let length = |at: usize| u64::from(u16::from_le_bytes([header[at], header[at + 1]]));
        let start = self.header + 30 + length(26) + length(28);
        file.check(start, self.packed)?;
        Ok(start)
    }

    /// Fails if it is packed in a way that is not read.
    pub fn check_method(&self) -> Result<()> {
        if let STORED | DEFLATE | LZMA | ZSTD | OLD_ZSTD = self.method {
            return Ok(());
        }
        let method = CompressionMethod::new(self.method);
        Err(Error::format(format!("a member is packed with {method}. Pack it stored, or with deflate, LZMA or zstd.")))
    }

    /// Where its bytes are in `file`, or `None` if they are compressed.
    pub fn stored_at(&self, file: &Region) -> Result<Option<u64>> {
        match self.method {
            STORED if self.packed == self.size => {
                let start = self.start(file)?;
                // PyTorch writes zero when told to skip checksums.
                if file.size() <= VERIFIED && self.crc != 0 {
                    self.verify(&file.get(start, self.size)?)?;
                }
                Ok(Some(start))
            }
            DEFLATE if self.size / MOST_DEFLATION <= self.packed.min(file.size()) => Ok(None),
            STORED | DEFLATE => Err(Error::damaged("a member's sizes disagree")),
            _ => self.check_method().map(|()| None),
        }
    }

    /// Its bytes in memory, with their checksum verified.
    pub fn verified(&self, file: &Region) -> Result<Region> {
        if self.method != STORED {
            return self.unpacked(file);
        }
        let mut bytes = file.slice(self.start(file)?, self.size)?;
        if bytes.resident().is_none() {
            bytes = Region::passing(bytes.head(self.size)?.into_owned());
        }
        self.verify(bytes.resident().unwrap_or_default()).map(|()| bytes)
    }

    /// All the bytes of a compressed member.
    pub fn unpacked(&self, file: &Region) -> Result<Region> {
        self.stored_at(file)?;
        limits::check_unpacking(self.packed.min(file.size()), self.size)?;
        let mut bytes = Buffer::zeroed(self.size as usize)?;
        self.unpack(file, &mut bytes)?;
        Ok(Region::passing(bytes))
    }

    /// Up to `len` bytes from its start.
    pub fn head(&self, file: &Region, len: u64) -> Result<Vec<u8>> {
        let len = len.min(self.size);
        limits::HEADER_BYTES.check(len)?;
        if let Some(start) = self.stored_at(file)? {
            return Ok(file.get(start, len)?.into_owned());
        }
        let mut bytes = limits::zeros(len as usize)?;
        self.unpack(file, &mut bytes)?;
        Ok(bytes)
    }

    /// Fills `to` from the start of a compressed member. If that is all of it, the checksum is verified.
    fn unpack(&self, file: &Region, to: &mut [u8]) -> Result<()> {
        let (start, is_whole) = (self.start(file)?, to.len() as u64 == self.size);
        let failed =
            |error: &dyn std::fmt::Display| Error::damaged(format_args!("a member cannot be unpacked ({error})"));
        match self.method {
            DEFLATE if is_whole && self.packed <= AT_ONCE => {
                let packed = file.get(start, self.packed)?;
                libdeflater::Decompressor::new().deflate_decompress(&packed, to).map_err(|error| failed(&error))?;
            }
            DEFLATE => self.inflate(file, start, to)?,
            LZMA => unpack_lzma(&file.get(start, self.packed)?, self.size, to).map_err(|error| failed(&error))?,
            _ => {
                let packed = file.get(start, self.packed)?;
                let read = match is_whole {
                    true => zstd::bulk::decompress_to_buffer(&packed, to).map(drop),
                    false => zstd::Decoder::with_buffer(&*packed).and_then(|mut decoder| decoder.read_exact(to)),
                };
                read.map_err(|error| failed(&error))?;
            }
        }
        if is_whole { self.verify(to) } else { Ok(()) }
    }

    fn inflate(&self, file: &Region, start: u64, to: &mut [u8]) -> Result<()> {
        let mut stream = Decompress::new(false);
        while stream.total_out() < to.len() as u64 {
            let (read, written) = (stream.total_in(), stream.total_out());
            let part = (self.packed - read).min((to.len() as u64).clamp(4096, 1 << 20));
            let status = stream
                .decompress(&file.get(start + read, part)?, &mut to[written as usize..], FlushDecompress::None)
                .map_err(|error| Error::damaged(format_args!("a member cannot be inflated ({error})")))?;
            let stuck = (stream.total_in(), stream.total_out()) == (read, written);
            if stuck || (status == Status::StreamEnd && stream.total_out() < to.len() as u64) {
                return Err(Error::damaged("a deflated member ends early"));
            }
        }
        Ok(())
    }

    fn verify(&self, bytes: &[u8]) -> Result<()> {
        if crc32fast::hash(bytes) == self.crc { Ok(()) } else { Err(Error::damaged("a member fails its checksum")) }
    }
}

/// ZIP puts a version and the five bytes of settings before an LZMA stream.
fn unpack_lzma(packed: &[u8], size: u64, to: &mut [u8]) -> io::Result<()> {
    let &[_, _, 5, 0, settings, a, b, c, d, ref stream @ ..] = packed else {
        return Err(io::Error::other("its LZMA header is not valid"));
    };
    let dictionary = u64::from(u32::from_le_bytes([a, b, c, d])).min(size).max(4096) as u32;
    lzma_rust2::LzmaReader::new_with_props(stream, size, settings, dictionary, None)?.read_exact(to)
}
