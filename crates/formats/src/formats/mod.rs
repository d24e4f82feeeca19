//! A module for each format, and their table. None uses another.

mod arrow;
mod bin;
mod brainvision;
pub mod csv;
pub mod edf;
mod eeglab;
mod fif;
mod hdf5;
mod idx;
mod jsonl;
mod llmc;
mod lmdb;
pub mod mds;
mod megatron;
mod npy;
pub mod npz;
mod parquet;
mod pickle;
mod pt;
mod safetensors;
mod tar;
mod tfrecord;
pub mod write;
pub mod zarr;
mod zip;

use std::fmt;
use std::str::FromStr;

use forebay_core::storage::{Location, Region};
use forebay_core::{Codec, Error, Kind, Result, Spans, listed};

use crate::parts::opened::Opened;
use crate::parts::options::{ReadOptions, Unit};
use crate::parts::shards::Shards;
use crate::parts::spec::{FormatSpec, Reader};
use crate::parts::tensor::{TensorFormat, open_rows};
use crate::wire::gzip::inflated_head;

macro_rules! table {
    ($($(#[$doc:meta])* $variant:ident => $spec:expr,)*) => {
        /// A way to store samples.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Format { $($(#[$doc])* $variant,)* }

        static TABLE: &[(Format, FormatSpec)] = &[$((Format::$variant, $spec),)*];
    };
}

// Content is tried in this order. Formats that a checksum proves come first, since their first bytes can be anything.
table! {
    /// Files in TAR archives.
    Tar => tar::SPEC,
    /// TFRecord.
    TfRecord => tfrecord::SPEC,
    /// EDF and BDF recordings, with their "+" variants.
    Edf => edf::SPEC,
    /// MNE's raw data and epochs.
    Fif => fif::SPEC,
    /// BrainVision recordings.
    BrainVision => brainvision::SPEC,
    /// EEGLAB's recordings and epochs.
    Eeglab => eeglab::SPEC,
    /// Image files.
    Folder => FormatSpec::new(("folder", &[]), |head, _| holds(head, Kind::Image), Reader::Encoded),
    /// Arrow's files and streams, and Feather.
    Arrow => arrow::SPEC,
    /// Megatron's tokens.
    Megatron => megatron::SPEC,
    /// The tokens of llm.c.
    LlmC => llmc::SPEC,
    /// Mosaic's shards.
    Mds => mds::SPEC,
    /// Zarr 2 and 3.
    Zarr => zarr::SPEC,
    /// JSON Lines.
    Jsonl => jsonl::SPEC,
    /// NumPy's `.npy`.
    Npy => npy::SPEC,
    /// What `torch.save` writes.
    Pt => pt::SPEC,
    /// NumPy's `.npz`.
    Npz => npz::SPEC,
    /// Files in ZIP archives.
    Zip => zip::SPEC,
    /// Safetensors.
    Safetensors => safetensors::SPEC,
    /// Parquet.
    Parquet => parquet::SPEC,
    /// LMDB.
    Lmdb => lmdb::SPEC,
    /// HDF5.
    Hdf5 => hdf5::SPEC,
    /// A pickle of arrays and lists.
    Pickle => pickle::SPEC,
    /// IDX, as MNIST has it.
    Idx => idx::SPEC,
    /// Files of sound.
    Audio => FormatSpec::new(("audio", &[]), |head, _| holds(head, Kind::Audio), Reader::Encoded),
    /// Headerless numbers.
    Bin => bin::SPEC,
    /// Files that share a key, in a TAR, a ZIP or a folder.
    WebDataset => layout("webdataset"),
    /// TuSimple's lane labels and their frames.
    TuSimple => layout("tusimple"),
    /// The EDF files of the Temple University Hospital corpora.
    Tuh => layout("tuh"),
    /// The rows of a CSV, TSV, JSON or JSON Lines file, and the files that they name.
    Table => layout("table"),
    /// Delimited text that names no files.
    Csv => layout("csv"),
    /// COCO's JSON, and the images that it names.
    Coco => layout("coco"),
    /// Images, and a text file of YOLO's for each.
    Yolo => layout("yolo"),
    /// Images, and an XML file of Pascal VOC's for each.
    Voc => layout("voc"),
}

fn holds(head: &[u8], kind: Kind) -> bool {
    Codec::sniff(head).is_some_and(|codec| codec.kind() == kind)
}

const fn layout(name: &'static str) -> FormatSpec {
    FormatSpec::new((name, &[]), |_, _| false, Reader::Layout)
}

/// The bytes that a file is recognised by.
const HEAD: u64 = 512;

impl Format {
    /// The name that `format=` takes.
    pub fn name(self) -> &'static str {
        self.spec().name
    }

    pub(crate) fn spec(self) -> &'static FormatSpec {
        &TABLE[self as usize].1
    }

    pub(crate) fn is_archive(self) -> bool {
        matches!(self.spec().reader, Reader::Archive(_))
    }

    /// Whether one of its files always holds many samples.
    pub(crate) fn is_packed(self) -> bool {
        matches!(self.spec().reader, Reader::Archive(_) | Reader::Records(_))
    }

    /// If each of its files is one value for a codec, the field that this becomes.
    pub(crate) fn encoded_field(self) -> Option<&'static str> {
        matches!(self.spec().reader, Reader::Encoded).then_some(if self == Self::Audio { "audio" } else { "image" })
    }

    /// The file that describes `path`, if that is the other half of a pair.
    pub(crate) fn describing(path: &Location) -> Result<Option<Location>> {
        for (format, (own, other)) in TABLE.iter().filter_map(|(format, spec)| Some((*format, spec.companion?))) {
            let place = match path.extension() {
                Some(extension) if extension == other => path.with_extension(own),
                _ if !path.exists()? => path.at(path.with_added_extension(own)),
                _ => continue,
            };
            if place.bytes()?.map(|file| Self::of_content(&file)).transpose()?.flatten() == Some(format) {
                return Ok(Some(place));
            }
        }
        Ok(None)
    }

    pub(crate) fn is_recording(self) -> bool {
        matches!(self.spec().reader, Reader::Recording(_))
    }

    pub(crate) fn is_tensors(self) -> bool {
        matches!(self.spec().reader, Reader::Tensors { .. })
    }

    /// For files that are named as this format's. Headerless numbers can begin like anything.
    pub(crate) fn as_tensors(self) -> TensorFormat {
        let sniff = |file: &Region| Ok(Self::of_content(file)?.map(Self::spec));
        TensorFormat { spec: self.spec(), sniff: if self == Self::Bin { |_| Ok(None) } else { sniff } }
    }

    /// The rows of `shards`, and how many each has.
    pub(crate) fn rows(self, shards: &Shards, options: &ReadOptions) -> Result<(Opened, Spans)> {
        let parts = match self.spec().reader {
            Reader::Records(_) if options.unit == Some(Unit::File) => {
                return Err(Error::usage(format!("a sample of {self} files is always a row. Leave out rows=.")));
            }
            Reader::Records(open) => open(shards, options)?,
            _ => shards.each(|path| open_rows(path, self.as_tensors(), options))?,
        };
        shards.combine(parts, options)
    }

    /// The format that a file's content shows.
    pub(crate) fn of_content(file: &Region) -> Result<Option<Self>> {
        let head = file.head(HEAD)?;
        let plain = TABLE.iter().find(|(_, spec)| (spec.recognises)(&head, file));
        let within_gzip = || {
            let head = inflated_head(file, HEAD as usize)?;
            TABLE.iter().find(|(_, spec)| spec.may_be_gzipped && (spec.recognises)(&head, file))
        };
        Ok(plain.or_else(within_gzip).map(|(format, _)| *format))
    }

    /// The format that an extension suggests. As for `ImageFolder`, a GIF is no sample by its name.
    pub(crate) fn of_extension(extension: &[u8]) -> Option<Self> {
        let fits = |spec: &FormatSpec| spec.extensions.iter().any(|own| own.as_bytes().eq_ignore_ascii_case(extension));
        let encoded = Codec::of_extension(extension)
            .filter(|&codec| codec != Codec::Gif)
            .map(|codec| if codec.kind() == Kind::Audio { Self::Audio } else { Self::Folder });
        encoded.or_else(|| TABLE.iter().find(|(_, spec)| fits(spec)).map(|(format, _)| *format))
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        TABLE.iter().find(|(_, spec)| spec.name == name).map(|(format, _)| *format).ok_or_else(|| {
            let names = listed(TABLE.iter().map(|(_, spec)| spec.name), usize::MAX);
            Error::usage(format!("format={name:?} is unknown. The formats are {names}."))
        })
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
