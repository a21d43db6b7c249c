//! The `model.pod.start.*` metrics. A pod that also runs under
//! `warmline run` is one start here, and one in `model.load.*`.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::{Duration, Instant};

use warmline::__private::report::Load;
use warmline::__private::timeline::{Outcome, UNATTRIBUTED};
use warmline::metrics::{self, Declaration, Error, Family, Gauge, Histogram};

use crate::pod::record::{ContainerLog, Pod, PodRecord};
use crate::pod::start::{KILLED_ATTEMPT, RESTART, container_seconds};

/// Long enough for any scrape interval.
const RECENT_FOR: Duration = Duration::from_secs(600);
const MAX_RECENT_STARTS: usize = 2000;
const MAX_SERIES: usize = 16 * MAX_RECENT_STARTS;
const BUCKETS: [f64; 18] = [
    1.0, 2.5, 5.0, 10.0, 15.0, 30.0, 45.0, 60.0, 90.0, 120.0, 180.0, 240.0, 300.0, 450.0, 600.0,
    900.0, 1800.0, 3600.0,
];
const PER_START: [&str; 6] = ["model", "outcome", "cache", "trace_id", "namespace", "pod"];

pub(super) struct PodMetrics {
    time: Family<Histogram, 3>,
    phase_time: Family<Histogram, 2>,
    elapsed: Family<Gauge, 5>,
    restarts: Family<Gauge, 4>,
    recent_time: Family<Gauge, 6>,
    recent_end: Family<Gauge, 6>,
    recent_phase_time: Family<Gauge, 3>,
    recent_container_time: Family<Gauge, 3>,
    recent_failure: Family<Gauge, 4>,
    open: HashSet<[String; 5]>,
    /// The last failure of each pod that is in a crash loop, by its trace id.
    looping: HashMap<String, RecentStart>,
    recent: VecDeque<RecentStart>,
}

/// The labels of one start's gauges, which have to be removed again.
struct RecentStart {
    at: Instant,
    labels: [String; 6],
    phases: Vec<String>,
    failed_in: Option<String>,
}

impl PodMetrics {
    pub(super) fn declare() -> Result<Self, Error> {
        Ok(Self {
            time: histogram(
                "model.pod.start.time",
                "Time from a pod's creation to the end of its start",
                ["model", "outcome", "cache"],
            )?,
            phase_time: histogram(
                "model.pod.start.phase.time",
                "Time that a pod's start spent in a phase",
                ["model", "phase"],
            )?,
            elapsed: gauge(
                "model.pod.start.elapsed",
                "Time since the creation of a pod that has not been ready yet",
                ["model", "phase", "trace_id", "namespace", "pod"],
            )?,
            restarts: gauge_of(
                "{restart}",
                "model.pod.start.restarts",
                "Restarts of the containers of a pod that has not been ready yet",
                ["model", "trace_id", "namespace", "pod"],
            )?,
            recent_time: gauge(
                "model.pod.start.recent.time",
                "Time of one recent start",
                PER_START,
            )?,
            recent_end: gauge(
                "model.pod.start.recent.end.timestamp",
                "Unix time at which one recent start ended",
                PER_START,
            )?,
            recent_phase_time: gauge(
                "model.pod.start.recent.phase.time",
                "Time that one recent start spent in a phase",
                ["model", "phase", "trace_id"],
            )?,
            recent_container_time: gauge(
                "model.pod.start.recent.container.time",
                "Time that an attempt of the server's container ran in one recent start",
                ["model", "attempt", "trace_id"],
            )?,
            recent_failure: gauge(
                "model.pod.start.recent.failure.timestamp",
                "Unix time at which one recent start failed, in this phase",
                ["model", "phase", "outcome", "trace_id"],
            )?,
            open: HashSet::new(),
            looping: HashMap::new(),
            recent: VecDeque::new(),
        })
    }

