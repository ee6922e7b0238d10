//! Turns the paths that a kustomization names into files and folders, within what it may read.

use std::sync::Arc;

use repin_source::{
    Diagnostic, EntryKind, File, ReadError, Text, Tree, TreePath, nearest, redact_urls,
};
use repin_yaml::{Mode, Node};

use crate::provenance::Origin;
use crate::remote::{GitAddress, is_web};
use crate::run::Run;
use crate::{Gap, GapKind, OutsideError, Result};

/// Where a kustomization stands, and what it inherits from those that include it.
#[derive(Clone)]
pub(crate) struct Scope {
    pub(crate) tree: Tree,
    /// The real path, after links.
    pub(crate) folder: TreePath,
    /// The repository and revision, where the tree is not the build's own.
    pub(crate) remote: Option<(String, Option<String>)>,
    pub(crate) is_restricted: bool,
    /// The namespace for charts that have none.
    pub(crate) helm_namespace: Option<Text>,
    /// The way here from the top folder, when `buildMetadata` needs it.
    pub(crate) origin: Option<Origin>,
    pub(crate) file_name: &'static str,
    pub(crate) is_component: bool,
    pub(crate) mode: Mode,
}

impl Scope {
    pub(crate) fn locate(&self, path: &Text) -> Result<TreePath> {
        self.folder.join(path).filter(|_| !path.starts_with('/')).ok_or_else(|| {
            Diagnostic::new(format!("`{path}` lies outside the repository"))
                .at(path.span())
                .with_help("use a relative path that stays within it")
        })
    }
}

