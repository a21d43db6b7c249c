//! Trace and span ids: random, unless another process has chosen them.

use std::cell::Cell;

use opentelemetry::trace::{SpanId, TraceId};
use opentelemetry_sdk::trace::{IdGenerator, RandomIdGenerator};
use warmline_core::ids::Ids;

thread_local! {
    static CHOSEN: Cell<Option<Ids>> = const { Cell::new(None) };
}

/// An id generator that can be given a span's ids, as the SDK has no other way to take them.
#[derive(Debug)]
pub(crate) struct ChosenIds;

impl ChosenIds {
    /// Gives `ids` to the root span that `start` makes.
    pub(super) fn give<R>(ids: Ids, start: impl FnOnce() -> R) -> R {
        CHOSEN.set(Some(ids));
        let span = start();
        CHOSEN.set(None);
        span
    }
}

impl IdGenerator for ChosenIds {
    fn new_trace_id(&self) -> TraceId {
        CHOSEN
            .get()
            .map_or_else(|| RandomIdGenerator::default().new_trace_id(), |ids| ids.trace.into())
    }

    fn new_span_id(&self) -> SpanId {
        CHOSEN
            .get()
            .map_or_else(|| RandomIdGenerator::default().new_span_id(), |ids| ids.span.into())
    }
}
