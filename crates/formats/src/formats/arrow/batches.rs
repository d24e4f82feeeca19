//! The messages of a file: its schema, and where the buffers of each batch lie.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_ipc::{CompressionType, Message, MessageHeader, RecordBatch};
use forebay_core::storage::{Region, StoredFile};
use forebay_core::{Error, Result, limits};

use super::schema::Description;
use crate::parts::index_cache::IndexCache;
use crate::wire::unpack::Packing;

pub const MAGIC: &[u8] = b"ARROW1";
/// A smaller stream is passed over sooner than its index is looked up.
const KEPT_FROM: u64 = 16 << 20;

pub struct Batch {
    pub rows: u64,
    /// For each node of the schema, its length and whether it has nulls.
    pub nodes: Vec<(u64, bool)>,
    /// The offset in the file, and the length.
    pub buffers: Vec<(u64, u64)>,
    /// For each column of views, the buffers of the texts of those before it.
    pub variadic: Vec<usize>,
    pub packing: Option<Packing>,
    /// The batches that make each dictionary at this point.
    pub dictionaries: Arc<HashMap<i64, Vec<usize>>>,
}

#[derive(Default)]
pub struct Batches {
    pub records: Vec<Batch>,
    pub dictionaries: Vec<Batch>,
}

fn bad(what: &str) -> Error {
    Error::damaged(format_args!("{what} of this Arrow file is not valid"))
}

fn word(file: &Region, at: u64) -> Result<u32> {
    let mut bytes = [0; 4];
    file.check(at, 4).map_err(|_| Error::damaged("the Arrow file is cut short"))?;
    file.read_at(at, &mut bytes).map(|()| u32::from_le_bytes(bytes))
}

/// The metadata of the message at `at`, and where its body starts. `None` at the end.
fn message_at(file: &Region, at: u64) -> Result<Option<(Vec<u8>, u64)>> {
    // Before Arrow 0.15 no mark came before the length.
    let (start, len) = match word(file, at)? {
        u32::MAX => (at + 8, word(file, at + 4)?),
        len => (at + 4, len),
    };
    limits::HEADER_BYTES.check(len.into())?;
    (len > 0).then(|| Ok((file.get(start, len.into())?.into_owned(), start + u64::from(len)))).transpose()
}

fn parse(bytes: &[u8]) -> Result<Message<'_>> {
    arrow_ipc::root_as_message(bytes).map_err(|_| bad("a message"))
}

pub fn begins_with_schema(file: &Region) -> bool {
    let first = word(file, 4).is_ok_and(|len| len < 16 << 20).then(|| message_at(file, 0).ok()?).flatten();
    first.is_some_and(|(bytes, _)| parse(&bytes).is_ok_and(|message| message.header_type() == MessageHeader::Schema))
}

/// Each message of a stream, with where its body starts in its last eight bytes.
fn scan(file: &Region) -> Result<Vec<Vec<u8>>> {
    let (mut messages, mut at) = (Vec::new(), 0);
    while at < file.size()
        && let Some((mut bytes, body)) = message_at(file, at)?
    {
        let end = u64::try_from(parse(&bytes)?.bodyLength()).ok().and_then(|len| body.checked_add(len));
        at = end.filter(|&end| end <= file.size()).ok_or_else(|| Error::damaged("the Arrow file is cut short"))?;
        bytes.extend(body.to_le_bytes());
        messages.push(bytes);
    }
    Ok(messages)
}

