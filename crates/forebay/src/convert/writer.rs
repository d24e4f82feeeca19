//! Writing samples as they are made, before their number is known.

use std::path::Path;

use forebay_core::fork::lock;
use forebay_core::storage::{Location, Mode};
use forebay_core::{
    Collector, Context, Error, ErrorKind, Field, Result, Value, checksum, digest, guarded, listed, parallel,
};
use forebay_formats::Options;
use forebay_formats::write::{self, CellEncoding, Entry, Manifest, Row, Sink};

use super::cells::Cells;
use super::plan::Plan;
use super::staging::{self, Destination, Draft, Staging};
use super::{ConvertOptions, Encoding, ShardSize, batch};
use crate::{Column, Dataset};

/// In archives, the keys of one rank's samples start this far after those of the rank before.
const RANK_STRIDE: u64 = 1_000_000_000;

/// Which of the processes that write one destination this is. They must see the same files.
#[derive(Clone, Debug)]
pub struct Part {
    /// Its number. Rank 0 starts before the others, and publishes.
    pub rank: u64,
    /// The number of processes.
    pub ranks: u64,
    /// What they all share, and no others.
    pub id: String,
}

/// What one process has written.
#[derive(Clone, Debug, Default)]
pub struct Written {
    /// Its shards.
    pub shards: u64,
    /// The names, types and ranks of its fields.
    pub fields: Vec<String>,
}

/// The shard that is being written.
struct Shard {
    sink: Box<dyn Sink>,
    draft: Draft,
    /// With the samples so far.
    manifest: Manifest,
    bytes: u64,
    /// A digest of its cells, if they are to be verified.
    digest: u64,
}

/// Writes batches to a destination, which appears whole or not at all.
pub struct Writer {
    destination: Location,
    /// The staging folder.
    folder: Location,
    /// Whether the destination becomes a folder of shards.
    is_folder: bool,
    options: ConvertOptions,
    classes: Option<Vec<String>>,
    part: Part,
    /// From the first batch. Its entries grow with what later ones show.
    plan: Option<Plan>,
    shard: Option<Shard>,
    shards: u64,
    samples: u64,
    /// What left a shard incomplete.
    failure: Option<Error>,
    /// Rank 0's hold on the folder.
    staging: Option<Staging>,
}

fn fold(so_far: u64, row: &Row) -> u64 {
    digest((so_far, row.iter().map(|cell| cell.as_deref().map(checksum)).collect::<Vec<_>>()))
}

fn row(cells: &Cells, index: u64) -> Result<Row> {
    let values = Collector::read(cells, index, &mut Context::default())?;
    Ok(values.into_iter().map(|value| if let Value::Bytes(cell) = value { Some(cell) } else { None }).collect())
}

/// The cells of the shard at `path`, in the forms `entries`.
fn stored(path: &Path, plan: &Plan, entries: &[Entry]) -> Result<Cells> {
    let mut options = Options::default();
    options.mode = Mode::Lazy;
    Cells::new(&crate::open_with(&[path], &options)?.0, &plan.without_encoders(), entries.to_vec())
}

impl Writer {
    /// Refuses what cannot be done. `classes` are the names that the numbers in `label` stand for.
    pub fn new(destination: &Path, options: ConvertOptions, classes: Option<Vec<String>>, part: Part) -> Result<Self> {
        let destination = Destination::new(destination, &options.storage)?;
        let (format, _) = write::choose(&destination.place, options.format, options.compression.as_deref())
            .map_err(|error| error.in_file(&destination.place))?;
        let is_sharded = options.shard_size.is_some() || part.ranks > 1;
        let is_folder = is_sharded || (destination.awaits_shards()? && !write::is_folder(format));
        let holds_files = is_folder || write::is_folder(format);
        let take = || {
            let staging = Staging::take(&destination, &part.id, holds_files)?;
            // Nothing can carry on from these shards, so they go if the work fails.
            staging.folder.is_on_disk().then(|| staging.note("plan", "")).transpose()?;
            destination.check_free(options.overwrite)?;
            staging.note("id", &part.id).map(|()| staging)
        };
        let staging = (part.rank == 0).then(take).transpose()?;
        let (folder, destination) = (destination.folder_for(&part.id, holds_files)?, destination.place);
        if staging::noted(&folder, "id")? != part.id {
            let message = "this rank does not see what rank 0 writes. Give all ranks one destination on a shared disk.";
            return Err(Error::usage(message).in_file(destination));
        }
        Ok(Self {
            destination,
            folder,
            is_folder,
            options,
            classes,
            part,
            plan: None,
            shard: None,
            shards: 0,
            samples: 0,
            failure: None,
            staging,
        })
    }

