//! `warmline tune`, on servers whose starts are slow in known ways.
#![cfg(target_os = "linux")]

mod fixes;
mod mistakes;
#[path = "../common/namespaces.rs"]
mod namespaces;
mod results;

use std::path::{Path, PathBuf};
use std::process::Command;

use end_to_end::{Running, command, free_address};
use serde_json::Value;
use tempfile::TempDir;

const WARMLINE: &str = env!("CARGO_BIN_EXE_warmline");

/// A user's folder, with `server.py` in it, which is also their home.
struct Project {
    folder: TempDir,
    address: String,
}

impl Project {
    fn new() -> Self {
        let project = Self { folder: tempfile::tempdir().unwrap(), address: free_address() };
        project.write("server.py", include_str!("server.py"));
        project
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    fn url(&self) -> String {
        format!("http://{}/", self.address)
    }

    fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = command(program.as_ref());
        // The interpreter itself, as a version manager's wrapper takes long and needs its home.
        let ask = ["-c", "import os, sys; print(os.path.dirname(sys.executable), end='')"];
        let python = Running::start(end_to_end::command("python3").args(ask)).succeeds().stdout();
        command.env_clear().env("PATH", format!("{python}:{}", std::env::var("PATH").unwrap()));
        command
            .current_dir(&self.folder)
            .envs(["HOME", "TMPDIR"].map(|name| (name, self.folder.path())));
        command
    }

    /// Makes `warmline` tune with these flags. The server's command is still to be added.
    fn add_tune(&self, warmline: &mut Command, flags: &[&str]) {
        warmline.args(["tune", "--ready", &self.url()]).args(flags).arg("--");
    }

    /// `warmline tune` on `server.py`.
    fn tune(&self, flags: &[&str], arguments: &[&str]) -> Command {
        let mut tune = self.command(WARMLINE);
        self.add_tune(&mut tune, flags);
        tune.args(["python3", "server.py", &self.address]).args(arguments);
        tune
    }

    /// Runs `tune`, which may take longer than [`Running`] waits. Returns what it printed.
    #[track_caller]
    fn finish(&self, tune: &mut Command) -> String {
        let _ = std::fs::remove_dir_all(self.path("warmline-tune"));
        let output = tune.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        self.assert_nothing_runs();
        String::from_utf8(output.stdout).unwrap()
    }

    fn result(&self) -> Value {
        serde_json::from_str(&self.read("warmline-tune/result.json")).unwrap()
    }

    #[track_caller]
    fn assert_verdict(&self, name: &str, verdict: &str, reason: &str) {
        let result = self.result();
        let fix = result["fixes"].as_array().unwrap().iter().find(|fix| fix["name"] == name);
        let is_right = |fix: &Value| {
            fix["verdict"] == verdict && fix["reason"].as_str().unwrap().contains(reason)
        };
        assert!(fix.is_some_and(is_right), "{name}: {result:#}");
    }

    fn starts(&self) -> Vec<Value> {
        self.read("starts").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    fn assert_nothing_runs(&self) {
        for start in self.starts() {
            assert!(!Path::new(&format!("/proc/{}", start["pid"])).exists(), "{start}");
        }
        assert!(!self.path("warmline-tune/scratch").exists());
    }
}
