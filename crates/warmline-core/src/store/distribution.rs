//! One series of a histogram.
//!
//! The SDK takes no buckets that were counted elsewhere, so every value must pass through its
//! mutex. That is cheap for one thread, and dear when cores pass the mutex back and forth. So once
//! threads take turns on a series, each gathers its values and hands them over in a batch.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

use crossbeam_utils::CachePadded;

use super::Exported;
use super::exemplars::Exemplars;
use crate::stripes::thread_number;
use crate::sync::lock;

/// How often the recording thread must change, between two collections, for batching to begin.
const BUSY_TURNS: usize = 256;
const BATCHES: usize = 8;
const BATCH_VALUES: usize = 512;
const NO_THREAD: usize = 0;

/// A number that no other running thread has: a thread-local's address, which needs no memory read.
#[inline(always)]
fn thread_mark() -> usize {
    thread_local!(static MARK: u8 = const { 0 });
    MARK.with(|mark| std::ptr::from_ref(mark).addr())
}

#[derive(Debug)]
pub(super) struct Distribution {
    /// The mark of the thread that may record directly. While batching, there is none.
    last_thread: AtomicUsize,
    turns: AtomicUsize,
    batches: OnceLock<Box<Batches>>,
    pub(super) exemplars: Exemplars,
}

#[derive(Debug)]
struct Batches {
    by_thread: [CachePadded<Mutex<Vec<f64>>>; BATCHES],
    /// Held for a whole batch, so that the SDK's mutex stays with one core meanwhile.
    handing_over: CachePadded<Mutex<()>>,
}

impl Distribution {
    pub(super) fn new() -> Self {
        Self {
            last_thread: AtomicUsize::new(NO_THREAD),
            turns: AtomicUsize::new(0),
            batches: OnceLock::new(),
            exemplars: Exemplars::default(),
        }
    }

    #[inline(always)]
    pub(super) fn record(&self, sdk: &dyn Exported, value: f64) {
        if self.last_thread.load(Relaxed) == thread_mark() {
            sdk.record(value);
        } else {
            self.record_after_another(sdk, value);
        }
    }

    /// The atomic reads and writes here race, but only choose between the direct and the batched
    /// path. Both count the value.
    #[inline(never)]
    fn record_after_another(&self, sdk: &dyn Exported, value: f64) {
        let turns = self.turns.load(Relaxed);
        if turns < BUSY_TURNS {
            self.last_thread.store(thread_mark(), Relaxed);
            self.turns.store(turns + 1, Relaxed);
            return sdk.record(value);
        }
        if self.last_thread.load(Relaxed) != NO_THREAD {
            self.last_thread.store(NO_THREAD, Relaxed);
        }
        self.gather(sdk, value);
    }

    fn gather(&self, sdk: &dyn Exported, value: f64) {
        let batches = self.batches.get_or_init(|| {
            let batch = |_| Mutex::new(Vec::with_capacity(BATCH_VALUES)).into();
            Box::new(Batches {
                by_thread: std::array::from_fn(batch),
                handing_over: CachePadded::default(),
            })
        });
        let mut batch = lock(&batches.by_thread[thread_number() % BATCHES]);
        batch.push(value);
        // From half full, flush the batch if no other thread is flushing. When it is full, wait for
        // that thread.
        let turn = match batch.len() {
            BATCH_VALUES.. => Some(lock(&batches.handing_over)),
            length if length >= BATCH_VALUES / 2 && length % 8 == 0 => {
                batches.handing_over.try_lock().ok()
            }
            _ => None,
        };
        if turn.is_some() {
            hand_over(sdk, &mut batch);
        }
    }

    /// Gives the SDK all that was recorded before this call.
    pub(super) fn flush(&self, sdk: &dyn Exported) {
        self.turns.store(0, Relaxed);
        self.exemplars.age();
        for batch in self.batches.get().iter().flat_map(|batches| &batches.by_thread) {
            hand_over(sdk, &mut lock(batch));
        }
    }
}

fn hand_over(sdk: &dyn Exported, batch: &mut Vec<f64>) {
    sdk.record_all(batch);
    batch.clear();
}
