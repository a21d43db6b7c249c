//! What kept a pod from being ready once its server was. Kubernetes dates only the whole pod's
//! readiness, so the failures of each container's probes must tell.

use crate::pod::record::{Container, ContainerRole, PodEvent, PodRecord, ROUNDING, Time};

/// The kubelet sends this many warnings about a pod, and then one in each [`THROTTLED_FOR`].
const WARNINGS_AT_ONCE: i32 = 25;
const THROTTLED_FOR: f64 = 300.0;
/// From a probe's success to the pod's condition, with both cut to whole seconds.
pub(super) const STATUS_LAG: f64 = 2.0 * ROUNDING;

#[derive(Clone, Copy, Debug)]
pub(super) enum ReadyDelay<'a> {
    /// Another container had not passed its probes.
    Container(&'a Container),
    /// The kubelet probes nothing until this container's hook has returned.
    PostStartHook(&'a Container),
    /// The server's own probe went on failing.
    FailingProbe,
}

impl<'a> ReadyDelay<'a> {
    /// The server said that it was ready at `answered`, and all containers were at `noticed`.
    pub(super) fn of(
        record: &'a PodRecord,
        server: &Container,
        answered: Time,
        noticed: Time,
    ) -> Option<Self> {
        let lasting = || record.pod.containers.iter().filter(|it| it.role != ContainerRole::Init);
        let others = || lasting().filter(|it| it.name != server.name);
        let last_unready = &record.history.last_unready;
        if !last_unready.contains(&server.name)
            && let Some(other) = others().find(|it| last_unready.contains(&it.name))
        {
            return Some(Self::Container(other));
        }

        // Which container was seen failing last. The server's failures count once it had answered.
        let failing = lasting().filter_map(|it| Some((it, failing_until(record, it)?)));
        let failing =
            failing.filter(|&(it, until)| it.name != server.name || until > answered + ROUNDING);
        if let Some((container, until)) = failing.max_by(|a, b| a.1.total_cmp(&b.1)) {
            let unreported = if is_throttled(record) { THROTTLED_FOR } else { 0.0 };
            let is_server = container.name == server.name;
            let is_late = noticed > server.noticed_by(answered) + ROUNDING;
            if container.noticed_by(until + unreported) + STATUS_LAG >= noticed
                && (until > answered || is_late)
            {
                return Some(if is_server {
                    Self::FailingProbe
                } else {
                    Self::Container(container)
                });
            }
        }

        if noticed <= server.noticed_by(answered) + ROUNDING {
            return None;
        }
        let was_delayed = |it: &&Container| {
            it.probes().next().is_some()
                && it.started().is_some_and(|at| it.noticed_by(at) + STATUS_LAG >= noticed)
        };
        if let Some(other) = others().find(was_delayed) {
            return Some(Self::Container(other));
        }
        let was_probed = record.events(&["Unhealthy"]).any(|event| event.last > answered);
        let has_events = record.events_of(server, &["Started"]).next().is_some();
        let hooked = lasting().rfind(|it| it.has_post_start_hook);
        hooked.filter(|_| has_events && !was_probed).map(Self::PostStartHook)
    }
}

/// When a probe of this container was last seen to fail, if it had failed at every try until then.
fn failing_until(record: &PodRecord, container: &Container) -> Option<Time> {
    let started = container.started()?;
    let is_of_readiness = |event: &&PodEvent| !event.message.starts_with("Liveness");
    let failures = record.events_of(container, &["Unhealthy"]).filter(is_of_readiness);
    let failures: Vec<_> = failures.filter(|event| event.last >= started).collect();
    let last = failures.iter().map(|event| event.last).reduce(f64::max)?;
    let tries: f64 = failures.iter().map(|event| f64::from(event.count)).sum();
    let pace = container.probes().map(|it| it.period.max(it.timeout)).reduce(f64::max)?;
    (last <= container.noticed_by(started) + (tries + 1.0) * pace + ROUNDING).then_some(last)
}

fn is_throttled(record: &PodRecord) -> bool {
    let warnings = record.events(&["Unhealthy", "BackOff", "Failed", "FailedMount"]);
    warnings.map(|event| event.count).fold(0, i32::saturating_add) >= WARNINGS_AT_ONCE - 1
}
