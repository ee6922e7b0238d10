use std::borrow::Borrow;
use std::hash::Hash;

use parking_lot::RwLock;
use rustc_hash::FxHashMap;

/// Results that many threads share.
///
/// No lock is held while a value is computed, so the work may recurse or use rayon. Two threads that
/// ask at once may both compute it; both then get the value that was stored first.
pub struct Memo<K, V>(RwLock<FxHashMap<K, V>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(RwLock::default())
    }
}

impl<K: Eq + Hash + Clone, V: Clone> Memo<K, V> {
    pub fn get<Q: Eq + Hash + ?Sized>(&self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        self.0.read().get(key).cloned()
    }

    pub fn get_or(&self, key: &K, compute: impl FnOnce() -> V) -> V {
        self.get(key).unwrap_or_else(|| {
            let value = compute();
            self.0.write().entry(key.clone()).or_insert(value).clone()
        })
    }

    /// A copy with only the results that still hold.
    pub fn keeping(&self, holds: impl Fn(&K, &V) -> bool) -> Self {
        let all = self.0.read();
        let kept = all.iter().filter(|(key, value)| holds(key, value));
        Self(RwLock::new(kept.map(|(key, value)| (key.clone(), value.clone())).collect()))
    }
}
