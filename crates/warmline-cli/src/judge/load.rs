//! One open load: its lifecycle, the facts that go with it, and the reasons to doubt it.

use std::time::Duration;

use warmline::__private::ids::SpanId;
use warmline::__private::timeline::{Attributes, Ending, Event, Outcome, Part};

use super::stamp::CLOCK_SLACK;
use super::steps::Steps;
use super::{
    Doubt, Facts, FailedPhase, Lifecycle, LoadId, Observation, OpenWork, ReadySignal, Scale, Stamp,
    Update,
};
use crate::cause::CauseFinder;
use crate::profile::{LoadPolicy, Marker, Name};

/// The phase in which a model that is ready waits for its server or its probe.
pub(crate) const READINESS: &str = "readiness";
/// The wait for the probe. The steps of a log never get so high a number.
const WAIT_SPAN: SpanId = 1 << 32;

#[derive(Debug)]
pub(super) struct JudgedLoad {
    pub(super) id: LoadId,
    pub(super) origin: Option<Stamp>,
    /// The load began with the server's process.
    pub(super) has_boot: bool,
    pub(super) ready_signal: ReadySignal,
    pub(super) lifecycle: Lifecycle,
    pub(super) last_step: Duration,
    pub(super) phases: Phases,

    /// The load's steps, while they are being read from the log.
    pub(super) steps: Option<Steps>,
    pub(super) is_logged: bool,
    /// The number of the last span that the log's steps have used.
    pub(super) last_span: usize,
    pub(super) name: Option<Name>,
    /// The child process that the load's lines come from, in a server that starts one for each
    /// model.
    pub(super) instance: Option<String>,
    /// The errors of this model alone, in a server of many.
    pub(super) causes: Option<CauseFinder>,
    /// The end of the step that waits for the probe, held until the verdict gives its time.
    wait: Option<Event>,

    pub(super) has_said_ready: bool,
    /// A `failed` marker ended the load, and an error in the log may explain that better.
    pub(super) failed_by_its_log: bool,
    has_dismissed_ready: bool,
    has_timed_step: bool,
    pub(super) notes: Vec<String>,
    doubts: Vec<Doubt>,
}

/// Where the phases stand that the program marks itself.
#[derive(Debug, Default)]
pub(crate) struct Phases {
    /// The first open phase that must end before the model can be ready.
    pub(crate) unfinished: Option<String>,
    /// One of our clients is in a phase that loads the model.
    pub(crate) has_client: bool,
    /// Rust children are each loading the model, which is ready when the last of them is.
    pub(crate) has_workers: bool,
    /// A `readiness` phase is open.
    pub(crate) is_waiting: bool,
    pub(crate) failed: Option<FailedPhase>,
    pub(crate) lost: Vec<String>,
}

impl JudgedLoad {
    pub(super) fn new(
        id: LoadId,
        origin: Option<Stamp>,
        has_boot: bool,
        ready_signal: ReadySignal,
    ) -> Self {
        Self {
            id,
            origin,
            has_boot,
            ready_signal,
            lifecycle: Lifecycle::Loading,
            last_step: Duration::ZERO,
            phases: Phases::default(),
            steps: None,
            is_logged: false,
            last_span: has_boot.into(),
            name: None,
            instance: None,
            causes: None,
            wait: None,
            has_said_ready: false,
            failed_by_its_log: false,
            has_dismissed_ready: false,
            has_timed_step: false,
            notes: Vec::new(),
            doubts: Vec::new(),
        }
    }

    /// The load's start on the log's clock.
    pub(super) fn start(&self) -> Duration {
        self.origin.map_or(Duration::ZERO, |origin| origin.at)
    }

