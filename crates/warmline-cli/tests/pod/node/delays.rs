//! Whatever held a pod's readiness back is the step that is shown.

use serde_json::{Value, json};

use super::*;

/// Longer than the slack after which a late `Ready` with no explanation is taken for a flap.
const HELD_FOR: u32 = 42;

/// KServe's storage initializer.
const KSERVE: &str = r#"
say() { echo "$(date '+%F %T').000 1 kserve INFO [storage.py:download():64] $*"; }
say "Copying contents of s3://example/chat-8b to local"
sleep 4
say "Successfully copied s3://example/chat-8b to /mnt/models"
"#;

#[track_caller]
fn assert_held_in(load: &Load, phase: &str) {
    assert_eq!((&load.0["outcome"], &load.0["doubtful"]), (&json!("ok"), &Value::Null));
    assert!(load.phase(phase) > Some(25.0), "{}", load.0["phase_seconds"]);
    assert!(load.phase("probe_lag") < Some(10.0), "{}", load.0["phase_seconds"]);
}

#[test]
#[ignore = "needs kubelet, tools"]
fn another_container_a_hook_a_probe_a_gate_or_a_volume() {
    let namespace = Namespace::new("delays");
    let switch = Switch::off();
    // On a busy node, running a probe's command takes seconds.
    let marker = |name| json!({"exec": {"command": ["test", "-e", name]}, "periodSeconds": 4, "timeoutSeconds": 15});
    let late = format!("sleep {HELD_FOR}; await; touch /tmp/ready; sleep inf");
    let other = with(container("cache", &late), "readinessProbe", marker("/tmp/ready"));
    let slow_probe = container("server", &format!("load; sleep 2; serve; {late}"));
    let slow_hook = ["sh", "-c", &format!("{VLLM}sleep {HELD_FOR}; await")];
    let hook = json!({"postStart": {"exec": {"command": slow_hook}}});
    let mounts = with(quick_server(), "volumeMounts", json!([{"name": "it", "mountPath": "/it"}]));
    let volumes = json!([{"name": "it", "configMap": {"name": "late"}}]);
    let reads = with(quick_server(), "envFrom", json!([{"configMapRef": {"name": "late"}}]));
    namespace.create([
        pod("other", switch.spec([quick_server(), other])),
        pod("probe", switch.spec([with(slow_probe, "readinessProbe", marker("/tmp/ready"))])),
        pod("hook", switch.spec([with(quick_server(), "lifecycle", hook)])),
        pod("volume", json!({"containers": [mounts], "volumes": volumes})),
        pod("variables", json!({"containers": [reads]})),
        pod("gate", gated(json!({"containers": [quick_server()]}))),
    ]);

    namespace.wait_for_event("hook", "Started");
    namespace.load("hook").assert_fails("incomplete", Some("post_start"), "hook of server has not");
    namespace.wait_for_event("volume", "FailedMount");
    let missing = "configmap \"late\" not found";
    namespace.load("volume").assert_fails("incomplete", Some("pod_setup"), missing);
    let load = namespace.load_when("variables", waits_in("CreateContainerConfigError"));
    load.assert_fails("incomplete", Some("pod_setup"), missing);
    let load =
        namespace.load_when("other", |pod| pod["status"]["containerStatuses"][1]["ready"] == true);
    load.assert_fails("incomplete", Some("other_container"), "cache has not passed its probes");
    namespace.load("gate").assert_fails("incomplete", Some("schedule"), "example.com/quota");

    namespace.kubectl(&["create", "configmap", "late"], "");
    namespace.lift_gates("gate");
    switch.set(true);
    let load = namespace.load_when("gate", is_ready);
    assert!(load.details("scheduling gates")[0].contains("until the pod was edited"));
    assert!(namespace.load_when("volume", is_ready).details("mount volumes")[0].contains(missing));
    let load = namespace.load_when("variables", is_ready);
    assert!(load.details("create container")[0].contains(missing));

    let load = namespace.load_when("other", is_ready);
    assert_held_in(&load, "other_container");
    assert_eq!((load.details("wait for cache").len(), &load.0["model"]), (1, &json!(MODEL)));
    assert_held_in(&namespace.load_when("probe", is_ready), "failing_probe");
    assert_held_in(&namespace.load_when("hook", is_ready), "post_start");
}

#[test]
#[ignore = "needs kubelet, tools"]
fn an_init_container_a_sidecar_and_a_batch_pod() {
    let namespace = Namespace::new("ordinary");
    let unprobed = |name, script| with(container(name, script), "readinessProbe", Value::Null);
    let mut sidecar = unprobed("mesh", "sleep 5; httpd -p 9000; sleep inf");
    sidecar["restartPolicy"] = json!("Always");
    sidecar["startupProbe"] =
        json!({"tcpSocket": {"port": 9000}, "periodSeconds": 1, "failureThreshold": 100});
    let spec = json!({
        "initContainers": [unprobed("fetch", KSERVE), sidecar],
        // Nothing but its log tells which is the server.
        "containers": [unprobed("logs", "echo shipping; sleep inf"), quick_server()],
    });
    let batch = |script| once(json!([unprobed("job", script)]));
    namespace.create([
        pod("chat", spec),
        pod("report", batch("echo counting; sleep 4")),
        pod("offline", batch("load; sleep 2; serve; sleep 4")),
    ]);

    let load = namespace.load_when("chat", is_ready);
    assert_eq!(
        (&load.0["model"], load.fact("k8s.container.name")),
        (&json!(MODEL), &json!("server"))
    );
    assert_eq!((&load.0["outcome"], &load.0["doubtful"]), (&json!("ok"), &Value::Null));
    for (phase, least) in [("download", 2.9), ("init_container", 4.0), ("device_load", 1.9)] {
        assert!(load.phase(phase) >= Some(least), "{}", load.0["phase_seconds"]);
    }
    assert!(load.phase("unattributed") <= Some(2.0), "{}", load.0["phase_seconds"]);
    namespace.output(&["chat", "-c", "logs"]).assert_says(0, "what is in the log of logs");
    namespace.output(&["chat", "-c", "fifth"]).assert_says(2, "it has logs, server");
    namespace.output(&["-A", "-o", "name"]).assert_says(0, "pod/chat");
    namespace
        .output(&["chat", "-o", "yaml"])
        .assert_says(0, &format!("model: {MODEL} outcome: ok"));

    for (name, model, is_batch) in
        [("report", "report", json!(true)), ("offline", MODEL, Value::Null)]
    {
        let load = namespace.load_when(name, is_over);
        assert_eq!((&load.0["outcome"], &load.0["doubtful"]), (&json!("ok"), &Value::Null));
        assert_eq!((&load.0["model"], load.fact("batch")), (&json!(model), &is_batch));
    }
}
