//! What the requests to one host know together: how many may run, and whether to wait or give up.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep_until};

use super::Fault;

/// However long a host asks to be left alone, it is tried again after this.
const LONGEST_BAR: Duration = Duration::from_mins(15);

pub(super) struct Gate {
    slots: Semaphore,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Good replies so far. A request that fails while this stands still blames the host.
    replies: u64,
    paused: Option<Instant>,
    /// Until then, requests get one attempt.
    failing: Option<Instant>,
    bars: Vec<Bar>,
}

/// Requests that fail without being sent.
struct Bar {
    /// A quota is one account's; `None` bars everyone.
    account: Option<Arc<str>>,
    until: Instant,
    fault: Fault,
}

impl Gate {
    pub fn new(slots: usize) -> Self {
        Self { slots: Semaphore::new(slots.max(1)), state: Mutex::default() }
    }

    pub async fn enter(&self) -> Option<SemaphorePermit<'_>> {
        self.slots.acquire().await.ok()
    }

    /// Waits out any pause, or fails with the fault that bars this account.
    pub async fn ready(&self, account: &Arc<str>) -> Result<(), Fault> {
        loop {
            let paused = {
                let mut state = self.state.lock();
                let now = Instant::now();
                state.bars.retain(|bar| bar.until > now);
                let applies = |bar: &&Bar| bar.account.as_ref().is_none_or(|own| own == account);
                if let Some(bar) = state.bars.iter().find(applies) {
                    return Err(bar.fault.clone());
                }
                state.paused.filter(|until| *until > now)
            };
            match paused {
                Some(until) => sleep_until(until).await,
                None => return Ok(()),
            }
        }
    }

    pub fn replies(&self) -> u64 {
        self.state.lock().replies
    }

    pub fn answered(&self) {
        let mut state = self.state.lock();
        state.replies += 1;
        state.failing = None;
        state.bars.retain(|bar| bar.account.is_some());
    }

    pub fn pause(&self, wait: Duration) {
        let mut state = self.state.lock();
        state.paused = state.paused.max(Some(Instant::now() + wait));
    }

    pub fn bar(&self, account: &Arc<str>, wait: Duration, fault: &Fault) {
        self.add_bar(Some(account.clone()), wait, fault);
    }

    fn add_bar(&self, account: Option<Arc<str>>, wait: Duration, fault: &Fault) {
        let until = Instant::now() + wait.min(LONGEST_BAR);
        self.state.lock().bars.push(Bar { account, until, fault: fault.clone() });
    }

    /// Spares later requests the attempts that this one spent in vain.
    pub fn give_up(&self, account: &Arc<str>, rest: Duration, fault: &Fault) {
        match fault {
            Fault::Throttled { .. } => self.bar(account, rest, fault),
            Fault::Connect(_) | Fault::Timeout(_) => self.add_bar(None, rest, fault),
            // The host does answer, and may have trouble with some paths only.
            _ => self.state.lock().failing = Some(Instant::now() + rest),
        }
    }

    pub fn is_failing(&self) -> bool {
        self.state.lock().failing > Some(Instant::now())
    }

    /// Whether a new gate would act differently.
    pub fn has_news(&self) -> bool {
        let state = self.state.lock();
        let barred = state.bars.iter().map(|bar| bar.until).max();
        state.paused.max(state.failing).max(barred) > Some(Instant::now())
    }
}
