//! An Application: each of its sources is found, given a tool and rendered.

use repin_gosyntax::Version;
use repin_kustomize::{FILE_NAMES, ObjectId, overwritten};
use repin_source::{Diagnostic, Span, Text, Tree, TreePath, Writer};
use repin_yaml::{Mode, Node, decode};
use rustc_hash::FxHashMap;

use super::directory::start;
use super::edit::ImageOverride;
use super::environment::Environment;
use super::source::{self, Address, Layers, Parameters, SourceType};
use super::verdict::Verdict;
use super::{chart, directory, kustomize, named_revision};
use crate::helm::{Chart, Stop, flatten, in_namespace};
use crate::role::{items, word};
use crate::scope::Scope;
use crate::{Object, Render};

pub struct Application<'a> {
    pub scope: &'a Scope<'a>,
    pub id: ObjectId,
    /// The namespace of objects that name none.
    pub destination: String,
    node: &'a Node,
}

/// One source as it was rendered.
#[derive(Clone, Debug)]
pub struct Source {
    /// Its entry in the Application.
    pub node: Node,
    pub layers: Layers,
    pub parameters: Parameters,
    pub environment: Environment,
    pub kind: SourceType,
    /// Its folder, and the Application's own override file there, where that is in this repository.
    pub folder: Option<(TreePath, TreePath)>,
    /// The index of its release.
    pub release: Option<usize>,
    /// The values files that it names in this repository, lowest first.
    pub value_files: Vec<TreePath>,
    pub verdicts: Vec<Verdict>,
}

impl Source {
    pub fn span(&self) -> Option<Span> {
        self.node.span()
    }

    /// The overrides of the list that wins.
    pub fn image_overrides(&self) -> Result<Vec<ImageOverride>, Diagnostic> {
        let images = self.parameters.kustomize.iter().flat_map(|block| &block.images);
        images.map(|image| ImageOverride::parse(&self.environment.expand(image))).collect()
    }
}

pub fn render(scope: &Scope, node: &Node) -> Render {
    let destination = word(node, &["spec", "destination", "namespace"]).to_owned();
    let application = Application { scope, id: ObjectId::of(node), destination, node };
    let mut render = Render::default();
    if source::sources(node).is_empty() {
        let help = "add `spec.source` or `spec.sources`";
        render.fail(
            Diagnostic::new("this Application has no source").at(node.span()).with_help(help),
        );
    }
    // Where each object stands in the order of sources: its own list's length after each of them.
    let mut ends = Vec::new();
    for source in source::sources(node) {
        let done = application.render(source, &mut render);
        render.unless_stopped(done.map_err(|stop| stop.at(source.span())));
        ends.push((render.objects.len(), render.releases.len()));
    }
    settle(&mut render, &application.destination, &ends);
    render
}

