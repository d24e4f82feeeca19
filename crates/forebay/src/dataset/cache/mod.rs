//! Keeping samples as they are at some point in the steps.

mod ranks;
mod record;
mod store;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use forebay_core::storage::{Ahead, Location, Region, Wanted, cache_folder};
use forebay_core::{Context, Error, Field, Fingerprint, Output, Reason, Result, Schema, Source, limits, parallel};
use record::Record;
use store::Store;

use super::Dataset;

/// The options of [`Dataset::cache`]. Start from the default and set what is needed.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CacheOptions {
    /// The folder for a file that processes share and that outlasts them. Without one, the cache is in memory.
    pub path: Option<PathBuf>,
    /// The most that is kept. By default half of the memory, and no bound on disk.
    pub max_bytes: Option<u64>,
    /// Names what the callables before it do.
    pub key: Option<String>,
}

struct Cached {
    source: Arc<dyn Source>,
    store: Arc<Store>,
    /// If other processes use the store: the sorted [versions](Context::versions) that its records stand for.
    versions: Option<Vec<u64>>,
    options: CacheOptions,
    /// Set once the store has failed to take a record.
    has_failed: AtomicBool,
    schema: Schema,
}

impl Dataset {
    /// Keeps each sample when it is first read, so that what comes before is done once.
    pub fn cache(&self, options: CacheOptions) -> Result<Self> {
        if self.is_random() {
            return Err(Error::usage(
                "a cache after a random step would repeat its first draws for ever. Put cache() before it.",
            ));
        }
        let decoded = |field: &Field| {
            let mut field = field.clone();
            field.encoded = None;
            field
        };
        let schema = Schema::new(self.schema()?.iter().map(decoded).collect())?;
        let (store, versions) = self.store(&options, &schema)?;
        let mut cached = self.with(Cached {
            source: self.source.clone(),
            store: store.into(),
            versions,
            options,
            has_failed: false.into(),
            schema,
        });
        cached.lineage.is_cached = true;
        Ok(cached.with_computed_signals())
    }

    fn store(&self, options: &CacheOptions, schema: &Schema) -> Result<(Store, Option<Vec<u64>>)> {
        let ranks = parallel::ranks_on_host() as u64;
        // Other processes can use it only if they can tell that it holds their samples.
        let fingerprint = || {
            Store::check_count(self.len())?;
            let mut fingerprint = Fingerprint::default();
            fingerprint.versions = Some(Vec::new());
            self.tell(&mut fingerprint).map(|()| fingerprint)
        };
        let mut fingerprint = (options.path.is_some() || ranks > 1).then(fingerprint).transpose()?;
        fingerprint = fingerprint.filter(|fingerprint| !fingerprint.is_opaque || options.key.is_some());
        if let Some(fingerprint) = &mut fingerprint {
            fingerprint.step(&options.key);
            fingerprint.content((self.len(), format!("{schema:?}")));
        }
        let mut versions = fingerprint.as_mut().and_then(|fingerprint| fingerprint.versions.take());
        versions.iter_mut().for_each(|versions| versions.sort_unstable());
        // Only the processes of one host see each other's writes at once.
        let name = |fingerprint: &Fingerprint, folder: &Path| {
            let (mut fingerprint, existing) =
                (fingerprint.clone(), Location::first(folder.ancestors().map(Location::local), Location::exists)?);
            fingerprint.step(
                (!existing.unwrap_or(Location::local(".")).is_local())
                    .then(|| rustix::system::uname().nodename().to_owned()),
            );
            Result::<_>::Ok(format!("{:016x}.forebay-cache", fingerprint.recipe() as u64))
        };
        let store = match (&options.path, fingerprint) {
            (Some(_), None) => Err(Error::usage(
                "a cache on disk cannot tell when a callable before it changes. Pass key=, such as \"v1\", \
                 and change it with the callable.",
            )),
            (Some(folder), Some(fingerprint)) => {
                let most = options.max_bytes.unwrap_or(u64::MAX);
                Store::in_file((folder, &name(&fingerprint, folder)?), fingerprint.digest(), self.len(), most)
            }
            (None, fingerprint) => {
                let note = |(fingerprint, folder): (Fingerprint, PathBuf)| {
                    Some((folder.join("ranks").join(name(&fingerprint, &folder).ok()?), fingerprint.digest()))
                };
                let shared = fingerprint.zip(cache_folder()).and_then(note);
                let most =
                    options.max_bytes.unwrap_or(limits::memory_share() / 2 * if shared.is_some() { ranks } else { 1 });
                Store::in_memory(self.len(), most, shared).map_err(|error| {
                    limits::no_memory(self.len().saturating_mul(8)).at(format_args!("the cache ({error})"))
                })
            }
        };
        Ok((store?, versions))
    }
}

