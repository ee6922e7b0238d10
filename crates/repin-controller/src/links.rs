//! Which objects depend on which, so that a change wakes only those that it concerns.

use std::collections::{HashMap, HashSet};

use parking_lot::Mutex;

use crate::Key;

#[derive(Default)]
pub struct Links(Mutex<Both>);

#[derive(Default)]
struct Both {
    used: HashMap<Key, Vec<Key>>,
    users: HashMap<Key, HashSet<Key>>,
}

impl Links {
    /// Says what `user` depends on from now on.
    pub fn set(&self, user: &Key, used: Vec<Key>) {
        let both = &mut *self.0.lock();
        for old in both.used.remove(user).unwrap_or_default() {
            if both.users.get_mut(&old).is_some_and(|users| users.remove(user) && users.is_empty())
            {
                both.users.remove(&old);
            }
        }
        for new in &used {
            both.users.entry(new.clone()).or_default().insert(user.clone());
        }
        if !used.is_empty() {
            both.used.insert(user.clone(), used);
        }
    }

    pub fn users(&self, used: &Key) -> Vec<Key> {
        self.0.lock().users.get(used).into_iter().flatten().cloned().collect()
    }
}
