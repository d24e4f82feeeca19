//! Learning the form of a field's cells from a few of them.

use std::cell::OnceCell;
use std::sync::Arc;

use forebay_core::storage::{Ahead, BlockCache, Region, Wanted};
use forebay_core::{Blob, Buffer, Bytes, Codec, Context, DType, Error, Field, Kind, Output, Result, Source, Value};

use super::Hint;
use super::reader::{Reader, integer};
use crate::parts::manifest::CellEncoding;
use crate::parts::options::ReadOptions;
use crate::parts::tensor::npy;
use crate::parts::tensor::npz;

const EXAMPLES: u64 = 16;
/// Where those are all missing, this many more samples are tried.
const FURTHER: u64 = 256;
/// No more examples are taken after this many bytes.
const ENOUGH: usize = 8 << 20;

/// Keeps the bytes of one field.
struct Catch(usize, Option<Bytes>);

impl Output for Catch {
    fn wants(&self, field: usize) -> bool {
        field == self.0
    }

    fn put(&mut self, _: usize, value: Value, _: &mut Context) -> Result<()> {
        if let Value::Bytes(bytes) = value {
            self.1 = Some(bytes);
        }
        Ok(())
    }

    fn blob(&mut self, _: usize, blob: Blob, _: &mut Context) -> Result<()> {
        self.1 = Some(Buffer::copy_of(&blob.get()?)?.into());
        Ok(())
    }
}

/// Some cells of one field, read when first needed.
pub struct Examples<'a> {
    source: &'a dyn Source,
    field: usize,
    /// Whether they come from the start, because each one further on would cost a block.
    from_start: bool,
    cells: OnceCell<Vec<Region>>,
}

impl<'a> Examples<'a> {
    pub fn new(source: &'a dyn Source, field: usize, from_start: bool) -> Self {
        Self { source, field, from_start, cells: OnceCell::new() }
    }

    fn cells(&self) -> &[Region] {
        self.cells.get_or_init(|| {
            let (count, mut cx, mut cells, mut bytes) = (self.source.count(), Context::default(), Vec::new(), 0);
            cx.blocks = Some(Arc::new(BlockCache::new(32 << 20)));
            let (taken, step) = (count.min(EXAMPLES), if self.from_start { 1 } else { (count / EXAMPLES).max(1) });
            let (first, wanted): (Vec<_>, _) =
                ((0..taken).map(|i| i * step).collect(), Wanted::NONE.with(&[self.field]));
            Ahead::remote(0, &first, |index, ahead| self.source.byte_ranges(index, wanted, ahead));
            for (tried, index) in (0..).zip(first.into_iter().chain(0..count.min(FURTHER))) {
                if bytes > ENOUGH || (tried >= taken && !cells.is_empty()) {
                    break;
                }
                // A bad sample fails when it is read, where it can be skipped.
                let mut catch = Catch(self.field, None);
                let cell =
                    self.source.read(index, &mut catch, &mut cx).ok().and(catch.1).filter(|cell| !cell.is_empty());
                bytes += cell.as_ref().map_or(0, |cell| cell.len());
                cells.extend(cell.map(Region::passing));
            }
            cells
        })
    }

    fn count(&self, holds: impl Fn(&[u8]) -> bool) -> usize {
        self.cells().iter().filter(|cell| holds(cell.resident().unwrap_or_default())).count()
    }

    fn mostly(&self, holds: impl Fn(&[u8]) -> bool) -> bool {
        self.count(holds) * 2 >= self.cells().len().max(1)
    }

    fn are_images(&self) -> bool {
        self.mostly(|cell| Codec::sniff(cell).is_some())
    }

    /// The reader for bytes that `dtype=` and `shape=` describe.
    pub fn as_told(&self, name: &str, options: &ReadOptions) -> Result<Reader> {
        if self.are_images() {
            return Err(Error::usage(format!(
                "{name:?} holds image files, to which dtype= and shape= do not apply. Leave them out."
            )));
        }
        let dtype = options.setting(&options.dtype, name).copied().unwrap_or(DType::U8);
        let shape = options.setting(&options.shape, name).cloned().unwrap_or_else(|| vec![None]);
        if shape.iter().filter(|axis| axis.is_none()).count() > 1 || shape.contains(&Some(0)) {
            return Err(Error::usage("shape= may leave one axis open, and no axis can be 0."));
        }
        let reader = Reader::new(CellEncoding::Raw, Field::varying(name, dtype, shape))?;
        let mut fits = self.cells().iter().map(|cell| reader.raw_shape(cell.size()));
        match fits.next() {
            Some(Err(error)) if fits.all(|fit| fit.is_err()) => Err(error.at(format_args!("{name:?}"))),
            _ => Ok(reader),
        }
    }

    /// The reader for what `hint` and the content suggest. Unless `decode`, array files stay bytes.
    pub fn guess(&self, name: &str, hint: Hint, decode: bool) -> Reader {
        let encoding = match hint {
            Hint::Known(CellEncoding::Integer) if self.count(|cell| integer(cell).is_ok()) == 0 => CellEncoding::Text,
            Hint::Known(encoding) => encoding,
            Hint::Guess(CellEncoding::Text) if self.count(|cell| str::from_utf8(cell).is_err()) == 0 => {
                CellEncoding::Text
            }
            Hint::Guess(_) if self.are_images() => CellEncoding::Image,
            Hint::Guess(_) if self.mostly(|cell| npy::header_len(cell).is_ok()) => CellEncoding::Npy,
            Hint::Guess(_) if self.mostly(crate::wire::zip::recognises) => CellEncoding::Npz,
            Hint::Guess(CellEncoding::Text) => CellEncoding::Bytes,
            Hint::Guess(encoding) => encoding,
        };
        let field = match encoding {
            CellEncoding::Npy | CellEncoding::Npz if decode => self.array_field(name, encoding),
            CellEncoding::Npy | CellEncoding::Npz => None,
            CellEncoding::Integer => Some(Field::array(name, DType::I64, &[])),
            CellEncoding::Raw => Some(Field::varying(name, DType::U8, vec![None])),
            CellEncoding::Text => Some(Field::new(name, Kind::Text)),
            CellEncoding::Json => Some(Field::new(name, Kind::Json)),
            _ => Some(Field::new(name, Kind::Bytes)),
        };
        let as_bytes = || Reader::plain(CellEncoding::Bytes, Field::new(name, Kind::Bytes));
        field.and_then(|field| Reader::new(encoding, field).ok()).unwrap_or_else(as_bytes)
    }

    /// What the array files among the examples hold, if each is one array that can be read.
    fn array_field(&self, name: &str, encoding: CellEncoding) -> Option<Field> {
        let reader = Reader::plain(encoding, Field::new(name, Kind::Bytes));
        let parse = if encoding == CellEncoding::Npy { npy::parse } else { npz::parse };
        let tensors = self.cells().iter().filter_map(|cell| reader.only(parse(cell).ok()?.tensors).ok());
        let mut field = tensors.map(|tensor| tensor.field(0)).reduce(|mut field, other| {
            field.widen(&other);
            field
        })?;
        name.clone_into(&mut field.name);
        Some(field)
    }
}
