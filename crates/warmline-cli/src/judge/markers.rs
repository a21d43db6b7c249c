//! From the lines of a server's log to observations.

use std::sync::Arc;

use warmline::__private::timeline::{Ending, Outcome};

use super::after_ready::Mixing;
use super::process::Process;
use super::{Doubt, EventOrigin, Gate, Judge, Lifecycle, LogMode, Observation, Stamp, Update};
use crate::cause::CauseFinder;
use crate::profile::{LoadPolicy, Marker, Profile};

/// A marker, and when it was logged.
#[derive(Debug)]
pub(crate) struct TimedMarker<'a> {
    pub(crate) marker: Marker<'a>,
    pub(crate) now: Option<Stamp>,
    /// For a `start` or `early` marker, the time of the line before it.
    pub(crate) previous_line: Option<Stamp>,
    /// For a `start` or `early` marker, whether over a minute of other programs' lines leads up to
    /// it.
    pub(crate) follows_unowned_lines: bool,
}

pub(super) fn error(reason: &str) -> Ending {
    Ending::because(Outcome::Error, reason)
}

impl Judge {
    /// Reads by `profile` from now on. The caller gives the earlier lines again.
    pub(crate) fn read_by(&mut self, profile: Arc<Profile>) {
        self.profile = Some(profile);
        match self.pace {
            LogMode::Live => self.process.causes = CauseFinder::default(),
            LogMode::Saved => self.process = Process::new(None, Mixing::after(self.last_load)),
        }
    }

    /// Whether the lines so far leave no room for their being another server's.
    pub(crate) fn is_sure_of_profile(&self) -> bool {
        let is_server = self.profile.as_ref().is_some_and(|profile| !profile.init);
        is_server && (self.process.has_load || self.process.is_up())
    }

    pub(crate) fn has_seen_start_line(&self) -> bool {
        self.process.has_start_line()
    }

    /// Whether the server's one start is over, so that few of its lines still matter.
    pub(crate) fn is_idle(&self) -> bool {
        self.process.is_up() && !self.has_many_models()
    }

    /// Whether the server may be taking requests, and so be logging its users' text.
    pub(crate) fn is_serving(&self) -> bool {
        self.process.is_up()
            || self.profile.as_ref().is_some_and(|profile| profile.loads == LoadPolicy::OnDemand)
            || self.open.iter().any(|load| matches!(load.lifecycle, Lifecycle::Unconfirmed(_)))
    }

    /// Whether a line may be what follows a line break in a user's text, and so must begin no load.
    pub(super) fn may_be_a_users(&self, marker: &Marker<'_>) -> bool {
        self.process.prints_prefixes && self.is_serving() && !marker.has_prefix()
    }

    /// Whether a line can be left out if it has no marker and begins no error.
    pub(crate) fn can_skip_text(&self) -> bool {
        let mut of_models = self.open.iter().filter_map(|load| load.causes.as_ref());
        self.pace == LogMode::Saved
            && self.process.causes.is_calm()
            && of_models.all(CauseFinder::is_calm)
    }

    /// Takes a line that is no marker, as it may be part of an error.
    pub(crate) fn text(&mut self, text: &[u8]) {
        if self.open.is_empty() && self.is_serving() {
            return;
        }
        match self.profile.clone() {
            Some(profile) => self.look_for_causes(&Marker::unmatched(text, &profile), None),
            None => self.process.causes.read(text, || false),
        }
    }

