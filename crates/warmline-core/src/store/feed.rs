//! The way in for warmline's own sources.

use std::sync::Arc;
use std::time::Duration;

use super::{Amount, Binding, Series};
use crate::ids::Ids;

/// The metric that one of our own measurements goes to. A feed whose metric is not declared records
/// nothing.
#[derive(Clone, Debug, Default)]
pub struct Feed(pub Option<Binding>);

impl Feed {
    #[inline]
    pub fn number(&self, labels: &[&str], value: f64) {
        if let Some(binding) = &self.0 {
            binding.record(labels, Amount::Number(value));
        }
    }

    #[inline]
    pub fn time(&self, labels: &[&str], time: Duration) {
        if let Some(binding) = &self.0 {
            binding.record(labels, Amount::Time(time));
        }
    }

    /// As [`time`](Self::time), and the value may become an exemplar of the span that `ids` gives.
    #[inline]
    pub fn traced_time(&self, labels: &[&str], time: Duration, ids: impl FnOnce() -> Option<Ids>) {
        if let Some(binding) = &self.0 {
            binding.with_series(labels, |series| series.record_traced(time, ids));
        }
    }

    pub fn series(&self, labels: &[&str]) -> Option<Arc<Series>> {
        self.0.as_ref().map(|binding| binding.series(labels))
    }

    pub fn unit(&self) -> Option<&str> {
        self.0.as_ref().map(|binding| &*binding.metric.profile.declaration.unit)
    }

    /// Records a value, and returns its series so that it can be ended.
    pub fn hold(&self, labels: &[&str], amount: Amount) -> Option<Arc<Series>> {
        self.series(labels).inspect(|series| series.record(amount))
    }

    /// Exports an ended sum again, if a handle has kept it.
    pub fn resume(&self, labels: &[&str]) {
        if let Some(series) = self.0.as_ref().and_then(|binding| binding.existing(labels)) {
            series.resume();
        }
    }

    pub fn remove(&self, labels: &[&str]) {
        if let Some(binding) = &self.0 {
            binding.remove(labels);
        }
    }

    /// Frees the series that were ended.
    pub fn sweep(&self) {
        if let Some(binding) = &self.0 {
            binding.metric.sweep();
        }
    }
}
