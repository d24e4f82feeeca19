//! Tensor files whose samples are the rows along the first axis.

use forebay_core::Error;
use std::ops::Range;
use std::sync::Arc;

use forebay_core::storage::{Ahead, Blocks, Location, Region, StoredFile};
use forebay_core::{
    Array, Block, CompressedSize, Context, Fingerprint, Output, Result, byte_len, checksum, digest, limits,
};

use super::{Element, Parse, Place, Tensor, TensorFormat, lists, parse, select};
use crate::parts::opened::{Opened, Part};
use crate::parts::options::ReadOptions;
use crate::parts::options::Unit;
use crate::parts::table::{self, Series, Stored};

struct Rows {
    tensor: Tensor,
    file: Option<Arc<StoredFile>>,
    /// Shared by a file's tensors, several of which may lie in one packed member.
    members: Arc<Blocks<Region>>,
}

impl Tensor {
    /// Its rows, which lie in `file` unless they are in memory.
    pub fn into_column(self, file: Option<Arc<StoredFile>>, members: Arc<Blocks<Region>>) -> Stored {
        let skipped = usize::from(!self.shape.is_empty());
        let row_bytes = byte_len(self.element.size(), &self.shape[skipped..]).unwrap_or(0) as u64;
        if let (Place::Listed(cells), Some(file)) = (&self.place, &file) {
            return cells.clone().into_column(file.clone(), row_bytes);
        }
        let packed = if let Place::Packed(member) = &self.place { member.size } else { 0 };
        Stored {
            field: self.field(skipped),
            rows: self.shape.first().map(|&rows| rows as u64),
            row_bytes,
            compressed: CompressedSize { bytes: packed, widest: packed },
            series: Box::new(Rows { tensor: self, file, members }),
        }
    }
}

impl Rows {
    /// One of [`Context::versions`], for a row in the caller's memory.
    fn version(&self, row: u64, region: &Region) -> Result<u64> {
        let offset = self.tensor.offset.wrapping_add_signed(row as i64 * self.tensor.strides[0]);
        Ok(digest((std::ptr::from_ref(self), row, checksum(&self.tensor.gathered((region, offset), 1)?))))
    }

    #[inline]
    fn with_place<T>(&self, cx: &mut Context, work: impl FnOnce(&Region, &mut Context) -> Result<T>) -> Result<T> {
        match (&self.tensor.place, &self.file) {
            (Place::Memory(region), _) => work(region, cx),
            (Place::File, Some(file)) => file.with(cx, work),
            (Place::Packed(member), Some(file)) => file.with(cx, |file, cx| {
                work(&*self.members.get(member.header, cx, |_| Ok((member.unpacked(file)?, member.size)))?, cx)
            }),
            (Place::Listed(_), _) | (_, None) => unreachable!("only arrays in memory have no file, and lists no rows"),
        }
    }
}

impl Series for Rows {
    fn deliver(&self, row: u64, field: usize, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        if let (Some(versions), None, Place::Memory(region)) = (&mut cx.versions, &self.file, &self.tensor.place) {
            versions.push(self.version(row, region)?);
        }
        self.with_place(cx, |region, cx| {
            self.tensor.deliver((region, self.tensor.shape.first().map(|_| row)), field, out, cx)
        })
    }

    fn deliver_run(&self, rows: Range<u64>, out: &mut dyn Output, cx: &mut Context) -> Result<u64> {
        let (&Element::Number(dtype), true) =
            (&self.tensor.element, self.tensor.shape.len() == 1 && self.tensor.is_plain(0))
        else {
            return Ok(0);
        };
        let (offset, len) = (self.tensor.offset + rows.start * dtype.size() as u64, rows.end - rows.start);
        self.with_place(cx, |region, cx| out.stored(0, (dtype, &[len as usize]), (region, offset), cx)).map(|()| len)
    }