    pub(crate) fn marker(&mut self, seen: &TimedMarker<'_>) {
        let TimedMarker { marker, now, .. } = seen;
        if let Some(now) = now {
            self.tick(now.at);
        }
        if self.history.is_log_distrusted {
            if !self.has_many_models() && marker.matches(&marker.profile.ready) {
                self.said_ready_late(now.map(|now| now.at).unwrap_or_default());
            }
            return;
        }
        // We started the process ourselves, so once it is up no second start is possible.
        let may_restart = !self.process.is_up() || self.pace == LogMode::Saved;
        let start = marker.find(&marker.profile.start).filter(|_| may_restart);
        let is_surely_its_own = start.is_some() || !self.is_serving();
        if let Some(start) = start {
            self.start_line(start.index, seen);
        } else if let Some(early) = marker.find(&marker.profile.early) {
            self.early_line(early.index, seen);
        } else if marker.matches(&marker.profile.late) {
            self.process.has_late_line = true;
        }
        if is_surely_its_own && !self.process.prints_prefixes {
            self.process.prints_prefixes = marker.has_prefix();
        }
        if self.is_idle() {
            self.marker_after_ready(marker, *now)
        } else {
            self.interpret(marker, *now)
        }
    }

    pub(super) fn interpret(&mut self, marker: &Marker<'_>, now: Option<Stamp>) {
        let profile = &**marker.profile;
        self.learn(marker);
        if let Some(model) = marker.find(&profile.unloaded).and_then(|found| found.text("model")) {
            self.updates.push(Update::Unloaded { model });
        }
        if self.has_many_models() && self.read_own_load(marker, now) {
            return;
        }
        // With a probe, there is no need to guess from requests that the server is up.
        if self.gate == Gate::NoProbe && marker.matches(&profile.serving) {
            return self.serving_line(marker, now);
        }
        if profile.instance.is_empty() {
            let ordinary = self.open.iter_mut().filter(|load| load.ordinary_steps().is_some());
            ordinary.for_each(|load| load.advance(now));
        }
        let failure = marker.failure();
        match self.choose(marker, failure.is_some(), now) {
            Some(place) => self.read_steps(place, marker, now),
            None if profile.loads == LoadPolicy::OnDemand => self.rename_last_load(marker, now),
            None => {}
        }
        self.look_for_causes(marker, now);
        if let Some(ending) = failure {
            self.process.stepped();
            for place in self.loads_of(marker) {
                let load = &mut self.open[place];
                load.last_step = load.now();
                self.observe(place, Observation::Failed(ending.clone()), self.open[place].now());
            }
        }
        if marker.matches(&profile.ready) {
            self.ready_line(marker, now);
        }
        if self.has_many_models() {
            self.report_loaded_models();
        }
    }

    /// Keeps what a line says of the process as a whole.
    fn learn(&mut self, marker: &Marker<'_>) {
        let Profile { version, hints, headless, before_ready, start, ready, steps, .. } =
            &**marker.profile;
        let process = &mut self.process;
        if process.version.is_none() {
            process.version = marker.find(version).and_then(|found| found.text("version"));
        }
        process.is_headless |= marker.matches(headless);
        for (index, hint) in hints.iter().enumerate() {
            if marker.mentions(&hint.unless) && !process.ruled_out_hints.contains(&index) {
                process.ruled_out_hints.push(index);
                let all = self.open.iter_mut().filter_map(|load| load.steps.as_mut());
                all.for_each(|steps| steps.ruled_out_hints.push(index));
            }
        }
        let ends_a_step = || steps.iter().any(|step| marker.matches(&step.end));
        if marker.matches(start) && (marker.matches(ready) || ends_a_step()) {
            process.mixing.doubt = Some(Doubt::OneLine);
        }
        if marker.matches(before_ready)
            && let Some(place) = self.find(marker)
        {
            self.process.has_announced = true;
            self.observe(place, Observation::StepBegan, self.open[place].now());
        }
    }

    fn read_steps(&mut self, place: usize, marker: &Marker<'_>, now: Option<Stamp>) {
        let load = &mut self.open[place];
        if self.process.mixing.has_interrupted()
            && load.steps.as_ref().is_some_and(|steps| steps.is_ended_unbegun(marker))
        {
            load.doubt(Doubt::EndOfAnother);
        }
        let Some(observation) = load.read(marker, now, &mut self.process.causes, &mut self.updates)
        else {
            return;
        };
        let (at, is_loaded) =
            (load.now(), load.steps.as_ref().is_some_and(|steps| steps.is_complete()));
        self.process.stepped();
        // Other engines of the same process may be still to finish, so this is no stated end.
        if self.observe(place, observation, at) && is_loaded && self.process.is_headless {
            self.observe(
                place,
                Observation::ReadyLine { unfinished: None, is_announced: false },
                at,
            );
        }
    }

