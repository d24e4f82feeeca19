//! The members of a TAR file, with GNU and PAX names.

mod index;
mod write;

use crate::parts::archive::Shard;
use crate::parts::sink::{Compression, role_name};
use crate::parts::spec::{FormatSpec, Reader, Writer};
use crate::parts::stream::Indexing;
use crate::wire::gzip::inflated_head;
use ::tar::Header;
use forebay_core::storage::StoredFile;
use forebay_core::{Error, Result, limits};

use crate::parts::archive::{Entry, Listing};
use crate::wire::gzip::Scanner;

pub const SPEC: FormatSpec = FormatSpec {
    may_be_gzipped: true,
    index: Some(|file| INDEXING.write_beside(file)),
    writer: Some(Writer {
        compressions: &[("gzip", Compression::Gzip)],
        stored_size: |len| BLOCK + len.next_multiple_of(BLOCK),
        stored_name: role_name,
        ..Writer::new(write::create)
    }),
    ..FormatSpec::new(("tar", &["tar", "tgz"]), |head, _| recognises(head), Reader::Archive(open))
};

fn open(file: StoredFile) -> Result<Shard> {
    let bytes = file.for_scanning()?;
    bytes.fetch(bytes.size().saturating_sub(index::TAIL)..bytes.size());
    let is_tar = |head: &[u8]| recognises(head) || (head.len() == 512 && head.iter().all(|&byte| byte == 0));
    if !is_tar(&bytes.head(BLOCK)?) && !inflated_head(&bytes, 512).is_some_and(|head| is_tar(&head)) {
        return Err(crate::parts::spec::unknown(&bytes).at("it does not begin with a TAR header"));
    }
    Shard::scanned(file, &INDEXING)
}

const BLOCK: u64 = 512;
const INDEXING: Indexing = Indexing { format: "tar", is_plain: recognises, scan, within: index::read };

/// Whether `head` begins with a header that has its checksum.
fn recognises(head: &[u8]) -> bool {
    let Some(block) = head.first_chunk::<512>() else { return false };
    let Ok(stated) = Header::from_byte_slice(block).cksum() else { return false };
    let sum =
        |value: fn(u8) -> i32| block[..148].iter().chain(&block[156..]).map(|&byte| value(byte)).sum::<i32>() + 256;
    // Some old programs added up signed bytes.
    sum(i32::from) == stated as i32 || sum(|byte| i32::from(byte as i8)) == stated as i32
}

/// What the headers before a member say of it.
#[derive(Default)]
struct Extended {
    name: Option<Vec<u8>>,
    target: Option<Vec<u8>>,
    size: Option<u64>,
    is_sparse: bool,
}

impl Extended {
    fn add(&mut self, kind: u8, mut data: &[u8]) -> Option<()> {
        let text = || Some(data.split(|&byte| byte == 0).next()?.to_vec());
        match kind {
            b'L' => self.name = text(),
            b'K' => self.target = text(),
            // Each record is "length key=value\n". The library cuts them at line ends, which a name may hold.
            _ => {
                while data.first().is_some_and(|&byte| byte != 0) {
                    let digits = data.iter().position(|&byte| byte == b' ')?;
                    let len = str::from_utf8(&data[..digits]).ok()?.parse().ok()?;
                    let record = data.split_off(..len)?.get(digits + 1..)?.strip_suffix(b"\n")?;
                    let (key, value) = record.split_at(record.iter().position(|&byte| byte == b'=')?);
                    let value = Some(value[1..].to_vec()).filter(|value| !value.is_empty());
                    match key {
                        b"path" if !self.is_sparse => self.name = value,
                        b"GNU.sparse.name" => (self.name, self.is_sparse) = (value, true),
                        b"linkpath" => self.target = value,
                        b"size" => self.size = Some(str::from_utf8(&value?).ok()?.parse().ok()?),
                        key => self.is_sparse |= key.starts_with(b"GNU.sparse."),
                    }
                }
            }
        }
        Some(())
    }
}

