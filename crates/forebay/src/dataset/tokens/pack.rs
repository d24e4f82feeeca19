//! Whole documents, as many in a row as fit.

use std::ops::Range;
use std::path::PathBuf;

use forebay_core::storage::{Ahead, Region, Wanted};
use forebay_core::{Block, Context, DType, Error, Fingerprint, Output, Result, Schema, Source, limits, parallel};
use forebay_formats::u64s;
use smallvec::SmallVec;

use super::{Piece, Tokens, append, bins, dataset_of, join, rows_of};
use crate::{Dataset, Interrupt};

/// Neighbouring documents are packed together until they make this many rows or are this many, so that a row's
/// documents lie near each other.
const WINDOW_ROWS: u64 = 2048;
const WINDOW_PARTS: usize = 1 << 20;
/// The label that PyTorch's losses skip.
const IGNORED: i64 = -100;

/// A document, or a part of one that is longer than a row.
#[derive(Clone, Copy)]
struct Part {
    document: u64,
    /// The whole rows of the document that come before it.
    number: u32,
    len: u32,
}

struct Packed {
    tokens: Tokens,
    /// For each row, where its parts end.
    ends: Region,
    /// Two numbers for each part.
    parts: Region,
    length: u64,
    pad: i64,
    schema: Schema,
}

/// The sections `ends` and `parts`, in the making.
#[derive(Default)]
struct Plan {
    ends: Vec<u8>,
    parts: Vec<u8>,
}

impl Plan {
    fn add(&mut self, windows: Vec<Vec<Part>>, length: u64) -> Result<()> {
        let pack = |mut parts: Vec<Part>| {
            parts.sort_by_key(|part| std::cmp::Reverse(part.len));
            let (sizes, mut placed) = (parts.iter().map(|part| part.len).collect::<Vec<_>>(), Vec::new());
            bins::fill(&sizes, length as u32, |item, is_first| placed.push((parts[item], is_first)));
            Ok(placed)
        };
        for placed in parallel::map(windows, pack)? {
            for row in placed.chunk_by(|_, (_, is_first)| !is_first) {
                for (part, _) in row {
                    append(&mut self.parts, part.document)?;
                    append(&mut self.parts, u64::from(part.number) << 32 | u64::from(part.len))?;
                }
                append(&mut self.ends, self.parts.len() as u64 / 16)?;
            }
        }
        Ok(())
    }

    fn of(tokens: &Tokens, length: u64, interrupt: Interrupt) -> Result<Self> {
        let (mut plan, mut windows, mut window) = (Self::default(), Vec::new(), Vec::new());
        let (mut document, mut held) = (0, 0);
        tokens.count(interrupt, |lengths| {
            for &len in lengths {
                let too_long =
                    |_| Error::usage(format!("document {document} makes too many rows. Choose a greater length."));
                for number in 0..u32::try_from(len.div_ceil(length)).map_err(too_long)? {
                    let len = length.min(len - u64::from(number) * length);
                    limits::push(&mut window, Part { document, number, len: len as u32 })?;
                    held += len % length;
                }
                document += 1;
                if held >= WINDOW_ROWS * length || window.len() >= WINDOW_PARTS {
                    windows.push(std::mem::take(&mut window));
                    held = 0;
                }
            }
            if windows.len() >= 4 * parallel::cores() { plan.add(std::mem::take(&mut windows), length) } else { Ok(()) }
        })?;
        windows.push(window);
        plan.add(windows, length).map(|()| plan)
    }
}

impl Dataset {
    /// Packs the documents in the field `on` into rows of `length`: `input_ids`, `position_ids`, `segment_ids` and
    /// `labels`. A longer document is cut into parts, each of which counts as a document.
    pub fn pack(&self, length: u64, on: Option<&str>, pad: i64) -> Result<Self> {
        self.pack_until(length, (on, pad), &|| Ok(()))
    }

