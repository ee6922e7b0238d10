//! The git generator: one set of parameters for each folder, or for each object in a file.

use repin_gosyntax::Glob;
use repin_source::{Diagnostic, Reads, Text, Tree, TreePath};
use repin_yaml::{Map, Mode, Node, Scalar, Seq, Str, decode};
use serde::Deserialize;

use super::generate::{Generators, as_sets};
use super::template::{Syntax, flatten, normalize};
use crate::argo::directory::{self, candidates, start};
use crate::helm::Stop;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Settings {
    #[serde(rename = "repoURL")]
    url: Str,
    revision: Str,
    directories: Vec<Item>,
    files: Vec<Item>,
    path_param_prefix: String,
    values: Option<Node>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Item {
    path: Str,
    exclude: bool,
}

pub fn generate(
    generators: &mut Generators,
    settings: &Node,
    outer: &Map,
) -> Result<Vec<Map>, Stop> {
    let settings: Settings = decode(settings, Mode::Go)?;
    let syntax = generators.syntax;
    let items = || settings.directories.iter().chain(&settings.files);
    if items().next().is_none() {
        return Err(Diagnostic::new("a git generator needs `directories` or `files`").into());
    }
    let exists = |tree: &Tree| items().any(|item| tree.resolve(&start(&item.path)).is_ok());
    let tree = crate::argo::locate(generators.scope, &settings.url, &settings.revision, exists)
        .map_err(Stop::Unknown)?;
    let reads = &mut *generators.reads;
    let mut sets = Vec::new();
    if settings.directories.is_empty() {
        for path in files(&tree, &settings.files, reads)? {
            let file = tree.read(&path).map_err(Diagnostic::new)?;
            reads.add_file(&file);
            let objects = match generators.scope.world.parsed.parse(&file).first()? {
                Node::Seq(objects) => as_sets(&objects)?,
                empty if empty.is_null() => vec![Map::default()],
                object => as_sets(&[object])?,
            };
            for object in objects {
                let set = if syntax == Syntax::Legacy { flatten(&object) } else { object };
                let folder = path.parent().unwrap_or_default();
                sets.push(with_path(
                    set,
                    syntax,
                    &settings.path_param_prefix,
                    &folder,
                    Some(path.name()),
                ));
            }
        }
    } else {
        for folder in folders(&tree, &settings.directories, reads)? {
            sets.push(with_path(
                Map::default(),
                syntax,
                &settings.path_param_prefix,
                &folder,
                None,
            ));
        }
    }
    let Some(values) = settings.values.filter(|values| !values.entries().is_empty()) else {
        return Ok(sets);
    };
    for set in &mut sets {
        let known: Map = set.iter().chain(outer.iter()).cloned().collect();
        let mut filled = Map::default();
        filled.set("values", syntax.with(&known).node(&values)?);
        set.extend(
            if syntax == Syntax::Legacy { flatten(&filled) } else { filled }.iter().cloned(),
        );
    }
    Ok(sets)
}

fn folders(tree: &Tree, items: &[Item], reads: &mut Reads) -> Result<Vec<TreePath>, Diagnostic> {
    let glob = |item: &Item| {
        Glob::new(&item.path).map_err(|error| Diagnostic::new(error).at(item.path.span()))
    };
    let excludes: Vec<Glob> =
        items.iter().filter(|item| item.exclude).map(glob).collect::<Result<_, _>>()?;
    let mut folders = Vec::new();
    for item in items.iter().filter(|item| !item.exclude) {
        let include = glob(item)?;
        let found = candidates(tree, &item.path, item.path.split('/').count(), reads);
        let matching = found.into_iter().filter(|path| {
            !path.is_root()
                && !path.as_str().split('/').any(|name| name.starts_with('.'))
                && include.is_match(path.as_str())
                && !excludes.iter().any(|glob| glob.is_match(path.as_str()))
                && tree.is_folder(path)
        });
        folders.extend(matching);
    }
    folders.sort();
    folders.dedup();
    Ok(folders)
}

/// Patterns are Git's pathspecs: `*` crosses `/`, and a folder's name stands for all that it holds.
fn files(tree: &Tree, items: &[Item], reads: &mut Reads) -> Result<Vec<TreePath>, Diagnostic> {
    let (mut included, mut excluded) = (Vec::new(), Vec::new());
    for item in items {
        let pattern = item
            .path
            .trim_start_matches("./")
            .replace("**", "*")
            .replace('{', "[{]")
            .replace('}', "[}]");
        let glob = directory::glob(&Text::derived(pattern, &item.path), false)?;
        let is_literal = TreePath::new(&item.path) == Some(start(&item.path));
        let matching = candidates(tree, &item.path, usize::MAX, reads).into_iter();
        let matching = matching
            .filter(|path| (is_literal || glob.is_match(path.as_str())) && tree.is_file(path));
        if item.exclude { excluded.extend(matching) } else { included.extend(matching) }
    }
    included.sort();
    included.dedup();
    excluded.sort();
    included.retain(|path| excluded.binary_search(path).is_err());
    Ok(included)
}

fn with_path(
    mut set: Map,
    syntax: Syntax,
    prefix: &str,
    folder: &TreePath,
    file: Option<&str>,
) -> Map {
    let whole = folder.to_string();
    let base = whole.rsplit('/').next().unwrap_or_default();
    let mut names = vec![("basename", base.to_owned()), ("basenameNormalized", normalize(base))];
    names.extend(
        file.into_iter().flat_map(|file| {
            [("filename", file.to_owned()), ("filenameNormalized", normalize(file))]
        }),
    );
    if syntax == Syntax::Legacy {
        let path = if prefix.is_empty() { "path".to_owned() } else { format!("{prefix}.path") };
        let names = names.into_iter().map(|(key, value)| (format!("{path}.{key}"), value));
        let segments = whole
            .split('/')
            .enumerate()
            .map(|(at, name)| (format!("{path}[{at}]"), name.to_owned()));
        for (key, value) in names.chain(segments).chain([(path.clone(), whole.clone())]) {
            set.set(&key, Node::string(value));
        }
        return set;
    }
    let mut path: Map =
        names.into_iter().map(|(key, value)| (Scalar::string(key), Node::string(value))).collect();
    path.set("segments", whole.split('/').map(Node::string).collect::<Seq>());
    path.set("path", Node::string(whole));
    match prefix {
        "" => set.set("path", path),
        _ => set.set(prefix, Map::from(vec![(Scalar::string("path"), path.into())])),
    }
    set
}
