//! Registry logins: an image's own pull secret, or else what the operator's `registries.conf` says.

use std::collections::HashMap;
use std::sync::Arc;

use repin_fleet::SecretRef;
use repin_net::Login;
use repin_policy::{Access, Answer, ScanError, ScanErrorKind, Subject};
use repin_source::{File, Text};
use repin_yaml::{Mode, decode};
use serde::Deserialize;

use super::routes::Load;
use crate::{Core, NamedLogin};

/// What a plan calls the login of an image with no pull secret. One with it is `NAME#FIELD`.
pub const USUAL: &str = "usual";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Configuration {
    registries: Vec<Registry>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Registry {
    prefix: String,
    api_url: String,
    credentials: String,
}

impl Registry {
    /// Prefixes match in whole names, so that credentials go to no host that is merely named alike.
    fn serves(&self, image: &str) -> bool {
        let prefix =
            if self.prefix.is_empty() { "docker.io" } else { self.prefix.trim_end_matches('/') };
        image.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }
}

/// A login, and whether plain HTTP may be used with it.
type Found = Result<(Arc<NamedLogin>, bool), String>;

/// By image, and by the plan's name for its login. They last as long as this does.
pub struct Logins(HashMap<(String, String), Found>);

impl Logins {
    pub async fn read(core: &Arc<Core>, namespace: &str, load: &Load) -> Result<Self, String> {
        let registries = configuration(core)?.registries;
        let (mut logins, mut made) = (HashMap::new(), HashMap::<_, Found>::new());
        for (image, own) in &load.logins {
            let registry = registries
                .iter()
                .filter(|one| one.serves(image.as_str()))
                .max_by_key(|one| one.prefix.len());
            let key = (image.host(), own, registry.map(|one| &one.prefix));
            let found = match made.get(&key) {
                Some(found) => found.clone(),
                None => login(core, namespace, image.host(), own.as_ref(), registry).await,
            };
            made.insert(key, found.clone());
            logins.insert(
                (image.to_string(), own.as_ref().map_or(USUAL.into(), SecretRef::to_string)),
                found,
            );
        }
        Ok(Self(logins))
    }

    /// The subject as the registries know it.
    pub fn rename(&self, subject: &Subject) -> Answer<Subject> {
        let key = (
            subject.image.to_string(),
            subject.access.login.as_deref().unwrap_or_default().to_owned(),
        );
        let found = self
            .0
            .get(&key)
            .cloned()
            .unwrap_or_else(|| Err("the Application has just changed".into()));
        let (login, insecure) = found.map_err(|why| ScanError::new(ScanErrorKind::Denied, why))?;
        Ok(Subject {
            image: subject.image.clone(),
            access: Access { insecure, login: Some(login.name()) },
        })
    }

    /// Differs when a Secret has changed.
    pub fn names(&self) -> Vec<Result<Arc<str>, String>> {
        let mut names: Vec<_> = self.0.values().map(|found| Ok(found.clone()?.0.name())).collect();
        names.sort();
        names
    }
}

fn configuration(core: &Arc<Core>) -> Result<Configuration, String> {
    let path = &core.settings.argo.registries;
    let bytes = match std::fs::read(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
            return Ok(Configuration::default());
        }
        read => read.map_err(|error| format!("cannot read {}: {error}", path.display()))?,
    };
    let text = Text::of(&File::detached(&path.display().to_string(), bytes));
    repin_yaml::parse_one(&text)
        .and_then(|node| decode(&node, Mode::AsWritten))
        .map_err(|error| error.to_string())
}

async fn login(
    core: &Arc<Core>,
    namespace: &str,
    host: &str,
    own: Option<&SecretRef>,
    registry: Option<&Registry>,
) -> Found {
    let operators = registry.map_or("", |registry| registry.credentials.as_str());
    let (mut login, mut recipe) = (Login::default(), format!("argo {host}"));
    let mut add_password = |source: &str, both: &str| {
        let (user, password) = both
            .trim_end()
            .split_once(':')
            .ok_or_else(|| format!("{source} must hold `USER:PASSWORD`"))?;
        login.add_password(source, host, user, password.into());
        Ok::<(), String>(())
    };
    let named = match (own, operators.split_once(':')) {
        (Some(own), _) => Some((namespace, own.name.as_str(), own.field.as_deref())),
        (None, Some(("pullsecret" | "secret", rest))) => {
            let (secret, field) =
                rest.split_once('#').map_or((rest, None), |(secret, field)| (secret, Some(field)));
            let (namespace, name) = secret.split_once('/').unwrap_or((&core.home, secret));
            Some((namespace, name, field))
        }
        (None, Some(("env", variable))) => {
            add_password(
                &format!("the variable {variable}"),
                &std::env::var(variable).unwrap_or_default(),
            )?;
            recipe += operators;
            None
        }
        _ if operators.is_empty() => None,
        _ => {
            return Err(format!(
                "repin runs no program for the credentials of {host}; use `secret:`, `pullsecret:` or `env:` in registries.conf"
            ));
        }
    };
    if let Some((namespace, name, field)) = named {
        let secret = core.cluster.secret(namespace, name).await?;
        recipe += &format!(" {namespace}/{} {field:?}", secret.revision);
        match field {
            Some(field) => add_password(&secret.title, &secret.require(field)?)?,
            None => login
                .add_pull_secret(&secret.title, secret.docker_config()?.as_bytes())
                .map_err(|error| error.to_string())?,
        }
    }
    let is_plain = registry.is_some_and(|registry| registry.api_url.starts_with("http://"));
    Ok((core.login(namespace, &recipe, login).map_err(|error| error.to_string())?, is_plain))
}
