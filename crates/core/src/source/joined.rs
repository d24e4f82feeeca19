//! Sources, one after another.

use std::ops::Range;
use std::sync::Arc;

use crate::{Array, Block, Context, Fingerprint, Output, Result, Schema, Source, Spans};

/// The samples of several sources that have the same fields in the same order.
pub struct Joined {
    parts: Vec<Arc<dyn Source>>,
    spans: Spans,
    schema: Schema,
}

impl Joined {
    /// Joins `parts`, all of which `schema` describes.
    pub fn new(parts: Vec<Arc<dyn Source>>, schema: Schema) -> Self {
        Self { spans: Spans::of(parts.iter().map(|part| part.count())), parts, schema }
    }
}

impl Source for Joined {
    fn count(&self) -> u64 {
        self.spans.total()
    }

    fn schema(&self) -> Result<&Schema> {
        Ok(&self.schema)
    }

    fn read(&self, index: u64, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        let (part, index) = self.spans.locate(index);
        self.parts[part].read(index, out, cx)
    }

    fn read_run(&self, rows: Range<u64>, field: usize, out: &mut dyn Output, cx: &mut Context) -> Result<u64> {
        let (part, start) = self.spans.locate(rows.start);
        self.parts[part].read_run(start..self.spans.length(part).min(start + (rows.end - rows.start)), field, out, cx)
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) -> Result<()> {
        fingerprint.step(("joined", self.parts.len()));
        self.parts.iter().try_for_each(|part| part.fingerprint(fingerprint))
    }

    fn below(&self, index: u64) -> Option<(&dyn Source, u64)> {
        let (part, index) = self.spans.locate(index);
        Some((&*self.parts[part], index))
    }

    fn block(&self, index: u64) -> Result<Block> {
        let (part, within) = self.spans.locate(index);
        Ok(self.parts[part].block(within)?.within(part, self.spans.range(part).end - index))
    }

    fn column(&self, field: usize, cx: &mut Context) -> Result<Option<Array>> {
        if let [part] = &self.parts[..] { part.column(field, cx) } else { Ok(None) }
    }
}
