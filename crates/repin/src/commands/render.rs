//! `render`: what `kustomize build` prints. It starts nothing that the folders do not call for.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::{Args, ValueEnum};
use rayon::prelude::*;
use repin_kustomize::{Build, Kustomize, LoadRestrictor, Object, Options, Order};
use repin_run::Workspace;
use repin_run::outside::{Host, Reach};
use repin_source::{Diagnostic, File, Folder, Span, Tree, TreeName, TreePath};

use super::render_in;
use crate::context::{Context, Format};
use crate::error::{Error, Result};
use crate::{Status, output};

#[derive(Args)]
pub struct Render {
    /// Folders that hold a kustomization [default: .]
    #[arg(value_name = "DIR", conflicts_with = "within")]
    folders: Vec<PathBuf>,
    /// Whether a kustomization may read files outside its own folder
    #[arg(long, value_name = "RULE", default_value = "LoadRestrictionsRootOnly")]
    load_restrictor: Restrictor,
    /// The order of objects, where the kustomization has no `sortOptions`
    #[arg(long, value_name = "ORDER", default_value = "legacy")]
    reorder: Reorder,
    /// Render `helmCharts`
    #[arg(long)]
    enable_helm: bool,
    /// The Helm program [default: helm]
    #[arg(long, value_name = "PROGRAM")]
    helm_command: Option<PathBuf>,
    /// The Kubernetes version that charts see, where their entry gives none
    #[arg(long, value_name = "VERSION")]
    helm_kube_version: Option<String>,
    /// An API version that charts see, where their entry gives none; repeatable
    #[arg(long, value_name = "VERSION")]
    helm_api_versions: Vec<String>,
    /// Label each object as managed by Kustomize
    #[arg(long)]
    enable_managedby_label: bool,
    /// Fetch no remote base, file or chart
    #[arg(long, conflicts_with = "remote")]
    offline: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Restrictor {
    #[value(name = "LoadRestrictionsRootOnly")]
    RootOnly,
    #[value(name = "LoadRestrictionsNone")]
    None,
}

#[derive(Clone, Copy, ValueEnum)]
enum Reorder {
    Legacy,
    None,
}

impl Render {
    pub fn run(self, context: &Context) -> Result {
        let format = context.format(&[])?;
        let objects = match context.within.is_empty() {
            true => self.build(context)?,
            false => {
                render_in::objects(context, self.offline)?.into_iter().map(Object::from).collect()
            }
        };
        // They live until the program ends, which is quicker than taking them apart.
        let objects = objects.leak();
        if format == Format::Json {
            let json = |object: &Object| {
                Ok(serde_json::from_str(&repin_yaml::to_json(&object.node)?)
                    .map_err(std::io::Error::from)?)
            };
            let objects = objects.iter().map(json).collect::<Result<Vec<serde_json::Value>>>()?;
            output::json(&serde_json::json!({"objects": objects}))?;
        } else {
            let text = repin_kustomize::print(objects)?;
            output::print(|out| out.write_all(text.as_bytes()))?;
        }
        Ok(Status::Done)
    }

    fn options(&self) -> Options {
        let reach = Reach {
            remote: !self.offline,
            helm_program: self.helm_command.clone(),
            ..Reach::default()
        };
        Options {
            load_restrictor: match self.load_restrictor {
                Restrictor::RootOnly => LoadRestrictor::RootOnly,
                Restrictor::None => LoadRestrictor::None,
            },
            outside: Arc::new(Host::new(reach)),
            order: match self.reorder {
                Reorder::Legacy => Order::Legacy,
                Reorder::None => Order::Fifo,
            },
            enable_helm: self.enable_helm,
            helm_kube_version: self.helm_kube_version.clone(),
            helm_api_versions: self.helm_api_versions.clone(),
            managed_by_label: self.enable_managedby_label,
        }
    }

