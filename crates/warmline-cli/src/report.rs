//! `warmline report`.

mod perfetto;

use std::collections::HashSet;
use std::io::{BufWriter, IsTerminal, Write};
use std::path::PathBuf;
use std::time::Duration;

use warmline::__private::export::export_traces;
use warmline::__private::render::{page, waterfall};
use warmline::__private::report::{Load, Report};
use warmline::__private::text::one_line;
use warmline::__private::timeline::{Timeline, Times};

use crate::logs::Form;
use crate::{CommandError, check_written, count, input, print, say};

/// Explain the start-ups in servers' logs, or in reports that warmline wrote.
///
/// Exits with 0 if it finds a load, whatever its outcome, 1 if it finds none, and 2 if it can't
/// read the input or export the traces.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  kubectl logs --timestamps POD | warmline report
  kubectl logs --timestamps -f POD | warmline report
  warmline report saved-logs/
  warmline report server.log.gz --format html > startup.html")]
pub(crate) struct ReportCommand {
    /// Logs, reports or folders of them, or `-` for standard input.
    #[arg(default_value = "-", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// What to print.
    #[arg(long, value_enum, default_value_t = ReportFormat::Text)]
    format: ReportFormat,
    /// The profile to read the server's log by [default: detected]
    #[arg(long, value_name = "NAME|FILE")]
    profile: Option<String>,
    /// How the logs were saved. Without it, that is guessed, and a note says what was assumed.
    #[arg(long, value_enum, value_name = "NAME")]
    form: Option<Form>,
    /// Also send the traces, with their original times, to where the OTEL_* variables say.
    #[arg(long)]
    export: bool,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(crate) enum ReportFormat {
    Text,
    Json,
    Html,
    /// A trace for ui.perfetto.dev.
    Perfetto,
}

impl ReportCommand {
    pub(crate) fn run(self) -> Result<(), CommandError> {
        let mut waterfalls = Waterfalls::default();
        let mut has_explained = false;
        let mut on_pause = |loads: &[Load]| {
            if matches!(self.format, ReportFormat::Text) {
                // A failure to write comes up again at the end.
                let _ = waterfalls.print_early(loads);
            } else if !loads.is_empty() && !std::mem::replace(&mut has_explained, true) {
                say("the input is still open; the report is printed at its end, or on Ctrl-C");
            }
        };
        let loads = input::follow(&self.files, self.profile.as_deref(), self.form, &mut on_pause)?;
        show_after(waterfalls, loads, self.format, self.export)
    }
}

/// Prints the loads, and then exports them if asked.
pub(crate) fn show(
    loads: Vec<Load>,
    format: ReportFormat,
    export: bool,
) -> Result<(), CommandError> {
    show_after(Waterfalls::default(), loads, format, export)
}

fn show_after(
    mut printed: Waterfalls,
    loads: Vec<Load>,
    format: ReportFormat,
    exports: bool,
) -> Result<(), CommandError> {
    let report = Report::of(loads);
    let timelines = || report.loads.iter().map(Load::to_timeline);
    match format {
        ReportFormat::Text => report.loads.iter().try_for_each(|load| printed.print(load))?,
        ReportFormat::Json => print_json(&report)?,
        ReportFormat::Html => {
            print(&page(&Vec::from_iter(timelines().map(|load| (load.into(), Duration::ZERO)))))?;
        }
        ReportFormat::Perfetto => print_perfetto(&Vec::from_iter(timelines()))?,
    }
    if exports { export(&Vec::from_iter(timelines())) } else { Ok(()) }
}

/// The text format, which can be printed one load at a time.
#[derive(Default)]
struct Waterfalls {
    has_printed: bool,
    /// The loads printed while the input was open. A load that comes into doubt is printed again.
    early: HashSet<LoadVersion>,
}

#[derive(PartialEq, Eq, Hash)]
struct LoadVersion {
    trace_id: Option<String>,
    is_doubtful: bool,
}

impl LoadVersion {
    fn of(load: &Load) -> Self {
        Self { trace_id: load.trace_id.clone(), is_doubtful: !load.doubtful.is_empty() }
    }
}

impl Waterfalls {
    fn print_early(&mut self, loads: &[Load]) -> Result<(), CommandError> {
        loads.iter().try_for_each(|load| self.print(load))?;
        self.early = loads.iter().map(LoadVersion::of).collect();
        Ok(())
    }

    fn print(&mut self, load: &Load) -> Result<(), CommandError> {
        if self.early.contains(&LoadVersion::of(load)) {
            return Ok(());
        }
        let gap = if std::mem::replace(&mut self.has_printed, true) { "\n" } else { "" };
        print(&format!("{gap}{}", waterfall(&load.to_timeline(), Duration::ZERO)))
    }
}

/// Streams the JSON, so that a large report isn't in memory twice.
fn print_json(report: &Report) -> Result<(), CommandError> {
    let mut stdout = BufWriter::with_capacity(1 << 16, std::io::stdout().lock());
    let written = serde_json::to_writer_pretty(&mut stdout, report).map_err(std::io::Error::from);
    check_written(written.and_then(|()| stdout.flush()))?;
    print("\n")
}

fn print_perfetto(loads: &[Timeline]) -> Result<(), CommandError> {
    let mut stdout = std::io::stdout().lock();
    if stdout.is_terminal() {
        return Err(CommandError::Unusable(
            "a Perfetto trace is binary; add `> start.pftrace`".into(),
        ));
    }
    if let Some(load) = loads.iter().find(|load| load.times == Times::OrderOnly) {
        let model = one_line(&load.model);
        return Err(CommandError::Unusable(format!(
            "the load of {model} has no times; get the log with `kubectl logs --timestamps` or `docker logs -t`"
        )));
    }
    check_written(stdout.write_all(&perfetto::trace(loads)).and_then(|()| stdout.flush()))
}

pub(crate) fn export(loads: &[Timeline]) -> Result<(), CommandError> {
    let refuse = |why| CommandError::Unusable(format!("cannot export: {why}"));
    if let Some(load) = loads.iter().find(|load| load.times != Times::Dated) {
        let model = one_line(&load.model);
        return Err(refuse(format!(
            "the load of {model} has no date; get the log with `kubectl logs --timestamps` or `docker logs -t`"
        )));
    }
    if let Some(load) = loads.iter().find(|load| load.trace_id == 0) {
        return Err(refuse(format!("the load of {} has no trace_id", one_line(&load.model))));
    }
    export_traces(loads).map_err(refuse)?;
    say(format!("exported {}", count(loads.len(), "trace")));
    Ok(())
}
