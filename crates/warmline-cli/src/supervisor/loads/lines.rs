//! Matches each `[PHASE]` line to its load and its phase.

use std::time::{Duration, Instant, SystemTime};

use warmline::__private::drops::Reason;
use warmline::__private::ids::{Ids, new_span_id};
use warmline::__private::store::Registry;
use warmline::__private::timeline::{Ending, Event, Outcome, Part, kept_name};
use warmline::__private::tracker::{Key, NewLoad};
use warmline::__private::wire::{Id, PhaseLine, Verb, parse_traceparent};

use super::load::{LostPhase, OpenLoad};
use super::open_phases::OpenPhase;
use super::{Loads, OUTPUT, SenderId, reload};
use crate::judge::{MAX_OPEN_LOADS, Observation};
use crate::python::MarkedPhase;

/// Phases that keep coming after ready, as one for each request does, make a new load this often.
const LONGEST_RELOAD: Duration = Duration::from_secs(60);

/// Who wrote a line.
#[derive(Clone, Copy, Debug)]
pub(in crate::supervisor) struct LineAuthor {
    pub(in crate::supervisor) sender: SenderId,
    /// The writer's process id, which is known for a client of the socket.
    pub(in crate::supervisor) process: Option<u32>,
}

impl Loads {
    pub(in crate::supervisor) fn apply(&mut self, author: LineAuthor, line: &PhaseLine) {
        let at = self.instant(line.at);
        if author.sender == OUTPUT && !self.trusts_output() {
            return self.refuse_late_line(line, at);
        }
        match line.verb() {
            Verb::Begin(phase) => self.begin_phase(author, phase, line, at),
            Verb::End(phase) => self.end_phase(author.sender, phase, line, at),
            Verb::Join => {
                // The child's name for its model replaces the log's.
                let logged = self.open.iter_mut().filter(|load| self.judge.is_in_log(load.id));
                logged.for_each(|load| load.model_name = None);
                self.judge.child_joined();
                if let Some(index) = self.select_or_open(line, at) {
                    self.open[index].workers.insert(author.sender);
                    self.report_phases(index, None);
                }
            }
            Verb::HandOff => self.hand_off(author.sender, line, at),
            Verb::Ready => self.ready(author.sender, line, at),
            Verb::Fail => {
                if let Some(index) = self.select_and_annotate(line, at) {
                    self.report(index, Observation::GaveUp(line.ending()), at);
                }
            }
            Verb::Unload => self.unload(line, at),
        }
        self.settle();
    }

    /// Whether `[PHASE]` lines in the child's output count. A server that is up may log its users'
    /// text, so they count then only if it printed one while it started.
    fn trusts_output(&mut self) -> bool {
        if !self.prints_phases {
            self.prints_phases = !self.has_started();
        }
        self.prints_phases
    }

    fn refuse_late_line(&mut self, line: &PhaseLine, at: Instant) {
        // A late `ready` can only cast doubt on a start that the probe ended.
        if line.verb() == Verb::Ready {
            self.judge.said_ready_late(self.uptime(at));
            self.follow_judge();
        }
        self.inputs.cache.drops().report(Reason::BadLine, 1, || {
            "ignored a [PHASE] line that may be a user's text, as the server printed none while it started"
        });
    }

    fn report(&mut self, index: usize, observation: Observation, at: Instant) {
        self.judge.report(self.open[index].id, observation, self.uptime(at));
    }

    /// Tells the judge where a load's phases stand, and when one began or ended if one did.
    fn report_phases(&mut self, index: usize, stepped_at: Option<Instant>) {
        let load = &self.open[index];
        self.judge.phases_changed(
            load.id,
            load.phase_status(),
            stepped_at.map(|at| self.uptime(at)),
        );
    }

