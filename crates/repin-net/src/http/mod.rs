//! The one HTTP client: it waits, retries and gives up in the same way for registries and forges.

mod error;
mod gate;
mod link;
mod message;
mod tls;
mod transport;

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
pub use reqwest::header::{self, HeaderMap};
pub use reqwest::{Method, StatusCode};
use tokio::time::{Instant, sleep, timeout};
pub use url::Url;

pub use self::error::{Error, Fault, redacted};
use self::gate::Gate;
pub use self::message::{Reply, Request};
use self::transport::Clients;
pub use self::transport::{Proxy, Transport, TransportError};

const MAX_REDIRECTS: usize = 10;

/// How long the client waits, and how hard it tries.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Requests in flight to one host.
    pub per_host: usize,
    pub connect: Duration,
    /// The longest silence, before a reply or within it.
    pub silence: Duration,
    /// One attempt, from the first byte sent to the last received.
    pub attempt: Duration,
    pub attempts: u32,
    /// The first wait between attempts. Each later one is about twice as long.
    pub backoff: Duration,
    /// A host that asks for a longer wait than this fails its requests until then.
    pub longest_wait: Duration,
    /// How long a host that failed every attempt is left alone.
    pub rest: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            per_host: 32,
            connect: Duration::from_secs(10),
            silence: Duration::from_secs(20),
            attempt: Duration::from_secs(180),
            attempts: 4,
            backoff: Duration::from_millis(250),
            longest_wait: Duration::from_secs(60),
            rest: Duration::from_secs(5),
        }
    }
}

/// A handle on pooled connections. It is cheap to make and to clone, and opens nothing until it is used.
#[derive(Clone)]
pub struct Http(Arc<Pool>);

/// The connections of one transport. A bad proxy or CA fails its own pool's hosts, and no other's.
struct Pool {
    shared: Arc<Shared>,
    clients: Clients,
    gates: Mutex<HashMap<url::Origin, Arc<Gate>>>,
}

struct Shared {
    limits: Limits,
    requests: AtomicU64,
    pools: Mutex<HashMap<Vec<u8>, Weak<Pool>>>,
}

impl Default for Http {
    fn default() -> Self {
        Self::new(Limits::default())
    }
}

impl std::fmt::Debug for Http {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Http").field("limits", self.limits()).finish_non_exhaustive()
    }
}

impl Http {
    /// A client that trusts the system's roots and uses the environment's proxy.
    pub fn new(limits: Limits) -> Self {
        let shared = Shared { limits, requests: AtomicU64::new(0), pools: Mutex::default() };
        Self::pool(Arc::new(shared), Clients::default())
    }

    fn pool(shared: Arc<Shared>, clients: Clients) -> Self {
        Self(Arc::new(Pool { shared, clients, gates: Mutex::default() }))
    }

    /// A client that also uses `transport`. It keeps this one's limits, count of requests, CAs and
    /// proxy, but not its client certificate. Equal transports share their connections.
    pub fn with(&self, transport: &Transport) -> Result<Self, TransportError> {
        let own = &self.0.clients.transport;
        if transport.is_empty() && own.identity.is_none() {
            return Ok(self.clone());
        }
        let transport = transport.over(own);
        let key = transport.fingerprint();
        let mut pools = self.0.shared.pools.lock();
        if let Some(pool) = pools.get(&key).and_then(Weak::upgrade) {
            return Ok(Self(pool));
        }
        let http = Self::pool(self.0.shared.clone(), Clients::new(transport)?);
        pools.retain(|_, pool| pool.strong_count() > 0);
        pools.insert(key, Arc::downgrade(&http.0));
        Ok(http)
    }

    pub fn limits(&self) -> &Limits {
        &self.0.shared.limits
    }

    /// How many requests were sent, counting every attempt and redirect.
    pub fn requests(&self) -> u64 {
        self.0.shared.requests.load(Ordering::Relaxed)
    }

    /// Sends a request, follows redirects, and reads the whole reply.
    ///
    /// A reply of any status is `Ok` (see [`Reply::success`]), except for a rate limit or an outage
    /// that outlasts the attempts.
    pub async fn send(&self, mut request: Request) -> Result<Reply, Error> {
        for _ in 0..=MAX_REDIRECTS {
            if is_link_local(&request.url) && !request.direct {
                let why = "link-local addresses belong to the cloud's metadata services".to_owned();
                return Err(Error::new(&request.url, Fault::Unsendable(why)));
            }
            let reply = self.persist(&request).await?;
            let Some(target) = reply.redirect() else { return Ok(reply) };
            request.redirect(reply.status, target)?;
        }
        Err(Error::new(&request.url, Fault::Redirect("there are too many redirects")))
    }

