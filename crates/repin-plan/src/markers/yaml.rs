//! Markers in YAML, and in whatever its strings hold.

use std::ops::Range;
use std::sync::Arc;

use repin_source::{Diagnostic, Span, Text};
use repin_yaml::{Outline, Role, Site, Style};
use rustc_hash::FxHashMap;

use super::grammar::{may_hold_marker, meant_as_marker};
use super::{Found, Subject, Written, lines, value_of};

/// Strings within strings are searched this deep.
const MAX_NESTING: usize = 4;

pub(super) fn search(text: &Text, found: &mut Found) {
    match Outline::of(text) {
        Ok(outline) => search_outline(text, &outline, &objects(&outline), 0, found),
        Err(error) => found.unreadable(text, error),
    }
}

/// `objects` has an entry for each document, or one for all.
fn search_outline(
    text: &Text,
    outline: &Outline,
    objects: &[Arc<Written>],
    depth: usize,
    found: &mut Found,
) {
    let object = |site: Option<&Site>| {
        site.and_then(|site| objects.get(site.document))
            .or(objects.last())
            .cloned()
            .unwrap_or_default()
    };
    let digests = outline.sites.iter().filter(|site| site.text.starts_with("sha256:"));
    let digests = digests.map(|site| ((site.document, site.field.as_str()), &site.text)).collect();
    for range in &outline.comments {
        let before = text[..range.start].rsplit('\n').next().unwrap_or_default();
        let is_alone = before.split_whitespace().all(|word| word == "-");
        let Some(comment) = meant_as_marker(&text[range.clone()], is_alone) else { continue };
        let after = outline.sites.partition_point(|site| site.token.start <= range.start);
        let site = if is_alone {
            below(text, range, outline, after)
        } else {
            beside(text, range, &outline.sites[..after])
        };
        let object = object(site.as_ref().ok().copied());
        let subject = site.map(|site| Subject {
            whole: &site.text,
            value: site.text.sub(value_of(&site.text)),
            key: site.field.rsplit('.').next().unwrap_or_default(),
            digest: digest_beside(site, &digests),
        });
        found.bind(&text.sub(comment), subject, &object);
    }

    for site in
        outline.sites.iter().filter(|site| depth < MAX_NESTING && may_hold_marker(&site.text))
    {
        let object = object(Some(site));
        match Outline::of(&site.text) {
            // What parses as one long scalar is a script or an env file.
            Ok(inner)
                if inner
                    .sites
                    .iter()
                    .all(|site| !site.field.is_empty() || site.text.is_empty()) =>
            {
                search_outline(&site.text, &inner, &[object], depth + 1, found);
            }
            inner => lines::search(&site.text, lines::Within::Scalar(inner.err()), &object, found),
        }
    }
}

/// The digest in one map with a tag: `digest` for `tag` and `newTag`, `imageDigest` for `imageTag`.
fn digest_beside(tag: &Site, digests: &FxHashMap<(usize, &str), &Text>) -> Option<Span> {
    let keys = [("newTag", "digest"), ("tag", "digest"), ("Tag", "Digest")];
    keys.iter().filter(|_| !digests.is_empty()).find_map(|(own, other)| {
        let field = format!("{}{other}", tag.field.strip_suffix(own)?);
        digests.get(&(tag.document, field.as_str()))?.span()
    })
}

/// The value that a comment follows on its line. `before` ends with the last scalar before the comment.
fn beside<'a>(
    text: &str,
    comment: &Range<usize>,
    before: &'a [Site],
) -> Result<&'a Site, Diagnostic> {
    let site = before.last().filter(|site| site.role != Role::Key && !site.token.is_empty());
    match site.map(|site| (site, text.get(site.token.end..comment.start))) {
        Some((site, None)) if matches!(site.style, Style::Literal | Style::Folded) => Ok(site),
        Some((site, Some(gap))) if gap.trim_matches([' ', '\t', ',']).is_empty() => Ok(site),
        Some((_, Some(gap))) if gap.contains([']', '}']) && !gap.contains('\n') => {
            Err(Diagnostic::new("this marker follows a closing bracket, so no value is marked")
                .with_help("put the value on a line of its own, with the marker right after it"))
        }
        _ => Err(Diagnostic::new("this marker has no value before it").with_help(
            "put it right after the value, or after the anchor that an alias stands for",
        )),
    }
}

/// The list item or lone value on the next line that is no comment.
fn below<'a>(
    text: &str,
    comment: &Range<usize>,
    outline: &'a Outline,
    next: usize,
) -> Result<&'a Site, Diagnostic> {
    let alone = |message| {
        Diagnostic::new(message).with_help("move it to the end of the line whose value it is for")
    };
    let site = outline.sites.get(next).filter(|site| !site.token.is_empty());
    let site = site.ok_or_else(|| alone("this marker has no value after it"))?;
    let mut between =
        text.get(comment.end..site.token.start).unwrap_or_default().split('\n').skip(1).peekable();
    while let Some(line) = between.next() {
        // The marker of an item that is commented out must not pass to the next one.
        let comment = line.trim_start().strip_prefix('#');
        let is_prose = comment.is_some_and(|text| !text.trim_start().starts_with("- "));
        if between.peek().is_some() && !is_prose {
            return Err(alone("this marker has no value after it"));
        }
    }
    if site.role == Role::Key {
        return Err(alone(
            "this marker stands alone above a key, and may have slipped from the line before",
        ));
    }
    if may_hold_marker(text[site.token.end..].lines().next().unwrap_or_default()) {
        return Err(alone("the value below has a marker of its own"));
    }
    Ok(site)
}

fn objects(outline: &Outline) -> Vec<Arc<Written>> {
    let mut objects =
        vec![Written::default(); outline.sites.last().map_or(0, |site| site.document + 1)];
    for site in outline.sites.iter().filter(|site| site.role == Role::Value) {
        let object = &mut objects[site.document];
        let field = match site.field.as_str() {
            "apiVersion" => &mut object.api_version,
            "kind" => &mut object.kind,
            "metadata.name" => &mut object.name,
            "metadata.namespace" => &mut object.namespace,
            _ => continue,
        };
        *field = site.text.to_string();
    }
    objects.into_iter().map(Arc::new).collect()
}
