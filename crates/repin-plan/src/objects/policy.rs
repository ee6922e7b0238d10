//! An ImagePolicy and its ImageRepository, of any API version, as one policy.

use std::sync::Arc;

use repin_gosyntax::parse_age;
use repin_kustomize::LabelSelector;
use repin_policy::{
    DigestRule, Direction, Exclusion, Filter, Guards, Order, Platform, Policy, PolicyError,
};
use repin_source::{Diagnostic, Memo, Span, Text, Tree, TreePath, nearest};
use repin_yaml::{Map, Mode, Node, Str, decode};
use serde::Deserialize;

use crate::config::Deliver;

const ANNOTATIONS: [&str; 4] = ["repin/minAge", "repin/platforms", "repin/verify", "repin/group"];

/// A policy as the user knows it: an ImagePolicy, or a rule.
#[derive(Clone, Debug)]
pub struct Named {
    /// `NAMESPACE:NAME`, or where the rule stands.
    pub name: String,
    pub policy: Policy,
    /// Where the way of choosing is written, and where the image is.
    pub span: Option<Span>,
    pub image_span: Option<Span>,
    pub group: Option<String>,
    pub deliver: Option<Deliver>,
    /// Image Updater's write branch.
    pub push_branch: Option<String>,
    pub is_suspended: bool,
    /// The ImageRepository, for its `accessFrom`.
    pub(crate) repository: Option<Node>,
    /// Each value that decides the choice. A later edit of one ends a hold.
    pub(crate) sources: Vec<Span>,
    /// When a live policy's spec was last written, in seconds since 1970.
    pub(crate) edited_at: Option<i64>,
}

