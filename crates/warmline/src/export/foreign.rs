//! Metrics that don't pass through the cache: the program's own instruments and registries.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::time::SystemTime;

use indexmap::IndexMap;
use prometheus::proto::{self, LabelPair, MetricFamily, MetricType};
use warmline_core::clock::Clock;
use warmline_core::drops::{Drops, Reason};
use warmline_core::sync::lock;

use super::collected::Gathered;
use super::exposition::Spelling;
use crate::cache::OwnInstruments;

/// The program's Prometheus registries.
#[derive(Debug, Default)]
pub(crate) struct Registries(Mutex<Vec<Added>>);

#[derive(Clone, Debug)]
struct Added {
    registry: prometheus::Registry,
    at: SystemTime,
}

impl Registries {
    pub(crate) fn add(&self, registry: prometheus::Registry) {
        lock(&self.0).push(Added { registry, at: Clock::System.wall() });
    }

    pub(super) fn gather(&self, drops: &Drops) -> Vec<Gathered> {
        let added = lock(&self.0).clone();
        let mut gathered = Vec::new();
        for Added { registry, at } in added {
            match catch_unwind(AssertUnwindSafe(|| registry.gather())) {
                Ok(families) => gathered.push(Gathered { since: at, families }),
                Err(_) => {
                    let message = || "a collector panicked, so its registry's metrics are left out";
                    drops.report(Reason::CallbackPanicked, 1, message);
                }
            }
        }
        gathered
    }
}

/// A family as a scrape has it.
pub(super) struct Family {
    pub(super) name: String,
    pub(super) kind: MetricType,
    pub(super) help: String,
    pub(super) spelling: Spelling,
    pub(super) series: Vec<proto::Metric>,
}

/// Joins the families that have one name and kind, as a scrape may have only one.
#[derive(Default)]
pub(super) struct Families(IndexMap<(String, MetricType), Family>);

impl Families {
    /// Takes what opentelemetry-prometheus has gathered from the SDK, and gives it its full names.
    pub(super) fn of_instruments(gathered: Vec<MetricFamily>, own: &OwnInstruments) -> Self {
        let mut families = Self::default();
        for mut family in gathered {
            for series in family.take_metric() {
                let scope = scope_labels(&series).next().map_or("", LabelPair::value);
                let name = own.prometheus_name(scope, family.name());
                let is_as_declared = name == family.name();
                let spelling = if is_as_declared { Spelling::Java } else { Spelling::Collector };
                families.series_of(name, &family, spelling).push(series);
            }
        }
        families.0.values_mut().for_each(|family| drop_a_sole_scope(&mut family.series));
        families
    }

    pub(super) fn add_registry(&mut self, gathered: Gathered) {
        for mut family in gathered.families {
            let series = family.take_metric();
            self.series_of(family.name().into(), &family, Spelling::Rust).extend(series);
        }
    }

    fn series_of(
        &mut self,
        name: String,
        like: &MetricFamily,
        spelling: Spelling,
    ) -> &mut Vec<proto::Metric> {
        let kind = like.get_field_type();
        let entry = self.0.entry((name.clone(), kind));
        let new = || Family { name, kind, help: like.help().into(), spelling, series: Vec::new() };
        &mut entry.or_insert_with(new).series
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Family> {
        self.0.values()
    }
}

fn is_scope_label(label: &LabelPair) -> bool {
    label.name().starts_with("otel_scope_")
}

/// The scope's name comes first.
fn scope_labels(series: &proto::Metric) -> impl Iterator<Item = &LabelPair> {
    series.get_label().iter().filter(|label| is_scope_label(label))
}

/// A scope's labels are needed only to tell its series from another scope's.
fn drop_a_sole_scope(all: &mut [proto::Metric]) {
    if all.windows(2).all(|pair| scope_labels(&pair[0]).eq(scope_labels(&pair[1]))) {
        for series in all {
            let mut labels = series.take_label();
            labels.retain(|label| !is_scope_label(label));
            series.set_label(labels);
        }
    }
}

/// The value of a counter's or a gauge's series.
pub(super) fn value_of(series: &proto::Metric, kind: MetricType) -> f64 {
    match kind {
        MetricType::COUNTER => series.get_counter().get_value(),
        _ => series.get_gauge().get_value(),
    }
}

/// The `prometheus` crate has `get_value` without its `protobuf` feature and `value` with it, and
/// the program decides which. This trait supplies the one that is missing.
#[allow(dead_code)]
trait EitherModel {
    fn value(&self) -> f64;
    fn get_value(&self) -> f64;
}

macro_rules! either_model {
    ($($sample:ty),*) => {$(
        impl EitherModel for $sample {
            fn value(&self) -> f64 {
                self.get_value()
            }

            fn get_value(&self) -> f64 {
                self.value()
            }
        }
    )*};
}

either_model!(proto::Counter, proto::Gauge);

/// A histogram's buckets, without any at infinity.
pub(super) fn finite_buckets(series: &proto::Metric) -> impl Iterator<Item = &proto::Bucket> {
    series.get_histogram().get_bucket().iter().filter(|bucket| bucket.upper_bound().is_finite())
}
