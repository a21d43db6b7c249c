//! Start-up spans in a program's own trace pipeline.
//!
//! Spans that the program's tracing-opentelemetry layer has seen leave through that layer. The
//! others, such as `boot`, are made here with the program's tracer.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use opentelemetry::Context;
use opentelemetry::trace::{TraceContextExt, Tracer};
use opentelemetry_sdk::trace::SdkTracer;
use tracing::{Dispatch, Id};
use warmline_core::ids::{Ids, SpanId};
use warmline_core::spans::SpanExport;
use warmline_core::sync::lock;
use warmline_core::timeline::{ROOT, SpanIndex, Timeline};
use warmline_core::tracker::Observer;

use super::span_data::span_data;
use crate::span_ids::ids_of;
use crate::traces::context_of;

#[derive(Clone)]
pub(crate) struct ProgramsSpans {
    /// `None` if the program has not handed us its provider.
    tracer: Option<SdkTracer>,
    /// The spans of open loads, by their ids in the timeline.
    started: Arc<Mutex<HashMap<SpanId, StartedSpan>>>,
}

#[derive(Clone)]
struct StartedSpan {
    context: Context,
    is_ours_to_end: bool,
}

impl ProgramsSpans {
    pub(crate) fn new(tracer: Option<SdkTracer>) -> Self {
        Self { tracer, started: Arc::default() }
    }

    fn start(&self, name: &str, at: SystemTime, parent: &Context) -> Option<StartedSpan> {
        let tracer = self.tracer.as_ref()?;
        let span = tracer.span_builder(name.to_owned()).with_start_time(at);
        let context = parent.with_span(span.start_with_context(tracer, parent));
        Some(StartedSpan { context, is_ours_to_end: true })
    }

    fn keep(&self, span: StartedSpan) -> Option<Ids> {
        let ids = ids_of(&span.context)?;
        lock(&self.started).insert(ids.span, span);
        Some(ids)
    }

    /// Starts the span, and those around it, unless that has been done.
    fn started(&self, load: &Timeline, index: SpanIndex) -> Option<StartedSpan> {
        let span = &load.spans()[index];
        if let Some(started) = lock(&self.started).get(&span.id) {
            return Some(started.clone());
        }
        let parent = match span.parent {
            Some(parent) => self.started(load, parent)?.context,
            None => Context::new(),
        };
        let started = self.start(&span.name, load.started_at + span.start, &parent)?;
        lock(&self.started).insert(span.id, started.clone());
        Some(started)
    }

    fn forget(&self, load: &Timeline) {
        for span in load.spans() {
            self.release(Ids { trace: load.trace_id, span: span.id });
        }
    }
}

impl SpanExport for ProgramsSpans {
    fn hold(&self, span: &Id, dispatch: &Dispatch) -> Option<Ids> {
        self.keep(StartedSpan { context: context_of(span, dispatch)?, is_ours_to_end: false })
    }

    fn release(&self, ids: Ids) {
        let span = lock(&self.started).remove(&ids.span);
        // Outside the lock: dropping a span's last context ends it.
        drop(span);
    }

    fn start_trace(&self, name: &str, at: SystemTime) -> Option<Ids> {
        self.keep(self.start(name, at, &Context::new())?)
    }

    fn uses_programs_layer(&self) -> bool {
        true
    }
}

impl Observer for ProgramsSpans {
    fn span_ended(&self, load: &Timeline, index: SpanIndex) {
        if let Some(StartedSpan { context, is_ours_to_end: true }) = self.started(load, index) {
            let (span, data) = (context.span(), span_data(load, index));
            span.set_attributes(data.attributes);
            span.set_status(data.status);
            span.end_with_timestamp(data.end_time);
        }
        if index == ROOT {
            self.forget(load);
        }
    }

    fn handed_off(&self, load: &Timeline) {
        self.forget(load);
    }
}
