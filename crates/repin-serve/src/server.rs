//! The HTTP surface. No client can hold it up: time, size and connections all have limits.

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::{Body, Bytes, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::http::uri::Authority;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use repin_run::watch::Loop;
use secrecy::SecretString;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use crate::hooks::Kind;
use crate::{Metrics, page};

const MAX_BODY_BYTES: usize = 1 << 20;
const MAX_HEAD_BYTES: usize = 32 << 10;
const MAX_CONNECTIONS: usize = 512;
/// Bodies are read before their sender is known, so few may be in memory at once.
const MAX_BODIES: usize = 64;
/// For a request's head, and again for its body.
const READING_TIME: Duration = Duration::from_secs(10);
const CONNECTION_TIME: Duration = Duration::from_secs(60);

pub type MoreMetrics = Arc<dyn Fn(&mut Metrics) + Send + Sync>;

/// What one listener serves besides the probes and the loop's metrics.
#[derive(Clone)]
pub struct Site {
    pub lp: Loop,
    pub page: bool,
    /// Without one, webhooks are refused.
    pub secret: Option<SecretString>,
    pub metrics: Option<MoreMetrics>,
}

struct Server {
    site: Site,
    is_loopback: bool,
    bodies: Semaphore,
    /// One page is made at a time.
    pages: Semaphore,
}

type Response = hyper::Response<Full<Bytes>>;

/// Serves until it is dropped.
pub async fn listen(listener: TcpListener, site: Site) {
    let is_loopback = listener.local_addr().is_ok_and(|address| address.ip().is_loopback());
    let (bodies, pages) = (Semaphore::new(MAX_BODIES), Semaphore::new(1));
    let server = Arc::new(Server { site, is_loopback, bodies, pages });
    let connections = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(permit) = Arc::clone(&connections).acquire_owned().await {
        let stream = match listener.accept().await {
            Ok((stream, _)) => stream,
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                sleep(Duration::from_secs(1)).await;
                continue;
            }
        };
        let server = Arc::clone(&server);
        tokio::spawn(async move {
            let answer = |request| async { Ok::<_, Infallible>(server.answer(request).await) };
            let connection = http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(READING_TIME)
                .max_buf_size(MAX_HEAD_BYTES)
                .keep_alive(false)
                .serve_connection(TokioIo::new(stream), service_fn(answer));
            _ = timeout(CONNECTION_TIME, connection).await;
            drop(permit);
        });
    }
}

impl Server {
    async fn answer(&self, request: Request<Incoming>) -> Response {
        let (lp, path) = (&self.site.lp, request.uri().path());
        if let Some(kind) = path.strip_prefix("/hooks/") {
            return match Kind::named(kind) {
                None => text(StatusCode::NOT_FOUND, &format!("the kinds are {}", Kind::names())),
                Some(_) if request.method() != Method::POST => only("POST"),
                Some(kind) => self.hook(kind, request).await,
            };
        }
        match path {
            _ if !matches!(*request.method(), Method::GET | Method::HEAD) => only("GET, HEAD"),
            "/healthz" => text(StatusCode::OK, "ok"),
            "/readyz" if lp.board.is_ready() => text(StatusCode::OK, "ok"),
            "/readyz" => text(StatusCode::SERVICE_UNAVAILABLE, "not ready"),
            "/metrics" => {
                let mut metrics = Metrics::of(lp);
                self.site.metrics.iter().for_each(|more| more(&mut metrics));
                reply(StatusCode::OK, "text/plain; version=0.0.4; charset=utf-8", metrics.text)
            }
            "/" if self.site.page => self.page(&request).await,
            _ => text(StatusCode::NOT_FOUND, "not found"),
        }
    }

    async fn page(&self, request: &Request<Incoming>) -> Response {
        // Any web site could point a name of its own at loopback, and so read the page.
        if self.is_loopback && !request.headers().get(header::HOST).is_none_or(names_loopback) {
            return text(StatusCode::FORBIDDEN, "ask for this page as localhost or 127.0.0.1");
        }
        let (_turn, cards) = (self.pages.acquire().await, self.site.lp.board.cards());
        match tokio::task::spawn_blocking(move || page::html(&cards)).await {
            Ok(html) => reply(StatusCode::OK, "text/html; charset=utf-8", html),
            Err(_) => text(StatusCode::INTERNAL_SERVER_ERROR, "the page could not be made"),
        }
    }

    async fn hook(&self, kind: Kind, request: Request<Incoming>) -> Response {
        let Some(secret) = &self.site.secret else {
            return text(StatusCode::FORBIDDEN, "webhooks are off; set REPIN_WEBHOOK_SECRET");
        };
        let too_large = || text(StatusCode::PAYLOAD_TOO_LARGE, "the body is over 1 MiB");
        let (head, body) = request.into_parts();
        if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
            return too_large();
        }
        let read = async {
            let _room = self.bodies.acquire().await;
            Limited::new(body, MAX_BODY_BYTES).collect().await
        };
        let body = match timeout(READING_TIME, read).await {
            Ok(Ok(body)) => body.to_bytes(),
            Ok(Err(error)) if error.is::<LengthLimitError>() => return too_large(),
            _ => return text(StatusCode::REQUEST_TIMEOUT, "the body did not arrive whole"),
        };
        if !kind.admits(&head, &body, secret) {
            tracing::debug!(kind = ?kind, "a webhook was refused");
            return text(StatusCode::UNAUTHORIZED, kind.proof_wanted());
        }
        match kind.hints(&body) {
            Ok(hints) => {
                let lp = &self.site.lp;
                let images = lp.hint_images(&hints.images);
                let repositories = hints.pushed.map_or(0, |path| lp.hint_push(&path));
                tracing::debug!(kind = ?kind, images, repositories, "a webhook came");
                // The answer does not tell what is watched.
                text(StatusCode::ACCEPTED, "accepted")
            }
            Err(why) => text(StatusCode::BAD_REQUEST, &why),
        }
    }
}

fn names_loopback(host: &HeaderValue) -> bool {
    Authority::try_from(host.as_bytes()).is_ok_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']).to_lowercase();
        host.rsplit('.').next() == Some("localhost") || host.parse::<IpAddr>().is_ok()
    })
}

fn only(methods: &'static str) -> Response {
    let mut response = text(StatusCode::METHOD_NOT_ALLOWED, &format!("use {methods}"));
    response.headers_mut().insert(header::ALLOW, HeaderValue::from_static(methods));
    response
}

fn text(status: StatusCode, line: &str) -> Response {
    reply(status, "text/plain; charset=utf-8", format!("{line}\n"))
}

fn reply(status: StatusCode, kind: &'static str, body: String) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    let headers = [
        (header::CONTENT_TYPE, kind),
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    let all = response.headers_mut();
    all.extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    let policy = HeaderValue::try_from(format!("{}; frame-ancestors 'none'", *page::POLICY));
    all.extend(policy.map(|policy| (header::CONTENT_SECURITY_POLICY, policy)));
    response
}
