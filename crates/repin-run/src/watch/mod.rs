//! The loop that repeats the flow on timers and hints. `serve` and the controller both run on it.
//!
//! [`Scans`] keeps what the registries say. A [`Worker`] for each repository makes a pass whenever
//! that, or the remote, has moved, and posts the result on the [`Board`].

mod board;
mod lease;
mod round;
mod scans;
mod subject;
mod worker;

use std::io;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use repin_net::Registries;
use repin_policy::ImageName;
use tokio::runtime::Handle;
use tokio::sync::RwLock;

pub use self::board::{Board, Card, Counts, Place, Recent, View};
pub use self::round::{Failure, Rename, Report, Settings, Task};
pub use self::scans::{Listing, ScanCounts, Scans, Watch};
use self::worker::Bell;
pub use self::worker::Worker;

/// Less than the 30 seconds after which Kubernetes kills a pod.
const GRACE: Duration = Duration::from_secs(25);

/// Cloning is cheap.
#[derive(Clone)]
pub struct Loop {
    pub scans: Scans,
    pub board: Board,
    bells: Arc<Mutex<Vec<Weak<Bell>>>>,
    /// Whether the loop has stopped. Each round holds it for reading.
    stopped: Arc<RwLock<bool>>,
}

impl Loop {
    /// `runtime` must have threads of its own.
    pub fn new(registries: Arc<Registries>, runtime: Handle) -> Self {
        let (board, bells, stopped) = Default::default();
        Self { scans: Scans::new(registries, runtime), board, bells, stopped }
    }

    /// Starts a worker. `name` stands for it in logs, in metrics and on the page.
    pub fn spawn(&self, name: &str, task: impl Task) -> Worker {
        let worker = Worker::spawn(self, name, Box::new(task));
        let mut bells = self.bells.lock();
        bells.retain(|bell| bell.strong_count() > 0);
        bells.push(Arc::downgrade(&worker.0));
        worker
    }

    /// Wakes the workers whose remote ends in `path`, such as `acme/fleet`, and counts them.
    pub fn hint_push(&self, path: &str) -> usize {
        self.ring(|bell| bell.is_for(path))
    }

    /// Has these images scanned, where they are watched, and counts those.
    pub fn hint_images(&self, images: &[ImageName]) -> usize {
        // Reading a snapshot again is its scan.
        self.ring(|bell| bell.has_snapshot() && !images.is_empty()) + self.scans.hint(images)
    }

    fn ring(&self, is_meant: impl Fn(&Bell) -> bool) -> usize {
        let bells: Vec<_> = self.bells.lock().iter().filter_map(Weak::upgrade).collect();
        bells.iter().filter(|bell| is_meant(bell)).inspect(|bell| bell.ring()).count()
    }

    /// Starts no more rounds, and gives those in flight some time to end.
    pub async fn stop(&self) {
        self.board.set_ready(false);
        // Once this waits, no round can get ahead of it.
        let stopped = Arc::clone(&self.stopped);
        let stopping = tokio::spawn(async move { *stopped.write().await = true });
        if tokio::time::timeout(GRACE, stopping).await.is_err() {
            tracing::warn!("a pass has not ended in time, and is left unfinished");
        }
    }
}

/// Takes over SIGTERM and SIGINT at once, and ends when one comes. Call it within a runtime.
pub fn terminated() -> io::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        Ok(async move {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        })
    }
    #[cfg(not(unix))]
    Ok(async { _ = tokio::signal::ctrl_c().await })
}

/// The wait before the next try: `interval`, or after failures a doubling part of it. It is cut by up
/// to a tenth, so that timers that started together drift apart.
fn pause(interval: Duration, failures: u32) -> Duration {
    const YEAR: Duration = Duration::from_hours(365 * 24);
    let retry = failures.checked_sub(1).map_or(YEAR, |more| Duration::from_secs(1 << more.min(20)));
    interval.min(retry).mul_f64(1.0 - fastrand::f64() / 10.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retries_double_up_to_the_interval() {
        for (failures, most) in [(0, 60.0), (1, 1.0), (2, 2.0), (5, 16.0), (u32::MAX, 60.0)] {
            let wait = pause(Duration::from_secs(60), failures).as_secs_f64();
            assert!((most * 0.9..=most).contains(&wait), "{failures}: {wait}");
        }
        assert!(pause(Duration::MAX, 0) < Duration::from_secs(1 << 30));
    }
}
