//! Values that take a request to learn, and stay good for a while.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

type Slot<V, E> = Arc<tokio::sync::Mutex<Option<(Result<V, E>, Instant)>>>;

/// Those who ask for one key at once share one fetch. Its failure is theirs alone, and is not kept.
pub(crate) struct Cache<K, V, E>(Mutex<HashMap<K, Slot<V, E>>>);

impl<K, V, E> Default for Cache<K, V, E> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Clone, E: Clone> Cache<K, V, E> {
    /// The value for `key`. `fetch` gives a new one and says how long it is good.
    pub async fn get<F>(&self, key: K, fetch: impl FnOnce() -> F) -> Result<V, E>
    where
        F: Future<Output = Result<(V, Duration), E>>,
    {
        self.get_unless(key, |_| false, fetch).await
    }

    /// As `get`, but a kept value that is `stale` is fetched again.
    pub async fn get_unless<F>(
        &self,
        key: K,
        stale: impl FnOnce(&V) -> bool,
        fetch: impl FnOnce() -> F,
    ) -> Result<V, E>
    where
        F: Future<Output = Result<(V, Duration), E>>,
    {
        let asked = Instant::now();
        let slot = self.slot(key, asked);
        let mut slot = slot.lock().await;
        if let Some((result, until)) = &*slot
            && *until > asked
            && !result.as_ref().is_ok_and(stale)
        {
            return result.clone();
        }
        let (result, life) = match Box::pin(fetch()).await {
            Ok((value, life)) => (Ok(value), life),
            Err(error) => (Err(error), Duration::ZERO),
        };
        *slot = Some((result.clone(), Instant::now() + life));
        result
    }

    fn slot(&self, key: K, now: Instant) -> Slot<V, E> {
        let mut slots = self.0.lock();
        if slots.len() == slots.capacity() {
            let is_good = |slot: &Slot<V, E>| {
                slot.try_lock().is_ok_and(|kept| kept.as_ref().is_some_and(|kept| kept.1 > now))
            };
            slots.retain(|_, slot| Arc::strong_count(slot) > 1 || is_good(slot));
            // Leaves room for as many again, so that sweeps stay rare.
            let kept = slots.len();
            slots.reserve(kept);
        }
        slots.entry(key).or_default().clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn what_has_expired_takes_no_room() {
        let cache = Cache::<u32, u32, ()>::default();
        cache.get(0, || async { Ok((7, Duration::from_secs(60))) }).await.unwrap();
        for key in 1..10_000 {
            cache.get(key, || async { Ok((key, Duration::ZERO)) }).await.unwrap();
        }
        assert!(cache.0.lock().capacity() < 100);
        assert_eq!(cache.get(0, || async { Err(()) }).await, Ok(7));
    }
}
