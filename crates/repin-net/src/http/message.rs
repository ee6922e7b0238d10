//! Requests and replies, and the rules that keep a request's secrets to its own host.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use reqwest::header::{self, HeaderMap};
use reqwest::{Method, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use url::Url;

use super::error::is_outage;
use super::{Error, Fault, link, redacted};

const DEFAULT_MAX_SIZE: usize = 32 << 20;
const MAX_MESSAGE: usize = 300;

#[derive(Clone)]
pub struct Request {
    method: Method,
    pub(super) url: Url,
    headers: Vec<(&'static str, String)>,
    /// Headers that go to the first origin alone.
    private: Vec<(String, SecretString)>,
    body: Option<Vec<u8>>,
    /// What a server must not get into an error by echoing it.
    secrets: Vec<SecretString>,
    /// A redirect led to another origin.
    strayed: bool,
    pub(super) max_size: usize,
    pub(super) account: Arc<str>,
    pub(super) patience: Option<Duration>,
    pub(super) repeatable: bool,
    pub(super) single: bool,
    pub(super) direct: bool,
}

impl Request {
    pub fn new(method: Method, url: Url) -> Self {
        Self {
            repeatable: method.is_idempotent(),
            method,
            url,
            headers: Vec::new(),
            private: Vec::new(),
            body: None,
            secrets: Vec::new(),
            strayed: false,
            max_size: DEFAULT_MAX_SIZE,
            account: Arc::default(),
            patience: None,
            single: false,
            direct: false,
        }
    }

    pub fn get(url: Url) -> Self {
        Self::new(Method::GET, url)
    }

    /// A POST. Like a PATCH, it is sent again only if the server cannot have acted on it.
    pub fn post(url: Url) -> Self {
        Self::new(Method::POST, url)
    }

    pub fn url(&self) -> &Url {
        &self.url
    }

    pub fn header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    /// A header whose value is `prefix` and then `secret`. It follows no redirect to another origin.
    pub fn secret_header(mut self, name: &str, prefix: &str, secret: &SecretString) -> Self {
        self.private.push((name.to_owned(), format!("{prefix}{}", secret.expose_secret()).into()));
        self.conceal(secret)
    }

    pub fn bearer(self, token: &SecretString) -> Self {
        self.secret_header("authorization", "Bearer ", token)
    }

    pub fn basic(self, user: &str, password: &SecretString) -> Self {
        let pair = BASE64_STANDARD.encode(format!("{user}:{}", password.expose_secret()));
        self.secret_header("authorization", "Basic ", &pair.into()).conceal(password)
    }

    /// Keeps `secret` out of errors, should the server repeat it.
    pub fn conceal(mut self, secret: &SecretString) -> Self {
        self.secrets.push(secret.clone());
        self
    }

    pub fn body(mut self, content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        self.body = Some(body.into());
        self.header("content-type", content_type)
    }

    pub fn json(self, body: &Value) -> Self {
        self.body("application/json", body.to_string())
    }

    /// A form of `fields`, and of `secrets` that are kept out of errors.
    pub fn form(mut self, fields: &[(&str, &str)], secrets: &[(&str, &SecretString)]) -> Self {
        let mut form = url::form_urlencoded::Serializer::new(String::new());
        form.extend_pairs(fields);
        for (name, secret) in secrets {
            form.append_pair(name, secret.expose_secret());
            let encoded = url::form_urlencoded::byte_serialize(secret.expose_secret().as_bytes());
            self = self.conceal(secret).conceal(&encoded.collect::<String>().into());
        }
        self.body("application/x-www-form-urlencoded", form.finish())
    }

    /// The largest reply to accept, in bytes. The default is 32 MiB.
    pub fn max_size(mut self, bytes: usize) -> Self {
        self.max_size = bytes;
        self
    }

    /// Whose quota the request uses: an account that has run out bars no other.
    pub fn account(mut self, name: &Arc<str>) -> Self {
        self.account = name.clone();
        self
    }

    /// The longest silence to put up with, in place of the client's.
    pub fn patience(mut self, silence: Duration) -> Self {
        self.patience = Some(silence);
        self
    }

    /// Says that sending it twice does no harm, whatever its method.
    pub fn repeatable(mut self) -> Self {
        self.repeatable = true;
        self
    }

    /// Makes one attempt, whose failure counts nothing against the host.
    pub fn single(mut self) -> Self {
        self.single = true;
        self
    }

    /// For a service on the machine's own link: it passes by any proxy, and may be link-local.
    pub fn direct(mut self) -> Self {
        self.direct = true;
        self
    }

    /// The same request for another URL, without its secrets if that is on another origin.
    pub fn to(mut self, url: Url) -> Self {
        if url.origin() != self.url.origin() {
            self.private.clear();
            self.strayed = true;
        }
        self.url = url;
        self
    }

    pub(super) fn redirect(&mut self, status: StatusCode, mut target: Url) -> Result<(), Error> {
        let refuse = |why| Err(Error::new(&self.url, Fault::Redirect(why)));
        if target.scheme() != "https" && target.scheme() != self.url.scheme() {
            return refuse("it leads away from HTTPS");
        }
        if !self.method.is_safe() {
            if !matches!(status.as_u16(), 307 | 308) {
                return refuse("it would turn a write into a read; has the address changed?");
            }
            if target.origin() != self.url.origin() {
                return refuse("it would send the request's body to another host");
            }
        }
        target.set_fragment(None);
        *self = self.clone().to(target);
        Ok(())
    }

    pub(super) fn build(&self, client: &reqwest::Client) -> reqwest::RequestBuilder {
        let mut request = client.request(self.method.clone(), self.url.clone());
        for (name, value) in &self.headers {
            request = request.header(*name, value);
        }
        for (name, secret) in &self.private {
            request = match header::HeaderValue::from_str(secret.expose_secret()) {
                Ok(mut value) => {
                    value.set_sensitive(true);
                    request.header(name, value)
                }
                // Sending then fails with an error that does not quote the value.
                Err(_) => request.header(name, secret.expose_secret()),
            };
        }
        match &self.body {
            Some(body) => request.body(body.clone()),
            None => request,
        }
    }

    pub(super) fn reply(&self, status: StatusCode, headers: HeaderMap, body: Vec<u8>) -> Reply {
        let (url, secrets) = (self.url.clone(), self.secrets.clone());
        Reply { status, headers, body, url, secrets, strayed: self.strayed }
    }
}

impl std::fmt::Debug for Request {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} {}", self.method, redacted(&self.url))
    }
}

