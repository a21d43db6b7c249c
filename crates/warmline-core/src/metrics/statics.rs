//! Metrics that a library keeps in a `static`.

use std::marker::PhantomData;
use std::sync::{Arc, OnceLock};

use warmline_declarations::naming::{is_dimension_name, is_metric_name};
use warmline_declarations::{Declaration, Kind, Section};

use super::{Counter, Family, Gauge, Histogram, Timer, UpDownCounter, Value};
use crate::backend::{self, Backend};
use crate::console::Throttle;
use crate::drops::Reason;
use crate::store::{Amount, Binding, Series};

/// A metric that is declared where it is defined, for a library that can't know whether, or when,
/// its program sets warmline up.
///
/// Until then it records nothing, and afterwards it is as fast as a [`Family`]. In a test it records
/// to the `Recorder` that is in scope. A metrics file that declares the same name, kind and
/// dimensions wins. One that clashes with it gets a warning, and the values are counted as dropped.
///
/// ```
/// # let recorder = warmline::testing::Recorder::new();
/// use warmline::metrics::{Counter, Static, StaticSeries};
///
/// static TOKENS: Static<Counter, 1> =
///     Static::counter("tokens.read", "{token}", ["lang"]).description("Tokens in prompts");
/// TOKENS.add(["fr"], 12); // looks the series up
///
/// static ENGLISH: StaticSeries<Counter, 1> = TOKENS.with(["en"]); // or look it up once
/// ENGLISH.add(30);
/// # assert_eq!(recorder.value("tokens.read", &[]), Some(42.0));
/// ```
///
/// A name that is not valid doesn't compile:
///
/// ```compile_fail,E0080
/// # use warmline::metrics::{Counter, Static};
/// static BAD: Static<Counter, 0> = Static::counter("bad name!", "1", []);
/// ```
///
/// ```compile_fail,E0080
/// # use warmline::metrics::{Counter, Static};
/// static BAD: Static<Counter, 1> = Static::counter("tokens", "1", ["9lives"]);
/// ```
#[derive(Debug)]
pub struct Static<H, const N: usize> {
    section: Section,
    kind: Kind,
    name: &'static str,
    unit: &'static str,
    dimensions: [&'static str; N],
    description: Option<&'static str>,
    buckets: Option<&'static [f64]>,
    max_series: Option<usize>,
    /// `None` if the program's set-up refused the declaration.
    global: OnceLock<Option<Binding>>,
    throttle: Throttle,
    handle: PhantomData<H>,
}

/// One series of a [`Static`] metric, for recording with no lookup.
#[derive(Debug)]
pub struct StaticSeries<H: 'static, const N: usize> {
    metric: &'static Static<H, N>,
    labels: [&'static str; N],
    global: OnceLock<Arc<Series>>,
}

impl<H, const N: usize> Static<H, N> {
    const fn new(
        kind: Kind,
        name: &'static str,
        unit: &'static str,
        dimensions: [&'static str; N],
    ) -> Self {
        assert!(
            is_metric_name(name),
            "a metric's name starts with a letter, and has up to 255 letters, digits, `_` and `.`"
        );
        let mut unchecked: &[&str] = &dimensions;
        while let [dimension, rest @ ..] = unchecked {
            assert!(
                is_dimension_name(dimension),
                "a dimension's name starts with a letter, and has up to 255 letters, digits, `_` and `.`"
            );
            unchecked = rest;
        }
        Self {
            section: Section::Plain,
            kind,
            name,
            unit,
            dimensions,
            description: None,
            buckets: None,
            max_series: None,
            global: OnceLock::new(),
            throttle: Throttle::new(),
            handle: PhantomData,
        }
    }

    /// For `from_yaml!`, whose metric may be in one of TorchServe's sections.
    #[doc(hidden)]
    #[must_use]
    pub const fn in_section(mut self, section: Section) -> Self {
        self.section = section;
        self
    }

    /// Sets the help text.
    #[must_use]
    pub const fn description(mut self, description: &'static str) -> Self {
        self.description = Some(description);
        self
    }

    /// Limits the number of series, 2,000 by default.
    #[must_use]
    pub const fn max_series(mut self, limit: usize) -> Self {
        self.max_series = Some(limit);
        self
    }

    /// The series with these label values, to keep in a `static` of its own.
    pub const fn with(&'static self, labels: [&'static str; N]) -> StaticSeries<H, N> {
        StaticSeries { metric: self, labels, global: OnceLock::new() }
    }

    /// An ordinary handle, for series whose label values are known only at run time. Returns `None`
    /// until warmline is set up.
    pub fn family(&self) -> Option<Family<H, N>> {
        self.find_binding().map(Family::new)
    }

