//! Google's registries: an access token from Application Default Credentials is the password.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Value, json};

use super::machine::{Failure, Granted, Machine, Token, read, under};
use crate::credentials::Credential;
use crate::http::{Request, Url};

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const TOKEN_URL: &str = "https://oauth2.googleapis.com/token";

/// A credentials file.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Identity {
    ServiceAccount {
        client_email: String,
        private_key: SecretString,
        token_uri: Option<String>,
    },
    AuthorizedUser {
        client_id: String,
        client_secret: SecretString,
        refresh_token: SecretString,
        token_uri: Option<String>,
    },
    ExternalAccount(External),
}

/// Workload identity federation.
#[derive(Deserialize)]
struct External {
    audience: String,
    subject_token_type: String,
    token_url: String,
    service_account_impersonation_url: Option<String>,
    credential_source: Source,
}

#[derive(Deserialize)]
struct Source {
    file: Option<PathBuf>,
    url: Option<String>,
    environment_id: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, SecretString>,
    #[serde(default)]
    format: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Impersonated {
    access_token: SecretString,
}

pub(super) async fn login(machine: &Machine) -> Result<Granted, Failure> {
    let environment = &machine.environment;
    let gcloud = environment.path("CLOUDSDK_CONFIG").or_else(|| environment.home(".config/gcloud"));
    let usual = gcloud.map(|folder| folder.join("application_default_credentials.json"));
    let file = environment.path("GOOGLE_APPLICATION_CREDENTIALS");
    let ((password, life), source) = match file.or(usual.filter(|file| file.exists())) {
        Some(file) => {
            let account = serde_json::from_str(read(&file)?.expose_secret()).map_err(|_| {
                let kinds = "a service account's key, a user's login or a federation's settings";
                Failure::Setting(format!("{} is not {kinds}", file.display()))
            })?;
            (from_file(machine, account).await?, "a credentials file")
        }
        None => (from_metadata(machine).await?, "the metadata server"),
    };
    let credential = Credential::Password { user: "oauth2accesstoken".into(), password };
    Ok(Granted { credential, source, life })
}

type Access = (SecretString, Duration);

async fn access(machine: &Machine, request: Request) -> Result<Access, Failure> {
    let token: Token = machine.fetch(request).await?.json()?;
    let life = token.life();
    Ok((token.access_token, life))
}

async fn from_metadata(machine: &Machine) -> Result<Access, Failure> {
    let host = machine.var("GCE_METADATA_HOST");
    let base = format!("http://{}", host.as_deref().unwrap_or("169.254.169.254"));
    let get = |path| {
        Ok::<_, Failure>(Request::get(under(&base, path)?).header("metadata-flavor", "Google"))
    };
    if machine.probe(get("")?).await?.header("metadata-flavor") != Some("Google") {
        return Err(Failure::Absent);
    }
    access(machine, get("computeMetadata/v1/instance/service-accounts/default/token")?.direct())
        .await
}

async fn from_file(machine: &Machine, account: Identity) -> Result<Access, Failure> {
    let endpoint = |given: Option<String>| Url::parse(given.as_deref().unwrap_or(TOKEN_URL));
    let request = match account {
        Identity::ServiceAccount { client_email, private_key, token_uri } => {
            let (url, now) = (endpoint(token_uri)?, Timestamp::now().as_second() - 10);
            let claims = json!({
                "iss": client_email, "scope": SCOPE, "aud": url.as_str(), "iat": now, "exp": now + 3600,
            });
            let assertion = crate::jwt::sign(&claims, &private_key)
                .map_err(|error| Failure::Setting(error.to_string()))?;
            let grant = ("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer");
            Request::post(url).form(&[grant], &[("assertion", &assertion)])
        }
        Identity::AuthorizedUser { client_id, client_secret, refresh_token, token_uri } => {
            Request::post(endpoint(token_uri)?).form(
                &[("grant_type", "refresh_token"), ("client_id", &client_id)],
                &[("client_secret", &client_secret), ("refresh_token", &refresh_token)],
            )
        }
        Identity::ExternalAccount(external) => return federated(machine, external).await,
    };
    access(machine, request).await
}

async fn federated(machine: &Machine, account: External) -> Result<Access, Failure> {
    let subject = subject_token(machine, account.credential_source).await?;
    let fields = [
        ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
        ("requested_token_type", "urn:ietf:params:oauth:token-type:access_token"),
        ("audience", &account.audience),
        ("scope", SCOPE),
        ("subject_token_type", &account.subject_token_type),
    ];
    let exchange = Request::post(Url::parse(&account.token_url)?);
    let (token, life) =
        access(machine, exchange.form(&fields, &[("subject_token", &subject)])).await?;
    let Some(url) = account.service_account_impersonation_url else { return Ok((token, life)) };
    let request = Request::post(Url::parse(&url)?).bearer(&token).json(&json!({"scope": [SCOPE]}));
    let Impersonated { access_token } = machine.fetch(request).await?.json()?;
    Ok((access_token, life))
}

/// The other identity provider's token, from a file or a URL.
async fn subject_token(machine: &Machine, source: Source) -> Result<SecretString, Failure> {
    let unusable = |why: &str| Failure::Setting(format!("the credential source {why}"));
    let text = match (source.file, source.url) {
        (Some(file), _) => read(file)?,
        (None, Some(url)) if source.environment_id.is_none() => {
            let url = Url::parse(&url)?;
            let is_local = url.scheme() == "http";
            let mut request = if is_local { Request::get(url).direct() } else { Request::get(url) };
            for (name, value) in source.headers {
                request = request.secret_header(&name, "", &value);
            }
            String::from_utf8_lossy(&machine.fetch(request).await?.body).trim().into()
        }
        _ => return Err(unusable("is neither a file nor a URL")),
    };
    let Some(field) = source.format["subject_token_field_name"].as_str() else { return Ok(text) };
    let json: Value = serde_json::from_str(text.expose_secret()).unwrap_or_default();
    json[field].as_str().map(SecretString::from).ok_or_else(|| unusable("gave no token"))
}
