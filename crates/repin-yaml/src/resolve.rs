//! What an unquoted scalar means.

use crate::Kind;

#[derive(Clone, Debug, PartialEq)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    /// Wide enough for Go's `int64` and `uint64`.
    Int(i128),
    Float(f64),
    /// In RFC 3339, as Go prints it.
    Timestamp(String),
    Str(&'a str),
}

impl Value<'_> {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Null => Kind::Null,
            Self::Bool(_) => Kind::Bool,
            Self::Int(_) => Kind::Int,
            Self::Float(_) => Kind::Float,
            Self::Timestamp(_) => Kind::Timestamp,
            Self::Str(_) => Kind::Str,
        }
    }
}

/// Types unquoted text as go-yaml v3 does.
pub fn resolve(text: &str) -> Value<'_> {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" => Value::Bool(true),
        "false" | "False" | "FALSE" => Value::Bool(false),
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Value::Float(f64::INFINITY),
        "-.inf" | "-.Inf" | "-.INF" => Value::Float(f64::NEG_INFINITY),
        ".nan" | ".NaN" | ".NAN" => Value::Float(f64::NAN),
        _ if text.starts_with('.') => {
            float(text).filter(|number| number.is_finite()).map_or(Value::Str(text), Value::Float)
        }
        _ if text
            .starts_with(|first: char| first.is_ascii_digit() || first == '+' || first == '-') =>
        {
            let bare = text.replace('_', "");
            (timestamp(text).map(Value::Timestamp))
                .or_else(|| integer(&bare).map(Value::Int))
                .or_else(|| float(&bare).filter(|number| number.is_finite()).map(Value::Float))
                .unwrap_or(Value::Str(text))
        }
        _ => Value::Str(text),
    }
}

/// Types unquoted text as go-yaml v2 does on the way to JSON: more booleans, and dates stay text.
pub fn resolve_1_1(text: &str) -> Value<'_> {
    match text {
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => Value::Bool(true),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => Value::Bool(false),
        _ => match resolve(text) {
            Value::Timestamp(_) => Value::Str(text),
            value => value,
        },
    }
}

/// Whether any reader of YAML 1.1 or 1.2 could take this unquoted text for something else than a string.
pub fn looks_typed(text: &str) -> bool {
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    // Go gives up on numbers that overflow, and other readers do not.
    let is_huge = float(text).is_some()
        || text
            .strip_prefix("0x")
            .is_some_and(|hex| hex.bytes().all(|byte| byte.is_ascii_hexdigit()));
    let is_base_60 = text.contains(':') && text.split([':', '.']).all(is_digits);
    resolve(text).kind() != Kind::Str
        || resolve_1_1(text).kind() != Kind::Str
        || is_huge
        || is_base_60
}

/// A float as Go's `%g` prints it with the fewest digits: `1.1`, `1.234e+59`, `1e+06`.
pub fn go_float(number: f64) -> String {
    let scientific = format!("{number:e}");
    match scientific
        .split_once('e')
        .and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?)))
    {
        Some((digits, power)) if !(-4..6).contains(&power) => format!("{digits}e{power:+03}"),
        _ => number.to_string(),
    }
}

fn integer(text: &str) -> Option<i128> {
    let unsigned = text.trim_prefix(['+', '-']);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', _, ..] => (8, &unsigned[1..]),
        _ => (10, unsigned),
    };
    let size =
        i128::from(u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?);
    match text.as_bytes() {
        [b'-', ..] => i64::try_from(-size).ok().map(i128::from),
        [b'+', ..] => i64::try_from(size).ok().map(i128::from),
        _ => Some(size),
    }
}

fn float(text: &str) -> Option<f64> {
    // Rust would also take `inf` and `nan`.
    let is_decimal = text.bytes().all(|byte| byte.is_ascii_digit() || b"+-.eE".contains(&byte));
    is_decimal.then(|| text.parse().ok())?
}

