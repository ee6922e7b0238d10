//! Docker's credential helpers: programs that print the login for a host.

use std::process::Stdio;
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use tokio::io::AsyncWriteExt;

use super::{Credential, DOCKER_HUB, canonical};
use crate::Environment;

/// Long enough for a person to unlock a keychain.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Answer {
    #[serde(default, alias = "username")]
    username: String,
    #[serde(alias = "secret")]
    secret: SecretString,
}

/// Runs `docker-credential-NAME get`. An error quotes none of its output, which may hold the secret.
pub(super) async fn get(
    name: &str,
    host: &str,
    environment: &Environment,
) -> Result<Option<Credential>, String> {
    if name.contains(['/', '\\']) {
        return Err("its name is a path".into());
    }
    let server = if canonical(host) == DOCKER_HUB { "https://index.docker.io/v1/" } else { host };
    let mut command = tokio::process::Command::new(format!("docker-credential-{name}"));
    environment.pass_to(&mut command);
    command.arg("get").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let spawned = command.kill_on_drop(true).spawn();
    let mut child = spawned.map_err(|error| format!("it cannot be run: {error}"))?;
    if let Some(mut input) = child.stdin.take() {
        // A helper that has one answer for every host may end without reading.
        let _ = input.write_all(server.as_bytes()).await;
    }
    let output = tokio::time::timeout(PATIENCE, child.wait_with_output()).await;
    let output = output.map_err(|_| format!("it gave no answer in {PATIENCE:?}"))?;
    let output = output.map_err(|error| error.to_string())?;
    if !output.status.success() {
        if String::from_utf8_lossy(&output.stdout).contains("credentials not found") {
            return Ok(None);
        }
        let try_it = format!("echo {server} | docker-credential-{name} get");
        return Err(format!("{}; `{try_it}` shows why", output.status));
    }
    let Answer { username: user, secret } =
        serde_json::from_slice(&output.stdout).map_err(|_| "it printed no credential")?;
    Ok(match user.as_str() {
        _ if secret.expose_secret().is_empty() => None,
        "<token>" => Some(Credential::Identity(secret)),
        _ => Some(Credential::Password { user, password: secret }),
    })
}
