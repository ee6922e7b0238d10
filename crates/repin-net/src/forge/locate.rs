//! From a Git remote to its forge's API, and to the token that is meant for that host.

use repin_source::{RemoteUrl, Scheme};
use secrecy::SecretString;
use serde_json::Value;

use super::api::join;
use super::{ForgeError, ForgeKind, GitHubApp};
use crate::Environment;
use crate::http::{Http, Reply, Request, Url, is_loopback, redacted};

/// Where a repository's pull requests are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    pub kind: ForgeKind,
    /// The API's root, such as `https://gitlab.com/api/v4`.
    pub api: Url,
    /// Such as `acme/fleet`.
    pub repository: String,
}

impl Location {
    /// Goes by what is given, by well-known hosts, by a CI job's variables, and last by asking the
    /// remote's own host, with no credentials. `url` is the forge's address or that of its API.
    pub async fn find(
        http: &Http,
        remote: &RemoteUrl,
        kind: Option<ForgeKind>,
        url: Option<&Url>,
        environment: &Environment,
    ) -> Result<Self, ForgeError> {
        let unknown =
            |why: &str| ForgeError::Unknown { remote: remote.to_string(), why: why.into() };
        let identity = remote.identity();
        let host = identity.split('/').next().unwrap_or_default();
        if matches!(host, "bitbucket.org" | "dev.azure.com") && url.is_none() {
            return Err(ForgeError::Refused(format!(
                "repin opens no pull requests on {host}; use --push-branch, and open one from \
                 that branch"
            )));
        }
        let (known, site) = match url {
            Some(url) => split_api(url),
            None => match ci_server(host, environment) {
                Some((kind, site)) => (Some(kind), site),
                None => (None, web_site(remote, host).ok_or_else(|| unknown("it has no host"))?),
            },
        };
        if site.scheme() != "https" && !is_loopback(&site) && remote.scheme() != Scheme::Http {
            return Err(ForgeError::PlainHttp(redacted(&site)));
        }

        // A forge can stand below a path. Only GitLab has groups within groups.
        let path = format!("/{}", remote.path());
        let below =
            path.strip_prefix(&format!("{}/", site.path().trim_end_matches('/'))).unwrap_or(&path);
        let segments: Vec<&str> = below.split('/').filter(|segment| !segment.is_empty()).collect();
        let Some(depth) = segments.len().checked_sub(2) else {
            return Err(unknown("its path is not OWNER/NAME"));
        };
        let is_guessed = url.is_none() && remote.web_origin().is_some();
        let deep = join(&site, if is_guessed { &segments[..depth] } else { &[] });
        let kind = match kind.or(known).or_else(|| well_known(&site)) {
            Some(kind) => kind,
            None => probe(http, &site, &deep).await.map_err(|why| unknown(&why))?,
        };
        let (api, repository) = match kind {
            ForgeKind::GitHub => (github_api(&site), &segments[depth..]),
            ForgeKind::GitLab => (join(&site, &["api", "v4"]), &segments[..]),
            ForgeKind::Gitea => (join(&deep, &["api", "v1"]), &segments[depth..]),
        };
        Ok(Self { kind, api, repository: repository.join("/") })
    }

    /// The host that people know the forge by.
    pub fn host(&self) -> &str {
        let host = self.api.host_str().unwrap_or_default();
        host.strip_prefix("api.").filter(|site| is_github_cloud(site)).unwrap_or(host)
    }

    /// The token in `REPIN_FORGE_TOKEN`, one for the GitHub App that the variables describe, or the
    /// one in a forge's usual variable if that is meant for this host.
    pub async fn token(
        &self,
        http: &Http,
        environment: &Environment,
    ) -> Result<Option<SecretString>, ForgeError> {
        let secret = |name| text(environment, name).map(SecretString::from);
        if let Some(token) = secret("REPIN_FORGE_TOKEN") {
            return Ok(Some(token));
        }
        if self.kind == ForgeKind::GitHub
            && let (Some(id), Some(key)) =
                (text(environment, "REPIN_GITHUB_APP_ID"), secret("REPIN_GITHUB_APP_KEY"))
        {
            return GitHubApp::new(&id, key, None).token(http, self).await.map(Some);
        }
        Ok(self.variables(environment).into_iter().find_map(secret))
    }

    /// What to report when there is no token anywhere.
    pub fn no_token(&self, environment: &Environment) -> ForgeError {
        let names: Vec<_> =
            ["REPIN_FORGE_TOKEN"].into_iter().chain(self.variables(environment)).collect();
        ForgeError::NoToken { host: self.host().into(), variables: names.join(" or ") }
    }

