//! Names for the values of a file that stay the same from one of its versions to the next.

use std::collections::BTreeMap;
use std::sync::Arc;

use repin_policy::Reference;
use repin_source::{File, Span, Text};
use repin_yaml::{Node, parse};

use crate::markers::is_yaml;

/// YAML within strings is followed this deep.
const MAX_NESTING: usize = 4;

/// Each value of a file by its address, such as `deployment/app|.spec.containers[main].image`.
/// List items go by their names, so that adding or moving others changes no address.
#[derive(Default)]
pub(crate) struct Addresses {
    values: BTreeMap<String, Text>,
    /// Where each value starts in the file, in order.
    starts: Vec<(usize, String)>,
}

impl Addresses {
    pub(crate) fn of(file: &Arc<File>) -> Self {
        let (mut all, text) = (Self::default(), Text::of(file));
        if is_yaml(file.path()) {
            for document in parse(&text).documents.iter().filter(|document| !document.is_null()) {
                all.add(document, &document_of(document), 0);
            }
        } else {
            all.add_lines(&text, "");
        }
        all.starts.sort();
        all
    }

    pub(crate) fn get(&self, address: &str) -> Option<&Text> {
        self.values.get(address)
    }

    /// The address of the value that `span` is a part of.
    pub(crate) fn find(&self, span: &Span) -> Option<&str> {
        let after = self.starts.partition_point(|(start, _)| *start <= span.range().start);
        self.starts[..after].last().map(|(_, address)| address.as_str())
    }

    /// All whose address starts so.
    pub(crate) fn below<'a>(
        &'a self,
        prefix: &'a str,
    ) -> impl Iterator<Item = (&'a String, &'a Text)> {
        self.values
            .range(prefix.to_owned()..)
            .take_while(move |(address, _)| address.starts_with(prefix))
    }

    fn add(&mut self, node: &Node, address: &str, depth: usize) {
        for (key, value) in node.entries() {
            self.add(value, &format!("{address}.{}", key.as_str().to_lowercase()), depth);
        }
        let mut seen: BTreeMap<&str, usize> = BTreeMap::new();
        for item in node.items() {
            let name = name_of(item);
            let earlier = *seen.entry(name).and_modify(|count| *count += 1).or_default();
            self.add(
                item,
                &if earlier == 0 {
                    format!("{address}[{name}]")
                } else {
                    format!("{address}[{name}#{earlier}]")
                },
                depth,
            );
        }
        match node.as_text() {
            Some(text)
                if depth < MAX_NESTING && (text.trim().contains('\n') || text.contains(": ")) =>
            {
                match &parse(text).documents[..] {
                    [] | [Node::Scalar(_)] => self.add_lines(text, address),
                    documents => documents.iter().for_each(|inner| {
                        self.add(inner, &format!("{address}/{}", document_of(inner)), depth + 1)
                    }),
                }
            }
            Some(text) => self.insert(address.to_owned(), text.clone()),
            None => {}
        }
    }

    fn add_lines(&mut self, text: &Text, address: &str) {
        for line in text.lines().map(str::trim).filter(|line| !line.starts_with('#')) {
            let code = line.split(" #").next().unwrap_or(line);
            if let Some((key, value)) = code.split_once('=').or_else(|| code.split_once(' ')) {
                self.insert(format!("{address}.{}", key.trim()), text.sub(value));
            }
        }
    }

    fn insert(&mut self, mut address: String, text: Text) {
        while self.values.contains_key(&address) {
            address.push('+');
        }
        self.starts.extend(text.spans().next().map(|span| (span.range().start, address.clone())));
        self.values.insert(address, text);
    }
}

/// What all addresses in a document start with. A kustomization has no name, and may leave out its kind.
pub(crate) fn document_of(document: &Node) -> String {
    match (document.str_at(&["kind"]), document.str_at(&["metadata", "name"])) {
        (Some(kind), Some(name)) => format!("{kind}/{name}|"),
        _ => "|".into(),
    }
}

fn name_of(item: &Node) -> &str {
    match item.as_str() {
        Some(text) => text.split_once('=').map_or(Reference::split(text).name, |(key, _)| key),
        None => [&["name"][..], &["target", "name"], &["path"]]
            .iter()
            .find_map(|keys| item.str_at(keys))
            .or_else(|| Some(Reference::split(item.str_at(&["image"])?).name))
            .unwrap_or_default(),
    }
}
