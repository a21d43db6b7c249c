//! The facade's traits. Each version has its own, of the same shape, and its own global recorder.

use std::sync::Arc;

use warmline_core::store::Amount;
use warmline_declarations::Kind;

use super::FacadeRecorder;
use super::handles::{Handle, Handles};
use crate::cache::HoldsSeries;

/// One version's keys, for each kind.
type ByKind<K> = [Handles<K>; Kind::ALL.len()];

macro_rules! versions {
    ($($feature:literal => $version:ident,)*) => {
        #[derive(Debug, Default)]
        pub(super) struct Tables {
            $(#[cfg(feature = $feature)] $version: ByKind<::$version::Key>,)*
        }

        impl HoldsSeries for Tables {
            fn clear(&self) {
                $(#[cfg(feature = $feature)] self.$version.iter().for_each(Handles::clear);)*
            }
        }

        $(#[cfg(feature = $feature)] recorder!($version);)*
    };
}

macro_rules! recorder {
    ($version:ident) => {
        const _: () = {
            use ::$version::{
                Counter, CounterFn, Gauge, GaugeFn, Histogram, HistogramFn, Key, KeyName, Metadata,
                Recorder, SharedString, Unit,
            };

            #[inline]
            fn handle(recorder: &FacadeRecorder, kind: Kind, key: &Key) -> Option<Arc<Handle>> {
                let known = recorder.tables.$version[kind as usize].get(key.get_hash(), key);
                known.or_else(|| new_handle(recorder, kind, key))
            }

            #[cold]
            fn new_handle(recorder: &FacadeRecorder, kind: Kind, key: &Key) -> Option<Arc<Handle>> {
                let labels: Vec<_> =
                    key.labels().map(|label| (label.key(), label.value())).collect();
                let series = recorder.registrar.series(kind, key.name(), &labels)?;
                Some(recorder.tables.$version[kind as usize].insert(key.get_hash(), key, series))
            }

            impl Recorder for FacadeRecorder {
                fn describe_counter(&self, name: KeyName, unit: Option<Unit>, help: SharedString) {
                    self.registrar.describe(name.as_str(), unit.as_ref().map(Unit::as_str), &help);
                }

                fn describe_gauge(&self, name: KeyName, unit: Option<Unit>, help: SharedString) {
                    Recorder::describe_counter(self, name, unit, help);
                }

                fn describe_histogram(
                    &self,
                    name: KeyName,
                    unit: Option<Unit>,
                    help: SharedString,
                ) {
                    Recorder::describe_counter(self, name, unit, help);
                }

                fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
                    handle(self, Kind::Counter, key)
                        .map_or_else(Counter::noop, |own| Counter::from_arc(own))
                }

                fn register_gauge(&self, key: &Key, _: &Metadata<'_>) -> Gauge {
                    handle(self, Kind::Gauge, key)
                        .map_or_else(Gauge::noop, |own| Gauge::from_arc(own))
                }

                fn register_histogram(&self, key: &Key, _: &Metadata<'_>) -> Histogram {
                    handle(self, Kind::Histogram, key)
                        .map_or_else(Histogram::noop, |own| Histogram::from_arc(own))
                }
            }

            impl CounterFn for Handle {
                fn increment(&self, step: u64) {
                    self.0.record_as(Kind::Counter, Amount::Number(step as f64));
                }

                fn absolute(&self, total: u64) {
                    self.0.set(total as f64);
                }
            }

            impl GaugeFn for Handle {
                fn increment(&self, step: f64) {
                    self.0.step(step);
                }

                fn decrement(&self, step: f64) {
                    self.0.step(-step);
                }

                fn set(&self, value: f64) {
                    self.0.set(value);
                }
            }

            impl HistogramFn for Handle {
                fn record(&self, value: f64) {
                    self.0.record_as(Kind::Histogram, Amount::Number(value));
                }
            }
        };
    };
}

versions! {
    "metrics-0_23" => metrics_0_23,
    "metrics-0_24" => metrics_0_24,
    "metrics-0_25" => metrics,
}
