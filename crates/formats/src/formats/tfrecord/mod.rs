//! TFRecord: records one after another, each with its length and two checksums.

mod example;
mod features;
mod write;

use crate::parts::manifest::CellEncoding;
use crate::parts::sink::Compression;
use crate::parts::spec::{FormatSpec, Reader, Writer};
use crate::wire::u64s;
use forebay_core::DType;
use std::path::PathBuf;
use std::sync::Arc;

use example::List;
use features::{Feature, Features};
use forebay_core::storage::{Ahead, Region, StoredFile, Wanted};
use forebay_core::{Block, Context, Error, Fingerprint, Output, Result, Schema, Source, Value};
use smallvec::SmallVec;

use crate::parts::index_cache;
use crate::parts::manifest::Manifest;
use crate::parts::opened::{Opened, Part};
use crate::parts::options::ReadOptions;
use crate::parts::shards::Shards;
use crate::parts::stream::{self, Indexing, Stream};
use crate::parts::table;
use crate::wire::gzip::Scanner;

pub const SPEC: FormatSpec = FormatSpec {
    may_be_gzipped: true,
    index: Some(|file| INDEXING.write_beside(file)),
    writer: Some(Writer {
        compressions: &[("gzip", Compression::Gzip), ("zlib", Compression::Zlib)],
        encoding_of_arrays: |dtype, shape| match shape {
            [] if dtype.is_integer() => CellEncoding::Integer,
            [] if dtype == DType::F32 => CellEncoding::Native,
            _ => CellEncoding::Raw,
        },
        stored_size: |len| len + 32,
        ..Writer::new(write::create)
    }),
    ..FormatSpec::new(
        ("tfrecord", &["tfrecord", "tfrecords", "tfrec"]),
        |head, _| recognises(head),
        Reader::Records(open),
    )
};

const INDEXING: Indexing = Indexing::by_scan("tfrecord", recognises, |scanner, _| scan(scanner));

/// The length and its checksum.
const HEADER: u64 = 12;
/// Indexing looks inside every record up to this size, and inside the first and a share of the larger ones.
const LOOKED_AT: u64 = 32 << 10;

#[inline]
fn checksum(bytes: &[u8]) -> [u8; 4] {
    crc_fast::crc32_iscsi(bytes).rotate_right(15).wrapping_add(0xA282_EAD8).to_le_bytes()
}

/// What comes before the checksum that `bytes` end in, if that is right.
#[inline]
fn verified(bytes: &[u8]) -> Option<&[u8]> {
    let (data, sum) = bytes.split_last_chunk()?;
    (checksum(data) == *sum).then_some(data)
}

fn recognises(head: &[u8]) -> bool {
    head.get(..HEADER as usize).and_then(verified).is_some()
}

/// Finds where each record starts, and where the last ends, and what features they have.
fn scan(scanner: &mut Scanner) -> Result<Vec<Vec<u8>>> {
    let (mut starts, mut features, mut failure) = (Vec::new(), Features::default(), None);
    for number in 0u64.. {
        starts.extend(scanner.position.to_le_bytes());
        let place = |error: Error| error.at(format_args!("record {number}"));
        let cut_short = || place(Error::damaged("the file ends within it"));
        let len = match scanner.read(HEADER).map_err(place)? {
            [] => break,
            header if header.len() < HEADER as usize => return Err(cut_short()),
            header => {
                verified(header).and_then(<[u8]>::first_chunk).map(|len| u64::from_le_bytes(*len).saturating_add(4))
            }
        };
        let len = len.ok_or_else(|| place(Error::damaged("its length fails its checksum")))?;
        if len > LOOKED_AT && number >= 256 && number % 64 != 0 && !scanner.reads_all() {
            scanner.skip(len).map_err(place)?.then_some(()).ok_or_else(cut_short)?;
            continue;
        }
        let record = Some(scanner.read(len).map_err(place)?).filter(|record| record.len() as u64 == len);
        // A bad record fails when it is read, where it can be skipped.
        let learnt =
            verified(record.ok_or_else(cut_short)?).ok_or_else(bad_checksum).and_then(|record| features.learn(record));
        failure = failure.or(learnt.err().map(place));
    }
    match failure {
        Some(error) if features.by_name.is_empty() => Err(error),
        _ => Ok(vec![starts, index_cache::to_json(&features)]),
    }
}

fn bad_checksum() -> Error {
    Error::damaged("it fails its checksum")
}

/// The features of all shards, in the order of their names.
struct Layout {
    /// Each with its field, unless `fields=` leaves it out.
    features: Vec<(String, Feature, Option<usize>)>,
    /// Whether the user chose the fields, so that an unknown feature does not matter.
    is_chosen: bool,
    schema: Schema,
}

struct Records {
    stream: Stream,
    starts: Region,
    layout: Arc<Layout>,
}

