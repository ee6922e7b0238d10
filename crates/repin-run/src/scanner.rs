//! Where facts come from: a snapshot, or the registries themselves.

use std::sync::atomic::{AtomicUsize, Ordering};

use repin_net::{Labels, Registries};
use repin_policy::{Fact, Facts, Need, Snapshot, Subject};
use tokio::runtime::Handle;

/// Answers needs, and blocks while it does. Call it outside of any async task.
pub trait Scanner: Sync {
    /// One fact for each need, failed ones too.
    fn answer(&self, needs: Vec<Need>) -> Vec<Fact>;

    /// What these tags' images say of their source, where that can be had.
    fn labels(&self, images: &[(Subject, &str)]) -> Vec<Option<Labels>> {
        images.iter().map(|_| None).collect()
    }
}

/// Calls `decide` until it lacks nothing, and adds what it asks for to `facts`.
pub fn gather<T>(
    scanner: &dyn Scanner,
    facts: &mut Facts,
    mut decide: impl FnMut(&Facts) -> Result<T, Vec<Need>>,
) -> T {
    loop {
        match decide(facts) {
            Ok(decided) => return decided,
            Err(needs) => facts.extend(scanner.answer(needs)),
        }
    }
}

impl Scanner for Snapshot {
    fn answer(&self, needs: Vec<Need>) -> Vec<Fact> {
        needs.iter().map(|need| Self::answer(self, need)).collect()
    }
}

pub struct Online {
    pub registries: Registries,
    /// Of a runtime with threads of its own.
    pub runtime: Handle,
    /// Is told how many needs are answered, and how many there are.
    pub progress: Box<dyn Fn(usize, usize) + Send + Sync>,
}

impl Scanner for Online {
    fn answer(&self, needs: Vec<Need>) -> Vec<Fact> {
        let (total, done) = (needs.len(), AtomicUsize::new(0));
        let progress = || (self.progress)(done.fetch_add(1, Ordering::Relaxed) + 1, total);
        self.runtime.block_on(self.registries.answer(needs, progress))
    }

    fn labels(&self, images: &[(Subject, &str)]) -> Vec<Option<Labels>> {
        let each = images
            .iter()
            .map(|(subject, tag)| async { self.registries.labels(subject, tag).await.ok() });
        self.runtime.block_on(futures::future::join_all(each))
    }
}
