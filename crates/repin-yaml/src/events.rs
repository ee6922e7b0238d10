//! The one place that calls the parser, with guards for its panics and its quadratic nesting.

use std::borrow::Cow;
use std::io::{BufReader, Chain, Cursor, Read};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use libyaml_safer::{Encoding, EventData, MappingStyle, Parser, ScalarStyle, SequenceStyle};
use repin_source::{Diagnostic, Text};

use crate::lenient::Abridged;
use crate::{Style, align};

pub(crate) const MAX_DEPTH: usize = 200;

/// Starting again at each place that go-yaml passes over would take quadratic time without a limit.
const MAX_REREAD: usize = 32 << 20;

pub(crate) enum Event {
    DocumentStart,
    Scalar { text: Text, style: Style, tag: Option<String>, anchor: Option<String> },
    Alias(String),
    Open { is_map: bool, flow: bool, anchor: Option<String> },
    Close,
}

type TextParser<'a> = Parser<BufReader<Chain<Cursor<Cow<'a, [u8]>>, &'static [u8]>>>;

pub(crate) struct Events<'a> {
    input: &'a Text,
    abridged: Abridged<'a>,
    parser: TextParser<'a>,
    depth: usize,
    /// How many of the parser's events have been taken.
    taken: usize,
    /// How many bytes have been given to a parser again.
    reread: usize,
}

fn parser<'a>(text: &Abridged<'a>) -> TextParser<'a> {
    let bytes = text.bytes();
    // The parser panics on a block scalar or a backslash that ends its input, so it always gets a last newline.
    let ending: &[u8] = if bytes.ends_with(b"\n") { b"" } else { b"\n" };
    let mut parser = Parser::new();
    parser.set_encoding(Encoding::Utf8);
    parser.set_input(BufReader::with_capacity(
        (bytes.len() + 1).min(1 << 14),
        Cursor::new(bytes).chain(ending),
    ));
    parser
}

impl<'a> Events<'a> {
    pub(crate) fn new(input: &'a Text) -> Self {
        let abridged = Abridged::new(input);
        Self { input, parser: parser(&abridged), abridged, depth: 0, taken: 0, reread: 0 }
    }

    /// The parser's next event. It cannot go on after an error, so to pass over one it starts again.
    fn parse(&mut self) -> Result<libyaml_safer::Event, Diagnostic> {
        let mut repeated = 0;
        loop {
            let parsed = catch_unwind(AssertUnwindSafe(|| self.parser.parse()))
                .map_err(|_| self.tag_before_comma())?;
            match parsed {
                Ok(_) if repeated > 0 => repeated -= 1,
                Ok(event) => {
                    self.taken += 1;
                    return Ok(event);
                }
                Err(error) => {
                    self.reread += self.input.len();
                    let shorter = self.abridged.past(&error).filter(|_| self.reread <= MAX_REREAD);
                    self.abridged = shorter.ok_or_else(|| self.explain(&error))?;
                    (self.parser, repeated) = (parser(&self.abridged), self.taken);
                }
            }
        }
    }

    pub(crate) fn error(&self, range: Range<usize>, message: impl std::fmt::Display) -> Diagnostic {
        Diagnostic::new(message).at(self.input.slice(range).span().or_else(|| self.input.span()))
    }

    /// The next event and its range in the input, which leaves out any anchor or tag.
    pub(crate) fn next(&mut self) -> Result<Option<(Event, Range<usize>)>, Diagnostic> {
        loop {
            let parsed = self.parse()?;
            let [start, end] =
                [parsed.start_mark, parsed.end_mark].map(|mark| self.abridged.offset(mark.index));
            let mut range =
                self.input.floor_char_boundary(start)..self.input.floor_char_boundary(end);
            let event = match parsed.data {
                EventData::StreamStart { .. } | EventData::DocumentEnd { .. } => continue,
                EventData::StreamEnd => return Ok(None),
                EventData::DocumentStart { .. } => Event::DocumentStart,
                EventData::Alias { anchor } => Event::Alias(anchor),
                EventData::Scalar { anchor, tag, mut value, style, .. } => {
                    self.skip_properties(&mut range, [&anchor, &tag]);
                    let style = style_of(style);
                    let took_our_newline = end > self.input.len();
                    if took_our_newline && matches!(style, Style::Literal | Style::Folded) {
                        drop_added_newline(&mut value, self.input);
                    }
                    Event::Scalar {
                        text: align::scalar(self.input, range.clone(), style, &value),
                        style,
                        tag,
                        anchor,
                    }
                }
                EventData::SequenceStart { anchor, tag, style, .. } => {
                    self.open(&mut range, false, style == SequenceStyle::Flow, anchor, &tag)?
                }
                EventData::MappingStart { anchor, tag, style, .. } => {
                    self.open(&mut range, true, style == MappingStyle::Flow, anchor, &tag)?
                }
                EventData::SequenceEnd | EventData::MappingEnd => {
                    self.depth = self.depth.saturating_sub(1);
                    Event::Close
                }
            };
            return Ok(Some((event, range)));
        }
    }