impl Cached {
    /// Works out a record. Also says whether it is made of the data that the store stands for.
    fn build(&self, index: u64, wanted: &dyn Fn(usize) -> bool, cx: &mut Context) -> Result<(Vec<u8>, bool)> {
        cx.versions = self.versions.as_ref().map(|_| Vec::new());
        let reason = cx.reason;
        cx.reason = if reason == Reason::Example { reason } else { Reason::Cache };
        let record = cx.vouched(|cx| record::build(&*self.source, index, wanted, cx));
        cx.reason = reason;
        let is_known = |version: u64| self.versions.as_ref().is_some_and(|known| known.binary_search(&version).is_ok());
        let is_current = cx.versions.take().into_iter().flatten().all(is_known);
        Ok((record?, is_current))
    }

    fn deliver(&self, record: Record, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        (0..self.schema.len())
            .try_for_each(|field| if out.wants(field) { record.deliver(field, out, cx) } else { Ok(()) })
    }

    /// Stores `record`, unless there is no room.
    fn keep(&self, index: u64, record: &mut [u8], cx: &mut Context) -> Option<Record<'_>> {
        if self.has_failed.load(Relaxed) {
            return None;
        }
        let why = match (self.store.put(index, record), &self.options) {
            (Ok(None), _) if self.store.is_lost() => return None,
            (Ok(None), CacheOptions { path: None, max_bytes: None, .. }) => {
                "has reached half of the memory. Pass max_bytes= or a path".to_owned()
            }
            (Ok(kept), _) => return kept,
            (Err(error), CacheOptions { path: Some(path), .. }) => {
                format!("in {} cannot grow: {error}", path.display())
            }
            (Err(error), _) => format!("cannot grow: {error}"),
        };
        if !self.has_failed.swap(true, Relaxed) {
            cx.warn(format!("The cache {why}. Further samples are worked out each time."));
        }
        None
    }
}

impl Source for Cached {
    fn count(&self) -> u64 {
        self.source.count()
    }

    fn schema(&self) -> Result<&Schema> {
        Ok(&self.schema)
    }

    fn read(&self, index: u64, out: &mut dyn Output, cx: &mut Context) -> Result<()> {
        // A cache further up that others use takes only what it has seen read from the data.
        if cx.versions.is_some() {
            return self.source.read(index, out, cx);
        }
        if self.store.is_lost() {
            cx.warn("The cache's file was cut short, or its disk fails. Further samples are worked out each time.");
            return self.source.read(index, out, cx);
        }
        if self.store.is_named() {
            cx.touched.note_other(&self.store);
        }
        let known = self.store.get(index);
        let has = |field| known.is_some_and(|record| record.has(field));
        if (0..self.schema.len()).all(|field| has(field) || !out.wants(field)) {
            return known.map_or(Ok(()), |record| self.deliver(record, out, cx));
        }
        // Only what is asked for is worked out, so that a look at the labels decodes no image.
        let (mut record, is_current) = self.build(index, &|field| has(field) || out.wants(field), cx)?;
        if !is_current {
            cx.warn(
                "Some data has changed since it was opened or cached, and is left out of the cache. Open it again.",
            );
        }
        match is_current.then(|| self.keep(index, &mut record, cx)).flatten() {
            Some(kept) => self.deliver(kept, out, cx),
            None => self.deliver(Record(&Region::lasting(record), 0), out, cx),
        }
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) -> Result<()> {
        let was_opaque = fingerprint.is_opaque;
        self.source.fingerprint(fingerprint)?;
        if let Some(key) = &self.options.key {
            fingerprint.step(key);
            fingerprint.is_opaque = was_opaque;
        }
        Ok(())
    }

    fn below(&self, index: u64) -> Option<(&dyn Source, u64)> {
        Some((&*self.source, index))
    }

    fn byte_ranges<'a>(&'a self, index: u64, wanted: Wanted, ahead: &mut Ahead<'a>) {
        match (!self.store.is_lost()).then(|| self.store.peek(index)).flatten() {
            Some(Record(region, start)) => ahead.region(region, start as u64, 256),
            None => self.source.byte_ranges(index, wanted, ahead),
        }
    }
}
