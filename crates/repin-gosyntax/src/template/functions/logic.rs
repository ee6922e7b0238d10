//! Conditions, comparisons, defaults and look-ups.

use std::cmp::Ordering;

use super::at_least;
use crate::template::printf::type_name;
use crate::template::{Function, Value};

pub(super) fn named(name: &str) -> Option<Function> {
    Some(match name {
        // An argument that decides these stops the evaluator before the call.
        "and" | "or" => |values| values.last().cloned().ok_or("it needs an argument".to_owned()),
        "not" | "empty" => function!(|value: any| !value.is_true()),
        "eq" => equals_any,
        "ne" => function!(|a: any, b: any| !equal(a, b)?),
        "lt" => function!(|a: any, b: any| order(a, b)?.is_lt()),
        "le" => function!(|a: any, b: any| order(a, b)?.is_le()),
        "gt" => function!(|a: any, b: any| order(a, b)?.is_gt()),
        "ge" => function!(|a: any, b: any| order(a, b)?.is_ge()),
        "deepEqual" => function!(|a: any, b: any| a == b),
        "len" => function!(|value: any| match value.length() {
            Some(length) => length as i64,
            None => value.expected("a string, a list or a map")?,
        }),
        "index" => |arguments| {
            let ([value], keys) = at_least(arguments)?;
            keys.iter().try_fold(value.clone(), |value, key| index(&value, key))
        },
        "default" => |arguments| {
            let ([default], given) = at_least(arguments)?;
            Ok(given.first().filter(|given| given.is_true()).unwrap_or(default).clone())
        },
        "coalesce" => |values| Ok(values.iter().find(|v| v.is_true()).cloned().unwrap_or_default()),
        "all" => |values| Ok(values.iter().all(Value::is_true).into()),
        "any" => |values| Ok(values.iter().any(Value::is_true).into()),
        "ternary" => {
            function!(|yes: any, no: any, test: boolean| if test { yes } else { no }.clone())
        }
        "fail" => |arguments| Err(super::exactly::<1>(arguments)?[0].string()?.to_string()),
        "kindOf" => function!(|value: any| value.kind()),
        "kindIs" => function!(|kind: string, value: any| *kind == value.kind()),
        "typeOf" => function!(|value: any| type_name(value)),
        "typeIs" => function!(|name: string, value: any| *name == type_name(value)),
        "deepCopy" => function!(|value: any| value.clone()),
        _ => return None,
    })
}

fn equals_any(arguments: &[Value]) -> Result<Value, String> {
    let ([first, second], others) = at_least(arguments)?;
    for other in std::iter::once(second).chain(others) {
        if equal(first, other)? {
            return Ok(true.into());
        }
    }
    Ok(false.into())
}

fn equal(a: &Value, b: &Value) -> Result<bool, String> {
    match (a, b) {
        (Value::Nil, _)
        | (_, Value::Nil)
        | (Value::Bool(_), Value::Bool(_))
        | (Value::Record(_), Value::Record(_)) => Ok(a == b),
        _ => order(a, b).map(Ordering::is_eq),
    }
}

fn order(a: &Value, b: &Value) -> Result<Ordering, String> {
    let order = match (a, b) {
        (Value::Int(a, _), Value::Int(b, _)) => Some(a.cmp(b)),
        (Value::Float(a, _), Value::Float(b, _)) => a.partial_cmp(b),
        (Value::String(a), Value::String(b)) => Some(a.cmp(b)),
        _ => None,
    };
    order.ok_or_else(|| format!("it cannot compare {} with {}", a.described(), b.described()))
}

fn index(value: &Value, key: &Value) -> Result<Value, String> {
    let found = match value {
        Value::Map(map) => return Ok(map.get(key.string()?).cloned().unwrap_or_default()),
        Value::Pairs(pairs) => {
            let pair = pairs.iter().find(|(known, _)| known == key);
            return Ok(pair.map_or_default(|(_, value)| value.clone()));
        }
        Value::List(items) => items.get(key.count()?).cloned(),
        Value::String(text) => text.as_bytes().get(key.count()?).map(|&b| i64::from(b).into()),
        _ => value.expected("a list or a map")?,
    };
    found.ok_or_else(|| format!("there is no item {}", key.text()))
}
