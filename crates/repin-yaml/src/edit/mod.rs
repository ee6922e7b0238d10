//! Splices that change YAML as a careful person would: one value's bytes, or a few new lines in the
//! neighbours' style. A file is never written out again.

mod insert;
mod replace;

use std::ops::Range;

pub use insert::{Fresh, add_entry, add_items, new_file};
use repin_source::Splice;
pub use replace::Editor;

/// A splice, and where the values that it was made for stand in its text, without their quotes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placed {
    pub splice: Splice,
    pub values: Vec<Range<usize>>,
}

/// Whether `text` would not be read back as the same string if it stood unquoted, in brackets or not.
fn needs_quotes(text: &str) -> bool {
    crate::looks_typed(text)
        || text.starts_with(|first| "-?:#&*!|>'\"%@` ".contains(first)) && !text.starts_with("--")
        || text.ends_with([':', ' '])
        || text.contains(|c: char| c.is_control() || ",[]{}".contains(c))
        || text.contains(": ")
        || text.contains(" #")
}
