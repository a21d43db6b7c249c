//! What keeps TorchServe's config files, metric lines, logs and dashboards working.
#![allow(missing_docs, reason = "public only for the `warmline` command")]

mod meters;
pub(crate) mod metric_line;
mod metric_log;
mod mode;
mod properties;
mod rotation;

use std::sync::Arc;

use warmline_declarations::{Declaration, Declarations, HOSTNAME, Section};

pub(crate) use meters::{RequestMeters, WorkerLoadTime};
#[cfg(feature = "tower")]
pub(crate) use meters::{StatusClass, StatusCounters};
pub(crate) use metric_log::MetricLog;
pub use mode::Mode;
pub(crate) use properties::Properties;

pub(crate) const METRICS_ADDRESS: &str = "127.0.0.1:8082";

const METRICS: &str = include_str!("metrics.yaml");

/// What TorchServe declares when it is given no file.
pub(crate) fn declarations() -> Declarations {
    Declarations::valid(METRICS.as_bytes(), "TorchServe's metrics").unwrap_or_default()
}

/// The help text that TorchServe gives each metric.
pub(crate) fn description(Declaration { kind, unit, .. }: &Declaration) -> String {
    format!("Torchserve prometheus {kind} metric with unit: {unit}")
}

/// The value that TorchServe gives a dimension that its caller left out.
pub(crate) fn filled_in(section: Section, dimension: &str, host: &Arc<str>) -> Option<Arc<str>> {
    let is = |name| dimension.eq_ignore_ascii_case(name);
    match section {
        Section::Model | Section::Frontend if is(HOSTNAME) => Some(host.clone()),
        Section::Model if is("Level") => Some("Model".into()),
        Section::Frontend if is("Level") => Some("Host".into()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn torchserves_own_metrics_load() {
        assert_eq!(super::declarations().counts(), (21, 0));
    }
}
