//! The grammar of Flux's `${…}`, which is like a shell's in looks more than in meaning.

use std::ops::Range;

use repin_gosyntax::Glob;
use repin_source::{Diagnostic, Text, TextBuilder};

const MAX_DEPTH: usize = 100;
/// More than an API server takes for a whole object.
const MAX_BYTES: usize = 4 << 20;
/// Trimming by a pattern takes time by the square of the value's length.
const MAX_TRIMMED_BYTES: usize = 8 << 10;

const MALFORMED: &str = "is not a form that Flux can substitute";

/// One `${…}`.
pub(super) struct Reference<'a> {
    pub name: &'a str,
    /// The whole of it, with its origin.
    pub text: Text,
    pub has_default: bool,
}

/// Gives a reference's value, or `None` to leave the reference as it stands.
pub(super) type Values<'a> = dyn FnMut(&Reference<'_>) -> Option<Text> + 'a;

/// Whether substitution could change this text.
pub(super) fn is_affected(text: &str) -> bool {
    text.contains('$') && (text.contains("${") || text.contains("$$"))
}

pub(super) fn expand(input: &Text, values: &mut Values<'_>) -> Result<Text, Diagnostic> {
    let (mut reader, mut output) = (Reader { input, at: 0, values, depth: 0 }, TextBuilder::new());
    while reader.at < input.len() {
        let start = reader.at;
        let piece = reader.piece(&[], &["$$"])?;
        output.push(&piece.unwrap_or_else(|| input.slice(start..reader.at)));
        reader.check_size(output.as_str().len().saturating_sub(input.len()), start)?;
    }
    Ok(output.finish())
}

struct Reader<'a, 'b> {
    input: &'a Text,
    at: usize,
    values: &'a mut Values<'b>,
    depth: usize,
}

/// A text, or `None` where it depends on a reference that is left standing.
type Piece = Option<Text>;

