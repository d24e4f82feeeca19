//! The folder that extracting an archive would give, worked out from its listing.

use std::collections::hash_map::Entry as Slot;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use forebay_core::storage::Names;
use forebay_core::{Error, ErrorKind, Result};

use super::{Entry, Listing};
use crate::wire::names::{is_for_people, is_hidden, normalised, split_folder};

/// Linux follows this many links in one path, and takes paths of this length.
const MOST_HOPS: usize = 40;
const LONGEST_PATH: usize = 4096;

/// Files and folders, with links followed. The name of a folder ends in `/`.
#[derive(Default)]
pub struct Extracted {
    pub names: Names,
    pub entries: Vec<Entry>,
    /// The places of files that took the place of other bytes under the same name, in order.
    pub rewritten: Vec<usize>,
}

/// What a name holds in the end.
struct Node {
    /// The member that gives its name.
    name: usize,
    /// The member that gives its content, which differs for a hard link.
    content: usize,
    is_rewritten: bool,
}

/// Extracts `listing`. Archives that were appended to one another are each extracted by themselves. With
/// `keeps_repeats`, a member that is written again stands beside the earlier one.
pub fn extract(listing: &Listing, keeps_repeats: bool) -> Result<Extracted> {
    let (mut out, mut start) = (Extracted::default(), 0);
    // Links to folders multiply names, and links within those do so again.
    let mut allowance = (16 << 20) + 64 * listing.names.iter().map(|name| name.len() + 32).sum::<usize>();
    for part in listing.entries.split(|entry| entry.size == Entry::JOIN) {
        let nodes = write(listing, start..start + part.len(), keeps_repeats);
        let has_links = nodes.iter().any(|node| listing.entries[node.content].size == Entry::SYMLINK);
        let by_name = nodes.iter().filter(|_| has_links).map(|node| (listing.names.get(node.name), node.content));
        let folder = Folder { listing, by_name: by_name.collect() };
        for node in &nodes {
            let name = listing.names.get(node.name);
            if node.is_rewritten && listing.entries[node.content].size < Entry::JOIN {
                out.rewritten.push(out.entries.len());
            }
            folder.add((name, name), node.content, &mut Vec::new(), (&mut out, &mut allowance))?;
        }
        start += part.len() + 1;
    }
    Ok(out)
}

/// Writes `members` in turn. The last under a name counts, in the place of the first.
fn write(listing: &Listing, members: Range<usize>, keeps_repeats: bool) -> Vec<Node> {
    let (mut nodes, mut places) = (Vec::<Node>::new(), HashMap::<&[u8], usize>::with_capacity(members.len()));
    for member in members {
        let linked = listing.targets.get(&member).filter(|_| listing.entries[member].size == Entry::HARD_LINK);
        let linked = linked.and_then(|target| places.get(&*normalised(target)));
        let content = linked.map_or(member, |&place| nodes[place].content);
        let name = listing.names.get(member);
        match places.entry(name.strip_suffix(b"/").unwrap_or(name)) {
            Slot::Occupied(place) if nodes[*place.get()].content == content => {}
            Slot::Occupied(place) if !keeps_repeats => {
                nodes[*place.get()] = Node { name: member, content, is_rewritten: true };
            }
            place => {
                place.insert_entry(nodes.len());
                nodes.push(Node { name: member, content, is_rewritten: false });
            }
        }
    }
    nodes
}

/// An extracted archive, in which symbolic links are followed.
struct Folder<'a> {
    listing: &'a Listing,
    /// The member that each name holds. Empty where there is no link.
    by_name: BTreeMap<&'a [u8], usize>,
}

impl<'a> Folder<'a> {
    /// Adds `member`, which lies at `path`, as `name`. `entered` has the links to folders that lead there.
    fn add(
        &self,
        (name, path): (&[u8], &'a [u8]),
        member: usize,
        entered: &mut Vec<&'a [u8]>,
        (out, allowance): (&mut Extracted, &mut usize),
    ) -> Result<()> {
        *allowance = allowance.checked_sub(name.len() + 32).ok_or_else(|| {
            Error::new(ErrorKind::Limit, "its links to folders multiply the members beyond measure. Pack it without.")
        })?;
        let mut entry = self.listing.entries[member];
        if entry.size == Entry::SYMLINK {
            if name.split(|&byte| byte == b'/').any(is_hidden) {
                out.push(name, Entry::plain(entry.offset, Entry::UNREADABLE));
                return Ok(());
            }
            let target = self.resolve(path);
            if let Some(&file) = target.as_ref().and_then(|target| self.by_name.get(&target[..])) {
                entry = self.listing.entries[file];
            } else if let Some(folder) = target.filter(|target| !target.is_empty()).map(|own| [&own[..], b"/"].concat())
                && self.below(&folder).next().is_some()
                && entered.len() < MOST_HOPS
                && !entered.iter().chain([&path]).any(|link| link.starts_with(&folder))
            {
                entered.push(path);
                for (inner, member) in self.below(&folder) {
                    let name = [name, b"/", &inner[folder.len()..]].concat();
                    if !self.by_name.contains_key(&name[..]) {
                        self.add((&name, inner), member, entered, (out, allowance))?;
                    }
                }
                entered.pop();
                return Ok(());
            }
        }
        if entry.size < Entry::JOIN {
            out.push(name, entry);
        } else if !is_for_people(name) {
            out.push(name, Entry::plain(entry.offset, Entry::UNREADABLE));
        }
        Ok(())
    }

    fn below<'s>(&'s self, folder: &'s [u8]) -> impl Iterator<Item = (&'a [u8], usize)> + 's {
        let from = (std::ops::Bound::Included(folder), std::ops::Bound::Unbounded);
        let names = self.by_name.range::<[u8], _>(from).map(|(&name, &member)| (name, member));
        names.take_while(move |(name, _)| name.starts_with(folder))
    }

    /// `path` with no link in it, unless it leads out of the archive or round in a circle.
    fn resolve(&self, path: &'a [u8]) -> Option<Vec<u8>> {
        let parts = |path: &'a [u8]| path.rsplit(|&byte| byte == b'/').filter(|part| !matches!(*part, b"" | b"."));
        let (mut ahead, mut reached, mut hops) = (parts(path).collect::<Vec<_>>(), Vec::new(), 0);
        while let Some(part) = ahead.pop() {
            if part != b".." {
                reached.extend(reached.first().map(|_| b'/'));
                reached.extend_from_slice(part);
                (reached.len() <= LONGEST_PATH).then_some(())?;
                let link =
                    self.by_name.get(&reached[..]).filter(|&&own| self.listing.entries[own].size == Entry::SYMLINK);
                let Some(target) = link.and_then(|link| self.listing.targets.get(link)) else { continue };
                hops += 1;
                (hops <= MOST_HOPS && target.len() <= LONGEST_PATH && *target.first()? != b'/').then_some(())?;
                ahead.extend(parts(target));
            }
            reached.first()?;
            reached.truncate(split_folder(&reached).0.len());
        }
        Some(reached)
    }
}

impl Extracted {
    fn push(&mut self, name: &[u8], entry: Entry) {
        self.names.push(&[name]);
        self.entries.push(entry);
    }
}