    /// The usual variables whose token belongs to this host.
    fn variables(&self, environment: &Environment) -> Vec<&'static str> {
        let here = Some(self.host());
        let hosts = |names: &[&str]| names.iter().find_map(|name| site(environment, name));
        let is_here = |names: &[&str], default: Option<&str>| match hosts(names) {
            Some(site) => site.host_str() == here,
            None => default == here,
        };
        let actions = is_here(&["GITHUB_SERVER_URL"], Some("github.com"));
        let candidates = match self.kind {
            ForgeKind::GitHub => vec![
                ("GH_ENTERPRISE_TOKEN", is_here(&["GH_HOST", "GITHUB_SERVER_URL"], None)),
                ("GH_TOKEN", actions),
                ("GITHUB_TOKEN", actions),
            ],
            ForgeKind::GitLab => {
                vec![(
                    "GITLAB_TOKEN",
                    is_here(&["GITLAB_HOST", "CI_SERVER_URL"], Some("gitlab.com")),
                )]
            }
            // Gitea has no home of its own, so its token is for any unless a variable says which.
            ForgeKind::Gitea => vec![
                ("GITEA_TOKEN", is_here(&["GITEA_SERVER_URL", "GITHUB_SERVER_URL"], here)),
                ("GITHUB_TOKEN", is_here(&["GITHUB_SERVER_URL"], None)),
            ],
        };
        candidates.into_iter().filter_map(|(name, is_meant)| is_meant.then_some(name)).collect()
    }
}

fn text(environment: &Environment, name: &str) -> Option<String> {
    Some(environment.os(name)?.to_string_lossy().trim().to_owned())
}

/// A variable that holds a URL or a bare host.
fn site(environment: &Environment, name: &str) -> Option<Url> {
    let text = text(environment, name)?;
    Url::parse(&if text.contains("://") { text } else { format!("https://{text}") }).ok()
}

/// The forge that runs this CI job, if the remote is on it.
fn ci_server(host: &str, environment: &Environment) -> Option<(ForgeKind, Url)> {
    // Gitea's and Forgejo's jobs set GitHub's variables too, so the API's path tells them apart.
    ["GITHUB_API_URL", "CI_API_V4_URL"].iter().find_map(|name| {
        let (kind, site) = split_api(&site(environment, name)?);
        (site.host_str() == Some(host)).then_some((kind?, site))
    })
}

/// The kind that an API's address shows, and the forge's own address.
fn split_api(url: &Url) -> (Option<ForgeKind>, Url) {
    let ends = [
        ("/api/v1", ForgeKind::Gitea),
        ("/api/v3", ForgeKind::GitHub),
        ("/api/v4", ForgeKind::GitLab),
    ];
    let path = url.path().trim_end_matches('/');
    let found = ends.iter().find_map(|(end, kind)| Some((path.strip_suffix(end)?, *kind)));
    let mut site = url.clone();
    site.set_path(found.map_or(path, |(path, _)| path));
    let _ = (site.set_username(""), site.set_password(None));
    if let Some(host) = url
        .host_str()
        .and_then(|host| host.strip_prefix("api."))
        .filter(|host| is_github_cloud(host))
    {
        let _ = site.set_host(Some(host));
    }
    (found.map(|(_, kind)| kind), site)
}

fn web_site(remote: &RemoteUrl, host: &str) -> Option<Url> {
    let origin = remote.web_origin().filter(|_| remote.host() == host);
    Url::parse(&origin.unwrap_or_else(|| format!("https://{host}")))
        .ok()
        .filter(|_| remote.scheme() != Scheme::Local)
}

fn is_github_cloud(host: &str) -> bool {
    host == "github.com" || host.ends_with(".ghe.com")
}

fn well_known(site: &Url) -> Option<ForgeKind> {
    match site.host_str()? {
        host if is_github_cloud(host) => Some(ForgeKind::GitHub),
        "gitlab.com" => Some(ForgeKind::GitLab),
        "codeberg.org" | "gitea.com" => Some(ForgeKind::Gitea),
        _ => None,
    }
}

fn github_api(site: &Url) -> Url {
    let cloud = site.host_str().filter(|host| is_github_cloud(host));
    let cloud = cloud.and_then(|host| Url::parse(&format!("https://api.{host}")).ok());
    cloud.unwrap_or_else(|| join(site, &["api", "v3"]))
}

/// Asks for each forge's version. Even a refusal shows who gave it.
async fn probe(http: &Http, site: &Url, gitea_site: &Url) -> Result<ForgeKind, String> {
    let questions = [
        (ForgeKind::Gitea, join(gitea_site, &["api", "v1", "version"])),
        (ForgeKind::GitLab, join(site, &["api", "v4", "version"])),
        (ForgeKind::GitHub, join(site, &["api", "v3", "meta"])),
    ];
    for (kind, url) in questions {
        let reply = http.send(Request::get(url)).await.map_err(|error| error.to_string())?;
        if answers_as(kind, &reply) {
            return Ok(kind);
        }
    }
    Err(format!("{} does not answer as GitHub, GitLab, Gitea or Forgejo", redacted(site)))
}

fn answers_as(kind: ForgeKind, reply: &Reply) -> bool {
    let json: Value = reply.json().unwrap_or_default();
    let message = json["message"].as_str().unwrap_or_default();
    match kind {
        ForgeKind::Gitea => json["version"].is_string() || message.contains("signed in user"),
        ForgeKind::GitLab => {
            reply.header("x-gitlab-meta").is_some() || message == "401 Unauthorized"
        }
        ForgeKind::GitHub => reply.header("x-github-enterprise-version").is_some(),
    }
}
