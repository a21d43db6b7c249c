//! What comes before and after each start, for `bench` and for `tune`.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use warmline::__private::report::Load;

use super::gpu::GpuMemory;
use super::interrupt::Interrupt;
use super::options::StartOptions;
use super::port::Port;
use super::progress::BenchProgress;
use super::server_command::{SHELL, ServerCommand};
use super::start::RunningStart;
use super::subreaper::{ProcessGroup, ProcessTree};
use super::{StopReason, backoff};

/// What differs from one start to the next.
#[derive(Debug)]
pub(crate) struct StartSpec<'a> {
    pub(crate) server: &'a ServerCommand,
    /// For the server and for `--prepare`. A variable with no value is unset.
    pub(crate) variables: Vec<(String, Option<OsString>)>,
    /// More flags for the `warmline run` around the server.
    pub(crate) run_flags: &'a [String],
    /// A temporary folder, which is removed even if we are killed.
    pub(crate) folder: &'a Path,
    pub(crate) timeout: Duration,
    /// A mistake in the command shows in its first start, and ends the work.
    pub(crate) is_first: bool,
}

/// A start that is over.
#[derive(Debug)]
pub(crate) struct FinishedStart<T> {
    /// Never empty.
    pub(crate) loads: Vec<Load>,
    /// What was found while the server was ready, if it ever was.
    pub(crate) inspection: Option<T>,
}

#[derive(Debug)]
pub(crate) struct Runner<'a> {
    start_options: &'a StartOptions,
    interrupt: &'a Interrupt,
    progress: &'a BenchProgress,
    pub(crate) warmline: PathBuf,
    port: Option<Port>,
    gpu_memory: Option<GpuMemory>,
}

impl<'a> Runner<'a> {
    pub(crate) fn new(
        start_options: &'a StartOptions,
        interrupt: &'a Interrupt,
        progress: &'a BenchProgress,
    ) -> Result<Self, StopReason> {
        let warmline = std::env::current_exe().map_err(StopReason::cannot("find this program"))?;
        let url = start_options.server.ready.as_deref().or(start_options.server.request.as_deref());
        let (port, gpu_memory) = (url.and_then(Port::of_url), GpuMemory::of_machine());
        Ok(Self { start_options, interrupt, progress, warmline, port, gpu_memory })
    }

    /// Starts the server, has `inspect` look at its processes once it is ready, and stops it.
    pub(crate) fn start<T>(
        &mut self,
        spec: &StartSpec<'_>,
        inspect: impl Fn(&[i32]) -> T,
    ) -> Result<FinishedStart<T>, StopReason> {
        self.interrupt.check()?;
        let mut preparation = self.spawn_preparation(spec)?;
        let started = match &mut preparation {
            Some(preparation) => self.await_preparation(preparation, spec.timeout),
            None => Ok(()),
        };
        let started = started.and_then(|()| self.measure(spec, inspect));
        if let Some(preparation) = preparation {
            preparation.stop(self.interrupt);
        }
        started
    }

    /// Whether a start failed only because its port had just been closed, and should be repeated.
    pub(crate) fn hit_time_wait(&mut self, loads: &[Load]) -> bool {
        let hit_time_wait =
            self.port.as_mut().is_some_and(|port| port.note_time_wait_failure(loads));
        if hit_time_wait {
            self.progress.say(
                "the server can't take a port that was just closed, as it doesn't set \
                 SO_REUSEADDR; each start will wait for the port, for a minute or so",
            );
        }
        hit_time_wait
    }

    fn measure<T>(
        &mut self,
        spec: &StartSpec<'_>,
        inspect: impl Fn(&[i32]) -> T,
    ) -> Result<FinishedStart<T>, StopReason> {
        if let Some(port) = &mut self.port {
            port.wait_until_free(self.interrupt)?;
        }
        if let Some(memory) = &mut self.gpu_memory {
            memory.wait_until_free(self.interrupt, self.progress)?;
        }
        let mut run = self.subreaper_command(spec, ProcessGroup::New);
        run.arg(&self.warmline);
        let Self { start_options, interrupt, progress, .. } = *self;
        RunningStart { start_options, spec, interrupt, progress }.measure(run, inspect)
    }

    fn subreaper_command(
        &self,
        spec: &StartSpec<'_>,
        group: ProcessGroup,
    ) -> std::process::Command {
        let mut command = ProcessTree::command(&self.warmline, spec.folder, group);
        for (name, value) in &spec.variables {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
    }

    fn spawn_preparation(&self, spec: &StartSpec<'_>) -> Result<Option<ProcessTree>, StopReason> {
        let Some(script) = &self.start_options.prepare else { return Ok(None) };
        let mut command = self.subreaper_command(spec, ProcessGroup::Ours);
        command.args([SHELL, "-c", script]).stdout(io::stderr());
        ProcessTree::spawn(command).map(Some).map_err(StopReason::cannot("run --prepare"))
    }

    fn await_preparation(
        &self,
        preparation: &mut ProcessTree,
        timeout: Duration,
    ) -> Result<(), StopReason> {
        let began = Instant::now();
        self.progress.hidden_during(|| {
            loop {
                let status = preparation.try_wait().map_err(StopReason::cannot("run --prepare"))?;
                self.interrupt.check()?;
                match status {
                    Some(status) if status.success() => return Ok(()),
                    Some(status) => {
                        return Err(StopReason::Unusable(format!("--prepare failed ({status})")));
                    }
                    None if began.elapsed() > timeout => {
                        return Err(StopReason::Unusable(
                            "--prepare did not finish in time".into(),
                        ));
                    }
                    None => backoff::pause(began),
                }
            }
        })
    }
}
