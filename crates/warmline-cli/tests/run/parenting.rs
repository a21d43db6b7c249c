//! The child must not be able to tell that we are there.

use std::io::{Read, Write};
use std::process::Stdio;

use end_to_end::{Running, command};

use crate::{SHELL_PRELUDE, Scene, unshare, until_it_says};

#[test]
fn input_and_output_pass_byte_for_byte_and_without_delay() {
    let scene = Scene::new();
    let mut cat = scene
        .warmline(&[])
        .arg("cat")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut input, mut output) = (cat.stdin.take().unwrap(), cat.stdout.take().unwrap());
    let mut prompt = [0; 6];
    input.write_all(b"no end").unwrap();
    output.read_exact(&mut prompt).unwrap();
    assert_eq!(&prompt, b"no end");

    let binary = (0..3_000_000u32).map(|n| (n.wrapping_mul(2_654_435_761) >> 24) as u8);
    let bytes: Vec<u8> = binary.chain(*b"\n[METRICS]").chain(vec![b'x'; 1 << 21]).collect();
    let mut passed = Vec::new();
    std::thread::scope(|scope| {
        scope.spawn(|| input.write_all(&bytes).map(|()| drop(input)).unwrap());
        output.read_to_end(&mut passed).unwrap();
    });
    assert!(cat.wait().unwrap().success() && passed == bytes);
    assert!(scene.read("scrape").contains("reason=\"line_too_long\"} 1\n"));
}

#[test]
fn two_streams_stay_apart_or_stay_in_order() {
    let (scene, script) = (Scene::new(), "for n in 1 2 3; do echo out$n; echo err$n >&2; done");
    let apart = scene.run(&[], script);
    assert_eq!(
        [apart.process.stdout(), apart.process.stderr()],
        ["out1\nout2\nout3\n", "err1\nerr2\nerr3\n"]
    );
    assert!(apart.loads.is_empty(), "nothing spoke of a start-up");

    let both = std::fs::File::create(scene.0.path().join("both")).unwrap();
    scene
        .warmline(&[])
        .args(["sh", "-c", script])
        .stdout(both.try_clone().unwrap())
        .stderr(both)
        .status()
        .unwrap();
    assert_eq!(scene.read("both"), "out1\nerr1\nout2\nerr2\nout3\nerr3\n");
}

#[test]
fn the_status_is_the_childs() {
    let scene = Scene::new();
    assert_eq!(
        ["exit 0", "exit 3", "kill -KILL $$"].map(|script| scene.run(&[], script).status),
        [0, 3, 137]
    );
    let missing = scene.finish(Running::start(scene.warmline(&[]).arg("no-such-server")));
    assert!(
        missing.status == 127 && missing.process.stderr().contains("cannot start no-such-server")
    );
}

#[test]
fn signals_are_passed_on_and_a_stop_cancels_the_load() {
    let scene = Scene::new();
    let script = r#"trap 'echo reloaded' HUP; trap 'exit 7' TERM; phase '"begin":"download"'; wait_for false"#;
    let mut running = scene.start(&[], script);
    until_it_says(&mut running, "download");
    running.signal("HUP");
    until_it_says(&mut running, "reloaded");
    running.signal("TERM");
    let run = scene.finish(running);
    assert_eq!((run.status, run.steps(0)), (7, vec!["boot".into(), "download: cancelled".into()]));
    assert_eq!(
        run.loads[0]["failure"],
        serde_json::json!({"phase": "download", "reason": "stopped by SIGTERM"})
    );
}

#[test]
fn bad_settings_fail_before_the_child_starts() {
    let scene = Scene::new().with("bad.yaml", "metrics: {gauge: [{name: a}]}");
    for (flag, message) in [
        ("--metrics-config=bad.yaml", "bad.yaml:1:19: error"),
        ("--ready=localhost:8000", "--ready"),
        ("--metrics-mode=otel", "not a mode"),
        ("--listen=nowhere", "not a plain HTTP address"),
    ] {
        let mut run = scene.start(&[flag], "echo started");
        assert!(
            run.wait().code() == Some(2)
                && run.stdout().is_empty()
                && run.stderr().contains(message),
            "{}",
            run.stderr()
        );
    }
}

#[test]
fn the_child_gets_our_trace_and_none_of_our_outputs() {
    let scene = Scene::new();
    let script = r#"echo "$TRACEPARENT ${WARMLINE_LISTEN-}${WARMLINE_MODEL-}"; echo '[PHASE]{"ready":true}'"#;
    let run = scene.finish(Running::start(
        scene.warmline(&[]).args(["sh", "-c", script]).env("WARMLINE_MODEL", "m"),
    ));
    let [trace, root] =
        [&run.loads[0]["trace_id"], &run.loads[0]["spans"][0]["id"]].map(|id| id.as_str().unwrap());
    assert!(
        run.process.stdout().starts_with(&format!("00-{trace}-{root}-01 \n")),
        "{}",
        run.process.stdout()
    );
    assert_eq!(run.loads[0]["model"], "m");
}

#[test]
fn a_full_device_and_a_grandchild_that_holds_the_pipe_stop_nothing() {
    let scene = Scene::new();
    // The grandchild lives until the test closes its input.
    let script = "exec 3<&0; cat <&3 & seq 100000; exit 5";
    let mut run = scene
        .warmline(&[])
        .args(["sh", "-c", script])
        .stdin(Stdio::piped())
        .stdout(std::fs::File::create("/dev/full").unwrap())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let _input = run.stdin.take();
    assert_eq!(run.wait().unwrap().code(), Some(5));
    assert!(scene.read("scrape").contains("write_failed"));
}

#[test]
#[ignore = "needs namespaces"]
fn as_pid_1_it_reaps_orphans() {
    let Some(mut unshare) = unshare(&["--pid", "--kill-child", "--mount-proc"]) else { return };
    let script = format!(
        "{SHELL_PRELUDE}
        echo $PPID; orphan=$(sh -c 'tail -f /dev/null >/dev/null & echo $!')
        kill -KILL $orphan; wait_for [ ! -e /proc/$orphan ]"
    );
    let run = Running::start(unshare.args([
        env!("CARGO_BIN_EXE_warmline"),
        "run",
        "--",
        "sh",
        "-c",
        &script,
    ]))
    .succeeds();
    assert_eq!(run.stdout(), "1\n");
}

#[test]
fn a_daemon_that_the_child_leaves_behind_can_still_write() {
    let scene = Scene::new();
    let run = scene.run(&[], "(wait_for [ -e go ]; echo still here) &");
    let _scene = scene.with("go", "");
    end_to_end::eventually("the daemon's line", || {
        (run.process.stdout() == "still here\n").then_some(())
    });
}

#[test]
fn output_that_nobody_reads_holds_up_neither_the_report_nor_a_stop() {
    let scene = Scene::new();
    let script = r#"phase '"begin":"download"'; wait_for grep -qs download report
                    head -c 100000 /dev/zero; exit 3"#;
    let mut run =
        scene.around(&[], script).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let _unread = run.stdout.take();
    end_to_end::eventually("the failure", || {
        scene.read("scrape").contains("outcome=\"error\"").then_some(())
    });
    command("sh").args(["-c", &format!("kill {}", run.id())]).status().unwrap();
    assert_eq!(run.wait().unwrap().code(), Some(3));
}
