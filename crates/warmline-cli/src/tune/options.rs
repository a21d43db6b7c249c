//! The flags of `warmline tune`.

use std::path::PathBuf;
use std::time::Duration;

use crate::advise::Workload;
use crate::bench::{StartOptions, length_of_time};

const EXAMPLES: &str = "\
Examples:
  warmline tune --ready http://127.0.0.1:8000/health -- uvicorn app:app
  warmline tune --ready http://127.0.0.1:8000/health --request http://127.0.0.1:8000/predict \\
    --request-body @input.json -- gunicorn -w 4 app:app
  warmline tune --ready http://127.0.0.1:8000/health --cold --time 1h -- vllm serve Qwen/Qwen3-8B";

/// Make a server start faster: try the fixes that its start calls for, and keep those that help.
///
/// It changes none of your files. Exits with 2 if it can't do its work.
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Tune {
    /// How long to take in all [default: 20m, or less for a quick server]
    #[arg(long, value_name = "TIME", value_parser = length_of_time)]
    pub(super) time: Option<Duration>,
    /// The folder for the results, and for the bytecode and caches that they use.
    #[arg(long, value_name = "DIR", default_value = super::out_folder::DEFAULT)]
    pub(super) out: PathBuf,
    /// What to print.
    #[arg(long, value_enum, default_value_t)]
    pub(super) format: TuneFormat,
    /// The workload that the Kubernetes patch is for [default: named after the model]
    #[arg(long, value_name = "[KIND/]NAME[:CONTAINER]")]
    pub(super) workload: Option<Workload>,
    #[command(flatten)]
    pub(super) start_options: StartOptions,

    /// The server and its arguments.
    #[arg(required = true, last = true)]
    pub(super) command: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub(super) enum TuneFormat {
    #[default]
    Text,
    Json,
    /// For a pull request.
    Markdown,
}
