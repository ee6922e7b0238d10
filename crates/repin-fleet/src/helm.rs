//! Helm releases, for Argo CD and Flux alike: a chart and its values go in, and manifests come out.

mod chart;
mod origins;
mod probe;
mod stop;
pub mod values;

use std::sync::Arc;

use repin_kustomize::{HelmJob, HelmParameter, ObjectId, OutsideError, merge_values};
use repin_source::{Diagnostic, File, Span, Text, Tree, TreePath};
use repin_yaml::{Mode, Node, decode};

use self::chart::Contents;
pub use self::origins::{is_name_end, regain};
use self::probe::Probe;
pub use self::stop::Stop;
pub use self::values::{Typing, Values};
use crate::scope::Scope;
use crate::{Object, Release, Render};

/// How many templates are left out, one by one, because they need a subchart that is not at hand.
const MAX_LEFT_OUT: usize = 8;

pub enum Chart {
    /// A folder with `Chart.yaml`, or a packed chart.
    Folder { tree: Tree, path: TreePath },
    /// It is not at hand, and this says why.
    Unknown(Diagnostic),
}

impl Chart {
    /// A chart from a chart repository or an OCI registry. `at` is the place that names it.
    pub fn pull(
        scope: &Scope,
        repository: &str,
        name: &str,
        version: Option<&str>,
        at: Option<Span>,
    ) -> Self {
        match scope.world.outside.chart(repository, name, version) {
            Ok(tree) => Self::Folder { tree, path: TreePath::root() },
            Err(why) => Self::Unknown(
                Diagnostic::new(format!("the chart {name} is not rendered, because {why}")).at(at),
            ),
        }
    }
}

/// What a HelmRelease or an Application asks of Helm.
pub struct Spec {
    /// These three are the [`Release`]'s.
    pub id: ObjectId,
    pub field: &'static str,
    pub is_applied: bool,
    /// The place to blame for a failure.
    pub span: Option<Span>,
    pub name: String,
    pub namespace: String,
    pub chart: Chart,
    /// What takes the place of the chart's own `values.yaml`.
    pub defaults: Option<Values>,
    pub values: Values,
    /// Whether some values are not in Git. A failure here then says nothing about the cluster.
    pub lacks_values: bool,
    /// Kustomizations to run over the manifests, in order.
    pub post_renderers: Vec<Node>,
    pub flags: Flags,
}

#[derive(Default)]
pub struct Flags {
    pub skip_crds: bool,
    pub run_tests: bool,
    pub skip_schema_validation: bool,
    pub kube_version: Option<String>,
    pub api_versions: Vec<String>,
}

/// Adds the release to `render`, with what it read and any failure.
pub fn release(scope: &Scope, spec: Spec, render: &mut Render) {
    let mut release = Release {
        id: spec.id.clone(),
        field: spec.field,
        is_applied: spec.is_applied,
        layers: spec.values.layers.clone(),
        values: spec.values.merged.clone(),
        chart: None,
        awaits_version: false,
        post_renderers: spec.post_renderers.clone(),
        manifests: Ok(Vec::new()),
        gaps: Vec::new(),
    };
    release.manifests = manifests(scope, &spec, &mut release, render).map_err(|stop| {
        match stop.at(spec.span.clone()) {
            Stop::Unknown(why) => why,
            Stop::Failed(why) => {
                render.fail(why.clone());
                why
            }
        }
    });
    render.releases.push(release);
}

fn manifests(
    scope: &Scope,
    spec: &Spec,
    release: &mut Release,
    render: &mut Render,
) -> Result<Vec<Object>, Stop> {
    let (tree, path) = match &spec.chart {
        Chart::Folder { tree, path } => (tree, path),
        Chart::Unknown(why) => return Err(Stop::Unknown(why.clone())),
    };
    release.chart = tree.name().is_here().then(|| path.clone());
    let mut chart = None;
    if let Ok(packed) = tree.read(path) {
        render.reads.add_file(&packed);
    } else {
        let world = &scope.world;
        let loaded =
            Contents::load((tree, path), &world.parsed, &*world.outside, &mut render.reads);
        let chart = chart.insert(loaded?);
        let mut below = vec![chart.defaults.clone()];
        if let Some(defaults) = &spec.defaults {
            (chart.defaults, below) = (defaults.merged.clone(), defaults.layers.clone());
            chart.files.insert(
                "values.yaml".into(),
                File::detached("values.yaml", json(&defaults.merged)?),
            );
        }
        release.layers.splice(0..0, below);
        release.values = merge_values(&chart.defaults, &release.values);
        release.gaps = chart.gaps.clone();
    }
    let mut job = job(spec, tree, path)?;
    let output = template(scope, spec, &mut job, chart.as_mut(), &mut release.gaps)?;
    let mut nodes = objects_of(&output).map_err(Stop::Unknown)?;
    let doubts = regain(&mut nodes, &release.values, chart.as_ref(), None);
    let probe = Probe::run(&release.values, &doubts, |odd| {
        job.values.push(json(odd).ok()?);
        let made = objects_of(&scope.world.outside.helm_template(&job).ok()?).ok();
        made.filter(|made| made.len() == nodes.len())
    });
    if probe.is_some() {
        regain(&mut nodes, &release.values, chart.as_ref(), probe.as_ref());
    }
    let mut objects: Vec<_> = nodes.into_iter().map(repin_kustomize::Object::from).collect();
    for kustomization in &spec.post_renderers {
        let built = repin_kustomize::transform(objects, kustomization, Mode::GoLenient);
        let is_whole = release.gaps.is_empty() && !spec.lacks_values;
        match built.error {
            Some(error) if is_whole => return Err(Stop::Failed(error)),
            Some(error) => return Err(Stop::Unknown(error)),
            None => objects = built.objects,
        }
    }
    let objects = objects.into_iter().map(|object| Object::new(object.id, object.node));
    Ok(objects.map(|object| in_namespace(object, &spec.namespace)).collect())
}