    async fn persist(&self, request: &Request) -> Result<Reply, Error> {
        let limits = self.limits();
        let gate = self.gate(&request.url);
        // The slot is kept while waiting to retry, so that the queue does not pile onto a sick host.
        let _slot = gate.enter().await;
        let replies_before = gate.replies();
        let (mut failures, mut tries) = (0, 0);
        loop {
            let refuse = |fault| Error::new(&request.url, fault);
            gate.ready(&request.account).await.map_err(refuse)?;
            let replies = gate.replies();
            let (fault, asked) = match self.attempt(request).await {
                Ok(reply) if reply.is_throttled() || reply.is_outage() => {
                    (reply.fault(), reply.retry_after())
                }
                Ok(reply) => {
                    gate.answered();
                    return Ok(reply);
                }
                Err(fault) => (fault, None),
            };
            if request.single || !fault.is_transient() {
                return Err(refuse(fault));
            }
            let throttled = matches!(fault, Fault::Throttled { .. });
            tries += 1;
            failures += match fault {
                // Others got through meanwhile, so this request only lost its turn.
                Fault::Throttled { .. } if gate.replies() > replies => 0,
                Fault::Timeout(_) => limits.attempts.div_ceil(2),
                _ => 1,
            };
            let wait = asked.map_or_else(|| backoff(limits, tries), |t| t.max(limits.backoff));
            if wait > limits.longest_wait {
                gate.bar(&request.account, wait, &fault);
                return Err(refuse(fault));
            }
            let pauses_host = throttled || asked.is_some();
            if pauses_host {
                gate.pause(wait);
            }
            let unsent = throttled || matches!(fault, Fault::Connect(_));
            if !(request.repeatable || unsent) || (gate.is_failing() && !throttled) {
                return Err(refuse(fault));
            }
            if failures >= limits.attempts || tries >= 4 * limits.attempts {
                if gate.replies() == replies_before {
                    gate.give_up(&request.account, limits.rest, &fault);
                }
                return Err(refuse(fault));
            }
            if !pauses_host {
                sleep(wait).await;
            }
        }
    }

    async fn attempt(&self, request: &Request) -> Result<Reply, Fault> {
        let limits = self.limits();
        let silence = request.patience.unwrap_or(limits.silence);
        let client = self.0.clients.get(&request.url, request.direct, limits)?;
        let outgoing = request.build(client);
        self.0.shared.requests.fetch_add(1, Ordering::Relaxed);
        let started = Instant::now();
        let sent = timeout(silence, outgoing.send()).await;
        let mut response = sent.map_err(|_| Fault::Timeout(silence))??;

        let announced = response.content_length().unwrap_or(0);
        if announced > request.max_size as u64 {
            return Err(Fault::TooLarge(request.max_size));
        }
        let mut body = Vec::with_capacity(announced as usize);
        let stalled = |_| Fault::Broken(format!("nothing more came for {silence:?}"));
        while let Some(chunk) = timeout(silence, response.chunk()).await.map_err(stalled)?? {
            if body.len() + chunk.len() > request.max_size {
                return Err(Fault::TooLarge(request.max_size));
            }
            if started.elapsed() > limits.attempt {
                return Err(Fault::Timeout(limits.attempt));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(request.reply(response.status(), std::mem::take(response.headers_mut()), body))
    }

    fn gate(&self, url: &Url) -> Arc<Gate> {
        let mut gates = self.0.gates.lock();
        if gates.len() == gates.capacity() {
            gates.retain(|_, gate| Arc::strong_count(gate) > 1 || gate.has_news());
        }
        let gate = gates.entry(url.origin());
        gate.or_insert_with(|| Arc::new(Gate::new(self.limits().per_host))).clone()
    }
}

/// The wait after `tries` attempts, with jitter so that clients do not return together.
fn backoff(limits: &Limits, tries: u32) -> Duration {
    let doubled = limits.backoff.saturating_mul(1 << (tries - 1).min(5));
    doubled.mul_f64(0.75 + fastrand::f64() / 2.0).min(limits.longest_wait)
}

/// A registry's redirect or token service must not lead to the machine's own cloud credentials.
fn is_link_local(url: &Url) -> bool {
    match url.host() {
        Some(url::Host::Ipv4(address)) => address.is_link_local(),
        Some(url::Host::Ipv6(address)) => {
            address.is_unicast_link_local()
                || address.to_ipv4_mapped().is_some_and(|address| address.is_link_local())
        }
        _ => false,
    }
}

/// Whether the URL names this machine.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(url::Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
        Some(url::Host::Ipv4(address)) => address.is_loopback(),
        Some(url::Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn link_local_addresses_are_known_in_every_spelling() {
        let is_link_local = |host| super::is_link_local(&format!("http://{host}").parse().unwrap());
        assert!(
            ["169.254.1.2", "0xa9fe0102", "[::ffff:169.254.1.2]", "[fe80::1]"].map(is_link_local)
                == [true; 4]
        );
        assert!(["10.0.0.1", "[::1]", "registry.test"].map(is_link_local) == [false; 3]);
    }
}
