//! When a tag was pushed. The standard API does not say, so each vendor is asked in its own way.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use jiff::Timestamp;
use repin_policy::{Answer, Digest, ScanError, ScanErrorKind, Subject};
use serde::Deserialize;
use serde_json::Value;

use super::Round;
use super::auth::{Challenge, Pass};
use super::image::{is_real, real_time};
use super::repository::{Call, Repository};
use super::tags::Pages;
use crate::Provider;
use crate::cache::Cache;
use crate::http::{Reply, Request, Url};

const LIFE: Duration = Duration::from_secs(3600);
const LAG: Duration = Duration::from_secs(30);
const MAX_SIZE: usize = 4 << 20;

/// Google's upload times by digest. One listing serves all of a round's tags.
pub(super) type Uploads = Cache<Subject, Arc<HashMap<String, Timestamp>>, ScanError>;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Vendor {
    Amazon,
    Azure,
    DockerHub,
    GitLab,
    Google,
    Harbor,
    Quay,
}

impl Vendor {
    /// What the host's name, or else its token service, gives away.
    fn of(host: &str, challenge: Option<&Challenge>) -> Option<Self> {
        let (realm, service) = match challenge {
            Some(Challenge::Bearer(issuer)) => (issuer.realm.path(), issuer.service.as_deref()),
            _ => ("", None),
        };
        Some(match (host, Provider::of(host), service) {
            ("registry-1.docker.io", ..) => Self::DockerHub,
            ("quay.io", ..) => Self::Quay,
            (_, Some(Provider::Aws), _) => Self::Amazon,
            (_, Some(Provider::Gcp), _) => Self::Google,
            (_, Some(Provider::Azure), _) => Self::Azure,
            (.., Some("harbor-registry")) => Self::Harbor,
            (.., Some("container_registry")) if realm.ends_with("/jwt/auth") => Self::GitLab,
            (.., Some(service)) if realm == "/v2/auth" && service == host => Self::Quay,
            _ => return None,
        })
    }

    /// Where the vendor's record of one tag is.
    fn target(self, path: &str, tag: &str, digest: &Digest) -> Option<String> {
        Some(match self {
            Self::Azure => format!("/acr/v1/{path}/_tags/{tag}"),
            Self::DockerHub => {
                let (namespace, name) = path.split_once('/')?;
                format!("/v2/namespaces/{namespace}/repositories/{name}/tags/{tag}")
            }
            Self::GitLab => format!("/gitlab/v1/repositories/{path}/tags/list/?name_exact={tag}"),
            Self::Amazon | Self::Google => return None,
            Self::Harbor => {
                let (project, name) = path.split_once('/')?;
                let name = name.replace('/', "%252F");
                format!("/api/v2.0/projects/{project}/repositories/{name}/artifacts/{digest}")
            }
            Self::Quay => {
                format!("/api/v1/repository/{path}/tag/?onlyActiveTags=true&specificTag={tag}")
            }
        })
    }

    /// The push time in a record, and the digest that it is for.
    fn read<'a>(self, json: &'a Value, tag: &str) -> Option<(Timestamp, Option<&'a str>)> {
        let named = |list: &'a Value| list.as_array()?.iter().find(|entry| entry["name"] == tag);
        let time = |value: &Value| real_time(value.as_str()?);
        let (at, digest) = match self {
            Self::Azure => (time(&json["tag"]["lastUpdateTime"]), &json["tag"]["digest"]),
            Self::DockerHub => (time(&json["tag_last_pushed"]), &json["digest"]),
            Self::GitLab => named(json).map(|tag| (time(&tag["published_at"]), &tag["digest"]))?,
            Self::Amazon | Self::Google => return None,
            Self::Harbor => {
                (time(&named(&json["tags"]).unwrap_or(json)["push_time"]), &json["digest"])
            }
            Self::Quay => {
                let tag = named(&json["tags"])?;
                let at = Timestamp::from_second(tag["start_ts"].as_i64()?).ok().filter(is_real);
                (at, &tag["manifest_digest"])
            }
        };
        Some((at?, digest.as_str()))
    }
}

