//! One server's loads, from what the sources saw of it. It has no I/O and no clock, and knows no server.
//!
//! ```text
//! markers in a log ─► markers ─┐
//! [PHASE] lines, the probe ─► live ─┴─► Observation ─► Lifecycle ─► Update ─► a report, or the tracker
//! ```
//!
//! The judge finds the load that an observation is about, and that load's [`Lifecycle`] decides
//! what follows from it.

mod after_ready;
mod doubt;
mod lifecycle;
#[cfg(unix)]
mod live;
mod load;
mod markers;
mod process;
mod routing;
mod stamp;
mod steps;

use std::sync::Arc;
use std::time::Duration;

use warmline::__private::timeline::{
    Attribute, Attributes, Ending, Event, MISSED_MARKER, Outcome, Part, SERVER, VERSION,
};

pub(crate) use doubt::Doubt;
pub(crate) use lifecycle::{
    Facts, FailedPhase, Gate, IN_FLIGHT, Lifecycle, LogMode, Observation, OpenWork, ReadySignal,
    Retries, Verdict,
};
#[cfg(unix)]
pub(crate) use live::Turn;
pub(crate) use load::{Phases, READINESS};
pub(crate) use markers::TimedMarker;
pub(crate) use process::USUAL_PREAMBLE;
pub(crate) use stamp::{Scale, Stamp, StampAuthor};

use self::load::JudgedLoad;
use self::process::{Preamble, Process, Stage};
use crate::profile::{Details, LoadPolicy, Profile};

pub(crate) const MAX_OPEN_LOADS: usize = 1000;
/// On a load's root: it is an init container's work, and no server's.
pub(crate) const INIT: &str = "init";

/// Loads are numbered from 1, in the order that they began.
pub(crate) type LoadId = u64;

/// What the judge has made of the observations. The times of events count from their load's start.
#[derive(Debug)]
pub(crate) enum Update {
    /// A marker has begun a load, at `start` on the log's clock. With `has_boot`, so did its process.
    Began { load: LoadId, start: Duration, has_boot: bool },
    /// A change to a load's timeline. Spans are numbered from 1. A name or a doubt may come after
    /// the end.
    Event { load: LoadId, event: Event },
    /// What the lines said of a step that is about to end.
    Details { load: LoadId, part: Part, details: Details },
    /// `origin` is the load's start on the log's clock, if any of its lines had a time.
    Ended { load: LoadId, at: Duration, ending: Ending, origin: Option<Stamp> },
    /// The server has dropped a model.
    Unloaded { model: String },
}

#[derive(Debug, Default)]
pub(crate) struct Judge {
    pace: LogMode,
    gate: Gate,
    profile: Option<Arc<Profile>>,
    process: Process,
    /// Oldest first.
    open: Vec<JudgedLoad>,
    last_load: LoadId,
    history: ServerHistory,
    updates: Vec<Update>,
}

/// What the loads so far have shown of the server.
#[derive(Debug, Default)]
struct ServerHistory {
    any_ready: bool,
    /// The server ends its loads with `[PHASE]{"ready":true}` lines.
    says_ready: bool,
    /// There were more loads at once than we follow.
    has_overflowed: bool,
    /// The server reports its loads itself, or was up before any line showed which server it is. A
    /// line that looks like a marker may then be a user's text.
    is_log_distrusted: bool,
    /// The start, if the probe ended it with no word from the server.
    probed_start: Option<ProbedStart>,
}

#[derive(Clone, Copy, Debug)]
struct ProbedStart {
    load: LoadId,
    ended: Duration,
}

#[derive(Clone, Copy, PartialEq)]
enum EventOrigin {
    Log,
    #[cfg_attr(not(unix), allow(dead_code))]
    PhaseLine,
}

