//! Manifests and blobs, each checked against its digest.

use std::collections::BTreeMap;

use aws_lc_rs::digest::{SHA256, SHA384, SHA512};
use repin_policy::{Answer, Digest, ImageError, ScanError, ScanErrorKind, is_tag};
use serde::Deserialize;

use super::repository::{Call, Repository};
use crate::http::{Method, Reply, StatusCode};

/// Every kind, since a registry answers a narrower request with another digest or none.
const MANIFESTS: &str = "application/vnd.oci.image.index.v1+json, \
    application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, \
    application/vnd.docker.distribution.manifest.v2+json";
const MAX_SIZE: usize = 8 << 20;

pub(super) type Annotations = BTreeMap<String, Option<String>>;

/// An image's manifest, or an index of them.
#[derive(Deserialize)]
pub(super) struct Manifest {
    pub manifests: Option<Vec<Descriptor>>,
    pub config: Option<Descriptor>,
    pub layers: Option<Vec<Descriptor>>,
    pub annotations: Option<Annotations>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Descriptor {
    #[serde(default)]
    pub media_type: String,
    pub digest: Digest,
    pub artifact_type: Option<String>,
    pub platform: Option<Target>,
    pub annotations: Option<Annotations>,
}

/// What an image runs on.
#[derive(Deserialize)]
pub(super) struct Target {
    pub os: Option<String>,
    pub architecture: Option<String>,
    pub variant: Option<String>,
}

impl Repository {
    /// What a tag points at now. A HEAD does not count as a pull.
    pub async fn digest(&self, tag: &str) -> Answer<Digest> {
        if !is_tag(tag) {
            return Err(ScanError::new(ScanErrorKind::Other, ImageError::Tag(tag.to_owned())));
        }
        let target = self.target(format_args!("manifests/{tag}"));
        let head = Call { method: Method::HEAD, ..manifest_call(&target) };
        let reply = self.send(&head).await?;
        let stated = reply.header("docker-content-digest").map(Digest::parse);
        match (reply.status, stated) {
            (StatusCode::OK, Some(Ok(digest))) => return Ok(digest),
            (StatusCode::NOT_FOUND, _) => return Err(self.failure(&reply.error())),
            _ => {}
        }
        let reply = self.fetch(&manifest_call(&target)).await?;
        self.parse_manifest(&reply)?;
        let digest = Digest::parse(&format!("sha256:{}", hex_hash("sha256", &reply.body)));
        digest.map_err(|error| ScanError::new(ScanErrorKind::Other, error))
    }

    pub async fn manifest(&self, digest: &Digest) -> Answer<Manifest> {
        let target = self.target(format_args!("manifests/{digest}"));
        self.parse_manifest(&self.checked(digest, &manifest_call(&target)).await?)
    }

    /// The manifest under a tag that repin derived itself.
    pub async fn tagged(&self, tag: &str) -> Answer<Manifest> {
        let target = self.target(format_args!("manifests/{tag}"));
        self.parse_manifest(&self.fetch(&manifest_call(&target)).await?)
    }

    pub async fn blob(&self, digest: &Digest) -> Answer<Reply> {
        let target = self.target(format_args!("blobs/{digest}"));
        self.checked(digest, &Call { accept: "*/*", ..Call::json(&target, MAX_SIZE) }).await
    }

    async fn checked(&self, digest: &Digest, call: &Call<'_>) -> Answer<Reply> {
        let reply = self.fetch(call).await?;
        if hex_hash(digest.algorithm(), &reply.body) != digest.hex() {
            return Err(self.failure(&reply.malformed("it does not match its digest")));
        }
        Ok(reply)
    }

    fn parse_manifest(&self, reply: &Reply) -> Answer<Manifest> {
        let manifest: Manifest = reply.json().map_err(|error| self.failure(&error))?;
        if manifest.manifests.is_none() && manifest.config.is_none() {
            return Err(self.failure(&reply.malformed("it is no OCI or Docker v2 manifest")));
        }
        Ok(manifest)
    }
}

fn manifest_call(target: &str) -> Call<'_> {
    Call { accept: MANIFESTS, ..Call::json(target, MAX_SIZE) }
}

fn hex_hash(algorithm: &str, bytes: &[u8]) -> String {
    let algorithm = match algorithm {
        "sha384" => &SHA384,
        "sha512" => &SHA512,
        _ => &SHA256,
    };
    hex::encode(aws_lc_rs::digest::digest(algorithm, bytes))
}
