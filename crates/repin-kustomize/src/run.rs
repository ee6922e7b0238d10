//! One build: goes depth first through kustomizations, and gathers what each gives.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use rayon::prelude::*;
use repin_source::{Diagnostic, EntryKind, File, Text, TreePath};
use repin_yaml::{Mode, Node, Str};

use crate::fields::Specs;
use crate::finish::vars::Var;
use crate::kustomization::Kustomization;
use crate::objects::Objects;
use crate::provenance::{Origin, Provenance};
use crate::remote::{GitAddress, is_web};
use crate::resource::{Resource, Type};
use crate::schema::{OpenApi, Schemas};
use crate::scope::Scope;
use crate::trail::Trail;
use crate::{
    Build, FILE_NAMES, Kustomize, LoadRestrictor, Object, Options, Result, kustomization_file,
};

const MAX_DEPTH: usize = 200;
/// Components are never shared, so a chain in which each includes the next twice doubles at each link.
const MAX_KUSTOMIZATIONS: usize = 100_000;

/// Below these, reading and parsing a kustomization's files is not worth waking other threads for.
const MANY_FILES: usize = 64;
const MANY_BYTES: usize = 48 << 10;

/// What kustomizations hand up.
#[derive(Default)]
pub(crate) struct Layer {
    pub(crate) objects: Objects,
    pub(crate) specs: Specs,
    pub(crate) vars: BTreeMap<Text, Var>,
}

/// A built base, from before name hashing.
pub(crate) struct Base {
    resources: Vec<Resource>,
    specs: Specs,
    vars: BTreeMap<Text, Var>,
    used_builtin: bool,
    pub(crate) trail: Arc<Trail>,
}

/// All that a base's result depends on, besides files.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct BaseKey {
    folder: TreePath,
    remote: Option<(String, Option<String>)>,
    helm_namespace: Option<Text>,
    /// Whether one is chosen; the custom one's text; and whether the built-in one stands beside that.
    schema: (bool, Option<(Text, bool)>),
    origin: Option<(Origin, Provenance)>,
}

pub(crate) struct Run<'a> {
    pub(crate) kustomize: &'a Kustomize,
    pub(crate) scope: Scope,
    /// The kustomizations that led here, outermost first.
    pub(crate) outer: Vec<Scope>,
    /// That of the base being built.
    pub(crate) trail: Trail,
    pub(crate) schemas: Schemas,
    pub(crate) provenance: Provenance,
    pub(crate) missing: Option<TreePath>,
    schema_text: Option<Text>,
    /// Whether a chart has taken its namespace from further out, since the base being built began.
    pub(crate) inherits_namespace: bool,
    count: usize,
}

