//! HDF5. A library parses the headers and the indexes; the data is read and unpacked here, with no lock.

mod chunks;
mod filters;
mod header;
mod heap;
mod links;
mod series;
mod types;
mod write;

use crate::parts::opened::Opened;
use crate::parts::options::Unit;
use crate::parts::sink::Compression;
use crate::parts::spec::{FormatSpec, Reader, Writer};
use std::collections::BTreeMap;
use std::sync::Arc;

use chunks::Chunks;
use filters::Filters;
use forebay_core::storage::{Location, Region, StoredFile};
use forebay_core::{DType, Error, ErrorKind, Field, Kind, Result, byte_len, limits, listed};
use hdf5_reader::group::Group;
use hdf5_reader::messages::HdfMessage;
use hdf5_reader::messages::layout::DataLayout;
use hdf5_reader::{Dataset, Hdf5File};
use heap::Heaps;
use links::{Links, Object};
use series::{Column, Rows};
use types::{Datatype, Item, Leaf};

use crate::parts::cells::Hint;
use crate::parts::manifest::{self, CellEncoding, Manifest};
use crate::parts::opened::Part;
use crate::parts::options::ReadOptions;
use crate::parts::table::{self, Stored};
use crate::parts::tensor::{Element, Tensor, dense_strides};

pub const SPEC: FormatSpec = FormatSpec {
    writer: Some(Writer {
        compressions: &[("gzip", Compression::Gzip), ("lzf", Compression::Lzf)],
        encoding_of_arrays: |dtype, _| if write::holds(dtype) { CellEncoding::Native } else { CellEncoding::Raw },
        stored_name: |name, _| name.replace(['/', '\0'], "_"),
        ..Writer::new(write::create)
    }),
    ..FormatSpec::new(
        ("hdf5", &["h5", "hdf5", "hdf"]),
        recognises,
        Reader::Records(|shards, options| shards.each(|path| open(path, options))),
    )
};

const SIGNATURE: &[u8] = b"\x89HDF\r\n\x1a\n";

/// The signature may follow a block of the user's, as in MATLAB's files.
fn recognises(head: &[u8], file: &Region) -> bool {
    head.starts_with(SIGNATURE) || (9..14).any(|power| file.get(1 << power, 8).is_ok_and(|found| *found == *SIGNATURE))
}

fn unreadable(error: hdf5_reader::error::Error) -> Error {
    if error.to_string().contains("unsupported datatype class 11") {
        return Error::format(
            "it holds HDF5 2.0's own complex numbers, which are not read. Write them as h5py does, as a compound of r and i.",
        );
    }
    let error = error.to_string().replace("unsupported layout class 3", "it is a virtual dataset");
    Error::format(format!(
        "it cannot be read ({error}). If h5py reads it, write its data again with h5py; if not, it is damaged."
    ))
}

/// One file that is being opened.
struct Opener<'a> {
    file: Arc<StoredFile>,
    parsed: &'a Hdf5File,
    links: Links<'a>,
    /// How often a group was entered.
    visits: usize,
    meanings: BTreeMap<String, String>,
    heaps: Arc<Heaps>,
    options: ReadOptions,
    columns: Vec<Stored>,
    hints: Vec<(String, Hint)>,
    left_out: Vec<String>,
    warnings: Vec<String>,
    access: &'static str,
}

fn open(path: &Location, options: &ReadOptions) -> Result<Part> {
    let file = Arc::new(StoredFile::open(path, options.mode)?);
    let parsed = crate::wire::hdf5::open(file.for_scanning()?).map_err(unreadable)?;
    let superblock = parsed.superblock();
    if file.size() < superblock.eof_address {
        return Err(Error::damaged(format_args!(
            "the file ends after {} of its {} bytes",
            file.size(),
            superblock.eof_address
        )));
    }
    let heaps =
        Arc::new(Heaps::new(superblock.base_address, (superblock.offset_size.into(), superblock.length_size.into())));
    let (mut links, mut group) = (Links::new(&parsed), parsed.root_group().map_err(unreadable)?);
    for name in options.root.iter().flat_map(|root| root.split('/')) {
        group = match links.follow(&group, name)? {
            Object::Group(group) => group,
            Object::External(file) => {
                return Err(Error::format(format!("{name:?} is a link to {file}. Open that file.")));
            }
            _ => {
                let names = listed(links.of(&group)?.keys(), 10);
                return Err(Error::usage(format!("root= names no group: there is no {name:?} among [{names}].")));
            }
        };
    }
    let note = group.attribute(manifest::NAME).ok().map(|note| note.read_string().map_err(unreadable));
    let manifest = note.map(|note| Manifest::parse(note?.as_bytes())).transpose()?;
    let options = ReadOptions { fields: options.fields.clone().filter(|_| manifest.is_none()), ..options.clone() };
    let (visits, meanings, columns, hints, left_out, warnings) = Default::default();
    let access = "one read for each field of a sample";
    let mut opener = Opener {
        file,
        parsed: &parsed,
        links,
        visits,
        meanings,
        heaps,
        options,
        columns,
        hints,
        left_out,
        warnings,
        access,
    };
    opener.add_group(&group, "", &mut Vec::new())?;

    let Opener { file, meanings, mut columns, hints, left_out, warnings, access, options, .. } = opener;
    if columns.is_empty() {
        return Err(table::nothing_left(&left_out, &options).advise(&warnings.concat()));
    }
    match &manifest {
        Some(manifest) => table::join_flags(&mut columns, manifest)?,
        None => columns.sort_by(|a, b| a.field.name.cmp(&b.field.name)),
    }
    let is_noted = manifest.is_some();
    let part = |opened| Part { opened: Opened { left_out, warnings, meanings, ..opened }, hints, manifest };
    if is_noted {
        table::open(Some(file), columns, access).map(part)
    } else {
        table::open_arrays((file, columns), access, part, &options)
    }
}

