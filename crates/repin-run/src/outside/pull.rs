//! Charts from chart repositories and OCI registries, by `helm pull`.

use std::process::Command;
use std::{fs, io};

use repin_gosyntax::Version;
use repin_kustomize::{HelmJob, OutsideError};
use repin_net::http::is_loopback;
use repin_source::{Folder, Memory, Tree, TreeName, TreePath};
use url::Url;

use super::cache::Key;
use super::helm::{Helm, private_folder};
use super::process::run;
use super::unavailable;

/// How any program here reaches the network, whoever it works for.
const NETWORK_SETTINGS: [&str; 8] = [
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "no_proxy",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
];

type Files = Vec<(String, Vec<u8>)>;

/// A chart with `Chart.yaml` at the tree's root. One of an exact version is fetched only once.
pub fn chart(
    helm: &Helm,
    ambient: bool,
    repository: &str,
    name: &str,
    version: Option<&str>,
) -> Result<Tree, OutsideError> {
    let url =
        Url::parse(repository).ok().filter(|url| matches!(url.scheme(), "http" | "https" | "oci"));
    let url = url.ok_or_else(|| unavailable(format!("{repository} is no HTTP or OCI address")))?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(unavailable(
            "its address holds credentials, which would show in Helm's arguments",
        ));
    }
    let version = version.filter(|version| !version.is_empty());
    let is_exact = version.is_some_and(|version| {
        version.matches('.').count() >= 2 && Version::parse(version).is_some()
    });
    let key = Key::default()
        .add("pull")
        .add(repository)
        .add(name)
        .add(version.unwrap_or_default())
        .finish();
    let files = match helm.cache.get(&key).as_deref().and_then(unpack) {
        Some(files) => files,
        None => pull(helm, ambient, &url, name, version).inspect(|files| {
            if is_exact {
                helm.cache.put(&key, &pack(files));
            }
        })?,
    };
    let shown =
        format!("{}/{name}@{}", repository.trim_end_matches('/'), version.unwrap_or("latest"));
    Ok(Tree::new(TreeName::other(&shown), files.into_iter().collect::<Memory>()))
}

fn pull(
    helm: &Helm,
    ambient: bool,
    url: &Url,
    name: &str,
    version: Option<&str>,
) -> Result<Files, OutsideError> {
    let broken = |error: io::Error| unavailable(format!("it cannot be unpacked: {error}"));
    let home = private_folder().map_err(broken)?;
    let mut command = if ambient { Command::new(&helm.program) } else { helm.sealed(home.path()) };
    command.envs(NETWORK_SETTINGS.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    command
        .current_dir(home.path())
        .env("HELM_NO_PLUGINS", "1")
        .env("HELM_PLUGINS", home.path().join("plugins"));
    command
        .args(["pull", "--untar", "--untardir=pulled"])
        .args(version.map(|version| format!("--version={version}")));
    if url.scheme() == "oci" {
        let as_http = Url::parse(&url.as_str().replacen("oci", "http", 1));
        command.args(as_http.is_ok_and(|url| is_loopback(&url)).then_some("--plain-http"));
        command.arg("--").arg(format!("{}/{name}", url.as_str().trim_end_matches('/')));
    } else {
        command.arg(format!("--repo={url}")).args(["--", name]);
    }
    run(&mut command, helm.limits)?
        .map_err(|message| unavailable(format!("Helm cannot pull it: {message}")))?;
    let mut folders = fs::read_dir(home.path().join("pulled"))
        .map_err(broken)?
        .flatten()
        .map(|entry| entry.path());
    let folder = folders
        .find(|folder| folder.join("Chart.yaml").is_file())
        .ok_or_else(|| unavailable("what Helm pulled is no chart"))?;
    let pulled =
        HelmJob::new(Tree::new(TreeName::other(name), Folder::new(folder)), TreePath::root());
    let files = pulled.files(|_| true).map_err(unavailable)?;
    Ok(files.into_iter().map(|(path, file)| (path, file.bytes().to_vec())).collect())
}

/// Each path and each content, after its length.
fn pack(files: &Files) -> Vec<u8> {
    let pieces = files.iter().flat_map(|(path, content)| [path.as_bytes(), content]);
    pieces
        .flat_map(|piece| {
            (piece.len() as u64).to_le_bytes().into_iter().chain(piece.iter().copied())
        })
        .collect()
}

fn unpack(mut packed: &[u8]) -> Option<Files> {
    let take = |packed: &mut &[u8]| {
        let (length, rest) = packed.split_first_chunk()?;
        let piece;
        (piece, *packed) = rest.split_at_checked(u64::from_le_bytes(*length).try_into().ok()?)?;
        Some(piece.to_vec())
    };
    let mut files = Vec::new();
    while !packed.is_empty() {
        files.push((String::from_utf8(take(&mut packed)?).ok()?, take(&mut packed)?));
    }
    Some(files)
}
