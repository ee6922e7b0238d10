//! JSON, Base64, checksums and escapes.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use repin_source::Text;
use sha2::{Digest, Sha256, Sha512};

use super::strings::print;
use crate::template::print::{escaped, from_number, joined, printed, wrapped};
use crate::template::{Function, Value};

pub(super) fn named(name: &str) -> Option<Function> {
    Some(match name {
        "toJson" => function!(|value: any| without_markup(&json(value, None))),
        "toPrettyJson" => function!(|value: any| without_markup(&json(value, Some(0)))),
        "toRawJson" => function!(|value: any| json(value, None)),
        "fromJson" => function!(|s: string| from_json(s).unwrap_or_default()),
        "mustFromJson" => function!(|s: string| from_json(s).map_err(|error| error.to_string())?),
        "b64enc" => function!(|s: string| Text::derived(BASE64_STANDARD.encode(s.as_bytes()), s)),
        "b64dec" => function!(|s: string| {
            let bytes = BASE64_STANDARD.decode(s.replace(['\r', '\n'], ""));
            Text::derived(String::from_utf8_lossy(&bytes.map_err(|error| error.to_string())?), s)
        }),
        "sha256sum" => {
            function!(|s: string| Text::derived(hex::encode(Sha256::digest(&**s)), s))
        }
        "sha512sum" => {
            function!(|s: string| Text::derived(hex::encode(Sha512::digest(&**s)), s))
        }
        "html" => |values| Ok(rewritten(values, gotmpl::html_escape)),
        "js" => |values| Ok(rewritten(values, gotmpl::js_escape)),
        "urlquery" => |values| Ok(rewritten(values, gotmpl::url_encode)),
        _ => return None,
    })
}

fn rewritten(values: &[Value], rewrite: fn(&str) -> String) -> Value {
    let text = print(values);
    Text::derived(rewrite(&text), &text).into()
}

/// On one line, or else spread over lines at this depth.
fn json(value: &Value, depth: Option<usize>) -> Text {
    let inner = depth.map(|depth| depth + 1);
    let line =
        |depth: Option<usize>| depth.map_or(String::new(), |d| format!("\n{}", "  ".repeat(d)));
    let block = |open: &str, items: Vec<Text>, close: &str| {
        if items.is_empty() {
            return format!("{open}{close}").into();
        }
        let items = joined(items, &format!(",{}", line(inner)));
        wrapped(&format!("{open}{}", line(inner)), &items, &format!("{}{close}", line(depth)))
    };
    let colon = if depth.is_some() { ": " } else { ":" };
    let entry =
        |(key, value): (&Text, &Value)| joined([json_string(key), json(value, inner)], colon);
    match value {
        Value::Nil => "null".into(),
        Value::Bool(_) | Value::Int(..) => printed(value),
        Value::Float(number, written) if number.abs() < 1e21 => {
            from_number(number.to_string(), written)
        }
        Value::Float(..) => printed(value),
        Value::String(text) => json_string(text),
        Value::List(items) => block("[", items.iter().map(|item| json(item, inner)).collect(), "]"),
        Value::Map(map) => block("{", map.iter().map(entry).collect(), "}"),
        Value::Record(record) => block("{", record.fields.iter().map(entry).collect(), "}"),
        Value::Pairs(pairs) => {
            block("{", pairs.iter().map(|(k, v)| entry((&printed(k), v))).collect(), "}")
        }
    }
}

fn unicode_escape(c: char) -> String {
    format!(r"\u{:04x}", c as u32)
}

fn json_string(text: &Text) -> Text {
    let inner = escaped(text, |c| match c {
        '"' | '\\' | '\n' | '\r' | '\t' => Some(c.escape_default().to_string()),
        ..' ' | '\u{2028}' | '\u{2029}' => Some(unicode_escape(c)),
        _ => None,
    });
    wrapped("\"", &inner, "\"")
}

fn without_markup(json: &Text) -> Text {
    escaped(json, |c| matches!(c, '<' | '>' | '&').then(|| unicode_escape(c)))
}

fn from_json(text: &Text) -> serde_json::Result<Value> {
    fn convert(json: serde_json::Value, origin: &Text) -> Value {
        use serde_json::Value as Json;
        match json {
            Json::Null => Value::Nil,
            Json::Bool(value) => value.into(),
            Json::Number(number) => {
                Value::Float(number.as_f64().unwrap_or_default(), Some(origin.clone()))
            }
            Json::String(string) => Text::derived(string, origin).into(),
            Json::Array(items) => Value::list(items.into_iter().map(|item| convert(item, origin))),
            Json::Object(map) => Value::map(map.into_iter().map(|(k, v)| (k, convert(v, origin)))),
        }
    }
    // Each value points at the whole text, with one origin however many the text has.
    let origin = text.span().map_or_else(Text::default, Text::from);
    serde_json::from_str(text).map(|json| convert(json, &origin))
}