impl<'a> Run<'a> {
    pub(crate) fn options(&self) -> &'a Options {
        &self.kustomize.options
    }

    /// Builds `folder`, with `given` in the place of its file, and with `objects` before its resources.
    pub(crate) fn build(
        kustomize: &'a Kustomize,
        folder: &TreePath,
        given: Option<(&Node, Mode)>,
        objects: Vec<Object>,
    ) -> Build {
        let scope = Scope {
            tree: kustomize.tree.clone(),
            folder: folder.clone(),
            remote: None,
            is_restricted: kustomize.options.load_restrictor == LoadRestrictor::RootOnly,
            helm_namespace: None,
            origin: None,
            file_name: FILE_NAMES[0],
            is_component: false,
            mode: given.map_or(Mode::Go, |(_, mode)| mode),
        };
        let mut run = Self {
            kustomize,
            scope,
            outer: Vec::new(),
            trail: Trail::default(),
            schemas: Schemas::default(),
            provenance: Provenance::default(),
            missing: None,
            schema_text: None,
            inherits_namespace: false,
            count: 0,
        };
        let result = run.top(given.map(|(node, _)| node), objects);
        let report = run.trail.report();
        match result {
            Ok(objects) => Build { objects, ..report },
            Err(error) => Build { error: Some(error), missing: run.missing, ..report },
        }
    }

    fn top(&mut self, given: Option<&Node>, objects: Vec<Object>) -> Result<Vec<Object>> {
        let (folder, EntryKind::Folder) = self.resolve(&self.scope.folder.clone())? else {
            return Err(Diagnostic::new(format!("{} is a file, not a folder", self.scope.folder))
                .with_help("name the folder that holds the kustomization"));
        };
        self.scope.folder = folder;
        let kustomization = self.open(given)?;
        self.provenance = Provenance::new(&kustomization.build_metadata);
        self.scope.origin = (!kustomization.build_metadata.is_empty()).then(Origin::default);
        let mut layer = Layer::default();
        for Object { node, chart, .. } in objects {
            let mut resource = Resource::new(node, &self.schemas);
            resource.chart = chart;
            layer.objects.push(resource)?;
        }
        self.apply(&kustomization, &mut layer)?;
        self.finish(&kustomization, layer)
    }

    /// Reads the kustomization of the current scope.
    fn open(&mut self, given: Option<&Node>) -> Result<Box<Kustomization>> {
        let folder = self.scope.folder.clone();
        self.note_folder(&folder);
        self.trail.folders.extend(self.scope.remote.is_none().then(|| folder.clone()));
        let kustomization = match given {
            Some(node) => Kustomization::read(node, self.scope.mode)?,
            None => {
                let path = kustomization_file(&self.scope.tree, &folder)?.ok_or_else(|| {
                    Diagnostic::new(format!(
                        "{} has no kustomization.yaml",
                        self.scope.tree.name().qualify(&folder)
                    ))
                    .with_help("name a folder that has one, or add one with `kustomize create --autodetect`")
                })?;
                self.scope.file_name =
                    FILE_NAMES.into_iter().find(|name| *name == path.name()).unwrap_or_default();
                let file = self.read(&path)?;
                Kustomization::read(&self.document(&file)?, Mode::Go)
                    .map_err(|error| error.at(file.span(0..0)))?
            }
        };
        self.scope.is_component = kustomization.is_component();
        if !kustomization.namespace.is_empty() {
            self.scope.helm_namespace = Some(kustomization.namespace.0.clone());
        }
        self.choose_schema(&kustomization)?;
        Ok(Box::new(kustomization))
    }

    fn choose_schema(&mut self, kustomization: &Kustomization) -> Result<()> {
        let setting = |name: &str| {
            kustomization
                .openapi
                .iter()
                .find(|(key, _)| key.as_str() == name)
                .map(|(_, value)| value)
        };
        let file = setting("path").map(|path| self.load(path)).transpose()?.flatten();
        match (file, setting("version")) {
            _ if self.schemas.is_chosen => {}
            (Some(_), Some(version)) => {
                return Err(Diagnostic::new("`openapi` has both a `path` and a `version`")
                    .at(version.span())
                    .with_help("keep one"));
            }
            (Some(file), None) => {
                self.schemas.custom = Some(Arc::new(OpenApi::new(&self.document(&file)?)));
                (self.schemas.is_chosen, self.schema_text) = (true, Some(Text::of(&file)));
            }
            (None, Some(version)) if !matches!(version.as_str(), "" | "v1.21.2") => {
                return Err(Diagnostic::new(format!(
                    "the schema of Kubernetes {version} is not built in"
                ))
                .at(version.span())
                .with_help("use v1.21.2, or give a `path`"));
            }
            (None, version) => {
                self.schemas.is_chosen = version.is_some_and(|version| !version.is_empty())
            }
        }
        Ok(())
    }

    /// Does all that one kustomization asks for.
    fn apply(&mut self, kustomization: &Kustomization, layer: &mut Layer) -> Result<()> {
        let had_schema = self.schemas.custom.is_some();
        self.add_resources(&kustomization.resources, layer)?;
        self.add_specs(kustomization, &mut layer.specs)?;
        self.generate(kustomization, &mut layer.objects)?;
        for path in &kustomization.components {
            self.add_component(path, layer).map_err(|error| included(error, path))?;
        }
        // A schema that one base brings also tells which objects of the others have no namespace.
        if !had_schema && self.schemas.custom.is_some() {
            layer.objects.edit_all(|resource| {
                resource.learn_scope(&self.schemas);
                Ok(())
            })?;
        }
        self.transform(kustomization, layer)?;
        kustomization.vars.iter().try_for_each(|var| var.register(layer))
    }

    fn add_specs(&mut self, kustomization: &Kustomization, specs: &mut Specs) -> Result<()> {
        let mut read = |paths: &[Str], parse: fn(&Node) -> Result<Specs>| {
            let mut all = Specs::default();
            for path in paths {
                if let Some(file) = self.load_document(path)? {
                    parse(&file)
                        .and_then(|more| all.merge(&more))
                        .map_err(|error| error.at(path.span()))?;
                }
            }
            Ok::<_, Diagnostic>(all)
        };
        let (configured, derived) = (
            read(&kustomization.configurations, Specs::configured)?,
            read(&kustomization.crds, Specs::from_crds)?,
        );
        let mut own = Specs::defaults();
        let merged = own
            .merge(&configured)
            .and_then(|()| specs.merge(&own))
            .and_then(|()| specs.merge(&derived));
        merged.map_err(|error| {
            error.at(kustomization
                .configurations
                .iter()
                .chain(&kustomization.crds)
                .find_map(|path| path.span()))
        })
    }

    pub(crate) fn add_resources(&mut self, paths: &[Str], layer: &mut Layer) -> Result<()> {
        self.parse_ahead(paths);
        paths.iter().try_for_each(|path| {
            self.add_resource(path, layer).map_err(|error| included(error, path))
        })
    }

    fn parse_ahead(&self, paths: &[Str]) {
        let (scope, parsed) = (&self.scope, &self.kustomize.parsed);
        let read = |path: &Str| scope.tree.read(&scope.folder.join(path)?).ok();
        if paths.len() >= MANY_FILES {
            paths.par_iter().filter_map(read).for_each(|file| drop(parsed.parse(&file)));
        } else if paths.len() > 1 {
            let files: Vec<_> = paths.iter().filter_map(read).collect();
            if files.iter().map(|file| file.text().len()).sum::<usize>() >= MANY_BYTES {
                files.par_iter().for_each(|file| drop(parsed.parse(file)));
            }
        }
    }

    fn add_resource(&mut self, path: &Text, layer: &mut Layer) -> Result<()> {
        let address = GitAddress::parse(path);
        let is_file = match &address {
            Some(address) if is_web(path) => !address.is_certain && self.is_web_file(path),
            Some(_) => {
                self.scope.folder.join(path).is_some_and(|path| self.scope.tree.is_file(&path))
            }
            None => is_web(path) || self.resolve(&self.scope.locate(path)?)?.1 == EntryKind::File,
        };
        if !is_file {
            return self.enter(path)?.map_or(Ok(()), |scope| self.add_base(scope, layer));
        }
        let Some(file) = self.load(path)? else { return Ok(()) };
        self.add_file(&file, path, &mut layer.objects)
    }

    /// An address that could also be that of a repository is a file if it looks like one, or serves objects.
    fn is_web_file(&self, url: &str) -> bool {
        let name = url.split(['?', '#']).next().unwrap_or_default();
        [".yaml", ".yml", ".json"].iter().any(|end| name.ends_with(end))
            || self.options().outside.file(url).is_ok_and(|file| self.objects_in(&file).is_ok())
    }

    fn add_file(&mut self, file: &Arc<File>, path: &str, objects: &mut Objects) -> Result<()> {
        self.objects_in(file)?.into_iter().try_for_each(|node| self.add_object(node, path, objects))
    }

    pub(crate) fn add_object(
        &mut self,
        node: Node,
        path: &str,
        objects: &mut Objects,
    ) -> Result<()> {
        self.schemas.meet(Type::of(&node));
        let mut resource = Resource::new(node, &self.schemas);
        if let Some(origin) = &self.scope.origin {
            origin.join(path).annotate(&mut resource);
        }
        objects.push(resource)
    }

    /// Applies the kustomization of `scope`, which must be a component or not, as `is_component` says.
    fn descend(&mut self, scope: Scope, is_component: bool, layer: &mut Layer) -> Result<()> {
        self.count += 1;
        if self.outer.len() >= MAX_DEPTH || self.count > MAX_KUSTOMIZATIONS {
            return Err(Diagnostic::new(format!(
                "this build passes the limit of {MAX_DEPTH} levels of kustomizations, or of \
                 {MAX_KUSTOMIZATIONS} in all"
            ))
            .with_help("flatten the chain, and include each component once"));
        }
        self.outer.push(mem::replace(&mut self.scope, scope));
        let result =
            self.open(None).and_then(|kustomization| {
                match (kustomization.is_component(), is_component) {
                    (true, false) => Err(Diagnostic::new("this is a Component")
                        .with_help("list it under `components`")),
                    (false, true) => Err(Diagnostic::new("this is not a Component")
                        .with_help("list it under `resources`, or give it `kind: Component`")),
                    _ => self.apply(&kustomization, layer),
                }
            });
        if let Some(outer) = self.outer.pop() {
            self.scope = outer;
        }
        result
    }

    fn add_component(&mut self, path: &Text, layer: &mut Layer) -> Result<()> {
        let Some(scope) = self.enter(path)? else { return Ok(()) };
        self.descend(scope, true, layer)?;
        // Kustomize hands the result up as it would a base's, and so checks it again.
        let specs = mem::take(&mut layer.specs);
        layer.specs.merge(&specs)?;
        layer.objects.check_unique()
    }

    fn add_base(&mut self, scope: Scope, layer: &mut Layer) -> Result<()> {
        let base = self.base(scope)?;
        base.resources.iter().try_for_each(|resource| layer.objects.push(resource.clone()))?;
        layer.specs.merge(&base.specs)?;
        base.vars.values().try_for_each(|var| var.add_to(&mut layer.vars))
    }

    /// The base in `scope`, built now or earlier.
    fn base(&mut self, scope: Scope) -> Result<Arc<Base>> {
        let (bases, was_chosen) = (&self.kustomize.bases, self.schemas.is_chosen);
        // Few bases have a chart, so most serve overlays in any namespace.
        let general = BaseKey {
            folder: scope.folder.clone(),
            remote: scope.remote.clone(),
            helm_namespace: None,
            schema: (
                was_chosen,
                self.schema_text.clone().map(|text| (text, self.schemas.used_builtin)),
            ),
            origin: scope.origin.clone().map(|origin| (origin, self.provenance)),
        };
        let particular = BaseKey {
            helm_namespace: Some(scope.helm_namespace.clone().unwrap_or_default()),
            ..general.clone()
        };
        for (key, inherits) in [(&general, false), (&particular, true)] {
            if let Some(base) = bases.get(key) {
                let mut folders = base.trail.all().into_iter().flat_map(|trail| &trail.folders);
                let cycle = folders.try_for_each(|folder| self.check_cycle(folder, &None));
                self.trail.add_base(Arc::clone(&base.trail));
                self.inherits_namespace |= inherits;
                self.schemas.used_builtin |= base.used_builtin;
                return cycle.map(|()| base);
            }
        }
        let outer = (mem::take(&mut self.trail), mem::take(&mut self.inherits_namespace));
        let mut layer = Layer::default();
        let result = self.descend(scope, false, &mut layer);
        let trail = Arc::new(mem::replace(&mut self.trail, outer.0));
        self.trail.add_base(Arc::clone(&trail));
        let key = if self.inherits_namespace { particular } else { general };
        self.inherits_namespace |= outer.1;
        result?;
        let Layer { objects, specs, vars } = layer;
        let used_builtin = self.schemas.used_builtin;
        let base =
            Arc::new(Base { resources: objects.into_vec(), specs, vars, used_builtin, trail });
        // A base that chooses the schema must do so in each build.
        if self.schemas.is_chosen == was_chosen {
            bases.get_or(&key, || Arc::clone(&base));
        }
        Ok(base)
    }
}

/// Adds a link to the chain of entries that led to an error.
fn included(error: Diagnostic, entry: &Text) -> Diagnostic {
    match error.span.is_none() || error.span == entry.span() {
        true => error.at(entry.span()),
        false => error.with_related(entry.span(), "included here"),
    }
}
