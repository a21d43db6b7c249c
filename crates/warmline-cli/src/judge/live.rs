//! What only a supervisor can see: `[PHASE]` lines, the probe, the request and the exit. Its times
//! count from the start of the server's process.

use std::time::Duration;

use warmline::__private::timeline::{Ending, Outcome};

use super::lifecycle::PHASE_PATIENCE;
use super::process::Stage;
use super::{
    EventOrigin, Gate, Judge, Lifecycle, LoadId, LogMode, Observation, Phases, ReadySignal, Stamp,
};
use crate::cause::ProcessExit;
use crate::profile::LoadPolicy;

/// Whether to send the first request.
pub(crate) enum Turn {
    Now,
    Later,
    /// The start is over.
    Never,
}

impl Judge {
    pub(crate) fn live(has_probe: bool) -> Self {
        let gate = if has_probe { Gate::Probing } else { Gate::NoProbe };
        let mut judge = Self { pace: LogMode::Live, gate, ..Self::default() };
        judge.process.origin = Some(Stamp::seen(Duration::ZERO));
        judge
    }

    pub(crate) fn gate(&self) -> Gate {
        self.gate
    }

    /// Whether the start is over, and the server may be logging its users' text.
    pub(crate) fn has_started(&self) -> bool {
        let is_up = self.gate.has_answered() || self.is_serving();
        self.history.any_ready || (is_up && !self.is_at_gate())
    }

    /// When the server came up, if it has.
    pub(crate) fn up_since(&self) -> Option<Duration> {
        match self.process.stage {
            Stage::Up { since, .. } => Some(since),
            _ => None,
        }
    }

    /// From now on the log can only show that the probe was too early.
    pub(crate) fn distrust_log(&mut self) {
        self.history.is_log_distrusted = true;
    }

    /// The server has had a client, before anything was known of its start.
    pub(crate) fn served_a_client(&mut self, now: Duration) {
        self.process.came_up(now, true);
        self.distrust_log();
    }

    /// A Rust child reports a load itself, so its log would tell of the same one again.
    pub(crate) fn child_joined(&mut self) {
        self.distrust_log();
        for load in &mut self.open {
            if load.steps.take().is_some() {
                (load.lifecycle, load.is_logged) = (Lifecycle::Loading, false);
            }
        }
    }

    /// Begins the load that began with the process.
    pub(crate) fn begin_start(&mut self) -> LoadId {
        let ready_signal = if self.is_at_gate() { ReadySignal::Gate } else { ReadySignal::Word };
        self.process.has_unlogged_start = true;
        self.begin(self.process.origin, true, ready_signal);
        self.last_load
    }

    /// Begins the log's first load now, so that a server that dies before its first marker has one.
    pub(crate) fn expect_a_load(&mut self) {
        if let Some(profile) =
            self.profile.clone().filter(|profile| profile.loads != LoadPolicy::OnDemand)
        {
            self.open_logged(&profile, self.process.origin);
        }
    }

    /// Begins a later load for a `[PHASE]` line. Returns its id, and whether it is a reload.
    pub(crate) fn begin_phases(&mut self, at: Duration, is_another_model: bool) -> (LoadId, bool) {
        let ready_signal = if self.is_at_gate() {
            ReadySignal::Gate
        } else if !self.history.any_ready && !self.gate.has_answered() {
            ReadySignal::Word
        } else if self.history.says_ready && is_another_model {
            ReadySignal::WordOrLastPhase
        } else {
            ReadySignal::LastPhase
        };
        let is_reload = !matches!(ready_signal, ReadySignal::Gate | ReadySignal::Word);
        // Long after the probe, a `ready` line is about this new load and not about the start.
        self.history.probed_start.take_if(|start| is_reload && at > start.ended + PHASE_PATIENCE);
        self.begin(Some(Stamp::seen(at)), false, ready_signal);
        (self.last_load, is_reload)
    }

    fn place_of(&self, load: LoadId) -> Option<usize> {
        self.open.binary_search_by_key(&load, |load| load.id).ok()
    }

    /// A load's phases have changed. If one began or ended, that was at `stepped_at`.
    pub(crate) fn phases_changed(
        &mut self,
        load: LoadId,
        phases: Phases,
        stepped_at: Option<Duration>,
    ) {
        let Some(place) = self.place_of(load) else { return };
        let load = &mut self.open[place];
        load.phases = phases;
        if let Some(at) = stepped_at {
            load.last_step = load.last_step.max(at.saturating_sub(load.start()));
        }
    }