fn open(shards: &Shards, options: &ReadOptions) -> Result<Vec<Part>> {
    let opened = shards.each(|path| {
        let file = StoredFile::open(path, options.mode)?;
        let (stream, sections) = Stream::open(file, &INDEXING)?;
        let Ok([starts, features]) = <[Region; 2]>::try_from(sections) else { return Err(index_cache::unsound()) };
        let words = starts.resident().unwrap_or_default().as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
        let last = words.clone().next_back().filter(|&end| end == stream.size() && words.clone().next() == Some(0));
        if last.is_none() {
            return Err(index_cache::unsound());
        }
        let manifest = manifest(&stream, &starts)?;
        Ok((stream, starts, index_cache::from_json::<Features>(&features)?, manifest))
    })?;
    let is_noted = opened.iter().any(|shard| shard.3.is_some());
    let (mut all, wanted) = (Features::default(), |name: &str| is_noted || options.keeps(name));
    for (stream, _, features, _) in &opened {
        all.add(features, wanted).map_err(|error| error.in_file(stream.file.path()))?;
    }
    let (mut fields, mut features, mut left_out) = (Vec::new(), Vec::new(), Vec::new());
    for (name, feature) in all.by_name {
        let field = wanted(&name).then_some(fields.len());
        if field.is_some() {
            fields.push(feature.field(&name))
        } else {
            left_out.push(name.clone())
        }
        features.push((name, feature, field));
    }
    if fields.is_empty() {
        return Err(if all.records == 0 {
            Error::damaged("there is no record")
        } else {
            table::nothing_left(&left_out, options)
        });
    }
    let layout = Arc::new(Layout { features, is_chosen: options.fields.is_some(), schema: Schema::new(fields)? });
    let part = |(stream, starts, _, manifest): (Stream, Region, _, _)| {
        let (compressed, path) = (stream.compressed(), stream.file.path().to_path_buf());
        let access = if compressed.bytes > 0 {
            stream::INFLATING
        } else {
            "one read for each sample, whose checksum is verified"
        };
        let records = Arc::new(Records { stream, starts, layout: layout.clone() });
        let warnings =
            (records.count() == 0).then(|| format!("{} has no record.", path.display())).into_iter().collect();
        let opened = Opened { compressed, warnings, left_out: left_out.clone(), ..Opened::new(records, access) };
        Part { manifest, ..opened.into() }
    };
    Ok(opened.into_iter().map(part).collect())
}

fn count(starts: &Region) -> u64 {
    starts.size() / 8 - 1
}

/// Gives `work` record `number`, and the region that it was read from.
#[inline]
fn with_record<T>(
    (stream, starts): (&Stream, &Region),
    number: u64,
    cx: &mut Context,
    work: impl FnOnce(&[u8], &Region, &mut Context) -> Result<T>,
) -> Result<T> {
    let [start, end] = u64s::at(starts, number as usize);
    let len = end.checked_sub(start.saturating_add(HEADER)).ok_or_else(index_cache::unsound)?;
    let result = stream.with((start + HEADER, len), cx, |region, offset, cx| {
        cx.upcoming.begin_fetching();
        work(verified(&region.get(offset, len)?).ok_or_else(bad_checksum)?, region, cx)
    });
    result.map_err(|error| error.at(format_args!("record {number}")))
}

/// Forebay's note. The first record has the one that was planned, and the last the one that came true.
fn manifest(stream: &Stream, starts: &Region) -> Result<Option<Manifest>> {
    let mut cx = Context::default();
    cx.blocks = Some(Arc::new(forebay_core::storage::BlockCache::new(0)));
    let mut note = |number| {
        let note = with_record((stream, starts), number, &mut cx, |record, _, _| {
            Ok(example::note(record).map(Manifest::parse))
        });
        note.ok().flatten().transpose()
    };
    let Some(last) = count(starts).checked_sub(1) else { return Ok(None) };
    let manifest = match note(last)? {
        None => note(0)?,
        manifest => manifest,
    };
    manifest.iter().try_for_each(|manifest| manifest.check_count(last + 1))?;
    Ok(manifest)
}

impl Layout {
    #[inline]
    fn deliver(&self, record: &[u8], region: &Region, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        let mut messages: SmallVec<[Option<&[u8]>; 8]> = SmallVec::from_elem(None, self.features.len());
        example::features(record, |name, is_sequence, message| {
            match self.features.binary_search_by(|(own, ..)| own.as_bytes().cmp(name)) {
                Ok(found) if self.features[found].1.is_sequence == is_sequence => messages[found] = Some(message),
                Ok(found) if self.features[found].2.is_none() => {}
                Err(_) if self.is_chosen => {}
                _ => return Err(unlike(&String::from_utf8_lossy(name))),
            }
            Ok(())
        })?;
        for ((name, feature, field), message) in self.features.iter().zip(messages) {
            let Some(field) = field.filter(|&field| out.wants(field)) else { continue };
            match message {
                Some(message) if feature.is_sequence => {
                    List::deliver_steps(&List::steps(message)?, (feature.items, feature.is_bare()), (field, out), cx)?;
                }
                _ => match message.map(List::of).transpose()?.flatten() {
                    None => out.put(field, Value::Missing, cx)?,
                    Some(list) if feature.items.is_some_and(|items| items != list.items) => return Err(unlike(name)),
                    Some(list) => list.deliver(feature.is_bare(), (field, out), region, cx)?,
                },
            }
        }
        Ok(())
    }
}

#[cold]
fn unlike(name: &str) -> Error {
    Error::format(format!("its feature {name:?} is unlike those of other records. Pass fields= without it."))
}

impl Source for Records {
    fn count(&self) -> u64 {
        count(&self.starts)
    }

    fn schema(&self) -> Result<&Schema> {
        Ok(&self.layout.schema)
    }

    fn read(&self, index: u64, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        with_record((&self.stream, &self.starts), index, cx, |record, region, cx| {
            self.layout.deliver(record, region, out, cx)
        })
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) -> Result<()> {
        self.stream.file.fingerprint(fingerprint);
        Ok(())
    }

    fn byte_ranges<'a>(&'a self, index: u64, wanted: Wanted, ahead: &mut Ahead<'a>) {
        if wanted.has_any(self.layout.schema.len()) {
            let [start, end] = u64s::at(&self.starts, index as usize);
            self.stream.byte_ranges(start, end - start, ahead);
        }
    }

    fn origin(&self, _index: u64) -> Option<PathBuf> {
        Some(self.stream.file.path().to_path_buf())
    }

    fn block(&self, index: u64) -> Result<Block> {
        Ok(self.stream.block(u64s::at::<1>(&self.starts, index as usize)[0]))
    }
}
