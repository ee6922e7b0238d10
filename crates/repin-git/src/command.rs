//! Runs `git` and the signing programs: their environment, input, output and time limit.

use std::env;
use std::ffi::{OsStr, OsString};
use std::io::{self, IsTerminal, Read, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use repin_source::redact_urls;
use secrecy::{ExposeSecret, SecretString};

use crate::error::{GitError, Result};

/// A remote can print without end.
const MAX_MESSAGE_BYTES: u64 = 8 << 10;

/// Git sets these for a hook. They would turn every command to the hook's repository.
const LOCATING: [&str; 7] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_PREFIX",
];

/// All that an isolated command inherits: where programs are, and the way to the network.
const KEPT_IN_ISOLATION: [&str; 14] = [
    "PATH",
    "TMPDIR",
    "GIT_EXEC_PATH",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "GIT_SSL_CAINFO",
    "http_proxy",
    "https_proxy",
    "all_proxy",
    "no_proxy",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
];

/// Where, and as whom, Git runs.
#[derive(Clone)]
pub(crate) struct Git {
    pub folder: PathBuf,
    pub place: Place,
    pub settings: Arc<[(String, SecretString)]>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Place {
    /// The user's own work tree.
    Checkout,
    /// A bare clone of repin's, used with the machine's Git configuration.
    Clone,
    /// A bare clone of repin's, used with nothing of the machine's.
    Isolated,
}

impl Git {
    pub fn command(&self, subcommand: &str) -> Call {
        let mut call = self.command_with_hooks(subcommand);
        call.config("core.hooksPath", "/dev/null");
        call
    }

    pub fn command_with_hooks(&self, subcommand: &str) -> Call {
        let mut call = Call::new("git", format!("git {subcommand}"));
        // With `-C`, a folder that is gone is not mistaken for a missing program.
        call.arg("-C").arg(&self.folder).arg(subcommand);
        for name in LOCATING {
            call.command.env_remove(name);
        }
        if self.place == Place::Isolated {
            let kept = KEPT_IN_ISOLATION.iter().filter_map(|name| Some((name, env::var_os(name)?)));
            call.command.env_clear().envs(kept);
            call.env("HOME", "/nonexistent").env("GIT_CONFIG_NOSYSTEM", "1");
        } else {
            let inherited = env::var("GIT_CONFIG_COUNT").ok().and_then(|count| count.parse().ok());
            call.settings = inherited.unwrap_or(0);
        }
        for (key, value) in self.settings.iter() {
            call.config(key, value.expose_secret());
        }
        if self.place != Place::Checkout {
            call.env("GIT_DIR", ".");
        }
        // A replacement would make repin plan from other content than it pushes.
        call.env("GIT_NO_REPLACE_OBJECTS", "1");
        call
    }

    /// Whether a person is there to answer Git's questions.
    pub fn may_prompt(&self) -> bool {
        self.place == Place::Checkout && io::stdin().is_terminal() && io::stderr().is_terminal()
    }
}

/// One run of a program, being put together.
pub(crate) struct Call {
    command: Command,
    /// Its name in messages.
    name: String,
    /// How many Git settings the environment holds.
    settings: usize,
    input: Vec<u8>,
    limit: Option<Duration>,
}

pub(crate) struct Output {
    name: String,
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    /// The error stream, fit to be shown.
    pub message: String,
}

impl Call {
    pub fn new(program: &str, name: String) -> Self {
        Self { command: Command::new(program), name, settings: 0, input: Vec::new(), limit: None }
    }

    pub fn arg(&mut self, argument: impl AsRef<OsStr>) -> &mut Self {
        self.command.arg(argument);
        self
    }

