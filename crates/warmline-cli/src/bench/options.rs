//! The flags of `warmline bench`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use crate::diff::{Budget, DiffFormat};
use crate::fixes::offline;
use crate::run::ServerOptions;
use crate::{CommandError, say};

const MAX_RUNS: i64 = 1000;

const EXAMPLES: &str = "\
Examples:
  warmline bench --ready http://127.0.0.1:8000/health -- uvicorn app:app
  warmline bench --ready http://127.0.0.1:8000/health --cold --out cold.json -- vllm serve Qwen/Qwen3-8B
  warmline bench --ready http://127.0.0.1:8000/health --against 'uvicorn old:app' --budget 10% -- uvicorn new:app";

/// Start a server many times, and say how long each step takes and how much that varies.
///
/// Exits with 1 if a start fails or is over the budget, and with 2 if it can't do its work or the
/// runs are too few to check the budget.
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Bench {
    /// How many times to start each command.
    #[arg(long, value_name = "N", default_value_t = 10)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=MAX_RUNS))]
    pub(super) runs: u32,
    /// Start each command this many times first, to fill caches. Those starts don't count.
    #[arg(long, value_name = "N", default_value_t = 0)]
    #[arg(value_parser = clap::value_parser!(u32).range(..=MAX_RUNS))]
    pub(super) warmup: u32,
    /// A shell command that starts the server to compare with, BEFORE. The two take turns.
    #[arg(long, value_name = "COMMAND", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub(super) against: Option<String>,
    /// How much slower than --against the server may be, as a share or as a time.
    #[arg(long, value_name = "10%|30s", requires = "against")]
    pub(super) budget: Option<Budget>,
    /// Give up on a start that isn't ready after this long.
    #[arg(long, value_name = "TIME", default_value = "30m", value_parser = length_of_time)]
    pub(super) timeout: Duration,
    /// Store a report with all the starts in this file.
    #[arg(long, value_name = "FILE")]
    pub(super) out: Option<PathBuf>,
    /// What to print.
    #[arg(long, value_enum, default_value_t)]
    pub(super) format: DiffFormat,
    #[command(flatten)]
    pub(super) start_options: StartOptions,
    #[command(flatten)]
    pub(super) subreaper: Option<super::subreaper::Subreaper>,

    /// The server and its arguments.
    #[arg(required = true, last = true)]
    pub(super) command: Vec<OsString>,
}

/// The flags that say how to make each start, which `bench` and `tune` share.
#[derive(Debug, clap::Args)]
pub(crate) struct StartOptions {
    /// Give each start empty model and compile caches, as on a new machine.
    #[arg(long)]
    pub(crate) cold: bool,
    /// A shell command to run before each start.
    #[arg(long, value_name = "COMMAND")]
    pub(crate) prepare: Option<String>,
    /// Show the server's output, on standard error.
    #[arg(long)]
    pub(crate) show_output: bool,
    #[command(flatten)]
    pub(crate) server: ServerOptions,
}

impl StartOptions {
    pub(crate) fn check(&self) -> Result<(), CommandError> {
        if self.cold && offline::is_set() {
            say("Hugging Face is set to be offline, so under --cold the server can't download");
        }
        self.server.check()
    }
}

pub(crate) fn length_of_time(text: &str) -> Result<Duration, &'static str> {
    let time = match text.trim().parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text.trim()).ok(),
    };
    time.filter(|time| !time.is_zero()).ok_or("give a time such as 90s or 10m")
}
