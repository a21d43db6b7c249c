//! Pods that are not ready: where each is stuck, and why.

use super::*;

#[test]
fn an_unschedulable_pod_has_the_autoscaler_s_words_too() {
    let mut pod = PodFixture::unscheduled(json!({"containers": [server("server")]}));
    pod.event(&[0], "", "FailedScheduling", "no nodes available to schedule pods");
    pod.event(
        &[0],
        "",
        "NotTriggerScaleUp",
        "pod didn't trigger scale-up: 1 max node group size reached",
    );
    let load = pod.load();
    load.assert_fails("incomplete", Some("schedule"), "unschedulable: ");
    load.assert_fails("incomplete", Some("schedule"), "max node group size reached");
    assert_eq!(load.phase("schedule"), Some(load.seconds()));
    assert!(load.fact("container_start_seconds").is_null());
}

#[test]
fn a_probe_s_kill_has_its_allowance_and_needs_its_event() {
    let mut container = server("server");
    container["startupProbe"] =
        json!({"tcpSocket": {"port": 8000}, "initialDelaySeconds": 10, "failureThreshold": 5});
    let mut pod = PodFixture::of(json!({"containers": [container]}));
    pod.starts_cached("server", &[2, 63]);
    pod.logs("server", 63, &VLLM[..3]);
    let killed = exited(63, 123, 137, "Error");
    pod.reports(None, &[restarted("server", 1, killed.clone(), waiting("CrashLoopBackOff", ""))]);
    pod.load().assert_fails("error", Some("device_load"), "exited with 137, perhaps");

    let kill = "Container server failed startup probe, will be restarted";
    pod.event(&[60, 121], "server", "Killing", kill);
    let reason = "was killed by its startup probe, which allows 60 s (10 s + 5 × 10 s)";
    let load = pod.load();
    load.assert_fails("cancelled", Some("device_load"), reason);
    load.assert_phases(&[("restart", 61.0), ("unattributed", 0.0)]);

    pod.logs("server", 63, &VLLM.map(|(second, text)| (second / 5, text)));
    let reason_and_advice = "(10 s + 5 × 10 s); the server was ready after 20 s, so check";
    assert!(pod.load().0["failure"].to_string().contains(reason_and_advice));

    // While the next attempt runs, the reason is still there to see.
    pod.logs("server.previous", 63, &VLLM.map(|(second, text)| (second / 5, text)));
    pod.logs("server", 133, &VLLM[..3]);
    pod.reports(None, &[restarted("server", 2, killed, running(133))]);
    let load = pod.load();
    load.assert_fails("incomplete", Some("device_load"), reason);
    assert_eq!(load.fact("killed_attempt_seconds").as_f64(), Some(60.0));
}

#[test]
fn a_long_wait_after_the_server_s_ready_line_is_kept_from_advice() {
    let mut pod = PodFixture::of_a_server();
    pod.logs("server", 2, &VLLM);
    pod.reports(None, &[status("server", running(2))]);
    for (now, is_doubtful) in [(110, false), (500, true)] {
        pod.now = now;
        let load = pod.load();
        assert!(load.0["failure"].to_string().contains("the server says that it is ready, but"));
        assert_eq!(load.0["doubtful"].to_string().contains("for something else"), is_doubtful);
    }
}

#[test]
fn the_environment_and_arguments_reach_no_output() {
    let mut container = server("server");
    container["command"] = json!(["/opt/the-command"]);
    container["args"] = json!(["--odd=the-argument"]);
    container["env"] = json!([{"name": "THE_NAME", "value": "the-variable"}]);
    let spec = json!({"containers": [container], "restartPolicy": "Never"});
    let mut pod = PodFixture::of(spec.clone());
    pod.starts_cached("server", &[2]);
    pod.event(&[5], "server", "Unhealthy", "Readiness probe failed: the-variable");
    let failure =
        [(31, "ValueError: the-argument is not the-variable"), (31, "EngineCore failed to start.")];
    pod.logs("server", 2, &[&VLLM[..3], &failure].concat());
    let mut exit = exited(2, 34, 1, "Error");
    exit["terminated"]["message"] = json!("/opt/the-command --odd=the-argument");
    pod.reports(None, &[status("server", exit)]);
    let crashed = pod.load();
    crashed.assert_fails("error", Some("device_load"), "ValueError: … is not …");

    let mut pod = PodFixture::of(spec);
    pod.reports(
        None,
        &[status("server", waiting("RunContainerError", "exec: /opt/the-command the-argument"))],
    );
    pod.load().assert_fails("incomplete", Some("pod_setup"), "exec: /opt/the-command …");
    for Load(load) in [crashed, pod.load()] {
        for private in ["--odd", "the-argument", "the-variable", "THE_NAME"] {
            assert!(!load.to_string().contains(private), "{load}");
        }
    }
}

