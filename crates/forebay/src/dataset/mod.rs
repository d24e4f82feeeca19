//! Datasets: a source, and the views and steps that stack on it.

mod cache;
mod call;
mod concat;
mod data_id;
mod declare;
mod fields;
mod groups;
mod image_files;
mod map;
mod mix;
mod open;
mod scan;
mod signal;
mod split;
mod subset;
mod tokens;
mod views;

use std::path::PathBuf;
use std::sync::Arc;

pub use cache::CacheOptions;
pub use call::Draws;
pub use concat::concat;
pub use data_id::DataId;
use data_id::Root;
pub use declare::Declared;
use forebay_core::random::Key;
use forebay_core::storage::{self, BlockCache};
use forebay_core::{
    Collector, CompressedSize, Context, Error, ErrorKind, Fingerprint, Result, Schema, Source, Value, optional,
    parallel,
};
pub use groups::Cell;
pub use mix::mix;
pub(crate) use open::open_in;
pub use open::{index, open, open_origin, open_through, open_with};
pub use split::{Shares, Together};

/// One sample's fields, by name.
pub type Sample = Vec<(String, Value)>;

/// Is asked now and then during long work, which stops if it fails.
pub type Interrupt<'a> = &'a dyn Fn() -> Result<()>;

/// Where a dataset's samples are stored.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Summary {
    /// The format's name.
    pub format: String,
    /// The number of files.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
    /// What reading one sample takes, in words.
    pub access: String,
}

type Summarise = dyn Fn() -> Result<Summary> + Send + Sync;

/// Samples that are fetched from a store as they are read.
#[derive(Clone)]
pub(crate) struct Remote {
    pub cache: forebay_remote::Cache,
    /// The size of the objects that hold many samples each.
    pub bytes: u64,
    /// The samples that were opened.
    pub samples: u64,
}

impl Remote {
    fn then(own: Option<Self>, other: Option<Self>) -> Option<Self> {
        own.into_iter().chain(other).reduce(|a, b| Self {
            bytes: a.bytes + b.bytes,
            samples: a.samples + b.samples,
            ..a
        })
    }
}

/// What a dataset passes on to all that are made from it.
#[derive(Clone, Default)]
pub(crate) struct Lineage {
    pub classes: Option<Arc<[String]>>,
    summarise: Option<Arc<Summarise>>,
    explanation: Option<Arc<str>>,
    /// The random steps so far, which numbers the stream of the next.
    pub random_steps: u64,
    pub callables: u64,
    /// Whether it has arrays of the caller's, which may be changed between epochs.
    pub is_borrowed: bool,
    is_cached: bool,
    /// Whether files of sound are decoded.
    pub has_sound: bool,
    pub compressed: CompressedSize,
    pub remote: Option<Remote>,
    signals: signal::Signals,
    /// A digest of the options that its files were opened with.
    opened_with: u64,
    root: Option<Arc<Root>>,
}

/// Samples by index. A dataset never changes, and cloning it or taking a part of it copies no data.
#[derive(Clone)]
pub struct Dataset {
    pub(crate) source: Arc<dyn Source>,
    pub(crate) lineage: Lineage,
}

impl Dataset {
    #[doc(hidden)]
    pub fn from_source(source: Arc<dyn Source>) -> Self {
        Self { source, lineage: Lineage::default() }.rooted(None)
    }

    /// Over memory that stays the caller's.
    #[doc(hidden)]
    pub fn from_borrowed(source: Arc<dyn Source>) -> Self {
        Self { source, lineage: Lineage { is_borrowed: true, ..Lineage::default() } }.rooted(None)
    }

    fn with(&self, source: impl Source + 'static) -> Self {
        Self { source: Arc::new(source), lineage: self.lineage.clone() }
    }

    /// The number of samples.
    pub fn len(&self) -> u64 {
        self.source.count()
    }

    /// Whether there are no samples.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The fields. After a callable they are learnt by calling it, which can fail.
    pub fn schema(&self) -> Result<&Schema> {
        self.source.schema()
    }

