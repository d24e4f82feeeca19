//! Web servers. Headers and passwords go to the host that the user named, and to no other.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use forebay_core::fork::ForkSafe;
use forebay_core::{Error, Result};
use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, Response, StatusCode, Url};

use super::{Entry, Listed, Service, Turns, Version, tag, unknown_option};
use crate::failure::{Failure, Outcome, Retries};
use crate::network;

const MOST_REDIRECTS: usize = 10;
/// Where an object of this size was redirected to is remembered, since it is asked for in many ranges.
const REMEMBERED_FROM: u64 = 256 << 10;
/// From a server without ranges, an object comes whole, through memory.
const MOST_WHOLE: u64 = 1 << 30;

/// Requests that start at one host.
pub struct Host {
    pub base: Url,
    headers: HeaderMap,
    redirects: ForkSafe<HashMap<Url, Url>>,
    turns: Turns,
}

pub fn header_of(response: &Response, name: HeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

/// The body, which may have `most` bytes.
pub async fn body(mut response: Response, most: u64) -> Outcome<Vec<u8>> {
    let mut bytes = Vec::with_capacity(response.content_length().unwrap_or(0).min(most) as usize);
    while let Some(chunk) = response.chunk().await.map_err(|error| Failure::of_transport(&error))? {
        if (bytes.len() + chunk.len()) as u64 > most {
            return Err(Failure::Refused("it sends more than was asked for".to_owned()));
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

/// Where the body starts in its object, and the object's size.
fn extent(response: &Response) -> Option<(u64, u64)> {
    if response.status() != StatusCode::PARTIAL_CONTENT {
        return Some((0, response.content_length()?));
    }
    let (range, size) = header_of(response, header::CONTENT_RANGE)?.strip_prefix("bytes ")?.split_once('/')?;
    range.split_once('-')?.0.parse().ok().zip(size.parse().ok())
}

fn tag_of(response: &Response) -> Option<u64> {
    header_of(response, header::ETAG).or(header_of(response, header::LAST_MODIFIED)).map(tag)
}

impl Host {
    pub fn new(base: &str, headers: Vec<(String, String)>) -> Result<Self> {
        let base = Url::parse(base).ok().filter(|url| url.scheme().starts_with("http"));
        let base = base.ok_or_else(|| Error::usage("the host or the endpoint is no valid URL. Check its spelling."))?;
        let parse = |(name, value): (String, String)| {
            let header = HeaderName::try_from(&name).ok().zip(HeaderValue::try_from(value).ok());
            header
                .ok_or_else(|| Error::usage(format!("the header {name:?} has a character that it may not. Check it.")))
        };
        let headers = headers.into_iter().map(parse).collect::<Result<_>>()?;
        Ok(Self { base, headers, redirects: ForkSafe::default(), turns: Turns::default() })
    }

    /// The base, and then each name in `paths`.
    pub fn url(&self, paths: &[&str]) -> Url {
        let (mut url, names) = (self.base.clone(), paths.iter().flat_map(|path| path.split('/')));
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(names.filter(|name| !name.is_empty()));
        }
        url
    }

    /// The answer to one GET, after any redirects, if it is a success.
    pub async fn send(&self, mut url: Url, range: Option<&Range<u64>>) -> Outcome<Response> {
        for _ in 0..MOST_REDIRECTS {
            let mut request = network::client(url.scheme(), &Method::GET)?.get(url.clone());
            if url.origin() == self.base.origin() {
                request = request.headers(self.headers.clone());
            }
            if let Some(range) = range {
                request = request.header(header::RANGE, format!("bytes={}-{}", range.start, range.end - 1));
            }
            let response = request.header(header::ACCEPT_ENCODING, "identity").send().await;
            let response = response.map_err(|error| Failure::of_transport(&error))?;
            let next = header_of(&response, header::LOCATION).and_then(|next| url.join(next).ok());
            match next.filter(|next| response.status().is_redirection() && next.scheme().starts_with("http")) {
                Some(next) => url = next,
                None if response.status().is_success() => return Ok(response),
                None => return Err(Failure::of_status(response.status(), "")),
            }
        }
        Err(Failure::Refused("its redirects do not end".to_owned()))
    }

    /// As [`send`](Self::send), but straight to where `url` led before, for as long as that works.
    async fn send_on(&self, url: &Url, range: &Range<u64>) -> Outcome<Response> {
        let mut stale = None;
        loop {
            let turn = self.turns.take(url.as_str()).await;
            let known = self.redirects.lock().get(url).cloned();
            let Some(known) = known.filter(|known| Some(known) != stale.as_ref()) else {
                let response = self.send(url.clone(), Some(range)).await?;
                self.redirects.lock().insert(url.clone(), response.url().clone());
                return Ok(response);
            };
            drop(turn);
            match self.send(known.clone(), Some(range)).await {
                Err(Failure::Denied(_) | Failure::Absent | Failure::Refused(_)) if known != *url => stale = Some(known),
                outcome => return outcome,
            }
        }
    }

    /// Exactly `range` of an object of `size` bytes, which must have `tag` if that is given and it has any.
    pub async fn get(&self, url: &Url, (size, tag): (u64, Option<u64>), range: &Range<u64>) -> Outcome<Bytes> {
        let response = match size {
            REMEMBERED_FROM.. => self.send_on(url, range).await,
            _ => self.send(url.clone(), Some(range)).await,
        }?;
        let no_extent = || Failure::Refused("it does not say which bytes it sends".to_owned());
        let (start, own_size) = extent(&response).ok_or_else(no_extent)?;
        if own_size != size || tag.zip(tag_of(&response)).is_some_and(|(tag, own)| tag != own) {
            return Err(Failure::Changed);
        }
        let is_part = response.status() == StatusCode::PARTIAL_CONTENT;
        let bytes = Bytes::from(body(response, if is_part { range.end - range.start } else { MOST_WHOLE }).await?);
        network::count_bytes(bytes.len());
        if start > range.start || start + (bytes.len() as u64) < range.end {
            return Err(Failure::Passing("it sent other bytes than were asked for".to_owned()));
        }
        Ok(bytes.slice((range.start - start) as usize..(range.end - start) as usize))
    }
}

/// The URLs that the user named, by key, with a signature intact; and the query for all others.
type Named = (HashMap<String, Url>, Option<String>);

pub struct Server {
    host: Host,
    named: ForkSafe<Named>,
    lacks_ranges: AtomicBool,
    retries: Retries,
}

/// Whether a parameter of a query only grants access, and so may differ for one object.
fn is_signature(name: &str) -> bool {
    const NAMES: [&str; 18] = [
        "sig",
        "se",
        "st",
        "sp",
        "sv",
        "sr",
        "spr",
        "skoid",
        "sktid",
        "skt",
        "ske",
        "expires",
        "signature",
        "policy",
        "key-pair-id",
        "awsaccesskeyid",
        "googleaccessid",
        "token",
    ];
    let name = name.to_lowercase();
    name.starts_with("x-amz-") || name.starts_with("x-goog-") || NAMES.contains(&&*name)
}

impl Server {
    pub fn new(url: &crate::url::Url, settings: &[(String, String)], retries: Retries) -> Result<Self> {
        let header = |(name, value): &(String, String)| match name.strip_prefix("headers.") {
            Some(name) => Ok((name.to_owned(), value.clone())),
            None => Err(unknown_option(name, "headers and retry_seconds")),
        };
        let mut headers = settings.iter().map(header).collect::<Result<Vec<_>>>()?;
        let basic = |login: &String| format!("Basic {}", BASE64_STANDARD.encode(login));
        headers.extend(url.login.as_ref().map(|login| ("authorization".to_owned(), basic(login))));
        Ok(Self {
            host: Host::new(&url.root, headers)?,
            named: ForkSafe::default(),
            lacks_ranges: false.into(),
            retries,
        })
    }

    fn url(&self, key: &str) -> Url {
        let (named, query) = &*self.named.lock();
        named.get(key).cloned().unwrap_or_else(|| {
            let mut url = self.host.url(&[key]);
            url.set_query(query.as_deref());
            url
        })
    }

    /// It asks for one byte, since a signed URL allows no other method.
    async fn look(&self, url: &Url) -> Outcome<Entry> {
        let response = match self.host.send(url.clone(), Some(&(0..1))).await {
            Err(Failure::Changed) => return Ok(Entry::File(Version { size: 0, tag: 0 })),
            response => response?,
        };
        if response.url().path().ends_with('/') {
            return Ok(Entry::Folder);
        }
        let copy = |why: &str| Failure::Usage(format!("the server {why}. Download the file, and open that."));
        let (_, size) = extent(&response).ok_or_else(|| copy("does not say how large this is"))?;
        // With nothing that tells one version from another, no other opening may use these bytes.
        let tag = tag_of(&response).unwrap_or_else(|| getrandom::u64().unwrap_or(0));
        match (response.status(), size) {
            // Its connection then serves the next request.
            (StatusCode::PARTIAL_CONTENT, _) => _ = body(response, 1).await?,
            (_, MOST_WHOLE..) => return Err(copy("sends no parts of files, and this one is over 1 GB")),
            (_, 2..) => self.lacks_ranges.store(true, Relaxed),
            _ => {}
        }
        Ok(Entry::File(Version { size, tag }))
    }
}

#[async_trait]
impl Service for Server {
    fn retries(&self) -> &Retries {
        &self.retries
    }

    fn identity(&self, key: &str) -> String {
        let url = self.url(key);
        format!("{:?}", url.query_pairs().filter(|(name, _)| !is_signature(name)).collect::<Vec<_>>())
    }

    fn name(&self, url: &crate::url::Url) -> Result<()> {
        let mut whole = self.host.base.clone();
        whole.set_path(&url.typed_key);
        whole.set_query(url.query.as_deref());
        let (named, query) = &mut *self.named.lock();
        if named.insert(url.key.clone(), whole.clone()).is_some_and(|earlier| earlier != whole) {
            let message = "two URLs differ only in their queries. Open them apart, and concat().";
            return Err(Error::usage(message).in_file(url.path()));
        }
        *query = query.take().or(url.query.clone());
        Ok(())
    }

    async fn head(&self, key: &str) -> Option<Outcome<Entry>> {
        let url = self.url(key);
        Some(match key.contains('{') {
            true => Err(Failure::Absent),
            false if url.path().ends_with('/') => Ok(Entry::Folder),
            false => self.retries.run(|| self.look(&url)).await,
        })
    }

    fn has_listings(&self) -> bool {
        false
    }

    async fn list(self: Arc<Self>, _folder: &str, _most: usize) -> Outcome<Listed> {
        let message = "a web server does not list its folders. Name the files by a list or by braces, as in \
                       train-{000..127}.tar, or open a table of them with files=.";
        Err(Failure::Usage(message.to_owned()))
    }

    fn has_ranges(&self) -> bool {
        !self.lacks_ranges.load(Relaxed)
    }

    async fn get(&self, key: &str, version: Version, range: Range<u64>) -> Outcome<Bytes> {
        let url = self.url(key);
        self.retries.run(|| self.host.get(&url, (version.size, Some(version.tag)), &range)).await
    }
}