impl Batch {
    fn new(batch: Option<RecordBatch>, body: u64, dictionaries: &Arc<HashMap<i64, Vec<usize>>>) -> Result<Self> {
        let batch = batch.filter(|batch| batch.length() >= 0).ok_or_else(|| bad("a batch"))?;
        let packing = batch.compression().map(|own| match own.codec() {
            CompressionType::LZ4_FRAME => Ok(Packing::Lz4Frame),
            CompressionType::ZSTD => Ok(Packing::Zstd),
            _ => Err(bad("the compression")),
        });
        let counts = batch.variadicBufferCounts().into_iter().flatten();
        let ends = counts.scan(0, |sum: &mut usize, count| {
            Some(*sum).map(|before| before.saturating_add(count as usize)).inspect(|&end| *sum = end)
        });
        Ok(Self {
            rows: batch.length() as u64,
            nodes: batch.nodes().iter().flatten().map(|node| (node.length() as u64, node.null_count() != 0)).collect(),
            buffers: batch
                .buffers()
                .iter()
                .flatten()
                .map(|own| (body.saturating_add(own.offset() as u64), own.length() as u64))
                .collect(),
            variadic: [0].into_iter().chain(ends).collect(),
            packing: packing.transpose()?,
            dictionaries: dictionaries.clone(),
        })
    }
}

impl Batches {
    fn add(&mut self, (bytes, body): (&[u8], u64), current: &mut Arc<HashMap<i64, Vec<usize>>>) -> Result<()> {
        let message = parse(bytes)?;
        let Some(dictionary) = message.header_as_dictionary_batch() else {
            return limits::push(&mut self.records, Batch::new(message.header_as_record_batch(), body, current)?);
        };
        let parts = Arc::make_mut(current).entry(dictionary.id()).or_default();
        parts.truncate(if dictionary.isDelta() { usize::MAX } else { 0 });
        parts.push(self.dictionaries.len());
        limits::push(&mut self.dictionaries, Batch::new(dictionary.data(), body, &Arc::default())?)
    }
}

fn of_file(file: &Region) -> Result<(Description, Batches)> {
    let end = file.size().saturating_sub(10);
    if *file.get(end, file.size() - end)?.get(4..).unwrap_or_default() != *MAGIC {
        return Err(Error::damaged("the Arrow file does not end in its footer"));
    }
    let len = u64::from(word(file, end)?);
    limits::HEADER_BYTES.check(len)?;
    let bytes = file.get(end.checked_sub(len).ok_or_else(|| bad("the footer"))?, len)?.into_owned();
    let footer = arrow_ipc::root_as_footer(&bytes).map_err(|_| bad("the footer"))?;
    let description = Description::new(footer.schema().ok_or_else(|| bad("the footer"))?, footer.version())?;
    let blocks = [footer.dictionaries(), footer.recordBatches()].into_iter().flatten().flatten();
    let starts: Vec<_> = blocks.map(|block| (block.offset() as u64).min(file.size())).collect();
    starts.iter().for_each(|&start| _ = file.fetch(start..start + 1024));
    let (mut batches, mut current) = (Batches::default(), Arc::default());
    for start in starts {
        let (bytes, body) = message_at(file, start)?.ok_or_else(|| bad("the footer"))?;
        batches.add((&bytes, body), &mut current)?;
    }
    Ok((description, batches))
}

pub fn list(stored: &StoredFile) -> Result<(Description, Batches)> {
    let file = stored.for_scanning()?;
    match &*file.head(6)? {
        MAGIC => return of_file(&file),
        [b'F', b'E', b'A', b'1', ..] => return Err(Error::format("this is Feather 1. Write it again with pyarrow.")),
        _ => {}
    }
    let sections = match file.size() {
        ..KEPT_FROM => scan(&file)?.into_iter().map(Region::passing).collect(),
        _ => IndexCache::of("arrow", [stored])?.get_or_build(|| scan(&file))?,
    };
    let mut messages = sections.iter().filter_map(|own| own.resident()?.split_last_chunk());
    let first = parse(messages.next().ok_or_else(|| bad("the schema"))?.0)?;
    let description = Description::new(first.header_as_schema().ok_or_else(|| bad("the schema"))?, first.version())?;
    let (mut batches, mut current) = (Batches::default(), Arc::default());
    messages.try_for_each(|(bytes, &body)| batches.add((bytes, u64::from_le_bytes(body)), &mut current))?;
    Ok((description, batches))
}
