//! Finds an image's cosign signatures, in a `.sig` tag or in Sigstore bundles that refer to it.

use std::sync::Arc;
use std::time::Duration;

use repin_policy::{Answer, Digest, ScanError, ScanErrorKind};

use super::error::if_found;
use super::manifest::{Descriptor, Manifest};
use super::repository::Repository;
use super::tags::Pages;
use crate::cosign::PublicKey;

const SIGNATURE: &str = "dev.cosignproject.cosign/signature";
const BUNDLE: &str = "application/vnd.dev.sigstore.bundle";
/// What some clients list a referrer as, in place of its real type.
const EMPTY: &str = "application/vnd.oci.empty.v1+json";
const MAX_SIGNATURES: usize = 100;
/// A signature can be deleted, so even a good one is looked at again. A missing one always is.
const LIFE: Duration = Duration::from_secs(600);

/// One good signature settles it. Without one, any that could not be read leaves it unknown.
#[derive(Default)]
struct Search {
    trouble: Option<ScanError>,
    looked_at: usize,
}

impl Search {
    fn keep<T>(&mut self, answer: Answer<T>) -> Option<T> {
        if_found(answer).unwrap_or_else(|error| {
            self.trouble.get_or_insert(error);
            None
        })
    }

    fn has_room(&mut self) -> bool {
        self.looked_at += 1;
        if self.looked_at > MAX_SIGNATURES {
            let message =
                format!("the image has more than the limit of {MAX_SIGNATURES} signatures");
            self.trouble.get_or_insert(ScanError::new(ScanErrorKind::Other, message));
        }
        self.looked_at <= MAX_SIGNATURES
    }
}

impl Repository {
    pub async fn is_signed(&self, digest: &Digest, pem: &Arc<str>) -> Answer<bool> {
        let verify = || async {
            let key = PublicKey::parse(pem).map_err(|error| {
                let help = "give the cosign.pub that `cosign generate-key-pair` wrote";
                ScanError::new(ScanErrorKind::Other, error).with_help(help)
            })?;
            let search = &mut Search::default();
            if self.has_signed_layer(digest, &key, search).await
                || self.has_signed_bundle(digest, &key, search).await
            {
                return Ok((true, LIFE));
            }
            search.trouble.take().map_or(Ok((false, Duration::ZERO)), Err)
        };
        self.host.signatures.get((self.path.clone(), digest.clone(), pem.clone()), verify).await
    }

    async fn has_signed_layer(&self, image: &Digest, key: &PublicKey, search: &mut Search) -> bool {
        let manifest = search.keep(self.tagged(&format!("{}.sig", as_tag(image))).await);
        for layer in manifest.and_then(|manifest| manifest.layers).unwrap_or_default() {
            let signature = layer.annotations.and_then(|mut all| all.remove(SIGNATURE)?);
            if let Some(signature) = signature
                && search.has_room()
                && let Some(payload) = search.keep(self.blob(&layer.digest).await)
                && key.signed_payload(image, &payload.body, &signature)
            {
                return true;
            }
        }
        false
    }

    async fn has_signed_bundle(
        &self,
        image: &Digest,
        key: &PublicKey,
        search: &mut Search,
    ) -> bool {
        let referrers = search.keep(self.referrers(image).await).unwrap_or_default();
        if self.any_bundle_signs(referrers, image, key, search).await {
            return true;
        }
        // A registry can have gained the API after a signature was stored under this tag.
        let index = search.keep(self.tagged(&as_tag(image)).await);
        let referrers = index.and_then(|index| index.manifests).unwrap_or_default();
        self.any_bundle_signs(referrers, image, key, search).await
    }

    async fn any_bundle_signs(
        &self,
        referrers: Vec<Descriptor>,
        image: &Digest,
        key: &PublicKey,
        search: &mut Search,
    ) -> bool {
        for referrer in referrers {
            let kind = referrer.artifact_type.as_deref();
            if !kind.is_none_or(|kind| kind.starts_with(BUNDLE) || kind == EMPTY)
                || !search.has_room()
            {
                continue;
            }
            let manifest = search.keep(self.manifest(&referrer.digest).await);
            let layers = manifest.and_then(|manifest| manifest.layers).unwrap_or_default();
            let layer = layers.into_iter().find(|layer| layer.media_type.starts_with(BUNDLE));
            if let Some(layer) = layer
                && let Some(bundle) = search.keep(self.blob(&layer.digest).await)
                && key.signed_bundle(image, &bundle.body)
            {
                return true;
            }
        }
        false
    }

    /// What the referrers API lists; nothing where there is no such API.
    async fn referrers(&self, image: &Digest) -> Answer<Vec<Descriptor>> {
        let list = self.target(format_args!("referrers/{image}"));
        let (mut pages, mut all, mut next) = (Pages::new(self), Vec::new(), Some(list.clone()));
        while let Some(target) = next {
            let reply = pages.get(&target).await?;
            if !reply.status.is_success() && target == list {
                break;
            }
            let reply = reply.success().map_err(|error| self.failure(&error))?;
            let page: Manifest = reply.json().map_err(|error| self.failure(&error))?;
            all.extend(page.manifests.unwrap_or_default());
            next = pages.next(&list, &reply)?;
        }
        Ok(all)
    }
}

fn as_tag(digest: &Digest) -> String {
    format!("{}-{}", digest.algorithm(), digest.hex())
}
