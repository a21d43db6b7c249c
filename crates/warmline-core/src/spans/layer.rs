//! The layer that tells the tracker of load and phase spans.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use tracing::dispatcher::WeakDispatch;
use tracing::{Dispatch, Id, Subscriber, span};
use tracing_subscriber::Layer;
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::{LookupSpan, SpanRef};

use super::fields::Fields;
use super::tracking::{PartHandle, Tracked, Tracking};
use super::{GUARD_FIELD, StartUpFilter, is_start_up, takes_filters};
use crate::timeline::{Ending, Outcome};

/// Tracks loads, and does nothing else.
#[derive(Debug)]
pub struct LoadLayer {
    pub(super) tracking: Arc<Tracking>,
    dispatch: OnceLock<WeakDispatch>,
    /// How many start-up spans are open. At zero, a request's span is not even looked up.
    start_up_spans: AtomicUsize,
}

impl LoadLayer {
    pub fn new(tracking: Tracking) -> Self {
        Self {
            tracking: tracking.into(),
            dispatch: OnceLock::new(),
            start_up_spans: AtomicUsize::new(0),
        }
    }

    fn start_up_span<'a, S>(&self, id: &Id, context: &'a Context<'_, S>) -> Option<SpanRef<'a, S>>
    where
        S: Subscriber + for<'b> LookupSpan<'b>,
    {
        if self.start_up_spans.load(Relaxed) == 0 {
            return None;
        }
        context.span(id).filter(|span| is_start_up(span.metadata()))
    }

    /// Boxes the layer, with a filter for start-up spans if the subscriber allows one.
    pub fn alone<S>(self) -> Box<dyn Layer<S> + Send + Sync>
    where
        S: Subscriber + for<'a> LookupSpan<'a>,
    {
        if takes_filters::<S>() { self.with_filter(StartUpFilter).boxed() } else { self.boxed() }
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for LoadLayer {
    fn on_register_dispatch(&self, dispatch: &Dispatch) {
        let _ = self.dispatch.set(dispatch.downgrade());
    }

    fn on_new_span(&self, values: &span::Attributes<'_>, id: &Id, context: Context<'_, S>) {
        if !is_start_up(values.metadata()) {
            return;
        }
        let Some(span) = context.span(id) else { return };
        let tracking = self.tracking.clone();
        let tracked = Tracked { tracking, key: None, error: None, recorded: Default::default() };
        if span.extensions().get::<Tracked>().is_some() {
            // The layer was added twice.
            return;
        }
        span.extensions_mut().insert(tracked);
        self.start_up_spans.fetch_add(1, Relaxed);
        // A guard begins its own span, once the layers after this one have seen it too.
        if values.fields().field(GUARD_FIELD).is_none() {
            let dispatch = self.dispatch.get().and_then(WeakDispatch::upgrade);
            let fields = Fields::of(|fields| values.record(fields));
            self.tracking.begin(&span, dispatch.as_ref(), fields, None);
        }
    }

    fn on_record(&self, id: &Id, values: &span::Record<'_>, context: Context<'_, S>) {
        let Some(span) = self.start_up_span(id, &context) else { return };
        let Some(PartHandle { tracking, key }) = PartHandle::of(&span) else { return };
        let attributes = Fields::of(|fields| values.record(fields)).attributes;
        if let Some(tracked) = span.extensions_mut().get_mut::<Tracked>() {
            tracked.recorded.extend(attributes.iter().map(|(key, _)| key.to_owned()));
        }
        tracking.tracker.annotate(key, attributes);
    }

    /// Notes the `ERROR` event with an `error` field by which `#[tracing::instrument(err)]` reports
    /// an `Err`.
    fn on_event(&self, event: &tracing::Event<'_>, context: Context<'_, S>) {
        if !is_start_up(event.metadata()) {
            return;
        }
        if let Some(span) = context.event_span(event).filter(|span| is_start_up(span.metadata())) {
            let error = Fields::of(|fields| event.record(fields)).attributes.take_text("error");
            if let Some(tracked) = span.extensions_mut().get_mut::<Tracked>() {
                tracked.error = error;
            }
        }
    }

    fn on_close(&self, id: Id, context: Context<'_, S>) {
        let span = self.start_up_span(&id, &context);
        let Some(tracked) = span.and_then(|span| span.extensions_mut().remove::<Tracked>()) else {
            return;
        };
        self.start_up_spans.fetch_sub(1, Relaxed);
        if let Tracked { tracking, key: Some(key), error, .. } = tracked {
            PartHandle { tracking, key }.end(match error {
                Some(error) => Ending::because(Outcome::Error, error),
                None if std::thread::panicking() => Outcome::Panic.into(),
                None => Outcome::Ok.into(),
            });
        }
    }
}
