//! Beginning a load, and deciding whether it counts from the start of the process.

use std::time::{Duration, Instant};

use super::{LoadId, OpenLoad, Origin, Tracker, TrackerState};
use crate::console;
use crate::ids::{Ids, new_span_id};
use crate::sync::lock;
use crate::timeline::{
    Attribute, Attributes, Event, LOAD_SPAN, Part, RELOAD, ROOT, Span, Timeline,
};

#[derive(Debug)]
pub struct NewLoad {
    pub model: String,
    pub ids: Ids,
    /// The name of the load's span.
    pub name: String,
    pub at: Instant,
    pub attributes: Attributes,
}

impl NewLoad {
    pub fn new(model: String, ids: Ids, at: Instant) -> Self {
        Self { model, ids, name: LOAD_SPAN.into(), at, attributes: Attributes::default() }
    }
}

/// A load's `boot`, in time since the load's start.
pub(super) struct BootTimes {
    pub(super) began: Duration,
    /// When the load itself was called for.
    pub(super) called_at: Duration,
}

impl Tracker {
    /// Begins a load. Until one has ended, loads count from the start of the process.
    pub fn begin_load(&self, new: NewLoad) -> LoadId {
        self.measuring.read_for(new.at);
        let state = &mut *lock(&self.state);
        let handed_to_us = state.open.iter().find(|(_, load)| load.timeline.ids() == new.ids);
        if let Some((&id, _)) = handed_to_us {
            let facts = Event::Annotate { part: Part::Load, attributes: new.attributes };
            for event in [Event::Name(new.model), facts] {
                self.apply_locked(state, id, event);
            }
            return id;
        }
        match self.origin_of(state, &new) {
            Some(origin) => {
                let called_at = new.at.saturating_duration_since(origin.at);
                let boot = BootTimes { began: Duration::ZERO, called_at };
                self.open_new(state, NewLoad { at: origin.at, ..new }, Some(boot))
            }
            None => self.open_new(state, new, None),
        }
    }

    /// The start of the process, if `new` counts from there.
    fn origin_of(&self, state: &TrackerState, new: &NewLoad) -> Option<&Origin> {
        if state.any_ended || state.readiness.is_secondary(new) {
            None
        } else {
            self.origin.as_ref()
        }
    }

    /// The time that [`begin_load`](Self::begin_load) would count from.
    pub(crate) fn would_start_at(&self, new: &NewLoad) -> Instant {
        self.origin_of(&lock(&self.state), new).map_or(new.at, |origin| origin.at)
    }

    /// Begins a load that counts from `new.at`, whatever came before. With `has_boot`, a process
    /// began there too.
    pub fn begin_later_load(&self, new: NewLoad, has_boot: bool) -> LoadId {
        self.measuring.read_for(new.at);
        let boot =
            has_boot.then_some(BootTimes { began: Duration::ZERO, called_at: Duration::ZERO });
        self.open_new(&mut lock(&self.state), new, boot)
    }

    fn open_new(&self, state: &mut TrackerState, new: NewLoad, boot: Option<BootTimes>) -> LoadId {
        let is_secondary = state.readiness.is_secondary(&new);
        let NewLoad { model, ids, name, at, mut attributes } = new;
        if is_secondary {
            attributes.set(RELOAD, Attribute::Flag(true));
        }
        let started_at = self.clock.wall() - self.clock.since(at);
        let root = Span { attributes, ..Span::new(ids.span, name, Duration::ZERO) };
        let timeline = Timeline::new(model, ids.trace, started_at, root);
        self.open(state, timeline, at, boot, is_secondary)
    }

    pub(super) fn open(
        &self,
        state: &mut TrackerState,
        mut timeline: Timeline,
        start: Instant,
        boot: Option<BootTimes>,
        is_secondary: bool,
    ) -> LoadId {
        if std::mem::take(&mut state.has_shut_down) {
            console::warn("a load began after telemetry was dropped; keep what `init` returns");
        }
        let id = state.new_id();
        self.measuring.opened(id);
        let starts_the_server = !is_secondary && (boot.is_some() || !state.has_been_ready);
        if let Some(BootTimes { began, called_at }) = boot {
            timeline.begin_boot(new_span_id(), began, called_at);
        }
        self.notify(|observer| observer.span_began(&timeline, ROOT));
        let is_start_up = !state.any_ended && !is_secondary;
        state
            .open
            .insert(id, OpenLoad { timeline, start, is_start_up, starts_the_server, is_secondary });
        self.status.update(state);
        lock(&self.inferences).iter().for_each(|inference| inference.load_opened());
        id
    }
}
