//! Arithmetic. Sprig makes a number of any value, and 0 where it cannot.

use super::at_least;
use crate::template::{Function, Value};

pub(super) fn named(name: &str) -> Option<Function> {
    Some(match name {
        "int" | "int64" => function!(|value: any| Value::Int(whole(value), written(value))),
        "float64" => function!(|value: any| Value::Float(real(value), written(value))),
        "atoi" => function!(|s: string| Value::Int(s.parse().unwrap_or(0), Some(s.clone()))),
        "add" => |values| Ok(values.iter().map(whole).fold(0, i64::wrapping_add).into()),
        "add1" => function!(|value: any| whole(value).wrapping_add(1)),
        "sub" => function!(|a: any, b: any| whole(a).wrapping_sub(whole(b))),
        "mul" => |values| fold(values, whole, i64::wrapping_mul),
        "div" => {
            function!(|a: any, b: any| whole(a).checked_div(whole(b)).ok_or("division by zero")?)
        }
        "mod" => {
            function!(|a: any, b: any| whole(a).checked_rem(whole(b)).ok_or("division by zero")?)
        }
        "max" | "biggest" => |values| fold(values, whole, i64::max),
        "min" => |values| fold(values, whole, i64::min),
        "addf" => |values| fold(values, real, |a, b| decimal(a + b)),
        "add1f" => function!(|value: any| decimal(real(value) + 1.0)),
        "subf" => |values| fold(values, real, |a, b| decimal(a - b)),
        "mulf" => |values| fold(values, real, |a, b| decimal(a * b)),
        "divf" => |values| fold(values, real, |a, b| a / b),
        "maxf" => |values| fold(values, real, f64::max),
        "minf" => |values| fold(values, real, f64::min),
        "floor" => function!(|value: any| real(value).floor()),
        "ceil" => function!(|value: any| real(value).ceil()),
        "round" => function!(|value: any, places: int| {
            let scale = 10_f64.powf(places as f64);
            (real(value) * scale).round() / scale
        }),
        _ => return None,
    })
}

fn fold<T: Into<Value>>(
    values: &[Value],
    read: fn(&Value) -> T,
    step: fn(T, T) -> T,
) -> Result<Value, String> {
    let ([first], rest) = at_least(values)?;
    Ok(rest.iter().map(read).fold(read(first), step).into())
}

/// Sprig computes in decimal, where 0.1 and 0.2 make 0.3.
fn decimal(number: f64) -> f64 {
    format!("{number:.14e}").parse().unwrap_or(number)
}

fn written(value: &Value) -> Option<repin_source::Text> {
    match value {
        Value::Int(_, written) | Value::Float(_, written) => written.clone(),
        Value::String(text) => Some(text.clone()),
        _ => None,
    }
}

pub(super) fn whole(value: &Value) -> i64 {
    match value {
        Value::Int(number, _) => *number,
        Value::String(text) => {
            let digits = match text.split_once('.') {
                Some((digits, zeros)) if zeros.bytes().all(|b| b == b'0') => digits,
                _ => text,
            };
            let (digits, radix) = match (digits.strip_prefix("0x"), digits.strip_prefix('0')) {
                (Some(hex), _) => (hex, 16),
                (_, Some(octal)) => (octal, 8),
                _ => (digits, 10),
            };
            i64::from_str_radix(digits, radix).unwrap_or(0)
        }
        other => real(other) as i64,
    }
}

fn real(value: &Value) -> f64 {
    match value {
        Value::Bool(value) => f64::from(u8::from(*value)),
        Value::Int(number, _) => *number as f64,
        Value::Float(number, _) => *number,
        Value::String(text) => text.parse().unwrap_or(0.0),
        _ => 0.0,
    }
}
