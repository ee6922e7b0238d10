//! A plan for a reviewer: the body of a pull request.
//!
//! All text from a repository or registry stands in code spans, where a forge reads no markup, mention
//! or reference.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use repin_net::Labels;
use repin_net::http::Url;
use repin_plan::{Change, Plan, Proof, Update, counted, listed};
use repin_policy::{ImageName, Level, compare_versions, jump};

use crate::Scanner;

/// Each part's bytes. With the marker and the last part they stay below what a forge takes.
const TABLE_BYTES: usize = 22_000;
const WARNING_BYTES: usize = 6_000;
const DETAIL_BYTES: usize = 15_000;

const MAX_SPAN_CHARACTERS: usize = 300;

/// Reading an image's labels counts as a pull at Docker Hub.
const MAX_LINKED_IMAGES: usize = 25;

/// The labels of a plan's new images, by image and tag.
pub struct Links(BTreeMap<(String, String), Labels>);

impl Links {
    /// An image whose labels cannot be read just has no links.
    pub fn fetch(scanner: &dyn Scanner, plan: &Plan) -> Self {
        let images = plan.by_image();
        let known = images.iter().filter_map(|changes| {
            let Update { image, to, policy, .. } = &*changes.first()?.update;
            let subject = match policy {
                Some(named) => named.policy.subject.clone(),
                None => ImageName::parse(image).ok()?.into(),
            };
            Some(((image.clone(), to.tag.to_string()), (subject, &*to.tag)))
        });
        let (keys, asked): (Vec<_>, Vec<_>) = known.take(MAX_LINKED_IMAGES).unzip();
        let answers = keys.into_iter().zip(scanner.labels(&asked));
        Self(answers.filter_map(|(key, labels)| Some((key, labels?))).collect())
    }

    fn line(&self, update: &Update) -> Option<String> {
        let labels = self.0.get(&(update.image.clone(), update.to.tag.to_string()))?;
        let named = [
            ("source", &labels.source),
            ("home page", &labels.url),
            ("documentation", &labels.documentation),
        ];
        let mut parts: Vec<_> =
            named.iter().filter_map(|(name, url)| link(name, url.as_ref()?)).collect();
        parts.extend(labels.revision.iter().map(|revision| format!("revision {}", code(revision))));
        (!parts.is_empty()).then(|| format!("The image's own labels: {}", parts.join(", ")))
    }
}

pub fn markdown(plan: &Plan, links: &Links) -> String {
    let images = plan.by_image();
    let images: Vec<(&Update, &[&Change])> = images
        .iter()
        .filter_map(|changes| Some((&*changes.first()?.update, changes.as_slice())))
        .collect();
    let mut page = String::from("Nothing would change.\n");
    if !images.is_empty() {
        let rows = images.iter().map(|(update, changes)| row(update, changes)).collect();
        page = format!(
            "| Image | From | To | Step | Reaches |\n|---|---|---|---|---|\n{}",
            fitted(rows, TABLE_BYTES)
        );
    }

    let warnings = images.iter().flat_map(|(update, changes)| warnings(update, changes));
    let warnings: Vec<_> =
        warnings.chain(plan.findings.iter().map(code)).map(|line| format!("- {line}\n")).collect();
    if !warnings.is_empty() {
        page += &format!("\n### Worth a look\n\n{}", fitted(warnings, WARNING_BYTES));
    }

    if !images.is_empty() {
        let details =
            images.iter().map(|(update, changes)| details(update, changes, links)).collect();
        let open = if images.len() <= 3 { " open" } else { "" };
        let summary = "<summary>Why these tags, and what they reach</summary>";
        page +=
            &format!("\n<details{open}>{summary}\n{}\n</details>\n", fitted(details, DETAIL_BYTES));
    }
    page
}

fn row(update: &Update, changes: &[&Change]) -> String {
    let Update { image, from, to, .. } = update;
    let digest =
        to.digest.iter().map(|digest| format!("@{}:{:.12}", digest.algorithm(), digest.hex()));
    let step = match from.as_deref() {
        Some(from) if from == &*to.tag => "digest".into(),
        Some(from) if is_downgrade(from, &to.tag) => "downgrade".into(),
        Some(from) => jump(from, &to.tag).map_or_default(|level| level.to_string()),
        None => String::new(),
    };
    let effects = changes.iter().flat_map(|change| &change.effects);
    let reached: BTreeSet<&String> = effects.map(|effect| &effect.deployment).collect();
    let reaches = match reached.len() {
        0 if changes.iter().all(|change| change.proof == Proof::NoEffect) => "nothing".into(),
        0 => "not known".into(),
        1 | 2 => listed(reached.into_iter().map(cell)),
        count => counted(count, "deployment"),
    };
    let to = cell(format!("{}{}", to.tag, digest.collect::<String>()));
    format!(
        "| {} | {} | {to} | {step} | {reaches} |\n",
        cell(image),
        from.as_ref().map_or_default(cell)
    )
}

fn is_downgrade(from: &str, to: &str) -> bool {
    compare_versions(to, from).is_some_and(|order| order.is_lt())
}

