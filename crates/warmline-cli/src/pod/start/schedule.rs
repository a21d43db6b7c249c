//! From a pod's creation to its node.

use std::ops::ControlFlow::Continue;

use super::timeline::PodStep;
use super::{Reconstruction, SCHEDULE, StepResult};
use crate::pod::record::{PodEvent, ROUNDING, Time};

/// A large cluster changes its answer at every try, and a row for each would say nothing.
const MAX_REFUSALS: usize = 6;
const LONG_WAIT: f64 = 30.0;

impl Reconstruction<'_> {
    pub(super) fn schedule(&mut self) -> StepResult {
        let record = self.record;
        let condition = record.pod.scheduled.as_ref();
        let scheduled = condition.and_then(|it| it.true_since());
        let scheduled = scheduled.or(record.events(&["Scheduled"]).map(|it| it.first).next());
        let scale_up = record.events(&["TriggeredScaleUp", "Nominated"]).next();
        let mut step = PodStep::new(SCHEDULE, SCHEDULE);
        if let Some(asked) = scale_up {
            let after = (asked.first - record.pod.created).max(0.0);
            step = step.detail(format!("the autoscaler asked for a node after {after:.0} s"));
        }

        match scheduled {
            Some(at) => {
                if scale_up.is_some() && at - record.pod.created > LONG_WAIT {
                    step = step.hint("keep a node spare, with a placeholder pod of low priority");
                }
                let parent = self.timeline.then(step.until(at));
                self.gates(parent, at);
                self.refusals(parent, at);
                Continue(())
            }
            // The pod was created with its node, and no kubelet has answered yet.
            None if record.pod.node.is_some() => Continue(()),
            None if !record.pod.scheduling_gates.is_empty() => {
                let gates = record.pod.scheduling_gates.join(", ");
                self.stuck_in(step, &format!("its scheduling gates hold it: {gates}"))
            }
            None => {
                let refusal = record.events(&["FailedScheduling"]).last().map(|it| &it.message);
                let refusal = condition.and_then(|it| it.message.as_ref()).or(refusal);
                let mut why = match refusal {
                    Some(refusal) => format!("unschedulable: {}", first_sentence(refusal)),
                    None => "no scheduler has looked at it".into(),
                };
                if let Some(declined) = record.events(&["NotTriggerScaleUp"]).last() {
                    why += &format!("; {}", declined.message);
                }
                self.stuck_in(step, &why)
            }
        }
    }

    /// The time before the scheduler's first answer. A gate that has been lifted leaves no event.
    fn gates(&mut self, parent: usize, scheduled: Time) {
        let record = self.record;
        let Some(answer) = record.events(&["FailedScheduling", "Scheduled"]).next() else { return };
        let until = answer.first.min(scheduled);
        let detail = match &record.history.scheduling_gates[..] {
            _ if until - record.pod.created <= ROUNDING => return,
            [] if record.pod.was_edited => {
                "it seems so: no scheduler looked until the pod was edited".into()
            }
            [] => "or a busy scheduler: none refused the pod".into(),
            gates => gates.join(", "),
        };
        let step = PodStep::new("scheduling gates", SCHEDULE).detail(detail);
        self.timeline.add(Some(parent), step.since(record.pod.created).until(until));
    }

    /// Splits the wait by the scheduler's answers. While a node is added, they are: no node, then
    /// a tainted node, and then one whose GPUs are not yet known.
    fn refusals(&mut self, parent: usize, scheduled: Time) {
        let mut refusals: Vec<&PodEvent> = self.record.events(&["FailedScheduling"]).collect();
        refusals.retain(|event| event.first < scheduled);
        refusals.dedup_by_key(|event| first_sentence(&event.message).to_owned());
        refusals.truncate(MAX_REFUSALS);
        let ends = refusals.iter().skip(1).map(|next| next.first).chain([scheduled]);
        for (refusal, end) in refusals.iter().zip(ends) {
            let step =
                PodStep::new("no node fits", SCHEDULE).detail(first_sentence(&refusal.message));
            self.timeline.add(Some(parent), step.since(refusal.first).until(end));
        }
    }
}

/// The rest of a `FailedScheduling` message is about preemption and resource claims.
fn first_sentence(message: &str) -> &str {
    message.split(". ").next().unwrap_or(message).trim_end_matches('.')
}
