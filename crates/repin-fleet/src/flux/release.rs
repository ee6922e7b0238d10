//! A HelmRelease: its values in Flux's order, and the chart that it names.

use rayon::prelude::*;
use repin_source::{Diagnostic, Text};
use repin_yaml::{Node, parse_one};

use super::source::{open, source};
use super::variables::data;
use super::{folder, unknown_in};
use crate::helm::{self, Chart, Flags, Spec, Typing, Values};
use crate::role::{Role, items, word};
use crate::scope::{Address, Applied};
use crate::{Object, Render, Scope};

/// Adds a release for each HelmRelease among a render's objects.
pub(crate) fn add_releases(scope: &Scope<'_>, render: &mut Render) {
    let releases: Vec<_> = render
        .objects
        .iter()
        .filter(|object| Role::of(&object.node) == Role::HelmRelease)
        .collect();
    if releases.is_empty() {
        return;
    }
    // What stands beside a release need not wait for the cluster to learn of it.
    let mut beside = Applied::default();
    beside.add(Applied::SEED, &render.objects);
    let scope = scope.beside(&beside);
    let parts: Vec<_> = releases.into_par_iter().map(|object| release(&scope, object)).collect();
    for part in parts {
        render.releases.extend(part.releases);
        render.reads.extend(&part.reads);
        render.inputs.extend(part.inputs);
        render.failure = render.failure.take().or(part.failure);
    }
}

fn release(scope: &Scope<'_>, object: &Object) -> Render {
    let (own, mut render) = (&object.node, Render::default());
    let (values, lacking) = values(scope, own, &mut render).unwrap_or_else(|failure| {
        render.fail(failure);
        Default::default()
    });
    let chart = render.failure.clone().map_or_else(|| chart(scope, object, &mut render), Err);
    let (chart, defaults) = chart.unwrap_or_else(|why| (Chart::Unknown(why.at(own.span())), None));
    let namespace = own.str_at(&["spec", "targetNamespace"]);
    let name = word(own, &["metadata", "name"]);
    let usual_name =
        || namespace.map_or_else(|| name.into(), |namespace| format!("{namespace}-{name}"));
    let is = |keys: &[&str], value| word(own, keys) == value;
    let spec = Spec {
        id: object.id.clone(),
        field: "spec.values",
        is_applied: true,
        span: own.at(&["metadata", "name"]).and_then(Node::span),
        name: shortened(own.str_at(&["spec", "releaseName"]).map_or_else(usual_name, String::from)),
        namespace: namespace.unwrap_or(&object.id.namespace).into(),
        chart,
        defaults,
        values,
        lacks_values: !lacking.is_empty() || !object.unknown.is_empty(),
        post_renderers: items(own, &["spec", "postRenderers"])
            .iter()
            .filter_map(|one| one.get("kustomize"))
            .cloned()
            .collect(),
        flags: Flags {
            skip_crds: is(&["spec", "install", "crds"], "Skip")
                || is(&["spec", "install", "skipCRDs"], "true"),
            run_tests: is(&["spec", "test", "enable"], "true"),
            skip_schema_validation: is(&["spec", "install", "disableSchemaValidation"], "true"),
            ..Flags::default()
        },
    };
    helm::release(scope, spec, &mut render);
    let template = own.at(&["spec", "chart", "spec"]);
    for release in &mut render.releases {
        release.gaps.extend(lacking.iter().cloned());
        release.awaits_version =
            template.is_some_and(|it| word(it, &["reconcileStrategy"]) != "Revision");
    }
    render
}

/// Helm refuses a longer name, so Flux cuts it and adds a hash.
fn shortened(name: String) -> String {
    use sha2::{Digest, Sha256};
    if name.len() <= 53 {
        return name;
    }
    let hash = hex::encode(&Sha256::digest(&name)[..6]);
    format!("{}-{hash}", &name[..name.floor_char_boundary(40)])
}

