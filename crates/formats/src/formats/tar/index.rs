//! The listing that a converted TAR carries, in a PAX comment just before its note. Other programs pass over it.

use ::tar::Header;
use base64::prelude::{BASE64_STANDARD, Engine};
use forebay_core::storage::Region;
use forebay_core::{Result, limits};

use super::{BLOCK, entry, recognises};
use crate::parts::archive::Listing;
use crate::parts::manifest;

/// The end of a file that is looked at first.
pub const TAIL: u64 = 32 << 10;
const START: &str = " comment=forebay-index-1 ";

/// The PAX record for the members before it.
pub fn record(listing: &Listing) -> Result<Vec<u8>> {
    let [packed, checksums] = [listing.pack()?, listing.checksums()].map(|section| BASE64_STANDARD.encode(section));
    let rest = format!("{START}{packed} {checksums}\n");
    // The length counts its own digits.
    let digits = (1..).find(|digits| (rest.len() + digits).to_string().len() == *digits).unwrap_or(0);
    Ok(format!("{}{rest}", rest.len() + digits).into_bytes())
}

/// Where the header is of the member of text that ends at `end`. Only its last block can have a zero, as headers do.
fn header_before(file: &Region, end: u64) -> Result<Option<(u64, Header)>> {
    let (mut end, mut len) = (end.saturating_sub(BLOCK), TAIL / 2);
    while end > 0 && len <= limits::HEADER_BYTES.most() {
        let start = end.saturating_sub(len);
        let bytes = file.get(start, end - start)?;
        if let Some(found) = bytes.as_chunks::<512>().0.iter().rposition(|block| block.contains(&0)) {
            let block = &bytes[found * 512..][..512];
            return Ok(
                recognises(block).then(|| (start + found as u64 * BLOCK, Header::from_byte_slice(block).clone()))
            );
        }
        (end, len) = (start, len * 4);
    }
    Ok(None)
}

fn parse(record: &[u8]) -> Option<Listing> {
    let (packed, checksums) = str::from_utf8(record).ok()?.split_once(START)?.1.trim_end().split_once(' ')?;
    Listing::unpack(&BASE64_STANDARD.decode(packed).ok()?, Some(&BASE64_STANDARD.decode(checksums).ok()?)).ok()
}

/// The sections of the index, if the file has one and is as it was written.
pub fn read(file: &Region) -> Result<Option<Vec<Vec<u8>>>> {
    let fits = |(at, header): &(u64, Header), end: u64| {
        header.entry_size().is_ok_and(|size| size < end && at + BLOCK + size.next_multiple_of(BLOCK) == end)
    };
    let end = file.size().saturating_sub(2 * BLOCK);
    if !end.is_multiple_of(BLOCK) || file.get(end, file.size() - end)?.iter().any(|&byte| byte != 0) {
        return Ok(None);
    }
    let is_note = |own: &(u64, Header)| fits(own, end) && *own.1.path_bytes() == *manifest::NAME.as_bytes();
    let Some((end, note)) = header_before(file, end)?.filter(is_note) else { return Ok(None) };
    let is_comment = |own: &(u64, Header)| fits(own, end) && own.1.entry_type().is_pax_global_extensions();
    let Some((start, comment)) = header_before(file, end)?.filter(is_comment) else { return Ok(None) };
    let ends_here = |listing: &Listing| {
        listing.entries.last().is_some_and(|last| last.offset + last.size.next_multiple_of(BLOCK) == start)
    };
    let Some(mut listing) = parse(&file.get(start + BLOCK, comment.entry_size().unwrap_or(0))?).filter(ends_here)
    else {
        return Ok(None);
    };
    listing.push(manifest::NAME.as_bytes(), entry(end, note.entry_size().unwrap_or(0), note.as_bytes()));
    Ok(Some(vec![listing.pack()?, listing.checksums()]))
}
