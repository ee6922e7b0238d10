//! Webhooks: who may send one, and what it hints at. Nothing in a body is believed but a name.

use aws_lc_rs::hmac;
use hyper::http::request::Parts;
use repin_policy::{ImageName, Reference};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

/// `REPIN_WEBHOOK_SECRET`, without the line end that a file gives it. An empty one is none.
pub fn secret() -> Option<SecretString> {
    let secret = std::env::var("REPIN_WEBHOOK_SECRET").ok()?;
    Some(secret.trim()).filter(|secret| !secret.is_empty()).map(Into::into)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Generic,
    DockerHub,
    GitHub,
    Harbor,
    Quay,
    Acr,
    GitLab,
    Gitea,
    Distribution,
}

const KINDS: [(&str, Kind); 10] = [
    ("generic", Kind::Generic),
    ("dockerhub", Kind::DockerHub),
    ("github", Kind::GitHub),
    ("ghcr", Kind::GitHub),
    ("harbor", Kind::Harbor),
    ("quay", Kind::Quay),
    ("acr", Kind::Acr),
    ("gitlab", Kind::GitLab),
    ("gitea", Kind::Gitea),
    ("distribution", Kind::Distribution),
];

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Hints {
    pub images: Vec<ImageName>,
    /// The path of a Git repository, such as `acme/fleet`.
    pub pushed: Option<String>,
}

impl Kind {
    pub fn named(name: &str) -> Option<Self> {
        KINDS.iter().find(|(known, _)| *known == name).map(|&(_, kind)| kind)
    }

    pub fn names() -> String {
        KINDS.map(|(name, _)| name).join(", ")
    }

    pub fn proof_wanted(self) -> &'static str {
        match self {
            Self::DockerHub | Self::Quay => "add ?secret=SECRET to the URL",
            Self::GitHub | Self::Gitea => "sign the body: X-Hub-Signature-256",
            Self::GitLab => "send the secret as X-Gitlab-Token, or as a bearer token",
            _ => "send the header `Authorization: Bearer SECRET`",
        }
    }

    pub fn admits(self, head: &Parts, body: &[u8], secret: &SecretString) -> bool {
        let secret = secret.expose_secret();
        let key = hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes());
        // Comparing signatures, and not the texts, hides the secret's length too.
        let own = hmac::sign(&key, secret.as_bytes());
        let is_secret = |shown: &str| hmac::verify(&key, shown.as_bytes(), own.as_ref()).is_ok();
        let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok());
        let is_authorized = || {
            header("authorization").is_some_and(|shown| {
                let bearer =
                    shown.split_once(' ').filter(|(is, _)| is.eq_ignore_ascii_case("bearer"));
                is_secret(shown) || bearer.is_some_and(|(_, token)| is_secret(token))
            })
        };
        match self {
            Self::DockerHub | Self::Quay => {
                let query = url::form_urlencoded::parse(head.uri.query().unwrap_or("").as_bytes());
                query
                    .filter(|(name, _)| name == "secret")
                    .take(1)
                    .any(|(_, shown)| is_secret(&shown))
            }
            Self::GitHub | Self::Gitea => {
                let signed =
                    header("x-hub-signature-256").and_then(|is| is.strip_prefix("sha256="));
                signed.or(header("x-gitea-signature")).is_some_and(|shown| {
                    hex::decode(shown).is_ok_and(|shown| hmac::verify(&key, body, &shown).is_ok())
                })
            }
            Self::GitLab => header("x-gitlab-token").is_some_and(is_secret) || is_authorized(),
            Self::Generic | Self::Harbor | Self::Acr | Self::Distribution => is_authorized(),
        }
    }

    /// An event of no interest, such as a ping or a pull, hints at nothing and is no error.
    pub fn hints(self, body: &[u8]) -> Result<Hints, String> {
        // A new webhook on GitHub sends a form, unless it is told otherwise.
        let form = url::form_urlencoded::parse(body).next().filter(|(name, _)| name == "payload");
        let json = form.as_ref().map_or(body, |(_, payload)| payload.as_bytes());
        let event: Value = serde_json::from_slice(json).map_err(|error| {
            format!("the body is not JSON ({error}); choose the content type application/json")
        })?;
        let at = |pointer: &str| event.pointer(pointer).and_then(Value::as_str);
        let each = |pointer| event.pointer(pointer).and_then(Value::as_array).into_iter().flatten();
        let names: Vec<String> = match self {
            Self::Generic => at("/image").map(Into::into).into_iter().collect(),
            Self::DockerHub => at("/repository/repo_name").map(Into::into).into_iter().collect(),
            Self::Quay => at("/docker_url").map(Into::into).into_iter().collect(),
            Self::Harbor => each("/event_data/resources")
                .filter(|_| at("/type") != Some("PULL_ARTIFACT"))
                .filter_map(|resource| resource["resource_url"].as_str().map(Into::into))
                .collect(),
            Self::Acr => notified(&event).into_iter().collect(),
            Self::Distribution | Self::GitLab => each("/events").filter_map(notified).collect(),
            Self::GitHub | Self::Gitea => self.package(&event).into_iter().collect(),
        };
        let image = |name: &String| ImageName::parse(Reference::split(name).name).ok();
        let images: Vec<_> = names.iter().filter_map(image).collect();
        if self == Self::Generic && images.is_empty() {
            return Err(r#"send {"image": "NAME"}, such as {"image": "ghcr.io/acme/app"}"#.into());
        }
        let pushed = match self {
            Self::GitHub | Self::Gitea => at("/repository/full_name"),
            Self::GitLab => at("/project/path_with_namespace"),
            _ => None,
        };
        Ok(Hints { images, pushed: pushed.filter(|_| at("/ref").is_some()).map(Into::into) })
    }

    fn package(self, event: &Value) -> Option<String> {
        let package = event.get("package").or(event.get("registry_package"))?;
        let page = package["html_url"].as_str().and_then(|url| url.split('/').nth(2));
        // Where the host is wrong, as on GitHub Enterprise, the path still matches.
        let host = page.filter(|_| self == Self::Gitea).unwrap_or("ghcr.io");
        let (owner, name) = (package["owner"]["login"].as_str()?, package["name"].as_str()?);
        Some(format!("{host}/{owner}/{name}").to_lowercase())
    }
}

