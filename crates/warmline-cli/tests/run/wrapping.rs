//! A server that works must work the same under `warmline run`, and be heard.

use std::os::unix::process::ExitStatusExt;

use end_to_end::{Running, eventually, tools};

use crate::served::{Served, reason};
use crate::{SHELL_PRELUDE, Scene, until_it_says};

const OUTER: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

#[test]
fn no_otel_variable_keeps_the_server_from_starting() {
    let nobody = end_to_end::free_address();
    for (name, value) in [
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", format!("grpc://{nobody}").as_str()),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &nobody),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "2.5"),
        ("OTEL_METRIC_EXPORT_INTERVAL", "5s"),
        ("OTEL_SDK_DISABLED", "disabled"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "pigeon"),
        ("OTEL_TRACES_SAMPLER", "sometimes"),
        ("OTEL_RESOURCE_ATTRIBUTES", "no pairs"),
    ] {
        let scene = Scene::new();
        let mut warmline = scene.around(&[], &format!(r#"echo "${name}""#));
        let run = Running::start(warmline.env(name, value)).succeeds();
        assert_eq!(run.stdout().trim(), value);
    }
}

#[test]
fn vllm_gets_no_traceparent_of_ours() {
    let scene = Scene::new().with("vllm", r#"echo "[${TRACEPARENT-}]""#);
    let said = |flags: &[&str], child: &[&str]| {
        Running::start(scene.warmline(flags).args(child)).succeeds().stdout()
    };
    let script = r#"echo "[${TRACEPARENT-}]""#;
    assert_eq!(said(&[], &["sh", "./vllm", "serve"]), "[]\n");
    assert_eq!(
        said(&[], &["sh", "-c", script, "-m", "vllm.entrypoints.openai.api_server"]),
        "[]\n"
    );
    assert_eq!(said(&["--profile=vLLM"], &["sh", "-c", script]), "[]\n");
    assert!(said(&[], &["sh", "-c", script, "--model=not-vllm"]).starts_with("[00-"));
}

#[test]
fn an_inherited_traceparent_is_linked() {
    let scene = Scene::new();
    let mut warmline = scene.around(&[], r#"echo "$TRACEPARENT"; phase '"ready":true'"#);
    let run = scene.finish(Running::start(warmline.env("TRACEPARENT", OUTER)));
    assert_eq!(run.loads[0]["spans"][0]["attributes"]["linked_traceparent"], OUTER);
    assert!(run.process.stdout().contains(run.loads[0]["trace_id"].as_str().unwrap()));
}

#[cfg(target_os = "linux")]
#[test]
fn a_run_inside_another_is_not_blamed_for_replacing_pythonpath() {
    let script = r#"import signal; print('[PHASE]{"ready":true}', flush=True); signal.pause()"#;
    let inner_run = [env!("CARGO_BIN_EXE_warmline"), "run", "--listen=off", "--"];
    for (launcher, is_blamed) in [(&inner_run[..], false), (&["env", "PYTHONPATH=/app"], true)] {
        let mut server = Served::start(Scene::new(), &[], |warmline, _| {
            warmline.args(launcher).args(["python3", "-c", script]);
        });
        // The outer run looks for interpreters without its hook as its load ends.
        server.load(0);
        let stderr = server.stop().process.stderr();
        assert_eq!(stderr.contains("something replaced PYTHONPATH"), is_blamed, "{stderr}");
        assert_eq!(stderr.contains("hook doesn't run"), is_blamed, "{stderr}");
    }
}

#[test]
fn a_password_in_a_phases_name_reaches_no_report() {
    let scene = Scene::new();
    let run = scene.run(
        &[],
        r#"phase '"begin":"download","name":"https://me:hunter2@hub/m"'
           phase '"begin":"https://me:hunter2@hub/m"'; phase '"end":"s3://me:hunter2@hub"'
           phase '"ready":true'"#,
    );
    let shown = scene.read("report") + &scene.read("scrape") + &run.process.stderr();
    assert!(shown.contains("hub/m") && !shown.contains("hunter2"), "{shown}");
}

#[test]
fn a_line_counts_behind_a_progress_bar_and_is_counted_as_lost_behind_other_text() {
    let run = Scene::new().run(
        &[],
        r#"printf '\r 10%%|# | 1/9'; phase '"begin":"download"'
           printf '\r 90%%|##| 8/9'; phase '"end":"download"'
           printf 'hello\r\na user wrote '; phase '"begin":"forged"'; phase '"ready":true'"#,
    );
    assert_eq!(run.steps(0), ["boot", "download"]);
    assert_eq!(run.dropped("bad_line"), 1.0);
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs tools"]
fn a_server_that_changes_user_is_still_heard_and_others_cannot_find_the_socket() {
    let Some(tools) = tools() else { return };
    let scene = Scene::new();
    let script = r#"
import json, os, socket, stat
path = os.environ["WARMLINE_SOCKET"]
assert stat.S_IMODE(os.stat(os.path.dirname(path)).st_mode) == 0o711
assert stat.S_IMODE(os.stat(path).st_mode) == 0o666
if os.getuid() == 0:
    os.setgid(65534)
    os.setuid(65534)
json.load(open(path + ".json"))
link = socket.socket(socket.AF_UNIX)
link.connect(path)
assert path not in open("/proc/net/unix").read()
link.sendall(b'[PHASE]{"ready":true,"model":"heard"}\n')"#;
    let mut warmline = scene.warmline(&[]);
    warmline.arg(tools.join("bin/venv-python")).args(["-c", script]).env_remove("TMPDIR");
    let run = scene.finish(Running::start(&mut warmline));
    assert_eq!(run.status, 0, "{}", run.process.stderr());
    assert_eq!(run.loads[0]["model"], "heard");
}

#[test]
fn when_the_child_dies_of_an_interrupt_so_do_we() {
    let scene = Scene::new();
    let mut running = scene.start(&[], r#"phase '"begin":"download"'; exec sleep 200"#);
    until_it_says(&mut running, "download");
    running.signal("INT");
    assert_eq!(running.wait().signal(), Some(2));
    assert!(scene.read("report").contains("stopped by SIGINT"));
}

#[cfg(target_os = "linux")]
#[test]
fn when_we_are_killed_the_child_is_asked_to_stop_and_keeps_its_output() {
    let scene = Scene::new();
    let script = r#"trap 'echo stopping; echo bye >&2; exit' TERM
                    echo up; wait_for false"#;
    let mut running = scene.start(&[], script);
    until_it_says(&mut running, "up");
    running.signal("KILL");
    eventually("the child's last words", || {
        (running.stdout() == "up\nstopping\n" && running.stderr() == "bye\n").then_some(())
    });
}

#[test]
fn a_daemon_keeps_its_output_with_no_program_on_the_path() {
    let scene = Scene::new();
    let script = format!("{SHELL_PRELUDE}\n(wait_for [ -e go ]; echo still here) &");
    let mut warmline = scene.warmline(&[]);
    let run = Running::start(warmline.args(["/bin/sh", "-c", &script]).env("PATH", "/nowhere"));
    let run = run.succeeds();
    let _scene = scene.with("go", "");
    eventually("the daemon's line", || (run.stdout() == "still here\n").then_some(()));
}

#[test]
fn torchserve_keeps_its_log_files_however_its_profile_is_spelt() {
    let scene = Scene::new().with("config.properties", "");
    scene.run(&["--profile=TorchServe", "--ts-config=config.properties"], "true");
    assert!(!scene.0.path().join("logs").exists());
}

#[test]
#[ignore = "needs tools"]
fn the_reason_is_the_exception_and_not_what_a_wrapper_says_after_it() {
    let Some(tools) = tools() else { return };
    let scene = Scene::new().with("app.py", "import json\njson.loads('')");
    let ready = format!("--ready=http://{}/", end_to_end::free_address());
    let mut warmline = scene.warmline(&[&ready, "--python=off"]);
    warmline.arg(tools.join("bin/gunicorn")).args(["--bind=unix:socket", "app:app"]);
    let run = scene.finish(Running::start(warmline.env("HOME", scene.0.path())));
    assert_eq!(
        reason(&run.loads[0]),
        "exited with status 3: json.decoder.JSONDecodeError: Expecting value: line 1 column 1 (char 0)"
    );
}

/// The cgroup's files are the test's own, in a mount namespace.
#[test]
#[ignore = "needs namespaces"]
fn memory_is_blamed_when_the_cgroup_counts_a_kill_and_only_then() {
    let reason_after = |event: &str| {
        let mut unshare = crate::unshare(&["--mount"])?;
        let scene = Scene::new();
        let setup = r#"mount -t tmpfs none /sys/fs/cgroup && cd /sys/fs/cgroup && mkdir memory || exit
            echo 'oom_kill 4' | tee memory.events >memory/memory.oom_control; cd - >/dev/null; exec "$@""#;
        let script = format!(
            r#"phase '"begin":"device_load"'; wait_for grep -qs device_load report; cd /sys/fs/cgroup; {event}; kill -9 $$"#
        );
        let warmline = scene.around(&[], &script);
        unshare.current_dir(&scene.0).args(["sh", "-c", setup, "sh"]);
        unshare.arg(warmline.get_program()).args(warmline.get_args());
        Some(reason(&scene.finish(Running::start(&mut unshare)).loads[0]).to_owned())
    };
    let Some(plain) = reason_after("true") else { return };
    assert_eq!(plain, "killed by SIGKILL");
    assert_eq!(
        reason_after("echo 'oom_kill 5' | tee memory.events >memory/memory.oom_control").unwrap(),
        "out of memory: the kernel killed a process in this cgroup; killed by SIGKILL"
    );
}
