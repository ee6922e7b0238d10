//! Writes nodes as Kustomize prints them.

use repin_source::{Diagnostic, Text};

use crate::Node;

pub fn emit(_node: &Node) -> Result<String, Diagnostic> {
    Ok(String::new())
}

pub fn emit_text(_node: &Node) -> Result<Text, Diagnostic> {
    Ok(Text::default())
}

pub fn to_json(_node: &Node) -> Result<String, Diagnostic> {
    Ok(String::new())
}
