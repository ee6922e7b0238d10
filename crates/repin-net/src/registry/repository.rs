//! Requests to one repository: finding the registry's scheme, and answering its challenge.

use std::sync::Arc;
use std::time::Duration;

use repin_policy::{Answer, ScanError, ScanErrorKind};
use tokio::time::timeout;

use super::auth::{Challenge, Pass};
use super::session::{Contact, Host, Session};
use crate::credentials::Found;
use crate::http::{self, Fault, Method, Reply, Request, StatusCode, Url};

/// How long requests wait for a registry's first reply before they set out themselves.
const GREETING: Duration = Duration::from_millis(750);

const JSON: &str = "application/json, application/vnd.oci.image.index.v1+json";

pub(super) struct Repository {
    pub session: Arc<Session>,
    pub host: Arc<Host>,
    pub path: String,
}

/// A request to a registry, whose scheme and authorization are still open.
pub(super) struct Call<'a> {
    pub method: Method,
    /// A path from the root, with any query.
    pub target: &'a str,
    pub accept: &'static str,
    pub max_size: usize,
}

impl<'a> Call<'a> {
    pub fn json(target: &'a str, max_size: usize) -> Self {
        Self { method: Method::GET, target, accept: JSON, max_size }
    }
}

impl Repository {
    /// Does `work` when the registry has room. Until then it takes no memory.
    pub async fn in_turn<F: Future>(&self, work: impl FnOnce() -> F) -> F::Output {
        let _turn = self.host.turns.acquire().await;
        Box::pin(work()).await
    }

    /// The target of something in this repository, such as `tags/list`.
    pub fn target(&self, rest: impl std::fmt::Display) -> String {
        format!("/v2/{}/{rest}", self.path)
    }

    /// A reply of status 2xx.
    pub async fn fetch(&self, call: &Call<'_>) -> Answer<Reply> {
        self.send(call).await?.success().map_err(|error| self.failure(&error))
    }

    /// A reply of any status but a refusal of the credentials.
    pub async fn send(&self, call: &Call<'_>) -> Answer<Reply> {
        Box::pin(self.exchange(call)).await
    }

    async fn exchange(&self, call: &Call<'_>) -> Answer<Reply> {
        let greeted = || self.host.contact.lock().greeted;
        let greeting = match greeted() {
            true => None,
            false => timeout(GREETING, self.host.greeting.lock()).await.ok().filter(|_| !greeted()),
        };
        let contact = self.host.contact.lock().clone();
        // If the last challenge cannot be met, this repository may still have another, or none.
        let known = match (&contact.challenge, contact.scheme) {
            (Some(challenge), Some(scheme)) => {
                let found = self.credential(scheme).await;
                Some((challenge, self.pass(challenge, &found, None, None).await))
            }
            _ => None,
        };
        let pass = known.as_ref().and_then(|(_, pass)| pass.as_ref().ok());
        let first = self.first_try(call, &contact, pass).await;
        self.host.contact.lock().greeted = true;
        let (request, reply) = first?;
        let (scheme, asked) = (request.url().scheme(), request.url().origin());
        let challenged =
            Challenge::of(&reply).map(|(challenge, scope)| (Arc::new(challenge), scope));
        let at_home = reply.url.origin() == asked;
        if let Some((challenge, _)) = challenged.as_ref().filter(|_| at_home) {
            self.host.contact.lock().challenge = Some(challenge.clone());
        }
        drop(greeting);
        if !is_refusal(&reply) {
            return Ok(reply);
        }

        let found = match (at_home, &challenged, pass) {
            (false, ..) => Found::none("it redirects to another host, which is sent none"),
            (true, None, None) if known.is_none() => Found::none("it asked for none"),
            _ => self.credential(scheme).await,
        };
        let refused = |error: &http::Error| self.refusal(error, &found);
        let Some((challenge, scope)) = &challenged else { return Err(refused(&reply.error())) };
        if let Some((_, Err(error))) = known.as_ref().filter(|(known, _)| *known == challenge) {
            return Err(refused(error));
        }
        let renewed = match at_home {
            true => self.pass(challenge, &found, pass, scope.as_deref()).await,
            false => self.guest_pass(challenge, scope.as_deref()).await,
        };
        let renewed = renewed.map_err(|error| refused(&error))?;
        if !renewed.improves_on(pass) {
            return Err(refused(&reply.error()));
        }
        let request = renewed.apply(request.to(reply.url.clone()));
        match self.host.http.send(request).await {
            Ok(reply) if is_refusal(&reply) => Err(refused(&reply.error())),
            other => other.map_err(|error| self.failure(&error)),
        }
    }

    pub async fn credential(&self, scheme: &str) -> Found {
        self.session.credential(&self.host.address.host, &self.path, scheme == "https").await
    }

    /// Sends under the scheme that is known to work, or else finds it.
    async fn first_try(
        &self,
        call: &Call<'_>,
        contact: &Contact,
        pass: Option<&Pass>,
    ) -> Answer<(Request, Reply)> {
        let schemes = self.host.address.schemes;
        let attempt = |scheme: &'static str| async move {
            let request = self.request(call, self.url(scheme, call.target)?);
            let authorized = pass.unwrap_or(&Pass::Anonymous).apply(request.clone());
            let reply = self.host.http.send(authorized).await;
            Ok::<_, ScanError>((scheme, reply.map(|reply| (request, reply))))
        };
        let mut outcome = attempt(contact.scheme.unwrap_or(schemes.first())).await?;
        if let Some(second) = schemes.second().filter(|_| contact.scheme.is_none())
            && suggests_other_scheme(&outcome.1)
        {
            let other = attempt(second).await?;
            // When both fail, the first says more, unless the second got as far as a certificate.
            if !suggests_other_scheme(&other.1) {
                outcome = other;
            }
        }
        let (scheme, result) = outcome;
        let works = !suggests_other_scheme(&result);
        let mut contact = self.host.contact.lock();
        if schemes.second().is_none() || (works && result.is_ok()) {
            contact.scheme = Some(scheme);
        } else if !works {
            contact.scheme = None;
        }
        result.map_err(|error| self.failure(&error))
    }

    pub fn url(&self, scheme: &str, target: &str) -> Answer<Url> {
        let host = &self.host.address.host;
        Url::parse(&format!("{scheme}://{host}{target}")).map_err(|error| {
            ScanError::new(ScanErrorKind::Other, format!("{host} is no address: {error}"))
        })
    }

    fn request(&self, call: &Call, url: Url) -> Request {
        let request = Request::new(call.method.clone(), url).header("accept", call.accept);
        request.max_size(call.max_size).account(&self.session.name)
    }
}

fn is_refusal(reply: &Reply) -> bool {
    matches!(reply.status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
}

fn suggests_other_scheme(result: &Result<(Request, Reply), http::Error>) -> bool {
    match result {
        // This is how Go and nginx answer plain HTTP on a TLS port.
        Ok((request, reply)) => {
            request.url().scheme() == "http"
                && reply.status == StatusCode::BAD_REQUEST
                && reply.header("content-type").is_none_or(|kind| !kind.contains("json"))
        }
        Err(error) => matches!(
            error.fault,
            Fault::Tls(_) | Fault::Broken(_) | Fault::Connect(_) | Fault::Timeout(_)
        ),
    }
}
