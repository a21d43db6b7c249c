//! `warmline advise`, as a user runs it.

mod patches;
mod prometheus;

use end_to_end::{Running, command};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

struct Output {
    code: i32,
    stdout: String,
    stderr: String,
}

fn advise(args: &[&str]) -> Output {
    let mut warmline = command(env!("CARGO_BIN_EXE_warmline"));
    let mut running = Running::start(warmline.env("NO_PROXY", "*").arg("advise").args(args));
    let code = running.wait().code().unwrap();
    Output { code, stdout: running.stdout(), stderr: running.stderr() }
}

fn load(model: &str, outcome: &str, cache: &str, seconds: impl Into<Value>) -> Value {
    json!({"model": model, "outcome": outcome, "cache": cache, "seconds": seconds.into()})
}

fn file(text: impl ToString) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, text.to_string()).unwrap();
    file
}

fn advise_on(loads: &[Value], flags: &[&str]) -> Output {
    let report = file(json!({"format": 1, "loads": loads}));
    advise(&[&[report.path().to_str().unwrap()], flags].concat())
}

/// Four cold starts, a warm one, a killed one and a failed one.
fn qwen() -> Vec<Value> {
    let cold = [140, 150, 200, 300].map(|seconds| ("ok", "miss", seconds));
    let others = [("ok", "hit", 45), ("cancelled", "miss", 60), ("error", "miss", 12)];
    let starts = cold.into_iter().chain(others);
    starts.map(|(outcome, cache, seconds)| load("qwen", outcome, cache, seconds)).collect()
}

#[test]
fn text_has_each_value_with_its_reason() {
    let Output { code, stdout, .. } = advise_on(&qwen(), &["--before-container", "90s"]);
    assert_eq!((code, &*stdout), (0, include_str!("qwen.txt")));
}

#[test]
fn json_has_each_value_with_its_reason_starts_and_clamp() {
    let output = advise_on(&qwen(), &["--format=json", "--cost-ratio=20"]);
    let advice: Value = serde_json::from_str(&output.stdout).unwrap();
    assert_eq!(advice["format"], 1);
    assert!(advice["notes"][0].as_str().unwrap().contains("--before-container"));
    let qwen = &advice["models"][0];
    assert_eq!(qwen["starts"], json!({"ok": 5, "cold": 4, "killed": 1, "failed": 1, "untimed": 0}));
    assert_eq!(
        qwen["settings"]["scale_down_window_seconds"],
        json!({
            "value": 3600,
            "reason": "20 × the time to get a replica back: p95 285 s",
            "starts": 4,
            "clamp": {"from": 5700, "reason": "Kubernetes' limit"},
        })
    );
}

#[test]
fn a_log_gives_the_advice_that_a_report_of_its_starts_would() {
    let profile = file(
        r"{name: mine, prefix: '^(?<hour>\d\d):(?<minute>\d\d):(?<second>\d\d) ', start: starting,
           model: 'loading (?<model>\S+)', ready: listening}",
    );
    // The first container was killed while it loaded.
    let log = file(
        "10:00:00 starting\n10:00:30 loading m\n10:05:00 starting\n10:05:30 loading m\n10:06:40 listening\n",
    );
    let [profile, log] = [&profile, &log].map(|file| file.path().to_str().unwrap());
    let from_log = advise(&[log, "--profile", profile]);
    let loads = [load("m", "incomplete", "unknown", 30), load("m", "ok", "unknown", 100)];
    assert_eq!(from_log.stdout, advise_on(&loads, &[]).stdout, "{}", from_log.stderr);
}

#[test]
fn starts_that_say_nothing_of_the_time_needed_give_no_advice() {
    let loads = [load("m", "error", "miss", 3), load("m", "ok", "hit", Value::Null)];
    let Output { code, stdout, .. } = advise_on(&loads, &[]);
    assert_eq!(code, 1);
    assert!(stdout.starts_with("m: 0 ok (0 cold), 1 failed, 1 without times\n  note: No advice"));

    let Output { code, stderr, .. } = advise_on(&[], &[]);
    assert_eq!((code, stderr.lines().next()), (1, Some("warmline: no load found")));
}

/// A load whose root span has these attributes.
fn load_with(outcome: &str, seconds: u32, attributes: Value) -> Value {
    let mut load = load("m", outcome, "unknown", seconds);
    load["spans"] =
        json!([{"id": "1", "name": "load", "outcome": outcome, "attributes": attributes}]);
    load
}

fn advice_on(loads: &[Value], flags: &[&str]) -> Value {
    let output = advise_on(loads, &[&["--format=json"], flags].concat());
    serde_json::from_str::<Value>(&output.stdout).unwrap()["models"][0].take()
}

#[test]
fn doubtful_loads_and_reloads_are_left_out_and_it_says_so() {
    let mut doubtful = load("m", "ok", "unknown", 9000);
    doubtful["doubtful"] = json!(["time runs backwards"]);
    let reload = load_with("cancelled", 86_400, json!({"reload": true}));
    let loads = [load("m", "ok", "unknown", 100), doubtful, reload];
    assert_eq!(advice_on(&loads, &[])["settings"], advice_on(&loads[..1], &[])["settings"]);
    let text = advise_on(&loads, &[]).stdout;
    assert!(text.starts_with("m: 1 ok (0 cold), 1 doubtful, 1 reloaded\n"), "{text}");
    for words in ["time runs backwards", "Doubtful starts are left out", "wake-ups are left out"] {
        assert!(text.contains(words), "{text}");
    }
    assert_eq!(advise_on(&loads[1..], &[]).code, 1);
}

