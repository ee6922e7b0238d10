//! A failed request in the words of a finding: what happened, and the way out.

use repin_policy::{ScanError, ScanErrorKind};

use super::repository::Repository;
use crate::credentials::Found;
use crate::http::{Error, Fault, StatusCode};

impl Repository {
    pub fn failure(&self, error: &Error) -> ScanError {
        let host = &self.host.address.host;
        let kind = match error.status() {
            Some(StatusCode::NOT_FOUND) => ScanErrorKind::NotFound,
            _ if error.is_transient() => ScanErrorKind::Temporary,
            _ => ScanErrorKind::Other,
        };
        let help = match error.fault {
            Fault::Certificate(_) if self.session.is_ambient() => format!(
                "if a private CA signed it, save the CA as ~/.docker/certs.d/{host}/ca.crt, or \
                 name it in SSL_CERT_FILE"
            ),
            Fault::Certificate(_) => "if a private CA signed it, add that CA to the login".into(),
            Fault::Tls(_) => "check whether it wants a client certificate".into(),
            Fault::NotTls => "plain HTTP needs `insecure: true`, or an http:// mirror".into(),
            Fault::Throttled { .. } => {
                "try again later; a login or a mirror raises most limits".into()
            }
            _ if kind == ScanErrorKind::NotFound => {
                "check the image's name; some registries also hide a private one this way".into()
            }
            _ => return ScanError::new(kind, error),
        };
        ScanError::new(kind, error).with_help(help)
    }

    /// A failure while authenticating. It says which credential was used, if that was the trouble.
    pub fn refusal(&self, error: &Error, found: &Found) -> ScanError {
        if error.is_transient() || error.status().is_none() {
            return self.failure(error);
        }
        let (host, path, story) = (&self.host.address.host, &self.path, &found.story);
        let (message, help) = match found.credential {
            Some(_) => (
                format!("{host} refused the credentials from {story} for {path}: {}", error.fault),
                format!("check that they are current, and that {path} exists and they may pull it"),
            ),
            None => (
                format!("{host} refused {path} without credentials ({story}): {}", error.fault),
                match self.session.is_ambient() {
                    true => format!("check the name; if it is private, run `docker login {host}`"),
                    false => format!("check the name; if it is private, add a login for {host}"),
                },
            ),
        };
        ScanError::new(ScanErrorKind::Denied, message).with_help(help)
    }
}

/// Takes "not found" as an answer.
pub(super) fn if_found<T>(answer: Result<T, ScanError>) -> Result<Option<T>, ScanError> {
    match answer {
        Err(error) if error.kind == ScanErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
