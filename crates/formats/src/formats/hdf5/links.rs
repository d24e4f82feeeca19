//! The links of a group, and where they lead. The library passes over those that it cannot follow, without a word.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use forebay_core::{Error, Result};
use hdf5_reader::Hdf5File;
use hdf5_reader::btree_v2::{self, BTreeV2Header, BTreeV2Record};
use hdf5_reader::error::Result as Parsed;
use hdf5_reader::fractal_heap::FractalHeap;
use hdf5_reader::group::Group;
use hdf5_reader::io::Cursor;
use hdf5_reader::local_heap::LocalHeap;
use hdf5_reader::messages::HdfMessage;
use hdf5_reader::messages::link::{self, LinkTarget};
use hdf5_reader::symbol_table::SymbolTableNode;

use super::unreadable;

/// HDF5 follows this many soft links in one path.
const MOST_HOPS: usize = 16;

type Listing = BTreeMap<String, LinkTarget>;

/// What a path leads to.
pub enum Object {
    Group(Group),
    /// The group that holds it, and its name there.
    Dataset(Group, String),
    /// Something in the file of this name.
    External(String),
    /// A named type.
    Other,
    Nothing,
}

/// The links of one file, as far as they were needed.
pub struct Links<'a> {
    file: &'a Hdf5File,
    listings: HashMap<u64, Rc<Listing>>,
}

impl<'a> Links<'a> {
    pub fn new(file: &'a Hdf5File) -> Self {
        Self { file, listings: HashMap::new() }
    }

    /// The number of groups that were listed.
    pub fn groups(&self) -> usize {
        self.listings.len()
    }

    /// The links in `group`, by name.
    pub fn of(&mut self, group: &Group) -> Result<Rc<Listing>> {
        if !self.listings.contains_key(&group.address()) {
            self.listings.insert(group.address(), Rc::new(list(self.file, group.address()).map_err(unreadable)?));
        }
        Ok(self.listings[&group.address()].clone())
    }

    /// Follows `path` from `group`.
    pub fn follow(&mut self, group: &Group, path: &str) -> Result<Object> {
        self.follow_within(group, path, &mut { MOST_HOPS })
    }

    fn follow_within(&mut self, group: &Group, path: &str, hops: &mut usize) -> Result<Object> {
        let start = if path.starts_with('/') { self.file.root_group().map_err(unreadable)? } else { group.clone() };
        let mut reached = Object::Group(start);
        for name in path.split('/').filter(|name| !matches!(*name, "" | ".")) {
            let group = match reached {
                Object::Group(group) => group,
                Object::External(_) => break,
                _ => return Ok(Object::Nothing),
            };
            reached = match self.of(&group)?.get(name) {
                Some(&LinkTarget::Hard { address }) => self.object(group, name, address)?,
                Some(LinkTarget::Soft { path }) if *hops > 0 => {
                    *hops -= 1;
                    self.follow_within(&group, path, hops)?
                }
                Some(LinkTarget::External { filename, .. }) => Object::External(filename.clone()),
                _ => Object::Nothing,
            };
        }
        Ok(reached)
    }

    fn object(&self, group: Group, name: &str, address: u64) -> Result<Object> {
        let advise = |error: Error| error.advise("To open only the other datasets, pass fields=.");
        for message in &self.file.get_or_parse_header(address).map_err(unreadable).map_err(advise)?.messages {
            match message {
                HdfMessage::DataLayout(_) | HdfMessage::Dataspace(_) => {
                    return Ok(Object::Dataset(group, name.to_owned()));
                }
                HdfMessage::SymbolTable(_)
                | HdfMessage::LinkInfo(_)
                | HdfMessage::Link(_)
                | HdfMessage::GroupInfo(_) => {
                    return group.group(name).map(Object::Group).map_err(unreadable);
                }
                _ => {}
            }
        }
        Ok(Object::Other)
    }
}

/// A group keeps its links in its header, in a heap if they are many, or in the symbol table of the first format.
fn list(file: &Hdf5File, address: u64) -> Parsed<Listing> {
    let (storage, offsets, lengths) = (file.storage(), file.superblock().offset_size, file.superblock().length_size);
    let mut listing = Listing::new();
    for message in &file.get_or_parse_header(address)?.messages {
        match message {
            HdfMessage::Link(link) => drop(listing.insert(link.name.clone(), link.target.clone())),
            HdfMessage::LinkInfo(info) if !Cursor::is_undefined_offset(info.fractal_heap_address, offsets) => {
                let heap = FractalHeap::parse_at_storage(storage, info.fractal_heap_address, offsets, lengths)?;
                let index = BTreeV2Header::parse_at_storage(storage, info.btree_name_index_address, offsets, lengths)?;
                let mut blocks = Default::default();
                for record in
                    btree_v2::collect_btree_v2_records_storage(storage, &index, offsets, lengths, None, &[], None)?
                {
                    let BTreeV2Record::LinkNameHash { heap_id, .. } = record else { continue };
                    let bytes = heap.get_object_storage_cached(&heap_id, storage, offsets, lengths, &mut blocks)?;
                    let link = link::parse(&mut Cursor::new(&bytes), offsets, lengths, bytes.len())?;
                    listing.insert(link.name, link.target);
                }
            }
            HdfMessage::SymbolTable(table) => {
                let heap = LocalHeap::parse_at_storage(storage, table.heap_address, offsets, lengths)?;
                let names = storage.read_range(heap.data_segment_address, heap.data_segment_size as usize)?;
                let text = |offset: u64| Cursor::new(names.as_ref()).at_offset(offset)?.read_null_terminated_string();
                let nodes = hdf5_reader::btree_v1::collect_btree_v1_leaves_storage(
                    storage,
                    table.btree_address,
                    offsets,
                    lengths,
                    None,
                    &[],
                    None,
                )?;
                for (_, node) in nodes {
                    let count = Cursor::new(storage.read_range(node, 8)?.as_ref()).at_offset(6)?.read_u16_le()?;
                    let bytes = storage.read_range(node, 8 + usize::from(count) * (2 * usize::from(offsets) + 24))?;
                    for entry in SymbolTableNode::parse(&mut Cursor::new(bytes.as_ref()), offsets, lengths)?.entries {
                        let target = match entry.cache_type {
                            2 => LinkTarget::Soft { path: text(Cursor::new(&entry.scratch).read_u32_le()?.into())? },
                            _ => LinkTarget::Hard { address: entry.object_header_address },
                        };
                        listing.insert(text(entry.link_name_offset)?, target);
                    }
                }
            }
            _ => {}
        }
    }
    Ok(listing)
}
