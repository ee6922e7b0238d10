use repin_yaml::{Mode, Node, Outline, Role, Str, decode, parse, parse_one};
use serde::Deserialize;

use crate::text;

fn place(node: &Node, keys: &[&str]) -> String {
    format!("{:?}", node.text_at(keys).unwrap().exact_span().unwrap())
}

#[test]
fn scalars_point_past_anchors_tags_and_quotes() {
    let node = parse_one(&text("é: &x !!str 'v'\nb: *x\nc: !!str # note\n  w")).unwrap();
    assert_eq!(
        [place(&node, &["é"]), place(&node, &["b"]), place(&node, &["c"])],
        ["f:1:14", "f:1:14", "f:4:3"]
    );
}

#[test]
fn yaml_within_a_scalar_points_at_the_outer_file() {
    let cases = [
        ("patch: |-\r\n  a:\r\n    b: tag", "f:3:8"),
        ("patch: \"a:\\n  \\\"b\\\": tag\"\n", "f:1:22"),
        ("patch: >\n  {a:\n  {b: tag}}\n", "f:3:7"),
        ("patch: '{a: {''b'': tag}}'\n", "f:1:21"),
    ];
    for (outer, expected) in cases {
        let inner =
            parse_one(parse_one(&text(outer)).unwrap().text_at(&["patch"]).unwrap()).unwrap();
        assert_eq!(place(&inner, &["a", "b"]), expected, "{outer:?}");
    }
}

#[test]
fn a_block_scalar_may_end_the_input() {
    for (yaml, value) in [
        ("a: |\n  x", "x"),
        ("a: |\n  x\n", "x\n"),
        ("a: |+\n  x\n  ", "x\n"),
        ("a: |\n  x\n ", "x\n"),
        ("a: |", ""),
    ] {
        assert_eq!(parse_one(&text(yaml)).unwrap().str_at(&["a"]), Some(value), "{yaml:?}");
    }
}

#[test]
fn places_hold_after_what_only_go_yaml_passes_over() {
    let input = text("a: 1\n---# c\n\u{feff}b: \"\\'x\\'\"\n# c\n\t# d\nc: end\n");
    let parsed = parse(&input);
    let second = &parsed.all().unwrap()[1];
    assert_eq!(second.str_at(&["b"]), Some("'x'"));
    assert_eq!(second.text_at(&["b"]).unwrap().slice(1..2).exact_span().unwrap().as_str(), "x");
    assert_eq!(place(second, &["c"]), "f:6:4");
    assert_eq!(Outline::of(&input).unwrap().comments.len(), 3);
}

#[test]
fn characters_survive_the_parsers_buffer_edges() {
    let long = "é€😀".repeat(10_000);
    let node = parse_one(&text(&format!("a: {long}\nb: end"))).unwrap();
    assert_eq!(node.text_at(&["a"]).unwrap().exact_span().unwrap().as_str(), long);
    assert_eq!(place(&node, &["b"]), "f:2:4");
}

#[test]
fn own_keys_and_earlier_merges_win() {
    let node = parse_one(&text("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {<<: [*a, *b], x: 3}"))
        .unwrap();
    assert_eq!(["x", "y", "z"].map(|key| node.str_at(&["c", key]).unwrap()), ["3", "1", "2"]);
}

#[test]
fn bad_input_is_refused_with_its_line() {
    let bomb: String =
        (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))).collect();
    let cases = [
        (format!("a0: &a0 x\n{bomb}"), 8, "aliases expand"),
        (format!("a:\n  {}", "[".repeat(400_000)), 2, "nested deeper"),
        ("a: &x 1\n---\nb: *x".into(), 3, "no anchor"),
        ("a:\n\tb: 1".into(), 2, "not valid YAML"),
        ("\na: [!!str, b]".into(), 2, "not valid YAML"),
        ("a: 1\nb: \"x\\".into(), 2, "not valid YAML"),
        ("a: 1\nb: \u{1}".into(), 2, "control"),
        ("a: {{ .Values.x }}".into(), 1, "cannot be a key"),
    ];
    for (yaml, line, message) in cases {
        let error = parse(&text(&yaml)).error.unwrap();
        assert!(error.message.contains(message) && error.help.is_some(), "{error}");
        assert_eq!(error.span.as_ref().unwrap().line(), line, "{error}");
    }
}

#[test]
fn the_outline_tells_comments_from_text() {
    let input = text("# head\na:\n- 'x # no' #yes\n- b: | # header\n    # no\n  c: # empty\n");
    let outline = Outline::of(&input).unwrap();
    let comments: Vec<_> = outline.comments.iter().map(|range| &input[range.clone()]).collect();
    assert_eq!(comments, ["# head", "#yes", "# header", "# empty"]);
    let values = outline.sites.iter().filter(|site| site.role != Role::Key);
    assert_eq!(
        values.map(|site| site.field.as_str()).collect::<Vec<_>>(),
        ["a[0]", "a[1].b", "a[1].c"]
    );
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Image {
    new_tag: Option<Str>,
    names: Vec<String>,
}

fn image(yaml: &str, mode: Mode) -> Result<Image, String> {
    decode(&parse_one(&text(yaml)).unwrap(), mode)
        .map_err(|error| format!("{error}; {}", error.help.as_deref().unwrap()))
}

#[test]
fn each_mode_reads_as_its_program_does() {
    let tag = |yaml, mode| image(yaml, mode).unwrap().new_tag.unwrap();
    assert_eq!(tag("newTag: 1.10", Mode::AsWritten).as_str(), "1.10");
    assert_eq!(tag("newTag: 1.10\nother: 1", Mode::GoLenient).as_str(), "1.1");
    assert_eq!(tag("newtag: a\nnewTag: b\nnames:", Mode::Go).span().unwrap().line(), 1);
    assert_eq!(tag("newTag: a\nnewTag: b", Mode::Go).as_str(), "b");
    assert!(
        image("\nnewTag: 1.10", Mode::Go)
            .unwrap_err()
            .starts_with("f:2: `1.10` is read as a number")
    );
    assert_eq!(
        image("\nnewtag: a", Mode::AsWritten).unwrap_err(),
        "f:2: unknown key `newtag`; change it to `newTag`"
    );
    assert!(
        image("names: []\nnames: []", Mode::AsWritten)
            .unwrap_err()
            .starts_with("f:2: `names` is given twice")
    );
}
