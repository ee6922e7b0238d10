//! Runs a parsed template, within limits on work, size and depth.

use repin_source::{Text, TextBuilder};

use super::syntax::{Block, Call, Node, Operand, Pipeline};
use super::{MAX_BYTES, MAX_DEPTH, MissingKey, Options, Template, TemplateError, Value};

const MAX_STEPS: usize = 1_000_000;
/// Handling this much of a value counts as a step.
const BYTES_PER_STEP: usize = 64;
/// What a list item, a map entry or an origin counts as.
const ITEM_BYTES: usize = 16;
/// Compiling a pattern takes about as long as this many steps.
const PATTERN_STEPS: usize = 100;

type Outcome<T> = Result<T, TemplateError>;

pub(super) fn render(template: &Template, data: &Value, options: Options) -> Outcome<Text> {
    let variables = vec![("$", data.clone())];
    let mut run = Run { template, options, variables, out: TextBuilder::new(), steps: 0, depth: 0 };
    run.nodes(&template.body, data)?;
    Ok(run.out.finish())
}

#[derive(PartialEq)]
enum Flow {
    Onward,
    Break,
    Continue,
}

struct Run<'a> {
    template: &'a Template,
    options: Options,
    variables: Vec<(&'a str, Value)>,
    out: TextBuilder,
    steps: usize,
    depth: usize,
}

impl<'a> Run<'a> {
    fn spend(&mut self, steps: usize, at: &Text) -> Outcome<()> {
        self.steps += steps;
        if self.steps > MAX_STEPS {
            let message = format!("the template takes more than {MAX_STEPS} steps");
            return Err(TemplateError::unsupported(message, at));
        }
        Ok(())
    }

    fn write(&mut self, text: &Text, at: &Text) -> Outcome<()> {
        if self.out.as_str().len() + text.len() > MAX_BYTES {
            return Err(TemplateError::unsupported(super::functions::too_large(), at));
        }
        self.out.push(text);
        self.spend(text.parts().count(), at)
    }

    fn nodes(&mut self, nodes: &'a [Node], dot: &Value) -> Outcome<Flow> {
        let declared = self.variables.len();
        let mut flow = Flow::Onward;
        self.depth += 1;
        for node in nodes {
            flow = self.node(node, dot)?;
            if flow != Flow::Onward {
                break;
            }
        }
        self.depth -= 1;
        self.variables.truncate(declared);
        Ok(flow)
    }

    fn node(&mut self, node: &'a Node, dot: &Value) -> Outcome<Flow> {
        match node {
            Node::Literal(text) => self.write(text, text)?,
            Node::Action(pipeline) => {
                let value = self.pipeline(pipeline, dot)?;
                if pipeline.variables.is_empty() {
                    self.write(&value.text(), &pipeline.at)?;
                }
            }
            Node::If(block) | Node::With(block) | Node::Range(block) => {
                let declared = self.variables.len();
                let subject = self.pipeline(&block.subject, dot)?;
                let flow = match node {
                    Node::Range(_) => self.range(block, &subject, dot)?,
                    _ if !subject.is_true() => self.nodes(&block.otherwise, dot)?,
                    Node::With(_) => self.nodes(&block.body, &subject)?,
                    _ => self.nodes(&block.body, dot)?,
                };
                self.variables.truncate(declared);
                return Ok(flow);
            }
            Node::Call { name, data, at } => self.include(name, data.as_ref(), dot, at)?,
            Node::Break => return Ok(Flow::Break),
            Node::Continue => return Ok(Flow::Continue),
        }
        Ok(Flow::Onward)
    }

