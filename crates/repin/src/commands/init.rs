//! `init`: a first `repin.yaml`.

use clap::Args;
use repin_plan::{CONFIG_FILE, Config};
use repin_source::{Diagnostic, Splice, TreePath};

use crate::context::{Context, Format};
use crate::error::{Error, Result};
use crate::{Status, output};

#[derive(Args)]
pub struct Init {
    /// Print it and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the JSON Schema of repin.yaml, for editors
    #[arg(long, conflicts_with = "dry_run")]
    schema: bool,
}

impl Init {
    pub fn run(self, context: &Context) -> Result {
        let format = context.format(&[])?;
        if self.schema {
            output::print(|out| writeln!(out, "{:#}", Config::schema()))?;
            return Ok(Status::Done);
        }
        let workspace = context.workspace()?;
        let (survey, path) =
            (context.survey(&workspace, &[])?, TreePath::root().child(CONFIG_FILE));
        if survey.fleet.deployments.is_empty() {
            let message = "there is no kustomization, Flux Kustomization or Argo CD Application \
                           here, so rules would match nothing";
            return Err(Error::new(
                message,
                "for a folder of plain manifests, run `kustomize create --autodetect` in it",
            ));
        }
        let text = survey.first_config();
        if !self.dry_run {
            if workspace.root().join(CONFIG_FILE).exists() {
                return Err(Error::new(
                    "repin.yaml exists already",
                    "`repin init --dry-run` prints what would be written",
                ));
            }
            let (tree, _) = survey
                .fleet
                .tree()
                .edited(&[Splice::insert(&path, 0, &text)])
                .map_err(Diagnostic::new)?;
            // Flux applies every YAML file of a folder that has no kustomization, and the root may be one.
            let after = survey.fleet.after(tree.clone());
            let mut pairs = survey.fleet.deployments.iter().zip(&after.deployments);
            if let Some((_, broken)) = pairs
                .find(|(old, new)| old.render.failure.is_none() && new.render.failure.is_some())
            {
                return Err(Error::new(
                    format!(
                        "{} applies every YAML file of this repository, and would fail on \
                         repin.yaml",
                        broken.id
                    ),
                    "first add a kustomization.yaml to the root, or name repin.yaml in \
                     `.sourceignore`; with that file Flux no longer leaves out `.github/` and \
                     `.sops.yaml` by itself",
                ));
            }
            workspace.write(&tree.edits())?;
        }

        let deployments = repin_plan::counted(survey.fleet.deployments.len(), "deployment");
        match format {
            Format::Json => output::json(
                &serde_json::json!({"file": path, "text": text, "written": !self.dry_run}),
            )?,
            _ if self.dry_run => output::print(|out| out.write_all(text.as_bytes()))?,
            _ => output::print(|out| {
                writeln!(out, "{text}\nWrote repin.yaml for {deployments}. Next: `repin plan`.")
            })?,
        }
        Ok(Status::Done)
    }
}
