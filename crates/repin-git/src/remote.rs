//! Remotes, and reading from them: fetching branches and asking for references.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use repin_source::RemoteUrl;
use secrecy::{ExposeSecret, SecretString};

use crate::command::{Call, Output};
use crate::config::Config;
use crate::credentials::{Credentials, Login, PrivateFiles};
use crate::error::Result;
use crate::names::{Oid, check_name};
use crate::repository::Repository;

const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(600);

/// Branches or references by name, with the commits that they point to.
pub type Tips = BTreeMap<String, Oid>;

/// A remote of a checkout, or the origin of a bare clone.
#[derive(Clone, Debug)]
pub struct Remote {
    name: String,
    /// The URL that Git fetches from. `None` where a remote helper of the user's serves it.
    url: Option<RemoteUrl>,
    /// Its other spellings: before `insteadOf`, and for pushing.
    aliases: Vec<RemoteUrl>,
    /// The URL as configured, where it holds a password.
    with_password: Option<SecretString>,
    credentials: Credentials,
    limit: Duration,
}

/// Which branches to fetch.
#[derive(Clone, Copy, Debug)]
pub enum Branches<'a> {
    Named(&'a str),
    /// Every branch whose name starts so, such as `repin/`.
    StartingWith(&'a str),
}

impl Remote {
    pub(crate) fn configured(name: &str, config: &Config) -> Self {
        let urls = |key| config.subjects("remote", key).filter(|(remote, _)| *remote == name);
        let first = urls("url").next().map_or("", |(_, url)| url);
        let url = RemoteUrl::parse(&config.rewrite(first)).ok();
        let aliases = urls("url").chain(urls("pushurl")).flat_map(|(_, url)| RemoteUrl::parse(url));
        let has_password = url.as_ref().is_some_and(|url| url.login().is_some())
            && config.rewrite(first) == first
            && urls("pushurl").next().is_none();
        Self {
            name: name.into(),
            url,
            aliases: aliases.collect(),
            with_password: has_password.then(|| first.into()),
            credentials: Credentials::default(),
            limit: DEFAULT_TIME_LIMIT,
        }
    }

    pub(crate) fn origin(url: &RemoteUrl, credentials: Credentials) -> Self {
        Self {
            name: "origin".into(),
            url: Some(url.clone()),
            aliases: Vec::new(),
            with_password: None,
            credentials,
            limit: DEFAULT_TIME_LIMIT,
        }
    }

    /// Gives each fetch and push this long, in place of ten minutes.
    pub fn with_time_limit(self, limit: Duration) -> Self {
        Self { limit, ..self }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn url(&self) -> Option<&RemoteUrl> {
        self.url.as_ref()
    }

    /// Every URL that names this remote, the one that it is fetched from first.
    pub fn urls(&self) -> impl Iterator<Item = &RemoteUrl> {
        self.url.iter().chain(&self.aliases)
    }

    /// The reference that remembers a branch of this remote.
    pub(crate) fn tracking(&self, branch: &str) -> String {
        format!("refs/remotes/{}/{branch}", self.name)
    }
}

/// Its URL, without credentials.
impl fmt::Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.url {
            Some(url) => url.fmt(f),
            None => f.pad(&self.name),
        }
    }
}

impl Branches<'_> {
    fn includes(self, branch: &str) -> bool {
        match self {
            Self::Named(name) => branch == name,
            Self::StartingWith(start) => branch.starts_with(start),
        }
    }

    /// Git fails on a missing branch that it is asked for by name, but not on a pattern that matches
    /// nothing. With the star before its last letter, a name matches little else.
    fn pattern(self) -> Result<String> {
        match self {
            Self::Named(name) => {
                let last = check_name(name)?.floor_char_boundary(name.len() - 1);
                Ok(format!("{}*{}", &name[..last], &name[last..]))
            }
            Self::StartingWith(start) => {
                check_name(&format!("{start}x"))?;
                Ok(format!("{start}*"))
            }
        }
    }
}

impl Repository {
    /// Fetches branches in one round, and returns the tips of those that exist. Of a checkout's
    /// references only the remote-tracking ones change.
    pub fn fetch(&self, remote: &Remote, branches: &[Branches]) -> Result<Tips> {
        let mut refspecs = Vec::new();
        for wanted in branches {
            let pattern = wanted.pattern()?;
            refspecs.push(format!("+refs/heads/{pattern}:{}", remote.tracking(&pattern)));
        }
        if refspecs.is_empty() {
            return Ok(Tips::new());
        }
        self.maintained(|| {
            self.fetch_refspecs(remote, &["--prune"], &refspecs)?;
            let tracking = remote.tracking("");
            let mut call = self.git.command("for-each-ref");
            let listing = call.args(["--format=%(objectname)%09%(refname)", &tracking]).text()?;
            let mut tips = parse_tips(&listing, &tracking);
            tips.retain(|branch, _| branches.iter().any(|wanted| wanted.includes(branch)));
            Ok(tips)
        })
    }

