//! Writing safetensors: a tensor for each field of one shape, and values with offsets for the rest.

use forebay_core::storage::local::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use forebay_core::DType;
use serde_json::{Map, json};

use super::DTYPES;
use crate::parts::manifest::{self, Entry, Manifest};
use crate::parts::sink::{Compression, Extent, Flags, Row, Sink};

pub fn holds(dtype: DType) -> bool {
    DTYPES.iter().any(|(_, known)| *known == dtype)
}

/// A tensor's name, type and shape.
struct Tensor(String, DType, Vec<u64>);

impl Tensor {
    fn bytes(&self) -> u64 {
        self.1.size() as u64 * self.2.iter().product::<u64>()
    }
}

/// The tensor of a field's `rows`, or of the offsets of its cells.
fn tensor(entry: &Entry, rows: u64) -> Tensor {
    match entry.stored_layout() {
        Some((dtype, shape)) => Tensor(
            entry.stored.clone(),
            dtype,
            [rows].into_iter().chain(shape.iter().map(|&axis| axis as u64)).collect(),
        ),
        None => Tensor(entry.offsets_name(), DType::I64, vec![rows + 1]),
    }
}

struct Column {
    /// The rows, or the offsets of the cells.
    rows: Extent,
    row_bytes: usize,
    cells: Option<Extent>,
    flags: Flags,
}

struct Writer {
    file: File,
    /// Where the header ends.
    data: u64,
    /// The fields, as their rows lie in the file. Their cells come after all those.
    order: Vec<usize>,
    columns: Vec<Column>,
}

pub fn create(path: &Path, _: Compression, manifest: &Manifest) -> io::Result<Box<dyn Sink>> {
    let (file, fields, strips) = (File::create(path)?, &manifest.fields, 2 * manifest.fields.len());
    let rows = Some(manifest.samples).filter(|&rows| rows != Manifest::UNCOUNTED);
    // The format allows no gaps, so the widest types come first to keep all aligned.
    let mut order: Vec<_> = (0..fields.len()).collect();
    order.sort_by_key(|&field| std::cmp::Reverse(tensor(&fields[field], 0).1.size()));
    // Without a count only the first can be written in place, so that is the largest, if it keeps the others aligned.
    let largest = (0..fields.len()).max_by_key(|&at| fields[order[at]].row_bytes());
    if let Some(at) = largest.filter(|&at| rows.is_none() && fields[order[at]].row_bytes().is_multiple_of(8)) {
        order[..=at].rotate_right(1);
    }
    // Room for three tensors a field, whatever their numbers turn out to be.
    let room = |entry: &Entry| 3 * (json!(entry.stored).to_string().len() + 160) + 32 * entry.shape.len();
    let data = 128 + json!(manifest.to_json()).to_string().len() + fields.iter().map(room).sum::<usize>();
    let (data, mut starts) = ((data as u64).next_multiple_of(64), vec![None; fields.len()]);
    let mut end = order.iter().try_fold(data, |start, &field| {
        starts[field] = Some(start);
        Some(start + tensor(&fields[field], rows?).bytes())
    });
    let mut columns = Vec::new();
    for (entry, start) in fields.iter().zip(starts) {
        let mut rows = Extent::new(start, path, strips)?;
        let cells = entry.stored_layout().is_none().then(|| Extent::new(end.take(), path, strips)).transpose()?;
        rows.write(&file, None, if cells.is_some() { 8 } else { 0 })?;
        columns.push(Column { rows, row_bytes: entry.row_bytes(), cells, flags: Flags::default() });
    }
    Ok(Box::new(Writer { file, data, order, columns }))
}

impl Sink for Writer {
    fn append(&mut self, rows: Vec<Row>) -> io::Result<()> {
        for (column, cell) in rows.iter().flat_map(|row| row.iter().enumerate()) {
            let Column { rows, row_bytes, cells, flags } = &mut self.columns[column];
            flags.push(cell.is_none());
            let Some(cells) = cells else {
                rows.write(&self.file, cell.as_deref(), *row_bytes)?;
                continue;
            };
            cells.write(&self.file, cell.as_deref(), 0)?;
            rows.write(&self.file, Some(&cells.size().to_le_bytes()), 0)?;
        }
        Ok(())
    }

    fn finish(self: Box<Self>, manifest: &Manifest) -> io::Result<()> {
        let Self { file, data, order, columns } = *self;
        let (mut rows, others): (Vec<_>, Vec<_>) =
            columns.into_iter().map(|column| (Some(column.rows), (column.cells, column.flags))).unzip();
        let (mut end, mut tensors, mut flagged) = (data, Vec::new(), Vec::new());
        for (field, rows) in order.into_iter().filter_map(|field| Some((field, rows[field].take()?))) {
            end = rows.finish(&file, end)?.end;
            tensors.push(tensor(&manifest.fields[field], manifest.samples));
        }
        for (entry, (cells, flags)) in manifest.fields.iter().zip(others) {
            flagged.extend(entry.missing.then_some((entry, flags)));
            let Some(cells) = cells else { continue };
            tensors.push(Tensor(entry.stored.clone(), DType::U8, vec![cells.size()]));
            end = cells.finish(&file, end)?.end;
        }
        for (entry, flags) in flagged {
            file.write_all_at(&flags.into_bytes(), end)?;
            tensors.push(Tensor(entry.flags_name(), DType::Bool, vec![manifest.samples]));
            end += manifest.samples;
        }

        let mut header = Map::from_iter([("__metadata__".to_owned(), json!({ manifest::NAME: manifest.to_json() }))]);
        tensors.iter().fold(0, |start, tensor @ Tensor(name, dtype, shape)| {
            let dtype = DTYPES.iter().find(|(_, known)| known == dtype).map(|(name, _)| name);
            header.insert(
                name.clone(),
                json!({"dtype": dtype, "shape": shape, "data_offsets": [start, start + tensor.bytes()]}),
            );
            start + tensor.bytes()
        });
        let mut header = [&(data - 8).to_le_bytes()[..], json!(header).to_string().as_bytes()].concat();
        if header.len() as u64 > data {
            return Err(io::Error::other("the header outgrew its room"));
        }
        header.resize(data as usize, b' ');
        file.write_all_at(&header, 0)
    }
}