/// The merged values, and a gap for each source of them that is not in Git.
fn values(
    scope: &Scope<'_>,
    own: &Node,
    render: &mut Render,
) -> Result<(Values, Vec<Diagnostic>), Diagnostic> {
    let (mut values, mut single, mut lacking) = (Values::default(), Vec::new(), Vec::new());
    for reference in items(own, &["spec", "valuesFrom"]) {
        let Some(address) = Address::of_reference(reference, own, "ConfigMap") else { continue };
        let key = reference.str_at(&["valuesKey"]).unwrap_or("values.yaml");
        let found =
            scope.find(&address).map(|source| data(source).filter(|(name, _)| *name == key).last());
        let text: Text = match found {
            Some(Some((_, Some(text)))) => text,
            Some(None) if word(reference, &["optional"]) == "true" => continue,
            Some(None) => {
                return Err(Diagnostic::new(format!("{address} has no key `{key}`"))
                    .at(reference.span())
                    .with_help("name one of its keys as `valuesKey`"));
            }
            None | Some(Some((_, None))) => {
                let why = if found.is_some() { "encrypted" } else { "not in Git" };
                lacking.push(
                    Diagnostic::new(format!("the values in {address} are {why}"))
                        .at(reference.span()),
                );
                continue;
            }
        };
        render.inputs.push(Node::string(text.clone()));
        match reference.text_at(&["targetPath"]).filter(|path| !path.is_empty()) {
            Some(path) => single.push((reference, path, text)),
            None => values.merge(&parse_one(&text)?)?,
        }
    }
    own.at(&["spec", "values"]).map_or(Ok(()), |inline| values.merge(inline))?;
    for (reference, path, text) in single {
        let quoted = ['"', '\'']
            .into_iter()
            .find(|&quote| text.len() > 1 && text.starts_with(quote) && text.ends_with(quote));
        match quoted {
            _ if word(reference, &["literal"]) == "true" => values.set_literal(path, text)?,
            Some(quote) => values.set(path, &text.sub(text.trim_matches(quote)), Typing::String)?,
            None => values.set(path, &text, Typing::Guess)?,
        }
    }
    Ok((values, lacking))
}

/// The chart, and what takes the place of its own values. An error is a gap.
fn chart(
    scope: &Scope<'_>,
    object: &Object,
    render: &mut Render,
) -> Result<(Chart, Option<Values>), Diagnostic> {
    let own = &object.node;
    let naming = ["chart", "chartRef"].into_iter().filter_map(|key| own.at(&["spec", key]));
    if let Some(variable) = naming.flat_map(|node| unknown_in(&object.unknown, node)).next() {
        return Err(variable.gap());
    }
    let referred = |reference: Option<&Node>, owner: &Node| {
        let address = reference
            .and_then(|reference| Address::of_reference(reference, owner, "HelmRepository"));
        let address = address.ok_or_else(|| Diagnostic::new("the HelmRelease names no chart"))?;
        let missing = || {
            Diagnostic::new(format!("the chart is not rendered, because {address} is not in Git"))
        };
        source(scope, &address).1.ok_or_else(missing)
    };
    let (owner, template) = match own.at(&["spec", "chart", "spec"]) {
        Some(template) => (own.clone(), template.clone()),
        None => {
            let source = referred(own.at(&["spec", "chartRef"]), own)?;
            if word(&source, &["kind"]) != "HelmChart" {
                return pulled_whole(scope, &source).map(|chart| (chart, None));
            }
            let template = source.get("spec").cloned().unwrap_or_else(Node::null);
            (source, template)
        }
    };
    let (name, place) = (word(&template, &["chart"]), template.get("chart").and_then(Node::span));
    let (tree, path, root) = if word(&template, &["sourceRef", "kind"]) == "HelmRepository" {
        let repository = referred(template.get("sourceRef"), &owner)?;
        match Chart::pull(
            scope,
            word(&repository, &["spec", "url"]),
            name,
            template.str_at(&["version"]),
            place,
        ) {
            Chart::Folder { tree, path } => (tree, path.clone(), path),
            unknown => return Ok((unknown, None)),
        }
    } else {
        let origin = open(scope, &owner, template.get("sourceRef"), &folder(name))?;
        if let Some(gap) = origin
            .lacks(scope, &folder(name))
            .filter(|_| origin.artifact.tree().resolve(&folder(name)).is_err())
        {
            return Err(gap);
        }
        (origin.artifact.tree().clone(), folder(name), folder(""))
    };
    let mut defaults = None;
    for named in template.get("valuesFile").into_iter().chain(items(&template, &["valuesFiles"])) {
        let file = match tree.read(&root.join(word(named, &[])).unwrap_or_default()) {
            Ok(file) => file,
            Err(_) if word(&template, &["ignoreMissingValuesFiles"]) == "true" => continue,
            Err(why) => {
                let failure = Diagnostic::new(why)
                    .at(named.span())
                    .with_help("give the path from the root of the chart's source");
                render.fail(failure.clone());
                return Err(failure);
            }
        };
        render.reads.add_file(&file);
        let merged = scope
            .world
            .parsed
            .parse(&file)
            .first()
            .and_then(|layer| defaults.get_or_insert_with(Values::default).merge(&layer));
        merged.inspect_err(|failure| render.fail(failure.clone()))?;
    }
    Ok((Chart::Folder { tree, path }, defaults))
}

/// The chart that an OCIRepository holds.
fn pulled_whole(scope: &Scope<'_>, source: &Node) -> Result<Chart, Diagnostic> {
    let url = word(source, &["spec", "url"]).trim_end_matches('/').rsplit_once('/');
    let (repository, name) = url.ok_or_else(|| {
        Diagnostic::new("the chart is not rendered, because its source has no address")
    })?;
    let version = ["semver", "tag"].iter().find_map(|key| source.str_at(&["spec", "ref", key]));
    Ok(Chart::pull(
        scope,
        repository,
        name,
        version,
        source.at(&["spec", "url"]).and_then(Node::span),
    ))
}
