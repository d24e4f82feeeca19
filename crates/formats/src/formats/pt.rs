//! What `torch.save` writes: a pickle, and beside it the storages that its tensors are views of.

use crate::parts::spec::{FormatSpec, Reader};
use crate::parts::tensor::pickled::{self, Leaf, Parsed, StorageId};
use std::sync::Arc;

use forebay_core::storage::Region;
use forebay_core::{Error, Result, limits};

use crate::parts::tensor::{Layout, Place, Tensor};
use crate::wire::pickle::{Fault, Node, Pickle};
use crate::wire::zip;

pub const SPEC: FormatSpec =
    FormatSpec::new(("pt", &["pt", "pth"]), recognises, Reader::tensors(|file, how| parse(file, how.known)));

/// The number that a file from before PyTorch 1.6 begins with, as it is pickled.
const LEGACY_MAGIC: &[u8] = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";

/// Where a storage lies.
struct Storage {
    place: Place,
    start: u64,
    size: u64,
    swapped: bool,
}

/// Puts each tensor where `find` says that its storage is.
fn place(leaves: &[Leaf], find: impl Fn(&str) -> Result<Storage>) -> Result<Vec<Tensor>> {
    let place = |(tensor, key): &Leaf| {
        let Some(key) = key else { return Ok(tensor.clone()) };
        let Storage { place, start, size, swapped } = find(key)?;
        tensor.check_within(size)?;
        Ok(Tensor { place, swapped, offset: start + tensor.offset.min(size), ..tensor.clone() })
    };
    leaves.iter().map(place).collect()
}

fn is_legacy(head: &[u8]) -> bool {
    head.starts_with(b"\x80") && head.windows(LEGACY_MAGIC.len()).take(12).any(|window| window == LEGACY_MAGIC)
}

/// A member's name without the one folder that holds them all.
fn inner_name(name: &[u8]) -> &[u8] {
    name.splitn(2, |&byte| byte == b'/').last().unwrap_or(name)
}

fn recognises(head: &[u8], file: &Region) -> bool {
    // A packed folder may hold a data.pkl too.
    let (mut has_pickle, mut has_version) = (false, false);
    let look = |name: &[u8], _| {
        has_pickle |= inner_name(name) == b"data.pkl";
        has_version |= matches!(inner_name(name), b"version" | b".data/version");
        Ok(())
    };
    is_legacy(head) || (zip::recognises(head) && zip::members(file, look).is_ok() && has_pickle && has_version)
}

fn parse(file: &Region, known: Option<&Parsed>) -> Result<Layout> {
    let head = file.head(32)?;
    if zip::recognises(&head) {
        parse_zip(file, known)
    } else if is_legacy(&head) {
        parse_legacy(file)
    } else {
        Err(Error::format("this is not a file that torch.save wrote. Check where it came from."))
    }
}

fn parse_zip(file: &Region, known: Option<&Parsed>) -> Result<Layout> {
    let (mut pickle, mut big_endian, mut storages) = (None, false, Vec::new());
    zip::members(file, |name, member| {
        match inner_name(name) {
            b"data.pkl" => pickle = Some(member),
            b"byteorder" => big_endian = member.size == "big".len() as u64,
            name => storages.extend(name.strip_prefix(b"data/").map(|key| (key.to_vec(), member))),
        }
        Ok(())
    })?;
    storages.sort_by(|a, b| a.0.cmp(&b.0));
    let pickle = pickle.ok_or_else(|| Error::format("the archive has no data.pkl. Write it with torch.save."))?;
    let bytes = pickle.head(file, u64::MAX)?;
    let find = |key: &str| {
        let last = storages[..storages.partition_point(|(name, _)| name[..] <= *key.as_bytes())].last();
        let &(_, member) = last.filter(|(name, _)| name == key.as_bytes()).ok_or_else(|| missing(key))?;
        let (place, start) = member.stored_at(file)?.map_or((Place::Packed(member), 0), |start| (Place::File, start));
        Ok(Storage { place, start, size: member.size, swapped: big_endian != cfg!(target_endian = "big") })
    };
    if let Some(known) = known.filter(|known| known.pickle == bytes) {
        return Ok(Layout::new(place(&known.leaves, find)?, None));
    }
    let (leaves, lists) = pickled::leaves(&Pickle::parse(&bytes)?)?;
    Ok(Layout {
        manifest: None,
        lists,
        tensors: place(&leaves, find)?,
        header: None,
        pickle: Some(Arc::new(Parsed { pickle: bytes, leaves })),
    })
}

fn missing(key: &str) -> Error {
    Error::damaged(format_args!("the storage {key:?} is missing"))
}

/// Five pickles, then each storage as a count and its elements. Nothing says how long the pickles are.
fn parse_legacy(file: &Region) -> Result<Layout> {
    let mut guess = 64 << 10;
    loop {
        let head = file.head(guess)?;
        let mut start = 0;
        let mut next = || Pickle::parse(&head[start..]).inspect(|pickle| start += pickle.len);
        match (0..5).map(|_| next()).collect::<Result<Vec<_>, _>>() {
            Ok(pickles) => return legacy_layout(file, &pickles[3], &pickles[4], start as u64),
            Err(Fault::Short) if guess < file.size() => guess *= 4,
            Err(fault) => return Err(fault.into()),
        }
        limits::HEADER_BYTES.check(guess / 4)?;
    }
}

fn legacy_layout(file: &Region, object: &Pickle, keys: &Pickle, mut start: u64) -> Result<Layout> {
    let bad = || Error::damaged("the list of storages is malformed");
    let ids = object.nodes().filter(|&id| matches!(object.node(id), Node::Persistent(_)));
    let sizes: std::collections::HashMap<_, _> =
        ids.filter_map(|id| StorageId::of(object, id)).map(|id| (id.key, id.dtype.size() as u64)).collect();
    let mut places = std::collections::HashMap::new();
    for &key in keys.list(keys.root).ok_or_else(bad)? {
        let key = keys.text(key).ok_or_else(bad)?;
        let mut count = [0; 8];
        file.read_at(start, &mut count)?;
        let size = u64::from_le_bytes(count).saturating_mul(*sizes.get(key).ok_or_else(bad)?);
        file.check(start + 8, size)?;
        places.insert(key, (start + 8, size));
        start += 8 + size;
    }
    let find = |key: &str| {
        let &(start, size) = places.get(key).ok_or_else(|| missing(key))?;
        Ok(Storage { place: Place::File, start, size, swapped: cfg!(target_endian = "big") })
    };
    let (leaves, lists) = pickled::leaves(object)?;
    Ok(Layout { lists, ..Layout::new(place(&leaves, find)?, None) })
}
