//! The live loads of this process. The tracker takes events from sources, adds measurements, and
//! notifies its observers.

mod begin;
mod finished;
mod inference;
mod log_events;
mod measuring;
mod observer;
mod orphans;
pub mod progress;
mod queries;
mod readiness;
mod status;
mod transfer;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Instant;

pub use begin::NewLoad;
pub use inference::Inference;
pub use log_events::LogEvents;
#[cfg(all(feature = "evidence", target_os = "linux"))]
pub(crate) use measuring::SAMPLER;
pub(crate) use observer::is_in_an_observer;
pub use observer::{LoadView, Observer};
pub(crate) use readiness::PART_OF;
pub use transfer::HandOff;

use self::begin::BootTimes;
use self::finished::{FinishedLoads, MAX_FINISHED};
use self::measuring::Measuring;
use self::readiness::Readiness;
use self::status::Status;
use crate::clock::Clock;
use crate::drops::{Drops, Reason};
use crate::ids::Ids;
use crate::sync::lock;
use crate::timeline::evidence::{self, Usage};
use crate::timeline::{
    Attributes, Change, DROPPED_ATTRIBUTES, Ending, Event, MAX_ATTRIBUTES, MAX_DEPTH, MAX_SPANS,
    Part, ROOT, Refusal, SpanIndex, Timeline,
};

/// Reads the counters of whatever is being watched.
pub type Measure = Box<dyn Fn() -> Usage + Send + Sync>;

/// The start of the process, and its counters then.
#[derive(Clone, Debug)]
pub struct Origin {
    pub at: Instant,
    pub usage: Usage,
}

/// Identifies one of a tracker's loads. Ids rise in the order that the loads began.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LoadId(u64);

/// A live load, or one of its phases.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub load: LoadId,
    pub part: Part,
}

impl From<LoadId> for Key {
    fn from(load: LoadId) -> Self {
        Self { load, part: Part::Load }
    }
}

struct OpenLoad {
    timeline: Timeline,
    /// The timeline's zero.
    start: Instant,
    /// Whether the load began before any had ended, so that the process is not ready without it.
    is_start_up: bool,
    /// Whether a process began with this load, or no model had been ready before it.
    starts_the_server: bool,
    /// See [`Readiness::is_secondary`].
    is_secondary: bool,
}

#[derive(Default)]
struct TrackerState {
    loads_begun: u64,
    open: BTreeMap<LoadId, OpenLoad>,
    finished: FinishedLoads,
    readiness: Readiness,
    /// Whether a load that is not secondary has ended.
    any_ended: bool,
    has_been_ready: bool,
    has_shut_down: bool,
    reserved_ids: Option<Ids>,
}

impl TrackerState {
    fn new_id(&mut self) -> LoadId {
        self.loads_begun += 1;
        LoadId(self.loads_begun)
    }

    /// The open load, if there is exactly one.
    fn only_load(&self) -> Option<LoadId> {
        if self.open.len() == 1 { self.open.keys().next().copied() } else { None }
    }
}

pub struct Tracker {
    state: Mutex<TrackerState>,
    status: Status,
    clock: Clock,
    origin: Option<Origin>,
    measuring: Measuring,
    observers: Vec<Box<dyn Observer>>,
    inferences: Mutex<Vec<Arc<dyn Inference>>>,
    drops: Arc<Drops>,
}

impl fmt::Debug for Tracker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tracker").field("is_loading", &self.is_loading()).finish_non_exhaustive()
    }
}

impl Tracker {
    /// With no `origin`, loads have no `boot`.
    pub fn new(
        clock: Clock,
        origin: Option<Origin>,
        measure: Measure,
        observers: Vec<Box<dyn Observer>>,
        drops: Arc<Drops>,
    ) -> Self {
        let status = Status::default();
        let measuring = Measuring::new(clock.clone(), measure, origin.as_ref());
        let (state, inferences) = Default::default();
        Self { state, status, clock, origin, measuring, observers, inferences, drops }
    }

    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    /// Returns whether the event was taken: its load is open, and has room for any new span.
    pub fn apply(&self, load: LoadId, event: Event<Instant>) -> bool {
        self.apply_after(load, Vec::new(), event)
    }

    /// As [`apply`](Self::apply) for `steps` and then `event`. If that ends the load, the steps are
    /// exported knowing whether they were critical.
    pub fn apply_after(
        &self,
        load: LoadId,
        steps: Vec<Event<Instant>>,
        event: Event<Instant>,
    ) -> bool {
        let steps = match &event {
            Event::End { part: Part::Load, at, ending, .. } => {
                self.conclude(load, steps, *at, ending)
            }
            _ => steps,
        };
        for step in steps {
            self.measure_and_apply(load, step);
        }
        self.measure_and_apply(load, event)
    }

    fn measure_and_apply(&self, load: LoadId, event: Event<Instant>) -> bool {
        match &event {
            // Reading the counters is slow, and a guard that has ended is ended again as it drops.
            Event::End { part, .. } if !self.is_open(Key { load, part: *part }) => return false,
            Event::Begin { at, .. } | Event::End { at, .. } => self.measuring.read_for(*at),
            _ => {}
        }
        self.apply_locked(&mut lock(&self.state), load, event)
    }

