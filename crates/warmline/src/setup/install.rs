//! What `init` puts in the process's global places. It leaves alone those that the program has filled.

use std::io::IsTerminal;

use opentelemetry::trace::{
    Span, SpanContext, SpanId, TraceContextExt, TraceFlags, TraceId, Tracer,
};
use opentelemetry::{Context, global};
use tracing::level_filters::LevelFilter;
use tracing::{Dispatch, Metadata};
use tracing_log::{AsLog, LogTracer};
use tracing_subscriber::filter::{FilterExt, filter_fn};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::{EnvFilter, Layer};
use warmline_core::{SCOPE, console};

use super::wiring::{self, Wiring};
use crate::InitError;
use crate::env::Env;
use crate::settings::Settings;

pub(super) fn everything(wiring: &Wiring, settings: &Settings, env: &Env) -> Result<(), InitError> {
    subscriber(wiring, env)?;
    // With no subscriber, as setting each of OpenTelemetry's globals would write to the program's
    // log.
    tracing::dispatcher::with_default(&Dispatch::none(), || otel_globals(wiring, settings));
    Ok(())
}

fn subscriber(wiring: &Wiring, env: &Env) -> Result<(), InitError> {
    let rust_log = || {
        let builder = EnvFilter::builder().with_default_directive(LevelFilter::INFO.into());
        builder.parse_lossy(env.text("RUST_LOG").unwrap_or_default())
    };
    let logs = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .log_internal_errors(false)
        .with_ansi(std::io::stderr().is_terminal() && env.get("NO_COLOR").is_none());
    // This filter gives no hint of a level, so a plain `tracing` phase is seen at any.
    let spans = rust_log().or(filter_fn(is_our_span));
    let subscriber =
        tracing_subscriber::registry().with(logs.with_filter(rust_log())).with(wiring.layer(spans));
    tracing::subscriber::set_global_default(subscriber)
        .map_err(|_| InitError::SubscriberInstalled)?;

    let level = rust_log().max_level_hint().unwrap_or(LevelFilter::TRACE);
    // `init` fails if the program has a logger, which then stays.
    let _ = LogTracer::builder().with_max_level(level.as_log()).init();
    Ok(())
}

/// Whether a span is ours. Those pass whatever `RUST_LOG` says, as without a request's span the
/// caller's trace would end here.
fn is_our_span(site: &Metadata<'_>) -> bool {
    site.is_span() && site.target().split("::").next() == Some(SCOPE)
}

fn otel_globals(wiring: &Wiring, settings: &Settings) {
    let mut kept = Vec::new();
    if !settings.otel.leaves_spans {
        if has_tracer_provider() {
            kept.push("tracer_provider");
        } else {
            global::set_tracer_provider(wiring.tracer_provider.clone());
        }
    }
    if !settings.otel.leaves_metrics {
        // The default provider is the only one of zero size.
        if size_of_val(&*global::meter_provider()) > 0 {
            kept.push("meter_provider");
        } else {
            global::set_meter_provider(wiring.meter_provider());
        }
    }
    if global::get_text_map_propagator(|propagator| propagator.fields().next().is_none()) {
        global::set_text_map_propagator(wiring::propagator(&settings.otel));
    }
    for provider in kept {
        console::warn(format!(
            "the program's global OpenTelemetry {provider} stays, beside warmline's own; \
             for one pipeline, pass it to `Builder::{provider}`"
        ));
    }
}

/// Whether a global tracer provider is set. OpenTelemetry has no way to ask, but its default tracer
/// gives a span the ids of its parent.
fn has_tracer_provider() -> bool {
    let (trace, span) = (TraceId::from(1), SpanId::from(1));
    let unsampled =
        SpanContext::new(trace, span, TraceFlags::NOT_SAMPLED, true, Default::default());
    let parent = Context::new().with_remote_span_context(unsampled).with_telemetry_suppressed();
    let _suppressed = parent.clone().attach();
    global::tracer(SCOPE).start_with_context("probe", &parent).span_context().span_id() != span
}
