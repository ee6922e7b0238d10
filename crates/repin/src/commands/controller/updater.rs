//! The flags that only Argo CD Image Updater has, with its variables and defaults.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use repin_controller::{ArgoSettings, CommitSettings};

use super::positive;

#[derive(Args)]
pub struct Updater {
    /// How often to scan the images of Argo CD's Applications
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = positive)]
    #[arg(env = "IMAGE_UPDATER_INTERVAL")]
    interval: Duration,
    /// Image Updater's registries.conf
    #[arg(long, value_name = "FILE", default_value = "/app/config/registries.conf")]
    registries_conf_path: PathBuf,
    /// Where Argo CD runs [default: the controller's namespace if it has one, else argocd]
    #[arg(long, value_name = "NAME", env = "ARGOCD_NAMESPACE")]
    argocd_namespace: Option<String>,
    /// Serve the Applications of these namespaces, with commas between them; empty for the controller's
    #[arg(long, value_name = "NAMES", default_value = "*", env = "IMAGE_UPDATER_WATCH_NAMESPACES")]
    watch_namespaces: String,
    /// The author of the commits for Applications
    #[arg(
        long,
        value_name = "NAME",
        default_value = "argocd-image-updater",
        env = "GIT_COMMIT_USER"
    )]
    git_commit_user: String,
    /// That author's address
    #[arg(long, value_name = "ADDRESS", default_value = "noreply@argoproj.io")]
    #[arg(env = "GIT_COMMIT_EMAIL")]
    git_commit_email: String,
    /// A Go template for their message; without the file it is repin's own
    #[arg(long, value_name = "FILE", default_value = "/app/config/commit.template")]
    git_commit_message_path: PathBuf,
    /// Sign them with this private SSH or OpenPGP key
    #[arg(long, value_name = "FILE", env = "GIT_COMMIT_SIGNING_KEY")]
    git_commit_signing_key: Option<String>,
    /// Add Signed-off-by to them
    #[arg(long, default_value = "false", env = "GIT_COMMIT_SIGN_OFF")]
    git_commit_sign_off: bool,
    // The key itself tells its kind.
    #[arg(long, hide = true, value_parser = ["openpgp", "ssh"])]
    git_commit_signing_method: Option<String>,
    #[arg(long, hide = true, value_parser = ["git"])]
    git_commit_method: Option<String>,
    #[arg(long, hide = true, default_value = "true")]
    warmup_cache: bool,
}

impl Updater {
    pub fn settings(&self) -> ArgoSettings {
        let given = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
        let watched: Vec<String> =
            self.watch_namespaces.split(',').map(|name| name.trim().into()).collect();
        ArgoSettings {
            interval: self.interval,
            registries: self.registries_conf_path.clone(),
            namespace: given(&self.argocd_namespace),
            watched: Some(watched).filter(|names| names.iter().all(|name| name != "*")),
            commits: CommitSettings {
                user: self.git_commit_user.clone(),
                email: self.git_commit_email.clone(),
                message: self.git_commit_message_path.clone(),
                signing_key: given(&self.git_commit_signing_key).map(Into::into),
                sign_off: self.git_commit_sign_off,
            },
        }
    }
}
