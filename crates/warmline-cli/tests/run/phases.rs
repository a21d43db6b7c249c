//! Loads, from `[PHASE]` lines, the probe and the child's end.

use std::io::{Read, Write};
use std::net::TcpListener;

use end_to_end::{Collector, Running, Span, eventually, free_address, get, program, tools};
use serde_json::json;

use crate::{Scene, until_it_says};

#[test]
fn a_shell_script_can_nest_phases_and_run_them_side_by_side() {
    let run = Scene::new().run(
        &[],
        r#"phase '"begin":"download","model":"resnet"'
           phase '"begin":"convert"'; phase '"end":"convert","error":"bad header"'
           phase '"end":"download","attributes":{"bytes":90868376,"cache":"miss"}'
           phase '"begin":"device_load","id":0'; phase '"begin":"device_load","id":"b"'
           phase '"begin":"compile","parent":0'; phase '"end":"compile"'
           phase '"end":"device_load","id":0'; phase '"end":"device_load","id":"b"'
           phase '"end":"warmup"'; phase '"bgin":"x"'; phase 'nonsense'
           phase '"ready":true'; phase '"ready":true'
           phase '"begin":"download","model":"bert"'; phase '"error":"no such model"'
           phase '"begin":"warmup","model":"gone"'; phase '"ready":true'; phase '"unload":true,"model":"gone"'
           exit 9"#,
    );
    assert_eq!(
        run.steps(0),
        [
            "boot",
            "download",
            "convert in download: error",
            "device_load",
            "device_load",
            "compile in device_load"
        ]
    );
    let summary: Vec<_> = run
        .loads
        .iter()
        .map(|load| json!([load["model"], load["outcome"], load["cache"]]))
        .collect();
    assert_eq!(
        summary,
        [
            json!(["resnet", "ok", "miss"]),
            json!(["bert", "error", "unknown"]),
            json!(["gone", "ok", "unknown"])
        ]
    );
    assert_eq!(run.loads[1]["failure"], json!({"phase": "download", "reason": "no such model"}));
    let ready = ["resnet", "bert", "gone", "sh"]
        .map(|model| run.scrape.sum("model_ready", &[("model", model)]));
    assert_eq!((ready, run.dropped("bad_line")), ([Some(1.0), Some(0.0), None, None], 3.0));
}

#[test]
fn a_death_in_a_phase_is_told_with_the_status_and_the_telling_line() {
    let script = r#"phase '"begin":"device_load"'; echo 'CUDA error: out of memory, token=hunter2'; echo bye; kill -SEGV $$"#;
    let run = Scene::new().run(&[], script);
    let reason = "killed by SIGSEGV: CUDA error: out of memory, token=…";
    assert_eq!(run.loads[0]["failure"], json!({"phase": "device_load", "reason": reason}));
    assert_eq!(
        run.scrape.sum(
            "model_load_phase_time_seconds_count",
            &[("phase", "device_load"), ("outcome", "error")]
        ),
        Some(1.0)
    );
}

#[test]
fn with_lines_socket_the_output_counts_for_nothing() {
    let run = Scene::new().run(
        &["--lines=socket", "--auto-detect"],
        r#"phase '"ready":true'; echo '[METRICS]A.s:1|#|#type:GAUGE|#hostname:h,1'"#,
    );
    assert_eq!((run.loads.len(), run.scrape.sum("A", &[])), (0, None));
}

#[test]
fn the_probe_has_the_last_word() {
    let (scene, server, ours) =
        (Scene::new(), TcpListener::bind("127.0.0.1:0").unwrap(), free_address());
    let ready = format!("--ready=http://{}/health", server.local_addr().unwrap());
    let script = r#"phase '"ready":true'; wait_for [ -e done ]; exit 1"#;
    let mut running = scene.start(&[&ready, "--listen", &ours], script);
    let answer = move |status: &str| {
        let (mut connection, _) = server.accept().unwrap();
        // A probe that has timed out has closed its connection, and asks again.
        let _ = connection.read(&mut [0; 1024]);
        let _ = write!(connection, "HTTP/1.1 {status}\r\ncontent-length: 0\r\n\r\n");
    };
    let status = || get(&format!("http://{ours}/ready")).map(|(status, _)| status);
    answer("503 Loading");
    running
        .until("the line to be read", |_| scene.read("report").contains("readiness").then_some(()));
    assert_eq!(status(), Some(503));
    std::thread::spawn(move || {
        loop {
            answer("200 OK");
        }
    });
    running.until("/ready to answer 200", |_| (status() == Some(200)).then_some(()));
    let scene = scene.with("done", "");
    let run = scene.finish(running);
    assert_eq!(
        (&run.loads[0]["outcome"], run.steps(0)),
        (&json!("ok"), vec!["boot".into(), "readiness".into()])
    );

    let never = scene.run(&[&format!("--ready=http://{}", free_address())], "true");
    assert_eq!(never.loads[0]["failure"]["reason"], "exited before the probe succeeded");
}

