//! Metrics leave at an interval, and at once when a load ends. The next push makes up for a lost
//! one, with totals and with deltas.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use warmline_core::console;
use warmline_core::drops::Reason;

use super::Retries;
use crate::cache::Cache;
use crate::export::background::{Stop, off_thread};
use crate::export::collected::Collected;
use crate::export::otlp::{Cause, SendError, Sender};
use crate::export::pipeline::MetricView;

/// The least time between pushes for ended loads. Each push has every series, so a burst of loads
/// must not make one for each.
const REST_AFTER_A_LOAD: Duration = Duration::from_secs(5);

pub(crate) struct MetricPusher {
    pub(in crate::export) metrics: Arc<MetricView>,
    pub(in crate::export) load_ended: Arc<Notify>,
    pub(in crate::export) sender: Sender<Collected>,
    pub(in crate::export) interval: Duration,
    pub(in crate::export) sends_deltas: bool,
}

impl MetricPusher {
    pub(in crate::export) async fn run(mut self, stop: Stop) {
        let all = async {
            self.push_periodically(&stop).await;
            let mut retries = stop.last_retries();
            while retries.wait_after(self.push().await).await {}
        };
        if stop.until_time_is_up(all).await.is_none() {
            self.metrics.drops().count(Reason::MetricExportFailed, 1);
            console::warn(format!("exiting with metrics that {:?} never took", self.sender.to));
        }
    }

    /// Pushes at the interval, and after a load ends, until shutdown.
    async fn push_periodically(&mut self, stop: &Stop) {
        let mut retries = Retries::for_as_long_as(Cause::is_transient);
        let (mut rest, mut pause) = (Duration::ZERO, None);
        loop {
            let load_ended = async {
                sleep(rest).await;
                self.load_ended.notified().await;
            };
            tokio::select! {
                biased;
                () = stop.asked() => return,
                () = sleep(pause.unwrap_or_default()), if pause.is_some() => {}
                waited = timeout(self.interval, load_ended), if pause.is_none() => {
                    rest = if waited.is_ok() { REST_AFTER_A_LOAD } else { Duration::ZERO };
                }
            }
            // A push of deltas is never abandoned: if it did arrive, the last push would count them
            // again.
            let may_give_up = !self.sends_deltas;
            pause = tokio::select! {
                biased;
                () = stop.asked(), if may_give_up => return,
                result = self.push() => retries.pause_after(result),
            };
        }
    }

    async fn push(&mut self) -> Result<(), Cause> {
        let view = self.metrics.clone();
        // The last values are taken first, so that they are older than any series that has begun
        // again.
        let mut unsent = Unsent { metrics: Collected::default(), cache: view.cache.clone() };
        unsent.metrics.last_values = view.cache.take_last_values();
        let current = off_thread(move || view.collect()).await.unwrap_or_default();
        let last_values = std::mem::take(&mut unsent.metrics.last_values);
        unsent.metrics = Collected { last_values, ..current };
        if unsent.metrics.is_empty() {
            return Ok(());
        }
        let drops = self.metrics.drops();
        let result = match self.sender.send(&unsent.metrics).await {
            Ok(got) => {
                got.report(drops, Reason::MetricRejected, &self.sender.to, "data points");
                Ok(())
            }
            Err(SendError { cause, why }) => {
                let message = || format!("cannot send metrics to {why}");
                drops.report(Reason::MetricExportFailed, 1, message);
                Err(cause)
            }
        };
        if matches!(result, Ok(()) | Err(Cause::Permanent)) {
            unsent.metrics.last_values.clear();
        }
        result
    }
}

/// Gives the last values of ended series back to the cache, if their push fails or is given up.
struct Unsent {
    metrics: Collected,
    cache: Arc<Cache>,
}

impl Drop for Unsent {
    fn drop(&mut self) {
        self.metrics.last_values.drain(..).for_each(|value| self.cache.keep_last_value(value));
    }
}
