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

/// The challenge that the registry last made, and what came of meeting it ahead of a request.
struct Tried {
    challenge: Arc<Challenge>,
    pass: Result<Pass, http::Error>,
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
        let mut tried = None;
        if let Some((challenge, scheme)) = contact.challenge.clone().zip(contact.scheme) {
            let found = self.credential(scheme).await;
            tried =
                Some(Tried { pass: self.pass(&challenge, &found, None, None).await, challenge });
        }
        // If the last challenge cannot be met, this repository may still have another, or none.
        let pass = tried.as_ref().and_then(|tried| tried.pass.as_ref().ok());
        let first = self.first_try(call, &contact, pass).await;
        self.host.contact.lock().greeted = true;
        let (request, mut reply) = first?;

        let at_home = |reply: &Reply| reply.url.origin() == request.url().origin();
        if is_refusal(&reply) && at_home(&reply) {
            let asked = Challenge::of(&reply);
            if let Some((challenge, _)) = &asked {
                self.host.contact.lock().challenge = Some(challenge.clone());
            }
            drop(greeting);
            reply = self.second_try(request.clone(), &reply, asked, tried).await?;
        }
        if is_refusal(&reply) {
            reply = self.try_as_guest(request, &reply).await?;
        }
        Ok(reply)
    }

    /// Meets the registry's own challenge. A refusal in the result is another host's.
    async fn second_try(
        &self,
        request: Request,
        refusal: &Reply,
        asked: Option<(Arc<Challenge>, Option<String>)>,
        tried: Option<Tried>,
    ) -> Answer<Reply> {
        let home = request.url().origin();
        let found = match asked.is_some() || tried.is_some() {
            true => self.credential(request.url().scheme()).await,
            false => Found::none("it asked for none"),
        };
        let refused = |error: http::Error| self.refusal(&error, &found);
        let (challenge, scope) = asked.ok_or_else(|| refused(refusal.error()))?;
        let shown = match tried {
            Some(tried) if tried.challenge == challenge => Some(tried.pass.map_err(refused)?),
            _ => None,
        };
        let pass = self.pass(&challenge, &found, shown.as_ref(), scope.as_deref()).await;
        let pass = pass.map_err(refused)?;
        if !pass.improves_on(shown.as_ref()) {
            return Err(refused(refusal.error()));
        }
        match self.host.http.send(pass.apply(request)).await.map_err(|e| self.failure(&e))? {
            reply if is_refusal(&reply) && reply.url.origin() == home => {
                Err(refused(reply.error()))
            }
            reply => Ok(reply),
        }
    }

    /// Asks a host that the registry redirected to, as gateways do, with an anonymous token.
    async fn try_as_guest(&self, request: Request, refusal: &Reply) -> Answer<Reply> {
        let as_guest = async {
            let (challenge, scope) = Challenge::of(refusal).ok_or_else(|| refusal.error())?;
            let Challenge::Bearer(issuer) = &*challenge else { return Err(refusal.error()) };
            let (token, _) = self.token(issuer, None, scope.as_deref()).await?;
            let reply = self.host.http.send(request.to(refusal.url.clone()).bearer(&token)).await?;
            if is_refusal(&reply) { Err(reply.error()) } else { Ok(reply) }
        };
        as_guest.await.map_err(|error| {
            let why = format!("it redirects to {}, which is sent none", error.url);
            self.refusal(&error, &Found::none(why))
        })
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
            // When both fail, the first says more, unless the second got as far as TLS.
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
            Fault::NotTls | Fault::Broken(_) | Fault::Connect(_) | Fault::Timeout(_)
        ),
    }
}