fn objects_of(output: &Arc<File>) -> Result<Vec<Node>, Diagnostic> {
    let documents = repin_yaml::parse(&Text::of(output));
    Ok(flatten(documents.all()?.iter().filter(|node| node.get("kind").is_some()).cloned()))
}

fn job(spec: &Spec, tree: &Tree, path: &TreePath) -> Result<HelmJob, Stop> {
    let mut job = HelmJob::new(tree.clone(), path.clone());
    job.release_name = Some(spec.name.clone());
    job.namespace = Some(spec.namespace.clone()).filter(|namespace| !namespace.is_empty());
    job.values = vec![json(&spec.values.merged)?];
    values::each_scalar(&spec.values.merged, &mut |keys, scalar| {
        if values::is_set_integer(scalar) {
            job.parameters.push(HelmParameter::Set(format!(
                "{}={}",
                values::spell(keys),
                scalar.text
            )));
        }
    });
    job.include_crds = !spec.flags.skip_crds;
    job.skip_tests = !spec.flags.run_tests;
    job.skip_schema_validation = spec.flags.skip_schema_validation || spec.lacks_values;
    job.kube_version = spec.flags.kube_version.clone();
    job.api_versions = spec.flags.api_versions.clone();
    Ok(job)
}

/// Values as Helm reads them from YAML, in which `yes` is true and `1.10` is 1.1.
fn json(values: &Node) -> Result<Vec<u8>, Stop> {
    let values: serde_json::Value = decode(values, Mode::GoLenient)?;
    Ok(values.to_string().into_bytes())
}

fn template(
    scope: &Scope,
    spec: &Spec,
    job: &mut HelmJob,
    mut chart: Option<&mut Contents>,
    gaps: &mut Vec<Diagnostic>,
) -> Result<Arc<File>, Stop> {
    let (lacks_subcharts, most_gaps) = (!gaps.is_empty(), gaps.len() + MAX_LEFT_OUT);
    job.skip_schema_validation |= lacks_subcharts;
    loop {
        if let Some(chart) = &chart {
            (job.tree, job.chart) = (chart.tree(), TreePath::root());
        }
        let message = match scope.world.outside.helm_template(job) {
            Ok(output) => return Ok(output),
            Err(OutsideError::Failed(message)) => message,
            Err(why) => {
                return Err(Stop::Unknown(Diagnostic::new(format!(
                    "the chart is not rendered, because {why}"
                ))));
            }
        };
        let blamed = chart.as_ref().map_or_default(|chart| blamed(chart, &message));
        let place = blamed.first().map(|(_, span)| span.clone()).filter(Span::is_here);
        if let (Some((path, _)), Some(chart)) = (blamed.first(), &mut chart)
            && lacks_subcharts
            && gaps.len() < most_gaps
        {
            let cause = message.rsplit(": ").next().unwrap_or_default();
            let gap = format!("{path} is not rendered, perhaps for lack of a subchart: {cause}");
            gaps.push(Diagnostic::new(gap).at(place));
            chart.files.remove(path);
            continue;
        }
        let asks_cluster = |span: &Span| {
            ["Capabilities", "lookup "].iter().any(|word| span.file().text().contains(word))
        };
        let may_pass = (lacks_subcharts || spec.lacks_values)
            || spec.flags.kube_version.is_none() && message.contains("kubeVersion")
            || !message.contains("parse error at")
                && blamed.iter().any(|(_, span)| asks_cluster(span));
        return Err(if may_pass {
            let why = format!(
                "the chart is not rendered, because it needs what is not at hand: {message}"
            );
            Stop::Unknown(Diagnostic::new(why))
        } else {
            let failure = Diagnostic::new(format!("Helm cannot render the chart: {message}"))
                .with_help("mend the chart or its values; `helm template --debug` shows more");
            Stop::Failed(failure.with_related(place, "in this template"))
        });
    }
}

/// The templates that a message of Helm's names, outermost first, each with its path and line.
fn blamed(chart: &Contents, message: &str) -> Vec<(String, Span)> {
    let words =
        message.split([' ', '\n', '(', ')', '"']).filter(|word| word.contains("/templates/"));
    let found = words.filter_map(|word| {
        let mut pieces = word.split(':');
        let (path, file) = chart.template(pieces.next()?)?;
        let line = pieces.next().and_then(|line| file.line_range(line.parse().ok()?));
        Some((path.clone(), file.span(line.unwrap_or_default())))
    });
    found.collect()
}

/// Puts the items of each `List` in its place.
pub fn flatten(documents: impl IntoIterator<Item = Node>) -> Vec<Node> {
    let each = documents.into_iter().flat_map(|node| match node.get("items") {
        Some(items) if node.str_at(&["kind"]).is_some_and(|kind| kind.ends_with("List")) => {
            items.items().to_vec()
        }
        _ => vec![node],
    });
    each.collect()
}

/// Where an object that names no namespace, and needs one, is applied.
pub fn in_namespace(mut object: Object, namespace: &str) -> Object {
    let api_version = object.node.str_at(&["apiVersion"]).unwrap_or_default();
    if namespace.is_empty()
        || !object.id.namespace.is_empty()
        || repin_kustomize::is_cluster_scoped(api_version, &object.id.kind)
    {
        return object;
    }
    let metadata = object.node.as_map_mut().and_then(|map| map.value_mut("metadata"));
    if let Some(metadata) = metadata.and_then(Node::as_map_mut) {
        metadata.set("namespace", Node::string(namespace));
        object.id.namespace = namespace.to_owned();
    }
    object
}
