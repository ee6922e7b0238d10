//! `images`: what is deployed where.

use std::sync::Arc;

use clap::Args;
use jiff::Timestamp;
use repin_plan::{Finding, Overview};
use repin_policy::Facts;
use repin_run::watch::{Card, Recent, View};
use repin_run::{RunError, Workspace, gather};

use crate::context::{Context, Format};
use crate::error::Result;
use crate::{Status, output};

#[derive(Args)]
pub struct Images {
    /// Ask the registries for newer tags of each version
    #[arg(long)]
    outdated: bool,
}

impl Images {
    pub fn run(self, context: &Context) -> Result {
        let (format, workspace) = (context.format(&[Format::Html])?, context.workspace()?);
        let survey = context.survey(&workspace, &[])?;
        let (mut inventory, mut facts, now) = (survey.inventory(), Facts::new(), Timestamp::now());
        let mut plan = None;
        if self.outdated {
            let scanner = context.scanner()?;
            gather(&*scanner, &mut facts, |facts| inventory.find_newer(facts, now));
            if format == Format::Html {
                let mut draft = survey.draft();
                let planned = plan.insert(workspace.with_history(survey, None, |history| {
                    gather(&*scanner, &mut facts, |facts| draft.plan(facts, history, now))
                }));
                let is_told = |one: &&_| planned.findings.iter().any(|told| is_same(told, one));
                let untold = inventory.findings.iter().filter(|one| !is_told(one));
                let untold: Vec<_> = untold.cloned().collect();
                planned.findings.splice(..0, untold);
            }
        }
        match format {
            Format::Json => output::json(&inventory)?,
            Format::Html => {
                let page = page(&workspace, survey.overview(&facts, plan.as_ref(), now))?;
                output::print(|out| out.write_all(page.as_bytes()))?;
            }
            _ => output::print(|out| {
                output::images::write(&inventory, self.outdated, context.quiet, out)
            })?,
        }
        Ok(Status::of(!inventory.findings.is_empty()))
    }
}

fn is_same(one: &Finding, other: &Finding) -> bool {
    one.diagnostic.message == other.diagnostic.message
}

fn page(workspace: &Workspace, overview: Overview) -> Result<String> {
    let history = workspace.repository.as_ref().zip(workspace.head.commit.as_ref());
    let commits = history.map(|(git, head)| Recent::read(git, head)).transpose();
    let commits = commits.map_err(RunError::Git)?.unwrap_or_default();
    let view = View { branch: workspace.head.branch.clone(), overview, commits, ..View::default() };
    let name = workspace.root().file_name().unwrap_or_default().to_string_lossy().into();
    Ok(repin_serve::page::html(&[Card { name, view: Some(Arc::new(view)), ..Card::default() }]))
}
