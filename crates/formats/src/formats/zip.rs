//! ZIP. It is written with the members that a WebDataset would have.

use crate::parts::spec::{FormatSpec, Reader, Writer};
use forebay_core::storage::local::File;
use std::borrow::Cow;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use forebay_core::{Error, parallel};
use lzma_rust2::{LzmaOptions, LzmaWriter};
use rawzip::{CompressionMethod, DataDescriptorOutput, ZipArchiveWriter};

use crate::parts::manifest::{self, Entry, Manifest};
use crate::parts::sink::{Compression, Row, Sink, content, member_name};
use crate::wire::zip::{DEFLATE, LZMA, STORED, ZSTD};

pub const SPEC: FormatSpec = FormatSpec {
    writer: Some(Writer {
        compressions: &[("deflate", Compression::Gzip), ("lzma", Compression::Lzma), ("zstd", Compression::Zstd)],
        stored_size: |len| len + 128,
        stored_name: crate::parts::sink::role_name,
        ..Writer::new(create)
    }),
    ..FormatSpec::new(
        ("zip", &["zip"]),
        |head, _| crate::wire::zip::recognises(head),
        Reader::Archive(crate::parts::archive::Shard::zip),
    )
};

struct ZipSink {
    archive: ZipArchiveWriter<BufWriter<File>>,
    compression: Compression,
    fields: Vec<Entry>,
    next: u64,
}

pub fn create(path: &Path, compression: Compression, manifest: &Manifest) -> io::Result<Box<dyn Sink>> {
    let archive = ZipArchiveWriter::new(BufWriter::with_capacity(1 << 20, File::create(path)?));
    Ok(Box::new(ZipSink { archive, compression, fields: manifest.fields.clone(), next: manifest.first }))
}

/// A member that is ready to be written.
struct Packed<'a> {
    name: String,
    method: u16,
    bytes: Cow<'a, [u8]>,
    description: DataDescriptorOutput,
}

/// Packs members one after another, with one compressor.
struct Packer(Compression, Option<libdeflater::Compressor>);

impl Packer {
    fn pack<'a>(&mut self, name: String, bytes: Cow<'a, [u8]>) -> io::Result<Packed<'a>> {
        let description = DataDescriptorOutput::new(crc32fast::hash(&bytes), bytes.len() as u64);
        let (method, packed) = match self.0 {
            Compression::Gzip => {
                let compressor = self.1.get_or_insert_default();
                let mut packed = vec![0; compressor.deflate_compress_bound(bytes.len())];
                let len = compressor.deflate_compress(&bytes, &mut packed).map_err(io::Error::other)?;
                packed.truncate(len);
                (DEFLATE, packed)
            }
            Compression::Lzma => {
                let mut options = LzmaOptions::with_preset(6);
                options.dict_size = options.dict_size.min(bytes.len().next_power_of_two().clamp(4096, 1 << 30) as u32);
                let header = [&[9, 4, 5, 0, options.get_props()][..], &options.dict_size.to_le_bytes()].concat();
                let mut writer = LzmaWriter::new_no_header(header, &options, false)?;
                writer.write_all(&bytes)?;
                (LZMA, writer.finish()?)
            }
            Compression::Zstd => (ZSTD, zstd::bulk::compress(&bytes, 0)?),
            _ => return Ok(Packed { name, method: STORED, bytes, description }),
        };
        Ok(Packed { name, method, bytes: packed.into(), description })
    }
}

fn add(archive: &mut ZipArchiveWriter<BufWriter<File>>, member: Packed) -> io::Result<()> {
    let file = archive.new_file(&member.name).compression_method(CompressionMethod::new(member.method));
    let (mut entry, _) = file.unix_permissions(0o100_644).start().map_err(io::Error::other)?;
    entry.write_all(&member.bytes)?;
    entry.finish(member.description).map(drop).map_err(io::Error::other)
}

impl Sink for ZipSink {
    fn append(&mut self, rows: Vec<Row>) -> io::Result<()> {
        let (fields, compression, next) = (&self.fields, self.compression, self.next);
        let run =
            if compression == Compression::None { rows.len() } else { rows.len().div_ceil(4 * parallel::cores()) }
                .max(1);
        let runs = parallel::map(rows.chunks(run).enumerate(), |(i, rows)| {
            let (mut packer, mut members) = (Packer(compression, None), Vec::new());
            for (row, number) in rows.iter().zip(next + (i * run) as u64..) {
                for (entry, cell) in fields.iter().zip(row).filter_map(|(entry, cell)| Some((entry, cell.as_ref()?))) {
                    let member = packer.pack(member_name(entry, number, cell), content(entry, cell));
                    members.push(member.map_err(|error| Error::format(error.to_string()))?);
                }
            }
            Ok(members)
        });
        self.next += rows.len() as u64;
        runs.map_err(io::Error::other)?.into_iter().flatten().try_for_each(|member| add(&mut self.archive, member))
    }

    fn finish(mut self: Box<Self>, manifest: &Manifest) -> io::Result<()> {
        let note =
            Packer(self.compression, None).pack(manifest::NAME.to_owned(), manifest.to_json().into_bytes().into())?;
        add(&mut self.archive, note)?;
        self.archive.finish().map_err(io::Error::other)?.flush()
    }
}
