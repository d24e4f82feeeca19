//! The settings of a cloud: from `storage_options=`, the environment and an AWS profile, in that order.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use forebay_core::storage::{Location, StorageOptions};
use forebay_core::{Result, optional};
use object_store::aws::AmazonS3ConfigKey;
use object_store::azure::AzureConfigKey;
use object_store::gcp::GoogleConfigKey;

use super::unknown_option;
use crate::failure::{Failure, Outcome};
use crate::url::{Scheme, Url};

/// By the names that `object_store` prefers.
pub type Values = BTreeMap<String, String>;

/// Keys are renewed this long before they expire, or half-way there.
const MARGIN: Duration = Duration::from_secs(300);

/// The ends of the names that say who is asking.
const CREDENTIALS: [&str; 17] = [
    "access_key_id",
    "secret_access_key",
    "session_token",
    "web_identity_token_file",
    "credentials_relative_uri",
    "credentials_full_uri",
    "service_account",
    "service_account_key",
    "application_credentials",
    "bearer_token",
    "account_key",
    "sas_key",
    "storage_token",
    "client_id",
    "use_emulator",
    "use_azure_cli",
    "skip_signature",
];

#[derive(Clone)]
pub struct Settings {
    pub scheme: Scheme,
    pub root: String,
    pub values: Values,
    /// The command that reads the AWS profile, if the keys come from there.
    pub profile: Option<Vec<OsString>>,
}

/// The library's name for a setting that fsspec, a cloud's own tools or the library itself know as `name`.
fn canonical(scheme: Scheme, name: &str) -> Option<String> {
    let name = name.trim_start_matches("client_kwargs.").to_lowercase();
    let name = match (scheme, &*name) {
        (_, "anon") => "skip_signature",
        (Scheme::S3, "key") => "access_key_id",
        (Scheme::S3, "secret") => "secret_access_key",
        (Scheme::S3, "region_name") => "region",
        (Scheme::S3, "requester_pays") => "request_payer",
        (Scheme::S3, "aws_ec2_metadata_service_endpoint") => "metadata_endpoint",
        (Scheme::Gcs, "endpoint" | "endpoint_url") => "base_url",
        (Scheme::Azure, "azure_storage_account" | "accountname") => "account_name",
        (Scheme::Azure, "azure_storage_key" | "accountkey") => "account_key",
        (Scheme::Azure, "blobendpoint" | "endpoint_url") => "endpoint",
        (Scheme::Azure, "sharedaccesssignature") => "sas_token",
        (Scheme::Azure, "usedevelopmentstorage") => "use_emulator",
        (_, name) => name,
    };
    // The connections are Forebay's own, so the library's settings for those would do nothing.
    match scheme {
        Scheme::S3 => {
            name.parse().ok().filter(|key| !matches!(key, AmazonS3ConfigKey::Client(_))).map(|key| key.as_ref().into())
        }
        Scheme::Gcs => {
            name.parse().ok().filter(|key| !matches!(key, GoogleConfigKey::Client(_))).map(|key| key.as_ref().into())
        }
        _ => name.parse().ok().filter(|key| !matches!(key, AzureConfigKey::Client(_))).map(|key| key.as_ref().into()),
    }
}

/// The values that one setting stands for, if it is known.
fn expand(scheme: Scheme, name: &str, value: &str) -> Option<Vec<(String, String)>> {
    let one = |name: &str, value: &str| Some((canonical(scheme, name)?, value.to_owned()));
    Some(match (scheme, &*name.to_lowercase()) {
        (_, "allow_http" | "aws_allow_http") => Vec::new(),
        (_, "anon") if value == "false" => Vec::new(),
        (Scheme::Gcs, "token") if value == "anon" => vec![one("anon", "true")?],
        (Scheme::Gcs, "token") if value.ends_with(".json") => vec![one("application_credentials", value)?],
        (Scheme::Gcs, "token") => vec![one("bearer_token", value)?],
        (Scheme::Gcs, "storage_emulator_host") => {
            vec![one("base_url", &format!("{}{value}", if value.contains("://") { "" } else { "http://" }))?]
        }
        (Scheme::Azure, "connection_string" | "azure_storage_connection_string") => {
            let pairs = value.split(';').filter_map(|pair| pair.split_once('='));
            pairs.filter_map(|(name, value)| one(name.trim(), value)).collect()
        }
        (_, name) => vec![one(name, value)?],
    })
}

fn is_credential(name: &str) -> bool {
    CREDENTIALS.iter().any(|end| name.ends_with(end))
}

