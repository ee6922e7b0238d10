use repin_gosyntax::template::{MissingKey, Options, Template, TemplateError, Value};
use repin_source::{File, Text};
use serde_json::{Value as Json, json};

use crate::helm::{ask, assert_none_differ};

const DATA: &str = r#"{"s": "Hello World", "empty": "", "n": 3, "big": 12345678, "f": 1.5, "yes": true,
    "null": null, "list": ["x", "y", "z"], "mixed": [1, null, "a"], "map": {"a": "1", "b": {"c": "2"}}}"#;

fn file(name: &str, text: &str) -> Text {
    Text::of(&File::detached(name, text))
}

fn render(source: &str, data: &Value, missing_key: MissingKey) -> Result<Text, TemplateError> {
    Template::parse(&file("template", source))?.render(data, Options { missing_key })
}

fn value(json: &Json) -> Value {
    match json {
        Json::Null => Value::Nil,
        Json::Bool(value) => (*value).into(),
        Json::Number(number) => number.as_f64().unwrap().into(),
        Json::String(text) => text.as_str().into(),
        Json::Array(items) => Value::list(items.iter().map(value)),
        Json::Object(map) => Value::map(map.iter().map(|(key, item)| (key.as_str(), value(item)))),
    }
}

fn data() -> Json {
    serde_json::from_str(DATA).unwrap()
}

/// Helm runs templates with `missingkey=zero`, and removes `<no value>` afterwards.
fn as_helm(source: &str) -> Result<String, TemplateError> {
    Ok(render(source, &value(&data()), MissingKey::Zero)?.replace("<no value>", ""))
}

fn in_helm(sources: &[&str]) -> Result<Vec<Json>, String> {
    ask("tpl .source .data", sources.iter().map(|s| json!({"source": s, "data": data()})).collect())
}

#[test]
fn go_renders_the_same() {
    let sources: Vec<_> = include_str!("templates.txt").lines().collect();
    let mut differences = Vec::new();
    for (source, go) in sources.iter().zip(in_helm(&sources).unwrap()) {
        let ours = as_helm(source);
        if ours.as_deref().ok() != go.as_str() {
            differences.push(format!("{source}\n  {ours:?}\n  Go {go}"));
        }
    }
    assert_none_differ(&differences);
}

#[test]
fn go_refuses_the_same() {
    let cases = [
        ("{{ if .s }}a", "`{{end}}`"),
        ("a{{ end }}b", "`{{end}}`"),
        ("a{{ else }}b", "`{{end}}`"),
        ("{{ define `x` }}a", "`{{end}}`"),
        ("{{ .s ", "malformed"),
        ("{{ if false }}{{ nope }}{{ end }}", "`nope`"),
        ("{{ if true }}{{ $x := 1 }}{{ end }}{{ $x }}", "`$x`"),
        ("{{ break }}", "outside"),
        ("{{ .s 1 }}", "no function"),
        ("{{ .s.a }}", "a string has no field `a`"),
        ("{{ .missing.a }}", "no field `a`"),
        ("{{ upper .missing }}", "needs a string"),
        ("{{ trunc .n .s }}", "needs an integer"),
        ("{{ eq .n 3 }}", "cannot compare"),
        ("{{ index .list 3 }}", "no item 3"),
        ("{{ range .s }}{{ end }}", "a string"),
        ("{{ div 1 0 }}", "zero"),
        ("{{ template `x` }}", "`x`"),
    ];
    for (source, cause) in cases {
        let error = as_helm(source).unwrap_err();
        assert!(error.message.contains(cause) && !error.unsupported, "{source}: {error}");
        assert!(error.span.is_some() && in_helm(&[source]).is_err(), "{source}");
    }
}

#[test]
fn a_missing_key_follows_the_option() {
    let data = Value::map([("name", "a")]);
    assert_eq!(render("{{ .nam.x }}", &data, MissingKey::Default).unwrap(), "<no value>");
    let error = render("\n{{ .nam }}", &data, MissingKey::Error).unwrap_err();
    assert_eq!(error.message, "there is no key `nam`; did you mean `name`?");
    assert_eq!(format!("{:?}", error.span.unwrap()), "template:2:4");
}

