//! A meter of the program's own provider, which gets every metric too.
//!
//! The SDK makes no instrument while it runs callbacks. A callback that declared a metric, as the
//! first use of a `Static` does, would wait for itself. So a thread of ours makes the instruments.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use opentelemetry::KeyValue;
use opentelemetry::metrics::{BoundHistogram, Histogram, Meter};
use warmline_core::drops::{Drops, Reason};

/// An instrument takes microseconds to make, unless callbacks are running.
const MADE_WITHIN: Duration = Duration::from_millis(250);
const MAX_WAITING_JOBS: usize = 32_768;

type Job = Box<dyn FnOnce(&Meter) + Send>;

#[derive(Clone, Debug)]
pub(super) struct Mirror {
    jobs: SyncSender<Job>,
    /// How many instruments are still to be made.
    unmade: Arc<AtomicUsize>,
    drops: Arc<Drops>,
}

impl Mirror {
    pub(super) fn start(meter: Meter, drops: Arc<Drops>) -> std::io::Result<Self> {
        let (jobs, waiting) = mpsc::sync_channel::<Job>(MAX_WAITING_JOBS);
        let thread = std::thread::Builder::new().name("warmline-meter".into());
        thread.spawn(move || waiting.into_iter().for_each(|job| job(&meter)))?;
        Ok(Self { jobs, unmade: Arc::default(), drops })
    }

    /// Waits briefly, so that the provider's next collection has the instrument.
    pub(super) fn make(&self, instrument: impl FnOnce(&Meter) + Send + 'static) {
        let is_held_up = self.unmade.fetch_add(1, Ordering::AcqRel) > 0;
        let (unmade, (tell_made, made)) = (self.unmade.clone(), mpsc::sync_channel(1));
        self.queue(move |meter| {
            instrument(meter);
            unmade.fetch_sub(1, Ordering::AcqRel);
            let _ = tell_made.send(());
        });
        if !is_held_up {
            let _ = made.recv_timeout(MADE_WITHIN);
        }
    }

    fn queue(&self, job: impl FnOnce(&Meter) + Send + 'static) {
        if self.jobs.try_send(Box::new(job)).is_err() {
            let why =
                "a callback of the program's meter provider is stuck; dropping new metrics' values";
            self.drops.report(Reason::MetricQueueFull, 1, || why);
        }
    }
}

/// One of our histograms in the program's provider.
#[derive(Debug)]
pub(super) struct MirroredHistogram {
    pub(super) mirror: Mirror,
    pub(super) instrument: OnceLock<Histogram<f64>>,
}

/// One series of a [`MirroredHistogram`], which may be recorded to before the instrument exists.
#[derive(Debug)]
pub(super) struct MirroredSeries {
    histogram: Arc<MirroredHistogram>,
    attributes: Arc<[KeyValue]>,
    bound: OnceLock<BoundHistogram<f64>>,
}

impl MirroredSeries {
    pub(super) fn new(histogram: Arc<MirroredHistogram>, attributes: Arc<[KeyValue]>) -> Self {
        Self { histogram, attributes, bound: OnceLock::new() }
    }

    pub(super) fn record(&self, value: f64) {
        if let Some(instrument) = self.histogram.instrument.get() {
            return self.bound.get_or_init(|| instrument.bind(&self.attributes)).record(value);
        }
        let (histogram, attributes) = (self.histogram.clone(), self.attributes.clone());
        // Jobs run in order, so the instrument has been made by then.
        self.histogram.mirror.queue(move |_| {
            if let Some(instrument) = histogram.instrument.get() {
                instrument.record(value, &attributes);
            }
        });
    }
}