    pub fn args(&mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> &mut Self {
        self.command.args(arguments);
        self
    }

    pub fn env(&mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> &mut Self {
        self.command.env(name, value);
        self
    }

    /// A Git setting. It goes through the environment, which other users cannot read.
    pub fn config(&mut self, key: &str, value: impl Into<OsString>) -> &mut Self {
        let index = self.settings;
        self.settings += 1;
        self.env(format!("GIT_CONFIG_KEY_{index}"), key)
            .env(format!("GIT_CONFIG_VALUE_{index}"), value.into())
            .env("GIT_CONFIG_COUNT", (index + 1).to_string())
    }

    pub fn input(&mut self, input: impl Into<Vec<u8>>) -> &mut Self {
        self.input = input.into();
        self
    }

    pub fn limit(&mut self, limit: Duration) -> &mut Self {
        self.limit = Some(limit);
        self
    }

    /// Makes Git and SSH fail where they would ask, and lets a time-out end their helpers too.
    pub fn unattended(&mut self) -> &mut Self {
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut self.command, 0);
        if env::var_os("SSH_ASKPASS").is_none() {
            self.env("SSH_ASKPASS", "false").config("core.askPass", "");
        }
        self.env("SSH_ASKPASS_REQUIRE", "force")
            .env("GIT_TERMINAL_PROMPT", "0")
            .env("GCM_INTERACTIVE", "never")
    }

    /// Starts the program with a pipe on each stream.
    pub fn spawn(&mut self) -> Result<(Running, ChildStdout)> {
        let piped =
            self.command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = piped.spawn().map_err(|source| GitError::Start {
            program: self.command.get_program().to_string_lossy().into_owned(),
            source,
        })?;
        let (Some(stdout), Some(mut stderr)) = (child.stdout.take(), child.stderr.take()) else {
            return Err(GitError::Unexpected("its output"));
        };
        let (sender, message) = mpsc::channel();
        thread::spawn(move || {
            let mut bytes = Vec::new();
            let _ = stderr.by_ref().take(MAX_MESSAGE_BYTES).read_to_end(&mut bytes);
            let _ = io::copy(&mut stderr, &mut io::sink());
            let _ = sender.send(bytes);
        });
        Ok((Running { child, name: self.name.clone(), message }, stdout))
    }

    /// Starts the program and feeds it its input, for a caller that reads the output as it comes.
    pub fn stream(&mut self) -> Result<(Running, ChildStdout)> {
        let (mut running, stdout) = self.spawn()?;
        let input = std::mem::take(&mut self.input);
        if let Some(mut stdin) = running.child.stdin.take().filter(|_| !input.is_empty()) {
            // A program that stops reading says why in its status.
            thread::spawn(move || stdin.write_all(&input));
        }
        Ok((running, stdout))
    }

    /// Runs to the end, whatever the status.
    pub fn output(&mut self) -> Result<Output> {
        let (mut running, mut stdout) = self.stream()?;
        let mut read = move || {
            let mut bytes = Vec::new();
            stdout.read_to_end(&mut bytes).map(|_| bytes)
        };
        let stdout = match self.limit {
            None => read(),
            Some(limit) => {
                let (sender, receiver) = mpsc::channel();
                thread::spawn(move || sender.send(read()));
                receiver.recv_timeout(limit).map_err(|_| {
                    running.terminate();
                    GitError::TimedOut { command: self.name.clone(), limit }
                })?
            }
        };
        let stdout = stdout.map_err(GitError::io(format!("read from {}", self.name)))?;
        Ok(Output { stdout, ..running.finish()? })
    }

    /// The output of a run that must succeed.
    pub fn bytes(&mut self) -> Result<Vec<u8>> {
        self.output()?.success()
    }

    pub fn text(&mut self) -> Result<String> {
        Ok(String::from_utf8_lossy_owned(self.bytes()?))
    }

    /// For the commands that say "no" with status 1.
    pub fn answer(&mut self) -> Result<Option<String>> {
        let output = self.output()?;
        if output.status.code() == Some(1) {
            return Ok(None);
        }
        Ok(Some(String::from_utf8_lossy(&output.success()?).trim_end().to_owned()))
    }
}

impl Output {
    pub fn success(self) -> Result<Vec<u8>> {
        if self.status.success() { Ok(self.stdout) } else { Err(self.into_error()) }
    }

    pub fn into_error(self) -> GitError {
        let message = if self.message.is_empty() { self.status.to_string() } else { self.message };
        GitError::Failed { command: self.name, message }
    }
}

/// A program that is killed when this is dropped.
pub(crate) struct Running {
    pub child: Child,
    name: String,
    message: mpsc::Receiver<Vec<u8>>,
}

impl Running {
    /// Waits for the end of a program whose output has been read.
    pub fn finish(&mut self) -> Result<Output> {
        let status = self.child.wait().map_err(GitError::io(format!("wait for {}", self.name)))?;
        // A daemon that it started, such as an SSH master, may hold the error stream open.
        let patience = if status.success() { Duration::ZERO } else { Duration::from_secs(2) };
        let message = self.message.recv_timeout(patience).unwrap_or_default();
        let message = presentable(&String::from_utf8_lossy(&message));
        Ok(Output { name: self.name.clone(), status, stdout: Vec::new(), message })
    }

    /// Asks the program and its helpers to end, so that Git removes its lock files.
    fn terminate(&mut self) {
        #[cfg(unix)]
        {
            use rustix::process::{Pid, Signal, kill_process, kill_process_group};
            let pid = Pid::from_child(&self.child);
            let _ =
                kill_process_group(pid, Signal::TERM).or_else(|_| kill_process(pid, Signal::TERM));
        }
        let _ = self.message.recv_timeout(Duration::from_secs(1));
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Git's or a server's words, without credentials, control characters and advice meant for a
/// person who typed the command.
pub(crate) fn presentable(message: &str) -> String {
    let lines = message
        .split(['\n', '\r'])
        .map(|line| line.trim().trim_start_matches("fatal: ").trim_start_matches("error: "))
        .filter(|line| !line.is_empty() && *line != "remote:" && !line.starts_with("hint:"))
        .map(|line| redact_urls(line).replace(char::is_control, " "));
    lines.collect::<Vec<_>>().join("\n")
}

/// The records of output that was asked for with `-z`.
pub(crate) fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0).filter(|record| !record.is_empty())
}