    /// The gauges can be set again by a later watcher, as queries count each `trace_id` once. The
    /// histograms can't, so they take only what `is_new`.
    pub(super) fn record(&mut self, pod: &Pod, load: &Load, is_new: bool) {
        if let Some(failure) = load.trace_id.as_ref().and_then(|id| self.looping.remove(id)) {
            self.remove(&failure);
        }
        let recent = self.set(pod, load, is_new);
        self.recent.push_back(recent);
        self.expire(Instant::now());
    }

    fn set(&self, pod: &Pod, load: &Load, is_new: bool) -> RecentStart {
        let (model, outcome) = (load.model.as_str(), load.outcome.as_str());
        let trace_id = load.trace_id.as_deref().unwrap_or_default();
        let labels = [model, outcome, &load.cache, trace_id, &pod.namespace, &pod.name];
        let seconds = load.seconds.unwrap_or(0.0);
        let ended = ContainerLog::start_of(load).unwrap_or(pod.created) + seconds;
        self.recent_end.set(labels, ended);
        let failed_in = load.failure.as_ref().map(|it| it.phase.as_deref().unwrap_or(UNATTRIBUTED));
        if let Some(phase) = failed_in {
            self.recent_failure.set([model, phase, outcome, trace_id], ended);
        }

        // A doubtful start is counted, and has no times.
        let mut phases = Vec::new();
        if load.doubtful.is_empty() {
            self.recent_time.set(labels, seconds);
            if is_new {
                self.time.record([model, outcome, &load.cache], seconds);
            }
            for (phase, time) in &load.phase_seconds {
                let time = time.unwrap_or(0.0);
                self.recent_phase_time.set([model, phase, trace_id], time);
                if is_new {
                    self.phase_time.record([model, phase], time);
                }
                phases.push(phase.clone());
            }
            let last = container_seconds(load);
            let killed = load.attributes().and_then(|root| root.number(KILLED_ATTEMPT));
            for (attempt, time) in [("last", last), ("killed", killed)] {
                if let Some(time) = time {
                    self.recent_container_time.set([model, attempt, trace_id], time);
                }
            }
        }

        let (labels, failed_in) = (labels.map(String::from), failed_in.map(String::from));
        RecentStart { at: Instant::now(), labels, phases, failed_in }
    }

    /// `starting` has every pod that is still starting.
    pub(super) fn refresh(&mut self, starting: impl Iterator<Item = (PodRecord, Load)>) {
        let (mut open, mut looping) = (HashSet::new(), HashMap::new());
        let mut restarted = Vec::new();
        for (PodRecord { pod, now, .. }, load) in starting {
            let trace_id = load.trace_id.as_deref().unwrap_or_default();
            let labels = [&load.model, open_phase(&load), trace_id, &pod.namespace, &pod.name];
            self.elapsed.set(labels, (now - pod.created).max(0.0));
            open.insert(labels.map(String::from));
            let restarts = pod.containers.iter().map(|it| it.restarts).fold(0, i32::saturating_add);
            if restarts == 0 {
                continue;
            }
            restarted.push((without_phase(labels).map(String::from), restarts));

            // A crash loop counts as a failed start until the pod's real end takes its place.
            let mut failure = self.looping.remove(trace_id);
            if !matches!(load.outcome, Outcome::Ok | Outcome::Incomplete) {
                failure.iter().for_each(|earlier| self.remove(earlier));
                failure = Some(self.set(&pod, &load, false));
            }
            looping.extend(failure.map(|failure| (trace_id.to_owned(), failure)));
        }
        for labels in self.open.difference(&open) {
            let labels = labels.each_ref().map(String::as_str);
            self.elapsed.remove(labels);
            self.restarts.remove(without_phase(labels));
        }
        for (labels, restarts) in restarted {
            self.restarts.set(labels.each_ref().map(String::as_str), f64::from(restarts));
        }
        self.open = open;
        for failure in std::mem::replace(&mut self.looping, looping).values() {
            self.remove(failure);
        }
        self.expire(Instant::now());
    }