impl Settings {
    pub fn new(url: &Url, options: &StorageOptions) -> Result<Self> {
        let scheme = url.scheme;
        let (prefix, known) = match scheme {
            Scheme::S3 => ("AWS_", "key, secret, token, profile, anon, endpoint_url, region and retry_seconds"),
            Scheme::Gcs => ("GOOGLE_", "token, service_account, anon, endpoint_url and retry_seconds"),
            _ => {
                ("AZURE_", "connection_string, account_name, account_key, sas_token, anon, endpoint and retry_seconds")
            }
        };
        let (mut given, mut profile) = (Values::new(), None);
        for (name, value) in &options.settings {
            match &**name {
                "profile" if scheme == Scheme::S3 => profile = Some(value.clone()),
                name => given.extend(expand(scheme, name, value).ok_or_else(|| unknown_option(name, known))?),
            }
        }
        given.extend(url.query.iter().filter_map(|query| expand(scheme, "sas_token", query)).flatten());

        let variables =
            std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let is_read = |(name, value): &(String, String)| {
            !value.is_empty() && (name.starts_with(prefix) || name == "STORAGE_EMULATOR_HOST")
        };
        let mut values: Values =
            variables.filter(is_read).filter_map(|(name, value)| expand(scheme, &name, &value)).flatten().collect();
        // Half of one pair of keys must not meet half of another.
        let has_own_keys = profile.is_some() || given.keys().any(|name| is_credential(name));
        let has_own_endpoint = given.contains_key("aws_endpoint");
        values.retain(|name, _| {
            !((has_own_keys && is_credential(name)) || (has_own_endpoint && name == "aws_endpoint_url_s3"))
        });
        values.extend(given);

        let mut settings = Self { scheme, root: url.root.clone(), values, profile: None };
        if scheme == Scheme::S3 && !settings.has_credentials() && !options.profile_reader.is_empty() {
            settings.profile = Some(options.profile_reader.iter().cloned().chain(profile.map(Into::into)).collect());
        }
        Ok(settings)
    }

    /// The store that stands in for the cloud's own, if any.
    pub fn endpoint(&self) -> Option<&str> {
        let names = ["aws_endpoint_url_s3", "aws_endpoint", "google_base_url", "azure_storage_endpoint"];
        names.iter().find_map(|name| self.values.get(*name)).map(String::as_str)
    }

    /// Whether the library would sign without asking this machine's metadata service, or is told not to sign.
    pub fn has_credentials(&self) -> bool {
        let has_login = || {
            let file = std::env::home_dir()?.join(".config/gcloud/application_default_credentials.json");
            optional(|| Location::local(file).exists())
        };
        self.values.keys().any(|name| is_credential(name))
            || (self.scheme == Scheme::Gcs && self.endpoint().is_none() && has_login() == Some(true))
    }

    /// Whether the metadata service may be asked for keys. Its keys are of no use to a store that is not the cloud's.
    pub fn may_ask_metadata(&self) -> bool {
        let is_off = std::env::var("AWS_EC2_METADATA_DISABLED").is_ok_and(|value| value.eq_ignore_ascii_case("true"));
        let is_named =
            self.values.keys().any(|name| name.ends_with("metadata_endpoint") || name.ends_with("msi_endpoint"));
        (is_named || self.endpoint().is_none()) && !(is_off && self.scheme == Scheme::S3)
    }

    /// These and what the profile has now, and for how long they should be used.
    pub fn with_profile(mut self) -> Outcome<(Self, Option<Duration>)> {
        let Some([program, arguments @ ..]) = self.profile.as_deref() else { return Ok((self, None)) };
        let output = Command::new(program).args(arguments).stdin(Stdio::null()).stderr(Stdio::null()).output();
        let told = output.ok().and_then(|output| serde_json::from_slice::<Values>(&output.stdout).ok());
        let mut told = told.unwrap_or_else(|| [("error".to_owned(), "its reader failed".to_owned())].into());
        if let Some(why) = told.remove("error") {
            return Err(Failure::Denied(format!("the AWS profile gave no keys ({why})")));
        }
        let expiry = told.remove("expires").and_then(|seconds| Duration::try_from_secs_f64(seconds.parse().ok()?).ok());
        let left = expiry.map(|expiry| expiry.saturating_sub(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()));
        told.append(&mut self.values);
        self.values = told;
        Ok((self, left.map(|left| left.saturating_sub(MARGIN).max(left / 2).max(Duration::from_millis(500)))))
    }

    /// `message` without any value that may be secret.
    pub fn scrubbed(&self, message: String) -> String {
        let values = self.values.values().filter(|value| value.len() > 5);
        values.fold(message, |message, value| message.replace(value, "..."))
    }
}
