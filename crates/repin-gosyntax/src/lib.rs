//! What users write in Go's dialects: patterns, templates, semver ranges and durations.

mod duration;
mod glob;
mod pattern;
mod range;
pub mod template;
mod version;

pub use duration::{DurationError, parse_age, parse_duration};
pub use glob::{Glob, GlobError};
pub use pattern::{Extractor, Pattern, PatternError};
pub use range::{Range, RangeError};
pub use version::Version;
