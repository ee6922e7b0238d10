//! Functions on lists.

use std::collections::HashMap;

use super::numbers::whole;
use super::{at_least, within_limit};
use crate::template::{Function, Value};

pub(super) fn named(name: &str) -> Option<Function> {
    Some(match name {
        "list" | "tuple" => |items| Ok(list(items)),
        "first" => function!(|items: items| items.first().cloned().unwrap_or_default()),
        "last" => function!(|items: items| items.last().cloned().unwrap_or_default()),
        "rest" => function!(|items: items| list(items.iter().skip(1))),
        "initial" => function!(|items: items| list(&items[..items.len().saturating_sub(1)])),
        "append" | "push" => function!(|items: items, last: any| list(items.iter().chain([last]))),
        "prepend" => function!(|items: items, first: any| list([first].into_iter().chain(items))),
        "reverse" => function!(|items: items| list(items.iter().rev())),
        "compact" => function!(|items: items| list(items.iter().filter(|item| item.is_true()))),
        "has" => function!(
            |item: any, within: any| *within != Value::Nil && within.items()?.contains(item)
        ),
        "concat" => |lists| {
            let lists: Result<Vec<_>, _> = lists.iter().map(Value::items).collect();
            Ok(list(lists?.into_iter().flatten()))
        },
        "without" => |arguments| {
            let ([items], unwanted) = at_least(arguments)?;
            Ok(list(items.items()?.iter().filter(|item| !unwanted.contains(item))))
        },
        "uniq" => function!(|items: items| unique(items)),
        "chunk" => function!(|size: count, items: items| match size {
            0 => return Err("a chunk cannot be empty".to_owned()),
            _ => Value::list(items.chunks(size).map(list)),
        }),
        "slice" => slice,
        "until" => function!(|end: int| steps(0, end, if end < 0 { -1 } else { 1 })?),
        "untilStep" => function!(|start: int, end: int, step: int| steps(start, end, step)?),
        _ => return None,
    })
}

fn list<'a>(items: impl IntoIterator<Item = &'a Value>) -> Value {
    Value::list(items.into_iter().cloned())
}

fn unique(items: &[Value]) -> Value {
    let mut seen = HashMap::<String, Vec<&Value>>::new();
    list(items.iter().filter(|item| {
        let alike = seen.entry(item.text().to_string()).or_default();
        let is_new = !alike.contains(item);
        alike.extend(is_new.then_some(*item));
        is_new
    }))
}

/// Sprig's, which hides Go's and takes no string.
fn slice(arguments: &[Value]) -> Result<Value, String> {
    let ([items], bounds) = at_least(arguments)?;
    let items = items.items()?;
    let bound = |at: usize, default| bounds.get(at).map_or(default, |bound| whole(bound) as usize);
    if items.is_empty() {
        return Ok(Value::Nil);
    }
    Ok(list(items.get(bound(0, 0)..bound(1, items.len())).ok_or("the range is outside the list")?))
}

fn steps(start: i64, end: i64, step: i64) -> Result<Value, String> {
    let count = match step {
        1.. if start < end => start.abs_diff(end).div_ceil(step.unsigned_abs()),
        ..=-1 if start > end => start.abs_diff(end).div_ceil(step.unsigned_abs()),
        _ => 0,
    };
    within_limit((count as usize).saturating_mul(size_of::<Value>()))?;
    Ok(Value::list((0..count as i64).map(|index| start.wrapping_add(step.wrapping_mul(index)))))
}
