//! What `warmline run` says that a real process was doing. The machine may be busy, so a process
//! that computes is allowed to have queued.
#![cfg(target_os = "linux")]

mod cgroups;
mod cpu;
mod data;
mod in_process;
#[path = "../common/namespaces.rs"]
mod namespaces;

use std::process::Command;

use end_to_end::{Running, command};
use serde_json::Value;
use tempfile::TempDir;

const PRELUDE: &str = r#"
import contextlib, json, mmap, os, sys, time
def say(**line):
    print("[PHASE]" + json.dumps(line), flush=True)
@contextlib.contextmanager
def phase(name, **facts):
    say(begin=name, attributes=facts)
    yield
    say(end=name)
def burn(seconds):
    end = time.time() + seconds
    while time.time() < end: pass
def burn_cpu(seconds):
    while time.process_time() < seconds: pass
def wait_for_the_report():
    for _ in range(6000):
        with contextlib.suppress(OSError, IndexError), open("report") as report:
            if json.load(report)["loads"][0]["outcome"] != "incomplete": return
        time.sleep(0.02)
    sys.exit("the load never ended")
"#;

/// A folder with a Python program in it, which is ready when it ends.
struct Scene(TempDir);

struct Seen {
    load: Value,
    /// The waterfall, on one line.
    text: String,
}

impl Scene {
    fn new(program: &str) -> Self {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let program = format!("{PRELUDE}{program}\nsay(ready=True)\nwait_for_the_report()");
        std::fs::write(folder.path().join("server.py"), program).unwrap();
        Self(folder)
    }

    fn run(&self) -> Seen {
        self.run_under(command("env"), &[])
    }

    /// `wrapper` is a command that runs its further arguments.
    fn run_under(&self, mut wrapper: Command, flags: &[&str]) -> Seen {
        wrapper.current_dir(&self.0).arg(env!("CARGO_BIN_EXE_warmline"));
        wrapper.args(["run", "--report-out=report", "--stacks=off"]).args(flags);
        let stderr =
            Running::start(wrapper.args(["--", "python3", "-I", "server.py"])).succeeds().stderr();
        let report = std::fs::read_to_string(self.0.path().join("report")).unwrap();
        let report: Value = serde_json::from_str(&report).unwrap();
        println!("{stderr}{:#}", report["loads"][0]["spans"]);
        let text = Vec::from_iter(stderr.split_whitespace()).join(" ");
        Seen { load: report["loads"][0].clone(), text }
    }
}

impl Seen {
    fn span(&self, name: &str) -> &Value {
        self.load["spans"].as_array().unwrap().iter().find(|span| span["name"] == name).unwrap()
    }

    fn facts(&self, name: &str) -> &Value {
        &self.span(name)["attributes"]
    }

    fn root(&self) -> &Value {
        self.facts("model.load")
    }

    /// The part of a step's time in which it computed or wanted to.
    fn runnable(&self, name: &str) -> f64 {
        runnable_seconds(self.facts(name), "") / number(&self.span(name)["seconds"])
    }
}

fn runnable_seconds(facts: &Value, prefix: &str) -> f64 {
    let seconds = |key| number(&facts[format!("{prefix}{key}_seconds")]);
    seconds("computing") + seconds("queued")
}

/// A time that is too small to matter is left out of a report.
fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or(0.0)
}
