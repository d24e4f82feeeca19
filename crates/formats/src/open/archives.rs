//! ZIP and TAR files. Their members are a tree like any folder; what is left after opening is a table of offsets.

use std::path::PathBuf;
use std::sync::Arc;

use forebay_core::storage::{Ahead, Region, StoredFile};
use forebay_core::{
    Block, CompressedSize, Context, Error, ErrorKind, Fingerprint, Result, Spans, guarded, optional, parallel,
};

use super::detect;
use super::listing_cache::{from_section, look_at, to_section};
use crate::formats::Format;
use crate::layouts::{Built, Ledger, Plan, Planned, Request, noted_plan};
use crate::listing::ArchiveTree;
use crate::parts::archive::{Entry, Shard, extract};
use crate::parts::column::Column;
use crate::parts::index_cache::{self, IndexCache};
use crate::parts::members::Members;
use crate::parts::opened::Opened;
use crate::parts::shards::Shards;
use crate::parts::spec::Reader;
use crate::parts::stream;

/// Below this many bytes of archives, a table is built sooner than it is looked up.
const KEPT_FROM: u64 = 4 << 20;

struct Archives {
    shards: Vec<Shard>,
    /// Offsets in the table count through the shards, end to end.
    spans: Spans,
    /// An [`Entry`] for each member, in the samples' order.
    table: Region,
    width: usize,
}

/// Some archives of one format, before it is known which members are samples.
pub struct Unread {
    format: Format,
    shards: Vec<Shard>,
    spans: Spans,
    /// The bytes of an [`Entry`].
    width: usize,
}

impl Unread {
    pub fn open(format: Format, given: &Shards, request: &Request) -> Result<Self> {
        let Reader::Archive(open) = format.spec().reader else { unreachable!("{format} is no archive") };
        let shards = given.each(|path| open(StoredFile::open(path, request.read.mode)?))?;
        let spans = Spans::of(shards.iter().map(|shard| shard.stream.size().max(1)));
        if spans.total() >= Entry::JOIN {
            return Err(Error::usage("these archives hold over 280 TB. Open them in parts, and concat() those."));
        }
        let has_checksums = shards.iter().any(|shard| shard.is_zip() || shard.index_digest().is_some());
        Ok(Self { format, width: if has_checksums { Entry::WIDTH } else { Entry::WIDTH / 2 }, shards, spans })
    }

    /// The members below `root`.
    pub fn list<'a>(&'a self, root: Option<&str>, request: &'a Request) -> Result<ArchiveTree<'a>> {
        let keeps_repeats = !self.shards[0].is_zip() && request.format == Some(Format::WebDataset);
        let list = |shard: &Shard| extract(&shard.list()?, keeps_repeats);
        let listings = parallel::map(&self.shards, |shard| list(shard).map_err(|error| error.in_file(shard.path())))?;
        ArchiveTree::new(&self.shards, listings, self.format, (root, request.top.as_deref()))
    }

    /// Where `files` of `tree` lie.
    pub fn table(&self, tree: &ArchiveTree, files: impl ExactSizeIterator<Item = Option<usize>>) -> Vec<u8> {
        let mut table = Vec::with_capacity(files.len() * self.width);
        for file in files {
            let entry = file.map_or(Entry::plain(0, Entry::ABSENT), |file| tree.entry(file, &self.spans));
            table.extend_from_slice(&entry.to_bytes()[..self.width]);
        }
        table
    }

    pub fn compressed(&self) -> CompressedSize {
        self.shards.iter().map(|shard| shard.stream.compressed()).fold(CompressedSize::default(), CompressedSize::then)
    }

    /// The members that `table` has.
    pub fn members(self, table: Region) -> Arc<dyn Members> {
        Arc::new(Archives { shards: self.shards, spans: self.spans, table, width: self.width })
    }
}

