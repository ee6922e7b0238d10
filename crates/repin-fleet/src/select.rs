//! Which deployments `--in` means.

use std::collections::BTreeSet;

use globset::{Glob, GlobMatcher};
use repin_source::{Diagnostic, TreePath, nearest};

use crate::fleet::full_name;
use crate::{Deployment, Fleet};

/// A name, a folder or a glob for either.
struct Wanted<'a> {
    text: &'a str,
    /// The text as a folder is spelt: without `./` or a last `/`.
    folder: String,
    glob: Option<GlobMatcher>,
}

impl<'a> Wanted<'a> {
    fn new(text: &'a str) -> Self {
        let folder = TreePath::new(text)
            .filter(|_| !text.is_empty())
            .map_or_else(|| text.into(), |path| path.to_string());
        let glob = text.contains(['*', '?', '[', '{']).then(|| Glob::new(&folder).ok()).flatten();
        Self { text, folder, glob: glob.map(|glob| glob.compile_matcher()) }
    }

    fn is(&self, name: &str) -> bool {
        !name.is_empty()
            && (name == self.text
                || name == self.folder
                || self.glob.as_ref().is_some_and(|glob| glob.is_match(name)))
    }

    fn names(&self, deployment: &Deployment) -> bool {
        self.is(&deployment.name)
            || self.is(&full_name(&deployment.namespace, &deployment.name))
            || deployment.folder.as_ref().is_some_and(|folder| self.is(&folder.to_string()))
    }
}

impl Fleet {
    /// The indexes of the deployments with this id, name, `namespace/name` or folder; of those in
    /// the cluster with this entry folder; or of those that `CLUSTER:NAME` means. Globs work, and so
    /// does a folder's last part where that is clear.
    pub fn select(&self, text: &str) -> Result<Vec<usize>, Diagnostic> {
        let whole = Wanted::new(text);
        let split =
            text.rsplit_once(':').map(|(cluster, name)| (Wanted::new(cluster), Wanted::new(name)));
        let clusters = self.clusters.iter().map(|cluster| {
            let name = cluster.to_string();
            let is_named = |(wanted, _): &(Wanted<'_>, _)| {
                wanted.is(&name) || wanted.is(cluster.folder.name())
            };
            (
                whole.is(&name) || whole.is(&cluster.folder.to_string()),
                split.as_ref().is_some_and(is_named),
            )
        });
        let clusters: Vec<_> = clusters.collect();
        let is_meant = |deployment: &Deployment| {
            let (is_all, is_searched) =
                deployment.cluster.map_or((false, false), |index| clusters[index]);
            is_all
                || deployment.id == text
                || whole.names(deployment)
                || (is_searched && split.as_ref().is_some_and(|(_, name)| name.names(deployment)))
        };
        let all = self.deployments.iter().enumerate();
        let found: Vec<_> = all.filter(|(_, one)| is_meant(one)).map(|(index, _)| index).collect();
        if !found.is_empty() {
            return Ok(found);
        }
        self.only_folder_named(text)
            .map_or_else(|| Err(self.nothing_named(&whole)), |folder| self.select(&folder))
    }

    /// The one cluster or, where there is none, the one deployment's folder whose last part this is.
    fn only_folder_named(&self, name: &str) -> Option<String> {
        let clusters = self.clusters.iter().filter(|cluster| cluster.folder.name() == name);
        let mut named: BTreeSet<String> = clusters.map(ToString::to_string).collect();
        if named.is_empty() {
            let folders = self.deployments.iter().filter_map(|one| one.folder.as_ref());
            named.extend(folders.filter(|one| one.name() == name).map(ToString::to_string));
        }
        named.pop_first().filter(|_| named.is_empty() && !name.is_empty())
    }

    fn nothing_named(&self, wanted: &Wanted<'_>) -> Diagnostic {
        let folders = self.deployments.iter().filter_map(|one| one.folder.as_ref());
        let mut names: Vec<_> = self.clusters.iter().map(ToString::to_string).collect();
        names.extend(folders.map(ToString::to_string));
        names.extend(self.deployments.iter().flat_map(|one| [one.id.clone(), one.name.clone()]));
        names.retain(|name| !name.is_empty());
        let ending = format!("/{}", wanted.folder);
        let near = names
            .iter()
            .find(|name| name.ends_with(&ending))
            .or_else(|| nearest(&wanted.folder, &names));
        let help = match (near, self.deployments.first()) {
            (Some(near), _) => format!("change it to `{near}`"),
            (None, Some(first)) => {
                format!("`repin images` lists the deployments, such as `{}`", first.id)
            }
            (None, None) => {
                "this repository has no kustomization, Flux Kustomization or Argo CD Application"
                    .into()
            }
        };
        Diagnostic::new(format!("no deployment or cluster matches `{}`", wanted.text))
            .with_help(help)
    }
}
