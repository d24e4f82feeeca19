//! Tokens, cut or packed into rows of one length.

mod bins;
mod pack;
mod sequences;

use std::ops::Range;
use std::sync::Arc;

use forebay_core::storage::{Ahead, BlockCache, Region, Wanted};
use forebay_core::{
    Array, Block, Context, DType, Error, ErrorKind, Field, Fingerprint, Kind, Output, Result, Schema, Source, Value,
    limits, listed, parallel,
};
use forebay_formats::IndexCache;

use super::signal::Signals;
use super::{Dataset, Interrupt, Remote};

/// The longest row.
const MOST_LENGTH: u64 = 1 << 28;

/// One field of whole numbers: a token for each sample, or a document.
struct Tokens {
    /// With that field alone.
    dataset: Dataset,
    are_documents: bool,
}

/// Some of the numbers of an array.
struct Piece(Array, Range<usize>);

/// Takes a part of a list of tokens, and learns how long all of it is.
struct Taking {
    wanted: Range<u64>,
    /// The length, if the source has asked for the part.
    told: Option<u64>,
    array: Option<Array>,
}

impl Output for Taking {
    fn wants(&self, _: usize) -> bool {
        true
    }

    fn part(&mut self, _: usize, len: u64) -> Option<Range<u64>> {
        self.told = Some(len);
        Some(self.wanted.start.min(len)..self.wanted.end.min(len))
    }

    fn put(&mut self, _: usize, value: Value, cx: &mut Context) -> Result<()> {
        self.array = match value.resolve(cx)? {
            Value::Missing => None,
            Value::Array(array) if array.bytes().is_empty() => None,
            Value::Array(array) if array.dtype().is_integer() && array.shape().len() <= 1 => Some(array),
            list if let Some(array) = list.whole_numbers()? => Some(array),
            other => return Err(Error::shape(format!("{other:?} is no list of tokens. Make it one with map()."))),
        };
        Ok(())
    }
}

impl Taking {
    fn new(wanted: Range<u64>) -> Self {
        Self { wanted, told: None, array: None }
    }

    /// The length of the list, and as much of the part as lies within it.
    fn finish(self) -> (u64, Option<Piece>) {
        let held = self.array.as_ref().map_or(0, |array| array.bytes().len() / array.dtype().size());
        let within = |at: u64| at.min(held as u64) as usize;
        let part = if self.told.is_some() { 0..held } else { within(self.wanted.start)..within(self.wanted.end) };
        (self.told.unwrap_or(held as u64), self.array.map(|array| Piece(array, part)))
    }
}

impl Piece {
    /// Writes its tokens, but for the first `skipped`, to the start of `to`, as far as they fit. Returns how many.
    fn widen(&self, skipped: usize, to: &mut [[u8; 8]]) -> Result<usize> {
        fn each<const N: usize>(from: &[u8], to: &mut [[u8; 8]], read: impl Fn([u8; N]) -> i64) {
            to.iter_mut().zip(from.as_chunks().0).for_each(|(to, &from)| *to = read(from).to_ne_bytes());
        }
        let (Self(array, part), size) = (self, self.0.dtype().size());
        let count = part.len().saturating_sub(skipped).min(to.len());
        let (from, to) = (&array.bytes()[(part.start + skipped).min(part.end) * size..], &mut to[..count]);
        match array.dtype() {
            DType::U8 => each(from, to, |bytes| u8::from_ne_bytes(bytes).into()),
            DType::I8 => each(from, to, |bytes| i8::from_ne_bytes(bytes).into()),
            DType::U16 => each(from, to, |bytes| u16::from_ne_bytes(bytes).into()),
            DType::I16 => each(from, to, |bytes| i16::from_ne_bytes(bytes).into()),
            DType::U32 => each(from, to, |bytes| u32::from_ne_bytes(bytes).into()),
            DType::I32 => each(from, to, |bytes| i32::from_ne_bytes(bytes).into()),
            _ => each(from, to, i64::from_ne_bytes),
        }
        if array.dtype() == DType::U64 && to.iter().any(|&token| i64::from_ne_bytes(token) < 0) {
            return Err(Error::damaged("a token is too large for int64"));
        }
        Ok(count)
    }
}

/// Writes `pieces` end to end, but for the first `skipped` tokens, as far as they fit.
fn join(pieces: &[Piece], mut skipped: usize, mut to: &mut [[u8; 8]]) -> Result<()> {
    for piece in pieces {
        let written = piece.widen(skipped, to)?;
        (skipped, to) = (skipped.saturating_sub(piece.1.len()), &mut to[written..]);
    }
    Ok(())
}

fn choose(schema: &Schema, on: Option<&str>) -> Result<usize> {
    let fits = |field: &Field| {
        field.kind == Kind::Object || (field.dtype.is_some_and(DType::is_integer) && field.shape.len() <= 1)
    };
    if let Some(name) = on {
        let field = schema.position(name)?;
        let refused = || Error::usage(format!("tokens are whole numbers along one axis, and not {}.", schema[field]));
        return Some(field).filter(|&field| fits(&schema[field])).ok_or_else(refused);
    }
    // Beside other fields, one number for each sample is a label or an id.
    let tests: [&dyn Fn(&Field) -> bool; 3] =
        [&|field| field.name == "input_ids", &|field| field.name == "tokens", &|field| {
            schema.len() == 1 || !field.shape.is_empty()
        }];
    let passing = |test: &&dyn Fn(&Field) -> bool| {
        (0..schema.len()).filter(|&field| fits(&schema[field]) && test(&schema[field])).collect::<Vec<_>>()
    };
    match tests.iter().map(passing).find(|found| !found.is_empty()).as_deref() {
        Some(&[only]) => Ok(only),
        _ => Err(Error::new(
            ErrorKind::Field,
            format!(
                "no one field holds tokens: there are {}. Name one with on=, or tokenize text with map(); of \
                 recordings, cut windows first.",
                listed(schema.iter(), 8)
            ),
        )),
    }
}

