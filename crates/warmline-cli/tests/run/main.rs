//! `warmline run`, around real processes.
#![cfg(unix)]

mod limits;
mod metric_lines;
#[path = "../common/namespaces.rs"]
mod namespaces;
mod parenting;
mod phases;
mod readiness;
mod request;
mod secrets;
mod served;
mod servers;
mod world;
mod wrapping;

use std::process::Command;

use end_to_end::{Running, Scrape, command};
use serde_json::Value;
use tempfile::TempDir;

use self::namespaces::unshare;

/// `phase` prints a `[PHASE]` line. `wait_for` repeats a command until it succeeds, or gives up.
const SHELL_PRELUDE: &str = r#"
phase() { printf '[PHASE]{%s}\n' "$1"; }
wait_for() {
    polls=0
    until "$@"; do [ $((polls += 1)) -lt 6000 ] || exit 99; /bin/sleep 0.02; done
}"#;

/// A folder to run in, which gets the report and the last scrape.
struct Scene(TempDir);

struct Finished {
    process: Running,
    status: i32,
    loads: Vec<Value>,
    scrape: Scrape,
}

impl Scene {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn with(self, name: &str, text: &str) -> Self {
        std::fs::write(self.0.path().join(name), text).unwrap();
        self
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path().join(name)).unwrap_or_default()
    }

    /// `warmline run` with `flags`, and no command yet.
    fn warmline(&self, flags: &[&str]) -> Command {
        let mut warmline = command(env!("CARGO_BIN_EXE_warmline"));
        warmline.current_dir(&self.0).args(["run", "--report-out=report", "--metrics-out=scrape"]);
        warmline.args(flags).arg("--");
        warmline
    }

    fn around(&self, flags: &[&str], script: &str) -> Command {
        let mut warmline = self.warmline(flags);
        warmline.args(["sh", "-c", &format!("{SHELL_PRELUDE}\n{script}")]);
        warmline
    }

    fn start(&self, flags: &[&str], script: &str) -> Running {
        Running::start(&mut self.around(flags, script))
    }

    /// Starts `program` from a shell that has run `setup`.
    fn after(&self, setup: &str, program: &Command) -> Running {
        let mut shell = command("sh");
        shell.current_dir(&self.0).args(["-c", &format!("{setup}; exec \"$@\""), "sh"]);
        Running::start(shell.arg(program.get_program()).args(program.get_args()))
    }

    fn finish(&self, mut process: Running) -> Finished {
        let status = process.wait().code().unwrap();
        let report: Value = serde_json::from_str(&self.read("report"))
            .unwrap_or_else(|_| panic!("{}", process.stderr()));
        let (loads, scrape) =
            (report["loads"].as_array().unwrap().clone(), Scrape::parse(&self.read("scrape")));
        Finished { process, status, loads, scrape }
    }

    fn run(&self, flags: &[&str], script: &str) -> Finished {
        self.finish(self.start(flags, script))
    }
}

impl Finished {
    fn dropped(&self, reason: &str) -> f64 {
        self.scrape.sum("warmline_dropped_total", &[("reason", reason)]).unwrap_or(0.0)
    }

    /// Each span after the root of load `index`, as `name`, `name in parent` or with `: outcome`.
    fn steps(&self, index: usize) -> Vec<String> {
        let spans = self.loads[index]["spans"].as_array().unwrap();
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let describe = |span: &Value| {
            let parent = spans[1..].iter().find(|other| other["id"] == span["parent"]);
            let parent =
                parent.map(|parent| format!(" in {}", text(&parent["name"]))).unwrap_or_default();
            let outcome = Some(text(&span["outcome"])).filter(|outcome| outcome != "ok");
            format!(
                "{}{parent}{}",
                text(&span["name"]),
                outcome.map(|outcome| format!(": {outcome}")).unwrap_or_default()
            )
        };
        spans[1..].iter().map(describe).collect()
    }
}

fn until_it_says(process: &mut Running, words: &str) {
    process.until(words, |process| process.stdout().contains(words).then_some(()));
}
