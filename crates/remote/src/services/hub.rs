//! A dataset on the Hugging Face Hub, at the commit that its revision stood for when it was first asked.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use bytes::Bytes;
use forebay_core::fork::set_once;
use forebay_core::storage::Location;
use forebay_core::{Result, optional};
use reqwest::Url;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::web::{Host, body, header_of};
use super::{Entry, Listed, Service, Version, tag, unknown_option};
use crate::failure::{Failure, Outcome, Retries};

const MOST_JSON: u64 = 256 << 20;

pub struct Repository {
    host: Host,
    /// `owner/name`
    name: String,
    revision: String,
    commit: OnceLock<String>,
    retries: Retries,
}

#[derive(Deserialize)]
struct Revision {
    sha: String,
}

#[derive(Deserialize)]
struct TreeEntry {
    #[serde(rename = "type")]
    kind: String,
    path: String,
    #[serde(default)]
    size: u64,
    oid: String,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The token that the Hub's own library would send.
fn usual_token() -> Option<String> {
    let saved = || {
        let caches = || variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")? + "/.cache"));
        let home = || variable("HF_HOME").or_else(|| Some(caches()? + "/huggingface"));
        let file: PathBuf = variable("HF_TOKEN_PATH").or_else(|| Some(home()? + "/token"))?.into();
        String::from_utf8(optional(|| Location::local(file).read())?).ok()
    };
    variable("HF_TOKEN").or_else(|| variable("HUGGING_FACE_HUB_TOKEN")).or_else(saved)
}

impl Repository {
    pub fn new(url: &crate::url::Url, settings: &[(String, String)], retries: Retries) -> Result<Self> {
        let (mut token, mut endpoint) = (usual_token(), variable("HF_ENDPOINT"));
        for (name, value) in settings {
            match &**name {
                "token" => token = (value != "false").then(|| value.clone()),
                "endpoint" => endpoint = Some(value.clone()),
                name => return Err(unknown_option(name, "token, endpoint and retry_seconds")),
            }
        }
        let headers = token.map(|token| ("authorization".to_owned(), format!("Bearer {}", token.trim())));
        let host = Host::new(endpoint.as_deref().unwrap_or("https://huggingface.co"), Vec::from_iter(headers))?;
        let repository = url.root.trim_start_matches("hf://datasets/");
        let (name, revision) = repository.split_once('@').unwrap_or((repository, "main"));
        let revision = percent_encoding::percent_decode_str(revision).decode_utf8_lossy().into_owned();
        Ok(Self { host, name: name.to_owned(), revision, commit: OnceLock::new(), retries })
    }

    /// An answer of the API, and the URL of its next page.
    async fn ask<T: DeserializeOwned>(&self, url: &Url) -> Outcome<(T, Option<Url>)> {
        let request = || async {
            let response = self.host.send(url.clone(), None).await?;
            let next = header_of(&response, reqwest::header::LINK).and_then(|links| {
                let next = links.split('<').find(|link| link.contains("rel=\"next\""))?;
                url.join(next.split_once('>')?.0).ok()
            });
            let answer = serde_json::from_slice(&body(response, MOST_JSON).await?);
            Ok((answer.map_err(|_| Failure::Refused("it does not answer as the Hub does".to_owned()))?, next))
        };
        self.retries.run(request).await
    }

    async fn commit(&self) -> Outcome<&str> {
        if let Some(commit) = self.commit.get() {
            return Ok(commit);
        }
        let mut url = self.host.url(&["api/datasets", &self.name, "revision"]);
        _ = url.path_segments_mut().map(|mut path| _ = path.push(&self.revision));
        // Otherwise the answer names every file.
        url.set_query(Some("expand=sha"));
        let (revision, _) = self.ask::<Revision>(&url).await.map_err(|failure| match failure {
            Failure::Denied(why) => {
                Failure::Denied(why + ", as it does if a dataset is private or is not there; set HF_TOKEN")
            }
            other => other,
        })?;
        Ok(set_once(&self.commit, revision.sha).as_str())
    }
}

#[async_trait]
impl Service for Repository {
    fn retries(&self) -> &Retries {
        &self.retries
    }

    fn identity(&self, _key: &str) -> String {
        self.host.base.origin().ascii_serialization()
    }

    async fn head(&self, _key: &str) -> Option<Outcome<Entry>> {
        None
    }

    async fn list(self: Arc<Self>, folder: &str, most: usize) -> Outcome<Listed> {
        let mut next = Some(self.host.url(&["api/datasets", &self.name, "tree", self.commit().await?, folder]));
        let mut entries = Vec::new();
        while let Some(url) = next.take_if(|_| entries.len() < most) {
            let page: Vec<TreeEntry>;
            (page, next) = self.ask(&url).await?;
            next = next.filter(|_| !page.is_empty());
            entries.extend(page.into_iter().filter_map(|TreeEntry { kind, path, size, oid }| {
                let entry =
                    if kind == "directory" { Entry::Folder } else { Entry::File(Version { size, tag: tag(&oid) }) };
                let (above, name) = path.rsplit_once('/').unwrap_or(("", &path));
                (above == folder).then(|| (name.to_owned(), entry))
            }));
        }
        Ok((entries, next.is_none()))
    }

    async fn get(&self, key: &str, version: Version, range: Range<u64>) -> Outcome<Bytes> {
        let url = self.host.url(&["datasets", &self.name, "resolve", self.commit().await?, key]);
        // A commit never changes, and the ETag is that of whichever host holds the bytes.
        self.retries.run(|| self.host.get(&url, (version.size, None), &range)).await
    }
}
