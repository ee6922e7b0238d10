//! Rewrites a Go pattern for the `regex` crate, which reads much of the same text differently.

const MAX_REPEAT: u32 = 1000;

const POSIX_CLASSES: [&str; 14] = [
    "alnum", "alpha", "ascii", "blank", "cntrl", "digit", "graph", "lower", "print", "punct",
    "space", "upper", "word", "xdigit",
];

/// The pattern in the crate's dialect, and the name of each group; or why Go would refuse it.
pub(super) fn translate(source: &str) -> Result<(String, Vec<Option<String>>), String> {
    let mut translator = Translator { rest: source, out: String::new(), names: Vec::new() };
    let mut last = Last::Nothing;
    let mut open = 0_usize;
    while let Some(c) = translator.next() {
        last = match c {
            '(' => {
                open += usize::from(translator.group()?);
                Last::Nothing
            }
            ')' => {
                open = open.checked_sub(1).ok_or("a `)` closes nothing")?;
                translator.emit(c, Last::Atom)
            }
            '|' => translator.emit(c, Last::Nothing),
            '^' | '$' | '.' => translator.emit(c, Last::Atom),
            '[' => translator.class().map(|()| Last::Atom)?,
            '*' | '+' | '?' => translator.repeat(c.encode_utf8(&mut [0; 4]), last)?,
            '{' => match translator.counts()? {
                Some(counts) => translator.repeat(&counts, last)?,
                None => translator.literal(c),
            },
            '\\' => translator.escape(last)?,
            _ => translator.literal(c),
        };
    }
    if open > 0 {
        return Err("a `(` is never closed".into());
    }
    Ok((translator.out, translator.names))
}

/// What a repetition would apply to.
#[derive(Clone, Copy)]
enum Last {
    Nothing,
    Atom,
    Repetition,
}

struct Translator<'a> {
    rest: &'a str,
    out: String,
    names: Vec<Option<String>>,
}

impl<'a> Translator<'a> {
    fn next(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn until(&mut self, end: &str) -> Option<&'a str> {
        let (before, after) = self.rest.split_once(end)?;
        self.rest = after;
        Some(before)
    }

    fn emit(&mut self, c: char, last: Last) -> Last {
        self.out.push(c);
        last
    }

    fn literal(&mut self, c: char) -> Last {
        if regex_syntax::is_meta_character(c) {
            self.out.push('\\');
        }
        self.emit(c, Last::Atom)
    }

    /// Reads what follows `(`. False for flags alone, which open no group.
    fn group(&mut self) -> Result<bool, String> {
        if ["?=", "?!", "?<=", "?<!"].iter().any(|start| self.rest.starts_with(start)) {
            return Err("Go's patterns have no look-ahead or look-behind".into());
        }
        let name = if self.eat("?P<") || self.eat("?<") {
            let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
            let name = self.until(">").filter(|name| !name.is_empty() && name.chars().all(is_word));
            Some(name.ok_or("a group's name is letters, digits and `_` between `<` and `>`")?)
        } else if self.eat("?") {
            return self.flags();
        } else {
            None
        };
        self.names.push(name.map(str::to_owned));
        self.out.push('(');
        Ok(true)
    }

    fn flags(&mut self) -> Result<bool, String> {
        let invalid = "`(?` is followed by `:`, `P<name>` or the flags i, m, s and U";
        let (flags, rest) = self.rest.split_at(self.rest.find([':', ')']).ok_or(invalid)?);
        let (on, off) = flags.split_once('-').unwrap_or((flags, ""));
        if flags.ends_with('-') || !on.chars().chain(off.chars()).all(|c| "imsU".contains(c)) {
            return Err(invalid.into());
        }
        // Go lets a flag repeat, and the crate does not.
        let mut flags: String =
            "imsU".chars().filter(|&c| on.contains(c) && !off.contains(c)).collect();
        if !off.is_empty() {
            flags.push('-');
            flags.extend("imsU".chars().filter(|&c| off.contains(c)));
        }
        self.rest = &rest[1..];
        let opens = rest.starts_with(':');
        if opens || !flags.is_empty() {
            self.out.extend(["(?", &flags, &rest[..1]]);
        }
        Ok(opens)
    }

