//! Checks what cosign signed with a key pair. It does no I/O, and consults no transparency log.

use aws_lc_rs::signature::{self, ParsedPublicKey, VerificationAlgorithm};
use base64::prelude::{BASE64_STANDARD, Engine};
use ed25519_dalek::{Digest as _, Sha512, Signature, VerifyingKey};
use repin_policy::Digest;
use rustls::pki_types::SubjectPublicKeyInfoDer;
use rustls::pki_types::pem::PemObject;
use serde_json::Value;

const PAYLOAD_TYPE: &str = "cosign container image signature";
const STATEMENT_TYPE: &str = "application/vnd.in-toto+json";
/// Tells `cosign sign` from `cosign attest`, which signs a claim about an image and not its release.
const SIGN_PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";

/// Cosign hashes with SHA-256 in its older format, and with the curve's own size in the newer.
static ALGORITHMS: [&dyn VerificationAlgorithm; 7] = [
    &signature::ECDSA_P256_SHA256_ASN1,
    &signature::ECDSA_P384_SHA256_ASN1,
    &signature::ECDSA_P384_SHA384_ASN1,
    &signature::ECDSA_P521_SHA256_ASN1,
    &signature::ECDSA_P521_SHA512_ASN1,
    &signature::RSA_PKCS1_2048_8192_SHA256,
    &signature::ED25519,
];

pub(crate) struct PublicKey {
    /// The key, once for each algorithm that it fits.
    fits: Vec<ParsedPublicKey>,
    /// Cosign 3 signs with Ed25519's pre-hashed form, which aws-lc-rs lacks.
    prehashed: Option<VerifyingKey>,
}

#[derive(Debug, thiserror::Error)]
#[error("the key is not an ECDSA, RSA or Ed25519 public key in PEM form")]
pub(crate) struct BadKey;

impl PublicKey {
    pub fn parse(pem: &str) -> Result<Self, BadKey> {
        let lines: Vec<_> = pem.trim_start_matches('\u{feff}').lines().map(str::trim).collect();
        let der = SubjectPublicKeyInfoDer::from_pem_slice(lines.join("\n").as_bytes());
        let der = der.map_err(|_| BadKey)?;
        let fits = ALGORITHMS.iter().filter_map(|fit| ParsedPublicKey::new(*fit, &der).ok());
        let point =
            der.last_chunk().filter(|_| ParsedPublicKey::new(&signature::ED25519, &der).is_ok());
        let prehashed = point.and_then(|point| VerifyingKey::from_bytes(point).ok());
        Some(Self { fits: fits.collect(), prehashed })
            .filter(|key| !key.fits.is_empty())
            .ok_or(BadKey)
    }

    /// Whether this key signed a "simple signing" payload that names `image`.
    pub fn signed_payload(&self, image: &Digest, payload: &[u8], signature: &str) -> bool {
        let claim = &json(payload)["critical"];
        claim["type"] == PAYLOAD_TYPE
            && claim["image"]["docker-manifest-digest"] == image.as_str()
            && self.signed(payload, signature)
    }

    /// Whether a Sigstore bundle holds this key's signature of `image`.
    pub fn signed_bundle(&self, image: &Digest, bundle: &[u8]) -> bool {
        let envelope = &json(bundle)["dsseEnvelope"];
        let payload =
            envelope["payload"].as_str().and_then(|text| BASE64_STANDARD.decode(text).ok());
        let Some(payload) = payload else { return false };
        let statement = json(&payload);
        let names_image = |subject: &Value| subject["digest"][image.algorithm()] == image.hex();
        // What DSSE signs. With the type fixed here, an envelope of another type cannot verify.
        let head = format!("DSSEv1 {} {STATEMENT_TYPE} {} ", STATEMENT_TYPE.len(), payload.len());
        let message = [head.as_bytes(), &payload].concat();
        statement["predicateType"] == SIGN_PREDICATE
            && items(&statement["subject"]).any(names_image)
            // A bundle has exactly one signature.
            && envelope["signatures"][0]["sig"].as_str().is_some_and(|s| self.signed(&message, s))
    }

    fn signed(&self, message: &[u8], signature: &str) -> bool {
        let Ok(bytes) = BASE64_STANDARD.decode(signature.trim()) else { return false };
        let prehashed = self.prehashed.zip(Signature::from_slice(&bytes).ok());
        self.fits.iter().any(|key| key.verify_sig(message, &bytes).is_ok())
            || prehashed.is_some_and(|(key, signature)| {
                let hash = Sha512::new_with_prefix(message);
                key.verify_prehashed_strict(hash, None, &signature).is_ok()
            })
    }
}

fn json(bytes: &[u8]) -> Value {
    serde_json::from_slice(bytes).unwrap_or_default()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
