//! How a request fails, and for how long it is tried again.
//!
//! Messages are made here from a status and a code. What a server or a library says may repeat a URL or a key.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use forebay_core::fork::ForkSafe;
use forebay_core::{Error, ErrorKind};
use reqwest::StatusCode;

/// The first and the longest pause between two tries.
const PAUSES: (Duration, Duration) = (Duration::from_millis(40), Duration::from_secs(8));
/// For this long after one request was given up, others get one short try, so that their waits do not add up.
const DOWN: Duration = Duration::from_secs(5);
const SHORT_TRY: Duration = Duration::from_secs(2);

pub type Outcome<T> = Result<T, Failure>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    Absent,
    /// The object is no longer the version that was opened.
    Changed,
    Denied(String),
    /// It may work if it is tried again.
    Passing(String),
    /// It was tried again.
    Down(String),
    /// The store will not do this.
    Refused(String),
    /// A whole message.
    Usage(String),
    Bug,
}

impl Failure {
    /// `body` is what came with the status, or any text that quotes that.
    pub fn of_status(status: StatusCode, body: &str) -> Self {
        let code = body.split_once("<Code>").and_then(|(_, rest)| rest.split_once("</Code>")).map(|(code, _)| code);
        let code = code.filter(|code| code.len() < 64 && code.chars().all(|c| c.is_ascii_alphabetic())).unwrap_or("");
        let answer =
            format!("it answered {status}{}", if code.is_empty() { String::new() } else { format!(", {code}") });
        match (status.as_u16(), code) {
            (401 | 403, _) | (_, "ExpiredToken" | "TokenRefreshRequired" | "InvalidToken") => Self::Denied(answer),
            (404 | 410, _) => Self::Absent,
            (412 | 416, _) => Self::Changed,
            (200..300 | 408 | 429 | 500 | 502.., _) | (_, "RequestTimeout") => Self::Passing(answer),
            _ => Self::Refused(answer),
        }
    }

    /// A request that got no whole answer. Only its innermost cause is told, which comes from the system or from TLS.
    pub fn of_transport(error: &(dyn std::error::Error + 'static)) -> Self {
        let causes = || std::iter::successors(Some(error), |error| error.source());
        let is_late = causes().filter_map(|cause| cause.downcast_ref()).any(reqwest::Error::is_timeout);
        match causes().filter_map(|cause| cause.downcast_ref::<io::Error>()).last().map(ToString::to_string) {
            _ if is_late => Self::Passing("it did not answer in time".to_owned()),
            Some(cause) if cause.contains("certificate") => {
                Self::Refused(format!("{cause}; SSL_CERT_FILE names the certificates that are trusted"))
            }
            cause => Self::Passing(cause.unwrap_or_else(|| "its answer broke off".to_owned())),
        }
    }

    /// The error for it. While samples are `in_use`, no refusal may pass for a bad one.
    pub fn error(self, in_use: bool) -> Error {
        let kind = if in_use { ErrorKind::Unavailable } else { ErrorKind::Io };
        match self {
            Self::Absent => Error::new(ErrorKind::NotFound, "no such object or bucket. Check the URL."),
            Self::Changed => Error::format("the object has changed since it was opened, or is gone. Open it again."),
            Self::Denied(why) => {
                Error::new(kind, format!("the store denied access: {why}. Check the credentials, and what they allow."))
                    .caused_by(io::Error::from_raw_os_error(libc::EACCES))
            }
            Self::Passing(why) | Self::Down(why) => Error::new(
                ErrorKind::Unavailable,
                format!("the store cannot be reached: {why}. Check the network and the endpoint, and try again."),
            ),
            Self::Refused(why) => {
                Error::new(kind, format!("the store cannot be used: {why}. Check the URL and its settings."))
            }
            Self::Usage(message) => Error::usage(message),
            Self::Bug => Error::new(ErrorKind::Bug, "Forebay failed while it asked the store. Please report it."),
        }
    }
}

/// The retries for one bucket.
pub struct Retries {
    patience: Duration,
    /// When a request was last given up, unless one has worked since.
    gave_up: ForkSafe<Option<Instant>>,
    has_worked: AtomicBool,
}

impl Retries {
    pub fn new(patience: Duration) -> Self {
        Self { patience, gave_up: ForkSafe::new(None), has_worked: false.into() }
    }

    pub fn is_down(&self) -> bool {
        self.gave_up.lock().is_some_and(|at| at.elapsed() < DOWN)
    }

    /// Whether any request has succeeded.
    pub fn has_worked(&self) -> bool {
        self.has_worked.load(Relaxed)
    }

    /// Makes `request` until it ends otherwise than [`Failure::Passing`], or patience runs out.
    pub async fn run<T, F: Future<Output = Outcome<T>>>(&self, request: impl Fn() -> F) -> Outcome<T> {
        let (start, mut pause) = (Instant::now(), PAUSES.0);
        loop {
            let late = |_| Err(Failure::Passing("it did not answer in time".to_owned()));
            let outcome = match self.is_down() {
                true => tokio::time::timeout(SHORT_TRY, request()).await.unwrap_or_else(late),
                false => request().await,
            };
            let Err(Failure::Passing(why)) = outcome else {
                *self.gave_up.lock() = None;
                self.has_worked.fetch_or(outcome.is_ok(), Relaxed);
                return outcome;
            };
            let left = self.patience.saturating_sub(start.elapsed());
            if left.is_zero() || self.is_down() {
                *self.gave_up.lock() = Some(Instant::now());
                return Err(Failure::Down(why));
            }
            // Requests that were throttled together must not come back together.
            let share = 0.5 + f64::from(getrandom::u32().unwrap_or(0)) / f64::from(u32::MAX) / 2.0;
            tokio::time::sleep(pause.mul_f64(share).min(left)).await;
            pause = (pause * 2).min(PAUSES.1);
        }
    }
}
