//! This process's runtime and connections, and the count of what has gone over them.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{OnceLock, mpsc};
use std::time::Duration;

use forebay_core::fork::{PerProcess, set_once};
use forebay_core::parallel;
use reqwest::{Client, Method};
use tokio::runtime::Runtime;

use crate::failure::{Failure, Outcome};

const CONNECTING: Duration = Duration::from_secs(10);
/// How long a store may be silent. An answer to an upload comes only after all of it has been sent.
const SILENCE: [Duration; 2] = [Duration::from_secs(20), Duration::from_secs(90)];

struct Network {
    runtime: Outcome<Runtime>,
    /// By whether they are encrypted, and whether they upload.
    clients: [[OnceLock<Client>; 2]; 2],
    requests: AtomicU64,
    bytes: AtomicU64,
}

static NETWORK: PerProcess<Network> = PerProcess::new();

fn network() -> &'static Network {
    NETWORK.get_or(|| {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        builder
            .worker_threads((parallel::cores() / 4).clamp(1, 16))
            .max_blocking_threads(parallel::cores().clamp(4, 16));
        let runtime = builder.thread_name("forebay-remote").enable_all().build();
        let runtime = runtime.map_err(|error| Failure::Down(format!("no thread could be started for it ({error})")));
        Network { runtime, clients: Default::default(), requests: 0.into(), bytes: 0.into() }
    })
}

/// Starts `work`, and does not wait for it.
pub fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Outcome<()> {
    network().runtime.as_ref().map(|runtime| drop(runtime.spawn(work))).map_err(Failure::clone)
}

/// Starts `work`, and returns what waits for it. The waiting thread never enters the runtime, so it may fork.
pub fn start<T: Send + 'static, W: Future<Output = Outcome<T>> + Send + 'static>(
    work: W,
) -> impl FnOnce() -> Outcome<T> + use<T, W> {
    let (sender, receiver) = mpsc::channel();
    let started = spawn(async move { _ = sender.send(work.await) });
    move || started.and_then(|()| receiver.recv().unwrap_or(Err(Failure::Bug)))
}

/// Does `work`.
pub fn wait<T: Send + 'static>(work: impl Future<Output = Outcome<T>> + Send + 'static) -> Outcome<T> {
    start(work)()
}

/// The client for one request, which is counted. It follows no redirect, since that would take signed headers along.
pub fn client(scheme: &str, method: &Method) -> Outcome<&'static Client> {
    let (is_encrypted, uploads) = (scheme == "https", [Method::PUT, Method::POST].contains(method));
    network().requests.fetch_add(1, Relaxed);
    let cell = &network().clients[usize::from(is_encrypted)][usize::from(uploads)];
    if let Some(client) = cell.get() {
        return Ok(client);
    }
    // A program that has chosen its own keeps it.
    #[allow(deprecated, reason = "the other provider's build can need cmake")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = Client::builder()
        .user_agent(concat!("forebay/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECTING)
        .read_timeout(SILENCE[usize::from(uploads)])
        .pool_idle_timeout(Duration::from_secs(15));
    let client = if is_encrypted { builder } else { builder.tls_certs_only([]) }.build();
    let client = client.map_err(|_| Failure::Usage("no certificates were found. Set SSL_CERT_FILE.".to_owned()))?;
    Ok(set_once(cell, client))
}

pub fn count_bytes(bytes: usize) {
    network().bytes.fetch_add(bytes as u64, Relaxed);
}

/// What this process has asked of all stores.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    /// The requests, with listings and retries.
    pub requests: u64,
    /// The bytes of objects that came.
    pub bytes: u64,
}

/// The traffic so far.
pub fn traffic() -> Traffic {
    let of =
        |network: &Network| Traffic { requests: network.requests.load(Relaxed), bytes: network.bytes.load(Relaxed) };
    NETWORK.peek().map(of).unwrap_or_default()
}
