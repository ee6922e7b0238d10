//! The `certs.d` folders in which Docker and Podman keep a registry's CA and client certificate.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::Environment;
use crate::http::Transport;

/// The certificates that the folders hold for `host`.
pub(crate) fn certs_d(host: &str, environment: &Environment) -> Result<Transport, String> {
    let parents = [
        environment.path("DOCKER_CONFIG").or_else(|| environment.home(".docker")),
        environment.home(".config/docker"),
        environment.home(".config/containers"),
        Some(PathBuf::from("/etc/docker")),
        Some(PathBuf::from("/etc/containers")),
    ];
    let folders = parents.into_iter().flatten().map(|parent| parent.join("certs.d").join(host));
    let files = folders.flat_map(|folder| {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let mut files: Vec<_> = entries.map(|entry| entry.path()).collect();
        files.sort();
        files
    });
    let mut found = Transport::default();
    for file in files {
        match file.extension().and_then(|extension| extension.to_str()) {
            Some("crt") => {
                if let Some(ca) = read(&file)? {
                    found.ca.get_or_insert_default().push_str(&ca);
                }
            }
            Some("cert") if found.identity.is_none() => {
                let pair = read(&file)?.zip(read(&file.with_extension("key"))?);
                found.identity = pair.map(|(chain, key)| (chain + &key).into());
            }
            _ => {}
        }
    }
    Ok(found)
}

/// A PEM text that can be joined to others; `None` for a file that is only the daemon's to read.
fn read(file: &Path) -> Result<Option<String>, String> {
    match fs::read_to_string(file) {
        Ok(pem) => Ok(Some(format!("\n{}\n", pem.trim_start_matches('\u{feff}')))),
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(None),
        Err(error) => Err(format!("{} cannot be read: {error}", file.display())),
    }
}
