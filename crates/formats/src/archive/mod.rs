//! ZIP and TAR files. Their members are a tree like any folder; what is left after opening is a table of offsets.

mod extraction;
mod listing;
mod shard;
mod tree;

use std::path::PathBuf;
use std::sync::Arc;

use extraction::{Extracted, extract};
use forebay_core::storage::{Ahead, Region};
use forebay_core::{Block, CompressedSize, Context, Error, Fingerprint, Result, Spans, parallel};
pub use listing::{Entry, Listing};
use shard::Shard;
use tree::ArchiveTree;

use crate::column::Column;
use crate::kept::{self, IndexCache};
use crate::opened::Opened;
use crate::shards::Shards;
use crate::tree::{Members, Plan, noted_plan};
use crate::{Format, Labels, Options, stream};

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

pub fn open(given: &Shards, options: &Options) -> Result<Opened> {
    let format = given.format;
    let shards = given.each(|path| Shard::open(path, format, options.mode))?;
    let spans = Spans::of(shards.iter().map(|shard| shard.stream.size().max(1)));
    if spans.total() >= Entry::JOIN {
        return Err(Error::usage("these archives hold over 280 TB. Open them in parts, and concat() those."));
    }
    let width = if format == Format::Zip { Entry::WIDTH } else { Entry::WIDTH / 2 };
    let build = || {
        let keeps_repeats = format == Format::Tar && options.format == Some(Format::WebDataset);
        let list = |shard: &Shard| extract(&shard.list()?, keeps_repeats);
        let listings = parallel::map(&shards, |shard| list(shard).map_err(|error| error.in_file(shard.path())))?;
        let tree = ArchiveTree::new(&shards, listings, format, options)?;
        let (plan, files, columns) = match given.check_notes(tree.notes.iter().map(Option::as_ref))? {
            true => noted_plan(&tree, tree.notes.iter().flatten().zip(&given.paths))?,
            false => crate::tree::plan(&tree, options)?,
        };
        let mut table = Vec::with_capacity(files.len() * width);
        for file in files {
            let entry = file.map_or(Entry::plain(0, Entry::ABSENT), |file| tree.entry(file, &spans));
            table.extend_from_slice(&entry.to_bytes()[..width]);
        }
        Ok([kept::to_json(&plan), table].into_iter().chain(columns.iter().flat_map(Column::to_sections)).collect())
    };
    // A label file that the user names can change apart from the archives.
    let sections: Vec<Region> = if spans.total() < KEPT_FROM || matches!(options.labels, Labels::File(_)) {
        build().map(|sections: Vec<Vec<u8>>| sections.into_iter().map(Region::passing).collect())?
    } else {
        IndexCache::of(("members", given.are_all, options.for_plan()), shards.iter().map(|shard| &shard.stream.file))?
            .get_or_build(build)?
    };
    let [plan, table, columns @ ..] = &sections[..] else { return Err(kept::unsound()) };
    let (plan, columns): (Plan, _) = (kept::from_json(plan)?, Column::from_sections(columns)?);

    let compressed =
        shards.iter().map(|shard| shard.stream.compressed()).fold(CompressedSize::default(), CompressedSize::then);
    let access = match format {
        Format::Zip => "each member of a sample is read and checked by itself, and unpacked if it is compressed",
        _ if compressed.bytes > 0 => stream::INFLATING,
        _ => "one read for each member of a sample",
    };
    let archives = Arc::new(Archives { shards, spans, table: table.clone(), width });
    plan.assemble(archives, columns, (format, access, compressed), options)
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
