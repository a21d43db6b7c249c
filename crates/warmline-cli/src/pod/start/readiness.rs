//! When a pod first became ready. `Ready` keeps only its last change, so a flap moves it.

use super::kill::ProbeKill;
use super::ready_delay::ReadyDelay;
use crate::pod::record::{Container, ContainerLog, ContainerRole, PodRecord, ROUNDING, Time};

/// What the kubelet and a slow answer may add to the periods of a probe.
pub(super) const SLACK: f64 = 30.0;
/// With no log to confirm it, a longer start is more likely a flap.
const LONGEST_UNCONFIRMED: f64 = 3600.0;

#[derive(Clone, Debug)]
pub(super) enum FirstReady {
    NotYet,
    At(Time),
    /// The pod was ready at an earlier time, which is lost. The text is the evidence.
    Earlier(String),
}

impl FirstReady {
    pub(super) fn of(record: &PodRecord) -> Self {
        if let Some(since) = record.pod.unready_since() {
            let after = since - record.pod.created;
            return Self::Earlier(format!(
                "it stopped being ready {after:.0} s after its creation"
            ));
        }
        let Some(ready) = record.pod.ready_since() else { return Self::NotYet };
        if record.was_seen_starting {
            return Self::At(ready);
        }
        let sign = record.server().and_then(|server| {
            sign_in_restarts(record, server).or_else(|| sign_of_a_flap(record, server, ready))
        });
        sign.map_or(Self::At(ready), Self::Earlier)
    }
}

/// Whether an earlier attempt of the server had made the pod ready.
fn sign_in_restarts(record: &PodRecord, server: &Container) -> Option<String> {
    if server.restarts == 0 {
        return None;
    }
    if let Some(previous) = &server.previous
        && let Some(exit) = &previous.exit
        && let Some(ready) = record.logs.previous(server).and_then(ContainerLog::ready_at)
        && ProbeKill::of(record, server, previous).is_none_or(|kill| kill.kind != "startup")
    {
        let served = exit.at - ready;
        if served > server.probes().map(|probe| probe.period).sum::<f64>() + ROUNDING {
            return Some(format!("its server had been up for {served:.0} s before a restart"));
        }
    }
    let after = server.started()? - record.pod.scheduled_at();
    (after > LONGEST_UNCONFIRMED).then(|| {
        format!("it seems so, as its server was restarted {after:.0} s into the pod's life")
    })
}

fn sign_of_a_flap(record: &PodRecord, server: &Container, ready: Time) -> Option<String> {
    let started = server.started()?;
    // Readiness gates may take any time.
    let containers_ready = record.pod.containers_ready.as_ref().and_then(|it| it.true_since());
    let has_gates = !record.pod.readiness_gates.is_empty();
    let noticed = if has_gates { containers_ready.unwrap_or(ready) } else { ready };

    if let Some(answered) = record.logs.last(server).and_then(ContainerLog::ready_at) {
        let others = record.pod.containers.iter().filter(|it| it.role != ContainerRole::Init);
        let first_runs = others.filter(|it| it.restarts == 0);
        let others = first_runs.filter_map(|it| Some(it.noticed_by(it.started()?)));
        let expected = others.fold(server.noticed_by(answered), f64::max);
        let is_explained = noticed <= expected + SLACK
            || ReadyDelay::of(record, server, answered, noticed).is_some();
        let is_late = !is_explained || ready - noticed > LONGEST_UNCONFIRMED;
        return is_late.then(|| {
            format!(
                "it seems so, as Ready is {:.0} s after the server's own ready line, which its \
                 probes' periods don't explain",
                ready - answered
            )
        });
    }

    if ready - started > LONGEST_UNCONFIRMED {
        let after = ready - started;
        return Some(format!("it seems so, as Ready is {after:.0} s after its container's start"));
    }
    // A probe that was failing all along would have said so from the first.
    let probe = server.readiness_probe?;
    record.events_of(server, &["Started"]).next()?;
    let mut failures = record.events_of(server, &["Unhealthy"]);
    let failed = failures.find(|event| event.message.starts_with("Readiness"))?.first;
    let startup = server.startup_probe.map_or(0.0, |probe| probe.allowance());
    let had_passed = failed > started + startup + probe.delay + probe.period + SLACK;
    (had_passed && failed < ready).then(|| {
        format!("its readiness probe first failed {:.0} s after its start", failed - started)
    })
}
