//! A chart as Helm is given it: its files, with the dependencies that can be had.

use std::collections::BTreeMap;
use std::sync::Arc;

use repin_kustomize::{HelmJob, Outside, merge_values};
use repin_source::{Diagnostic, File, Memory, Reads, Text, Tree, TreeName, TreePath};
use repin_yaml::{Map, Node, ParseCache, Scalar};

/// What Helm itself reads of a chart. Any other file matters only to a template that asks for it.
const PARTS: [&str; 10] = [
    "Chart.yaml",
    "Chart.lock",
    "requirements.yaml",
    "requirements.lock",
    "values.yaml",
    "values.schema.json",
    ".helmignore",
    "templates",
    "crds",
    "charts",
];

pub struct Contents {
    /// By path within the chart.
    pub files: BTreeMap<String, Arc<File>>,
    /// The chart's own values, over those of its subcharts.
    pub defaults: Node,
    /// What `Chart.yaml` holds.
    pub metadata: Node,
    /// One for each dependency that is not at hand. An empty chart stands in for it.
    pub gaps: Vec<Diagnostic>,
}

impl Contents {
    pub fn load(
        (tree, folder): (&Tree, &TreePath),
        parsed: &ParseCache,
        outside: &dyn Outside,
        reads: &mut Reads,
    ) -> Result<Self, Diagnostic> {
        let files = read_files(tree, folder, reads)?;
        let mut chart =
            Self { files, defaults: Node::null(), metadata: Node::null(), gaps: Vec::new() };
        if !chart.files.contains_key("Chart.yaml") {
            let folder = tree.name().qualify(folder);
            return Err(Diagnostic::new(format!("{folder} has no Chart.yaml")));
        }
        chart.metadata = chart.yaml("Chart.yaml", parsed)?;
        let locked = chart.dependencies("", ["Chart.lock", "requirements.lock"], parsed)?;
        for dependency in chart.dependencies("", ["Chart.yaml", "requirements.yaml"], parsed)? {
            let name = dependency.str_at(&["name"]).unwrap_or_default();
            if chart.subchart("", name, parsed).is_some() || chart.has_packed(name) {
                continue;
            }
            let pinned = locked.iter().find(|entry| entry.str_at(&["name"]) == Some(name));
            let version = pinned.unwrap_or(&dependency).str_at(&["version"]);
            let repository = dependency.str_at(&["repository"]).unwrap_or_default();
            let fetched = match repository.strip_prefix("file://") {
                Some(path) => (folder
                    .join(path)
                    .ok_or_else(|| "it is outside the repository".to_owned()))
                .and_then(|path| read_files(tree, &path, reads).map_err(|error| error.to_string())),
                None if repository.is_empty() => Err("it is not in `charts`".to_owned()),
                None => (outside.chart(repository, name, version).map_err(|why| why.to_string()))
                    .and_then(|tree| {
                        read_files(&tree, &TreePath::root(), reads)
                            .map_err(|error| error.to_string())
                    }),
            };
            let files = fetched.unwrap_or_else(|why| {
                let gap = format!("the subchart {name} is not rendered, because {why}");
                chart.gaps.push(Diagnostic::new(gap).at(dependency.span()));
                stand_in(name, version)
            });
            let folder = name.replace(['/', '.'], "-");
            chart.files.extend(
                files.into_iter().map(|(path, file)| (format!("charts/{folder}/{path}"), file)),
            );
        }
        chart.defaults = chart.values_under("", parsed)?;
        Ok(chart)
    }

    /// The files as a tree of their own, with `Chart.yaml` at its root.
    pub fn tree(&self) -> Tree {
        let files = self.files.iter().map(|(path, file)| (path, file.bytes()));
        Tree::new(TreeName::other("chart"), files.collect::<Memory>())
    }

    /// The file that Helm calls `NAME/templates/…`, with its path here.
    pub fn template(&self, name: &str) -> Option<(&String, &Arc<File>)> {
        self.files.get_key_value(name.split_once('/')?.1)
    }

    fn yaml(&self, path: &str, parsed: &ParseCache) -> Result<Node, Diagnostic> {
        self.files.get(path).map_or(Ok(Node::null()), |file| parsed.parse(file).first())
    }