impl Opener<'_> {
    /// Whether `fields=` keeps anything at or below `name`.
    fn wants(&self, name: &str) -> bool {
        let is_below = |(_, stored): &(String, String)| {
            stored.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        self.options.fields.as_ref().is_none_or(|fields| fields.iter().any(is_below))
    }

    /// `above` has the groups that lead here, since links can go round in a circle.
    fn add_group(&mut self, group: &Group, prefix: &str, above: &mut Vec<u64>) -> Result<()> {
        limits::NESTING.check(above.len() as u64)?;
        self.visits += 1;
        if self.visits > 4096 + 16 * self.links.groups() {
            return Err(Error::new(
                ErrorKind::Limit,
                "its links multiply its groups beyond measure. Pass root= or fields=.",
            ));
        }
        above.push(group.address());
        for own in self.links.of(group)?.keys() {
            let name = format!("{prefix}{own}");
            if !self.wants(&name) {
                let is_group = matches!(self.links.follow(group, own), Ok(Object::Group(_)));
                self.left_out.push(if is_group { format!("{name}/...") } else { name });
                continue;
            }
            let place = |error: Error| error.at(format_args!("{name:?}"));
            let (target, advice) = match self.links.follow(group, own).map_err(place)? {
                Object::External(file) => (file, "Open that file."),
                Object::Nothing => ("nothing".to_owned(), "Remove the link."),
                Object::Dataset(group, own) => {
                    group
                        .dataset(&own)
                        .map_err(unreadable)
                        .and_then(|dataset| self.add_dataset(&dataset, &name))
                        .map_err(place)?;
                    continue;
                }
                Object::Group(inner) if !above.contains(&inner.address()) => {
                    self.add_group(&inner, &format!("{name}/"), above)?;
                    continue;
                }
                Object::Group(_) | Object::Other => continue,
            };
            if self.options.fields.is_some() {
                return Err(Error::format(format!("{name:?} is a link to {target}, which is not followed. {advice}")));
            }
            self.warnings.push(format!("{name} is a link to {target}, and is left out. {advice}"));
        }
        above.pop();
        Ok(())
    }

    fn add_dataset(&mut self, dataset: &Dataset, name: &str) -> Result<()> {
        // A lone value, such as a version, is no field of the rows.
        let is_sample = self.options.unit == Some(Unit::Name)
            && (name.contains('/') || crate::wire::names::split_extension(name.as_bytes()).1 != b"");
        if dataset.ndim() == 0 && self.options.fields.is_none() && !is_sample {
            self.left_out.push(name.to_owned());
            return Ok(());
        }
        let reference = self.heaps.reference_bytes();
        let datatype = Datatype::parse(&dataset.raw_datatype().map_err(unreadable)?);
        let Datatype { size: element, leaves } = datatype.ok_or_else(|| Error::damaged("its type is not valid"))?;
        let mut shape: Vec<_> = dataset.shape().iter().map(|&len| len as usize).collect();
        shape.extend((shape.is_empty() && is_sample).then_some(1));
        let Some((&count, row_shape)) = shape.split_first() else {
            return Err(Error::format("it is one value, and has no rows. Leave it out of fields=."));
        };
        byte_len(element.max(1), &shape)?;
        let size = (count as u64, byte_len(element, row_shape)? as u64);
        let rows = Arc::new(self.rows(dataset, [&shape[..], &[element]].concat(), size.0 * size.1)?);
        let compressed = if let Rows::Chunked(chunks) = &*rows { chunks.compressed() } else { Default::default() };
        if compressed.bytes > 0 {
            self.access = "the chunks that hold a sample's row are unpacked whole into the block cache";
        }
        for Leaf { suffix, item, names, offset, axes } in leaves {
            let own = format!("{name}{suffix}");
            if !self.options.keeps(&own) {
                self.left_out.push(own);
                continue;
            }
            let unread = |what| {
                Error::format(format!("{own:?} holds {what}, a type that is not read. Leave it out with fields=."))
            };
            let item = item.map_err(unread)?;
            self.meanings.extend(names.map(|names| (own.clone(), names)));
            let mut tensor = Tensor::dense(&own, Element::Number(DType::U8), row_shape, offset)?;
            tensor.strides = dense_strides(element, row_shape, false);
            let bytes = match item {
                Item::Number(dtype, is_swapped) => {
                    (tensor.element, tensor.swapped) = (Element::Number(dtype), is_swapped);
                    None
                }
                Item::Opaque(size) | Item::Padded(size, _) => Some((size, 1)),
                Item::String | Item::Sequence(..) => Some((reference, 1)),
            };
            for (len, stride) in axes.into_iter().chain(bytes) {
                tensor.shape.push(len);
                tensor.strides.push(stride);
            }
            tensor.check_within(size.1)?;
            let field = self.field(item, &tensor);
            // What lies in a heap is taken to be much of the file.
            let row_bytes = if matches!(item, Item::Sequence(..)) { self.file.size() / size.0.max(1) } else { size.1 };
            let column =
                Column { file: self.file.clone(), heaps: self.heaps.clone(), rows: rows.clone(), size, item, tensor };
            let compressed = if offset == 0 { compressed } else { Default::default() };
            self.columns.push(Stored {
                field,
                rows: (dataset.ndim() > 0).then_some(size.0),
                row_bytes,
                compressed,
                series: Box::new(column),
            });
        }
        Ok(())
    }

    fn field(&mut self, item: Item, tensor: &Tensor) -> Field {
        let otherwise = match item {
            Item::Number(..) => return tensor.field(0),
            _ if tensor.shape.len() > 1 => return Field::new(&tensor.name, Kind::Object),
            Item::Sequence(DType::U8, _) => CellEncoding::Raw,
            Item::Sequence(dtype, _) => return Field::varying(&tensor.name, dtype, vec![None]),
            Item::Opaque(_) => CellEncoding::Bytes,
            Item::Padded(..) | Item::String => CellEncoding::Text,
        };
        self.hints.push((tensor.name.clone(), Hint::Guess(otherwise)));
        Field::new(&tensor.name, Kind::Bytes)
    }

    /// Where the `bytes` of `dataset` are. Its `shape` ends in the bytes of an element.
    fn rows(&self, dataset: &Dataset, shape: Vec<usize>, bytes: u64) -> Result<Rows> {
        let (header, element) =
            (self.parsed.get_or_parse_header(dataset.address()).map_err(unreadable)?, shape[shape.len() - 1]);
        let (mut layout, mut filters) = (None, Filters::default());
        for message in &header.messages {
            match message {
                HdfMessage::DataLayout(message) => layout = Some(&message.layout),
                HdfMessage::FilterPipeline(message) => filters = Filters::new(&message.filters, element)?,
                HdfMessage::ExternalFiles(_) => {
                    return Err(Error::format("its data lies in other files. Copy it in with h5repack."));
                }
                _ => {}
            }
        }
        let superblock = self.parsed.superblock();
        let is_written = |address: u64| address < u64::MAX >> (64 - 8 * u32::from(superblock.offset_size.clamp(1, 8)));
        let (chunk, entries) = match layout.ok_or_else(|| Error::damaged("it has no layout"))? {
            DataLayout::Compact { data } => return Region::passing(data.clone()).slice(0, bytes).map(Rows::Compact),
            &DataLayout::Contiguous { address, .. } if is_written(address) => {
                let offset = superblock.base_address.saturating_add(address);
                return self.file.for_scanning()?.check(offset, bytes).map(|()| Rows::Contiguous(offset));
            }
            DataLayout::Contiguous { .. } => {
                ([1].into_iter().chain(shape[1..].iter().map(|&len| len.max(1))).collect(), Vec::new())
            }
            DataLayout::Chunked { address, dims, chunk_indexing, .. } => {
                // Newer layouts list the bytes of an element as an axis.
                let dims = dims
                    .get(..dataset.ndim())
                    .filter(|dims| !dims.contains(&0))
                    .ok_or_else(|| Error::damaged("its chunks have no shape"))?;
                let index = (*address, dims, chunk_indexing.as_ref());
                let mut entries = if is_written(*address) {
                    chunks::entries((self.parsed, dataset), index, element)?
                } else {
                    Vec::new()
                };
                if !filters.is_empty()
                    && header::has_unfiltered_edges(self.parsed, dataset.address()).map_err(unreadable)?
                {
                    for entry in &mut entries {
                        let mut axes = entry.offsets.iter().zip(dims).zip(dataset.shape());
                        if axes.any(|((at, &len), &all)| at.saturating_add(len.into()) > all) {
                            entry.filter_mask = u32::MAX;
                        }
                    }
                }
                (dims.iter().map(|&len| len as usize).chain([element]).collect(), entries)
            }
        };
        let fill = dataset.fill_value().and_then(|fill| fill.value.clone()).filter(|fill| fill.len() == element);
        Chunks::new((shape, chunk), (entries, superblock.base_address), filters, fill.unwrap_or_default())
            .map(Rows::Chunked)
    }
}