    /// The objects of all folders. If one fails there are none, since a script would apply the rest.
    fn build(&self, context: &Context) -> Result<Vec<Object>> {
        let (here, options, dot) = (std::env::current_dir()?, self.options(), [PathBuf::from(".")]);
        let typed = if self.folders.is_empty() { &dot[..] } else { &self.folders };
        let places = typed
            .iter()
            .map(|folder| Place::find(folder, context.root.as_deref(), &here))
            .collect::<Result<Vec<_>>>()?;
        let builders = Box::leak(Box::new(BTreeMap::new()));
        for Place { root, fence, .. } in &places {
            builders.entry((root.clone(), fence.clone())).or_insert_with(|| {
                let tree = Tree::new(TreeName::here(), Folder::new(root))
                    .fenced(fence.clone().unwrap_or_default());
                Kustomize::new(tree, Arc::default(), options.clone())
            });
        }
        let build = |place: &Place| {
            builders[&(place.root.clone(), place.fence.clone())].build(&place.folder)
        };
        let builds: Vec<Build> = match &places[..] {
            [only] => vec![build(only)],
            _ => places.par_iter().map(build).collect(),
        };
        let (mut objects, mut errors) = (Vec::new(), Vec::new());
        for (place, build) in places.iter().zip(builds) {
            objects.extend(build.objects);
            for error in build.gaps.into_iter().map(|gap| gap.diagnostic).chain(build.error) {
                let error = if place.fence.is_some() {
                    seen_from(&here, &place.folder, error)
                } else {
                    error
                };
                if !errors.contains(&error) {
                    errors.push(error);
                }
            }
        }
        let Some(last) = errors.pop() else { return Ok(objects) };
        for error in errors {
            output::aside(format_args!("{}\n", output::diagnostic::error(&error)));
        }
        Err(last.into())
    }
}

/// A folder to build, within its tree.
struct Place {
    root: PathBuf,
    folder: TreePath,
    /// Outside any repository the tree is the whole machine, and links must stay within this folder.
    fence: Option<TreePath>,
}

impl Place {
    fn find(typed: &Path, root: Option<&Path>, here: &Path) -> Result<Self> {
        let unopened = |path: &Path, error| {
            Error::new(
                format!("cannot open {}: {error}", path.display()),
                "name a folder that holds a kustomization; for a deployment, use --in",
            )
        };
        let root = root
            .map(|root| root.canonicalize().map_err(|error| unopened(root, error)))
            .transpose()?;
        // As with Git, `-C` moves there first.
        let from_root = root.as_ref().and_then(|root| root.join(typed).canonicalize().ok());
        let real = from_root
            .map_or_else(|| typed.canonicalize(), Ok)
            .map_err(|error| unopened(typed, error))?;
        let repository = root.as_deref().or_else(|| Workspace::root_above(&real));
        let top = repository.or(real.ancestors().last()).unwrap_or(&real);
        let within = |path: &Path| TreePath::new(path.strip_prefix(top).ok()?.to_str()?);
        let outside = || {
            Error::new(
                format!("{} is not in {}", typed.display(), top.display()),
                "leave out -C, or give a root that holds it",
            )
        };
        let common = real.ancestors().find(|folder| here.starts_with(folder));
        let fence = repository.is_none().then(|| common.and_then(within).unwrap_or_default());
        Ok(Self { root: top.into(), folder: within(&real).ok_or_else(outside)?, fence })
    }
}

/// Shows the paths of a tree that is rooted at `/` from the current folder, or else in full.
fn seen_from(here: &Path, folder: &TreePath, mut error: Diagnostic) -> Diagnostic {
    let shown = |path: &str| {
        let full = Path::new("/").join(path);
        let near =
            full.strip_prefix(here).map(|near| if near.is_empty() { Path::new(".") } else { near });
        near.unwrap_or(&full).display().to_string()
    };
    let rename = |span: &mut Span| {
        if span.is_here() || *span.file().tree() == TreeName::nested() {
            *span = File::detached(&shown(span.path().as_str()), span.file().bytes())
                .span(span.range());
        }
    };
    error.span.iter_mut().for_each(rename);
    error.related.iter_mut().for_each(|(span, _)| rename(span));
    let top = folder.as_str().split('/').next();
    let words = error.message.split(' ').map(|word| {
        if word.split_once('/').map(|(first, _)| first) == top { shown(word) } else { word.into() }
    });
    error.message = words.collect::<Vec<_>>().join(" ");
    error
}
