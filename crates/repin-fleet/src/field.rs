//! Walks over the fields of an object.

use std::fmt;

use repin_source::Span;
use repin_yaml::{Node, Scalar};

/// The way to a value, which prints as `spec.containers[0].image`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Field<'a>(Vec<Segment<'a>>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Segment<'a> {
    Key(&'a str),
    Index(usize),
}

impl<'a> Field<'a> {
    /// From keys that are joined by dots.
    pub fn new(keys: &'a str) -> Self {
        Self(keys.split('.').filter(|key| !key.is_empty()).map(Segment::Key).collect())
    }

    pub fn push(&mut self, segment: Segment<'a>) {
        self.0.push(segment);
    }

    pub fn pop(&mut self) {
        self.0.pop();
    }

    /// The keys on the way, without the places in lists.
    pub fn keys(&self) -> impl DoubleEndedIterator<Item = &'a str> {
        self.0.iter().filter_map(|segment| match segment {
            Segment::Key(key) => Some(*key),
            Segment::Index(_) => None,
        })
    }

    /// Whether this is the field of these dotted keys, or lies below it.
    pub fn is_within(&self, keys: &str) -> bool {
        let mut own = self.0.iter();
        keys.split('.').all(|key| own.next() == Some(&Segment::Key(key)))
    }

    /// Calls `visit` with `node`, which stands at this field, and with all below it, parents first.
    pub fn walk(&mut self, node: &'a Node, visit: &mut impl FnMut(&Self, &'a Node)) {
        visit(self, node);
        let entries = node.entries().iter().map(|(key, value)| (Segment::Key(key.as_str()), value));
        let items = node.items().iter().enumerate().map(|(at, item)| (Segment::Index(at), item));
        for (segment, child) in entries.chain(items) {
            self.push(segment);
            self.walk(child, visit);
            self.pop();
        }
    }
}

impl fmt::Display for Field<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(at, segment)| match segment {
            Segment::Key(key) if at == 0 => f.write_str(key),
            Segment::Key(key) => write!(f, ".{key}"),
            Segment::Index(index) => write!(f, "[{index}]"),
        })
    }
}

/// Calls `visit` with each value that is a scalar, in the order written.
pub fn each_scalar<'a>(node: &'a Node, visit: &mut impl FnMut(&Field<'a>, &'a Scalar)) {
    Field::default().walk(node, &mut |field, node| {
        if let Node::Scalar(scalar) = node {
            visit(field, scalar);
        }
    });
}

/// Whether a key or a value in `node` has characters from `span`.
pub(crate) fn draws_on(node: &Node, span: &Span) -> bool {
    let does = |scalar: &Scalar| {
        scalar.text.parts().any(|part| !part.span.range().is_empty() && part.span.overlaps(span))
    };
    match node {
        Node::Scalar(scalar) => does(scalar),
        Node::Seq(items) => items.iter().any(|item| draws_on(item, span)),
        Node::Map(map) => map.iter().any(|(key, value)| does(key) || draws_on(value, span)),
    }
}

/// Whether both hold the same values from the same places.
pub(crate) fn is_same(a: Option<&Node>, b: Option<&Node>) -> bool {
    let same = |a: &Scalar, b: &Scalar| {
        a.kind == b.kind && a.text == b.text && a.text.parts().eq(b.text.parts())
    };
    match (a, b) {
        (None, None) => true,
        (Some(Node::Scalar(a)), Some(Node::Scalar(b))) => same(a, b),
        (Some(Node::Seq(a)), Some(Node::Seq(b))) => {
            let pair = |(a, b)| is_same(Some(a), Some(b));
            a.is_same(b) || (a.len() == b.len() && a.iter().zip(b.iter()).all(pair))
        }
        (Some(Node::Map(a)), Some(Node::Map(b))) => {
            let mut pairs = a.iter().zip(b.iter());
            a.is_same(b)
                || (a.len() == b.len()
                    && pairs.all(|(a, b)| same(&a.0, &b.0) && is_same(Some(&a.1), Some(&b.1))))
        }
        _ => false,
    }
}
