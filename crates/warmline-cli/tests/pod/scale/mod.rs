//! More pods than a real node holds, so the tests play the kubelet to a real API server.

mod control_plane;
mod kubelet;

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::process::Command;

use end_to_end::{Collector, Prometheus, Running, Scrape, free_address, repository, tools};

use self::control_plane::ControlPlane;
use self::kubelet::{MODEL, PODS, Pod, VLLM};
use crate::soon;
use crate::watcher::{assert_shows, printed, watching};

const ENDED: &str = "model_pod_start_recent_end_timestamp_seconds";

/// A watcher with the rights of the shipped manifests.
fn watch_of(plane: &ControlPlane, listen: &str) -> Command {
    plane.kubectl(&["apply", "-n", "fleet", "-k", repository("otel-collector").to_str().unwrap()]);
    let token = plane.kubectl(&["create", "token", "-n", "fleet", "warmline-pod"]);
    let mut watch = plane.command(env!("CARGO_BIN_EXE_warmline"));
    watch.args([
        "pod", "-n", "fleet", "--watch", "-l", "app=chat", "-o", "json", "--listen", listen,
    ]);
    watch.env("KUBECONFIG", plane.kubeconfig_of(token.trim()));
    watch
}

fn peak_mib(process: &Running) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{}/status", process.id())).ok()?;
    let line = status.lines().find(|line| line.starts_with("VmHWM:"))?;
    Some(line.split_whitespace().nth(1)?.parse::<u64>().ok()? >> 10)
}

/// Starts the pods of these numbers, and returns their traces' ids. Every tenth is deleted instead.
fn start_pods(plane: &ControlPlane, numbers: std::ops::Range<usize>) -> Vec<String> {
    let start = |number| {
        let pod = Pod::create(plane, &format!("chat-{number}"));
        if number % 10 == 9 {
            plane.delete(PODS, &pod.name, 30);
            return pod.trace_id();
        }
        let request = format!("{:.9} INFO: \"POST /v1/chat HTTP/1.1\" 200 OK\n", pod.at(200));
        let requests = request.repeat(if number % 100 == 0 { 100_000 } else { 0 });
        pod.runs(&(pod.log(&VLLM) + &requests), Some(105));
        pod.trace_id()
    };
    numbers.map(start).collect()
}

#[test]
#[ignore = "needs tools"]
fn five_hundred_starts_count_once_across_restarts_of_the_watcher_and_the_api_server() {
    let Some(tools) = tools() else { return };
    let plane = &mut ControlPlane::start(tools, "starts");
    let (collector, address) = (Collector::start(&plane.tools), free_address());
    let prometheus = Prometheus::start(&plane.tools, &collector, &[&address]);
    let mut watch = watch_of(plane, &address);
    collector.receive(&mut watch, "http/protobuf");
    // This Prometheus scrapes every second. On a busy machine that piles up in a full Collector.
    watch.env("OTEL_METRICS_EXPORTER", "none");

    let mut first = watching(&mut watch);
    let mut all = start_pods(plane, 0..150);
    printed(&mut first, 150);
    assert_shows(&prometheus, "Starts", "", &[("", 150.0)]);
    drop(first);
    // The next watcher reads this one again, and finds no model's name.
    fs::write(plane.folder.join("logs/fleet.chat-1.server"), "").unwrap();
    all.extend(start_pods(plane, 150..250));

    let mut second = watching(&mut watch);
    printed(&mut second, 250);
    all.extend(start_pods(plane, 250..350));
    let vanishing = Pod::create(plane, "vanishing").trace_id();
    assert_shows(&prometheus, "Pods by phase", "phase", &[("pod_setup", 1.0)]);
    all.extend(start_pods(plane, 350..400));
    // The watcher is stopped during the outage, and during what follows it.
    second.signal("STOP");
    plane.kill_api_server();
    plane.start_api_server();
    plane.delete(PODS, "vanishing", 0);
    all.extend(start_pods(plane, 400..450));
    second.signal("CONT");
    all.extend(start_pods(plane, 450..499));
    all.push(vanishing);

    let loads = printed(&mut second, 500);
    let mut reported: Vec<_> =
        loads.iter().map(|load| load["trace_id"].as_str().unwrap()).collect();
    reported.sort_unstable();
    all.sort_unstable();
    assert_eq!(reported, all);
    let unexplained = loads.iter().filter(|load| load["phase_seconds"]["unattributed"] != 0.0);
    assert_eq!(unexplained.count(), 1, "only the pod whose log has gone");

    assert_shows(&prometheus, "Starts", "", &[("", 500.0)]);
    assert_shows(
        &prometheus,
        "Starts by outcome",
        "outcome",
        &[("ok", 450.0), ("cancelled", 50.0)],
    );
    let counted = prometheus.query(&format!("group by (trace_id) (last_over_time({ENDED}[1h]))"));
    assert!(counted.keys().map(|labels| &labels["trace_id"]).eq(&all));
    // The histogram has only what no earlier watcher can have counted.
    let scrape = Scrape::of(&format!("http://{address}/metrics")).unwrap();
    let observed = scrape.sum("model_pod_start_time_seconds_count", &[("outcome", "ok")]).unwrap();
    assert!((225.0..=315.0).contains(&observed), "{observed}");
    soon("every trace", || {
        let traces: BTreeSet<_> = collector.spans().into_iter().map(|span| span.trace_id).collect();
        traces.iter().eq(&all).then_some(())
    });

    let peak = peak_mib(&second);
    let _ = writeln!(std::io::stderr(), "the watcher's peak: {peak:?} MiB");
    assert!(peak < Some(100));
    let served = fs::read_to_string(plane.folder.join("served")).unwrap();
    let sizes = served.lines().filter_map(|line| line.strip_prefix("fleet.")?.split_once(' '));
    let largest = sizes.map(|(_, bytes)| bytes.parse::<usize>().unwrap()).max();
    assert_eq!(largest, Some(64 << 10), "of logs of 7 MB");
}

#[test]
#[ignore = "needs tools"]
fn a_hundred_long_logs_that_are_followed_at_once_fit_in_memory_and_outlive_their_pods() {
    let Some(tools) = tools() else { return };
    let plane = &ControlPlane::start(tools, "logs");
    let mut watcher = watching(&mut watch_of(plane, "off"));
    let before = peak_mib(&watcher).unwrap_or(0);
    let pods: Vec<_> =
        (0..100).map(|number| Pod::create(plane, &format!("chat-{number}"))).collect();
    let chatter = "x".repeat(100_000);
    let lines = [&VLLM[..3], &[(33, &*chatter); 15], &[(40, "still reading")]].concat();
    for pod in &pods {
        pod.runs(&pod.log(&lines), None);
    }
    soon("each log to be served", || {
        let served = fs::read_to_string(plane.folder.join("served")).ok()?;
        // The second time shows that the first has been read.
        let times = |pod: &Pod<'_>| served.matches(&format!("fleet.{}.server", pod.name)).count();
        pods.iter().all(|pod| times(pod) >= 2).then_some(())
    });
    for pod in &pods {
        plane.delete(PODS, &pod.name, 0);
    }
    let loads = printed(&mut watcher, 100);
    assert!(loads.iter().all(|load| load["model"] == MODEL && load["outcome"] == "cancelled"));
    let growth = peak_mib(&watcher).unwrap_or(0) - before;
    let _ = writeln!(
        std::io::stderr(),
        "for 150 MB of logs, the watcher grew from {before} by {growth} MiB"
    );
    assert!(growth < 70);
}
