//! LMDB's B-tree, read without the library: it needs a mapping, opens a path only once in a process, and trusts
//! the file.

use forebay_core::storage::Region;
use forebay_core::{Error, Result};

const MAGIC: [u8; 4] = 0xBEEF_C0DE_u32.to_le_bytes();
const BRANCH: u64 = 1;
const LEAF: u64 = 2;
/// A node whose value lies in pages of its own.
const BIG: u64 = 1;
/// A node whose value is a database.
const DATABASE: u64 = 2;
/// A database with several values for a key.
const DUPLICATES: u64 = 4;
const NO_PAGE: u64 = u64::MAX;
/// A database's record: its flags at 4, its count of entries at 32 and its root at 40.
const RECORD: u64 = 48;

/// The bytes of a page's header, which release 1.0 made longer.
fn header_len(head: &[u8]) -> Option<u64> {
    [16, 24].into_iter().find(|&at| head.get(at..at + 4) == Some(&MAGIC)).map(|at| at as u64)
}

pub fn recognises(head: &[u8]) -> bool {
    header_len(head).is_some() || head.get(12..16) == Some(&MAGIC)
}

/// The little-endian number of `width` bytes at `at`.
fn number(bytes: &[u8], at: u64, width: usize) -> Result<u64> {
    let bytes = bytes.get(at as usize..).and_then(|bytes| bytes.get(..width));
    let bytes = bytes.ok_or_else(|| Error::damaged("a page of the database is not valid"))?;
    Ok(bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)))
}

/// A key and its value, each as an offset and a length.
#[derive(Clone, Copy)]
pub struct Node {
    pub key: (u64, u64),
    pub value: (u64, u64),
    pub is_database: bool,
}

pub struct Environment<'a> {
    file: &'a Region,
    header: u64,
    page_size: u64,
    /// Where the record of the main database is.
    pub main: u64,
}

impl<'a> Environment<'a> {
    pub fn new(file: &'a Region) -> Result<Self> {
        let head = file.head(256)?;
        let header = header_len(&head)
            .filter(|&header| matches!((header, number(&head, header + 4, 4)), (16, Ok(1)) | (24, Ok(3))));
        let header = header.ok_or_else(|| match recognises(&head) {
            true => {
                Error::format("this LMDB is of an unknown version, or from a 32-bit machine. Copy it with mdb_dump.")
            }
            false => Error::damaged("the file does not begin with an LMDB header"),
        })?;
        let page_size = number(&head, header + 24, 4)?;
        if !page_size.is_power_of_two() || !(256..=1 << 16).contains(&page_size) {
            return Err(Error::damaged(format_args!("no page can have {page_size} bytes")));
        }
        // Two meta pages take turns, and the later transaction counts.
        let transaction = |page: u64| number(&file.get(page + header + 32 + 2 * RECORD, 8)?, 0, 8);
        let meta = if transaction(page_size)? > transaction(0)? { page_size } else { 0 };
        Ok(Self { file, header, page_size, main: meta + header + 24 + RECORD })
    }

    /// Calls `each` with every key of the database whose record is at `record`, in order, and its node.
    pub fn walk(&self, record: u64, mut each: impl FnMut(&[u8], Node)) -> Result<()> {
        let record = self.file.get(record, RECORD)?;
        if number(&record, 4, 2)? & DUPLICATES != 0 {
            return Err(Error::format("the database has several values for a key. Copy it with a key for each."));
        }
        let (stated, mut found, mut pages_left) = (number(&record, 32, 8)?, 0u64, self.file.size() / self.page_size);
        let mut pending: Vec<_> = Some(number(&record, 40, 8)?).filter(|&root| root != NO_PAGE).into_iter().collect();
        // Release 1.0 counts within a page from the end of its header, and starts values at even offsets.
        let (base, alignment) = if self.header == 24 { (24, 2) } else { (0, 1) };
        let mut visit = |page_number: u64, pending: &mut Vec<u64>, found: &mut u64| {
            let start = page_number.saturating_mul(self.page_size);
            let page = self.file.get(start, self.page_size)?;
            let (flags, lower) = (number(&page, self.header - 6, 2)?, number(&page, self.header - 4, 2)?);
            if number(&page, 0, 8)? != page_number || !matches!(flags & 0xF, BRANCH | LEAF) || pages_left == 0 {
                return Err(Error::damaged(format_args!("page {page_number} is not what the tree says")));
            }
            pages_left -= 1;
            let first_child = pending.len();
            for place in 0..(base + lower).saturating_sub(self.header) / 2 {
                let node = base + number(&page, self.header + 2 * place, 2)?;
                if flags & BRANCH != 0 {
                    pending.push(number(&page, node, 6)?);
                    continue;
                }
                let (size, kind, key_len) =
                    (number(&page, node, 4)?, number(&page, node + 4, 2)?, number(&page, node + 6, 2)?);
                let after_key = node + 8 + key_len.next_multiple_of(alignment);
                let value = match kind & BIG {
                    0 => number(&page, after_key + size, 0).map(|_| start + after_key)?,
                    _ => number(&page, after_key, 8)?.saturating_mul(self.page_size).saturating_add(self.header),
                };
                self.file.check(value, size)?;
                let key =
                    page.get(node as usize + 8..).and_then(|rest| rest.get(..key_len as usize)).unwrap_or_default();
                each(
                    key,
                    Node { key: (start + node + 8, key_len), value: (value, size), is_database: kind & DATABASE != 0 },
                );
                *found += 1;
            }
            pending[first_child..].reverse();
            Ok(())
        };
        while let Some(page) = pending.pop() {
            visit(page, &mut pending, &mut found).map_err(|error| error.at(format_args!("entry {found}")))?;
        }
        if found != stated {
            return Err(Error::damaged(format_args!("the tree has {found} entries, where its header says {stated}")));
        }
        Ok(())
    }
}
