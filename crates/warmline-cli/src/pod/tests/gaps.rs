//! What Kubernetes has forgotten or got wrong gives a note or a doubt, and never a figure.

use super::*;

#[test]
fn expired_events_leave_the_pull_unattributed() {
    let mut pod = PodFixture::of_a_server();
    pod.pulls("server", 1, 200, " in 3m19s");
    pod.serves(201);
    pod.events.clear();
    let load = pod.load();
    assert_eq!(
        (load.seconds(), load.phase("image_pull"), load.phase("pod_setup")),
        (304.0, None, None)
    );
    load.assert_phases(&[("unattributed", 201.0), ("device_load", 40.0)]);
    load.assert_has("notes", "Events are missing");
    assert_eq!(load.0["doubtful"], json!(null));

    // The later of two events goes last, and states the time of the pull.
    pod.event(&[200], "server", "Pulled", "Successfully pulled image \"it\" in 3m19s");
    pod.load().assert_phases(&[("image_pull", 199.0)]);
}

#[test]
fn a_log_that_is_unknown_rotated_or_gone_leaves_the_pod_s_part() {
    let mut pod = PodFixture::of_a_server();
    pod.pulls("server", 1, 61, " in 1m0s");
    pod.starts("server", &[62]);
    pod.serves(62);
    for (text, seconds, note) in [
        (log(62, &[(1, "a server of our own")]), 103.0, "No profile recognises"),
        (log(62, &VLLM[2..]), 30.0, "may have been rotated"),
        (log(62, &VLLM[9..]), 103.0, "may have been rotated"),
        (log(962, &[(0, "POST /")]), 103.0, "begins 900 s after the container did, so it may have"),
        ("unable to retrieve container logs".into(), 103.0, "read (the node no longer has it)"),
    ] {
        pod.texts.insert("server".into(), text);
        let load = pod.load();
        assert_eq!((&load.0["outcome"], load.seconds()), (&json!("ok"), 165.0));
        load.assert_phases(&[("image_pull", 60.0)]);
        assert!(load.phase("unattributed") >= Some(seconds));
        load.assert_has("notes", note);
    }
}

#[test]
fn a_flap_or_a_later_restart_is_not_taken_for_the_start() {
    let mut pod = PodFixture::of_a_server();
    pod.starts_cached("server", &[2]);
    pod.serves(2);
    for (is_ready, since) in [(false, 880), (true, 900)] {
        pod.condition("Ready", is_ready, since);
        let load = pod.load();
        load.assert_has("doubtful", "ready earlier than Kubernetes now says");
        assert_eq!(load.seconds(), 102.0);
    }
    pod.texts.clear();
    pod.event(&[870, 880], "server", "Unhealthy", "Readiness probe failed: timeout");
    let load = pod.load();
    load.assert_has("doubtful", "first failed 868 s after its start");
    assert_eq!(load.0["outcome"], "incomplete");

    let mut pod = PodFixture::of_a_server();
    pod.starts_cached("server", &[2, 1500]);
    pod.logs("server.previous", 2, &VLLM);
    pod.logs("server", 1500, &VLLM);
    let served = exited(2, 1499, 137, "OOMKilled");
    pod.reports(Some(1603), &[restarted("server", 1, served, running(1500))]);
    let load = pod.load();
    load.assert_has("doubtful", "up for 1397 s before a restart");
    assert_eq!((load.seconds(), load.phase("restart")), (100.0, None));

    let briefly = exited(2, 122, 1, "Error");
    pod.reports(Some(1603), &[restarted("server", 1, briefly, running(1500))]);
    pod.load().assert_has("doubtful", "up for 20 s before a restart");
}

#[test]
fn a_pod_that_served_and_now_crashes_is_no_failed_start() {
    let mut pod = PodFixture::of_a_server();
    pod.starts_cached("server", &[2, 1500]);
    // The status has only the second attempt, which began after the pod stopped being ready.
    let crashed = exited(1500, 1520, 1, "Error");
    pod.reports(None, &[restarted("server", 1, crashed, waiting("CrashLoopBackOff", ""))]);
    pod.condition("Ready", false, 1499);
    let load = pod.load();
    load.assert_has("doubtful", "stopped being ready");
    assert_eq!(load.seconds(), 20.0);
}

#[test]
fn an_earlier_attempt_that_was_long_enough_to_serve_is_doubtful() {
    let came_good = |starts: &[i64], previous_log: &[(i64, &str)]| {
        let mut pod = PodFixture::of_a_server();
        let &[.., before, last] = starts else { panic!("it needs two attempts") };
        pod.starts_cached("server", starts);
        pod.logs("server.previous", before, previous_log);
        pod.logs("server", last, &VLLM);
        let (restarts, died) = (starts.len() as u32 - 1, exited(before, last - 1, 1, "Error"));
        pod.reports(Some(last + 103), &[restarted("server", restarts, died, running(last))]);
        pod.load()
    };
    came_good(&[2, 110], &[]).assert_has("doubtful", "had run for 107 s, and then needed only 103");
    came_good(&[2, 2400], &[]).assert_has("doubtful", "ready before a restart");
    came_good(&[2, 2400, 2450], &VLLM[..3]).assert_has("doubtful", "in up to 2398 s");
    came_good(&[2, 60], &[]).assert_explained(163.0);
    came_good(&[2, 2400], &VLLM[..3]).assert_explained(2503.0);
}

#[test]
fn a_quick_restart_s_events_do_not_stand_in_for_an_expired_pull() {
    let mut pod = PodFixture::of_a_server();
    pod.event(&[202, 215], "server", "Pulled", "Container image \"it\" already present on machine");
    pod.starts("server", &[200, 202, 215]);
    let crashed = exited(215, 216, 2, "Error");
    pod.reports(None, &[restarted("server", 2, crashed, waiting("CrashLoopBackOff", ""))]);
    let load = pod.load();
    assert_eq!((load.phase("pod_setup"), load.phase("image_pull")), (None, None));
    load.assert_has("notes", "Events are missing");
}

#[test]
fn a_pod_that_is_ready_before_its_server_is_doubtful() {
    let mut pod = PodFixture::of_a_server();
    pod.starts_cached("server", &[2]);
    pod.logs("server", 2, &VLLM);
    for ready in [3, 40] {
        pod.reports(Some(ready), &[status("server", running(2))]);
        pod.load().assert_has("doubtful", "Ready while its server's log was still");
    }

    // A watcher reads the log at once, when it is still empty.
    let mut container = server("server");
    container["readinessProbe"].take();
    let mut pod = PodFixture::of(json!({"containers": [container]}));
    pod.logs("server", 2, &[]);
    pod.reports(Some(2), &[status("server", running(2))]);
    pod.load().assert_has("doubtful", "has no readiness probe");
}

#[test]
fn a_node_s_clock_that_is_behind_gives_no_negative_time() {
    for (started, key) in [(-3, "notes"), (-60, "doubtful")] {
        let mut pod = PodFixture::of_a_server();
        pod.starts_cached("server", &[started]);
        pod.serves(started);
        let load = pod.load();
        load.assert_has(key, "behind the control plane's");
        assert_eq!(load.seconds(), (started + 103) as f64);
    }
}
