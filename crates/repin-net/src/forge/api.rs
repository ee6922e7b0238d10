//! Requests to one repository's API: addresses, the token, pages and pace.

use std::sync::Arc;
use std::time::Duration;

use secrecy::SecretString;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

use super::{ForgeError, ForgeKind, Location};
use crate::http::{Http, Method, Reply, Request, Url};

const MAX_PAGES: usize = 100;

/// GitHub.com asks for this much time between writes.
const GITHUB_PACE: Duration = Duration::from_secs(1);

/// A forge prepares the whole difference before it answers a write.
const WRITE_PATIENCE: Duration = Duration::from_secs(60);

pub(super) struct Api {
    http: Http,
    pub location: Location,
    token: SecretString,
    /// Where the token may be this user's password.
    pub user: Option<String>,
    /// Whose quota is used.
    account: Arc<str>,
    next_write: Mutex<Instant>,
}

impl Api {
    pub fn new(http: &Http, location: &Location, token: SecretString) -> Self {
        Self {
            http: http.clone(),
            account: location.repository.as_str().into(),
            location: location.clone(),
            token,
            user: None,
            next_write: Mutex::new(Instant::now()),
        }
    }

    /// An address below the repository's.
    pub fn repository(&self, path: &str) -> Url {
        let name = self.location.repository.as_str();
        let start = match self.location.kind {
            ForgeKind::GitLab => vec!["projects", name],
            ForgeKind::GitHub | ForgeKind::Gitea => {
                ["repos"].into_iter().chain(name.split('/')).collect()
            }
        };
        join(&self.location.api, &[start, path.split('/').collect()].concat())
    }

    pub async fn get<T: DeserializeOwned>(&self, url: Url) -> Result<T, ForgeError> {
        Ok(self.send(Request::get(url)).await?.json()?)
    }

    pub async fn write(&self, method: Method, url: Url, body: &Value) -> Result<Reply, ForgeError> {
        let mut next_write = self.next_write.lock().await;
        sleep_until(*next_write).await;
        let mut request = Request::new(method.clone(), url).json(body).patience(WRITE_PATIENCE);
        if method == Method::PATCH {
            request = request.repeatable();
        }
        let reply = self.send(request).await;
        if self.location.api.host_str() == Some("api.github.com") {
            *next_write = Instant::now() + GITHUB_PACE;
        }
        reply
    }

    /// The items of a list, page by page, until it ends or `is_enough` says so.
    pub async fn list<T: DeserializeOwned>(
        &self,
        mut url: Url,
        query: &[(&str, &str)],
        is_enough: impl Fn(&[T]) -> bool,
    ) -> Result<Vec<T>, ForgeError> {
        let size = if self.location.kind == ForgeKind::Gitea {
            ("limit", "50")
        } else {
            ("per_page", "100")
        };
        url.query_pairs_mut().extend_pairs(query).extend_pairs([size]);
        let mut items = Vec::new();
        for _ in 0..MAX_PAGES {
            let reply = self.send(Request::get(url.clone())).await?;
            items.extend(reply.json::<Vec<T>>()?);
            match reply.next_page()? {
                // Only the query is taken. Behind a proxy, a forge may link to another name of itself.
                Some(next) if !is_enough(&items) => url.set_query(next.query()),
                _ => return Ok(items),
            }
        }
        Err(ForgeError::Refused(format!("{} has more than {MAX_PAGES} pages", url.path())))
    }

    async fn send(&self, request: Request) -> Result<Reply, ForgeError> {
        let request = request.account(&self.account);
        let mut request = match &self.user {
            Some(user) => request.basic(user, &self.token),
            None => request.bearer(&self.token),
        };
        if self.location.kind == ForgeKind::GitHub {
            request = request.header("accept", "application/vnd.github+json");
        }
        let reply = self.http.send(request).await?;
        // A private repository looks missing to a token that may not see it.
        if matches!(reply.status.as_u16(), 401 | 403 | 404) {
            return Err(ForgeError::Denied(reply.error()));
        }
        Ok(reply.success()?)
    }
}

/// `url` with more segments, each of them escaped.
pub(super) fn join(url: &Url, segments: &[&str]) -> Url {
    let mut url = url.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    url
}

/// Tries again for about ten seconds while the error is one that a forge gives until it has handled a
/// push in the background.
pub(super) async fn patiently<T, F: Future<Output = Result<T, ForgeError>>>(
    is_early: impl Fn(&ForgeError) -> bool,
    attempt: impl Fn() -> F,
) -> Result<T, ForgeError> {
    for step in 0..7 {
        match attempt().await {
            Err(error) if is_early(&error) => {
                tokio::time::sleep(Duration::from_millis(75 << step)).await
            }
            result => return result,
        }
    }
    attempt().await
}