    /// The names that the numbers in `label` or `labels` stand for.
    pub fn classes(&self) -> Option<&[String]> {
        self.lineage.classes.as_deref()
    }

    /// Whether any step draws random numbers.
    pub fn is_random(&self) -> bool {
        self.lineage.random_steps > 0
    }

    /// The files that were opened, if any. For a folder this looks at every file.
    pub fn summary(&self) -> Result<Option<Summary>> {
        self.lineage.summarise.as_ref().map(|summarise| summarise()).transpose()
    }

    /// What its files were taken for and why, where the labels are from, and what was left out: a line for each fact.
    pub fn explain(&self) -> &str {
        self.lineage
            .explanation
            .as_deref()
            .unwrap_or("format: memory\nreading: a sample for each row or recording that was passed\n")
    }

    /// The file that sample `index` lies in.
    pub fn path(&self, index: u64) -> Result<Option<PathBuf>> {
        Ok(self.source.origin(self.checked(index.into())?))
    }

    /// Sample `index`, with fresh random draws.
    pub fn get(&self, index: u64) -> Result<Sample> {
        let values = self.values(index.into(), &mut Context::default())?;
        Ok(self.schema()?.names().map(str::to_owned).zip(values).collect())
    }

    /// The values of sample `index`, which counts from the end if negative.
    #[doc(hidden)]
    pub fn values(&self, index: i128, cx: &mut Context) -> Result<Vec<Value>> {
        self.values_drawn((index, self.fresh_seed()?), cx)
    }

    /// The same, with the draws of a seed.
    #[doc(hidden)]
    pub fn values_drawn(&self, (index, seed): (i128, u64), cx: &mut Context) -> Result<Vec<Value>> {
        let index = self.checked(index)?;
        cx.draws = Key::new(seed);
        self.schema()?;
        if self.lineage.compressed.widest > 0 {
            BlockCache::admit(self.lineage.compressed.widest);
        }
        let own = |value| match value {
            // A cache must not turn samples that could be written to into views.
            Value::Array(array) if self.lineage.is_cached => array.into_owned().map(Value::Array),
            Value::Bytes(bytes) if self.lineage.is_cached => bytes.detached().map(Value::Bytes),
            value => Ok(value),
        };
        storage::listen();
        let values = cx.vouched(|cx| Collector::read(&*self.source, index, cx)?.into_iter().map(own).collect());
        values.map_err(|error| self.blame(error, index))
    }

    /// Does `work`, whose [`parallel::map`] takes many more threads if the samples are remote.
    pub(crate) fn patiently<T>(&self, work: impl FnOnce() -> T) -> T {
        parallel::remotely(self.lineage.remote.is_some(), work)
    }

    /// Tells `fingerprint` whatever decides the values.
    pub(crate) fn tell(&self, fingerprint: &mut Fingerprint) -> Result<()> {
        fingerprint.step(self.lineage.opened_with);
        self.source.fingerprint(fingerprint)
    }

    /// Whether it has arrays of the caller's, which may be changed between epochs.
    #[doc(hidden)]
    pub fn is_borrowed(&self) -> bool {
        self.lineage.is_borrowed
    }

    /// Asks the system each time, since any state of our own would be shared with forked children.
    fn fresh_seed(&self) -> Result<u64> {
        let seed = if self.is_random() { getrandom::u64() } else { Ok(0) };
        seed.map_err(|error| Error::new(ErrorKind::Io, format!("the system gives no random numbers: {error}.")))
    }

    /// `index` as a position in range; a negative one counts from the end.
    pub(crate) fn checked(&self, index: i128) -> Result<u64> {
        let len = self.len();
        let position = u64::try_from(if index < 0 { index + i128::from(len) } else { index });
        let outside = || Error::new(ErrorKind::Index, format!("index {index} is out of range for {len} samples."));
        position.ok().filter(|&position| position < len).ok_or_else(outside)
    }

    /// Makes `error` that of sample `index`.
    pub(crate) fn blame(&self, error: Error, index: u64) -> Error {
        error.in_sample(index, optional(|| Ok(self.source.origin(index))).flatten())
    }
}
