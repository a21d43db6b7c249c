//! What an unloaded model's series had counted when they ended, until a push has delivered it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::SystemTime;

use opentelemetry::KeyValue;
use warmline_core::drops::Reason;
use warmline_core::store::Descriptor;
use warmline_core::sync::lock;

use super::{Cache, Total};

const MAX_LAST_VALUES: usize = 100_000;

#[derive(Debug)]
#[cfg_attr(not(any(feature = "otlp-http", feature = "otlp-grpc")), allow(dead_code))]
pub(crate) struct LastValue {
    pub(crate) profile: Arc<Descriptor>,
    pub(crate) ended_at: SystemTime,
    pub(crate) counted: Counted,
}

#[derive(Debug)]
#[cfg_attr(not(any(feature = "otlp-http", feature = "otlp-grpc")), allow(dead_code))]
pub(crate) enum Counted {
    Sum { attributes: Vec<KeyValue>, since: SystemTime, total: f64 },
    Histogram(Total),
}

/// Identifies a series, so that only its latest total is kept. One that a handle holds can end many
/// times.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct SeriesKey {
    metric: String,
    attributes: Vec<KeyValue>,
    since: SystemTime,
}

impl LastValue {
    fn key(&self) -> SeriesKey {
        let (attributes, since) = match &self.counted {
            Counted::Sum { attributes, since, .. } => (attributes.clone(), *since),
            Counted::Histogram(total) => (total.attributes.clone(), total.counts.since),
        };
        SeriesKey { metric: self.profile.shape.name.clone(), attributes, since }
    }
}

impl Cache {
    /// Starts keeping last values. Without a pusher nothing would take them, so by default none is
    /// kept.
    pub(crate) fn begin_keeping_last_values(&self) {
        *lock(&self.last_values) = Some(HashMap::new());
    }

    pub(crate) fn keep_last_value(&self, value: LastValue) {
        let Some(kept) = &mut *lock(&self.last_values) else { return };
        let key = value.key();
        match kept.get(&key) {
            Some(later) if later.ended_at > value.ended_at => {}
            None if kept.len() >= MAX_LAST_VALUES => {
                self.parts.drops.report(Reason::MetricQueueFull, 1, || {
                    "too many unloaded series wait for the Collector; dropping their last values"
                });
            }
            _ => drop(kept.insert(key, value)),
        }
    }

    pub(crate) fn take_last_values(&self) -> Vec<LastValue> {
        lock(&self.last_values)
            .iter_mut()
            .flat_map(HashMap::drain)
            .map(|(_, value)| value)
            .collect()
    }
}
