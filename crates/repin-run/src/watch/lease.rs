//! One worker's share of the store: it watches what the last pass asked about, and nothing else.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use repin_net::Labels;
use repin_policy::{Fact, Need, Subject};
use tokio::time::{Instant, timeout_at};

use super::round::Rename;
use super::scans::{Entry, Scans, Watch, unanswered};
use super::subject::{Known, OnScan};
use crate::Scanner;

/// A pass goes on without the answers that it lacks once its registries have been silent this long.
const PATIENCE: Duration = Duration::from_secs(5);
/// The same, for scans in flight that might add to the coming commit.
const SHORT_PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct Lease {
    scans: Scans,
    on_scan: OnScan,
    watches: Mutex<HashMap<Subject, Watch>>,
}

/// The scanner of one round.
pub(super) struct Asker<'a> {
    lease: &'a Lease,
    rename: Option<Rename>,
    asked: Mutex<HashSet<Subject>>,
}

impl Lease {
    pub fn new(scans: Scans, on_scan: OnScan) -> Self {
        Self { scans, on_scan, watches: Mutex::default() }
    }

    pub fn asker(&self, rename: Option<Rename>) -> Asker<'_> {
        Asker { lease: self, rename, asked: Mutex::default() }
    }

    /// Scans together all that has no timer of its own, so that what changed makes one commit.
    pub fn rescan(&self) {
        for watch in self.watches.lock().values() {
            if !watch.entry.known.borrow().has_timer() {
                watch.rescan();
            }
        }
    }

    /// Waits for the scans in flight, but not for a registry that is known to be in trouble.
    pub async fn settled(&self) {
        let is_done = |known: &Known| known.failures > 0 || !known.is_busy(Instant::now());
        let entries: Vec<_> =
            self.watches.lock().values().map(|watch| Arc::clone(&watch.entry)).collect();
        for entry in wait(&entries, SHORT_PATIENCE, is_done).await {
            entry.known.send_if_modified(|known| {
                known.is_slow = !is_done(known);
                false
            });
        }
    }
}

/// Waits until each entry is done or known to be slow, for as long as any of them makes progress.
/// Returns those that it gave up on.
async fn wait(
    entries: &[Arc<Entry>],
    patience: Duration,
    is_done: impl Fn(&Known) -> bool,
) -> &[Arc<Entry>] {
    let mut deadline = Instant::now() + patience;
    for (index, entry) in entries.iter().enumerate() {
        let is_over = |known: &Known| known.is_slow || is_done(known);
        while timeout_at(deadline, entry.until(is_over)).await.is_err() {
            let heard = entries.iter().filter_map(|entry| *entry.heard.lock()).max();
            match heard.map(|heard| heard + patience).filter(|later| *later > deadline) {
                Some(later) => deadline = later,
                None => return &entries[index..],
            }
        }
    }
    &[]
}

impl Asker<'_> {
    /// Ends the watches that this round had no use for.
    pub fn release_others(&self) {
        let asked = self.asked.lock();
        self.lease.watches.lock().retain(|subject, _| asked.contains(subject));
    }

    fn stored(&self, subject: &Subject) -> repin_policy::Answer<Subject> {
        self.rename.as_ref().map_or_else(|| Ok(subject.clone()), |rename| rename(subject))
    }
}

impl Scanner for Asker<'_> {
    fn answer(&self, needs: Vec<Need>) -> Vec<Fact> {
        let Lease { scans, on_scan, watches } = self.lease;
        let (mut watches, mut awaited) = (watches.lock(), Vec::new());
        let mut ask = |need: &Need| {
            let subject = self.stored(need.subject())?;
            let watch = watches
                .entry(subject.clone())
                .or_insert_with(|| scans.hold(&subject, None, Arc::clone(on_scan)));
            self.asked.lock().insert(subject.clone());
            let need = need.clone().about(subject);
            if watch.want(&need).is_none() {
                awaited.push(Arc::clone(&watch.entry));
            }
            Ok((Arc::clone(&watch.entry), need))
        };
        let asked: Vec<_> = needs.iter().map(&mut ask).collect();
        drop(watches);
        scans.runtime().block_on(wait(&awaited, PATIENCE, Known::is_whole));

        let read = |(entry, need): (Arc<Entry>, Need)| {
            let mut fact = None;
            entry.known.send_if_modified(|known| {
                fact = known.fact(&need).cloned();
                if fact.is_none() {
                    known.want(&need);
                    (known.is_slow, known.is_late) = (true, true);
                }
                fact.is_none()
            });
            fact.ok_or_else(unanswered)
        };
        let each = needs.into_iter().zip(asked).map(|(need, asked)| match asked.and_then(read) {
            Ok(fact) => fact.about(need.subject().clone()),
            Err(error) => need.failed(error),
        });
        each.collect()
    }

    fn labels(&self, images: &[(Subject, &str)]) -> Vec<Option<Labels>> {
        let scans = &self.lease.scans;
        let each = images.iter().map(|(subject, tag)| async {
            scans.registries().labels(&self.stored(subject).ok()?, tag).await.ok()
        });
        scans.runtime().block_on(join_all(each))
    }
}
