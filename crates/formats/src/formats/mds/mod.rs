//! Mosaic's MDS: a table of offsets, and then samples of cells. A shard may be compressed as a whole.

mod cells;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cells::Encoding;
use forebay_core::storage::{Ahead, Location, Region, StoredFile, Wanted};
use forebay_core::{
    Blob, Block, Collector, Context, Error, Field, Fingerprint, Output, Result, Schema, Source, Value, limits,
};
use serde::Deserialize;
use smallvec::SmallVec;

use crate::parts::opened::{Opened, Part};
use crate::parts::options::ReadOptions;
use crate::parts::shards::Shards;
use crate::parts::spec::{FormatSpec, Reader};
use crate::parts::stream::Stream;
use crate::parts::table;
use crate::wire::unpack::Packing;

pub const SPEC: FormatSpec = FormatSpec::new(("mds", &["mds"]), |_, _| false, Reader::Records(open));

/// What `index.json` holds.
#[derive(Deserialize)]
pub struct Index {
    pub shards: Vec<Settings>,
}

#[derive(Clone, Deserialize)]
pub struct File {
    pub basename: String,
    bytes: u64,
}

/// What the index, or the shard itself, says of a shard.
#[derive(Clone, Deserialize)]
pub struct Settings {
    pub format: String,
    #[serde(default)]
    column_names: Vec<String>,
    #[serde(default)]
    column_encodings: Vec<String>,
    #[serde(default)]
    column_sizes: Vec<Option<u32>>,
    samples: Option<u64>,
    pub raw_data: Option<File>,
    pub zip_data: Option<File>,
}

impl Index {
    /// `None` if there is no such file, or if it is another program's.
    pub fn read(path: &Location) -> Result<Option<Self>> {
        let Some(file) = path.bytes()? else { return Ok(None) };
        limits::HEADER_BYTES.check(file.size())?;
        Ok(serde_json::from_slice(&file.head(u64::MAX)?).ok())
    }
}

fn packing(path: &Path) -> Option<Packing> {
    let all = [
        ("gz", Packing::Gzip),
        ("zstd", Packing::Zstd),
        ("br", Packing::Brotli),
        ("bz2", Packing::Bzip2),
        ("snappy", Packing::Snappy),
    ];
    all.into_iter().find(|(name, _)| path.extension().is_some_and(|own| own == *name)).map(|(_, packing)| packing)
}

fn word(file: &Region, at: u64) -> Result<u64> {
    let mut bytes = [0; 4];
    file.read_at(at, &mut bytes).map(|()| u32::from_le_bytes(bytes).into())
}

/// The settings within a shard.
fn settings_of(shard: &Region) -> Result<Settings> {
    let (count, bad) = (word(shard, 0)?, || Error::damaged("this is no shard of MDS"));
    let start = 4 * (count + 2);
    let len = word(shard, 4)?.checked_sub(start).ok_or_else(bad)?;
    limits::HEADER_BYTES.check(len)?;
    let settings: Settings = serde_json::from_slice(&shard.get(start, len)?).map_err(|_| bad())?;
    let raw_data = Some(File { basename: String::new(), bytes: word(shard, start - 4)? });
    Ok(Settings { samples: Some(count), raw_data, ..settings })
}

/// Its size unless that varies, and its encoding and field unless it is left out.
type Column = (Option<u32>, Option<(Encoding, usize)>);

struct Samples {
    stream: Stream,
    count: u64,
    columns: Vec<Column>,
    schema: Schema,
}

fn open(shards: &Shards, options: &ReadOptions) -> Result<Vec<Part>> {
    // Only the index tells of a compressed shard without unpacking it.
    let mut indexed = HashMap::new();
    let folders: std::collections::BTreeSet<_> =
        shards.paths.iter().filter_map(|path| packing(path).and(path.parent())).collect();
    for folder in folders {
        let settings =
            Index::read(&shards.paths[0].at(folder.join("index.json")))?.into_iter().flat_map(|index| index.shards);
        indexed.extend(settings.filter_map(|own| Some((folder.join(&own.zip_data.as_ref()?.basename), own))));
    }
    let mut opened = shards.each(|path| open_shard(path, indexed.get(&**path), options))?;
    // Where no encoding says how many axes an array has, or what a pickle holds, the first sample does.
    if let Some((first, _)) = opened.iter().find(|(own, _)| own.count > 0).filter(|(own, _)| own.has_open_field()) {
        let (before, values) = (first.schema.clone(), Collector::read(first, 0, &mut Context::default())?);
        let seen = |(field, value): (&Field, &Value)| {
            if field.kind == forebay_core::Kind::Object { cells::described(field, value) } else { field.clone() }
        };
        let schema = Schema::new(before.iter().zip(&values).map(seen).collect())?;
        opened.iter_mut().filter(|(own, _)| own.schema == before).for_each(|(own, _)| own.schema = schema.clone());
    }
    let part = |(samples, left_out): (Samples, _)| {
        let hint = |(_, own): &(_, Option<(Encoding, usize)>)| {
            own.as_ref().and_then(|(own, field)| Some((samples.schema[*field].name.clone(), own.hint()?)))
        };
        let (hints, compressed) = (samples.columns.iter().filter_map(hint).collect(), samples.stream.compressed());
        let access = if compressed.bytes > 0 {
            "a sample's whole shard is unpacked into the block cache"
        } else {
            "one read of a sample's offsets, and one for each field"
        };
        Part {
            opened: Opened { compressed, left_out, ..Opened::new(Arc::new(samples), access) },
            hints,
            manifest: None,
        }
    };
    Ok(opened.into_iter().map(part).collect())
}

