//! An ImageRepository: a scan on its interval, and what it found in its status.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use repin_policy::{Access, Exclusion, ImageName, Need, Subject, TagList};
use repin_run::watch::{Listing, Watch};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::status::{Fault, Report, is_requested};
use super::{Flux, duration, is_suspended, login, with_help};
use crate::{Key, NamedLogin, Next, Object, Reconciler};

const LATEST_TAGS: usize = 10;
/// Lists arrive faster than statuses are written, and a report that waits is larger than its list.
const REPORTS_AT_ONCE: usize = 64;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    image: String,
    interval: String,
    timeout: Option<String>,
    #[serde(default)]
    exclusion_list: Vec<String>,
    #[serde(default)]
    insecure: bool,
    #[serde(flatten)]
    login: login::Spec,
}

/// How an image is asked about. The login lasts as long as this does.
#[derive(Clone)]
pub struct Reached {
    pub subject: Subject,
    _login: Arc<NamedLogin>,
}

impl Reached {
    pub fn new(image: ImageName, insecure: bool, login: Arc<NamedLogin>) -> Self {
        let access = Access { insecure, login: Some(login.name()) };
        Self { subject: Subject { image, access }, _login: login }
    }
}

/// What is known of an ImageRepository since its last scan.
pub struct Scanned {
    /// Of the spec that was scanned.
    pub generation: i64,
    /// The last list that the registry gave for this spec.
    pub listed: Option<(Reached, TagList)>,
    /// Whether that list is of the last scan.
    pub is_current: bool,
    /// How often its Secrets have changed.
    pub rotations: u32,
}

pub fn image_of(repository: &Object) -> Option<ImageName> {
    ImageName::parse(&spec_of(repository).ok()?.image).ok()
}

impl Flux {
    /// The last scan, if it was of the object as it is now. A suspended one keeps that of its image.
    pub(super) fn scanned(&self, repository: &Object) -> Option<Arc<Scanned>> {
        let scanned = self.scanned.read().get(&repository.key).cloned();
        scanned.filter(|scanned| {
            let image = scanned.listed.as_ref().map(|(reached, _)| &reached.subject.image);
            scanned.generation == repository.generation
                || (is_suspended(repository) && image == image_of(repository).as_ref())
        })
    }

    /// Reads the object's Secrets. It also returns words to add to its Ready message.
    pub(super) async fn reach(&self, repository: &Object) -> Result<(Reached, String), Fault> {
        let spec = spec_of(repository)?;
        let image = ImageName::parse(&spec.image)
            .map_err(|error| Fault::stall("ImageURLInvalid", error))?;
        let (login, notes) =
            login::of_repository(&self.core, &repository.key.namespace, &spec.login).await?;
        Ok((Reached::new(image, spec.insecure, login), notes))
    }

    /// Keeps the outcome of a scan, and wakes those to whom it is news.
    fn keep(&self, repository: &Object, listed: Option<(Reached, TagList)>) {
        let (old, is_current) = (self.scanned(repository), listed.is_some());
        let listed = listed.or_else(|| old.as_ref()?.listed.clone());
        let before = old.as_ref().and_then(|old| old.listed.as_ref());
        let has_new_tags = before.map(|(_, tags)| tags) != listed.as_ref().map(|(_, tags)| tags);
        let logins = before.zip(listed.as_ref());
        let is_rotated = logins.is_some_and(|((old, _), (new, _))| old.subject != new.subject);
        let rotations = old.as_ref().map_or(0, |old| old.rotations).wrapping_add(is_rotated.into());
        let new = Scanned { generation: repository.generation, listed, is_current, rotations };
        self.scanned.write().insert(repository.key.clone(), Arc::new(new));
        if old.is_none() || has_new_tags {
            self.wake_policies_of(&repository.key);
        }
        if is_rotated {
            self.wake_automations_near(&repository.key);
        }
    }
}

fn unread(message: impl std::fmt::Display) -> Fault {
    Fault::retry("ReadOperationFailed", message)
}

fn spec_of(repository: &Object) -> Result<Spec, Fault> {
    repository.spec().map_err(|error| Fault::stall("ImageURLInvalid", error))
}

pub struct Repositories {
    flux: Arc<Flux>,
    reports: Semaphore,
}

/// A list that has arrived, with words to add to the Ready message.
struct Scan {
    reached: Reached,
    tags: TagList,
    at: Timestamp,
    notes: String,
}

/// An object's place in the store of scans.
pub struct Watched {
    watch: Watch,
    reached: Reached,
    generation: i64,
    /// The reconcile request that the last scan answered.
    request: Option<String>,
}

impl Repositories {
    pub fn new(flux: &Arc<Flux>) -> Self {
        Self { flux: Arc::clone(flux), reports: Semaphore::new(REPORTS_AT_ONCE) }
    }