    fn dependencies(
        &self,
        prefix: &str,
        files: [&str; 2],
        parsed: &ParseCache,
    ) -> Result<Vec<Node>, Diagnostic> {
        let mut all = Vec::new();
        for file in files {
            let file = self.yaml(&format!("{prefix}{file}"), parsed)?;
            all.extend(file.get("dependencies").map_or(&[][..], Node::items).iter().cloned());
        }
        Ok(all)
    }

    /// Each unpacked subchart of the chart at `prefix`: its name, and its own prefix.
    fn subcharts(&self, prefix: &str, parsed: &ParseCache) -> Vec<(Text, String)> {
        let folder = format!("{prefix}charts/");
        let below = self
            .files
            .range(folder.clone()..)
            .map_while(|(path, _)| Some((path, path.strip_prefix(&folder)?)));
        let found = below.filter_map(|(path, rest)| {
            let name = rest.strip_suffix("/Chart.yaml").filter(|name| !name.contains('/'))?;
            Some((
                self.yaml(path, parsed).ok()?.text_at(&["name"])?.clone(),
                format!("{folder}{name}/"),
            ))
        });
        found.collect()
    }

    fn subchart(&self, prefix: &str, name: &str, parsed: &ParseCache) -> Option<String> {
        self.subcharts(prefix, parsed)
            .into_iter()
            .find(|(found, _)| *found == name)
            .map(|(_, prefix)| prefix)
    }

    fn has_packed(&self, name: &str) -> bool {
        let start = format!("charts/{name}");
        let mut near =
            self.files.range(start.clone()..).map_while(|(path, _)| path.strip_prefix(&start));
        near.any(|rest| {
            let version =
                rest.strip_prefix("-v").or_else(|| rest.strip_prefix('-')).unwrap_or_default();
            rest == ".tgz"
                || rest.ends_with(".tgz")
                    && version.starts_with(|first: char| first.is_ascii_digit())
        })
    }

    fn values_under(&self, prefix: &str, parsed: &ParseCache) -> Result<Node, Diagnostic> {
        let dependencies =
            self.dependencies(prefix, ["Chart.yaml", "requirements.yaml"], parsed)?;
        let mut nested = Map::default();
        for (name, prefix) in self.subcharts(prefix, parsed) {
            let values = self.values_under(&prefix, parsed)?;
            let uses = dependencies.iter().filter(|entry| entry.text_at(&["name"]) == Some(&name));
            let mut keys: Vec<_> =
                uses.map(|entry| entry.text_at(&["alias"]).unwrap_or(&name)).collect();
            keys.extend(keys.is_empty().then_some(&name));
            if !values.entries().is_empty() {
                nested.extend(
                    keys.into_iter().map(|key| (Scalar::string(key.clone()), values.clone())),
                );
            }
        }
        let own = self.yaml(&format!("{prefix}values.yaml"), parsed)?;
        Ok(match own {
            Node::Map(_) if nested.is_empty() => own,
            Node::Map(_) => merge_values(&nested.into(), &own),
            _ => nested.into(),
        })
    }
}

/// Leaves out what the chart cannot see, such as the values files of other environments: a change to
/// one of those is then no change to the chart.
fn read_files(
    tree: &Tree,
    folder: &TreePath,
    reads: &mut Reads,
) -> Result<BTreeMap<String, Arc<File>>, Diagnostic> {
    let job = HelmJob::new(tree.clone(), folder.clone());
    let mut files = job.files(|name| PARTS.contains(&name)).map_err(Diagnostic::new)?;
    if files
        .iter()
        .any(|(path, file)| path.starts_with("templates/") && file.text().contains("Files"))
    {
        files = job.files(|name| !name.starts_with(".argocd-source")).map_err(Diagnostic::new)?;
    }
    files.iter().for_each(|(_, file)| reads.add_file(file));
    Ok(files.into_iter().collect())
}

/// An empty chart under a dependency's name, since Helm renders nothing while one is missing.
fn stand_in(name: &str, version: Option<&str>) -> BTreeMap<String, Arc<File>> {
    let version = version.filter(|version| repin_gosyntax::Version::parse(version).is_some());
    let chart = serde_json::json!({"apiVersion": "v2", "name": name, "version": version.unwrap_or("0.0.0")});
    BTreeMap::from([("Chart.yaml".to_owned(), File::detached(name, chart.to_string()))])
}
