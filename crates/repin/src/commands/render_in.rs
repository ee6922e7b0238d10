//! `render --in`: one deployment, as Flux or Argo CD applies it.

use std::sync::Arc;

use repin_fleet::{Deployment, Tool};
use repin_plan::{Options, Survey, listed};
use repin_run::outside::{Host, Reach};
use repin_source::{Diagnostic, TreePath};
use repin_yaml::Node;

use crate::context::Context;
use crate::error::{Error, Result};

/// The deployment's objects. Where one that it needs is remote, it is fetched unless `offline`.
pub fn objects(context: &Context, offline: bool) -> Result<Vec<Node>> {
    let workspace = context.workspace()?;
    let mut survey = context.survey(&workspace, &[])?;
    if !offline && !context.remote && lack(only(context, survey)?).is_some() {
        let outside = Arc::new(Host::new(Reach { remote: true, ..Reach::default() }));
        let options = Options { outside, ..context.options(&workspace, &[])? };
        survey = Box::leak(Box::new(workspace.survey(None, options)?));
    }
    let deployment = only(context, survey)?;
    let render = &deployment.render;
    // A HelmRelease is applied even if Helm then fails on it.
    let is_later = |why: &&Diagnostic| {
        render
            .releases
            .iter()
            .any(|one| one.is_applied && one.manifests.as_ref().err() == Some(why))
    };
    if let Some(why) = render.failure.as_ref().filter(|why| !is_later(why)).or(lack(deployment)) {
        let mut error = why.clone();
        error.message = format!("{} cannot be rendered: {}", deployment.id, why.message);
        return Err(error.into());
    }
    let mut unknown: Vec<_> =
        render.objects.iter().flat_map(|object| &object.unknown).map(|one| &one.name).collect();
    unknown.sort();
    unknown.dedup();
    if !unknown.is_empty() && !context.quiet {
        let names = crate::output::clean(listed(unknown));
        crate::output::aside(format_args!(
            "note: left standing, since Git has no value for them: {names}; give them as `vars` \
             in repin.yaml"
        ));
    }
    Ok(render.applied().map(|object| object.node.clone()).collect())
}

/// Why some of what it applies is not there. A HelmRelease is applied as it is, and needs no chart.
fn lack(deployment: &Deployment) -> Option<&Diagnostic> {
    let render = &deployment.render;
    let inflated = render.releases.iter().filter(|release| !release.is_applied);
    let of_charts = inflated
        .flat_map(|release| release.manifests.as_ref().err().into_iter().chain(&release.gaps));
    // A plain kustomization's Applications are printed, and not followed.
    let own = render.gaps.iter().filter(|gap| {
        let is_own = |object: &repin_fleet::Object| object.node.span() == gap.span;
        deployment.tool != Tool::Kustomize || !render.objects.iter().any(is_own)
    });
    own.chain(of_charts).next()
}

/// The one deployment that `--in` means. A cluster's entry folder means the one that applies it.
fn only<'a>(context: &Context, survey: &'a Survey) -> Result<&'a Deployment> {
    let all = survey.fleet.deployments.iter().enumerate();
    let all: Vec<_> =
        all.filter(|(index, _)| survey.is_selected(*index)).map(|(_, one)| one).collect();
    let is_named = |one: &&&Deployment| {
        context.within.iter().all(|name| {
            *name == one.id || (one.folder.is_some() && TreePath::new(name) == one.folder)
        })
    };
    let named: Vec<_> = all.iter().filter(is_named).collect();
    match (&all[..], &named[..]) {
        ([one], _) => Ok(one),
        (_, [one]) => Ok(one),
        _ => Err(Error::new(
            format!("`render` prints one deployment, and --in names {}", all.len()),
            format!("name one of them: {}", listed(all.iter().map(|one| &one.id))),
        )),
    }
}
