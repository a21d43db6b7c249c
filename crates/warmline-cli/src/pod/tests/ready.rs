//! Pods that became ready, with all their events.

use std::time::Duration;

use warmline::__private::render::waterfall;

use super::*;

/// With the times of a public start on GKE.
#[test]
fn a_start_from_zero_nodes() {
    let mut pod = PodFixture::unscheduled(json!({"containers": [server("server")]}));
    pod.event(&[2], "", "TriggeredScaleUp", "Pod triggered scale-up: [{gpus 0->1 (max: 2)}]");
    let refusals = [
        (0, "0/3 nodes are available: 3 Insufficient nvidia.com/gpu"),
        (37, "0/4 nodes are available: 1 node(s) had untolerated taint(s)"),
        (52, "0/4 nodes are available: 4 Insufficient nvidia.com/gpu"),
    ];
    for (at, nodes) in refusals {
        pod.event(&[at], "", "FailedScheduling", &format!("{nodes}. preemption: not helpful."));
    }
    pod.is_scheduled(74);
    pod.event(
        &[76],
        "",
        "SuccessfulAttachVolume",
        "AttachVolume.Attach succeeded for volume \"w\"",
    );
    pod.pulls(
        "server",
        77,
        325,
        " in 4m4.5s (4m8.4s including waiting). Image size: 9600000000 bytes.",
    );
    pod.starts("server", &[326]);
    pod.event(&[329, 334, 424], "server", "Unhealthy", "Readiness probe failed: refused");
    pod.serves(326);

    let load = pod.load();
    load.assert_explained(429.0);
    load.assert_phases(&[
        ("schedule", 74.0),
        ("pod_setup", 4.0),
        ("image_pull", 248.0),
        ("boot", 30.0),
        ("device_load", 40.0),
        ("probe_lag", 3.0),
    ]);
    assert_eq!(load.0["model"], MODEL);
    assert_eq!(load.fact("container_start_seconds").as_f64(), Some(load.seconds() - 103.0));
    assert_eq!(load.details("schedule"), ["the autoscaler asked for a node after 2 s"]);
    assert_eq!(load.details("no node fits"), refusals.map(|(_, nodes)| nodes));
    let timeline = PodStart::of(&pod.record(pod.pod())).load.to_timeline();
    let text = waterfall(&timeline, Duration::ZERO);
    let rows = text.lines().filter(|line| line.contains("no node fits"));
    assert!(
        rows.zip(["37.0 s", "15.0 s", "22.0 s"]).all(|(row, time)| row.contains(time)),
        "{text}"
    );
    assert!(text.contains("hint: schedule: keep a node spare"), "{text}");
    assert_eq!(
        load.details("pull image"),
        ["vllm/vllm-openai:v0.25.1, an image of 9.6 GB, 4 s in the kubelet's queue"]
    );
}

#[test]
fn a_server_with_several_models_is_ready_with_the_last() {
    let mut pod = PodFixture::of_a_server();
    pod.starts_cached("server", &[2]);
    let lines = [
        (3, "pinned_memory_manager.cc:1] \"Pinned memory pool is created\""),
        (4, "model_lifecycle.cc:1] \"loading: ranker:1\""),
        (10, "model_lifecycle.cc:3] \"successfully loaded 'ranker'\""),
        (10, "model_lifecycle.cc:1] \"loading: encoder:1\""),
        (200, "model_lifecycle.cc:3] \"successfully loaded 'encoder'\""),
        (200, "http_server.cc:1] \"Started HTTPService at 0.0.0.0:8000\""),
        (900, "model_lifecycle.cc:1] \"loading: ranker:2\""),
    ];
    let line = |(second, text)| {
        let time = at(second);
        format!("{time:.9} I{}.000000 1 {text}\n", time.strftime("%m%d %H:%M:%S"))
    };
    pod.texts.insert("server".into(), lines.map(line).concat());
    pod.reports(Some(204), &[status("server", running(2))]);
    let load = pod.load();
    assert_eq!((&load.0["model"], &load.0["doubtful"]), (&json!("chat"), &Value::Null));
    load.assert_phases(&[("probe_lag", 4.0), ("unattributed", 0.0)]);
}

#[test]
fn a_cached_image_is_no_pull() {
    let mut pod = PodFixture::of_a_server();
    pod.starts_cached("server", &[2]);
    pod.serves(2);
    let load = pod.load();
    load.assert_explained(105.0);
    load.assert_phases(&[("pod_setup", 2.0), ("image_pull", 0.0)]);
    assert_eq!(load.0["notes"], json!([]));
    assert!(load.details("pull image")[0].contains("already on the node"));
}

