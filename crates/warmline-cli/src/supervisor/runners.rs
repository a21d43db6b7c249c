//! The processes in which a server such as Ollama holds its models. Its log doesn't say when it
//! drops a model, but the model's process ends.

use crate::profile::Profile;

#[derive(Default)]
pub(super) struct ModelRunners(Vec<ModelRunner>);

struct ModelRunner {
    process: i32,
    model: String,
}

impl ModelRunners {
    /// Such a server loads one model at a time, so the newest runner holds the one just loaded.
    pub(super) fn loaded(&mut self, model: String, profile: &Profile) {
        if profile.runner.is_empty() {
            return;
        }
        let is_new = |process: &i32| self.0.iter().all(|runner| runner.process != *process);
        let is_a_runner =
            |command: &ProcessCommand| profile.runner.search(command.line.as_bytes()).is_some();
        let all = crate::watch::descendants(std::process::id().cast_signed());
        let runners = all.into_iter().filter(is_new).filter_map(|process| {
            command_of(process).filter(is_a_runner).map(|command| (command.started, process))
        });
        if let Some((_, process)) = runners.max() {
            self.0.retain(|runner| runner.model != model);
            self.0.push(ModelRunner { process, model });
        }
    }

    /// The models whose runners have ended since the last call.
    pub(super) fn dropped(&mut self) -> Vec<String> {
        let gone = self.0.extract_if(.., |runner| command_of(runner.process).is_none());
        gone.map(|runner| runner.model).collect()
    }
}

struct ProcessCommand {
    line: String,
    started: u64,
}

/// What a process is running, unless it has ended.
#[cfg(target_os = "linux")]
fn command_of(process: i32) -> Option<ProcessCommand> {
    let process = procfs::process::Process::new(process).ok()?;
    let line = Some(process.cmdline().ok()?.join(" ")).filter(|line| !line.is_empty())?;
    Some(ProcessCommand { line, started: process.stat().ok()?.starttime })
}

#[cfg(not(target_os = "linux"))]
fn command_of(_process: i32) -> Option<ProcessCommand> {
    None
}
