//! Go's `fmt.Sprintf`. As in Go, a verb that does not fit its value shows in the result.

use repin_source::{Text, TextBuilder};

use super::Value;
use super::print::{
    from_number, general, joined, printed, push_piece, quoted, scientific, wrapped,
};

/// The most that a width or a precision may be.
const MAX_WIDTH: usize = 10_000;

pub(super) fn printf(format: &Text, arguments: &[Value]) -> Result<Text, String> {
    let mut out = TextBuilder::new();
    let (mut rest, mut next, mut reordered) = (format.as_str(), 0, false);
    while let Some((before, after)) = rest.split_once('%') {
        push_piece(&mut out, format, before);
        rest = after;
        let Some(verb) = Verb::read(&mut rest) else {
            out.push_str("%!(NOVERB)");
            break;
        };
        if verb.width.max(verb.precision) > Some(MAX_WIDTH) {
            return Err(format!("a width or precision is above {MAX_WIDTH}"));
        }
        if let Some(position) = verb.position {
            (next, reordered) = (position.wrapping_sub(1), true);
        }
        match (verb.letter, arguments.get(next)) {
            ('%', _) => out.push_str("%"),
            (letter, None) if reordered => out.push_str(&format!("%!{letter}(BADINDEX)")),
            (letter, None) => out.push_str(&format!("%!{letter}(MISSING)")),
            (_, Some(argument)) => {
                next += 1;
                out.push(&verb.format(argument)?)
            }
        };
        super::functions::within_limit(out.as_str().len())?;
    }
    push_piece(&mut out, format, rest);
    if let Some(unused @ [_, ..]) = arguments.get(next..).filter(|_| !reordered) {
        out.push(&wrapped("%!(EXTRA ", &joined(unused.iter().map(with_type), ", "), ")"));
    }
    Ok(out.finish())
}

pub(super) fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Nil => "<nil>",
        Value::List(_) => "[]interface {}",
        Value::Map(_) => "map[string]interface {}",
        other => other.kind(),
    }
}

fn with_type(value: &Value) -> Text {
    match value {
        Value::Nil => printed(value),
        _ => joined([type_name(value).into(), printed(value)], "="),
    }
}

struct Verb<'a> {
    flags: &'a str,
    width: Option<usize>,
    precision: Option<usize>,
    /// Which argument it takes, counted from 1.
    position: Option<usize>,
    letter: char,
}

impl<'a> Verb<'a> {
    /// Reads what follows a `%`.
    fn read(rest: &mut &'a str) -> Option<Self> {
        let mut take = |wanted: &str, most: usize| {
            let length = rest.chars().take(most).take_while(|&c| wanted.contains(c)).count();
            let taken;
            (taken, *rest) = rest.split_at(length);
            taken
        };
        const DIGITS: &str = "0123456789";
        let flags = take("+-# 0", usize::MAX);
        let width = take(DIGITS, 9).parse().ok();
        let precision = (take(".", 1) == ".").then(|| take(DIGITS, 9).parse().unwrap_or(0));
        let position = (take("[", 1) == "[").then(|| take(DIGITS, 9).parse().unwrap_or(0));
        take("]", usize::from(position.is_some()));
        let letter = rest.chars().next()?;
        *rest = &rest[letter.len_utf8()..];
        Some(Self { flags, width, precision, position, letter })
    }

    fn format(&self, value: &Value) -> Result<Text, String> {
        let text = match (self.letter, value) {
            ('T', _) => type_name(value).into(),
            (_, Value::List(items)) => {
                super::functions::within_limit(items.len() * self.width.unwrap_or(0))?;
                let items: Result<Vec<_>, _> = items.iter().map(|item| self.format(item)).collect();
                return Ok(wrapped("[", &joined(items?, " "), "]"));
            }
            ('v' | 's' | 'q' | 'x', Value::String(_) | Value::Record(_)) => {
                self.string(&printed(value))
            }
            ('v' | 'd' | 'b' | 'o' | 'x' | 'X', Value::Int(number, written)) => {
                return Ok(self.number(*number < 0, self.integer(number.unsigned_abs()), written));
            }
            ('v' | 'e' | 'f' | 'g', Value::Float(number, written)) => {
                return Ok(self.number(*number < 0.0, self.float(number.abs()), written));
            }
            ('c', Value::Int(code, _)) => {
                let c = u32::try_from(*code).ok().and_then(char::from_u32);
                c.unwrap_or(char::REPLACEMENT_CHARACTER).to_string().into()
            }
            ('v', _) | ('t', Value::Bool(_)) | ('s', Value::Map(_) | Value::Pairs(_)) => {
                printed(value)
            }
            (letter, _) => return Ok(wrapped(&format!("%!{letter}("), &with_type(value), ")")),
        };
        Ok(self.padded(&text))
    }

    fn string(&self, text: &Text) -> Text {
        let end = self.precision.and_then(|count| text.char_indices().nth(count));
        let text = end.map_or_else(|| text.clone(), |(end, _)| text.slice(0..end));
        match self.letter {
            'q' => quoted(&text),
            'x' => Text::derived(hex::encode(text.as_bytes()), &text),
            _ => text,
        }
    }

    fn integer(&self, number: u64) -> String {
        let width = self.precision.unwrap_or(0);
        let prefix = if self.flags.contains('#') { "0x" } else { "" };
        match self.letter {
            'b' => format!("{number:0width$b}"),
            'o' => format!("{number:0width$o}"),
            'x' => format!("{prefix}{number:0width$x}"),
            'X' => format!("{prefix}{number:0width$x}").to_uppercase(),
            _ => format!("{number:0width$}"),
        }
    }

    fn float(&self, number: f64) -> String {
        let precision = self.precision.unwrap_or(6);
        match self.letter {
            'e' => scientific(number, Some(precision)),
            'f' => format!("{number:.precision$}"),
            _ => general(number, self.precision),
        }
    }

    fn number(&self, negative: bool, digits: String, written: &Option<Text>) -> Text {
        let wanted =
            ["+", " "].into_iter().find(|&sign| self.flags.contains(sign) && self.letter != 'v');
        let sign = if negative { "-" } else { wanted.unwrap_or("") };
        let zeros = self.flags.contains('0') && !self.flags.contains('-');
        let width = self.width.filter(|_| zeros).unwrap_or(0).saturating_sub(sign.len());
        self.padded(&from_number(format!("{sign}{digits:0>width$}"), written))
    }

    fn padded(&self, text: &Text) -> Text {
        let missing = self.width.unwrap_or(0).saturating_sub(text.chars().count());
        if self.flags.contains('-') {
            return wrapped("", text, &" ".repeat(missing));
        }
        wrapped(&if self.flags.contains('0') { "0" } else { " " }.repeat(missing), text, "")
    }
}
