//! Pods that die: in which step, and why.

use end_to_end::{Scrape, free_address};
use serde_json::{Value, json};

use super::*;
use crate::watcher::{printed, watching};

fn impatient(script: &str) -> Value {
    let probe = json!({"tcpSocket": {"port": 8000}, "periodSeconds": 2, "failureThreshold": 2});
    with(container("server", script), "startupProbe", probe)
}

#[test]
#[ignore = "needs kubelet, tools"]
fn each_death_has_its_cause() {
    let namespace = Namespace::new("deaths");
    let init = with(container("fetch", "crash 'KeyError: bucket'"), "readinessProbe", Value::Null);
    let limit = json!({"limits": {"memory": "32Mi"}});
    let hungry =
        container("server", "load; sleep 1; exec awk 'BEGIN { s = \"x\"; while (1) s = s s }'");
    let mut secretive = container("server", "crash \"ValueError: $1 is not $THE_NAME\"");
    secretive["args"] = json!(["sh", "the-argument"]);
    secretive["env"] = json!([{"name": "THE_NAME", "value": "the-variable"}]);
    // The first attempt is long enough to be doubted even if a busy kubelet drops `lastState`.
    let mut recovers = container(
        "server",
        "echo hello; httpd -p 8000; [ -e /it/ran ] && sleep inf; touch /it/ran; sleep 55; exit 1",
    );
    recovers["volumeMounts"] = json!([{"name": "it", "mountPath": "/it"}]);
    // As process 1, a shell ignores SIGTERM.
    let deaf = impatient("load; sleep 9; serve 9; sleep inf");
    namespace.create([
        pod("unknown", once(json!([container("server", "crash 'OSError: no weights'")]))),
        pod("init", with(once(json!([quick_server()])), "initContainers", json!([init]))),
        pod("memory", once(json!([with(hungry, "resources", limit)]))),
        pod("loops", json!({"containers": [container("server", "load; crash 'OSError: full'")]})),
        pod("private", once(json!([secretive]))),
        pod(
            "mistyped",
            json!({"containers": [with(quick_server(), "command", json!(["tritonservr"]))]}),
        ),
        pod(
            "no-image",
            json!({"containers": [with(quick_server(), "image", json!("127.0.0.1:5000/none"))]}),
        ),
        pod("killed", once(json!([impatient("load; sleep inf")]))),
        pod("deaf", json!({"containers": [deaf], "terminationGracePeriodSeconds": 200})),
        pod(
            "recovers",
            json!({"containers": [recovers], "volumes": [{"name": "it", "emptyDir": {}}]}),
        ),
    ]);

    namespace.load_when("unknown", is_over).assert_fails("error", None, "1: OSError: no weights");
    let load = namespace.load_when("init", is_over);
    load.assert_fails("error", Some("init_container"), "fetch exited with 1: KeyError: bucket");
    let load = namespace.load_when("memory", is_over);
    load.assert_fails("error", Some("device_load"), "killed for memory, with a limit of 32Mi");
    namespace.load_when("private", is_over).assert_fails("error", None, "ValueError: … is not …");
    for format in ["text", "json", "html"] {
        let output = namespace.output(&["private", "-o", format]);
        let all = output.stdout + &output.stderr;
        assert!(
            ["the-argument", "the-variable", "THE_NAME"].iter().all(|it| !all.contains(it)),
            "{all}"
        );
    }
    namespace.wait_for_event("no-image", "BackOff");
    namespace.load("no-image").assert_fails(
        "incomplete",
        Some("image_pull"),
        "Failed to pull image",
    );

    let killed = "killed by its startup probe, which allows 4 s (2 × 2 s), in the step load model";
    namespace.load_when("killed", is_over).assert_fails("cancelled", Some("device_load"), killed);
    namespace.wait_for_event("deaf", "Killing");
    soon("the deaf server's ready line", || {
        namespace.kubectl(&["logs", "deaf"], "").contains("startup complete").then_some(())
    });
    let load = namespace.load("deaf");
    load.assert_fails(
        "cancelled",
        Some("device_load"),
        &format!("is being {killed}; the server needed"),
    );
    assert_eq!(load.phase("probe_lag"), None);

    let backing_off = soon("a reading in the back-off", || {
        let load = namespace.load_when("loops", waits_in("CrashLoopBackOff"));
        load.0["failure"].to_string().contains("now in CrashLoopBackOff").then_some(load)
    });
    backing_off.assert_fails("error", Some("device_load"), "OSError: full");

    let load = namespace.load_when("mistyped", |pod| restarts(pod) >= 2);
    load.assert_fails("error", Some("pod_setup"), "\"tritonservr\": executable file not found");
    assert!(load.phase("unattributed") <= Some(2.0) && load.0["notes"] == json!([]), "{}", load.0);
    let load = namespace.load_when("recovers", |pod| restarts(pod) == 1 && is_ready(pod));
    load.assert_has("doubtful", "may have been ready before a restart");
}