fn open_shard(path: &Location, indexed: Option<&Settings>, options: &ReadOptions) -> Result<(Samples, Vec<String>)> {
    let file = StoredFile::open(path, options.mode)?;
    let settings = match (indexed, packing(path)) {
        (Some(settings), _) => settings.clone(),
        (None, Some(packing)) => {
            settings_of(&Region::passing(packing.unpack(&file.for_scanning()?.head(u64::MAX)?, None)?))?
        }
        (None, None) => settings_of(&file.for_scanning()?)?,
    };
    let Settings { column_names: names, column_encodings: encodings, column_sizes: sizes, samples, raw_data, .. } =
        settings;
    let is_even = names.len() == encodings.len() && names.len() == sizes.len();
    let (count, size) = samples
        .zip(raw_data.map(|file| file.bytes))
        .filter(|&(count, size)| is_even && count < size / 4)
        .ok_or_else(|| Error::damaged("its settings do not fit it"))?;
    let stream = match packing(path) {
        Some(packing) => {
            Stream::packed(file, size, Box::new(move |file| packing.unpack(&file.head(u64::MAX)?, Some(size))))
        }
        None if size > file.size() => return Err(Error::damaged("the shard is cut short")),
        None => Stream::plain(file),
    };
    let (mut fields, mut columns, mut left_out) = (Vec::new(), Vec::new(), Vec::new());
    for ((name, encoding), size) in names.into_iter().zip(encodings).zip(sizes) {
        let unknown = || {
            Error::format(format!(
                "{name:?} has the encoding {encoding:?}, which is not read. Leave it out with fields=."
            ))
        };
        let own = options.keeps(&name).then(|| Encoding::parse(&encoding).ok_or_else(unknown)).transpose()?;
        columns.push((size, own.clone().map(|own| (own, fields.len()))));
        match own {
            Some(own) => fields.push(own.field(&name)),
            None => left_out.push(name),
        }
    }
    if fields.is_empty() {
        return Err(table::nothing_left(&left_out, options));
    }
    Ok((Samples { stream, count, columns, schema: Schema::new(fields)? }, left_out))
}

impl Samples {
    fn has_open_field(&self) -> bool {
        self.schema.iter().any(|field| field.kind == forebay_core::Kind::Object)
    }

    fn place(shard: &Region, sample: u64) -> Result<(u64, u64)> {
        let (start, end) = (word(shard, 4 + 4 * sample)?, word(shard, 8 + 4 * sample)?);
        Ok((start, end.checked_sub(start).ok_or_else(|| Error::damaged("its offsets are out of order"))?))
    }

    fn deliver(&self, shard: &Region, sample: u64, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        let (start, len) = Self::place(shard, sample)?;
        let varying = self.columns.iter().filter(|(size, _)| size.is_none()).count() as u64;
        let table = shard.get(start, 4 * varying)?;
        let mut stated = table.as_chunks().0.iter().map(|&size| u32::from_le_bytes(size));
        let sizes: SmallVec<[u64; 16]> =
            self.columns.iter().filter_map(|(size, _)| size.or_else(|| stated.next())).map(u64::from).collect();
        if 4 * varying + sizes.iter().sum::<u64>() != len {
            return Err(Error::damaged("the sizes of its cells do not add up"));
        }
        let mut at = start + 4 * varying;
        for ((_, column), size) in self.columns.iter().zip(sizes) {
            if let Some((encoding, field)) = column.as_ref().filter(|(_, field)| out.wants(*field)) {
                let name = &self.schema[*field].name;
                encoding
                    .deliver(Blob::Stored(shard, at, size), (*field, name), out, cx)
                    .map_err(|error| error.at(format_args!("{name:?}")))?;
            }
            at += size;
        }
        Ok(())
    }
}

impl Source for Samples {
    fn count(&self) -> u64 {
        self.count
    }

    fn schema(&self) -> Result<&Schema> {
        Ok(&self.schema)
    }

    fn read(&self, sample: u64, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        let read = self.stream.with((0, 1), cx, |shard, _, cx| self.deliver(shard, sample, out, cx));
        read.map_err(|error| error.at(format_args!("row {sample}")))
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) -> Result<()> {
        self.stream.file.fingerprint(fingerprint);
        fingerprint.step(self.schema.names().collect::<Vec<_>>());
        Ok(())
    }

    fn byte_ranges<'a>(&'a self, sample: u64, wanted: Wanted, ahead: &mut Ahead<'a>) {
        if !wanted.has_any(self.schema.len()) {
        } else if self.stream.compressed().bytes > 0 {
            self.stream.byte_ranges(0, 0, ahead);
        } else if ahead.may_read()
            && let Ok((start, len)) = self.stream.file.region().and_then(|shard| Self::place(&shard, sample))
        {
            self.stream.byte_ranges(start, len, ahead);
        }
    }

    fn origin(&self, _sample: u64) -> Option<PathBuf> {
        Some(self.stream.file.path().to_path_buf())
    }

    fn block(&self, sample: u64) -> Result<Block> {
        Ok(match self.stream.compressed().bytes {
            0 => Block::plain(sample, self.stream.size() / self.count),
            bytes => Block { id: 0, run: self.count - sample, bytes },
        })
    }
}
