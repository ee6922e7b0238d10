//! What the fuzz targets share: trees from text, and the oracles that more than one of them asks.

use jiff::Timestamp;
use repin_fleet::{Checkout, each_scalar};
use repin_plan::{NoHistory, Options, Plan, Survey};
use repin_policy::{Facts, Snapshot};
use repin_source::{File, Splice, Text, Tree};
use repin_yaml::Node;

/// libFuzzer aborts at any panic, also at the YAML parser's, which `repin-yaml` catches.
pub fn allow_caught_panics() {
    let abort = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !panic.location().is_some_and(|place| place.file().contains("libyaml-safer")) {
            abort(panic);
        }
    }));
}

/// `input` as the text of a file.
pub fn text(input: &str) -> Text {
    Text::of(&File::detached("input", input))
}

/// A tree in which each line `-- PATH` starts a file.
pub fn tree(input: &str) -> Tree {
    Tree::in_memory(input.split("\n-- ").filter_map(|file| file.split_once('\n')))
}

/// Each part of `text` that claims to be verbatim holds what its origin holds.
pub fn assert_origins(text: &Text) {
    for part in text.parts().filter(|part| part.verbatim) {
        assert_eq!(&text[part.range], part.span.as_str(), "in {text:?}");
    }
}

pub fn assert_all_origins(node: &Node) {
    each_scalar(node, &mut |_, scalar| assert_origins(&scalar.text));
}

pub fn survey(tree: Tree) -> Option<Survey> {
    let checkout = Checkout { tree, remotes: Vec::new(), branch: Some("main".into()) };
    Survey::new(checkout, Options::default()).ok()
}

/// Checks and plans `tree`. Once a plan without errors is written, nothing is left to change.
pub fn assert_settles(tree: &Tree) {
    let Some(before) = survey(tree.clone()) else { return };
    before.check();
    before.inventory();
    let first = plan(&before);
    if first.has_errors() || first.edits.is_empty() {
        return;
    }
    let whole_files = first.edits.iter().map(|edit| match &edit.old {
        Some(old) => Splice::replace(&old.span(0..old.text().len()), edit.new.text()),
        None => Splice::insert(edit.new.path(), 0, edit.new.text()),
    });
    let (written, _) = tree.edited(&whole_files.collect::<Vec<_>>()).expect("edits apply");
    let after = survey(written).expect("the configuration can still be read");
    assert!(after.pins.len() >= before.pins.len(), "a marker was lost");
    let again: Vec<_> = plan(&after).changes.into_iter().map(|change| change.span).collect();
    assert!(again.is_empty(), "a second run changes {again:?}");
}

fn plan(survey: &Survey) -> Plan {
    let tags = File::detached("tags.json", include_str!("../../examples/fleet/tags.json"));
    let snapshot = Snapshot::parse(&tags).expect("the example's snapshot is well-formed");
    let (mut draft, mut facts) = (survey.draft(), Facts::new());
    loop {
        match draft.plan(&facts, &NoHistory, Timestamp::UNIX_EPOCH) {
            Ok(plan) => return plan,
            Err(needs) => facts.extend(needs.iter().map(|need| snapshot.answer(need))),
        }
    }
}
