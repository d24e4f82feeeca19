//! Tensor files whose samples are the rows along the first axis.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use forebay_core::storage::{BlockCache, Region, StoredFile};
use forebay_core::{Array, Buffer, Context, Error, Output, Result, Schema, Source, listed, parallel, show_shape};

use super::{Element, Place, Tensor, align, parse, select};
use crate::column::{Column, WithColumns};
use crate::zip_index::Member;
use crate::{Format, Labels, Opened, Options, labels};

/// One file's rows.
pub(super) struct Shard {
    file: Option<StoredFile>,
    tensors: Vec<Tensor>,
    /// The deflated members that its tensors are in, each with its offset in the one block that they are inflated to.
    deflated: Vec<(Member, u64)>,
    block_bytes: u64,
}

impl Shard {
    pub fn new(file: Option<StoredFile>, mut tensors: Vec<Tensor>) -> Self {
        let (mut deflated, mut block_bytes) = (Vec::<(Member, u64)>::new(), 0);
        for tensor in &mut tensors {
            let Place::Deflated(member) = tensor.place else { continue };
            if deflated.last().is_none_or(|(last, _)| *last != member) {
                deflated.push((member, block_bytes));
                block_bytes += member.size.next_multiple_of(64);
            }
            tensor.offset += deflated[deflated.len() - 1].1;
        }
        Self { file, tensors, deflated, block_bytes }
    }

    #[inline]
    fn with_place<T>(
        &self,
        tensor: &Tensor,
        cx: &mut Context,
        work: impl FnOnce(&Region, &mut Context) -> Result<T>,
    ) -> Result<T> {
        let region = match (&tensor.place, &self.file) {
            (Place::Memory(region), _) => return work(region, cx),
            (Place::File, Some(file)) => file.region(cx)?,
            (Place::Deflated(_), Some(file)) => file.block((0, self.block_bytes), cx, |file| self.inflate(file))?,
            (_, None) => unreachable!("only arrays in memory have no file"),
        };
        work(&region, cx)
    }

    fn inflate(&self, file: &Region) -> Result<Region> {
        let mut block = Buffer::zeroed(self.block_bytes as usize)?;
        for (member, start) in &self.deflated {
            member.inflate(file, &mut block[*start as usize..][..member.size as usize])?;
        }
        Ok(Region::passing(block))
    }

    /// The number of rows, on which all tensors must agree.
    fn rows(&self) -> Result<u64> {
        let mut by_length = BTreeMap::<Option<usize>, Vec<&Tensor>>::new();
        self.tensors.iter().for_each(|tensor| by_length.entry(tensor.shape.first().copied()).or_default().push(tensor));
        if let [&Some(rows)] = by_length.keys().collect::<Vec<_>>()[..] {
            return Ok(rows as u64);
        }
        let shapes = listed(self.tensors.iter().map(|t| format!("{} {}", t.name, show_shape(&t.shape))), 20);
        let with_rows = by_length.iter().filter(|(rows, _)| rows.is_some());
        let bytes = |tensor: &&Tensor| tensor.shape.iter().product::<usize>() as u128 * tensor.element.size() as u128;
        let Some((_, most)) = with_rows.max_by_key(|(_, tensors)| tensors.iter().map(bytes).sum::<u128>()) else {
            return Err(Error::format(format!(
                "no array has a first axis to take rows from: {shapes}. Pass rows=False to read the file as one sample."
            )));
        };
        let fields = listed(most.iter().map(|tensor| format!("{:?}", tensor.name)), 20);
        Err(Error::shape(match self.file {
            Some(_) => format!(
                "the arrays differ in length: {shapes}. Keep some that agree, as with fields=[{fields}], \
                 or pass rows=False to read the file as one sample."
            ),
            None => format!("the arrays differ in length: {shapes}. Pass only those that agree, such as {fields}."),
        }))
    }
}

/// Rows, shard after shard.
pub(super) struct Rows {
    shards: Vec<Shard>,
    /// The index of each shard's first row, and then the count of all.
    starts: Vec<u64>,
    schema: Schema,
}

impl Rows {
    pub fn new(mut shards: Vec<Shard>) -> Result<Self> {
        let (mut starts, mut schema) = (vec![0u64], None::<Schema>);
        for shard in &mut shards {
            let mut add = || {
                let total = starts[starts.len() - 1].checked_add(shard.rows()?).filter(|&total| total < 1 << 63);
                starts.push(total.ok_or_else(|| Error::damaged("there are impossibly many rows"))?);
                let mut fields: Vec<_> = shard.tensors.iter().map(|tensor| tensor.field(1)).collect();
                if let Some(schema) = &schema {
                    align(&mut shard.tensors, schema)?;
                    fields = schema.to_vec();
                    for (field, here) in fields.iter_mut().zip(shard.tensors.iter().map(|tensor| tensor.field(1))) {
                        if !field.widen(&here) {
                            return Err(Error::shape(format!(
                                "this shard has rows of {here}, and earlier ones of {field}. Open them apart."
                            )));
                        }
                    }
                }
                Schema::new(fields)
            };
            schema = Some(add().map_err(|error| match &shard.file {
                Some(file) => error.in_file(file.path()),
                None => error,
            })?);
        }
        Ok(Self { shards, starts, schema: schema.unwrap_or_default() })
    }