    fn include(
        &mut self,
        name: &str,
        data: Option<&'a Pipeline>,
        dot: &Value,
        at: &Text,
    ) -> Outcome<()> {
        let body = (self.template.definitions.get(name))
            .ok_or_else(|| TemplateError::new(format!("no template `{name}` is defined"), at))?;
        if self.depth >= MAX_DEPTH {
            return Err(TemplateError::too_deep(at));
        }
        self.spend(1, at)?;
        let data = data.map(|data| self.pipeline(data, dot)).transpose()?.unwrap_or_default();
        let outer = std::mem::replace(&mut self.variables, vec![("$", data.clone())]);
        self.nodes(body, &data)?;
        self.variables = outer;
        Ok(())
    }

    fn range(&mut self, block: &'a Block, subject: &Value, dot: &Value) -> Outcome<Flow> {
        let at = &block.subject.at;
        let entries: Box<dyn Iterator<Item = (Value, Value)>> = match subject {
            Value::Nil => Box::new(std::iter::empty()),
            Value::Int(count, _) => Box::new((0..*count).map(|n| (n.into(), n.into()))),
            Value::List(items) => Box::new((0_i64..).map(Value::from).zip(items.iter().cloned())),
            Value::Map(map) => Box::new(map.iter().map(|(k, v)| (k.clone().into(), v.clone()))),
            Value::Pairs(pairs) => Box::new(pairs.iter().cloned()),
            other => {
                let message = format!("`range` cannot go through {}", other.described());
                return Err(TemplateError::new(message, at));
            }
        };
        let mut entries = entries.peekable();
        if entries.peek().is_none() {
            return self.nodes(&block.otherwise, dot);
        }
        for (key, item) in entries {
            self.spend(1, at)?;
            for (name, value) in block.subject.variables.iter().rev().zip([item.clone(), key]) {
                self.assign(name, value);
            }
            if self.nodes(&block.body, &item)? == Flow::Break {
                break;
            }
        }
        Ok(Flow::Onward)
    }

    fn variable(&mut self, name: &str) -> Option<&mut Value> {
        self.variables
            .iter_mut()
            .rev()
            .find(|(declared, _)| *declared == name)
            .map(|(_, value)| value)
    }

    fn assign(&mut self, name: &str, value: Value) {
        if let Some(variable) = self.variable(name) {
            *variable = value;
        }
    }

    fn pipeline(&mut self, pipeline: &'a Pipeline, dot: &Value) -> Outcome<Value> {
        self.spend(1, &pipeline.at)?;
        let mut value = self.operand(&pipeline.first, dot)?;
        for call in &pipeline.rest {
            value = self.call(call, dot, Some(value))?;
        }
        for name in &pipeline.variables {
            if pipeline.assigns {
                self.assign(name, value.clone());
            } else {
                self.variables.push((name, value.clone()));
            }
        }
        Ok(value)
    }

    fn operand(&mut self, operand: &'a Operand, dot: &Value) -> Outcome<Value> {
        match operand {
            Operand::Constant(value) => Ok(value.clone()),
            Operand::Dot => Ok(dot.clone()),
            Operand::Variable(name) => Ok(self.variable(name).cloned().unwrap_or_default()),
            Operand::Call(call) => self.call(call, dot, None),
            Operand::Pipeline(pipeline) => self.pipeline(pipeline, dot),
            Operand::Fields { of, names, at } => {
                let value = self.operand(of, dot)?;
                fields(&value, names, self.options.missing_key)
                    .map_err(|m| TemplateError::new(m, at))
            }
        }
    }

