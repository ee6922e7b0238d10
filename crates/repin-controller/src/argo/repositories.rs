//! Argo CD's Secrets for Git. Only those beside an Application count, so that no tenant borrows another's.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use kube::api::ListParams;
use repin_git::{ClientCertificate, Credentials, Login, PrivateKey, Reference, Repository};
use repin_kustomize::{HelmJob, Outside, OutsideError};
use repin_net::http::{Http, Transport};
use repin_source::{File, Memo, RemoteUrl, Scheme, Tree, TreeName};

use super::routes::identity;
use crate::cluster::{ask, built_in};
use crate::flux::source::{KnownApp, app_token};
use crate::{Core, Key, Secret};

const LABEL: &str = "argocd.argoproj.io/secret-type";

/// How to reach one repository.
#[derive(Clone)]
pub struct Access {
    pub url: RemoteUrl,
    pub credentials: Credentials,
    /// For the forge, with the same CA as Git.
    pub http: Http,
}

/// Reads a namespace's Git credentials anew on each use. It keeps only GitHub Apps' tokens.
#[derive(Default)]
pub struct Keyring(BTreeMap<String, KnownApp>);

impl Keyring {
    /// With the Secret of this name, or else with the one that Argo CD would use.
    pub async fn open(
        &mut self,
        core: &Core,
        namespace: &str,
        url: &str,
        name: Option<&str>,
    ) -> Result<Access, String> {
        let url = RemoteUrl::parse(url)
            .map_err(|error| format!("the Application has no Git repository: {error}"))?;
        if !matches!(url.scheme(), Scheme::Http | Scheme::Https | Scheme::Ssh) {
            return Err("a repository's URL must start with https://, http:// or ssh://".into());
        }
        let secret = match name {
            Some(name) => Some(core.cluster.secret(namespace, name).await?),
            None => registered(core, namespace, &url).await?,
        };
        let mut credentials = secret.as_ref().map(credentials).transpose()?.unwrap_or_default();
        credentials.isolated = true;
        if url.scheme() == Scheme::Ssh {
            credentials.known_hosts =
                trusted(core, namespace, "argocd-ssh-known-hosts-cm", "ssh_known_hosts").await?;
        } else {
            credentials.ca = trusted(core, namespace, "argocd-tls-certs-cm", url.host()).await?;
        }
        let transport = Transport { ca: credentials.ca.clone(), ..Transport::default() };
        let http = core.http.with(&transport).map_err(|error| error.to_string())?;
        if let Some(secret) = secret.filter(|secret| secret.text("githubAppID").is_some()) {
            let password =
                app_token(&secret, &url, &http, self.0.entry(url.identity()).or_default()).await?;
            credentials.login = Some(Login::Password { user: "x-access-token".into(), password });
        }
        Ok(Access { url, credentials, http })
    }
}

/// The `repository` Secret of this URL, or else the `repo-creds` one with the longest prefix of it.
async fn registered(
    core: &Core,
    namespace: &str,
    url: &RemoteUrl,
) -> Result<Option<Secret>, String> {
    let api = core.cluster.api(&built_in("", "Secret", "secrets"), Some(namespace));
    let selection = ListParams::default().labels(&format!("{LABEL} in (repository, repo-creds)"));
    let listed = ask(api.list(&selection)).await;
    let listed = listed
        .map_err(|error| format!("cannot list the repository Secrets of {namespace}: {error}"))?;
    let fitting = listed.items.into_iter().filter_map(|object| {
        let is_exact = object.metadata.labels.as_ref()?.get(LABEL)? == "repository";
        let secret = Secret::from(object);
        let written = secret.text("url")?;
        // A prefix may be a host alone, which is no repository's address yet.
        let own = RemoteUrl::parse(&format!(
            "{}/x",
            written.trim().trim_end_matches(".git").trim_end_matches('/')
        ))
        .ok()?;
        let prefix = own.identity().strip_suffix('x')?.to_owned();
        let rest = format!("{}/", url.identity()).strip_prefix(&prefix)?.len();
        let fits =
            (own.scheme(), own.port()) == (url.scheme(), url.port()) && (rest == 0 || !is_exact);
        let has_login = ["password", "bearerToken", "sshPrivateKey", "githubAppID"]
            .iter()
            .any(|key| secret.text(key).is_some());
        fits.then_some(((has_login, is_exact, prefix.len()), secret))
    });
    Ok(fitting.max_by_key(|(rank, _)| *rank).map(|(_, secret)| secret))
}

