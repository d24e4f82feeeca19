//! As much of Thrift's compact protocol as it takes to find pages, and to vet a footer.

use crate::wire::protobuf::varint;

const LIST: u8 = 9;
const STRUCT: u8 = 12;
/// Deeper than Parquet's own structures go.
const MOST_DEPTH: usize = 32;

/// The small integer fields of a struct: its own, and those of the struct within it.
#[derive(Default)]
pub struct Numbers(pub [[Option<i64>; 8]; 2]);

impl Numbers {
    /// Passes over the struct that `bytes` begin with.
    pub fn read(bytes: &mut &[u8]) -> Option<Self> {
        let mut numbers = Self::default();
        value(bytes, STRUCT, 0, &mut numbers).map(|_| numbers)
    }
}

fn zigzag(bytes: &mut &[u8]) -> Option<i64> {
    varint(bytes).map(|number| (number >> 1) as i64 ^ -((number & 1) as i64))
}

/// Calls `each` with the number and the type of every field of a struct. It must pass over the value.
fn fields(bytes: &mut &[u8], mut each: impl FnMut(&mut &[u8], i64, u8) -> Option<()>) -> Option<()> {
    let mut id = 0i64;
    while let &head @ 1.. = bytes.split_off_first()? {
        id = if head >> 4 == 0 { zigzag(bytes)? } else { id.saturating_add((head >> 4).into()) };
        each(bytes, id, head & 15)?;
    }
    Some(())
}

/// The length of a list, and the type of its items.
fn list_header(bytes: &mut &[u8]) -> Option<(u64, u8)> {
    let &head = bytes.split_off_first()?;
    Some((if head >> 4 == 15 { varint(bytes)? } else { u64::from(head >> 4) }, head & 15))
}

/// Passes over one value, and returns it if it is an integer.
fn value(bytes: &mut &[u8], kind: u8, depth: usize, numbers: &mut Numbers) -> Option<Option<i64>> {
    match kind {
        1 | 2 => {}
        3 => drop(bytes.split_off_first()?),
        4..=6 => return zigzag(bytes).map(Some),
        7 => drop(bytes.split_off(..8)?),
        8 => {
            let len = varint(bytes)? as usize;
            bytes.split_off(..len)?;
        }
        LIST | 10 if depth < MOST_DEPTH => {
            let (count, kind) = list_header(bytes)?;
            // In a list, a truth value takes a byte.
            (0..count).try_for_each(|_| value(bytes, kind.max(3), depth + 2, numbers).map(drop))?;
        }
        STRUCT if depth < MOST_DEPTH => fields(bytes, |bytes, id, kind| {
            let number = value(bytes, kind, depth + 1, numbers)?;
            numbers.0.get_mut(depth).and_then(|own| own.get_mut(id as usize)).into_iter().for_each(|to| *to = number);
            Some(())
        })?,
        _ => return None,
    }
    Some(None)
}

/// The offset, the size and the first row of each page in an offset index.
pub fn page_locations(mut index: &[u8]) -> Option<Vec<[u64; 3]>> {
    index.split_off_first().filter(|&&head| head == 1 << 4 | LIST)?;
    let (count, _) = list_header(&mut index)?;
    let location = |_| {
        let Numbers([own, _]) = Numbers::read(&mut index)?;
        let number = |field: usize| u64::try_from(own[field]?).ok();
        Some([number(1)?, number(2)?, number(3)?])
    };
    (0..count).map(location).collect()
}

/// How deeply the groups of a footer's schema are nested. `None` if they are no tree.
pub fn schema_depth(mut footer: &[u8]) -> Option<u64> {
    const SCHEMA: i64 = 2;
    const CHILDREN: usize = 5;
    let depth_of = |bytes: &mut &[u8]| {
        // For each open group, the children that are still to come.
        let (mut open, mut deepest, (count, _)) = (Vec::<u64>::new(), 0, list_header(bytes)?);
        for left in (0..count).rev() {
            let children = Numbers::read(bytes)?.0[0][CHILDREN].unwrap_or(0);
            open.last_mut().into_iter().for_each(|coming| *coming -= 1);
            open.push(u64::try_from(children).ok().filter(|&children| children <= left)?);
            deepest = deepest.max(open.len() as u64);
            while open.pop_if(|coming| *coming == 0).is_some() {}
        }
        Some(deepest)
    };
    let mut depth = None;
    // What is wrong after the schema is left for the library to describe.
    fields(&mut footer, |bytes, id, kind| match id {
        SCHEMA => {
            depth = depth_of(bytes).map(|own| own.max(depth.unwrap_or(0)));
            depth.map(drop)
        }
        _ => value(bytes, kind, 2, &mut Numbers::default()).map(drop),
    });
    depth
}
