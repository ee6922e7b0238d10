//! The fields in which two renders of one deployment differ.

use repin_fleet::{Field, Render, Segment};
use repin_kustomize::ObjectId;
use repin_yaml::{Node, Scalar};
use rustc_hash::FxHashMap;

use crate::trace::{Stage, View};

/// A scalar of the second render that the first has otherwise, or not at all.
pub(super) struct Difference<'a> {
    pub object: &'a ObjectId,
    pub field: String,
    pub stage: Stage,
    pub old: Option<&'a Scalar>,
    pub new: &'a Scalar,
}

pub(super) fn differences<'a>(before: &'a Render, after: &'a Render) -> Vec<Difference<'a>> {
    let earlier: FxHashMap<_, _> =
        View::all(before).map(|view| ((view.object, view.stage), view.node)).collect();
    let mut found = Vec::new();
    for view in View::all(after) {
        let old = earlier.get(&(view.object, view.stage)).copied();
        compare(old, view.node, &mut Field::default(), &mut |field, old, new| {
            found.extend(view.winner_over(&new.text).is_none().then(|| Difference {
                object: view.object,
                field: view.name(field),
                stage: view.stage_of(field),
                old,
                new,
            }));
        });
    }
    found
}

fn compare<'a>(
    old: Option<&'a Node>,
    new: &'a Node,
    field: &mut Field<'a>,
    report: &mut impl FnMut(&Field, Option<&'a Scalar>, &'a Scalar),
) {
    match new {
        Node::Scalar(scalar) => {
            let old = old.and_then(Node::as_scalar);
            // Equal numbers with other digits are a change that arrived altered, so the text counts.
            if old.is_none_or(|old| old.text != scalar.text || old.kind != scalar.kind) {
                report(field, old, scalar);
            }
        }
        Node::Map(map) if old.and_then(Node::as_map).is_some_and(|old| old.is_same(map)) => {}
        Node::Map(map) => {
            let entries = old.map_or(&[][..], Node::entries);
            for (index, (key, value)) in map.iter().enumerate() {
                let in_step = entries
                    .get(index)
                    .filter(|(other, _)| other.text == key.text)
                    .map(|(_, value)| value);
                field.push(Segment::Key(key.as_str()));
                compare(in_step.or_else(|| old?.get(key.as_str())), value, field, report);
                field.pop();
            }
        }
        Node::Seq(items) => {
            for (index, item) in items.iter().enumerate() {
                field.push(Segment::Index(index));
                compare(old.and_then(|old| old.items().get(index)), item, field, report);
                field.pop();
            }
        }
    }
}

impl Difference<'_> {
    /// The old and new text; of a value with several lines, the first line that differs and holds `wanted`.
    pub(super) fn shown(&self, wanted: &str) -> (String, String) {
        let (old, new) = (self.old.map_or("", Scalar::as_str), self.new.as_str());
        let mut lines = old.lines().chain(std::iter::repeat("")).zip(new.lines());
        let (old, new) =
            lines.find(|(old, new)| old != new && new.contains(wanted)).unwrap_or((old, new));
        (old.trim().to_owned(), new.trim().to_owned())
    }
}
