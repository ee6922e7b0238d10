use std::ops::Range;

use repin_source::{File, Span, Splice, TreePath};

use super::{Placed, needs_quotes};
use crate::{Map, Node, Seq, Style};

/// YAML that is not in a file yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fresh {
    /// A string, quoted if it must be.
    Text(String),
    /// A string whose place the caller wants back in [`Placed::values`], with a comment to follow it.
    Value {
        text: String,
        comment: Option<String>,
    },
    /// Written as it is, such as `true`.
    Raw(String),
    List(Vec<Fresh>),
    Map(Vec<(String, Fresh)>),
    /// YAML within a `|-` block, as in an inline patch.
    Literal(Box<Fresh>),
}

impl Fresh {
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(text.into())
    }

    pub fn map<K: Into<String>>(entries: impl IntoIterator<Item = (K, Self)>) -> Self {
        Self::Map(entries.into_iter().map(|(key, value)| (key.into(), value)).collect())
    }
}

/// Adds `key` at the end of a map as it was parsed, or gives a value to that key where it has none.
/// `None` when the map stands in no file.
pub fn add_entry(map: &Map, key: &str, value: &Fresh) -> Option<Placed> {
    let span = map.span()?;
    let mut writer = Writer::like(span.file());
    if let Some((name, Node::Scalar(empty))) = map.entry(key).filter(|(_, value)| value.is_null()) {
        let (name, empty) = (name.text.span()?, empty.text.span()?);
        if map.is_flow() || !empty.as_str().is_empty() {
            writer.out.push_str(if empty.as_str().is_empty() { " " } else { "" });
            writer.flow(value, name.column());
            return Some(writer.finish(span.path(), empty.range()));
        }
        // A list or map starts on the next line, so a comment after the key stays where it is.
        let at = if matches!(value, Fresh::List(_) | Fresh::Map(_)) {
            line_end(&empty)
        } else {
            empty.range().end
        };
        writer.after_key(value, span.column() - 1);
        return Some(writer.finish(span.path(), at..at));
    }
    let kept = map.iter().last().map_or(0, |(_, last)| kept_blank_lines(last));
    Some(writer.append(span, map.is_flow(), kept, &Fresh::map([(key, value.clone())])))
}

/// Adds items at the end of a list as it was parsed. `None` when the list stands in no file.
pub fn add_items(list: &Seq, items: Vec<Fresh>) -> Option<Placed> {
    let span = list.span()?;
    let kept = list.last().map_or(0, kept_blank_lines);
    Some(Writer::like(span.file()).append(span, list.is_flow(), kept, &Fresh::List(items)))
}

pub fn new_file(path: &TreePath, content: &Fresh) -> Placed {
    let mut writer = Writer::default();
    writer.block(content, 0);
    writer.out.push('\n');
    writer.finish(path, 0..0)
}

/// The end of the last line that `span` has text on.
fn line_end(span: &Span) -> usize {
    let end = span.range().start + span.as_str().trim_ascii_end().len();
    end + span.file().text()[end..].lines().next().map_or(0, str::len)
}

/// A line within brackets, where a comment may also touch a bracket or a comma.
fn without_comment(line: &str) -> &str {
    let mut signs = line.match_indices('#').map(|(at, _)| &line[..at]);
    let code = signs.find(|code| code.is_empty() || code.ends_with([' ', '\t', '[', '{', ',']));
    code.unwrap_or(line).trim_ascii_end()
}

/// How many blank lines after `node` are a part of its last value, as those of a `|+` block are.
fn kept_blank_lines(node: &Node) -> usize {
    match node {
        Node::Map(map) => map.iter().last().map_or(0, |(_, last)| kept_blank_lines(last)),
        Node::Seq(items) => items.last().map_or(0, kept_blank_lines),
        Node::Scalar(scalar) if matches!(scalar.style, Style::Literal | Style::Folded) => {
            let content = scalar.text.trim_end_matches('\n');
            (scalar.text.len() - content.len()).saturating_sub(usize::from(!content.is_empty()))
        }
        Node::Scalar(_) => 0,
    }
}

struct Writer {
    out: String,
    values: Vec<Range<usize>>,
    newline: &'static str,
    /// How far a map, and a list, stand in from their key.
    map_indent: usize,
    list_indent: usize,
}

impl Default for Writer {
    fn default() -> Self {
        Self {
            out: String::new(),
            values: Vec::new(),
            newline: "\n",
            map_indent: 2,
            list_indent: 2,
        }
    }
}

