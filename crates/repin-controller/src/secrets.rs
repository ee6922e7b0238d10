//! Secrets. Each is read when it is used, so one that is rotated counts from the next use on.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use repin_net::http::{Proxy, Transport};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use crate::cluster::built_in;
use crate::{Cluster, Key};

/// Errors name the Secret and its keys, and never quote a value.
pub struct Secret {
    /// `Secret NAMESPACE/NAME`
    pub title: String,
    /// Changes whenever its content does.
    pub revision: String,
    pub kind: String,
    data: Value,
}

impl Cluster {
    pub async fn secret(&self, namespace: &str, name: &str) -> Result<Secret, String> {
        let found = self.optional_secret(namespace, name).await?;
        found.ok_or_else(|| format!("there is no Secret {namespace}/{name}"))
    }

    pub async fn optional_secret(
        &self,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Secret>, String> {
        let found = self.get(&built_in("", "Secret", "secrets"), &Key::new(namespace, name)).await;
        let found =
            found.map_err(|error| format!("cannot read Secret {namespace}/{name}: {error}"))?;
        Ok(found.map(Secret::from))
    }
}

impl From<kube::api::DynamicObject> for Secret {
    fn from(secret: kube::api::DynamicObject) -> Self {
        let metadata = secret.metadata;
        let [namespace, name, version] =
            [metadata.namespace, metadata.name, metadata.resource_version]
                .map(Option::unwrap_or_default);
        Self {
            title: format!("Secret {namespace}/{name}"),
            revision: format!("{name}@{version}"),
            kind: secret.data["type"].as_str().unwrap_or_default().to_owned(),
            data: secret.data["data"].clone(),
        }
    }
}

impl Secret {
    /// An empty value counts as none.
    pub fn text(&self, key: &str) -> Option<String> {
        let bytes = STANDARD.decode(self.data[key].as_str()?).ok()?;
        (!bytes.is_empty()).then(|| String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Each key with its value.
    pub fn texts(&self) -> impl Iterator<Item = (&String, String)> {
        let keys = self.data.as_object().into_iter().flat_map(|data| data.keys());
        keys.filter_map(|key| Some((key, self.text(key)?)))
    }

    pub fn secret(&self, key: &str) -> Option<SecretString> {
        self.text(key).map(Into::into)
    }

    pub fn require(&self, key: &str) -> Result<String, String> {
        self.text(key).ok_or_else(|| format!("{} has no `{key}`", self.title))
    }

    /// Two values that go together: both, or neither.
    pub fn pair(
        &self,
        first: &str,
        second: &str,
    ) -> Result<Option<(String, SecretString)>, String> {
        if self.text(first).is_none() && self.text(second).is_none() {
            return Ok(None);
        }
        Ok(Some((self.require(first)?, self.require(second)?.into())))
    }

    pub fn ca(&self) -> Option<String> {
        self.text("ca.crt").or_else(|| self.text("caFile"))
    }

    /// A client certificate and its key, under today's names or the old ones.
    pub fn client_certificate(&self) -> Result<Option<(String, SecretString)>, String> {
        self.pair("tls.crt", "tls.key")?
            .map_or_else(|| self.pair("certFile", "keyFile"), |pair| Ok(Some(pair)))
    }

    /// Its CA and its client certificate.
    pub fn transport(&self) -> Result<Transport, String> {
        let joined = |(chain, key): (String, SecretString)| {
            format!("{chain}\n{}", key.expose_secret()).into()
        };
        Ok(Transport {
            ca: self.ca(),
            identity: self.client_certificate()?.map(joined),
            proxy: None,
        })
    }

    pub fn proxy(&self) -> Result<Proxy, String> {
        let password = || self.secret("password").unwrap_or_default();
        Ok(Proxy {
            address: self.require("address")?.trim().into(),
            login: self.text("username").map(|user| (user, password())),
        })
    }

    /// Its `.dockerconfigjson` or `.dockercfg`.
    pub fn docker_config(&self) -> Result<String, String> {
        match self.kind.as_str() {
            "kubernetes.io/dockerconfigjson" => self.require(".dockerconfigjson"),
            "kubernetes.io/dockercfg" => self.require(".dockercfg"),
            other => Err(format!(
                "{} is of type {other}, and no pull secret; make it with `kubectl create secret \
                 docker-registry`",
                self.title
            )),
        }
    }
}
