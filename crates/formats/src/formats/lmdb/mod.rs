//! LMDB: an entry is a sample, unless keys such as `image-000000001` and `label-000000001` group several.

mod keys;
mod pages;
mod values;
mod write;

use crate::parts::spec::{FormatSpec, Reader, Writer};
use crate::wire::u64s;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use forebay_core::storage::{Ahead, Location, Names, Region, StoredFile, Wanted};
use forebay_core::{
    Blob, Block, Context, DType, Error, Field, Fingerprint, Kind, Output, Result, Schema, Source, Value, listed,
};
use pages::{Environment, Node};
use serde::{Deserialize, Serialize};
use values::Values;

use crate::parts::cells::Hint;
use crate::parts::index_cache::{self, IndexCache};
use crate::parts::manifest::{self, CellEncoding, Manifest};
use crate::parts::opened::{Opened, Part};
use crate::parts::options::Planes;
use crate::parts::options::ReadOptions;

pub const SPEC: FormatSpec = FormatSpec {
    writer: Some(Writer {
        stored_size: |len| 32 + if len > 2000 { (len + 16).next_multiple_of(4096) } else { len },
        is_folder: true,
        ..Writer::new(write::create)
    }),
    ..FormatSpec::new(
        ("lmdb", &["lmdb", "mdb"]),
        |head, _| pages::recognises(head),
        Reader::Records(|shards, options| shards.each(|path| open(path, options))),
    )
};

const COUNT_KEY: &[u8] = keys::COUNTS[0];
/// The length of a cell that is not there.
const ABSENT: u64 = u64::MAX;

/// What the keys say. Beside it goes a table with the offset and the length of each sample's cells.
#[derive(Serialize, Deserialize)]
struct Index {
    /// The names that keys begin with, if they group entries. Otherwise the cells are a key and its value.
    groups: Option<Vec<String>>,
    manifest: Option<Manifest>,
    /// The keys that belong to no sample.
    notes: Vec<String>,
    /// Whether the keys would be in another order if their numbers counted by value.
    has_other_order: bool,
}

fn entries(file: &Region, root: Option<&str>) -> Result<(Names, Vec<Node>)> {
    let environment = Environment::new(file)?;
    let list = |record| {
        let (mut keys, mut nodes) = (Names::default(), Vec::new());
        let add = |key: &[u8], node| {
            keys.push(&[key]);
            nodes.push(node);
        };
        environment.walk(record, add).map(|()| (keys, nodes))
    };
    let (keys, nodes) = list(environment.main)?;
    let name = |key: &[u8]| String::from_utf8_lossy(key).trim_end_matches('\0').to_owned();
    let inner: Vec<_> =
        keys.iter().zip(&nodes).filter(|(_, node)| node.is_database).map(|(key, node)| (name(key), node)).collect();
    match (root, &inner[..]) {
        (None, []) => Ok((keys, nodes)),
        (None, [(_, node)]) if nodes.len() == 1 => list(node.value.0),
        (Some(_), []) => {
            Err(Error::usage("root= names a database inside an LMDB, and this one has none. Leave it out."))
        }
        _ => match inner.iter().find(|(name, _)| Some(&**name) == root) {
            Some((_, node)) => list(node.value.0),
            None => {
                let names = listed(inner.iter().map(|(name, _)| format!("root={name:?}")), 10);
                Err(Error::format(format!("it holds named databases. Choose one: {names}.")))
            }
        },
    }
}

