//! What all crates know of URLs: how to tell one from a path, and what a user says about reaching it.

use std::ffi::OsString;
use std::fmt;
use std::path::Path;

/// The scheme of `path`, in lower case, if it is a URL. Python's `Path` drops the second slash.
pub fn url_scheme(path: &Path) -> Option<String> {
    const KNOWN: [&str; 14] =
        ["s3", "s3a", "gs", "gcs", "az", "abfs", "abfss", "hf", "hdfs", "http", "https", "ftp", "sftp", "file"];
    let text = path.to_string_lossy();
    let (scheme, rest) = text.split_once(":/")?;
    let is_scheme = scheme.len() > 1 && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.:".contains(c));
    Some(scheme.to_lowercase()).filter(|scheme| is_scheme && (rest.starts_with('/') || KNOWN.contains(&&**scheme)))
}

/// How to reach a store, beyond what the environment says.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct StorageOptions {
    /// Names and values, as `docs/object-stores.md` lists them.
    pub settings: Vec<(String, String)>,
    /// A command that prints the settings of an AWS profile, whose name is added to it.
    #[doc(hidden)]
    pub profile_reader: Vec<OsString>,
}

/// Shows nothing: the values are secret, and none decides a sample.
impl fmt::Debug for StorageOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("StorageOptions")
    }
}
