//! A Go template: it ends, within its limits, and its output has true origins.
#![no_main]

use repin_fuzz::{assert_origins, text};
use repin_gosyntax::template::{Options, Template, Value};

libfuzzer_sys::fuzz_target!(|input: &str| {
    let Ok(template) = Template::parse(&text(input)) else { return };
    let data = Value::map([
        ("s", text("größe: app-1.10").into()),
        ("empty", "".into()),
        ("n", 7_i64.into()),
        ("big", i64::MAX.into()),
        ("f", 1.5.into()),
        ("yes", true.into()),
        ("list", Value::list([text("b"), text("a")])),
        ("map", Value::map([("a", text("x")), ("b", text("y"))])),
    ]);
    if let Ok(output) = template.render(&data, Options::default()) {
        assert!(output.len() <= 4 << 20);
        assert_origins(&output);
    }
});
