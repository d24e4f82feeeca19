//! Recordings as samples.

use std::path::PathBuf;
use std::sync::Arc;

use forebay_core::signal::{Signal, Trace};
use forebay_core::storage::{Ahead, Wanted};
use forebay_core::{Block, CompressedSize, Context, DType, Field, Fingerprint, Output, Result, Schema, Source, Spans};

type Signals = Vec<Arc<dyn Signal>>;

/// Samples with the one field `signal`.
pub struct Recordings {
    signals: Signals,
    /// The signals of each file, and its path.
    pub files: Spans,
    paths: Vec<Option<PathBuf>>,
    schema: Schema,
}

impl Recordings {
    pub fn new(files: Vec<(Option<PathBuf>, Signals)>) -> Result<Self> {
        let (paths, by_file): (_, Vec<_>) = files.into_iter().unzip();
        let (files, signals) = (Spans::of(by_file.iter().map(|own| own.len() as u64)), by_file.concat());
        let mut fields = signals.iter().map(|signal| Field::array("signal", DType::F32, &signal.axes().shape()));
        let mut field = fields.next().unwrap_or_else(|| Field::varying("signal", DType::F32, vec![None; 2]));
        fields.for_each(|other| _ = field.widen(&other));
        field.is_signal = true;
        Ok(Self { signals, files, paths, schema: Schema::new(vec![field])? })
    }

    pub fn compressed(&self) -> CompressedSize {
        self.signals.iter().map(|signal| signal.compressed(&[])).fold(CompressedSize::default(), CompressedSize::then)
    }
}

impl Source for Recordings {
    fn count(&self) -> u64 {
        self.signals.len() as u64
    }

    fn schema(&self) -> Result<&Schema> {
        Ok(&self.schema)
    }

    fn read(&self, index: u64, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        if out.wants(0) { out.put(0, Trace(self.signals[index as usize].clone()).into(), cx) } else { Ok(()) }
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) -> Result<()> {
        let firsts = (0..self.files.parts()).filter_map(|file| self.files.range(file).next());
        firsts.for_each(|first| self.signals[first as usize].fingerprint(fingerprint));
        Ok(())
    }

    fn byte_ranges<'a>(&'a self, index: u64, wanted: Wanted, ahead: &mut Ahead<'a>) {
        let signal = &self.signals[index as usize];
        if ahead.is_remote() && wanted.has(0) {
            signal.byte_ranges(0..signal.axes().n_times, ahead);
        }
    }

    fn origin(&self, index: u64) -> Option<PathBuf> {
        self.paths[self.files.locate(index).0].clone()
    }

    fn block(&self, index: u64) -> Result<Block> {
        let ((file, within), [channels, times]) =
            (self.files.locate(index), self.signals[index as usize].axes().shape());
        Ok(Block::plain(within, 4 * (channels * times) as u64).within(file, self.files.length(file) - within))
    }

    fn signal(&self, index: u64, _: &mut Context) -> Result<Option<Arc<dyn Signal>>> {
        Ok(Some(self.signals[index as usize].clone()))
    }
}
