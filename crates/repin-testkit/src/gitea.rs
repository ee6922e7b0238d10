//! A real Gitea on loopback: Git over HTTP and SSH, pull requests, and a container registry.

use std::fs;
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::git::run;

/// The administrator, who owns what the helpers create.
pub const USER: &str = "ci";
pub const PASSWORD: &str = "gitea-password-1";

/// Gitea refuses to run as root.
const NOBODY: u32 = 65534;

/// Stops the server when its input closes, which happens however the test program ends.
const SUPERVISOR: &str =
    r#"./gitea web >log 2>&1 & read _; kill -9 $!; wait; rm -rf "$GITEA_WORK_DIR""#;

pub struct Gitea {
    supervisor: Child,
    folder: TempDir,
    http_port: u16,
    ssh_port: u16,
    token: String,
}

impl Gitea {
    /// One server for the whole test program. Tests keep apart by naming their own repositories.
    pub fn shared() -> &'static Self {
        static SHARED: OnceLock<Gitea> = OnceLock::new();
        SHARED.get_or_init(Self::start)
    }

    pub fn start() -> Self {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let ports = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").expect("a free port"));
        let [http_port, ssh_port] =
            ports.each_ref().map(|port| port.local_addr().expect("a bound port").port());
        configure(folder.path(), http_port, ssh_port);
        let gitea =
            |arguments: &str| run(command("./gitea", folder.path()).args(arguments.split(' ')));
        gitea("migrate");
        let created = gitea(&format!(
            "admin user create --username {USER} --password {PASSWORD} --email ci@example.test \
             --admin --must-change-password=false --access-token --access-token-scopes all"
        ));
        let token = created
            .split_whitespace()
            .find(|word| word.len() == 40 && word.bytes().all(|byte| byte.is_ascii_hexdigit()))
            .expect("Gitea prints the new token")
            .to_owned();
        drop(ports);
        let supervisor = supervise(folder.path());
        let gitea = Self { supervisor, folder, http_port, ssh_port, token };
        gitea.wait_until_ready();
        gitea
    }

    /// Kills the server and starts it again, with its data and on its ports.
    pub fn restart(&mut self) {
        self.restart_after(|| ());
    }

    /// The same, and it stays down while `outage` runs.
    pub fn restart_after(&mut self, outage: impl FnOnce()) {
        // The supervisor would delete the data, so it is moved out of reach meanwhile.
        let aside = self.folder.path().with_extension("aside");
        fs::rename(self.folder.path(), &aside).expect("the data moves");
        self.stop();
        fs::rename(&aside, self.folder.path()).expect("the data moves back");
        outage();
        self.supervisor = supervise(self.folder.path());
        self.wait_until_ready();
    }

    fn stop(&mut self) {
        drop(self.supervisor.stdin.take());
        let _ = self.supervisor.wait();
    }

    fn wait_until_ready(&self) {
        self.wait_until("Gitea to start", || {
            self.request("GET", "/api/healthz", &Value::Null).is_ok_and(|(status, _)| status == 200)
                && TcpStream::connect(("127.0.0.1", self.ssh_port)).is_ok()
        });
    }

    /// `127.0.0.1:PORT`, which is also the registry's name.
    pub fn host(&self) -> String {
        format!("127.0.0.1:{}", self.http_port)
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.host())
    }

    /// [`USER`]'s token, with every scope. It also serves as a password.
    pub fn token(&self) -> &str {
        &self.token
    }

    /// Creates the empty, private repository `ci/NAME`.
    pub fn create_repository(&self, name: &str) {
        let repository = json!({"name": name, "private": true, "default_branch": "main"});
        self.api("POST", "user/repos", &repository);
    }

    /// Creates an owner whose images only a member can list.
    pub fn create_private_owner(&self, name: &str) {
        self.api("POST", "orgs", &json!({"username": name, "visibility": "private"}));
    }

    pub fn http_url(&self, repository: &str) -> String {
        format!("{}/{USER}/{repository}.git", self.url())
    }

    pub fn http_url_with_token(&self, repository: &str) -> String {
        format!("http://{USER}:{}@{}/{USER}/{repository}.git", self.token, self.host())
    }

    pub fn ssh_url(&self, repository: &str) -> String {
        format!("ssh://git@127.0.0.1:{}/{USER}/{repository}.git", self.ssh_port)
    }

    /// Lets the private key in this file act as [`USER`]. The public half must stand beside it.
    pub fn authorize(&self, key: &Path) {
        let public = fs::read_to_string(key.with_extension("pub")).expect("a public key");
        let title = key.display().to_string();
        self.api("POST", "user/keys", &json!({"title": title, "key": public.trim()}));
    }

    /// The server's line for a `known_hosts` file.
    pub fn known_hosts(&self) -> String {
        let key = fs::read_to_string(self.folder.path().join("host-key.pub")).expect("a host key");
        format!("[127.0.0.1]:{} {key}", self.ssh_port)
    }

    /// Calls `/api/v1/PATH` as [`USER`], and insists on success. `Value::Null` sends no body.
    pub fn api(&self, method: &str, path: &str, body: &Value) -> Value {
        let (status, reply) = self.try_api(method, path, body);
        assert!(status < 300, "{method} {path} gave {status}: {reply}");
        reply
    }

    pub fn try_api(&self, method: &str, path: &str, body: &Value) -> (u16, Value) {
        self.request(method, &format!("/api/v1/{path}"), body).expect("Gitea answers")
    }

    /// Polls until `done`, since Gitea handles pushes and merge checks in the background.
    pub fn wait_until(&self, what: &str, mut done: impl FnMut() -> bool) {
        let deadline = Instant::now() + Duration::from_secs(120);
        while !done() {
            let log = || fs::read_to_string(self.folder.path().join("log")).unwrap_or_default();
            assert!(Instant::now() < deadline, "gave up waiting for {what}:\n{}", log());
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    fn request(&self, method: &str, path: &str, body: &Value) -> io::Result<(u16, Value)> {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        // HTTP/1.0 gets a reply that is not chunked and ends with the connection.
        let request = format!(
            "{method} {path} HTTP/1.0\r\nHost: {}\r\nAuthorization: token {}\r\n\
             Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}",
            self.host(),
            self.token,
            body.len()
        );
        let mut stream = TcpStream::connect(("127.0.0.1", self.http_port))?;
        stream.write_all(request.as_bytes())?;
        let mut reply = String::new();
        stream.read_to_string(&mut reply)?;
        let (head, body) = reply.split_once("\r\n\r\n").ok_or(io::ErrorKind::InvalidData)?;
        let status = head.split(' ').nth(1).and_then(|status| status.parse().ok());
        let body = serde_json::from_str(body).unwrap_or_else(|_| body.into());
        Ok((status.ok_or(io::ErrorKind::InvalidData)?, body))
    }
}

impl Drop for Gitea {
    fn drop(&mut self) {
        self.stop();
    }
}

fn configure(folder: &Path, http_port: u16, ssh_port: u16) {
    // The server's user may not be able to reach the installed program, as in root's home.
    let copy = r#"from=$(command -v gitea) && { ln -L "$from" . || cp "$from" .; }"#;
    run(command("sh", folder).args(["-c", copy]));
    if fs::metadata(folder).expect("the folder exists").uid() == 0 {
        chown(folder, Some(NOBODY), Some(NOBODY)).expect("root gives the folder away");
    }
    let user = run(command("id", folder).arg("-un"));
    // Gitea's own RSA key would take seconds to make.
    run(command("ssh-keygen", folder).args(["-q", "-t", "ed25519", "-N", "", "-f", "host-key"]));
    let settings = format!(
        "RUN_USER={user}\n\
         [server]\nHTTP_ADDR=127.0.0.1\nHTTP_PORT={http_port}\nDOMAIN=127.0.0.1\n\
         ROOT_URL=http://127.0.0.1:{http_port}/\nOFFLINE_MODE=true\n\
         START_SSH_SERVER=true\nSSH_LISTEN_HOST=127.0.0.1\nSSH_PORT={ssh_port}\n\
         BUILTIN_SSH_SERVER_USER=git\nSSH_SERVER_HOST_KEYS={folder}/host-key\n\
         [database]\nDB_TYPE=sqlite3\nSQLITE_JOURNAL_MODE=WAL\nSQLITE_TIMEOUT=20000\n\
         [security]\nINSTALL_LOCK=true\n\
         [oauth2]\nENABLED=false\nJWT_SIGNING_ALGORITHM=HS256\n\
         [webhook]\nALLOWED_HOST_LIST=loopback\n\
         [actions]\nENABLED=false\n[log]\nLEVEL=Warn\n[cron.update_checker]\nENABLED=false\n",
        folder = folder.display()
    );
    // Written by the server's user, since Gitea adds its secrets to the file.
    let script = r#"mkdir -p custom/conf && printf %s "$1" >custom/conf/app.ini"#;
    run(command("sh", folder).args(["-c", script, "sh", &settings]));
}

fn supervise(folder: &Path) -> Child {
    let mut supervisor = command("sh", folder);
    supervisor.args(["-c", SUPERVISOR]).stdin(Stdio::piped());
    supervisor.stdout(Stdio::null()).stderr(Stdio::null()).spawn().expect("a shell")
}

/// `program`, run by the folder's owner.
fn command(program: &str, folder: &Path) -> Command {
    let mut command = Command::new(program);
    command
        .current_dir(folder)
        .env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
        .env("HOME", folder)
        .env("GITEA_WORK_DIR", folder);
    if fs::metadata(folder).is_ok_and(|folder| folder.uid() == NOBODY) {
        command.uid(NOBODY).gid(NOBODY).env("USER", "nobody");
    }
    command
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_restart_keeps_the_data_and_the_end_removes_it() {
        let mut gitea = Gitea::start();
        gitea.create_repository("kept");
        gitea.restart();
        assert_eq!(gitea.api("GET", "repos/ci/kept", &Value::Null)["private"], true);
        let (folder, host) = (gitea.folder.path().to_owned(), gitea.host());
        drop(gitea);
        assert!(!folder.exists());
        assert!(TcpStream::connect(host).is_err());
    }
}
