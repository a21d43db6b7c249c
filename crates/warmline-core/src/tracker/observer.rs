//! The two ways for a sink to get the tracker's loads: pushed to an [`Observer`], or pulled through
//! a [`LoadView`].

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use super::Tracker;
use crate::timeline::{SpanIndex, Timeline};

/// A sink for start-up events. Its methods run with the tracker locked, so they should only queue
/// work.
pub trait Observer: Send + Sync {
    /// Called when a span begins. The load's own is the first, as `ROOT`.
    fn span_began(&self, _load: &Timeline, _index: SpanIndex) {}

    /// Called when a span ends. The load's own is the last, as `ROOT`.
    fn span_ended(&self, load: &Timeline, index: SpanIndex);

    fn renamed(&self, _load: &Timeline, _from: &str) {}

    /// Called on each refresh, with the open loads and their ages.
    fn progressed(&self, _open: &[(&Timeline, Duration)]) {}

    /// Called just before a child is started to take this load over.
    fn handing_off(&self, _load: &Timeline) {}

    /// Called once a child has taken this load over, and so will end it.
    fn handed_off(&self, _load: &Timeline) {}

    fn unloaded(&self, _model: &str) {}

    /// Sends what the observer has had to buffer, and returns whether nothing is left.
    fn catch_up(&self) -> bool {
        true
    }
}

thread_local! {
    static IS_IN_OBSERVER: Cell<bool> = const { Cell::new(false) };
}

/// Marks the time in which this thread runs observers.
pub(super) struct ObserverScope;

impl ObserverScope {
    pub(super) fn begin() -> Self {
        IS_IN_OBSERVER.set(true);
        Self
    }
}

impl Drop for ObserverScope {
    fn drop(&mut self) {
        IS_IN_OBSERVER.set(false);
    }
}

/// Whether this thread is running an observer. An observer may call the program's span processor,
/// which would deadlock on the tracker if it began a phase or annotated one.
pub(crate) fn is_in_an_observer() -> bool {
    IS_IN_OBSERVER.get()
}

/// A read-only view of a tracker's loads, for a sink.
#[derive(Clone, Debug)]
pub struct LoadView(Arc<Tracker>);

impl LoadView {
    pub fn of(tracker: &Arc<Tracker>) -> Self {
        Self(tracker.clone())
    }

    pub fn is_loading(&self) -> bool {
        self.0.is_loading()
    }

    pub fn is_ready(&self) -> bool {
        self.0.is_ready()
    }

    /// See [`Tracker::snapshot`].
    pub fn snapshot(&self) -> Vec<(Arc<Timeline>, Duration)> {
        self.0.snapshot()
    }

    /// Has the observers update what changes with time alone.
    pub fn refresh(&self) {
        self.0.notify_progress();
    }

    /// Has each observer send what it has buffered, and returns whether nothing is left.
    pub fn catch_up(&self) -> bool {
        self.0.observers.iter().all(|observer| observer.catch_up())
    }
}
