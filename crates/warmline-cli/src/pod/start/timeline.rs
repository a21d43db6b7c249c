//! A start's steps while they are being found, and the load that they make.

use std::time::{Duration, SystemTime};

use warmline::__private::ids::Ids;
use warmline::__private::report::Load;
use warmline::__private::timeline::{
    Attribute, Attributes, Ending, Event, HINT, Outcome, Part, Span, Stall, Timeline,
};

use super::StartEnd;
use crate::pod::record::{ROUNDING, Time};
use crate::report_lines::digest;

const ROOT_SPAN: &str = "model.pod.start";

#[derive(Clone, Debug)]
pub(super) struct PodStep {
    name: String,
    phase: String,
    parent: Option<usize>,
    from: Time,
    pub(super) to: Time,
    ending: Ending,
    pub(super) attributes: Attributes,
    /// Whether `warmline run` has sent this step to the pod's trace itself.
    pub(super) is_exported: bool,
}

impl PodStep {
    pub(super) fn new(name: impl Into<String>, phase: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            phase: phase.into(),
            parent: None,
            from: 0.0,
            to: 0.0,
            ending: Outcome::Ok.into(),
            attributes: Attributes::default(),
            is_exported: false,
        }
    }

    pub(super) fn since(self, from: Time) -> Self {
        Self { from, ..self }
    }

    pub(super) fn until(self, to: Time) -> Self {
        Self { to, ..self }
    }

    pub(super) fn ending(self, ending: Ending) -> Self {
        Self { ending, ..self }
    }

    pub(super) fn detail(mut self, words: impl Into<String>) -> Self {
        self.attributes.set("detail", Attribute::Text(words.into()));
        self
    }

    pub(super) fn hint(mut self, words: &str) -> Self {
        self.attributes.set(HINT, Attribute::Text(words.into()));
        self
    }
}

#[derive(Debug)]
pub(super) struct TimelineBuilder {
    ids: Ids,
    origin: Time,
    /// How far the steps have got. It never goes back, whatever two clocks say.
    cursor: Time,
    steps: Vec<PodStep>,
    notes: Vec<String>,
    pub(super) doubts: Vec<String>,
    /// The attributes of the root span.
    pub(super) facts: Attributes,
    /// Where `warmline run` saw the server stand still, counted from the origin.
    stalls: Vec<Stall>,
}

impl TimelineBuilder {
    pub(super) fn new(ids: Ids, origin: Time) -> Self {
        Self {
            ids,
            origin,
            cursor: origin,
            steps: Vec::new(),
            notes: Vec::new(),
            doubts: Vec::new(),
            facts: Attributes::default(),
            stalls: Vec::new(),
        }
    }

    pub(super) fn origin(&self) -> Time {
        self.origin
    }

    pub(super) fn trace_id(&self) -> String {
        format!("{:032x}", self.ids.trace)
    }

    pub(super) fn cursor(&self) -> Time {
        self.cursor
    }

    /// The index that the next step will get.
    pub(super) fn next_index(&self) -> usize {
        self.steps.len()
    }

    /// Counts from `origin` instead.
    pub(super) fn restart_at(&mut self, origin: Time) {
        self.origin = origin;
        self.cursor = origin;
    }

    pub(super) fn skip_to(&mut self, time: Time) {
        self.cursor = self.cursor.max(time);
    }

    /// Adds a step that begins where the last one ended, and returns its index.
    pub(super) fn then(&mut self, step: PodStep) -> usize {
        let from = self.cursor;
        self.skip_to(step.to);
        self.add(None, step.since(from))
    }

    /// As [`then`](Self::then), for a step that is not worth a row if it took no time.
    pub(super) fn then_if_long(&mut self, step: PodStep) {
        if step.to > self.cursor {
            self.then(step);
        }
    }

    /// Adds a step at its own times, and returns its index.
    pub(super) fn add(&mut self, parent: Option<usize>, step: PodStep) -> usize {
        self.steps.push(PodStep { parent, ..step });
        self.steps.len() - 1
    }

    /// Takes over the stalls of a load that began at `began`. An open one goes on until `until`.
    pub(super) fn add_stalls(&mut self, load: &Load, began: Time, until: Option<Time>) {
        for mut stall in load.stalls.iter().cloned() {
            stall.start = (stall.start + began - self.origin).max(0.0);
            if let Some(until) = until.filter(|_| !stall.is_over) {
                stall.seconds = stall.seconds.max(until - self.origin - stall.start);
            }
            self.stalls.push(stall);
        }
    }

    pub(super) fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// Returns the load, and the ids of those of its spans that are exported already. All ids come
    /// from the pod's uid, so that whoever reads a start, whenever, makes one trace.
    pub(super) fn finish(self, model: &str, end: StartEnd) -> (Load, Vec<String>) {
        let Ids { trace: trace_id, span: root_id } = self.ids;
        let root = Span::new(root_id, ROOT_SPAN, Duration::ZERO);
        let started_at = SystemTime::UNIX_EPOCH + duration(self.origin);
        let mut timeline = Timeline::new(String::new(), trace_id, started_at, root);
        let offset = |time: Time| duration(time.min(end.at) - self.origin);

        let mut events = vec![Event::Name(model.into())];
        let (mut ids, mut exported) = (Vec::new(), Vec::new());
        for step in self.steps {
            let (began, parent) = (offset(step.from), step.parent.map(|parent| ids[parent]));
            let mut span = digest((root_id, parent, &step.name, began));
            while ids.contains(&span) {
                span = digest(span);
            }
            ids.push(span);
            exported.extend(step.is_exported.then(|| format!("{span:016x}")));
            if step.from > end.at + ROUNDING {
                continue;
            }
            events.push(Event::Begin {
                span,
                parent: parent.map_or(Part::Load, Part::Span),
                name: step.name,
                phase: step.phase,
                at: began,
                attributes: step.attributes,
            });
            events.push(Event::end(Part::Span(span), offset(step.to), step.ending));
        }
        events.extend(self.notes.into_iter().map(Event::Note));
        events.extend(self.doubts.into_iter().map(Event::Doubt));
        events.push(Event::Annotate { part: Part::Load, attributes: self.facts });
        events.push(Event::end(Part::Load, offset(end.at), end.ending));
        for event in events {
            // Only a log with thousands of steps is refused any, and the total stays right.
            let _ = timeline.apply(event);
        }
        timeline.whereabouts.stalls = self.stalls;
        (Load::new(&timeline, Duration::ZERO), exported)
    }
}

/// Rounds to whole milliseconds, which is how well a log's load is dated, and to no less than 0.
fn duration(seconds: f64) -> Duration {
    Duration::from_millis((seconds * 1e3).round() as u64)
}
