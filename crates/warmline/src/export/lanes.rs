//! Where spans or log records wait to be sent.
//!
//! A start-up happens once, so its spans and records have a lane of their own, which requests can't
//! fill.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use tokio::sync::Notify;
use warmline_core::drops::{Drops, Reason};
use warmline_core::sync::lock;
use warmline_core::timeline::MAX_SPANS;

use super::flushes::Flushes;
use crate::settings::otel::Batching;

const MAX_START_UP_ITEMS: usize = 2 * MAX_SPANS;
const MOVED_TOGETHER: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Lane {
    StartUp,
    Ordinary,
}

/// What the items are called, and how each way of losing one is counted.
#[derive(Clone, Copy, Debug)]
pub(super) struct LossReasons {
    pub(super) items: &'static str,
    pub(super) queue_full: Reason,
    pub(super) export_failed: Reason,
    pub(super) rejected: Reason,
}

#[derive(Debug)]
pub(crate) struct Lanes<T> {
    queues: Mutex<[Queue<T>; 2]>,
    is_open: AtomicBool,
    pub(super) worth_sending: Notify,
    pub(super) flushes: Flushes,
    pub(super) batching: Batching,
    pub(super) losses: LossReasons,
    pub(super) drops: Arc<Drops>,
}

/// A queue in two parts. A write to a cache line that the sender's core has read must wait for that
/// core, so new items gather in `newest`, which the sender seldom reads, and move to `older` in
/// batches.
#[derive(Debug)]
struct Queue<T> {
    older: VecDeque<T>,
    newest: Vec<T>,
}

impl<T> Queue<T> {
    fn new() -> Self {
        Self { older: VecDeque::new(), newest: Vec::new() }
    }

    fn len(&self) -> usize {
        self.older.len() + self.newest.len()
    }

    fn push(&mut self, item: T) {
        self.newest.push(item);
        if self.newest.len() == MOVED_TOGETHER {
            self.all();
        }
    }

    fn all(&mut self) -> &mut VecDeque<T> {
        self.older.extend(self.newest.drain(..));
        &mut self.older
    }
}

impl<T> Lanes<T> {
    pub(super) fn new(batching: Batching, losses: LossReasons, drops: Arc<Drops>) -> Arc<Self> {
        Arc::new(Self {
            queues: Mutex::new([Queue::new(), Queue::new()]),
            is_open: AtomicBool::new(false),
            worth_sending: Notify::new(),
            flushes: Flushes::default(),
            batching,
            losses,
            drops,
        })
    }

    /// Says whether anything takes items from the lanes. While nothing does, none is kept.
    pub(crate) fn set_open(&self, is_open: bool) {
        self.is_open.store(is_open, Relaxed);
    }

    pub(super) fn is_open(&self) -> bool {
        self.is_open.load(Relaxed)
    }

    pub(super) fn push(&self, lane: Lane, item: T) {
        if !self.is_open() {
            return;
        }
        let Batching { max_queued, max_batch, .. } = self.batching;
        let (room, batch) = match lane {
            Lane::StartUp => (MAX_START_UP_ITEMS, 1),
            Lane::Ordinary => (max_queued, max_batch.min(max_queued)),
        };
        let mut queues = lock(&self.queues);
        let queue = &mut queues[lane as usize];
        if queue.len() >= room {
            drop(queues);
            let LossReasons { items, queue_full, .. } = self.losses;
            let message =
                || format!("{items} are made faster than they can be sent; dropping some");
            return self.drops.report(queue_full, 1, message);
        }
        queue.push(item);
        let has_a_batch = queue.len() % batch == 0;
        // Unlock first, or the sender would wake only to wait for this lock.
        drop(queues);
        if has_a_batch {
            self.worth_sending.notify_one();
        }
    }

    pub(crate) fn take(&self, lane: Lane, most: usize) -> Vec<T> {
        let mut queues = lock(&self.queues);
        let queue = queues[lane as usize].all();
        queue.drain(..most.min(queue.len())).collect()
    }

    pub(super) fn waiting(&self, lane: Lane) -> usize {
        lock(&self.queues)[lane as usize].len()
    }

    /// Returns items that could not be delivered to the front of their lane, which may take it past
    /// its limit by that one batch.
    pub(super) fn put_back(&self, lane: Lane, items: Vec<T>) {
        let queue = &mut lock(&self.queues)[lane as usize];
        items.into_iter().rev().for_each(|item| queue.older.push_front(item));
    }
}
