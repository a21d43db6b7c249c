//! `warmline run`: a server's start-up and metrics, from outside it.

mod child_ended;
mod ending;
mod environment;
mod http;
mod options;
mod output;
mod prefetch;
mod probe;
mod process;
mod reader;
mod readiness;
mod request;
mod request_sender;
mod server_options;
mod socket;

use std::io;
use std::path::Path;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

pub(crate) use options::Run;
pub(crate) use prefetch::files as prefetched_files;
pub(crate) use process::is_ignored;
pub(crate) use request_sender::RequestSender;
use rustix::process::getpid;
pub(crate) use server_options::ServerOptions;
use warmline::__private::console::warn;
use warmline::__private::secrets::redacted;
use warmline::__private::setup;
use warmline::__private::timeline::{Ending, Outcome};

use self::ending::ending;
use self::options::LineSources;
use self::output::Output;
use self::process::{Exit, Forwarder, Launch, Processes};
use self::reader::OutputReader;
use self::readiness::ReadinessCheck;
use self::server_options::{OnOff, Plan};
use self::socket::Socket;
use crate::CommandError;
use crate::python::{self, Flush, Hook};
use crate::report_lines;
use crate::supervisor::Supervisor;

/// How long a stop signal is held, so that the loads learn of it before the server dies.
const NOTICE: Duration = Duration::from_millis(50);
/// How long the last telemetry may take once the server has ended and we are told to end too.
const LAST_TELEMETRY: Duration = Duration::from_secs(5);
/// The watching thread gets as much stack as a main thread has.
const STACK_BYTES: usize = 8 << 20;

impl Run {
    /// Returns the status to exit with, which is the server's.
    ///
    /// This thread only passes signals on. Another does the watching, so that nothing it waits for,
    /// and no panic of its own, can reach the server.
    pub(crate) fn run(self) -> Result<u8, CommandError> {
        let Processes { launch, mut forwarder, output } =
            process::fork_all(&self.command).map_err(cannot("start the server's process"))?;
        let output = Arc::new(output);
        let supervisor = Arc::new(OnceLock::new());
        let (send_exit, exit) = mpsc::channel();
        let watch = {
            let (output, supervisor) = (output.clone(), supervisor.clone());
            move || self.watch(launch, &output, &supervisor, &exit)
        };
        let thread = thread::Builder::new().name("watch".into()).stack_size(STACK_BYTES);
        let watching = thread.spawn(watch).map_err(cannot("start a thread"))?;

        let exit = forwarder.wait(|| tell_of_a_stop(supervisor.get()));
        if supervisor.get().is_some() {
            forwarder.linger();
            let _ = send_exit.send(exit);
            wind_down(&watching, &output, &forwarder, &exit);
        } else {
            // Unless a signal came during the set-up, the thread knows why the command was not run.
            let failure = if exit.is_by_signal() { None } else { watching.join().ok() };
            output.abandon();
            failure.unwrap_or(Ok(()))?;
        }
        exit.share_a_fatal_signal();
        Ok(exit.status())
    }

    /// Sets telemetry up, sets `started`, runs the command, and returns once its `exit` is reported.
    fn watch(
        &self,
        launch: Launch,
        output: &Output,
        started: &OnceLock<Arc<Supervisor>>,
        exit: &Receiver<Exit>,
    ) -> Result<(), CommandError> {
        let Plan { probe, request, profiles } = self.server.plan()?;
        let readiness = probe.map(|probe| ReadinessCheck::new(probe, request)).transpose();
        let readiness = readiness.map_err(cannot("probe"))?;
        let probe = readiness.as_ref().map(|readiness| readiness.probe.clone());
        prefetch::start(self.prefetch.clone());

        // The server's launch waits for the hook and the supervisor, which take about as long as
        // each other.
        let (hook, supervisor) = thread::scope(|scope| {
            let hook = thread::Builder::new().spawn_scoped(scope, || self.python_hook());
            let supervisor = self.supervisor(probe.is_some());
            (hook.map(|hook| hook.join().unwrap_or_default()), supervisor)
        });
        let (hook, supervisor) = (hook.map_err(cannot("start a thread"))?, Arc::new(supervisor?));
        supervisor.read_log_by(profiles);
        let report_lines = report_lines::ReportLineWriter::start(supervisor.view());
        let no_socket = |error: &_| {
            warn(format!("clients can't report, as there is no socket for them: {error}"))
        };
        let socket = Socket::open(&supervisor).inspect_err(no_socket).ok();

        let mut variables =
            self.child_variables(&supervisor.traceparent(), socket.as_ref().map(Socket::path));
        output.add_to(&mut variables);
        if let Some(hook) = hook {
            if let Some(path) = hook.python_path_for(&self.command) {
                variables.set("PYTHONPATH", path);
            }
            supervisor.watch_python(hook);
        }
        if self.server.stacks == OnOff::On {
            supervisor.sample_stacks(self.server.stall_after).map_err(cannot("start a thread"))?;
        }
        supervisor.keep_time().map_err(cannot("start a thread"))?;
        let reader = || self.reader(&supervisor, socket.as_ref());
        output.start(&supervisor, reader).map_err(cannot("read output"))?;
        started.get_or_init(|| supervisor.clone());
        let launched = match launch.start(variables, &self.files_that_we_write()) {
            Ok(launched) => launched,
            Err(error) => {
                self.never_started(&error, &supervisor);
                return Ok(());
            }
        };
        if let Some(readiness) = readiness {
            readiness.start(supervisor.clone(), output.backlog());
        }

        let Ok(exit) = exit.recv() else { return Ok(()) };
        drop(launched);
        output.finish_reading();
        if let Some(socket) = socket {
            socket.finish();
        }
        let ending = ending(&exit, &supervisor, self.lines == LineSources::All, probe.as_deref());
        supervisor.loads().child_ended(&ending);
        drop(report_lines);
        supervisor.shut_down();
        Ok(())
    }

