//! `warmline bench`: the same start many times, each under a `warmline run` of its own.

mod backoff;
mod caches;
mod gpu;
mod interrupt;
mod options;
mod out_file;
mod port;
mod progress;
mod runner;
mod server_command;
mod server_output;
mod start;
mod subreaper;

use std::time::UNIX_EPOCH;

use warmline::__private::report::{Load, Report};
use warmline::__private::timeline::Outcome;

pub(crate) use self::caches::{
    IsolatedCaches, files_under, login_token, remove_login, written_bytes,
};
pub(crate) use self::interrupt::Interrupt;
pub(crate) use self::options::{Bench, StartOptions, length_of_time};
use self::out_file::OutFile;
pub(crate) use self::progress::BenchProgress;
pub(crate) use self::runner::{Runner, StartSpec};
pub(crate) use self::server_command::ServerCommand;
use crate::diff::{DiffDetail, Results};
use crate::{CommandError, say};

/// Why no further start is made.
#[derive(Debug)]
pub(crate) enum StopReason {
    Interrupted,
    Unusable(String),
}

impl StopReason {
    /// For `map_err`. `action` follows the word "cannot".
    pub(crate) fn cannot(action: &str) -> impl Fn(std::io::Error) -> Self {
        move |error| Self::Unusable(format!("cannot {action}: {error}"))
    }
}

impl Bench {
    pub(crate) fn run(self) -> Result<(), CommandError> {
        if let Some(subreaper) = &self.subreaper {
            return subreaper.run(&self.command);
        }
        self.start_options.check()?;
        let out = self.out.as_deref().map(OutFile::check).transpose()?;
        let interrupt = Interrupt::catch()?;

        let mut report = Report::of(Vec::new());
        let ended = self.make_starts(&interrupt, &mut report, out.as_ref());
        let stored = out.map_or(Ok(()), |out| out.finish(&report));
        let status = self.conclude(&report);
        if interrupt.is_received() {
            say("stopped early; only the finished starts count");
            if let Err(CommandError::Unusable(why)) = &stored {
                say(why);
            }
            interrupt.reraise();
        }
        match ended {
            Err(StopReason::Unusable(why)) => Err(CommandError::Unusable(why)),
            Ok(()) | Err(StopReason::Interrupted) => stored.and(status),
        }
    }

    /// The commands take turns, so that a machine that gets slower does so for both.
    fn make_starts(
        &self,
        interrupt: &Interrupt,
        report: &mut Report,
        out: Option<&OutFile>,
    ) -> Result<(), StopReason> {
        let servers = ServerCommand::all(self);
        let progress =
            BenchProgress::new(u64::from(self.warmup + self.runs) * servers.len() as u64);
        let mut runner = Runner::new(&self.start_options, interrupt, &progress)?;
        for number in 1..=self.warmup {
            for server in &servers {
                progress.begin(server.title("warm-up", number, self.warmup));
                progress.finish(&self.start(&mut runner, server, number)?);
            }
        }
        for number in 1..=self.runs {
            for server in &servers {
                progress.begin(server.title("start", number, self.runs));
                let loads = self.start(&mut runner, server, number)?;
                progress.finish(&loads);
                report.loads.extend(loads);
                if let Some(out) = out {
                    out.update(report);
                }
            }
        }
        Ok(())
    }

    fn start(
        &self,
        runner: &mut Runner<'_>,
        server: &ServerCommand,
        number: u32,
    ) -> Result<Vec<Load>, StopReason> {
        let folder = tempfile::Builder::new().prefix("warmline-bench-").tempdir();
        let folder = folder.map_err(StopReason::cannot("make a temporary folder"))?;
        let cold = self
            .start_options
            .cold
            .then(|| IsolatedCaches::empty(&folder.path().join("caches"), folder.path()))
            .transpose();
        let cold = cold.map_err(StopReason::cannot("make the empty caches"))?;
        let spec = StartSpec {
            server,
            variables: cold.iter().flat_map(IsolatedCaches::variables).collect(),
            run_flags: &[],
            folder: folder.path(),
            timeout: self.timeout,
            is_first: number == 1,
        };
        let mut loads = runner.start(&spec, |_| ())?.loads;
        if runner.hit_time_wait(&loads) {
            return self.start(runner, server, number);
        }
        let used_caches =
            cold.map(|cold| Vec::from_iter(cold.filled(UNIX_EPOCH).iter().map(|cache| cache.name)));
        for load in &mut loads {
            server.tag(load, number, used_caches.as_deref());
        }
        Ok(loads)
    }

    fn conclude(&self, report: &Report) -> Result<(), CommandError> {
        if report.loads.is_empty() {
            return Ok(());
        }
        let results = Results::of_bench(&report.loads, self.budget);
        results.print(self.format, DiffDetail::Everything(report))?;
        if all_ready(&report.loads) { results.status() } else { Err(CommandError::Finding) }
    }
}

fn all_ready(loads: &[Load]) -> bool {
    loads.iter().all(|load| load.outcome == Outcome::Ok)
}