    /// Reads `n}`, `n,}` or `n,m}`. Anything else leaves the `{` an ordinary character.
    fn counts(&mut self) -> Result<Option<String>, String> {
        let end = self.rest.find(|c: char| !c.is_ascii_digit() && c != ',');
        let (counts, rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        let number = |digits: &str| {
            let is_number = !digits.is_empty() && !digits.contains(',');
            (is_number && (digits == "0" || !digits.starts_with('0')))
                .then(|| digits.parse().unwrap_or(u32::MAX))
        };
        let (least, most) = match counts.split_once(',') {
            Some((least, "")) => (least, least),
            both => both.unwrap_or((counts, counts)),
        };
        let (Some(least), Some(most), Some(rest)) =
            (number(least), number(most), rest.strip_prefix('}'))
        else {
            return Ok(None);
        };
        if least > most || most > MAX_REPEAT {
            return Err(format!("`{{{counts}}}` must count upward, to at most {MAX_REPEAT}"));
        }
        self.rest = rest;
        Ok(Some(format!("{{{counts}}}")))
    }

    fn repeat(&mut self, operator: &str, last: Last) -> Result<Last, String> {
        match last {
            Last::Nothing if operator == "*" => {
                return Err("`*` has nothing to repeat; any text is `.*`".into());
            }
            Last::Nothing => return Err(format!("`{operator}` has nothing to repeat")),
            Last::Repetition => return Err(format!("`{operator}` follows another repetition")),
            Last::Atom => self.out.push_str(operator),
        }
        if self.eat("?") {
            self.out.push('?');
        }
        Ok(Last::Repetition)
    }

    /// Reads what follows `\` outside a class.
    fn escape(&mut self, last: Last) -> Result<Last, String> {
        for (go, rust) in [("A", r"\A"), ("z", r"\z"), ("b", r"(?-u:\b)"), ("B", r"(?-u:\B)")] {
            if self.eat(go) {
                self.out.push_str(rust);
                return Ok(Last::Atom);
            }
        }
        if self.eat("Q") {
            let quoted = self.until(r"\E").unwrap_or_else(|| std::mem::take(&mut self.rest));
            return Ok(quoted.chars().fold(last, |_, c| self.literal(c)));
        }
        if self.escaped_class()? {
            return Ok(Last::Atom);
        }
        let c = self.escaped_char()?;
        Ok(self.literal(c))
    }

    /// Reads `d`, `s`, `w`, `p…` or their capitals, if one follows the `\`.
    fn escaped_class(&mut self) -> Result<bool, String> {
        let Some(letter) = self.rest.chars().next().filter(|&c| "dDsSwWpP".contains(c)) else {
            return Ok(false);
        };
        self.next();
        let mut negated = letter.is_ascii_uppercase();
        let members = match letter.to_ascii_lowercase() {
            'd' => "0-9".to_owned(),
            's' => r"\t\n\f\r ".to_owned(),
            'w' => "0-9A-Za-z_".to_owned(),
            _ => {
                let name = if self.eat("{") {
                    negated ^= self.eat("^");
                    self.until("}").map(str::to_owned)
                } else {
                    self.next().map(String::from)
                };
                format!(r"\p{{{}}}", name.ok_or(r"`\p` needs the name of a Unicode class")?)
            }
        };
        self.out.extend([if negated { "[^" } else { "[" }, &members, "]"]);
        Ok(true)
    }

    fn escaped_char(&mut self) -> Result<char, String> {
        let from_letter = self.rest;
        let letter = self.next().ok_or(r"it ends with `\`")?;
        let code = |digits: &str, radix| {
            let number = u32::from_str_radix(digits, radix).ok();
            number.filter(|_| !digits.starts_with('+')).and_then(char::from_u32)
        };
        let c = match letter {
            '0'..='7' => {
                let octal = from_letter.bytes().take(3).take_while(|b| matches!(b, b'0'..=b'7'));
                let (digits, rest) = from_letter.split_at(octal.count());
                if letter != '0' && digits.len() == 1 {
                    return Err("Go's patterns have no back-references".into());
                }
                self.rest = rest;
                code(digits, 8)
            }
            'x' if self.eat("{") => self.until("}").and_then(|digits| code(digits, 16)),
            'x' => self.rest.split_at_checked(2).and_then(|(digits, rest)| {
                self.rest = rest;
                code(digits, 16)
            }),
            'a' => Some('\x07'),
            'f' => Some('\x0c'),
            'n' => Some('\n'),
            'r' => Some('\r'),
            't' => Some('\t'),
            'v' => Some('\x0b'),
            _ => (letter.is_ascii() && !letter.is_ascii_alphanumeric()).then_some(letter),
        };
        c.ok_or_else(|| format!(r"Go has no such escape as `\{letter}`"))
    }

    /// Reads what follows `[`.
    fn class(&mut self) -> Result<(), String> {
        let opening = if self.eat("^") { "[^" } else { "[" };
        self.out.push_str(opening);
        loop {
            self.class_member()?;
            if self.eat("]") {
                self.out.push(']');
                return Ok(());
            }
        }
    }

    fn class_member(&mut self) -> Result<(), String> {
        let start = self.rest;
        if self.eat("[:")
            && let Some(name) = self.until(":]")
        {
            if !POSIX_CLASSES.contains(&name.trim_prefix('^')) {
                return Err(format!("there is no class `[:{name}:]`"));
            }
            self.out.extend(["[:", name, ":]"]);
            return Ok(());
        }
        self.rest = start;
        if self.eat("\\") && self.escaped_class()? {
            return Ok(());
        }
        self.rest = start;
        let low = self.class_char()?;
        self.literal(low);
        if !self.rest.starts_with("-]") && self.eat("-") {
            let high = self.class_char()?;
            if high < low {
                return Err(format!("the range `{low}-{high}` runs backward"));
            }
            self.out.push('-');
            self.literal(high);
        }
        Ok(())
    }

    fn class_char(&mut self) -> Result<char, String> {
        match self.next().ok_or("a `[` is never closed")? {
            '\\' => self.escaped_char(),
            c => Ok(c),
        }
    }
}
