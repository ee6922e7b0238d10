//! A Go pattern or glob, a replacement, then a text: each way to match gives the same answer.
#![no_main]

use repin_gosyntax::{Glob, Pattern};

libfuzzer_sys::fuzz_target!(|input: &str| {
    let mut lines = input.splitn(3, '\n');
    let [source, template, text] = std::array::from_fn(|_| lines.next().unwrap_or_default());
    let _ = Glob::new(source).map(|glob| glob.is_match(text));
    let Ok(pattern) = Pattern::new(source) else { return };
    assert_eq!(pattern.is_match(text), pattern.find_all(text).next().is_some());
    assert_eq!(pattern.replace_all(text, "${0}"), text);
    let mut extracted = String::new();
    let matched = pattern.extractor(template).extract(text, &mut extracted);
    assert_eq!(matched.then_some(extracted), pattern.expand(text, template));
    pattern.missing_group(template);
});