    #[inline]
    fn locate(&self, index: u64) -> (&Shard, u64) {
        let shard = self.starts.partition_point(|&start| start <= index) - 1;
        (&self.shards[shard], index - self.starts[shard])
    }
}

impl Source for Rows {
    fn count(&self) -> u64 {
        self.starts[self.shards.len()]
    }

    fn schema(&self) -> Result<&Schema> {
        Ok(&self.schema)
    }

    fn read(&self, index: u64, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        let (shard, row) = self.locate(index);
        for (field, tensor) in shard.tensors.iter().enumerate() {
            if out.wants(field) {
                shard.with_place(tensor, cx, |region, cx| tensor.deliver((region, Some(row)), field, out, cx))?;
            }
        }
        Ok(())
    }

    fn expect(&self, index: u64, cx: &mut Context) {
        // With several shards, the hint would evict the file that this thread is about to read from.
        let [shard] = &self.shards[..] else { return };
        for tensor in shard.tensors.iter().take(4).filter(|tensor| !matches!(tensor.place, Place::Deflated(_))) {
            let stride = tensor.strides[0];
            // A file that cannot be opened fails when it is read.
            let _ = shard.with_place(tensor, cx, |region, _| {
                region.expect(
                    tensor.offset.wrapping_add_signed((index as i64).wrapping_mul(stride)),
                    stride.unsigned_abs() as usize,
                );
                Ok(())
            });
        }
    }

    fn origin(&self, index: u64) -> Option<PathBuf> {
        Some(self.locate(index).0.file.as_ref()?.path().to_owned())
    }

    fn column(&self, field: usize, cx: &mut Context) -> Result<Option<Array>> {
        let [shard] = &self.shards[..] else { return Ok(None) };
        let tensor = &shard.tensors[field];
        let (&Element::Number(dtype), Place::File | Place::Memory(_)) = (&tensor.element, &tensor.place) else {
            return Ok(None);
        };
        if !tensor.is_plain(0) || tensor.shape.contains(&0) {
            return Ok(None);
        }
        shard.with_place(tensor, cx, |region, _| {
            let bytes = region.slice(tensor.offset, forebay_core::byte_len(dtype.size(), &tensor.shape)? as u64)?;
            bytes.lend().map(|bytes| Array::new(dtype, &tensor.shape, bytes)).transpose()
        })
    }
}

/// Opens `paths` as shards of rows. `folders` gives each shard's label, and the classes.
pub fn open_rows(
    paths: &[PathBuf],
    format: Format,
    folders: Option<(Column, Vec<String>)>,
    options: &Options,
) -> Result<Opened> {
    let open = |path: &PathBuf| {
        let file = StoredFile::open(path, options.mode)?;
        let mut tensors = parse(&*file.region(&mut Context::default())?, format, options, true, None)?.tensors;
        tensors.retain(|tensor| !tensor.is_note || options.fields.is_some());
        let left_out = select(&mut tensors, format, options)?;
        match options.fields.iter().flatten().next() {
            _ if !tensors.is_empty() => Ok((Shard::new(Some(file), tensors), left_out)),
            Some((_, name)) => Err(Schema::no_such_field(name, left_out.iter().map(String::as_str))),
            None => Err(Error::format("the file holds no array. Check how it was written.")),
        }
    };
    let opened = parallel::map(paths, |path| open(path).map_err(|error| error.in_file(path)))?;
    let left_out = opened[0].1.clone();
    let rows = Rows::new(opened.into_iter().map(|(shard, _)| shard).collect())?;

    let inflated: u64 = rows.shards.iter().map(|shard| shard.block_bytes).sum();
    let scattered = rows.shards.iter().flat_map(|shard| &shard.tensors).any(|t| !t.swapped && !t.is_plain(1));
    let mut warnings = Vec::new();
    let capacity = BlockCache::capacity(&Context::default());
    if paths.len() > 1 && inflated > capacity {
        let factor = rows.count() as f64 / paths.len() as f64 * (1.0 - capacity as f64 / inflated as f64);
        warnings.push(format!(
            "These deflated shards hold {inflated} bytes, more than the block cache's {capacity}, so a shuffled epoch \
             inflates about {factor:.0} times the data. Save them with numpy.savez, or read them in order."
        ));
    }
    let access = match (inflated > 0, scattered) {
        (true, _) => "a deflated file is inflated whole when first read, and kept in the block cache",
        (false, true) => "a row's elements are scattered over the file; unless it is mapped, each may cost a read",
        (false, false) => "one read for each field of a sample",
    };
    let measured = (paths.len() as u64, rows.shards.iter().flat_map(|shard| &shard.file).map(StoredFile::size).sum());
    // The files' own labels stand.
    let (label, classes) = folders.filter(|_| rows.schema.position("label").is_err()).unzip();
    let starts = rows.starts.clone();
    let opened = Opened {
        source: WithColumns::join(Arc::new(rows), label.into_iter().collect(), Some(starts))?,
        format,
        classes,
        pictures: Vec::new(),
        left_out,
        measure: Box::new(move || Ok(measured)),
        access: access.to_owned(),
        uses_blocks: inflated > 0,
        warnings,
    };
    match &options.labels {
        Labels::File(path) => labels::attach_by_line(opened, path, options),
        _ => Ok(opened),
    }
}