    /// The latest list. It is a new one where the user has asked for that.
    async fn list(
        &self,
        object: &Object,
        reached: &Reached,
        interval: Duration,
        memory: &mut Option<Watched>,
    ) -> Option<Listing> {
        let (flux, subject, request) = (&self.flux, &reached.subject, object.request.clone());
        let (scans, old) = (&flux.core.looping.scans, memory.take());
        let is_asked = match &old {
            Some(old) => old.request != request || old.generation != object.generation,
            None => is_requested(object),
        };
        let watch = match old {
            Some(old) if old.reached.subject == *subject && old.generation == object.generation => {
                old.watch
            }
            _ => {
                let (tasks, key) = (Arc::clone(&flux.repositories.tasks), object.key.clone());
                let is_first = AtomicBool::new(true);
                // This turn itself waits for the first scan.
                let on_scan = move |has_changed| {
                    if !is_first.swap(false, Ordering::Relaxed) || has_changed {
                        tasks.wake(&key);
                    }
                };
                scans.watch(subject.clone(), Some(interval), on_scan)
            }
        };
        let (reached, generation) = (reached.clone(), object.generation);
        let Watched { watch, .. } = memory.insert(Watched { watch, reached, generation, request });
        if is_asked {
            return Some(watch.scan().await);
        }
        scans.answer(vec![Need::Tags(subject.clone())]).await;
        watch.listing()
    }

    async fn scan(&self, object: &Object, memory: &mut Option<Watched>) -> Result<Scan, Fault> {
        let spec = spec_of(object)?;
        let interval = duration(&spec.interval).map_err(unread)?;
        let limit = spec.timeout.as_deref().map_or(Ok(interval), duration).map_err(unread)?;
        let (reached, notes) = Box::pin(self.flux.reach(object)).await?;
        let listing =
            tokio::time::timeout(limit, self.list(object, &reached, interval, memory)).await;
        let slow = || unread(format!("the registry gave no list within the time-out, {limit:?}"));
        let Listing { tags, at } = listing.ok().flatten().ok_or_else(slow)?;
        let tags = tags
            .map_err(|error| unread(with_help(&error.message, error.help.as_deref()) + &notes))?;
        Ok(Scan { reached, tags, at, notes })
    }

    fn accept(&self, object: &Object, scan: Scan) -> Result<Report, Fault> {
        let Scan { reached, tags, at, notes } = scan;
        let (message, mut fields) = found(&spec_of(object)?, &reached.subject.image, &tags)?;
        fields["lastScanResult"]["scanTime"] = format!("{at:.0}").into();
        self.flux.keep(object, Some((reached, tags)));
        Ok(Report::ready(message + &notes, fields))
    }
}

impl Reconciler for Repositories {
    type Memory = Option<Watched>;

    async fn reconcile(&self, object: &Arc<Object>, memory: &mut Option<Watched>) -> Next {
        let flux = &self.flux;
        if flux.sets_aside(object) {
            *memory = None;
            return Next::OnChange;
        }
        let scan = self.scan(object, memory).await;
        let _turn = self.reports.acquire().await;
        // The store keeps the time, and wakes this task after each scan.
        let (report, next) = match scan.and_then(|scan| self.accept(object, scan)) {
            Ok(report) => (report, Next::OnChange),
            Err(fault) => {
                flux.keep(object, None);
                let interval = spec_of(object).ok().and_then(|spec| duration(&spec.interval).ok());
                let next = fault.next(interval.unwrap_or(Duration::MAX));
                (fault.into(), next)
            }
        };
        Box::pin(report.publish(&flux.core, &flux.repositories.store.kind, object, next)).await
    }

    fn forget(&self, key: &Key) {
        self.flux.scanned.write().remove(key);
    }
}

/// The Ready message and the status for a list of tags.
fn found(spec: &Spec, image: &ImageName, tags: &TagList) -> Result<(String, Value), Fault> {
    let default = [r"^.*\.sig$".to_owned()];
    let patterns = if spec.exclusion_list.is_empty() { &default[..] } else { &spec.exclusion_list };
    let exclusions = patterns.iter().map(|pattern| Exclusion::pattern(pattern));
    let exclusions: Vec<_> = exclusions.collect::<Result<_, _>>().map_err(unread)?;
    let is_kept = |tag: &&str| !exclusions.iter().any(|exclusion| exclusion.matches(tag));
    let tags: Vec<&str> = tags.iter().rev().filter(is_kept).collect();
    let (count, revision) =
        (tags.len(), adler2::adler32_slice(&serde_json::to_vec(&tags).map_err(unread)?));
    let host = if image.host() == "docker.io" { "index.docker.io" } else { image.host() };
    let fields = json!({
        "canonicalImageName": format!("{host}/{}", image.path()),
        "observedExclusionList": patterns,
        "lastScanResult": {
            "tagCount": count,
            "latestTags": &tags[..count.min(LATEST_TAGS)],
            "revision": revision.to_string(),
        },
    });
    Ok((format!("successful scan: found {count} tags with checksum {revision}"), fields))
}
