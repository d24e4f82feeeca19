//! What is to be written, decided from the fields and a few samples before anything is.

use std::ops::Range;
use std::path::Path;

use forebay_core::{Codec, Collector, Context, Error, Field, Kind, Result, Value, checksum, digest, listed};
use forebay_formats::Format;
use forebay_formats::write::{self, CellEncoding, Compression, Entry, Manifest};
use forebay_vision::Encode;
use serde::{Deserialize, Serialize};

use super::cells::Cells;
use super::{ConvertOptions, Encoding, ShardSize};
use crate::{Dataset, Interrupt};

/// The samples that are looked at, unless they are large.
const EXAMPLES: u64 = 32;
const EXAMPLE_BYTES: usize = 64 << 20;

/// It travels to other processes as JSON.
#[derive(Clone, Serialize, Deserialize)]
pub struct Plan {
    format: String,
    compression: Compression,
    /// The note of a shard with all samples.
    pub manifest: Manifest,
    /// For each field, what its images are encoded to here.
    codecs: Vec<Option<String>>,
    /// The samples of a shard, if the output is a folder of them.
    pub shard_samples: Option<u64>,
    /// About the bytes of one sample's cells.
    pub sample_bytes: u64,
    /// A digest of the cells of some samples, which tells what callables make.
    #[serde(skip)]
    pub examples: u64,
}

/// The codec of each field, under `encoding`.
fn codecs(fields: &[Field], encoding: Encoding) -> Result<Vec<Option<Codec>>> {
    let codec = match encoding {
        Encoding::Keep | Encoding::Raw => return Ok(vec![None; fields.len()]),
        Encoding::Png => Codec::Png,
        Encoding::WebP => Codec::WebP,
        Encoding::Jpeg => Codec::Jpeg,
    };
    let codecs = forebay_vision::codecs_for(fields, codec)?;
    if codecs.iter().all(Option::is_none) {
        let fields = listed(fields, 8);
        return Err(Error::usage(format!("encode= is for images, and the fields are {fields}. Leave it out.")));
    }
    Ok(codecs)
}

/// `field`, as `values` show it to be.
fn as_seen<'a>(field: &Field, values: impl Iterator<Item = &'a Value>) -> Field {
    let mut seen =
        values.filter(|value| !matches!(value, Value::Missing)).map(|value| Field::describing(&field.name, value));
    let Some(mut first) = seen.next() else { return field.clone() };
    seen.for_each(|other| _ = first.widen(&other));
    if first.dtype.is_some() && field.dtype.is_some() {
        first.kind = field.kind;
    }
    (first.channels_first, first.is_coordinates, first.encoded) =
        (field.channels_first, field.is_coordinates, field.encoded);
    (first.is_per_object, first.is_inert) = (field.is_per_object, field.is_inert);
    // The examples may all have as many objects.
    first.shape.iter_mut().take(usize::from(field.is_per_object)).for_each(|axis| *axis = None);
    first
}

