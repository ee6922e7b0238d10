//! Credentials for one remote. They reach Git through its environment and through private files that
//! last for one command, never through arguments or a clone's configuration.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use repin_source::{RemoteUrl, Scheme};
use secrecy::{ExposeSecret, SecretString};
use tempfile::TempDir;

use crate::command::Call;
use crate::error::{GitError, Result};

/// `printf` is built into the shell, so no process gets the password as an argument.
const HELPER: &str = r#"!f() { test "$1" != get || printf 'username=%s\npassword=%s\n' "$REPIN_GIT_USER" "$REPIN_GIT_PASSWORD"; }; f"#;
const ASKPASS: &str = "#!/bin/sh\nprintf '%s\\n' \"$REPIN_PASSPHRASE\"\n";

/// How to reach a remote. The default leaves it all to the user's own Git and SSH set-up.
#[derive(Clone, Debug, Default)]
pub struct Credentials {
    /// For HTTP and HTTPS. It beats a login that stands in the URL.
    pub login: Option<Login>,
    pub ssh_key: Option<PrivateKey>,
    /// The content of a `known_hosts` file. With it, no other host key is trusted.
    pub known_hosts: Option<String>,
    /// The only key exchanges and kinds of host key that SSH accepts, with commas between them.
    pub ssh_kex_algorithms: Option<String>,
    pub ssh_host_key_algorithms: Option<String>,
    /// PEM certificates to trust.
    pub ca: Option<String>,
    pub client_certificate: Option<ClientCertificate>,
    /// A proxy's URL, with its login if it needs one.
    pub proxy: Option<SecretString>,
    /// Accepts any certificate or host key.
    pub insecure: bool,
    /// Uses nothing of this machine's: no Git configuration, credential helper, `.netrc`, SSH key or
    /// agent, and no local repository. For URLs that someone else supplies.
    pub isolated: bool,
    pub fence: Option<Arc<dyn Fence>>,
    /// Git settings for every command in the clone, such as a checkout's own.
    pub settings: Vec<(String, SecretString)>,
}

/// Is asked just before each command that reaches the remote, such as whether a lease is still held.
pub trait Fence: std::fmt::Debug + Send + Sync {
    fn is_open(&self) -> bool;
}

#[derive(Clone, Debug)]
pub enum Login {
    Password { user: String, password: SecretString },
    Bearer(SecretString),
}

/// An SSH key, or for signing also an armoured OpenPGP key.
#[derive(Clone, Debug)]
pub struct PrivateKey {
    pub text: SecretString,
    pub passphrase: Option<SecretString>,
}

/// Both in PEM.
#[derive(Clone, Debug)]
pub struct ClientCertificate {
    pub certificate: String,
    pub key: SecretString,
}

impl Credentials {
    /// Sets a command up to reach `url`. The returned files must outlive its run.
    pub(crate) fn apply(&self, url: &RemoteUrl, call: &mut Call) -> Result<PrivateFiles> {
        if self.fence.as_ref().is_some_and(|fence| !fence.is_open()) {
            return Err(GitError::BadCredentials("this process no longer holds its lease"));
        }
        let mut files = PrivateFiles::default();
        if let Some(origin) = url.web_origin() {
            self.log_in(url, &origin, call)?;
            self.secure(call, &mut files)?;
        } else if url.scheme() == Scheme::Ssh {
            self.set_up_ssh(call, &mut files)?;
        }
        match (&self.proxy, url.scheme()) {
            (None, _) | (_, Scheme::Local) => {}
            (Some(proxy), Scheme::Http | Scheme::Https) => {
                call.config("http.proxy", one_line(proxy.expose_secret())?);
                call.env("no_proxy", "").env("NO_PROXY", "");
            }
            (Some(_), Scheme::Ssh | Scheme::Git) => {
                return Err(GitError::BadCredentials("a proxy needs an https:// or http:// URL"));
            }
        }
        Ok(files)
    }

    pub(crate) fn login_for(&self, url: &RemoteUrl) -> Option<Login> {
        let in_url = |(user, password): (&str, &SecretString)| Login::Password {
            user: user.into(),
            password: password.clone(),
        };
        self.login.clone().or_else(|| url.login().map(in_url))
    }

    fn log_in(&self, url: &RemoteUrl, origin: &str, call: &mut Call) -> Result<()> {
        match self.login_for(url) {
            Some(Login::Bearer(token)) => {
                let header = format!("Authorization: Bearer {}", one_line(token.expose_secret())?);
                call.config(&format!("http.{origin}.extraHeader"), header);
                // Git would send the header on to wherever a redirect leads.
                call.config(&format!("http.{origin}.followRedirects"), "false");
            }
            Some(Login::Password { user, password }) => {
                // The empty helper drops the user's own, which would store the password.
                call.config("credential.helper", "")
                    .config(&format!("credential.{origin}.helper"), HELPER)
                    .env("REPIN_GIT_USER", one_line(&user)?)
                    .env("REPIN_GIT_PASSWORD", one_line(password.expose_secret())?);
            }
            None => {}
        }
        Ok(())
    }

