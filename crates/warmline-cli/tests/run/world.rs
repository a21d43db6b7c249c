//! What can go wrong around `warmline run`. The child runs on, and its status comes back.

use std::process::Command;
use std::time::{Duration, SystemTime};

use end_to_end::{Running, command, program, tools};

use crate::{Scene, unshare};

const LOGGING: [&str; 2] = ["--metrics-mode=prometheus,log", "--auto-detect"];
const METRIC: &str = "[METRICS]Rows.Count:1|#|#type:COUNTER|#hostname:h,1";

#[test]
#[ignore = "needs namespaces"]
fn a_full_disk_loses_only_files() {
    let Some(mut unshare) = unshare(&["--mount"]) else { return };
    let scene = Scene::new();
    let fill = r#"mkdir disk && mount -t tmpfs -o size=64k,nr_inodes=3 none disk && cd disk || exit
        cat /dev/zero 2>/dev/null >all; exec "$@""#;
    let script = format!(r#"phase '"begin":"download"'; yes '{METRIC}' | head -n 9999; exit 5"#);
    let warmline = scene.around(&LOGGING, &script);
    unshare.current_dir(&scene.0).args(["sh", "-c", fill, "sh"]);
    let mut run = Running::start(unshare.arg(warmline.get_program()).args(warmline.get_args()));
    assert_eq!(run.wait().code(), Some(5), "{}", run.stderr());
    assert_eq!(run.stderr().matches("No space left").count(), 1, "{}", run.stderr());
    assert!(run.stderr().contains("failed"), "the waterfall is still drawn");
}

#[test]
fn a_limit_on_the_size_of_files_kills_nobody() {
    let scene = Scene::new();
    let mut run = scene.after("ulimit -f 2", &scene.around(&[], r#"phase '"ready":true'; exit 5"#));
    assert_eq!(run.wait().code(), Some(5));
    assert!(run.stderr().contains("File too large"), "{}", run.stderr());
}

#[test]
fn a_log_that_cannot_be_rotated_keeps_its_archives() {
    let scene = Scene::new().with("model_metrics.1.log.gz", "old");
    std::fs::File::create(scene.0.path().join("model_metrics.log"))
        .unwrap()
        .set_len(101 << 20)
        .unwrap();
    let run = scene.around(&[LOGGING[0], LOGGING[1], "--log-dir=."], &format!("echo '{METRIC}'"));
    let stderr = scene.after("ulimit -f 20", &run).succeeds().stderr();
    assert_eq!(scene.read("model_metrics.1.log.gz"), "old", "{stderr}");
}

#[test]
fn a_log_folder_that_cannot_be_written_is_used_once_it_can() {
    let scene = Scene::new().with("logs", "a file, which stops root too");
    let script = format!("wait_for [ ! -f logs ]; echo '{METRIC}'; exit 5");
    let mut running = scene.start(&LOGGING, &script);
    running.until("a warning", |run| run.stderr().contains("logs/ts_metrics.log").then_some(()));
    std::fs::remove_file(scene.0.path().join("logs")).unwrap();
    assert_eq!(scene.finish(running).status, 5);
    assert!(scene.read("logs/model_metrics.log").contains("Rows.Count:1.0"));
}

#[test]
fn output_that_was_never_open_goes_into_none_of_our_files() {
    let scene = Scene::new();
    let script = r#"seq 100000; seq 100000 >&2; phase '"ready":true'; exit 5"#;
    let run = scene.finish(scene.after("exec <&- >&- 2>&-", &scene.around(&[], script)));
    assert_eq!((run.status, run.loads.len()), (5, 0));
    assert!(!(scene.read("report") + &scene.read("scrape")).contains("99999\n"));
}

/// Only the time of day steps, and for every process alike: libfaketime reads it from one file.
#[test]
#[ignore = "needs tools"]
fn a_clock_that_steps_changes_no_duration() {
    let launcher = program(|| {
        let _telemetry = warmline::init("t").unwrap();
        let load = warmline::load("m");
        if std::env::var_os("IS_SERVER").is_some() {
            return load.succeed();
        }
        let (download, before) = (load.phase("download"), SystemTime::now());
        std::thread::sleep(Duration::from_millis(500));
        std::fs::rename("step", "offset").unwrap();
        assert!(before.elapsed().unwrap_or_else(|back| back.duration()).as_secs() > 3000);
        std::thread::sleep(Duration::from_millis(500));
        download.succeed();
        let mut server = Command::new(std::env::current_exe().unwrap());
        server.args(std::env::args().skip(1)).env("IS_SERVER", "1");
        assert!(warmline::hand_off(&mut server).unwrap().wait().unwrap().success());
    });
    let Some(tools) = tools() else { return };
    for (step, is_supervised) in [("+1h", true), ("-1h", true), ("+1h", false), ("-1h", false)] {
        let scene = Scene::new().with("offset", "+0").with("step", step);
        let mut start = if is_supervised { scene.warmline(&[]) } else { command("env") };
        start.current_dir(&scene.0).arg(launcher.get_program()).args(launcher.get_args());
        start.envs(launcher.get_envs().filter_map(|(name, value)| Some((name, value?)))).envs([
            ("WARMLINE_REPORT_OUT", "report"),
            ("FAKETIME_TIMESTAMP_FILE", "offset"),
            ("FAKETIME_NO_CACHE", "1"),
            ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
        ]);
        let run =
            scene.finish(Running::start(start.env("LD_PRELOAD", tools.join("bin/libfaketime.so"))));
        assert_eq!((run.status, run.loads.len()), (0, 1), "{}", run.process.stderr());
        for seconds in [&run.loads[0]["seconds"], &run.loads[0]["phase_seconds"]["download"]] {
            assert!(
                seconds.as_f64().is_some_and(|seconds| (0.9..600.0).contains(&seconds)),
                "{step}: {}",
                run.loads[0]
            );
        }
    }
}

#[test]
fn secrets_in_the_command_and_in_what_it_says_are_not_repeated() {
    let scene = Scene::new();
    let script = r#"
        phase '"begin":"download","attributes":{"source":"https://hub/m?token=hunter2"}'
        phase '"end":"download","error":"401 for Bearer hunter2hunter2"'
        phase '"begin":"warmup"'; echo "[METRICS]password=hunter2"; echo "error: bad key $2, or $HF_TOKEN"; exit 1"#;
    let mut warmline = scene.around(&[], script);
    warmline
        .args(["sh", "--api-key", "hunter2-in-a-flag"])
        .env("HF_TOKEN", "hunter2-in-a-variable");
    let run = scene.finish(Running::start(&mut warmline));
    let shown = run.process.stderr() + &scene.read("report") + &scene.read("scrape");
    assert!(shown.contains("error: bad key …, or …") && !shown.contains("hunter2"), "{shown}");

    let quoted = scene.finish(Running::start(scene.warmline(&[]).arg("serve --api-key hunter2")));
    let shown = quoted.process.stderr() + &scene.read("scrape");
    assert!(quoted.status == 127 && !shown.contains("hunter2"), "{shown}");
}

#[test]
fn empty_variables_count_as_unset() {
    let scene = Scene::new();
    let mut warmline = scene.around(&[], r#"phase '"ready":true'"#);
    warmline
        .envs(["MODEL", "READY", "PROFILE", "LINES"].map(|name| (format!("WARMLINE_{name}"), "")));
    assert_eq!(scene.finish(Running::start(&mut warmline)).loads[0]["model"], "sh");
}
