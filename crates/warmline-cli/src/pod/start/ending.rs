//! Tells the judge what was seen of a pod's start, and takes its verdict.

use std::time::Duration;

use warmline::__private::timeline::{Ending, Outcome};

use super::Reconstruction;
use super::attempts::AttemptEnd;
use super::readiness::FirstReady;
use crate::judge::{Facts, Gate, Lifecycle, Observation, OpenWork, ReadySignal};
use crate::pod::record::{ContainerLog, Time};

/// The record is of the past, so nothing that the judge might wait for is still to come.
const LONG_AFTER: Duration = Duration::from_secs(1 << 32);

/// Where and how a start ends.
pub(super) struct StartEnd {
    pub(super) at: Time,
    pub(super) ending: Ending,
    /// When a probe gave up on the server.
    pub(super) killed_at: Option<Time>,
}

impl Reconstruction<'_> {
    /// The end of a start that the kubelet called ready at `passed`.
    pub(super) fn end_by_probe(&mut self, passed: Time) -> StartEnd {
        self.verdict(Gate::Passed { at: self.since_origin(passed) }, Observation::Tick, LONG_AFTER)
    }

    pub(super) fn end_by(&mut self, death: AttemptEnd) -> StartEnd {
        let (exited, at) = (Observation::Exited(death.ending), self.since_origin(death.at));
        StartEnd { killed_at: death.killed_at, ..self.verdict(self.unpassed_gate(), exited, at) }
    }

    /// The end of a start whose `Ready` can't be trusted, and whose log ends at `at`.
    pub(super) fn end_by_log(&mut self, at: Time) -> StartEnd {
        let reason = "nothing says any more when the server became ready";
        self.verdict(Gate::NoProbe, Observation::CutOff(reason.into()), self.since_origin(at))
    }

    /// The end of a start that has got no further, for this reason.
    pub(super) fn stuck(&mut self, why: &str) -> StartEnd {
        let (pod, cursor) = (&self.record.pod, self.timeline.cursor());
        let failed = |reason: &str| Observation::GaveUp(Ending::because(Outcome::Error, reason));
        let has_failed = self.server_log().and_then(ContainerLog::error).is_some();
        let (at, last) = match (pod.deleted, &pod.failure) {
            (_, Some(failure)) => (cursor, failed(failure)),
            (Some(at), _) if !has_failed => {
                let reason = format!("the pod was deleted; {why}");
                (at, Observation::Exited(Ending::because(Outcome::Cancelled, reason)))
            }
            (None, _) if pod.is_over => (cursor, failed(why)),
            (deleted, _) => (deleted.unwrap_or(self.record.now), Observation::CutOff(why.into())),
        };
        let last_line = self.server_log().and_then(ContainerLog::end).unwrap_or(cursor);
        self.verdict(Gate::Probing, last, self.since_origin(at.max(cursor).max(last_line)))
    }

    fn unpassed_gate(&self) -> Gate {
        if matches!(self.readiness, FirstReady::Earlier(_)) { Gate::NoProbe } else { Gate::Probing }
    }

    /// Feeds the judge the end of the server's own load, and then `last`.
    fn verdict(&mut self, gate: Gate, last: Observation, at: Duration) -> StartEnd {
        let log = self.server_log();
        let last_line = log.and_then(ContainerLog::end);
        let open_step = log.filter(|log| log.is_loading()).map(|log| log.step_at(Time::MAX));
        let facts = Facts {
            ready_signal: if gate == Gate::NoProbe { ReadySignal::Word } else { ReadySignal::Gate },
            gate,
            work: open_step
                .map_or(OpenWork::Idle, |step| OpenWork::Step(step.unwrap_or("the load"))),
            ..Facts::default()
        };
        let said = match log.and_then(ContainerLog::error) {
            Some(error) => {
                let reason = self.record.pod.without_private(error);
                Some(Observation::Failed(Ending::because(Outcome::Error, reason)))
            }
            // While the kubelet's probes fail, the server's ready line ends nothing.
            None if gate == Gate::Probing => None,
            None => log.and_then(ContainerLog::ready_at).map(|_| Observation::Ready),
        };

        let mut lifecycle = Lifecycle::Loading;
        if let Some((said, at)) = said.zip(last_line) {
            lifecycle = lifecycle.on(said, &facts, self.since_origin(at));
        }
        let (at, ending) = match lifecycle.on(last, &facts, at) {
            Lifecycle::Over(verdict) => {
                self.timeline.doubts.extend(verdict.doubt.map(|doubt| doubt.to_string()));
                (verdict.at, verdict.ending)
            }
            _ => (self.since_origin(self.record.now), Outcome::Incomplete.into()),
        };
        StartEnd { at: self.timeline.origin() + at.as_secs_f64(), ending, killed_at: None }
    }

    fn since_origin(&self, time: Time) -> Duration {
        Duration::try_from_secs_f64(time - self.timeline.origin()).unwrap_or_default()
    }
}
