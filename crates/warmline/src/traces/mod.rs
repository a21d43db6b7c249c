//! Between `tracing`'s spans and OpenTelemetry's: a start-up span has the same ids in both.

mod ids;
mod level;
mod neighbours;
mod tracer;

use std::sync::Arc;

pub(crate) use ids::ChosenIds;
pub(crate) use level::{FromInfo, ask_for_info};
use opentelemetry::Context;
use opentelemetry::trace::SpanId;
use opentelemetry_sdk::trace::SdkTracer;
pub(crate) use tracer::{StartupSampler, is_our_thread, suppress_spans_on_this_thread};
use tracing::{Dispatch, Id, Subscriber};
pub(crate) use tracing_opentelemetry::get_otel_context as context_of;
use tracing_subscriber::Layer;
use tracing_subscriber::filter::FilterExt;
use tracing_subscriber::layer::Filter;
use tracing_subscriber::registry::LookupSpan;
use warmline_core::ids::Ids;
use warmline_core::spans::{LoadLayer, SpanExport, StartUpFilter, Tracking, takes_filters};
use warmline_core::tracker::Tracker;

use self::neighbours::{SoleOtelLayer, names_an_otel_layer, step_aside};
use self::tracer::StartupTracer;
use crate::span_ids::ids_of;

/// Keeps the SDK's version of a start-up span back, until its timeline ends it.
pub(crate) trait HoldSpans: Send + Sync {
    fn hold(&self, context: Context);

    /// Makes a held span an ordinary one again.
    fn release(&self, id: SpanId);

    /// Stops exporting start-up spans, and leaves them to an OpenTelemetry layer of the program's.
    fn step_aside(&self);

    fn has_stepped_aside(&self) -> bool;
}

/// Our whole layer. `filter` chooses among ordinary spans and events; start-up spans always pass.
pub(crate) fn layer<S>(
    tracer: SdkTracer,
    tracker: Arc<Tracker>,
    held: Arc<dyn HoldSpans>,
    filter: impl Filter<S> + Send + Sync + 'static,
) -> Box<dyn Layer<S> + Send + Sync>
where
    S: Subscriber + for<'a> LookupSpan<'a> + Send + Sync,
{
    let loads = LoadLayer::new(Tracking::new(tracker.clone(), Box::new(OtelSpans(held.clone()))));
    if names_an_otel_layer::<S>() {
        step_aside(&*held);
        return loads.alone();
    }
    // The four attributes that are turned off here would be two fifths of a span's cost.
    let otel = tracing_opentelemetry::layer()
        .with_tracer(StartupTracer::new(tracer, tracker))
        .with_location(false)
        .with_threads(false)
        .with_target(false)
        .with_tracked_inactivity(false);
    let both = SoleOtelLayer::new(otel, held).and_then(loads);
    if takes_filters::<S>() {
        both.with_filter(StartUpFilter.or(filter)).boxed()
    } else {
        both.boxed()
    }
}

struct OtelSpans(Arc<dyn HoldSpans>);

impl SpanExport for OtelSpans {
    fn hold(&self, span: &Id, dispatch: &Dispatch) -> Option<Ids> {
        ask_for_info();
        let context = context_of(span, dispatch)?;
        let ids = ids_of(&context)?;
        if !self.0.has_stepped_aside() {
            self.0.hold(context);
        }
        Some(ids)
    }

    fn release(&self, ids: Ids) {
        self.0.release(ids.span.into());
    }

    fn uses_programs_layer(&self) -> bool {
        self.0.has_stepped_aside()
    }
}