    /// Ends a load or a phase now.
    pub fn end(&self, key: impl Into<Key>, ending: Ending) {
        let Key { load, part } = key.into();
        self.apply(load, Event::end(part, self.clock.now(), ending));
    }

    pub fn annotate(&self, key: impl Into<Key>, attributes: Attributes) {
        let Key { load, part } = key.into();
        self.apply(load, Event::Annotate { part, attributes });
    }

    fn apply_locked(&self, state: &mut TrackerState, id: LoadId, event: Event<Instant>) -> bool {
        let Some(OpenLoad { timeline, start, .. }) = state.open.get_mut(&id) else {
            return false;
        };
        let ends_load = matches!(event, Event::End { part: Part::Load, .. });
        let changes = match timeline.apply(event.map_times(|at| at.duration_since(*start))) {
            Ok(changes) => changes,
            Err(refusal) => {
                self.report_refusal(refusal, &timeline.model);
                return false;
            }
        };
        for change in changes {
            match change {
                Change::Began(index) => {
                    self.measuring.step_began(id, *start + timeline.spans()[index].start);
                    self.notify(|observer| observer.span_began(timeline, index));
                }
                Change::Ended(ROOT) => self.measuring.ended(id, timeline, *start, ROOT),
                Change::Ended(index) => {
                    self.measuring.ended(id, timeline, *start, index);
                    self.phase_ended(timeline, index);
                }
                Change::Renamed { from } => {
                    self.notify(|observer| observer.renamed(timeline, &from))
                }
            }
        }
        if ends_load {
            self.load_ended(state, id);
        }
        true
    }

    fn report_refusal(&self, refusal: Refusal, model: &str) {
        match refusal {
            Refusal::LoadEnded => {}
            Refusal::NotAPhase(phase) => {
                let message = || format!("`{phase}` can't be a phase's name");
                self.drops.report(Reason::BadValue, 1, message);
            }
            Refusal::Full => self.drops.report(Reason::SpanLimit, 1, || {
                format!("the load of {model} has over {MAX_SPANS} spans, or nests them over {MAX_DEPTH} deep")
            }),
        }
    }

    fn phase_ended(&self, timeline: &Timeline, index: SpanIndex) {
        if let Some(fault) = evidence::misstated(&timeline.spans()[index].attributes) {
            let phase = timeline.spans()[index].phase.as_deref().unwrap_or_default();
            self.drops.report(Reason::BadValue, 1, || format!("phase `{phase}`: {fault}"));
        }
        self.notify(|observer| observer.span_ended(timeline, index));
    }

    fn load_ended(&self, state: &mut TrackerState, id: LoadId) {
        let Some(OpenLoad { timeline, starts_the_server, .. }) = self.take_open(state, id) else {
            return;
        };
        self.report_dropped_attributes(&timeline);
        state.readiness.load_ended(&timeline);
        state.has_been_ready |= state.is_ready();
        self.status.update(state);
        self.notify(|observer| observer.span_ended(&timeline, ROOT));
        self.keep_finished(state, id, timeline, starts_the_server);
    }

    fn report_dropped_attributes(&self, load: &Timeline) {
        let counts =
            load.spans().iter().filter_map(|span| span.attributes.number(DROPPED_ATTRIBUTES));
        if let count @ 1.. = counts.sum::<f64>() as usize {
            self.drops.report(Reason::AttributeLimit, count, || {
                format!(
                    "a step of {} has over {MAX_ATTRIBUTES} attributes; the rest are left out",
                    load.model
                )
            });
        }
    }

    fn keep_finished(
        &self,
        state: &mut TrackerState,
        id: LoadId,
        load: Timeline,
        is_a_start: bool,
    ) {
        if state.finished.keep(id, load, is_a_start) {
            self.drops.report_once(Reason::LoadLimit, 1, || {
                format!("the report keeps {MAX_FINISHED} loads: the server's start, and the latest")
            });
        }
    }

    fn take_open(&self, state: &mut TrackerState, id: LoadId) -> Option<OpenLoad> {
        let load = state.open.remove(&id)?;
        self.measuring.closed(id);
        self.status.update(state);
        state.any_ended |= !load.is_secondary;
        Some(load)
    }

    fn notify(&self, call: impl Fn(&dyn Observer)) {
        let _scope = observer::ObserverScope::begin();
        for observer in &self.observers {
            call(&**observer);
        }
    }

    fn notify_progress(&self) {
        let state = lock(&self.state);
        let open = state.open.values().map(|load| (&load.timeline, self.clock.since(load.start)));
        let open: Vec<_> = open.collect();
        self.notify(|observer| observer.progressed(&open));
    }

    /// Ends every open load, at shutdown.
    pub fn end_all(&self, ending: &Ending) {
        let mut state = lock(&self.state);
        state.has_shut_down = true;
        let loads: Vec<_> = state.open.keys().copied().collect();
        drop(state);
        for load in loads {
            self.end(load, ending.clone());
        }
    }

    /// Adds a reason not to trust a load that has ended.
    pub fn doubt_finished(&self, load: LoadId, reason: String) {
        if let Some(timeline) = lock(&self.state).finished.loads.get_mut(&load) {
            let _ = Arc::make_mut(timeline).apply(Event::Doubt(reason));
        }
    }
}
