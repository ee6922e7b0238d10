//! Why a request failed, in words that are safe to show.

use std::error::Error as StdError;
use std::time::Duration;

use reqwest::StatusCode;
use url::Url;

/// A failed request. It holds no credential, no query string, and at most a line of the reply.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{url}: {fault}")]
pub struct Error {
    pub url: String,
    pub fault: Fault,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Fault {
    #[error("cannot connect: {0}")]
    Connect(String),
    #[error("the certificate is not accepted: {0}")]
    Certificate(String),
    #[error("TLS failed: {0}")]
    Tls(String),
    #[error("it does not speak TLS")]
    NotTls,
    #[error("no answer in {0:?}")]
    Timeout(Duration),
    #[error("the reply broke off: {0}")]
    Broken(String),
    #[error("the reply is larger than the limit of {} MiB", .0.div_ceil(1 << 20))]
    TooLarge(usize),
    #[error("{status}{}", aside(message))]
    Status { status: StatusCode, message: String },
    #[error("rate limited{}{}", wait.map_or_default(for_how_long), aside(message))]
    Throttled { wait: Option<Duration>, message: String },
    #[error("a redirect was not followed: {0}")]
    Redirect(&'static str),
    #[error("the reply makes no sense: {0}")]
    Malformed(String),
    #[error("the request cannot be sent: {0}")]
    Unsendable(String),
}

fn aside(message: &str) -> String {
    if message.is_empty() { String::new() } else { format!(" ({message})") }
}

fn for_how_long(wait: Duration) -> String {
    format!(" for {}s", wait.as_secs())
}

impl Error {
    pub fn new(url: &Url, fault: Fault) -> Self {
        Self { url: redacted(url), fault }
    }

    /// The status that the server refused with, if it was no rate limit.
    pub fn status(&self) -> Option<StatusCode> {
        match self.fault {
            Fault::Status { status, .. } => Some(status),
            _ => None,
        }
    }

    /// Whether waiting may help.
    pub fn is_transient(&self) -> bool {
        self.fault.is_transient()
    }
}

impl Fault {
    pub(super) fn is_transient(&self) -> bool {
        match self {
            Self::Connect(_) | Self::Timeout(_) | Self::Broken(_) | Self::Throttled { .. } => true,
            Self::Status { status, .. } => is_outage(*status),
            _ => false,
        }
    }
}

pub(super) fn is_outage(status: StatusCode) -> bool {
    matches!(status.as_u16(), 408 | 500 | 502..=504 | 520..=524)
}

impl From<reqwest::Error> for Fault {
    fn from(error: reqwest::Error) -> Self {
        let error = error.without_url();
        let cause = causes(&error).last().unwrap_or(&error);
        let text = cause.to_string();
        match cause.downcast_ref() {
            Some(rustls::Error::InvalidCertificate(why)) => Self::Certificate(match why {
                rustls::CertificateError::UnknownIssuer => "no trusted CA signed it".into(),
                _ => why.to_string(),
            }),
            Some(rustls::Error::InvalidMessage(_)) => Self::NotTls,
            Some(_) => Self::Tls(text),
            None if error.is_builder() => Self::Unsendable(text),
            None if error.is_connect() => Self::Connect(text),
            None => Self::Broken(text),
        }
    }
}

/// An error and its causes, including those that `io::Error` wraps and leaves out of `source`.
fn causes<'a>(
    error: &'a (dyn StdError + 'static),
) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    std::iter::successors(Some(error), |&error| match error.downcast_ref::<std::io::Error>() {
        Some(io) => io.get_ref().map(|inner| inner as &dyn StdError),
        None => error.source(),
    })
}

/// The URL without the parts that can hold a secret: user, password, query and fragment.
pub fn redacted(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}