impl Application<'_> {
    fn render(&self, node: &Node, render: &mut Render) -> Result<(), Stop> {
        let address: Address = decode(node, Mode::Go)?;
        let mut source = Source {
            node: node.clone(),
            layers: Layers::of(node),
            parameters: Parameters::default(),
            environment: self.environment(&address),
            kind: SourceType::Helm,
            folder: None,
            release: None,
            value_files: Vec::new(),
            verdicts: Vec::new(),
        };
        let place = if !address.chart.is_empty() {
            self.pull(&address)
        } else if address.path.is_empty()
            && self.node.at(&["spec", "sources"]).is_some()
            && !address.url.starts_with("oci://")
        {
            return Ok(());
        } else {
            self.folder(&address, render)?
        };
        if let Ok((tree, folder)) = &place {
            let own = source::own_file(tree, folder, self.node);
            let files = [folder.child(source::SHARED_FILE), own.clone()];
            source.layers.read(tree, &files, &self.scope.world.parsed, &mut render.reads)?;
            source.folder = tree.name().is_here().then(|| (folder.clone(), own));
        }
        source.parameters = source.layers.parameters()?;
        let done = match place {
            Ok((tree, folder)) => self.render_folder(&mut source, tree, folder, render),
            Err(gap) if !address.chart.is_empty() || source.parameters.helm.is_some() => {
                chart::render(self, &mut source, Chart::Unknown(gap), render)
            }
            Err(gap) => {
                let is_kustomize = source.parameters.kustomize.is_some();
                source.kind =
                    if is_kustomize { SourceType::Kustomize } else { SourceType::Directory };
                Err(Stop::Unknown(gap))
            }
        };
        render.notes.sources.push(source);
        done
    }

    fn render_folder(
        &self,
        source: &mut Source,
        tree: Tree,
        folder: TreePath,
        render: &mut Render,
    ) -> Result<(), Stop> {
        source.kind = source.parameters.source_type(&tree, &folder)?;
        match source.kind {
            SourceType::Kustomize => kustomize::render(self, source, (&tree, &folder), render),
            SourceType::Helm => {
                chart::render(self, source, Chart::Folder { tree, path: folder }, render)
            }
            SourceType::Directory => {
                let block = source.parameters.directory.clone().unwrap_or_default();
                let objects =
                    directory::read((&tree, &folder), &block, &self.scope.world.parsed, render)?;
                render.objects.extend(flatten(objects).into_iter().map(Object::from));
                Ok(())
            }
            SourceType::Plugin => {
                let at = source.parameters.plugin.as_ref().and_then(Node::span);
                Err(Stop::Unknown(
                    Diagnostic::new("this source needs a plugin, and repin runs none").at(at),
                ))
            }
        }
    }

    fn pull(&self, address: &Address) -> Result<(Tree, TreePath), Diagnostic> {
        // Argo CD takes an address without a scheme for an OCI registry.
        let scheme = if address.url.contains("://") { "" } else { "oci://" };
        let (url, version) =
            (format!("{scheme}{}", address.url), named_revision(&address.target_revision));
        match Chart::pull(self.scope, &url, &address.chart, version, address.chart.span()) {
            Chart::Folder { tree, path } => Ok((tree, path)),
            Chart::Unknown(gap) => Err(gap),
        }
    }

    /// The source's folder, or the gap that it leaves.
    fn folder(
        &self,
        address: &Address,
        render: &mut Render,
    ) -> Result<Result<(Tree, TreePath), Diagnostic>, Diagnostic> {
        let path = &address.path;
        let gap = |why: &str| Ok(Err(Diagnostic::new(why).at(address.url.span())));
        if address.url.starts_with("oci://") {
            return gap("this source is an OCI artifact, which repin does not read");
        }
        let wrong = |why: &str| Diagnostic::new(format!("the path {path} {why}")).at(path.span());
        if path.starts_with('/') {
            return Err(wrong("is absolute")
                .with_help("write it from the repository's root, without the first `/`"));
        }
        let folder = TreePath::new(path).ok_or_else(|| wrong("leaves the repository"))?;
        // Every repository has a root, so only what is in it can tell.
        let exists =
            |tree: &Tree| tree.is_folder(&folder) && (!folder.is_root() || is_package(tree));
        let located = super::locate(self.scope, &address.url, &address.target_revision, exists);
        // Even where it is not built, the kustomization is this Application's, and no deployment of its own.
        if let Ok(tree) = &located {
            let files = FILE_NAMES.iter().filter_map(|name| tree.read(&folder.child(name)).ok());
            files.for_each(|file| render.reads.add_file(&file));
        }
        let tree = match located.and_then(|tree| self.at_revision(tree, address)) {
            Ok(tree) => tree,
            Err(gap) => return Ok(Err(gap)),
        };
        if tree.name().is_here() {
            render.reads.add_folder(&folder);
            render.notes.folder.get_or_insert_with(|| folder.clone());
            let branch = named_revision(&address.target_revision)
                .map(|name| name.trim_start_matches("refs/heads/"));
            render.notes.branch = render.notes.branch.take().or(branch.map(str::to_owned));
        }
        if tree.is_folder(&folder) {
            return Ok(Ok((tree, folder)));
        }
        if path.contains("${") {
            return gap("the path of this source holds a variable that is not in Git");
        }
        let elsewhere =
            crate::entry::elsewhere(self.scope.world, 0, &folder).filter(|_| tree.name().is_here());
        elsewhere
            .map(|gap| Err(gap.at(path.span())))
            .ok_or_else(|| wrong("is no folder of the repository"))
    }

    fn at_revision(&self, tree: Tree, address: &Address) -> Result<Tree, Diagnostic> {
        let (url, revision) = (&address.url, address.target_revision.as_str());
        if !tree.name().is_here() || !is_fixed(revision) {
            return Ok(tree);
        }
        self.scope.fetch(url, Some(revision)).map_err(|_| {
            Diagnostic::new(format!(
                "this source is held at {revision}, so the files here do not reach it"
            ))
            .at(address.target_revision.span())
            .with_help("fetch that revision with `--remote`")
        })
    }

    /// For a path that starts with `$name/`: that name, and the rest.
    pub fn reference<'t>(&self, path: &'t str) -> Option<(&'t str, &'t str)> {
        let (name, rest) = path.strip_prefix('$')?.split_once('/')?;
        (!name.starts_with(['{', '$']) && !name.starts_with("ARGOCD_")).then_some((name, rest))
    }

    /// The repository of the source with `ref: name`.
    pub fn referenced(&self, name: &str) -> Result<Tree, Stop> {
        let sources = source::sources(self.node);
        let source =
            sources.iter().find(|source| word(source, &["ref"]) == name).ok_or_else(|| {
                Diagnostic::new(format!("no source has `ref: {name}`"))
                    .with_help("add it to the source that holds the values")
            })?;
        let address: Address = decode(source, Mode::Go)?;
        if !address.chart.is_empty() {
            return Err(Diagnostic::new(format!(
                "`${name}` names a chart, and must name a Git repository"
            ))
            .into());
        }
        let files = sources.iter().flat_map(|source| items(source, &["helm", "valueFiles"]));
        let paths =
            files.filter_map(|file| self.reference(file.as_str()?)).filter(|(own, _)| *own == name);
        let paths: Vec<_> = paths.map(|(_, path)| start(path)).collect();
        let exists =
            |tree: &Tree| paths.is_empty() || paths.iter().any(|path| tree.resolve(path).is_ok());
        let located = super::locate(self.scope, &address.url, &address.target_revision, exists);
        located.and_then(|tree| self.at_revision(tree, &address)).map_err(Stop::Unknown)
    }

    fn environment(&self, address: &Address) -> Environment {
        let project = self.node.text_at(&["spec", "project"]).cloned().unwrap_or_default();
        Environment(vec![
            ("NAME", source::instance_name(self.node).into()),
            ("NAMESPACE", Text::from(self.destination.as_str())),
            ("PROJECT_NAME", project),
            ("SOURCE_REPO_URL", address.url.0.clone()),
            ("SOURCE_PATH", address.path.0.clone()),
            ("SOURCE_TARGET_REVISION", address.target_revision.0.clone()),
        ])
    }
}

