//! How an automation's changes reach Git: its signing key, and the annotations that ask for pull requests.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use repin_git::PrivateKey;
use repin_net::http::Http;
use repin_plan::Deliver;
use repin_run::deliver::{PullOptions, Shipping};
use repin_source::nearest;
use serde_json::Value;

use super::source::{invalid, unusable};
use super::status::Fault;
use crate::{Core, Object};

const ANNOTATIONS: [&str; 9] = [
    "repin/pull-request",
    "repin/pr-per",
    "repin/labels",
    "repin/reviewers",
    "repin/auto-merge",
    "repin/forge",
    "repin/forge-url",
    "repin/forge-secret",
    "repin/pull-secrets",
];

/// An automation's annotations that are meant for repin.
pub struct Annotations(BTreeMap<String, String>);

impl Annotations {
    /// A misspelt one is refused, or a typo would push what was to be reviewed.
    pub fn of(object: &Value) -> Result<Self, Fault> {
        let all = object["metadata"]["annotations"].as_object().into_iter().flatten();
        let mut own = BTreeMap::new();
        for (name, value) in all {
            let Some((prefix, rest)) = name.split_once('/') else { continue };
            if ANNOTATIONS.contains(&name.as_str()) {
                own.insert(name.clone(), value.as_str().unwrap_or_default().trim().to_owned());
            } else if prefix.split('.').next() == Some("repin") {
                let help = match nearest(&format!("repin/{rest}"), ANNOTATIONS) {
                    Some(near) => format!("change it to `{near}`"),
                    None => format!("use one of: {}", ANNOTATIONS.join(", ")),
                };
                return Err(invalid(format!("unknown annotation `{name}`; {help}")));
            }
        }
        Ok(Self(own))
    }

    fn parsed<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>, Fault> {
        let parsed = self.0.get(name).map(|text| text.parse()).transpose();
        parsed.map_err(|error| invalid(format!("the annotation `{name}` cannot be read: {error}")))
    }

    pub fn list(&self, name: &str) -> Vec<String> {
        let items = self.0.get(name).into_iter().flat_map(|list| list.split(',')).map(str::trim);
        items.filter(|item| !item.is_empty()).map(Into::into).collect()
    }
}

/// `is_lent` says whether the GitRepository is another namespace's.
pub async fn read(
    core: &Core,
    automation: &Object,
    annotations: &Annotations,
    http: Http,
    is_lent: bool,
) -> Result<Shipping, Fault> {
    if is_lent && annotations.0.contains_key("repin/forge-url") {
        let message = "`repin/forge-url` would send another namespace's credentials elsewhere; \
                       use a GitRepository of this namespace";
        return Err(Fault::stall("AccessDenied", message));
    }
    let secret = async |name: &str| core.cluster.secret(&automation.key.namespace, name).await;
    let token = match annotations.0.get("repin/forge-secret") {
        Some(name) => {
            Some(secret(name).await.and_then(|secret| secret.require("token")).map_err(unusable)?)
        }
        None => None,
    };
    let whole = automation.value();
    let signing = &whole["spec"]["git"]["commit"]["signingKey"];
    let signing_key = match signing["secretRef"]["name"].as_str() {
        Some(name) => {
            let secret = secret(name).await.map_err(unusable)?;
            // CRDs from before `type` drop that field, so the Secret's keys tell too.
            let is_ssh = signing["type"] == "ssh"
                || (secret.text("git.asc").is_none() && secret.text("identity").is_some());
            let (key, passphrase) =
                if is_ssh { ("identity", "password") } else { ("git.asc", "passphrase") };
            let text = secret.require(key).map_err(unusable)?.into();
            Some(PrivateKey { text, passphrase: secret.secret(passphrase) })
        }
        None => None,
    };
    let pulls = PullOptions {
        runtime: tokio::runtime::Handle::current(),
        http,
        environment: crate::no_environment(),
        forge: annotations.parsed("repin/forge")?,
        forge_url: annotations.parsed("repin/forge-url")?,
        token: token.map(|token| token.trim().into()),
        labels: annotations.list("repin/labels"),
        reviewers: annotations.list("repin/reviewers"),
        auto_merge: annotations.parsed("repin/auto-merge")?,
    };
    let proposes = annotations.parsed("repin/pull-request")?.unwrap_or(false);
    Ok(Shipping {
        mode: if proposes { Deliver::Pr } else { Deliver::Push },
        per: annotations.parsed("repin/pr-per")?.unwrap_or_default(),
        signing_key,
        ..Shipping::new(pulls)
    })
}
