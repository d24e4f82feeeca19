//! The members of a TAR file, with GNU and PAX names.

mod write;

use std::collections::HashMap;

use ::tar::{EntryType, Header, PaxExtensions};
use forebay_core::{Error, Result, limits};
pub use write::create;

use crate::archive::{Entry, Listing};
use crate::paths::{normalised, split_folder};
use crate::stream::Scanner;

const BLOCK: u64 = 512;

/// Whether `head` begins with a header that has its checksum.
pub fn recognises(head: &[u8]) -> bool {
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
    fn add(&mut self, kind: EntryType, data: &[u8]) -> Option<()> {
        let text = || Some(data.split(|&byte| byte == 0).next()?.to_vec());
        match kind {
            EntryType::GNULongName => self.name = text(),
            EntryType::GNULongLink => self.target = text(),
            _ => {
                for record in PaxExtensions::new(data) {
                    // Binary attributes, as macOS writes them, do not parse, and say nothing that is needed.
                    let Ok(record) = record else { continue };
                    match record.key_bytes() {
                        b"path" | b"GNU.sparse.name" => self.name = Some(record.value_bytes().to_vec()),
                        b"linkpath" => self.target = Some(record.value_bytes().to_vec()),
                        b"size" => self.size = Some(record.value().ok()?.parse().ok()?),
                        key => self.is_sparse |= key.starts_with(b"GNU.sparse."),
                    }
                }
            }
        }
        Some(())
    }
}

/// Lists the files and folders.
pub fn scan(scanner: &mut Scanner) -> Result<Listing> {
    let (mut listing, mut links) = (Listing::default(), Vec::new());
    walk(scanner, &mut listing, &mut links).map_err(|error| match listing.names.len().checked_sub(1) {
        Some(last) => error.at(format_args!("at member {last} ({})", String::from_utf8_lossy(listing.names.get(last)))),
        None => error,
    })?;
    if !links.is_empty() {
        let places: HashMap<_, _> = listing.names.iter().zip(0..).collect();
        // A link to a link resolves on a later round.
        for (link, target) in (0..4).flat_map(|_| &links) {
            if let Some(&target) = places.get(&target[..]) {
                let entry: Entry = listing.entries[target];
                listing.entries[*link] = if entry.size == Entry::UNREADABLE { listing.entries[*link] } else { entry };
            }
        }
    }
    Ok(listing)
}

fn walk(scanner: &mut Scanner, listing: &mut Listing, links: &mut Vec<(usize, Vec<u8>)>) -> Result<()> {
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
            _ => zero_blocks = 0,
        }
        if is_zero {
            continue;
        }
        let header = Header::from_byte_slice(block).clone();
        let bad = || Error::damaged(format_args!("the TAR header at byte {at} is not valid"));
        let (kind, size) = (header.entry_type(), header.entry_size().ok().filter(|&size| size < 1 << 47));
        if let EntryType::GNULongName | EntryType::GNULongLink | EntryType::XHeader = kind {
            let size = size.ok_or_else(bad)?;
            limits::HEADER_BYTES.check(size)?;
            let data = scanner.read(size.next_multiple_of(BLOCK))?;
            extended.add(kind, &data[..data.len().min(size as usize)]).ok_or_else(bad)?;
            continue;
        }
        let Extended { name, target, size: true_size, is_sparse } = std::mem::take(&mut extended);
        let mut size = true_size.or(size).filter(|&size| size < 1 << 47).ok_or_else(bad)?;
        let name = name.map_or_else(|| header.path_bytes(), Into::into);
        let unreadable = Entry::plain(at, Entry::UNREADABLE);
        match kind {
            EntryType::Regular | EntryType::Continuous if !is_sparse => {
                listing.push(&name, Entry::plain(at + BLOCK, size))
            }
            EntryType::Directory => {
                listing.push(&[&name[..], b"/"].concat(), Entry::plain(at, 0));
                size = 0;
            }
            EntryType::Link | EntryType::Symlink => {
                let target = target.or_else(|| Some(header.link_name_bytes()?.into_owned())).unwrap_or_default();
                let folder = if kind == EntryType::Link { &[] } else { split_folder(&name).0 };
                links.push((listing.entries.len(), normalised(&[folder, b"/", &target].concat()).into_owned()));
                listing.push(&name, unreadable);
                size = 0;
            }
            EntryType::Regular | EntryType::GNUSparse => {
                listing.push(&name, unreadable);
                let mut has_more = header.as_gnu().is_some_and(|header| kind.is_gnu_sparse() && header.is_extended());
                while has_more {
                    has_more = scanner.read(BLOCK)?.get(504).is_some_and(|&flag| flag != 0);
                }
            }
            _ => {}
        }
        if !scanner.skip(size.next_multiple_of(BLOCK))? {
            return Err(Error::damaged("the TAR file ends within this member"));
        }
    }
}
