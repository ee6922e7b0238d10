//! The suffix that makes a generated object's name follow its content.

use repin_source::{Diagnostic, Writer};
use repin_yaml::{Kind, Node, Scalar, to_json};
use sha2::{Digest, Sha256};

use crate::Result;
use crate::cursor::map_scalars;
use crate::resource::Resource;
use crate::stamp::{Stamp, join};

/// Hexadecimal digits, with those swapped out that could spell a word.
const DIGITS: &[u8; 16] = b"gh2k456789mbcdtf";

pub(crate) fn add_suffix(resource: &mut Resource) -> Result<()> {
    let is_asked = resource
        .annotation("internal.config.kubernetes.io/needsHashSuffix")
        .is_some_and(|value| *value == "enabled");
    if !is_asked && resource.notes().is_none_or(|notes| !notes.needs_hash) {
        return Ok(());
    }
    let hash = Sha256::digest(content(resource)?);
    let suffix: String = hash[..5]
        .iter()
        .flat_map(|byte| [byte >> 4, byte & 15])
        .map(|digit| char::from(DIGITS[usize::from(digit)]))
        .collect();
    let old = resource.metadata("name").cloned().unwrap_or_else(Node::null);
    let unhashed = old.as_text().cloned().unwrap_or_default();
    let name = join([&unhashed, &format!("-{suffix}").into()]);
    resource.remember();
    resource.notes_mut().unhashed.get_or_insert(unhashed);
    if let Some(metadata) = resource.metadata_mut() {
        metadata
            .set("name", Stamp::new(Writer::Generator, None).scalar(&Scalar::string(name), &old));
    }
    Ok(())
}

/// The JSON that is hashed. Its `name` is always empty.
fn content(resource: &Resource) -> Result<String> {
    let object = &resource.node;
    let as_float = |old: &Scalar, _| {
        Ok((old.kind == Kind::Int).then(|| Scalar { kind: Kind::Float, ..old.clone() }))
    };
    let json = |key| match object.get(key) {
        None => Ok("\"\"".into()),
        Some(Node::Scalar(scalar)) => to_json(&Node::string(scalar.text.clone())),
        Some(Node::Seq(_)) => Ok("null".into()),
        Some(map) => to_json(map_scalars(map, &mut { as_float })?.as_ref().unwrap_or(map)),
    };
    let optional = |key| match object.get(key) {
        Some(Node::Map(_)) => json(key).map(|value| format!("\"{key}\":{value},")),
        _ => Ok(String::new()),
    };
    match resource.id().of.kind {
        "ConfigMap" => Ok(format!(
            r#"{{{}"data":{},"kind":"ConfigMap","name":""}}"#,
            optional("binaryData")?,
            json("data")?
        )),
        "Secret" => Ok(format!(
            r#"{{"data":{},"kind":"Secret","name":"",{}"type":{}}}"#,
            json("data")?,
            optional("stringData")?,
            json("type")?
        )),
        kind => Err(Diagnostic::new(format!(
            "repin cannot reproduce Kustomize's name hash for a {kind}"
        ))
        .at(resource.span())
        .with_help("set `disableNameSuffixHash` for this object")),
    }
}
