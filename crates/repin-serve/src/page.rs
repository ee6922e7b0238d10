//! The page: one file that asks for nothing else. The template escapes all that it is given, and the
//! script only moves and hides what the template made.

use std::sync::LazyLock;

use askama::Template;
use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use repin_plan::{Overview, Row, counted};
use repin_run::watch::Card;

const STYLE: &str = include_str!("../templates/page.css");
const SCRIPT: &str = include_str!("../templates/page.js");

/// The content security policy, which admits that style and that script alone.
pub(crate) static POLICY: LazyLock<String> = LazyLock::new(|| {
    let hash = |text: &str| BASE64_STANDARD.encode(digest(&SHA256, text.as_bytes()));
    format!(
        "default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:; \
         style-src 'sha256-{}'; script-src 'sha256-{}'",
        hash(STYLE),
        hash(SCRIPT)
    )
});

#[derive(Template)]
#[template(path = "page.html", whitespace = "minimize")]
struct Page<'a> {
    cards: &'a [Card],
}

pub fn html(cards: &[Card]) -> String {
    Page { cards }.to_string()
}

impl Page<'_> {
    fn images<'a>(&self, overview: &'a Overview) -> Vec<&'a [Row]> {
        overview.rows.chunk_by(|a, b| a.name == b.name).collect()
    }

    /// The one word for a row, by which it can be filtered.
    fn state(&self, row: &Row) -> &'static str {
        match row {
            Row { pending: Some(_), .. } => "pending",
            Row { held: Some(_), .. } => "held",
            Row { newer: Some(newer), .. } if !newer.is_empty() => "behind",
            Row { newer: Some(_), .. } => "current",
            Row { newer: None, .. } => "unknown",
        }
    }

    fn count(&self, state: &str) -> usize {
        let views = self.cards.iter().filter_map(|card| card.view.as_ref());
        views.flat_map(|view| &view.overview.rows).filter(|row| self.state(row) == state).count()
    }

    fn summary(&self, overview: &Overview) -> String {
        let images = counted(self.images(overview).len(), "image");
        format!("{images} in {}", counted(overview.deployments, "deployment"))
    }

    fn time(&self, at: &Timestamp) -> String {
        at.strftime("%Y-%m-%d %H:%M UTC").to_string()
    }

    /// A forge's answer could hold any scheme.
    fn is_web(&self, url: &str) -> bool {
        url.starts_with("https://") || url.starts_with("http://")
    }
}
