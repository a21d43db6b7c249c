//! How far a load's steps have got.

use warmline::__private::ids::SpanId;

use super::{RunningStep, Steps};
use crate::judge::{READINESS, Retries};
use crate::profile::{Marker, ProfileStep, StepIndex};

impl Steps {
    pub(in crate::judge) fn is_complete(&self) -> bool {
        self.is_complete
    }

    pub(in crate::judge) fn any_began(&self) -> bool {
        self.latest_step.is_some()
    }

    /// Whether `step` can be part of this load.
    pub(super) fn has(&self, step: StepIndex) -> bool {
        match self.only_step {
            Some(only) => step == only,
            None => !self.profile.steps[step].own_load,
        }
    }

    pub(super) fn requires(&self, step: StepIndex) -> bool {
        let steps = &self.profile.steps;
        // The server around may run some other engine than the one that its profile extends.
        let inner_has_begun = || {
            let first = steps.iter().position(|step| step.is_inherited && !step.optional);
            first.is_some_and(|first| self.history[first].last_begun.is_some())
        };
        let ProfileStep { optional, own_load, is_inherited, .. } = steps[step];
        self.has(step) && !optional && !own_load && (!is_inherited || inner_has_begun())
    }

    /// The latest step or one around it, if that is still at work. An earlier one that is still open
    /// has only lost its last line.
    pub(in crate::judge) fn current(&self) -> Option<&ProfileStep> {
        let latest = self.latest_step?;
        let is_current = |running: &&RunningStep| {
            self.profile.is_in(latest, running.step)
                && self.history[running.step].last_begun == Some(running.span)
        };
        let steps = self
            .running
            .iter()
            .rev()
            .filter(is_current)
            .map(|running| &self.profile.steps[running.step]);
        steps.into_iter().find(|step| step.phase != READINESS)
    }

    /// The span in which the load only waits for its server to be up.
    pub(in crate::judge) fn wait(&self) -> Option<SpanId> {
        let is_a_wait = |running: &&RunningStep| {
            let step = &self.profile.steps[running.step];
            step.phase == READINESS && step.end.is_empty()
        };
        let waiting = self.waiting.as_ref().map(|waiting| waiting.span);
        waiting.or_else(|| self.running.iter().rfind(is_a_wait).map(|running| running.span))
    }

    pub(in crate::judge) fn retries(&self) -> Retries {
        let has_failed =
            |running: &RunningStep| self.failing.iter().any(|failing| failing.rank == running.rank);
        Retries {
            failures: self.failing.iter().map(|failing| failing.times).max().unwrap_or(0),
            is_trying: self.running.iter().any(has_failed),
        }
    }

    /// A required step that has yet to end, unless the load is known to be past them all.
    pub(in crate::judge) fn unfinished(&self) -> Option<&ProfileStep> {
        let steps = &self.profile.steps;
        let last = (0..steps.len()).rfind(|&step| self.requires(step))?;
        let is_done = |step: StepIndex| {
            let history = &self.history[step];
            let runs_until_ready = steps[step].end.is_empty();
            history.last_ended.is_some() || (runs_until_ready && history.last_begun.is_some())
        };
        let is_past = (last + 1..steps.len())
            .any(|step| !self.profile.is_in(step, last) && self.history[step].last_begun.is_some());
        if is_done(last) || is_past {
            return None;
        }
        let first = (0..last).find(|&step| self.requires(step) && !is_done(step));
        Some(&steps[first.unwrap_or(last)])
    }

    /// Whether the line ends a required step whose beginning this load has not seen.
    pub(in crate::judge) fn is_ended_unbegun(&self, marker: &Marker<'_>) -> bool {
        self.profile.steps.iter().zip(&self.history).any(|(step, history)| {
            let is_unbegun = !step.begin.is_empty() && history.last_begun.is_none();
            step.is_required() && is_unbegun && marker.matches(&step.end)
        })
    }

    /// A step whose end is still to come, or the first if none has begun.
    pub(in crate::judge) fn in_progress(&self) -> Option<&ProfileStep> {
        if !self.any_began() {
            return self.profile.steps.iter().find(|step| !step.own_load);
        }
        let current = self.running.iter().filter(|running| !self.has_moved_past(running));
        current.map(|running| &self.profile.steps[running.step]).find(|step| !step.end.is_empty())
    }

    pub(super) fn missed_none_before(&self, step: StepIndex) -> bool {
        (0..step).all(|step| !self.requires(step) || self.history[step].last_begun.is_some())
    }

    /// Whether a step within `outer` shows that its beginning was missed. The last step runs until
    /// ready, so it can't have begun while one before it is to come, whatever runs beside that.
    pub(super) fn must_have_begun(&self, outer: StepIndex) -> bool {
        let has_ended = |step| !self.requires(step) || self.history[step].last_ended.is_some();
        let is_too_soon = self.profile.steps[outer].end.is_empty() && !(0..outer).all(has_ended);
        self.history[outer].last_begun.is_none() && !is_too_soon
    }

    /// Whether later steps show that this one ended unseen. A rank may lag behind the others as
    /// they begin the next step, but it can't while they finish it.
    pub(super) fn has_moved_past(&self, running: &RunningStep) -> bool {
        let others_ended = self.history[running.step].last_ended.is_some();
        let mut later = self.history.iter().enumerate().skip(running.step + 1);
        later.any(|(step, history)| {
            let ended = history.last_ended.map(|ended| ended.span);
            let sign = if others_ended { ended } else { history.last_begun };
            !self.profile.is_in(step, running.step) && sign > Some(running.span)
        })
    }
}