fn is_package(tree: &Tree) -> bool {
    let mut names = FILE_NAMES.iter().chain(&["Chart.yaml"]);
    names.any(|name| tree.is_file(&TreePath::root().child(name)))
}

/// Whether a revision is a commit or a release, which no new commit moves.
fn is_fixed(revision: &str) -> bool {
    let is_commit = revision.len() >= 7 && revision.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_release = revision.matches('.').count() >= 2 && Version::parse(revision).is_some();
    is_commit || is_release || revision.starts_with("refs/tags/")
}

/// Gives objects the destination's namespace. Of two that are then one object, the later wins.
fn settle(render: &mut Render, namespace: &str, ends: &[(usize, usize)]) {
    let mut plain = std::mem::take(&mut render.objects).into_iter();
    let (mut all, mut done) = (Vec::new(), (0, 0));
    for &end in ends {
        all.extend(plain.by_ref().take(end.0 - done.0).map(|object| (None, object)));
        for (index, release) in (done.1..).zip(&mut render.releases[done.1..end.1]) {
            let manifests = release.manifests.as_mut().map_or_default(std::mem::take);
            all.extend(manifests.into_iter().map(|object| (Some(index), object)));
        }
        done = end;
    }
    let mut kept: Vec<Option<(Option<usize>, Object)>> = Vec::with_capacity(all.len());
    let mut places = FxHashMap::default();
    for (release, object) in all {
        let mut object = in_namespace(object, namespace);
        let id = ObjectId::of(&object.node);
        if !id.name.is_empty()
            && let Some((_, old)) =
                places.insert(id, kept.len()).and_then(|place| kept[place].take())
        {
            object.node = overwritten(
                &object.node,
                Some(&old.node),
                Writer::Patch,
                object.node.span().as_ref(),
            );
        }
        kept.push(Some((release, object)));
    }
    for (release, object) in kept.into_iter().flatten() {
        let manifests = release.and_then(|index| render.releases[index].manifests.as_mut().ok());
        manifests.unwrap_or(&mut render.objects).push(object);
    }
}
