//! URLs as users type them, and as paths. A path never has a password or a query, so it can be shown anywhere.

use std::path::Path;

use forebay_core::storage::url_scheme;
use forebay_core::{Error, Result};
use percent_encoding::percent_decode_str;

/// Who serves a URL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    S3,
    Gcs,
    Azure,
    Hub,
    Web,
}

impl Scheme {
    fn of(name: &str) -> Option<Self> {
        Some(match name {
            "s3" | "s3a" => Self::S3,
            "gs" | "gcs" => Self::Gcs,
            "az" | "abfs" | "abfss" => Self::Azure,
            "hf" => Self::Hub,
            "http" | "https" => Self::Web,
            _ => return None,
        })
    }
}

/// A URL, taken apart.
pub struct Url {
    pub scheme: Scheme,
    /// The bucket, the host or the repository, with its scheme.
    pub root: String,
    /// The rest of its path, with no slash at either end.
    pub key: String,
    /// The same as it was typed.
    pub typed_key: String,
    pub query: Option<String>,
    /// `user:password`
    pub login: Option<String>,
}

/// What comes before a query, and that. Outside the web, a `?` is more often part of a glob.
fn split_query(text: &str, is_web: bool) -> (&str, Option<&str>) {
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    let begins = |&(at, _): &(usize, _)| is_web || text[at + 1..].split_once('=').is_some_and(|own| is_name(own.0));
    text.match_indices('?').find(begins).map_or((text, None), |(at, _)| (&text[..at], Some(&text[at + 1..])))
}

/// The Hub's names of revisions may hold slashes, which would pass for folders.
fn with_whole_revision(rest: &str) -> String {
    let mut parts: Vec<_> = rest.splitn(6, '/').map(str::to_owned).collect();
    if matches!(&parts[..], [_, _, name, kind, _, ..] if name.ends_with("@refs") && ["convert", "pr"].contains(&&**kind))
    {
        let revision = parts.drain(2..5).collect::<Vec<_>>().join("%2F");
        parts.insert(2, revision);
    }
    parts.join("/").replacen("@~parquet", "@refs%2Fconvert%2Fparquet", 1)
}

/// The root and the key of a path, if it lies in a root.
pub fn split(path: &Path) -> Option<(String, String)> {
    let (name, rest) = path.to_str()?.split_once(":/")?;
    let mut parts = Vec::new();
    for part in rest.split('/') {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop()?,
            part => parts.push(part),
        }
    }
    let (root, key) = parts.split_at_checked(if Scheme::of(name)? == Scheme::Hub { 3 } else { 1 })?;
    Some((format!("{name}://{}", root.join("/")), key.join("/")))
}

impl Url {
    /// `None` for a local path.
    pub fn parse(path: &Path) -> Result<Option<Self>> {
        let Some(name) = url_scheme(path) else { return Ok(None) };
        let refused = |why: &str| Error::usage(format!("{name}://... {why}"));
        let scheme = Scheme::of(&name).ok_or_else(|| {
            refused("is a URL that Forebay cannot reach. Use s3://, gs://, az://, hf://, http(s):// or a local path.")
        })?;
        let text = path.to_str().ok_or_else(|| refused("is not UTF-8. Check its spelling."))?;
        let (rest, query) = split_query(text[name.len() + 1..].trim_start_matches('/'), scheme == Scheme::Web);
        let (host, typed_key) = rest.split_once('/').unwrap_or((rest, ""));
        let (login, host) = match host.rsplit_once('@') {
            Some((login, host)) if scheme != Scheme::Azure => (Some(login), host),
            _ => (None, host),
        };
        // A slash in a secret leaves its start where the host should be.
        let has_port = |(_, port): (_, &str)| scheme == Scheme::Web && port.parse::<u16>().is_ok();
        if (scheme != Scheme::Web && login.is_some())
            || !(host.ends_with(']') || host.rsplit_once(':').is_none_or(has_port))
        {
            return Err(refused("has a password, or a port, that cannot be used. Pass keys in storage_options=."));
        }
        if query.is_some() && !matches!(scheme, Scheme::Web | Scheme::Azure) {
            return Err(refused("has a query, which this store does not take. Pass keys in storage_options=."));
        }
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let rest = match scheme {
            Scheme::Web => format!("{host}/{}", decoded(typed_key)),
            Scheme::Hub => with_whole_revision(rest),
            _ => rest.to_owned(),
        };
        let parts = split(format!("{name}://{rest}").as_ref()).filter(|_| scheme != Scheme::Hub || host == "datasets");
        let (root, key) = parts.ok_or_else(|| match scheme {
            Scheme::Hub => refused("names no dataset. Write it as in hf://datasets/owner/name/folder."),
            _ => refused("names no bucket or host. Add one."),
        })?;
        let (typed_key, query, login) = (typed_key.to_owned(), query.map(str::to_owned), login.map(decoded));
        Ok(Some(Self { scheme, root, key, typed_key, query, login }))
    }

    /// The path that stands for it.
    pub fn path(&self) -> String {
        if self.key.is_empty() { self.root.clone() } else { format!("{}/{}", self.root, self.key) }
    }
}

/// `path` as it may be shown: a URL without its password and its query.
pub fn without_secrets(path: &Path) -> Result<std::path::PathBuf> {
    Ok(Url::parse(path)?.map_or_else(|| path.to_owned(), |url| url.path().into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_has_no_secret_and_keeps_its_glob() {
        for (typed, path) in [
            ("S3:/bucket//a/./b/", "s3://bucket/a/b"),
            ("s3://bucket/year=202?/month=1/part-?.tar", "s3://bucket/year=202?/month=1/part-?.tar"),
            ("https://me:secret@host:8443/a%20b.tar?secret", "https://host:8443/a b.tar"),
            ("az://box/*.tar?sv=1&sig=secret", "az://box/*.tar"),
            ("abfss://box@me.dfs.core.windows.net/a", "abfss://box@me.dfs.core.windows.net/a"),
            ("hf://datasets/a/b@refs/pr/7/c/d", "hf://datasets/a/b@refs%2Fpr%2F7/c/d"),
            ("/local/what?a=1", "/local/what?a=1"),
        ] {
            assert_eq!(without_secrets(typed.as_ref()).unwrap().to_str(), Some(path));
        }
    }

    #[test]
    fn a_refusal_has_no_secret() {
        for typed in
            ["s3://id:secret@bucket/a", "s3://id:secret/rest@bucket/a", "gs://b/a?key=secret", "ftp://secret@h/"]
        {
            assert!(!Url::parse(typed.as_ref()).err().unwrap().to_string().contains("secret"));
        }
    }
}
