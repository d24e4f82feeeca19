//! The pages of a column chunk, found by their headers. The library keeps those to itself, and reads only in order.

use std::borrow::Cow;
use std::ops::Range;

use forebay_core::storage::Region;
use forebay_core::{Error, Result};

use crate::wire::thrift::Numbers;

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

/// The page at `start`, and its type.
fn page(file: &Region, Range { start, end }: Range<u64>) -> Option<(i64, Page)> {
    // A header is short, unless it has statistics.
    let parse = |len: u64| {
        let head = file.get(start, len.min(end - start)).ok()?;
        let mut rest = &head[..];
        Numbers::read(&mut rest).map(|numbers| (start + (head.len() - rest.len()) as u64, numbers))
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

impl Page {
    /// One of which only an offset index tells: where it lies, and how many values it has.
    pub fn unread(range: Range<u64>, levels: u64, unpacked: u64) -> Self {
        let (rows, level_bytes, uses_dictionary, crc) = Default::default();
        Self { body: range.start, range, unpacked, levels, rows, level_bytes, is_plain: true, uses_dictionary, crc }
    }

    /// It, as its header has it.
    pub fn read(&self, file: &Region) -> Result<Cow<'_, Self>> {
        if self.body > self.range.start {
            return Ok(Cow::Borrowed(self));
        }
        match list(file, self.range.clone(), self.levels)? {
            (None, mut pages) if pages.len() == 1 => Ok(Cow::Owned(pages.remove(0))),
            _ => Err(Error::damaged("its offset index does not fit its pages")),
        }
    }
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
