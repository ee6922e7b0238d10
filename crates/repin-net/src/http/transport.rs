//! How connections are made: whom to trust, who we are, and through which proxy.

use std::sync::OnceLock;
use std::time::Duration;

use aws_lc_rs::digest::{Context, SHA256};
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use super::{Fault, Limits, is_loopback, tls};

/// What to use beyond the system's roots and the environment's proxy.
#[derive(Clone, Debug, Default)]
pub struct Transport {
    /// More certificates to trust, as PEM.
    pub ca: Option<String>,
    /// A client certificate's chain and its private key, as one PEM text.
    pub identity: Option<SecretString>,
    pub proxy: Option<Proxy>,
}

/// A proxy for every request, whatever `NO_PROXY` says.
#[derive(Clone, Debug)]
pub struct Proxy {
    /// An `http://` or `https://` URL. It is kept as a secret because it may hold a password.
    pub address: SecretString,
    pub login: Option<(String, SecretString)>,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum TransportError {
    #[error("the CA is not a certificate in PEM form")]
    Ca,
    #[error("the client certificate needs a certificate and its unencrypted key, in PEM form")]
    Identity,
    #[error("the proxy's address is not an http:// or https:// URL")]
    Proxy,
    #[error("TLS cannot be set up: {0}")]
    Tls(#[from] rustls::Error),
}

impl Transport {
    pub(super) fn is_empty(&self) -> bool {
        self.ca.is_none() && self.identity.is_none() && self.proxy.is_none()
    }

    pub(super) fn over(&self, base: &Self) -> Self {
        let cas = [&self.ca, &base.ca].into_iter().flatten().cloned();
        Self {
            ca: cas.reduce(|own, more| own + "\n" + &more),
            identity: self.identity.clone(),
            proxy: self.proxy.as_ref().or(base.proxy.as_ref()).cloned(),
        }
    }

    pub(super) fn fingerprint(&self) -> Vec<u8> {
        let login = self.proxy.as_ref().and_then(|proxy| proxy.login.as_ref());
        let mut hash = Context::new(&SHA256);
        for part in [
            self.ca.as_deref(),
            self.identity.as_ref().map(ExposeSecret::expose_secret),
            self.proxy.as_ref().map(|proxy| proxy.address.expose_secret()),
            login.map(|(user, _)| user.as_str()),
            login.map(|(_, password)| password.expose_secret()),
        ] {
            hash.update(&part.map_or(usize::MAX, str::len).to_le_bytes());
            hash.update(part.unwrap_or_default().as_bytes());
        }
        hash.finish().as_ref().to_vec()
    }
}

/// A transport's clients, each built when it is first used.
#[derive(Default)]
pub(super) struct Clients {
    pub transport: Transport,
    tls: Option<rustls::ClientConfig>,
    proxy: Option<reqwest::Proxy>,
    proxied: OnceLock<Result<reqwest::Client, String>>,
    direct: OnceLock<Result<reqwest::Client, String>>,
}

impl Clients {
    pub fn new(transport: Transport) -> Result<Self, TransportError> {
        let proxy = transport.proxy.as_ref().map(|proxy| {
            let address = Url::parse(proxy.address.expose_secret().trim()).ok();
            let address = address.filter(|url| matches!(url.scheme(), "http" | "https"));
            let all = address.and_then(|url| reqwest::Proxy::all(url).ok());
            let all = all.ok_or(TransportError::Proxy)?;
            Ok::<_, TransportError>(match &proxy.login {
                Some((user, password)) => all.basic_auth(user, password.expose_secret()),
                None => all,
            })
        });
        let (proxy, tls) = (proxy.transpose()?, Some(tls::config(&transport)?));
        Ok(Self { transport, tls, proxy, ..Self::default() })
    }

    pub fn get(&self, url: &Url, direct: bool, limits: &Limits) -> Result<&reqwest::Client, Fault> {
        // The environment's proxy cannot reach this machine's own addresses.
        let direct = direct || (self.proxy.is_none() && is_loopback(url));
        let cell = if direct { &self.direct } else { &self.proxied };
        let client = cell.get_or_init(|| self.build(direct, limits));
        client.as_ref().map_err(|why| Fault::Unsendable(why.clone()))
    }

    fn build(&self, direct: bool, limits: &Limits) -> Result<reqwest::Client, String> {
        let tls = match &self.tls {
            Some(tls) => tls.clone(),
            None => tls::config(&Transport::default()).map_err(|error| error.to_string())?,
        };
        let builder = reqwest::Client::builder()
            .tls_backend_preconfigured(tls)
            .user_agent(concat!("repin/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(limits.connect)
            .pool_idle_timeout(Duration::from_secs(30))
            // Many requests share an HTTP/2 connection, so one that died silently must be noticed.
            .http2_keep_alive_interval(limits.connect)
            .http2_keep_alive_timeout(limits.connect);
        let builder = match &self.proxy {
            _ if direct => builder.no_proxy(),
            Some(proxy) => builder.proxy(proxy.clone()),
            None => builder,
        };
        builder.build().map_err(|error| error.to_string())
    }
}
