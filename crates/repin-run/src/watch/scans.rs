//! The one store of what registries say. Each subject has a task of its own, so it is never asked
//! twice at once, and a slow registry delays no other.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use repin_net::Registries;
use repin_policy::{Answer, Fact, ImageName, Need, ScanError, ScanErrorKind, Subject, TagList};
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::task::AbortHandle;
use tokio::time::{Instant, timeout_at};

use super::subject::{Known, OnScan, Watcher};

/// Cloning is cheap.
#[derive(Clone)]
pub struct Scans(Arc<Store>);

struct Store {
    registries: Arc<Registries>,
    runtime: Handle,
    subjects: Mutex<HashMap<Subject, (Arc<Entry>, AbortHandle)>>,
    watches: AtomicU64,
    scans: AtomicU64,
    failures: AtomicU64,
}

pub(super) struct Entry {
    pub subject: Subject,
    pub known: watch::Sender<Known>,
    /// When the registry last gave any answer.
    pub heard: Mutex<Option<Instant>>,
}

/// Keeps a subject in the store. With the last one, all that is known of it is dropped.
pub struct Watch {
    scans: Scans,
    pub(super) entry: Arc<Entry>,
    id: u64,
}

#[derive(Clone, Debug)]
pub struct Listing {
    pub tags: Answer<TagList>,
    /// When the registry was asked.
    pub at: Timestamp,
}

#[derive(Default)]
pub struct ScanCounts {
    pub subjects: usize,
    /// Subjects whose last scan failed in any part.
    pub failing: usize,
    pub tags: usize,
    pub scans: u64,
    pub failed_scans: u64,
}

impl Scans {
    pub(super) fn new(registries: Arc<Registries>, runtime: Handle) -> Self {
        let (subjects, watches, scans, failures) = Default::default();
        Self(Arc::new(Store { registries, runtime, subjects, watches, scans, failures }))
    }

    pub fn registries(&self) -> &Registries {
        &self.0.registries
    }

    pub(super) fn runtime(&self) -> &Handle {
        &self.0.runtime
    }

    /// Lists the subject's tags now, unless they are known, and then at the shortest interval of its
    /// watches. After each scan `on_scan` is told whether a fact changed; it must not block.
    pub fn watch(
        &self,
        subject: Subject,
        interval: Option<Duration>,
        on_scan: impl Fn(bool) + Send + Sync + 'static,
    ) -> Watch {
        let watch = self.hold(&subject, interval, Arc::new(on_scan));
        watch.want(&Need::Tags(subject));
        watch
    }

    /// A watch that asks for nothing yet.
    pub(super) fn hold(&self, of: &Subject, interval: Option<Duration>, on_scan: OnScan) -> Watch {
        let id = self.0.watches.fetch_add(1, Relaxed);
        let mut subjects = self.0.subjects.lock();
        let (entry, _) = subjects.entry(of.clone()).or_insert_with(|| {
            let (known, heard) = Default::default();
            let entry = Arc::new(Entry { subject: of.clone(), known, heard });
            let task = self.0.runtime.spawn(self.clone().keep(Arc::clone(&entry)));
            (entry, task.abort_handle())
        });
        entry.known.send_modify(|known| {
            known.watchers.push(Watcher { id, interval, on_scan });
            interval.inspect(|_| known.schedule());
        });
        Watch { scans: self.clone(), entry: Arc::clone(entry), id }
    }

    /// One fact for each need. Only what the store lacks is fetched. While a subject is watched,
    /// each scan checks these facts again; after a change, ask again for those that still matter.
    pub async fn answer(&self, needs: Vec<Need>) -> Vec<Fact> {
        let ask = |need: Need| {
            let watch = self.hold(need.subject(), None, Arc::new(|_| ()));
            watch.want(&need);
            (watch, need)
        };
        let asked: Vec<_> = needs.into_iter().map(ask).collect();
        let mut facts = Vec::with_capacity(asked.len());
        for (watch, need) in &asked {
            facts.push(loop {
                watch.entry.until(|known| !known.is_open(need)).await;
                // A scan may have dropped it since it came.
                if let Some(fact) = watch.want(need) {
                    break fact;
                }
            });
        }
        facts
    }

