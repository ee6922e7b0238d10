//! What templates compute with.

use std::collections::BTreeMap;
use std::sync::Arc;

use repin_source::Text;

/// Cloning is cheap. A number may carry the text that it was read from, for its origin.
#[derive(Clone, Debug, Default)]
pub enum Value {
    #[default]
    Nil,
    Bool(bool),
    Int(i64, Option<Text>),
    Float(f64, Option<Text>),
    String(Text),
    List(Arc<[Value]>),
    Map(Arc<BTreeMap<Text, Value>>),
    Record(Arc<Record>),
    /// A map whose keys are records, in the order in which `range` visits it.
    Pairs(Arc<[(Value, Value)]>),
}

/// A Go struct: it prints as a string, and has a fixed set of fields.
#[derive(Debug, PartialEq)]
pub struct Record {
    pub printed: Text,
    pub fields: BTreeMap<Text, Value>,
}

impl Value {
    pub fn list<V: Into<Self>>(items: impl IntoIterator<Item = V>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }

    pub fn map<K: Into<Text>, V: Into<Self>>(entries: impl IntoIterator<Item = (K, V)>) -> Self {
        Self::Map(Arc::new(entries.into_iter().map(|(k, v)| (k.into(), v.into())).collect()))
    }

    pub fn record<K: Into<Text>>(
        printed: impl Into<Text>,
        fields: impl IntoIterator<Item = (K, Self)>,
    ) -> Self {
        let fields = fields.into_iter().map(|(name, value)| (name.into(), value)).collect();
        Self::Record(Arc::new(Record { printed: printed.into(), fields }))
    }

    pub fn pairs(pairs: impl IntoIterator<Item = (Self, Self)>) -> Self {
        Self::Pairs(pairs.into_iter().collect())
    }

    /// As `{{.}}` prints it.
    pub fn text(&self) -> Text {
        match self {
            Self::Nil => "<no value>".into(),
            _ => super::print::printed(self),
        }
    }

    /// Whether `if` takes it as true: it is neither zero nor empty.
    pub fn is_true(&self) -> bool {
        match self {
            Self::Nil => false,
            Self::Bool(value) => *value,
            Self::Int(number, _) => *number != 0,
            Self::Float(number, _) => *number != 0.0,
            _ => self.length() != Some(0),
        }
    }

    pub(super) fn length(&self) -> Option<usize> {
        match self {
            Self::String(text) => Some(text.len()),
            Self::List(items) => Some(items.len()),
            Self::Map(entries) => Some(entries.len()),
            Self::Pairs(pairs) => Some(pairs.len()),
            _ => None,
        }
    }

    /// The name of its type, as Sprig's `kindOf` gives it.
    pub(super) fn kind(&self) -> &'static str {
        match self {
            Self::Nil => "invalid",
            Self::Bool(_) => "bool",
            Self::Int(..) => "int",
            Self::Float(..) => "float64",
            Self::String(_) => "string",
            Self::List(_) => "slice",
            Self::Map(_) | Self::Pairs(_) => "map",
            Self::Record(_) => "struct",
        }
    }

    /// What it is, for a message.
    pub(super) fn described(&self) -> &'static str {
        match self {
            Self::Nil => "a missing value",
            Self::Bool(_) => "a boolean",
            Self::Int(..) => "an integer",
            Self::Float(..) => "a floating-point number",
            Self::String(_) => "a string",
            Self::List(_) => "a list",
            Self::Map(_) | Self::Pairs(_) => "a map",
            Self::Record(_) => "an object",
        }
    }
}

/// Deep equality, with no regard for origins.
impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Nil, Self::Nil) => true,
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::Int(a, _), Self::Int(b, _)) => a == b,
            (Self::Float(a, _), Self::Float(b, _)) => a == b,
            (Self::String(a), Self::String(b)) => a == b,
            (Self::List(a), Self::List(b)) => a == b,
            (Self::Map(a), Self::Map(b)) => a == b,
            (Self::Record(a), Self::Record(b)) => a == b,
            (Self::Pairs(a), Self::Pairs(b)) => a == b,
            _ => false,
        }
    }
}

impl From<Text> for Value {
    fn from(text: Text) -> Self {
        Self::String(text)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::String(text.into())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::String(text.into())
    }
}

impl From<bool> for Value {
    fn from(value: bool) -> Self {
        Self::Bool(value)
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Int(number, None)
    }
}

impl From<f64> for Value {
    fn from(number: f64) -> Self {
        Self::Float(number, None)
    }
}