    /// The load's own facts, added to those of its `server`.
    pub(super) fn facts<'a>(&'a self, server: Facts<'static>) -> Facts<'a> {
        let steps = self.steps.as_ref();
        let is_one_of_many =
            steps.is_some_and(|steps| steps.profile().loads != LoadPolicy::PerProcess);
        let work = match (self.phases.unfinished.as_deref(), steps.and_then(Steps::current)) {
            _ if self.phases.has_workers || is_one_of_many => OpenWork::Model,
            (Some(phase), _) if self.phases.has_client => OpenWork::ClientPhase(phase),
            (_, Some(step)) => OpenWork::Step(&step.name),
            (Some(phase), None) => OpenWork::PrintedPhase(phase),
            (None, None) => OpenWork::Idle,
        };
        Facts {
            ready_signal: self.ready_signal,
            gate: server.gate.since(self.start()),
            can_retract: server.can_retract && self.has_boot && self.is_logged,
            work,
            last_step: self.last_step,
            failed_phase: self.phases.failed.as_ref(),
            lost_phases: &self.phases.lost,
            retries: steps.map(Steps::retries).unwrap_or_default(),
            ..server
        }
    }

    pub(super) fn observe(
        &mut self,
        observation: Observation,
        server: Facts<'static>,
        at: Duration,
    ) {
        let before = std::mem::take(&mut self.lifecycle);
        let was_called_ready = matches!(&before, Lifecycle::Unconfirmed(sign) if !sign.is_request);
        let stated_failure = match &before {
            Lifecycle::Failing { ending, .. } if ending.outcome == Outcome::Error => {
                Some(ending.clone())
            }
            _ => None,
        };
        self.lifecycle = before.on(observation, &self.facts(server), at);
        match &self.lifecycle {
            Lifecycle::Loading => self.has_dismissed_ready |= was_called_ready,
            Lifecycle::Ready { .. } => self.has_said_ready = true,
            Lifecycle::Over(verdict) => {
                self.failed_by_its_log = stated_failure.as_ref() == Some(&verdict.ending);
            }
            _ => {}
        }
    }

    /// The log's steps, unless the load is a single `own_load` step such as a wake-up.
    pub(super) fn ordinary_steps(&self) -> Option<&Steps> {
        self.steps.as_ref().filter(|steps| steps.only_step.is_none())
    }

    /// How far the log has got, since the load's start.
    pub(super) fn now(&self) -> Duration {
        self.steps.as_ref().map_or(self.last_step, Steps::now)
    }

    pub(super) fn advance(&mut self, now: Option<Stamp>) {
        let (Some(now), Some(steps)) = (now, &mut self.steps) else { return };
        // A child's uptime counts from the line that started it.
        let is_childs_uptime = self.instance.is_some() && now.scale == Scale::Uptime;
        let first = if is_childs_uptime { Stamp { at: Duration::ZERO, ..now } } else { now };
        let origin = self.origin.get_or_insert(first);
        steps.advance(now.at.saturating_sub(origin.at), now.resolution, now.is_stale);
    }

    pub(super) fn rename(&mut self, name: Name, out: &mut Vec<Update>) {
        // A model that the first request made the server load doesn't name the server's start.
        if !self.has_boot || self.steps.as_ref().is_none_or(|steps| steps.has_boot) {
            out.push(Update::Event { load: self.id, event: Event::Name(name.text.clone()) });
        }
        self.name = Some(name);
    }

