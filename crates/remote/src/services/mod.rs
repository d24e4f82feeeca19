//! What each kind of store is asked, and how. Nothing here remembers an answer about an object.

mod cloud;
mod hub;
mod pages;
mod settings;
mod web;

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use forebay_core::fork::PerProcess;
use forebay_core::storage::StorageOptions;
use forebay_core::{Error, Result, checksum};

use crate::failure::{Failure, Outcome, Retries};
use crate::url::{Scheme, Url};

/// With the longest wait for one answer, this stays under two minutes.
const PATIENCE: Duration = Duration::from_secs(60);

/// One version of an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version {
    pub size: u64,
    /// A digest of its ETag, or of what stands in for that.
    pub tag: u64,
}

/// What a name leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    File(Version),
    Folder,
}

/// Entries of a folder, in any order, and whether they are all.
pub type Listed = (Vec<(String, Entry)>, bool);

/// A listing and a download spell one ETag differently.
fn tag(etag: &str) -> u64 {
    checksum(etag.trim_start_matches("W/").trim_matches('"').as_bytes())
}

pub fn read_only<T>() -> Outcome<T> {
    Err(Failure::Usage("Forebay writes only to s3://, gs://, az:// and local paths. Choose one of those.".to_owned()))
}

/// One bucket, host or repository. Each call retries.
#[async_trait]
pub trait Service: Send + Sync {
    fn retries(&self) -> &Retries;

    /// What tells its objects from others of the same name, as the endpoint does. It holds nothing that is renewed.
    fn identity(&self, key: &str) -> String;

    /// Hears of each URL that the user named.
    fn name(&self, _url: &Url) -> Result<()> {
        Ok(())
    }

    /// What `key` leads to, going by its own name. `None` where only the listing of its folder tells.
    async fn head(&self, key: &str) -> Option<Outcome<Entry>>;

    /// Whether [`list`](Self::list) works.
    fn has_listings(&self) -> bool {
        true
    }

    /// At least `most` entries of a folder, or all.
    async fn list(self: Arc<Self>, folder: &str, most: usize) -> Outcome<Listed>;

    /// Whether a part of an object can be had.
    fn has_ranges(&self) -> bool {
        true
    }

    /// Exactly `range` of this version.
    async fn get(&self, key: &str, version: Version, range: Range<u64>) -> Outcome<Bytes>;

    /// Makes `content` the object. It waits, and so is not called within the runtime.
    fn upload(self: Arc<Self>, _key: &str, _content: &mut dyn Read) -> std::io::Result<Outcome<()>> {
        Ok(read_only())
    }

    async fn remove(&self, _key: &str) -> Outcome<()> {
        read_only()
    }

    /// As [`Store::copy`](forebay_core::storage::Store::copy).
    async fn copy(&self, _from: &str, _to: &str) -> Outcome<bool> {
        read_only()
    }
}

/// The service for the root of `url`. It is asked nothing yet.
pub fn connect(url: &Url, options: &StorageOptions) -> Result<Arc<dyn Service>> {
    let (mut options, mut patience) = (options.clone(), PATIENCE);
    for (_, text) in options.settings.extract_if(.., |(name, _)| name == "retry_seconds") {
        let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        patience = seconds.ok_or_else(|| Error::usage("retry_seconds in storage_options= must be 0 or more."))?;
    }
    let retries = Retries::new(patience);
    Ok(match url.scheme {
        Scheme::Web => Arc::new(web::Server::new(url, &options.settings, retries)?),
        Scheme::Hub => Arc::new(hub::Repository::new(url, &options.settings, retries)?),
        _ => Arc::new(cloud::Cloud::new(settings::Settings::new(url, &options)?, retries)),
    })
}

fn unknown_option(name: &str, known: &str) -> Error {
    Error::usage(format!("storage_options= has {name:?}, which this store does not take. It takes {known}."))
}

/// Locks by name, so that tasks which need the same answer wait for one request.
#[derive(Default)]
pub struct Turns(PerProcess<Vec<tokio::sync::Mutex<()>>>);

impl Turns {
    pub async fn take(&self, name: &str) -> tokio::sync::MutexGuard<'_, ()> {
        let locks = self.0.get_or(|| (0..1024).map(|_| Default::default()).collect());
        locks[checksum(name.as_bytes()) as usize % locks.len()].lock().await
    }
}
