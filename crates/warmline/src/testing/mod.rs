//! Assert on your own spans and metrics, in tests that run in parallel.
//!
//! This module needs the `testing` feature, so add warmline with it under `[dev-dependencies]`.
//!
//! ```
//! use std::time::Duration;
//! use warmline::testing::Recorder;
//!
//! #[warmline::instrument]
//! fn tokenize(recorder: &Recorder) {
//!     recorder.advance(Duration::from_millis(30));
//! }
//!
//! let recorder = Recorder::new();
//! tokenize(&recorder);
//!
//! let calls = recorder.histogram("function.duration", &[("function", "tokenize")]).unwrap();
//! assert_eq!((calls.count, calls.sum), (1, 0.03));
//! assert_eq!(recorder.span_tree(), "tokenize\n");
//! ```

mod metrics;
mod spans;

use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};
use std::time::Duration;

pub use metrics::Distribution;
pub use spans::FinishedSpan;
use tracing::Dispatch;
use tracing::dispatcher::DefaultGuard;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::layer::SubscriberExt;
use warmline_core::backend::Scoped;
use warmline_core::clock::{Clock, ManualClock};
use warmline_core::sync::lock;

use crate::InitError;
use crate::env::Env;
use crate::export::exposition::Format;
use crate::export::lanes::Lane;
use crate::report::Report;
use crate::settings::{Choices, Settings};
use crate::setup::wiring::{ProcessContext, Wiring};

/// Private telemetry for one test, with a clock that stands still until you advance it.
///
/// A recorder takes what the thread that made it records, until it is dropped. That covers a
/// default `#[tokio::test]`. Handles keep their recorder on any thread; for spans and instrumented
/// functions there, use [`enter`](Self::enter) or [`dispatch`](Self::dispatch).
///
/// A recorder reads no variable, opens no port, measures nothing of the host, and gives loads no
/// `boot`.
pub struct Recorder {
    wiring: Wiring,
    clock: Arc<ManualClock>,
    dispatch: Dispatch,
    finished: Mutex<Vec<FinishedSpan>>,
    _on_this_thread: DefaultGuard,
    /// A recorder can be shared, but must be dropped on its own thread.
    _not_send: PhantomData<MutexGuard<'static, ()>>,
}

impl Recorder {
    /// A recorder with the built-in metrics.
    #[must_use]
    #[expect(clippy::expect_used, reason = "a test can't go on without it")]
    pub fn new() -> Self {
        Self::with_declarations("").expect("the built-in declarations are valid")
    }

    /// A recorder with the content of a metrics file as well.
    pub fn with_declarations(yaml: &str) -> Result<Self, InitError> {
        Self::with(Choices { default_declarations: Some(yaml.into()), ..Choices::default() })
    }

    #[doc(hidden)]
    pub fn auto_detecting() -> Result<Self, InitError> {
        Self::with(Choices { auto_detect: Some(true), ..Choices::default() })
    }

    fn with(choices: Choices) -> Result<Self, InitError> {
        // With one subscriber in the process, `tracing` lets a thread that has none decide that a
        // call site is off for everybody.
        static SECOND_SUBSCRIBER: LazyLock<Dispatch> =
            LazyLock::new(|| Dispatch::new(tracing::subscriber::NoSubscriber::new()));
        LazyLock::force(&SECOND_SUBSCRIBER);

        let mut settings =
            Settings::resolve(Choices { waterfall: Some(false), ..choices }, &Env::default())?;
        settings.otel.batching.max_queued = usize::MAX;
        let clock = Arc::new(ManualClock::default());
        let process = ProcessContext {
            clock: Clock::Manual(clock.clone()),
            origin: None,
            measure: Box::new(Default::default),
            resource: Vec::new(),
            exports_spans: true,
            uplink: None,
            drops: Arc::default(),
            pipeline: Default::default(),
        };
        let wiring = Wiring::new(&settings, process)?;
        wiring.exports.spans.lanes().set_open(true);
        let layers = tracing_subscriber::registry().with(wiring.layer(LevelFilter::TRACE));
        let dispatch = Dispatch::new(layers.with(Scoped::new(wiring.inputs.clone())));
        Ok(Self {
            _on_this_thread: tracing::dispatcher::set_default(&dispatch),
            _not_send: PhantomData,
            wiring,
            clock,
            dispatch,
            finished: Mutex::default(),
        })
    }

    /// Moves the clock that spans, loads, timers and requests read.
    pub fn advance(&self, by: Duration) {
        self.clock.advance(by);
    }

    /// Records what the calling thread does, until the guard is dropped.
    pub fn enter(&self) -> DefaultGuard {
        tracing::dispatcher::set_default(&self.dispatch)
    }

    /// For a task that moves between threads: pass this to `tracing`'s `with_subscriber`.
    pub fn dispatch(&self) -> Dispatch {
        self.dispatch.clone()
    }

    /// A counter's or gauge's value, summed over the series that have all of `labels`. It is `None`
    /// if there is no such series. Names are those of OTLP, such as `model.ready`.
    pub fn value(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        metrics::value(&self.wiring.exports.metrics.collect(), name, labels)
    }

    /// A histogram, summed over the series that have all of `labels`.
    pub fn histogram(&self, name: &str, labels: &[(&str, &str)]) -> Option<Distribution> {
        metrics::distribution(&self.wiring.exports.metrics.collect(), name, labels)
    }

    /// What `/metrics` would say.
    pub fn scrape(&self) -> String {
        self.wiring.exports.metrics.scrape(&Default::default(), Format::Text).text
    }

    /// What `/startup.json` would say.
    pub fn report(&self) -> serde_json::Value {
        serde_json::to_value(Report::of_snapshot(&self.wiring.exports.loads.snapshot()))
            .unwrap_or_default()
    }

    /// Whether `/ready` would answer 200.
    pub fn is_ready(&self) -> bool {
        self.wiring.exports.loads.is_ready()
    }

    /// The spans that have ended, in order of their start.
    pub fn spans(&self) -> Vec<FinishedSpan> {
        let queue = &self.wiring.exports.spans;
        let new = [Lane::StartUp, Lane::Ordinary]
            .into_iter()
            .flat_map(|lane| queue.lanes().take(lane, usize::MAX));
        let mut finished = lock(&self.finished);
        finished.extend(new.map(FinishedSpan::new));
        finished.sort_by_key(FinishedSpan::start);
        finished.clone()
    }

    /// The first span called `name` that has ended.
    pub fn span(&self, name: &str) -> Option<FinishedSpan> {
        self.spans().into_iter().find(|span| span.name() == name)
    }

    /// The names of the spans that have ended, one on a line and indented under their parents, with
    /// any outcome but `ok`. It has no ids or times, so it suits a snapshot.
    pub fn span_tree(&self) -> String {
        spans::tree(&self.spans())
    }
}

impl Default for Recorder {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Recorder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recorder").finish_non_exhaustive()
    }
}
