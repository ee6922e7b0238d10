//! A sealed sandbox for Git and for programs that run it: its own home, configuration and identity.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

/// Who makes the sandbox's commits.
pub const NAME: &str = "Test User";
pub const EMAIL: &str = "user@example.test";

/// A temporary folder in which nothing of the machine's or the user's set-up applies.
pub struct Sandbox {
    root: PathBuf,
    _folder: TempDir,
}

impl Default for Sandbox {
    fn default() -> Self {
        Self::new()
    }
}

impl Sandbox {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let root = folder.path().canonicalize().expect("the folder's real path");
        let sandbox = Self { root, _folder: folder };
        let config = format!(
            "[user]\nname = {NAME}\nemail = {EMAIL}\n[init]\ndefaultBranch = main\n\
             [gc]\nauto = 0\n[maintenance]\nauto = false\n"
        );
        write(&sandbox.home().join(".gitconfig"), config.as_bytes());
        sandbox
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.root.join(relative)
    }

    pub fn home(&self) -> PathBuf {
        self.path("home")
    }

    /// `program` with only `PATH` kept of the environment.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        sealed(program, &self.root, &self.root)
    }

    /// A new repository on branch `main`, with no commit.
    pub fn init(&self, name: &str) -> Repo<'_> {
        self.create(name, &["init", "--quiet"])
    }

    /// A new bare repository, to serve as a remote.
    pub fn bare(&self, name: &str) -> Repo<'_> {
        self.create(name, &["init", "--quiet", "--bare"])
    }

    pub fn clone_from(&self, url: &str, name: &str) -> Repo<'_> {
        self.create(name, &["clone", "--quiet", url])
    }

    /// Runs `git ARGUMENTS… FOLDER`, which must make a repository in the folder `name`.
    pub fn create(&self, name: &str, arguments: &[&str]) -> Repo<'_> {
        run(self.command("git").args(arguments).arg(name));
        Repo { sandbox: self, path: self.path(name) }
    }

    /// A new Ed25519 key. The public half stands beside it, in `NAME.pub`.
    pub fn ssh_key(&self, name: &str, passphrase: &str) -> PathBuf {
        run(self.command("ssh-keygen").args(["-q", "-t", "ed25519", "-N", passphrase, "-f", name]));
        self.path(name)
    }
}

/// A repository in a sandbox.
pub struct Repo<'a> {
    sandbox: &'a Sandbox,
    path: PathBuf,
}

impl Repo<'_> {
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn url(&self) -> String {
        format!("file://{}", self.path.display())
    }

    /// `program`, sealed, with this repository as its folder.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        sealed(program, &self.sandbox.root, &self.path)
    }

    /// Runs Git, which must succeed, and returns its output without the final line end.
    pub fn git(&self, arguments: &[&str]) -> String {
        run(self.command("git").args(arguments))
    }

    pub fn write(&self, file: &str, content: impl AsRef<[u8]>) -> &Self {
        write(&self.path.join(file), content.as_ref());
        self
    }

    /// Writes a program, such as a hook.
    #[cfg(unix)]
    pub fn script(&self, file: &str, body: &str) -> &Self {
        use std::os::unix::fs::PermissionsExt;
        self.write(file, format!("#!/bin/sh\n{body}\n"));
        fs::set_permissions(self.path.join(file), fs::Permissions::from_mode(0o755))
            .expect("a mode for the script");
        self
    }

    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path.join(file)).expect("a readable file")
    }

    /// Commits everything in the work tree, and returns the commit's id.
    pub fn commit(&self, message: &str) -> String {
        self.git(&["add", "--all"]);
        self.git(&["commit", "--quiet", "--allow-empty", "--message", message]);
        self.rev("HEAD")
    }

    pub fn rev(&self, revision: &str) -> String {
        self.git(&["rev-parse", "--verify", revision])
    }

    /// Adds `url` as `origin`, and pushes the current branch there as its upstream.
    pub fn publish(&self, url: &str) {
        self.git(&["remote", "add", "origin", url]);
        self.git(&["push", "--quiet", "--set-upstream", "origin", "HEAD"]);
    }
}

/// Runs a command that must succeed, and returns its output without the final line end.
pub fn run(command: &mut Command) -> String {
    let output = command.output().expect("the program is on PATH");
    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?} failed:\n{stdout}{stderr}");
    stdout.trim_suffix('\n').to_owned()
}

fn sealed(program: impl AsRef<OsStr>, root: &Path, folder: &Path) -> Command {
    let mut command = Command::new(program);
    command
        .current_dir(folder)
        .env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
        .env("HOME", root.join("home"))
        .env("GIT_CEILING_DIRECTORIES", root)
        .env("GIT_CONFIG_NOSYSTEM", "1")
        .env("GIT_TERMINAL_PROMPT", "0")
        .env("LC_ALL", "C")
        .env("TZ", "UTC");
    command
}

fn write(path: &Path, content: &[u8]) {
    fs::create_dir_all(path.parent().expect("a file has a folder")).expect("a writable folder");
    fs::write(path, content).expect("a writable file");
}
