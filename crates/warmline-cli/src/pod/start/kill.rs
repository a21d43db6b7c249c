//! Whether a probe gave up on an attempt. Its exit code can't tell, so the events must.

use crate::pod::record::{
    Attempt, Container, ContainerLog, ContainerProbe, PodEvent, PodRecord, ROUNDING, Time,
};

pub(super) struct ProbeKill {
    pub(super) kind: &'static str,
    probe: ContainerProbe,
    /// When the kubelet sent SIGTERM.
    pub(super) at: Time,
}

impl ProbeKill {
    pub(super) fn of(record: &PodRecord, container: &Container, attempt: &Attempt) -> Option<Self> {
        let probes = [("startup", container.startup_probe), ("liveness", container.liveness_probe)];
        let mut probes = probes.into_iter().filter_map(|(kind, probe)| Some((kind, probe?)));
        probes.find_map(|(kind, probe)| {
            let at = killed_at(record, container, attempt, kind, probe)?;
            Some(Self { kind, probe, at })
        })
    }

    /// What follows `was killed` or `is being killed`.
    pub(super) fn describe(&self, started: Time, log: Option<&ContainerLog>) -> String {
        let Self { kind, probe, at } = *self;
        let mut words = format!("by its {kind} probe, which {}", allows(probe));
        let needed = log.and_then(ContainerLog::ready_at).map(|ready| ready - started);
        let was_in_time = needed.is_some_and(|it| it < probe.allowance() - 2.0 * probe.period);
        if let Some(step) = log.and_then(|log| log.step_at(at)).filter(|_| !was_in_time) {
            words += &format!(", in the step {step}");
        }
        match needed {
            Some(needed) if was_in_time && kind == "startup" => format!(
                "{words}; the server was ready after {needed:.0} s, so check the probe's port and path"
            ),
            Some(needed) if !was_in_time => format!("{words}; the server needed {needed:.0} s"),
            _ => words,
        }
    }
}

pub(super) fn allows(probe: ContainerProbe) -> String {
    let ContainerProbe { delay, period, failures, .. } = probe;
    let delay = if delay > 0.0 { format!("{delay} s + ") } else { String::new() };
    format!("allows {} s ({delay}{failures} × {period} s)", probe.allowance())
}

fn killed_at(
    record: &PodRecord,
    container: &Container,
    attempt: &Attempt,
    kind: &str,
    probe: ContainerProbe,
) -> Option<Time> {
    let until = attempt.exit.as_ref().map_or(Time::INFINITY, |exit| exit.at);
    let earliest = attempt.started + probe.allowance() - probe.period;
    let has_failed = record
        .events_of(container, &["Unhealthy"])
        .any(|event| event.message.to_ascii_lowercase().starts_with(kind));
    let is_its_kill = |event: &&PodEvent| {
        // With `restartPolicy: Never`, the kubelet words a probe's kill as it does a deletion.
        let is_stop = has_failed
            && event.message.starts_with("Stopping")
            && record.pod.failure.is_none()
            && record.pod.deleted.is_none_or(|deleted| event.first < deleted)
            && record.pod.main_containers().all(|other| other.restarts == 0);
        is_stop || event.message.contains(&format!("failed {kind} probe"))
    };
    let kills: Vec<_> = record.events_of(container, &["Killing"]).filter(is_its_kill).collect();

    // Repeats become one event, which dates only the first and the last of them.
    let spans_it =
        |kill: &&&PodEvent| kill.last > attempt.started && kill.first <= until + ROUNDING;
    if let Some(kill) = kills.iter().find(spans_it) {
        let dated =
            [kill.last, kill.first].into_iter().find(|&at| at > attempt.started && at <= until);
        if dated.is_some() || kill.count == 1 {
            return Some(dated.unwrap_or(until));
        }
    } else if kills.iter().all(|kill| kill.first > attempt.started) {
        return None;
    }
    // After 25 events of a type the kubelet sends few more, so a later kill is known by its time.
    let exit = attempt.exit.as_ref()?;
    let slack = probe.period + probe.failures * (probe.timeout - probe.period).max(0.0);
    let latest = earliest + slack + record.pod.grace_period + 2.0 * ROUNDING;
    let was_stopped = exit.was_signalled() || exit.code == 0;
    (was_stopped && (earliest - ROUNDING..=latest).contains(&exit.at))
        .then_some((earliest + probe.period).min(exit.at))
}
