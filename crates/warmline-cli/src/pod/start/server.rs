//! From the start of the server's container to Ready.

use std::ops::ControlFlow::Break;

use warmline::__private::timeline::{Attribute, Outcome};

use super::readiness::{FirstReady, SLACK};
use super::ready_delay::{ReadyDelay, STATUS_LAG};
use super::setup::post_start_hook;
use super::timeline::PodStep;
use super::{
    BATCH, FAILING_PROBE, OTHER_CONTAINER, POD_SETUP, PROBE_LAG, RESTART, Reconstruction, StartEnd,
    StepResult,
};
use crate::pod::record::{Container, ContainerLog, ContainerRole, LoadSource, ROUNDING, Time};

const LONG_LAG: f64 = 10.0;

impl Reconstruction<'_> {
    /// `later` are the containers that the kubelet starts after the server.
    pub(super) fn serve(&mut self, server: &Container, later: &[&Container]) -> StepResult {
        if server.exit().is_some_and(|exit| exit.start_error.is_some()) {
            self.died_in(PodStep::new("start container", POD_SETUP).detail(&server.name), server)?;
        }
        let log = self.record.logs.last(server);
        let answered = log.and_then(ContainerLog::ready_at);
        if let Some(end) = self.end_of_batch(server, log) {
            self.steps_from_log(None, server, None);
            return Break(end);
        }
        self.explain_missing_steps(server, log);

        if let Some(death) = self.death(server) {
            server.last.iter().for_each(|attempt| self.count_kill(server, attempt, &death));
            let end = self.end_by(death);
            self.steps_from_log(None, server, Some(&end));
            if let Some(answered) =
                answered.filter(|&at| Some(at) > end.killed_at && end.killed_at.is_some())
            {
                self.timeline.skip_to(answered);
                let step =
                    PodStep::new("grace period", RESTART).detail("it did not stop on SIGTERM");
                self.timeline.then_if_long(step.ending(Outcome::Cancelled.into()).until(end.at));
            }
            return Break(end);
        }
        let Some(answered) = answered else {
            let end = self.end_without_an_answer(server, log);
            self.steps_from_log(None, server, Some(&end));
            return Break(end);
        };

        self.steps_from_log(None, server, None);
        self.timeline.skip_to(answered);
        let ready = match self.readiness {
            FirstReady::At(ready) => Some(ready),
            FirstReady::NotYet => {
                self.doubt_long_wait(server, answered);
                None
            }
            FirstReady::Earlier(_) => {
                self.timeline.note("The start ends at the server's own ready line.".into());
                return Break(self.end_by_log(answered));
            }
        };
        // Until the server is ready, the later containers cost the start nothing.
        for container in later {
            if self.first_start(container).is_none_or(|started| started > answered) {
                self.set_up(container)?;
            }
        }
        let Some(ready) = ready else {
            let why = format!("the server says that it is ready, but {}", self.what_is_not_ready());
            let step = self.wait_that_goes_on(server, answered);
            return self.stuck_in(step, &why);
        };
        if answered > ready + ROUNDING {
            self.doubt_early_readiness();
        } else {
            self.until_ready(server, answered, ready);
        }
        Break(self.end_by_probe(ready))
    }

    /// A batch pod's start is over when its model is loaded, or at once if it loads none.
    fn end_of_batch(&mut self, server: &Container, log: Option<&ContainerLog>) -> Option<StartEnd> {
        let has_failed = server.exit().is_some_and(|exit| exit.code != 0);
        let started = server.started().filter(|_| self.record.pod.is_batch)?;
        if let Some(answered) = log.and_then(ContainerLog::ready_at) {
            return Some(self.end_by_log(answered));
        }
        let is_loading = server.exit().is_none() && log.is_some_and(|log| !log.loads.is_empty());
        if has_failed || is_loading {
            return None;
        }
        self.timeline.facts.set(BATCH, Attribute::Flag(true));
        let state = if server.exit().is_some() { "ran to its end" } else { "runs with no probe" };
        self.timeline.note(format!(
            "{} {state}, and its log tells of no model that became ready. So this is the time \
             until its container started.",
            server.name
        ));
        // With no probe, the kubelet calls a container ready as it starts.
        Some(self.end_by_probe(started))
    }

    /// The end of a start whose log has no ready line, or can't be read.
    fn end_without_an_answer(
        &mut self,
        server: &Container,
        log: Option<&ContainerLog>,
    ) -> StartEnd {
        match self.readiness {
            FirstReady::At(ready) => {
                if !log.is_some_and(ContainerLog::is_loading)
                    && ready - self.timeline.cursor() <= ROUNDING
                {
                    self.remark_on_missing_probes(server, log);
                }
                self.end_by_probe(ready)
            }
            FirstReady::Earlier(_) => {
                self.end_by_log(log.and_then(ContainerLog::end).unwrap_or(self.timeline.cursor()))
            }
            FirstReady::NotYet => {
                let mut why = self.what_is_not_ready();
                let earlier_log = self.record.logs.previous(server);
                if let Some(previous) = &server.previous
                    && let Some(death) = self.death_of(server, previous, earlier_log)
                {
                    why +=
                        &format!("; its last attempt {}", death.ending.reason.unwrap_or_default());
                }
                self.stuck(&why)
            }
        }
    }

    /// Adds the steps from the server's ready line to the pod's `Ready`.
    fn until_ready(&mut self, server: &Container, answered: Time, ready: Time) {
        let pod = &self.record.pod;
        let containers_ready = pod.containers_ready.as_ref().and_then(|it| it.true_since());
        let has_gates = !pod.readiness_gates.is_empty();
        let noticed = if has_gates { containers_ready.unwrap_or(ready) } else { ready };

        let expected = server.noticed_by(self.timeline.cursor());
        match ReadyDelay::of(self.record, server, answered, noticed) {
            Some(ready_delay) => self.timeline.then_if_long(step_of(ready_delay).until(noticed)),
            None if noticed <= expected + STATUS_LAG => self.probe_lag(server, noticed),
            None => {
                self.timeline.note(format!(
                    "The probes' periods don't explain the {:.0} s from the server's ready line to \
                     Ready, and no event does.",
                    noticed - answered
                ));
                self.timeline.skip_to(noticed);
            }
        }
        self.timeline.then_if_long(self.readiness_gates().until(ready));
    }

    /// What a pod waits for whose server has said that it is ready.
    fn wait_that_goes_on(&self, server: &Container, answered: Time) -> PodStep {
        let pod = &self.record.pod;
        let until = pod.deleted.unwrap_or(self.record.now);
        match pod.containers.iter().find(|it| it.role != ContainerRole::Init && !it.is_ready) {
            _ if !server.is_ready && until > server.noticed_by(answered) + STATUS_LAG => {
                step_of(ReadyDelay::FailingProbe)
            }
            Some(other) if server.is_ready => step_of(ReadyDelay::Container(other)),
            None if !pod.readiness_gates.is_empty() => self.readiness_gates(),
            _ => PodStep::new(PROBE_LAG, PROBE_LAG),
        }
    }

    fn readiness_gates(&self) -> PodStep {
        PodStep::new("readiness gates", PROBE_LAG)
            .detail(self.record.pod.readiness_gates.join(", "))
    }

    fn probe_lag(&mut self, server: &Container, noticed: Time) {
        let mut lag = PodStep::new(PROBE_LAG, PROBE_LAG);
        let probes = [("startup", server.startup_probe), ("readiness", server.readiness_probe)];
        let mut periods = Vec::new();
        for (kind, probe) in probes {
            periods.extend(probe.map(|probe| format!("{kind} probe every {} s", probe.period)));
        }
        if !periods.is_empty() {
            lag = lag.detail(periods.join(", "));
        }
        if noticed - self.timeline.cursor() > LONG_LAG {
            lag = lag.hint("probe more often, and with no initialDelaySeconds");
        }
        self.timeline.then(lag.until(noticed));
    }

    fn what_is_not_ready(&self) -> String {
        let pod = &self.record.pod;
        let describe = |container: &Container| match (self.death(container), &container.waiting) {
            (Some(death), _) => death.ending.reason.unwrap_or_default(),
            (None, Some(waiting)) => format!("{} is in {}", container.name, waiting.reason),
            (None, None) => format!("{} has not passed its probes", container.name),
        };
        let unready =
            pod.containers.iter().filter(|it| it.role != ContainerRole::Init && !it.is_ready);
        let unready: Vec<_> = unready.map(describe).collect();
        if !unready.is_empty() {
            unready.join("; ")
        } else if !pod.readiness_gates.is_empty() {
            format!("the pod waits for its readiness gates: {}", pod.readiness_gates.join(", "))
        } else {
            "the pod is not Ready".into()
        }
    }

    /// Advice would take an unready pod's age for the least time that its server needs.
    fn doubt_long_wait(&mut self, server: &Container, answered: Time) {
        let until = self.record.pod.deleted.unwrap_or(self.record.now);
        if until > server.noticed_by(answered) + SLACK {
            let doubt = "The server said that it was ready, and the pod has waited for something \
                         else since. So the total is not the time that a start needs.";
            self.timeline.doubts.push(doubt.into());
        }
    }

    fn doubt_early_readiness(&mut self) {
        let doubt = "The pod was Ready while its server's log was still loading, so this ends at the \
                     server's ready line. Does a readiness probe wait for the model?";
        self.timeline.doubts.push(doubt.into());
    }

    /// A pod with no probe is Ready as its container starts, before a server has logged a line.
    fn remark_on_missing_probes(&mut self, server: &Container, log: Option<&ContainerLog>) {
        if server.startup_probe.or(server.readiness_probe).is_some() {
            return;
        }
        let remark = format!(
            "{} has no readiness probe, so Ready doesn't tell when it could answer.",
            server.name
        );
        let serves_a_model = server.has_accelerator || log.is_some_and(ContainerLog::is_recognised);
        if serves_a_model { self.timeline.doubts.push(remark) } else { self.timeline.note(remark) }
    }

    fn explain_missing_steps(&mut self, server: &Container, log: Option<&ContainerLog>) {
        let (name, Some(log)) = (&server.name, log) else { return };
        let silence = log.first_line.zip(server.started()).map(|(first, started)| first - started);
        let cause = match (&log.problem, log.source, silence) {
            (Some(problem), ..) => format!("The log of {name} could not be read ({problem})"),
            _ if !log.loads.is_empty() => return,
            (_, LoadSource::Unrecognised, None) => format!("The log of {name} is empty"),
            (_, LoadSource::Unrecognised, Some(silence)) if self.is_after_start(log) => format!(
                "The log of {name} begins {silence:.0} s after the container did, so it may have \
                 been rotated"
            ),
            (_, LoadSource::Unrecognised, _) => format!(
                "No profile recognises what is in the log of {name} (see --profile, or `warmline \
                 inject`)"
            ),
            _ => format!(
                "The log of {name} has no load in it: it may have been rotated, or its models load \
                 on demand"
            ),
        };
        self.timeline.note(format!("{cause}. So the server's own time is unattributed."));
    }

    fn is_after_start(&self, log: &ContainerLog) -> bool {
        log.first_line
            .zip(self.record.pod.ready_since())
            .is_some_and(|(first, ready)| first > ready + ROUNDING)
    }
}

fn step_of(ready_delay: ReadyDelay<'_>) -> PodStep {
    match ready_delay {
        ReadyDelay::Container(other) => {
            PodStep::new(format!("wait for {}", other.name), OTHER_CONTAINER)
                .detail("until that container passed its probes")
        }
        ReadyDelay::PostStartHook(container) => post_start_hook(container),
        ReadyDelay::FailingProbe => PodStep::new("probe fails", FAILING_PROBE)
            .detail("though the server had said that it was ready"),
    }
}
