//! Carries the judge's decisions out. Before a load ends, each source may add the steps that it found.

use std::time::{Duration, Instant};

use warmline::__private::ids::Ids;
use warmline::__private::timeline::{Ending, Event, Outcome, Part};
use warmline::__private::tracker::NewLoad;

use super::load::OpenLoad;
use super::{Loads, reload};
use crate::judge::{LoadId, READINESS, Update};
use crate::python;

/// With no load open, a tick only looks for models that were loaded or dropped without a log line.
const IDLE_POLL: Duration = Duration::from_secs(1);

impl Loads {
    /// Ends the loads that time alone has settled. Returns how soon the next tick is due.
    pub(crate) fn tick(&mut self) -> Duration {
        self.settle();
        self.record_python_loads(false);
        for model in self.runners.dropped() {
            self.inputs.unload(&model);
        }
        if self.open.is_empty() { IDLE_POLL } else { python::POLL }
    }

    /// Ends every load that is over.
    pub(super) fn settle(&mut self) {
        self.judge.tick(self.uptime(self.now()));
        self.follow_judge();
    }

    /// Ends the open loads. Call it once the child is gone and all its output has been read.
    pub(crate) fn child_ended(&mut self, exit: &Ending) {
        self.request_repeated(Err("had no answer when the server exited".into()));
        self.settle();
        self.judge.exited(exit, self.uptime(self.now()));
        self.follow_updates(true);
        self.record_python_loads(true);
        // Dropping the hook removes its folder.
        self.python = None;
    }

    pub(super) fn follow_judge(&mut self) {
        self.follow_updates(false);
    }

    fn follow_updates(&mut self, child_has_ended: bool) {
        for update in Vec::from_iter(self.judge.updates()) {
            match update {
                Update::Began { load, start, has_boot } => self.track_logged(load, start, has_boot),
                Update::Event { load, event } => self.record_judged(load, event),
                Update::Details { load, part, details } => {
                    let attributes = details.into_attributes();
                    self.record_judged(load, Event::Annotate { part, attributes });
                }
                Update::Ended { load, at, ending, .. } => {
                    let Some(index) = self.index_of(load) else { continue };
                    let load = self.open.remove(index);
                    self.close(load, at, ending, child_has_ended);
                }
                Update::Unloaded { model } => self.inputs.unload(&model),
            }
        }
    }

    /// Gives the tracker a load that the log has begun.
    fn track_logged(&mut self, id: LoadId, start: Duration, has_boot: bool) {
        if has_boot && start.is_zero() && self.first.is_none() {
            self.track_start(id, None);
            return;
        }
        let (ids, start) = (Ids::random(), self.began + start);
        let mut new = NewLoad::new(self.default_model.clone(), ids, start);
        if !has_boot {
            new.attributes = reload();
        }
        let key = self.inputs.tracker.begin_later_load(new, has_boot);
        self.add(OpenLoad::new(id, key, ids.span, start));
    }

    fn record_judged(&mut self, id: LoadId, event: Event) {
        let Some(index) = self.index_of(id) else {
            if let (Event::Doubt(doubt), Some((first, key))) = (event, self.first)
                && first == id
            {
                crate::say(format!("the start's time is doubtful: {doubt}"));
                self.inputs.tracker.doubt_finished(key, doubt);
            }
            return;
        };
        let load = &mut self.open[index];
        let is_a_wait = matches!(&event, Event::Begin { name, .. } if name == READINESS);
        let mut event = event.with_ids_after(load.first_span).map_times(|at| load.start + at);
        match &mut event {
            // One name can't serve for a server's many models.
            Event::Name(_) if self.is_named && !self.judge.has_many_models() => return,
            Event::Name(model) => load.model_name = Some(model.clone()),
            Event::Begin { parent, .. } if *parent == Part::Load => *parent = load.outermost(),
            _ => {}
        }
        if is_a_wait {
            self.record_own_step(index, event);
        } else {
            self.record(self.open[index].key, event);
        }
    }

    /// Begins `readiness` or `first_request`. Unlike a server's step, it turns no time into `boot`.
    pub(super) fn record_own_step(&self, index: usize, begin: Event<Instant>) {
        let load = &self.open[index];
        self.record(load.key, Event::end(Part::Boot, load.start, Outcome::Ok.into()));
        self.record(load.key, begin);
    }

    fn close(&mut self, mut load: OpenLoad, at: Duration, ending: Ending, child_has_ended: bool) {
        let (at, ending) = (load.start + at, load.memory_kills.explain(ending));
        let is_ready = ending.outcome == Outcome::Ok;
        let ends_with_it = load.phases.remove_all(|open| match is_ready {
            true => open.phase == READINESS,
            false => child_has_ended,
        });
        for part in
            ends_with_it.iter().map(|open| open.key.part).chain(load.request.map(Part::Span))
        {
            self.record(load.key, Event::end(part, at, ending.clone()));
        }
        let steps = self.python_steps(&load, at, &ending);
        let steps = steps.into_iter().map(|step| self.without_private(step)).collect();
        let end = self.without_private(Event::end(Part::Load, at, ending));
        self.inputs.tracker.apply_after(load.key, steps, end);

        if is_ready && let Some((model, profile)) = load.model_name.zip(self.judge.profile()) {
            self.runners.loaded(model, profile);
        }
    }

    fn python_steps(&self, load: &OpenLoad, end: Instant, ending: &Ending) -> Vec<Event<Instant>> {
        let tracker = &self.inputs.tracker;
        let Some(hook) = &self.python else { return Vec::new() };
        let Some(start) = tracker.start_of(load.key) else { return Vec::new() };
        let Some(timeline) = tracker.inspect(load.key, Clone::clone) else { return Vec::new() };
        hook.explain(&python::LoadToExplain {
            timeline: &timeline,
            during: start..end,
            ending,
            marked: &load.marked,
            is_named: self.is_named || load.model_name.is_some(),
            others_are_open: !self.open.is_empty(),
        })
    }

    /// Records the models that a Python server has loaded since it was ready.
    fn record_python_loads(&mut self, child_has_ended: bool) {
        let Some(hook) = &self.python else { return };
        let loads = if !self.open.is_empty() {
            python::LoadStatus::Open
        } else if self.first.is_some() || self.judge.profile().is_some() {
            python::LoadStatus::Over
        } else {
            python::LoadStatus::NoneYet
        };
        for found in hook.poll(loads, child_has_ended) {
            let new = NewLoad::new(found.model, Ids::random(), found.during.start);
            let new = NewLoad { attributes: reload(), ..new };
            let key = self.inputs.tracker.begin_later_load(new, false);
            let end = Event::end(Part::Load, found.during.end, found.ending);
            for event in found.events.into_iter().chain([end]) {
                self.record(key, event);
            }
        }
    }
}