    fn secure(&self, call: &mut Call, files: &mut PrivateFiles) -> Result<()> {
        if let Some(ca) = &self.ca {
            call.env("GIT_SSL_CAINFO", files.write("ca", ca)?);
        }
        if let Some(client) = &self.client_certificate {
            call.env("GIT_SSL_CERT", files.write("certificate", &client.certificate)?);
            call.env("GIT_SSL_KEY", files.write("key", client.key.expose_secret())?);
        }
        if self.insecure {
            call.env("GIT_SSL_NO_VERIFY", "1");
        }
        Ok(())
    }

    fn set_up_ssh(&self, call: &mut Call, files: &mut PrivateFiles) -> Result<()> {
        let mut options = Vec::new();
        if self.isolated {
            options.push("-F /dev/null");
        }
        if let Some(key) = &self.ssh_key {
            let path = files.write_ssh_key(key, call)?;
            call.env("REPIN_SSH_KEY", path);
            options.push(r#"-i "$REPIN_SSH_KEY" -o IdentitiesOnly=yes -o IdentityAgent=none"#);
            // Asked for a password, SSH would send the key's passphrase to the server.
            options.push("-o PreferredAuthentications=publickey");
        } else if self.isolated {
            return Err(GitError::BadCredentials("an SSH URL needs a private key"));
        }
        if self.insecure {
            options.push("-o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null");
        } else if let Some(hosts) = &self.known_hosts {
            call.env("REPIN_KNOWN_HOSTS", files.write("known_hosts", hosts)?);
            options.push(r#"-o "UserKnownHostsFile=\"$REPIN_KNOWN_HOSTS\"""#);
            options.push("-o GlobalKnownHostsFile=/dev/null -o UpdateHostKeys=no");
        } else if self.isolated {
            return Err(GitError::BadCredentials("an SSH URL needs known_hosts"));
        }
        if let Some(names) = &self.ssh_kex_algorithms {
            call.env("REPIN_SSH_KEX", names);
            options.push(r#"-o "KexAlgorithms=$REPIN_SSH_KEX""#);
        }
        if let Some(names) = &self.ssh_host_key_algorithms {
            call.env("REPIN_SSH_HOST_KEYS", names);
            options.push(r#"-o "HostKeyAlgorithms=$REPIN_SSH_HOST_KEYS""#);
        }
        if !options.is_empty() {
            // SSH keeps the first value that it is given for an option.
            let command = format!("ssh {} -o StrictHostKeyChecking=yes", options.join(" "));
            call.env("GIT_SSH_COMMAND", command).env("GIT_SSH_VARIANT", "ssh");
        }
        Ok(())
    }
}

/// A secret that was saved with a final line end means the same without it.
pub(crate) fn one_line(secret: &str) -> Result<&str> {
    let line = secret.trim_end_matches(['\r', '\n']);
    if line.contains(['\r', '\n', '\0']) {
        return Err(GitError::BadCredentials("a user, password or token has more than one line"));
    }
    Ok(line)
}

/// A temporary folder that only this user can enter, made when it is first needed.
#[derive(Default)]
pub(crate) struct PrivateFiles(Option<TempDir>);

impl PrivateFiles {
    pub fn folder(&mut self) -> Result<&Path> {
        let folder = match self.0.take() {
            Some(folder) => folder,
            None => {
                let mut builder = tempfile::Builder::new();
                #[cfg(unix)]
                builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
                builder
                    .prefix("repin-")
                    .tempdir()
                    .map_err(GitError::io("make a temporary folder"))?
            }
        };
        Ok(self.0.insert(folder).path())
    }

    /// Writes text with plain line ends and a final one, without which OpenSSH refuses a key.
    pub fn write(&mut self, name: &str, text: &str) -> Result<PathBuf> {
        let path = self.folder()?.join(name);
        let mut options = fs::File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o700);
        let written = options.write(true).create_new(true).open(&path).and_then(|mut file| {
            text.trim_start_matches('\u{feff}')
                .lines()
                .try_for_each(|line| writeln!(file, "{line}"))
        });
        written.map_err(GitError::io("write a temporary file"))?;
        Ok(path)
    }

    /// Writes the key, and has `call` answer OpenSSH's question for its passphrase.
    pub fn write_ssh_key(&mut self, key: &PrivateKey, call: &mut Call) -> Result<PathBuf> {
        if let Some(passphrase) = &key.passphrase {
            call.env("SSH_ASKPASS", self.write("askpass", ASKPASS)?)
                .env("SSH_ASKPASS_REQUIRE", "force")
                .env("REPIN_PASSPHRASE", one_line(passphrase.expose_secret())?);
        }
        self.write("identity", key.text.expose_secret().trim_start())
    }
}