    fn is_sharded(&self) -> bool {
        self.options.shard_size.is_some() || self.part.ranks > 1
    }

    /// Adds the samples of a batch. Unless the disk has failed, one that is refused leaves the writer as it was.
    pub fn write(&mut self, columns: Vec<(String, Column)>) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)?;
        let mut batch = batch::dataset(columns)?;
        if batch.is_empty() {
            return Ok(());
        }
        batch.lineage.classes = self.classes.as_deref().map(Into::into);
        let mut plan =
            self.plan.clone().map_or_else(|| Plan::new(&batch, &self.destination, &self.options, &|| Ok(())), Ok)?;
        let (names, given) =
            (plan.manifest.fields.iter().map(|entry| &entry.name).collect::<Vec<_>>(), batch.schema()?);
        if given.len() != names.len() || names.iter().any(|name| given.position(name).is_err()) {
            let (own, first) = (listed(given.names(), 10), listed(&names, 10));
            return Err(Error::shape(format!(
                "this batch has [{own}], and the first had [{first}]. Pass the same fields."
            )));
        }
        let (rows, entries) = guarded(|| self.rows(&batch.select(&names)?, &plan))?;
        plan.manifest.fields = entries;
        let appended = guarded(|| self.append(rows, &plan));
        (self.plan, self.failure) = (Some(plan), appended.clone().err());
        appended
    }

    /// The cells of `batch`, and the entries with what it has shown.
    fn rows(&self, batch: &Dataset, plan: &Plan) -> Result<(Vec<Row>, Vec<Entry>)> {
        let (mut entries, first) = (plan.manifest.fields.clone(), self.samples);
        loop {
            let cells = Cells::new(batch, plan, entries.clone())?;
            let row =
                |index: usize| row(&cells, index as u64).map_err(|error| error.in_sample(first + index as u64, None));
            let rows = match self.options.encode {
                Encoding::Keep | Encoding::Raw => (0..batch.len() as usize).map(row).collect(),
                _ => parallel::map(0..batch.len() as usize, row),
            };
            let seen = lock(&cells.seen).clone();
            // Arrays that seemed to have one shape may have turned out to vary.
            if rows.is_ok() || same_forms(&seen, &entries) {
                return rows.map(|rows| (rows, seen));
            }
            entries = seen;
        }
    }

    fn begin(&self, plan: &Plan) -> Result<Shard> {
        let mut manifest = Manifest::new(Manifest::UNCOUNTED, self.classes.clone(), plan.manifest.fields.clone());
        if self.is_sharded() {
            (manifest.shard, manifest.shards, manifest.conversion) = (self.shards, 0, Some(self.part.id.clone()));
            manifest.first = self.part.rank * RANK_STRIDE + self.samples;
        }
        let draft = Draft::new(&self.folder)?;
        let sink = write::create(plan.target()?, &draft.path(), &manifest)?;
        manifest.samples = 0;
        Ok(Shard { sink, draft, manifest, bytes: 0, digest: 0 })
    }

    fn append(&mut self, rows: Vec<Row>, plan: &Plan) -> Result<()> {
        if let Some(Shard { sink, draft, manifest, .. }) =
            self.shard.take_if(|own| !same_forms(&own.manifest.fields, &plan.manifest.fields))
        {
            // What the shard holds so far is written again, in the new forms.
            sink.finish(&manifest).map_err(|error| Error::unwritable(error, &self.destination))?;
            self.samples -= manifest.samples;
            let earlier = stored(&draft.path(), plan, &plan.manifest.fields)?;
            (0..manifest.samples).try_for_each(|index| self.append(vec![row(&earlier, index)?], plan))?;
        }
        let (format, mut rows) = (plan.target()?.0, rows.into_iter().peekable());
        let size =
            |row: &Row| row.iter().flatten().map(|cell| write::stored_size(format, cell.len() as u64)).sum::<u64>();
        while rows.peek().is_some() {
            let mut shard = self.shard.take().map_or_else(|| self.begin(plan), Ok)?;
            let mut fits = |row: &Row| {
                let has_room = match self.options.shard_size {
                    Some(ShardSize::Samples(most)) => shard.manifest.samples < most,
                    Some(ShardSize::Bytes(most)) => shard.manifest.samples == 0 || shard.bytes + size(row) <= most,
                    None => true,
                };
                if has_room {
                    (shard.bytes, shard.manifest.samples) = (shard.bytes + size(row), shard.manifest.samples + 1);
                    shard.digest = if self.options.verify { fold(shard.digest, row) } else { 0 };
                }
                has_room
            };
            let taken: Vec<_> = std::iter::from_fn(|| rows.next_if(&mut fits)).collect();
            self.samples += taken.len() as u64;
            shard.sink.append(taken).map_err(|error| Error::unwritable(error, &self.destination))?;
            shard.manifest.fields.clone_from(&plan.manifest.fields);
            if rows.peek().is_some() { self.end(shard, plan)? } else { self.shard = Some(shard) }
        }
        Ok(())
    }

    fn end(&mut self, Shard { sink, draft, manifest, digest, .. }: Shard, plan: &Plan) -> Result<()> {
        sink.finish(&manifest).map_err(|error| Error::unwritable(error, &self.destination))?;
        if self.options.verify {
            let cells = stored(&draft.path(), plan, &manifest.fields)?;
            if (0..manifest.samples).try_fold(0, |so_far, index| row(&cells, index).map(|row| fold(so_far, &row)))?
                != digest
            {
                return Err(Error::format("a shard differs from what was written to it. Check the disk.")
                    .in_file(&self.destination));
            }
        }
        draft.finish(&format!("{}-{}", self.part.rank, self.shards))?;
        self.shards += 1;
        Ok(())
    }

    /// Completes this process's last shard.
    pub fn flush(&mut self) -> Result<Written> {
        self.failure.clone().map_or(Ok(()), Err)?;
        let Some(plan) = self.plan.clone() else { return Ok(Written::default()) };
        self.shard.take().map_or(Ok(()), |shard| guarded(|| self.end(shard, &plan)))?;
        let describe = |entry: &Entry| {
            let mut field: Field = entry.field();
            field.shape.fill(None);
            format!("{field}{}", if entry.encoding == CellEncoding::Image { ", encoded" } else { "" })
        };
        let mut fields: Vec<_> = plan.manifest.fields.iter().map(describe).collect();
        fields.sort_unstable();
        Ok(Written { shards: self.shards, fields })
    }

    /// On rank 0, moves what `all` ranks have flushed to the destination.
    pub fn publish(mut self, all: &[Written]) -> Result<()> {
        let Some(staging) = &mut self.staging else { return Ok(()) };
        let mut writers = all.iter().enumerate().filter(|(_, own)| own.shards > 0);
        let none = || Error::usage("no sample was written, so there is nothing to open. Call write() in the block.");
        let (first, usual) = writers.next().ok_or_else(none)?;
        if let Some((rank, own)) = writers.find(|(_, own)| own.fields != usual.fields) {
            let (own, usual) = (own.fields.join(", "), usual.fields.join(", "));
            return Err(Error::new(
                ErrorKind::Shape,
                format!("rank {rank} wrote {own}, and rank {first} {usual}. Write the same fields."),
            ));
        }
        let target = write::choose(&self.destination, self.options.format, self.options.compression.as_deref())?;
        let total = all.iter().map(|own| own.shards).sum();
        let names =
            all.iter().enumerate().flat_map(|(rank, own)| (0..own.shards).map(move |shard| format!("{rank}-{shard}")));
        let names: Vec<_> =
            names.zip(0..).map(|(name, number)| (name, write::shard_name(target, number, total))).collect();
        staging.publish(&names, (&self.destination, self.is_folder), self.options.overwrite)?;
        self.staging = None;
        Ok(())
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.shard = None;
        self.staging.take().into_iter().for_each(Staging::abandon);
    }
}

fn same_forms(a: &[Entry], b: &[Entry]) -> bool {
    a.iter().zip(b).all(|(a, b)| a.encoding == b.encoding)
}
