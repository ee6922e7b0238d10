//! Names for the values of a file that stay the same from one of its versions to the next.

use std::collections::BTreeMap;
use std::sync::Arc;

use repin_policy::{Reference, is_tag};
use repin_source::{File, Span, Text};
use repin_yaml::{Node, is_yaml, parse};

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
        if file.path().name().ends_with(".json") || is_yaml(file) {
            let documents = parse(&text).documents;
            let mut counts: BTreeMap<String, usize> = BTreeMap::new();
            documents.iter().for_each(|one| *counts.entry(document_of(one)).or_default() += 1);
            for document in documents.iter().filter(|document| !document.is_null()) {
                // Branches often differ in their namespaces, so these count only where they must.
                let name = document_of(document);
                let namespace =
                    document.str_at(&["metadata", "namespace"]).filter(|_| counts[&name] > 1);
                all.add(document, &format!("{name}{}", namespace.unwrap_or_default()), 0);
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

    /// Where the value that `other` has at `address` stands here, if what holds it was renamed.
    pub(crate) fn renamed(&self, other: &Self, address: &str) -> Option<&str> {
        let value = other.get(address).filter(|_| self.get(address).is_none())?;
        let same = self.values.iter().filter(|(own, text)| {
            text.as_str() == value.as_str()
                && own.rsplit('.').next() == address.rsplit('.').next()
                && other.get(own).is_none()
        });
        let shared_end = |own: &&str| {
            own.bytes().rev().zip(address.bytes().rev()).take_while(|(a, b)| a == b).count()
        };
        // A Job must get a new name whenever its tag changes.
        let in_job = |address| Some(str::strip_prefix(address, "Job/")?.split_once('|')?.1);
        let mut gone = self.values.iter().filter(|(own, text)| {
            in_job(own).is_some_and(|field| in_job(address) == Some(field))
                && Reference::split(text).name == Reference::split(value).name
                && other.get(own).is_none()
        });
        let only = || gone.next().filter(|_| gone.next().is_none()).map(|(own, _)| own.as_str());
        same.map(|(own, _)| own.as_str()).max_by_key(shared_end).or_else(only)
    }

    /// Whether this has all that `other` has below `prefix`, and no more. Of list items with one
    /// name, any may be the one.
    pub(crate) fn has_same(&self, other: &Self, prefix: &str) -> bool {
        let is_same = |own: &str| self.below(own).eq(other.below(prefix));
        let Some(item) = prefix.strip_suffix("].") else { return is_same(prefix) };
        let name = item.split('#').next().unwrap_or(item);
        let later = (1..).map(|earlier| format!("{name}#{earlier}]."));
        is_same(&format!("{name}]."))
            || later.take_while(|own| self.below(own).next().is_some()).any(|own| is_same(&own))
    }

    /// All whose address starts so, each with the rest of its address.
    pub(crate) fn below<'a>(
        &'a self,
        prefix: &'a str,
    ) -> impl Iterator<Item = (&'a str, &'a Text)> {
        self.values
            .range(prefix.to_owned()..)
            .map_while(move |(address, text)| Some((address.strip_prefix(prefix)?, text)))
    }

    fn add(&mut self, node: &Node, address: &str, depth: usize) {
        for (key, value) in node.entries() {
            self.add(value, &format!("{address}.{}", key.as_str().to_lowercase()), depth);
        }
        let mut seen: BTreeMap<&str, usize> = BTreeMap::new();
        for item in node.items() {
            let label = || label_of(item).filter(|_| node.items().len() > 1);
            let name = name_of(item).or_else(label).unwrap_or_default();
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

fn name_of(item: &Node) -> Option<&str> {
    match item.as_str() {
        // A bare tag, as after `--tag`, is no name: it is what changes.
        Some(text) if text.contains(|c: char| c.is_ascii_digit()) && is_tag(text) => Some(""),
        Some(text) => {
            Some(text.split_once('=').map_or(Reference::split(text).name, |(key, _)| key))
        }
        None => [&["name"][..], &["target", "name"], &["path"]]
            .iter()
            .find_map(|keys| item.str_at(keys))
            .or_else(|| Some(Reference::split(item.str_at(&["image"])?).name)),
    }
}

/// What tells an item with no name from its neighbours: its first word, as in `env: staging`.
fn label_of(item: &Node) -> Option<&str> {
    item.entries().iter().find_map(|(key, value)| {
        let key = key.as_str().to_lowercase();
        let moves = ["tag", "version", "digest", "image"].iter().any(|part| key.contains(part));
        let is_word = |text: &&str| {
            text.starts_with(char::is_alphabetic) && !text.contains([' ', '\n', ':', '='])
        };
        value.as_str().filter(|text| !moves && is_word(text))
    })
}