    pub(crate) fn report(&mut self, load: LoadId, observation: Observation, at: Duration) {
        let Some(place) = self.place_of(load) else { return };
        let at = at.saturating_sub(self.open[place].start());
        match observation {
            Observation::Ready => {
                self.observe_ready(place, observation, at, EventOrigin::PhaseLine)
            }
            _ => self.observe(place, observation, at),
        };
    }

    /// The program has printed a `ready` line, for whichever load.
    pub(crate) fn ready_phase_line(&mut self, at: Duration) {
        self.history.says_ready = true;
        self.said_ready_late(at);
    }

    /// A launcher has passed the load to its child, which will say when it is ready.
    pub(crate) fn handed_off(&mut self, load: LoadId) {
        self.history.is_log_distrusted = false;
        let Some(place) = self.place_of(load) else { return };
        if self.open[place].ready_signal != ReadySignal::Gate {
            self.open[place].ready_signal = ReadySignal::Word;
        }
    }

    /// Whether the load's steps are being read from the log.
    pub(crate) fn is_in_log(&self, load: LoadId) -> bool {
        self.place_of(load).is_some_and(|place| self.open[place].steps.is_some())
    }

    /// The loads that wait for the probe and the request.
    pub(crate) fn loads_at_gate(&self) -> Vec<LoadId> {
        self.open
            .iter()
            .filter(|load| load.ready_signal == ReadySignal::Gate)
            .map(|load| load.id)
            .collect()
    }

    /// When a step of a load at the gate last began or ended.
    pub(crate) fn last_step_at_gate(&self) -> Duration {
        let at_gate = self.open.iter().filter(|load| load.ready_signal == ReadySignal::Gate);
        at_gate.map(|load| load.start() + load.last_step).max().unwrap_or_default()
    }

    pub(crate) fn set_gate(&mut self, gate: Gate) {
        let was_probing = std::mem::replace(&mut self.gate, gate).is_probing();
        if let Gate::Passed { at } | Gate::RequestDue { since: at } = gate
            && was_probing
            && self.has_many_models()
        {
            self.open.iter_mut().for_each(|load| load.advance(Some(Stamp::seen(at))));
            self.process.came_up(at, false);
            self.report_loaded_models();
        }
    }

    /// Allows the first request if nothing is still loading, and then ends the steps before it.
    pub(crate) fn begin_request(&mut self, now: Duration) -> Turn {
        let Gate::RequestDue { since } = self.gate else { return Turn::Never };
        let server = self.server_facts();
        let mut doubts = Vec::new();
        for load in self.open.iter().filter(|load| load.ready_signal == ReadySignal::Gate) {
            let [since, now] = [since, now].map(|time| time.saturating_sub(load.start()));
            match load.lifecycle.after_probe(&load.facts(server), since, now) {
                Some(verdict) => doubts.push(verdict.doubt),
                None => return Turn::Later,
            }
        }
        if doubts.is_empty() {
            self.gate = Gate::Passed { at: now };
            return Turn::Never;
        }
        self.gate = Gate::Requesting;
        self.process.came_up(now, false);
        for (load, doubt) in
            self.open.iter_mut().filter(|load| load.ready_signal == ReadySignal::Gate).zip(doubts)
        {
            let at = now.saturating_sub(load.start());
            doubt.into_iter().for_each(|doubt| load.doubt(doubt));
            load.end_steps(at, &Outcome::Ok.into(), &mut self.updates);
            load.end_wait(at, &Outcome::Ok.into(), &mut self.updates);
        }
        Turn::Now
    }

    /// What the output says of why the server ended so. With `quotes_last_lines`, anything will do.
    pub(crate) fn explain(&self, death: ProcessExit, quotes_last_lines: bool) -> Option<String> {
        let causes = &self.process.causes;
        let of_a_model = self.open.iter().find_map(|load| load.causes.as_ref()?.cause_of(death));
        let announced = || {
            self.open.iter().find_map(|load| match &load.lifecycle {
                Lifecycle::Failing { ending, .. } => ending.reason.clone(),
                _ => None,
            })
        };
        let last_lines = || causes.explain(death).filter(|_| quotes_last_lines);
        of_a_model.or_else(|| causes.cause_of(death)).or_else(announced).or_else(last_lines)
    }

    /// The server's process is gone, and all that it said has been read.
    pub(crate) fn exited(&mut self, exit: &Ending, now: Duration) {
        self.tick(now);
        while let Some(load) = self.open.first() {
            self.report(load.id, Observation::Exited(exit.clone()), now);
        }
    }
}
