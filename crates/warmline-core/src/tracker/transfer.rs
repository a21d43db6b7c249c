//! Loads that cross a process's bounds: handed down, taken over, or left by a start that was killed.

use std::time::Duration;

use super::{BootTimes, LoadId, OpenLoad, Tracker};
use crate::ids::Ids;
use crate::sync::lock;
use crate::timeline::{Event, Outcome, Part, Timeline};

/// A load that a child is about to take over.
#[derive(Debug)]
pub struct HandOff {
    id: LoadId,
    pub timeline: Timeline,
    /// How far into the load this is.
    pub after: Duration,
}

impl Tracker {
    /// The load `inside`, or else the only one, as it is now.
    pub fn begin_hand_off(&self, inside: Option<LoadId>) -> Option<HandOff> {
        let id = inside.or_else(|| self.only_load())?;
        self.apply(id, Event::end(Part::Boot, self.clock.now(), Outcome::Ok.into()));
        let state = lock(&self.state);
        let load = state.open.get(&id)?;
        self.notify(|observer| observer.handing_off(&load.timeline));
        let (mut timeline, after) = (load.timeline.clone(), self.clock.since(load.start));
        timeline.started_at = self.clock.dated(timeline.started_at, after);
        Some(HandOff { id, timeline, after })
    }

    /// Ends the load's phases as they were handed off, and forgets it without recording it.
    pub fn finish_hand_off(&self, &HandOff { id, after, .. }: &HandOff) {
        self.measuring.read_for(self.clock.now());
        let state = &mut *lock(&self.state);
        let Some(load) = state.open.get(&id) else { return };
        let at = load.start + after;
        let phases = load.timeline.spans().iter().skip(1);
        let open: Vec<_> = phases.filter(|span| span.end.is_none()).map(|span| span.id).collect();
        for span in open.into_iter().rev() {
            let end = Event::end(Part::Span(span), at, Outcome::Ok.into());
            self.apply_locked(state, id, end);
        }
        if let Some(OpenLoad { timeline, .. }) = self.take_open(state, id) {
            self.notify(|observer| observer.handed_off(&timeline));
        }
    }

    /// Opens the load that a launcher handed over `after` its start. The first load span continues it.
    pub fn take_over(&self, timeline: Timeline, after: Duration) {
        let now = self.clock.now();
        let age = self.clock.wall().duration_since(timeline.started_at).unwrap_or_default();
        let start = now.checked_sub(age).unwrap_or(now);
        self.reserve_ids(timeline.ids());
        let boot = BootTimes { began: after, called_at: now - start };
        self.open(&mut lock(&self.state), timeline, start, Some(boot), false);
    }

    /// Gives the next load span these ids, which another process has chosen.
    pub fn reserve_ids(&self, ids: Ids) {
        lock(&self.state).reserved_ids = Some(ids);
    }

    pub fn take_reserved_ids(&self) -> Option<Ids> {
        lock(&self.state).reserved_ids.take()
    }

    /// Passes on a load whose process was killed in it.
    pub fn recover(&self, load: Timeline) {
        if self.load_in_trace(load.trace_id).is_some() {
            return;
        }
        let mut state = lock(&self.state);
        for (index, span) in load.spans().iter().enumerate().rev() {
            // Spans that had ended were exported before the process was killed.
            if span.ending.outcome == Outcome::Incomplete {
                self.notify(|observer| observer.span_ended(&load, index));
            }
        }
        let id = state.new_id();
        self.keep_finished(&mut state, id, load, false);
    }
}