#[cfg(target_os = "linux")]
#[test]
fn evidence_covers_the_whole_process_tree() {
    let script = r#"phase '"begin":"compile"'; wait_for grep -qs compile report
                    sh -c 'until set -- $(cat /proc/$$/stat); [ $((${14} + ${15})) -ge 100 ]
                           do n=0; while [ $n -lt 20000 ]; do n=$((n + 1)); done; done' & wait
                    phase '"end":"compile"'; phase '"ready":true'
                    wait_for grep -q '"failure": null' report"#;
    let run = Scene::new().run(&[], script);
    let cpu = run.loads[0]["spans"][2]["attributes"]["cpu_seconds"].as_f64().unwrap();
    assert!((0.9..2.0).contains(&cpu), "a grandchild's one second came out as {cpu}");
}

#[test]
#[ignore = "needs tools"]
fn a_start_that_was_killed_with_its_container_is_exported_by_the_next_once() {
    let Some(tools) = tools() else { return };
    let (scene, collector) = (Scene::new(), Collector::start(&tools));
    let start = |script: &str| {
        Running::start(
            collector.receive(&mut scene.warmline(&[]), "grpc").args(["sh", "-c", script]),
        )
    };
    // The relay stops the child.
    let mut killed =
        start(r#"echo '[PHASE]{"begin":"download"}'; while echo .; do sleep 0.05; done"#);
    until_it_says(&mut killed, ".");
    eventually("the first span and the report", || {
        (!collector.spans().is_empty() && scene.read("report").contains("download")).then_some(())
    });
    drop(killed);

    let [second, third] = [(); 2].map(|()| scene.finish(start(r#"echo '[PHASE]{"ready":true}'"#)));
    let incomplete = |run: &crate::Finished| {
        run.scrape.sum("model_load_time_seconds_count", &[("outcome", "incomplete")])
    };
    assert_eq!([incomplete(&second), incomplete(&third)], [Some(1.0), None]);
    assert_eq!(second.loads[0]["failure"]["phase"], "download");
    collector.load_trace(third.loads[0]["trace_id"].as_str().unwrap());
    let spans = collector.load_trace(second.loads[0]["trace_id"].as_str().unwrap());
    assert_eq!(Span::tree(&spans), "model.load\n  boot\n  download\n");
}

#[test]
#[ignore = "needs tools"]
fn a_rust_child_reports_up_and_each_span_is_exported_once() {
    let child = program(|| {
        let _telemetry = warmline::init("child").unwrap();
        for model in ["first", "second"] {
            let load = warmline::load(model);
            let download = load.phase("download");
            download.annotate("cache", "hit");
            download.run(|| tracing::info_span!("fetch").in_scope(|| Ok::<_, &str>(()))).unwrap();
            load.succeed();
        }
    });
    let Some(tools) = tools() else { return };
    let (scene, collector) = (Scene::new(), Collector::start(&tools));
    let mut warmline = scene.warmline(&[]);
    let marker =
        child.get_envs().filter(|(name, _)| name.to_string_lossy().starts_with("END_TO_END"));
    warmline
        .arg(child.get_program())
        .args(child.get_args())
        .envs(marker.map(|(name, value)| (name, value.unwrap())));
    let run = scene.finish(Running::start(collector.receive(&mut warmline, "grpc")));

    assert_eq!(run.process.stderr().matches("ready in").count(), 2, "{}", run.process.stderr());
    for (load, tree) in run
        .loads
        .iter()
        .zip(["model.load\n  boot\n  download\n    fetch\n", "model.load\n  download\n    fetch\n"])
    {
        let whole = |spans: &Vec<Span>| spans.len() >= tree.lines().count();
        let spans = eventually(tree, || {
            Some(collector.load_trace(load["trace_id"].as_str()?)).filter(whole)
        });
        assert_eq!((Span::tree(&spans), &load["cache"]), (tree.into(), &json!("hit")));
    }
    eventually("two observations", || {
        (collector.scrape().sum("model_load_time_seconds_count", &[]) == Some(2.0)).then_some(())
    });
}

#[test]
fn another_model_than_the_named_one_is_another_load() {
    let script = r#"phase '"ready":true,"model":"b"'; phase '"begin":"warmup","model":"a"'; phase '"ready":true'"#;
    let run = Scene::new().run(&["--model=a"], script);
    assert_eq!(
        ["a", "b"].map(|model| run.scrape.sum("model_ready", &[("model", model)])),
        [Some(1.0); 2]
    );
}

#[test]
fn a_load_stays_one_across_a_launcher_above_us_and_a_launcher_and_two_workers_below() {
    let mut outermost = program(|| {
        let part = std::env::var("PART").unwrap();
        let _telemetry = warmline::init("t").unwrap();
        let load = warmline::load(if part == "inner" { "as the launcher knows it" } else { "m" });
        load.phase(&part).succeed();
        let arguments = std::env::args().skip(1);
        let (this, mut next) = (std::env::current_exe().unwrap(), std::process::Command::new("sh"));
        match part.as_str() {
            "outer" => {
                next = std::process::Command::new(env!("CARGO_BIN_EXE_warmline"));
                next.args(["run", "--"]).env("PART", "inner")
            }
            "inner" => next.args(["-c", r#"PART=quick "$@" & PART=slow "$@"; wait"#, "sh"]),
            "quick" => {
                eventually("the other", || {
                    std::fs::read_to_string("report").ok()?.contains("slow").then_some(())
                });
                load.succeed();
                return std::fs::write("done", "").unwrap();
            }
            _ => {
                eventually("the other", || std::fs::exists("done").unwrap().then_some(()));
                load.phase("last").succeed();
                return load.succeed();
            }
        };
        assert!(
            warmline::hand_off(next.arg(this).args(arguments)).unwrap().wait().unwrap().success()
        );
    });
    let scene = Scene::new();
    outermost.current_dir(&scene.0).env("PART", "outer").env("WARMLINE_REPORT_OUT", "report");
    let run = scene.finish(Running::start(&mut outermost));
    assert_eq!(
        (run.status, run.loads.len(), &run.loads[0]["model"]),
        (0, 1, &json!("m")),
        "{}",
        run.process.stderr()
    );
    let mut steps = run.steps(0);
    steps.sort();
    assert_eq!(steps, ["boot", "boot", "inner", "last", "outer", "quick", "slow"]);
}

#[test]
fn a_line_about_one_model_leaves_the_others_alone() {
    let run = Scene::new().run(
        &[],
        r#"phase '"begin":"download","model":"a"'; phase '"begin":"warmup","model":"b"'
        phase '"end":"download","model":"b"'; phase '"end":"warmup","model":"b"'
        phase '"unload":true,"model":"b"'; exit 1"#,
    );
    assert_eq!(run.steps(0), ["boot", "download: error"]);
    assert_eq!(run.loads[1]["failure"]["reason"], "unloaded before it was ready");
}

#[test]
fn a_probe_with_the_wrong_path_is_warned_of_and_named_in_the_reason() {
    let (scene, address) = (Scene::new(), end_to_end::free_address());
    let flags = [format!("--listen={address}"), format!("--ready=http://{address}/healthz")];
    let mut running = scene.start(&[&flags[0], &flags[1]], "exec sleep 120");
    running.until("a warning", |run| run.stderr().contains("keeps answering 404").then_some(()));
    running.signal("TERM");
    assert_eq!(
        scene.finish(running).loads[0]["failure"]["reason"],
        "stopped by SIGTERM; --ready last answered 404 Not Found"
    );
}

#[test]
fn an_adapter_of_a_rust_child_gets_no_boot_of_its_own() {
    let run = Scene::new().run(
        &[],
        r#"phase '"begin":"device_load","model":"base"'
           phase '"traceparent":"00-1-1-01","model":"lora","attributes":{"part_of":"base"}'
           phase '"ready":true,"model":"lora"'; phase '"error":"no memory","model":"base"'"#,
    );
    assert_eq!((&run.loads[1]["outcome"], run.steps(1)), (&json!("ok"), vec![]));
}
