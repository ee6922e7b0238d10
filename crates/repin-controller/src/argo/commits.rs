//! Who writes the commits, and what they say, as Image Updater's flags have it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use repin_git::{CommitSpec, Identity, PrivateKey};
use repin_gosyntax::template::{Options, Template, Value};
use repin_plan::Plan;
use repin_policy::ImageName;
use repin_run::deliver::Amend;
use repin_source::{Diagnostic, File, Text};

use super::status::{Moved, updates};

#[derive(Clone, Debug)]
pub struct CommitSettings {
    pub user: String,
    pub email: String,
    /// A Go template, which need not exist.
    pub message: PathBuf,
    /// A private SSH or OpenPGP key.
    pub signing_key: Option<PathBuf>,
    pub sign_off: bool,
}

/// A file of the operator's. `None` where there is none.
pub fn read(path: &Path) -> Result<Option<Text>, String> {
    match std::fs::read(path) {
        Ok(bytes) => Ok(Some(Text::of(&File::detached(&path.display().to_string(), bytes)))),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(format!("cannot read {}: {error}", path.display())),
    }
}

impl CommitSettings {
    /// Reads the files as they are now.
    pub(super) fn amend(&self) -> Result<Amend, String> {
        let template = read(&self.message)?.map(|text| Template::parse(&text)).transpose();
        let template = template.map_err(|error| Diagnostic::from(error).to_string())?;
        let key = self.signing_key.as_ref().map(|path| {
            let missing =
                "the signing key is no file; give the path of a private SSH or OpenPGP key";
            let text = read(path)?.ok_or(missing)?;
            Ok::<_, String>(PrivateKey { text: text.as_str().into(), passphrase: None })
        });
        let (signing_key, sign_off) = (key.transpose()?, self.sign_off);
        let author = Identity { name: self.user.clone(), email: self.email.clone() };
        Ok(Arc::new(move |plan, own| {
            let rendered = template.as_ref().map(|one| one.render(&data(plan), Options::default()));
            let mut message = match rendered.transpose()? {
                Some(text) if !text.trim().is_empty() => format!("{}\n", text.trim()),
                _ => own.message,
            };
            if sign_off {
                message += &format!("\nSigned-off-by: {} <{}>\n", author.name, author.email);
            }
            let (author, signing_key) = (Some(author.clone()), signing_key.clone());
            Ok(CommitSpec { kind: own.kind, message, author, signing_key })
        }))
    }
}

/// What Image Updater gives its template. Here one commit may serve several Applications.
fn data(plan: &Plan) -> Value {
    let moved = updates(plan);
    let names: BTreeSet<&str> = moved.iter().map(|one| one.application.as_str()).collect();
    let steps: BTreeSet<_> =
        moved.iter().map(|Moved { image, old, version, .. }| (image, old, version)).collect();
    let changes = steps.into_iter().map(|(image, old, new)| {
        let name = ImageName::parse(image);
        let path = name.as_ref().map_or(image.as_str(), ImageName::path);
        let texts = [("Image", path), ("OldTag", old), ("NewTag", new)];
        let texts = texts.into_iter().map(|(key, text)| (key, Value::from(text)));
        Value::record("", texts.chain([("Labels", Value::map::<&str, Value>([]))]))
    });
    let names = Vec::from_iter(names).join(", ");
    Value::record("", [("AppName", names.as_str().into()), ("AppChanges", Value::list(changes))])
}