impl Judge {
    /// What has followed from the observations since the last call.
    pub(crate) fn updates(&mut self) -> std::vec::Drain<'_, Update> {
        self.updates.drain(..)
    }

    pub(crate) fn profile(&self) -> Option<&Arc<Profile>> {
        self.profile.as_ref()
    }

    pub(crate) fn loads_so_far(&self) -> LoadId {
        self.last_load
    }

    pub(crate) fn has_overflowed(&self) -> bool {
        self.history.has_overflowed
    }

    /// Whether the server has a load for each model, so that its being up ends none of them.
    pub(crate) fn has_many_models(&self) -> bool {
        self.profile.as_ref().is_some_and(|profile| profile.loads != LoadPolicy::PerProcess)
    }

    /// Ends the loads that are sure to be over by `now`, which is on the log's clock.
    pub(crate) fn tick(&mut self, now: Duration) {
        let mut place = 0;
        while let Some(load) = self.open.get(place) {
            let at = now.saturating_sub(load.start());
            place += usize::from(self.observe(place, Observation::Tick, at));
        }
    }

    /// Passes an observation to a load, at a time since its start. Returns whether it is still open.
    fn observe(&mut self, place: usize, observation: Observation, at: Duration) -> bool {
        let server = self.server_facts();
        self.open[place].observe(observation, server, at);
        let Lifecycle::Over(verdict) = &self.open[place].lifecycle else { return true };
        let verdict = verdict.clone();
        let load = self.open.remove(place);
        self.close(load, verdict);
        false
    }

    fn server_facts(&self) -> Facts<'static> {
        Facts {
            pace: self.pace,
            gate: self.gate,
            is_server_up: self.process.is_up() || self.gate.has_answered(),
            can_retract: self.profile.as_ref().is_some_and(|profile| !profile.not_ready.is_empty()),
            ..Facts::default()
        }
    }

    /// As [`observe`](Self::observe), for a statement that a load is ready. One from the log also
    /// ends the log's steps.
    fn observe_ready(
        &mut self,
        place: usize,
        word: Observation,
        at: Duration,
        by: EventOrigin,
    ) -> bool {
        let (server, is_the_only_model) = (self.server_facts(), !self.has_many_models());
        let load = &mut self.open[place];
        load.observe(word, server, at);
        if load.lifecycle.ready_at() >= Some(at) {
            if by == EventOrigin::Log {
                load.end_steps(at, &Outcome::Ok.into(), &mut self.updates);
                if load.has_boot && is_the_only_model {
                    self.process.came_up(load.start() + at, false);
                }
            }
            if load.ready_signal == ReadySignal::Gate
                && self.gate.is_probing()
                && load.steps.is_none()
            {
                load.wait_for_probe(at, &mut self.updates);
            }
        }
        self.observe(place, Observation::Tick, at)
    }

    /// Ends `load` as `verdict` says, and notes what that shows of the server.
    fn close(&mut self, mut load: JudgedLoad, verdict: Verdict) {
        let (is_ready, end) = (verdict.is_ready(), load.start() + verdict.at);
        let Verdict { at, mut ending, doubt, missed_ready } = verdict;
        if let Some(doubt) = doubt {
            load.doubt(doubt);
        }
        if load.has_boot && self.process.preamble == Preamble::MayBeAnothers {
            load.doubt(Doubt::SilenceBeforeStart);
        }
        if load.is_logged {
            if load.is_doubtful() && self.process.mixing.has_interrupted() {
                self.doubt_process(Doubt::Overlap);
            }
            self.process.mixing.doubt.iter().for_each(|doubt| load.doubt(doubt.clone()));
            self.process.last_model.clone_from(&load.name);
            self.process.last_load_ended = load.origin.map(|_| end);
            if load.failed_by_its_log
                && let Some(cause) = self.cause_of(&load)
            {
                ending = Ending::because(Outcome::Error, cause);
            }
            let attributes = self.describe(&mut load, missed_ready);
            let event = Event::Annotate { part: Part::Load, attributes };
            self.updates.push(Update::Event { load: load.id, event });
        }
        if is_ready && load.has_boot && !self.has_many_models() {
            self.process.came_up(end, missed_ready);
        }
        if is_ready && load.ready_signal == ReadySignal::Gate {
            if self.gate.is_probing() {
                self.gate = Gate::Passed { at: end };
            }
            if !load.has_said_ready && !self.history.says_ready {
                self.history.probed_start = Some(ProbedStart { load: load.id, ended: end });
            }
        }
        self.history.any_ready |= is_ready;
        load.close(at, ending, &mut self.updates);
    }

    /// The error in the log that best explains a failure of `load`.
    fn cause_of(&self, load: &JudgedLoad) -> Option<String> {
        let own = load.causes.as_ref().and_then(|causes| causes.cause());
        own.or_else(|| self.process.causes.cause().filter(|_| load.has_boot))
    }

    /// Returns the attributes of a load that a log has told of, and notes why its time is a bound.
    fn describe(&self, load: &mut JudgedLoad, missed_ready: bool) -> Attributes {
        let mut attributes = Attributes::default();
        let Some(profile) = &self.profile else { return attributes };
        attributes.set(SERVER, Attribute::Text(profile.name.clone()));
        if let Some(version) = &self.process.version {
            attributes.set(VERSION, Attribute::Text(version.clone()));
        }
        if profile.init {
            attributes.set(INIT, Attribute::Flag(true));
        }
        let missed_ready =
            missed_ready || matches!(self.process.stage, Stage::Up { is_inferred: true, .. });
        let expects_start = self.pace == LogMode::Saved && !profile.start.is_empty();
        if load.has_boot && missed_ready {
            attributes.set(MISSED_MARKER, Attribute::Text("ready".into()));
            load.notes.push(format!(
                "Requests were served, but no line matched `{}`, so the load ends at its last marker and may have taken longer.",
                profile.ready.example()
            ));
        } else if load.has_boot && expects_start && !self.process.has_start_line() {
            attributes.set(MISSED_MARKER, Attribute::Text("start".into()));
            load.notes.push(format!(
                "No line matched `{}`, so the log may begin late and the load may have taken longer.",
                profile.start.example()
            ));
        } else if load.has_boot && self.process.preamble == Preamble::MayBeItsOwn {
            attributes.set(MISSED_MARKER, Attribute::Text("start".into()));
            load.notes.push("The lines before the server's first are left out. If they are its entry point's, the load took longer.".into());
        }
        attributes
    }

    /// Begins a load, and returns its place among the open ones.
    fn begin(&mut self, origin: Option<Stamp>, has_boot: bool, ready_signal: ReadySignal) -> usize {
        self.last_load += 1;
        self.open.push(JudgedLoad::new(self.last_load, origin, has_boot, ready_signal));
        self.open.len() - 1
    }

    /// Whether a load that begins now is part of the start that the probe is waiting for.
    fn is_at_gate(&self) -> bool {
        self.gate.is_waiting()
            || self.open.iter().any(|load| load.ready_signal == ReadySignal::Gate)
    }

    /// The server says that it is ready, after the probe did. If that is much later, the probe was wrong.
    pub(crate) fn said_ready_late(&mut self, now: Duration) {
        let Some(ProbedStart { load, ended }) = self.history.probed_start.take() else { return };
        let late = now.saturating_sub(ended);
        if late > lifecycle::QUIET.max(ended / 10) {
            let event = Event::Doubt(Doubt::ReadyAfterProbe { late }.to_string());
            self.updates.push(Update::Event { load, event });
        }
    }
}
