//! A GitRepository: where an automation's repository is, and how to get in.

use repin_git::{ClientCertificate, Credentials, Login, PrivateKey};
use repin_net::forge::{ForgeKind, GitHubApp, Location};
use repin_net::http::{Http, Proxy, Transport, Url};
use repin_source::{RemoteUrl, Scheme};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use super::status::Fault;
use crate::{Core, Object, Reference, Secret};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    url: String,
    provider: String,
    timeout: Option<String>,
    secret_ref: Option<Reference>,
    proxy_secret_ref: Option<Reference>,
}

pub struct Source {
    pub url: RemoteUrl,
    pub credentials: Credentials,
    pub timeout: std::time::Duration,
    /// For the forge, with the same CA and proxy as Git.
    pub http: Http,
}

/// A GitHub App with its tokens, and the revision of the Secret that it came from.
pub type KnownApp = Option<(String, GitHubApp)>;

pub fn invalid(message: impl std::fmt::Display) -> Fault {
    Fault::stall("InvalidSourceConfiguration", message)
}

pub fn unusable(message: impl std::fmt::Display) -> Fault {
    Fault::retry("SourceManagerFailed", message)
}

impl Source {
    pub fn url_of(repository: &Object) -> Result<RemoteUrl, Fault> {
        let url =
            RemoteUrl::parse(&repository.spec::<Spec>().map_err(invalid)?.url).map_err(invalid)?;
        match url.scheme() {
            Scheme::Http | Scheme::Https | Scheme::Ssh => Ok(url),
            _ => {
                Err(invalid("the GitRepository's URL must start with https://, http:// or ssh://"))
            }
        }
    }

    pub async fn read(core: &Core, repository: &Object, app: &mut KnownApp) -> Result<Self, Fault> {
        let (spec, url) = (repository.spec::<Spec>().map_err(invalid)?, Self::url_of(repository)?);
        let read = async |reference: &Option<Reference>| match reference {
            Some(named) => {
                core.cluster.secret(&repository.key.namespace, &named.name).await.map(Some)
            }
            None => Ok(None),
        };
        let secret = read(&spec.secret_ref).await.map_err(unusable)?;
        let proxy = read(&spec.proxy_secret_ref).await.map_err(unusable)?;
        let proxy = proxy.as_ref().map(Secret::proxy).transpose().map_err(unusable)?;

        let of_secret = secret.as_ref().map(|secret| credentials(secret, url.scheme()));
        let mut credentials = Credentials {
            proxy: proxy.as_ref().map(with_login).transpose()?,
            ..of_secret.transpose().map_err(unusable)?.unwrap_or_default()
        };
        let transport = secret.as_ref().map(Secret::transport).transpose().map_err(unusable)?;
        let http = core
            .http
            .with(&Transport { proxy, ..transport.unwrap_or_default() })
            .map_err(unusable)?;
        let has_app = secret.as_ref().is_some_and(|secret| secret.text("githubAppID").is_some());
        match (spec.provider.as_str(), &secret) {
            ("" | "generic", _) if !has_app => {}
            ("" | "generic", _) => {
                return Err(invalid(
                    "its Secret is a GitHub App's, so the GitRepository needs `provider: github`",
                ));
            }
            ("github", Some(secret)) => {
                let password = app_token(secret, &url, &http, app).await.map_err(unusable)?;
                credentials.login =
                    Some(Login::Password { user: "x-access-token".into(), password });
            }
            ("github", None) => return Err(invalid("`provider: github` needs a `secretRef`")),
            (other, _) => {
                return Err(invalid(format!(
                    "repin cannot log in to Git with `provider: {other}`; give the automation a \
                     GitRepository with a token or an SSH key"
                )));
            }
        }
        let timeout = super::duration(spec.timeout.as_deref().unwrap_or("60s")).map_err(invalid)?;
        Ok(Self { url, credentials, timeout, http })
    }
}

fn credentials(secret: &Secret, scheme: Scheme) -> Result<Credentials, String> {
    if scheme == Scheme::Ssh {
        let (text, passphrase) = (secret.require("identity")?.into(), secret.secret("password"));
        return Ok(Credentials {
            ssh_key: Some(PrivateKey { text, passphrase }),
            known_hosts: Some(secret.require("known_hosts")?),
            ..Credentials::default()
        });
    }
    let login = match secret.secret("bearerToken") {
        Some(token) => Some(Login::Bearer(token)),
        None => secret
            .pair("username", "password")?
            .map(|(user, password)| Login::Password { user, password }),
    };
    let client = secret.client_certificate()?;
    Ok(Credentials {
        login,
        ca: secret.ca(),
        client_certificate: client.map(|(certificate, key)| ClientCertificate { certificate, key }),
        ..Credentials::default()
    })
}

/// Git takes a proxy's login in its URL.
fn with_login(proxy: &Proxy) -> Result<SecretString, Fault> {
    let url = Url::parse(proxy.address.expose_secret()).ok().filter(Url::has_host);
    let mut url = url.ok_or_else(|| unusable("the proxy's `address` is not a URL"))?;
    if let Some((user, password)) = &proxy.login {
        // The setters take `%` as the start of an escape. They fail only for a URL with no host.
        let _ = url.set_username(&user.replace('%', "%25"));
        let _ = url.set_password(Some(&password.expose_secret().replace('%', "%25")));
    }
    Ok(String::from(url).into())
}

pub async fn app_token(
    secret: &Secret,
    remote: &RemoteUrl,
    http: &Http,
    known: &mut KnownApp,
) -> Result<SecretString, String> {
    let bad = |key: &str| format!("the `{key}` of {} cannot be read", secret.title);
    let installation = secret.text("githubAppInstallationID").map(|id| id.trim().parse());
    let installation = installation.transpose().map_err(|_| bad("githubAppInstallationID"))?;
    let base =
        secret.text("githubAppBaseURL").or_else(|| secret.text("githubAppEnterpriseBaseUrl"));
    let base = base.map(|url| Url::parse(url.trim()));
    let base = base.transpose().map_err(|_| bad("githubAppBaseURL"))?;
    let (id, key) = (secret.require("githubAppID")?, secret.require("githubAppPrivateKey")?);
    known.take_if(|(revision, _)| *revision != secret.revision);
    let (_, app) = known.get_or_insert_with(|| {
        (secret.revision.clone(), GitHubApp::new(&id, key.into(), installation))
    });
    let token = async {
        let (kind, environment) = (Some(ForgeKind::GitHub), crate::no_environment());
        app.token(http, &Location::find(http, remote, kind, base.as_ref(), &environment).await?)
            .await
    };
    token.await.map_err(|error| error.to_string())
}