    fn call(&mut self, call: &'a Call, dot: &Value, piped: Option<Value>) -> Outcome<Value> {
        let (name, at) = (call.name.as_str(), &call.at);
        let decided_by = match name {
            "and" => Some(false),
            "or" => Some(true),
            _ => None,
        };
        let mut arguments = Vec::with_capacity(call.arguments.len() + 1);
        for argument in &call.arguments {
            let value = self.operand(argument, dot)?;
            if decided_by == Some(value.is_true()) {
                return Ok(value);
            }
            arguments.push(value);
        }
        arguments.extend(piped);

        let mut left = MAX_BYTES;
        // These reach into a value with no look at the rest of it.
        let only_reads = matches!(name, "index" | "len" | "hasKey" | "get");
        if !only_reads {
            arguments.iter().try_for_each(|argument| weigh(argument, 0, &mut left, at))?;
        }
        let mut bytes = MAX_BYTES - std::mem::replace(&mut left, MAX_BYTES);
        let result = (call.function)(&arguments).map_err(|message| TemplateError {
            unsupported: message == super::functions::too_large(),
            ..TemplateError::new(format!("`{name}`: {message}"), at)
        })?;
        if !only_reads {
            weigh(&result, 0, &mut left, at)?;
        }
        bytes += MAX_BYTES - left;
        self.spend(
            bytes / BYTES_PER_STEP + if name.contains("egex") { PATTERN_STEPS } else { 1 },
            at,
        )?;
        self.keep_change(call, &result)?;
        Ok(result)
    }

    /// Sprig changes a map in place. Values here never change, so its variable gets the new map.
    fn keep_change(&mut self, call: &Call, changed: &Value) -> Outcome<()> {
        let edits = matches!(call.name.as_str(), "set" | "unset");
        if !edits && !call.name.to_ascii_lowercase().contains("merge") {
            return Ok(());
        }
        match call.arguments.first() {
            Some(Operand::Variable(name)) if name != "$" => self.assign(name, changed.clone()),
            Some(Operand::Dot | Operand::Variable(_) | Operand::Fields { .. }) if edits => {
                let message =
                    format!("repin can only `{}` in a map that a variable holds", call.name);
                return Err(TemplateError::unsupported(message, &call.at));
            }
            _ => {}
        }
        Ok(())
    }
}

fn fields(mut value: &Value, names: &[String], missing_key: MissingKey) -> Result<Value, String> {
    if matches!(value, Value::Nil) && missing_key != MissingKey::Error {
        return Ok(Value::Nil);
    }
    for name in names {
        value = match value {
            Value::Map(map) => match (map.get(name.as_str()), missing_key) {
                (Some(value), _) => value,
                (None, MissingKey::Default) => return Ok(Value::Nil),
                (None, MissingKey::Zero) => &Value::Nil,
                (None, MissingKey::Error) => return Err(no_such("key", name, map.keys())),
            },
            Value::Record(record) => (record.fields.get(name.as_str()))
                .ok_or_else(|| no_such("field", name, record.fields.keys()))?,
            other => return Err(format!("{} has no field `{name}`", other.described())),
        };
    }
    Ok(value.clone())
}

fn no_such<'a>(what: &str, name: &str, known: impl Iterator<Item = &'a Text>) -> String {
    match repin_source::nearest(name, known.map(Text::as_str)) {
        Some(nearest) => format!("there is no {what} `{name}`; did you mean `{nearest}`?"),
        None => format!("there is no {what} `{name}`"),
    }
}

/// Takes a value's size from `left`. Shared parts count each time, as they do when printed.
fn weigh(value: &Value, depth: usize, left: &mut usize, at: &Text) -> Outcome<()> {
    if depth > MAX_DEPTH {
        return Err(TemplateError::too_deep(at));
    }
    let own = match value {
        Value::String(text) => text.len() + text.parts().count() * ITEM_BYTES,
        Value::Record(record) => record.printed.len(),
        Value::Map(map) => map.keys().map(|key| key.len()).sum(),
        _ => 0,
    };
    *left = (left.checked_sub(own + ITEM_BYTES))
        .ok_or_else(|| TemplateError::unsupported(super::functions::too_large(), at))?;
    let mut inner = |value| weigh(value, depth + 1, left, at);
    match value {
        Value::List(items) => items.iter().try_for_each(inner),
        Value::Map(map) => map.values().try_for_each(inner),
        Value::Pairs(pairs) => {
            pairs.iter().try_for_each(|(key, value)| inner(key).and(inner(value)))
        }
        _ => Ok(()),
    }
}
