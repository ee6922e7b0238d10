//! The commands, one module for each job.

mod change;
mod check;
mod controller;
mod delivery;
mod explain;
mod images;
mod init;
mod render;
mod render_in;
mod scan;
mod serve;

use clap::{CommandFactory, Subcommand};

use crate::context::Context;
use crate::error::Result;
use crate::{Cli, Status, output};

#[derive(Subcommand)]
pub enum Command {
    /// Show what would change, and what each change reaches
    #[command(after_help = examples(&[
        "repin plan",
        "repin plan apps/shop --in staging",
        "repin plan --tags tags.json -o json",
    ]))]
    Plan(change::Plan),
    /// Make the changes that `plan` shows
    #[command(after_help = examples(&[
        "repin update",
        "repin update --push",
        "repin update --pr --with ../fleet",
    ]))]
    Update(change::Update),
    /// Report pins and overrides that are broken or do nothing, with no network
    #[command(after_help = examples(&[
        "repin check",
        "repin check --fix",
        "repin check -o sarif > repin.sarif",
    ]))]
    Check(check::Check),
    /// List what is deployed where
    #[command(after_help = examples(&[
        "repin images",
        "repin images --in clusters/production --outdated",
    ]))]
    Images(images::Images),
    /// Show each step that produced a value, and why its policy chose its tag
    #[command(after_help = examples(&[
        "repin explain ghcr.io/acme/api --in production",
        "repin explain apps/api/kustomization.yaml:7",
    ]))]
    Explain(explain::Explain),
    /// Print what `kustomize build` prints, or a deployment as Flux or Argo CD applies it
    #[command(after_help = examples(&[
        "repin render apps/overlays/production",
        "repin render --enable-helm platform/*/",
        "repin render --in flux-system/apps",
    ]))]
    Render(render::Render),
    /// Make a deployment, and nothing else, run an image
    #[command(after_help = examples(&[
        "repin set ghcr.io/acme/api:1.4.2 --in production",
        "repin set ghcr.io/acme/api:1.4.2 --in 'clusters/*:api' --pr",
    ]))]
    Set(change::Set),
    /// Take the images that another deployment or branch has
    #[command(after_help = examples(&[
        "repin promote --from staging --to production",
        "repin promote --from-ref release ghcr.io/acme/api --pr",
    ]))]
    Promote(change::Promote),
    /// Print the registries' answers as a snapshot for --tags
    #[command(after_help = examples(&["repin scan > tags.json"]))]
    Scan,
    /// Write a first repin.yaml from what the repository deploys
    Init(init::Init),
    /// Repeat `update --push` on a timer and on webhooks, and serve a page of what is deployed
    #[command(after_help = examples(&[
        "repin serve --dry-run",
        "repin serve https://git.example.com/acme/fleet.git --interval 1m --pr",
    ]))]
    Serve(Box<serve::Serve>),
    /// Stand in for Flux's image controllers and Argo CD Image Updater in a cluster
    #[command(after_help = examples(&[
        "repin controller --dry-run",
        "repin controller --no-cross-namespace-refs",
    ]))]
    Controller(Box<controller::Controller>),
    /// Print a script for shell completion
    #[command(after_help = examples(&["source <(repin completion bash)"]))]
    Completion { shell: clap_complete::Shell },
}

fn examples(lines: &[&str]) -> String {
    let title = if lines.len() == 1 { "Example" } else { "Examples" };
    format!("{title}:\n  {}", lines.join("\n  "))
}

impl Command {
    pub fn run(self, context: &'static Context) -> Result {
        match self {
            Self::Plan(plan) => plan.run(context),
            Self::Update(update) => update.run(context),
            Self::Check(check) => check.run(context),
            Self::Images(images) => images.run(context),
            Self::Explain(explain) => explain.run(context),
            Self::Render(render) => render.run(context),
            Self::Set(set) => set.run(context),
            Self::Promote(promote) => promote.run(context),
            Self::Scan => scan::run(context),
            Self::Init(init) => init.run(context),
            Self::Serve(serve) => serve.run(context),
            Self::Controller(controller) => controller.run(context),
            Self::Completion { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "repin", &mut script);
                output::print(|out| out.write_all(&script))?;
                Ok(Status::Done)
            }
        }
    }
}
