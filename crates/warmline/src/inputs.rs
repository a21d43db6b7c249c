//! What a source is given: somewhere to send its events and its values, and no sink.
#![allow(missing_docs, reason = "public only for the `warmline` command")]

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use opentelemetry::propagation::TextMapCompositePropagator;
use opentelemetry::trace::Status;
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;
use warmline_core::backend::{self, Backend};
use warmline_core::clock::Clock;
use warmline_core::ids::Ids;
use warmline_core::spans::FOREIGN_TRACE;
use warmline_core::store::Registry;
use warmline_core::timeline::{Attribute, Attributes, Ending, Outcome};
use warmline_core::tracker::Tracker;

use crate::cache::Cache;
use crate::span_ids::sampled_ids;
use crate::wire::PhaseLine;
use crate::wire::outputs::Outputs;

pub struct Inputs {
    pub clock: Clock,
    /// Takes metric values.
    pub cache: Arc<Cache>,
    /// Takes start-up events.
    pub tracker: Arc<Tracker>,
    pub propagator: TextMapCompositePropagator,
    /// Whether an ordinary span has anywhere to go.
    pub exports_spans: bool,
    /// What a child takes over with a load. `None` under `warmline run`, which owns the loads.
    pub(crate) outputs: Option<Arc<Outputs>>,
}

impl Inputs {
    /// The inputs of the test recorder that is in scope, or else of the program.
    pub fn current() -> Option<Arc<Self>> {
        backend::current()?.into_any().downcast().ok()
    }

    /// The load's attributes from a child's last `[PHASE]` line. If the only exported trace is the
    /// child's own, our trace id must not be printed.
    pub fn facts_of_load(&self, line: &PhaseLine) -> Attributes {
        let mut facts = line.facts();
        if line.foreign_trace && !self.exports_spans {
            facts.set(FOREIGN_TRACE, Attribute::Flag(true));
        }
        facts
    }

    pub fn unload(&self, model: &str) {
        self.tracker.unload(model);
        self.cache.unload(model);
    }
}

impl Backend for Inputs {
    fn metrics(&self) -> &dyn Registry {
        &*self.cache
    }

    fn tracker(&self) -> &Arc<Tracker> {
        &self.tracker
    }

    fn mark_span(&self, span: &Span, Ending { outcome, reason }: Ending) {
        span.set_attribute("outcome", outcome.as_str());
        if outcome != Outcome::Cancelled {
            span.set_attribute("error.type", outcome.as_str());
            span.set_status(Status::error(reason.unwrap_or_default()));
        }
    }

    fn sampled_ids(&self, span: &Span) -> Option<Ids> {
        if span.is_disabled() { None } else { sampled_ids(&span.context()) }
    }

    fn into_any(self: Arc<Self>) -> Arc<dyn Any + Send + Sync> {
        self
    }
}

impl fmt::Debug for Inputs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inputs").finish_non_exhaustive()
    }
}