    /// The program's name, redacted: quoting a whole command line, secrets and all, is a common
    /// slip.
    fn program(&self) -> String {
        redacted(&self.command[0].to_string_lossy())
    }

    fn supervisor(&self, has_probe: bool) -> Result<Supervisor, CommandError> {
        let program = self.program();
        let name = Path::new(&program).file_name().and_then(|name| name.to_str());
        let child = setup::Watched {
            command: report_lines::workload_of_process()
                .unwrap_or(name.unwrap_or("command").into()),
            is_torchserve: name == Some("torchserve") || self.server.has_profile("torchserve"),
            measure: Box::new(crate::watch::of_descendants),
        };
        Supervisor::start(self.builder(), child, self.server.model.clone(), has_probe)
            .map_err(|error| CommandError::Unusable(error.to_string()))
    }

    fn python_hook(&self) -> Option<Hook> {
        if self.server.python == OnOff::Off {
            if self.pause_gc {
                warn("--pause-gc does nothing with --python off");
            }
            return None;
        }
        let flush = match self.server.profile {
            Some(_) => Flush::Always,
            None if self.lines == LineSources::All => Flush::IfTagged,
            None => Flush::Never,
        };
        let settings = python::HookSettings { flush, pauses_gc: self.pause_gc };
        Hook::with(settings).inspect_err(|error| warn(format!("cannot watch Python: {error}"))).ok()
    }

    fn reader(
        &self,
        supervisor: &Arc<Supervisor>,
        socket: Option<&Socket>,
    ) -> Option<OutputReader> {
        let reads_tags = self.lines == LineSources::All;
        self.reads_log()
            .then(|| OutputReader::new(supervisor, reads_tags, socket.map(Socket::backlog)))
    }

    fn never_started(&self, error: &io::Error, supervisor: &Supervisor) {
        let message = format!("cannot start {}: {error}", self.program());
        warn(&message);
        supervisor.loads().child_ended(&Ending::because(Outcome::Error, message));
        supervisor.shut_down();
    }
}

fn cannot<E: std::fmt::Display>(what: &str) -> impl Fn(E) -> CommandError {
    move |error| CommandError::Unusable(format!("cannot {what}: {error}"))
}

/// Waits for the last telemetry and the last output.
fn wind_down<T>(watching: &JoinHandle<T>, output: &Output, forwarder: &Forwarder, exit: &Exit) {
    let mut hurried_at: Option<Instant> = None;
    while !watching.is_finished() && hurried_at.is_none_or(|at| at.elapsed() < LAST_TELEMETRY) {
        if forwarder.is_told_to_end_again() {
            hurried_at.get_or_insert_with(Instant::now);
        }
        thread::sleep(Duration::from_micros(500));
    }
    // Whoever stopped the server may wait for us before reading on. The relay then goes on without
    // us, but nothing outlives a container's first process.
    let was_stopped = exit.told_to_stop_by.is_some() && !getpid().is_init();
    let may_leave = was_stopped || hurried_at.is_some();
    output.deliver(|is_stalled| !(is_stalled && (may_leave || forwarder.is_told_to_end_again())));
}

/// Tells the loads that a worker which leaves from now on has not failed. Waits [`NOTICE`] at most.
fn tell_of_a_stop(supervisor: Option<&Arc<Supervisor>>) {
    let Some(supervisor) = supervisor.cloned() else { return };
    let (is_telling, told) = mpsc::channel::<()>();
    let _ = thread::Builder::new().spawn(move || {
        supervisor.told_to_stop();
        drop(is_telling);
    });
    let _ = told.recv_timeout(NOTICE);
}
