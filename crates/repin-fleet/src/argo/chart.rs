//! A source that is a Helm chart: its values, in Argo CD's order.

use std::sync::Arc;

use repin_source::{Diagnostic, File, Reads, Text, TextBuilder, Tree, TreePath};
use repin_yaml::{Mode, decode};

use super::application::{Application, Source};
use super::directory::glob;
use super::environment::has_unknown;
use super::source::{HelmBlock, HelmParameter};
use crate::Render;
use crate::helm::{self, Chart, Flags, Stop, Typing, Values};

/// Adds the release to `render`, and notes the source's values files.
pub fn render(
    application: &Application,
    source: &mut Source,
    mut chart: Chart,
    render: &mut Render,
) -> Result<(), Stop> {
    let block = source.parameters.helm.clone().unwrap_or_default();
    let mut reader = Reader {
        application,
        source,
        chart: &chart,
        reads: &mut render.reads,
        gaps: Vec::new(),
        lacking: None,
    };
    let (values, files) = reader.values(&block)?;
    let Reader { gaps, lacking, .. } = reader;
    // Without a whole file of values the chart would show its defaults, which may not be what runs.
    if let (Some(gap), Chart::Folder { .. }) = (&lacking, &chart) {
        chart = Chart::Unknown(gap.clone());
    } else {
        render.gaps.extend(lacking);
    }
    let or = |given: &Text, default: &str| {
        if given.is_empty() { default.to_owned() } else { given.to_string() }
    };
    let mut id = application.id.clone();
    if !render.releases.is_empty() {
        id.name = format!("{}#{}", id.name, render.releases.len() + 1);
    }
    let spec = helm::Spec {
        id,
        field: "helm.values",
        is_applied: false,
        span: source.span(),
        name: or(&block.release_name, &application.id.name),
        namespace: or(&block.namespace, &application.destination),
        chart,
        defaults: None,
        values,
        lacks_values: !gaps.is_empty(),
        post_renderers: Vec::new(),
        flags: Flags {
            skip_crds: block.skip_crds,
            run_tests: false,
            skip_schema_validation: block.skip_schema_validation,
            kube_version: (!block.kube_version.is_empty()).then(|| block.kube_version.to_string()),
            api_versions: block.api_versions,
        },
    };
    (source.release, source.value_files) = (Some(render.releases.len()), files);
    render.gaps.extend(gaps);
    helm::release(application.scope, spec, render);
    Ok(())
}

struct Reader<'a> {
    application: &'a Application<'a>,
    source: &'a Source,
    chart: &'a Chart,
    reads: &'a mut Reads,
    /// Single values that are unknown, and files that hold only secrets.
    gaps: Vec<Diagnostic>,
    /// A file of values that is not at hand.
    lacking: Option<Diagnostic>,
}

