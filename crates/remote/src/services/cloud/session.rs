//! Who is asking a cloud, and in which region. Both can change: keys expire, and a bucket says where it is.

use std::sync::Arc;
use std::time::{Duration, Instant};

use forebay_core::fork::PerProcess;
use tokio::sync::Mutex;

use super::client::{Answer, Api, build, observed};
use crate::failure::{Failure, Outcome};
use crate::services::settings::Settings;
use crate::url::Scheme;

/// Off a cloud, nothing answers at the address of the metadata service.
const METADATA: Duration = Duration::from_secs(3);
/// A profile may run a program of the user's.
const PROFILE: Duration = Duration::from_secs(50);
/// Keys from a profile that are denied without being called expired are read again, but no more often.
const REREAD: Duration = Duration::from_secs(10);

struct Client {
    api: Arc<dyn Api>,
    settings: Settings,
    signs: bool,
    made: Instant,
    lasts: Option<Duration>,
}

#[derive(Default)]
struct State {
    client: Option<Arc<Client>>,
    region: Option<String>,
    /// Whether the metadata service has keys, once it has been asked.
    has_role: Option<bool>,
}

pub struct Session {
    pub settings: Settings,
    state: PerProcess<Mutex<State>>,
}

impl Session {
    pub fn new(settings: Settings) -> Self {
        Self { settings, state: PerProcess::new() }
    }

    async fn connect(&self, state: &State) -> Outcome<Client> {
        let settings = self.settings.clone();
        let read = tokio::time::timeout(PROFILE, tokio::task::spawn_blocking(|| settings.with_profile())).await;
        let read = read.map_err(|_| Failure::Denied("the AWS profile gave no keys in time".to_owned()))?;
        let (mut settings, lasts) = read.map_err(|_| Failure::Bug)??;
        settings.values.extend(state.region.clone().map(|region| ("aws_region".to_owned(), region)));
        let is_anonymous =
            settings.values.iter().any(|(name, value)| name.ends_with("skip_signature") && value != "false");
        let signs = (settings.has_credentials() && !is_anonymous) || state.has_role == Some(true);
        Ok(Client { api: build(&settings, signs)?, settings, signs, made: Instant::now(), lasts })
    }

    async fn client(&self) -> Outcome<Arc<Client>> {
        let mut state = self.state.get().lock().await;
        if let Some(client) =
            state.client.as_ref().filter(|own| own.lasts.is_none_or(|lasts| own.made.elapsed() < lasts))
        {
            return Ok(client.clone());
        }
        let client = Arc::new(self.connect(&state).await?);
        Ok(state.client.insert(client).clone())
    }

    /// Changes what may have made `client` fail, and says whether another try is worth it.
    async fn mend(&self, client: &Arc<Client>, failure: &Failure, answer: Answer) -> bool {
        let mut state = self.state.get().lock().await;
        if !state.client.as_ref().is_some_and(|current| Arc::ptr_eq(current, client)) {
            return true;
        }
        let values = &client.settings.values;
        let region = values.get("aws_region").or(values.get("aws_default_region")).map_or("us-east-1", String::as_str);
        let is_mended = match failure {
            Failure::Passing(_) | Failure::Changed => false,
            // Azure tells those who do not sign that a private container is not there.
            Failure::Absent if client.signs || client.settings.scheme != Scheme::Azure => false,
            _ if answer.region.as_ref().is_some_and(|own| own != region) => {
                state.region = answer.region;
                true
            }
            _ if !client.settings.has_credentials()
                && state.has_role.is_none()
                && client.settings.may_ask_metadata() =>
            {
                let ask = async { build(&client.settings, true).ok()?.sign_in().await.ok() };
                *state.has_role.insert(tokio::time::timeout(METADATA, ask).await.is_ok_and(|keys| keys.is_some()))
            }
            // An answer to `HEAD` has no code, so expired keys show only as a bad request.
            Failure::Denied(why) | Failure::Refused(why) if self.settings.profile.is_some() => {
                why.contains("Token") || why.contains("400") || client.made.elapsed() > REREAD
            }
            _ => false,
        };
        state.client.take_if(|_| is_mended);
        is_mended
    }

    /// Makes `call`, and again if another region or other keys may help.
    pub async fn call<T, F: Future<Output = object_store::Result<T>>>(
        &self,
        call: impl Fn(Arc<dyn Api>) -> F,
    ) -> Outcome<T> {
        let mut tries = 0..3;
        loop {
            let client = self.client().await?;
            if client.signs {
                // Apart from the call, so that a failure of this is never taken for a fact about an object.
                observed(client.api.sign_in()).await.map_err(|(failure, _)| match failure {
                    Failure::Passing(why) => Failure::Passing(format!("while signing in, {why}")),
                    _ => Failure::Denied("the credentials could not be exchanged for keys".to_owned()),
                })?;
            }
            match observed(call(client.api.clone())).await {
                Ok(value) => return Ok(value),
                Err((failure, answer)) => {
                    if tries.next().is_none() || !self.mend(&client, &failure, answer).await {
                        return Err(failure);
                    }
                }
            }
        }
    }
}
