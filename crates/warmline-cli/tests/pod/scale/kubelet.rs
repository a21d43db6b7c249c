//! What a kubelet would write for one pod. A creation can't be backdated, so the times lie ahead:
//! each is in seconds after it.

use std::path::PathBuf;

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::control_plane::ControlPlane;

pub(super) const PODS: &str = "/api/v1/namespaces/fleet/pods";
pub(super) const MODEL: &str = "example/chat-8b";

/// A start of vLLM, in a container that starts at 2.
pub(super) const VLLM: [(i64, &str); 7] = [
    (10, "vLLM API server version 0.25.1"),
    (22, "Initializing a V1 LLM engine (v0.25.1) with config: model='example/chat-8b', dtype=auto"),
    (32, "Starting to load model example/chat-8b..."),
    (72, "Model loading took 15.0 GiB memory and 40.0 seconds"),
    (97, "init engine (profile, create kv cache, warmup model) took 25.0 seconds"),
    (101, "Starting vLLM server on http://0.0.0.0:8000"),
    (102, "Application startup complete."),
];

pub(super) struct Pod<'a> {
    plane: &'a ControlPlane,
    pub(super) name: String,
    uid: String,
    created: Timestamp,
}

impl<'a> Pod<'a> {
    /// One of a set of siblings, which is on its node from the first.
    pub(super) fn create(plane: &'a ControlPlane, name: &str) -> Self {
        let probe = json!({"tcpSocket": {"port": 8000}, "periodSeconds": 5});
        let server = json!({"name": "server", "image": "it", "readinessProbe": probe});
        let owner = json!({
            "apiVersion": "example.com/v1", "kind": "Model", "name": "chat", "uid": "1", "controller": true,
        });
        let pod = json!({
            "metadata": {"name": name, "labels": {"app": "chat"}, "ownerReferences": [owner]},
            "spec": {"containers": [server], "nodeName": "node"},
        });
        let pod = plane.create(PODS, &pod);
        let field = |key| pod["metadata"][key].as_str().unwrap();
        let created = field("creationTimestamp").parse().unwrap();
        Self { plane, name: name.into(), uid: field("uid").into(), created }
    }

    pub(super) fn trace_id(&self) -> String {
        self.uid.replace('-', "")
    }

    pub(super) fn at(&self, seconds: i64) -> Timestamp {
        self.created + SignedDuration::from_secs(seconds)
    }

    /// Starts the container at 2, with this log. The pod is ready since `ready`, or has never been.
    pub(super) fn runs(&self, log: &str, ready: Option<i64>) {
        std::fs::write(self.log_file(), log).unwrap();
        self.event(1, "Pulled", "Container image \"it\" already present on machine");
        self.event(2, "Started", "Container started");
        let condition = |kind| {
            let status = if ready.is_some() { "True" } else { "False" };
            let since = self.at(ready.unwrap_or(0)).to_string();
            json!({"type": kind, "status": status, "lastTransitionTime": since})
        };
        let running = json!({"running": {"startedAt": self.at(2).to_string()}});
        let status = json!({
            "conditions": [condition("ContainersReady"), condition("Ready")],
            "containerStatuses": [{"name": "server", "image": "it", "state": running}],
        });
        self.plane.patch_status(PODS, &self.name, &status);
    }

    pub(super) fn log(&self, lines: &[(i64, &str)]) -> String {
        let stamped = lines.iter().map(|&(second, text)| (self.at(second), text));
        let line = |(time, text): (Timestamp, _)| {
            format!("{time:.9} INFO {} [main.py:1] {text}\n", time.strftime("%m-%d %H:%M:%S"))
        };
        stamped.map(line).collect()
    }

    fn log_file(&self) -> PathBuf {
        self.plane.folder.join(format!("logs/fleet.{}.server", self.name))
    }

    fn event(&self, second: i64, reason: &str, message: &str) {
        let (name, time) = (&self.name, self.at(second).to_string());
        let event = json!({
            "metadata": {"name": format!("{name}.{second}")},
            "involvedObject": {
                "kind": "Pod", "namespace": "fleet", "name": name, "uid": self.uid,
                "fieldPath": "spec.containers{server}",
            },
            "reason": reason, "message": message, "firstTimestamp": time, "lastTimestamp": time,
        });
        self.plane.create("/api/v1/namespaces/fleet/events", &event);
    }
}
