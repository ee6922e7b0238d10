//! Drives choosing to its end from a snapshot, and keeps what it asked.

use jiff::Timestamp;
use repin_policy::{Current, Fact, Facts, Need, Order, Outcome, Policy, Snapshot, Verdict, choose};
use repin_source::File;
use serde_json::{Value as Json, json};

pub const IMAGE: &str = "ghcr.io/acme/app";

pub fn now() -> Timestamp {
    "2026-06-10T00:00:00Z".parse().unwrap()
}

pub fn digest(digit: char) -> String {
    format!("sha256:{}", digit.to_string().repeat(64))
}

pub fn policy(order: Order) -> Policy {
    Policy::new(IMAGE, order).unwrap()
}

pub fn semver(range: &str) -> Policy {
    policy(Order::semver(range).unwrap())
}

/// A pin of the tag alone.
pub fn at(tag: &str) -> Option<Current<'_>> {
    Some(Current { tag: Some(tag), same_image: true, ..Current::default() })
}

pub fn plain(tags: &str) -> Json {
    tags.split_whitespace().map(|tag| (tag, json!({}))).collect()
}

pub struct Registry {
    pub snapshot: Snapshot,
    pub facts: Facts,
    pub rounds: Vec<Vec<Need>>,
}

impl Registry {
    pub fn of(images: Json) -> Self {
        let snapshot = Snapshot::parse(&File::detached("tags", images.to_string())).unwrap();
        Self { snapshot, facts: Facts::new(), rounds: Vec::new() }
    }

    pub fn with(tags: Json) -> Self {
        Self::of(json!({ IMAGE: tags }))
    }

    pub fn settle<T>(&mut self, step: impl Fn(&Facts) -> Result<T, Vec<Need>>) -> T {
        loop {
            let needs = match step(&self.facts) {
                Ok(result) => return result,
                Err(needs) => needs,
            };
            assert!(!needs.is_empty() && !needs.iter().any(|need| self.facts.has(need)));
            let answers: Vec<Fact> = needs.iter().map(|need| self.snapshot.answer(need)).collect();
            self.facts.extend(answers);
            self.rounds.push(needs);
        }
    }

    pub fn choose(&mut self, policy: &Policy, current: Option<Current<'_>>) -> Outcome {
        self.settle(|facts| choose(policy, current, facts, now()))
    }
}

/// The tag, with `@` and the digest's first digit, or else a word for the verdict.
pub fn brief(outcome: &Outcome) -> String {
    match &outcome.verdict {
        Verdict::Chosen(choice) => match &choice.digest {
            Some(digest) => format!("{}@{}", choice.tag, &digest.hex()[..1]),
            None => choice.tag.to_string(),
        },
        Verdict::WouldDowngrade { best } => format!("downgrade to {best}"),
        Verdict::ScanFailed(_) => "failed".into(),
        other => format!("{other:?}"),
    }
}

pub fn chosen(policy: &Policy, current: Option<Current<'_>>, tags: &str) -> String {
    brief(&Registry::with(plain(tags)).choose(policy, current))
}
