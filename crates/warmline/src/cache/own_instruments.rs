//! Our views, on the instruments that the program makes on the meter provider itself.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use opentelemetry::Key;
use opentelemetry_sdk::metrics::{Aggregation, Instrument, InstrumentKind, Stream, StreamBuilder};
use warmline_core::console;
use warmline_core::sync::lock;
use warmline_declarations::naming::{prometheus_name, with_underscores};
use warmline_declarations::{Candidate, Kind, View};

use super::exponential;

/// Ends the name of a histogram's exponential twin. opentelemetry-prometheus passes over the twin,
/// and OTLP sends it in place of the other. No instrument's own name can have a `#`.
pub(crate) const EXPONENTIAL_TWIN: &str = "#exponential";

#[derive(Clone, Debug)]
pub(crate) struct OwnInstruments {
    views: Arc<[View]>,
    prometheus_names: Arc<Mutex<HashMap<Unsuffixed, String>>>,
}

/// An instrument as opentelemetry-prometheus names it when its suffixes are off.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Unsuffixed {
    scope: String,
    name: String,
}

impl OwnInstruments {
    pub(crate) fn new(views: &[View]) -> Self {
        Self { views: views.into(), prometheus_names: Arc::default() }
    }

    fn view_of(&self, instrument: &Instrument) -> View {
        let instrument_type = match instrument.kind() {
            InstrumentKind::Counter => "counter",
            InstrumentKind::UpDownCounter => "up_down_counter",
            InstrumentKind::Gauge => "gauge",
            InstrumentKind::Histogram => "histogram",
            InstrumentKind::ObservableCounter => "observable_counter",
            InstrumentKind::ObservableUpDownCounter => "observable_up_down_counter",
            InstrumentKind::ObservableGauge => "observable_gauge",
        };
        let (name, unit, meter) = (instrument.name(), instrument.unit(), instrument.scope().name());
        View::merged(Candidate { name, instrument_type, unit, meter }, &self.views)
    }

    pub(crate) fn stream(&self, instrument: &Instrument) -> Option<Stream> {
        let view = self.view_of(instrument);
        let name = view.rename.as_deref().unwrap_or(instrument.name());
        self.note_prometheus_name(instrument, name);
        let mut stream = with_series_of(&view, instrument).with_name(name.to_owned());
        if view.drop == Some(true) {
            stream = stream.with_aggregation(Aggregation::Drop);
        } else if let (Some(boundaries), InstrumentKind::Histogram) =
            (view.buckets, instrument.kind())
        {
            stream = stream.with_aggregation(Aggregation::ExplicitBucketHistogram {
                boundaries,
                record_min_max: true,
            });
        }
        stream.build().ok()
    }

    pub(crate) fn exponential_twin(&self, instrument: &Instrument) -> Option<Stream> {
        if instrument.kind() != InstrumentKind::Histogram {
            return None;
        }
        let view = self.view_of(instrument);
        if !view.is_exponential() || view.drop == Some(true) {
            return None;
        }
        let name = view.rename.as_deref().unwrap_or(instrument.name());
        let stream =
            with_series_of(&view, instrument).with_name(format!("{name}{EXPONENTIAL_TWIN}"));
        stream.with_aggregation(exponential::AGGREGATION).build().ok()
    }

    /// Notes an instrument's name on Prometheus, by the same rule as for the cache's metrics.
    fn note_prometheus_name(&self, instrument: &Instrument, name: &str) {
        let kind = match instrument.kind() {
            InstrumentKind::Counter | InstrumentKind::ObservableCounter => Kind::Counter,
            InstrumentKind::Gauge | InstrumentKind::ObservableGauge => Kind::Gauge,
            _ => Kind::UpDownCounter,
        };
        let own =
            Unsuffixed { scope: instrument.scope().name().into(), name: with_underscores(name) };
        let mut names = lock(&self.prometheus_names);
        names.entry(own).or_insert(prometheus_name(name, instrument.unit(), kind));
    }

    pub(crate) fn prometheus_name(&self, scope: &str, unsuffixed: &str) -> String {
        let own = Unsuffixed { scope: scope.into(), name: unsuffixed.into() };
        lock(&self.prometheus_names).get(&own).cloned().unwrap_or(own.name)
    }
}

/// A stream with the dimensions and the limit that `view` gives.
fn with_series_of(view: &View, instrument: &Instrument) -> StreamBuilder {
    let mut stream = Stream::builder();
    if let Some(limit) = view.max_series {
        stream = stream.with_cardinality_limit(limit);
    }
    if view.dimension_filter.is_some() {
        console::warn(format!(
            "`attribute_keys` is ignored for `{}`, as OpenTelemetry's SDK takes only a plain list of those to include",
            instrument.name()
        ));
    }
    let Some(kept) = &view.keep_dimensions else { return stream };
    if matches!(
        instrument.kind(),
        InstrumentKind::ObservableCounter | InstrumentKind::ObservableUpDownCounter
    ) {
        console::warn(format!(
            "`keep_dimensions` is ignored for `{}`, as OpenTelemetry's SDK would keep one of the \
             merged series of an observable counter, and not their sum",
            instrument.name()
        ));
        return stream;
    }
    stream.with_allowed_attribute_keys(kept.iter().cloned().map(Key::from))
}
