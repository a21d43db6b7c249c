//! The metric cache: each declaration made once into an OTel instrument and its view.
#![allow(missing_docs, reason = "public only for the `warmline` command")]

mod attributes;
mod declaring;
mod exponential;
mod histograms;
mod instruments;
mod last_values;
mod mirror;
mod own_instruments;
mod shared_reader;
mod streams;
mod totals;
mod unloading;

use std::collections::HashMap;
use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Weak};

pub(crate) use declaring::Declarer;
use declaring::Declaring;
#[allow(unused_imports, reason = "only with OTLP")]
pub(crate) use exponential::{Bins, Exponential};
use histograms::Histograms;
pub(crate) use instruments::{Observed, without_observing};
pub(crate) use last_values::{Counted, LastValue};
use opentelemetry::metrics::Meter;
#[allow(unused_imports, reason = "only with OTLP")]
pub(crate) use own_instruments::{EXPONENTIAL_TWIN, OwnInstruments};
pub(crate) use shared_reader::SharedReader;
pub(crate) use streams::Streams;
pub(crate) use totals::{Total, totals};
#[allow(unused_imports, reason = "only with a `metrics` feature")]
pub(crate) use unloading::HoldsSeries;
use warmline_core::clock::Clock;
use warmline_core::drops::{Drops, Reason};
use warmline_core::store::{
    Binding, Descriptor, Error, Feed, Metric, Registry, TapFactory, position,
};
use warmline_core::sync::lock;
use warmline_declarations::spelling::likely;
use warmline_declarations::{Declaration, Declarations, Kind, View};

use crate::torchserve;

const MAX_AUTO_DETECTED: usize = 1000;

/// What a cache is made of.
pub(crate) struct CacheParts {
    pub(crate) meter: Meter,
    pub(crate) streams: Streams,
    pub(crate) tap_factory: Option<Arc<dyn TapFactory>>,
    pub(crate) drops: Arc<Drops>,
    pub(crate) clock: Clock,
    pub(crate) hostname: Arc<str>,
    pub(crate) auto_detect: bool,
    pub(crate) keeps_exemplars: bool,
}

pub struct Cache {
    parts: CacheParts,
    views: Vec<View>,
    has_frontend_section: bool,
    declared: Mutex<Declared>,
    revision: AtomicUsize,
    /// Makes declaring atomic. The SDK can keep this lock's holder waiting for a scrape, so
    /// `declared` has its own.
    declaring: Mutex<Declaring>,
    /// How many of the metrics, in order, the SDK has been given to observe.
    observed: Mutex<usize>,
    histograms: Histograms,
    last_values: Mutex<Option<HashMap<last_values::SeriesKey, LastValue>>>,
    /// The built-in metrics whose names the file has taken.
    replaced: Vec<String>,
    holders: Mutex<Vec<Weak<dyn HoldsSeries>>>,
}

#[derive(Default)]
struct Declared {
    in_order: Vec<Arc<Metric>>,
    by_name: HashMap<String, Arc<Metric>>,
    auto_detected: usize,
}

impl Cache {
    pub(crate) fn new(parts: CacheParts, declarations: Declarations) -> Result<Self, Error> {
        let (built_in, replaced) = declarations.built_in_and_replaced();
        let cache = Self {
            histograms: Histograms::new(),
            observed: Mutex::default(),
            holders: Mutex::default(),
            last_values: Mutex::default(),
            replaced: replaced.into_iter().map(|ours| ours.name.clone()).collect(),
            parts,
            views: declarations.views,
            has_frontend_section: declarations.has_frontend_section,
            declared: Mutex::default(),
            revision: AtomicUsize::new(1),
            declaring: Mutex::default(),
        };
        for declaration in built_in {
            cache.declare_as(Declarer::Code, declaration.clone())?;
        }
        for declaration in declarations.metrics {
            cache.declare_as(Declarer::File, declaration)?;
        }
        Ok(cache)
    }

    pub fn metric(&self, name: &str) -> Option<Arc<Metric>> {
        lock(&self.declared).by_name.get(name).cloned()
    }

    pub fn metrics(&self) -> Vec<Arc<Metric>> {
        lock(&self.declared).in_order.clone()
    }

