//! Each fix is found where it helps, and refused where it harms.

use end_to_end::{Running, eventually, get};

use crate::namespaces::unshare;
use crate::{Project, WARMLINE};

#[test]
fn a_server_that_only_sleeps_keeps_nothing() {
    let project = Project::new();
    let text = project.finish(&mut project.tune(&[], &["sleep"]));
    assert!(text.contains("no fix was kept"), "{text}");
    let result = project.result();
    assert_eq!(result["before_seconds"], result["after_seconds"]);
    assert!(result["env"].as_object().unwrap().is_empty() && result["command"][0] == "python3");
    assert!(!project.path("warmline-tune/bytecode").exists());
}

#[test]
fn bytecode_is_kept_apart_from_the_users_files_and_its_build_step_works() {
    let project = Project::new();
    let function = |n| format!("def f{n}(a, b):\n    return [x * {n} for x in a if x > b]\n");
    project.write("large.py", &String::from_iter((0..15_000).map(function)));
    project.write("for_a_newer_python.py", "this is no Python\n");
    project.finish(&mut project.tune(&["--time=2m"], &["import"]));
    project.assert_verdict("bytecode", "kept", "saved");
    assert!(!project.path("__pycache__").exists());

    let dockerfile = project.read("warmline-tune/Dockerfile.lines");
    let step = dockerfile.lines().find_map(|line| line.strip_prefix("RUN ")).unwrap();
    let step: Vec<String> = serde_json::from_str(step).unwrap();
    // Without a library folder that may lack bytecode, which is not this test's to write to.
    let own = project.path("").canonicalize().unwrap().display().to_string();
    assert!(step.contains(&own), "{step:?}");
    Running::start(project.command(&step[0]).args(&step[1..3]).arg(own)).succeeds();
    assert!(project.path("__pycache__").read_dir().unwrap().count() >= 2);
}

#[test]
fn a_cache_that_never_hits_is_named_and_not_kept() {
    let project = Project::new();
    project.finish(&mut project.tune(&["--time=40s"], &["compile"]));
    let result = project.result();
    let fixes = result["fixes"].as_array().unwrap();
    let cache = fixes.iter().find(|fix| fix["name"] == "compile-cache").unwrap();
    assert!(cache["reason"].as_str().unwrap().contains("did not fully hit"), "{result:#}");
    assert!(!project.path(".triton").exists());
}

#[test]
fn a_model_that_the_user_has_is_not_downloaded_unless_the_start_is_cold() {
    let project = Project::new();
    project.write(".cache/huggingface/hub/weights", "the user's");
    project.finish(&mut project.tune(&["--time=20s"], &["download"]));
    project.assert_verdict("download-cache", "not_tried", "added nothing");
    project.finish(&mut project.tune(&["--cold"], &["download"]));
    project.assert_verdict("download-cache", "kept", "saved");
    assert_eq!(project.read(".cache/huggingface/hub/weights"), "the user's");
}

#[test]
fn a_cache_that_cannot_be_mirrored_gives_no_gain_and_the_users_login_stays() {
    let project = Project::new();
    project.write(".cache/huggingface/token", "the user's");
    project.finish(&mut project.tune(&["--time=20s"], &["extension", "login"]));
    project.assert_verdict("compile-cache", "not_tried", "added nothing");
    assert_eq!(project.read(".cache/huggingface/token"), "the user's");
}

#[test]
fn a_cache_with_the_users_other_files_is_kept_but_goes_into_no_image() {
    let project = Project::new();
    project.write(".cache/huggingface/hub/private", "the user's");
    project.finish(&mut project.tune(&[], &["download"]));
    project.assert_verdict("download-cache", "kept", "saved");
    let dockerfile = project.read("warmline-tune/Dockerfile.lines");
    assert!(dockerfile.contains("Tune with --cold") && !dockerfile.contains("HF_"), "{dockerfile}");
}

#[test]
fn a_python_that_may_write_no_bytecode_is_named_as_that() {
    let project = Project::new();
    project.write("large.py", "import time; time.sleep(0.1)");
    let mut tune = project.command(WARMLINE);
    project.add_tune(&mut tune, &["--time=10s"]);
    project.finish(tune.args(["python3", "-B", "server.py", &project.address, "import"]));
    project.assert_verdict("bytecode", "not_tried", "without -B");
}

