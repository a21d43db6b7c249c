//! Sources that work their steps out afresh from all that is known of a load.
//!
//! While the load is open, each snapshot gets their steps on a copy. They enter the load itself
//! once, as it ends.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use super::{LoadId, Tracker};
use crate::sync::lock;
use crate::timeline::{Attribute, CRITICAL, Ending, Event, Outcome, Part, Timeline, Whereabouts};

pub trait Inference: Send + Sync {
    /// The steps to add to `load`, which has those of earlier inferences. With no `ending` it is
    /// still open, and steps under way get no end. The tracker is not locked.
    fn steps(
        &self,
        load: &Timeline,
        during: Range<Instant>,
        ending: Option<&Ending>,
    ) -> Vec<Event<Instant>>;

    /// Called when a load has begun, with the tracker locked.
    fn load_opened(&self) {}
}

impl Tracker {
    pub fn infer_by(&self, inference: Arc<dyn Inference>) {
        lock(&self.inferences).push(inference);
    }

    /// Each open load and the zero of its timeline, oldest first.
    pub fn open_loads(&self) -> Vec<(LoadId, Instant)> {
        lock(&self.state).open.iter().map(|(&id, load)| (id, load.start)).collect()
    }

    pub fn set_whereabouts(&self, load: LoadId, whereabouts: Whereabouts) {
        if let Some(load) = lock(&self.state).open.get_mut(&load) {
            load.timeline.whereabouts = whereabouts;
        }
    }

    /// Adds the steps so far to a copy of an open load.
    pub(super) fn preview(&self, copy: &mut Timeline, during: Range<Instant>) {
        if !lock(&self.inferences).is_empty() {
            self.infer(copy, &during, None);
            copy.mark_critical_path(during.end - during.start);
        }
    }

    /// Returns the last steps of a load that is about to end: these, and the inferred ones.
    pub(super) fn conclude(
        &self,
        id: LoadId,
        mut events: Vec<Event<Instant>>,
        at: Instant,
        ending: &Ending,
    ) -> Vec<Event<Instant>> {
        if lock(&self.inferences).is_empty() {
            return events;
        }
        let Some((mut draft, start)) = self.inspect(id, Clone::clone).zip(self.start_of(id)) else {
            return events;
        };
        let (during, known) = (start..at.max(start), draft.spans().len());
        apply_all(&mut draft, start, &events);
        events.extend(self.infer(&mut draft, &during, Some(ending)));

        // A span is exported as it ends, so the path is found on the draft first.
        let total = during.end - start;
        let _ = draft.apply(Event::end(Part::Load, total, ending.clone()));
        let path = draft.critical_path(total);
        let mark = |index| Attribute::Flag(path.contains(index));
        if let Some(load) = lock(&self.state).open.get_mut(&id) {
            for index in 1..known {
                load.timeline.evidence_mut(index).set(CRITICAL, mark(index));
            }
            let whereabouts = &mut load.timeline.whereabouts;
            if ending.outcome == Outcome::Ok {
                whereabouts.processes.clear();
                whereabouts.stalls.iter_mut().for_each(|stall| stall.is_over = true);
            }
        }
        for event in &mut events {
            let Event::Begin { span, attributes, .. } = event else { continue };
            if let Some(index) = draft.index_of(Part::Span(*span)) {
                attributes.set(CRITICAL, mark(index));
            }
        }
        events
    }

    /// Applies each inference's events to `draft`, and returns them.
    fn infer(
        &self,
        draft: &mut Timeline,
        during: &Range<Instant>,
        ending: Option<&Ending>,
    ) -> Vec<Event<Instant>> {
        let inferences = lock(&self.inferences).clone();
        let mut events = Vec::new();
        for inference in inferences {
            let steps = inference.steps(draft, during.clone(), ending);
            apply_all(draft, during.start, &steps);
            events.extend(steps);
        }
        events
    }
}

fn apply_all(draft: &mut Timeline, start: Instant, events: &[Event<Instant>]) {
    for event in events {
        let _ = draft.apply(event.clone().map_times(|at| at.duration_since(start)));
    }
}
