//! `repin.yaml`.

use std::collections::BTreeMap;
use std::sync::Arc;

use globset::{Glob, GlobBuilder, GlobSet};
use repin_fleet::ClusterSettings;
use repin_policy::{Direction, Level};
use repin_source::{Diagnostic, ReadError, Text, Tree, TreePath};
use repin_yaml::{Mode, Node, ParseCache, Str, decode};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::Code;

pub const CONFIG_FILE: &str = "repin.yaml";

/// repin's settings for one repository.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "repin.yaml")]
pub struct Config {
    /// Rules for images that have no marker. The first one that matches wins.
    #[schemars(with = "Vec<Rule>")]
    images: Vec<Node>,
    /// Globs for more files to search for markers.
    #[schemars(with = "Vec<String>")]
    pub files: Vec<Str>,
    /// Entry folders and their variables, where what repin finds is not enough.
    pub clusters: Vec<Cluster>,
    /// Files to leave alone, or findings to silence.
    pub ignore: Vec<Ignore>,
}

/// An image, and one way to choose its tag.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Rule {
    /// The image's name as it is deployed. `*` matches anything, `/` included.
    #[schemars(with = "String")]
    pub image: Str,
    /// Only these deployments, named as for `--in`.
    #[serde(default, rename = "in")]
    #[schemars(with = "Vec<String>")]
    pub within: Option<Vec<Str>>,
    /// Only on this branch; globs work.
    #[schemars(with = "Option<String>")]
    pub branch: Option<Str>,
    /// Only tags that match this Go regular expression.
    #[schemars(with = "Option<String>")]
    pub filter: Option<Str>,
    /// What to rank a tag by, made from the filter's groups: `$ts`.
    #[schemars(with = "Option<String>")]
    pub extract: Option<Str>,
    /// The highest version in this range.
    #[schemars(with = "Option<String>")]
    pub semver: Option<Str>,
    /// The largest number (`asc`) or the smallest (`desc`).
    #[schemars(with = "Option<String>", extend("enum" = ["asc", "desc"]))]
    pub numerical: Option<Direction>,
    /// The last tag in byte order (`asc`) or the first (`desc`).
    #[schemars(with = "Option<String>", extend("enum" = ["asc", "desc"]))]
    pub alphabetical: Option<Direction>,
    /// The highest version in the current tag's shape, by a jump of at most this size.
    #[schemars(with = "Option<String>", extend("enum" = ["patch", "minor", "major"]))]
    pub follow: Option<Level>,
    /// The tag that was pushed or built last.
    #[serde(default)]
    pub newest: bool,
    /// The same tag, with the digest that it has now.
    #[serde(default)]
    pub digest: bool,
    /// Choose as this Flux ImagePolicy does: `NAMESPACE:NAME`.
    #[schemars(with = "Option<String>")]
    pub policy: Option<Str>,
    /// Leave the image alone.
    #[serde(default)]
    pub ignore: bool,
    /// Wait until an image is this old: `12h`, `3d`, `1w`.
    #[schemars(with = "Option<String>")]
    pub min_age: Option<Str>,
    /// Only images that are built for all of these: `linux/arm64`.
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    pub platforms: Vec<Str>,
    /// Only images that cosign signed.
    pub verify: Option<Verify>,
    /// Within a deployment, the images of one group move to one tag together, or wait.
    pub group: Option<String>,
    /// How `--push` and `--pr` deliver this rule's changes, whichever of the two is given.
    pub deliver: Option<Deliver>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Verify {
    /// The path of a cosign public key in this repository.
    #[schemars(with = "String")]
    pub key: Str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Deliver {
    /// Straight to the branch.
    Push,
    /// As a pull request.
    Pr,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Cluster {
    /// The entry folder.
    #[schemars(with = "String")]
    pub path: Str,
    /// Variables that live only in the cluster.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, String>")]
    pub vars: BTreeMap<Str, Str>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Ignore {
    /// A file, a folder or a glob. The default is everything.
    #[schemars(with = "Option<String>")]
    pub path: Option<Str>,
    /// Only silence this finding. Without it, nothing there is reported or changed.
    pub code: Option<Code>,
}

impl Config {
    /// Reads the tree's `repin.yaml`; no file is the same as an empty one.
    pub fn load(tree: &Tree, parsed: &ParseCache) -> Result<Self, Diagnostic> {
        let file = match tree.read(&TreePath::root().child(CONFIG_FILE)) {
            Err(ReadError::Missing(_)) => return Self::absent(tree),
            file => file.map_err(Diagnostic::new)?,
        };
        let parsed = parsed.parse(&file);
        let mut documents = parsed.all()?.iter().filter(|document| !document.is_null());
        let config: Self = decode(documents.next().unwrap_or(&Node::null()), Mode::AsWritten)?;
        if let Some(second) = documents.next() {
            return Err(Diagnostic::new("repin.yaml has a second document")
                .at(second.span())
                .with_help("join the two"));
        }
        if config.ignore.iter().any(|ignore| ignore.path.is_none() && ignore.code.is_none()) {
            let error = Diagnostic::new("an entry of `ignore` is empty")
                .at(parsed.first()?.get("ignore").and_then(Node::span));
            return Err(error.with_help("give it a `path`, a `code` or both"));
        }
        Ok(config)
    }

    /// Each rule, and why it cannot be read. Such a one ignores its images, so that no later rule
    /// takes them. Fails where not even the images are known.
    pub(crate) fn rules(&self) -> Result<Vec<(Rule, Option<Diagnostic>)>, Diagnostic> {
        let read = |node: &Node| match (decode(node, Mode::AsWritten), node.text_at(&["image"])) {
            (Ok(rule), _) => Ok((rule, None)),
            (Err(error), Some(image)) => Ok((
                Rule { image: Str(image.clone()), ignore: true, ..Rule::default() },
                Some(error),
            )),
            (Err(error), None) => Err(error),
        };
        self.images.iter().map(read).collect()
    }

    /// Settings under a name that is nearly right would otherwise be passed over in silence.
    fn absent(tree: &Tree) -> Result<Self, Diagnostic> {
        let entries = tree.list(&TreePath::root()).unwrap_or_else(|_| Arc::default());
        let is_near = |name: &str| {
            ["repin.yaml", "repin.yml"]
                .contains(&name.trim_start_matches('.').to_lowercase().as_str())
        };
        match entries.iter().find(|entry| is_near(&entry.name)) {
            Some(entry) => Err(Diagnostic::new(format!("{} is not read", entry.name))
                .with_help("rename it to repin.yaml")),
            None => Ok(Self::default()),
        }
    }

    /// The JSON Schema for editors.
    pub fn schema() -> serde_json::Value {
        schemars::schema_for!(Self).to_value()
    }

    pub(crate) fn cluster_settings(&self) -> Vec<ClusterSettings> {
        let settings = |cluster: &Cluster| ClusterSettings {
            path: cluster.path.0.clone(),
            vars: cluster
                .vars
                .iter()
                .map(|(name, value)| (name.0.clone(), value.0.clone()))
                .collect(),
        };
        self.clusters.iter().map(settings).collect()
    }
}

/// Matches the paths that the globs name, and all that lies below them.
pub(crate) fn path_globs<'a>(
    globs: impl IntoIterator<Item = &'a Str>,
) -> Result<GlobSet, Diagnostic> {
    let mut set = GlobSet::builder();
    for text in globs {
        let path = text.trim_start_matches("./").trim_matches('/');
        set.add(glob(text, path, true)?).add(glob(text, &format!("{path}/**"), true)?);
    }
    set.build().map_err(Diagnostic::new)
}

/// Compiles `pattern`, which is what the user wrote as `written`.
pub(crate) fn glob(
    written: &Text,
    pattern: &str,
    stops_at_slash: bool,
) -> Result<Glob, Diagnostic> {
    GlobBuilder::new(pattern).literal_separator(stops_at_slash).build().map_err(|error| {
        Diagnostic::new(format!("`{written}` is no glob: {}", error.kind()))
            .at(written.span())
            .with_help("globs have `*`, `**`, `?`, `[a-z]` and `{a,b}`")
    })
}