impl Run<'_> {
    pub(crate) fn note_folder(&mut self, folder: &TreePath) {
        if self.scope.remote.is_none() && self.scope.tree.name().is_here() {
            self.trail.reads.add_folder(folder);
        }
    }

    /// The real path of what `path` names.
    pub(crate) fn resolve(&mut self, path: &TreePath) -> Result<(TreePath, EntryKind)> {
        self.scope.tree.resolve(path).map_err(|error| self.unreadable(error))
    }

    pub(crate) fn unreadable(&mut self, error: ReadError) -> Diagnostic {
        let diagnostic = Diagnostic::new(&error);
        let ReadError::Missing(path) = error else { return diagnostic };
        let folder = path.parent().unwrap_or_default();
        self.note_folder(&folder);
        let entries = self.scope.tree.list(&folder).unwrap_or_default();
        let help = match nearest(path.name(), entries.iter().map(|entry| &entry.name)) {
            Some(near) => format!("change the name to `{near}`"),
            None => "add it, or remove this entry".into(),
        };
        self.missing = self.scope.remote.is_none().then_some(path);
        diagnostic.with_help(help)
    }

    /// The file that `path` names; `None` after noting a gap.
    pub(crate) fn load(&mut self, path: &Text) -> Result<Option<Arc<File>>> {
        if is_web(path) {
            let file = self.options().outside.file(path);
            return self.or_gap(file, GapKind::RemoteFile, path);
        }
        let located = self.scope.locate(path)?;
        self.read(&located).map(Some).map_err(|error| error.at(path.span()))
    }

    pub(crate) fn read(&mut self, path: &TreePath) -> Result<Arc<File>> {
        if self.scope.is_restricted && !self.resolve(path)?.0.is_within(&self.scope.folder) {
            return Err(Diagnostic::new(format!(
                "{path} is not in or below the folder of this kustomization"
            ))
            .with_help(
                "move it there, include its folder as a base, or pass `--load-restrictor \
                 LoadRestrictionsNone`",
            ));
        }
        let file = self.scope.tree.read(path).map_err(|error| self.unreadable(error))?;
        self.trail.reads.add_file(&file);
        Ok(file)
    }

    /// The first document of a file, which is all that counts in any but a file of objects.
    pub(crate) fn document(&self, file: &Arc<File>) -> Result<Node> {
        let parsed = self.kustomize.parsed.parse(file);
        match parsed.documents.first() {
            Some(first) => Ok(first.clone()),
            None => parsed.first(),
        }
    }

    pub(crate) fn load_document(&mut self, path: &Text) -> Result<Option<Node>> {
        self.load(path)?.map(|file| self.document(&file)).transpose()
    }

    pub(crate) fn objects_in(&self, file: &Arc<File>) -> Result<Vec<Node>> {
        crate::load::objects_in(&Text::of(file), &self.kustomize.parsed.parse(file))
    }

    /// What is not at hand becomes a gap, and `None`.
    pub(crate) fn or_gap<T>(
        &mut self,
        answer: Result<T, OutsideError>,
        kind: GapKind,
        named: &Text,
    ) -> Result<Option<T>> {
        let name = redact_urls(named).to_string();
        let what = match kind {
            GapKind::RemoteBase => "the remote base",
            GapKind::RemoteFile => "the remote file",
            GapKind::Chart => "the chart",
            GapKind::Plugin | GapKind::Transformer => "the plugin",
        };
        match answer {
            Ok(value) => Ok(Some(value)),
            Err(OutsideError::Failed(why)) => {
                Err(Diagnostic::new(format!("{what} {name} failed: {why}")).at(named.span()))
            }
            Err(OutsideError::Unavailable(why)) => {
                let diagnostic =
                    Diagnostic::new(format!("{what} {name} is not available, because {why}"))
                        .at(named.span());
                self.trail.add_gap(Gap { kind, name, diagnostic });
                Ok(None)
            }
        }
    }

    /// An error for lack of an object, unless a gap may hold that object.
    pub(crate) fn lacking(&self, error: Diagnostic) -> Result<()> {
        if self.trail.has_gap() { Ok(()) } else { Err(error) }
    }

    /// The scope of the kustomization in a folder or a Git repository; `None` after noting a gap.
    pub(crate) fn enter(&mut self, path: &Text) -> Result<Option<Scope>> {
        let mut scope = Scope { mode: Mode::Go, ..self.scope.clone() };
        scope.origin = scope.origin.map(|origin| origin.join(path));
        let folder = match GitAddress::parse(path) {
            Some(address) => {
                let tree = self.options().outside.git(&address.url, address.reference.as_deref());
                let Some(tree) = self.or_gap(tree, GapKind::RemoteBase, path)? else {
                    return Ok(None);
                };
                (scope.tree, scope.folder, scope.is_restricted) = (tree, TreePath::root(), true);
                scope.remote = Some((address.url, address.reference));
                let folder = scope.locate(&address.folder.into())?;
                scope
                    .tree
                    .resolve(&folder)
                    .map_err(|error| Diagnostic::new(format!("{error} in that repository")))?
            }
            None => self.resolve(&scope.locate(path)?)?,
        };
        let (folder, EntryKind::Folder) = folder else {
            return Err(Diagnostic::new(ReadError::NotAFolder(folder.0))
                .with_help("name the folder that holds the kustomization"));
        };
        scope.folder = folder;
        self.check_cycle(&scope.folder, &scope.remote)?;
        Ok(Some(scope))
    }

    /// A folder may not be, nor hold, one that is being built.
    pub(crate) fn check_cycle(
        &self,
        folder: &TreePath,
        remote: &Option<(String, Option<String>)>,
    ) -> Result<()> {
        let mut open = self.outer.iter().chain([&self.scope]);
        match open.find(|open| open.remote == *remote && open.folder.is_within(folder)) {
            None => Ok(()),
            Some(open) if open.folder == *folder => {
                Err(Diagnostic::new(format!("{folder} includes itself"))
                    .with_help("remove one of the entries in this cycle"))
            }
            Some(open) => Err(Diagnostic::new(format!(
                "{} cannot include {folder}, which holds it",
                open.folder
            ))
            .with_help("Kustomize takes that for a cycle; move the base into a folder of its own")),
        }
    }
}