const PROFILE: &str = "
name: mine
fixes:
  - {name: wrong, program: server.py, flags: --hasty, env: WRONG=1, shortens: model.load, risk: none}
  - {name: priced, program: server.py, flags: --hasty, shortens: model.load, risk: none, price: haste}
";

#[test]
fn a_profiles_flags_are_tried_only_with_a_request_and_refused_for_a_wrong_answer_or_a_price() {
    let project = Project::new();
    project.write("mine.yaml", PROFILE);
    let text =
        project.finish(&mut project.tune(&["--profile=mine.yaml", "--time=20s"], &["sleep"]));
    assert!(!text.contains("INCOMPLETE"), "{text}");
    project.assert_verdict("wrong", "not_tried", "pass --request");

    let flags = ["--profile=mine.yaml", "--request", &project.url()];
    project.finish(&mut project.tune(&flags, &["sleep"]));
    project.assert_verdict("wrong", "refused", "the answer to --request changed, at $.label");
    project.assert_verdict("priced", "refused", "at a price: haste");
    assert!(!project.read("warmline-tune/start.sh").contains("hasty"));
}

/// A thread does not survive a fork, as OpenMP's don't.
const THREADED_APP: &str = "
import concurrent.futures, time
pool = concurrent.futures.ThreadPoolExecutor(1)
pool.submit(time.sleep, 1).result()
def app(environ, respond):
    respond('200 OK', [])
    return [pool.submit(bytes).result() if environ['PATH_INFO'] == '/predict' else b'']";

#[test]
#[ignore = "needs tools"]
fn gunicorns_preload_is_refused_where_it_makes_predictions_hang() {
    let Some(tools) = end_to_end::tools() else { return };
    let project = Project::new();
    project.write("app.py", THREADED_APP);
    let mut tune = project.command(WARMLINE);
    project.add_tune(&mut tune, &["--request", &(project.url() + "predict")]);
    tune.arg(tools.join("bin/gunicorn")).args(["-w3", "--graceful-timeout=1", "--bind"]);
    project.finish(tune.args([&project.address, "app:app"]));
    project.assert_verdict("preload", "refused", "hung: it was up, but had not answered --request");
}

#[test]
#[ignore = "needs namespaces"]
fn prefetch_is_kept_on_a_slow_mount_whether_or_not_that_keeps_its_pages() {
    let Some(unshare) = &unshare(&["--mount"]) else { return };
    std::thread::scope(|scope| {
        for keeps_pages in [None, Some("--keep-cache")] {
            scope.spawn(move || {
                let project = Project::new();
                let mut tune = project.command(unshare.get_program());
                tune.args(unshare.get_args()).env("WEIGHTS", "mount/model.gguf");
                tune.args(["python3", "-I", "-c", include_str!("../common/slow_mount.py")]);
                tune.args(["--mebibytes=64", "--readers=16"]).args(keeps_pages);
                project.add_tune(tune.arg(WARMLINE), &["--time=2m"]);
                project.finish(tune.args(["python3", "server.py", &project.address, "read"]));
                project.assert_verdict("prefetch", "kept", "saved");
                assert!(project.read("warmline-tune/start.sh").contains("/mount/model.gguf -- "));
            });
        }
    });
}

#[test]
fn prefetch_is_not_kept_on_a_warm_local_disk() {
    let project = Project::new();
    project.write("model.gguf", &"w".repeat(64 << 20));
    project.finish(project.tune(&["--time=30s"], &["read"]).env("WEIGHTS", "model.gguf"));
    assert!(!project.result()["command"].to_string().contains("prefetch"));
}

#[test]
fn run_pauses_the_collector_only_if_asked_and_only_until_ready() {
    for (flags, was_collecting) in [(&["--pause-gc", "--prefetch=missing"][..], false), (&[], true)]
    {
        let project = Project::new();
        let mut run = project.command(WARMLINE);
        run.args(["run", "--listen=off", "--ready", &project.url()]).args(flags);
        let mut run = Running::start(run.args(["--", "python3", "server.py", &project.address]));
        let wanted = format!(r#"{{"then": {was_collecting}, "now": true}}"#);
        eventually(&wanted, || get(&(project.url() + "gc")).filter(|(_, body)| *body == wanted));
        run.signal("TERM");
        run.wait();
        assert_eq!(run.stderr().contains("cannot prefetch missing"), !was_collecting);
    }
}