fn warnings(update: &Update, changes: &[&Change]) -> Vec<String> {
    let (image, tag) = (code(&update.image), &*update.to.tag);
    let step = update.from.as_deref().and_then(|from| match jump(from, tag) {
        _ if from == tag && update.to.digest.is_some() => {
            Some("keeps its tag, and is pinned to another image")
        }
        _ if is_downgrade(from, tag) => Some("goes back to an older version"),
        Some(Level::Major) => Some("takes a major step"),
        _ => None,
    });
    let doubts = changes.iter().filter_map(|change| {
        let doubt = match (change.proof, &change.reason) {
            (Proof::Verified, None) => return None,
            (Proof::Verified, Some(_)) => "is proven only in part",
            (Proof::NoEffect, _) => "has no effect on what is deployed",
            (Proof::Unverified, _) => "could not be proven",
        };
        let reason = change.reason.iter().map(|reason| format!(": {}", code(reason)));
        Some(format!(
            "The change of {image} at {} {doubt}{}",
            code(&change.span),
            reason.collect::<String>()
        ))
    });
    step.map(|step| format!("{image} {step}")).into_iter().chain(doubts).collect()
}

fn details(update: &Update, changes: &[&Change], links: &Links) -> String {
    let story = &update.story;
    let mut lines = vec![match &update.policy {
        Some(named) => format!(
            "Chosen by {} with {}, of {story}",
            code(&named.name),
            code(&named.policy.order)
        ),
        None => "Chosen by a person".into(),
    }];
    if !story.runners_up.is_empty() {
        lines.push(format!("Ranks above {}", listed(story.runners_up.iter().map(code))));
    }
    let kept_back = story.kept_back.iter().take(3);
    lines.extend(
        kept_back.map(|kept| format!("{} is kept back: {}", code(&kept.tag), code(&kept.why))),
    );
    lines.extend(links.line(update));
    for change in changes {
        let how = if change.is_override { "Overridden at" } else { "Written at" };
        let effects = change
            .effects
            .iter()
            .map(|effect| format!("{} in {}", code(&effect.object), code(&effect.deployment)));
        let reached: BTreeSet<String> = effects.collect();
        let reaches = if reached.is_empty() {
            String::new()
        } else {
            format!(", and reaches {}", listed(reached))
        };
        lines.push(format!("{how} {}{reaches}", code(&change.span)));
    }
    let lines = lines.into_iter().map(|line| format!("- {line}\n")).collect();
    format!(
        "\n**{}** to {}\n\n{}",
        code(&update.image),
        code(&update.to.tag),
        fitted(lines, DETAIL_BYTES / 3)
    )
}

/// As many of the pieces as fit, and a count of the rest.
fn fitted(pieces: Vec<String>, bytes: usize) -> String {
    let mut text = String::new();
    for (index, piece) in pieces.iter().enumerate() {
        if text.len() + piece.len() > bytes {
            return text
                + &format!("\nAnd {} more, which `repin plan` shows.\n", pieces.len() - index);
        }
        text += piece;
    }
    text
}

/// Text as a code span, on one line.
fn code(text: impl Display) -> String {
    let mut text: String = text.to_string().replace(char::is_control, " ");
    if let Some((end, _)) = text.char_indices().nth(MAX_SPAN_CHARACTERS) {
        text.replace_range(end.., "...");
    }
    match text.split(|c| c != '`').map(str::len).max().unwrap_or(0) {
        _ if text.is_empty() => text,
        0 => format!("`{text}`"),
        longest => format!("{fence} {text} {fence}", fence = "`".repeat(longest + 1)),
    }
}

/// A bar ends a table's cell even within a code span.
fn cell(text: impl Display) -> String {
    text.to_string().split('|').map(code).collect::<Vec<_>>().join("&#124;")
}

/// A link that shows its host. One to an issue would notify that issue's followers.
fn link(name: &str, url: &str) -> Option<String> {
    let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
    let is_thread = url
        .path_segments()?
        .any(|part| ["issues", "pull", "pulls", "merge_requests"].contains(&part));
    let is_plain =
        url.as_str().chars().all(|c| c.is_ascii_alphanumeric() || "-._~:/?=&%+".contains(c));
    let host = url
        .host_str()
        .filter(|_| is_plain && !is_thread && url.as_str().len() <= MAX_SPAN_CHARACTERS)?;
    Some(format!("[{name}]({url}) at {}", code(host)))
}

#[cfg(test)]
mod tests {
    use repin_net::forge::MAX_BODY_BYTES;

    use super::*;
    use crate::deliver::marker::Marker;

    #[test]
    fn outside_text_cannot_leave_its_code_span_or_cell() {
        assert_eq!(code("@all #1 <b>"), "`@all #1 <b>`");
        assert_eq!(code("a`` @all\n/merge`"), "``` a`` @all /merge` ```");
        assert_eq!(cell("a|b"), "`a`&#124;`b`");
        assert_eq!(code("é".repeat(999)).chars().count(), MAX_SPAN_CHARACTERS + 5);
    }

    #[test]
    fn only_plain_web_addresses_become_links() {
        assert_eq!(
            link("source", "https://a.test/b").unwrap(),
            "[source](https://a.test/b) at `a.test`"
        );
        for url in [
            "javascript:alert(1)",
            "https://a.test/x)@all",
            "https://me@a.test/",
            "https://a.test/o/r/issues/1",
            "",
        ] {
            assert_eq!(link("source", url), None, "{url}");
        }
    }

    #[test]
    fn the_largest_body_fits_every_forge() {
        let tags: Vec<_> = (0..5000).map(|number| (number.to_string(), String::new())).collect();
        let parts = [TABLE_BYTES, WARNING_BYTES, DETAIL_BYTES]
            .map(|bytes| fitted(vec!["x".repeat(99); 999], bytes));
        assert!(parts[0].ends_with("And 777 more, which `repin plan` shows.\n"));
        let headings_and_last_part = 2000;
        assert!(
            Marker::new("", &tags).to_string().len()
                + parts.concat().len()
                + headings_and_last_part
                < MAX_BODY_BYTES
        );
    }
}
