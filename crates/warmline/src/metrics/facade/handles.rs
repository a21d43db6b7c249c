//! Finds the series of a key that has been seen before, which every `counter!` does.

use std::sync::{Arc, PoisonError};

use crossbeam_utils::sync::ShardedLock;
use hashbrown::HashTable;
use warmline_core::store::Series;

/// The limit on cached keys. A view that drops a dimension lets any number of keys share one
/// series.
const MAX_KEYS: usize = 100_000;

/// What the facade's handles point at. Threads that clone two of them touch different memory.
#[derive(Debug)]
#[repr(align(64))]
pub(super) struct Handle(pub(super) Arc<Series>);

#[derive(Debug)]
struct CachedHandle<K> {
    hash: u64,
    key: K,
    handle: Arc<Handle>,
}

/// The handles by key. `K` is the `Key` of one version of the facade.
#[derive(Debug)]
pub(super) struct Handles<K>(ShardedLock<HashTable<CachedHandle<K>>>);

impl<K> Default for Handles<K> {
    fn default() -> Self {
        Self(ShardedLock::default())
    }
}

impl<K: Clone + Eq> Handles<K> {
    #[inline]
    pub(super) fn get(&self, hash: u64, key: &K) -> Option<Arc<Handle>> {
        let table = self.0.read().unwrap_or_else(PoisonError::into_inner);
        Some(table.find(hash, |known| known.key == *key)?.handle.clone())
    }

    pub(super) fn insert(&self, hash: u64, key: &K, series: Arc<Series>) -> Arc<Handle> {
        let handle = Arc::new(Handle(series));
        // An overflowing key isn't cached, so each use is counted as a drop, and the key gets its
        // own series once there is room.
        if handle.0.is_overflow() {
            return handle;
        }
        let mut table = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if table.len() >= MAX_KEYS {
            table.clear();
        }
        let entry = table.entry(hash, |known| known.key == *key, |known| known.hash);
        entry
            .or_insert_with(|| CachedHandle { hash, key: key.clone(), handle })
            .get()
            .handle
            .clone()
    }

    pub(super) fn clear(&self) {
        self.0.write().unwrap_or_else(PoisonError::into_inner).clear();
    }
}