    /// A line's `at`, clamped to the life of the child, or else the present.
    fn instant(&self, unix_seconds: Option<f64>) -> Instant {
        let clock = &self.inputs.clock;
        let stated = unix_seconds.and_then(|seconds| {
            SystemTime::UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(seconds).ok()?)
        });
        let age =
            stated.and_then(|stated| clock.wall().duration_since(stated).ok()).unwrap_or_default();
        clock.now().checked_sub(age).map_or(self.began, |at| at.max(self.began))
    }

    /// The open load that a line is about.
    fn select(&mut self, line: &PhaseLine) -> Option<usize> {
        let Some(model) = &line.model else {
            return self.open.len().checked_sub(1);
        };
        if let Some(named) =
            self.open.iter().position(|load| load.model_name.as_ref() == Some(model))
        {
            return Some(named);
        }
        if self.is_named && *model != self.default_model {
            return None;
        }
        let first = self.open.iter().position(|load| load.model_name.is_none())?;
        self.open[first].model_name = Some(model.clone());
        if !self.is_named {
            self.record(self.open[first].key, Event::Name(model.clone()));
            self.default_model.clone_from(model);
        }
        Some(first)
    }

    fn select_or_open(&mut self, line: &PhaseLine, at: Instant) -> Option<usize> {
        self.select(line).or_else(|| self.open_for(line, at))
    }

    /// Opens a load only if there has been none: a second worker's `ready` is no new load.
    fn select_or_open_first(&mut self, line: &PhaseLine, at: Instant) -> Option<usize> {
        if self.first.is_some() { self.select(line) } else { self.open_for(line, at) }
    }

    fn select_and_annotate(&mut self, line: &PhaseLine, at: Instant) -> Option<usize> {
        let index = self.select_or_open_first(line, at)?;
        self.inputs.tracker.annotate(self.open[index].key, self.inputs.facts_of_load(line));
        Some(index)
    }

    fn open_for(&mut self, line: &PhaseLine, at: Instant) -> Option<usize> {
        if self.open.len() >= MAX_OPEN_LOADS {
            let message = || format!("ignored a [PHASE] line: {MAX_OPEN_LOADS} loads are open");
            self.inputs.cache.drops().report(Reason::SpanLimit, 1, message);
            return None;
        }
        if self.first.is_none() {
            if let Some(model) = &line.model
                && !self.is_named
            {
                self.default_model.clone_from(model);
            }
            let id = self.judge.begin_start();
            return Some(self.track_start(id, line.model.clone()));
        }
        let given = line.traceparent.as_deref().and_then(parse_traceparent);
        let ids = given.filter(|ids| *ids != self.first_ids).unwrap_or_else(Ids::random);
        let model = line.model.clone().unwrap_or_else(|| self.default_model.clone());
        let (id, is_reload) = self.judge.begin_phases(self.uptime(at), model != self.default_model);
        let mut new = NewLoad::new(model.clone(), ids, at);
        if line.verb() == Verb::Join {
            new.attributes = line.facts();
        }
        if is_reload {
            new.attributes.merge(reload());
        }
        let key = self.inputs.tracker.begin_load(new);
        Some(self.add(OpenLoad { model_name: Some(model), ..OpenLoad::new(id, key, ids.span, at) }))
    }

    /// Tells the judge if this phase is of other work than the load that it would join.
    fn split_reloads(&mut self, sender: SenderId, line: &PhaseLine, at: Instant) {
        let Some(index) = self.select(line) else { return };
        let load = &self.open[index];
        if !load.senders.contains(&sender) || at > load.start + LONGEST_RELOAD {
            self.report(index, Observation::OtherWorkBegan, at);
            self.follow_judge();
        }
    }

    fn begin_phase(&mut self, author: LineAuthor, phase: &str, line: &PhaseLine, at: Instant) {
        if self.repeating_since().is_some_and(|answered| at > answered) {
            return;
        }
        let sender = author.sender;
        self.split_reloads(sender, line, at);
        let Some(index) = self.select_or_open(line, at) else { return };
        let load = &self.open[index];
        let parent = load.phases.parent_of(line, sender).map(|parent| parent.key.part);
        let given_id = line.id.as_ref().and_then(Id::as_span);
        let span = given_id.filter(|id| !load.span_ids.contains(id)).unwrap_or_else(new_span_id);
        let mut attributes = author.process.map(crate::python::of_process).unwrap_or_default();
        attributes.merge(line.facts());
        let begin = Event::Begin {
            span,
            parent: parent.unwrap_or(load.outermost()),
            name: line.name.clone().unwrap_or_else(|| phase.into()),
            phase: phase.into(),
            at,
            attributes,
        };
        if !self.record(load.key, begin) {
            return;
        }
        let load = &mut self.open[index];
        load.span_ids.insert(span);
        load.senders.insert(sender);
        load.marked.push(MarkedPhase { span, process: author.process });
        // Only a newcomer replaces a lost worker; the others were going to run this phase anyway.
        let is_retried = |lost: &LostPhase| lost.phase == phase && sender > lost.newest_sender;
        if let Some(retried) = load.lost.iter().position(is_retried) {
            load.lost.remove(retried);
        }
        load.phases.add(OpenPhase {
            key: Key { load: load.key, part: Part::Span(span) },
            sender,
            id: line.id.clone(),
            phase: phase.into(),
            is_outermost: parent.is_none(),
        });
        self.report_phases(index, Some(at));
    }

    fn end_phase(&mut self, sender: SenderId, phase: &str, line: &PhaseLine, at: Instant) {
        let Some((index, key)) = self.find_phase(sender, phase, line) else {
            let is_repeating = self.repeating_since().is_some();
            if line.id.is_none() && !self.open.is_empty() && !is_repeating {
                let message =
                    || format!("ignored the end of `{}`, which had not begun", kept_name(phase));
                self.inputs.cache.drops().report(Reason::BadLine, 1, message);
            }
            return;
        };
        let load = &mut self.open[index];
        let ending = line.ending();
        if let Some(phase) = load.phases.remove(key) {
            load.phase_ended(&phase, &ending);
        }
        self.report_phases(index, Some(at));
        let attributes = line.facts();
        self.record(key.load, Event::End { part: key.part, began: None, at, ending, attributes });
    }

    /// The open phase that a line ends, and the index of its load.
    fn find_phase(&self, sender: SenderId, phase: &str, line: &PhaseLine) -> Option<(usize, Key)> {
        // A log can rename its load in the middle of a phase.
        let is_of_another_model = |load: &OpenLoad| {
            let names = load.model_name.as_ref().zip(line.model.as_ref());
            !self.judge.is_in_log(load.id) && names.is_some_and(|(ours, theirs)| ours != theirs)
        };
        let loads = self.open.iter().enumerate().filter(|(_, load)| !is_of_another_model(load));
        let found = loads
            .filter_map(|(index, load)| Some((index, load.phases.ended_by(line, phase, sender)?)));
        let best = found.max_by_key(|(index, open)| {
            (self.open[*index].model_name == line.model, open.sender == sender)
        });
        best.map(|(index, open)| (index, open.key))
    }

    fn hand_off(&mut self, sender: SenderId, line: &PhaseLine, at: Instant) {
        let Some(index) = self.select_or_open_first(line, at) else { return };
        let load = &mut self.open[index];
        load.workers.remove(&sender);
        // The child may know the model by another name.
        if !self.is_named {
            load.model_name = None;
        }
        self.judge.handed_off(load.id);
        self.report_phases(index, None);
    }

    fn ready(&mut self, sender: SenderId, line: &PhaseLine, at: Instant) {
        self.judge.ready_phase_line(self.uptime(at));
        let Some(index) = self.select_and_annotate(line, at) else { return };
        let workers = &mut self.open[index].workers;
        // A `ready` from anybody but a worker counts for all the workers.
        if !workers.remove(&sender) {
            workers.clear();
        }
        self.report_phases(index, None);
        self.report(index, Observation::Ready, at);
    }

    /// Ends a model's gauges, after any load of it that is over has set them.
    fn unload(&mut self, line: &PhaseLine, at: Instant) {
        let model = line.model.clone().unwrap_or_else(|| self.default_model.clone());
        for index in 0..self.open.len() {
            if self.open[index].model_name.as_ref() == Some(&model) {
                self.report(index, Observation::Unloaded, at);
            }
        }
        self.settle();
        self.inputs.unload(&model);
    }

    /// Fails the open phases of a client that has left the socket.
    pub(in crate::supervisor) fn sender_left(
        &mut self,
        LineAuthor { sender, process }: LineAuthor,
    ) {
        let who = process.map_or("a worker".into(), |id| format!("process {id}"));
        let outcome = if self.told_to_stop { Outcome::Cancelled } else { Outcome::Error };
        let at = self.now();
        for index in 0..self.open.len() {
            let load = &mut self.open[index];
            let left_open = load.phases.remove_all(|open| open.sender == sender);
            let stepped_at = (!left_open.is_empty()).then_some(at);
            for open in left_open {
                let reason = format!("{who} ended in {}", open.phase);
                let ending = Ending::because(outcome, &reason);
                load.phase_ended(&open, &ending);
                self.inputs.tracker.end(open.key, ending);
                let newest_sender = self.newest_sender;
                load.lost.push(LostPhase { phase: open.phase, reason, newest_sender });
            }
            let was_the_last = load.workers.remove(&sender) && load.workers.is_empty();
            let reason = load.lost.last().map(|lost| lost.reason.clone());
            self.report_phases(index, stepped_at);
            if was_the_last {
                let reason = reason.unwrap_or_else(|| format!("{who} ended before it was ready"));
                self.report(index, Observation::WorkersLeft(Ending::because(outcome, reason)), at);
            }
        }
        self.settle();
    }
}
