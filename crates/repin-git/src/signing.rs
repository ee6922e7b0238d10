//! Signing with a given key, through `gpg` or `ssh-keygen` in a private folder. The user's keyring and
//! agents are neither read nor changed.

use std::path::Path;
use std::time::Duration;

use secrecy::ExposeSecret;

use crate::command::Call;
use crate::credentials::{PrivateFiles, PrivateKey, one_line};
use crate::error::{GitError, Result};

/// What one `git commit-tree` needs in order to sign. Dropping it removes the key from the disk.
pub(crate) struct Signer {
    files: PrivateFiles,
    has_agent: bool,
}

impl Signer {
    pub const LIMIT: Duration = Duration::from_secs(60);

    pub fn set_up(key: &PrivateKey, commit: &mut Call) -> Result<Self> {
        let mut signer = Self { files: PrivateFiles::default(), has_agent: false };
        commit.unattended().limit(Self::LIMIT);
        let text = key.text.expose_secret();
        if text.contains("-----BEGIN PGP PRIVATE KEY BLOCK-----") {
            let fingerprint = signer.import(key)?;
            commit
                .env("GNUPGHOME", signer.files.folder()?)
                .arg(format!("--gpg-sign={fingerprint}"));
            commit.config("gpg.format", "openpgp").config("gpg.openpgp.program", "gpg");
        } else if text.contains("PRIVATE KEY-----") {
            let path = signer.files.write_ssh_key(key, commit)?;
            commit.config("gpg.format", "ssh").config("gpg.ssh.program", "ssh-keygen");
            commit.config("user.signingKey", path).env("SSH_AUTH_SOCK", "").arg("--gpg-sign");
        } else {
            return Err(GitError::BadKey(
                "the key is neither a private SSH key nor the output of `gpg --armor \
                 --export-secret-keys`",
            ));
        }
        Ok(signer)
    }

    /// Makes the folder a GnuPG home that holds the key, and returns its fingerprint.
    fn import(&mut self, key: &PrivateKey) -> Result<String> {
        let passphrase = key.passphrase.as_ref().map_or("", ExposeSecret::expose_secret);
        let passphrase = self.files.write("passphrase", one_line(passphrase)?)?;
        let settings =
            format!("batch\npinentry-mode loopback\npassphrase-file {}", passphrase.display());
        self.files.write("gpg.conf", &settings)?;
        // The key rests here for a moment only, and calibrating its protection takes seconds.
        self.files.write("gpg-agent.conf", "s2k-count 65536\ndisable-scdaemon")?;
        self.has_agent = true;
        let mut import = gnupg("gpg", self.files.folder()?);
        let status =
            import.args(["--status-fd=1", "--import"]).input(key.text.expose_secret()).text()?;
        let imported = status.lines().find_map(|line| line.strip_prefix("[GNUPG:] IMPORT_OK "));
        let fingerprint = imported.and_then(|fields| fields.split(' ').nth(1));
        fingerprint.map(String::from).ok_or(GitError::BadKey("gpg found no key in it"))
    }
}

fn gnupg(program: &str, home: &Path) -> Call {
    let mut call = Call::new(program, program.into());
    call.env("GNUPGHOME", home).limit(Signer::LIMIT);
    call
}

impl Drop for Signer {
    fn drop(&mut self) {
        if self.has_agent
            && let Ok(home) = self.files.folder()
        {
            let _ = gnupg("gpgconf", home).args(["--kill", "gpg-agent"]).output();
        }
    }
}