pub fn open(format: Format, given: &Shards, request: &Request) -> Result<Opened> {
    let unread = Unread::open(format, given, request)?;
    let (shards, store, root) = (&unread.shards, &given.paths[0], request.read.root.as_deref());
    let read = |tree: &ArchiveTree, request: &Request| {
        let (built, account) = if given.check_notes(tree.notes.iter().map(Option::as_ref))? {
            let mut ledger = Ledger::new(tree);
            (Built::Files(noted_plan(tree.notes.iter().flatten().zip(&given.paths), &mut ledger)?), ledger.close())
        } else {
            detect::read(tree, None, request)?
        };
        let Built::Files(mut planned) = built else { unreachable!("members are only planned") };
        planned.plan.account = account;
        Ok::<_, Error>(planned)
    };
    let build = || {
        let (Planned { plan, files, columns }, tree) = match unread.list(root, request) {
            Ok(tree) => {
                let mut below = request.clone();
                below.split.take_if(|split| split != ".");
                (read(&tree, &below)?, tree)
            }
            // A root that is no folder may be a split of annotated images.
            Err(error) if root.is_some() && error.kind() == ErrorKind::Usage => {
                let tree = unread.list(None, request)?;
                (read(&tree, request).ok().filter(|planned| planned.plan.has_splits()).ok_or(error)?, tree)
            }
            Err(error) => return Err(error),
        };
        let table = unread.table(&tree, files.into_iter());
        let around = tree.around.paths();
        let sections = [to_section(&around), look_at(store, &around)?.0, index_cache::to_json(&plan), table];
        Ok(sections.into_iter().chain(columns.iter().flat_map(Column::to_sections)).collect())
    };
    let passing = |sections: Vec<Vec<u8>>| sections.into_iter().map(Region::passing).collect::<Vec<_>>();
    // A label file that the user names can change apart from the archives.
    let sections = if unread.spans.total() < KEPT_FROM || request.labels.is_given() {
        passing(build()?)
    } else {
        let cache = IndexCache::of(
            ("members", given.are_all, request.for_plan(), shards.iter().map(Shard::index_digest).collect::<Vec<_>>()),
            shards.iter().map(|shard| &shard.stream.file),
        )?;
        let kept = cache.get_or_build(build)?;
        // So can what lies around them.
        let is_current = |around, state: &Region| {
            optional(|| look_at(store, &from_section(around))).is_some_and(|now| Some(&now.0[..]) == state.resident())
        };
        if matches!(&kept[..], [around, state, ..] if is_current(around, state)) {
            kept
        } else {
            passing(guarded(build).inspect(|built| cache.replace(built))?)
        }
    };
    let [_, _, plan, table, columns @ ..] = &sections[..] else { return Err(index_cache::unsound()) };
    let (plan, columns): (Plan, _) = (index_cache::from_json(plan)?, Column::from_sections(columns)?);

    let compressed = unread.compressed();
    let access = match shards[0].is_zip() {
        true => "each member of a sample is read and checked by itself, and unpacked if it is compressed",
        _ if compressed.bytes > 0 => stream::INFLATING,
        _ => "one read for each member of a sample",
    };
    let archives = unread.members(table.clone());
    plan.assemble(archives, columns, (format, access, compressed), request)
}

impl Archives {
    /// Member `index`, and its shard.
    #[inline]
    fn entry(&self, index: usize) -> (usize, Entry) {
        let mut entry =
            Entry::from_bytes(&self.table.resident().unwrap_or_default()[index * self.width..][..self.width]);
        let shard;
        (shard, entry.offset) = self.spans.locate(entry.offset);
        (shard, entry)
    }
}

impl Members for Archives {
    fn count(&self) -> usize {
        self.table.size() as usize / self.width
    }

    fn has(&self, index: usize) -> bool {
        self.entry(index).1.size != Entry::ABSENT
    }

    fn path(&self, index: usize) -> PathBuf {
        let (shard, entry) = self.entry(index);
        self.shards[shard].path_of(entry.offset)
    }

    fn archive_len(&self, index: usize) -> Option<usize> {
        Some(self.shards[self.entry(index).0].path().as_os_str().len())
    }

    fn region(&self, index: usize, _expected: u64, cx: &mut Context) -> Result<Region> {
        let (shard, entry) = self.entry(index);
        self.shards[shard].read(entry, cx).map_err(|error| error.in_file(self.path(index)))
    }

    fn byte_ranges<'a>(&'a self, index: usize, ahead: &mut Ahead<'a>) {
        let (shard, entry) = self.entry(index);
        self.shards[shard].byte_ranges(entry, ahead);
    }

    fn block(&self, index: usize) -> Option<Block> {
        let (shard, entry) = self.entry(index);
        Some(self.shards[shard].stream.block(entry.offset).within(shard, 1))
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) -> Result<()> {
        self.shards.iter().for_each(|shard| shard.stream.file.fingerprint(fingerprint));
        Ok(())
    }
}
