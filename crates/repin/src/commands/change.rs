//! `plan`, `update`, `set` and `promote`: one pass, shown or delivered.

use std::path::PathBuf;

use clap::Args;
use repin_plan::Options;
use repin_run::deliver::{Delivered, Links, markdown};
use repin_run::{Job, Pass, Planned};
use serde::Serialize;

use super::delivery::Delivery;
use crate::context::{Context, Format};
use crate::error::{Error, Result};
use crate::{Status, output};

#[derive(Args)]
pub struct Plan {
    /// Only pins and findings under these paths
    paths: Vec<PathBuf>,
    /// Show what --force would write
    #[arg(long)]
    force: bool,
}

#[derive(Args)]
pub struct Update {
    /// Only pins and findings under these paths
    paths: Vec<PathBuf>,
    #[command(flatten)]
    writing: Writing,
}

#[derive(Args)]
pub struct Set {
    /// What to run: IMAGE:TAG, IMAGE:TAG@DIGEST, or OLD=IMAGE:TAG for another repository
    #[arg(required = true, value_name = "IMAGE:TAG")]
    images: Vec<String>,
    #[command(flatten)]
    writing: Writing,
}

#[derive(Args)]
pub struct Promote {
    /// Only these images, by their names or the last part of them
    #[arg(value_name = "IMAGE")]
    images: Vec<String>,
    /// The deployment whose images to take
    #[arg(long, value_name = "D", requires = "to", required_unless_present = "from_ref")]
    from: Option<String>,
    /// The deployments that get them
    #[arg(long, value_name = "D", requires = "from")]
    to: Vec<String>,
    /// Take the pins' values from this branch, tag or commit, and keep this branch's markers
    #[arg(long, value_name = "REV", conflicts_with_all = ["from", "to"])]
    from_ref: Option<String>,
    #[command(flatten)]
    writing: Writing,
}

#[derive(Args, Default)]
struct Writing {
    /// Show the plan and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Write despite `would-downgrade` and `held`
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    delivery: Delivery,
}

impl Plan {
    pub fn run(self, context: &Context) -> Result {
        run(
            context,
            Job::Update,
            &self.paths,
            &Writing { dry_run: true, force: self.force, ..Writing::default() },
        )
    }
}

impl Update {
    pub fn run(self, context: &Context) -> Result {
        run(context, Job::Update, &self.paths, &self.writing)
    }
}

impl Set {
    pub fn run(self, context: &Context) -> Result {
        if context.within.is_empty() {
            return Err(Error::new(
                "`set` needs to know where",
                "add --in DEPLOYMENT, or --in '*' for all; `repin images` lists them",
            ));
        }
        run(
            context,
            Job::Set { images: self.images, within: context.within.clone() },
            &[],
            &self.writing,
        )
    }
}

impl Promote {
    pub fn run(self, context: &Context) -> Result {
        let job = match (self.from, self.from_ref) {
            (Some(_), _) if !context.within.is_empty() => {
                return Err(Error::new(
                    "--in does not go with --from",
                    "name the deployments with --to",
                ));
            }
            (Some(from), _) => Job::Promote { from, to: self.to, images: self.images },
            (None, revision) => {
                Job::PromoteFrom { revision: revision.unwrap_or_default(), images: self.images }
            }
        };
        run(context, job, &[], &self.writing)
    }
}

fn run(context: &Context, job: Job, paths: &[PathBuf], writing: &Writing) -> Result {
    let format = context.format(&[Format::Markdown])?;
    let (mut workspace, scanner) = (context.workspace()?, context.scanner()?);
    writing.delivery.prepare(&mut workspace);
    let options = Options {
        writes: !writing.dry_run,
        force: writing.force,
        ..context.options(&workspace, paths)?
    };
    let mut pass =
        Pass { workspace: &workspace, scanner: &*scanner, options, job, facts: Default::default() };

    if !writing.dry_run {
        crate::interrupt::spare_writes()?;
    }
    let (mut planned, delivered) = writing.delivery.run(context, &mut pass, writing.dry_run)?;
    if let Some(commit) = &planned.commit {
        planned.plan.findings.extend(workspace.unseen_config(commit)?);
    }
    writing.delivery.warn_of_idle_options(&planned.survey);
    // Taking a large fleet apart costs time, and the program is about to end.
    let Planned { survey, plan, .. } = &*Box::leak(Box::new(planned));

    #[derive(Serialize)]
    struct Json<'a> {
        #[serde(flatten)]
        plan: &'a repin_plan::Plan,
        #[serde(skip_serializing_if = "Option::is_none")]
        delivery: Option<&'a Delivered>,
    }
    let shown = output::plan::Shown {
        survey,
        plan,
        job: &pass.job,
        delivered: &delivered,
        is_written: !writing.dry_run && (delivered.branches.is_empty() || delivered.has_written()),
        quiet: context.quiet,
    };
    match format {
        Format::Json => output::json(&Json {
            plan,
            delivery: (!delivered.branches.is_empty()).then_some(&delivered),
        })?,
        Format::Markdown => {
            let page = markdown(plan, &Links::fetch(&*scanner, plan));
            output::print(|out| out.write_all(page.as_bytes()))?;
            let _ = output::plan::deliveries(&delivered, &mut anstream::stderr());
        }
        _ => output::print(|out| shown.write(out))?,
    }
    if delivered.has_failed() {
        return Err(Error::Undelivered);
    }
    Ok(Status::of(plan.has_errors() || delivered.has_errors()))
}
