//! A container's attempts that died, and why each did.

use warmline::__private::timeline::{Attribute, Ending, Outcome};

use super::kill::{ProbeKill, allows};
use super::readiness::{FirstReady, SLACK};
use super::timeline::PodStep;
use super::{KILLED_ATTEMPT, RESTART, Reconstruction};
use crate::pod::record::{
    Attempt, Container, ContainerExit, ContainerLog, ContainerRole, ROUNDING, Time,
};

const FIRST_BACK_OFF: f64 = 10.0;
const LONGEST_BACK_OFF: f64 = 300.0;

/// How an attempt ended, or is ending.
pub(super) struct AttemptEnd {
    pub(super) at: Time,
    pub(super) ending: Ending,
    /// When a probe gave up on the attempt. A server may work on for the whole grace period.
    pub(super) killed_at: Option<Time>,
}

impl Reconstruction<'_> {
    /// When the container's first attempt began. Its status remembers only the last two.
    pub(super) fn first_start(&self, container: &Container) -> Option<Time> {
        match (container.restarts, &container.previous) {
            (0, _) => container.started(),
            (1, Some(previous)) => Some(previous.started),
            (restarts, _) => {
                let mut starts: Vec<_> = self.record.events_of(container, &["Started"]).collect();
                if starts.is_empty() {
                    // A command that can't be run is created again and again, and never started.
                    starts.extend(self.record.events_of(container, &["Created"]));
                }
                let counted = starts.iter().map(|event| event.count).fold(0, i32::saturating_add);
                let first = starts.first()?.first;
                // The count can be stale, but nothing has expired while the oldest event is there.
                let none_expired = self.record.events(&["Scheduled"]).next().is_some();
                (counted > restarts || none_expired).then_some(first)
            }
        }
    }

    /// Adds the steps from the first attempt's start to the last one's.
    pub(super) fn earlier_attempts(&mut self, container: &Container) {
        let (restarts, Some(started)) = (container.restarts, container.started()) else { return };
        if restarts == 0 {
            return;
        }
        let is_known = self.first_start(container).is_some();
        let forgotten = |count: i32| {
            let step = PodStep::new(crate::count(count as usize, "earlier attempt"), RESTART);
            step.detail(format!("of {}, with the back-off after them", container.name))
        };
        match &container.previous {
            Some(previous) => {
                if is_known && restarts > 1 {
                    self.timeline.then(forgotten(restarts - 1).until(previous.started));
                }
                self.previous_attempt(container, previous);
                self.timeline.then_if_long(PodStep::new("back-off", RESTART).until(started));
            }
            None if is_known => _ = self.timeline.then(forgotten(restarts).until(started)),
            None => self.timeline.skip_to(started),
        }
    }

    /// A restart moves `Ready`. So an attempt that ran for longer than a start takes may have been
    /// serving, unless its log or its startup probe says that it never got there.
    pub(super) fn doubt_long_attempts(&mut self, server: &Container) {
        let (FirstReady::At(ready), Some(started)) = (&self.readiness, server.started()) else {
            return;
        };
        if self.record.was_seen_starting {
            return;
        }
        let (mut unknown, mut until, mut enough) = (server.restarts, started, ready - started);
        if let Some(previous @ Attempt { exit: Some(exit), .. }) = &server.previous {
            let ran = exit.at - previous.started;
            let kill = ProbeKill::of(self.record, server, previous);
            let has_a_log =
                self.record.logs.previous(server).is_some_and(|it| !it.loads.is_empty());
            if !has_a_log
                && kill.is_none_or(|kill| kill.kind != "startup")
                && ran > enough + ROUNDING
            {
                return self.timeline.doubts.push(format!(
                    "The pod may have been ready before a restart: its server had run for {ran:.0} \
                     s, and then needed only {enough:.0} s."
                ));
            }
            unknown -= 1;
            until = previous.started;
            enough = enough.max(ran);
        }
        if unknown <= 0 {
            return;
        }
        let back_off = (FIRST_BACK_OFF * 2_f64.powi(unknown - 1)).min(LONGEST_BACK_OFF);
        let took = until - self.first_start(server).unwrap_or(self.record.pod.scheduled_at());
        if took > f64::from(unknown) * (enough + SLACK + back_off) {
            self.timeline.doubts.push(format!(
                "The pod may have been ready before a restart: no log tells of {} of its server, \
                 in up to {took:.0} s.",
                crate::count(unknown as usize, "earlier attempt")
            ));
        }
    }

    fn previous_attempt(&mut self, container: &Container, attempt: &Attempt) {
        let log = self.record.logs.previous(container);
        let Some(death) = self.death_of(container, attempt, log) else { return };
        self.count_kill(container, attempt, &death);
        let has_no_load = self.is_server(container) && log.is_none_or(|log| log.loads.is_empty());
        if has_no_load && !self.record.was_seen_starting && self.record.pod.ready_since().is_some()
        {
            self.timeline.note("No log tells whether the pod was ready before its restart.".into());
        }
        let step = PodStep::new(format!("attempt {}", container.restarts), RESTART);
        let step = step.detail(death.ending.reason.clone().unwrap_or_default());
        self.timeline.skip_to(attempt.started);
        self.timeline.then(step.ending(death.ending).until(death.at));
    }

    /// Notes for `advise` how long the server had run when a probe's kill ended it.
    pub(super) fn count_kill(
        &mut self,
        container: &Container,
        attempt: &Attempt,
        death: &AttemptEnd,
    ) {
        if death.killed_at.is_some() && self.is_server(container) {
            let earlier = self.timeline.facts.number(KILLED_ATTEMPT).unwrap_or(0.0);
            let seconds = (death.at - attempt.started).max(earlier);
            self.timeline.facts.set(KILLED_ATTEMPT, Attribute::Float(seconds));
        }
    }

    /// The death of this container's last attempt, if the start got no further.
    pub(super) fn death(&self, container: &Container) -> Option<AttemptEnd> {
        let goes_on = match self.readiness {
            FirstReady::NotYet => false,
            FirstReady::At(_) => true,
            FirstReady::Earlier(_) => {
                container.role != ContainerRole::Main || container.restarts == 0
            }
        };
        let attempt = container.last.as_ref().filter(|_| !goes_on)?;
        let mut death = self.death_of(container, attempt, self.record.logs.last(container))?;
        let mut reason = format!("{} {}", container.name, death.ending.reason.unwrap_or_default());
        if let Some(failure) = &self.record.pod.failure {
            reason = format!("{failure}; {reason}");
        }
        if container.restarts > 0 {
            reason += &format!("; that was attempt {}", container.restarts.saturating_add(1));
        }
        if let Some(waiting) = &container.waiting {
            reason += &format!("; now in {}", waiting.reason);
        }
        death.ending = Ending::because(death.ending.outcome, reason);
        Some(death)
    }

    /// A kill by a probe is `cancelled`, as the server might have got there with more time.
    pub(super) fn death_of(
        &self,
        container: &Container,
        attempt: &Attempt,
        log: Option<&ContainerLog>,
    ) -> Option<AttemptEnd> {
        let exit = attempt.exit.as_ref();
        let kill = ProbeKill::of(self.record, container, attempt);
        if let Some(kill) = kill.filter(|_| exit.is_none_or(|exit| exit.reason != "OOMKilled")) {
            let verb = if exit.is_some() { "was killed" } else { "is being killed" };
            let reason = format!("{verb} {}", kill.describe(attempt.started, log));
            let so_far = self.record.pod.deleted.unwrap_or(self.record.now).max(kill.at);
            return Some(AttemptEnd {
                at: exit.map_or(so_far, |exit| exit.at),
                ending: Ending::because(
                    Outcome::Cancelled,
                    self.record.pod.without_private(&reason),
                ),
                killed_at: Some(kill.at),
            });
        }
        let reason = self.why_it_exited(container, attempt.started, exit?, log);
        Some(AttemptEnd {
            at: exit?.at,
            ending: Ending::because(Outcome::Error, reason),
            killed_at: None,
        })
    }

    fn why_it_exited(
        &self,
        container: &Container,
        started: Time,
        exit: &ContainerExit,
        log: Option<&ContainerLog>,
    ) -> String {
        let pod = &self.record.pod;
        if exit.reason == "OOMKilled" {
            return match (&container.memory_limit, &pod.memory_limit) {
                (Some(limit), _) => format!("was killed for memory, with a limit of {limit}"),
                (None, Some(limit)) => {
                    format!("was killed for memory, with the pod's limit of {limit}")
                }
                (None, None) => "was killed for memory, with no limit".into(),
            };
        }
        if let Some(error) = &exit.start_error {
            return format!("could not be started: {}", pod.without_private(error));
        }

        let mut reason = format!("exited with {}", exit.code);
        if !["", "Error", "Completed"].contains(&exit.reason.as_str()) {
            reason += &format!(" ({})", exit.reason);
        }
        if let Some(cause) = log.and_then(|log| log.error().or(log.cause.as_deref())) {
            // The reason of `warmline run` begins with the exit too.
            let cause = pod.without_private(cause);
            return if cause.starts_with("exited with") {
                cause
            } else {
                format!("{reason}: {cause}")
            };
        }
        if exit.was_signalled()
            && let Some(probe) = container.startup_probe
            && exit.at - started >= probe.allowance() - probe.period
        {
            reason += &format!(", perhaps killed by its startup probe, which {}", allows(probe));
        }
        reason
    }
}