    fn bind(&self, metric: &Arc<Metric>, given: &[&str]) -> Option<Binding> {
        let section = metric.profile.declaration.section;
        let hostname = &self.parts.hostname;
        Binding::new(metric, given, |name| torchserve::filled_in(section, name, hostname))
    }

    /// Binds one of our own sources to `name`, if it is declared. It may be declared as any kind,
    /// and with only some of the dimensions on offer.
    pub fn feed(&self, name: &str, offered: &[&str]) -> Feed {
        let Some(metric) = self.metric(name) else {
            return Feed(None);
        };
        let Descriptor { declaration, shape, throttle, .. } = &*metric.profile;
        // The program's own metric may only happen to have the name that we measure under.
        if shape.is_open || self.replaced.iter().any(|replaced| replaced == name) {
            return Feed(None);
        }
        let binding = self.bind(&metric, offered);
        if binding.is_none() {
            let declared = &declaration.dimensions;
            throttle.warn(|| {
                format!(
                    "metric `{name}` is declared with {declared:?}, but is measured by {offered:?}"
                )
            });
        }
        Feed(binding)
    }

    /// Brings every value up to date, ahead of a collection.
    pub(crate) fn flush(&self) {
        let dropped = self.feed("warmline.dropped", &["reason"]);
        self.parts.drops.publish(|reason, items| dropped.number(&[reason], items));
        self.histograms.add_up(|| self.metrics());
        self.metrics().iter().for_each(|metric| metric.sweep_leftovers());
    }

    /// The declarations in force, detected ones included. A file can't declare open dimensions.
    pub(crate) fn to_yaml(&self) -> String {
        let mut metrics = self.metrics();
        metrics.retain(|metric| !metric.profile.shape.is_open);
        let declarations = metrics.iter().map(|metric| &metric.profile.declaration);
        warmline_declarations::to_yaml(declarations, &self.views, self.has_frontend_section)
    }
}

impl Registry for Cache {
    fn drops(&self) -> &Arc<Drops> {
        &self.parts.drops
    }

    fn revision(&self) -> usize {
        self.revision.load(Ordering::Acquire)
    }

    fn declare(&self, declaration: Declaration) -> Result<Arc<Metric>, Error> {
        self.declare_as(Declarer::Code, declaration)
    }

    fn find(&self, name: &str, detect: &dyn Fn() -> Declaration) -> Result<Arc<Metric>, Error> {
        let mut declared = lock(&self.declared);
        if let Some(metric) = declared.by_name.get(name) {
            return Ok(metric.clone());
        }
        if !self.parts.auto_detect {
            drop(declared);
            let metrics = self.metrics();
            let names = metrics.iter().map(|metric| &*metric.profile.declaration.name);
            let similar = likely(name, names);
            return Err(Error::undeclared(name, similar));
        }
        if declared.auto_detected >= MAX_AUTO_DETECTED {
            self.parts.drops.count(Reason::AutoDetectLimit, 1);
            let problem =
                format!("{MAX_AUTO_DETECTED} metrics were auto-detected already; declare this one");
            return Err(Error::invalid(name, problem));
        }
        declared.auto_detected += 1;
        drop(declared);
        let detected = self.declare_as(Declarer::AutoDetection, detect());
        detected.inspect_err(|_| lock(&self.declared).auto_detected -= 1)
    }

    fn bind_exactly(
        &self,
        metric: &Arc<Metric>,
        kind: Option<Kind>,
        dimensions: &[&str],
    ) -> Result<Binding, Error> {
        let declaration = &metric.profile.declaration;
        let wanted = kind.unwrap_or(declaration.kind);
        if wanted != declaration.kind {
            return Err(Error::wrong_kind(declaration, wanted));
        }
        let declared = declaration.all_dimensions();
        let mut places: Vec<_> =
            dimensions.iter().filter_map(|name| position(&declared, name)).collect();
        places.sort_unstable();
        places.dedup();
        match self.bind(metric, dimensions) {
            Some(binding) if places.len() == dimensions.len() => Ok(binding),
            _ => Err(Error::wrong_dimensions(declaration, dimensions)),
        }
    }
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cache").finish_non_exhaustive()
    }
}