    fn look_for_causes(&mut self, marker: &Marker<'_>, now: Option<Stamp>) {
        let is_plain =
            self.pace == LogMode::Saved && marker.is_listed() && !marker.may_begin_an_error();
        let read = |causes: &mut CauseFinder| {
            if let Some(now) = now {
                causes.advance(now.at);
            }
            let is_failure = marker.failure().is_some();
            if is_failure {
                causes.going_down();
            }
            // The line that announces a failure is a launcher's, which says little.
            match marker.cause().filter(|_| !is_failure) {
                Some(found) => causes.read_listed(found.index, &marker.reason(&found)),
                None if is_plain && !is_failure && causes.is_calm() => {}
                None => causes.read(marker.text(), || marker.matches(&marker.profile.harmless)),
            }
        };
        if !marker.is_about_one_model() {
            read(&mut self.process.causes);
        }
        if self.has_many_models() {
            for place in self.loads_of(marker) {
                self.open[place].causes.iter_mut().for_each(read);
            }
        }
    }

    fn ready_line(&mut self, marker: &Marker<'_>, now: Option<Stamp>) {
        if let Some(place) = self.find(marker).filter(|_| !self.has_many_models()) {
            let load = &self.open[place];
            let unfinished = load.steps.as_ref().and_then(|steps| steps.unfinished());
            let observation = Observation::ReadyLine {
                unfinished: unfinished.map(|step| step.name.clone()),
                is_announced: self.process.has_announced || marker.profile.before_ready.is_empty(),
            };
            self.observe_ready(place, observation, load.now(), EventOrigin::Log);
        } else {
            self.process.came_up(now.map(|now| now.at).unwrap_or_default(), false);
        }
        if self.process.is_up() {
            self.count_ready_line(marker, now);
        }
    }

    /// Reads a line that only a running server prints.
    fn serving_line(&mut self, marker: &Marker<'_>, now: Option<Stamp>) {
        let now = now.map(|now| now.at).unwrap_or_default();
        let place = match marker.profile.loads {
            LoadPolicy::PerProcess => self.find(marker),
            LoadPolicy::PerModel => None,
            // The server may be serving another model, so the line counts only if the log never
            // ends the load.
            LoadPolicy::OnDemand => match self.find(marker).filter(|_| self.pace == LogMode::Saved)
            {
                None => return,
                place => place,
            },
        };
        let Some(place) = place else {
            self.process.came_up(now, true);
            return self.report_loaded_models();
        };
        let load = &self.open[place];
        let unfinished = load
            .steps
            .as_ref()
            .and_then(|steps| steps.unfinished().or_else(|| steps.in_progress()));
        let unfinished = unfinished.map(|step| step.name.clone());
        let observation = Observation::Serving { unfinished, last_marker: load.now() };
        self.observe(place, observation, now.saturating_sub(load.start()));
    }

    /// In a server of many models, one that has loaded is ready once its server is up.
    pub(super) fn report_loaded_models(&mut self) {
        let is_on_demand =
            self.profile.as_ref().is_some_and(|profile| profile.loads == LoadPolicy::OnDemand);
        let mut place = 0;
        while let Some(load) = self.open.get_mut(place) {
            let at = load.now();
            let is_ready = load.steps.as_mut().is_some_and(|steps| {
                // A server may start with no model.
                let is_loaded = steps.is_complete() || (steps.has_boot && !steps.any_began());
                let is_ready = is_loaded && (is_on_demand || self.process.is_up());
                if !is_ready {
                    steps.wait_if_complete(&mut self.updates);
                }
                is_ready
            });
            place += usize::from(
                !is_ready || self.observe_ready(place, Observation::Ready, at, EventOrigin::Log),
            );
        }
    }
}
