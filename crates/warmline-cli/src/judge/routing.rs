//! Which load a marker is about, and when it begins one.

use std::sync::Arc;
use std::time::Duration;

use warmline::__private::timeline::{Attribute, Attributes, Event, Part, RELOAD};

use super::load::JudgedLoad;
use super::stamp::CLOCK_SLACK;
use super::steps::Steps;
use super::{
    Doubt, EventOrigin, Gate, Judge, LogMode, MAX_OPEN_LOADS, Observation, ReadySignal, Stamp,
    Update,
};
use crate::cause::CauseFinder;
use crate::profile::{LoadPolicy, Marker, Profile, ProfileStep};

/// An `early` line further than this before a load on demand was about something else.
const LONGEST_PREPARATION: Duration = Duration::from_secs(60);

impl Judge {
    /// The place of the open load that a line is about.
    pub(super) fn find(&self, marker: &Marker<'_>) -> Option<usize> {
        let logged =
            || self.open.iter().enumerate().filter(|(_, load)| load.ordinary_steps().is_some());
        let first = |fits: &dyn Fn(&JudgedLoad) -> bool| {
            logged().find(|(_, load)| fits(load)).map(|(place, _)| place)
        };
        let named =
            |name: Option<&str>| first(&|load| load.name.as_ref().map(|name| &*name.text) == name);
        let model = || marker.model(None).map(|name| name.text);
        if let Some(instance) = marker.instance() {
            first(&|load| load.instance.as_ref() == Some(&instance))
        } else if !marker.profile.instance.is_empty() {
            named(Some(&model()?))
        } else if marker.profile.loads == LoadPolicy::PerModel {
            // A step can begin before any line has named its model.
            named(model().as_deref()).or_else(|| named(None))
        } else {
            logged().next_back().map(|(place, _)| place)
        }
    }

    /// As [`find`](Self::find), except that a line that names no model is about them all.
    pub(super) fn loads_of(&self, marker: &Marker<'_>) -> Vec<usize> {
        if marker.is_about_one_model() {
            return Vec::from_iter(self.find(marker));
        }
        (0..self.open.len()).filter(|&place| self.open[place].ordinary_steps().is_some()).collect()
    }

    /// As [`find`](Self::find), and the line begins a load if it may.
    pub(super) fn choose(
        &mut self,
        marker: &Marker<'_>,
        is_failure: bool,
        now: Option<Stamp>,
    ) -> Option<usize> {
        if self.may_be_a_users(marker) {
            return self.find(marker);
        }
        let Profile { loads, steps, model, start, .. } = &**marker.profile;
        let open = self.find(marker);
        if open.is_some() && *loads == LoadPolicy::PerProcess {
            return open;
        }
        let steps = || steps.iter().filter(|step| !step.own_load);
        let begins = steps().any(|step| marker.matches(&step.begin));
        if let Some(place) = open {
            let is_loaded = self.open[place].steps.as_ref().is_some_and(Steps::is_complete);
            let begins_anew = *loads == LoadPolicy::OnDemand
                && steps().next().is_some_and(|step| marker.matches(&step.begin));
            if !begins || !(is_loaded || begins_anew) {
                return Some(place);
            }
            self.supersede(place, is_loaded);
        }

        let process = &self.process;
        let stated = steps().find_map(|step| stated_length(step, marker));
        let fails = steps().any(|step| marker.matches(&step.fail));
        let is_echo =
            process.prints_begins || now.is_some_and(|now| process.last_load_ended == Some(now.at));
        // The last step alone shows no start, and a launch script may print the same words.
        let awaits_start = !start.is_empty() && !process.has_start_line();
        let has_end = steps().any(|step| marker.matches(&step.begin) && !step.end.is_empty());
        let opens = (begins && (has_end || !awaits_start))
            || (!is_echo && stated.is_some())
            || (!process.is_up() && *loads != LoadPolicy::OnDemand && fails)
            || (*loads == LoadPolicy::PerProcess && (is_failure || marker.matches(model)));
        if !opens {
            return None;
        }
        let is_on_demand = *loads == LoadPolicy::OnDemand;
        let prepared_since = process.first_early_line(now, LONGEST_PREPARATION);
        let prepared_since = prepared_since
            .filter(|since| is_on_demand && begins && Some(since.at) < now.map(|now| now.at));
        let was_prepared_unseen = is_on_demand && process.has_untimed_early_line();
        let place =
            self.open_logged(marker.profile, prepared_since.or(now.map(|now| now.before(stated))))?;
        self.process.prints_begins |= begins;

        let load = &mut self.open[place];
        let began = load.now();
        load.instance = marker.instance();
        load.advance(now);
        if let Some(steps) = load.steps.as_mut().filter(|_| prepared_since.is_some()) {
            steps.prepared_since(began, &mut self.updates);
        } else if was_prepared_unseen {
            load.notes.push("The server prepared this load in lines that have no timestamps, so a request may have waited longer. `kubectl logs --timestamps`, `docker logs -t` and `warmline run` time those too.".into());
        }
        Some(place)
    }

    /// Ends a load, as a later one of the same server or model has begun.
    fn supersede(&mut self, place: usize, is_loaded: bool) {
        let load = &mut self.open[place];
        if is_loaded {
            let at = load.last_step;
            self.observe_ready(place, Observation::Ready, at, EventOrigin::Log);
        } else {
            load.doubt(Doubt::NoEnding);
            self.cut_off_load(place, None, "another load began before this one ended");
        }
    }