#[test]
fn kserve_s_init_container_is_a_download() {
    let spec = json!({
        "initContainers": [
            {"name": "migrate", "image": "own"},
            {"name": "storage-initializer", "image": "kserve/storage-initializer"},
        ],
        "containers": [server("kserve-container"), {"name": "queue-proxy", "image": "queue"}],
    });
    let mut pod = PodFixture::of(spec);
    pod.starts_cached("migrate", &[2]);
    pod.logs("migrate", 2, &[(1, "nothing to do")]);
    pod.pulls("storage-initializer", 8, 11, " in 2.9s");
    pod.starts("storage-initializer", &[12]);
    let line = |second, place, text| {
        let time = at(second);
        let own = time.strftime("%Y-%m-%d %H:%M:%S");
        format!("{time:.9} {own}.000 1 kserve INFO [storage.py:download():{place}] {text}\n")
    };
    let download = line(14, 64, "Copying contents of s3://example/chat-8b to local")
        + &line(604, 110, "Successfully copied s3://example/chat-8b to /mnt/models")
        + &line(604, 111, "Model downloaded in 590.0 seconds.");
    pod.texts.insert("storage-initializer".into(), download);
    pod.pulls("kserve-container", 606, 666, " in 1m0.1s (1m0.1s including waiting)");
    pod.starts("kserve-container", &[667]);
    pod.pulls("queue-proxy", 667, 672, " in 5s");
    pod.starts("queue-proxy", &[672]);
    pod.logs("kserve-container", 667, &VLLM);
    let containers = [
        status("migrate", exited(2, 7, 0, "Completed")),
        status("storage-initializer", exited(12, 605, 0, "Completed")),
        status("kserve-container", running(667)),
        status("queue-proxy", running(672)),
    ];
    pod.reports(Some(770), &containers);

    let load = pod.load();
    load.assert_explained(770.0);
    load.assert_phases(&[("download", 590.0), ("init_container", 8.0), ("image_pull", 63.0)]);
    assert_eq!(load.0["model"], MODEL);
}

#[test]
fn the_server_is_found_among_sidecars() {
    let spec = json!({
        "initContainers": [{
            "name": "mesh", "image": "mesh", "restartPolicy": "Always",
            "startupProbe": {"tcpSocket": {"port": 15021}},
        }],
        // Nothing but its log tells which is the server.
        "containers": [
            {"name": "first", "image": "a"},
            {"name": "second", "image": "b"},
            {"name": "third", "image": "c"},
        ],
        "readinessGates": [{"conditionType": "example.com/balancer"}],
    });
    let mut pod = PodFixture::of(spec);
    pod.starts_cached("mesh", &[2]);
    pod.starts_cached("first", &[13]);
    pod.starts_cached("second", &[15]);
    pod.pulls("third", 15, 135, " in 2m0s");
    pod.starts("third", &[136]);
    pod.logs("first", 13, &[(0, "shipping logs")]);
    pod.logs("second", 15, &VLLM);
    let started = [("mesh", 2), ("first", 13), ("second", 15), ("third", 136)];
    pod.reports(Some(137), &started.map(|(name, at)| status(name, running(at))));
    pod.condition("Ready", true, 200);

    let load = pod.load();
    load.assert_explained(200.0);
    assert_eq!(load.fact("k8s.container.name"), "second");
    // The third's pull costs the start only what is left of it once the server is ready.
    load.assert_phases(&[("init_container", 10.0), ("image_pull", 20.0), ("probe_lag", 64.0)]);
    assert_eq!(load.details("readiness gates"), ["example.com/balancer"]);
}

#[test]
fn a_crash_loop_that_came_good() {
    let mut pod = PodFixture::of_a_server();
    pod.starts_cached("server", &[2, 43, 94, 155]);
    pod.event(&[84, 135], "server", "BackOff", "Back-off restarting failed container server");
    pod.logs("server.previous", 94, &VLLM[..3]);
    pod.logs("server", 155, &VLLM);
    let died = exited(94, 134, 137, "OOMKilled");
    pod.reports(Some(258), &[restarted("server", 3, died, running(155))]);

    let load = pod.load();
    load.assert_explained(258.0);
    load.assert_phases(&[("restart", 153.0), ("device_load", 40.0)]);
    assert_eq!(load.details("attempt 3"), ["was killed for memory, with a limit of 16Gi"]);
}

/// The events that somebody else recorded from a real kubelet, moved in time.
#[test]
#[ignore = "needs outside"]
fn an_older_kubelet_s_events() {
    let Some(outside) = end_to_end::outside() else { return };
    let yaml = std::fs::read_to_string(outside.join("pod-events/06-kind-podinfo-objects.yaml"));
    let objects: Vec<Value> = serde_saphyr::from_multiple(&yaml.unwrap()).unwrap();

    let mut pod = PodFixture::of(json!({"containers": [{"name": "podinfo", "image": "podinfo"}]}));
    let scheduled: Timestamp = "2021-05-19T09:42:58Z".parse().unwrap();
    for mut event in objects {
        let is_the_kubelet_s = event["source"]["component"] == "kubelet";
        if !is_the_kubelet_s || event["involvedObject"]["name"] != "px-5d567cc74c-ss4lb" {
            continue;
        }
        for key in ["firstTimestamp", "lastTimestamp"] {
            let time: Timestamp = event[key].as_str().unwrap().parse().unwrap();
            event[key] = json!(at(time.duration_since(scheduled).as_secs()).to_string());
        }
        pod.events.push(event);
    }
    pod.reports(Some(8), &[status("podinfo", running(7))]);
    let phases = [("pod_setup", 1.0), ("image_pull", 6.0), ("unattributed", 1.0)];
    pod.load().assert_phases(&phases);
}

/// The containerd of the tests' node is too old to mount an image.
#[test]
fn a_model_that_comes_as_an_image_volume_is_a_pull() {
    let mut pod = PodFixture::of_a_server();
    pod.event(&[2], "", "Pulling", "Pulling image \"example/weights\"");
    pod.reports(None, &[status("server", waiting("ContainerCreating", ""))]);
    pod.load().assert_fails("incomplete", Some("image_pull"), "example/weights as a volume");

    pod.event(&[602], "", "Pulled", "Successfully pulled image \"example/weights\" in 10m0s");
    pod.starts_cached("server", &[604]);
    pod.serves(604);
    let load = pod.load();
    load.assert_explained(707.0);
    load.assert_phases(&[("image_pull", 600.0), ("pod_setup", 4.0)]);
}