#[derive(Deserialize)]
struct Listing {
    #[serde(default)]
    manifest: HashMap<String, Upload>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Upload {
    time_uploaded_ms: Option<String>,
}

impl Repository {
    /// `None` if the registry keeps no time, or does not show it to this login.
    /// An outage is an error: falling back to the image's own time could end a wait early.
    pub async fn pushed(
        &self,
        subject: &Subject,
        tag: &str,
        digest: &Digest,
        uploads: &Uploads,
    ) -> Answer<Option<Timestamp>> {
        let challenge = self.host.contact.lock().challenge.clone();
        let vendor = Vendor::of(&self.host.address.host, challenge.as_deref());
        let google = self.host.lists_uploads.load(Relaxed).then_some(Vendor::Google);
        let Some(vendor) = vendor.or(google) else { return Ok(None) };
        let fetch = || async {
            let time = match vendor {
                Vendor::Amazon => {
                    self.session.pushed_to_ecr(&self.host.address.host, &self.path, digest).await?
                }
                Vendor::Google => {
                    let uploads = uploads.get(subject.clone(), || self.uploads()).await?;
                    uploads.get(digest.as_str()).copied()
                }
                _ => self.recorded(vendor, tag, digest).await?,
            };
            // A vendor's record can lag behind the push, so a missing one is asked for again.
            Ok((time, if time.is_some() { LIFE } else { LAG }))
        };
        self.host.pushes.get((self.path.clone(), tag.to_owned(), digest.clone()), fetch).await
    }

    async fn uploads(&self) -> Answer<(Arc<HashMap<String, Timestamp>>, Duration)> {
        let list = self.target("tags/list");
        let (mut pages, mut times, mut next) =
            (Pages::new(self), HashMap::new(), Some(list.clone()));
        while let Some(target) = next {
            let reply =
                pages.get(&target).await?.success().map_err(|error| self.failure(&error))?;
            let listing: Listing = reply.json().map_err(|error| self.failure(&error))?;
            times.extend(listing.manifest.into_iter().filter_map(|(digest, upload)| {
                let time = Timestamp::from_millisecond(upload.time_uploaded_ms?.parse().ok()?);
                Some((digest, time.ok().filter(is_real)?))
            }));
            next = pages.next(&list, &reply)?;
        }
        Ok((Arc::new(times), Round::LIFE))
    }

    async fn recorded(
        &self,
        vendor: Vendor,
        tag: &str,
        digest: &Digest,
    ) -> Answer<Option<Timestamp>> {
        let Some(target) = vendor.target(&self.path, tag, digest) else { return Ok(None) };
        let json: Value = match self.ask(vendor, &target).await {
            Err(error) if error.kind == ScanErrorKind::Temporary => return Err(error),
            Ok(reply) if reply.status.is_success() => reply.json().unwrap_or_default(),
            _ => return Ok(None),
        };
        match vendor.read(&json, tag) {
            Some((_, Some(other))) if Digest::parse(other).is_ok_and(|other| other != *digest) => {
                let message = format!("{}:{tag} moved while its push time was read", self.path);
                Err(ScanError::new(ScanErrorKind::Temporary, message))
            }
            record => Ok(record.map(|(time, _)| time)),
        }
    }

    async fn ask(&self, vendor: Vendor, target: &str) -> Answer<Reply> {
        let scheme = self.host.contact.lock().scheme.unwrap_or("https");
        let own = self.url(scheme, target)?;
        let request = match vendor {
            Vendor::Harbor => {
                let credential = self.credential(scheme).await.credential;
                credential.map_or(Pass::Anonymous, Pass::Credential).apply(Request::get(own))
            }
            // Neither API takes the registry's credentials.
            Vendor::Quay => Request::get(own),
            Vendor::DockerHub => {
                let hub = Url::parse(&format!("https://hub.docker.com{target}"));
                Request::get(hub.map_err(|error| ScanError::new(ScanErrorKind::Other, error))?)
            }
            _ => return self.send(&Call::json(target, MAX_SIZE)).await,
        };
        let request = request.max_size(MAX_SIZE).account(&self.session.name);
        self.host.http.send(request).await.map_err(|error| self.failure(&error))
    }
}
