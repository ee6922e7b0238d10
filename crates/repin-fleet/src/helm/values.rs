//! Helm's ways to combine values: files merged in order, and `--set` paths.

use repin_kustomize::{merge_values, overwritten};
use repin_source::{Diagnostic, Text, TextBuilder, Writer};
use repin_yaml::{Kind, Map, Node, Scalar, Seq, Style, go_float};

/// Helm's own limits for a `--set` path.
const MAX_INDEX: usize = 65_536;
const MAX_NESTING: usize = 30;

/// The values that a chart is given, built up lowest layer first.
#[derive(Clone, Debug)]
pub struct Values {
    /// Each source, whether or not a later one hides it.
    pub layers: Vec<Node>,
    /// A value that won over another has that one in its history.
    pub merged: Node,
}

/// How the right side of an assignment is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Typing {
    /// `--set`: whole numbers, `true`, `false` and `null` have their types.
    Guess,
    /// `--set-string`
    String,
}

/// One step of a path into the values.
#[derive(Clone, Debug, PartialEq)]
pub enum Key {
    Name(Text),
    Index(usize),
}

impl Key {
    pub fn name(&self) -> Option<&str> {
        if let Self::Name(name) = self { Some(name) } else { None }
    }
}

impl Default for Values {
    fn default() -> Self {
        Self { layers: Vec::new(), merged: Map::default().into() }
    }
}

impl Values {
    /// Adds a values file: maps merge, and all else is replaced. An empty file adds nothing.
    pub fn merge(&mut self, layer: &Node) -> Result<(), Diagnostic> {
        if layer.is_null() {
            return Ok(());
        }
        if layer.as_map().is_none() {
            return Err(Diagnostic::new(format!(
                "Helm values must be a map, not {}",
                layer.describe()
            ))
            .at(layer.span()));
        }
        self.merged = merge_values(&self.merged, layer);
        self.layers.push(layer.clone());
        Ok(())
    }

    /// Adds `path=value` as Helm's command line reads it: `{a,b}` is a list, a comma starts another
    /// assignment, and `\` escapes.
    pub fn set(&mut self, path: &Text, value: &Text, typing: Typing) -> Result<(), Diagnostic> {
        let mut line = TextBuilder::new();
        line.push(path).push_str("=").push(value);
        let line = line.finish();
        let mut reader = Reader { line: &line, at: 0 };
        while reader.at < line.len() {
            let (keys, end) = reader.path()?;
            if end != Some('=') {
                return Err(reader
                    .error("has a key with no value")
                    .with_help("write a comma within a value as `\\,`"));
            }
            let mut node = reader.value(typing)?;
            // The whole text, where that is what was set, since it has a history of its own.
            if let Node::Scalar(scalar) = &mut node
                && scalar.text == *value
            {
                scalar.text = value.clone();
            }
            self.put(&keys, node);
        }
        Ok(())
    }

    /// Adds one value as it is, as `--set-file` and `--set-literal` do.
    pub fn set_literal(&mut self, path: &Text, value: Text) -> Result<(), Diagnostic> {
        self.put(&keys(path)?, Node::string(value));
        Ok(())
    }

    fn put(&mut self, keys: &[Key], value: Node) {
        let mut layer = Node::null();
        *place(&mut layer, keys) = value.clone();
        self.layers.push(layer);
        let old = place(&mut self.merged, keys);
        *old = overwritten(
            &value,
            Some(&*old).filter(|old| !old.is_null()),
            Writer::Values,
            value.span().as_ref(),
        );
    }
}

/// Reads a path such as `a.b[0].c`.
pub fn keys(path: &Text) -> Result<Vec<Key>, Diagnostic> {
    let mut reader = Reader { line: path, at: 0 };
    match reader.path()? {
        (keys, None) => Ok(keys),
        _ => Err(reader.error("is not one path")),
    }
}

/// The value that a path leads to.
pub fn find<'a>(values: &'a Node, keys: &[Key]) -> Option<&'a Node> {
    keys.iter().try_fold(values, |node, key| match key {
        Key::Name(name) => node.get(name),
        Key::Index(index) => node.items().get(*index),
    })
}

/// A path as `--set` takes it.
pub fn spell(keys: &[Key]) -> String {
    let mut path = String::new();
    for key in keys {
        match key {
            Key::Index(index) => path.push_str(&format!("[{index}]")),
            Key::Name(name) => {
                path.extend((!path.is_empty()).then_some('.'));
                for character in name.chars() {
                    path.extend(".,=[\\".contains(character).then_some('\\'));
                    path.push(character);
                }
            }
        }
    }
    path
}

/// Calls `visit` with each scalar and its path.
pub fn each_scalar<'a>(node: &'a Node, visit: &mut impl FnMut(&[Key], &'a Scalar)) {
    fn walk<'a>(node: &'a Node, path: &mut Vec<Key>, visit: &mut impl FnMut(&[Key], &'a Scalar)) {
        let named = node.entries().iter().map(|(key, value)| (Key::Name(key.text.clone()), value));
        let listed = node.items().iter().enumerate().map(|(at, item)| (Key::Index(at), item));
        for (key, child) in named.chain(listed) {
            path.push(key);
            walk(child, path, visit);
            path.pop();
        }
        if let Node::Scalar(scalar) = node {
            visit(path, scalar);
        }
    }
    walk(node, &mut Vec::new(), visit);
}

