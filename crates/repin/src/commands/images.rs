//! `images`: what is deployed where.

use clap::Args;
use jiff::Timestamp;
use repin_run::gather;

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
        let (format, workspace) = (context.format(&[])?, context.workspace()?);
        let mut inventory = context.survey(&workspace, &[])?.inventory();
        if self.outdated {
            let now = Timestamp::now();
            gather(&*context.scanner()?, &mut Default::default(), |facts| {
                inventory.find_newer(facts, now)
            });
        }
        match format {
            Format::Json => output::json(&inventory)?,
            _ => output::print(|out| {
                output::images::write(&inventory, self.outdated, context.quiet, out)
            })?,
        }
        Ok(Status::of(!inventory.findings.is_empty()))
    }
}
