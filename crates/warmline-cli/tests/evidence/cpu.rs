//! Computing, and being kept from it.

use std::path::{Path, PathBuf};

use end_to_end::command;

use crate::namespaces::unshare;
use crate::{Scene, number, runnable_seconds};

#[test]
fn work_that_is_reported_afterwards_has_its_own_evidence() {
    let seen = Scene::new(
        r#"
began = time.time(); burn(2); burnt = time.time(); time.sleep(2); slept = time.time()
say(begin="compile", at=began); say(end="compile", at=burnt)
say(begin="warmup", at=burnt); say(end="warmup", at=slept)"#,
    )
    .run();
    assert!(seen.runnable("compile") > 0.7 && number(&seen.facts("compile")["cpu_seconds"]) > 0.0);
    assert_ne!(seen.facts("compile")["bound_by"], "waiting");
    assert_eq!(seen.facts("warmup")["bound_by"], "waiting");
}

#[test]
fn steps_that_turn_out_to_have_run_side_by_side_get_no_verdict() {
    let seen = Scene::new(
        r#"
began = time.time(); burn(1.5); ended = time.time()
for id, name in enumerate(["warmup", "compile"]):
    say(begin=name, id=id, at=began); say(end=name, id=id, at=ended)"#,
    )
    .run();
    for name in ["warmup", "compile"] {
        assert!(
            seen.facts(name)["shared_counters"] == true && seen.facts(name)["bound_by"].is_null()
        );
    }
    assert!(seen.text.contains("with what ran beside it"));
}

#[test]
fn the_load_and_each_stretch_under_no_phase_say_what_went_on() {
    let seen = Scene::new(
        r#"
with phase("download"): pass
burn(2)
with phase("warmup"): time.sleep(0.2)
time.sleep(2)"#,
    )
    .run();
    let root = seen.root();
    assert!(runnable_seconds(root, "unattributed.1.") > 1.4);
    assert_eq!(root["unattributed.2.bound_by"], "waiting");
    assert!(number(&root["cpu_seconds"]) > 0.0 && number(&root["idle_seconds"]) > 1.4);
    assert!(seen.text.matches(" from ").count() >= 2 && seen.text.contains("in all: "));
}

#[test]
fn an_orphaned_grandchild_is_counted() {
    let seen = Scene::new(
        r#"
with phase("compile"):
    done, holds = os.pipe()
    if os.fork() == 0:
        if os.fork() == 0: burn_cpu(0.5)
        os._exit(0)
    os.close(holds); os.wait(); os.read(done, 1); time.sleep(0.2)"#,
    )
    .run();
    for facts in [seen.facts("compile"), seen.root()] {
        assert!(number(&facts["cpu_seconds"]) >= 0.45);
    }
    assert!(number(&seen.facts("compile")["cpu_seconds"]) < 0.8, "it counts once");
}

#[test]
fn work_on_a_busy_core_is_queued() {
    // The rival is outside the tree, and ends by itself.
    let mut beside_a_rival = command("python3");
    beside_a_rival.args(["-I", "-c"]).arg(
        r#"
import os, subprocess, sys
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
warmline = subprocess.Popen(sys.argv[1:])
while warmline.poll() is None: pass
sys.exit(warmline.returncode)"#,
    );
    let scene = Scene::new("os.nice(7)\nwith phase('compile'): burn(3)");
    let seen = scene.run_under(beside_a_rival, &[]);
    assert_eq!(seen.facts("compile")["bound_by"], "cpu_limit");
    assert!(seen.text.contains("queued for a CPU") && seen.text.contains("reserve cores"));
}

/// A cgroup of the test's own, with a tenth of a core.
struct Limited(PathBuf);

impl Limited {
    fn new() -> Option<Self> {
        let name = format!("warmline-test-{}", std::process::id());
        for (parent, file, quota) in [
            ("/sys/fs/cgroup/cpu", "cpu.cfs_quota_us", "10000"),
            ("/sys/fs/cgroup", "cpu.max", "10000 100000"),
        ] {
            let folder = Path::new(parent).join(&name);
            if Path::new(parent).join("cgroup.procs").exists()
                && std::fs::create_dir(&folder).is_ok()
            {
                let group = Self(folder);
                if std::fs::write(group.0.join(file), quota).is_ok() {
                    return Some(group);
                }
            }
        }
        end_to_end::skip("no cgroup with a CPU quota can be made");
        None
    }
}

impl Drop for Limited {
    fn drop(&mut self) {
        // A helper of `warmline run` may outlive it by a moment.
        for _ in 0..100 {
            if std::fs::remove_dir(&self.0).is_ok() {
                return;
            }
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
    }
}

#[test]
#[ignore = "needs cgroups"]
fn work_under_a_quota_is_throttled_and_the_hint_names_the_limit() {
    let Some(group) = Limited::new() else { return };
    let mut inside = command("sh");
    inside.args(["-c", r#"echo $$ > "$0/cgroup.procs" && exec "$@""#]).arg(&group.0);
    let seen = Scene::new("with phase('compile'): burn(4)").run_under(inside, &[]);
    assert_eq!(seen.facts("compile")["bound_by"], "cpu_limit");
    assert!(number(&seen.facts("compile")["throttled_seconds"]) > 1.5);
    assert!(number(&seen.root()["hint_saves_seconds"]) > 1.5);
    assert!(seen.text.contains("throttled (") && seen.text.contains("the CPU limit of 0.1 cores"));
}

/// No GPU is needed: a plain file stands at the path that CUDA opens.
#[test]
#[ignore = "needs namespaces"]
fn a_busy_cpu_with_a_gpu_open_is_not_called_cpu_bound() {
    let Some(mut with_a_device) = unshare(&["--mount"]) else { return };
    let setup = r#"touch null && mount --bind /dev/null null && mount -t tmpfs none /dev &&
        touch /dev/null /dev/nvidia-uvm && mount --bind null /dev/null && exec "$@""#;
    with_a_device.args(["sh", "-c", setup, "sh"]);
    let scene = Scene::new("gpu = open('/dev/nvidia-uvm')\nwith phase('warmup'): burn(2)");
    let seen = scene.run_under(with_a_device, &[]);
    assert!(seen.facts("warmup")["gpu_open"] == true && seen.facts("warmup")["bound_by"] != "cpu");
    assert!(seen.text.contains("computing or waiting for the GPU"));
}
