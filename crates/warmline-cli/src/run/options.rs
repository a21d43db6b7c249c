//! The flags of `warmline run`.

use std::ffi::OsString;
use std::path::PathBuf;

use warmline::{Builder, Mode};

use super::ServerOptions;

const EXAMPLES: &str = "\
Examples:
  warmline run --ready http://127.0.0.1:8000/health -- vllm serve Qwen/Qwen3-8B
  warmline run --request http://127.0.0.1:8000/predict --request-body @input.json -- python server.py
  warmline run --metrics-config metrics.yaml -- python server.py

Each flag has a variable of the same name: --metrics-out is WARMLINE_METRICS_OUT.
OTLP follows the standard OTEL_* variables.";

/// Run a server, explain its start-up, and serve the metrics that it reports.
///
/// Its input, output and signals pass through, and its exit status is ours.
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES, override_usage = "warmline run [OPTIONS] -- <COMMAND>...")]
pub(crate) struct Run {
    #[command(flatten)]
    pub(super) server: ServerOptions,
    /// Where [PHASE] and [METRICS] lines count. Choose `socket` for a server that prints its users' text.
    #[arg(long, value_enum, default_value_t, env = "WARMLINE_LINES", hide_env = true)]
    #[allow(rustdoc::broken_intra_doc_links)]
    pub(super) lines: LineSources,
    /// Read this file or folder of weights ahead, in parallel. Repeat the flag for more.
    #[arg(long, value_name = "PATH", env = "WARMLINE_PREFETCH", hide_env = true)]
    pub(super) prefetch: Vec<PathBuf>,
    /// Let Python collect no garbage until the server is ready.
    #[arg(long, env = "WARMLINE_PAUSE_GC", hide_env = true)]
    #[arg(value_parser = clap::builder::BoolishValueParser::new())]
    pub(super) pause_gc: bool,

    // The library reads the variables of these.
    /// Where to serve /metrics, /startup and /ready, or `off` [default: 127.0.0.1:24964]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// Metric declarations in YAML.
    #[arg(long, value_name = "FILE")]
    pub(super) metrics_config: Option<PathBuf>,
    /// TorchServe's config.properties, which brings TorchServe's defaults.
    #[arg(long, value_name = "FILE")]
    pub(super) ts_config: Option<PathBuf>,
    /// `prometheus`, `log`, both with a comma, or `legacy` [default: prometheus]
    #[arg(long, value_name = "LIST", value_parser = Mode::parse)]
    metrics_mode: Option<Mode>,
    /// Declare unknown metrics on first sight.
    #[arg(long)]
    auto_detect: bool,
    /// The folder of ts_metrics.log and model_metrics.log [default: logs]
    #[arg(long, value_name = "DIR")]
    log_dir: Option<PathBuf>,
    /// Write what /metrics would say to this file at exit.
    #[arg(long, value_name = "FILE")]
    metrics_out: Option<PathBuf>,
    /// Keep the start-up report in this file.
    #[arg(long, value_name = "FILE")]
    report_out: Option<PathBuf>,

    /// The server and its arguments.
    #[arg(required = true, last = true)]
    pub(super) command: Vec<OsString>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub(super) enum LineSources {
    /// Standard output, standard error and the socket.
    #[default]
    All,
    /// The socket alone.
    Socket,
}

impl Run {
    pub(super) fn files_that_we_write(&self) -> Vec<PathBuf> {
        let files = [
            (&self.metrics_out, "WARMLINE_METRICS_OUT"),
            (&self.report_out, "WARMLINE_REPORT_OUT"),
        ];
        let path = |(flag, variable): (&Option<PathBuf>, _)| {
            flag.clone().or_else(|| std::env::var_os(variable).map(PathBuf::from))
        };
        files.into_iter().filter_map(path).collect()
    }

    pub(super) fn builder(&self) -> Builder {
        let mut builder = warmline::builder();
        if let Some(address) = &self.listen {
            builder = builder.listen(address);
        }
        if let Some(file) = &self.metrics_config {
            builder = builder.metrics_config(file);
        }
        if let Some(file) = &self.ts_config {
            builder = builder.ts_config(file);
        }
        if let Some(folder) = &self.log_dir {
            builder = builder.log_dir(folder);
        }
        if let Some(file) = &self.metrics_out {
            builder = builder.metrics_out(file);
        }
        if let Some(file) = &self.report_out {
            builder = builder.report_out(file);
        }
        if let Some(mode) = self.metrics_mode {
            builder = builder.metrics_mode(mode);
        }
        if self.auto_detect {
            builder = builder.auto_detect(true);
        }
        builder
    }
}
