//! The names of images, their tags, digests and platforms.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

const DOCKER_HUB: &str = "docker.io";
const MAX_PATH_BYTES: usize = 255;
const MAX_TAG_BYTES: usize = 128;

/// Text that is not what it was given as.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ImageError {
    #[error("{name:?} is not an image name: {reason}")]
    Name { name: String, reason: &'static str },
    #[error(
        "{0:?} is not a tag: a tag is 1 to 128 letters, digits, `_`, `.` and `-`, and starts with \
         neither `.` nor `-`"
    )]
    Tag(String),
    #[error("{0:?} is not a digest: a digest is `sha256:` and 64 lower-case hex digits")]
    Digest(String),
    #[error("{0:?} is not a platform: write OS/ARCH or OS/ARCH/VARIANT, such as linux/arm64")]
    Platform(String),
    #[error("the list of tags is larger than 4 GiB")]
    TooManyTags,
}

/// An image repository in its one full spelling: `nginx` is `docker.io/library/nginx`.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct ImageName(Arc<str>);

impl ImageName {
    /// Reads a name that has no tag and no digest.
    pub fn parse(text: &str) -> Result<Self, ImageError> {
        let refuse = |reason| Err(ImageError::Name { name: text.to_owned(), reason });
        if text.contains("://") {
            return refuse("leave out the scheme, as in ghcr.io/acme/app");
        }
        if Reference::split(text).name != text {
            return refuse("leave out the tag and the digest");
        }
        let (host, path) = match text.split_once('/') {
            Some((first, path)) if names_a_host(first) => {
                // In `Registry/app` only the capital tells the host from a user of Docker Hub.
                let lower = first.to_ascii_lowercase();
                (if names_a_host(&lower) { lower } else { first.to_owned() }, path)
            }
            _ => (DOCKER_HUB.to_owned(), text),
        };
        if !is_host(&host) {
            return refuse("the part before the first `/` is no HOST or HOST:PORT");
        }
        if !path.split('/').all(is_path_part) {
            return refuse(
                "each part of its path is lower-case letters and digits, joined by `.`, `_` or `-`",
            );
        }
        let full = match host.as_str() {
            DOCKER_HUB | "index.docker.io" | "registry-1.docker.io" => {
                let library = if path.contains('/') { "" } else { "library/" };
                format!("{DOCKER_HUB}/{library}{path}")
            }
            _ => format!("{host}/{path}"),
        };
        let name = Self(full.into());
        if name.path().len() > MAX_PATH_BYTES {
            return refuse("its path is longer than 255 characters");
        }
        Ok(name)
    }

    /// The registry, with its port. Docker Hub is `docker.io`.
    pub fn host(&self) -> &str {
        self.0.split_once('/').map_or("", |(host, _)| host)
    }

    /// The repository within its registry: `library/nginx`.
    pub fn path(&self) -> &str {
        self.0.split_once('/').map_or("", |(_, path)| path)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

fn names_a_host(first: &str) -> bool {
    first == "localhost" || first.contains(|c: char| c == '.' || c == ':' || c.is_ascii_uppercase())
}

fn is_host(host: &str) -> bool {
    let name = match host.rsplit_once(':') {
        Some((name, port)) if port.bytes().all(|b| b.is_ascii_digit()) && !port.is_empty() => name,
        _ => host,
    };
    if let Some(address) = name.strip_circumfix('[', ']') {
        return address.parse::<std::net::Ipv6Addr>().is_ok();
    }
    name.split('.').all(|label| {
        !label.is_empty()
            && label.trim_matches('-') == label
            && label.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-')
    })
}

fn is_path_part(part: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_joint =
        |joint: &str| matches!(joint, "." | "_" | "__") || joint.bytes().all(|b| b == b'-');
    part.starts_with(is_plain) && part.ends_with(is_plain) && part.split(is_plain).all(is_joint)
}

/// The pieces of any text of the form `name[:tag][@digest]`. None of them is checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Reference<'a> {
    pub name: &'a str,
    pub tag: Option<&'a str>,
    pub digest: Option<&'a str>,
}

impl<'a> Reference<'a> {
    pub fn split(text: &'a str) -> Self {
        let (rest, digest) = text.split_once('@').map_or((text, None), |(a, b)| (a, Some(b)));
        match rest.rsplit_once(':') {
            Some((name, tag)) if !tag.contains('/') => Self { name, tag: Some(tag), digest },
            _ => Self { name: rest, tag: None, digest },
        }
    }
}

impl fmt::Display for Reference<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)?;
        if let Some(tag) = self.tag {
            write!(f, ":{tag}")?;
        }
        self.digest.map_or(Ok(()), |digest| write!(f, "@{digest}"))
    }
}

