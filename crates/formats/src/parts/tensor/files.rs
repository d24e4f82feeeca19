//! Tensor files that are one sample each. Their headers are parsed as they are read, so opening looks at few.

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;

use forebay_core::storage::{Ahead, FileList, Region, Wanted};
use forebay_core::{
    Block, Context, DType, Error, Field, Fingerprint, Kind, Output, Result, Schema, Slots, Source, byte_len, parallel,
};

use super::{Element, Parse, Place, Tensor, TensorFormat, align, parse, pickled, select};
use crate::parts::members::{Members, loose_block};
use crate::parts::options::ReadOptions;

/// The schema is learnt from this many files, spread over all.
const PROBES: usize = 64;

/// What one file turned out to be. Most others are the same.
struct Template {
    size: u64,
    /// If another file of this size begins with these bytes, it has the same tensors.
    header: Option<Vec<u8>>,
    pickle: Option<Arc<pickled::Parsed>>,
    tensors: Vec<Tensor>,
    left_out: Vec<String>,
}

struct Files {
    files: Arc<dyn Members>,
    format: TensorFormat,
    options: ReadOptions,
    template: Template,
    schema: Schema,
}

fn examine(file: &Region, format: TensorFormat, options: &ReadOptions) -> Result<Template> {
    let mut layout = parse(file, format, &Parse { options, rows: false, known: None })?;
    let left_out = select(&mut layout.tensors, options)?;
    let header = layout.header.map(|len| file.get(0, len).map(Cow::into_owned)).transpose()?;
    Ok(Template { size: file.size(), header, pickle: layout.pickle, tensors: layout.tensors, left_out })
}

/// Opens `files` as a sample each. Also returns the stored names that `fields=` left out.
pub fn open_files(
    files: Arc<dyn Members>,
    format: TensorFormat,
    options: &ReadOptions,
) -> Result<(Arc<dyn Source>, Vec<String>)> {
    let probes = files.count().min(PROBES);
    let probe = |probe: usize| {
        let index = probe * (files.count() - 1) / (probes - 1).max(1);
        let file = files.region(index, 0, &mut Context::default());
        Ok(file.and_then(|file| examine(&file, format, options)).map_err(|error| error.in_file(files.path(index))))
    };
    let (good, bad): (Vec<_>, Vec<_>) = parallel::map(0..probes, probe)?.into_iter().partition(Result::is_ok);
    let mut good: Vec<Template> = good.into_iter().flatten().collect();
    // A bad file fails when it is read, where it can be skipped. The most usual fields are the dataset's.
    let fields_of = |template: &Template| template.tensors.iter().map(|tensor| tensor.field(0)).collect::<Vec<_>>();
    let sorts: Vec<Vec<_>> = good
        .iter()
        .map(|template| fields_of(template).into_iter().map(|f| (f.name, f.dtype, f.shape.len())).collect())
        .collect();
    let usual = (0..good.len()).rev().max_by_key(|&i| sorts.iter().filter(|sort| **sort == sorts[i]).count());
    let Some(usual) = usual else {
        return Err(bad.into_iter().find_map(Result::err).unwrap_or_else(|| Error::format("there are no files.")));
    };
    let template = good.swap_remove(usual);
    if template.tensors.is_empty() && template.left_out.is_empty() {
        return Err(Error::format("the files hold no array. Check how they were written."));
    }
    let mut fields: Vec<Field> = fields_of(&template);
    for other in good.iter().flat_map(fields_of) {
        match fields.iter_mut().find(|field| field.name == other.name) {
            Some(field) if field.kind == Kind::Object => *field = other,
            Some(field) => drop(field.widen(&other)),
            None => {}
        }
    }
    let left_out = template.left_out.clone();
    Ok((Arc::new(Files { schema: Schema::new(fields)?, files, format, options: options.clone(), template }), left_out))
}

impl Files {
    /// The files, their header, and the type and shape of their array, if they are best read straight into a slot. They
    /// are then a header and one array, of one shape as far as is known.
    fn direct(&self) -> Option<(&FileList, &[u8], DType, &[usize])> {
        let (Template { size, header, tensors, .. }, files) = (&self.template, self.files.as_files()?);
        let ([tensor @ Tensor { element: Element::Number(dtype), place: Place::File, .. }], Some(header)) =
            (&tensors[..], header)
        else {
            return None;
        };
        let is_all = tensor.offset == header.len() as u64
            && byte_len(dtype.size(), &tensor.shape).is_ok_and(|len| tensor.offset + len as u64 == *size);
        let fits = is_all && tensor.is_plain(0) && !self.schema[0].shape.contains(&None) && files.reads_directly(*size);
        fits.then_some((files, header, *dtype, &tensor.shape))
    }

    /// Whether file `index` is like the template, and has been read into its slot.
    fn read_directly(&self, index: usize, out: &mut dyn Output, cx: &mut Context) -> Result<bool> {
        let Some((files, header, dtype, shape)) = self.direct() else { return Ok(false) };
        out.slot(0, dtype, shape)?.map_or(Ok(false), |slot| files.read_after(index, header, slot, cx))
    }

    fn tensors(&self, file: &Region) -> Result<Cow<'_, [Tensor]>> {
        if let Some(header) = &self.template.header
            && file.size() == self.template.size
            && *file.get(0, header.len() as u64)? == **header
        {
            return Ok(Cow::Borrowed(&self.template.tensors));
        }
        let mut tensors = parse(
            file,
            self.format,
            &Parse { options: &self.options, rows: false, known: self.template.pickle.as_deref() },
        )?
        .tensors;
        select(&mut tensors, &self.options)?;
        align(&mut tensors, &self.schema)?;
        Ok(Cow::Owned(tensors))
    }
}

impl Source for Files {
    fn count(&self) -> u64 {
        self.files.count() as u64
    }

    fn schema(&self) -> Result<&Schema> {
        Ok(&self.schema)
    }

    fn read(&self, index: u64, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        if !(0..self.schema.len()).any(|field| out.wants(field)) || self.read_directly(index as usize, out, cx)? {
            return Ok(());
        }
        // A little to spare, because a .pt file's size depends on its name.
        let file = self.files.region(index as usize, self.template.size + 512, cx)?;
        for (field, tensor) in self.tensors(&file)?.iter().enumerate() {
            if out.wants(field) {
                tensor.deliver_whole(&file, field, out, cx)?;
            }
        }
        Ok(())
    }

    fn read_many(&self, indices: &[u64], _: usize, out: &mut dyn Slots, cx: &mut Context) -> Result<bool> {
        let Some((files, header, dtype, shape)) = self.direct() else { return Ok(false) };
        out.slots(dtype, shape)?.map_or(Ok(false), |slots| files.read_many_after(indices, header, slots, cx))
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) -> Result<()> {
        self.files.fingerprint(fingerprint)
    }

    fn byte_ranges<'a>(&'a self, index: u64, wanted: Wanted, ahead: &mut Ahead<'a>) {
        if wanted.has_any(self.schema.len()) {
            self.files.byte_ranges(index as usize, ahead);
        }
    }

    fn block(&self, index: u64) -> Result<Block> {
        Ok(self.files.block(index as usize).unwrap_or(loose_block(index)))
    }

    fn archive_len(&self, index: u64) -> Option<usize> {
        self.files.archive_len(index as usize)
    }

    fn origin(&self, index: u64) -> Option<PathBuf> {
        Some(self.files.path(index as usize))
    }
}
