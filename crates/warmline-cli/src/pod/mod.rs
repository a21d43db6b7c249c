//! `warmline pod`: a pod's whole start, from what its cluster knows.
//!
//! ```text
//! cluster, log_reader ─► record ─► start ─► survey: a report, and its spread
//! read the API           data      pure     watch: traces and metrics
//! ```

mod client;
mod cluster;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod kubeconfig;
mod log_reader;
mod log_text;
mod names;
mod output;
mod record;
mod spread;
mod start;
mod survey;
mod target;
#[cfg(test)]
mod tests;
mod tls;
mod watch;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use self::record::{DEFAULT_CONTAINER, is_accelerator, is_known_helper};
pub(crate) use self::start::{
    BATCH, KILLED_ATTEMPT, POD_UID, RESTART, SPARE_PROBE_ACTION, container_seconds,
};

use self::cluster::{Cluster, ClusterFlags, PodSelector};
use self::log_reader::LogReader;
use self::output::PodFormat;
use self::target::PodTarget;
use crate::profile::Candidates;
use crate::{CommandError, say};

/// Explain a pod's whole start, from its creation to Ready. It only reads from the cluster.
///
/// Exits with 0 if it finds a pod, whatever its state, 1 if a selection has none, and 2 if it can't
/// read the cluster, find what you named, or export the traces.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  warmline pod chat-6d4cf56db6-x7k2p
  warmline pod deploy/chat -n models -o json | warmline advise -
  warmline pod --watch -n models --listen 0.0.0.0:9464")]
pub(crate) struct PodCommand {
    /// A pod's name, or a workload such as deploy/NAME, sts/NAME or job/NAME.
    #[arg(value_name = "POD", required_unless_present_any = ["selector", "watch", "all_namespaces"])]
    target: Option<PodTarget>,
    /// The pods with these labels, such as app=chat.
    #[arg(short = 'l', long, conflicts_with = "target")]
    selector: Option<String>,
    #[command(flatten)]
    access: ClusterFlags,
    /// The server's container [default: the one whose log a profile recognises]
    #[arg(short, long, value_name = "NAME")]
    container: Option<String>,
    /// The profile to read the server's log by [default: detected]
    #[arg(long, value_name = "NAME|FILE")]
    profile: Option<String>,
    /// What to print: a format of `warmline report`, or kubectl's yaml or name.
    #[arg(short, long, visible_alias = "format", value_name = "FORMAT", default_value = "text")]
    output: PodFormat,
    /// Also send the traces to where the OTEL_* variables say.
    #[arg(long)]
    export: bool,
    /// Keep running, and turn each start into a trace and metrics.
    #[arg(short, long)]
    watch: bool,
    /// With --watch, where to serve /metrics, or `off` [default: 127.0.0.1:9464]
    #[arg(long, value_name = "ADDR", requires = "watch")]
    listen: Option<String>,
    /// With --watch, also take the starts that ended this long before it began.
    #[arg(long, value_name = "DURATION", default_value = "10m", requires = "watch", value_parser = humantime::parse_duration)]
    since: Duration,
}

impl PodCommand {
    pub(crate) fn run(self) -> Result<(), CommandError> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| CommandError::Unusable(error.to_string()))?;
        let (reader, selection) = runtime.block_on(self.connect())?;
        if self.watch {
            let (output, listen, since) = (self.output, self.listen, self.since);
            let options = watch::WatchOptions { output, listen, since, must_export: self.export };
            return runtime.block_on(watch::run(reader, selection, options));
        }

        let loads = runtime.block_on(survey::starts(&reader, &selection))?;
        if loads.is_empty() {
            let scope = reader.cluster.scope();
            if let Some(PodTarget::Pod(name)) = &self.target {
                return Err(CommandError::Unusable(format!("there is no pod {name} {scope}")));
            }
            let labels = selection.labels.unwrap_or_default();
            say(format!("no pod {scope} matches {labels:?}"));
            return Err(CommandError::Finding);
        }
        self.output.show(loads, self.export)
    }

    async fn connect(&self) -> Result<(LogReader, PodSelector), CommandError> {
        let candidates = Arc::new(Candidates::new(self.profile.as_deref())?);
        let cluster = Cluster::connect(&self.access).await?;
        let selection = match &self.target {
            Some(target) => cluster.select(target).await?,
            None => PodSelector { labels: self.selector.clone(), fields: None },
        };
        Ok((LogReader { cluster, candidates, container: self.container.clone() }, selection))
    }
}
