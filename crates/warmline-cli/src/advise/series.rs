//! The query for a fleet's starts, and the starts in its answer.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;
use serde::de::IntoDeserializer;
use warmline::__private::timeline::{Outcome, UNATTRIBUTED};

use super::start::{COMPILE, COMPILING_WHEN_COLD, MeasuredStart, PodTimes, StartKind};
use crate::pod::RESTART;

pub(super) const TIME: &str = "model_load_recent_time_seconds";
const END: &str = "model_load_recent_end_timestamp_seconds";

/// How far outside a pod's start its server's own load may end, by another clock and another probe.
const SLACK: f64 = 30.0;

#[derive(Deserialize)]
pub(super) struct InstantSample {
    metric: HashMap<String, String>,
    value: (f64, String),
}

/// The starts in an answer.
pub(super) struct QueriedStarts {
    pub(super) starts: Vec<MeasuredStart>,
    /// The series of [`TIME`], and those of them that lack a label that we need.
    pub(super) series: usize,
    pub(super) unlabelled: usize,
}

/// One reading of a pod's start. A watcher that restarts may read it again, from a poorer log.
#[derive(Default)]
struct PodGauges<'a> {
    end: Option<&'a InstantSample>,
    total: Option<f64>,
    unattributed: Option<f64>,
    parts: PodTimes,
}

