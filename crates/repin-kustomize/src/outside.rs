//! What a render needs from beyond its tree: remote files, charts and Helm.

use std::sync::Arc;

use repin_source::{File, ReadError, Reads, Tree, TreePath};

/// Links to folders can make a small chart endless.
const MAX_CHART_FILES: usize = 50_000;

/// The one way out of the tree. Each answer may be a refusal, which becomes a gap.
pub trait Outside: Send + Sync {
    /// A Git repository at a branch, tag or commit; `None` is its default branch.
    fn git(&self, url: &str, reference: Option<&str>) -> Result<Tree, OutsideError>;
    /// A file at an HTTP or HTTPS address.
    fn file(&self, url: &str) -> Result<Arc<File>, OutsideError>;
    /// A chart from a chart repository or an `oci://` address, with `Chart.yaml` at the tree's root.
    fn chart(
        &self,
        repository: &str,
        name: &str,
        version: Option<&str>,
    ) -> Result<Tree, OutsideError>;
    /// What `helm template` prints, as a detached file.
    fn helm_template(&self, job: &HelmJob) -> Result<Arc<File>, OutsideError>;
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OutsideError {
    /// It cannot be had here, which says nothing against the repository. The text follows "because".
    #[error("{0}")]
    Unavailable(String),
    /// It was at hand and failed, as it would in the cluster: a chart's template is broken.
    #[error("{0}")]
    Failed(String),
}

/// One run of `helm template`.
#[derive(Clone)]
pub struct HelmJob {
    pub tree: Tree,
    /// The folder with `Chart.yaml`, or a packed chart.
    pub chart: TreePath,
    /// Without one Helm makes a name up.
    pub release_name: Option<String>,
    pub name_template: Option<String>,
    pub namespace: Option<String>,
    /// The contents of values files. Later ones win.
    pub values: Vec<Vec<u8>>,
    pub parameters: Vec<HelmParameter>,
    pub include_crds: bool,
    pub skip_tests: bool,
    pub skip_hooks: bool,
    pub skip_schema_validation: bool,
    pub kube_version: Option<String>,
    pub api_versions: Vec<String>,
}

/// `NAME=VALUE`, in Helm's own syntax for the flag.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum HelmParameter {
    Set(String),
    SetString(String),
}

impl HelmJob {
    /// A job with no values and no flags.
    pub fn new(tree: Tree, chart: TreePath) -> Self {
        Self {
            tree,
            chart,
            release_name: None,
            name_template: None,
            namespace: None,
            values: Vec::new(),
            parameters: Vec::new(),
            include_crds: false,
            skip_tests: false,
            skip_hooks: false,
            skip_schema_validation: false,
            kube_version: None,
            api_versions: Vec::new(),
        }
    }

    /// The files of an unpacked chart by their path within it, with links followed as Helm follows
    /// them. `wanted` chooses among the names at the chart's top.
    pub fn files(
        &self,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<(String, Arc<File>)>, ReadError> {
        let (mut files, mut folders, mut seen) = (Vec::new(), vec![TreePath::root()], 0);
        while let Some(inner) = folders.pop() {
            let folder = self.chart.join(inner.as_str()).unwrap_or_default();
            for entry in self.tree.list(&folder)?.iter() {
                if entry.name == ".git" || inner.is_root() && !wanted(&entry.name) {
                    continue;
                }
                seen += 1;
                if seen > MAX_CHART_FILES {
                    let why = format!("it has more than the limit of {MAX_CHART_FILES} files");
                    return Err(ReadError::Io(self.chart.clone(), why));
                }
                match self.tree.read(&folder.child(&entry.name)) {
                    Err(ReadError::NotAFile(_)) => folders.push(inner.child(&entry.name)),
                    file => files.push((inner.child(&entry.name).to_string(), file?)),
                }
            }
        }
        Ok(files)
    }

    /// Notes every file and folder of the chart, since Helm may look at any of them.
    pub fn note_reads(&self, reads: &mut Reads) {
        let below = self.tree.walk(&self.chart).into_iter().flatten();
        for path in below.chain([self.chart.clone()]) {
            if let Ok(file) = self.tree.read(&path) {
                reads.add_file(&file);
                if file.tree().is_here() {
                    reads.add_folder(&file.path().parent().unwrap_or_default());
                }
            }
        }
    }
}

/// Has nothing.
pub struct Offline;

impl Offline {
    fn refuse<T>() -> Result<T, OutsideError> {
        Err(OutsideError::Unavailable("nothing outside the repository is at hand".into()))
    }
}

impl Outside for Offline {
    fn git(&self, _: &str, _: Option<&str>) -> Result<Tree, OutsideError> {
        Self::refuse()
    }

    fn file(&self, _: &str) -> Result<Arc<File>, OutsideError> {
        Self::refuse()
    }

    fn chart(&self, _: &str, _: &str, _: Option<&str>) -> Result<Tree, OutsideError> {
        Self::refuse()
    }

    fn helm_template(&self, _: &HelmJob) -> Result<Arc<File>, OutsideError> {
        Self::refuse()
    }
}
