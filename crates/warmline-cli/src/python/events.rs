//! A found step as the events of a timeline.

use std::time::{Duration, Instant};

use warmline::__private::ids::new_span_id;
use warmline::__private::timeline::{
    Attribute, Ending, Event, Outcome, PROCESS_PID, PROCESS_TITLE, Part, RANK, THREAD_ID,
};

use super::record::StepRecord;
use super::step::{HookStep, StepKind, StepState};

/// A process that was gone this long before its load's end did not end with it.
const GONE_EARLIER: Duration = Duration::from_secs(1);

/// What a step inherits from its load and from the steps around it.
#[derive(Clone, Copy)]
pub(super) struct StepContext<'a> {
    pub(super) record: &'a StepRecord,
    pub(super) parent: Part,
    /// The phase that the program marked around the step, if it marked one.
    pub(super) phase: Option<&'a str>,
    pub(super) has_rank: bool,
    /// The enclosing step, if that has failed.
    pub(super) failed_outer_step: Option<&'a HookStep>,
    pub(super) is_in_a_step: bool,
    /// Whether the step is in a library's call, which may catch its exception.
    pub(super) is_in_a_call: bool,
    pub(super) load_end: Instant,
    pub(super) load_ending: &'a Ending,
    /// Whether the load goes on, so that `load_end` is only the present.
    pub(super) is_still_open: bool,
}

impl<'a> StepContext<'a> {
    /// For a step that is directly in a load.
    pub(super) fn load(record: &'a StepRecord, end: Instant, ending: &'a Ending) -> Self {
        Self {
            record,
            parent: Part::Load,
            phase: None,
            has_rank: false,
            failed_outer_step: None,
            is_in_a_step: false,
            is_in_a_call: false,
            load_end: end,
            load_ending: ending,
            is_still_open: false,
        }
    }
}

/// Adds the events of `step` and of those inside it.
pub(super) fn push_events(
    step: &HookStep,
    context: StepContext<'_>,
    events: &mut Vec<Event<Instant>>,
) {
    let span = new_span_id();
    let mut attributes = step.attributes();
    if let Some(rank) = step.rank
        && !context.has_rank
    {
        attributes.set(RANK, Attribute::Text(rank.to_string()));
    }
    attributes.set(PROCESS_PID, Attribute::Integer(step.process.into()));
    if let Some(title) = context.record.title_of(step.process) {
        attributes.set(PROCESS_TITLE, Attribute::Text(title));
    }
    if step.thread != u64::from(step.process) {
        attributes.set(THREAD_ID, Attribute::Integer(step.thread.cast_signed()));
    }
    let ending = ending(step, context);
    if let Some(error) = &step.error
        && ending.outcome == Outcome::Ok
        && !is_usual(error)
    {
        attributes.set("caught", Attribute::Text(error.split(':').next().unwrap_or(error).into()));
    }
    events.push(Event::Begin {
        span,
        parent: context.parent,
        name: step.name(),
        phase: context.phase.unwrap_or(step.phase()).into(),
        at: step.start,
        attributes,
    });
    let inside = StepContext {
        parent: Part::Span(span),
        failed_outer_step: (ending.outcome == Outcome::Error).then_some(step),
        is_in_a_step: true,
        is_in_a_call: context.is_in_a_call || step.kind != StepKind::Import,
        ..context
    };
    for child in &step.children {
        push_events(child, inside, events);
    }
    let is_running = step.state == StepState::Open && context.is_still_open;
    if !is_running {
        events.push(Event::end(Part::Span(span), step.end, ending));
    }
}

fn ending(step: &HookStep, context: StepContext<'_>) -> Ending {
    let load = context.load_ending;
    let went_down_with_the_load =
        has_failed(context) && step.end + GONE_EARLIER >= context.load_end;
    match (step.state, &step.error) {
        (StepState::Open | StepState::Abandoned, _) if went_down_with_the_load => load.clone(),
        (StepState::Abandoned, _) => {
            let reason = format!("process {} ended in {}", step.process, step.name());
            Ending::because(Outcome::Error, reason)
        }
        // A module may say that it is ready, or run its server, before its import ends.
        (StepState::Open, _) if step.kind == StepKind::Import => Outcome::Ok.into(),
        (StepState::Open, _) => Outcome::Incomplete.into(),
        (StepState::Ended, Some(error)) if error == "KeyboardInterrupt" => {
            Outcome::Cancelled.into()
        }
        (StepState::Ended, Some(error)) if is_failure(step, error, context) => {
            Ending::because(Outcome::Error, error)
        }
        (StepState::Ended, _) => Outcome::Ok.into(),
    }
}

fn has_failed(context: StepContext<'_>) -> bool {
    context.load_ending.outcome != Outcome::Ok && !context.is_still_open
}

/// An exception is a failure if it brought the load down, or told the program that its model would
/// not load. Libraries try one way after another, and catch the rest.
fn is_failure(step: &HookStep, error: &str, context: StepContext<'_>) -> bool {
    let first_line = error.lines().next().unwrap_or(error);
    let ended_the_load =
        context.load_ending.reason.as_ref().is_some_and(|reason| reason.contains(first_line));
    if ended_the_load {
        return true;
    }
    if step.kind == StepKind::Model && !context.is_in_a_call {
        return true;
    }
    let went_on_outwards = match context.failed_outer_step {
        Some(outer) => outer.error.is_some() && outer.end <= step.end + GONE_EARLIER,
        None => !context.is_in_a_step && has_failed(context),
    };
    went_on_outwards && !is_usual(error)
}

/// Whether programs meet this exception whenever an optional package or file is missing.
fn is_usual(error: &str) -> bool {
    let first_line = error.lines().next().unwrap_or(error);
    ["ImportError", "ModuleNotFoundError", "EntryNotFoundError", "SystemExit: 0"]
        .iter()
        .any(|usual| first_line.contains(usual))
}
