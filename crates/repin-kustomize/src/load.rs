//! Finds the objects in a file.

use std::collections::VecDeque;

use memchr::memmem;
use repin_source::{Diagnostic, Text};
use repin_yaml::{Node, Parsed};

use crate::cursor::{expected, is_empty, items};
use crate::{Result, convert};

/// The objects of a parsed file, with Lists unwrapped. Each has a kind and a name.
pub fn load_objects(parsed: &Parsed) -> Result<Vec<Node>> {
    let mut queue: VecDeque<Node> = match parsed.all()? {
        // The items of a file's only List are taken as written; all others pass through JSON.
        [only] if matches!(only.str_at(&["kind"]), Some("List" | "ResourceList")) => only
            .get("items")
            .map_or(std::slice::from_ref(only), Node::items)
            .iter()
            .cloned()
            .collect(),
        documents => documents.iter().cloned().collect(),
    };
    let mut objects = Vec::with_capacity(queue.len());
    while let Some(node) = queue.pop_front() {
        if is_empty(&node) {
            continue;
        }
        check_identity(&node)?;
        match node.get("items").filter(|_| is_list(&node)) {
            Some(list) => {
                for item in items(list)? {
                    queue.push_back(convert::quoted(item)?);
                }
            }
            None => objects.push(node),
        }
    }
    Ok(objects)
}

fn is_list(node: &Node) -> bool {
    node.str_at(&["kind"]).is_some_and(|kind| kind.ends_with("List"))
}

pub(crate) fn check_identity(node: &Node) -> Result<()> {
    let lacks = |keys: &[&str]| node.str_at(keys).is_none_or(str::is_empty);
    let missing = match node {
        Node::Map(_) if lacks(&["kind"]) => "kind",
        Node::Map(_) if lacks(&["metadata", "name"]) && !is_list(node) => "metadata.name",
        Node::Map(_) => return Ok(()),
        _ => {
            return Err(expected("a Kubernetes object", node)
                .with_help("give it a `kind` and a `metadata.name`"));
        }
    };
    Err(Diagnostic::new(format!("this object has no `{missing}`"))
        .at(node.entries().first().and_then(|(key, _)| key.text.span()))
        .with_help(format!("add `{missing}`; a patch needs one too, even with a `target`")))
}

/// The same for `text`, which Kustomize first cuts at each line that starts with `---`.
pub(crate) fn objects_in(text: &Text, parsed: &Parsed) -> Result<Vec<Node>> {
    for start in memmem::find_iter(text.as_bytes(), "\n---") {
        if let Some((rest, _)) = text[start + 4..].split_once('\n')
            && rest.trim_start().starts_with(|first| first != '#')
        {
            return Err(Diagnostic::new("only a comment may follow `---` on its line")
                .at(text.sub(rest.trim()).span())
                .with_help("move the rest to the next line"));
        }
    }
    load_objects(parsed)
}
