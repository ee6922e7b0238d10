//! The options that take changes beyond the work tree: a commit, a push, pull requests.

use std::path::PathBuf;
use std::{env, fs};

use clap::{ArgGroup, Args};
use repin_git::PrivateKey;
use repin_net::forge::{ForgeKind, MergeMethod};
use repin_net::http::Url;
use repin_plan::{Deliver, Survey};
use repin_run::deliver::{Delivered, Per, PullOptions, Shipping};
use repin_run::{Pass, Planned, Workspace};

use crate::context::Context;
use crate::error::{Error, Result};
use crate::output;

#[derive(Args, Default)]
#[command(next_help_heading = "Delivery")]
#[command(group(ArgGroup::new("pushing").multiple(true).args(["push", "pr", "push_branch"])))]
#[command(group(ArgGroup::new("committing").multiple(true).args(["commit", "push", "pr", "push_branch"])))]
#[command(group(ArgGroup::new("commit_options").requires("committing").arg("sign_key")))]
#[command(group(ArgGroup::new("remote_options").multiple(true).requires("pushing")
    .args(["base", "push_option", "pr_per", "label", "reviewer", "auto_merge", "forge", "forge_url"])))]
pub struct Delivery {
    /// Plan from HEAD, and commit the changes and nothing else
    #[arg(long)]
    commit: bool,
    /// Plan from the remote's tip, commit and push, then fast-forward the checkout
    #[arg(long)]
    push: bool,
    /// Push to a branch of repin's own, and open or update a pull request
    #[arg(long)]
    pr: bool,
    /// The remote's branch to plan from [default: the current one, or the CI job's]
    #[arg(long, value_name = "BRANCH")]
    base: Option<String>,
    #[command(flatten)]
    shipping: ShippingArgs,
}

/// How to push, and what to ask of the forge.
#[derive(Args, Default)]
pub struct ShippingArgs {
    /// Push there, not to the current branch
    #[arg(long, value_name = "NAME")]
    push_branch: Option<String>,
    /// Send this Git push option
    #[arg(long, value_name = "OPTION")]
    push_option: Vec<String>,
    /// Sign with this private SSH or OpenPGP key; its passphrase is read from REPIN_SIGN_PASSPHRASE
    #[arg(long, value_name = "FILE")]
    sign_key: Option<PathBuf>,
    /// One pull request for: all, each deployment, or each image or group [default: all]
    #[arg(long, value_name = "all|deployment|image")]
    pr_per: Option<Per>,
    /// Give pull requests this label
    #[arg(long, value_name = "NAME")]
    label: Vec<String>,
    /// Ask this user, or OWNER/TEAM, for a review
    #[arg(long, value_name = "NAME")]
    reviewer: Vec<String>,
    /// Have the forge merge once the required checks and reviews pass: squash (the default), merge or rebase
    #[arg(long, value_name = "METHOD", num_args = 0..=1, require_equals = true, default_missing_value = "squash")]
    auto_merge: Option<MergeMethod>,
    /// The kind of forge, where the remote does not show it
    #[arg(long, value_name = "github|gitlab|gitea")]
    forge: Option<ForgeKind>,
    /// The forge's address, where it is not the remote's host
    #[arg(long, value_name = "URL")]
    forge_url: Option<Url>,
}

impl Delivery {
    fn pushes(&self) -> bool {
        self.push || self.pr || self.shipping.push_branch.is_some()
    }

    /// Names the branch to plan for. CI jobs often check out a commit with no branch.
    pub fn prepare(&self, workspace: &mut Workspace) {
        if self.pushes() {
            let of_job = || {
                let github = env::var("GITHUB_REF")
                    .ok()
                    .and_then(|name| Some(name.strip_prefix("refs/heads/")?.into()));
                github.or_else(|| env::var("CI_COMMIT_BRANCH").ok())
            };
            workspace.head.branch =
                self.base.clone().or(workspace.head.branch.take()).or_else(of_job);
        }
    }

    /// Whether options for pull requests count is known only once the rules are read.
    pub fn warn_of_idle_options(&self, survey: &Survey) {
        let ShippingArgs { pr_per, label, reviewer, auto_merge, .. } = &self.shipping;
        let is_any_given =
            pr_per.is_some() || auto_merge.is_some() || !label.is_empty() || !reviewer.is_empty();
        if is_any_given && !self.pr && !survey.has_pull_request_rules() {
            output::aside(
                "warning: --pr-per, --label, --reviewer and --auto-merge do nothing without --pr, \
                 or a rule with `deliver: pr`",
            );
        }
    }

    /// Plans from the tree that the options call for and, unless it is a dry run, delivers.
    pub fn run(
        &self,
        context: &Context,
        pass: &mut Pass,
        dry_run: bool,
    ) -> Result<(Planned, Delivered)> {
        let shipping = self.pushes().then(|| self.shipping.read(context, self.pr)).transpose()?;
        let commit = match &shipping {
            Some(shipping) if dry_run => Some(pass.tip(shipping)?),
            Some(shipping) => return Ok(pass.push(shipping)?),
            None if self.commit && dry_run => Some(pass.head()?),
            None if self.commit => return Ok(pass.commit(self.shipping.signing_key()?.as_ref())?),
            None => None,
        };
        let planned = pass.plan(commit.as_ref())?;
        if !dry_run {
            pass.workspace.write(&planned.plan.edits)?;
        }
        Ok((planned, Delivered::default()))
    }
}

impl ShippingArgs {
    pub fn read(&self, context: &Context, pr: bool) -> Result<Shipping> {
        let push_branch = self.push_branch.as_deref().map(|name| name.trim_prefix("refs/heads/"));
        if let Some(name) = push_branch {
            if name == "HEAD" || name.starts_with("refs/") {
                let help = "give a branch's name, such as image-updates";
                return Err(Error::new(format!("--push-branch {name} names no branch"), help));
            }
            repin_git::check_name(name).map_err(repin_run::RunError::Git)?;
        }
        Ok(Shipping {
            mode: if pr { Deliver::Pr } else { Deliver::Push },
            per: self.pr_per.unwrap_or_default(),
            push_branch: push_branch.map(Into::into),
            push_options: self.push_option.clone(),
            signing_key: self.signing_key()?,
            amend: None,
            pulls: PullOptions {
                forge: self.forge,
                forge_url: self.forge_url.clone(),
                labels: self.label.clone(),
                reviewers: self.reviewer.clone(),
                auto_merge: self.auto_merge,
                ..PullOptions::new(context.runtime()?)
            },
        })
    }

    fn signing_key(&self) -> Result<Option<PrivateKey>> {
        let Some(path) = &self.sign_key else { return Ok(None) };
        // The name is left out, in case it is the key itself.
        let unread = |error| {
            Error::new(
                format!("cannot read the signing key: {error}"),
                "give --sign-key the path of its file",
            )
        };
        let text = fs::read_to_string(path).map_err(unread)?.into();
        Ok(Some(PrivateKey {
            text,
            passphrase: env::var("REPIN_SIGN_PASSPHRASE").ok().map(Into::into),
        }))
    }
}
