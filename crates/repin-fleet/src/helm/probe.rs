//! Tells values of one text apart, by giving each a text of its own and asking Helm again.

use repin_source::Text;
use repin_yaml::Node;
use rustc_hash::FxHashSet;

pub struct Probe {
    /// The values in doubt, each at the number that its odd text holds.
    rivals: Vec<Text>,
    /// What Helm made of the odd values.
    pub(super) manifests: Vec<Node>,
}

impl Probe {
    /// `template` runs the chart on the given values.
    pub(super) fn run(
        values: &Node,
        doubts: &FxHashSet<String>,
        template: impl FnOnce(&Node) -> Option<Vec<Node>>,
    ) -> Option<Self> {
        if doubts.is_empty() {
            return None;
        }
        let (mut odd, mut rivals) = (values.clone(), Vec::new());
        mark(&mut odd, doubts, &mut rivals);
        Some(Self { manifests: template(&odd)?, rivals })
    }

    /// `Some` where `version` was in doubt, and within that the value which `probed` shows it to be.
    pub(super) fn source(&self, version: &str, probed: &str) -> Option<Option<&Text>> {
        let mut own = self.rivals.iter().enumerate().filter(|(_, it)| **it == version).peekable();
        own.peek()?;
        Some(own.find(|(number, _)| probed.contains(&odd(version, *number))).map(|(_, it)| it))
    }
}

/// A suffix keeps a version a version, for charts that compare it.
fn odd(text: &str, number: usize) -> String {
    format!("{text}-value{number}x")
}

fn mark(node: &mut Node, doubts: &FxHashSet<String>, rivals: &mut Vec<Text>) {
    match node {
        Node::Map(map) => map.iter_mut().for_each(|(_, value)| mark(value, doubts, rivals)),
        Node::Seq(items) => items.iter_mut().for_each(|item| mark(item, doubts, rivals)),
        Node::Scalar(scalar) if doubts.contains(scalar.as_str()) => {
            rivals.push(scalar.text.clone());
            *node = Node::string(odd(scalar.as_str(), rivals.len() - 1));
        }
        Node::Scalar(_) => {}
    }
}