    fn expire(&mut self, now: Instant) {
        let excess = self.recent.len().saturating_sub(MAX_RECENT_STARTS);
        let expired = self.recent.partition_point(|recent| now - recent.at >= RECENT_FOR);
        for recent in Vec::from_iter(self.recent.drain(..expired.max(excess))) {
            self.remove(&recent);
        }
    }

    fn remove(&self, recent: &RecentStart) {
        let labels = recent.labels.each_ref().map(String::as_str);
        let [model, outcome, _, trace_id, ..] = labels;
        self.recent_time.remove(labels);
        self.recent_end.remove(labels);
        for phase in &recent.phases {
            self.recent_phase_time.remove([model, phase, trace_id]);
        }
        for attempt in ["last", "killed"] {
            self.recent_container_time.remove([model, attempt, trace_id]);
        }
        if let Some(phase) = &recent.failed_in {
            self.recent_failure.remove([model, phase, outcome, trace_id]);
        }
    }
}

fn without_phase([model, _, trace_id, namespace, pod]: [&str; 5]) -> [&str; 4] {
    [model, trace_id, namespace, pod]
}

/// The phase that a starting pod is in, or `server` where the server's log doesn't tell.
fn open_phase(load: &Load) -> &str {
    if load.outcome != Outcome::Incomplete {
        return RESTART;
    }
    load.failure.as_ref().and_then(|failure| failure.phase.as_deref()).unwrap_or("server")
}

fn gauge<const N: usize>(
    name: &str,
    description: &str,
    dimensions: [&str; N],
) -> Result<Family<Gauge, N>, Error> {
    gauge_of("s", name, description, dimensions)
}

fn gauge_of<const N: usize>(
    unit: &str,
    name: &str,
    description: &str,
    dimensions: [&str; N],
) -> Result<Family<Gauge, N>, Error> {
    let declaration = Declaration::gauge(name, unit).description(description);
    metrics::declare(declaration.dimensions(dimensions).max_series(MAX_SERIES))?;
    metrics::gauge(name, dimensions)
}

fn histogram<const N: usize>(
    name: &str,
    description: &str,
    dimensions: [&str; N],
) -> Result<Family<Histogram, N>, Error> {
    let declaration = Declaration::histogram(name, "s").description(description);
    metrics::declare(declaration.dimensions(dimensions).buckets(BUCKETS))?;
    metrics::histogram(name, dimensions)
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1 as api;
    use serde_json::json;
    use warmline::testing::Recorder;

    use super::*;
    use crate::pod::start::PodStart;

    #[test]
    fn every_gauge_of_a_start_goes_after_ten_minutes_and_the_histogram_stays() {
        let exit = json!({
            "startedAt": "2026-01-01T00:00:10Z", "finishedAt": "2026-01-01T00:00:30Z", "exitCode": 1,
        });
        let pod = json!({
            "metadata": {"name": "chat", "uid": "1", "creationTimestamp": "2026-01-01T00:00:00Z"},
            "spec": {"nodeName": "node", "containers": [{"name": "server"}]},
            "status": {"phase": "Failed", "containerStatuses": [{
                "name": "server", "image": "it", "imageID": "", "ready": false, "restartCount": 0,
                "state": {"terminated": exit},
            }]},
        });
        let pod: api::Pod = serde_json::from_value(pod).unwrap();
        let record = PodRecord::new(pod.into(), Ok(Vec::new()));
        let recorder = Recorder::new();
        let gauges = || recorder.scrape().lines().filter(|line| line.contains("trace_id=")).count();

        let mut metrics = PodMetrics::declare().unwrap();
        let before = Instant::now();
        metrics.record(&record.pod, &PodStart::of(&record).load, true);
        metrics.expire(before + RECENT_FOR - Duration::from_secs(1));
        assert_eq!(gauges(), 5, "{}", recorder.scrape());
        metrics.expire(Instant::now() + RECENT_FOR);
        assert_eq!((gauges(), metrics.recent.len()), (0, 0), "{}", recorder.scrape());
        let times = recorder.histogram("model.pod.start.time", &[]).unwrap();
        assert_eq!((times.count, times.sum), (1, 30.0));
    }
}