    fn byte_ranges<'a>(&'a self, row: u64, ahead: &mut Ahead<'a>) {
        let stride = self.tensor.strides[0];
        let (offset, len) =
            (self.tensor.offset.wrapping_add_signed((row as i64).wrapping_mul(stride)), stride.unsigned_abs());
        match (&self.tensor.place, &self.file) {
            (Place::Memory(region), _) => ahead.region(region, offset, len),
            (Place::File, Some(file)) => ahead.file(file, offset, len),
            _ => {}
        }
    }

    fn block(&self, _row: u64) -> Result<Option<Block>> {
        let Place::Packed(member) = &self.tensor.place else { return Ok(None) };
        Ok(Some(Block { id: 0, run: u64::MAX, bytes: member.size }))
    }

    fn whole(&self, cx: &mut Context) -> Result<Option<Array>> {
        let tensor = &self.tensor;
        let (&Element::Number(dtype), Place::File | Place::Memory(_)) = (&tensor.element, &tensor.place) else {
            return Ok(None);
        };
        if !tensor.is_plain(0) || tensor.shape.contains(&0) {
            return Ok(None);
        }
        self.with_place(cx, |region, _| {
            let bytes = region.slice(tensor.offset, byte_len(dtype.size(), &tensor.shape)? as u64)?;
            bytes.lend().map(|bytes| Array::new(dtype, &tensor.shape, bytes)).transpose()
        })
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) -> Result<()> {
        let Tensor { element, swapped, shape, strides, place: Place::Memory(region), offset, .. } = &self.tensor else {
            return Ok(());
        };
        fingerprint.step((format!("{element:?}"), shape));
        fingerprint.content((swapped, strides, offset, region.resident()));
        let Some(versions) = &mut fingerprint.versions else { return Ok(()) };
        limits::make_room(versions, versions.len() + shape[0])?;
        (0..shape[0] as u64).try_for_each(|row| self.version(row, region).map(|version| versions.push(version)))
    }
}

/// Opens the rows of one file.
pub fn open_rows(path: &Location, format: TensorFormat, options: &ReadOptions) -> Result<Part> {
    let file = Arc::new(StoredFile::open(path, options.mode)?);
    let mut layout = parse(&file.region()?, format, &Parse { options, rows: true, known: None })?;
    let manifest = layout.manifest.take().filter(|_| options.root.is_none());
    let mut tensors = match layout.lists.is_empty() || options.unit == Some(Unit::Name) {
        true => layout.tensors,
        false => lists::transpose(&layout.tensors, &layout.lists, options)?,
    };
    tensors.retain(|tensor| {
        !tensor.is_note || options.fields.is_some() || (options.unit == Some(Unit::Name) && tensor.name.contains('/'))
    });
    let left_out = if manifest.is_some() { Vec::new() } else { select(&mut tensors, options)? };
    if tensors.is_empty() {
        return Err(table::nothing_left(&left_out, options));
    }
    let access = match tensors.iter().any(|tensor| matches!(tensor.place, Place::Packed(_))) {
        true => "a deflated array is inflated whole when first read, and kept in the block cache",
        false if tensors.iter().any(|tensor| !tensor.shape.is_empty() && !tensor.swapped && !tensor.is_plain(1)) => {
            "a row's elements are scattered over the file; unless it is mapped, each may cost a read"
        }
        false => "one read for each field of a sample",
    };
    let mut columns = match &manifest {
        Some(manifest) => super::cells::take_cells(&mut tensors, manifest, &file)?,
        None => Vec::new(),
    };
    let members = Arc::<Blocks<Region>>::default();
    columns.extend(tensors.into_iter().map(|tensor| tensor.into_column(Some(file.clone()), members.clone())));
    if let Some(manifest) = &manifest {
        table::join_flags(&mut columns, manifest)?;
    }
    let hints = super::as_bytes(columns.iter().map(|column| &column.field));
    if manifest.is_some() {
        return Ok(Part { opened: table::open(Some(file), columns, access)?, hints, manifest });
    }
    let is_uneven =
        columns.iter().any(|column| column.rows.is_none() || column.rows != columns[0].rows) && options.unit.is_none();
    let part = |opened| Part { opened: Opened { left_out, ..opened }, hints, manifest };
    let advise = |error: Error| {
        if is_uneven { error.advise("Or pass rows=False to read the file as one sample.") } else { error }
    };
    table::open_arrays((file, columns), access, part, options).map_err(advise)
}