#[test]
#[ignore = "needs kubelet, tools"]
fn twenty_pods_that_crash_and_are_deleted_at_once_keep_their_model_phase_and_cause() {
    let namespace = Namespace::new("deleted");
    let address = free_address();
    let mut watcher =
        watching(&mut namespace.warmline(&["-w", "-o", "json", "--listen", &address]));
    // A container lives until all have been reported running, and each retry dies at once.
    let switch = Switch::off();
    let crashes = container("server", "load; await; crash 'RuntimeError: CUDA out of memory'");
    let spec = |number| {
        let policy = if number % 2 == 0 { "Never" } else { "Always" };
        with(switch.spec([crashes.clone()]), "restartPolicy", json!(policy))
    };
    let batch = with(container("job", "sleep 1"), "readinessProbe", Value::Null);
    namespace.create((0..20).map(|number| pod(&format!("chat-{number}"), spec(number))));
    namespace.create([pod("loops", spec(1)), pod("batch", once(json!([batch])))]);

    for number in 0..20 {
        let is_running = |pod: &Value| {
            name_of(pod) == format!("chat-{number}") && pod["status"]["phase"] == "Running"
        };
        namespace.wait_for("chat-", is_running);
    }
    switch.set(true);

    // Each is deleted with no grace, as soon as its status shows the crash.
    let mut deleted = Vec::new();
    soon("twenty crashes", || {
        let has_crashed =
            |pod: &&Value| pod["status"]["containerStatuses"].to_string().contains("exitCode");
        let pods = namespace.list("pods");
        let crashed =
            pods.iter().filter(has_crashed).map(name_of).filter(|it| it.starts_with("chat-"));
        let names: Vec<_> = crashed.map(String::from).collect();
        if !names.is_empty() {
            let arguments = ["delete", "pod", "--force", "--wait=false"].into_iter();
            namespace.kubectl(&Vec::from_iter(arguments.chain(names.iter().map(|it| &**it))), "");
        }
        deleted.extend(names);
        (deleted.len() >= 20).then_some(())
    });
    for load in printed(&mut watcher, 20).into_iter().map(Load) {
        println!("{}", load.0);
        assert_eq!(load.0["model"], MODEL);
        load.assert_fails("error", Some("device_load"), "RuntimeError: CUDA out of memory");
    }

    // A crash loop is a failure while its pod is still there, and a batch pod is no start.
    soon("the crash loop's gauges", || {
        let scrape = Scrape::of(&format!("http://{address}/metrics"))?;
        let of_loop = [("pod", "loops"), ("model", MODEL)];
        scrape.sum("model_pod_start_restarts", &of_loop)?;
        scrape.sum("model_pod_start_recent_time_seconds", &[of_loop[0], ("outcome", "error")])
    });
    namespace.wait_for("batch", is_over);
    assert_eq!(watcher.stdout().lines().count(), 20);
}

#[test]
#[ignore = "needs kubelet, tools"]
fn an_evicted_pod_keeps_its_model_and_phase() {
    let namespace = Namespace::new("evicted");
    let mut watcher = watching(&mut namespace.warmline(&["-w", "-o", "json", "--listen=off"]));
    let fills =
        container("server", "load; sleep 3; head -c 2000000 /dev/zero >/it/weights; sleep inf");
    let fills = with(fills, "volumeMounts", json!([{"name": "it", "mountPath": "/it"}]));
    let volumes = json!([{"name": "it", "emptyDir": {"sizeLimit": "1Mi"}}]);
    namespace.create([pod("chat", json!({"containers": [fills], "volumes": volumes}))]);
    let load = Load(printed(&mut watcher, 1).remove(0));
    println!("{}", load.0);
    assert_eq!(load.0["model"], MODEL);
    load.assert_fails("error", Some("device_load"), "Evicted: Usage of EmptyDir volume");
}