    /// Has the watched subjects of these images scanned soon, and counts them. A registry may know
    /// itself by another host than its users do, so one image's path is enough where no name fits.
    pub(super) fn hint(&self, images: &[ImageName]) -> usize {
        let subjects = self.0.subjects.lock();
        let watched = || subjects.values().map(|(entry, _)| (entry, &entry.subject.image));
        let mut unknown: HashSet<&ImageName> = images.iter().collect();
        let named = unknown.clone();
        watched().for_each(|(_, image)| _ = unknown.remove(image));
        let paths: HashSet<&str> = unknown.iter().map(|image| image.path()).collect();
        // Behind a mirror of every registry, the path is the whole name.
        let hinted = watched().filter(|(_, image)| {
            named.contains(image) || paths.contains(image.path()) || paths.contains(image.as_str())
        });
        let now = Instant::now();
        hinted.inspect(|(entry, _)| entry.known.send_modify(|known| known.hint(now))).count()
    }

    pub fn counts(&self) -> ScanCounts {
        let (scans, failed_scans) = (self.0.scans.load(Relaxed), self.0.failures.load(Relaxed));
        let mut counts = ScanCounts { scans, failed_scans, ..ScanCounts::default() };
        for (entry, _) in self.0.subjects.lock().values() {
            let known = entry.known.borrow();
            counts.subjects += 1;
            counts.failing += usize::from(known.facts().any(|fact| fact.error().is_some()));
            if let Some(Fact::Tags(_, Ok(tags))) = known.facts().next() {
                counts.tags += tags.len();
            }
        }
        counts
    }

    /// A subject's task.
    async fn keep(self, entry: Arc<Entry>) {
        let mut changes = entry.known.subscribe();
        loop {
            let mut batch = None;
            entry.known.send_if_modified(|known| {
                batch = known.begin(Instant::now());
                false
            });
            let Some(batch) = batch else {
                let next = changes.borrow_and_update().next(Instant::now());
                match next {
                    Some(next) => _ = timeout_at(next, changes.changed()).await,
                    None => _ = changes.changed().await,
                }
                continue;
            };
            let heard = || *entry.heard.lock() = Some(Instant::now());
            let facts = Box::pin(self.0.registries.answer(batch.needs.clone(), heard)).await;
            self.0.scans.fetch_add(1, Relaxed);
            if let Some(error) = facts.iter().find_map(Fact::error) {
                self.0.failures.fetch_add(1, Relaxed);
                tracing::debug!(image = %entry.subject.image, %error, "a scan failed");
            }
            let mut news = None;
            entry.known.send_modify(|known| news = known.end(batch, facts, Instant::now()));
            if let Some(has_changed) = news {
                let told = entry.known.borrow().listeners();
                told.iter().for_each(|on_scan| on_scan(has_changed));
            }
        }
    }
}

impl Entry {
    pub async fn until(&self, is_met: impl FnMut(&Known) -> bool) {
        _ = self.known.subscribe().wait_for(is_met).await;
    }
}

impl Watch {
    /// `None` until the first scan has ended.
    pub fn listing(&self) -> Option<Listing> {
        let known = self.entry.known.borrow();
        match known.fact(&Need::Tags(self.entry.subject.clone()))? {
            Fact::Tags(_, tags) => Some(Listing { tags: tags.clone(), at: known.listed_at }),
            _ => None,
        }
    }

    /// Has the subject scanned now, or straight after the scan in flight.
    pub fn rescan(&self) {
        self.entry.known.send_modify(|known| known.request(Instant::now()));
    }

    /// The outcome of a scan that begins after this call.
    pub async fn scan(&self) -> Listing {
        let mut begun = 0;
        self.entry.known.send_modify(|known| {
            known.request(Instant::now());
            begun = known.begun;
        });
        self.entry.until(|known| known.ended > begun).await;
        self.listing().unwrap_or_else(|| Listing { tags: Err(unanswered()), at: Timestamp::now() })
    }

    /// The fact if it is known. If not, it is fetched.
    pub(super) fn want(&self, need: &Need) -> Option<Fact> {
        let mut fact = None;
        self.entry.known.send_if_modified(|known| {
            known.want(need);
            fact = known.fact(need).cloned();
            fact.is_none()
        });
        fact
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut subjects = self.scans.0.subjects.lock();
        self.entry.known.send_modify(|known| known.leave(self.id));
        if self.entry.known.borrow().watchers.is_empty()
            && let Some((_, task)) = subjects.remove(&self.entry.subject)
        {
            task.abort();
        }
    }
}

pub(super) fn unanswered() -> ScanError {
    ScanError::new(ScanErrorKind::Temporary, "the registry has not answered yet")
        .with_help("its pins stay as they are until it does")
}
