//! Registry logins: an image's own pull secret, or else what the operator's `registries.conf` says.

use std::collections::HashMap;
use std::sync::Arc;

use repin_fleet::SecretRef;
use repin_net::Login;
use repin_net::http::Url;
use repin_policy::{Access, Answer, ImageName, ScanError, ScanErrorKind, Subject};
use repin_yaml::{Mode, decode};
use serde::Deserialize;

use super::Argo;
use super::commits::read;
use super::routes::Load;
use crate::NamedLogin;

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
    ca_file: String,
    ca_data: String,
    default: bool,
}

impl Registry {
    /// Prefixes match in whole names, so that credentials go to no host that is merely named alike.
    fn serves(&self, image: &str) -> bool {
        let prefix =
            if self.prefix.is_empty() { "docker.io" } else { self.prefix.trim_end_matches('/') };
        image.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    /// The image's name at `api_url`, for which the credentials are, and whether that is plain HTTP.
    fn address(&self, image: &ImageName) -> Result<(ImageName, bool), String> {
        let url = Url::parse(&self.api_url).ok().filter(|url| url.path() == "/");
        let asked = url.and_then(|url| {
            let name = format!("{}/{}", url.authority(), image.path());
            Some((ImageName::parse(&name).ok()?, url.scheme() == "http"))
        });
        asked.ok_or_else(|| {
            format!("the `api_url` for {image} in registries.conf must be https://HOST[:PORT]")
        })
    }

    fn ca(&self) -> Result<Option<String>, String> {
        if self.ca_file.is_empty() {
            return Ok(Some(self.ca_data.clone()).filter(|text| !text.is_empty()));
        }
        let missing = || format!("there is no {}, which registries.conf names", self.ca_file);
        Ok(Some(read(self.ca_file.as_ref())?.ok_or_else(missing)?.to_string()))
    }
}

impl Configuration {
    fn read(argo: &Argo) -> Result<Self, String> {
        let Some(text) = read(&argo.core.settings.argo.registries)? else {
            return Ok(Self::default());
        };
        let whole = repin_yaml::parse_one(&text).and_then(|node| decode(&node, Mode::AsWritten));
        whole.map(Option::unwrap_or_default).map_err(|error| error.to_string())
    }

    fn registry_of(&self, image: &ImageName) -> Result<Option<&Registry>, String> {
        let serving = self.registries.iter().filter(|one| one.serves(image.as_str()));
        let best = serving.max_by_key(|one| one.prefix.len());
        let other = self.registries.iter().find(|one| one.default && !one.serves("docker.io"));
        match other.filter(|_| best.is_none() && image.host() == "docker.io") {
            Some(Registry { prefix, .. }) => Err(format!(
                "registries.conf makes {prefix} the default, but repin takes a name with no \
                 registry for Docker Hub's; give it an entry with the prefix docker.io"
            )),
            None => Ok(best),
        }
    }
}

/// What a registry is asked about, and the login that this names.
type Found = Result<(Subject, Arc<NamedLogin>), String>;

/// By image, and by the plan's name for its login. They last as long as this does.
pub struct Logins(HashMap<(String, String), Found>);

impl Logins {
    pub async fn read(argo: &Argo, namespace: &str, load: &Load) -> Result<Self, String> {
        let configuration = Configuration::read(argo)?;
        let (mut logins, mut made) = (HashMap::new(), HashMap::new());
        for (image, own) in &load.logins {
            let found = async {
                let registry = configuration.registry_of(image)?;
                let (asked, insecure) =
                    registry.map_or(Ok((image.clone(), false)), |one| one.address(image))?;
                let key = (asked.host().to_owned(), own, registry.map(|one| &one.prefix));
                let login = match made.get(&key) {
                    Some(login) => Result::clone(login),
                    None => login(argo, namespace, asked.host(), own.as_ref(), registry).await,
                };
                let login = made.entry(key).or_insert(login).clone()?;
                let access = Access { insecure, login: Some(login.name()) };
                Ok((Subject { image: asked, access }, login))
            };
            let name = own.as_ref().map_or(USUAL.into(), SecretRef::to_string);
            logins.insert((image.to_string(), name), found.await);
        }
        Ok(Self(logins))
    }

    /// The subject as the registries know it.
    pub fn rename(&self, subject: &Subject) -> Answer<Subject> {
        let name = subject.access.login.as_deref().unwrap_or_default();
        let denied = |why: &str| Err(ScanError::new(ScanErrorKind::Denied, why));
        match self.0.get(&(subject.image.to_string(), name.to_owned())) {
            Some(Ok((asked, _))) => Ok(asked.clone()),
            Some(Err(why)) => denied(why),
            None => denied("the Application has just changed"),
        }
    }

    /// Differs when a Secret or registries.conf has changed.
    pub fn names(&self) -> Vec<Result<Arc<str>, String>> {
        let mut names: Vec<_> = self.0.values().map(|found| Ok(found.clone()?.1.name())).collect();
        names.sort();
        names
    }
}

async fn login(
    argo: &Argo,
    namespace: &str,
    host: &str,
    own: Option<&SecretRef>,
    registry: Option<&Registry>,
) -> Result<Arc<NamedLogin>, String> {
    let mut login = Login::default();
    login.transport.ca = registry.map(Registry::ca).transpose()?.flatten();
    let mut recipe = format!("argo {host} {:?}", login.transport.ca);
    // They are Argo CD's, and would show any other namespace tags that are not its own.
    let lender = registry.filter(|_| namespace == argo.home());
    let operators = lender.map_or("", |registry| registry.credentials.as_str());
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
            let (namespace, name) = secret.split_once('/').unwrap_or((namespace, secret));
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
                "repin runs no program for the credentials of {host}; use `secret:`, \
                 `pullsecret:` or `env:` in registries.conf"
            ));
        }
    };
    if let Some((namespace, name, field)) = named {
        let secret = argo.core.cluster.secret(namespace, name).await?;
        recipe += &format!(" {namespace}/{} {field:?}", secret.revision);
        match field {
            Some(field) => add_password(&secret.title, &secret.require(field)?)?,
            None => login
                .add_pull_secret(&secret.title, secret.require(".dockerconfigjson")?.as_bytes())
                .map_err(|error| error.to_string())?,
        }
    }
    argo.core.login(namespace, &recipe, login).map_err(|error| error.to_string())
}
