//! One start, from the spawn to its report.

use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant, SystemTime};

use warmline::__private::report::{Load, Report};
use warmline::__private::timeline::{Ending, Event, LOAD_SPAN, Outcome, Part, Span, Timeline};

use super::interrupt::Interrupt;
use super::options::StartOptions;
use super::progress::BenchProgress;
use super::runner::{FinishedStart, StartSpec};
use super::server_output::ServerOutput;
use super::subreaper::ProcessTree;
use super::{StopReason, all_ready, backoff};

/// What a shell exits with for a command that it can't run or find.
const NOT_RUNNABLE: [i32; 2] = [126, 127];
const EXIT_WAIT: Duration = Duration::from_secs(5);
/// A server that has shown no sign of a start by now may never show one.
const SILENT_FOR: Duration = Duration::from_secs(10);
const NAME_READY: &str = "give --ready a URL that answers once the server is ready";

#[derive(Debug)]
pub(super) struct RunningStart<'a> {
    pub(super) start_options: &'a StartOptions,
    pub(super) spec: &'a StartSpec<'a>,
    pub(super) interrupt: &'a Interrupt,
    pub(super) progress: &'a BenchProgress,
}

enum StartEnd {
    /// Every load has ended, well or badly.
    Over(Vec<Load>),
    Exited(ExitStatus),
    TimedOut,
}

