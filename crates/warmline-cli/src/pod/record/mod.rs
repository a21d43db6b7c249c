//! What a cluster knows of one pod's start, as plain data.

mod container;
mod event;
mod log;
mod pod;

use std::time::SystemTime;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time as ApiTime;

pub(super) use self::container::{
    Attempt, Container, ContainerExit, ContainerProbe, ContainerRole,
};
pub(crate) use self::container::{is_accelerator, is_known_helper};
pub(super) use self::event::PodEvent;
pub(super) use self::log::{ContainerLog, LoadSource, PodLogs};
pub(crate) use self::pod::DEFAULT_CONTAINER;
pub(super) use self::pod::Pod;

/// Seconds since 1970. Times come from several clocks, so a difference can be negative.
pub(super) type Time = f64;

/// How far apart two times can be only because Kubernetes cuts them to whole seconds.
pub(super) const ROUNDING: f64 = 2.0;

#[derive(Clone, Debug)]
pub(super) struct PodRecord {
    pub(super) pod: Pod,
    /// Oldest first, or why they could not be read.
    pub(super) events: Result<Vec<PodEvent>, String>,
    pub(super) logs: PodLogs,
    pub(super) now: Time,
    /// The server's container, if the user named it.
    pub(super) named_server: Option<String>,
    /// Whether a watcher saw the pod before it was ever ready, so that `Ready` can't have moved.
    pub(super) was_seen_starting: bool,
    pub(super) history: WatchHistory,
}

/// What a watcher saw of a pod, and its last state no longer shows.
#[derive(Clone, Debug, Default)]
pub(super) struct WatchHistory {
    pub(super) scheduling_gates: Vec<String>,
    /// The containers that were the last not to be ready, while others were.
    pub(super) last_unready: Vec<String>,
}

impl WatchHistory {
    pub(super) fn add(&mut self, pod: &Pod) {
        if self.scheduling_gates.is_empty() {
            self.scheduling_gates.clone_from(&pod.scheduling_gates);
        }
        let lasting =
            pod.containers.iter().filter(|container| container.role != ContainerRole::Init);
        let (ready, unready): (Vec<_>, Vec<_>) = lasting.partition(|container| container.is_ready);
        if !ready.is_empty() && !unready.is_empty() {
            self.last_unready = unready.into_iter().map(|it| it.name.clone()).collect();
        }
    }
}

impl PodRecord {
    /// A record with no log yet.
    pub(super) fn new(pod: Pod, mut events: Result<Vec<PodEvent>, String>) -> Self {
        if let Ok(events) = &mut events {
            events.sort_by(|a, b| a.first.total_cmp(&b.first));
        }
        Self {
            pod,
            events,
            logs: PodLogs::default(),
            now: now(),
            named_server: None,
            was_seen_starting: false,
            history: WatchHistory::default(),
        }
    }

    /// Each event replaces an earlier copy of itself.
    pub(super) fn add_events(&mut self, newer: Vec<PodEvent>) {
        let Ok(events) = &mut self.events else { return };
        events.retain(|held| newer.iter().all(|event| event.name != held.name));
        events.extend(newer);
        events.sort_by(|a, b| a.first.total_cmp(&b.first));
    }

    /// The container that a profile recognised or the user named, or else the likeliest.
    pub(super) fn server(&self) -> Option<&Container> {
        let likely = self.pod.likely_servers(self.named_server.as_deref());
        let recognised = likely.iter().find(|container| self.logs.recognise(container));
        recognised.or(likely.first()).copied()
    }

    /// The events that have one of these reasons.
    pub(super) fn events<'a>(&'a self, reasons: &'a [&str]) -> impl Iterator<Item = &'a PodEvent> {
        self.events.iter().flatten().filter(|event| reasons.contains(&event.reason.as_str()))
    }

    pub(super) fn events_of<'a>(
        &'a self,
        container: &'a Container,
        reasons: &'a [&str],
    ) -> impl Iterator<Item = &'a PodEvent> {
        self.events(reasons).filter(|event| event.container.as_ref() == Some(&container.name))
    }
}

pub(super) fn now() -> Time {
    SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs_f64()
}

fn time(given: Option<&ApiTime>) -> Option<Time> {
    Some(given?.0.as_duration().as_secs_f64())
}