/// Lists the files and folders.
fn scan(scanner: &mut Scanner, with_checksums: bool) -> Result<Vec<Vec<u8>>> {
    let mut listing = Listing::default();
    walk(scanner, &mut listing).map_err(|error| match listing.names.len().checked_sub(1) {
        Some(last) => error.at(format_args!("at member {last} ({})", String::from_utf8_lossy(listing.names.get(last)))),
        None => error,
    })?;
    Ok([listing.pack()?].into_iter().chain(with_checksums.then(|| listing.checksums())).collect())
}

/// The entry of a file whose `header` lies `at`.
fn entry(at: u64, size: u64, header: &[u8]) -> Entry {
    let mut entry = Entry::plain(at + BLOCK, size);
    entry.crc = crc32fast::hash(header);
    entry
}

fn walk(scanner: &mut Scanner, listing: &mut Listing) -> Result<()> {
    let (mut extended, mut zero_blocks) = (Extended::default(), 0);
    loop {
        let at = scanner.position;
        let block = scanner.read(BLOCK)?;
        let is_zero = block.iter().all(|&byte| byte == 0);
        match block.len() as u64 {
            // Archives that were joined go on after the two blocks that end each.
            BLOCK if is_zero => zero_blocks += 1,
            _ if is_zero && zero_blocks > 0 => return Ok(()),
            ..BLOCK => return Err(Error::damaged("the TAR file ends without its end marker")),
            _ if zero_blocks == 1 || !recognises(block) => {
                return Err(Error::damaged(format_args!("the TAR header at byte {at} fails its checksum")));
            }
            _ if std::mem::take(&mut zero_blocks) > 0 => listing.push(b"", Entry::plain(at, Entry::JOIN)),
            _ => {}
        }
        if is_zero {
            continue;
        }
        let header = Header::from_byte_slice(block).clone();
        let bad = || Error::damaged(format_args!("the TAR header at byte {at} is not valid"));
        let (kind, size) = (header.as_old().linkflag[0], header.entry_size().ok().filter(|&size| size < 1 << 47));
        if let b'L' | b'K' | b'x' | b'X' = kind {
            let size = size.ok_or_else(bad)?;
            limits::HEADER_BYTES.check(size)?;
            let data = scanner.read(size.next_multiple_of(BLOCK))?;
            extended.add(kind, &data[..data.len().min(size as usize)]).ok_or_else(bad)?;
            continue;
        }
        let Extended { name, target, size: true_size, is_sparse } = std::mem::take(&mut extended);
        let mut size = true_size.or(size).filter(|&size| size < 1 << 47).ok_or_else(bad)?;
        let name = name.map_or_else(|| header.path_bytes(), Into::into);
        let folder = || [&name[..], b"/"].concat();
        match kind {
            b'1' | b'2' => {
                let target = target.or_else(|| Some(header.link_name_bytes()?.into_owned())).unwrap_or_default();
                let link = if kind == b'1' { Entry::HARD_LINK } else { Entry::SYMLINK };
                listing.push_link(&name, Entry::plain(at, link), &target);
                size = 0;
            }
            // Devices and pipes.
            b'3' | b'4' | b'6' => size = 0,
            b'5' => {
                listing.push(&folder(), Entry::plain(at, 0));
                size = 0;
            }
            // A folder of an incremental archive, with a list of what it holds.
            b'D' => listing.push(&folder(), Entry::plain(at, 0)),
            b'M' => return Err(Error::format("this is one volume of a multi-volume TAR. Extract them all first.")),
            // Notes on the archive or on the member beside them.
            b'g' | b'V' | b'N' | b'A' | b'E' | b'I' => {}
            _ if kind == b'S' || is_sparse => {
                listing.push(&name, Entry::plain(at, Entry::UNREADABLE));
                let mut has_more = header.as_gnu().is_some_and(|header| kind == b'S' && header.is_extended());
                while has_more {
                    has_more = scanner.read(BLOCK)?.get(504).is_some_and(|&flag| flag != 0);
                }
            }
            // POSIX has every other kind extracted as a plain file.
            _ => listing.push(&name, entry(at, size, header.as_bytes())),
        }
        if !scanner.skip(size.next_multiple_of(BLOCK))? {
            return Err(Error::damaged("the TAR file ends within this member"));
        }
    }
}
