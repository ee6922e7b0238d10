//! Scalars and comments in the order written, for those who read comments.

use std::fmt::Write;
use std::ops::Range;

use repin_source::{Diagnostic, Text};

use crate::Style;
use crate::events::{Event, Events};

/// Each site holds its own field, so long keys above many values would fill the memory.
const MAX_FIELD_BYTES: usize = 2 << 10;

/// A text's scalars and comments. Ranges count in that text. Aliases are not expanded.
#[derive(Debug, Default)]
pub struct Outline {
    pub sites: Vec<Site>,
    /// Each from its `#` to the end of its line.
    pub comments: Vec<Range<usize>>,
}

/// One scalar.
#[derive(Debug)]
pub struct Site {
    pub text: Text,
    pub style: Style,
    pub role: Role,
    /// With its quotes or its block header, and without its anchor or tag.
    pub token: Range<usize>,
    /// Counted from 0.
    pub document: usize,
    /// Such as `spec.containers[0].image`.
    pub field: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Key,
    Value,
    /// Of a list, or a whole document.
    Item,
}

struct Level {
    is_map: bool,
    /// Keys, values or items seen so far.
    seen: usize,
    /// The length of the field's path down to this collection.
    prefix: usize,
}

impl Outline {
    pub fn of(input: &Text) -> Result<Self, Diagnostic> {
        let (mut events, mut outline) = (Events::new(input), Self::default());
        let (mut levels, mut field) = (Vec::<Level>::new(), String::new());
        let (mut documents, mut done) = (0_usize, 0);
        while let Some((event, token)) = events.next()? {
            match event {
                Event::DocumentStart => {
                    documents += 1;
                    field.clear();
                }
                Event::Close => drop(levels.pop()),
                Event::Alias(_) => drop(step(levels.last_mut(), &mut field, "*")),
                Event::Open { is_map, .. } => {
                    step(levels.last_mut(), &mut field, "?");
                    levels.push(Level { is_map, seen: 0, prefix: field.len() });
                }
                Event::Scalar { text, style, .. } => {
                    let role = step(levels.last_mut(), &mut field, &text);
                    if field.len() > MAX_FIELD_BYTES {
                        let message = format!(
                            "the keys down to here are longer than the limit of {MAX_FIELD_BYTES} bytes"
                        );
                        return Err(events.error(token, message).with_help("shorten them"));
                    }
                    // A block scalar's header line may end in a comment too.
                    let header = match style {
                        Style::Literal | Style::Folded => {
                            input[token.clone()].lines().next().map_or(0, str::len)
                        }
                        _ => 0,
                    };
                    if !token.is_empty() {
                        outline.find_comments(input, done..token.start + header);
                        done = token.end;
                    }
                    let document = documents.saturating_sub(1);
                    outline.sites.push(Site {
                        text,
                        style,
                        role,
                        token,
                        document,
                        field: field.clone(),
                    });
                }
            }
        }
        outline.find_comments(input, done..input.len());
        Ok(outline)
    }

    /// The parser reports no comments, but between two scalars a `#` can be nothing else.
    fn find_comments(&mut self, input: &str, gap: Range<usize>) {
        let mut start = gap.start;
        for line in input.get(gap).unwrap_or_default().split_inclusive('\n') {
            self.comments
                .extend(line.find('#').map(|at| start + at..start + line.trim_end().len()));
            start += line.len();
        }
    }
}

/// Moves `field` on to the next node of `level`, and says what that node is there.
fn step(level: Option<&mut Level>, field: &mut String, name: &str) -> Role {
    let Some(level) = level else { return Role::Item };
    level.seen += 1;
    if level.is_map && level.seen % 2 == 0 {
        return Role::Value;
    }
    field.truncate(level.prefix);
    if level.is_map {
        field.push_str(if field.is_empty() { "" } else { "." });
        field.push_str(name);
        Role::Key
    } else {
        let _ = write!(field, "[{}]", level.seen - 1);
        Role::Item
    }
}