fn index(file: &Region, root: Option<&str>) -> Result<Vec<Vec<u8>>> {
    let (keys, nodes) = entries(file, root)?;
    let value_of =
        |key: &[u8]| keys.iter().position(|own| own == key).map(|at| file.get(nodes[at].value.0, nodes[at].value.1));
    let manifest = value_of(manifest::NAME.as_bytes()).map(|note| Manifest::parse(&note?)).transpose()?;
    let mut stated = None;
    for key in keys::COUNTS {
        let count = value_of(key).transpose()?.and_then(|count| keys::count(&count));
        stated = stated.or(count.map(|count| (key, count)));
    }
    let (entries, notes) = keys::sort(&keys.iter().collect::<Vec<_>>(), stated, manifest.is_some());
    let notes = notes.into_iter().map(|entry| String::from_utf8_lossy(keys.get(entry)).into_owned()).collect();
    let pairs = match entries {
        keys::Entries::Numbered(pairs) => pairs,
        keys::Entries::Each(order) => {
            let has_other_order =
                !order.is_sorted_by(|&a, &b| crate::wire::names::natural(keys.get(a), keys.get(b)).is_le());
            let table = order
                .iter()
                .map(|&entry| nodes[entry])
                .flat_map(|Node { key, value, .. }| [key.0, key.1, value.0, value.1]);
            return Ok(vec![
                index_cache::to_json(&Index { groups: None, manifest: None, notes, has_other_order }),
                u64s::pack(table),
            ]);
        }
    };
    let stated = stated.map(|(_, count)| count);
    let mut places: BTreeMap<_, _> = pairs.iter().map(|(_, name, _)| (*name, 0)).collect();
    places.extend(manifest.iter().flat_map(|manifest| &manifest.fields).map(|entry| (&*entry.stored, 0)));
    places.values_mut().zip(0..).for_each(|(place, number)| *place = number);
    let first = u64::from(pairs.iter().all(|(.., number)| *number > 0));
    let count = pairs.iter().map(|(.., number)| (number - first).saturating_add(1)).chain(stated).max().unwrap_or(0);
    let may_be_empty = manifest.as_ref().is_some_and(|manifest| manifest.fields.iter().all(|entry| entry.missing));
    if count > 2 * pairs.len() as u64 + 1024 && !may_be_empty {
        return Err(Error::damaged(format_args!(
            "the keys count to {count}, but there are only {} entries",
            pairs.len()
        )));
    }
    forebay_core::limits::BUFFER_BYTES.check(count.saturating_mul(places.len() as u64 * 32))?;
    let mut table = vec![[0, ABSENT]; count as usize * places.len()];
    for &(entry, name, number) in &pairs {
        let cell = &mut table[(number - first) as usize * places.len() + places[name]];
        if std::mem::replace(cell, nodes[entry].value.into())[1] != ABSENT {
            return Err(Error::format(format!("two keys are both {name:?} of sample {number}. Remove one.")));
        }
    }
    let groups = Some(places.keys().map(|&name| name.to_owned()).collect());
    Ok(vec![
        index_cache::to_json(&Index { groups, manifest: manifest.clone(), notes, has_other_order: false }),
        u64s::pack(table.into_iter().flatten()),
    ])
}

struct Entries {
    file: StoredFile,
    table: Region,
    /// For each of a sample's cells, whether it may be absent.
    optional: Vec<bool>,
    /// What each value holds, if that is several fields.
    values: Option<Values>,
    schema: Schema,
}

fn open(path: &Location, options: &ReadOptions) -> Result<Part> {
    let (file, root) = (StoredFile::open(path, options.mode)?, options.root.as_deref());
    let sections = IndexCache::of(("lmdb", root), [&file])?.get_or_build(|| index(&file.for_scanning()?, root))?;
    let Ok([index, table]) = <[Region; 2]>::try_from(sections) else { return Err(index_cache::unsound()) };
    let Index { groups, manifest, notes, has_other_order } = index_cache::from_json(&index)?;
    let names = groups.clone().unwrap_or_else(|| vec!["key".to_owned(), "value".to_owned()]);
    let is_optional = |name: &String| {
        manifest.iter().flat_map(|note| &note.fields).any(|entry| entry.stored == *name && entry.missing)
    };
    let schema = Schema::new(names.iter().map(|name| Field::new(name, Kind::Bytes)).collect())?;
    let mut entries = Entries { file, table, optional: names.iter().map(is_optional).collect(), values: None, schema };

    let mut warnings = Vec::new();
    if !notes.is_empty() {
        let notes = listed(notes.iter().map(|key| format!("{key:?}")), 10);
        warnings.push(format!("The keys {notes} of {} belong to no sample, and are left out.", path.display()));
    }
    let mut hints = vec![("key".to_owned(), Hint::Known(CellEncoding::Bytes))];
    let wants_cells = options.fields.iter().flatten().any(|(_, stored)| names.contains(stored))
        || (!options.dtype.is_for_all() && options.setting(&options.dtype, "value").is_some())
        || (!options.shape.is_for_all() && options.setting(&options.shape, "value").is_some());
    if let Some(groups) = groups {
        hints = groups.into_iter().map(|name| (name, Hint::Guess(CellEncoding::Text))).collect();
        hints.retain(|(name, _)| name != "image");
    } else if !wants_cells {
        let (bytes, count) = (entries.file.region()?, entries.count());
        let places = (0..count.min(8)).map(|i| entries.cell(i * count / count.min(8), 1));
        let examples = places.map(|[offset, len]| bytes.slice(offset, len)).collect::<Result<Vec<_>>>()?;
        let is_caffes = |[offset, len]: [u64; 2]| bytes.get(offset, len).map(|key| keys::is_caffes(&key));
        let known = (count > 0 && is_caffes(entries.cell(0, 0))? && is_caffes(entries.cell(count - 1, 0))?)
            .then_some(Planes::Bgr);
        let planes = options.planes.or(known);
        if let Some((values, fields)) = Values::of(&examples, planes == Some(Planes::Bgr))? {
            let has_three = fields[0].dtype == Some(DType::U8) && fields[0].shape.get(2) == Some(&Some(3));
            if matches!(values, Values::Datum { .. }) && has_three && planes.is_none() {
                warnings.push(format!("Nothing in {} says whether its three planes are RGB or BGR, so they stay in their stored order. Say which with planes=\"rgb\" or planes=\"bgr\".", path.display()));
            }
            (entries.values, entries.schema) = (Some(values), Schema::new(fields)?);
        }
    }
    if options.planes.is_some() && !matches!(entries.values, Some(Values::Datum { .. })) {
        return Err(Error::usage("planes= is for Caffe's Datum values, and these are none. Leave it out."));
    }
    let opened =
        Opened { warnings, has_other_order, ..Opened::new(Arc::new(entries), "one read for each entry of a sample") };
    Ok(Part { opened, hints, manifest })
}

