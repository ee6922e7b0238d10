//! What an image says of itself: its platforms, when it was built, and where its source is.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use repin_policy::{Answer, Digest, Platform};
use serde::Deserialize;

use super::manifest::{Annotations, Descriptor, Manifest, Target};
use super::repository::Repository;

/// A digest's content never changes; this only bounds the memory that it takes.
const LIFE: Duration = Duration::from_hours(6);
/// Reproducible builds write a fixed day in 1970, 1980 or 2000. This is 2 January 2000.
const PLACEHOLDERS_END: i64 = 946_771_200;
const MAX_LABEL_BYTES: usize = 2000;
const IMAGE_CONFIGS: [&str; 2] =
    ["application/vnd.oci.image.config.v1+json", "application/vnd.docker.container.image.v1+json"];

/// The standard `org.opencontainers.image.*` labels. They are the publisher's text: escape them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Labels {
    pub source: Option<String>,
    pub revision: Option<String>,
    pub url: Option<String>,
    pub documentation: Option<String>,
}

impl Labels {
    fn of(map: Option<&Annotations>) -> Self {
        let get = |name| standard(map, name).map(str::to_owned);
        let [source, revision, url, documentation] =
            ["source", "revision", "url", "documentation"].map(get);
        Self { source, revision, url, documentation }
    }

    fn or(self, other: &Self) -> Self {
        let other = other.clone();
        Self {
            source: self.source.or(other.source),
            revision: self.revision.or(other.revision),
            url: self.url.or(other.url),
            documentation: self.documentation.or(other.documentation),
        }
    }
}

fn standard<'a>(map: Option<&'a Annotations>, name: &str) -> Option<&'a str> {
    let value = map?.get(&format!("org.opencontainers.image.{name}"))?.as_deref()?.trim();
    (1..=MAX_LABEL_BYTES).contains(&value.len()).then_some(value)
}

/// The little that is kept of a manifest.
pub(super) struct Outline {
    content: Content,
    labels: Labels,
}

enum Content {
    /// With the one image that speaks for the others.
    Index {
        platforms: Vec<Platform>,
        first: Option<Digest>,
    },
    Image {
        config: Digest,
    },
    /// Such as a Helm chart.
    Artifact {
        created: Option<Timestamp>,
    },
}

/// The little that is kept of an image's configuration.
#[derive(Default)]
pub(super) struct Config {
    created: Option<Timestamp>,
    platform: Option<Platform>,
    labels: Labels,
}

impl Outline {
    fn of(manifest: Manifest) -> Self {
        let annotations = manifest.annotations.as_ref();
        let content = match (manifest.manifests, manifest.config) {
            (Some(entries), _) => {
                let platform_of = |entry: &Descriptor| entry.platform.as_ref().and_then(platform);
                let runs = entries.iter().find(|entry| platform_of(entry).is_some());
                let first = runs.or(entries.first()).map(|entry| entry.digest.clone());
                Content::Index {
                    platforms: entries.iter().filter_map(platform_of).collect(),
                    first,
                }
            }
            (None, Some(config)) if IMAGE_CONFIGS.contains(&&*config.media_type) => {
                Content::Image { config: config.digest }
            }
            _ => {
                Content::Artifact { created: standard(annotations, "created").and_then(real_time) }
            }
        };
        Self { content, labels: Labels::of(annotations) }
    }
}

/// `None` for an attestation, which indexes list as `unknown/unknown`.
fn platform(target: &Target) -> Option<Platform> {
    let os = target.os.as_deref().filter(|os| *os != "unknown")?;
    let (architecture, variant) = (target.architecture.as_deref()?, target.variant.as_deref());
    let text = format!("{os}/{architecture}/{}", variant.unwrap_or_default());
    Platform::parse(text.trim_end_matches('/')).ok()
}

pub(super) fn real_time(text: &str) -> Option<Timestamp> {
    text.parse().ok().filter(is_real)
}

pub(super) fn is_real(time: &Timestamp) -> bool {
    time.as_second() >= PLACEHOLDERS_END
}

#[derive(Deserialize)]
struct RawConfig {
    created: Option<String>,
    os: Option<String>,
    architecture: Option<String>,
    variant: Option<String>,
    config: Option<Settings>,
}

#[derive(Deserialize)]
struct Settings {
    #[serde(rename = "Labels")]
    labels: Option<Annotations>,
}

impl Repository {
    pub async fn platforms(&self, digest: &Digest) -> Answer<Vec<Platform>> {
        match &self.outline(digest).await?.content {
            Content::Index { platforms, .. } if !platforms.is_empty() => Ok(platforms.clone()),
            _ => Ok(self.describe(digest).await?.platform.into_iter().collect()),
        }
    }

    pub async fn built(&self, digest: &Digest) -> Answer<Option<Timestamp>> {
        Ok(self.describe(digest).await?.created)
    }

    pub async fn labels(&self, digest: &Digest) -> Answer<Labels> {
        Ok(self.describe(digest).await?.labels)
    }

    /// The configuration of the image, or of an index's first. Annotations win over its labels.
    async fn describe(&self, digest: &Digest) -> Answer<Config> {
        let top = self.outline(digest).await?;
        let image = match &top.content {
            Content::Index { first: Some(first), .. } => self.outline(first).await?,
            _ => top.clone(),
        };
        let labels = top.labels.clone().or(&image.labels);
        Ok(match &image.content {
            Content::Image { config } => {
                let Config { created, platform, labels: own } = &*self.config(config).await?;
                Config { created: *created, platform: platform.clone(), labels: labels.or(own) }
            }
            Content::Artifact { created } => Config { created: *created, platform: None, labels },
            Content::Index { .. } => Config { labels, ..Config::default() },
        })
    }

    async fn outline(&self, digest: &Digest) -> Answer<Arc<Outline>> {
        let fetch = || async { Ok((Arc::new(Outline::of(self.manifest(digest).await?)), LIFE)) };
        self.host.outlines.get((self.path.clone(), digest.clone()), fetch).await
    }

    async fn config(&self, digest: &Digest) -> Answer<Arc<Config>> {
        let fetch = || async {
            let RawConfig { created, os, architecture, variant, config } =
                self.blob(digest).await?.json().map_err(|error| self.failure(&error))?;
            let config = Config {
                created: created.as_deref().and_then(real_time),
                platform: platform(&Target { os, architecture, variant }),
                labels: Labels::of(config.and_then(|settings| settings.labels).as_ref()),
            };
            Ok((Arc::new(config), LIFE))
        };
        self.host.configs.get((self.path.clone(), digest.clone()), fetch).await
    }
}