/// Whether a registry could hold this tag. Such text is safe in a file and in a URL.
pub fn is_tag(text: &str) -> bool {
    (1..=MAX_TAG_BYTES).contains(&text.len())
        && !text.starts_with(['.', '-'])
        && text.bytes().all(|b| b.is_ascii_alphanumeric() || matches!(b, b'_' | b'.' | b'-'))
}

pub(crate) fn is_lower_hex(text: &str) -> bool {
    text.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'))
}

/// A well-formed content digest, such as `sha256:` and 64 hex digits.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Digest(Arc<str>);

impl Digest {
    pub fn parse(text: &str) -> Result<Self, ImageError> {
        let (algorithm, hex) = text.split_once(':').unwrap_or_default();
        match (algorithm, hex.len()) {
            ("sha256", 64) | ("sha384", 96) | ("sha512", 128) if is_lower_hex(hex) => {
                Ok(Self(text.into()))
            }
            _ => Err(ImageError::Digest(text.to_owned())),
        }
    }

    pub fn algorithm(&self) -> &str {
        self.0.split_once(':').map_or("", |(algorithm, _)| algorithm)
    }

    pub fn hex(&self) -> &str {
        self.0.split_once(':').map_or("", |(_, hex)| hex)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// `OS/ARCH` or `OS/ARCH/VARIANT`, in lower case.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Platform(Arc<str>);

impl Platform {
    pub fn parse(text: &str) -> Result<Self, ImageError> {
        let lower = text.trim().to_ascii_lowercase();
        if (2..=3).contains(&lower.split('/').count()) && lower.split('/').all(is_tag) {
            Ok(Self(lower.into()))
        } else {
            Err(ImageError::Platform(text.to_owned()))
        }
    }

    /// Whether an image for `offered` is what this asks for. With no variant, any variant is.
    pub fn accepts(&self, offered: &Self) -> bool {
        let (os, architecture, variant) = self.parts();
        let (offered_os, offered_architecture, offered_variant) = offered.parts();
        let usual_variant = match architecture {
            "amd64" => Some("v1"),
            "arm" => Some("v7"),
            "arm64" => Some("v8"),
            _ => None,
        };
        (os, architecture) == (offered_os, offered_architecture)
            && (variant.is_none() || variant == offered_variant.or(usual_variant))
    }

    fn parts(&self) -> (&str, &str, Option<&str>) {
        let mut parts = self.0.split('/');
        let os = parts.next().unwrap_or_default();
        let architecture = match parts.next().unwrap_or_default() {
            "x86_64" | "x86-64" => "amd64",
            "aarch64" => "arm64",
            other => other,
        };
        (os, architecture, parts.next())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

macro_rules! as_checked_text {
    ($($name:ty),*) => {$(
        impl FromStr for $name {
            type Err = ImageError;

            fn from_str(text: &str) -> Result<Self, ImageError> {
                Self::parse(text)
            }
        }

        impl TryFrom<String> for $name {
            type Error = ImageError;

            fn try_from(text: String) -> Result<Self, ImageError> {
                Self::parse(&text)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    )*};
}

as_checked_text!(ImageName, Digest, Platform);
