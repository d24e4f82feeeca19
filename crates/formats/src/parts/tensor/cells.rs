//! Values of varying length, in formats that hold only arrays.

use std::sync::Arc;

use forebay_core::storage::{Ahead, Region, StoredFile};
use forebay_core::{Blob, CompressedSize, Context, DType, Error, Field, Kind, Output, Result};

use super::{Element, Tensor};
use crate::parts::manifest::{self, Manifest};
use crate::parts::table::{Series, Stored};

/// Cells of bytes that lie end to end in one tensor. Another says where each starts, and where the last ends.
struct Cells {
    file: Arc<StoredFile>,
    values: Tensor,
    offsets: u64,
}

impl Cells {
    /// The offset and the length of a cell.
    #[inline]
    fn place(&self, row: u64, file: &Region) -> Result<(u64, u64)> {
        let mut bounds = [[0; 8]; 2];
        file.read_at(self.offsets + row * 8, bounds.as_flattened_mut())?;
        let [start, end] = bounds.map(u64::from_le_bytes);
        if start > end || end > self.values.shape[0] as u64 {
            return Err(Error::damaged("the offsets lie outside the values"));
        }
        Ok((self.values.offset + start, end - start))
    }
}

impl Series for Cells {
    fn deliver(&self, row: u64, field: usize, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        self.file.with(cx, |file, cx| {
            let (offset, len) = self.place(row, file)?;
            out.blob(field, Blob::Stored(file, offset, len), cx)
        })
    }

    fn byte_ranges<'a>(&'a self, row: u64, ahead: &mut Ahead<'a>) {
        // The offsets are a small part of the file, and soon all in memory.
        if ahead.may_read()
            && let Ok((offset, len)) = self.file.region().and_then(|file| self.place(row, &file))
        {
            ahead.file(&self.file, offset, len);
        }
    }
}

/// Takes out of `tensors` the pairs in which Forebay wrote cells.
pub fn take_cells(tensors: &mut Vec<Tensor>, manifest: &Manifest, file: &Arc<StoredFile>) -> Result<Vec<Stored>> {
    let mut take = |name: &str, dtype| {
        let fits = |tensor: &Tensor| {
            tensor.name == name && tensor.element == Element::Number(dtype) && tensor.shape.len() == 1
        };
        let found = tensors.iter().position(fits).map(|place| tensors.remove(place));
        found.ok_or_else(|| Error::damaged(format_args!("the tensor {name:?} is missing")))
    };
    let column = |entry: &manifest::Entry| {
        let (values, offsets) = (take(&entry.stored, DType::U8)?, take(&entry.offsets_name(), DType::I64)?);
        let rows = (offsets.shape[0] as u64).saturating_sub(1);
        Ok(Stored {
            field: Field::new(&entry.stored, Kind::Bytes),
            rows: Some(rows),
            row_bytes: values.shape[0] as u64 / rows.max(1),
            compressed: CompressedSize::default(),
            series: Box::new(Cells { file: file.clone(), values, offsets: offsets.offset }),
        })
    };
    manifest.fields.iter().filter(|entry| entry.stored_layout().is_none()).map(column).collect()
}