#[test]
fn probes_go_by_the_container_and_the_rest_by_the_pod() {
    let values = |loads: &[Value], flags: &[&str]| {
        let settings = &advice_on(loads, flags)["settings"];
        ["probe_failure_threshold", "progress_deadline_seconds", "scale_down_window_seconds"]
            .map(|name| settings[name]["value"].as_u64().unwrap())
    };
    let after_a_download = [load_with("ok", 900, json!({"container_start_seconds": 600}))];
    assert_eq!(values(&after_a_download, &[]), [120, 1210, 1800]);
    assert_eq!(values(&after_a_download, &["--before-container=90s"]), [120, 1210, 1800]);
    assert_eq!(values(&after_a_download, &["--before-container=700s"]), [120, 1310, 2000]);

    // A probe killed one attempt after 400 s, and the next was quick. The advice outlasts both.
    let facts =
        json!({"k8s.pod.uid": "1", "container_start_seconds": 610, "killed_attempt_seconds": 400});
    let mut pod = load_with("ok", 660, facts);
    pod["phase_seconds"] = json!({"restart": 410});
    let unschedulable = load_with("incomplete", 9000, json!({"k8s.pod.uid": "2"}));
    assert_eq!(values(&[pod, unschedulable], &[]), [120, 810, 1165]);

    // Three containers took 103 s each, after pulls of 20, 100 and 600 s.
    let pods = [20, 100, 600].map(|pull| {
        load_with("ok", pull + 103, json!({"k8s.pod.uid": "1", "container_start_seconds": pull}))
    });
    assert_eq!(values(&pods, &[]), [42, 820, 1306]);
}

#[test]
fn a_start_that_was_saved_twice_counts_once() {
    let log = "INFO 03-14 09:00:00 [a.py:1] vLLM API server version 0.25.1\n\
               INFO 03-14 09:00:20 [a.py:1] Starting to load model m...\n\
               INFO 03-14 09:01:00 [a.py:1] Model loading took 1.0 GiB memory and 40.0 seconds\n";
    let rest = "INFO 03-14 09:01:10 [a.py:1] init engine (warmup model) took 10.0 seconds\n\
                INFO 03-14 09:01:11 [a.py:1] Application startup complete.\n";
    let [midway, whole] = [file(log), file(format!("{log}{rest}"))];
    let advice = advise(&[&midway, &whole].map(|file| file.path().to_str().unwrap())).stdout;
    assert!(advice.starts_with("m: 1 ok (0 cold)\n"), "{advice}");
}

#[test]
fn a_model_can_be_chosen_and_a_wrong_name_lists_the_right_ones() {
    let loads = [load("a", "ok", "hit", 1), load("b", "ok", "hit", 2)];
    let chosen = advise_on(&loads, &["--model=b"]).stdout;
    assert!(chosen.starts_with("b: 1 ok") && !chosen.contains("a: 1 ok"), "{chosen}");

    let Output { code, stderr, .. } = advise_on(&loads, &["--model=c"]);
    assert_eq!((code, &*stderr), (1, "warmline: no start of \"c\"; there are [\"a\", \"b\"]\n"));
}

#[test]
fn wrong_usage_names_what_is_wrong() {
    for (args, named) in [
        (&[][..], "FILE"),
        (&["no-such.json"], "no-such.json"),
        (&["a.json", "--prometheus=http://127.0.0.1"], "--prometheus"),
        (&["a.json", "--since=1d"], "--since"),
        (&["a.json", "--before-container=90"], "unit"),
        (&["a.json", "--cost-ratio=NaN"], "above 0"),
        (&["a.json", "--workload=My_App"], "no Kubernetes name"),
        (&["--prometheus=localhost:9090"], "needs a URL"),
    ] {
        let Output { code, stderr, .. } = advise(args);
        assert!(code == 2 && stderr.contains(named), "{args:?}: {stderr}");
    }
}

#[test]
fn a_hang_or_a_log_with_no_start_sizes_no_probe() {
    let pod = |outcome, facts: Value| {
        let mut facts = facts;
        (facts["k8s.pod.uid"], facts["container_start_seconds"]) = (json!("1"), json!(10));
        load_with(outcome, 9000, facts)
    };
    let cut = load_with("ok", 40, json!({"missed_marker": "start"}));
    let hung = load("m", "incomplete", "unknown", 9000);
    for bound in [cut, hung, pod("incomplete", json!({})), pod("cancelled", json!({}))] {
        let Output { code, stdout, .. } = advise_on(&[bound], &[]);
        assert!(
            code == 1 && stdout.contains("0 ok (0 cold), 1 with only a lower bound"),
            "{stdout}"
        );
    }
    let recovered = load_with("incomplete", 100, json!({"recovered": true}));
    for killed in [recovered, pod("incomplete", json!({"killed_attempt_seconds": 100}))] {
        let advice = advice_on(&[killed], &[]);
        assert_eq!(
            (&advice["starts"]["killed"], &advice["starts"]["lower_bounds"]),
            (&json!(1), &Value::Null)
        );
        assert_eq!(advice["settings"]["probe_failure_threshold"]["clamp"]["from"], 30);
        assert_eq!(advice["settings"]["probe_failure_threshold"]["value"], 120);
    }
}

#[test]
fn a_start_that_compiled_is_cold_though_its_weights_were_cached() {
    for (name, cache, cold) in
        [("torch.compile", "", 1), ("torch.compile", "hit", 0), ("capture graphs", "", 0)]
    {
        let mut start = load("m", "ok", "hit", 199);
        start["phase_seconds"] = json!({"compile": 105});
        start["spans"] = json!([{
            "id": "2", "name": name, "phase": "compile", "seconds": 105, "outcome": "ok",
            "attributes": {"cache": cache},
        }]);
        assert_eq!(advice_on(&[start], &[])["starts"]["cold"], cold, "{name} {cache}");
    }
}
