//! Any bytes as a YAML file: origins are true, and what is emitted is read back as the same data.
#![no_main]

use repin_fuzz::{allow_caught_panics, assert_all_origins, text};
use repin_source::{File, Text};
use repin_yaml::{Outline, emit, emit_as_written, parse, parse_one};

libfuzzer_sys::fuzz_target!(init: allow_caught_panics(), |bytes: &[u8]| {
    let input = Text::of(&File::detached("input", bytes));
    for comment in Outline::of(&input).map(|outline| outline.comments).unwrap_or_default() {
        assert!(input[comment].starts_with('#'));
    }
    for document in parse(&input).documents.iter().filter(|document| document.as_map().is_some()) {
        assert_all_origins(document);
        emit_as_written(document);
        // Emitting sorts keys and respells numbers, so it is the second round that must change nothing.
        let Ok(once) = emit(document) else { continue };
        let read = parse_one(&text(&once)).expect("what is emitted is YAML");
        let twice = emit(&read).expect("what was emitted can be emitted");
        assert_eq!(parse_one(&text(&twice)).expect("what is emitted is YAML"), read);
    }
});
