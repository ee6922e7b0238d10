//! ACR: gets a Microsoft Entra token, and trades it at the registry for a refresh token.

use std::time::Duration;

use secrecy::SecretString;
use serde::Deserialize;

use super::machine::{Failure, Granted, Machine, Token, read, under};
use crate::credentials::Credential;
use crate::http::{Request, Url};

/// A token for registries alone, which every ACR takes and which can manage nothing.
const RESOURCE: &str = "https://containerregistry.azure.net";
/// The user name under which ACR takes a refresh token as the password.
const USER: &str = "00000000-0000-0000-0000-000000000000";
const JWT_BEARER: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
/// A refresh token lasts three hours.
const LIFE: Duration = Duration::from_secs(3600);

#[derive(Deserialize)]
struct Exchanged {
    refresh_token: SecretString,
}

pub(super) async fn login(machine: &Machine, host: &str) -> Result<Granted, Failure> {
    let (request, source) = match application(machine, host)? {
        Some(application) => application,
        None => (managed(machine).await?, "a managed identity"),
    };
    let token: Token = machine.fetch(request).await?.json()?;
    let tenant = machine.var("AZURE_TENANT_ID");
    let mut fields = vec![("grant_type", "access_token"), ("service", host)];
    fields.extend(tenant.as_deref().map(|tenant| ("tenant", tenant)));
    let exchange = Request::post(Url::parse(&format!("https://{host}/oauth2/exchange"))?);
    let exchange = exchange.form(&fields, &[("access_token", &token.access_token)]);
    let Exchanged { refresh_token: password } = machine.fetch(exchange).await?.json()?;
    Ok(Granted {
        credential: Credential::Password { user: USER.into(), password },
        source,
        life: LIFE,
    })
}

/// The token request of a client secret or a workload identity, if either is set up.
fn application(machine: &Machine, host: &str) -> Result<Option<(Request, &'static str)>, Failure> {
    let names = machine.var("AZURE_TENANT_ID").zip(machine.var("AZURE_CLIENT_ID"));
    let Some((tenant, client)) = names else { return Ok(None) };
    let authority = machine.var("AZURE_AUTHORITY_HOST");
    let authority = authority.as_deref().unwrap_or(match host.rsplit('.').next() {
        Some("cn") => "https://login.chinacloudapi.cn",
        Some("us") => "https://login.microsoftonline.us",
        _ => "https://login.microsoftonline.com",
    });
    let request = Request::post(under(authority, &format!("{tenant}/oauth2/v2.0/token"))?);
    let scope = format!("{RESOURCE}/.default");
    let mut fields =
        vec![("grant_type", "client_credentials"), ("client_id", &client), ("scope", &scope)];
    if let Some(secret) = machine.var("AZURE_CLIENT_SECRET") {
        let request = request.form(&fields, &[("client_secret", &secret.into())]);
        return Ok(Some((request, "AZURE_CLIENT_SECRET")));
    }
    let Some(file) = machine.environment.path("AZURE_FEDERATED_TOKEN_FILE") else {
        return Ok(None);
    };
    fields.push(("client_assertion_type", JWT_BEARER));
    Ok(Some((request.form(&fields, &[("client_assertion", &read(file)?)]), "a workload identity")))
}

/// The token request of a virtual machine, an App Service or a Container App.
async fn managed(machine: &Machine) -> Result<Request, Failure> {
    let asking = |mut url: Url, version| {
        let mut query = url.query_pairs_mut();
        query.append_pair("api-version", version).append_pair("resource", RESOURCE);
        query.extend_pairs(machine.var("AZURE_CLIENT_ID").map(|client| ("client_id", client)));
        drop(query);
        Request::get(url).direct()
    };
    if let Some((url, key)) = machine.var("IDENTITY_ENDPOINT").zip(machine.var("IDENTITY_HEADER")) {
        let request = asking(Url::parse(&url)?, "2019-08-01");
        return Ok(request.secret_header("x-identity-header", "", &key.into()));
    }
    let base = machine.var("AZURE_POD_IDENTITY_AUTHORITY_HOST");
    let base = base.as_deref().unwrap_or("http://169.254.169.254");
    let url = under(base, "metadata/identity/oauth2/token")?;
    // Without its header the service refuses at once, whereas a real token can take seconds.
    machine.probe(Request::get(url.clone())).await?;
    Ok(asking(url, "2018-02-01").header("metadata", "true"))
}