/// The image of an event as the distribution registry writes it. Layers come before the tag does.
fn notified(event: &Value) -> Option<String> {
    let target = &event["target"];
    let is_layer = target["tag"].is_null()
        && (target["mediaType"] == "application/octet-stream"
            || target["url"].as_str().is_some_and(|url| url.contains("/blobs/")));
    let is_news = (event["action"] == "push" && !is_layer) || event["action"] == "delete";
    let host = event["request"]["host"].as_str().unwrap_or("registry.invalid");
    is_news.then_some(format!("{host}/{}", target["repository"].as_str()?))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn hints(kind: &str, event: &Value) -> Vec<String> {
        let hints = Kind::named(kind).unwrap().hints(event.to_string().as_bytes()).unwrap();
        hints.images.iter().map(|image| image.as_str().into()).chain(hints.pushed).collect()
    }

    #[test]
    fn each_sender_names_its_image_or_repository() {
        let package =
            json!({"name": "App", "owner": {"login": "Acme"}, "html_url": "https://git.test/x"});
        let push = json!({"action": "push", "target": {"repository": "app", "tag": "1"}, "request": {"host": "r.test"}});
        let resources = json!({"resources": [{"resource_url": "r.test/acme/app:1.0"}]});
        for (kind, event, wanted) in [
            ("generic", json!({"image": "nginx:1"}), "docker.io/library/nginx"),
            ("dockerhub", json!({"repository": {"repo_name": "acme/app"}}), "docker.io/acme/app"),
            ("quay", json!({"docker_url": "quay.io/acme/app"}), "quay.io/acme/app"),
            (
                "harbor",
                json!({"type": "PUSH_ARTIFACT", "event_data": resources}),
                "r.test/acme/app",
            ),
            ("acr", push.clone(), "r.test/app"),
            ("distribution", json!({"events": [push]}), "r.test/app"),
            ("gitlab", json!({"events": [push]}), "r.test/app"),
            ("ghcr", json!({"package": package}), "ghcr.io/acme/app"),
            ("github", json!({"registry_package": package}), "ghcr.io/acme/app"),
            ("gitea", json!({"package": package}), "git.test/acme/app"),
            (
                "github",
                json!({"ref": "refs/heads/main", "repository": {"full_name": "a/b"}}),
                "a/b",
            ),
            (
                "gitlab",
                json!({"ref": "main", "project": {"path_with_namespace": "a/b/c"}}),
                "a/b/c",
            ),
        ] {
            assert_eq!(hints(kind, &event), [wanted], "{kind}");
        }
    }

    #[test]
    fn githubs_form_is_read_as_its_json() {
        let event = json!({"ref": "refs/heads/a&b", "repository": {"full_name": "a/b"}});
        let mut form = url::form_urlencoded::Serializer::new(String::new());
        let form = form.append_pair("payload", &event.to_string()).finish();
        assert_eq!(Kind::GitHub.hints(form.as_bytes()).unwrap().pushed.unwrap(), "a/b");
    }

    #[test]
    fn pulls_pings_and_layers_hint_at_nothing() {
        let layer = json!({"repository": "app", "url": "http://r.test/v2/app/blobs/sha256:0"});
        let events = json!([{"action": "pull", "target": {"repository": "app"}}, {"action": "push", "target": layer}]);
        assert!(hints("distribution", &json!({"events": events})).is_empty());
        assert!(
            hints("github", &json!({"zen": "", "repository": {"full_name": "a/b"}})).is_empty()
        );
        assert!(hints("acr", &json!([1])).is_empty());
        assert!(Kind::Generic.hints(b"{}").is_err());
    }

    #[test]
    fn each_kind_takes_its_own_proof_and_no_wrong_one() {
        // RFC 4231, test case 2.
        let (secret, body) = ("Jefe", b"what do ya want for nothing?");
        let signature = "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843";
        let (signed, kinds) =
            (format!("sha256={signature}"), "generic harbor acr distribution gitlab");
        for (admitted, uri, header, value) in [
            (kinds, "/", "authorization", "Bearer Jefe"),
            (kinds, "/", "authorization", "Jefe"),
            ("dockerhub quay", "/?a=b&secret=Je%66e", "accept", ""),
            ("gitlab", "/", "x-gitlab-token", "Jefe"),
            ("github ghcr gitea", "/", "x-hub-signature-256", &signed),
            ("github ghcr gitea", "/", "x-gitea-signature", signature),
            ("", "/?secret=", "authorization", "Bearer "),
            ("", "/", "x-hub-signature-256", "sha256="),
        ] {
            let request = hyper::Request::builder().uri(uri).header(header, value);
            let head = request.body(()).unwrap().into_parts().0;
            for (name, kind) in KINDS {
                let is_admitted = admitted.split(' ').any(|one| one == name);
                assert_eq!(
                    kind.admits(&head, body, &secret.into()),
                    is_admitted,
                    "{name} {header}"
                );
                assert!(!kind.admits(&head, body, &"Jeff".into()));
            }
        }
    }
}