/// A reply that arrived whole.
pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    /// Where it came from, after redirects.
    pub url: Url,
    secrets: Vec<SecretString>,
    strayed: bool,
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The reply if its status is 2xx, else the refusal as an error.
    pub fn success(self) -> Result<Self, Error> {
        if self.status.is_success() { Ok(self) } else { Err(self.error()) }
    }

    pub fn error(&self) -> Error {
        Error::new(&self.url, self.fault())
    }

    pub fn malformed(&self, why: impl Into<String>) -> Error {
        Error::new(&self.url, Fault::Malformed(why.into()))
    }

    pub fn json<'a, T: serde::Deserialize<'a>>(&'a self) -> Result<T, Error> {
        serde_json::from_slice(&self.body).map_err(|error| self.bad_json(&error))
    }

    /// Serde's own message is left out, since it quotes the reply, which may be a token.
    pub(crate) fn bad_json(&self, error: &serde_json::Error) -> Error {
        if error.is_eof() {
            return Error::new(&self.url, Fault::Broken("its JSON ends early".into()));
        }
        self.malformed(if error.is_data() {
            "its JSON has another shape"
        } else {
            "it is not JSON"
        })
    }

    /// The next page that `Link` names. It may be on another origin: see [`Request::to`].
    pub fn next_page(&self) -> Result<Option<Url>, Error> {
        let mut links = self.headers.get_all(header::LINK).iter();
        let next = links.find_map(|value| {
            link::next(&String::from_utf8_lossy(value.as_bytes())).map(|next| self.url.join(next))
        });
        next.transpose().map_err(|_| self.malformed("its link to the next page is no URL"))
    }

    pub(super) fn redirect(&self) -> Option<Url> {
        let moved = matches!(self.status.as_u16(), 301..=303 | 307 | 308);
        self.url.join(self.header("location").filter(|_| moved)?).ok()
    }

    /// GitHub says 403 where others say 429.
    pub(super) fn is_throttled(&self) -> bool {
        self.status == StatusCode::TOO_MANY_REQUESTS
            || (self.status == StatusCode::FORBIDDEN && self.retry_after().is_some())
    }

    pub(super) fn is_outage(&self) -> bool {
        is_outage(self.status)
    }

    pub(super) fn retry_after(&self) -> Option<Duration> {
        let until = |time: Timestamp| {
            Duration::try_from(time.duration_since(Timestamp::now())).unwrap_or_default()
        };
        if let Some(value) = self.header("retry-after").map(str::trim) {
            let date = || jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value).ok();
            let seconds = value.parse().ok().and_then(|s| Duration::try_from_secs_f64(s).ok());
            return seconds.or_else(|| date().map(until));
        }
        let spent = self.header("x-ratelimit-remaining") == Some("0");
        let reset = self.header("x-ratelimit-reset").filter(|_| spent)?;
        Timestamp::from_second(reset.parse().ok()?).ok().map(until)
    }

    pub(super) fn fault(&self) -> Fault {
        let message = self.message();
        if self.is_throttled() {
            Fault::Throttled { wait: self.retry_after(), message }
        } else {
            Fault::Status { status: self.status, message }
        }
    }

    /// What the server gave as its reason: one short line, with no secret.
    fn message(&self) -> String {
        // Else a hostile server could have repin read out pages that only repin can reach.
        if self.strayed {
            return String::new();
        }
        let mut text = match serde_json::from_slice(&self.body) {
            Ok(json) => reasons(&json).join(": "),
            Err(_) if self.body.trim_ascii_start().starts_with(b"<") => String::new(),
            Err(_) => String::from_utf8_lossy(&self.body).into_owned(),
        };
        for secret in self.secrets.iter().map(ExposeSecret::expose_secret) {
            if !secret.is_empty() {
                text = text.replace(secret, "***");
            }
        }
        let words = text.split(|c: char| c.is_whitespace() || c.is_control());
        let spaced =
            words.filter(|word| !word.is_empty()).flat_map(|w| " ".chars().chain(w.chars()));
        spaced.skip(1).take(MAX_MESSAGE).collect()
    }
}

/// The messages in the error formats of registries, forges and OAuth servers.
fn reasons(json: &Value) -> Vec<&str> {
    const FIELDS: [&str; 7] =
        ["message", "Message", "error", "Error", "error_description", "errors", "details"];
    match json {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(reasons).collect(),
        _ => FIELDS.iter().filter_map(|name| json.get(name)).flat_map(reasons).collect(),
    }
}

impl std::fmt::Debug for Reply {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} from {}", self.status, redacted(&self.url))
    }
}