impl Plan {
    pub fn new(dataset: &Dataset, destination: &Path, options: &ConvertOptions, interrupt: Interrupt) -> Result<Self> {
        let (format, compression) = write::choose(destination, options.format, options.compression.as_deref())
            .map_err(|error| error.in_file(destination))?;
        if dataset.is_random() {
            return Err(Error::usage(
                "a random step would be frozen at one draw. Convert the dataset before it, and map() it after.",
            ));
        }
        if dataset.is_empty() || matches!(options.shard_size, Some(ShardSize::Samples(0) | ShardSize::Bytes(0))) {
            return Err(Error::usage("a shard must hold a sample. Check the dataset's length and shard_size."));
        }
        let schema = dataset.schema()?;
        let (mut examples, mut bytes, cx) = (Vec::new(), 0, &mut Context::default());
        let count = dataset.len().min(EXAMPLES);
        // Each example further on in compressed data costs a block.
        let step = if dataset.lineage.compressed.bytes > 1 << 30 { 1 } else { dataset.len() / count };
        cx.blocks =
            Some(forebay_core::storage::BlockCache::new(dataset.lineage.compressed.widest.saturating_mul(2)).into());
        for index in (0..count).map(|i| i * step) {
            let values = Collector::read(&*dataset.source, index, cx).map_err(|error| dataset.blame(error, index))?;
            bytes += values.iter().filter_map(Value::as_array).map(|array| array.bytes().len()).sum::<usize>();
            examples.push((index, values));
            interrupt()?;
            if bytes > EXAMPLE_BYTES {
                break;
            }
        }
        let seen: Vec<_> = (0..schema.len())
            .map(|field| as_seen(&schema[field], examples.iter().map(|(_, values)| &values[field])))
            .collect();
        let codecs = codecs(schema, options.encode)?;

        let entry = |((field, seen), codec): ((&Field, &Field), &Option<Codec>)| {
            let kept = field.encoded.filter(|_| options.encode == Encoding::Keep);
            if let Some(color) = kept.or(codec.map(|codec| Encode::new(codec, field.clone()).color())) {
                let mut entry = Entry::new(field, CellEncoding::Image);
                entry.color = Some(color.name().to_owned());
                return entry;
            }
            let encoding = match (seen.dtype, seen.fixed_shape(), seen.kind) {
                (Some(dtype), Some(shape), _) => write::encoding_of_arrays(format, dtype, &shape),
                (Some(_), None, _) => CellEncoding::Npy,
                (None, _, Kind::Text) => CellEncoding::Text,
                (None, _, Kind::Json) => CellEncoding::Json,
                (None, _, Kind::Bytes) => CellEncoding::Bytes,
                (None, ..) => CellEncoding::Object,
            };
            Entry::new(seen, encoding)
        };
        let mut entries: Vec<_> = schema.iter().zip(&seen).zip(&codecs).map(entry).collect();
        write::name_fields(format, &mut entries)?;
        let mut plan = Self {
            format: format.name().to_owned(),
            compression,
            manifest: Manifest::new(dataset.len(), dataset.classes().map(<[String]>::to_vec), entries),
            codecs: codecs.iter().map(|codec| codec.map(|codec| codec.name().to_owned())).collect(),
            shard_samples: None,
            sample_bytes: 0,
            examples: 0,
        };

        // Encoding the examples shows what cannot be held, and how large a sample is.
        let (cells, count) = (Cells::new(dataset, &plan, plan.manifest.fields.clone())?, examples.len() as u64);
        for (index, _) in examples {
            let values = Collector::read(&cells, index, cx).map_err(|error| dataset.blame(error, index))?;
            let size = |value: &Value| {
                if let Value::Bytes(cell) = value { write::stored_size(format, cell.len() as u64) } else { 0 }
            };
            let cell = |value: &Value| if let Value::Bytes(cell) = value { checksum(cell) } else { 0 };
            plan.examples = digest((plan.examples, values.iter().map(cell).collect::<Vec<_>>()));
            plan.sample_bytes += values.iter().map(size).sum::<u64>();
            interrupt()?;
        }
        plan.sample_bytes = plan.sample_bytes.div_ceil(count).max(1);
        plan.shard_samples = options.shard_size.map(|size| match size {
            ShardSize::Samples(samples) => samples,
            ShardSize::Bytes(bytes) => (bytes / plan.sample_bytes).max(1),
        });
        Ok(plan)
    }

    /// The same for images that are encoded already.
    pub fn without_encoders(&self) -> Self {
        Self { codecs: vec![None; self.codecs.len()], ..self.clone() }
    }

    pub fn target(&self) -> Result<(Format, Compression)> {
        Ok((self.format.parse()?, self.compression))
    }

    /// What encodes the images of `field`, if they are encoded here.
    pub fn encoder(&self, field: usize) -> Option<(Codec, Encode)> {
        let codec = [Codec::Png, Codec::WebP, Codec::Jpeg]
            .into_iter()
            .find(|codec| Some(codec.name()) == self.codecs[field].as_deref())?;
        Some((codec, Encode::new(codec, self.manifest.fields[field].field())))
    }

    pub fn shards(&self) -> u64 {
        self.shard_samples.map_or(1, |samples| self.manifest.samples.div_ceil(samples))
    }

    /// The samples of `shard`.
    pub fn range(&self, shard: u64) -> Range<u64> {
        let samples = self.shard_samples.unwrap_or(self.manifest.samples);
        shard * samples..self.manifest.samples.min((shard + 1).saturating_mul(samples))
    }

    pub fn name(&self, shard: u64) -> Result<String> {
        Ok(write::shard_name(self.target()?, shard, self.shards()))
    }

    /// The rows of a batch of a few megabytes.
    pub fn batch_size(&self) -> usize {
        ((4 << 20) / (self.sample_bytes + 128 * self.codecs.len() as u64))
            .clamp(2 * forebay_core::parallel::cores() as u64, 8192) as usize
    }
}
