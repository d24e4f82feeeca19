//! ZIP and TAR files. Their members are a tree like any folder; what is left after opening is a table of offsets.

use std::path::PathBuf;
use std::sync::Arc;

use forebay_core::storage::{Ahead, Region, StoredFile};
use forebay_core::{Block, CompressedSize, Context, Error, Fingerprint, Result, Spans, guarded, optional, parallel};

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

pub fn open(format: Format, given: &Shards, request: &Request) -> Result<Opened> {
    let Reader::Archive(open) = format.spec().reader else { unreachable!("{format} is no archive") };
    let shards = given.each(|path| open(StoredFile::open(path, request.read.mode)?))?;
    let (is_zip, store) = (shards[0].is_zip(), &given.paths[0]);
    let spans = Spans::of(shards.iter().map(|shard| shard.stream.size().max(1)));
    if spans.total() >= Entry::JOIN {
        return Err(Error::usage("these archives hold over 280 TB. Open them in parts, and concat() those."));
    }
    let width = if is_zip { Entry::WIDTH } else { Entry::WIDTH / 2 };
    let build = || {
        let keeps_repeats = !is_zip && request.format == Some(Format::WebDataset);
        let list = |shard: &Shard| extract(&shard.list()?, keeps_repeats);
        let listings = parallel::map(&shards, |shard| list(shard).map_err(|error| error.in_file(shard.path())))?;
        let tree = ArchiveTree::new(&shards, listings, format, (request.read.root.as_deref(), request.top.as_deref()))?;
        let (built, account) = if given.check_notes(tree.notes.iter().map(Option::as_ref))? {
            let mut ledger = Ledger::new(&tree);
            (Built::Files(noted_plan(tree.notes.iter().flatten().zip(&given.paths), &mut ledger)?), ledger.close())
        } else {
            detect::read(&tree, None, request)?
        };
        let Built::Files(Planned { mut plan, files, columns }) = built else {
            unreachable!("members are only planned")
        };
        plan.account = account;
        let mut table = Vec::with_capacity(files.len() * width);
        for file in files {
            let entry = file.map_or(Entry::plain(0, Entry::ABSENT), |file| tree.entry(file, &spans));
            table.extend_from_slice(&entry.to_bytes()[..width]);
        }
        let around = tree.around.paths();
        let sections = [to_section(&around), look_at(store, &around)?.0, index_cache::to_json(&plan), table];
        Ok(sections.into_iter().chain(columns.iter().flat_map(Column::to_sections)).collect())
    };
    let passing = |sections: Vec<Vec<u8>>| sections.into_iter().map(Region::passing).collect::<Vec<_>>();
    // A label file that the user names can change apart from the archives.
    let sections = if spans.total() < KEPT_FROM || request.labels.is_given() {
        passing(build()?)
    } else {
        let cache = IndexCache::of(
            ("members", given.are_all, request.for_plan()),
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

    let compressed =
        shards.iter().map(|shard| shard.stream.compressed()).fold(CompressedSize::default(), CompressedSize::then);
    let access = match is_zip {
        true => "each member of a sample is read and checked by itself, and unpacked if it is compressed",
        _ if compressed.bytes > 0 => stream::INFLATING,
        _ => "one read for each member of a sample",
    };
    let archives = Arc::new(Archives { shards, spans, table: table.clone(), width });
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
