//! When a repository's rounds run: one at a time, with all that arrived meanwhile taken together.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, timeout, timeout_at};

use super::lease::Lease;
use super::round::{Rounds, Timing};
use super::{Loop, Task, pause};

/// A stream of changes puts a round off by no more than this, beyond the settling time.
const LONGEST_GATHERING: Duration = Duration::from_secs(10);
/// Rendering recurses, as deep as on a main thread.
const STACK_BYTES: usize = 8 << 20;

/// Dropping it stops the worker, after the round in flight.
pub struct Worker(pub(super) Arc<Bell>);

/// What wakes a worker.
#[derive(Default)]
pub(super) struct Bell {
    rung: Notify,
    is_rung: AtomicBool,
    /// Whether the next round must plan, even if the remote has not moved.
    is_stale: AtomicBool,
    is_dropped: AtomicBool,
    has_snapshot: AtomicBool,
    /// The remote's path, in lower case and without `.git`.
    path: Mutex<String>,
}

impl Bell {
    pub fn ring(&self) {
        self.is_rung.store(true, SeqCst);
        self.rung.notify_one();
    }

    fn ring_stale(&self) {
        self.is_stale.store(true, SeqCst);
        self.ring();
    }

    /// Ends when the bell has rung since the last call.
    async fn heard(&self) {
        while !self.is_rung.swap(false, SeqCst) {
            self.rung.notified().await;
        }
    }

    pub fn serve(&self, path: &str, has_snapshot: bool) {
        self.has_snapshot.store(has_snapshot, SeqCst);
        let path = path.trim_matches('/');
        *self.path.lock() = format!("/{}", path.trim_suffix(".git")).to_lowercase();
    }

    pub fn has_snapshot(&self) -> bool {
        self.has_snapshot.load(SeqCst)
    }

    pub fn is_for(&self, path: &str) -> bool {
        self.path.lock().ends_with(&format!("/{}", path.to_lowercase()))
    }
}

impl Worker {
    pub(super) fn spawn(of: &Loop, name: &str, task: Box<dyn Task>) -> Self {
        let bell = Arc::new(Bell::default());
        let told = Arc::clone(&bell);
        let on_scan = move |has_changed: bool| _ = has_changed.then(|| told.ring_stale());
        let lease = Arc::new(Lease::new(of.scans.clone(), Arc::new(on_scan)));
        let rounds = Rounds::new(task, of.board.place(name), Arc::clone(&lease), Arc::clone(&bell));
        of.scans.runtime().spawn(work(of.clone(), Arc::clone(&bell), lease, rounds));
        Self(bell)
    }

    /// Has the remote fetched. The pass is skipped if nothing has moved.
    pub fn wake(&self) {
        self.0.ring();
    }

    /// Has a pass made, whether or not anything has moved.
    pub fn force(&self) {
        self.0.ring_stale();
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.0.is_dropped.store(true, SeqCst);
        self.0.ring();
    }
}

async fn work(of: Loop, bell: Arc<Bell>, lease: Arc<Lease>, rounds: Rounds) {
    let rounds = Arc::new(Mutex::new(rounds));
    let mut timing = Timing::default();
    let mut ticked = Instant::now();
    loop {
        let stopped = of.stopped.read().await;
        bell.is_rung.store(false, SeqCst);
        if *stopped || bell.is_dropped.load(SeqCst) {
            return;
        }
        let is_stale = bell.is_stale.swap(false, SeqCst);
        timing = match on_thread(Arc::clone(&rounds), is_stale).await {
            Some(timing) => timing,
            None => Timing { retry: Some(timing.interval), ..timing },
        };
        drop(stopped);

        // Rounds in between do not put the timer off, or a busy repository would never scan.
        let (now, tick) = (Instant::now(), ticked + pause(timing.interval, 0));
        let ripe = timing.ripe.map(|at| at.duration_since(Timestamp::now()).try_into());
        let early = [timing.retry, ripe.map(Result::unwrap_or_default)].into_iter().flatten();
        let next = early.map(|wait| now + wait.min(timing.interval)).fold(tick, Instant::min);
        if timeout_at(next, bell.heard()).await.is_ok() {
            let quiet = async { while timeout(timing.settle, bell.heard()).await.is_ok() {} };
            _ = timeout(timing.settle.saturating_add(LONGEST_GATHERING), quiet).await;
        }
        if Instant::now() >= tick {
            ticked = Instant::now();
            if timing.rescans {
                lease.rescan();
            }
        }
        _ = timeout(LONGEST_GATHERING, lease.settled()).await;
    }
}

/// A round blocks, and a thread of its own gives its memory back. `None` if it broke down.
async fn on_thread(rounds: Arc<Mutex<Rounds>>, is_stale: bool) -> Option<Timing> {
    let (send, receive) = oneshot::channel();
    let thread = std::thread::Builder::new().name("pass".into()).stack_size(STACK_BYTES);
    let started = thread.spawn(move || _ = send.send(rounds.lock().run(is_stale)));
    started.inspect_err(|error| tracing::error!(%error, "cannot start a pass")).ok()?;
    receive.await.ok()
}