/// Each series but a load's time has a label `part`, which says what it is.
pub(super) fn query(seconds: u64) -> String {
    let last = |series: &str| format!("last_over_time({series}[{seconds}s])");
    // The gauges outlive their start, so its end time says whether it belongs.
    let ended = |series| format!("({} > time() - {seconds})", last(series));
    let (loads, pods) = (ended(END), ended("model_pod_start_recent_end_timestamp_seconds"));
    let of_pods = |gauge: &str| {
        format!("{} and on (trace_id) {pods}", last(&format!("model_pod_start_recent_{gauge}")))
    };
    // `max by` makes one series of a start that is both scraped and pushed.
    let part = |name, labels, series: &str| {
        let each = format!("max by (model, trace_id, {labels}) ({series})");
        format!(r#"label_replace({each}, "part", "{name}", "", "")"#)
    };
    let phases = format!(r#"phase_time_seconds{{phase=~"{RESTART}|{UNATTRIBUTED}"}}"#);
    let compile = |of| last(&format!(r#"{of}_recent_phase_time_seconds{{phase="{COMPILE}"}}"#));
    let compile = format!("{} or {}", compile("model_load"), compile("model_pod_start"));
    [
        format!("max by (model, outcome, cache, trace_id, kind) ({} and {loads})", last(TIME)),
        part("load_end", "instance, pod", &format!("{loads} and on () {pods}")),
        part("end", "outcome, cache, namespace, pod", &pods),
        part("total", "outcome", &of_pods("time_seconds")),
        part("container", "attempt", &of_pods("container_time_seconds")),
        part("phase", "phase", &of_pods(&phases)),
        part("compile", "phase", &compile),
    ]
    .join(" or ")
}

pub(super) fn starts(samples: &[InstantSample]) -> QueriedStarts {
    let pods = pod_gauges(samples);
    let mut load_ends: HashMap<_, Vec<_>> = HashMap::new();
    for end in samples.iter().filter(|sample| sample.label("part") == Some("load_end")) {
        load_ends.entry(end.label("trace_id")).or_default().push(end);
    }

    let mut found = QueriedStarts { starts: Vec::new(), series: 0, unlabelled: 0 };
    for sample in samples.iter().filter(|sample| sample.label("part").is_none()) {
        found.series += 1;
        let mut ends = load_ends.get(&sample.label("trace_id")).into_iter().flatten();
        let kind = match sample.label("kind") {
            Some("reload") => StartKind::Reload,
            Some("doubtful") => StartKind::Doubtful,
            _ => StartKind::Process,
        };
        match sample.start(kind, sample.number()) {
            None => found.unlabelled += 1,
            Some(_) if ends.any(|end| pods.iter().any(|pod| pod.contains(end))) => {}
            Some(start) => found.starts.push(start),
        }
    }
    for pod in pods {
        let kind = if pod.total.is_some() { StartKind::Pod } else { StartKind::Doubtful };
        if let Some(start) = pod.end.and_then(|end| end.start(kind, pod.total)) {
            found.starts.extend(start.divide(pod.parts));
        }
    }
    mark_compiled(&mut found.starts, samples);
    found
}

/// Calls the starts that compiled cold. The phase also has what every start does, such as capturing
/// graphs, and its gauge has no steps. So only the time beyond the model's least counts.
fn mark_compiled(starts: &mut [MeasuredStart], samples: &[InstantSample]) {
    let compiles = samples.iter().filter(|sample| sample.label("part") == Some("compile"));
    let compiles: HashMap<_, _> =
        compiles.filter_map(|it| Some((it.label("trace_id")?, it.number()?))).collect();
    let compiling = |start: &MeasuredStart| {
        start.trace_id.as_deref().and_then(|id| compiles.get(id)).copied().unwrap_or(0.0)
    };
    let is_timed = |start: &MeasuredStart| {
        start.outcome == Outcome::Ok && matches!(start.kind, StartKind::Process | StartKind::Pod)
    };
    let mut least = HashMap::new();
    for start in starts.iter().filter(|start| is_timed(start)) {
        let so_far = least.entry(start.model.clone()).or_insert(f64::INFINITY);
        *so_far = compiling(start).min(*so_far);
    }
    for start in starts.iter_mut().filter(|start| is_timed(start)) {
        let extra = compiling(start) - least[&start.model];
        if start.seconds.is_some_and(|total| extra > total * COMPILING_WHEN_COLD) {
            start.cache = "miss".into();
        }
    }
}

/// The latest and then the fullest reading of each pod's start.
fn pod_gauges(samples: &[InstantSample]) -> Vec<PodGauges<'_>> {
    let mut by_trace: BTreeMap<_, BTreeMap<_, PodGauges<'_>>> = BTreeMap::new();
    for sample in samples {
        let Some(part) =
            sample.label("part").filter(|part| !["load_end", "compile"].contains(part))
        else {
            continue;
        };
        let by_model = by_trace.entry(sample.label("trace_id")).or_default();
        let gauges = by_model.entry(sample.label("model")).or_default();
        match (part, sample.label("attempt").or(sample.label("phase"))) {
            // A pod that came out of a crash loop has that failure's series too, which ended earlier.
            ("end", _) if gauges.end.is_some_and(|end| end.number() > sample.number()) => {}
            ("end", _) => gauges.end = Some(sample),
            ("total", _) if gauges.total > sample.number() => {}
            ("total", _) => gauges.total = sample.number(),
            ("container", Some("killed")) => gauges.parts.killed_attempt = sample.number(),
            ("container", _) => gauges.parts.container = sample.number(),
            ("phase", Some(RESTART)) => gauges.parts.restart = sample.number(),
            _ => gauges.unattributed = sample.number(),
        }
    }
    let unexplained = |gauges: &PodGauges<'_>| gauges.unattributed.unwrap_or(f64::INFINITY);
    let ended =
        |gauges: &PodGauges<'_>| gauges.end.and_then(InstantSample::number).unwrap_or(0.0).floor();
    let candidates = by_trace.into_values().map(BTreeMap::into_values);
    candidates
        .filter_map(|all| {
            all.min_by(|a, b| {
                ended(b).total_cmp(&ended(a)).then(unexplained(a).total_cmp(&unexplained(b)))
            })
        })
        .collect()
}

impl PodGauges<'_> {
    /// Whether a server's own load is this start again: one of this pod or model that ended in it.
    fn contains(&self, load_end: &InstantSample) -> bool {
        let Some(end) = self.end else { return false };
        let (Some(total), Some(ended), Some(load_ended)) =
            (self.total, end.number(), load_end.number())
        else {
            return false;
        };
        if !(ended - total - SLACK..=ended + SLACK).contains(&load_ended) {
            return false;
        }
        let instance = load_end.label("instance").and_then(|it| it.rsplit('/').next());
        let pod = load_end.label("pod").or(instance);
        (pod.is_some() && pod == end.label("pod")) || load_end.label("model") == end.label("model")
    }
}

impl InstantSample {
    fn label(&self, name: &str) -> Option<&str> {
        self.metric.get(name).map(String::as_str)
    }

    fn number(&self) -> Option<f64> {
        self.value.1.parse().ok()
    }

    fn start(&self, kind: StartKind, seconds: Option<f64>) -> Option<MeasuredStart> {
        let outcome: Result<_, serde::de::value::Error> =
            Outcome::deserialize(self.label("outcome")?.into_deserializer());
        Some(MeasuredStart {
            model: self.label("model")?.into(),
            outcome: outcome.ok()?,
            cache: self.label("cache").unwrap_or_default().into(),
            trace_id: Some(self.label("trace_id")?.into()),
            kind,
            seconds,
            wait: None,
            workload: None,
        })
    }
}
