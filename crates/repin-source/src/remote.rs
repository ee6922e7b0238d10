//! The address of a repository, in every spelling that Git and GitOps tools use.

use std::fmt;
use std::str::FromStr;

use percent_encoding::percent_decode_str;
use secrecy::SecretString;

/// The length of GitHub's and Gitea's shortest tokens.
const MIN_TOKEN: usize = 40;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{url:?} is not a Git URL that repin can use: {reason}")]
pub struct UrlError {
    /// Without credentials.
    pub url: String,
    pub reason: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    Https,
    Http,
    Ssh,
    Git,
    /// A `file://` URL or a plain path.
    Local,
}

/// A repository's address. `Display` and `Debug` leave out credentials.
#[derive(Clone)]
pub struct RemoteUrl {
    /// As written, but without a password or the user that goes with it.
    text: String,
    scheme: Scheme,
    host: String,
    port: Option<u16>,
    path: String,
    user: Option<String>,
    password: Option<SecretString>,
}

impl RemoteUrl {
    /// Reads `https://`, `http://`, `ssh://`, `git://` and `file://` URLs, `user@host:path`, and paths.
    /// Refuses what would make Git run another program.
    pub fn parse(text: &str) -> Result<Self, UrlError> {
        let text = text.trim();
        let bad = |reason| UrlError { url: redact_urls(text), reason };
        if text.is_empty() || text.starts_with('-') || text.contains(char::is_control) {
            return Err(bad("it is empty, starts with a dash or holds a control character"));
        }
        let (scheme, authority, path) = split(text).ok_or_else(|| {
            bad("only https://, http://, ssh://, git://, file://, user@host:path and paths work")
        })?;
        let (login, address) =
            authority.rsplit_once('@').map_or((None, authority), |(a, b)| (Some(a), b));
        let (host, port) = match address.rsplit_once(':').filter(|_| !address.ends_with(']')) {
            Some((host, "")) => (host, None),
            Some((host, port)) => {
                (host, Some(port.parse().map_err(|_| bad("its port is no number"))?))
            }
            None => (address, None),
        };
        let (user, password) = match login.and_then(|login| login.split_once(':')) {
            Some((user, password)) => (Some(user), Some(password)),
            None => (login, None),
        };
        let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let user = user.map(decode);
        let is_host = host.chars().all(|c| c.is_alphanumeric() || "-._[]:".contains(c))
            && host.starts_with(|c: char| c != '-')
            && !login.is_some_and(|login| login.contains(['?', '#', '\\']))
            && !user.as_ref().is_some_and(|user| user.starts_with('-'));
        if scheme != Scheme::Local && !is_host {
            return Err(bad("its host or user is malformed"));
        }
        let is_web = matches!(scheme, Scheme::Https | Scheme::Http);
        // Forges also take a token in place of the user, with no password.
        let is_token = |user: &String| is_web && user.len() >= MIN_TOKEN && !user.contains('@');
        let password = password.or(user.as_ref().is_some_and(is_token).then_some(""));
        let text = match password {
            Some(_) if is_web => text.replacen(authority, address, 1),
            Some(password) => text.replacen(&format!(":{password}@"), "@", 1),
            None => text.to_owned(),
        };
        let password = password.map(|password| decode(password).into());
        Ok(Self {
            text,
            scheme,
            host: host.to_lowercase(),
            port,
            path: path.into(),
            user,
            password,
        })
    }

    pub fn scheme(&self) -> Scheme {
        self.scheme
    }

    /// In lower case; empty for a local repository.
    pub fn host(&self) -> &str {
        &self.host
    }

    pub fn port(&self) -> Option<u16> {
        self.port
    }

    /// Such as `acme/fleet`: with no outer slashes and no `.git`.
    pub fn path(&self) -> &str {
        let path = self.path.trim_matches('/');
        path.trim_suffix(".git").trim_end_matches('/')
    }

    /// `SCHEME://HOST[:PORT]`, for HTTP and HTTPS.
    pub fn web_origin(&self) -> Option<String> {
        let scheme = match self.scheme {
            Scheme::Https => "https",
            Scheme::Http => "http",
            _ => return None,
        };
        let port = self.port.map_or_default(|port| format!(":{port}"));
        Some(format!("{scheme}://{}{port}", self.host))
    }

    /// The same text for all spellings of one repository, such as `github.com/acme/fleet`. Ports are
    /// left out, since one server has another for each transport.
    pub fn identity(&self) -> String {
        if self.scheme == Scheme::Local {
            let root = if self.path.starts_with('/') { "/" } else { "./" };
            return format!("{root}{}", self.path());
        }
        let path = percent_decode_str(self.path()).decode_utf8_lossy().to_lowercase();
        // Some forges serve SSH under another name, and Azure DevOps under another path too.
        let (host, path) = match self.host.as_str() {
            "ssh.github.com" | "www.github.com" => ("github.com", path),
            "altssh.gitlab.com" => ("gitlab.com", path),
            "altssh.bitbucket.org" => ("bitbucket.org", path),
            "ssh.dev.azure.com" => ("dev.azure.com", path.replacen("v3/", "", 1)),
            "dev.azure.com" => ("dev.azure.com", path.replacen("/_git/", "/", 1)),
            host => (host, path),
        };
        format!("{host}/{path}")
    }