fn credentials(secret: &Secret) -> Result<Credentials, String> {
    let password = secret.secret("password").map(|password| Login::Password {
        user: secret.text("username").unwrap_or_else(|| "x-access-token".into()),
        password,
    });
    let client = secret.pair("tlsClientCertData", "tlsClientCertKey")?;
    Ok(Credentials {
        login: password.or_else(|| secret.secret("bearerToken").map(Login::Bearer)),
        ssh_key: secret.secret("sshPrivateKey").map(|text| PrivateKey { text, passphrase: None }),
        client_certificate: client.map(|(certificate, key)| ClientCertificate { certificate, key }),
        proxy: secret.secret("proxy"),
        insecure: secret.text("insecure").is_some_and(|value| value.trim() == "true"),
        ..Credentials::default()
    })
}

/// A host key or a certificate from one of Argo CD's ConfigMaps. These are public, so the controller's
/// own namespace may supply them.
async fn trusted(
    core: &Core,
    namespace: &str,
    name: &str,
    key: &str,
) -> Result<Option<String>, String> {
    for namespace in [namespace, &core.home] {
        let found = core
            .cluster
            .get(&built_in("", "ConfigMap", "configmaps"), &Key::new(namespace, name))
            .await;
        let found =
            found.map_err(|error| format!("cannot read ConfigMap {namespace}/{name}: {error}"))?;
        if let Some(text) = found.as_ref().and_then(|map| map.data["data"][key].as_str()) {
            return Ok(Some(text.to_owned()));
        }
    }
    Ok(None)
}

/// Fetches the repositories that Applications name as sources, and leaves all else to `rest`.
pub struct Sources {
    /// By identity.
    known: BTreeMap<String, Result<Access, String>>,
    cache: PathBuf,
    rest: Arc<dyn Outside>,
    fetched: Memo<(String, Option<String>), Result<Tree, String>>,
}

impl Sources {
    pub fn new(
        known: BTreeMap<String, Result<Access, String>>,
        cache: PathBuf,
        rest: Arc<dyn Outside>,
    ) -> Self {
        Self { known, cache, rest, fetched: Memo::default() }
    }
}

impl Outside for Sources {
    fn git(&self, url: &str, reference: Option<&str>) -> Result<Tree, OutsideError> {
        let name = identity(url);
        let Some(access) = self.known.get(&name) else { return self.rest.git(url, reference) };
        let tree = self.fetched.get_or(&(name.clone(), reference.map(str::to_owned)), || {
            let Access { url, credentials, .. } = access.clone()?;
            let wanted =
                reference.map_or(Reference::Default, |name| Reference::Any(name.to_owned()));
            let fetched = Repository::cached(&self.cache, &url, credentials, &wanted);
            let tree =
                fetched.and_then(|(clone, commit)| clone.tree(&commit, TreeName::other(&name)));
            tree.map_err(|error| error.to_string())
        });
        tree.map_err(OutsideError::Unavailable)
    }

    fn file(&self, url: &str) -> Result<Arc<File>, OutsideError> {
        self.rest.file(url)
    }

    fn chart(
        &self,
        repository: &str,
        name: &str,
        version: Option<&str>,
    ) -> Result<Tree, OutsideError> {
        self.rest.chart(repository, name, version)
    }

    fn helm_template(&self, job: &HelmJob) -> Result<Arc<File>, OutsideError> {
        self.rest.helm_template(job)
    }
}
