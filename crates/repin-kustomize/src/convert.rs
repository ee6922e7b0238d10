//! Imitates on the tree what Kustomize loses each time it passes a node through JSON.

use repin_source::Text;
use repin_yaml::{
    Json, Kind, Node, Scalar, Style, Value, check_json, go_float, resolve_1_1, written_style,
};

use crate::Result;
use crate::cursor::{Cursor, map_scalars};

/// `scalar` spelt as `value`, or `None` if it is so already.
fn respelt(scalar: &Scalar, value: &str) -> Option<Scalar> {
    (scalar.text != value || scalar.style != Style::Plain)
        .then(|| Scalar::plain(Text::derived(value, &scalar.text)))
}

fn string(scalar: &Scalar, text: &Text, style: Style) -> Option<Scalar> {
    let is_same = scalar.kind == Kind::Str && scalar.style == style && scalar.text == *text;
    (!is_same).then(|| Scalar { style, ..Scalar::string(text.clone()) })
}

fn convert(
    node: &Node,
    mut change: impl FnMut(&Scalar, bool) -> Result<Option<Scalar>>,
) -> Result<Node> {
    Ok(map_scalars(node, &mut change)?.unwrap_or_else(|| node.clone()))
}

/// As read from JSON text, like an item of a List or a plugin's configuration: each string is quoted.
pub(crate) fn quoted(node: &Node) -> Result<Node> {
    check_json(node)?;
    let node = node.as_map().map_or_else(|| node.clone(), |map| map.clone().with_flow(true).into());
    convert(&node, |scalar, _| {
        Ok(match Json::of(&Scalar { style: Style::Plain, ..scalar.clone() }, false)? {
            Json::Str(text) => string(scalar, &text, Style::DoubleQuoted),
            other => respelt(scalar, &other.spelling()),
        })
    })
}

/// As a JSON patch leaves an object: quotes are chosen afresh, and each number has been a float.
pub(crate) fn reread(node: &Node) -> Result<Node> {
    let mut node = convert(node, |scalar, flow| {
        Ok(match Json::of(scalar, flow)? {
            Json::Str(text) => string(scalar, &text, written_style(&text)),
            Json::Int(value) => respelt(scalar, &go_float(value as f64)),
            Json::Float(value) => respelt(scalar, &go_float(value)),
            other => respelt(scalar, &other.spelling()),
        })
    })?;
    drop_brackets(&mut Cursor::new(&mut node));
    Ok(node)
}

fn drop_brackets(at: &mut Cursor) {
    let count = at.node().items().len() + at.node().entries().len();
    match at.node() {
        Node::Seq(seq) if seq.is_flow() && count > 0 => at.set(seq.clone().with_flow(false)),
        Node::Map(map) if map.is_flow() && count > 0 => at.set(map.clone().with_flow(false)),
        _ => {}
    }
    (0..count).for_each(|index| at.within(index, drop_brackets));
}

/// As YAML 1.1 reads it on the way to JSON: `yes` is true, a date is text, and the last of two keys wins.
pub(crate) fn from_1_1(node: &Node) -> Node {
    let scalar = |scalar: &Scalar| match scalar.value_1_1() {
        Value::Bool(value) => Scalar::plain(Text::derived(value.to_string(), &scalar.text)),
        Value::Int(value) => Scalar::plain(Text::derived(value.to_string(), &scalar.text)),
        Value::Null => Scalar::plain(Text::derived("null", &scalar.text)),
        Value::Str(_) if scalar.kind != Kind::Binary => Scalar::string(scalar.text.clone()),
        _ => scalar.clone(),
    };
    match node {
        Node::Scalar(value) => scalar(value).into(),
        Node::Seq(seq) => seq.with_items(seq.iter().map(from_1_1).collect()).into(),
        Node::Map(map) => {
            let entries =
                map.iter().map(|(key, value)| (Scalar::string(scalar(key).text), from_1_1(value)));
            map.with_items(last_of_each(entries)).into()
        }
    }
}

/// Whether YAML 1.1 would read the text as something else, so that Kustomize quotes it when it sets a field.
pub(crate) fn needs_quotes(text: &str) -> bool {
    !text.is_empty() && resolve_1_1(text).kind() != Kind::Str
}

/// A string as Kustomize makes one for a field. Its style matters to whatever overwrites it.
pub(crate) fn new_string(text: Text) -> Node {
    let style = match text.contains('\n') {
        true => Style::Literal,
        false if needs_quotes(&text) => Style::DoubleQuoted,
        false => Style::Plain,
    };
    Scalar { style, ..Scalar::string(text) }.into()
}

/// The entries in order of key, with only the last one of a repeated key.
pub(crate) fn last_of_each(
    entries: impl DoubleEndedIterator<Item = (Scalar, Node)>,
) -> Vec<(Scalar, Node)> {
    let mut entries: Vec<_> = entries.rev().collect();
    entries.sort_by(|a, b| a.0.text.cmp(&b.0.text));
    entries.dedup_by(|a, b| a.0.text == b.0.text);
    entries
}

/// A map as it is after a stay in a Go map of strings: each value is its spelling, and keys lose their quotes.
pub(crate) fn strings(map: &Node) -> Vec<(Scalar, Node)> {
    let spelling = |node: &Node| node.as_scalar().map_or_default(|scalar| scalar.text.clone());
    let pairs = map.items().as_chunks().0.iter().map(|[key, value]| (spelling(key), value));
    let entries = map.entries().iter().map(|(key, value)| (key.text.clone(), value)).chain(pairs);
    last_of_each(entries.map(|(key, value)| (Scalar::plain(key), new_string(spelling(value)))))
}
