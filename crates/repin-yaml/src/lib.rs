//! Shared, immutable YAML nodes that know their origin: parsing, decoding, editing and emitting.
//!
//! The dialect is go-yaml's, since Kustomize, Flux and Helm read with it. This crate knows nothing of
//! Kubernetes objects or images.

mod align;
mod cache;
mod decode;
pub mod edit;
mod emit;
mod events;
mod lenient;
mod node;
mod outline;
mod parse;
mod resolve;

pub use cache::ParseCache;
pub use decode::{Mode, Str, decode};
pub use emit::{
    Json, check_json, comment_after, comments_before, emit, emit_as_written, emit_text, to_json,
    to_json_indented, written_style,
};
pub use node::{Collection, Kind, Map, Node, Scalar, Seq, Style};
pub use outline::{Outline, Role, Site};
pub use parse::{Parsed, is_named_yaml, is_yaml, parse, parse_one};
pub use resolve::{Value, go_float, looks_typed, resolve, resolve_1_1};
