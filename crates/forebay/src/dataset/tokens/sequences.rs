//! The tokens of all samples, end to end, cut into inputs and their targets.

use std::ops::Range;
use std::path::PathBuf;

use forebay_core::storage::{Ahead, Region, Wanted};
use forebay_core::{Block, Context, DType, Fingerprint, Output, Result, Schema, Source};
use smallvec::SmallVec;

use super::{Piece, Taking, Tokens, append, dataset_of, join, rows_of};
use crate::{Dataset, Interrupt};

struct Sequences {
    tokens: Tokens,
    /// Where each document ends. Without it, a sample is one token.
    ends: Option<Region>,
    total: u64,
    length: u64,
    schema: Schema,
}

/// The ends in their section, as a slice that can be searched.
fn numbers(ends: &Region) -> &[[u8; 8]] {
    ends.resident().unwrap_or_default().as_chunks().0
}

impl Dataset {
    /// Cuts the tokens of the field `on`, joined over all samples, into `input_ids` and `targets`, which are one
    /// further on. Sequence i begins at token i * `length`. The tokens after the last whole one are left out.
    pub fn token_sequences(&self, length: u64, on: Option<&str>) -> Result<Self> {
        self.token_sequences_until(length, on, &|| Ok(()))
    }

    #[doc(hidden)]
    pub fn token_sequences_until(&self, length: u64, on: Option<&str>, interrupt: Interrupt) -> Result<Self> {
        let tokens = Tokens::of(self, on, length)?;
        let build = || {
            let (mut ends, mut end) = (Vec::new(), 0);
            tokens.count(interrupt, |lengths| {
                lengths.iter().try_for_each(|length| {
                    end += length;
                    append(&mut ends, end)
                })
            })?;
            Ok(vec![ends])
        };
        let ends = tokens.are_documents.then(|| tokens.index(("ends", 0), build)).transpose()?;
        let ends = ends.and_then(|mut sections| sections.pop());
        let total =
            ends.as_ref().map_or(self.len(), |ends| numbers(ends).last().map_or(0, |&end| u64::from_le_bytes(end)));
        let schema = rows_of(&["input_ids", "targets"], length)?;
        let how = format!("{total}, in sequences of {length}");
        Ok(dataset_of(self, Sequences { tokens, ends, total, length, schema }, &how))
    }
}

impl Sequences {
    /// The tokens of sequence `index`, with its last target.
    fn span(&self, index: u64) -> Range<u64> {
        index * self.length..(index + 1) * self.length + 1
    }

    /// The sample that holds `token`, and all the tokens of that sample.
    fn holder(&self, token: u64) -> (u64, Range<u64>) {
        let Some(ends) = self.ends.as_ref().map(numbers) else { return (token, token..token + 1) };
        let (document, end) = (ends.partition_point(|&end| u64::from_le_bytes(end) <= token), u64::from_le_bytes);
        (document as u64, document.checked_sub(1).map_or(0, |before| end(ends[before]))..end(ends[document]))
    }

    /// The first of `tokens`, and those that are stored with it.
    fn piece(&self, tokens: Range<u64>, cx: &mut Context) -> Result<Piece> {
        if self.ends.is_none() {
            let mut out = Taking::new(0..u64::MAX);
            if self.tokens.dataset.source.read_run(tokens.clone(), 0, &mut out, cx)? > 0
                && let (_, Some(piece)) = out.finish()
            {
                return Ok(piece);
            }
        }
        let (sample, own) = self.holder(tokens.start);
        let wanted = tokens.start - own.start..tokens.end.min(own.end) - own.start;
        self.tokens.piece((sample, wanted), |len| len == own.end - own.start, cx)
    }
}

impl Source for Sequences {
    fn count(&self) -> u64 {
        self.total.saturating_sub(1) / self.length
    }

    fn schema(&self) -> Result<&Schema> {
        Ok(&self.schema)
    }

    fn read(&self, index: u64, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        let (mut left, mut pieces) = (self.span(index), SmallVec::<[Piece; 2]>::new());
        while !left.is_empty() {
            let piece = self.piece(left.clone(), cx)?;
            left.start += piece.1.len() as u64;
            pieces.push(piece);
        }
        for field in 0..2 {
            if out.wants(field) {
                let row = (DType::I64, &[self.length as usize][..]);
                out.fill(field, row, cx, |to, _| join(&pieces, field, to.as_chunks_mut().0))?;
            }
        }
        Ok(())
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) -> Result<()> {
        fingerprint.step(("sequences", self.length));
        self.tokens.dataset.source.fingerprint(fingerprint)
    }

    fn byte_ranges<'a>(&'a self, index: u64, _: Wanted, ahead: &mut Ahead<'a>) {
        let mut left = self.span(index);
        while !left.is_empty() {
            let (sample, own) = self.holder(left.start);
            // Of a document that makes many sequences, little is needed.
            if own.end - own.start <= 16 * self.length {
                self.tokens.byte_ranges(sample, ahead);
            }
            // Of single tokens, one for each page or less, and the last.
            left.start = if self.ends.is_some() { own.end } else { (own.start + 512).min(left.end - 1).max(own.end) };
        }
    }

    fn origin(&self, index: u64) -> Option<PathBuf> {
        self.tokens.dataset.source.origin(self.holder(index * self.length).0)
    }

    fn block(&self, index: u64) -> Result<Block> {
        self.tokens.block(self.holder(index * self.length).0)
    }
}
