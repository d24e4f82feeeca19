//! What cells of bytes mean. Formats hand up bytes; here they become arrays, text or labels, alike for all formats.

mod guess;
mod reader;

use std::ops::Range;
use std::sync::Arc;

use forebay_core::{
    Array, Blob, Color, Context, DType, Error, Field, Fingerprint, Kind, Output, Result, Schema, Selected, Source,
    Value,
};
use reader::Reader;

use crate::parts::manifest::{CellEncoding, Manifest};
use crate::parts::opened::{EncodedField, Opened, Part};
use crate::parts::options::ReadOptions;

/// What a format knows about a field of bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hint {
    Known(CellEncoding),
    /// An image or an array file if it looks like one, and else this: text, bytes, or `Raw` for `uint8`.
    Guess(CellEncoding),
}

/// Gives the cells of `part` their meaning.
pub fn interpret(Part { mut opened, hints, manifest }: Part, options: &ReadOptions) -> Result<Opened> {
    if let Some(manifest) = manifest {
        return as_noted(opened, &manifest);
    }
    let (source, mut readers) = (opened.source.clone(), Vec::new());
    let mut fields = source.schema()?.to_vec();
    let is_told =
        |name: &str| options.setting(&options.dtype, name).is_some() || options.setting(&options.shape, name).is_some();
    let told_all = options.dtype.is_for_all() && options.shape.is_for_all();
    let mut misfit = None;
    for (position, field) in fields.iter_mut().enumerate() {
        if field.kind != Kind::Bytes || !options.keeps(&field.name) {
            readers.push(None);
            continue;
        }
        let name = field.name.clone();
        let hint =
            hints.iter().find(|(own, _)| *own == name).map_or(Hint::Guess(CellEncoding::Bytes), |(_, hint)| *hint);
        let cells = guess::Examples::new(&*source, position, opened.compressed.bytes > 0);
        let mut told = None;
        if is_told(&name)
            && !(told_all
                && matches!(hint, Hint::Known(encoding) if encoding != CellEncoding::Image && encoding != CellEncoding::Bytes))
        {
            match cells.as_told(&name, options) {
                Ok(reader) => told = Some(reader),
                Err(error) if told_all => drop(misfit.get_or_insert(error)),
                Err(error) => return Err(error),
            }
        }
        opened.described.extend(told.is_some().then(|| name.clone()));
        let reader = told.unwrap_or_else(|| cells.guess(&name, hint, !options.keeps_encoded));
        if reader.encoding == CellEncoding::Image {
            opened.encoded.push(EncodedField { name, color: Color::Rgb, described: None });
        }
        *field = reader.field.clone();
        readers.push(reader.changes().then_some(reader));
    }
    if let Some(error) = misfit.filter(|_| opened.described.is_empty()) {
        return Err(error);
    }
    opened.source = Interpreted::over(source, readers, fields)?;
    Ok(opened)
}

/// Restores the fields that Forebay wrote. What another program has added since comes after them.
fn as_noted(mut opened: Opened, manifest: &Manifest) -> Result<Opened> {
    let stored = opened.source.schema()?;
    let entries: Vec<_> = manifest.fields.iter().filter(|entry| stored.position(&entry.stored).is_ok()).collect();
    let added = stored.names().filter(|name| entries.iter().all(|entry| entry.stored != *name));
    let names = entries.iter().map(|entry| (&*entry.name, &*entry.stored)).chain(added.map(|name| (name, name)));
    let source = Selected::named(&opened.source, names)?;
    let mut fields = source.schema()?.to_vec();
    let mut readers: Vec<_> = fields.iter().map(|_| None).collect();
    for ((entry, field), reader) in entries.into_iter().zip(&mut fields).zip(&mut readers) {
        let noted = entry.field();
        if entry.encoding == CellEncoding::Image {
            let color = entry.color.as_deref().and_then(|name| name.parse().ok()).unwrap_or_default();
            opened.encoded.push(EncodedField { name: entry.name.clone(), color, described: Some(noted) });
            *field = Field::new(&entry.name, Kind::Bytes);
        } else if entry.encoding != CellEncoding::Native
            || field.dtype.is_none()
            || (field.dtype, &field.shape) == (noted.dtype, &noted.shape)
        {
            *field = noted.clone();
            *reader = Some(Reader::new(entry.encoding, noted)?).filter(Reader::changes);
        }
    }
    opened.source = Interpreted::over(source, readers, fields)?;
    opened.classes.clone_from(&manifest.classes);
    Ok(opened)
}