impl Named {
    pub(crate) fn new(name: String, policy: Policy, span: Option<Span>) -> Self {
        let (image_span, sources) = (span.clone(), span.iter().cloned().collect());
        Self {
            name,
            policy,
            span,
            image_span,
            group: None,
            deliver: None,
            push_branch: None,
            is_suspended: false,
            repository: None,
            edited_at: None,
            sources,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PolicySpec {
    policy: Choice,
    filter_tags: Option<FilterTags>,
    digest_reflection_policy: DigestRule,
    suspend: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Choice {
    semver: Option<Semver>,
    alphabetical: Option<Ordered>,
    numerical: Option<Ordered>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Semver {
    range: Str,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Ordered {
    order: Direction,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct FilterTags {
    pattern: Str,
    extract: Str,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RepositorySpec {
    image: Str,
    #[serde(default)]
    exclusion_list: Vec<Str>,
    #[serde(default)]
    insecure: bool,
    #[serde(default)]
    suspend: bool,
}

/// Guards as a rule or annotations give them.
#[derive(Default)]
pub(crate) struct GuardSettings {
    pub min_age: Option<Text>,
    pub platforms: Vec<Text>,
    /// A path in the tree, or the key itself.
    pub key: Option<Text>,
}

/// Reads policies, and compiles each filter once however many of them have it.
pub struct PolicyReader<'a> {
    tree: Option<&'a Tree>,
    filters: Memo<(String, String), Result<Filter, PolicyError>>,
}

impl<'a> PolicyReader<'a> {
    /// Without a tree, a `repin/verify` annotation must hold the key itself.
    pub fn new(tree: Option<&'a Tree>) -> Self {
        Self { tree, filters: Memo::default() }
    }

    pub fn read(&self, object: &Node, repository: &Node) -> Result<Named, Diagnostic> {
        let spec_of = |node: &Node| node.get("spec").cloned().unwrap_or_else(Node::null);
        let spec: PolicySpec = decode(&spec_of(object), Mode::AsWritten)?;
        let scanned: RepositorySpec = decode(&spec_of(repository), Mode::AsWritten)?;
        let order = match spec.policy {
            Choice { semver: Some(Semver { range }), .. } => {
                located(Order::semver(&range), &range)?
            }
            Choice { alphabetical: Some(Ordered { order }), .. } => Order::Alphabetical(order),
            Choice { numerical: Some(Ordered { order }), .. } => Order::Numerical(order),
            _ => {
                return Err(Diagnostic::new("this ImagePolicy does not say how to choose a tag")
                    .with_help(
                        "give `spec.policy` one of `semver: {range: 1.x}`, `alphabetical: {order: \
                         asc}` and `numerical: {order: asc}`",
                    ));
            }
        };

        let mut policy = located(Policy::new(&scanned.image, order), &scanned.image)?;
        policy.subject.access.insecure = scanned.insecure;
        policy.digest = spec.digest_reflection_policy;
        policy.filter = spec
            .filter_tags
            .map(|filter| self.filter(&filter.pattern, &filter.extract))
            .transpose()?;
        let exclusions = scanned
            .exclusion_list
            .iter()
            .map(|pattern| located(Exclusion::pattern(pattern), pattern));
        policy.exclusions = exclusions.collect::<Result<_, _>>()?;
        if policy.exclusions.is_empty() {
            policy.exclusions.push(Exclusion::DotSig);
        }
        let (guards, group) = annotated(object)?;
        policy.guards = self.guards(&guards)?;

        let mut sources = Vec::new();
        repin_fleet::each_scalar(&spec_of(object), &mut |_, scalar| {
            sources.extend(scalar.text.parts().map(|part| part.span))
        });
        let metadata = |key| object.str_at(&["metadata", key]).unwrap_or_default();
        let span = object.at(&["spec", "policy"]).and_then(Node::span);
        Ok(Named {
            image_span: scanned.image.span(),
            group,
            is_suspended: spec.suspend || scanned.suspend,
            repository: Some(repository.clone()),
            edited_at: edited_at(object),
            sources,
            ..Named::new(format!("{}:{}", metadata("namespace"), metadata("name")), policy, span)
        })
    }

    pub(crate) fn filter(&self, pattern: &Text, extract: &str) -> Result<Filter, Diagnostic> {
        located(
            self.filters.get_or(&(pattern.to_string(), extract.to_owned()), || {
                Filter::parse(pattern, extract)
            }),
            pattern,
        )
    }

    pub(crate) fn guards(&self, settings: &GuardSettings) -> Result<Guards, Diagnostic> {
        let age = |text: &Text| {
            parse_age(text).map_err(|error| {
                Diagnostic::new(error)
                    .at(text.span())
                    .with_help("write an age such as 12h, 3d or 1w")
            })
        };
        let platform =
            |text: &Text| located(Platform::parse(text).map_err(PolicyError::from), text);
        Ok(Guards {
            min_age: settings.min_age.as_ref().map(age).transpose()?,
            platforms: settings.platforms.iter().map(platform).collect::<Result<_, _>>()?,
            key: settings
                .key
                .as_ref()
                .map(|key| self.key(key).map_err(|error| error.at(key.span())))
                .transpose()?,
        })
    }

    fn key(&self, key: &str) -> Result<Arc<str>, Diagnostic> {
        let is_public = |pem: &str| pem.trim_start().starts_with("-----BEGIN PUBLIC KEY-----");
        let help = "give the path of the `cosign.pub` that `cosign generate-key-pair` wrote, from \
                    the repository's root, or its text";
        if is_public(key) {
            return Ok(key.into());
        }
        let file = self.tree.zip(TreePath::new(key)).map(|(tree, path)| tree.read(&path));
        match file.transpose().map_err(|error| Diagnostic::new(error).with_help(help))? {
            Some(file) if is_public(file.text()) => Ok(file.text().into()),
            _ => Err(Diagnostic::new("this is no public key").with_help(help)),
        }
    }
}

/// The API server notes when each writer last changed the fields that it owns.
fn edited_at(object: &Node) -> Option<i64> {
    let writers = object
        .at(&["metadata", "managedFields"])?
        .items()
        .iter()
        .filter(|writer| writer.at(&["fieldsV1", "f:spec"]).is_some());
    writers
        .filter_map(|writer| writer.str_at(&["time"])?.parse().ok())
        .map(jiff::Timestamp::as_second)
        .max()
}

pub(crate) fn located<T>(result: Result<T, PolicyError>, text: &Text) -> Result<T, Diagnostic> {
    result.map_err(|error| Diagnostic::from(error).at(text.span()))
}

/// The guards and the group. A misspelt guard is an error, since it would otherwise guard nothing.
fn annotated(object: &Node) -> Result<(GuardSettings, Option<String>), Diagnostic> {
    let annotations = object.at(&["metadata", "annotations"]);
    for (key, _) in annotations.map_or(&[][..], Node::entries) {
        let name = key
            .as_str()
            .split_once('/')
            .filter(|(prefix, _)| prefix.split('.').next() == Some("repin"));
        if let Some((_, name)) = name.filter(|_| !ANNOTATIONS.contains(&key.as_str())) {
            let help = match nearest(&format!("repin/{name}"), ANNOTATIONS) {
                Some(near) => format!("change it to `{near}`"),
                None => format!("use one of: {}", ANNOTATIONS.join(", ")),
            };
            return Err(Diagnostic::new(format!("unknown annotation `{}`", key.text))
                .at(key.text.span())
                .with_help(help));
        }
    }
    let [min_age, platforms, key, group] =
        ANNOTATIONS.map(|name| annotations?.text_at(&[name]).cloned());
    let platforms = platforms
        .iter()
        .flat_map(|list| list.split(',').map(|platform| list.sub(platform.trim())))
        .collect();
    Ok((GuardSettings { min_age, platforms, key }, group.map(|group| group.to_string())))
}

/// Whether an ImageRepository's `accessFrom` admits a namespace with these labels.
pub fn admits(repository: &Node, namespace: &str, labels: Option<&Node>) -> bool {
    // Kubernetes gives every namespace this label.
    let mut labels: Map = labels.and_then(Node::as_map).cloned().unwrap_or_default();
    labels.set("kubernetes.io/metadata.name", Node::string(namespace));
    let labels = Node::from(labels);
    let selectors =
        repository.at(&["spec", "accessFrom", "namespaceSelectors"]).map_or(&[][..], Node::items);
    selectors.iter().any(|selector| {
        LabelSelector::from_node(selector).is_ok_and(|selector| selector.matches(Some(&labels)))
    })
}
