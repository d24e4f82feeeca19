//! S3, Google Cloud Storage and Azure.

mod client;
mod session;
mod upload;

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use forebay_core::digest;
use object_store::list::PaginatedListOptions;
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStoreExt};
use session::Session;

use super::pages::{self, Page, Stretch};
use super::settings::Settings;
use super::{Entry, Listed, Service, Version, tag};
use crate::failure::{Failure, Outcome, Retries};
use crate::network;
use crate::url::Scheme;

/// S3 copies no larger object in one request.
const MOST_COPIED: u64 = 5 << 30;

pub struct Cloud {
    session: Session,
    retries: Retries,
}

fn path(key: &str) -> Outcome<Path> {
    Path::parse(key).map_err(|_| Failure::Absent)
}

fn version(meta: &ObjectMeta) -> Version {
    Version { size: meta.size, tag: meta.e_tag.as_deref().map_or_else(|| digest(meta.last_modified.timestamp()), tag) }
}

impl Cloud {
    pub fn new(settings: Settings, retries: Retries) -> Self {
        Self { session: Session::new(settings), retries }
    }

    async fn call<T, F: Future<Output = object_store::Result<T>>>(
        &self,
        call: impl Fn(Arc<dyn client::Api>) -> F,
    ) -> Outcome<T> {
        self.retries.run(|| self.session.call(&call)).await
    }

    async fn size(&self, path: &Path) -> Outcome<u64> {
        self.session.call(|api| async move { api.head(path).await }).await.map(|meta| meta.size)
    }

    /// One page of the folder whose keys begin with `prefix`.
    async fn page(&self, prefix: &str, Stretch { after, token, .. }: Stretch) -> Outcome<Page> {
        let offset = after.filter(|_| token.is_none()).map(|after| format!("{prefix}{after}"));
        let options =
            &PaginatedListOptions { offset, delimiter: Some("/".into()), page_token: token, ..Default::default() };
        let asked = Some(prefix).filter(|prefix| !prefix.is_empty());
        let page = self.call(|api| async move { api.list_paginated(asked, options.clone()).await }).await?;
        // This leaves out the empty object that some tools make for the folder itself.
        let name =
            |path: &Path| path.as_ref().strip_prefix(prefix).filter(|name| !name.contains('/')).map(str::to_owned);
        let files =
            page.result.objects.iter().filter_map(|meta| Some((name(&meta.location)?, Entry::File(version(meta)))));
        let folders = page.result.common_prefixes.iter().filter_map(|path| Some((name(path)? + "/", Entry::Folder)));
        Ok((files.chain(folders).collect(), page.page_token.filter(|token| !token.is_empty())))
    }
}

#[async_trait]
impl Service for Cloud {
    fn retries(&self) -> &Retries {
        &self.retries
    }

    fn identity(&self, _key: &str) -> String {
        let settings = &self.session.settings;
        format!("{:?}", (settings.endpoint(), settings.values.get("azure_storage_account_name")))
    }

    async fn head(&self, key: &str) -> Option<Outcome<Entry>> {
        let head = async {
            let path = &path(key)?;
            self.call(|api| async move { api.head(path).await }).await.map(|meta| Entry::File(version(&meta)))
        };
        Some(head.await)
    }

    async fn list(self: Arc<Self>, folder: &str, most: usize) -> Outcome<Listed> {
        let (prefix, settings) =
            (if folder.is_empty() { String::new() } else { format!("{folder}/") }, &self.session.settings);
        // Azure's older services cannot start after a name, and S3's directory buckets do not sort.
        let can_skip = settings.scheme != Scheme::Azure && !settings.root.ends_with("--x-s3");
        pages::list(most, can_skip, |stretch| self.page(&prefix, stretch)).await
    }

    async fn get(&self, key: &str, expected: Version, range: Range<u64>) -> Outcome<Bytes> {
        let (path, range) = (&path(key)?, &range);
        // The answer's own ETag is compared, since not every store heeds `If-Match`.
        let get = |api: Arc<dyn client::Api>| async move {
            let answer = api.get_opts(path, GetOptions::new().with_range(Some(range.clone()))).await?;
            if version(&answer.meta) == expected { answer.bytes().await.map(Some) } else { Ok(None) }
        };
        let whole = || async {
            let bytes = self.session.call(get).await?.ok_or(Failure::Changed)?;
            network::count_bytes(bytes.len());
            let is_whole = bytes.len() as u64 == range.end - range.start;
            if is_whole { Ok(bytes) } else { Err(Failure::Passing("its answer broke off".to_owned())) }
        };
        self.retries.run(whole).await
    }

    fn upload(self: Arc<Self>, key: &str, content: &mut dyn Read) -> std::io::Result<Outcome<()>> {
        path(key).map_or_else(|failure| Ok(Err(failure)), |path| upload::upload(&self, &path, content))
    }

    async fn remove(&self, key: &str) -> Outcome<()> {
        let path = &path(key)?;
        self.call(|api| async move { api.delete(path).await }).await
    }

    async fn copy(&self, from: &str, to: &str) -> Outcome<bool> {
        let (from, to) = (&path(from)?, &path(to)?);
        let size = self.retries.run(|| self.size(from)).await?;
        if size > MOST_COPIED && self.session.settings.scheme == Scheme::S3 {
            return Ok(false);
        }
        match self.call(|api| async move { api.copy(from, to).await }).await {
            Err(Failure::Refused(_)) => return Ok(false),
            copied => copied?,
        }
        // Azure may answer before it has copied, and until then shows an empty object.
        let pending = || Failure::Passing("a copy within it is not finished".to_owned());
        self.retries.run(|| async { (self.size(to).await? == size).then_some(true).ok_or_else(pending) }).await
    }
}
