//! Starts that a test can't stage on a real node: they take an hour, or need another cloud, kubelet
//! or clock. The tier `kubelet` has the rest.

mod gaps;
#[path = "../../../tests/pod/load.rs"]
mod load;
mod ready;
mod stuck;

use std::collections::HashMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1 as api;
use serde_json::{Value, json};

use self::load::Load;
use super::log_reader::LogRef;
use super::log_text;
use super::record::{Pod, PodEvent, PodRecord};
use super::start::PodStart;
use crate::profile::Candidates;

const CREATED: i64 = 1_780_000_000;
const MODEL: &str = "example/chat-8b";

/// A start of vLLM that is ready 100 s after its container's start. Each line has its second.
pub(super) const VLLM: [(i64, &str); 10] = [
    (8, "vLLM API server version 0.25.1"),
    (20, "Initializing a V1 LLM engine (v0.25.1) with config: model='example/chat-8b', dtype=auto"),
    (30, "Starting to load model example/chat-8b..."),
    (70, "Loading weights took 39.0 seconds"),
    (70, "Model loading took 15.0 GiB memory and 40.0 seconds"),
    (94, "Graph capturing finished in 20 secs, took 0.5 GiB"),
    (95, "init engine (profile, create kv cache, warmup model) took 25.0 seconds"),
    (99, "Starting vLLM server on http://0.0.0.0:8000"),
    (100, "Application startup complete."),
    (110, "Engine 000: Avg prompt throughput: 12.0 tokens/s"),
];

/// A pod, its events and its logs, as the API has them. Times are in seconds after its creation.
pub(super) struct PodFixture {
    pod: Value,
    events: Vec<Value>,
    /// By the container's name, with `.previous` for its attempt before the last.
    texts: HashMap<String, String>,
    now: i64,
}

impl PodFixture {
    fn unscheduled(spec: Value) -> Self {
        let metadata = json!({"name": "chat", "uid": "1", "creationTimestamp": at(0).to_string()});
        let pod = json!({"metadata": metadata, "spec": spec, "status": {"conditions": []}});
        Self { pod, events: Vec::new(), texts: HashMap::new(), now: 1 }
    }

    fn of(spec: Value) -> Self {
        let mut fixture = Self::unscheduled(spec);
        fixture.is_scheduled(0);
        fixture
    }

    pub(super) fn of_a_server() -> Self {
        Self::of(json!({"containers": [server("server")]}))
    }

    fn is_scheduled(&mut self, at: i64) {
        self.pod["spec"]["nodeName"] = json!("node");
        self.condition("PodScheduled", true, at);
        self.event(&[at], "", "Scheduled", "Successfully assigned models/chat to node");
    }

    /// An event that came at each of `times`. `container` is empty for one about the whole pod.
    fn event(&mut self, times: &[i64], container: &str, reason: &str, message: &str) {
        let path = (!container.is_empty()).then(|| format!("spec.containers{{{container}}}"));
        self.events.push(json!({
            "metadata": {}, "involvedObject": {"uid": "1", "fieldPath": path},
            "reason": reason, "message": message, "count": times.len(),
            "firstTimestamp": at(times[0]).to_string(),
            "lastTimestamp": at(times[times.len() - 1]).to_string(),
        }));
    }

    fn pulls(&mut self, container: &str, from: i64, to: i64, figures: &str) {
        self.event(&[from], container, "Pulling", "Pulling image \"it\"");
        self.event(
            &[to],
            container,
            "Pulled",
            &format!("Successfully pulled image \"it\"{figures}"),
        );
    }

    /// Starts the container at each of `times`, from an image that the node has.
    fn starts_cached(&mut self, container: &str, times: &[i64]) {
        let found: Vec<_> = times.iter().map(|time| time - 1).collect();
        self.event(
            &found,
            container,
            "Pulled",
            "Container image \"it\" already present on machine",
        );
        self.starts(container, times);
    }

    /// In the words of Kubernetes 1.35, which name no container.
    fn starts(&mut self, container: &str, times: &[i64]) {
        self.event(times, container, "Started", "Container started");
    }

    fn condition(&mut self, kind: &str, holds: bool, since: i64) {
        let conditions = self.pod["status"]["conditions"].as_array_mut().unwrap();
        conditions.retain(|condition| condition["type"] != kind);
        let (status, since) = (if holds { "True" } else { "False" }, at(since).to_string());
        conditions.push(json!({"type": kind, "status": status, "lastTransitionTime": since}));
    }

