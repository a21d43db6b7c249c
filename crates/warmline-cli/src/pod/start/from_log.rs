//! A container's own steps, put where they belong in its pod's start.

use std::collections::HashMap;

use warmline::__private::report::{Load, Span};
use warmline::__private::timeline::{BOOT, Ending, Outcome};

use super::timeline::PodStep;
use super::{Reconstruction, StartEnd};
use crate::logs::{UNKNOWN_BEFORE, missed_marker};
use crate::pod::record::{Container, ContainerLog, LoadSource, Time};

impl Reconstruction<'_> {
    /// Steps that the log leaves open last until `end`, as the container went on in silence.
    pub(super) fn steps_from_log(
        &mut self,
        parent: Option<usize>,
        container: &Container,
        end: Option<&StartEnd>,
    ) {
        let record = self.record;
        let (Some(log), Some(started)) = (record.logs.last(container), container.started()) else {
            return;
        };
        for (index, load) in log.loads.iter().enumerate() {
            let Some(first_line) = ContainerLog::start_of(load) else { continue };
            let lacks_its_start = missed_marker(load) == Some("start");
            if lacks_its_start {
                self.timeline.note(format!(
                    "The log of {} lacks its first lines, and may have been rotated. The time \
                     before them is unattributed.",
                    container.name
                ));
            } else {
                let notes = load.notes.iter().filter(|note| *note != UNKNOWN_BEFORE);
                notes.for_each(|note| self.timeline.note(note.clone()));
                self.timeline.doubts.extend(load.doubtful.iter().cloned());
            }
            if index == 0 && parent.is_none() && !lacks_its_start {
                let is_run = matches!(log.source, LoadSource::Run { .. });
                let until =
                    if is_run { "until warmline run began" } else { "until its first line" };
                let step = PodStep::new("start process", BOOT).detail(until);
                self.timeline.add(None, step.since(started).until(first_line));
            }
            self.timeline.add_stalls(load, first_line, end.map(|end| end.at));
            let exports = log.source == LoadSource::Run { exports_spans: true };
            let is_in_trace = exports && load.trace_id.as_ref() == Some(&self.timeline.trace_id());
            self.add_spans(parent, load, end, is_in_trace);
        }
    }

    fn add_spans(
        &mut self,
        root: Option<usize>,
        load: &Load,
        end: Option<&StartEnd>,
        is_in_trace: bool,
    ) {
        let Some(origin) = ContainerLog::start_of(load) else { return };
        let mut indices = HashMap::new();
        for span in &load.spans {
            let Some(mut step) = self.step_of(span, origin) else { continue };
            step.is_exported = is_in_trace;
            if let Some(end) = end {
                let is_open = ContainerLog::leaves_open(load, span);
                if is_open {
                    step = step.until(end.at);
                }
                let was_hit = end
                    .killed_at
                    .map_or(is_open, |at| ContainerLog::covers(load, span, at - origin));
                if was_hit && end.ending.outcome != Outcome::Ok {
                    step = step.ending(end.ending.clone());
                }
            }
            let parent = span.parent.as_ref().and_then(|id| indices.get(id).copied());
            indices.insert(&span.id, self.timeline.add(parent.or(root), step));
        }
    }

    /// `None` for the load's own span.
    fn step_of(&self, span: &Span, origin: Time) -> Option<PodStep> {
        let from = origin + span.start?;
        let reason = span.error.as_ref().map(|error| self.record.pod.without_private(error));
        let mut step = PodStep::new(&span.name, span.phase.as_ref()?);
        step.attributes = span.attributes.clone();
        let step = step.ending(Ending { outcome: span.outcome, reason });
        Some(step.since(from).until(from + span.seconds?))
    }
}