impl Entries {
    /// The offset and the length of one cell of sample `index`.
    #[inline]
    fn cell(&self, index: u64, cell: usize) -> [u64; 2] {
        u64s::at(&self.table, 2 * (index as usize * self.optional.len() + cell))
    }

    /// A sample's largest cell.
    #[inline]
    fn largest(&self, index: u64) -> [u64; 2] {
        let cells = (0..self.optional.len()).map(|cell| self.cell(index, cell));
        cells.filter(|[_, len]| *len != ABSENT).max_by_key(|[_, len]| *len).unwrap_or_default()
    }

    #[inline]
    fn deliver(&self, index: u64, file: &Region, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        if let Some(values) = &self.values {
            let [offset, len] = self.cell(index, 1);
            return values.deliver((&file.get(offset, len)?, file), &self.schema, out, cx);
        }
        for (field, &is_optional) in self.optional.iter().enumerate() {
            match self.cell(index, field) {
                _ if !out.wants(field) => {}
                [_, ABSENT] if is_optional => out.put(field, Value::Missing, cx)?,
                [_, ABSENT] => {
                    let advice = "Add it, or leave the field out with fields=.";
                    return Err(Error::format(format!(
                        "its entry for {:?} is missing. {advice}",
                        self.schema[field].name
                    )));
                }
                [offset, len] => out.blob(field, Blob::Stored(file, offset, len), cx)?,
            }
        }
        Ok(())
    }
}

impl Source for Entries {
    fn count(&self) -> u64 {
        self.table.size() / (16 * self.optional.len().max(1) as u64)
    }

    fn schema(&self) -> Result<&Schema> {
        Ok(&self.schema)
    }

    fn read(&self, index: u64, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        self.file
            .with(cx, |file, cx| self.deliver(index, file, out, cx))
            .map_err(|error| error.at(format_args!("record {index}")))
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) -> Result<()> {
        self.file.fingerprint(fingerprint);
        fingerprint.step(self.values);
        Ok(())
    }

    fn byte_ranges<'a>(&'a self, index: u64, wanted: Wanted, ahead: &mut Ahead<'a>) {
        for cell in 0..self.optional.len() {
            let is_read = if self.values.is_some() { wanted.has_any(self.schema.len()) } else { wanted.has(cell) };
            let [offset, len] = self.cell(index, cell);
            if is_read && len != ABSENT {
                ahead.file(&self.file, offset, len);
            }
        }
    }

    fn origin(&self, _index: u64) -> Option<PathBuf> {
        Some(self.file.path().to_path_buf())
    }

    fn block(&self, index: u64) -> Result<Block> {
        Ok(Block::at(self.largest(index)[0]))
    }
}