    #[doc(hidden)]
    pub fn pack_until(&self, length: u64, (on, pad): (Option<&str>, i64), interrupt: Interrupt) -> Result<Self> {
        let tokens = Tokens::of(self, on, length)?;
        if !tokens.are_documents {
            return Err(Error::usage("each sample is one token, so there are no documents to pack. Use sequences()."));
        }
        let build = || Plan::of(&tokens, length, interrupt).map(|plan| vec![plan.ends, plan.parts]);
        let sections = tokens.index(("packing", length), build)?;
        let schema = rows_of(&["input_ids", "position_ids", "segment_ids", "labels"], length)?;
        let packed = Packed { tokens, ends: sections[0].clone(), parts: sections[1].clone(), length, pad, schema };
        Ok(dataset_of(self, packed, &format!("{} documents, packed into rows of {length}", self.len())))
    }
}

impl Packed {
    fn parts(&self, row: u64) -> impl Iterator<Item = Part> {
        let end = |row: u64| u64s::at::<1>(&self.ends, row as usize)[0] as usize;
        (row.checked_sub(1).map_or(0, end)..end(row)).map(|part| {
            let [document, place] = u64s::at(&self.parts, 2 * part);
            Part { document, number: (place >> 32) as u32, len: place as u32 }
        })
    }

    fn first_document(&self, row: u64) -> u64 {
        self.parts(row).next().map_or(0, |part| part.document)
    }

    fn piece(&self, Part { document, number, len }: Part, cx: &mut Context) -> Result<Piece> {
        let start = u64::from(number) * self.length;
        let end = start + u64::from(len);
        self.tokens.piece((document, start..end), |own| own.min(start + self.length) == end, cx)
    }

    /// Where each part of `row` lies in it.
    fn places(&self, row: u64) -> impl Iterator<Item = Range<usize>> {
        self.parts(row).scan(0, |end, part| Some(std::mem::replace(end, *end + part.len as usize)..*end))
    }

    fn write(&self, (row, field): (u64, usize), pieces: &[Piece], to: &mut [[u8; 8]]) -> Result<()> {
        let used = self.places(row).last().map_or(0, |place| place.end);
        to[used..].fill([self.pad, 0, 0, IGNORED][field].to_ne_bytes());
        if matches!(field, 0 | 3) {
            join(pieces, 0, to)?;
        }
        for (place, segment) in self.places(row).zip(1i64..) {
            match field {
                0 => break,
                1 => to[place].iter_mut().zip(0i64..).for_each(|(to, position)| *to = position.to_ne_bytes()),
                2 => to[place].fill(segment.to_ne_bytes()),
                _ => to[place.start] = IGNORED.to_ne_bytes(),
            }
        }
        Ok(())
    }
}

impl Source for Packed {
    fn count(&self) -> u64 {
        self.ends.size() / 8
    }

    fn schema(&self) -> Result<&Schema> {
        Ok(&self.schema)
    }

    fn read(&self, row: u64, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        let needed = self.parts(row).take(if out.wants(0) || out.wants(3) { usize::MAX } else { 0 });
        let pieces = needed.map(|part| self.piece(part, cx)).collect::<Result<SmallVec<[_; 8]>>>()?;
        for field in 0..4 {
            if out.wants(field) {
                let form = (DType::I64, &[self.length as usize][..]);
                out.fill(field, form, cx, |to, _| self.write((row, field), &pieces, to.as_chunks_mut().0))?;
            }
        }
        Ok(())
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) -> Result<()> {
        fingerprint.step(("packed", self.length, self.pad));
        self.tokens.dataset.source.fingerprint(fingerprint)
    }

    fn byte_ranges<'a>(&'a self, row: u64, _: Wanted, ahead: &mut Ahead<'a>) {
        let whole = self.parts(row).filter(|part| part.number == 0 && u64::from(part.len) < self.length);
        whole.for_each(|part| self.tokens.byte_ranges(part.document, ahead));
    }

    fn origin(&self, row: u64) -> Option<PathBuf> {
        self.tokens.dataset.source.origin(self.first_document(row))
    }

    fn block(&self, row: u64) -> Result<Block> {
        self.tokens.block(self.first_document(row))
    }
}
