//! Our span processor.
//!
//! Start-up spans leave with the timeline's times: tracing-opentelemetry would end a span at its last
//! exit, and only once every task had let go of it.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use opentelemetry::Context;
use opentelemetry::trace::{SpanId, TraceContextExt};
use opentelemetry_sdk::error::{OTelSdkError, OTelSdkResult};
use opentelemetry_sdk::trace::{Span, SpanData, SpanProcessor};
use warmline_core::clock::Clock;
use warmline_core::drops::{Drops, Reason};
use warmline_core::sync::lock;
use warmline_core::timeline::{ROOT, SpanIndex, Timeline};
use warmline_core::tracker::Observer;

use super::lanes::{Lane, Lanes, LossReasons};
use super::span_data::{redact, span_data};
use crate::settings::otel::Batching;
use crate::traces::HoldSpans;

const LOSSES: LossReasons = LossReasons {
    items: "spans",
    queue_full: Reason::SpanQueueFull,
    export_failed: Reason::SpanExportFailed,
    rejected: Reason::SpanRejected,
};
/// The same limit as the SDK's batch processor has.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub(crate) struct SpanQueue(Arc<SpanQueueInner>);

#[derive(Debug)]
struct SpanQueueInner {
    lanes: Arc<Lanes<SpanData>>,
    held: Mutex<HashMap<SpanId, HeldSpan>>,
    /// Whether `held` has anything, so that ordinary spans skip its lock while no load is under
    /// way.
    holds_any: AtomicBool,
    /// Whether start-up spans leave through an OpenTelemetry layer of the program's.
    has_stepped_aside: AtomicBool,
    /// The program's own processors, which get each span as we export it.
    further: Vec<Box<dyn SpanProcessor>>,
    clock: Clock,
}

/// The SDK's own version of a start-up span, which has its events and links.
#[derive(Debug, Default)]
struct HeldSpan {
    running: Option<Context>,
    ended: Option<SpanData>,
}

impl SpanQueue {
    pub(crate) fn new(
        batching: Batching,
        further: Vec<Box<dyn SpanProcessor>>,
        clock: Clock,
        drops: Arc<Drops>,
    ) -> Self {
        Self(Arc::new(SpanQueueInner {
            lanes: Lanes::new(batching, LOSSES, drops),
            held: Mutex::default(),
            holds_any: AtomicBool::new(false),
            has_stepped_aside: AtomicBool::new(false),
            further,
            clock,
        }))
    }

    pub(crate) fn lanes(&self) -> &Arc<Lanes<SpanData>> {
        &self.0.lanes
    }

    pub(crate) fn further_processors(&self) -> &[Box<dyn SpanProcessor>] {
        &self.0.further
    }

    fn export(&self, lane: Lane, span: SpanData) {
        for processor in &self.0.further {
            processor.on_end(span.clone());
        }
        self.0.lanes.push(lane, span);
    }

    fn take_held(&self, id: SpanId) -> Option<SpanData> {
        let running = lock(&self.0.held).get_mut(&id)?.running.take();
        if let Some(context) = running {
            context.span().end();
        }
        self.remove_held(id)?.ended
    }

    fn remove_held(&self, id: SpanId) -> Option<HeldSpan> {
        let mut all = lock(&self.0.held);
        let removed = all.remove(&id);
        self.0.holds_any.store(!all.is_empty(), Relaxed);
        removed
    }
}

impl HoldSpans for SpanQueue {
    fn hold(&self, context: Context) {
        let id = context.span().span_context().span_id();
        let held = HeldSpan { running: Some(context), ended: None };
        let mut all = lock(&self.0.held);
        all.insert(id, held);
        self.0.holds_any.store(true, Relaxed);
    }

    fn release(&self, id: SpanId) {
        // Outside the lock: dropping a span's last context ends it.
        drop(self.remove_held(id));
    }

    fn step_aside(&self) {
        self.0.has_stepped_aside.store(true, Relaxed);
    }

    fn has_stepped_aside(&self) -> bool {
        self.0.has_stepped_aside.load(Relaxed)
    }
}

impl Observer for SpanQueue {
    fn handed_off(&self, load: &Timeline) {
        self.take_held(load.root().id.into());
    }

    fn span_ended(&self, load: &Timeline, index: SpanIndex) {
        let held = self.take_held(load.spans()[index].id.into());
        if self.has_stepped_aside() {
            return;
        }
        let mut span = span_data(load, index);
        if let Some(held) = held {
            span.links.links.extend(held.links);
            span.events = held.events;
            span.events.events.iter_mut().for_each(redact);
            if index == ROOT && !span.parent_span_is_remote {
                span.parent_span_id = held.parent_span_id;
                span.parent_span_is_remote = held.parent_span_is_remote;
            }
        }
        self.export(Lane::StartUp, span);
    }
}

/// Under a supervisor, which exports the start-up spans, the SDK's own are thrown away.
pub(crate) struct DiscardHeld(pub(crate) SpanQueue);

impl Observer for DiscardHeld {
    fn span_ended(&self, load: &Timeline, index: SpanIndex) {
        self.0.take_held(load.spans()[index].id.into());
    }

    fn handed_off(&self, load: &Timeline) {
        self.span_ended(load, ROOT);
    }
}

impl SpanProcessor for SpanQueue {
    fn on_start(&self, span: &mut Span, parent: &Context) {
        for processor in &self.0.further {
            processor.on_start(span, parent);
        }
    }

    fn on_end(&self, mut span: SpanData) {
        if self.0.clock.is_manual() {
            span.end_time = self.0.clock.wall();
        }
        if self.0.holds_any.load(Relaxed) {
            if let Some(held) = lock(&self.0.held).get_mut(&span.span_context.span_id()) {
                held.ended = Some(span);
                return;
            }
        }
        self.export(Lane::Ordinary, span);
    }

    fn force_flush(&self) -> OTelSdkResult {
        let lanes = &self.0.lanes;
        let wake_sender = || lanes.worth_sending.notify_one();
        let mut result = Ok(());
        if lanes.is_open() && !lanes.flushes.wait(wake_sender, FLUSH_TIMEOUT) {
            result = Err(OTelSdkError::Timeout(FLUSH_TIMEOUT));
        }
        for processor in &self.0.further {
            result = result.and(processor.force_flush());
        }
        result
    }

    /// Only wakes the sender: `Telemetry` shuts exporting down, within its own deadline.
    fn shutdown_with_timeout(&self, _: Duration) -> OTelSdkResult {
        self.0.lanes.worth_sending.notify_one();
        Ok(())
    }
}