impl Tokens {
    fn of(dataset: &Dataset, on: Option<&str>, length: u64) -> Result<Self> {
        if !(1..=MOST_LENGTH).contains(&length) {
            return Err(Error::usage(format!("the length must be from 1 to {MOST_LENGTH}.")));
        }
        if dataset.is_random() {
            return Err(Error::usage(
                "a step is random, so the lengths may change. Put it after sequences() or pack().",
            ));
        }
        let field = &dataset.schema()?[choose(dataset.schema()?, on)?];
        Ok(Self {
            dataset: dataset.select(&[&field.name])?,
            are_documents: !field.shape.is_empty() || field.kind == Kind::Object,
        })
    }

    fn take(&self, document: u64, wanted: Range<u64>, cx: &mut Context) -> Result<(u64, Option<Piece>)> {
        let mut out = Taking::new(wanted);
        self.dataset.source.read(document, &mut out, cx).map(|()| out.finish())
    }

    /// The tokens `wanted` of `document`, whose length must be what `is_as_counted` expects.
    fn piece(
        &self,
        (document, wanted): (u64, Range<u64>),
        is_as_counted: impl Fn(u64) -> bool,
        cx: &mut Context,
    ) -> Result<Piece> {
        match self.take(document, wanted, cx)? {
            (len, Some(piece)) if is_as_counted(len) => Ok(piece),
            (len, _) => Err(Error::shape(format!(
                "document {document} has {len} tokens, and had another number when it was counted. A function \
                 that makes tokens must give the same each time, and none may be missing."
            ))),
        }
    }

    /// Calls `each` with the lengths of one stretch of the documents after another.
    fn count(&self, interrupt: Interrupt, mut each: impl FnMut(&[u64]) -> Result<()>) -> Result<()> {
        let (dataset, runs) = (&self.dataset, 4 * parallel::cores() as u64);
        if dataset.lineage.compressed.widest > 0 {
            BlockCache::admit(dataset.lineage.compressed.widest);
        }
        // Stretches grow while they are quick, so that an interrupt is heard soon, also behind a tokenizer.
        let (mut start, mut run) = (0, 16);
        while start < dataset.len() {
            let (end, began) = (dataset.len().min(start + runs * run), std::time::Instant::now());
            let lengths = |first: u64| {
                let mut cx = Context::default();
                cx.vouched(|cx| {
                    let length = |index| self.take(index, 0..0, cx).map_err(|error| dataset.blame(error, index));
                    limits::collect((first..end.min(first + run)).map(length).map(|taken| Ok(taken?.0)))
                })
            };
            let firsts: Vec<_> = (start..end).step_by(run as usize).collect();
            dataset.patiently(|| parallel::map(firsts, lengths))?.iter().try_for_each(|lengths| each(lengths))?;
            interrupt()?;
            (start, run) = (end, if began.elapsed().as_millis() < 200 { (2 * run).min(1 << 16) } else { run });
        }
        Ok(())
    }

    /// What `build` makes of them, which is kept for as long as they stay the same.
    fn index(&self, what: (&str, u64), build: impl FnOnce() -> Result<Vec<Vec<u8>>>) -> Result<Vec<Region>> {
        let mut fingerprint = Fingerprint::default();
        fingerprint.step((what, self.dataset.schema()?.names().collect::<Vec<_>>()));
        self.dataset.tell(&mut fingerprint)?;
        IndexCache::new(&fingerprint).get_or_build(build)
    }

    fn byte_ranges<'a>(&'a self, sample: u64, ahead: &mut Ahead<'a>) {
        self.dataset.source.byte_ranges(sample, Wanted::ALL, ahead);
    }

    /// The block of a row that begins with `sample`.
    fn block(&self, sample: u64) -> Result<Block> {
        Ok(Block { run: 1, ..self.dataset.source.block(sample)? })
    }
}

/// The dataset of `rows`, which were made of the tokens of `dataset` as `how` says.
fn dataset_of(dataset: &Dataset, rows: impl Source + 'static, how: &str) -> Dataset {
    let mut made = dataset.with(rows);
    let samples = made.len();
    (made.lineage.classes, made.lineage.signals) = (None, Signals::None);
    made.lineage.remote = made.lineage.remote.map(|remote| Remote { samples, ..remote });
    made.lineage.explanation = Some(Arc::from(format!("{}tokens: {how}\n", dataset.explain())));
    made.rooted(None)
}

fn rows_of(names: &[&str], length: u64) -> Result<Schema> {
    Schema::new(names.iter().map(|name| Field::array(*name, DType::I64, &[length as usize])).collect())
}

fn append(section: &mut Vec<u8>, number: u64) -> Result<()> {
    limits::make_room(section, section.len() + 8).map(|()| section.extend(number.to_le_bytes()))
}