/// The kubelet stops sending events after 25 of a type, which takes a real crash loop 20 minutes.
#[test]
fn a_probe_s_eighth_kill_has_no_event_and_is_known_by_its_time() {
    let mut container = server("server");
    container["startupProbe"] = json!({"tcpSocket": {"port": 8000}, "failureThreshold": 6});
    let mut pod = PodFixture::of(json!({"containers": [container]}));
    pod.starts_cached("server", &[2, 63, 134]);
    pod.event(
        &[62, 123],
        "server",
        "Killing",
        "Container server failed startup probe, will be restarted",
    );
    pod.logs("server", 1500, &VLLM[..3]);
    for (died, code, outcome, words) in [
        (1562, 137, "cancelled", "was killed by its startup probe"),
        (1535, 137, "error", "exited with 137"),
        (1562, 1, "error", "exited with 1"),
    ] {
        let exit = exited(1500, died, code, "Error");
        pod.reports(None, &[restarted("server", 7, exit, waiting("CrashLoopBackOff", ""))]);
        let load = pod.load();
        load.assert_fails(outcome, Some("device_load"), words);
        assert_eq!(
            load.fact("killed_attempt_seconds").as_f64(),
            (outcome == "cancelled").then_some(62.0)
        );
    }
}

/// The tests' node has cgroup v1, where a pod has no limit of its own.
#[test]
fn a_memory_limit_may_be_the_pod_s() {
    let limits = json!({"limits": {"memory": "20Gi"}});
    let spec = json!({"containers": [{"name": "server", "image": "it"}], "resources": limits});
    let mut pod = PodFixture::of(spec);
    pod.reports(None, &[status("server", exited(2, 30, 137, "OOMKilled"))]);
    pod.load().assert_fails("error", None, "with the pod's limit of 20Gi");
}

#[test]
fn a_retry_whose_log_went_with_its_pod_leaves_the_crash_before_it() {
    let mut fixture = PodFixture::of_a_server();
    fixture.reports(None, &[status("server", exited(2, 42, 137, "OOMKilled"))]);
    let seen_earlier = fixture.pod();
    fixture.logs("server.previous", 2, &VLLM[..3]);
    let retry = exited(43, 44, 1, "Error");
    fixture.reports(None, &[restarted("server", 1, retry, waiting("CrashLoopBackOff", ""))]);
    fixture.pod["metadata"]["deletionTimestamp"] = json!(at(52).to_string());
    let mut pod = fixture.pod();
    pod.remember_attempts(&seen_earlier);
    let load = Load::of(&fixture.record(pod));
    load.assert_fails("error", Some("device_load"), "killed for memory");
    assert_eq!(load.0["model"], MODEL);
}

#[test]
fn an_evicted_pod_whose_status_has_lost_its_container_keeps_its_model_and_phase() {
    let mut fixture = PodFixture::of_a_server();
    fixture.starts_cached("server", &[2]);
    fixture.logs("server", 2, &VLLM[..3]);
    fixture.reports(None, &[status("server", running(2))]);
    let seen_earlier = fixture.pod();
    let unknown = json!({"terminated": {"reason": "ContainerStatusUnknown", "exitCode": 137}});
    fixture.reports(None, &[restarted("server", 1, unknown.clone(), unknown)]);
    fixture.pod["status"]["phase"] = json!("Failed");
    fixture.pod["status"]["reason"] = json!("Evicted");
    let mut pod = fixture.pod();
    pod.remember_attempts(&seen_earlier);
    let load = Load::of(&fixture.record(pod));
    load.assert_fails("error", Some("device_load"), "Evicted");
    assert_eq!(load.0["model"], MODEL);
}
