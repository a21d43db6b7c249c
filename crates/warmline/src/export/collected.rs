//! Every metric's values at one moment.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::SystemTime;

use opentelemetry_sdk::metrics::data::ResourceMetrics;
use prometheus::proto::MetricFamily;
use warmline_core::store::Descriptor;

use crate::cache::{LastValue, Total};

/// What the SDK has collected, and what its types can't be made to carry.
#[derive(Debug, Default)]
#[cfg_attr(not(any(feature = "otlp-http", feature = "otlp-grpc")), allow(dead_code))]
pub(crate) struct Collected {
    /// The cache's counters and gauges, and the program's own instruments.
    pub(crate) sdk: ResourceMetrics,
    /// When each point of the cache's sums began, by metric and in the SDK's order.
    pub(super) sum_starts: HashMap<String, Vec<Option<SystemTime>>>,
    pub(crate) histograms: Vec<HistogramTotals>,
    pub(super) registries: Vec<Gathered>,
    /// The last values of the series that `unload` has ended since the last push.
    pub(super) last_values: Vec<LastValue>,
}

/// One of the cache's histograms.
#[derive(Debug)]
#[cfg_attr(not(any(feature = "otlp-http", feature = "otlp-grpc")), allow(dead_code))]
pub(crate) struct HistogramTotals {
    pub(crate) profile: Arc<Descriptor>,
    pub(crate) series: Vec<Total>,
}

/// What one of the program's Prometheus registries holds.
#[derive(Debug)]
#[cfg_attr(not(any(feature = "otlp-http", feature = "otlp-grpc")), allow(dead_code))]
pub(super) struct Gathered {
    /// When we were given the registry, which is all that we know of when its totals began.
    pub(super) since: SystemTime,
    pub(super) families: Vec<MetricFamily>,
}

impl Collected {
    pub(super) fn is_empty(&self) -> bool {
        self.sdk.scope_metrics().next().is_none()
            && self.histograms.is_empty()
            && self.last_values.is_empty()
            && self.registries.iter().all(|registry| registry.families.is_empty())
    }
}
