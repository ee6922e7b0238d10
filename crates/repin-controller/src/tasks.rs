//! One task for each object, so that a slow one delays no other.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{Core, Key, Object, Store};

/// When an object is to be looked at again, if nothing wakes it before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    After(Duration),
    /// After a wait that doubles with each failure in a row, and is never longer than this.
    Retry(Duration),
    OnChange,
}

pub trait Reconciler: Send + Sync + 'static {
    /// What one object's task keeps between its turns. It is dropped with the object.
    type Memory: Default + Send;

    fn reconcile(
        &self,
        object: &Arc<Object>,
        memory: &mut Self::Memory,
    ) -> impl Future<Output = Next> + Send;

    /// The object is gone, or has left this shard.
    fn forget(&self, key: &Key);
}

/// The tasks of one kind.
#[derive(Default)]
pub struct Tasks(Mutex<HashMap<Key, Arc<Notify>>>);

impl Tasks {
    /// Gives the object a turn soon. Calls that come before that turn starts count as one.
    pub fn wake(&self, key: &Key) {
        self.0.lock().get(key).inspect(|bell| bell.notify_one());
    }

    /// Reconciles each object of the store, now and whenever it changes.
    pub fn start<R: Reconciler>(
        self: &Arc<Self>,
        core: &Arc<Core>,
        store: &Arc<Store>,
        reconciler: R,
    ) {
        let (tasks, core) = (Arc::clone(self), Arc::clone(core));
        let runner = Arc::new(Runner { tasks, core, store: Arc::clone(store), reconciler });
        let listener = Arc::clone(&runner);
        store.on_change(move |key| listener.wake_or_start(key));
        store.all().iter().for_each(|object| runner.wake_or_start(&object.key));
    }
}

struct Runner<R> {
    tasks: Arc<Tasks>,
    core: Arc<Core>,
    store: Arc<Store>,
    reconciler: R,
}

impl<R: Reconciler> Runner<R> {
    fn wake_or_start(self: &Arc<Self>, key: &Key) {
        let mut tasks = self.tasks.0.lock();
        tasks.entry(key.clone()).and_modify(|bell| bell.notify_one()).or_insert_with(|| {
            let bell = Arc::new(Notify::new());
            tokio::spawn(Arc::clone(self).serve(key.clone(), Arc::clone(&bell)));
            bell
        });
    }

    async fn serve(self: Arc<Self>, key: Key, bell: Arc<Notify>) {
        let (shortest, longest) = self.core.settings.retry_delays;
        let (mut memory, mut uid, mut delay) = (R::Memory::default(), None, Duration::ZERO);
        loop {
            let Some(object) = self.store.get(&key) else {
                self.reconciler.forget(&key);
                match self.retire(&key) {
                    true => return,
                    false => continue,
                }
            };
            if uid.replace(object.uid.clone()).is_some_and(|uid| uid != object.uid) {
                self.reconciler.forget(&key);
                memory = R::Memory::default();
            }
            // Boxed, so that a task at rest is small.
            let next = Box::pin(self.reconciler.reconcile(&object, &mut memory)).await;
            drop(object);
            delay = match next {
                Next::Retry(_) => delay.saturating_mul(2).max(shortest).min(longest),
                Next::After(_) | Next::OnChange => Duration::ZERO,
            };
            let wait = match next {
                // Objects that started together drift apart.
                Next::After(wait) => wait.mul_f64(1.0 + fastrand::f64() / 20.0),
                Next::Retry(at_most) => delay.min(at_most),
                Next::OnChange => Duration::MAX,
            };
            let _ = tokio::time::timeout(wait, bell.notified()).await;
        }
    }

    /// Ends the task, unless the object has come back meanwhile.
    fn retire(&self, key: &Key) -> bool {
        let mut tasks = self.tasks.0.lock();
        self.store.get(key).is_none() && tasks.remove(key).is_some()
    }
}
