//! What users write in Go's dialects: patterns, templates, semver ranges and durations.

mod pattern;

pub use pattern::{Extractor, Pattern, PatternError};
