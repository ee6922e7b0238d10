//! Fills parameters into each string of a node, in either of Argo CD's syntaxes.

use repin_gosyntax::template::{Function, MissingKey, Options, Template, TemplateError, Value};
use repin_source::{Text, TextBuilder, Writer};
use repin_yaml::{Map, Node, Scalar, Seq, go_float};

use crate::helm::Stop;

const FUNCTIONS: [(&str, Function); 5] = [
    ("normalize", |arguments| Ok(changed(string(arguments)?, normalize))),
    ("slugify", slugify),
    ("toYaml", to_yaml),
    ("fromYaml", from_yaml),
    ("fromYamlArray", from_yaml),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    /// `{{ key }}`, with flat keys.
    Legacy,
    Go(MissingKey),
}

impl Syntax {
    pub fn of(spec: &Node) -> Self {
        let is_go = spec.get("goTemplate").and_then(Node::as_scalar).map(Scalar::value_1_1);
        if is_go != Some(repin_yaml::Value::Bool(true)) {
            return Self::Legacy;
        }
        let options = spec.get("goTemplateOptions").map_or(&[][..], Node::items);
        Self::Go(
            match options
                .iter()
                .rev()
                .find_map(|option| option.as_str()?.strip_prefix("missingkey="))
            {
                Some("error") => MissingKey::Error,
                Some("zero") => MissingKey::Zero,
                _ => MissingKey::Default,
            },
        )
    }

    pub fn with(self, parameters: &Map) -> Filler<'_> {
        let data =
            if self == Self::Legacy { Value::Nil } else { value(&parameters.clone().into()) };
        Filler { syntax: self, parameters, data }
    }
}

pub struct Filler<'a> {
    syntax: Syntax,
    parameters: &'a Map,
    data: Value,
}

impl Filler<'_> {
    pub fn node(&self, node: &Node) -> Result<Node, Stop> {
        Ok(match node {
            Node::Scalar(scalar) => self.scalar(scalar)?.into(),
            Node::Seq(items) => items
                .with_items(items.iter().map(|item| self.node(item)).collect::<Result<_, _>>()?)
                .into(),
            Node::Map(map) => {
                let entries =
                    map.iter().map(|(key, value)| Ok((self.scalar(key)?, self.node(value)?)));
                map.with_items(entries.collect::<Result<_, Stop>>()?).into()
            }
        })
    }

    fn scalar(&self, scalar: &Scalar) -> Result<Scalar, Stop> {
        if !scalar.text.contains("{{") {
            return Ok(scalar.clone());
        }
        Ok(Scalar::string(self.text(&scalar.text)?.written(
            Writer::Template,
            scalar.text.span(),
            None,
        )))
    }

    pub fn text(&self, text: &Text) -> Result<Text, Stop> {
        if self.parameters.is_empty() {
            return Ok(text.clone());
        }
        let Syntax::Go(missing_key) = self.syntax else { return Ok(self.legacy(text)) };
        let filled = Template::parse_with(text, &FUNCTIONS)
            .and_then(|template| template.render(&self.data, Options { missing_key }));
        filled.map_err(|error: TemplateError| {
            if error.unsupported { Stop::Unknown(error.into()) } else { Stop::Failed(error.into()) }
        })
    }

    /// An unknown key stays as it is.
    fn legacy(&self, text: &Text) -> Text {
        let (mut filled, mut rest) = (TextBuilder::new(), text.as_str());
        while let Some((before, (key, after))) =
            rest.split_once("{{").and_then(|(before, tag)| Some((before, tag.split_once("}}")?)))
        {
            match self.parameters.value(key.trim()).and_then(Node::as_text) {
                Some(value) => filled.push(&text.sub(before)).push(value),
                None => filled.push(&text.sub(&rest[..rest.len() - after.len()])),
            };
            rest = after;
        }
        filled.push(&text.sub(rest));
        filled.finish()
    }
}