    /// A server may log a model's best name just after it has loaded.
    pub(super) fn rename_last_load(&mut self, marker: &Marker<'_>, now: Option<Stamp>) {
        if let Some((now, ended)) = now.zip(self.process.last_load_ended)
            && now.at < ended + CLOCK_SLACK
            && marker.profile.instance.is_empty()
            && self.open.is_empty()
            && let Some(name) = marker.model(self.process.last_model.as_ref())
            && name.is_best()
        {
            self.updates.push(Update::Event {
                load: self.last_load,
                event: Event::Name(name.text.clone()),
            });
            self.process.last_model = Some(name);
        }
    }

    /// Opens the load that the log's markers go to. It begins with the process if that was started
    /// to load it, or else at `asked_at`.
    pub(super) fn open_logged(
        &mut self,
        profile: &Arc<Profile>,
        asked_at: Option<Stamp>,
    ) -> Option<usize> {
        let has_boot = profile.loads != LoadPolicy::OnDemand && !self.process.is_up();
        if profile.loads == LoadPolicy::PerProcess && self.process.has_load {
            return None;
        }
        // A live start is open before any line, and a model that its first request loads is part of it.
        let is_waiting_for_its_log = |load: &JudgedLoad| match has_boot {
            true => load.has_boot && !load.is_logged,
            false => {
                self.gate == Gate::Requesting
                    && load.ready_signal == ReadySignal::Gate
                    && load.steps.is_none()
            }
        };
        let place = match self.open.iter().position(is_waiting_for_its_log) {
            Some(place) => place,
            // The program's own lines have ended its start, and the log has nothing to add.
            None if has_boot && self.pace == LogMode::Live && self.process.has_unlogged_start => {
                return None;
            }
            None => {
                self.begin_logged(if has_boot { self.process.origin } else { asked_at }, has_boot)?
            }
        };
        self.process.has_unlogged_start &= !has_boot;
        self.follow_steps(place, profile, has_boot).advance(asked_at);
        Some(place)
    }

    fn begin_logged(&mut self, origin: Option<Stamp>, has_boot: bool) -> Option<usize> {
        if self.open.len() >= MAX_OPEN_LOADS {
            self.history.has_overflowed = true;
            return None;
        }
        let ready_signal =
            if has_boot && self.is_at_gate() { ReadySignal::Gate } else { ReadySignal::Word };
        let place = self.begin(origin, has_boot, ready_signal);
        let (load, start) = (self.last_load, self.open[place].start());
        self.updates.push(Update::Began { load, start, has_boot });
        if !has_boot || self.profile.as_ref().is_some_and(|profile| profile.init) {
            let mut attributes = Attributes::default();
            attributes.set(RELOAD, Attribute::Flag(true));
            self.updates.push(Update::Event {
                load,
                event: Event::Annotate { part: Part::Load, attributes },
            });
        }
        Some(place)
    }

    fn follow_steps(
        &mut self,
        place: usize,
        profile: &Arc<Profile>,
        has_boot: bool,
    ) -> &mut JudgedLoad {
        let load = &mut self.open[place];
        let steps =
            load.steps.insert(Steps::new(load.id, profile.clone(), has_boot, load.last_span));
        steps.ruled_out_hints.clone_from(&self.process.ruled_out_hints);
        load.causes =
            (profile.loads != LoadPolicy::PerProcess || !has_boot).then(CauseFinder::default);
        (load.is_logged, self.process.has_load) = (true, true);
        load
    }

    /// Reads a line of a step that is a load by itself, and returns whether it was one.
    pub(super) fn read_own_load(&mut self, marker: &Marker<'_>, now: Option<Stamp>) -> bool {
        let only_step =
            |load: &JudgedLoad| Some(&marker.profile.steps[load.steps.as_ref()?.only_step?]);
        let open = self.open.iter().position(|load| only_step(load).is_some());
        let Some(place) = open.or_else(|| self.open_own_load(marker, now)) else { return false };
        let load = &mut self.open[place];
        let is_its_line = |step: &ProfileStep| {
            [&step.begin, &step.end, &step.fail].iter().any(|lines| marker.matches(lines))
        };
        if !only_step(load).is_some_and(is_its_line) {
            return false;
        }
        let observation = load.read(marker, now, &mut self.process.causes, &mut self.updates);
        let is_loaded = load.steps.as_ref().is_some_and(Steps::is_complete);
        let at = load.now();
        if is_loaded {
            self.observe_ready(place, Observation::Ready, at, EventOrigin::Log);
        } else if let Some(observation) = observation {
            self.observe(place, observation, at);
        }
        true
    }

    fn open_own_load(&mut self, marker: &Marker<'_>, now: Option<Stamp>) -> Option<usize> {
        let steps = &marker.profile.steps;
        let opens = |step: &ProfileStep| {
            step.own_load
                && marker.matches(if step.begin.is_empty() { &step.end } else { &step.begin })
        };
        let step = steps.iter().position(opens).filter(|_| !self.may_be_a_users(marker))?;
        let place = self
            .begin_logged(now.map(|now| now.before(stated_length(&steps[step], marker))), false)?;
        self.follow_steps(place, marker.profile, false).steps.as_mut()?.only_step = Some(step);
        // The start may be over but for its probe.
        let starting = self.open.iter().find_map(|load| load.name.clone());
        if let Some(name) =
            self.process.last_model.clone().or(starting).filter(|_| !self.has_many_models())
        {
            self.open[place].rename(name, &mut self.updates);
        }
        Some(place)
    }
}

fn stated_length(step: &ProfileStep, marker: &Marker<'_>) -> Option<Duration> {
    marker.find(&step.end)?.length()
}
