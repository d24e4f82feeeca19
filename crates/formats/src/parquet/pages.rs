//! The pages of a column chunk, found by their headers. The library keeps those to itself, and reads only in order.

use std::ops::Range;

use forebay_core::storage::Region;
use forebay_core::{Error, Result};

use crate::protobuf::varint;

const DATA: i64 = 0;
const DICTIONARY: i64 = 2;
const DATA_V2: i64 = 3;

/// A page with values.
#[derive(Clone)]
pub struct Page {
    /// From its header to its end.
    pub range: Range<u64>,
    /// Where its header ends.
    pub body: u64,
    pub unpacked: u64,
    /// Its values, nulls and empty lists.
    pub levels: u64,
    /// Its rows, if it says so. It then begins with one.
    pub rows: Option<u64>,
    /// The bytes before its values, if it says so.
    pub level_bytes: Option<u64>,
    pub is_plain: bool,
    pub uses_dictionary: bool,
    pub crc: Option<u32>,
}

/// The small integer fields of a header: its own, and those of the struct within it.
#[derive(Default)]
struct Numbers([[Option<i64>; 8]; 2]);

/// Passes over one value of Thrift's compact protocol, and returns it if it is an integer.
fn value(bytes: &mut &[u8], kind: u8, depth: usize, numbers: &mut Numbers) -> Option<Option<i64>> {
    let zigzag = |bytes: &mut &[u8]| varint(bytes).map(|number| (number >> 1) as i64 ^ -((number & 1) as i64));
    match kind {
        1 | 2 => {}
        3 => drop(bytes.split_off_first()?),
        4..=6 => return zigzag(bytes).map(Some),
        7 => drop(bytes.split_off(..8)?),
        8 => {
            let len = varint(bytes)? as usize;
            bytes.split_off(..len)?;
        }
        9 | 10 if depth < 8 => {
            let &head = bytes.split_off_first()?;
            let count = if head >> 4 == 15 { varint(bytes)? } else { u64::from(head >> 4) };
            // In a list, a truth value takes a byte.
            (0..count).try_for_each(|_| value(bytes, (head & 15).max(3), depth + 2, numbers).map(drop))?;
        }
        12 if depth < 8 => {
            let mut id = 0i64;
            while let &head @ 1.. = bytes.split_off_first()? {
                id = if head >> 4 == 0 { zigzag(bytes)? } else { id.saturating_add((head >> 4).into()) };
                let number = value(bytes, head & 15, depth + 1, numbers)?;
                if let Some(place) = numbers.0.get_mut(depth).and_then(|fields| fields.get_mut(id as usize)) {
                    *place = number;
                }
            }
        }
        _ => return None,
    }
    Some(None)
}

/// The page at `start`, and its type.
fn page(file: &Region, Range { start, end }: Range<u64>) -> Option<(i64, Page)> {
    // A header is short, unless it has statistics.
    let parse = |len: u64| {
        let (head, mut numbers) = (file.get(start, len.min(end - start)).ok()?, Numbers::default());
        let mut rest = &head[..];
        value(&mut rest, 12, 0, &mut numbers).map(|_| (start + (head.len() - rest.len()) as u64, numbers))
    };
    let (body, Numbers([own, inner])) = [256, 16 << 10, 16 << 20].into_iter().find_map(parse)?;
    let count = |number: Option<i64>| u32::try_from(number?).ok().map(u64::from);
    let (kind, range) = (own[1]?, start..body + count(own[3])?);
    let is_v2 = kind == DATA_V2;
    let encoding = inner[if is_v2 { 4 } else { 2 }];
    let page = Page {
        body,
        unpacked: count(own[2])?,
        levels: count(inner[1]).unwrap_or(0),
        rows: count(inner[3]).filter(|_| is_v2),
        level_bytes: count(inner[5]).zip(count(inner[6])).filter(|_| is_v2).map(|(a, b)| a + b),
        // Levels in the bit-packed encoding have no length before them.
        is_plain: encoding == Some(0) && (is_v2 || inner[3] != Some(4)),
        uses_dictionary: matches!(encoding, Some(2 | 8)),
        crc: own[4].map(|crc| crc as u32),
        range,
    };
    (page.range.end <= end).then_some((kind, page))
}

/// The dictionary page and the data pages in `range`, which have `levels` between them.
pub fn list(file: &Region, mut range: Range<u64>, levels: u64) -> Result<(Option<Page>, Vec<Page>)> {
    let (mut dictionary, mut pages, mut found) = (None, Vec::new(), 0);
    while found < levels && !range.is_empty() {
        let bad = || Error::damaged(format_args!("the page header at byte {} is not valid", range.start));
        let (kind, page) = page(file, range.clone()).ok_or_else(bad)?;
        match kind {
            DATA | DATA_V2 => {
                found += page.levels;
                pages.push(page.clone());
            }
            DICTIONARY if page.levels > 8 * page.unpacked + 8 => return Err(bad()),
            DICTIONARY => dictionary = Some(page.clone()),
            _ => {}
        }
        range.start = page.range.end;
    }
    if found != levels {
        return Err(Error::damaged(format_args!("its pages hold {found} values, where the footer says {levels}")));
    }
    Ok((dictionary, pages))
}