struct Interpreted {
    source: Arc<dyn Source>,
    readers: Vec<Option<Reader>>,
    schema: Schema,
}

impl Interpreted {
    fn over(source: Arc<dyn Source>, readers: Vec<Option<Reader>>, fields: Vec<Field>) -> Result<Arc<dyn Source>> {
        if readers.iter().all(Option::is_none) && *fields == **source.schema()? {
            return Ok(source);
        }
        Ok(Arc::new(Self { source, readers, schema: Schema::new(fields)? }))
    }
}

struct Reading<'a> {
    out: &'a mut dyn Output,
    readers: &'a [Option<Reader>],
}

impl Output for Reading<'_> {
    fn wants(&self, field: usize) -> bool {
        self.out.wants(field)
    }

    fn slot(&mut self, field: usize, dtype: DType, shape: &[usize]) -> Result<Option<&mut [u8]>> {
        match &self.readers[field] {
            Some(reader) if reader.encoding != CellEncoding::Integer || reader.field.dtype != Some(dtype) => Ok(None),
            _ => self.out.slot(field, dtype, shape),
        }
    }

    fn part(&mut self, field: usize, len: u64) -> Option<Range<u64>> {
        self.readers[field].is_none().then(|| self.out.part(field, len))?
    }

    fn put(&mut self, field: usize, value: Value, cx: &mut Context) -> Result<()> {
        match (&self.readers[field], value) {
            (Some(reader), Value::Array(array)) if reader.encoding == CellEncoding::Integer => {
                let number = array.dtype().read_integer(array.bytes()).filter(|_| array.shape().is_empty());
                let number = number.ok_or_else(|| Error::damaged(format_args!("{array:?} is no integer")))?;
                reader.deliver_integer(number, field, self.out, cx)
            }
            (Some(_), Value::Array(array)) => self.blob(field, Blob::Memory(array.bytes()), cx),
            (Some(_), Value::Bytes(bytes)) => self.blob(field, Blob::Memory(&bytes), cx),
            (Some(_), Value::Text(text)) => self.blob(field, Blob::Memory(text.as_bytes()), cx),
            (_, value) => self.out.put(field, value, cx),
        }
    }

    #[inline]
    fn blob(&mut self, field: usize, blob: Blob, cx: &mut Context) -> Result<()> {
        let Some(reader) = &self.readers[field] else { return self.out.blob(field, blob, cx) };
        reader.deliver(blob, field, self.out, cx).map_err(|error| error.at(format_args!("{:?}", reader.field.name)))
    }
}

impl Source for Interpreted {
    fn count(&self) -> u64 {
        self.source.count()
    }

    fn schema(&self) -> Result<&Schema> {
        Ok(&self.schema)
    }

    fn read(&self, index: u64, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        self.source.read(index, &mut Reading { out, readers: &self.readers }, cx)
    }

    fn read_run(&self, rows: Range<u64>, field: usize, out: &mut dyn Output, cx: &mut Context) -> Result<u64> {
        if self.readers[field].is_none() { self.source.read_run(rows, field, out, cx) } else { Ok(0) }
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) -> Result<()> {
        self.source.fingerprint(fingerprint)
    }

    fn below(&self, index: u64) -> Option<(&dyn Source, u64)> {
        Some((&*self.source, index))
    }

    fn column(&self, field: usize, cx: &mut Context) -> Result<Option<Array>> {
        if self.readers[field].is_none() { self.source.column(field, cx) } else { Ok(None) }
    }
}
