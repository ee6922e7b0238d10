//! Tags that come from a variable of Flux's `postBuild`.

use std::ops::Range;

use repin_fleet::Deployment;
use repin_source::{Span, Text, Writer};

use super::trail::Place;
use crate::address::document_of;

/// `${name}` or `${name:=default}`, where it gives an image its tag.
struct Variable<'a> {
    range: Range<usize>,
    name: &'a str,
    default: Option<&'a str>,
}

impl<'a> Variable<'a> {
    fn in_tag(text: &'a str) -> Option<Self> {
        let start = text.split('@').next()?.rfind("${")?;
        let (inside, after) = text[start + 2..].split_once('}')?;
        let rest = inside.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_');
        (!after.split('@').next()?.contains([':', '/'])).then(|| Self {
            range: start..text.len() - after.len(),
            name: &inside[..inside.len() - rest.len()],
            default: rest.trim_prefix(':').strip_prefix(['=', '-']),
        })
    }
}

/// What a value says when nothing defines its tag's variable; `None` where it then has no tag.
pub(super) fn by_default(value: &str) -> Option<String> {
    let mut value = value.to_owned();
    if let Some(Variable { range, default, .. }) = Variable::in_tag(&value) {
        let default = default?.to_owned();
        value.replace_range(range, &default);
    }
    Some(value)
}

/// Where the variable in the tag of `text` may be defined, the place that wins first.
pub(super) fn definitions(deployment: &Deployment, text: &Text) -> Vec<Place> {
    let step = text.step().filter(|step| step.writer == Writer::Substitution);
    let written = step.and_then(|step| step.replaced.as_ref()).unwrap_or(text);
    let Some(Variable { name, .. }) = Variable::in_tag(written) else { return Vec::new() };
    let own = deployment.declaration.as_ref().and_then(|declaration| {
        let span = declaration.get("spec")?.span().filter(Span::is_here)?;
        let (document, name) = (document_of(declaration), name.to_lowercase());
        let address = format!("{document}.spec.postbuild.substitute.{name}");
        Some(Place::Address(span.path().clone(), address))
    });
    let data = deployment.render.inputs.iter().rev();
    let given = data.filter_map(|data| data.text_at(&[name])?.exact_span().filter(Span::is_here));
    own.into_iter().chain(given.map(|span| Place::at(&span))).collect()
}
