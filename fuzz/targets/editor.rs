//! A tag, then a YAML file: an edit reads back as that string, and no other value changes.
#![no_main]

use repin_fuzz::allow_caught_panics;
use repin_policy::is_tag;
use repin_source::{Splice, Text, Tree, TreePath};
use repin_yaml::edit::{Editor, Fresh, add_entry, add_items};
use repin_yaml::{Node, Outline, Role, Site, Style, looks_typed, parse};

const KEY: &str = "addedByTheEditor";

libfuzzer_sys::fuzz_target!(init: allow_caught_panics(), |input: &str| {
    let Some((tag, yaml)) = input.split_once('\n').filter(|(tag, _)| is_tag(tag)) else { return };
    let path = TreePath::root().child("f.yaml");
    let tree = Tree::in_memory([(path.as_str(), yaml)]);
    let read = |tree: &Tree| Text::of(&tree.read(&path).expect("the file is there"));
    let edited = |splice: Splice| read(&tree.edited(&[splice]).expect("the splice applies").0);
    let before = read(&tree);
    let parsed = parse(&before);
    let Ok([document, ..]) = parsed.all() else { return };
    replace(&before, tag, edited);
    // Otherwise a block scalar at the end gains the line end that a new line needs before it.
    // These end a line only for YAML, and proof refuses what that spoils.
    let odd_breaks = ['\r', '\u{85}', '\u{2028}', '\u{2029}'];
    if yaml.ends_with('\n') && !yaml.replace("\r\n", "").contains(odd_breaks) {
        insert(document, tag, edited);
    }
});

fn replace(before: &Text, tag: &str, edited: impl Fn(Splice) -> Text) {
    let sites = |text: &Text| Outline::of(text).expect("it is YAML").sites;
    let old = sites(before);
    let is_pin = |site: &Site| site.role != Role::Key && is_tag(&site.text);
    for (index, site) in old.iter().enumerate().filter(|(_, site)| is_pin(site)).take(8) {
        let Some(span) = site.text.exact_span() else { continue };
        // A tab may start the next line only after a value without quotes. Proof refuses that edit.
        if before[span.range().end..].chars().take_while(|c| c.is_whitespace()).any(|c| c == '\t') {
            continue;
        }
        let new = sites(&edited(Editor::of(span.file()).replace(&span, tag).splice));
        let mut expected: Vec<&str> = old.iter().map(|site| site.text.as_str()).collect();
        expected[index] = tag;
        assert_eq!(new.iter().map(|site| site.text.as_str()).collect::<Vec<_>>(), expected);
        assert!(new[index].style != Style::Plain || !looks_typed(tag));
    }
}

fn insert(document: &Node, tag: &str, edited: impl Fn(Splice) -> Text) {
    let fresh = Fresh::Value { text: tag.into(), comment: Some("comment".into()) };
    let mut expected = document.clone();
    let placed = if let Some(map) = expected.as_map_mut().filter(|map| map.value(KEY).is_none()) {
        let placed = add_entry(map, KEY, &fresh);
        map.set(KEY, Node::string(tag));
        placed
    } else if let Some(list) = expected.as_seq_mut() {
        let placed = add_items(list, vec![fresh]);
        list.push(Node::string(tag));
        placed
    } else {
        None
    };
    let Some(placed) = placed else { return };
    let after = edited(placed.splice);
    let parsed = parse(&after);
    let documents = parsed.all().unwrap_or_else(|error| panic!("{error} in {after:?}"));
    // Emitting sorts the keys, of which merged ones follow a map's own.
    assert_eq!(repin_yaml::emit(&documents[0]).ok(), repin_yaml::emit(&expected).ok(), "{after:?}");
}
