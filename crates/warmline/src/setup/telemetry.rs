//! Running telemetry, and its shutdown.

use std::fmt;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tracing::Subscriber;
use tracing_subscriber::Layer;
use tracing_subscriber::layer::Filter;
use tracing_subscriber::registry::LookupSpan;
use warmline_core::clock::Clock;
use warmline_core::console;
use warmline_core::timeline::{Ending, Outcome};

use super::wiring::Wiring;
use crate::Routes;
use crate::export::background::{Background, Started};
use crate::inputs::Inputs;
use crate::settings::Settings;
use crate::traces::FromInfo;

/// Running telemetry. Dropping it ends open loads and sends what is left, within one deadline.
///
/// `std::process::exit` runs no destructor, so drop this first.
#[must_use = "dropping this shuts telemetry down, so bind it to a name such as `_telemetry`"]
pub struct Telemetry {
    pub(crate) wiring: Wiring,
    background: Background,
    started: Started,
    is_stopping: AtomicBool,
    shutdown_timeout: Duration,
    #[cfg(all(feature = "host", target_os = "linux"))]
    _host: Option<crate::host::Sampling>,
}

impl Telemetry {
    pub(crate) fn new(
        wiring: Wiring,
        background: Background,
        started: Started,
        settings: &Settings,
    ) -> Self {
        Self {
            #[cfg(all(feature = "host", target_os = "linux"))]
            _host: settings
                .host_interval
                .map(|interval| crate::host::start(&wiring.inputs.cache, interval)),
            wiring,
            background,
            started,
            is_stopping: AtomicBool::new(false),
            shutdown_timeout: settings.shutdown_timeout,
        }
    }

    /// The layer for your own subscriber. It exports start-up spans at any level, and other spans
    /// from `INFO` up. On `tracing_subscriber::fmt()`'s subscriber, that one's filter decides instead.
    ///
    /// The `log` crate's level stays as it is. For that, the layer sees only the levels that your
    /// own layers enable until the first load or request.
    ///
    /// If the subscriber has an OpenTelemetry layer already, see
    /// [`tracer_provider`](crate::Builder::tracer_provider) and
    /// [`export_spans`](crate::Builder::export_spans).
    pub fn layer<S>(&self) -> Box<dyn Layer<S> + Send + Sync>
    where
        S: Subscriber + for<'a> LookupSpan<'a> + Send + Sync,
    {
        self.layer_with_filter(FromInfo)
    }

    /// As [`layer`](Self::layer), with your filter for the other spans. A filter put around the
    /// layer would remove start-up spans too.
    pub fn layer_with_filter<S>(
        &self,
        filter: impl Filter<S> + Send + Sync + 'static,
    ) -> Box<dyn Layer<S> + Send + Sync>
    where
        S: Subscriber + for<'a> LookupSpan<'a> + Send + Sync,
    {
        self.wiring.layer(filter)
    }

    /// Our routes, as a tower service for your own HTTP server.
    pub fn routes(&self) -> Routes {
        self.started.routes.clone()
    }

    /// The address that our listener got, if there is one.
    pub fn local_addr(&self) -> Option<SocketAddr> {
        self.started.address
    }
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        self.shutdown();
    }
}

impl Telemetry {
    /// Does what dropping does, from any thread: ends open loads as `cancelled`, and sends what is
    /// left. It is for a signal handler's thread, while the main one is stuck in a load.
    pub fn shutdown(&self) {
        if self.is_stopping.swap(true, Relaxed) {
            return;
        }
        let began = Clock::System.now();
        // The end of the deadline is reserved for printing what was lost.
        let for_messages = (self.shutdown_timeout / 10).min(Duration::from_millis(50));
        let left = |kept| self.shutdown_timeout.saturating_sub(Clock::System.since(began) + kept);

        // End the open loads first, so that the last exports have them.
        let ending = Ending::because(Outcome::Cancelled, "the program shut down");
        self.wiring.inputs.tracker.end_all(&ending);
        self.background.ask_to_stop();
        if let Some(log) = &self.wiring.log {
            self.wiring.exports.metrics.refresh();
            log.flush(left(for_messages));
        }
        for processor in self.wiring.exports.spans.further_processors() {
            if let Err(error) = processor.shutdown_with_timeout(left(for_messages)) {
                console::warn(format!("a span processor did not shut down: {error}"));
            }
        }
        if !self.background.wait(left(for_messages)) {
            console::warn(format!("gave up on the last exports after {:?}", self.shutdown_timeout));
        }
        console::flush(left(Duration::ZERO));
    }
}

impl fmt::Debug for Telemetry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Telemetry").field("local_addr", &self.local_addr()).finish_non_exhaustive()
    }
}

/// Says that `model` is gone, so that none of its gauges stays frozen.
///
/// Every series whose `model`, `ModelName`, `model_name` or `gen_ai.request.model` is `model` ends,
/// histograms too. The next OTLP push has their last counts. A series that a handle still holds
/// comes back if that handle records again.
pub fn unload(model: &str) {
    if let Some(inputs) = Inputs::current() {
        inputs.unload(model);
    }
}
