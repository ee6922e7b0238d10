//! An ImageUpdateAutomation, of any API version.

use repin_gosyntax::template::Template;
use repin_kustomize::LabelSelector;
use repin_source::{Diagnostic, Span, Text, TreePath};
use repin_yaml::{Node, Value};

use super::Scope;

#[derive(Debug)]
pub struct Automation {
    pub namespace: String,
    pub name: String,
    pub span: Option<Span>,
    /// It serves the pins under this path.
    pub path: TreePath,
    /// The branch that it checks out; `None` where its source is not in Git, or is no branch.
    pub branch: Option<String>,
    pub push_branch: Option<String>,
    pub refspec: Option<String>,
    pub push_options: Vec<(String, String)>,
    pub author_name: Option<String>,
    pub author_email: Option<String>,
    pub is_suspended: bool,
    /// The whole object, for its annotations.
    pub node: Node,
    pub(crate) template: Option<Template>,
    pub(crate) template_text: Option<String>,
    pub(crate) values: Vec<(String, String)>,
    pub(crate) selector: LabelSelector,
    pub(crate) scope: Scope,
}

/// A field of the spec, where it stands today or where `v1alpha1` had it.
fn field<'a>(object: &'a Node, today: &[&str], first: &[&str]) -> Option<&'a Text> {
    let spec = object.get("spec")?;
    spec.text_at(today).or_else(|| spec.text_at(first)).filter(|text| !text.is_empty())
}

fn path(object: &Node) -> Option<&Text> {
    field(object, &["update", "path"], &["update", "setters", "path"])
}

fn push_branch(object: &Node) -> Option<&Text> {
    field(object, &["git", "push", "branch"], &["push", "branch"])
}

/// The automation's own ref replaces its source's whole.
fn checkout_ref<'a>(object: &'a Node, source: Option<&'a Node>) -> Option<&'a Node> {
    let own = object.at(&["spec", "git", "checkout", "ref"]);
    let first =
        || object.at(&["spec", "checkout"]).filter(|checkout| checkout.get("branch").is_some());
    own.or_else(first).or_else(|| source?.at(&["spec", "ref"]))
}

impl Automation {
    /// The namespace and name of its GitRepository.
    pub fn source_of(object: &Node) -> (&str, &str) {
        let namespace = object
            .str_at(&["spec", "sourceRef", "namespace"])
            .or(object.str_at(&["metadata", "namespace"]));
        let name = field(object, &["sourceRef", "name"], &["checkout", "gitRepositoryRef", "name"]);
        (namespace.unwrap_or_default(), name.map_or("", Text::as_str))
    }

    /// The values that decide whether and where it writes.
    pub(super) fn deciding<'a>(
        object: &'a Node,
        source: Option<&'a Node>,
    ) -> impl Iterator<Item = &'a Text> {
        let reference = checkout_ref(object, source)
            .map_or(&[][..], Node::entries)
            .iter()
            .filter_map(|(_, value)| value.as_text());
        let namespace = object.text_at(&["metadata", "namespace"]);
        let suspend = object.text_at(&["spec", "suspend"]);
        [path(object), push_branch(object), namespace, suspend]
            .into_iter()
            .flatten()
            .chain(reference)
    }

    pub fn read(object: &Node, source: Option<&Node>) -> Result<Self, Diagnostic> {
        let owned = |text: Option<&Text>| text.map(Text::to_string);
        let pairs = |keys: &[&str]| {
            let entries = object.at(keys).map_or(&[][..], Node::entries).iter();
            entries
                .map(|(key, value)| {
                    (key.text.to_string(), value.as_str().unwrap_or_default().to_owned())
                })
                .collect()
        };
        let branch = match checkout_ref(object, source) {
            Some(reference) => match reference.str_at(&["name"]) {
                Some(name) => name.strip_prefix("refs/heads/"),
                None => reference.str_at(&["branch"]),
            },
            // Flux's default, whatever the remote's own is.
            None => source.map(|_| "master"),
        };
        let inside = |path: &Text| {
            let error =
                || Diagnostic::new("`update.path` leads out of the repository").at(path.span());
            TreePath::new(path).ok_or_else(|| {
                error().with_help("give it from the repository's root, such as ./apps")
            })
        };
        let template =
            field(object, &["git", "commit", "messageTemplate"], &["commit", "messageTemplate"]);
        let suspend = object.at(&["spec", "suspend"]).and_then(Node::as_scalar);
        Ok(Self {
            namespace: owned(object.text_at(&["metadata", "namespace"])).unwrap_or_default(),
            name: owned(object.text_at(&["metadata", "name"])).unwrap_or_default(),
            span: object.at(&["metadata", "name"]).and_then(Node::span),
            path: path(object).map(inside).transpose()?.unwrap_or_default(),
            branch: branch.map(str::to_owned),
            push_branch: owned(push_branch(object)),
            refspec: owned(object.text_at(&["spec", "git", "push", "refspec"])),
            push_options: pairs(&["spec", "git", "push", "options"]),
            author_name: owned(field(
                object,
                &["git", "commit", "author", "name"],
                &["commit", "authorName"],
            )),
            author_email: owned(field(
                object,
                &["git", "commit", "author", "email"],
                &["commit", "authorEmail"],
            )),
            is_suspended: suspend.is_some_and(|suspend| suspend.value_1_1() == Value::Bool(true)),
            node: object.clone(),
            template: template
                .map(Template::parse)
                .transpose()
                .map_err(crate::message::bad_template)?,
            template_text: owned(template),
            values: pairs(&["spec", "git", "commit", "messageTemplateValues"]),
            selector: object
                .at(&["spec", "policySelector"])
                .map(LabelSelector::from_node)
                .transpose()?
                .unwrap_or_default(),
            scope: Scope::Loose,
        })
    }

    /// `NAMESPACE/NAME`
    pub fn id(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }
}