    /// Reports these containers, and a pod that is ready since `ready`, or has never been.
    pub(super) fn reports(&mut self, ready: Option<i64>, containers: &[Value]) {
        self.condition("ContainersReady", ready.is_some(), ready.unwrap_or(0));
        self.condition("Ready", ready.is_some(), ready.unwrap_or(0));
        self.pod["status"]["containerStatuses"] = json!(containers);
    }

    fn logs(&mut self, name: &str, started: i64, lines: &[(i64, &str)]) {
        self.texts.insert(name.into(), log(started, lines));
    }

    /// vLLM in the container `server`, with the pod Ready 3 s after the server is.
    fn serves(&mut self, started: i64) {
        self.logs("server", started, &VLLM);
        self.reports(Some(started + 103), &[status("server", running(started))]);
    }

    pub(super) fn pod(&self) -> Pod {
        serde_json::from_value::<api::Pod>(self.pod.clone()).unwrap().into()
    }

    fn record(&self, pod: Pod) -> PodRecord {
        let event = |event: &Value| PodEvent::new(serde_json::from_value(event.clone()).unwrap());
        let mut record =
            PodRecord::new(pod.clone(), Ok(self.events.iter().filter_map(event).collect()));
        record.now = (CREATED + self.now) as f64;
        let candidates = Candidates::new(None).unwrap();
        for container in &pod.containers {
            let attempts = [
                ("", LogRef::last(&pod, container)),
                (".previous", LogRef::previous(&pod, container)),
            ];
            for (suffix, attempt) in attempts {
                let text = self.texts.get(&format!("{}{suffix}", container.name));
                if let Some((text, attempt)) = text.zip(attempt) {
                    let log = log_text::read(text.as_bytes(), &candidates, attempt);
                    record.logs.add(&container.name, attempt.restarts(), log);
                }
            }
        }
        record
    }

    fn load(&self) -> Load {
        Load::of(&self.record(self.pod()))
    }
}

fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(CREATED + seconds).unwrap()
}

/// A container that asks for a GPU, with a readiness probe every 5 s.
fn server(name: &str) -> Value {
    json!({
        "name": name,
        "image": "vllm/vllm-openai:v0.25.1",
        "readinessProbe": {"httpGet": {"path": "/health", "port": 8000}, "periodSeconds": 5},
        "resources": {"limits": {"nvidia.com/gpu": "1", "memory": "16Gi"}},
    })
}

/// With vLLM's prefix, as the kubelet serves it.
pub(super) fn log(started: i64, lines: &[(i64, &str)]) -> String {
    let line = |&(second, text): &(i64, &str)| {
        let time = at(started + second);
        format!("{time:.9} INFO {} [main.py:1] {text}\n", time.strftime("%m-%d %H:%M:%S"))
    };
    lines.iter().map(line).collect()
}

pub(super) fn running(since: i64) -> Value {
    json!({"running": {"startedAt": at(since).to_string()}})
}

pub(super) fn exited(from: i64, to: i64, code: i32, reason: &str) -> Value {
    let [from, to] = [from, to].map(|time| at(time).to_string());
    json!({"terminated": {"startedAt": from, "finishedAt": to, "exitCode": code, "reason": reason}})
}

fn waiting(reason: &str, message: &str) -> Value {
    json!({"waiting": {"reason": reason, "message": message}})
}

pub(super) fn status(name: &str, state: Value) -> Value {
    restarted(name, 0, json!({}), state)
}

pub(super) fn restarted(name: &str, restarts: u32, before: Value, state: Value) -> Value {
    json!({"name": name, "restartCount": restarts, "lastState": before, "state": state})
}

impl Load {
    fn of(record: &PodRecord) -> Self {
        let load = serde_json::to_value(PodStart::of(record).load).unwrap();
        // For whoever reads a failure.
        println!("{load}");
        Self(load)
    }

    #[track_caller]
    fn assert_phases(&self, phases: &[(&str, f64)]) {
        for &(name, seconds) in phases {
            assert_eq!(self.phase(name), Some(seconds), "{name} of {}", self.0["phase_seconds"]);
        }
    }

    /// The pod is ready after `seconds`, and all but 2% or 2 s is explained.
    #[track_caller]
    fn assert_explained(&self, seconds: f64) {
        assert_eq!((&self.0["outcome"], self.seconds()), (&json!("ok"), seconds));
        assert_eq!(self.0["doubtful"], Value::Null);
        assert!(self.phase("unattributed").unwrap() <= (0.02 * seconds).max(2.0));
        let phases = self.0["phase_seconds"].as_object().unwrap().values();
        let sum: f64 = phases.map(|seconds| seconds.as_f64().unwrap()).sum();
        assert!((sum - seconds).abs() < 0.01, "the phases add up to {sum}");
    }
}