/// The node at a path, made on the way where it is missing or of another shape.
fn place<'a>(node: &'a mut Node, keys: &[Key]) -> &'a mut Node {
    let Some((key, rest)) = keys.split_first() else { return node };
    match (key, &*node) {
        (Key::Name(_), Node::Map(_)) | (Key::Index(_), Node::Seq(_)) => {}
        (Key::Name(_), _) => *node = Map::default().into(),
        (Key::Index(_), _) => *node = Seq::default().into(),
    }
    match (key, node) {
        (Key::Name(name), Node::Map(map)) => {
            let at = map.position(name).unwrap_or_else(|| {
                map.push((Scalar::string(name.clone()), Node::null()));
                map.len() - 1
            });
            place(&mut map[at].1, rest)
        }
        (Key::Index(index), Node::Seq(list)) => {
            if list.len() <= *index {
                list.resize(index + 1, Node::null());
            }
            place(&mut list[*index], rest)
        }
        (_, node) => node,
    }
}

/// What a chart prints for a number, where that is not how it is written: `1.1` for `1.10`.
pub fn printed_number(scalar: &Scalar) -> Option<String> {
    // Values pass through JSON, where every number is a float.
    let printed = match scalar.value() {
        repin_yaml::Value::Int(number) if !is_set_integer(scalar) => go_float(number as f64),
        repin_yaml::Value::Float(number) => go_float(number),
        _ => return None,
    };
    (printed != scalar.as_str()).then_some(printed)
}

/// Whether Helm holds this as a whole number. A number from a file is a float, and prints as one.
pub fn is_set_integer(scalar: &Scalar) -> bool {
    scalar.kind == Kind::Int && scalar.tagged
}

struct Reader<'a> {
    line: &'a Text,
    at: usize,
}

impl Reader<'_> {
    /// The text up to one of `stops`, without its escapes, and the stop that ended it.
    fn until(&mut self, stops: &[char]) -> (Text, Option<char>) {
        let (mut text, start) = (TextBuilder::new(), self.at);
        let mut characters = self.line[start..].char_indices();
        while let Some((offset, character)) = characters.next() {
            if stops.contains(&character) || character == '\\' {
                text.push_range(self.line, self.at..start + offset);
                self.at = start + offset + 1;
                if character != '\\' {
                    return (text.finish(), Some(character));
                }
                characters.next();
            }
        }
        text.push_range(self.line, self.at..self.line.len());
        self.at = self.line.len();
        (text.finish(), None)
    }

    fn path(&mut self) -> Result<(Vec<Key>, Option<char>), Diagnostic> {
        let mut keys = Vec::new();
        loop {
            let (name, end) = self.until(&['=', '[', ',', '.']);
            match keys.last() {
                Some(Key::Index(_)) if name.is_empty() => {}
                _ if name.is_empty() => return Err(self.error("has an empty key")),
                _ => keys.push(Key::Name(name)),
            }
            if keys.len() > MAX_NESTING {
                return Err(self.error(&format!("is nested more than {MAX_NESTING} deep")));
            }
            match end {
                Some('.') => {}
                Some('[') => {
                    let index = self.until(&[']']).0.parse().ok().filter(|at| *at <= MAX_INDEX);
                    let wrong = || self.error(&format!("needs an index from 0 to {MAX_INDEX}"));
                    keys.push(Key::Index(index.ok_or_else(wrong)?));
                }
                _ => return Ok((keys, end)),
            }
        }
    }

    fn value(&mut self, typing: Typing) -> Result<Node, Diagnostic> {
        if !self.line[self.at..].starts_with('{') {
            return Ok(typed(self.until(&[',']).0, typing));
        }
        self.at += 1;
        let mut items = Vec::new();
        loop {
            let (item, end) = self.until(&[',', '}']);
            items.push(typed(item, typing));
            match end {
                Some(',') => {}
                Some(_) => break,
                None => return Err(self.error("has a list with no `}`")),
            }
        }
        self.at += usize::from(self.line[self.at..].starts_with(','));
        Ok(Seq::from(items).into())
    }

    /// The value is left out, since it may come from a Secret.
    fn error(&self, what: &str) -> Diagnostic {
        let path = self.line.sub(self.line.split('=').next().unwrap_or_default());
        Diagnostic::new(format!("the Helm parameter `{path}` {what}")).at(path.span())
    }
}

fn typed(text: Text, typing: Typing) -> Node {
    if typing == Typing::String {
        return Node::string(text);
    }
    if let Some(word) =
        ["true", "false", "null"].iter().find(|word| text.eq_ignore_ascii_case(word))
    {
        return Scalar::plain(Text::derived(*word, &text)).into();
    }
    match text.parse::<i64>() {
        Ok(number) if text == "0" || !text.starts_with('0') => {
            let text = Text::derived(number.to_string(), &text);
            Scalar { text, kind: Kind::Int, style: Style::Plain, tagged: true }.into()
        }
        _ => Node::string(text),
    }
}
