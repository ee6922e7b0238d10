//! JSON Web Tokens signed with RS256, with which a service account or an app proves who it is.

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use secrecy::{ExposeSecret, SecretString};

#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("the private key is not an unencrypted RSA key in PEM form")]
pub struct BadKey;

/// `key` is PEM, in PKCS#1 or PKCS#8.
pub fn sign(claims: &serde_json::Value, key: &SecretString) -> Result<SecretString, BadKey> {
    let pem = key.expose_secret().trim_start_matches('\u{feff}');
    let key = match PrivateKeyDer::from_pem_slice(pem.as_bytes()) {
        Ok(PrivateKeyDer::Pkcs1(der)) => RsaKeyPair::from_der(der.secret_pkcs1_der()).ok(),
        Ok(der) => RsaKeyPair::from_pkcs8(der.secret_der()).ok(),
        Err(_) => None,
    };
    let key = key.ok_or(BadKey)?;
    let header = BASE64.encode(r#"{"alg":"RS256","typ":"JWT"}"#);
    let message = format!("{header}.{}", BASE64.encode(claims.to_string()));
    let mut signature = vec![0; key.public_modulus_len()];
    key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), message.as_bytes(), &mut signature)
        .map_err(|_| BadKey)?;
    Ok(format!("{message}.{}", BASE64.encode(signature)).into())
}
