//! The objects of one kind, kept current by a watch.

use std::collections::{BTreeMap, HashSet};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use parking_lot::RwLock;
use tokio::sync::watch;

use crate::{Cluster, Key, Kind, Object};

const PAGE_SIZE: u32 = 250;
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// Which objects of a kind to watch.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// `None` for all.
    pub namespace: Option<String>,
    pub labels: Option<String>,
}

type Listener = Box<dyn Fn(&Key) + Send + Sync>;

pub struct Store {
    pub kind: Kind,
    objects: RwLock<BTreeMap<Key, Arc<Object>>>,
    listeners: RwLock<Vec<Listener>>,
    status_listeners: RwLock<Vec<Listener>>,
    is_listed: watch::Sender<bool>,
}

impl Store {
    /// Starts to watch, and goes on through any outage.
    pub fn watch(cluster: &Cluster, kind: Kind, selection: &Selection) -> Arc<Self> {
        let api = cluster.api(&kind, selection.namespace.as_deref());
        let config = watcher::Config {
            label_selector: selection.labels.clone(),
            page_size: Some(PAGE_SIZE),
            ..Default::default()
        };
        let (objects, listeners, status_listeners, is_listed) = Default::default();
        let store = Arc::new(Self { kind, objects, listeners, status_listeners, is_listed });
        let own = Arc::clone(&store);
        tokio::spawn(async move {
            let (mut events, mut listed) = (pin!(watcher(api, config)), HashSet::new());
            let mut pause = Duration::ZERO;
            while let Some(event) = events.next().await {
                match event {
                    Ok(Event::Init) => listed.clear(),
                    Ok(event) => {
                        pause = Duration::ZERO;
                        own.take(event, &mut listed);
                    }
                    Err(error) => {
                        tracing::warn!(%error, "cannot watch {}", own.kind.plural);
                        pause = (pause * 2).clamp(Duration::from_millis(500), LONGEST_PAUSE);
                        tokio::time::sleep(pause).await;
                    }
                }
            }
        });
        store
    }

    fn take(&self, event: Event<kube::api::DynamicObject>, listed: &mut HashSet<Key>) {
        let compact = |object| Object::new(&self.kind, object);
        match event {
            Event::Init => {}
            Event::InitApply(object) => _ = listed.insert(self.put(compact(object))),
            Event::Apply(object) => _ = self.put(compact(object)),
            Event::Delete(object) => self.remove(&compact(object).key),
            Event::InitDone => {
                let listed = std::mem::take(listed);
                let gone = self.all().into_iter().filter(|object| !listed.contains(&object.key));
                gone.for_each(|object| self.remove(&object.key));
                self.is_listed.send_replace(true);
            }
        }
    }

    fn put(&self, object: Object) -> Key {
        let object = Arc::new(object);
        let old = self.objects.write().insert(object.key.clone(), Arc::clone(&object));
        if old.is_none_or(|old| !old.asks_the_same(&object)) {
            self.tell(&object.key);
        } else {
            self.status_listeners.read().iter().for_each(|listener| listener(&object.key));
        }
        object.key.clone()
    }

    fn remove(&self, key: &Key) {
        self.objects.write().remove(key);
        self.tell(key);
    }

    fn tell(&self, key: &Key) {
        self.listeners.read().iter().for_each(|listener| listener(key));
    }

    /// Calls `listener` for each object that comes, goes or is edited. A new status is no edit.
    pub fn on_change(&self, listener: impl Fn(&Key) + Send + Sync + 'static) {
        self.listeners.write().push(Box::new(listener));
    }

    /// Calls `listener` for each write to an object that is no edit.
    pub fn on_status(&self, listener: impl Fn(&Key) + Send + Sync + 'static) {
        self.status_listeners.write().push(Box::new(listener));
    }

    /// Waits for the first whole list.
    pub async fn listed(&self) {
        let _ = self.is_listed.subscribe().wait_for(|is_listed| *is_listed).await;
    }

    pub fn get(&self, key: &Key) -> Option<Arc<Object>> {
        self.objects.read().get(key).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Object>> {
        self.objects.read().values().cloned().collect()
    }

    pub fn in_namespace(&self, namespace: &str) -> Vec<Arc<Object>> {
        let objects = self.objects.read();
        let from = objects.range(Key::new(namespace, "")..).map(|(_, object)| object);
        from.take_while(|object| &*object.key.namespace == namespace).cloned().collect()
    }
}