impl Reader<'_> {
    fn values(&mut self, block: &HelmBlock) -> Result<(Values, Vec<TreePath>), Stop> {
        let mut values = Values::default();
        let (files, named) = self.value_files(block)?;
        for file in files {
            self.reads.add_file(&file);
            for document in self.application.scope.world.parsed.parse(&file).all()? {
                values.merge(document)?;
            }
        }
        match (&block.values_object, repin_yaml::parse_one(&block.values)) {
            (Some(object), hidden) => {
                values.layers.extend(hidden.ok().filter(|hidden| hidden.as_map().is_some()));
                values.merge(object)?;
            }
            (None, inline) => values.merge(&inline?)?,
        }
        for hidden in self.source.layers.hidden("helm", "parameters") {
            let Ok(hidden) = decode::<HelmParameter>(hidden, Mode::GoLenient) else { continue };
            // One that is set again goes in first, and so into the history of the one that wins.
            let mut apart = Values::default();
            let is_set_again =
                block.parameters.iter().any(|parameter| parameter.name == hidden.name);
            if self.set(if is_set_again { &mut values } else { &mut apart }, &hidden).is_ok() {
                values.layers.extend(apart.layers);
            }
        }
        let (strings, guessed): (Vec<_>, Vec<_>) =
            block.parameters.iter().partition(|parameter| parameter.force_string);
        for parameter in guessed.into_iter().chain(strings) {
            self.set(&mut values, parameter)?;
        }
        for parameter in &block.file_parameters {
            if let Some((tree, path)) =
                self.place(&self.source.environment.expand(&parameter.path))?
            {
                let file = tree
                    .read(&path)
                    .map_err(|error| Diagnostic::new(error).at(parameter.path.span()))?;
                self.reads.add_file(&file);
                values.set_literal(&parameter.name, Text::of(&file))?;
            }
        }
        Ok((values, named))
    }

    fn set(&mut self, values: &mut Values, parameter: &HelmParameter) -> Result<(), Diagnostic> {
        let value = self.source.environment.expand(&parameter.value);
        if has_unknown(&value) {
            let gap =
                format!("the parameter {} depends on the commit or on the cluster", parameter.name);
            self.gaps.push(Diagnostic::new(gap).at(parameter.value.span()));
        }
        let typing = if parameter.force_string { Typing::String } else { Typing::Guess };
        values.set(&parameter.name, &with_escaped_commas(&value), typing)
    }

    /// The files in order, and the path of each that this repository has or could have.
    fn value_files(&mut self, block: &HelmBlock) -> Result<(Vec<Arc<File>>, Vec<TreePath>), Stop> {
        let is_glob = |name: &str| name.contains(['*', '?', '[']);
        let mut places = Vec::new();
        for name in &block.value_files {
            // `$ref/…` is no variable.
            let name = if self.application.reference(name).is_some() {
                name.0.clone()
            } else {
                self.source.environment.expand(name)
            };
            let place = if name.contains("://") { None } else { self.place(&name)? };
            places.push((name, place));
        }
        let by_name: Vec<_> = places
            .iter()
            .filter(|(name, _)| !is_glob(name))
            .filter_map(|(_, place)| place.as_ref())
            .collect();
        let (mut files, mut named) = (Vec::<Arc<File>>::new(), Vec::new());
        for (name, place) in &places {
            let Some((tree, path)) = place else {
                files.extend(self.remote(name));
                continue;
            };
            let mut paths = vec![path.clone()];
            if is_glob(name) {
                paths = self.matching(tree, &Text::derived(path.as_str(), name))?;
                paths.retain(|path| {
                    !by_name
                        .iter()
                        .any(|(other, named)| other.name() == tree.name() && named == path)
                });
            } else if tree.name().is_here() {
                self.reads.add_folder(&path.parent().unwrap_or_default());
            }
            named.extend(paths.iter().filter(|_| tree.name().is_here()).cloned());
            for path in paths {
                match tree.read(&path) {
                    Ok(file) if files.iter().any(|old| Arc::ptr_eq(old, &file)) => {}
                    Ok(file) => files.push(file),
                    Err(repin_source::ReadError::Missing(_))
                        if block.ignore_missing_value_files => {}
                    Err(error) => return Err(missing(format!("the values file {error}"), name)),
                }
            }
            if is_glob(name)
                && !block.ignore_missing_value_files
                && self.matching(tree, &path.as_str().into())?.is_empty()
            {
                return Err(missing(format!("no values file matches {name}"), name));
            }
        }
        Ok((files, named))
    }

    fn matching(&mut self, tree: &Tree, pattern: &Text) -> Result<Vec<TreePath>, Diagnostic> {
        let glob = glob(pattern, true)?;
        let found = super::directory::candidates(tree, pattern, usize::MAX, self.reads);
        let mut paths: Vec<_> = found
            .into_iter()
            .filter(|path| glob.is_match(path.as_str()) && tree.is_file(path))
            .collect();
        paths.sort();
        Ok(paths)
    }

    fn remote(&mut self, url: &Text) -> Option<Arc<File>> {
        let (scheme, _) = url.split_once("://")?;
        let name = repin_source::redact_urls(url);
        let gap = |why: &dyn std::fmt::Display| {
            Diagnostic::new(format!("the values file {name} is not read, because {why}"))
                .at(url.span())
        };
        if !matches!(scheme, "http" | "https") {
            self.gaps.push(gap(&"it needs a Helm plugin"));
            return None;
        }
        self.application
            .scope
            .world
            .outside
            .file(url)
            .map_err(|why| self.lacking = Some(gap(&why)))
            .ok()
    }

    /// Where a path of the source leads; `None` where that tree is not at hand.
    fn place(&mut self, name: &Text) -> Result<Option<(Tree, TreePath)>, Stop> {
        let (tree, path) = match (self.application.reference(name), self.chart) {
            (Some((reference, rest)), _) => match self.application.referenced(reference) {
                Ok(tree) => (tree, TreePath::new(&self.source.environment.expand(&name.sub(rest)))),
                Err(Stop::Unknown(gap)) => {
                    self.lacking = Some(gap);
                    return Ok(None);
                }
                Err(failure) => return Err(failure.at(name.span())),
            },
            (None, Chart::Unknown(_)) => return Ok(None),
            (None, Chart::Folder { tree, .. }) if name.starts_with('/') => {
                (tree.clone(), TreePath::new(name))
            }
            (None, Chart::Folder { tree, path }) => (tree.clone(), path.join(name)),
        };
        let outside =
            || Diagnostic::new(format!("{name} is outside the repository")).at(name.span());
        Ok(Some((tree, path.ok_or_else(outside)?)))
    }
}

fn missing(message: String, name: &Text) -> Stop {
    let help = "mend the path, or set `ignoreMissingValueFiles: true`";
    Diagnostic::new(message).at(name.span()).with_help(help).into()
}

/// Argo CD keeps a value in one piece, unless it is a list.
fn with_escaped_commas(value: &Text) -> Text {
    if !value.contains(',') || value.starts_with('{') && value.ends_with('}') {
        return value.clone();
    }
    let mut escaped = TextBuilder::new();
    for piece in value.split_inclusive(',') {
        match piece.strip_suffix(',').filter(|before| !before.ends_with('\\')) {
            Some(before) => escaped
                .push(&value.sub(before))
                .push_str("\\")
                .push(&value.sub(&piece[before.len()..])),
            None => escaped.push(&value.sub(piece)),
        };
    }
    escaped.finish()
}
