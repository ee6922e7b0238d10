//! Decodes nodes into types that derive `Deserialize`, with errors that keep their place.

use std::cell::Cell;
use std::fmt;

use repin_source::{Diagnostic, Text, nearest};
use serde::de::value::StrDeserializer;
use serde::de::{self, Deserialize, DeserializeOwned, DeserializeSeed, Visitor};

use crate::{Node, Scalar, Value, go_float};

/// Whose reading to follow. In every mode a key whose value is null counts as absent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Any scalar can be a string, as it is spelt. Keys match exactly, and a repeated one is an error.
    AsWritten,
    /// YAML 1.1 into a Go struct: keys match in any case, the last one wins, and a number is no string.
    Go,
    /// As `Go`, but unknown keys are dropped and a number becomes the string that Go prints: `1.10` is `1.1`.
    GoLenient,
}

/// Fields of type [`Node`] and [`Str`] keep their origins.
pub fn decode<T: DeserializeOwned>(node: &Node, mode: Mode) -> Result<T, Diagnostic> {
    T::deserialize(Decoder { node, mode }).map_err(|Error(error)| error.at(node.span()))
}

/// A string field with its origin.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Str(pub Text);

impl std::ops::Deref for Str {
    type Target = Text;

    fn deref(&self) -> &Text {
        &self.0
    }
}

impl fmt::Display for Str {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

const NODE: &str = "$repin::Node";
const STR: &str = "$repin::Str";

thread_local! {
    /// Serde's data model has no room for origins, so a node is handed over beside it.
    static HANDED: Cell<Option<Node>> = const { Cell::new(None) };
}

struct Receiver;

impl Visitor<'_> for Receiver {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a YAML node")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Node, E> {
        HANDED.take().ok_or_else(|| E::custom("a node can only be decoded from a node"))
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: de::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct(NODE, Receiver)
    }
}

impl<'de> Deserialize<'de> for Str {
    fn deserialize<D: de::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let node = deserializer.deserialize_newtype_struct(STR, Receiver)?;
        Ok(Self(node.as_text().cloned().unwrap_or_default()))
    }
}

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
struct Error(Diagnostic);

impl Error {
    fn unknown(what: &str, word: &str, known: &[&str]) -> Self {
        let help = match nearest(word, known) {
            Some(near) => format!("change it to `{near}`"),
            None => format!("use one of: {}", known.join(", ")),
        };
        Self(Diagnostic::new(format!("unknown {what} `{word}`")).with_help(help))
    }
}

impl de::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self(Diagnostic::new(message))
    }

    fn unknown_field(field: &str, expected: &'static [&'static str]) -> Self {
        Self::unknown("key", field, expected)
    }

    fn unknown_variant(variant: &str, expected: &'static [&'static str]) -> Self {
        Self::unknown("value", variant, expected)
    }

    fn missing_field(field: &'static str) -> Self {
        Self(
            Diagnostic::new(format!("`{field}` is missing"))
                .with_help(format!("add `{field}:` here")),
        )
    }

    fn duplicate_field(field: &'static str) -> Self {
        Self(
            Diagnostic::new(format!("`{field}` is given twice"))
                .with_help("keep one, or join the two"),
        )
    }
}

#[derive(Clone, Copy)]
struct Decoder<'a> {
    node: &'a Node,
    mode: Mode,
}

impl Decoder<'_> {
    fn expected(self, what: &str) -> Error {
        Error(Diagnostic::new(format!("expected {what}, found {}", self.node.describe())))
    }

    fn text(self) -> Result<Text, Error> {
        let scalar = self.node.as_scalar().ok_or_else(|| self.expected("text"))?;
        let printed = match (scalar.value_1_1(), self.mode) {
            (Value::Null, _) => return Ok(Text::default()),
            (Value::Str(_) | Value::Timestamp(_), _) | (_, Mode::AsWritten) => {
                return Ok(scalar.text.clone());
            }
            (_, Mode::Go) => {
                let error = Diagnostic::new(format!(
                    "`{}` is read as a number or a boolean, not as text",
                    scalar.text
                ));
                return Err(Error(error.with_help(format!("quote it: \"{}\"", scalar.text))));
            }
            (Value::Bool(value), _) => value.to_string(),
            (Value::Int(value), _) => value.to_string(),
            // Go prints it with the digits of a 32-bit float.
            (Value::Float(value), _) => {
                go_float((value as f32).to_string().parse().unwrap_or(value))
            }
        };
        Ok(Text::derived(printed, &scalar.text))
    }

    fn seed<'de, T: DeserializeSeed<'de>>(self, seed: T) -> Result<T::Value, Error> {
        seed.deserialize(self).map_err(|Error(error)| Error(error.at(self.node.span())))
    }

    fn visit_entries<'de, V: Visitor<'de>>(
        self,
        fields: Option<&[&str]>,
        visitor: V,
    ) -> Result<V::Value, Error> {
        if !self.node.is_null() && self.node.as_map().is_none() {
            return Err(self.expected("a map"));
        }
        let mut entries: Vec<_> = self.node.entries().iter().map(|entry| (None, entry)).collect();
        if let Some(fields) = fields {
            if self.mode != Mode::AsWritten {
                entries = as_go_fields(self.node.entries(), fields);
                entries.retain(|(field, _)| field.is_some() || self.mode == Mode::Go);
            }
            entries.retain(|(field, (key, value))| {
                !(value.is_null() && (field.is_some() || fields.contains(&key.as_str())))
            });
        }
        let mut access = Entries { entries: entries.into_iter(), current: None, mode: self.mode };
        // An error about a key arises in the visitor, which does not know where the key stands.
        visitor.visit_map(&mut access).map_err(|Error(error)| {
            Error(error.at(access.current.and_then(|(key, _)| key.text.span())))
        })
    }
}

