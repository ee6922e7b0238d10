//! The latest result of each worker, for the page and the metrics. It holds no file of any repository.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use jiff::Timestamp;
use parking_lot::Mutex;
use repin_git::{GitError, Oid, Repository};
use repin_plan::Overview;

use crate::deliver::Delivery;

const RECENT_COMMITS: usize = 15;

/// Cloning is cheap.
#[derive(Clone, Default)]
pub struct Board(Arc<Cards>);

#[derive(Default)]
struct Cards {
    /// By name, with the number of the worker whose card it is.
    cards: Mutex<BTreeMap<String, (u64, Card)>>,
    workers: AtomicU64,
    is_ready: AtomicBool,
}

#[derive(Clone, Default)]
pub struct Card {
    pub name: String,
    /// From the last pass that came to an end.
    pub view: Option<Arc<View>>,
    /// Why the last round failed.
    pub error: Option<String>,
    /// When the last round that did not fail ended.
    pub checked: Option<Timestamp>,
    pub counts: Counts,
}

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub passed: u64,
    pub skipped: u64,
    pub failed: u64,
    /// Commits pushed, to any branch.
    pub commits: u64,
    pub seconds: f64,
}

/// A repository at one commit.
#[derive(Default)]
pub struct View {
    pub branch: Option<String>,
    pub overview: Overview,
    /// Newest first.
    pub commits: Vec<Recent>,
    /// The push branches and pull requests.
    pub deliveries: Vec<Delivery>,
}

pub struct Recent {
    pub id: String,
    pub subject: String,
    pub author: String,
    pub time: Timestamp,
}

impl Recent {
    pub fn read(repository: &Repository, tip: &Oid) -> Result<Vec<Self>, GitError> {
        let each = repository.latest(tip, RECENT_COMMITS)?.into_iter().map(|commit| Self {
            id: format!("{:.7}", commit.id.as_str()),
            subject: commit.subject().chars().take(300).collect(),
            time: Timestamp::from_second(commit.time).unwrap_or_default(),
            author: commit.author.name,
        });
        Ok(each.collect())
    }
}

/// A worker's place on the board, which is cleared with it.
pub struct Place {
    board: Board,
    name: String,
    worker: u64,
}

impl Board {
    /// In order of name.
    pub fn cards(&self) -> Vec<Card> {
        self.0.cards.lock().values().map(|(_, card)| card.clone()).collect()
    }

    pub fn is_ready(&self) -> bool {
        self.0.is_ready.load(Relaxed)
    }

    pub fn set_ready(&self, is_ready: bool) {
        self.0.is_ready.store(is_ready, Relaxed);
    }

    /// It takes over from an earlier worker of that name, which may still be ending.
    pub fn place(&self, name: &str) -> Place {
        let worker = self.0.workers.fetch_add(1, Relaxed);
        let card = Card { name: name.into(), ..Card::default() };
        self.0.cards.lock().insert(name.into(), (worker, card));
        Place { board: self.clone(), name: name.into(), worker }
    }
}

impl Place {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn update(&self, change: impl FnOnce(&mut Card)) {
        let mut cards = self.board.0.cards.lock();
        if let Some((_, card)) = cards.get_mut(&self.name).filter(|(of, _)| *of == self.worker) {
            change(card);
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut cards = self.board.0.cards.lock();
        if cards.get(&self.name).is_some_and(|(of, _)| *of == self.worker) {
            cards.remove(&self.name);
        }
    }
}
