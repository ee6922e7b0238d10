//! Lengths of time as Go writes them: `90s`, `1h30m`, `1.5h`.

use std::time::Duration;

const SECOND: u64 = 1_000_000_000;
const DAY: u64 = 24 * 3600 * SECOND;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{text}` is not a length of time: write numbers with units, such as {examples}")]
pub struct DurationError {
    pub text: String,
    examples: &'static str,
}

/// What Go's `time.ParseDuration` accepts, unless it is negative.
pub fn parse_duration(text: &str) -> Result<Duration, DurationError> {
    parse(text, go_unit)
        .ok_or_else(|| DurationError { text: text.to_owned(), examples: "30s, 5m or 1h30m" })
}

/// The same, and also days (`d`) and weeks (`w`).
pub fn parse_age(text: &str) -> Result<Duration, DurationError> {
    let unit = |unit: &str| match unit {
        "d" => Some(DAY),
        "w" => Some(7 * DAY),
        _ => go_unit(unit),
    };
    parse(text, unit)
        .ok_or_else(|| DurationError { text: text.to_owned(), examples: "30m, 12h, 3d or 2w" })
}

fn go_unit(unit: &str) -> Option<u64> {
    Some(match unit {
        "ns" => 1,
        "us" | "µs" | "μs" => 1_000,
        "ms" => 1_000_000,
        "s" => SECOND,
        "m" => 60 * SECOND,
        "h" => 3600 * SECOND,
        _ => return None,
    })
}

fn parse(text: &str, nanoseconds_of: impl Fn(&str) -> Option<u64>) -> Option<Duration> {
    let mut rest = text.trim_prefix('+');
    if rest == "0" {
        return Some(Duration::ZERO);
    }
    let in_number = |c: char| c.is_ascii_digit() || c == '.';
    let mut total = 0_i64;
    loop {
        let (number, after) = rest.split_at(rest.find(|c| !in_number(c))?);
        let (unit, after) = after.split_at(after.find(in_number).unwrap_or(after.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
        let scale = 10_u128.checked_pow(fraction.len().try_into().ok()?)?;
        let nanoseconds = digits.checked_mul(nanoseconds_of(unit)?.into())? / scale;
        total = total.checked_add(nanoseconds.try_into().ok()?)?;
        if after.is_empty() {
            return Some(Duration::from_nanos(total.unsigned_abs()));
        }
        rest = after;
    }
}