/// A node as Go has it after JSON, where every number is a float.
fn value(node: &Node) -> Value {
    match node {
        Node::Seq(items) => Value::list(items.iter().map(value)),
        Node::Map(map) => Value::map(map.iter().map(|(key, node)| (key.text.clone(), value(node)))),
        Node::Scalar(scalar) => match scalar.value_1_1() {
            repin_yaml::Value::Null => Value::Nil,
            repin_yaml::Value::Bool(value) => Value::Bool(value),
            repin_yaml::Value::Int(number) => {
                Value::Float(number as f64, Some(scalar.text.clone()))
            }
            repin_yaml::Value::Float(number) => Value::Float(number, Some(scalar.text.clone())),
            _ => Value::String(scalar.text.clone()),
        },
    }
}

fn node(value: &Value) -> Node {
    match value {
        Value::Nil => Node::null(),
        Value::Float(number, text) if number.fract() == 0.0 => {
            Scalar::plain(Text::derived(number.to_string(), &text.clone().unwrap_or_default()))
                .into()
        }
        Value::Bool(_) | Value::Int(..) | Value::Float(..) => Scalar::plain(value.text()).into(),
        Value::List(items) => items.iter().map(node).collect::<Seq>().into(),
        Value::Map(map) => map
            .iter()
            .map(|(key, value)| (Scalar::string(key.clone()), node(value)))
            .collect::<Map>()
            .into(),
        _ => Node::string(value.text()),
    }
}

/// One entry for each scalar, under its dotted path, with the text that Go prints for it.
pub fn flatten(set: &Map) -> Map {
    fn add(flat: &mut Map, path: String, node: &Node) {
        let below = |name: &dyn std::fmt::Display| {
            if path.is_empty() { name.to_string() } else { format!("{path}.{name}") }
        };
        node.entries().iter().for_each(|(key, value)| add(flat, below(&key.text), value));
        node.items().iter().enumerate().for_each(|(at, item)| add(flat, below(&at), item));
        let Node::Scalar(scalar) = node else { return };
        let printed = match scalar.value_1_1() {
            repin_yaml::Value::Null => "<nil>".to_owned(),
            repin_yaml::Value::Bool(value) => value.to_string(),
            repin_yaml::Value::Int(number) => go_float(number as f64),
            repin_yaml::Value::Float(number) => go_float(number),
            _ => scalar.text.to_string(),
        };
        flat.push((Scalar::string(path), Node::string(Text::derived(printed, &scalar.text))));
    }
    let mut flat = Map::default();
    add(&mut flat, String::new(), &set.clone().into());
    flat
}

/// A name that DNS accepts.
pub fn normalize(name: &str) -> String {
    let is_kept = |character: char| character.is_ascii_alphanumeric() || character == '.';
    let name: String =
        name.to_lowercase().chars().map(|c| if is_kept(c) { c } else { '-' }).take(253).collect();
    name.trim_matches(['-', '.']).to_owned()
}

fn string(arguments: &[Value]) -> Result<&Text, String> {
    match arguments.last() {
        Some(Value::String(text)) => Ok(text),
        _ => Err("it needs a string".into()),
    }
}

fn changed(text: &Text, change: impl FnOnce(&str) -> String) -> Value {
    Text::derived(change(text), text).into()
}

/// `slugify [LENGTH [WHOLE_WORDS]] NAME`
fn slugify(arguments: &[Value]) -> Result<Value, String> {
    let most = if let [Value::Int(most, _), _, ..] = arguments {
        usize::try_from(*most).unwrap_or(0)
    } else {
        50
    };
    let whole_words = !matches!(arguments, [_, Value::Bool(false), _]);
    Ok(changed(string(arguments)?, |name| {
        let name = normalize(name);
        let slug =
            name.split(['-', '.']).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
        let Some(head) = slug.get(..=most).filter(|_| most > 0) else { return slug };
        let end = head.rfind('-').filter(|_| whole_words).unwrap_or(most);
        head[..end].to_owned()
    }))
}

fn to_yaml(arguments: &[Value]) -> Result<Value, String> {
    let [value] = arguments else { return Err("it takes one argument".into()) };
    let text = repin_yaml::emit_text(&node(value)).map_err(|error| error.to_string())?;
    Ok(text.sub(text.trim_suffix('\n')).into())
}

fn from_yaml(arguments: &[Value]) -> Result<Value, String> {
    repin_yaml::parse_one(string(arguments)?)
        .map(|node| value(&node))
        .map_err(|error| error.to_string())
}
