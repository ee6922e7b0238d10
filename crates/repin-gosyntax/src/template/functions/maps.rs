//! Functions on maps. Keys come in order, where Sprig's order is random.

use std::collections::BTreeMap;

use repin_source::Text;

use super::at_least;
use crate::template::print::printed;
use crate::template::{Function, Value};

type Map = BTreeMap<Text, Value>;

pub(super) fn named(name: &str) -> Option<Function> {
    Some(match name {
        "dict" => |arguments| {
            let value = |pair: &[Value]| pair.get(1).cloned().unwrap_or_else(|| "".into());
            Ok(Value::map(arguments.chunks(2).map(|pair| (printed(&pair[0]), value(pair)))))
        },
        "get" => function!(|map: entries, key: string| map
            .get(key)
            .cloned()
            .unwrap_or_else(|| "".into())),
        "hasKey" => function!(|map: entries, key: string| map.contains_key(key)),
        "set" => function!(|map: entries, key: string, value: any| {
            Value::map(map.clone().into_iter().chain([(key.clone(), value.clone())]))
        }),
        "unset" => function!(|map: entries, key: string| keeping(map, |known| known != key)),
        "keys" => |maps| Ok(Value::list(each(maps)?.into_iter().flat_map(Map::keys).cloned())),
        "values" => function!(|map: entries| Value::list(map.values().cloned())),
        "pluck" => |arguments| {
            let ([key], maps) = at_least(arguments)?;
            let key = key.string()?;
            Ok(Value::list(each(maps)?.into_iter().filter_map(|map| map.get(key).cloned())))
        },
        "pick" => |arguments| select(arguments, true),
        "omit" => |arguments| select(arguments, false),
        "merge" => |maps| merge_all(maps, false),
        "mergeOverwrite" => |maps| merge_all(maps, true),
        "dig" => dig,
        _ => return None,
    })
}

fn each(maps: &[Value]) -> Result<Vec<&Map>, String> {
    maps.iter().map(Value::entries).collect()
}

fn keeping(map: &Map, keep: impl Fn(&Text) -> bool) -> Value {
    Value::map(map.clone().into_iter().filter(|(key, _)| keep(key)))
}

fn select(arguments: &[Value], named: bool) -> Result<Value, String> {
    let ([map], keys) = at_least(arguments)?;
    let keys = keys.iter().map(Value::string).collect::<Result<Vec<_>, _>>()?;
    Ok(keeping(map.entries()?, |key| keys.contains(&key) == named))
}

fn merge_all(maps: &[Value], overwrite: bool) -> Result<Value, String> {
    let ([first], others) = at_least(maps)?;
    let first = first.entries()?.clone();
    Ok(Value::map(each(others)?.into_iter().fold(first, |into, from| merge(into, from, overwrite))))
}

/// Maps merge deeply. Without `overwrite`, only what is missing or empty is filled in.
fn merge(mut into: Map, from: &Map, overwrite: bool) -> Map {
    for (key, new) in from {
        let merged = match (into.get(key), new) {
            (Some(Value::Map(old)), Value::Map(new)) => {
                Value::map(merge((**old).clone(), new, overwrite))
            }
            (Some(old), _) if !overwrite && old.is_true() => continue,
            (_, Value::Nil) if !overwrite => continue,
            _ => new.clone(),
        };
        into.insert(key.clone(), merged);
    }
    into
}

fn dig(arguments: &[Value]) -> Result<Value, String> {
    let [keys @ .., default, map] = arguments else {
        return Err("it takes keys, a default and a map".to_owned());
    };
    let mut value = map;
    for key in keys {
        let Value::Map(map) = value else { return value.expected("a map") };
        let Some(inner) = map.get(key.string()?) else { return Ok(default.clone()) };
        value = inner;
    }
    Ok(value.clone())
}
