//! Docker's `config.json`, which is also the format of Podman's `auth.json` and of pull secrets.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use super::{Credential, canonical};

#[derive(Clone, Debug, Default)]
pub(super) struct Config {
    pub auths: Auths,
    helpers: BTreeMap<String, String>,
    store: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RawConfig {
    auths: Option<BTreeMap<String, RawAuth>>,
    cred_helpers: Option<BTreeMap<String, String>>,
    creds_store: Option<String>,
}

#[derive(Deserialize)]
struct RawAuth {
    auth: Option<SecretString>,
    #[serde(alias = "Username")]
    username: Option<String>,
    #[serde(alias = "Password")]
    password: Option<SecretString>,
    #[serde(alias = "identityToken")]
    identitytoken: Option<SecretString>,
    #[serde(alias = "registryToken")]
    registrytoken: Option<SecretString>,
}

impl Config {
    /// An error is a phrase that quotes nothing from the text.
    pub fn parse(text: &[u8]) -> Result<Self, String> {
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        if text.trim_ascii().is_empty() {
            return Ok(Self::default());
        }
        let raw: RawConfig = serde_json::from_slice(text)
            .map_err(|error| format!("it is not Docker's JSON, at line {}", error.line()))?;
        // A `.dockercfg` is what `auths` holds, on its own.
        let auths = raw.auths.or_else(|| serde_json::from_slice(text).ok()).unwrap_or_default();
        let mut config = Self { store: raw.creds_store, ..Self::default() };
        for (key, auth) in auths {
            if let Some(credential) = auth.credential().transpose() {
                config.auths.insert(&key, credential);
            }
        }
        let helpers = raw.cred_helpers.into_iter().flatten();
        config.helpers = helpers.map(|(key, name)| (Scope::parse(&key).host, name)).collect();
        Ok(config)
    }

    /// The helper to ask about this host. An empty name turns the general one off.
    pub fn helper(&self, host: &str) -> Option<&str> {
        let name = self.helpers.get(&canonical(host)).or(self.store.as_ref())?;
        Some(name.as_str()).filter(|name| !name.is_empty())
    }
}

impl RawAuth {
    fn credential(self) -> Result<Option<Credential>, BadAuth> {
        let set = |secret: Option<SecretString>| secret.filter(|s| !s.expose_secret().is_empty());
        if let Some(token) = set(self.registrytoken) {
            return Ok(Some(Credential::Bearer(token)));
        }
        if let Some(token) = set(self.identitytoken) {
            return Ok(Some(Credential::Identity(token)));
        }
        if let Some(auth) = set(self.auth) {
            return decode_pair(auth.expose_secret()).map(Some).ok_or(BadAuth);
        }
        let user = self.username.unwrap_or_default();
        Ok(set(self.password).map(|password| Credential::Password { user, password }))
    }
}

/// `USER:PASSWORD` in base64, as the `base64` program wraps it and as `echo` ends it.
pub(super) fn decode_pair(encoded: &str) -> Option<Credential> {
    let bare = encoded.replace(|c: char| c == '=' || c.is_ascii_whitespace(), "");
    let pair = String::from_utf8(BASE64_STANDARD_NO_PAD.decode(bare).ok()?).ok()?;
    let (user, password) = pair.trim_end_matches(['\r', '\n']).split_once(':')?;
    Some(Credential::Password { user: user.to_owned(), password: password.into() })
}

/// One broken entry spoils only its own registry.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("its `auth` is not USER:PASSWORD in base64")]
pub(super) struct BadAuth;

/// Credentials by the registry, or the part of one, that they are for.
#[derive(Clone, Debug, Default)]
pub(super) struct Auths(BTreeMap<Scope, Result<Credential, BadAuth>>);

impl Auths {
    pub fn insert(&mut self, key: &str, credential: Result<Credential, BadAuth>) {
        self.0.entry(Scope::parse(key)).or_insert(credential);
    }

