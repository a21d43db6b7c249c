//! The inside of the `warmline` command. It is a library only for the fuzzers, and has no API.
#![doc(hidden)]

mod advise;
#[cfg(unix)]
mod bench;
mod cause;
mod check;
mod diff;
#[cfg(unix)]
mod fixes;
#[cfg(all(unix, any(test, fuzzing)))]
pub mod fuzz;
mod http_client;
mod inject;
mod input;
mod judge;
mod logs;
mod pod;
#[cfg(unix)]
mod private_folder;
mod profile;
#[cfg(unix)]
mod python;
mod report;
mod report_lines;
#[cfg(unix)]
mod run;
mod shell;
#[cfg(unix)]
mod stacks;
#[cfg(unix)]
mod supervisor;
#[cfg(unix)]
mod tune;
#[cfg(unix)]
mod watch;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use clap_complete::Shell;
use warmline::__private::text::one_line;

const EXAMPLES: &str = "\
Examples:
  warmline run --ready http://127.0.0.1:8000/health -- uvicorn app:app
  warmline tune --ready http://127.0.0.1:8000/health -- uvicorn app:app
  warmline bench --ready http://127.0.0.1:8000/health -- vllm serve Qwen/Qwen3-8B
  warmline pod deploy/chat
  warmline inject chat.yaml | kubectl apply -f -
  kubectl logs --timestamps POD | warmline report
  warmline diff before.log after.log --budget 10%
  warmline advise --prometheus http://localhost:9090
  warmline check metrics.yaml";

/// OpenTelemetry for model servers.
#[derive(Debug, Parser)]
#[command(name = "warmline", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    #[cfg(unix)]
    Run(run::Run),
    #[cfg(unix)]
    Tune(tune::Tune),
    #[cfg(unix)]
    Bench(bench::Bench),
    Pod(pod::PodCommand),
    Inject(inject::Inject),
    Advise(advise::Advise),
    Report(report::ReportCommand),
    Diff(diff::Diff),
    Check(check::Check),
    /// Print a script that completes these commands in your shell.
    #[command(after_help = "Examples:
  source <(warmline completions bash)
  warmline completions fish > ~/.config/fish/completions/warmline.fish")]
    Completions {
        shell: Shell,
    },
}

impl Cli {
    /// An empty variable counts as unset, as it does in the library.
    fn of_process() -> Self {
        let is_empty =
            |name: &std::ffi::OsStr| std::env::var_os(name).is_some_and(|value| value.is_empty());
        let unless_empty = |flag: clap::Arg| {
            if flag.get_env().is_some_and(is_empty) { flag.env(None) } else { flag }
        };
        let commands = Self::command().mut_subcommands(|command| command.mut_args(unless_empty));
        let program = std::env::args_os().next().unwrap_or_default();
        let is_plugin = std::path::Path::new(&program).ends_with("kubectl-warmline");
        let commands = if is_plugin { commands.bin_name("kubectl warmline") } else { commands };
        Self::from_arg_matches(&commands.get_matches()).unwrap_or_else(|error| error.exit())
    }
}

fn completions(shell: Shell) -> Result<(), CommandError> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "warmline", &mut script);
    print(&String::from_utf8_lossy(&script))
}

fn http_url(text: &str) -> Option<url::Url> {
    url::Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

/// Why a command exits with something other than 0.
#[derive(Debug)]
enum CommandError {
    /// The command did its work, and has printed what it found.
    Finding,
    /// The command could not do its work.
    Unusable(String),
}

fn print(text: &str) -> Result<(), CommandError> {
    check_written(std::io::stdout().write_all(text.as_bytes()))
}

/// A reader of the output that has left, such as `head`, is no error.
fn check_written(written: std::io::Result<()>) -> Result<(), CommandError> {
    match written {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(CommandError::Unusable(format!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Says something on standard error, at once and on one line.
fn say(message: impl std::fmt::Display) {
    let _ = writeln!(std::io::stderr(), "warmline: {}", one_line(&message.to_string()));
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn main() -> ExitCode {
    // The HTTP client and kube need this provider, so OTLP uses it too.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let result = match Cli::of_process().command {
        #[cfg(unix)]
        Command::Run(run) => match run.run() {
            Ok(status) => return ExitCode::from(status),
            Err(failure) => Err(failure),
        },
        #[cfg(unix)]
        Command::Tune(tune) => tune.run(),
        #[cfg(unix)]
        Command::Bench(bench) => bench.run(),
        Command::Pod(pod) => pod.run(),
        Command::Inject(inject) => inject.run(),
        Command::Advise(advise) => advise.run(),
        Command::Report(report) => report.run(),
        Command::Diff(diff) => diff.run(),
        Command::Check(check) => check.run(),
        Command::Completions { shell } => completions(shell),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(CommandError::Finding) => ExitCode::from(1),
        Err(CommandError::Unusable(message)) => {
            let _ = writeln!(std::io::stderr(), "warmline: {message}");
            ExitCode::from(2)
        }
    }
}
