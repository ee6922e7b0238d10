//! The way out of a tree: the `helm` program, and remote repositories, files and charts.

mod cache;
mod helm;
mod process;
mod pull;

use std::hash::Hash;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use repin_git::{Credentials, Reference, Repository};
use repin_kustomize::{HelmJob, Outside, OutsideError};
use repin_net::http::{Http, Request};
use repin_source::{File, Memo, RemoteUrl, Scheme, Tree, TreeName, redact_urls};

use self::cache::Cache;
use self::helm::Helm;
pub use self::process::Limits as HelmLimits;

/// What a render may reach.
#[derive(Clone, Debug)]
pub struct Reach {
    /// Whether repositories, files and charts are fetched.
    pub remote: bool,
    /// Whether charts are rendered. Without that, proof ends at their values.
    pub helm: bool,
    /// Its name on the `PATH`, or its path, where that is not `helm`.
    pub helm_program: Option<PathBuf>,
    pub limits: HelmLimits,
    /// Whether a fetch may use this user's own logins and set-up. A tenant's repository must not.
    pub ambient: bool,
    /// repin's cache folder. Whoever shares it shares what was fetched.
    pub cache: Option<PathBuf>,
}

impl Default for Reach {
    fn default() -> Self {
        Self {
            remote: false,
            helm: true,
            helm_program: None,
            limits: HelmLimits::default(),
            ambient: true,
            cache: repin_git::user_cache(),
        }
    }
}

/// The real [`Outside`]. It remembers each answer, so make a new one for each pass.
pub struct Host {
    reach: Reach,
    /// Looked for when it is first needed, since most repositories have no chart.
    helm: OnceLock<Result<Helm, OutsideError>>,
    repositories: Once<(String, Option<String>), Tree>,
    files: Once<String, Arc<File>>,
    charts: Once<(String, String, Option<String>), Tree>,
}

impl Host {
    pub fn new(reach: Reach) -> Self {
        Self {
            reach,
            helm: OnceLock::new(),
            repositories: Once::default(),
            files: Once::default(),
            charts: Once::default(),
        }
    }

    fn helm(&self) -> Result<&Helm, OutsideError> {
        if !self.reach.helm {
            return Err(unavailable("Helm is switched off"));
        }
        let cache = || Cache::new(self.reach.cache.as_ref().map(|folder| folder.join("helm")));
        self.helm
            .get_or_init(|| {
                Helm::find(self.reach.helm_program.as_deref(), cache(), self.reach.limits)
            })
            .as_ref()
            .map_err(Clone::clone)
    }

    fn may_fetch(&self) -> Result<(), OutsideError> {
        if self.reach.remote {
            Ok(())
        } else {
            Err(unavailable("nothing is fetched without `--remote`"))
        }
    }
}

impl Outside for Host {
    fn git(&self, url: &str, reference: Option<&str>) -> Result<Tree, OutsideError> {
        self.may_fetch()?;
        self.repositories.get((url.to_owned(), reference.map(str::to_owned)), || {
            let url = RemoteUrl::parse(url).map_err(unavailable)?;
            if url.scheme() == Scheme::Local {
                return Err(unavailable("a repository may not name another one on this machine"));
            }
            let cache = self
                .reach
                .cache
                .as_ref()
                .ok_or_else(|| unavailable("neither XDG_CACHE_HOME nor HOME is set"))?;
            let credentials =
                Credentials { isolated: !self.reach.ambient, ..Credentials::default() };
            let wanted =
                reference.map_or(Reference::Default, |name| Reference::Any(name.to_owned()));
            let (clone, commit) =
                Repository::cached(cache, &url, credentials, &wanted).map_err(unavailable)?;
            let name = format!("{}@{}", url.identity(), reference.unwrap_or("HEAD"));
            clone.tree(&commit, TreeName::other(&name)).map_err(unavailable)
        })
    }

    fn file(&self, url: &str) -> Result<Arc<File>, OutsideError> {
        self.may_fetch()?;
        self.files.get(url.to_owned(), || {
            let request = Request::get(url.parse().map_err(unavailable)?);
            // A thread of its own, since the caller may be within another runtime.
            let fetch = || {
                let runtime = tokio::runtime::Builder::new_current_thread()
                    .enable_all()
                    .build()
                    .map_err(unavailable)?;
                runtime
                    .block_on(Http::default().send(request))
                    .and_then(|reply| reply.success())
                    .map_err(unavailable)
            };
            let reply = std::thread::scope(|scope| scope.spawn(fetch).join())
                .map_err(|_| unavailable("the request failed"))??;
            let name = url.split('?').next().unwrap_or(url);
            Ok(File::detached(&redact_urls(name), reply.body))
        })
    }

    fn chart(
        &self,
        repository: &str,
        name: &str,
        version: Option<&str>,
    ) -> Result<Tree, OutsideError> {
        self.may_fetch()?;
        let key = (repository.to_owned(), name.to_owned(), version.map(str::to_owned));
        self.charts
            .get(key, || pull::chart(self.helm()?, self.reach.ambient, repository, name, version))
    }

    fn helm_template(&self, job: &HelmJob) -> Result<Arc<File>, OutsideError> {
        self.helm()?.template(job)
    }
}

fn unavailable(why: impl std::fmt::Display) -> OutsideError {
    OutsideError::Unavailable(redact_urls(&why.to_string()).to_string())
}

type Slot<V> = Arc<OnceLock<Result<V, OutsideError>>>;

/// Answers that are too dear to get twice: a second thread that asks waits for the first.
struct Once<K, V>(Memo<K, Slot<V>>);

impl<K, V> Default for Once<K, V> {
    fn default() -> Self {
        Self(Memo::default())
    }
}

impl<K: Clone + Eq + Hash, V: Clone> Once<K, V> {
    /// `answer` must not use rayon, which could hand this thread the same question.
    fn get(
        &self,
        key: K,
        answer: impl FnOnce() -> Result<V, OutsideError>,
    ) -> Result<V, OutsideError> {
        self.0.get_or(&key, Slot::default).get_or_init(answer).clone()
    }
}
