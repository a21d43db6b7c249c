//! One recent value from each bucket of a histogram's series, with the span that it was recorded in.
//!
//! A bucket takes the first traced value after each collection. So nearly every recording costs one
//! flag's read, and none reads the clock or asks for its span's ids.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use std::time::SystemTime;

use super::Descriptor;
use crate::ids::Ids;
use crate::sync::lock;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Exemplar {
    /// Which of the metric's buckets has the value. The last is for what is above them all.
    pub bucket: usize,
    pub value: f64,
    pub at: SystemTime,
    pub ids: Ids,
}

/// One series' exemplars, which are not allocated until it has a traced value.
#[derive(Debug, Default)]
pub(super) struct Exemplars(OnceLock<Box<[ExemplarSlot]>>);

#[derive(Debug, Default)]
struct ExemplarSlot {
    is_fresh: AtomicBool,
    latest: Mutex<Option<Exemplar>>,
}

impl Exemplars {
    pub(super) fn offer(
        &self,
        profile: &Descriptor,
        value: f64,
        ids: impl FnOnce() -> Option<Ids>,
    ) {
        let bounds = &profile.shape.buckets;
        let bucket = bounds.partition_point(|&bound| bound < value);
        if self.slots().get(bucket).is_some_and(|slot| slot.is_fresh.load(Relaxed)) {
            return;
        }
        let Some(ids) = ids() else { return };
        let slots =
            self.0.get_or_init(|| (0..=bounds.len()).map(|_| ExemplarSlot::default()).collect());
        let slot = &slots[bucket];
        *lock(&slot.latest) = Some(Exemplar { bucket, value, at: profile.clock.wall(), ids });
        slot.is_fresh.store(true, Relaxed);
    }

    fn slots(&self) -> &[ExemplarSlot] {
        self.0.get().map_or(&[], |slots| slots)
    }

    /// The exemplars, in order of bucket.
    pub(super) fn all(&self) -> Vec<Exemplar> {
        self.slots().iter().filter_map(|slot| *lock(&slot.latest)).collect()
    }

    /// Lets the next traced value of each bucket replace the one that it has.
    pub(super) fn age(&self) {
        for slot in self.slots() {
            slot.is_fresh.store(false, Relaxed);
        }
    }

    pub(super) fn clear(&self) {
        for slot in self.slots() {
            *lock(&slot.latest) = None;
        }
        self.age();
    }
}
