//! What handles point at: each metric's series, found by label values and recorded with no lock.
//!
//! The program's set-up makes each [`Metric`] through a [`Registry`], and puts an [`Instrument`]
//! behind it.

mod binding;
mod distribution;
mod error;
mod exemplars;
mod feed;
mod labels;
mod metric;
mod order;
mod series;

use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;

use warmline_declarations::{Declaration, Kind, Shape};

pub use binding::{Binding, position};
pub use error::Error;
pub use exemplars::Exemplar;
pub use feed::Feed;
pub use metric::{DataPoint, Metric};
pub use series::{Amount, Series, Tap};

use crate::clock::Clock;
use crate::console::Throttle;
use crate::drops::{Drops, Reason};

/// The metrics that are declared.
pub trait Registry {
    /// Declares a metric. If one with its name, kind and dimensions exists, that one stands, unless
    /// code declared it in another unit.
    fn declare(&self, declaration: Declaration) -> Result<Arc<Metric>, Error>;

    /// The metric called `name`. If there is none and auto-detection is on, `detect` declares it.
    fn find(&self, name: &str, detect: &dyn Fn() -> Declaration) -> Result<Arc<Metric>, Error>;

    /// Binds a caller who must name every dimension, and no other. Any kind will do for `None`.
    fn bind_exactly(
        &self,
        metric: &Arc<Metric>,
        kind: Option<Kind>,
        dimensions: &[&str],
    ) -> Result<Binding, Error>;

    /// A number that rises when a metric is declared or a model unloaded, which is when a lookup
    /// can go stale.
    fn revision(&self) -> usize;

    fn drops(&self) -> &Arc<Drops>;
}

/// What exports one metric.
pub trait Instrument: Debug + Send + Sync {
    /// Makes what a new series needs. The overflow series has no `labels`.
    fn bind(&self, labels: Option<&[Arc<str>]>) -> Box<dyn Exported>;
}

/// The exporter's part of one series.
pub trait Exported: Debug + Send + Sync {
    /// Counts a histogram's value. The other kinds are kept here, and read when they are exported.
    fn record(&self, _value: f64) {}

    fn record_all(&self, values: &[f64]) {
        for &value in values {
            self.record(value);
        }
    }

    fn as_any(&self) -> &dyn Any;
}

/// Makes the tap of each new series that needs one.
pub trait TapFactory: Debug + Send + Sync {
    fn tap(&self, metric: &Descriptor, labels: &[Arc<str>]) -> Option<Box<dyn Tap>>;
}

/// A metric's declaration and settings, which all its series share.
#[derive(Debug)]
pub struct Descriptor {
    pub declaration: Declaration,
    pub shape: Shape,
    pub description: String,
    pub clock: Clock,
    pub nanos_per_unit: Option<f64>,
    pub keeps_exemplars: bool,
    pub tap_factory: Option<Arc<dyn TapFactory>>,
    pub drops: Arc<Drops>,
    pub throttle: Throttle,
}

impl Descriptor {
    /// Counts a value that was not recorded as given, and warns once a minute.
    pub fn report(&self, reason: Reason, problem: impl FnOnce() -> String) {
        if !self.shape.dropped {
            self.drops.count(reason, 1);
            self.throttle.warn(|| format!("metric `{}`: {}", self.declaration.name, problem()));
        }
    }
}
