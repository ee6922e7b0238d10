use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use repin_source::{Text, Tree, TreePath};
use repin_yaml::edit::{Editor, Fresh, Placed, add_entry, add_items};
use repin_yaml::{Node, Value, parse_one};

fn read(tree: &Tree) -> (Text, Node) {
    let text = Text::of(&tree.read(&TreePath::new("f.yaml").unwrap()).unwrap());
    let node = parse_one(&text).unwrap_or_else(|error| panic!("{error} in {text:?}"));
    (text, node)
}

/// Applies an edit, and checks that it says truly where `value` stands.
fn edited(yaml: &str, value: &str, edit: impl Fn(&Node) -> Option<Placed>) -> String {
    let tree = Tree::in_memory([("f.yaml", yaml)]);
    let placed = edit(&read(&tree).1).unwrap();
    assert_eq!(&placed.splice.text[placed.values[0].clone()], value);
    read(&tree.edited(&[placed.splice]).unwrap().0).0.to_string()
}

fn image(comment: Option<&str>) -> Fresh {
    let tag = Fresh::Value { text: "1.10".into(), comment: comment.map(Into::into) };
    Fresh::map([("name", Fresh::text("app")), ("newTag", tag)])
}

#[test]
fn a_new_key_copies_its_neighbours() {
    let cases = [
        (
            "r:\r\n- a # x\r\n\r\n# end",
            "r:\r\n- a # x\r\nimages:\r\n- name: app\r\n  newTag: \"1.10\"\r\n\r\n# end",
        ),
        ("r:\n    - a", "r:\n    - a\nimages:\n    - name: app\n      newTag: \"1.10\""),
        ("p: |\n  x\n\n", "p: |\n  x\nimages:\n  - name: app\n    newTag: \"1.10\"\n\n"),
        ("images: # none\nr: a\n", "images: # none\n  - name: app\n    newTag: \"1.10\"\nr: a\n"),
        ("images: ~\n", "images: [{name: app, newTag: \"1.10\"}]\n"),
        ("{r: [a] }", "{r: [a], images: [{name: app, newTag: \"1.10\"}] }"),
    ];
    for (old, new) in cases {
        assert_eq!(
            edited(old, "1.10", |node| add_entry(
                node.as_map()?,
                "images",
                &Fresh::List(vec![image(None)])
            )),
            new
        );
    }
}

#[test]
fn a_new_item_carries_its_comment() {
    let cases = [
        ("i:\n  - a\nz: 1\n", "i:\n  - a\n  - name: app\n    newTag: \"1.10\" # m\nz: 1\n"),
        ("i: []\n", "i: [{name: app, newTag: \"1.10\" # m\n    }]\n"),
        ("i: [\n  a # x\n ]\n", "i: [\n  a # x\n , {name: app, newTag: \"1.10\" # m\n    }]\n"),
        ("i:\n- |+\n  a\n\n", "i:\n- |+\n  a\n\n- name: app\n  newTag: \"1.10\" # m\n"),
        ("i:\n- a\n  \u{a0}\n", "i:\n- a\n  \u{a0}\n- name: app\n  newTag: \"1.10\" # m\n"),
        ("i: !a'b\n- a\n", "i: !a'b\n- a\n- name: app\n  newTag: \"1.10\" # m\n"),
    ];
    for (old, new) in cases {
        assert_eq!(
            edited(old, "1.10", |node| add_items(node.get("i")?.as_seq()?, vec![image(Some("m"))])),
            new
        );
    }
}

#[test]
fn an_inline_patch_can_be_added_in_either_style() {
    let patch = Fresh::Literal(Box::new(image(None)));
    let add = |node: &Node| add_entry(node.as_map()?, "patch", &patch);
    assert_eq!(edited("a: b\n", "1.10", add), "a: b\npatch: |-\n  name: app\n  newTag: \"1.10\"\n");
    assert_eq!(edited("{a: }", "1.10", add), "{a: , patch: '{name: app, newTag: \"1.10\"}' }");
    assert_eq!(
        edited("{#a\n# b\n}", "1.10", add),
        "{#a\n# b\npatch: '{name: app, newTag: \"1.10\"}'}"
    );
    assert_eq!(edited("{a: b}", "1.10", add), "{a: b, patch: '{name: app, newTag: \"1.10\"}'}");
}

const SPELLINGS: [&str; 9] = [
    "tag: OLD # c",
    "tag: 'OLD'",
    "tag: \"OLD\"   # c",
    "tag: &a OLD",
    "tag: !!str &a 'OLD'",
    "tag:\n    OLD",
    "tag: >-\n  OLD",
    "tag: |- # c\n    OLD",
    "{é: [1, 2], tag: OLD}",
];

fn tag() -> impl Strategy<Value = String> {
    prop_oneof![
        "[a-zA-Z0-9_][a-zA-Z0-9_.-]{0,12}",
        "[0-9]{1,3}[.e_xob]?[0-9]{0,3}",
        "(y|no|On|true|null|2024-01-05)"
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), cases: 2000, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn an_edit_changes_one_values_bytes_and_reads_back(
        spelling in prop::sample::select(&SPELLINGS[..]),
        nesting in 0..3_usize,
        (old, new) in (tag(), tag()),
        head in prop::sample::select(&["", "\u{feff}", "---\n", "# größe 😀\n\n", "---\n---\n"][..]),
        (crlf, last_newline) in any::<(bool, bool)>(),
    ) {
        let mut shape = spelling.to_owned();
        for _ in 0..nesting {
            shape = format!("other: x\ninner: |\n  {}", shape.replace('\n', "\n  "));
        }
        shape = format!("{head}{shape}{}", if last_newline { "\n" } else { "" });
        shape = if crlf { shape.replace('\n', "\r\n") } else { shape };
        let find = |tree: &Tree| {
            let innermost = (0..nesting).fold(read(tree).1, |node, _| parse_one(node.text_at(&["inner"]).unwrap()).unwrap());
            innermost.get("tag").unwrap().as_scalar().unwrap().clone()
        };

        let tree = Tree::in_memory([("f.yaml", shape.replace("OLD", &old))]);
        let span = find(&tree).text.exact_span().unwrap();
        let after = tree.edited(&[Editor::of(span.file()).replace(&span, &new).splice]).unwrap().0;

        let scalar = find(&after);
        prop_assert_eq!(scalar.value(), Value::Str(&new));
        prop_assert_eq!(scalar.value_1_1(), Value::Str(&new));
        let bytes = after.edits()[0].new.bytes().to_vec();
        let is = |text: &str| bytes == shape.replace("OLD", text).as_bytes();
        let quoted = format!("\"{new}\"");
        prop_assert!(is(&new) || (is(&quoted) && repin_yaml::looks_typed(&new)));
    }
}