    #[inline(always)]
    fn with_binding(&self, work: impl FnOnce(&Binding)) {
        let found;
        work(match self.global.get() {
            Some(Some(binding)) if !backend::may_be_scoped() => binding,
            _ => {
                found = self.find_binding();
                let Some(binding) = &found else { return };
                binding
            }
        });
    }

    #[cold]
    fn find_binding(&self) -> Option<Binding> {
        let (backend, binding) = match backend::scoped() {
            Some(scoped) => (scoped.clone(), self.bind(&*scoped)),
            None => {
                let global = backend::global()?;
                (global.clone(), self.global.get_or_init(|| self.bind(&**global)).clone())
            }
        };
        if binding.is_none() {
            backend.metrics().drops().count(Reason::Undeclared, 1);
        }
        binding
    }

    fn bind(&self, backend: &dyn Backend) -> Option<Binding> {
        let declaration = Declaration {
            section: self.section,
            description: self.description.map(String::from),
            buckets: self.buckets.map(Vec::from),
            max_series: self.max_series,
            ..Declaration::new(self.kind, self.name, self.unit).dimensions(self.dimensions)
        };
        let metrics = backend.metrics();
        let bound = metrics
            .declare(declaration)
            .and_then(|metric| metrics.bind_exactly(&metric, Some(self.kind), &self.dimensions));
        if let Err(error) = &bound {
            self.throttle.warn(|| format!("a static metric records nothing: {error}"));
        }
        bound.ok()
    }
}

impl<H, const N: usize> StaticSeries<H, N> {
    /// `kind` is the metric's, as a constant.
    #[inline(always)]
    fn record_as(&self, kind: Kind, amount: Amount) {
        match self.global.get() {
            Some(series) if !backend::may_be_scoped() => series.record_as(kind, amount),
            _ => self.find_and_record(amount),
        }
    }

    #[cold]
    fn find_and_record(&self, amount: Amount) {
        if let Some(series) = self.find_series() {
            series.record(amount);
        }
    }

    #[cold]
    fn find_series(&self) -> Option<Arc<Series>> {
        let series = self.metric.find_binding()?.series(&self.labels);
        if backend::scoped().is_none() {
            let _ = self.global.set(series.clone());
        }
        Some(series)
    }
}

macro_rules! static_of {
    ($kind:ident, $(#[$about:meta])* $new:ident, $(#[$doc:meta])* $record:ident) => {
        impl<const N: usize> Static<$kind, N> {
            $(#[$about])*
            /// The unit is one such as `s`, `By` or `{token}`.
            ///
            /// # Panics
            ///
            /// If a name is not valid. In a `static`, that is an error at compile time.
            pub const fn $new(
                name: &'static str,
                unit: &'static str,
                dimensions: [&'static str; N],
            ) -> Self {
                Self::new(Kind::$kind, name, unit, dimensions)
            }

            $(#[$doc])*
            /// `labels` has a value for each dimension.
            #[inline]
            pub fn $record(&self, labels: [&str; N], value: impl Value) {
                let amount = value.into_amount();
                self.with_binding(|binding| {
                    binding.with_series(&labels, |series| series.record_as(Kind::$kind, amount));
                });
            }
        }

        impl<const N: usize> StaticSeries<$kind, N> {
            $(#[$doc])*
            #[inline(always)]
            pub fn $record(&self, value: impl Value) {
                self.record_as(Kind::$kind, value.into_amount());
            }
        }
    };
}

static_of! {
    Counter,
    /// A total that only rises.
    counter,
    /// Adds `value`, which must not be negative.
    add
}
static_of! {
    UpDownCounter,
    /// A total that rises and falls.
    up_down_counter,
    /// Adds `value`, which may be negative.
    add
}
static_of! {
    Gauge,
    /// A value of which the latest counts.
    gauge,
    /// Replaces the value.
    set
}
static_of! {
    Histogram,
    /// A distribution of values.
    histogram,
    /// Records one value.
    record
}

impl<const N: usize> Static<Histogram, N> {
    /// Sets the inclusive upper bounds, in rising order.
    #[must_use]
    pub const fn buckets(mut self, bounds: &'static [f64]) -> Self {
        self.buckets = Some(bounds);
        self
    }

    /// Starts a timer that records into the series with these label values.
    pub fn start_timer(&self, labels: [&str; N]) -> Timer {
        let mut series = None;
        self.with_binding(|binding| series = Some(binding.series(&labels)));
        Timer::start(series)
    }
}

impl<const N: usize> StaticSeries<Counter, N> {
    /// Adds one.
    #[inline(always)]
    pub fn inc(&self) {
        self.add(1);
    }
}

impl<const N: usize> StaticSeries<Histogram, N> {
    /// Starts a timer that records into this histogram.
    pub fn start_timer(&self) -> Timer {
        match self.global.get() {
            Some(series) if !backend::may_be_scoped() => Timer::start(Some(series.clone())),
            _ => Timer::start(self.find_series()),
        }
    }
}