    /// Reads a marker that is about this load, and returns what it shows.
    pub(super) fn read(
        &mut self,
        marker: &Marker<'_>,
        now: Option<Stamp>,
        causes_of_process: &mut CauseFinder,
        out: &mut Vec<Update>,
    ) -> Option<Observation> {
        self.advance(now);
        if let Some(name) = marker.model(self.name.as_ref()) {
            self.rename(name, out);
        }
        let steps = self.steps.as_mut()?;
        let causes = self.causes.as_mut().unwrap_or(causes_of_process);
        let reached = steps.now();
        let effect = steps.read(marker, causes, out);
        let is_final = effect.is_final
            && (marker.profile.loads != LoadPolicy::PerProcess || steps.only_step.is_some());
        if effect.failure.is_some() {
            causes.going_down();
        }
        let observation = match effect.failure {
            Some(ending) if is_final => Observation::GaveUp(ending),
            Some(ending) => Observation::Failed(ending),
            // One rank's success doesn't make up for another's failure.
            None if effect.ended && steps.retries().failures == 0 => Observation::StepEnded,
            None if effect.began || effect.ended => Observation::StepBegan,
            None => return None,
        };
        self.last_step = self.last_step.max(steps.now());
        if effect.began || effect.ended {
            causes.got_further();
        }
        if let Some(step) = effect.overlong_step {
            self.doubt(Doubt::LongerThanLoad { step });
        }
        if let Some(now) = now.filter(|now| !now.is_stale) {
            self.has_timed_step = true;
            if now.at + CLOCK_SLACK < self.start() + reached {
                self.doubt(Doubt::Backwards);
            }
        }
        Some(observation)
    }

    pub(super) fn doubt(&mut self, doubt: Doubt) {
        if !self.doubts.contains(&doubt) {
            self.doubts.push(doubt);
        }
    }

    pub(super) fn is_doubtful(&self) -> bool {
        !self.doubts.is_empty()
    }

    /// Ends the log's steps, except that one which only waits for the server is left to [`Self::end_wait`].
    pub(super) fn end_steps(&mut self, at: Duration, ending: &Ending, out: &mut Vec<Update>) {
        let Some(mut steps) = self.steps.take() else { return };
        if ending.outcome == Outcome::Ok
            && self.origin.is_some()
            && steps.any_began()
            && !self.has_timed_step
        {
            self.doubt(Doubt::Unstamped);
        }
        let (wait, first) = (steps.wait().map(Part::Span), out.len());
        self.notes.extend(steps.close(at, ending, out));
        self.last_span = steps.last_span();
        let ends_the_wait = |update: &mut Update| matches!(update, Update::Event { event: Event::End { part, .. }, .. } if Some(*part) == wait);
        if let Some(Update::Event { event, .. }) = out.extract_if(first.., ends_the_wait).next() {
            self.wait = Some(event);
        }
    }

    /// Begins a step for the wait for the probe, unless the load is in one already.
    pub(super) fn wait_for_probe(&mut self, at: Duration, out: &mut Vec<Update>) {
        if self.wait.is_some() || self.phases.is_waiting || self.phases.has_workers {
            return;
        }
        let begin = Event::Begin {
            span: WAIT_SPAN,
            parent: Part::Load,
            name: READINESS.into(),
            phase: READINESS.into(),
            at,
            attributes: Attributes::default(),
        };
        out.push(Update::Event { load: self.id, event: begin });
        self.wait = Some(Event::end(Part::Span(WAIT_SPAN), at, Outcome::Ok.into()));
    }

    pub(super) fn end_wait(&mut self, at: Duration, ending: &Ending, out: &mut Vec<Update>) {
        if let Some(Event::End { part, began, attributes, .. }) = self.wait.take() {
            let event = Event::End { part, began, at, ending: ending.clone(), attributes };
            out.push(Update::Event { load: self.id, event });
        }
    }

    pub(super) fn close(mut self, at: Duration, ending: Ending, out: &mut Vec<Update>) {
        self.end_steps(at, &ending, out);
        self.end_wait(at, &ending, out);
        match ending.outcome {
            Outcome::Ok if self.has_dismissed_ready && self.has_said_ready => self.notes.push(
                "An earlier ready line was taken for another program's, as the steps went on after it.".into(),
            ),
            Outcome::Incomplete if self.has_dismissed_ready => self.doubt(Doubt::ReadyDismissed),
            _ => {}
        }
        let (load, origin) = (self.id, self.origin);
        let doubts = self.doubts.iter().map(|doubt| Event::Doubt(doubt.to_string()));
        let remarks = self.notes.into_iter().map(Event::Note).chain(doubts);
        out.extend(remarks.map(|event| Update::Event { load, event }));
        out.push(Update::Ended { load, at, ending, origin });
    }
}
