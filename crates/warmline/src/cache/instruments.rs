//! The OTel instrument behind each metric.

use std::any::Any;
use std::cell::Cell;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use opentelemetry::KeyValue;
use opentelemetry::metrics::{AsyncInstrument, Meter};
use warmline_core::clock::Clock;
use warmline_core::store::{DataPoint, Descriptor, Exported, Instrument, Metric, Series};
use warmline_declarations::{Kind, Shape};

use super::attributes::Keys;
use super::histograms::Histograms;
use super::mirror::{Mirror, MirroredHistogram, MirroredSeries};
use super::totals::{HistogramSeries, Instruments};

thread_local! {
    static UNOBSERVED: Cell<bool> = const { Cell::new(false) };
}

/// Runs a collection that leaves out the cache's counters and gauges, for a reader that takes them
/// from [`Metric::data_points`]. Passing through the SDK is most of what they would cost it.
pub(crate) fn without_observing<R>(collect: impl FnOnce() -> R) -> R {
    struct Restore;
    impl Drop for Restore {
        fn drop(&mut self) {
            UNOBSERVED.set(false);
        }
    }
    let _restore = Restore;
    UNOBSERVED.set(true);
    collect()
}

/// A counter's or a gauge's series, as the SDK is told of it.
#[derive(Debug)]
pub(crate) struct Observed {
    /// Sorted by key.
    pub(crate) attributes: Vec<KeyValue>,
    /// When the series began. The SDK has one start for all of an instrument's series.
    pub(crate) since: SystemTime,
}

impl Observed {
    pub(crate) fn of(series: &Series) -> Option<&Self> {
        series.exported.as_any().downcast_ref()
    }
}

impl Exported for Observed {
    fn as_any(&self) -> &dyn Any {
        self
    }
}

/// A metric of the cache, and what it needs to be exported by a second provider.
#[derive(Clone)]
pub(super) struct Entry {
    pub(super) metric: Arc<Metric>,
    mirror: Arc<OnceLock<Arc<MirroredHistogram>>>,
}

impl Entry {
    /// Histograms record into the SDK. The other kinds are kept by their series.
    pub(super) fn new(profile: Descriptor, histograms: &Histograms) -> Self {
        let is_histogram = profile.declaration.kind == Kind::Histogram;
        let mirror = Arc::<OnceLock<_>>::default();
        let instrument = OtelInstrument {
            histogram: is_histogram.then(|| histograms.instruments(&profile)),
            mirror: mirror.clone(),
            keys: Keys::of(&profile),
            shape: profile.shape.clone(),
        };
        Self { metric: Metric::new(profile, Box::new(instrument)), mirror }
    }

    /// Makes the metric, as our views have shaped it, an instrument of the program's provider too.
    pub(super) fn mirror_in(&self, mirror: &Mirror) {
        let metric = self.metric.clone();
        if metric.profile.shape.dropped {
            return;
        }
        // OTel has no `:` in a name, and that provider has none of our views to put it back.
        let name = metric.profile.shape.name.replace(':', "_");
        if !metric.is_histogram() {
            return mirror.make(move |meter| observe(&metric, meter, name));
        }
        let mirrored =
            Arc::new(MirroredHistogram { mirror: mirror.clone(), instrument: OnceLock::new() });
        let _ = self.mirror.set(mirrored.clone());
        mirror.make(move |meter| {
            let Descriptor { declaration, shape, description, .. } = &*metric.profile;
            let histogram = meter
                .f64_histogram(name)
                .with_unit(declaration.unit.clone())
                .with_description(description.clone())
                .with_boundaries(shape.buckets.clone());
            let _ = mirrored.instrument.set(histogram.build());
        });
    }
}

pub(super) fn observe(metric: &Arc<Metric>, meter: &Meter, name: String) {
    let weak = Arc::downgrade(metric);
    let callback = move |observer: &dyn AsyncInstrument<f64>| {
        if UNOBSERVED.get() {
            return;
        }
        let Some(metric) = weak.upgrade() else { return };
        for DataPoint { series, value } in metric.data_points() {
            if let Some(observed) = Observed::of(&series) {
                observer.observe(value, &observed.attributes);
            }
        }
    };
    let Descriptor { declaration, description, .. } = &*metric.profile;
    macro_rules! build {
        ($make:ident) => {{
            let builder = meter.$make(name).with_unit(declaration.unit.clone());
            builder.with_description(description.clone()).with_callback(callback).build();
        }};
    }
    match declaration.kind {
        Kind::Counter => build!(f64_observable_counter),
        Kind::UpDownCounter => build!(f64_observable_up_down_counter),
        Kind::Gauge => build!(f64_observable_gauge),
        Kind::Histogram => {}
    }
}

#[derive(Debug)]
struct OtelInstrument {
    histogram: Option<Instruments>,
    mirror: Arc<OnceLock<Arc<MirroredHistogram>>>,
    keys: Keys,
    shape: Shape,
}

impl Instrument for OtelInstrument {
    fn bind(&self, labels: Option<&[Arc<str>]>) -> Box<dyn Exported> {
        let attributes = || self.keys.with_labels(labels);
        let Some(histogram) = &self.histogram else {
            return Box::new(Observed { attributes: attributes(), since: Clock::System.wall() });
        };
        let mirrored =
            self.mirror.get().map(|own| MirroredSeries::new(own.clone(), attributes().into()));
        Box::new(HistogramSeries::new(histogram, mirrored, &self.shape))
    }
}
