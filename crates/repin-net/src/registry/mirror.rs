//! Where an image's registry is asked: at its own host, or at a mirror.

use std::str::FromStr;

use repin_policy::{ImageName, Subject};
use url::{Position, Url};

use crate::http::is_loopback;

/// `[HOST=]URL`: ask URL in place of HOST. Without HOST, every registry is asked as `URL/HOST/NAME`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mirror {
    replaces: Option<String>,
    host: String,
    /// `None` if the URL named no scheme.
    schemes: Option<Schemes>,
    /// What goes before a repository's name; empty, or ending in `/`.
    prefix: String,
}

/// The text is not quoted, since a wrong one may hold a password.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MirrorError {
    #[error("a mirror is [HOST=]URL, such as docker.io=https://mirror.example.com")]
    Shape,
    #[error("a mirror's URL cannot hold credentials; `docker login` to its host instead")]
    Credentials,
}

impl FromStr for Mirror {
    type Err = MirrorError;

    fn from_str(text: &str) -> Result<Self, MirrorError> {
        let text = text.trim();
        if text.contains('@') {
            return Err(MirrorError::Credentials);
        }
        let (replaces, address) = match text.split_once('=') {
            Some((host, address)) => (Some(registry(host).ok_or(MirrorError::Shape)?), address),
            None => (None, text),
        };
        let (schemes, rest) = match address.split_once("://") {
            None => (None, address),
            Some((s, rest)) if s.eq_ignore_ascii_case("https") => (Some(Schemes::Secure), rest),
            Some((s, rest)) if s.eq_ignore_ascii_case("http") => (Some(Schemes::Plain), rest),
            Some(_) => return Err(MirrorError::Shape),
        };
        let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
        let url = Url::parse(&format!("https://{host}/{path}")).map_err(|_| MirrorError::Shape)?;
        if host.is_empty() || !url[Position::AfterPath..].is_empty() {
            return Err(MirrorError::Shape);
        }
        // containerd's habit is to write the API's own `/v2` into the URL.
        let mut parts = path.split('/').filter(|part| !part.is_empty()).peekable();
        parts.next_if_eq(&"v2");
        let prefix = parts.flat_map(|part| [part, "/"]).collect();
        Ok(Self { replaces, host: host.to_ascii_lowercase(), schemes, prefix })
    }
}

/// A registry's host as image names spell it.
fn registry(host: &str) -> Option<String> {
    let image = ImageName::parse(&format!("{host}/a/b")).ok()?;
    (image.path() == "a/b").then(|| image.host().to_owned())
}

/// The schemes to try, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Schemes {
    Secure,
    Plain,
    /// Most loopback registries are plain, and one that is not says so at once.
    Loopback,
    Insecure,
}

impl Schemes {
    pub fn first(self) -> &'static str {
        if matches!(self, Self::Plain | Self::Loopback) { "http" } else { "https" }
    }

    pub fn second(self) -> Option<&'static str> {
        match self {
            Self::Loopback => Some("https"),
            Self::Insecure => Some("http"),
            Self::Secure | Self::Plain => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Address {
    /// The host that is contacted, with any port. Credentials are looked up under it.
    pub host: String,
    pub schemes: Schemes,
}

/// The registry to ask about a subject, and the repository's name there.
pub(super) fn locate(mirrors: &[Mirror], subject: &Subject) -> (Address, String) {
    let image = &subject.image;
    let replacing = |host| mirrors.iter().rev().find(|mirror| mirror.replaces.as_deref() == host);
    let (host, schemes, path) = match replacing(Some(image.host())).or_else(|| replacing(None)) {
        Some(Mirror { replaces, host, schemes, prefix }) => {
            let name = if replaces.is_some() { image.path() } else { image.as_str() };
            (host.as_str(), *schemes, format!("{prefix}{name}"))
        }
        None if image.host() == "docker.io" => {
            ("registry-1.docker.io", Some(Schemes::Secure), image.path().to_owned())
        }
        None => {
            let schemes = subject.access.insecure.then_some(Schemes::Insecure);
            (image.host(), schemes, image.path().to_owned())
        }
    };
    let usual = || if is_local(host) { Schemes::Loopback } else { Schemes::Secure };
    (Address { host: host.to_owned(), schemes: schemes.unwrap_or_else(usual) }, path)
}

fn is_local(host: &str) -> bool {
    Url::parse(&format!("http://{host}")).is_ok_and(|url| is_loopback(&url))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn located(mirrors: &str, image: &str, insecure: bool) -> String {
        let mirrors: Vec<_> = mirrors.split_whitespace().map(|m| m.parse().unwrap()).collect();
        let mut subject = Subject::from(ImageName::parse(image).unwrap());
        subject.access.insecure = insecure;
        let (Address { host, schemes }, path) = locate(&mirrors, &subject);
        format!("{schemes:?} {host} {path}")
    }

    #[test]
    fn an_image_is_asked_for_where_the_mirrors_say() {
        for (mirrors, image, expected) in [
            ("", "nginx", "Secure registry-1.docker.io library/nginx"),
            ("", "10.0.0.1:5000/a", "Secure 10.0.0.1:5000 a"),
            ("", "localhost/a", "Loopback localhost a"),
            ("", "[::1]:5000/a", "Loopback [::1]:5000 a"),
            ("", "localhost.evil.test/a", "Secure localhost.evil.test a"),
            ("http://m.test", "nginx", "Plain m.test docker.io/library/nginx"),
            ("127.0.0.1:5000/v2/", "ghcr.io/a/b", "Loopback 127.0.0.1:5000 ghcr.io/a/b"),
            ("index.docker.io=m.test/hub all.test", "nginx", "Secure m.test hub/library/nginx"),
            ("docker.io=m.test https://all.test/", "quay.io/a", "Secure all.test quay.io/a"),
            ("docker.io=m.test", "quay.io/a", "Secure quay.io a"),
        ] {
            assert_eq!(located(mirrors, image, false), expected);
        }
        assert_eq!(located("", "reg.test/a", true), "Insecure reg.test a");
        assert_eq!(located("m.test", "reg.test/a", true), "Secure m.test reg.test/a");
    }

    #[test]
    fn a_bad_mirror_is_refused() {
        for text in ["", "=m.test", "ghcr.io=", "ftp://m.test", "ghcr.io/a=m.test", "m.test/a?b"] {
            assert_eq!(text.parse::<Mirror>(), Err(MirrorError::Shape), "{text}");
        }
        assert_eq!("https://u:p@m.test".parse::<Mirror>(), Err(MirrorError::Credentials));
    }
}
