//! Logging in as a GitHub App.

use std::time::Duration;

use jiff::Timestamp;
use secrecy::SecretString;
use serde::Deserialize;
use serde_json::json;

use super::api::{Api, join};
use super::{ForgeError, Location};
use crate::cache::Cache;
use crate::http::{Http, Method, Url};
use crate::jwt;

/// A token lasts an hour, and must outlast the run that gets it.
const TOKEN_LIFE: Duration = Duration::from_mins(45);

pub struct GitHubApp {
    id: String,
    key: SecretString,
    installation: Option<u64>,
    tokens: Cache<(Url, String), SecretString, ForgeError>,
}

#[derive(Deserialize)]
struct Installation {
    id: u64,
}

#[derive(Deserialize)]
struct Grant {
    token: SecretString,
}

impl GitHubApp {
    /// `id` is the App's or its client's. With no `installation`, the repository's is looked up.
    pub fn new(id: &str, key: SecretString, installation: Option<u64>) -> Self {
        Self { id: id.trim().into(), key, installation, tokens: Cache::default() }
    }

    /// A token for this repository alone, which is kept while it is good. Git takes it as the password
    /// of the user `x-access-token`.
    pub async fn token(
        &self,
        http: &Http,
        location: &Location,
    ) -> Result<SecretString, ForgeError> {
        let key = (location.api.clone(), location.repository.clone());
        self.tokens
            .get(key, || async { Ok((self.request_token(http, location).await?, TOKEN_LIFE)) })
            .await
    }

    async fn request_token(
        &self,
        http: &Http,
        location: &Location,
    ) -> Result<SecretString, ForgeError> {
        let api = Api::new(http, location, self.assertion()?);
        let installation = match self.installation {
            Some(id) => id,
            None => api.get::<Installation>(api.repository("installation")).await?.id,
        };
        let url = join(
            &location.api,
            &["app", "installations", &installation.to_string(), "access_tokens"],
        );
        let scope = json!({"repositories": [location.repository.rsplit('/').next()]});
        Ok(api.write(Method::POST, url, &scope).await?.json::<Grant>()?.token)
    }

    /// A JSON Web Token that allows for a minute's difference between the clocks.
    fn assertion(&self) -> Result<SecretString, ForgeError> {
        let now = Timestamp::now().as_second();
        Ok(jwt::sign(&json!({"iss": self.id, "iat": now - 60, "exp": now + 9 * 60}), &self.key)?)
    }
}