impl<'a> Reader<'a, '_> {
    fn rest(&self) -> &'a str {
        &self.input.as_str()[self.at..]
    }

    /// Takes the first of `words` that comes next.
    fn take(&mut self, words: &[&'static str]) -> Option<&'static str> {
        let word = words.iter().find(|word| self.rest().starts_with(**word))?;
        self.at += word.len();
        Some(word)
    }

    fn take_all(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        let taken = &rest[..rest.len() - rest.trim_start_matches(wanted).len()];
        self.at += taken.len();
        taken
    }

    /// One reference, or the text up to the next one or one of `ends`.
    /// Each of `escapes` stands for its second character.
    fn piece(&mut self, ends: &[char], escapes: &[&'static str]) -> Result<Piece, Diagnostic> {
        if self.rest().starts_with("${") {
            return self.reference();
        }
        let (mut text, mut start) = (TextBuilder::new(), self.at);
        while let Some(next) = self.rest().chars().next() {
            if self.take(escapes).is_some() {
                text.push_range(self.input, start..self.at - 2);
                start = self.at - 1;
            } else if ends.contains(&next) || self.rest().starts_with("${") {
                break;
            } else {
                self.at += next.len_utf8();
            }
        }
        text.push_range(self.input, start..self.at);
        Ok(Some(text.finish()))
    }

    fn reference(&mut self) -> Result<Piece, Diagnostic> {
        let start = self.at;
        self.at += "${".len();
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(
                self.error(start, &format!("nests deeper than the limit of {MAX_DEPTH} levels"))
            );
        }
        let is_length = self.take(&["#"]).is_some();
        let name = self.take_all(|c| c.is_alphanumeric() || c == '_');
        let (operator, arguments) =
            if is_length { ("length", Vec::new()) } else { self.operation(start)? };
        if name.is_empty() || self.take(&["}"]).is_none() {
            return Err(self.error(start, MALFORMED));
        }
        self.depth -= 1;
        let has_default = DEFAULTS.contains(&operator);
        let reference = Reference { name, text: self.input.slice(start..self.at), has_default };
        let Some(value) = (self.values)(&reference) else { return Ok(None) };
        if operator.is_empty() || (has_default && !value.is_empty()) {
            return Ok(Some(value));
        }
        let Some(arguments) = arguments.into_iter().collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        if let ("//", [pattern, with]) = (operator, &arguments[..]) {
            self.check_size(
                value.matches(pattern.as_str()).count().saturating_mul(with.len()),
                start,
            )?;
        }
        apply(operator, &value, &arguments).map(Some).map_err(|why| self.error(start, &why))
    }

    fn operation(&mut self, start: usize) -> Result<(&'static str, Vec<Piece>), Diagnostic> {
        const ESCAPES: [&str; 3] = ["$$", "\\/", "\\\\"];
        let argument = |reader: &mut Self, ends: &[char], escapes: &[&'static str]| {
            let before = reader.at;
            let piece = reader.piece(ends, escapes)?;
            if reader.at == before { Err(reader.error(start, MALFORMED)) } else { Ok(piece) }
        };
        let mut arguments = Vec::new();
        let operator = if let Some(operator) = self.take(&DEFAULTS) {
            while !self.rest().starts_with('}') {
                arguments.push(argument(self, &['}'], &[])?);
            }
            operator
        } else if let Some(operator) = self.take(&[":"]) {
            if self.rest().starts_with(|next: char| !next.is_ascii()) {
                return Err(self.error(start, MALFORMED));
            }
            arguments.push(argument(self, &[':', '}'], &[])?);
            if !self.take_all(|c| c == ':').is_empty() {
                arguments.push(argument(self, &['}'], &[])?);
            }
            operator
        } else if let Some(operator) = self.take(&["##", "#", "%%", "%"]) {
            arguments.push(argument(self, &['}'], &[])?);
            operator
        } else if let Some(operator) = self.take(&["//", "/#", "/%", "/"]) {
            arguments.push(argument(self, &['/'], &ESCAPES)?);
            if self.take_all(|c| c == '/').is_empty() {
                return Err(self.error(start, "lacks the `/` after the text to replace"));
            }
            if !self.rest().starts_with('}') {
                arguments.push(argument(self, &['}'], &ESCAPES)?);
            }
            operator
        } else {
            self.take(&["^^", ",,", "^,", ",^", "^", ","]).unwrap_or_default()
        };
        Ok((operator, arguments))
    }

    fn check_size(&self, added: usize, start: usize) -> Result<(), Diagnostic> {
        if added > MAX_BYTES {
            return Err(
                self.error(start, &format!("adds more than the limit of {} MiB", MAX_BYTES >> 20))
            );
        }
        Ok(())
    }

    fn error(&self, start: usize, why: &str) -> Diagnostic {
        let line = self.input[start..].lines().next().unwrap_or_default();
        let shown = line.split_inclusive('}').next().unwrap_or_default();
        let shown = self.input.sub(&shown[..shown.floor_char_boundary(60)]);
        Diagnostic::new(format!("`{shown}` {why}")).at(shown.span()).with_help(
            "write `$${` for a `${` that is not for Flux, or annotate the object with \
             `kustomize.toolkit.fluxcd.io/substitute: disabled`",
        )
    }
}

/// Unlike in a shell, all of these mean "or else".
const DEFAULTS: [&str; 5] = [":=", ":-", ":?", ":+", "="];

fn apply(operator: &str, value: &Text, arguments: &[Text]) -> Result<Text, String> {
    let first = value.chars().next().map_or(0, char::len_utf8);
    let recased = |length: usize, upper: bool| {
        // Go maps one character to one, so `ß` stays.
        let one =
            |c: char, mapped: String| if mapped.chars().count() == 1 { mapped } else { c.into() };
        let map = |c: char| {
            one(c, if upper { c.to_uppercase().collect() } else { c.to_lowercase().collect() })
        };
        Text::derived(
            value[..length].chars().map(map).collect::<String>() + &value[length..],
            value,
        )
    };
    let nothing = Text::default();
    let with = arguments.get(1).unwrap_or(&nothing);
    let found = |at: usize, pattern: &Text| at..at + pattern.len();
    Ok(match (operator, arguments) {
        ("length", _) => Text::derived(value.len().to_string(), value),
        ("^" | ",", _) => recased(first, operator == "^"),
        ("^^" | ",,", _) => recased(value.len(), operator == "^^"),
        (":", _) => substring(value, arguments)?,
        ("#" | "##" | "%" | "%%", [pattern]) => trimmed(value, pattern, operator)?,
        ("/" | "//", [pattern, ..]) => {
            let most = if operator == "/" { 1 } else { usize::MAX };
            replaced(
                value,
                value.match_indices(pattern.as_str()).take(most).map(|(at, _)| found(at, pattern)),
                with,
            )
        }
        ("/#", [pattern, _]) if value.starts_with(pattern.as_str()) => {
            replaced(value, [found(0, pattern)], with)
        }
        ("/%", [pattern, _]) if value.ends_with(pattern.as_str()) => {
            replaced(value, [found(value.len() - pattern.len(), pattern)], with)
        }
        _ if DEFAULTS.contains(&operator) => {
            let mut joined = TextBuilder::new();
            for argument in arguments {
                joined.push(argument);
            }
            joined.finish()
        }
        _ => value.clone(),
    })
}

fn replaced(value: &Text, ranges: impl IntoIterator<Item = Range<usize>>, with: &Text) -> Text {
    let (mut text, mut done) = (TextBuilder::new(), 0);
    for range in ranges {
        text.push_range(value, done..range.start).push(with);
        done = range.end;
    }
    text.push_range(value, done..value.len());
    text.finish()
}

/// By bytes. An offset or a length that is no number leaves the value whole.
fn substring(value: &Text, arguments: &[Text]) -> Result<Text, String> {
    let Ok(numbers) =
        arguments.iter().map(|one| one.parse::<isize>()).collect::<Result<Vec<_>, _>>()
    else {
        return Ok(value.clone());
    };
    let offset = numbers.first().copied().unwrap_or_default();
    let start =
        usize::try_from(offset).unwrap_or_else(|_| value.len().saturating_add_signed(offset));
    match numbers.get(1).map(|&length| start.saturating_add_signed(length)) {
        Some(end) if numbers[1] < 0 && (end < value.len() || start < numbers[1].unsigned_abs()) => {
            Err("has a negative length, on which Flux fails".into())
        }
        end => Ok(value.slice(start..end.unwrap_or(value.len()))),
    }
}

/// Flux trims an end by matching the reversed pattern with the reversed value.
fn trimmed(value: &Text, pattern: &str, operator: &str) -> Result<Text, String> {
    if value.len() > MAX_TRIMMED_BYTES {
        return Err(format!(
            "trims a value that is longer than the limit of {} KiB",
            MAX_TRIMMED_BYTES >> 10
        ));
    }
    let from_end = operator.starts_with('%');
    // Here `*` matches a `/` too, so a character that YAML cannot hold stands in for it.
    let prepared = |text: &str| {
        let text = text.replace('/', "\0");
        if from_end { text.chars().rev().collect() } else { text }
    };
    let (subject, glob) = (prepared(value), Glob::new(&prepared(pattern)).ok());
    let ends = subject.char_indices().map(|(at, c)| at + c.len_utf8());
    let mut matching =
        ends.filter(|&end| glob.as_ref().is_some_and(|glob| glob.is_match(&subject[..end])));
    let length =
        if operator.len() == 1 { matching.next() } else { matching.next_back() }.unwrap_or(0);
    Ok(value.slice(if from_end { 0..value.len() - length } else { length..value.len() }))
}

#[cfg(test)]
mod tests {
    use std::io::{Seek, Write};
    use std::process::Command;

    use repin_source::File;

    use super::*;

    const VALUES: [(&str, &str); 5] = [
        ("a", "v1.2.3-rc.1"),
        ("B_2", "ghcr.io/acme/App"),
        ("e", ""),
        ("n", "2"),
        ("u", "Ünï a$b"),
    ];

    fn ours(input: &str) -> Result<Text, Diagnostic> {
        expand(&input.into(), &mut |reference| {
            let value = VALUES.iter().find(|(name, _)| *name == reference.name);
            Some(value.map_or("", |(_, value)| value).into())
        })
    }

    fn flux(input: &str) -> Option<String> {
        let mut file = tempfile::tempfile().unwrap();
        writeln!(file, "{input}").unwrap();
        file.rewind().unwrap();
        let mut command = Command::new("flux");
        let output = command.arg("envsubst").envs(VALUES).stdin(file).output().unwrap();
        output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
    }

    fn random_text(random: &mut fastrand::Rng, depth: usize) -> String {
        let pick = |random: &mut fastrand::Rng, words: &'static str| {
            random.choice(words.split(' ').collect::<Vec<_>>()).unwrap().to_owned()
        };
        let mut text = String::new();
        for _ in 0..random.usize(1..=if depth == 0 { 4 } else { 2 }) {
            if depth > 2 || random.u8(..100) < if depth == 0 { 30 } else { 80 } {
                text += &pick(
                    random,
                    r"v 1 2 -3 40 . / * *. .* */ ? [a-v] [ rc acme $ $$ $a \/ \\ \ : } { é -",
                );
                continue;
            }
            let operator =
                pick(random, "_ _ := :- = :+ :? : :: # ## % %% / // /# /% ^ ^^ , ,, ^, - len");
            // Flux cuts by bytes, and what it makes of half a character is no text.
            let name = pick(
                random,
                if operator.starts_with([':', '#', '%']) { "a B_2 e n x" } else { "a B_2 e n u x" },
            );
            let mut inner = || random_text(random, depth + 1);
            text += &match operator.as_str() {
                "_" => format!("${{{name}}}"),
                "len" => format!("${{#{name}}}"),
                "::" => format!("${{{name}:{}:{}}}", inner(), inner()),
                "^" | "^^" | "," | ",," | "^," => format!("${{{name}{operator}}}"),
                slash if slash.starts_with('/') => {
                    format!("${{{name}{slash}{}/{}}}", inner(), inner())
                }
                _ => format!("${{{name}{operator}{}}}", inner()),
            };
        }
        text
    }

    #[test]
    fn random_texts_expand_as_in_flux_envsubst() {
        let mut random = fastrand::Rng::with_seed(4);
        let cases = std::iter::repeat_with(|| random_text(&mut random, 0)).take(20_000);
        let (taken, refused): (Vec<_>, Vec<_>) = cases.partition(|case| ours(case).is_ok());
        assert!(taken.len() > 5_000 && refused.len() > 1_000);
        let Some(theirs) = flux(&taken.join("\n")) else {
            let mut suspects = &taken[..];
            while suspects.len() > 1 {
                let (front, back) = suspects.split_at(suspects.len() / 2);
                suspects = if flux(&front.join("\n")).is_none() { front } else { back };
            }
            panic!("Flux refuses {suspects:?}");
        };
        assert_eq!(theirs.lines().count(), taken.len());
        for (case, theirs) in taken.iter().zip(theirs.lines()) {
            assert_eq!(ours(case).unwrap(), theirs, "{case}");
        }
        for case in refused.iter().filter(|case| case.len() < 24).take(25) {
            assert_eq!(flux(case), None, "{case}");
        }
    }

    #[test]
    fn what_is_cut_from_a_value_keeps_its_origin() {
        let value = Text::of(&File::detached("vars", "v1.2.3"));
        let tag = expand(&"${tag#v}".into(), &mut |_| Some(value.clone())).unwrap();
        assert_eq!(tag.exact_span().unwrap().range(), 1..6);
    }

    #[test]
    fn growth_and_nesting_are_limited() {
        let deep = "${x:=".repeat(500) + &"}".repeat(500);
        assert!(ours(&deep).unwrap_err().message.contains("100 levels"));
        let bomb = "${a//${e}/".repeat(20) + "x" + &"}".repeat(20);
        assert!(ours(&bomb).unwrap_err().message.contains("4 MiB"));
    }
}
