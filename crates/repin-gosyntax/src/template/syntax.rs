//! Parses a template into a tree whose literals keep their origins and whose names are resolved.

use std::collections::BTreeMap;

use gotmpl::parse::{self as go, Expr, Parser};
use repin_source::Text;

use super::{Function, MAX_DEPTH, Template, TemplateError, Value, functions};

/// The parser recurses once for each `else if`, with no limit of its own.
const MAX_ELSES: usize = 200;

#[derive(Clone, Debug)]
pub(super) enum Node {
    Literal(Text),
    Action(Pipeline),
    If(Block),
    With(Block),
    Range(Block),
    Call { name: String, data: Option<Pipeline>, at: Text },
    Break,
    Continue,
}

#[derive(Clone, Debug)]
pub(super) struct Block {
    pub subject: Pipeline,
    pub body: Vec<Node>,
    pub otherwise: Vec<Node>,
}

#[derive(Clone, Debug)]
pub(super) struct Pipeline {
    pub variables: Vec<String>,
    /// `=`, where `:=` would declare.
    pub assigns: bool,
    pub first: Operand,
    pub rest: Vec<Call>,
    pub at: Text,
}

#[derive(Clone, Debug)]
pub(super) struct Call {
    pub name: String,
    pub function: Function,
    pub arguments: Vec<Operand>,
    pub at: Text,
}

#[derive(Clone, Debug)]
pub(super) enum Operand {
    Constant(Value),
    Dot,
    Variable(String),
    Fields { of: Box<Operand>, names: Vec<String>, at: Text },
    Call(Call),
    Pipeline(Box<Pipeline>),
}

pub(super) fn parse(
    source: &Text,
    extra: &[(&'static str, Function)],
) -> Result<Template, TemplateError> {
    let chained =
        |rest: &&str| ["if", "with"].iter().any(|word| rest.trim_start().starts_with(word));
    if source.split("else").filter(chained).count() > MAX_ELSES {
        let message = format!("the template has more than {MAX_ELSES} `else if` branches");
        return Err(TemplateError::unsupported(message, source));
    }
    // The parser stops in silence at a stray `end`, and takes the end of the text for a missing
    // one. Only where blocks are balanced does an added character end up last at the top level.
    let input = without_trimming_comments(source) + "$";
    let (body, definitions) = Parser::new(&input, "{{", "}}")
        .and_then(Parser::parse)
        .map_err(|error| syntax_error(source, error))?;
    let mut lowering = Lowering { source, input: &input, extra, scope: Scope::new() };
    if !matches!(body.nodes.last(), Some(go::Node::Text(last)) if lowering.range(last).end == input.len())
    {
        let message = "each `if`, `range`, `with` and `define` needs exactly one `{{end}}`";
        return Err(TemplateError::new(message, source));
    }
    let body = lowering.nodes(&body)?;
    let mut named = BTreeMap::new();
    for definition in definitions {
        lowering.scope = Scope::new();
        named.insert(definition.name.to_string(), lowering.nodes(&definition.body)?);
    }
    Ok(Template { body, definitions: named })
}

/// The parser trims on both sides of `{{- /* … */}}`. An empty string of equal length does not.
fn without_trimming_comments(source: &str) -> String {
    let mut out = String::with_capacity(source.len() + 1);
    let mut rest = source;
    while let Some((before, after)) = rest.split_once("{{- /*")
        && let Some((comment, after)) = after.split_once("*/")
    {
        out.extend([before, "{{- \"\"  "]);
        out.extend(comment.bytes().map(|b| if b == b'\n' { '\n' } else { ' ' }));
        rest = after;
    }
    out + rest
}

fn syntax_error(source: &Text, error: gotmpl::TemplateError) -> TemplateError {
    use gotmpl::TemplateError::{Lex, Parse};
    match error {
        Parse { line: 0, .. } => TemplateError::too_deep(source),
        Parse { line, message, .. } | Lex { line, message, .. } => {
            let at =
                source.lines().take(line).last().map_or(source.clone(), |l| source.sub(l.trim()));
            TemplateError::new(format!("the template is malformed: {message}"), &at)
        }
        other => TemplateError::new(other.to_string(), source),
    }
}

struct Scope {
    variables: Vec<String>,
    in_loop: bool,
    depth: usize,
}

impl Scope {
    fn new() -> Self {
        Self { variables: vec!["$".to_owned()], in_loop: false, depth: 0 }
    }
}

struct Lowering<'a> {
    source: &'a Text,
    /// What the parser read. Its offsets are the source's.
    input: &'a str,
    extra: &'a [(&'static str, Function)],
    scope: Scope,
}