    /// The most specific entry that covers the repository, which is the last in the keys' order.
    pub fn find(&self, host: &str, path: &str) -> Option<&Result<Credential, BadAuth>> {
        let host = canonical(host);
        self.0.iter().rev().find(|(scope, _)| scope.covers(&host, path)).map(|(_, entry)| entry)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Scope {
    host: String,
    path: Vec<String>,
}

impl Scope {
    fn parse(key: &str) -> Self {
        let key = key.split_once("://").map_or(key, |(_, rest)| rest).trim();
        let mut parts = key.split('/').filter(|part| !part.is_empty()).peekable();
        let host = canonical(parts.next().unwrap_or_default());
        parts.next_if(|part| matches!(*part, "v1" | "v2"));
        Self { host, path: parts.map(str::to_owned).collect() }
    }

    fn covers(&self, host: &str, path: &str) -> bool {
        let ((pattern, port), (name, wanted_port)) = (split_port(&self.host), split_port(host));
        let mut parts = path.split('/');
        port == wanted_port
            && pattern.split('.').count() == name.split('.').count()
            && pattern.split('.').zip(name.split('.')).all(label_matches)
            && self.path.iter().all(|part| parts.next() == Some(part))
    }
}

fn split_port(host: &str) -> (&str, &str) {
    host.rsplit_once(':').unwrap_or((host, ""))
}

fn label_matches((pattern, label): (&str, &str)) -> bool {
    match pattern.split_once('*') {
        Some((start, end)) => label.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => pattern == label,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn user(config: &str, image: &str) -> Option<String> {
        let (host, path) = image.split_once('/').unwrap();
        match Config::parse(config.as_bytes()).unwrap().auths.find(host, path)? {
            Ok(Credential::Password { user, .. }) => Some(user.clone()),
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn keys_match_whole_hosts_and_segments() {
        for (key, image, expected) in [
            ("reg.test", "reg.test/a", true),
            ("https://Reg.Test/v2/", "reg.test/a", true),
            ("reg.test:443", "reg.test/a", true),
            ("https://index.docker.io/v1/", "registry-1.docker.io/library/a", true),
            ("*.reg.test", "eu.reg.test/a", true),
            ("eu-*.reg.test", "eu-1.reg.test/a", true),
            ("reg.test/team", "reg.test/team/a", true),
            ("reg.test/team", "reg.test/team-b/a", false),
            ("reg.test/team/a/b", "reg.test/team/a", false),
            ("reg.test", "reg.test.evil.test/a", false),
            ("reg.test", "myreg.test/a", false),
            ("reg.test", "reg.test:5000/a", false),
            ("reg.*", "reg.test:5000/a", false),
            ("*.reg.test", "a.b.reg.test/a", false),
            ("*.reg.test", "reg.test/a", false),
        ] {
            let config = format!(r#"{{"auths": {{"{key}": {{"auth": "dTpw"}}}}}}"#);
            assert_eq!(user(&config, image).is_some(), expected, "{key} for {image}");
        }
    }

    #[test]
    fn the_most_specific_key_wins_in_either_format() {
        let entries = r#"{"*.test": {"username": "any", "password": "p"},
            "reg.test": {"username": "host", "password": "p"}, "bad.test": {"auth": "!"},
            "reg.test/team": {"username": "team", "password": "p"}, "reg.test/empty": {}}"#;
        for config in [entries.to_owned(), format!("\u{feff}{{\"auths\": {entries}}}\r\n")] {
            assert_eq!(user(&config, "reg.test/team/a").unwrap(), "team");
            assert_eq!(user(&config, "reg.test/empty/a").unwrap(), "host");
            assert_eq!(user(&config, "other.test/a").unwrap(), "any");
        }
    }

    #[test]
    fn an_error_quotes_nothing() {
        let error = Config::parse(br#"{"auths": {"reg.test": "hunter2"}}"#).unwrap_err();
        assert_eq!(error, "it is not Docker's JSON, at line 1");
    }
}
