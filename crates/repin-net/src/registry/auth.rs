//! Basic and Bearer authentication, as the distribution project's token specification has them.

use std::sync::Arc;
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::Value;

use super::mirror::Schemes;
use super::repository::Repository;
use crate::credentials::{Credential, Found};
use crate::http::{self, Fault, Reply, Request, Url, header, is_loopback};

const MAX_TOKEN_REPLY: usize = 1 << 20;
/// The specification's lifetime for a token that states none.
const USUAL_SECONDS: u64 = 60;
const MAX_SECONDS: u64 = 3600;

#[derive(Debug, PartialEq)]
pub(super) enum Challenge {
    Basic,
    Bearer(Issuer),
}

/// The service that hands out a registry's tokens.
#[derive(Debug, PartialEq)]
pub(super) struct Issuer {
    pub realm: Url,
    pub service: Option<String>,
    /// The registry that named it speaks HTTPS.
    over_tls: bool,
}

impl Issuer {
    fn is_safe(&self, schemes: Schemes) -> bool {
        let plain_allowed = schemes != Schemes::Loopback || is_loopback(&self.realm);
        self.realm.scheme() == "https" || (!self.over_tls && plain_allowed)
    }
}

impl Challenge {
    /// What a refusal asks for, and the scope that it names. Bearer is preferred.
    pub fn of(reply: &Reply) -> Option<(Arc<Self>, Option<String>)> {
        let headers = reply.headers.get_all(header::WWW_AUTHENTICATE).iter();
        let offers = headers
            .filter_map(|value| value.to_str().ok())
            .flat_map(|value| http_auth::ChallengeParser::new(value).map_while(Result::ok));
        let mut basic = None;
        for offer in offers {
            let parameter = |name| {
                let found = offer.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
                found.map(|(_, value)| value.to_unescaped())
            };
            if offer.scheme.eq_ignore_ascii_case("basic") {
                basic = Some((Arc::new(Self::Basic), None));
            } else if offer.scheme.eq_ignore_ascii_case("bearer")
                && let Some(realm) = parameter("realm").and_then(|r| reply.url.join(&r).ok())
            {
                let (service, over_tls) = (parameter("service"), reply.url.scheme() == "https");
                return Some((
                    Arc::new(Self::Bearer(Issuer { realm, service, over_tls })),
                    parameter("scope"),
                ));
            }
        }
        basic
    }
}

/// What a request shows the registry.
pub(super) enum Pass {
    Anonymous,
    /// The credential itself.
    Credential(Credential),
    /// A token, with the secret that it was traded for.
    Token(SecretString, Option<SecretString>),
}

impl Pass {
    pub fn apply(&self, request: Request) -> Request {
        match self {
            Self::Credential(Credential::Password { user, password }) => {
                request.basic(user, password)
            }
            Self::Credential(Credential::Bearer(token)) | Self::Token(token, None) => {
                request.bearer(token)
            }
            Self::Token(token, Some(secret)) => request.bearer(token).conceal(secret),
            Self::Anonymous | Self::Credential(Credential::Identity(_)) => request,
        }
    }

    /// Whether it is worth asking again after `refused` was.
    pub fn improves_on(&self, refused: Option<&Self>) -> bool {
        match (self, refused) {
            (Self::Anonymous, _) => false,
            (Self::Credential(new), Some(Self::Credential(old))) => {
                !same(new.secret(), old.secret())
            }
            _ => true,
        }
    }
}

fn same(a: &SecretString, b: &SecretString) -> bool {
    a.expose_secret() == b.expose_secret()
}

#[derive(Deserialize)]
struct Grant {
    token: Option<SecretString>,
    access_token: Option<SecretString>,
    #[serde(default)]
    expires_in: Value,
}

impl Repository {
    /// Meets a challenge. After a refusal, `refused` is the pass that failed and `scope` what was asked for.
    pub async fn pass(
        &self,
        challenge: &Challenge,
        found: &Found,
        refused: Option<&Pass>,
        scope: Option<&str>,
    ) -> Result<Pass, http::Error> {
        let credential = found.credential.as_ref();
        let issuer = match (challenge, credential) {
            (Challenge::Basic, _) | (_, Some(Credential::Bearer(_))) => {
                return Ok(credential.cloned().map_or(Pass::Anonymous, Pass::Credential));
            }
            (Challenge::Bearer(issuer), _) => issuer,
        };
        let stale = |kept: &_| matches!(refused, Some(Pass::Token(token, _)) if same(token, kept));
        let key = (self.path.clone(), issuer.realm.to_string());
        let fetch = || self.token(issuer, credential, scope);
        let token = self.host.tokens.get_unless(key, stale, fetch).await?;
        Ok(Pass::Token(token, credential.map(|credential| credential.secret().clone())))
    }

    /// A new token, and how long it is good.
    pub async fn token(
        &self,
        issuer: &Issuer,
        credential: Option<&Credential>,
        asked_scope: Option<&str>,
    ) -> Result<(SecretString, Duration), http::Error> {
        let realm = &issuer.realm;
        if !issuer.is_safe(self.host.address.schemes) {
            let why = "the registry's token service does not use HTTPS".to_owned();
            return Err(http::Error::new(realm, Fault::Unsendable(why)));
        }
        let pull = format!("repository:{}:pull", self.path);
        let others = asked_scope.unwrap_or_default().split_whitespace().filter(|s| *s != pull);
        let scopes: Vec<&str> = [pull.as_str()].into_iter().chain(others).collect();
        let service = issuer.service.as_deref().map(|service| ("service", service));
        let get = || {
            let mut url = realm.clone();
            let scopes = scopes.iter().map(|scope| ("scope", *scope));
            url.query_pairs_mut().extend_pairs(service.into_iter().chain(scopes));
            Request::get(url)
        };
        let request = match credential {
            Some(Credential::Identity(token)) => {
                let scope = scopes.join(" ");
                let grant = [("grant_type", "refresh_token"), ("client_id", "repin")];
                let fields: Vec<_> =
                    grant.into_iter().chain(service).chain([("scope", &*scope)]).collect();
                Request::post(realm.clone()).form(&fields, &[("refresh_token", token)]).repeatable()
            }
            Some(Credential::Password { user, password }) => get().basic(user, password),
            Some(Credential::Bearer(_)) | None => get(),
        };
        let request = request.max_size(MAX_TOKEN_REPLY).account(&self.session.name);
        let reply = self.host.http.send(request).await?.success()?;
        let grant: Grant = reply.json()?;
        let mut tokens = grant.token.into_iter().chain(grant.access_token);
        let token = tokens.find(|token| !token.expose_secret().is_empty());
        let token = token.ok_or_else(|| reply.malformed("it holds no token"))?;
        let seconds = grant.expires_in.as_u64().filter(|seconds| *seconds > 0);
        let life = Duration::from_secs(seconds.unwrap_or(USUAL_SECONDS).min(MAX_SECONDS));
        Ok((token, life.mul_f64(0.9)))
    }
}