    pub(crate) fn fetch_refspecs(
        &self,
        remote: &Remote,
        options: &[&str],
        refspecs: &[String],
    ) -> Result<()> {
        let fetch = || {
            let mut call = self.git.command("fetch");
            call.args([
                "--quiet",
                "--no-tags",
                "--no-prune-tags",
                "--no-write-fetch-head",
                "--refmap=",
            ]);
            call.args(["--no-recurse-submodules", "--no-show-forced-updates"]).args(options);
            call.config("advice.fetchShowForcedUpdates", "false");
            if self.is_bare() {
                // Housekeeping must end while the clone is still locked.
                call.config("gc.autoDetach", "false").config("maintenance.autoDetach", "false");
            } else {
                call.arg("--no-auto-gc");
            }
            self.reach(remote, call.args(["--", remote.name()]).args(refspecs))
        };
        let mut output = fetch()?;
        // Another Git, such as an editor's, may be moving the same remote-tracking reference.
        for _ in 0..5 {
            if output.status.success() || !output.message.contains(&remote.tracking("")) {
                break;
            }
            output = fetch()?;
        }
        output.success().map(drop)
    }

    /// Asks the remote which branch is its default. `None` when it is empty.
    pub fn default_branch(&self, remote: &Remote) -> Result<Option<String>> {
        let listing = self.list_remote(remote, &["--symref"], &["HEAD"])?;
        let branch =
            |line: &str| line.strip_circumfix("ref: refs/heads/", "\tHEAD").map(str::to_owned);
        Ok(listing.lines().find_map(branch))
    }

    /// Asks the remote for the names of its tags.
    pub fn tags(&self, remote: &Remote) -> Result<Vec<String>> {
        let listing = self.list_remote(remote, &["--tags", "--refs"], &[])?;
        Ok(parse_tips(&listing, "refs/tags/").into_keys().collect())
    }

    pub(crate) fn list_remote(
        &self,
        remote: &Remote,
        options: &[&str],
        patterns: &[&str],
    ) -> Result<String> {
        self.create_if_missing()?;
        let mut call = self.git.command("ls-remote");
        call.args(options).args(["--", remote.name()]).args(patterns);
        Ok(String::from_utf8_lossy_owned(self.reach(remote, &mut call)?.success()?))
    }

    /// Runs a command that talks to the remote.
    pub(crate) fn reach(&self, remote: &Remote, call: &mut Call) -> Result<Output> {
        let _files = self.connect(remote, call)?;
        call.limit(remote.limit).output()
    }

    fn connect(&self, remote: &Remote, call: &mut Call) -> Result<PrivateFiles> {
        if !self.git.may_prompt() {
            call.unattended();
        }
        let Some(url) = &remote.url else { return Ok(PrivateFiles::default()) };
        if self.is_bare() {
            let local = if self.is_isolated() { "" } else { ":file" };
            call.env("GIT_ALLOW_PROTOCOL", format!("https:http:ssh:git{local}"));
            call.config("remote.origin.url", url.without_password());
            call.config("remote.origin.fetch", "+refs/heads/*:refs/remotes/origin/*");
        } else if let Some(configured) = &remote.with_password {
            // Git would pass the password to its transport as an argument.
            let key = format!("url.{}.insteadOf", url.without_password());
            call.config(&key, configured.expose_secret());
        } else {
            return Ok(PrivateFiles::default());
        }
        remote.credentials.apply(url, call)
    }

    /// The login for the remote's host that its credentials or URL hold, or else that Git's credential
    /// helper has stored. Nobody is asked.
    pub fn login(&self, remote: &Remote) -> Result<Option<Login>> {
        let Some(url) = &remote.url else { return Ok(None) };
        if let Some(login) = remote.credentials.login_for(url) {
            return Ok(Some(login));
        }
        let address = match url.web_origin() {
            Some(_) => url.without_password().to_owned(),
            None if url.host().is_empty() => return Ok(None),
            None => format!("https://{}/{}", url.host(), url.path()),
        };
        let mut call = self.git.command("credential");
        call.arg("fill").unattended().env("GIT_ASKPASS", "").limit(Duration::from_secs(30));
        let output = call.input(format!("url={address}\n\n")).output()?;
        let answer = String::from_utf8_lossy(&output.stdout);
        let field = |name| answer.lines().find_map(|line| line.strip_prefix(name));
        let login = field("username=").zip(field("password="));
        Ok(login.map(|(user, password)| Login::Password {
            user: user.into(),
            password: password.into(),
        }))
    }
}

/// Reads lines of `ID<tab>NAME`, and keeps the names that follow `prefix`.
pub(crate) fn parse_tips(listing: &str, prefix: &str) -> Tips {
    let tip = |line: &str| {
        let (id, name) = line.split_once('\t')?;
        Some((name.strip_prefix(prefix)?.to_owned(), Oid::parse(id)?))
    };
    listing.lines().filter_map(tip).collect()
}