impl Lowering<'_> {
    /// Where a literal stands. Its position is that of the space that was trimmed before it.
    fn range(&self, literal: &go::TextNode) -> std::ops::Range<usize> {
        let from = self.input.get(literal.pos.offset..).unwrap_or_default();
        let start = literal.pos.offset + from.find(&*literal.text).unwrap_or_default();
        start..start + literal.text.len()
    }

    /// The word at a position, to point at.
    fn at(&self, pos: go::Pos) -> Text {
        let from = self.source.get(pos.offset..).unwrap_or_default();
        self.source.sub(from.split([' ', '\n', '}', ')', '|']).next().unwrap_or_default())
    }

    fn nodes(&mut self, list: &go::ListNode) -> Result<Vec<Node>, TemplateError> {
        if self.scope.depth >= MAX_DEPTH {
            return Err(TemplateError::too_deep(&self.at(list.pos)));
        }
        self.scope.depth += 1;
        let declared = self.scope.variables.len();
        let mut nodes = Vec::new();
        for node in &list.nodes {
            nodes.push(match node {
                go::Node::Text(literal) if self.range(literal).start >= self.source.len() => {
                    continue;
                }
                go::Node::Text(literal) => Node::Literal(self.source.slice(self.range(literal))),
                go::Node::Action(action) => Node::Action(self.pipeline(&action.pipe)?),
                go::Node::If(block) => Node::If(self.block(block, false)?),
                go::Node::With(block) => Node::With(self.block(block, false)?),
                go::Node::Range(block) => Node::Range(self.block(block, true)?),
                go::Node::Template(call) => Node::Call {
                    name: call.name.to_string(),
                    data: call.pipe.as_ref().map(|pipe| self.pipeline(pipe)).transpose()?,
                    at: self.at(call.pos),
                },
                go::Node::Break(pos) | go::Node::Continue(pos) if !self.scope.in_loop => {
                    let at = self.at(*pos);
                    return Err(TemplateError::new(format!("`{at}` is outside any `range`"), &at));
                }
                go::Node::Break(_) => Node::Break,
                go::Node::Continue(_) => Node::Continue,
                // The parser hands definitions over apart, and nests lists only in blocks.
                go::Node::Define(_) | go::Node::List(_) => continue,
            });
        }
        self.scope.variables.truncate(declared);
        self.scope.depth -= 1;
        Ok(nodes)
    }

    fn block(&mut self, block: &go::BranchNode, loops: bool) -> Result<Block, TemplateError> {
        let (declared, in_loop) = (self.scope.variables.len(), self.scope.in_loop);
        let subject = self.pipeline(&block.pipe)?;
        self.scope.in_loop |= loops;
        let body = self.nodes(&block.body)?;
        self.scope.in_loop = in_loop;
        let otherwise = block.else_body.as_ref().map(|list| self.nodes(list)).transpose()?;
        self.scope.variables.truncate(declared);
        Ok(Block { subject, body, otherwise: otherwise.unwrap_or_default() })
    }

    fn pipeline(&mut self, pipe: &go::PipeNode) -> Result<Pipeline, TemplateError> {
        let at = self.at(pipe.pos);
        let mut commands = pipe.commands.iter().map(|command| &command.args[..]);
        let first = match commands.next().unwrap_or_default() {
            [only] => self.operand(only)?,
            words => Operand::Call(self.call(words, &at)?),
        };
        let rest = commands.map(|words| self.call(words, &at)).collect::<Result<_, _>>()?;
        let variables: Vec<_> = pipe.decl.iter().map(ToString::to_string).collect();
        if pipe.is_assign {
            variables.iter().try_for_each(|name| self.variable(name, pipe.pos).map(drop))?;
        } else {
            self.scope.variables.extend_from_slice(&variables);
        }
        Ok(Pipeline { variables, assigns: pipe.is_assign, first, rest, at })
    }

    fn call(&mut self, words: &[Expr], within: &Text) -> Result<Call, TemplateError> {
        let [Expr::Identifier(pos, name), arguments @ ..] = words else {
            let at = words.first().map_or(within.clone(), |word| self.at(word.pos()));
            return Err(TemplateError::new(
                format!("`{at}` is no function, so it takes no arguments"),
                &at,
            ));
        };
        let at = self.at(*pos);
        let extra =
            self.extra.iter().find(|(extra, _)| extra == name).map(|(_, function)| *function);
        let function = extra.or_else(|| functions::named(name)).ok_or_else(|| {
            if functions::is_left_out(name) {
                TemplateError::unsupported(format!("repin lacks Sprig's function `{name}`"), &at)
            } else {
                TemplateError::new(format!("the template calls the unknown function `{name}`"), &at)
            }
        })?;
        let arguments =
            arguments.iter().map(|word| self.operand(word)).collect::<Result<_, _>>()?;
        Ok(Call { name: name.to_string(), function, arguments, at })
    }

    fn variable(&self, name: &str, pos: go::Pos) -> Result<Operand, TemplateError> {
        if self.scope.variables.iter().rev().any(|declared| declared == name) {
            return Ok(Operand::Variable(name.to_owned()));
        }
        Err(TemplateError::new(format!("the variable `{name}` is not declared"), &self.at(pos)))
    }

    fn operand(&mut self, word: &Expr) -> Result<Operand, TemplateError> {
        let at = self.at(word.pos());
        let (of, names) = match word {
            Expr::Dot(_) => return Ok(Operand::Dot),
            Expr::Identifier(..) => {
                return self.call(std::slice::from_ref(word), &at).map(Operand::Call);
            }
            Expr::Pipe(_, pipe) => return Ok(Operand::Pipeline(Box::new(self.pipeline(pipe)?))),
            Expr::Variable(pos, name, names) if names.is_empty() => {
                return self.variable(name, *pos);
            }
            Expr::Variable(pos, name, names) => (self.variable(name, *pos)?, names),
            Expr::Field(_, names) => (Operand::Dot, names),
            Expr::Chain(_, of, names) => (self.operand(of)?, names),
            constant => return Ok(Operand::Constant(self.constant(constant, at))),
        };
        let names = names.iter().map(ToString::to_string).collect();
        Ok(Operand::Fields { of: Box::new(of), names, at })
    }

    fn constant(&self, constant: &Expr, at: Text) -> Value {
        match *constant {
            Expr::String(pos, ref value) => {
                let written = self.source.slice(pos.offset + 1..pos.offset + 1 + value.len());
                Text::derived(&**value, &written).into()
            }
            Expr::Number(_, go::Number::Int(number)) => Value::Int(number, Some(at)),
            Expr::Number(_, go::Number::Uint(number)) => Value::Float(number as f64, Some(at)),
            Expr::Number(_, go::Number::Float(number)) => Value::Float(number, Some(at)),
            Expr::Bool(_, value) => value.into(),
            _ => Value::Nil,
        }
    }
}
