//! Takes a model's series out of every export, and frees their room.

use std::sync::Weak;
use std::sync::atomic::Ordering;

use warmline_core::clock::Clock;
use warmline_core::store::Series;
use warmline_core::sync::lock;
use warmline_core::timeline::kept_name;

use super::{Cache, Counted, LastValue, Observed, totals};

/// The dimensions that name a model.
const MODEL_DIMENSIONS: [&str; 4] = ["model", "ModelName", "model_name", "gen_ai.request.model"];

/// A lookup table of series, which must not keep an unloaded model's alive.
pub(crate) trait HoldsSeries: Send + Sync {
    fn clear(&self);
}

impl Cache {
    #[allow(dead_code, reason = "only with a `metrics` feature")]
    pub(crate) fn add_holder(&self, holder: Weak<dyn HoldsSeries>) {
        lock(&self.holders).push(holder);
    }

    /// Ends every series of `model`.
    pub fn unload(&self, model: &str) {
        self.revision.fetch_add(1, Ordering::Release);
        lock(&self.holders).iter().filter_map(Weak::upgrade).for_each(|holder| holder.clear());
        // A load's metrics have the name without its secrets.
        let names = [model, &kept_name(model)];
        let mut is_added_up = false;
        for metric in self.metrics() {
            let ending = metric.series_with(&MODEL_DIMENSIONS, &names);
            if ending.is_empty() {
                continue;
            }
            // Deltas that are left in the SDK would count towards the model's next load.
            if metric.is_histogram() && !is_added_up {
                self.histograms.add_up(|| self.metrics());
                is_added_up = true;
            }
            ending.into_iter().for_each(|series| self.end(&series));
            metric.sweep();
        }
    }

    fn end(&self, series: &Series) {
        let is_exported = !series.is_ended() && !series.profile.shape.dropped;
        series.end();
        let counted = match (series.counted(), Observed::of(series)) {
            (Some(total), Some(Observed { attributes, since })) => {
                Some(Counted::Sum { attributes: attributes.clone(), since: *since, total })
            }
            _ => totals::reset(series).map(Counted::Histogram),
        };
        if let (Some(counted), true) = (counted, is_exported) {
            let (profile, ended_at) = (series.profile.clone(), Clock::System.wall());
            self.keep_last_value(LastValue { profile, ended_at, counted });
        }
    }
}
