//! Argo CD's Secrets for Git. Only those of an Application's namespace and project count, so that no
//! tenant borrows another's.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use kube::api::ListParams;
use repin_git::{ClientCertificate, Credentials, Login, PrivateKey, Reference, Repository};
use repin_kustomize::{HelmJob, Outside, OutsideError};
use repin_net::http::{Http, Transport};
use repin_run::outside::{Host, Reach};
use repin_source::{File, Memo, RemoteUrl, Scheme, Tree, TreeName};

use super::job::Job;
use super::routes::identity;
use crate::cluster::{ask, built_in};
use crate::flux::source::{KnownApp, app_token};
use crate::{Key, Secret};

const LABEL: &str = "argocd.argoproj.io/secret-type";
const NO_SECRET: &str = " (no repository Secret of this namespace and project is for it)";
const KNOWN_HOSTS: &str = "argocd-ssh-known-hosts-cm";

/// How to reach one repository.
#[derive(Clone)]
pub struct Access {
    pub url: RemoteUrl,
    pub credentials: Credentials,
    /// For the forge, with the same CA as Git.
    pub http: Http,
    /// Words to add to a failure.
    pub hint: &'static str,
}

/// Reads a namespace's Git credentials anew on each use. It keeps only GitHub Apps' tokens.
#[derive(Default)]
pub struct Keyring(BTreeMap<String, KnownApp>);

impl Keyring {
    /// With the Secret of this name, or else with the one that Argo CD would use.
    pub async fn open(
        &mut self,
        job: &Job,
        url: &str,
        name: Option<&str>,
    ) -> Result<Access, String> {
        let (core, namespace) = (&job.argo.core, &*job.namespace);
        let url = RemoteUrl::parse(url)
            .map_err(|error| format!("the Application has no Git repository: {error}"))?;
        if !matches!(url.scheme(), Scheme::Http | Scheme::Https | Scheme::Ssh) {
            return Err("a repository's URL must start with https://, http:// or ssh://".into());
        }
        let secret = match name {
            Some(name) => Some(core.cluster.secret(namespace, name).await?),
            None => registered(job, &url).await?,
        };
        let mut credentials = secret.as_ref().map(credentials).transpose()?.unwrap_or_default();
        credentials.isolated = true;
        let hint = if secret.is_some() { "" } else { NO_SECRET };
        if url.scheme() == Scheme::Ssh {
            let unknown = || format!("SSH needs the host's key in the ConfigMap {KNOWN_HOSTS}");
            let hosts = trusted(job, KNOWN_HOSTS, "ssh_known_hosts").await?;
            credentials.known_hosts = Some(hosts.ok_or_else(unknown)?);
        } else {
            credentials.ca = trusted(job, "argocd-tls-certs-cm", url.host()).await?;
        }
        let transport = Transport { ca: credentials.ca.clone(), ..Transport::default() };
        let http = core.http.with(&transport).map_err(|error| error.to_string())?;
        if let Some(secret) = secret.filter(|secret| secret.text("githubAppID").is_some()) {
            let password =
                app_token(&secret, &url, &http, self.0.entry(url.identity()).or_default()).await?;
            credentials.login = Some(Login::Password { user: "x-access-token".into(), password });
        }
        Ok(Access { url, credentials, http, hint })
    }
}

/// The `repository` Secret of this URL, or else the `repo-creds` one with the longest prefix of it.
async fn registered(job: &Job, url: &RemoteUrl) -> Result<Option<Secret>, String> {
    let (core, namespace) = (&job.argo.core, &*job.namespace);
    let api = core.cluster.api(&built_in("", "Secret", "secrets"), Some(namespace));
    let selection = ListParams::default().labels(&format!("{LABEL} in (repository, repo-creds)"));
    let listed = ask(api.list(&selection)).await;
    let listed = listed
        .map_err(|error| format!("cannot list the repository Secrets of {namespace}: {error}"))?;
    let fitting = listed.items.into_iter().filter_map(|object| {
        let is_exact = object.metadata.labels.as_ref()?.get(LABEL)? == "repository";
        let secret = Secret::from(object);
        let (written, project) = (secret.text("url")?, secret.text("project"));
        if project.as_ref().is_some_and(|project| project.trim() != job.route.project) {
            return None;
        }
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
        fits.then_some(((has_login, is_exact, project.is_some(), prefix.len()), secret))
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

/// A host key or a certificate from one of Argo CD's ConfigMaps. These are public, so Argo CD's
/// own namespace may supply them.
async fn trusted(job: &Job, name: &str, key: &str) -> Result<Option<String>, String> {
    let home = Some(job.argo.home()).filter(|home| **home != *job.namespace);
    for namespace in std::iter::once(&*job.namespace).chain(home) {
        let found = job
            .argo
            .core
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

/// Fetches the repositories and charts that Applications name as sources, and nothing else.
pub struct Sources {
    /// By identity.
    known: BTreeMap<String, Result<Access, String>>,
    cache: PathBuf,
    /// `None` without `--enable-helm`.
    helm: Option<Host>,
    fetched: Memo<(String, Option<String>), Result<Tree, String>>,
}

impl Sources {
    pub fn new(
        known: BTreeMap<String, Result<Access, String>>,
        cache: PathBuf,
        helm: bool,
    ) -> Self {
        let reach =
            Reach { remote: true, ambient: false, cache: Some(cache.clone()), ..Reach::default() };
        Self { known, cache, helm: helm.then(|| Host::new(reach)), fetched: Memo::default() }
    }

    fn helm(&self) -> Result<&Host, OutsideError> {
        let off =
            || OutsideError::Unavailable("the controller runs without `--enable-helm`".into());
        self.helm.as_ref().ok_or_else(off)
    }
}

fn no_source() -> OutsideError {
    OutsideError::Unavailable("the controller fetches only an Application's own sources".into())
}

impl Outside for Sources {
    fn git(&self, url: &str, reference: Option<&str>) -> Result<Tree, OutsideError> {
        let name = identity(url);
        let access = self.known.get(&name).ok_or_else(no_source)?;
        let tree = self.fetched.get_or(&(name.clone(), reference.map(str::to_owned)), || {
            let Access { url, credentials, hint, .. } = access.clone()?;
            let wanted =
                reference.map_or(Reference::Default, |name| Reference::Any(name.to_owned()));
            let fetched = Repository::cached(&self.cache, &url, credentials, &wanted);
            let tree =
                fetched.and_then(|(clone, commit)| clone.tree(&commit, TreeName::other(&name)));
            tree.map_err(|error| format!("{error}{hint}"))
        });
        tree.map_err(OutsideError::Unavailable)
    }

    fn file(&self, _: &str) -> Result<Arc<File>, OutsideError> {
        Err(no_source())
    }

    fn chart(
        &self,
        repository: &str,
        name: &str,
        version: Option<&str>,
    ) -> Result<Tree, OutsideError> {
        self.helm()?.chart(repository, name, version)
    }

    fn helm_template(&self, job: &HelmJob) -> Result<Arc<File>, OutsideError> {
        self.helm()?.helm_template(job)
    }
}
