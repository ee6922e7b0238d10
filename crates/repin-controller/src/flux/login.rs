//! What a namespace logs in to registries with.

use std::sync::Arc;

use repin_net::Login;
use serde::Deserialize;

use super::status::Fault;
use crate::cluster::built_in;
use crate::{Core, Key, NamedLogin, Reference, Secret};

/// The fields of an ImageRepository that say how to get in.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    provider: String,
    secret_ref: Option<Reference>,
    cert_secret_ref: Option<Reference>,
    proxy_secret_ref: Option<Reference>,
    service_account_name: Option<String>,
}

fn failed(message: impl std::fmt::Display) -> Fault {
    Fault::retry("AuthenticationFailed", message)
}

/// A login in the making, from the Secrets of one namespace.
struct Draft<'a> {
    core: &'a Arc<Core>,
    namespace: &'a str,
    login: Login,
    /// Equal for logins that are equal.
    recipe: String,
    /// About Secrets that were named and cannot be used.
    notes: String,
}

impl<'a> Draft<'a> {
    fn new(core: &'a Arc<Core>, namespace: &'a str) -> Self {
        let (login, recipe, notes) = Default::default();
        Self { core, namespace, login, recipe, notes }
    }

    async fn read(
        &mut self,
        role: &str,
        named: &Option<Reference>,
    ) -> Result<Option<Secret>, Fault> {
        let Some(named) = named else { return Ok(None) };
        let secret = self.core.cluster.secret(self.namespace, &named.name).await.map_err(failed)?;
        self.recipe += &format!(" {role}={}", secret.revision);
        Ok(Some(secret))
    }

    async fn add_pull_secret(&mut self, name: &str) -> Result<(), Fault> {
        let secret = self.core.cluster.secret(self.namespace, name).await.map_err(failed)?;
        self.recipe += &format!(" pull={}", secret.revision);
        match secret.docker_config() {
            Ok(config) => {
                self.login.add_pull_secret(&secret.title, config.as_bytes()).map_err(failed)?
            }
            // A public image is still scanned, as by Flux.
            Err(why) => self.notes += &format!("; {why}"),
        }
        Ok(())
    }

    /// The names of an account's pull secrets, if it exists.
    async fn of_account(&self, name: &str) -> Result<Option<Vec<String>>, Fault> {
        let (kind, key) =
            (built_in("", "ServiceAccount", "serviceaccounts"), Key::new(self.namespace, name));
        let account = self.core.cluster.get(&kind, &key).await.map_err(failed)?;
        Ok(account.map(|account| {
            let secrets = account.data["imagePullSecrets"].as_array().into_iter().flatten();
            secrets.filter_map(|secret| Some(secret["name"].as_str()?.to_owned())).collect()
        }))
    }

    fn finish(self) -> Result<(Arc<NamedLogin>, String), Fault> {
        let named = self.core.login(self.namespace, &self.recipe, self.login).map_err(failed)?;
        Ok((named, self.notes))
    }
}

/// An ImageRepository's login, and words to add to its Ready message.
pub async fn of_repository(
    core: &Arc<Core>,
    namespace: &str,
    spec: &Spec,
) -> Result<(Arc<NamedLogin>, String), Fault> {
    let mut draft = Draft::new(core, namespace);
    let account = spec.service_account_name.as_deref().filter(|name| !name.is_empty());
    if matches!(spec.provider.as_str(), "" | "generic") {
        if let Some(named) = &spec.secret_ref {
            draft.add_pull_secret(&named.name).await?;
        }
        if let Some(account) = account {
            let missing = || failed(format!("there is no ServiceAccount {namespace}/{account}"));
            for name in draft.of_account(account).await?.ok_or_else(missing)? {
                draft.add_pull_secret(&name).await?;
            }
        }
    } else if let Some(account) = account.or(core.settings.default_service_account.as_deref()) {
        let message = format!(
            "repin cannot take the cloud identity of the ServiceAccount {account}; use a pull \
             secret in the place of `provider`"
        );
        return Err(Fault::stall("FeatureGateDisabled", message));
    } else {
        draft.login.provider = Some(spec.provider.parse().map_err(failed)?);
        draft.recipe += &spec.provider;
    }
    if let Some(secret) = draft.read("tls", &spec.cert_secret_ref).await? {
        draft.login.transport = secret.transport().map_err(failed)?;
        if draft.login.transport.ca.is_none() && draft.login.transport.identity.is_none() {
            return Err(failed(format!("{} has neither `ca.crt` nor `tls.crt`", secret.title)));
        }
    }
    let proxy = draft.read("proxy", &spec.proxy_secret_ref).await?;
    draft.login.transport.proxy = proxy.as_ref().map(Secret::proxy).transpose().map_err(failed)?;
    draft.finish()
}

/// The login for the rules of `repin.yaml`: these pull secrets, then those that the namespace's pods get.
pub async fn of_rules(
    core: &Arc<Core>,
    namespace: &str,
    mut secrets: Vec<String>,
) -> Result<Arc<NamedLogin>, Fault> {
    let mut draft = Draft::new(core, namespace);
    let account = core.settings.default_service_account.as_deref().unwrap_or("default");
    secrets.extend(draft.of_account(account).await?.unwrap_or_default());
    for name in &secrets {
        draft.add_pull_secret(name).await?;
    }
    match draft.finish()? {
        (login, notes) if notes.is_empty() => Ok(login),
        (_, notes) => Err(failed(notes.trim_start_matches("; "))),
    }
}