#[test]
fn origins_survive() {
    let data = Value::map([
        ("tag", file("tag", "1.2.3").into()),
        ("image", file("image", " app:1.2.3 ").into()),
        ("number", Value::Float(1.25, Some(file("number", "1.25")))),
    ]);
    let cases = [
        ("app:{{ .tag }}", "1.2.3", "tag:1:1"),
        ("{{ .tag | default `x` | quote | trim | lower }}", "1.2.3", "tag:1:1"),
        ("{{ printf `%s:%v` `app` .tag | toJson | nindent 2 }}", "1.2.3", "tag:1:1"),
        ("{{ .image | trim | splitList `:` | last }}", "1.2.3", "image:1:6"),
        ("{{ regexReplaceAll `.*:(.*) ` .image `v$1` | replace `v` `w` }}", "1.2.3", "image:1:6"),
        ("{{ dig `a` `b` (dict `a` .number) }}", "1.25", "number:1:1"),
        (r#"{{ .none | default "4.5.6" }}"#, "4.5.6", "template:1:21"),
        ("{{ if true -}}\n  app:4.5.6 {{- end }}", "4.5.6", "template:2:7"),
    ];
    for (source, tag, origin) in cases {
        let out = render(source, &data, MissingKey::Default).unwrap();
        let span = out.sub(out.matches(tag).next().unwrap()).exact_span();
        assert_eq!(span.map(|span| format!("{span:?}")).as_deref(), Some(origin), "{source}");
    }
    let encoded = render("{{ b64enc .tag }}", &data, MissingKey::Default).unwrap();
    assert_eq!((encoded.exact_span(), encoded.span().unwrap().as_str()), (None, "1.2.3"));
}

#[test]
fn records_print_have_fields_and_are_keys() {
    let image = Value::record("app:1", [("Identifier", "1".into())]);
    let object = Value::record("", [("Kind", "Deployment".into())]);
    let data = Value::pairs([(object, Value::list([image]))]);
    let source = "{{range $o, $_ := .}}{{$o.Kind}} {{range index $ $o}}{{println . .Identifier}}{{end}}{{end}}";
    assert_eq!(render(source, &data, MissingKey::Default).unwrap(), "Deployment app:1 1\n");
    assert!(render("{{range $o, $_ := .}}{{$o.Nope}}{{end}}", &data, MissingKey::Default).is_err());
}

#[test]
fn a_caller_adds_functions() {
    let count = |arguments: &[Value]| Ok((arguments.len() as i64).into());
    let template = Template::parse_with(&"{{ 1 | count 2 }}".into(), &[("count", count)]).unwrap();
    assert_eq!(template.render(&Value::Nil, Options::default()).unwrap(), "2");
}

#[test]
fn what_is_left_out_or_past_a_limit_is_unsupported() {
    let cases = [
        ("{{ sha1sum `a` }}".to_owned(), "sha1sum"),
        ("{{ $_ := set . `a` 1 }}".to_owned(), "variable"),
        ("{{ range 2000000 }}{{ end }}".to_owned(), "steps"),
        ("{{ until 9999999999 }}".to_owned(), "MiB"),
        ("{{ repeat 9999999999 `a` }}".to_owned(), "MiB"),
        ("{{ $s := repeat 99999 `a` }}{{ range 99 }}{{ $s }}{{ end }}".to_owned(), "MiB"),
        ("{{ $l := list }}{{ range 64 }}{{ $l = list $l $l }}{{ end }}".to_owned(), "MiB"),
        ("{{ $l := list }}{{ range 999 }}{{ $l = list $l }}{{ end }}".to_owned(), "deep"),
        ("{{ define `a` }}{{ template `a` }}{{ end }}{{ template `a` }}".to_owned(), "deep"),
        (format!("{{{{ {}1 }}}}", "(".repeat(9999)), "deep"),
        (format!("{{{{if 0}}}}{}{{{{end}}}}", "{{else if 0}}".repeat(200)), "deep"),
        (format!("{{{{if 0}}}}{}{{{{end}}}}", "{{else\nif 0}}".repeat(9999)), "branches"),
    ];
    for (source, cause) in cases {
        let error = as_helm(&source).unwrap_err();
        assert!(error.unsupported && error.message.contains(cause), "{source:.80}: {error}");
    }
}

#[test]
fn damaged_templates_never_panic() {
    let mut random = fastrand::Rng::with_seed(3);
    let (data, mut refused) = (value(&data()), 0);
    for source in include_str!("templates.txt").lines().cycle().take(4000) {
        let mut chars: Vec<_> = source.chars().collect();
        for _ in 0..random.usize(1..3) {
            let at = random.usize(..chars.len());
            chars[at] =
                random.choice("{}()|$.-\"'`\\/*9é %:=".chars().collect::<Vec<_>>()).unwrap();
        }
        chars.truncate(random.usize(..chars.len() * 4));
        refused +=
            usize::from(render(&String::from_iter(chars), &data, MissingKey::Default).is_err());
    }
    assert!((1000..3900).contains(&refused), "{refused}");
}
