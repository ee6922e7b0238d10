//! Which servers to trust. The system's roots are read once, and only when a handshake needs them.

use std::sync::{Arc, LazyLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore};
use secrecy::ExposeSecret;

use super::{Transport, TransportError};

/// The system's store, or what `SSL_CERT_FILE` and `SSL_CERT_DIR` name in its place.
static SYSTEM: LazyLock<Roots> =
    LazyLock::new(|| Roots::new(rustls_native_certs::load_native_certs().certs));

pub(super) fn config(transport: &Transport) -> Result<ClientConfig, TransportError> {
    let given = transport.ca.as_deref().map(|pem| {
        let roots = certificates(pem).map(Roots::new);
        roots.filter(|roots| !roots.store.is_empty()).ok_or(TransportError::Ca)
    });
    let provider = crypto::aws_lc_rs::default_provider();
    let algorithms = provider.signature_verification_algorithms;
    let builder = ClientConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Trust {
            given: given.transpose()?,
            algorithms,
        }));
    let mut config = match transport.identity.as_ref().map(ExposeSecret::expose_secret) {
        None => builder.with_no_client_auth(),
        Some(pem) => {
            let key = PrivateKeyDer::from_pem_slice(without_bom(pem)).ok();
            let (chain, key) = certificates(pem).zip(key).ok_or(TransportError::Identity)?;
            builder.with_client_auth_cert(chain, key).map_err(|_| TransportError::Identity)?
        }
    };
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(config)
}

fn without_bom(pem: &str) -> &[u8] {
    pem.trim_start_matches('\u{feff}').as_bytes()
}

fn certificates(pem: &str) -> Option<Vec<CertificateDer<'static>>> {
    CertificateDer::pem_slice_iter(without_bom(pem)).collect::<Result<_, _>>().ok()
}

#[derive(Debug)]
struct Roots {
    store: RootCertStore,
    certificates: Vec<CertificateDer<'static>>,
}

impl Roots {
    fn new(certificates: Vec<CertificateDer<'static>>) -> Self {
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(certificates.iter().cloned());
        Self { store, certificates }
    }
}

#[derive(Debug)]
struct Trust {
    given: Option<Roots>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let parsed = ParsedCertificate::try_from(leaf)?;
        let chains_to = |roots: &Roots| {
            let (store, all) = (&roots.store, self.algorithms.all);
            verify_server_cert_signed_by_trust_anchor(&parsed, store, intermediates, now, all)
                .or_else(|error| match is_ca(&error) {
                    // `openssl req -x509` makes a certificate that is its own CA. Docker serves and
                    // trusts those, so one that is itself among the roots is taken here too.
                    true if roots.certificates.contains(leaf) => Ok(()),
                    true => Err(CertificateError::UnknownIssuer.into()),
                    false => Err(error),
                })
        };
        match self.given.as_ref().map(chains_to) {
            Some(Ok(())) => {}
            Some(Err(error)) => chains_to(&SYSTEM).map_err(|_| error)?,
            None => chains_to(&SYSTEM)?,
        }
        verify_server_name(&parsed, name)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, leaf, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, leaf, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<rustls::SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

/// Whether a server's certificate was refused for being a CA's. Its dates are checked before that.
fn is_ca(error: &Error) -> bool {
    let Error::InvalidCertificate(CertificateError::Other(other)) = error else { return false };
    matches!(other.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity))
}