type Named<'a> = (Option<&'a str>, &'a (Scalar, Node));

/// Go sees the keys in byte order, and a later one overwrites an earlier one for the same field.
fn as_go_fields<'a>(entries: &'a [(Scalar, Node)], fields: &[&'a str]) -> Vec<Named<'a>> {
    let field_of = |key: &Scalar| {
        fields.iter().copied().find(|field| field.eq_ignore_ascii_case(key.as_str()))
    };
    let mut named: Vec<Named> =
        entries.iter().rev().map(|entry| (field_of(&entry.0), entry)).collect();
    named.sort_by(|a, b| (a.0, &b.1.0.text).cmp(&(b.0, &a.1.0.text)));
    named.dedup_by(|a, b| a.0.is_some() && a.0 == b.0);
    named
}

impl<'de> de::Deserializer<'de> for Decoder<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.node {
            Node::Seq(_) => self.deserialize_seq(visitor),
            Node::Map(_) => self.deserialize_map(visitor),
            Node::Scalar(scalar) => match scalar.value_1_1() {
                Value::Null => visitor.visit_unit(),
                Value::Bool(value) => visitor.visit_bool(value),
                Value::Int(value) if value < 0 => visitor.visit_i64(value as i64),
                Value::Int(value) => visitor.visit_u64(value as u64),
                Value::Float(value) => visitor.visit_f64(value),
                Value::Timestamp(_) | Value::Str(_) => visitor.visit_str(scalar.as_str()),
            },
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_str(&self.text()?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.node.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        HANDED.set(Some(match name {
            NODE => self.node.clone(),
            STR => Node::string(self.text()?),
            _ => return visitor.visit_newtype_struct(self),
        }));
        visitor.visit_unit()
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if !self.node.is_null() && self.node.as_seq().is_none() {
            return Err(Error(
                self.expected("a list")
                    .0
                    .with_help("start each item with `- `, or put them in `[ ]`"),
            ));
        }
        visitor.visit_seq(Items { items: self.node.items().iter(), mode: self.mode })
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.visit_entries(None, visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &[&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.visit_entries(Some(fields), visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_enum(StrDeserializer::new(&self.text()?))
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char bytes byte_buf unit unit_struct tuple tuple_struct
    }
}

struct Items<'a> {
    items: std::slice::Iter<'a, Node>,
    mode: Mode,
}

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Error;

    fn next_element_seed<T: DeserializeSeed<'de>>(
        &mut self,
        seed: T,
    ) -> Result<Option<T::Value>, Error> {
        self.items.next().map(|node| Decoder { node, mode: self.mode }.seed(seed)).transpose()
    }
}

struct Entries<'a> {
    entries: std::vec::IntoIter<Named<'a>>,
    current: Option<&'a (Scalar, Node)>,
    mode: Mode,
}

impl<'de> de::MapAccess<'de> for Entries<'_> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, Error> {
        let next = self.entries.next();
        self.current = next.map(|(_, entry)| entry);
        match next {
            None => Ok(None),
            Some((Some(field), _)) => seed.deserialize(StrDeserializer::new(field)).map(Some),
            Some((None, (key, _))) => {
                // JSON has only string keys, so Go prints any other.
                let mode = if self.mode == Mode::Go { Mode::GoLenient } else { self.mode };
                Decoder { node: &key.clone().into(), mode }.seed(seed).map(Some)
            }
        }
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Error> {
        let (_, node) =
            self.current.ok_or_else(|| <Error as de::Error>::custom("a value has no key"))?;
        Decoder { node, mode: self.mode }.seed(seed)
    }
}