fn timestamp(text: &str) -> Option<String> {
    /// Takes a number of one or two digits off the front, and then one of the separators.
    fn take(rest: &mut &str, separators: &[char], most: u32) -> Option<u32> {
        let length = rest.bytes().take(2).take_while(u8::is_ascii_digit).count();
        let number = rest[..length].parse().ok().filter(|number| *number <= most)?;
        *rest = if separators.is_empty() {
            &rest[length..]
        } else {
            rest[length..].strip_prefix(separators)?
        };
        Some(number)
    }

    let (year, mut rest) =
        text.split_once('-').filter(|(year, _)| year.len() == 4 && !year.starts_with('+'))?;
    let year: u32 = year.parse().ok()?;
    let month = take(&mut rest, &['-'], 12).filter(|month| *month > 0)?;
    let is_leap = year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400));
    let days = match month {
        2 => 28 + u32::from(is_leap),
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    };
    let day = take(&mut rest, &[], days).filter(|day| *day > 0)?;
    let date = format!("{year:04}-{month:02}-{day:02}");
    if rest.is_empty() {
        return Some(date + "T00:00:00Z");
    }

    let has_zone = !rest.starts_with(' ');
    rest = if has_zone { rest.strip_prefix(['T', 't'])? } else { rest.trim_start_matches(' ') };
    let (hour, minute, second) =
        (take(&mut rest, &[':'], 23)?, take(&mut rest, &[':'], 59)?, take(&mut rest, &[], 59)?);
    let mut fraction = String::new();
    if let Some(after) = rest.strip_prefix(['.', ',']) {
        let length = after.bytes().take_while(u8::is_ascii_digit).count();
        rest = after.get(length..).filter(|_| length > 0)?;
        fraction = format!(".{}", &after[..length.min(9)])
            .trim_end_matches('0')
            .trim_end_matches('.')
            .to_owned();
    }
    let zone = match rest.as_bytes() {
        [] if !has_zone => "Z",
        b"Z" | b"+00:00" | b"-00:00" if has_zone => "Z",
        [b'+' | b'-', b'0'..=b'2', b'0'..=b'9', b':', b'0'..=b'5', b'0'..=b'9'] if has_zone => rest,
        _ => return None,
    };
    Some(format!("{date}T{hour:02}:{minute:02}:{second:02}{fraction}{zone}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_scalars_are_typed_as_kustomize_types_them() {
        let date = |text: &str| Value::Timestamp(text.into());
        let cases = [
            ("0123", Value::Int(83)),
            ("089", Value::Float(89.0)),
            ("1_000", Value::Int(1000)),
            ("-0x1F", Value::Int(-31)),
            ("1.10", Value::Float(1.1)),
            ("1234e56", Value::Float(1234e56)),
            ("123e456", Value::Str("123e456")),
            ("on", Value::Str("on")),
            ("1.2.3", Value::Str("1.2.3")),
            ("2024-1-5", date("2024-01-05T00:00:00Z")),
            ("2024-01-05t1:2:3.50+02:00", date("2024-01-05T01:02:03.5+02:00")),
            ("2023-02-29", Value::Str("2023-02-29")),
        ];
        for (text, value) in cases {
            assert_eq!(resolve(text), value, "{text}");
        }
    }

    #[test]
    fn tags_that_some_reader_would_type_are_known() {
        for tag in [
            "1234567",
            "1.10",
            "1e3",
            "123e456",
            "012",
            "0b11",
            "y",
            "off",
            "null",
            "2024-01-05",
            "1:30",
            "",
        ] {
            assert!(looks_typed(tag), "{tag}");
        }
        for tag in ["1.2.3", "1-2", "v1", "latest", "0abc123", "inf", "e5", "app:1.0"] {
            assert!(!looks_typed(tag), "{tag}");
        }
    }

    #[test]
    fn floats_print_as_in_go() {
        assert_eq!(
            [1.1, 1e6, 1234e56, 0.00001, 100000.0].map(go_float),
            ["1.1", "1e+06", "1.234e+59", "1e-05", "100000"]
        );
    }
}
