//! Turns our OpenTelemetry layer off in a subscriber where it can't work. Loads are still tracked.
//!
//! Two such layers panic if they are of one version, and else export each span twice.

use std::any::{TypeId, type_name};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tracing::dispatcher::with_default;
use tracing::span::{Attributes, Record};
use tracing::{Dispatch, Event, Id, Level, Metadata, Span, Subscriber};
use tracing_opentelemetry::{OpenTelemetrySpanExt, SetParentError};
use tracing_subscriber::layer::Context;
use tracing_subscriber::{Layer, Registry};
use warmline_core::spans::LoadLayer;
use warmline_core::{SCOPE, console};

use super::HoldSpans;

/// Finds a layer of any version among those that were added before ours, unless it is boxed. A
/// subscriber has no list of its layers, and another version's types can't be named. A layer in an
/// `Option` doesn't count, as it may be `None`.
pub(super) fn names_an_otel_layer<S>() -> bool {
    let mut is_optional = Vec::new();
    for part in type_name::<S>().replace("->", "").split_inclusive(['<', '>']) {
        if part.contains("OpenTelemetryLayer") && !is_optional.contains(&true) {
            return true;
        }
        if part.ends_with('<') {
            is_optional.push(part.ends_with("::Option<"));
        } else {
            is_optional.pop();
        }
    }
    false
}

/// Finds a layer of our version, wherever it is and whatever its filter.
fn has_an_otel_layer(dispatch: &Dispatch) -> bool {
    let Some(registry) = dispatch.downcast_ref::<Registry>() else { return false };
    let probe = with_default(dispatch, || span_that_no_layer_sees(registry));
    // Only this method tells a missing layer from one that hasn't seen the span.
    let answer = probe.set_parent(opentelemetry::Context::new());
    !matches!(answer, Err(SetParentError::LayerNotFound | SetParentError::SpanDisabled))
}

/// A span made in the registry alone, as a layer could log or export an ordinary one. It is never
/// closed, as the layers would see that.
fn span_that_no_layer_sees(registry: &Registry) -> Span {
    static PROBE: &Metadata<'static> =
        warmline_core::__startup_site!("probe", SCOPE, Level::TRACE, ["probe"]);
    let id = registry.new_span(&Attributes::new_root(PROBE, &PROBE.fields().value_set(&[])));
    registry.enter(&id);
    let span = Span::current();
    registry.exit(&id);
    span
}

pub(super) fn step_aside(held: &dyn HoldSpans) {
    held.step_aside();
    console::warn(
        "the subscriber has an OpenTelemetry layer already, so spans leave through that alone; \
         say so with `Builder::tracer_provider` or `Builder::export_spans(false)`",
    );
}

/// Our OpenTelemetry layer, unless the finished subscriber has another. A per-layer filter could
/// turn it off too, but would look each span up again at every call.
pub(super) struct SoleOtelLayer<L> {
    layer: L,
    held: Arc<dyn HoldSpans>,
    is_on: AtomicBool,
}

impl<L> SoleOtelLayer<L> {
    pub(super) fn new(layer: L, held: Arc<dyn HoldSpans>) -> Self {
        Self { layer, held, is_on: AtomicBool::new(true) }
    }

    fn if_on(&self, call: impl FnOnce(&L)) {
        if self.is_on.load(Relaxed) {
            call(&self.layer);
        }
    }
}

impl<S: Subscriber, L: Layer<S>> Layer<S> for SoleOtelLayer<L> {
    fn on_register_dispatch(&self, dispatch: &Dispatch) {
        // Turn our layer off first, or the search would find it.
        self.is_on.store(false, Relaxed);
        if has_an_otel_layer(dispatch) {
            step_aside(&*self.held);
        } else if dispatch.is::<LoadLayer>() {
            self.is_on.store(true, Relaxed);
        } else {
            console::warn(
                "inside `reload::Layer`, warmline's layer exports only loads and phases; \
                 reload its filter instead, with `Telemetry::layer_with_filter`",
            );
        }
    }

    fn on_new_span(&self, values: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        self.if_on(|layer| layer.on_new_span(values, id, context));
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, S>) {
        self.if_on(|layer| layer.on_record(id, values, context));
    }

    fn on_follows_from(&self, id: &Id, follows: &Id, context: Context<'_, S>) {
        self.if_on(|layer| layer.on_follows_from(id, follows, context));
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        self.if_on(|layer| layer.on_event(event, context));
    }

    fn on_enter(&self, id: &Id, context: Context<'_, S>) {
        self.if_on(|layer| layer.on_enter(id, context));
    }

    fn on_exit(&self, id: &Id, context: Context<'_, S>) {
        self.if_on(|layer| layer.on_exit(id, context));
    }

    fn on_close(&self, id: Id, context: Context<'_, S>) {
        self.if_on(|layer| layer.on_close(id, context));
    }

    #[allow(unsafe_code, reason = "a span finds its OpenTelemetry layer only by this method")]
    unsafe fn downcast_raw(&self, id: TypeId) -> Option<*const ()> {
        if !self.is_on.load(Relaxed) {
            return None;
        }
        // SAFETY: the layer's pointer is into itself, and it lives as long as `self`.
        unsafe { self.layer.downcast_raw(id) }
    }
}
