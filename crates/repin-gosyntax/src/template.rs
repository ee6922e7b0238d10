//! Go's `text/template` with most of Sprig, over strings that keep their origins.

mod evaluate;
mod functions;
mod print;
mod printf;
mod syntax;
mod value;

use repin_source::{Diagnostic, Span, Text};

pub use value::{Record, Value};

/// The size of the output, and of any value that a function makes.
const MAX_BYTES: usize = 4 << 20;
/// How deep blocks, calls of templates and values may nest.
const MAX_DEPTH: usize = 100;

/// A function that templates can call. A piped value is its last argument.
pub type Function = fn(&[Value]) -> Result<Value, String>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct TemplateError {
    pub message: String,
    pub span: Option<Span>,
    /// True where Go may well succeed: the template is past a limit, or uses what is left out here.
    pub unsupported: bool,
}

impl TemplateError {
    fn new(message: impl Into<String>, at: &Text) -> Self {
        Self { message: message.into(), span: at.span(), unsupported: false }
    }

    fn unsupported(message: impl Into<String>, at: &Text) -> Self {
        Self { unsupported: true, ..Self::new(message, at) }
    }

    fn too_deep(at: &Text) -> Self {
        Self::unsupported(format!("the template nests more than {MAX_DEPTH} deep"), at)
    }
}

impl From<TemplateError> for Diagnostic {
    fn from(error: TemplateError) -> Self {
        Self::new(error.message).at(error.span)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub missing_key: MissingKey,
}

/// Go's `missingkey` option: what `.key` gives where a map lacks it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MissingKey {
    /// `<no value>`, and so does any field of that.
    #[default]
    Default,
    /// `<no value>`, and a field of that is an error.
    Zero,
    Error,
}

/// A parsed template, in which every function and variable is known.
#[derive(Clone, Debug)]
pub struct Template {
    body: Vec<syntax::Node>,
    definitions: std::collections::BTreeMap<String, Vec<syntax::Node>>,
}

impl Template {
    pub fn parse(source: &Text) -> Result<Self, TemplateError> {
        Self::parse_with(source, &[])
    }

    /// `functions` are added to the usual ones, and hide those of the same name.
    pub fn parse_with(
        source: &Text,
        functions: &[(&'static str, Function)],
    ) -> Result<Self, TemplateError> {
        syntax::parse(source, functions)
    }

    /// Each piece of the result has the origin of the template or of the value that it came from.
    pub fn render(&self, data: &Value, options: Options) -> Result<Text, TemplateError> {
        evaluate::render(self, data, options)
    }
}