    /// The user and password that stand in the URL.
    pub fn login(&self) -> Option<(&str, &SecretString)> {
        Some((self.user.as_deref()?, self.password.as_ref()?))
    }

    /// The URL to hand to Git. It can still hold a token as its user, so it is not for showing.
    pub fn without_password(&self) -> &str {
        &self.text
    }
}

/// The scheme, the authority and the path.
fn split(text: &str) -> Option<(Scheme, &str, &str)> {
    if let Some((scheme, rest)) = text.split_once("://") {
        let scheme = match scheme {
            "file" => return Some((Scheme::Local, "", rest)),
            "https" => Scheme::Https,
            "http" => Scheme::Http,
            "ssh" | "git+ssh" | "ssh+git" => Scheme::Ssh,
            "git" => Scheme::Git,
            _ => return None,
        };
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        return Some((scheme, authority, path));
    }
    // As for Git, a colon before the first slash ends a host.
    let colon = text.find("]:").map(|bracket| bracket + 1).or_else(|| text.find(':'));
    match colon.map(|colon| (&text[..colon], &text[colon + 1..])) {
        Some((authority, path)) if !authority.contains('/') => {
            (!path.starts_with([':', '-'])).then_some((Scheme::Ssh, authority, path))
        }
        _ => Some((Scheme::Local, "", text)),
    }
}

/// Takes the credentials out of every URL in a text. Over HTTP even a lone user can be a token.
pub fn redact_urls(text: &str) -> String {
    let mut pieces = text.split("://");
    let mut clean = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        // A password with a slash or a space in it is malformed, and still a password.
        let end = piece.find(['/', ' ']).unwrap_or(piece.len());
        let after_colon = piece[..end].rsplit_once(':').map(|(_, after)| after);
        let is_cut = !piece[..end].contains(['@', ']'])
            && after_colon.is_some_and(|port| port.parse::<u16>().is_err());
        let login = piece[..if is_cut { piece.len() } else { end }].rfind('@');
        let is_secret = |&at: &usize| !clean.ends_with("ssh") || piece[..at].contains(':');
        let start = login.filter(is_secret).map_or(0, |at| at + 1);
        clean.push_str("://");
        clean.push_str(&piece[start..]);
    }
    clean
}

impl FromStr for RemoteUrl {
    type Err = UrlError;

    fn from_str(text: &str) -> Result<Self, UrlError> {
        Self::parse(text)
    }
}

impl fmt::Display for RemoteUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&redact_urls(&self.text))
    }
}

impl fmt::Debug for RemoteUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;

    fn identity(url: &str) -> String {
        RemoteUrl::parse(url).unwrap().identity()
    }

    #[test]
    fn spellings_of_one_repository_share_an_identity() {
        for url in [
            "https://github.com/acme/fleet",
            "https://me:secret@GitHub.com:443/Acme/Fleet.git/",
            "ssh://git@github.com/acme/fleet.git",
            "ssh://git@ssh.github.com:443/acme/fleet",
            "git@github.com:acme/fleet.git",
            "github.com:/acme/fleet",
        ] {
            assert_eq!(identity(url), "github.com/acme/fleet", "{url}");
        }
        assert_eq!(
            identity("https://acme@dev.azure.com/acme/My%20Team/_git/fleet"),
            identity("git@ssh.dev.azure.com:v3/acme/My%20Team/fleet")
        );
        assert_eq!(identity("file:///srv/fleet.git"), identity("/srv/fleet/.git"));
        assert_eq!(identity("ssh://git@[::1]:22/a"), identity("git@[::1]:a"));
        assert_ne!(identity("https://github.com/acme/fleet2"), "github.com/acme/fleet");
        assert_ne!(identity("github.com/acme/fleet"), "github.com/acme/fleet");
    }

    #[test]
    fn what_could_run_a_program_is_refused() {
        for url in [
            "ext::true",
            "fd::3",
            "hg::https://example.test/a",
            "--upload-pack=true",
            "ssh://-oBatchMode=yes/a",
            "ssh://%2DoBatchMode=yes@example.test/a",
            "example.test:-a",
            "https://example.test/a\nb",
            "https://one.test#@two.test/a",
            "https:///a",
            "",
        ] {
            assert!(RemoteUrl::parse(url).is_err(), "{url}");
        }
    }

    #[test]
    fn credentials_are_never_shown() {
        let url = RemoteUrl::parse("https://me:s%40cret@example.test:8443/a@b").unwrap();
        assert_eq!(format!("{url:?}"), "https://example.test:8443/a@b");
        assert_eq!(url.without_password(), "https://example.test:8443/a@b");
        assert_eq!(url.login().unwrap().1.expose_secret(), "s@cret");
        let shown = |url: &str| match RemoteUrl::parse(url) {
            Ok(url) => url.to_string(),
            Err(error) => error.to_string(),
        };
        assert_eq!(shown("https://token@example.test/a"), "https://example.test/a");
        assert_eq!(shown("ssh://git:secret@example.test/a"), "ssh://git@example.test/a");
        assert!(
            shown("https://me:sec/ret@example.test/a").starts_with("\"https://example.test/a\"")
        );
    }
}