impl RunningStart<'_> {
    /// `run` is this program under a subreaper, with no arguments yet.
    pub(super) fn measure<T>(
        &self,
        mut run: Command,
        inspect: impl Fn(&[i32]) -> T,
    ) -> Result<FinishedStart<T>, StopReason> {
        run.args(["run", "--listen", "off", "--report-out"]).arg(self.report_path());
        self.start_options.server.pass_on(&mut run);
        run.args(self.spec.run_flags).arg("--").args(&self.spec.server.arguments);
        let path = self.spec.folder.join("output.log");
        let output = ServerOutput::capture(&mut run, &path, self.start_options.show_output);
        let mut output = output.map_err(StopReason::cannot("keep the server's output"))?;

        let began = Instant::now();
        let mut run =
            ProcessTree::spawn(run).map_err(StopReason::cannot("start `warmline run`"))?;
        let end = self.watch(&mut run, began, &mut output);
        let waited = began.elapsed();
        let is_ready = matches!(&end, Ok(StartEnd::Over(loads)) if all_ready(loads));
        let inspection = is_ready.then(|| inspect(&run.processes()));
        run.stop(self.interrupt);
        output.follow(self.progress);
        let loads = match end? {
            StartEnd::Over(loads) => loads,
            StartEnd::Exited(status) => self.after_exit(status, waited, &output)?,
            StartEnd::TimedOut => self.after_timeout(waited),
        };
        Ok(FinishedStart { loads, inspection })
    }

    /// Polls the report. `warmline run` does the timing, so a late poll adds to no figure.
    fn watch(
        &self,
        run: &mut ProcessTree,
        began: Instant,
        output: &mut ServerOutput,
    ) -> Result<StartEnd, StopReason> {
        let (mut known_json, mut has_load) = (String::new(), false);
        loop {
            self.interrupt.check()?;
            output.follow(self.progress);
            if let Some(status) =
                run.try_wait().map_err(StopReason::cannot("wait for the server"))?
            {
                return Ok(StartEnd::Exited(status));
            }
            let json = self.report_json();
            if json != known_json {
                let loads = loads_in(&json);
                has_load = !loads.is_empty();
                if has_load && loads.iter().all(|load| load.outcome != Outcome::Incomplete) {
                    return Ok(self.over(loads, run));
                }
                known_json = json;
            }
            if began.elapsed() > self.spec.timeout {
                return Ok(StartEnd::TimedOut);
            }
            if !has_load && began.elapsed() > SILENT_FOR {
                self.progress.say_once(&format!("no start-up seen yet; {NAME_READY}"));
            }
            backoff::pause(began);
        }
    }

    /// After a failed first start, waits for the exit: only its status shows "command not found".
    fn over(&self, loads: Vec<Load>, run: &mut ProcessTree) -> StartEnd {
        let began = Instant::now();
        while self.spec.is_first && !all_ready(&loads) && began.elapsed() < EXIT_WAIT {
            if let Ok(Some(status)) = run.try_wait() {
                return StartEnd::Exited(status);
            }
            backoff::pause(began);
        }
        StartEnd::Over(loads)
    }

    fn after_exit(
        &self,
        status: ExitStatus,
        waited: Duration,
        output: &ServerOutput,
    ) -> Result<Vec<Load>, StopReason> {
        let loads = loads_in(&self.report_json());
        let command = &self.spec.server.command_line;
        let last_line = output.last_line();
        let never_ready = loads.is_empty() || !all_ready(&loads);
        let is_not_runnable = status.code().is_some_and(|code| NOT_RUNNABLE.contains(&code));
        if self.spec.is_first && never_ready && is_not_runnable {
            // After a load, the last line is its waterfall's.
            let reason = loads.iter().find_map(|load| load.failure.as_ref()?.reason.as_ref());
            let cause = reason.unwrap_or(&last_line);
            return Err(StopReason::Unusable(format!("cannot run `{command}`: {cause}")));
        }
        if !loads.is_empty() {
            return Ok(loads.into_iter().map(|load| ended(load, status)).collect());
        }
        if self.spec.is_first && status.success() {
            return Err(StopReason::Unusable(format!(
                "`{command}` ended with no start-up; {NAME_READY}"
            )));
        }
        let reason = format!("the server ended ({status}): {last_line}");
        Ok(vec![self.unseen_load(waited, Ending::because(Outcome::Error, reason))])
    }

    fn after_timeout(&self, waited: Duration) -> Vec<Load> {
        let limit = humantime::format_duration(self.spec.timeout);
        let mut reason = format!("not ready within the --timeout of {limit}");
        let mut loads = loads_in(&self.report_json());
        for load in &mut loads {
            // A load can end well because it was told to stop, or just then.
            let was_late = load.seconds > Some(self.spec.timeout.as_secs_f64());
            if was_late || matches!(load.outcome, Outcome::Cancelled | Outcome::Incomplete) {
                overrule(load, Outcome::Cancelled, &reason);
            }
        }
        if loads.is_empty() {
            if self.start_options.server.ready.is_none() {
                reason += &format!("; {NAME_READY}");
            }
            loads.push(self.unseen_load(waited, Ending::because(Outcome::Cancelled, reason)));
        }
        loads
    }

    /// A load that stands in for a start of which `warmline run` recorded nothing.
    fn unseen_load(&self, waited: Duration, ending: Ending) -> Load {
        let model =
            self.start_options.server.model.as_ref().unwrap_or(&self.spec.server.default_model);
        let root = Span::new(1, LOAD_SPAN, Duration::ZERO);
        let mut timeline = Timeline::new(model.clone(), 0, SystemTime::now() - waited, root);
        // Only a load that has ended already refuses its end.
        let _ = timeline.apply(Event::end(Part::Load, waited, ending));
        Load::new(&timeline, waited)
    }

    fn report_path(&self) -> PathBuf {
        self.spec.folder.join("report.json")
    }

    /// The whole report, as `warmline run` replaces its file atomically. Empty until it first does.
    fn report_json(&self) -> String {
        std::fs::read_to_string(self.report_path()).unwrap_or_default()
    }
}

fn loads_in(json: &str) -> Vec<Load> {
    Report::from_json(json).map(|report| report.loads).unwrap_or_default()
}

/// A load is still open at the end only if `warmline run` itself was killed.
fn ended(mut load: Load, status: ExitStatus) -> Load {
    if load.outcome == Outcome::Incomplete {
        overrule(&mut load, Outcome::Error, &format!("`warmline run` ended early ({status})"));
    }
    load
}

fn overrule(load: &mut Load, outcome: Outcome, reason: &str) {
    let phase = load.failure.take().and_then(|failure| failure.phase);
    load.failure =
        Some(warmline::__private::report::Failure { phase, reason: Some(reason.into()) });
    load.outcome = outcome;
    if let Some(root) = load.spans.first_mut() {
        root.outcome = outcome;
        root.error = Some(reason.into());
    }
}
