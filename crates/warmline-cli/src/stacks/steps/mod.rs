//! Samples become steps, in the time that no other step explains.
//!
//! `attention` decides when each thread's samples count, `placement` finds the step that they lie
//! in, and `flame` names them.

mod attention;
mod flame;
mod free_time;
mod placement;

use std::ops::Range;
use std::time::{Duration, Instant};

use warmline::__private::ids::new_span_id;
use warmline::__private::timeline::evidence::seconds;
use warmline::__private::timeline::{
    Attribute, Attributes, CODE_FILE, CODE_FUNCTION, CODE_LINE, Ending, Event, MAX_SPANS,
    MOSTLY_IN, OTHER, Outcome, PROCESS_PID, PROCESS_TITLE, Part, ROOT, SAMPLED, Stall, THREAD_ID,
    Timeline, WAITS_ON,
};

use self::attention::ThreadSamples;
use self::flame::SampledStep;
use self::placement::Placement;
use super::code::FunctionKind;
use super::record::SampleHistory;

const MAX_STEPS: usize = 500;
/// A function gets a step of its own from this length, and from one part in this many of the load.
const SHORTEST_STEP: Duration = Duration::from_millis(200);
const STEP_PART: u32 = 200;

/// The events that add the sampled steps to `load`. With no `ending`, it is still open. No
/// step goes on past `stopped_at`, when the server was told to stop.
pub(super) fn events(
    record: &SampleHistory,
    load: &Timeline,
    during: &Range<Instant>,
    stopped_at: Option<Instant>,
    ending: Option<&Ending>,
) -> Vec<Event<Instant>> {
    let stopped_at = stopped_at.filter(|&at| during.end - at >= SHORTEST_STEP);
    let during = &(during.start..stopped_at.unwrap_or(during.end));
    let (total, outcome) = (during.end - during.start, ending.map(|ending| ending.outcome));
    let threads = attention::threads(record, during, outcome == Some(Outcome::Ok));
    let room = MAX_STEPS.min(MAX_SPANS.saturating_sub(load.spans().len()));
    let mut shortest = SHORTEST_STEP.max(total / STEP_PART);
    let mut placed = loop {
        let placed = Placement::new(load, total, &threads, shortest).steps();
        if placed.iter().map(|placed| placed.step.count()).sum::<usize>() <= room {
            break placed;
        }
        shortest = shortest * 3 / 2;
    };
    // The first step to begin ends `boot`.
    placed.sort_by_key(|placed| placed.step.time.start);

    let mut events = Vec::new();
    for placed in &placed {
        let host = &load.spans()[placed.host];
        let context = Context {
            thread: placed.thread,
            phase: host.phase.as_deref().unwrap_or(OTHER),
            stalls: &load.whereabouts.stalls,
            during,
            is_cut_short: !matches!(outcome, Some(Outcome::Ok | Outcome::Error)),
            was_stopped: stopped_at.is_some(),
        };
        let parent = if placed.host == ROOT { Part::Load } else { Part::Span(host.id) };
        context.tell(&placed.step, parent, &mut events);
    }
    events
}

struct Context<'a> {
    thread: &'a ThreadSamples<'a>,
    phase: &'a str,
    stalls: &'a [Stall],
    during: &'a Range<Instant>,
    /// Whether the steps that run to the load's end were left unfinished.
    is_cut_short: bool,
    /// Whether `during` ends with a signal to stop, which the load outlasts.
    was_stopped: bool,
}

impl Context<'_> {
    fn tell(&self, step: &SampledStep<'_>, parent: Part, events: &mut Vec<Event<Instant>>) {
        let (span, zero) = (new_span_id(), self.during.start);
        let (name, phase, attributes) =
            (step.name.clone(), self.phase.into(), self.attributes(step));
        events.push(Event::Begin {
            span,
            parent,
            name,
            phase,
            at: zero + step.time.start,
            attributes,
        });
        for child in &step.children {
            self.tell(child, Part::Span(span), events);
        }
        let end = zero + step.time.end;
        if end < self.during.end || !self.is_cut_short {
            events.push(Event::end(Part::Span(span), end, Outcome::Ok.into()));
        } else if self.was_stopped {
            events.push(Event::end(Part::Span(span), end, Outcome::Cancelled.into()));
        }
    }

    fn attributes(&self, step: &SampledStep<'_>) -> Attributes {
        let text = |text: &str| Attribute::Text(text.into());
        let ThreadSamples { id, track, .. } = self.thread;
        let mut attributes = Attributes::default();
        attributes.set(SAMPLED, Attribute::Flag(true));
        attributes.set(PROCESS_PID, Attribute::Integer(id.pid.into()));
        attributes.set(PROCESS_TITLE, text(&track.title));
        if let Some(thread) = id.thread {
            attributes.set(THREAD_ID, Attribute::Integer(thread.cast_signed()));
        }
        if step.function.kind != FunctionKind::Process {
            attributes.set(CODE_FUNCTION, text(&step.function.name));
            attributes.set(CODE_FILE, text(&step.function.file));
        }
        if step.line > 0 {
            attributes.set(CODE_LINE, Attribute::Integer(step.line.into()));
        }
        if let Some(callee) = &step.mostly_in {
            attributes.set(MOSTLY_IN, text(callee));
        }
        if let Some(wait) = &step.waits_on {
            attributes.set(WAITS_ON, text(wait));
        }
        let has_it = |stall: &&Stall| {
            let middle = stall.start + stall.seconds / 2.0;
            stall.process.pid == id.pid
                && (seconds(step.time.start)..seconds(step.time.end)).contains(&middle)
        };
        if let Some(stall) = self.stalls.iter().find(has_it).filter(|_| step.children.is_empty()) {
            attributes.merge(stall.attributes());
        }
        attributes
    }
}

#[cfg(test)]
mod tests;
