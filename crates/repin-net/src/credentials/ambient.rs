//! The credentials of whoever runs repin: what `docker login` or `podman login` left.

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::auths::Config;
use super::{Credential, Found, helper};
use crate::Environment;
use crate::cache::Cache;

/// A daemon sees a new login, and a helper's new token, after this long.
const FILES_LIFE: Duration = Duration::from_secs(30);
const HELPER_LIFE: Duration = Duration::from_secs(300);

type Files = Arc<[(PathBuf, Result<Config, String>)]>;

pub(crate) struct Ambient {
    environment: Environment,
    files: Cache<(), Files, Infallible>,
    /// By helper and host.
    helped: Cache<(String, String), Result<Option<Credential>, String>, Infallible>,
}

impl Ambient {
    pub fn new(environment: Environment) -> Self {
        Self { environment, files: Cache::default(), helped: Cache::default() }
    }

    /// The first credential for the repository, else the first failure; `None` if no file speaks of it.
    pub async fn find(&self, host: &str, path: &str) -> Option<Found> {
        let Ok(files) = self.files.get((), || async { Ok((self.read(), FILES_LIFE)) }).await;
        let mut failure = None;
        let mut fail = |why: String| _ = failure.get_or_insert(why);
        for (file, config) in files.iter() {
            let file = file.display().to_string();
            let config = match config {
                Ok(config) => config,
                Err(why) => {
                    fail(format!("{file} cannot be read: {why}"));
                    continue;
                }
            };
            if let Some(name) = config.helper(host) {
                let source = format!("docker-credential-{name} (named in {file})");
                match self.ask(name, host).await {
                    Ok(Some(credential)) => return Some(Found::some(credential, source)),
                    Ok(None) => {}
                    Err(why) => fail(format!("{source} failed: {why}")),
                }
            }
            match config.auths.find(host, path) {
                Some(Ok(credential)) => return Some(Found::some(credential.clone(), file)),
                Some(Err(why)) => fail(format!("the entry in {file} is broken: {why}")),
                None => {}
            }
        }
        failure.map(Found::none)
    }

    async fn ask(&self, name: &str, host: &str) -> Result<Option<Credential>, String> {
        let run = || async { Ok((helper::get(name, host, &self.environment).await, HELPER_LIFE)) };
        let Ok(answer) = self.helped.get((name.to_owned(), host.to_owned()), run).await;
        answer
    }

    fn read(&self) -> Files {
        let environment = &self.environment;
        let docker = environment.path("DOCKER_CONFIG").or_else(|| environment.home(".docker"));
        let settings = environment.path("XDG_CONFIG_HOME").or_else(|| environment.home(".config"));
        let podman = |folder: PathBuf| folder.join("containers/auth.json");
        let paths = [
            docker.map(|folder| folder.join("config.json")),
            environment.path("REGISTRY_AUTH_FILE"),
            environment.path("XDG_RUNTIME_DIR").map(podman),
            settings.map(podman),
        ];
        let files = paths.into_iter().flatten().filter_map(|path| match std::fs::read(&path) {
            Ok(text) => Some((path, Config::parse(&text))),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => None,
            Err(error) => Some((path, Err(error.to_string()))),
        });
        files.collect()
    }
}
