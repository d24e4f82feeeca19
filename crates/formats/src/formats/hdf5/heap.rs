//! The global heaps, in which strings and rows of varying length lie.

use forebay_core::storage::{Blocks, Region};
use forebay_core::{Context, Error, Result};

/// The heaps of one file.
pub struct Heaps {
    /// Where addresses count from.
    base: u64,
    /// The bytes of an address, and of a length.
    widths: (usize, usize),
    /// For each collection, its objects' numbers, offsets and sizes.
    listed: Blocks<Vec<(u64, u64, u64)>>,
}

fn number(bytes: &[u8]) -> u64 {
    bytes.iter().take(8).rfold(0, |number, &byte| number << 8 | u64::from(byte))
}

impl Heaps {
    pub fn new(base: u64, widths: (usize, usize)) -> Self {
        Self { base, widths, listed: Blocks::default() }
    }

    /// The bytes of a reference: a count of items, a collection's address, and an object's number.
    pub fn reference_bytes(&self) -> usize {
        8 + self.widths.0
    }

    /// The offset and the length of what `reference` refers to, whose items have `size` bytes.
    pub fn find(&self, reference: &[u8], size: usize, file: &Region, cx: &mut Context) -> Result<(u64, u64)> {
        let (len, address) = (number(&reference[..4]) * size as u64, number(&reference[4..][..self.widths.0]));
        if len == 0 {
            return Ok((0, 0));
        }
        let (start, wanted) = (self.base.saturating_add(address), number(&reference[4 + self.widths.0..]));
        // A collection and each of its objects begin with eight bytes and a length.
        let (header, bad) = ((8 + self.widths.1).next_multiple_of(8), || Error::damaged("a value is not in its heap"));
        let head = file.get(start, 2 * header as u64)?;
        let size_at = |bytes: &[u8]| number(&bytes[8..8 + self.widths.1]);
        if !head.starts_with(b"GCOL") {
            return Err(bad());
        }
        let found = if number(&head[header..][..2]) == wanted {
            Some((start + 2 * header as u64, size_at(&head[header..])))
        } else {
            let objects = self.listed.get(address, cx, |_| {
                let (collection, mut objects, mut at) = (file.get(start, size_at(&head))?, Vec::new(), header);
                while let Some(object) =
                    collection.get(at..).and_then(|rest| rest.get(..header)).filter(|object| object[..2] != [0, 0])
                {
                    objects.push((number(&object[..2]), start + (at + header) as u64, size_at(object)));
                    at += header + (size_at(object).min(collection.len() as u64) as usize).next_multiple_of(8);
                }
                objects.sort_unstable();
                let bytes = size_of_val(&objects[..]) as u64;
                Ok((objects, bytes))
            })?;
            objects
                .binary_search_by_key(&wanted, |object| object.0)
                .ok()
                .map(|found| (objects[found].1, objects[found].2))
        };
        found.filter(|&(_, stored)| stored >= len).map(|(offset, _)| (offset, len)).ok_or_else(bad)
    }
}
