//! The library's client for one cloud, over Forebay's connections.

use std::cell::RefCell;
use std::sync::Arc;

use async_trait::async_trait;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::azure::{MicrosoftAzure, MicrosoftAzureBuilder};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use object_store::gcp::{GoogleCloudStorage, GoogleCloudStorageBuilder};
use object_store::list::PaginatedListStore;
use object_store::multipart::MultipartStore;
use object_store::{ClientOptions, ObjectStore, RetryConfig};
use reqwest::StatusCode;

use crate::failure::{Failure, Outcome};
use crate::network;
use crate::services::settings::Settings;
use crate::url::Scheme;

#[async_trait]
pub trait Api: ObjectStore + PaginatedListStore + MultipartStore {
    /// Gets credentials, unless those at hand are still good.
    async fn sign_in(&self) -> object_store::Result<()>;
}

macro_rules! api {
    ($($cloud:ty),*) => {$(
        #[async_trait]
        impl Api for $cloud {
            async fn sign_in(&self) -> object_store::Result<()> {
                self.credentials().get_credential().await.map(drop)
            }
        }
    )*};
}
api!(AmazonS3, GoogleCloudStorage, MicrosoftAzure);

/// What the last answer within a call said, which the library's errors do not tell.
#[derive(Default)]
pub struct Answer {
    status: Option<StatusCode>,
    /// Where S3 says that the bucket is.
    pub region: Option<String>,
    unsent: Option<Failure>,
}

tokio::task_local!(static ANSWER: RefCell<Answer>);

#[derive(Debug)]
struct Connections;

#[async_trait]
impl HttpService for Connections {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let note = |answer| _ = ANSWER.try_with(|last| last.replace(answer));
        note(Answer::default());
        let client =
            network::client(request.uri().scheme_str().unwrap_or_default(), request.method()).map_err(|failure| {
                note(Answer { unsent: Some(failure), ..Answer::default() });
                HttpError::new(HttpErrorKind::InvalidRequest, std::fmt::Error)
            })?;
        let response = client.call(request).await?;
        let region = response.headers().get("x-amz-bucket-region").and_then(|region| region.to_str().ok());
        // It becomes part of a host's name.
        let region = region.filter(|region| region.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'));
        note(Answer { status: Some(response.status()), region: region.map(str::to_owned), unsent: None });
        Ok(response)
    }
}

impl HttpConnector for Connections {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Self))
    }
}

/// Makes one call of the library's.
pub async fn observed<T>(call: impl Future<Output = object_store::Result<T>>) -> Result<T, (Failure, Answer)> {
    let (result, mut answer) =
        ANSWER.scope(RefCell::default(), async { (call.await, ANSWER.with(RefCell::take)) }).await;
    let Err(error) = &result else { return result.map_err(|_| (Failure::Bug, answer)) };
    let mut causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    let is_transport = causes
        .any(|cause| cause.downcast_ref::<HttpError>().is_some_and(|own| own.kind() != HttpErrorKind::InvalidRequest));
    let failure = match (error, answer.status) {
        _ if let Some(failure) = answer.unsent.take() => failure,
        (object_store::Error::InvalidPath { .. }, _) => {
            Failure::Refused("a key here has a control character, \"//\" or \"/../\", as no file has".to_owned())
        }
        // Azure deletes in batches, whose own status is always a success.
        (object_store::Error::NotFound { .. }, Some(StatusCode::ACCEPTED)) => Failure::Absent,
        (_, Some(status)) if !status.is_success() || !is_transport => Failure::of_status(status, &error.to_string()),
        _ if is_transport => Failure::of_transport(error),
        _ => Failure::Refused("no request can be made of its endpoint and its credentials".to_owned()),
    };
    Err((failure, answer))
}

/// The client that `settings` describe. It does not retry.
pub fn build(settings: &Settings, signs: bool) -> Outcome<Arc<dyn Api>> {
    let rest = settings.root.split_once("://").map_or("", |(_, rest)| rest);
    macro_rules! build {
        ($builder:expr, $scheme:literal) => {{
            let mut builder = $builder.with_url(format!("{}://{rest}", $scheme)).with_skip_signature(!signs);
            for (name, value) in &settings.values {
                builder = builder.with_config(name.parse().map_err(|_| Failure::Bug)?, value);
            }
            let retry = RetryConfig { max_retries: 0, ..RetryConfig::default() };
            builder.with_retry(retry).with_http_connector(Connections).build().map(|api| Arc::new(api) as Arc<dyn Api>)
        }};
    }
    // Not every stand-in for a cloud deletes in bulk.
    let api = match settings.scheme {
        Scheme::S3 => build!(AmazonS3Builder::new().with_disable_bulk_delete(true), "s3"),
        Scheme::Gcs => build!(GoogleCloudStorageBuilder::new().with_disable_bulk_delete(true), "gs"),
        _ => build!(MicrosoftAzureBuilder::new(), "az"),
    };
    api.map_err(|error| {
        // What follows a second colon may quote a file of keys.
        let cause = settings.scrubbed(error.to_string()).split(": ").take(2).collect::<Vec<_>>().join(": ");
        Failure::Usage(format!(
            "the store's settings cannot be used ({cause}). Check storage_options= and the environment."
        ))
    })
}
