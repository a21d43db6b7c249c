//! Load tracking with no other part of warmline, for a program on any version of OpenTelemetry.

mod histograms;

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tracing::Subscriber;
use tracing_subscriber::Layer;
use tracing_subscriber::registry::LookupSpan;

use self::histograms::LoadHistograms;
use crate::clock::Clock;
use crate::drops::Drops;
use crate::finished::FinishedLoad;
use crate::render::PrintWaterfall;
use crate::spans::{LoadLayer, OnLoad, Tracking};
use crate::sync::lock;
use crate::text::parse_flag;
use crate::timeline::Outcome;
use crate::tracker::{LogEvents, Tracker};
use crate::uplink::{self, SOCKET_VARIABLE};
use crate::{console, usage};

const FLUSH_TIMEOUT: Duration = Duration::from_millis(500);

static HISTOGRAMS: Mutex<LoadHistograms> = Mutex::new(LoadHistograms::new());

/// The histograms `model_load_time_seconds` and `model_load_phase_time_seconds` of the loads that
/// [`layer`] has seen, in Prometheus's text format. Append it to your own `/metrics`.
///
/// The text is empty under `warmline run`, whose own `/metrics` has these histograms.
pub fn metrics_text() -> String {
    lock(&HISTOGRAMS).text()
}

/// A `tracing` layer that tracks loads. It prints the waterfall of each that has ended, counts it
/// in [`metrics_text`], and calls `on_load` with it.
///
/// The layer exports nothing and opens no port. If the subscriber has a tracing-opentelemetry
/// layer, of any version, loads and phases leave through that with their names, outcomes and
/// evidence. With the `warmline` crate, use `Telemetry::layer` instead.
///
/// ```
/// use tracing_subscriber::prelude::*;
///
/// tracing_subscriber::registry()
///     .with(warmline_core::layer(|load| println!("{} took {:?}", load.model, load.duration)))
///     .init();
/// ```
///
/// `on_load` runs on the thread that ends the load, with no lock of ours held.
pub fn layer<S>(
    on_load: impl Fn(&FinishedLoad) + Send + Sync + 'static,
) -> Box<dyn Layer<S> + Send + Sync>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    LayerBuilder::new(on_load).build()
}

/// A [`layer`] with settings.
#[must_use = "nothing is tracked until `build` is called, and its layer is in a subscriber"]
pub struct LayerBuilder {
    on_load: OnLoad,
    boot: bool,
    log_events: bool,
    waterfall: Option<bool>,
}

impl LayerBuilder {
    /// Starts from what [`layer`] does.
    pub fn new(on_load: impl Fn(&FinishedLoad) + Send + Sync + 'static) -> Self {
        Self { on_load: Box::new(on_load), boot: true, log_events: false, waterfall: None }
    }

    /// Whether the first loads count from the start of the process, as they do by default. Without
    /// the `evidence` feature, that is taken to be when the layer was built.
    pub fn boot(self, on: bool) -> Self {
        Self { boot: on, ..self }
    }

    /// Whether each finished phase and load, and each warning, is a `tracing` event with the target
    /// `warmline`. By default warnings are text on standard error.
    pub fn log_events(self, on: bool) -> Self {
        Self { log_events: on, ..self }
    }

    /// Whether each load's waterfall is printed to standard error. By default it is, unless
    /// `WARMLINE_WATERFALL` is `off` or [`log_events`](Self::log_events) are on.
    pub fn waterfall(self, on: bool) -> Self {
        Self { waterfall: Some(on), ..self }
    }

    /// Makes the layer.
    pub fn build<S>(self) -> Box<dyn Layer<S> + Send + Sync>
    where
        S: Subscriber + for<'a> LookupSpan<'a>,
    {
        let drops = Arc::<Drops>::default();
        let socket = std::env::var(SOCKET_VARIABLE).ok().filter(|path| !path.is_empty());
        let uplink = socket.and_then(|path| uplink::connect(&path, drops.clone()));
        // `warmline run` counts the load, and knows when the process began.
        let is_supervised = uplink.is_some();
        let mut observers = Vec::from_iter(uplink);
        if self.log_events {
            console::warn_by_events(true);
            observers.push(Box::new(LogEvents));
        }
        let variable = std::env::var("WARMLINE_WATERFALL").ok();
        let waterfall = self.waterfall.or(variable.and_then(|text| parse_flag(text.trim())));
        if waterfall.unwrap_or(!self.log_events) && !is_supervised {
            observers.push(Box::new(PrintWaterfall));
        }
        let origin = (self.boot && !is_supervised).then(|| usage::origin(&Clock::System));
        let measure = Box::new(usage::of_process);
        let tracker = Tracker::new(Clock::System, origin, measure, observers, drops);
        let on_load = move |load: &FinishedLoad| {
            if !is_supervised {
                lock(&HISTOGRAMS).record(load);
            }
            (self.on_load)(load);
            if load.outcome != Outcome::Ok.as_str() {
                // A program often exits after a failed load, and has no `Telemetry` whose drop
                // would flush the waterfall.
                console::flush(FLUSH_TIMEOUT);
            }
        };
        LoadLayer::new(Tracking::standalone(tracker.into(), Box::new(on_load))).alone()
    }
}

impl fmt::Debug for LayerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LayerBuilder").finish_non_exhaustive()
    }
}
