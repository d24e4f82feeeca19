//! Writing safetensors: a tensor for each field of one shape, and values with offsets for the rest.

use forebay_core::storage::local::File;
use std::io::{self, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::Path;

use forebay_core::DType;
use serde_json::{Map, json};

use super::DTYPES;
use crate::parts::manifest::{self, Manifest};
use crate::parts::sink::{Compression, Flags, Row, Sink, Strip};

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

/// Where cells go. Only the first field's can be written in their place, since no other knows where it will start.
struct Cells {
    strip: Strip,
    start: u64,
    spill: Option<File>,
}

struct Column {
    /// The rows, or the offsets of the cells.
    strip: Strip,
    row_bytes: usize,
    cells: Option<Cells>,
    flags: Flags,
}

struct Writer {
    file: File,
    /// Where the header ends.
    data: u64,
    /// Those whose size is known from the start, in the order in which they lie.
    tensors: Vec<Tensor>,
    columns: Vec<Column>,
}

pub fn create(path: &Path, _: Compression, manifest: &Manifest) -> io::Result<Box<dyn Sink>> {
    let (file, rows, strips) = (File::create(path)?, manifest.samples, 2 * manifest.fields.len());
    let tensor = |entry: &manifest::Entry| match entry.stored_layout() {
        Some((dtype, shape)) => Tensor(
            entry.stored.clone(),
            dtype,
            [rows].into_iter().chain(shape.iter().map(|&axis| axis as u64)).collect(),
        ),
        None => Tensor(entry.offsets_name(), DType::I64, vec![rows + 1]),
    };
    let mut tensors: Vec<_> = manifest.fields.iter().map(tensor).zip(0..).collect();
    // The format allows no gaps, so the widest types come first to keep all aligned.
    tensors.sort_by_key(|(tensor, _)| std::cmp::Reverse(tensor.1.size()));
    // Room for three tensors a field, whatever their numbers turn out to be.
    let room = |entry: &manifest::Entry| 3 * (json!(entry.stored).to_string().len() + 160) + 32 * entry.shape.len();
    let data =
        (128 + json!(manifest.to_json()).to_string().len() + manifest.fields.iter().map(room).sum::<usize>()) as u64;
    let (data, mut starts) = (data.next_multiple_of(64), vec![0; tensors.len()]);
    let end = tensors.iter().fold(data, |start, (tensor, field)| {
        starts[*field] = start;
        start + tensor.bytes()
    });
    let (mut columns, mut in_place) = (Vec::new(), Some(end));
    for (entry, start) in manifest.fields.iter().zip(starts) {
        let mut column = Column {
            strip: Strip::new(start, strips),
            row_bytes: entry.row_bytes(),
            cells: None,
            flags: Flags::default(),
        };
        if entry.stored_layout().is_none() {
            let (start, spill) = match in_place.take() {
                Some(start) => (start, None),
                None => (0, Some(tempfile::tempfile_in(path.parent().unwrap_or(path))?)),
            };
            column.cells = Some(Cells { strip: Strip::new(start, strips), start, spill });
            column.strip.write(&file, &[0; 8])?;
        }
        columns.push(column);
    }
    Ok(Box::new(Writer { file, data, tensors: tensors.into_iter().map(|(tensor, _)| tensor).collect(), columns }))
}

impl Sink for Writer {
    fn append(&mut self, rows: Vec<Row>) -> io::Result<()> {
        for (column, cell) in rows.iter().flat_map(|row| row.iter().enumerate()) {
            let Column { strip, row_bytes, cells, flags } = &mut self.columns[column];
            flags.push(cell.is_none());
            let Some(cells) = cells else {
                strip.write_cell(&self.file, cell.as_deref(), *row_bytes)?;
                continue;
            };
            cells.strip.write_cell(cells.spill.as_ref().unwrap_or(&self.file), cell.as_deref(), 0)?;
            strip.write(&self.file, &(cells.strip.end() - cells.start).to_le_bytes())?;
        }
        Ok(())
    }

    fn finish(self: Box<Self>, manifest: &Manifest) -> io::Result<()> {
        let Self { mut file, data, mut tensors, columns } = *self;
        let (mut end, mut flagged) = (data + tensors.iter().map(Tensor::bytes).sum::<u64>(), Vec::new());
        for (entry, Column { mut strip, cells, flags, .. }) in manifest.fields.iter().zip(columns) {
            strip.flush(&file)?;
            flagged.extend(entry.missing.then_some((entry, flags)));
            let Some(Cells { mut strip, start, spill }) = cells else { continue };
            strip.flush(spill.as_ref().unwrap_or(&file))?;
            if let Some(mut spill) = spill {
                file.seek(SeekFrom::Start(end))?;
                io::copy(&mut spill, &mut file)?;
            }
            tensors.push(Tensor(entry.stored.clone(), DType::U8, vec![strip.end() - start]));
            end += strip.end() - start;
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