    fn open(
        &mut self,
        range: &mut Range<usize>,
        is_map: bool,
        flow: bool,
        anchor: Option<String>,
        tag: &Option<String>,
    ) -> Result<Event, Diagnostic> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(self.too_deep(range.clone()));
        }
        self.skip_properties(range, [&anchor, tag]);
        Ok(Event::Open { is_map, flow, anchor })
    }

    pub(crate) fn too_deep(&self, range: Range<usize>) -> Diagnostic {
        self.error(range, format!("this is nested deeper than the limit of {MAX_DEPTH} levels"))
            .with_help("look for brackets or indentation that never close")
    }

    fn skip_properties(&self, range: &mut Range<usize>, properties: [&Option<String>; 2]) {
        for _ in properties.into_iter().flatten() {
            let mut rest = self.input.get(range.clone()).unwrap_or_default();
            rest = rest.trim_start_matches(|c: char| !c.is_ascii_whitespace()).trim_ascii_start();
            while rest.starts_with('#') {
                rest = rest.trim_start_matches(|c| c != '\n').trim_ascii_start();
            }
            range.start = range.end - rest.len();
        }
    }

    fn tag_before_comma(&self) -> Diagnostic {
        let is_at = |&(at, _): &(usize, &str)| {
            self.input[at..].split_whitespace().next().is_some_and(|tag| tag.contains(','))
        };
        let at = self.input.match_indices('!').find(is_at).map_or(0, |(at, _)| at);
        self.error(at..at + 1, "this is not valid YAML: a tag has no value")
            .with_help("put a value after the tag, or quote it")
    }

    fn explain(&self, error: &libyaml_safer::Error) -> Diagnostic {
        let control = || self.input.find(|c: char| c.is_control() && !"\t\r\n\u{85}".contains(c));
        let offset = |mark: libyaml_safer::Mark| self.abridged.offset(mark.index);
        let at = error.problem_mark().map(offset).or_else(control).unwrap_or(0);
        let at =
            self.input.floor_char_boundary(at.min(self.input.trim_end().len().saturating_sub(1)));
        let line_start = self.input[..at].rfind('\n').map_or(0, |newline| newline + 1);
        let line = self.input[line_start..].lines().next().unwrap_or_default();
        let help = if self.input.contains('\0') {
            "it looks like UTF-16 without a byte order mark; save it as UTF-8"
        } else if self.input.starts_with("<<<<<<< ") || self.input.contains("\n<<<<<<< ") {
            "it holds a merge conflict; resolve that first"
        } else if line.starts_with("```") {
            "remove the Markdown fence around it"
        } else if self.input[..line_start + line.len()]
            .rsplit('\n')
            .take(2)
            .any(|line| line.contains('\u{a0}'))
        {
            "this line or the one above has a no-break space (U+00A0); type a plain space there"
        } else if line.contains("{{") {
            "a template is not YAML until it is rendered; quote the value, or keep it in a values file"
        } else if line.trim_start_matches(' ').starts_with('\t') {
            "indent with spaces; YAML does not allow tabs there"
        } else if line.contains("\\'") {
            "write ' without a backslash inside double quotes"
        } else if line.contains(":}") || line.contains(":]") || line.contains(":,") {
            "put a space after the colon, or quote the value"
        } else {
            "check the indentation, quotes and brackets here and just above"
        };
        let begun = error.context_mark().map(offset).filter(|begun| *begun < line_start);
        let begun = begun.and_then(|begun| self.input.slice(begun..begun + 1).span());
        self.error(
            at..self.input.ceil_char_boundary(at + 1),
            format!("this is not valid YAML: {}", error.problem()),
        )
        .with_help(help)
        .with_related(begun, error.context().unwrap_or_default())
    }
}

/// Takes the newline that [`Events::new`] added back off a block scalar that kept it.
fn drop_added_newline(value: &mut String, input: &str) {
    let last_line = input.rsplit('\n').next().unwrap_or_default();
    if value.ends_with('\n') && (!last_line.trim().is_empty() || value.ends_with("\n\n")) {
        value.pop();
    }
}

fn style_of(style: ScalarStyle) -> Style {
    match style {
        ScalarStyle::SingleQuoted => Style::SingleQuoted,
        ScalarStyle::DoubleQuoted => Style::DoubleQuoted,
        ScalarStyle::Literal => Style::Literal,
        ScalarStyle::Folded => Style::Folded,
        _ => Style::Plain,
    }
}