impl Writer {
    /// Takes the habits of the file's first nested map and first list.
    fn like(file: &File) -> Self {
        let lines = || {
            file.text()
                .lines()
                .filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with('#'))
                // Many inserts into one long file must not each read all of it.
                .take(200)
        };
        let indent_of = |is_list: bool| {
            lines().zip(lines().skip(1)).find_map(|(key, next)| {
                let fits =
                    key.trim_end().ends_with(':') && next.trim_start().starts_with("- ") == is_list;
                let key_column = key.len() - key.trim_start_matches([' ', '-']).len();
                (next.len() - next.trim_start().len())
                    .checked_sub(key_column)
                    .filter(|by| fits && (is_list || *by > 0))
            })
        };
        let map_indent = indent_of(false).unwrap_or(2);
        Self {
            newline: file.line_end(),
            map_indent,
            list_indent: indent_of(true).unwrap_or(map_indent),
            ..Self::default()
        }
    }

    fn finish(self, path: &TreePath, range: Range<usize>) -> Placed {
        Placed { splice: Splice { path: path.clone(), range, text: self.out }, values: self.values }
    }

    fn append(mut self, collection: &Span, is_flow: bool, kept: usize, members: &Fresh) -> Placed {
        let indent = collection.column() - 1;
        let at = if is_flow {
            let inside = collection.as_str().trim_suffix([']', '}']).len();
            let before = collection.as_str()[..inside].trim_ascii_end();
            // After a comment only the closing bracket's own line is safe.
            let ends_in_comment =
                before.lines().next_back().is_some_and(|line| without_comment(line) != line);
            let code = before
                .lines()
                .rev()
                .map(without_comment)
                .find(|code| !code.is_empty())
                .unwrap_or_default();
            self.out.push_str(match code.chars().next_back() {
                Some('[' | '{') => "",
                Some(',') => " ",
                // A key with no value needs its space.
                Some(':') => " , ",
                _ => ", ",
            });
            self.flow_members(members, indent + 1);
            collection.range().start + if ends_in_comment { inside } else { before.len() }
        } else {
            self.line(indent);
            self.block(members, indent);
            let end = line_end(collection);
            let after = collection.file().text()[end..].split_inclusive('\n').take(kept + 1);
            let blank: String = after.take_while(|line| line.trim_ascii().is_empty()).collect();
            end + blank.trim_suffix('\n').trim_suffix('\r').len()
        };
        self.finish(collection.path(), at..at)
    }

    fn line(&mut self, indent: usize) {
        self.out.push_str(self.newline);
        self.out.extend(std::iter::repeat_n(' ', indent));
    }

    /// Writes `fresh` from the current place, which is at column `indent`.
    fn block(&mut self, fresh: &Fresh, indent: usize) {
        match fresh {
            Fresh::Map(entries) if !entries.is_empty() => {
                for (index, (key, value)) in entries.iter().enumerate() {
                    if index > 0 {
                        self.line(indent);
                    }
                    self.string(key);
                    self.out.push(':');
                    self.after_key(value, indent);
                }
            }
            Fresh::List(items) if !items.is_empty() => {
                for (index, item) in items.iter().enumerate() {
                    if index > 0 {
                        self.line(indent);
                    }
                    self.out.push_str("- ");
                    self.block(item, indent + 2);
                }
            }
            Fresh::Literal(inner) => {
                self.out.push_str("|-");
                self.line(indent);
                self.block(inner, indent);
            }
            _ => drop(self.inline(fresh, indent)),
        }
    }

    fn after_key(&mut self, value: &Fresh, key_indent: usize) {
        let indent = key_indent
            + if matches!(value, Fresh::List(_)) { self.list_indent } else { self.map_indent };
        match value {
            Fresh::List(items) if !items.is_empty() => self.line(indent),
            Fresh::Map(entries) if !entries.is_empty() => self.line(indent),
            _ => self.out.push(' '),
        }
        self.block(value, indent);
    }

    fn flow(&mut self, fresh: &Fresh, indent: usize) {
        if self.inline(fresh, indent) {
            self.line(indent);
        }
    }

    /// Writes `fresh` on this line, and says whether a comment now ends the line.
    fn inline(&mut self, fresh: &Fresh, indent: usize) -> bool {
        match fresh {
            Fresh::Text(text) => drop(self.string(text)),
            Fresh::Raw(text) => self.out.push_str(text),
            Fresh::Value { text, comment } => {
                let value = self.string(text);
                self.values.push(value);
                if let Some(comment) = comment {
                    self.out.push_str(" # ");
                    self.out.push_str(comment.trim_start_matches(['#', ' ']));
                    return true;
                }
            }
            Fresh::List(_) | Fresh::Map(_) => {
                let (open, close) =
                    if matches!(fresh, Fresh::List(_)) { ('[', ']') } else { ('{', '}') };
                self.out.push(open);
                self.flow_members(fresh, indent);
                self.out.push(close);
            }
            // Brackets can hold no block, so the inner YAML goes in brackets too, within single quotes.
            Fresh::Literal(inner) => {
                let mut quoted = Self { newline: self.newline, ..Self::default() };
                quoted.flow(&without_comments(inner), indent);
                let at = |offset: usize| {
                    self.out.len() + 1 + offset + quoted.out[..offset].matches('\'').count()
                };
                self.values
                    .extend(quoted.values.iter().map(|value| at(value.start)..at(value.end)));
                self.out.push_str(&format!("'{}'", quoted.out.replace('\'', "''")));
            }
        }
        false
    }

    fn flow_members(&mut self, collection: &Fresh, indent: usize) {
        let members: Vec<(Option<&String>, &Fresh)> = match collection {
            Fresh::Map(entries) => entries.iter().map(|(key, value)| (Some(key), value)).collect(),
            Fresh::List(items) => items.iter().map(|item| (None, item)).collect(),
            _ => Vec::new(),
        };
        for (index, (key, value)) in members.into_iter().enumerate() {
            self.out.push_str(if index > 0 { ", " } else { "" });
            if let Some(key) = key {
                self.string(key);
                self.out.push_str(": ");
            }
            self.flow(value, indent);
        }
    }

    /// Returns where the text stands, without quotes.
    fn string(&mut self, text: &str) -> Range<usize> {
        let start = self.out.len();
        if needs_quotes(text) {
            self.out.push_str(&serde_json::Value::from(text).to_string());
            start + 1..self.out.len() - 1
        } else {
            self.out.push_str(text);
            start..self.out.len()
        }
    }
}

/// A quoted string folds its lines, so a comment in it would swallow what follows.
fn without_comments(fresh: &Fresh) -> Fresh {
    match fresh {
        Fresh::Value { text, .. } => Fresh::Value { text: text.clone(), comment: None },
        Fresh::List(items) => Fresh::List(items.iter().map(without_comments).collect()),
        Fresh::Map(entries) => {
            Fresh::map(entries.iter().map(|(key, value)| (key, without_comments(value))))
        }
        other => other.clone(),
    }
}
