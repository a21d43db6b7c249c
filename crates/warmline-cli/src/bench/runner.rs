//! What comes before and after each start, for `bench` and for `tune`.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use warmline::__private::report::Load;

use super::gpu::GpuMemory;
use super::interrupt::Interrupt;
use super::options::Starting;
use super::port::Port;
use super::progress::Progress;
use super::start::Start;
use super::subject::{SHELL, Subject};
use super::warden::{Group, Guarded};
use super::{Halt, backoff};

/// What differs from one start to the next.
#[derive(Debug)]
pub(crate) struct Launch<'a> {
    pub(crate) subject: &'a Subject,
    /// A variable with no value is unset. `--prepare` gets these too.
    pub(crate) variables: Vec<(String, Option<OsString>)>,
    /// For `warmline run`.
    pub(crate) run_flags: &'a [String],
    /// A temporary folder, which is removed even if we are killed.
    pub(crate) folder: &'a Path,
    pub(crate) timeout: Duration,
    /// A mistake in the command shows in its first start, and ends the work.
    pub(crate) is_first: bool,
}

/// A start that is over.
#[derive(Debug)]
pub(crate) struct Started<T> {
    /// There is at least one.
    pub(crate) loads: Vec<Load>,
    /// What was found while the server was ready, if it ever was.
    pub(crate) inspection: Option<T>,
}

#[derive(Debug)]
pub(crate) struct Runner<'a> {
    starting: &'a Starting,
    interrupt: &'a Interrupt,
    progress: &'a Progress,
    pub(crate) warmline: PathBuf,
    port: Option<Port>,
    gpu_memory: Option<GpuMemory>,
}

impl<'a> Runner<'a> {
    pub(crate) fn new(
        starting: &'a Starting,
        interrupt: &'a Interrupt,
        progress: &'a Progress,
    ) -> Result<Self, Halt> {
        let warmline = std::env::current_exe().map_err(Halt::cannot("find this program"))?;
        let url = starting.watched.ready.as_deref().or(starting.watched.request.as_deref());
        let (port, gpu_memory) = (url.and_then(Port::of_url), GpuMemory::of_machine());
        Ok(Self { starting, interrupt, progress, warmline, port, gpu_memory })
    }

    /// Starts the server, has `inspect` look at its processes once it is ready, and stops it.
    pub(crate) fn start<T>(
        &mut self,
        launch: &Launch<'_>,
        inspect: impl Fn(&[i32]) -> T,
    ) -> Result<Started<T>, Halt> {
        self.interrupt.check()?;
        let mut preparation = self.spawn_preparation(launch)?;
        let started = match &mut preparation {
            Some(preparation) => self.await_preparation(preparation, launch.timeout),
            None => Ok(()),
        };
        let started = started.and_then(|()| self.measure(launch, inspect));
        if let Some(preparation) = preparation {
            preparation.stop(self.interrupt);
        }
        started
    }

    /// Whether a start failed only because its port had just been closed, and should be repeated.
    pub(crate) fn came_too_soon(&mut self, loads: &[Load]) -> bool {
        let came_too_soon = self.port.as_mut().is_some_and(|port| port.learn_from(loads));
        if came_too_soon {
            self.progress.say(
                "the server can't take a port that was just closed, as it doesn't set \
                 SO_REUSEADDR; each start will wait for the port, for a minute or so",
            );
        }
        came_too_soon
    }

    fn measure<T>(
        &mut self,
        launch: &Launch<'_>,
        inspect: impl Fn(&[i32]) -> T,
    ) -> Result<Started<T>, Halt> {
        if let Some(port) = &mut self.port {
            port.wait_until_free(self.interrupt)?;
        }
        if let Some(memory) = &mut self.gpu_memory {
            memory.wait_until_free(self.interrupt, self.progress)?;
        }
        let mut run = self.guarded(launch, Group::New);
        run.arg(&self.warmline);
        let Self { starting, interrupt, progress, .. } = *self;
        Start { starting, launch, interrupt, progress }.measure(run, inspect)
    }

    fn guarded(&self, launch: &Launch<'_>, group: Group) -> std::process::Command {
        let mut command = Guarded::command(&self.warmline, launch.folder, group);
        for (name, value) in &launch.variables {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
    }

    fn spawn_preparation(&self, launch: &Launch<'_>) -> Result<Option<Guarded>, Halt> {
        let Some(script) = &self.starting.prepare else { return Ok(None) };
        let mut command = self.guarded(launch, Group::Ours);
        command.args([SHELL, "-c", script]).stdout(io::stderr());
        Guarded::spawn(command).map(Some).map_err(Halt::cannot("run --prepare"))
    }

    fn await_preparation(&self, preparation: &mut Guarded, timeout: Duration) -> Result<(), Halt> {
        let began = Instant::now();
        self.progress.hidden_during(|| {
            loop {
                let status = preparation.try_wait().map_err(Halt::cannot("run --prepare"))?;
                self.interrupt.check()?;
                match status {
                    Some(status) if status.success() => return Ok(()),
                    Some(status) => {
                        return Err(Halt::Unusable(format!("--prepare failed ({status})")));
                    }
                    None if began.elapsed() > timeout => {
                        return Err(Halt::Unusable("--prepare did not finish in time".into()));
                    }
                    None => backoff::pause(began),
                }
            }
        })
    }
}
