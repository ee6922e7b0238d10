//! The page: one file that asks for nothing else. The template escapes all that it is given, and the
//! script only moves and hides what the template made.

use std::sync::LazyLock;

use askama::Template;
use askama::filters::Safe;
use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use repin_plan::counted;
use repin_run::watch::Card;

use crate::grid::{Grid, State};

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
    cards: Vec<(&'a Card, Option<Grid<'a>>)>,
}

pub fn html(cards: &[Card]) -> String {
    let cards =
        cards.iter().map(|card| (card, card.view.as_ref().map(|view| Grid::of(&view.overview))));
    Page { cards: cards.collect() }.to_string()
}

impl Page<'_> {
    /// The states that any value has, and how many have each.
    fn states(&self) -> Vec<(State, usize)> {
        let grids = || self.cards.iter().filter_map(|(_, grid)| grid.as_ref());
        let counts = State::ALL.map(|state| (state, grids().map(|grid| grid.count(state)).sum()));
        counts.into_iter().filter(|&(_, count)| count > 0).collect()
    }

    fn split<'a>(&self, path: &'a str) -> (&'a str, &'a str) {
        path.split_at(path.rfind('/').map_or(0, |slash| slash + 1))
    }

    /// The script rewrites it as the time since.
    fn time(&self, at: &Timestamp) -> Safe<String> {
        Safe(format!(r#"<time datetime="{at:.0}">{}</time>"#, at.strftime("%Y-%m-%d %H:%M UTC")))
    }

    /// A forge's answer could hold any scheme.
    fn is_web(&self, url: &str) -> bool {
        url.starts_with("https://") || url.starts_with("http://")
    }
}
