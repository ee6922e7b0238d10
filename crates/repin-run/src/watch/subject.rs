//! What is known of one subject, and when it is asked again. Nothing here does I/O.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use repin_policy::{Fact, Need, ScanErrorKind};
use tokio::time::Instant;

use super::pause;

/// After a hint that brought nothing new, the next one waits this long.
const HINT_GAP: Duration = Duration::from_secs(1);

pub(super) type OnScan = Arc<dyn Fn(bool) + Send + Sync>;

pub(super) struct Watcher {
    pub id: u64,
    pub interval: Option<Duration>,
    pub on_scan: OnScan,
}

struct Slot {
    /// `None` until the first answer.
    fact: Option<Fact>,
    /// Whether anyone has asked since the facts last changed. If not, the next scan drops it, unless
    /// it is the list of tags.
    is_wanted: bool,
}

#[derive(Default)]
pub(super) struct Known {
    pub watchers: Vec<Watcher>,
    slots: BTreeMap<Need, Slot>,
    has_open: bool,
    /// When a scan was asked for, if it has not begun.
    requested: Option<Instant>,
    is_asking: bool,
    /// Someone gave up waiting for the answers under way, so nobody else waits for them.
    pub is_slow: bool,
    /// A plan was made without them, so they count as a change.
    pub is_late: bool,
    /// When the tags at hand were asked for.
    pub listed_at: Timestamp,
    /// How many scans have begun, and how many have ended.
    pub begun: u64,
    pub ended: u64,
    /// When the last scan ended, and when the timer calls for the next.
    scanned: Option<Instant>,
    due: Option<Instant>,
    was_idle_scan: bool,
    pub failures: u32,
}

/// Questions that are put to the registry together.
pub(super) struct Batch {
    pub needs: Vec<Need>,
    /// Whether they are all of them, and not only new ones.
    is_scan: bool,
    at: Timestamp,
}

impl Known {
    pub fn fact(&self, need: &Need) -> Option<&Fact> {
        self.slots.get(need)?.fact.as_ref()
    }

    /// The list of tags comes first.
    pub fn facts(&self) -> impl Iterator<Item = &Fact> {
        self.slots.values().filter_map(|slot| slot.fact.as_ref())
    }

    /// Whether the need waits for its first answer.
    pub fn is_open(&self, need: &Need) -> bool {
        self.slots.get(need).is_some_and(|slot| slot.fact.is_none())
    }

    pub fn is_whole(&self) -> bool {
        self.slots.values().all(|slot| slot.fact.is_some())
    }

    pub fn listeners(&self) -> Vec<OnScan> {
        self.watchers.iter().map(|watcher| Arc::clone(&watcher.on_scan)).collect()
    }

    pub fn leave(&mut self, id: u64) {
        let interval = self.interval();
        self.watchers.retain(|watcher| watcher.id != id);
        if self.interval() != interval {
            self.schedule();
        }
    }

    pub fn want(&mut self, need: &Need) {
        let slot = self.slots.entry(need.clone()).or_insert(Slot { fact: None, is_wanted: true });
        slot.is_wanted = true;
        self.has_open |= slot.fact.is_none();
    }

    pub fn has_timer(&self) -> bool {
        self.interval().is_some()
    }

    fn interval(&self) -> Option<Duration> {
        self.watchers.iter().filter_map(|watcher| watcher.interval).min()
    }

    /// Sets the timer anew, after a scan or a change of watchers. Failures that may pass are tried
    /// again with or without one.
    pub fn schedule(&mut self) {
        let retry = (self.failures > 0).then_some(Duration::MAX);
        let wait = self.interval().or(retry).map(|interval| pause(interval, self.failures));
        self.due = self.scanned.zip(wait).map(|(scanned, wait)| scanned + wait);
    }

    pub fn request(&mut self, at: Instant) {
        self.requested = Some(self.requested.map_or(at, |earlier| earlier.min(at)));
    }

    /// A flood of hints that bring nothing costs one scan a second.
    pub fn hint(&mut self, now: Instant) {
        let rest = self.scanned.filter(|_| self.was_idle_scan).map(|at| at + HINT_GAP);
        self.request(rest.map_or(now, |rest| rest.max(now)));
    }

    pub fn is_busy(&self, now: Instant) -> bool {
        self.is_asking || self.next(now).is_some_and(|at| at <= now)
    }

    /// When there is next something to ask.
    pub fn next(&self, now: Instant) -> Option<Instant> {
        [self.has_open.then_some(now), self.requested, self.due].into_iter().flatten().min()
    }

    /// What to ask now, which may be nothing.
    pub fn begin(&mut self, now: Instant) -> Option<Batch> {
        let is_due = [self.requested, self.due].into_iter().flatten().any(|at| at <= now);
        if !is_due && !self.has_open {
            return None;
        }
        let is_scan = is_due || self.scanned.is_none();
        if is_scan {
            self.slots.retain(|need, slot| {
                slot.is_wanted || slot.fact.is_none() || matches!(need, Need::Tags(_))
            });
            (self.requested, self.due, self.begun) = (None, None, self.begun + 1);
        }
        (self.has_open, self.is_asking) = (false, true);
        let asked = self.slots.iter().filter(|(_, slot)| is_scan || slot.fact.is_none());
        let needs = asked.map(|(need, _)| need.clone()).collect();
        Some(Batch { needs, is_scan, at: Timestamp::now() })
    }

    /// Takes the answers, in the batch's order. Says whether anything changed, if there is news for
    /// the watchers at all.
    pub fn end(&mut self, batch: Batch, facts: Vec<Fact>, now: Instant) -> Option<bool> {
        let (mut has_changed, mut has_listed) = (std::mem::take(&mut self.is_late), false);
        let mut may_pass = false;
        for (need, fact) in batch.needs.iter().zip(facts) {
            let Some(slot) = self.slots.get_mut(need) else { continue };
            may_pass |= fact.error().is_some_and(|error| error.kind == ScanErrorKind::Temporary);
            if matches!(need, Need::Tags(_)) {
                (self.listed_at, has_listed) = (batch.at, true);
            }
            // An equal list is not replaced, since plans share the one at hand.
            if slot.fact.as_ref() != Some(&fact) {
                has_changed |= slot.fact.replace(fact).is_some();
            }
        }
        if has_changed {
            self.slots.values_mut().for_each(|slot| slot.is_wanted = false);
        }
        (self.is_asking, self.is_slow) = (false, false);
        self.has_open = self.slots.values().any(|slot| slot.fact.is_none());
        if batch.is_scan {
            self.was_idle_scan = !has_changed && self.scanned.is_some();
            self.failures = if may_pass { self.failures.saturating_add(1) } else { 0 };
            (self.scanned, self.ended) = (Some(now), self.begun);
            self.schedule();
        } else if may_pass && self.failures == 0 {
            self.failures = 1;
            self.schedule();
        }
        (batch.is_scan || has_changed || has_listed).then_some(has_changed)
    }
}
