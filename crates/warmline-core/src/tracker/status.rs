//! A copy of what requests and probes ask of the tracker. The tracker's lock is held while
//! observers work, and no request may wait for a waterfall to be drawn.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{LoadId, Tracker, TrackerState};
use crate::sync::lock;

#[derive(Debug, Default)]
pub(super) struct Status {
    is_loading: AtomicBool,
    is_ready: AtomicBool,
    /// The trace of each open load, in the order that they began.
    traces: Mutex<Vec<(u128, LoadId)>>,
}

impl Status {
    /// Must be called after each change to the open loads or to readiness.
    pub(super) fn update(&self, state: &TrackerState) {
        let traces = state.open.iter().map(|(&id, load)| (load.timeline.trace_id, id)).collect();
        *lock(&self.traces) = traces;
        self.is_loading.store(!state.open.is_empty(), Relaxed);
        self.is_ready.store(state.is_ready(), Relaxed);
    }
}

impl Tracker {
    pub fn is_loading(&self) -> bool {
        self.status.is_loading.load(Relaxed)
    }

    pub fn is_ready(&self) -> bool {
        self.status.is_ready.load(Relaxed)
    }

    /// The open load in this trace.
    pub fn load_in_trace(&self, trace_id: u128) -> Option<LoadId> {
        if !self.is_loading() {
            return None;
        }
        let traces = lock(&self.status.traces);
        traces.iter().rfind(|(trace, _)| *trace == trace_id).map(|&(_, load)| load)
    }
}
