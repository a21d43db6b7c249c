//! Handles on single series. Each is one pointer, and cheap to clone.

use std::sync::Arc;
use std::time::{Duration, Instant};

use warmline_declarations::Kind;

use super::Value;
use crate::clock::Clock;
use crate::store::{Amount, Series};

/// One series of a counter, from [`Family::with`](super::Family).
#[derive(Clone, Debug)]
pub struct Counter(pub(super) Arc<Series>);

impl Counter {
    /// Adds `step`, which must not be negative.
    #[inline]
    pub fn add(&self, step: impl Value) {
        self.0.record_as(Kind::Counter, step.into_amount());
    }

    /// Adds one.
    #[inline]
    pub fn inc(&self) {
        self.add(1);
    }
}

/// One series of an up-down counter, from [`Family::with`](super::Family).
#[derive(Clone, Debug)]
pub struct UpDownCounter(pub(super) Arc<Series>);

impl UpDownCounter {
    /// Adds `step`, which may be negative.
    #[inline]
    pub fn add(&self, step: impl Value) {
        self.0.record_as(Kind::UpDownCounter, step.into_amount());
    }
}

/// One series of a gauge, from [`Family::with`](super::Family). It is exported once it is set.
#[derive(Clone, Debug)]
pub struct Gauge(pub(super) Arc<Series>);

impl Gauge {
    /// Replaces the value.
    #[inline]
    pub fn set(&self, value: impl Value) {
        self.0.record_as(Kind::Gauge, value.into_amount());
    }

    /// Starts a timer that sets this gauge.
    pub fn start_timer(&self) -> Timer {
        Timer::start(Some(self.0.clone()))
    }
}

/// One series of a histogram, from [`Family::with`](super::Family).
#[derive(Clone, Debug)]
pub struct Histogram(pub(super) Arc<Series>);

impl Histogram {
    /// Records one value.
    #[inline]
    pub fn record(&self, value: impl Value) {
        self.0.record_as(Kind::Histogram, value.into_amount());
    }

    /// Starts a timer that records into this histogram.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use warmline::metrics::{self, Declaration};
    /// # let recorder = warmline::testing::Recorder::new();
    /// # let decode = || recorder.advance(Duration::from_millis(25));
    /// metrics::declare(Declaration::histogram("decode.time", "ms").buckets([10.0, 100.0]))?;
    /// let decode_time = metrics::histogram("decode.time", [])?.with([]);
    /// {
    ///     let _timer = decode_time.start_timer();
    ///     decode();
    /// }
    /// # assert_eq!(recorder.histogram("decode.time", &[]).unwrap().sum, 25.0);
    /// # Ok::<(), metrics::Error>(())
    /// ```
    pub fn start_timer(&self) -> Timer {
        Timer::start(Some(self.0.clone()))
    }
}

/// Records the time since its start, in the metric's unit, when it is dropped.
#[derive(Debug)]
#[must_use = "the time is recorded when the timer is dropped, so bind it to a name"]
pub struct Timer {
    series: Option<Arc<Series>>,
    start: Instant,
}

impl Timer {
    /// A timer with no `series` measures, and records nothing.
    pub(super) fn start(series: Option<Arc<Series>>) -> Self {
        Self { start: clock_of(&series).now(), series }
    }

    /// Records now, and returns the time.
    pub fn stop(mut self) -> Duration {
        self.record()
    }

    /// Ends the timer, and records nothing.
    pub fn discard(mut self) {
        self.series = None;
    }

    fn record(&mut self) -> Duration {
        let time = clock_of(&self.series).since(self.start);
        if let Some(series) = self.series.take() {
            series.record(Amount::Time(time));
        }
        time
    }
}

fn clock_of(series: &Option<Arc<Series>>) -> &Clock {
    series.as_ref().map_or(&Clock::System, |series| &series.profile.clock)
}

impl Drop for Timer {
    fn drop(&mut self) {
        if self.series.is_some() {
            self.record();
        }
    }
}
