//! A request's server span.

use http::HeaderMap;
use opentelemetry::propagation::{Extractor, TextMapPropagator};
use opentelemetry::trace::{Status, TraceContextExt};
use tracing::Span;
use tracing::field::Empty;
use tracing_opentelemetry::OpenTelemetrySpanExt;
use warmline_core::timeline::Outcome;

use crate::inputs::Inputs;

/// Begins a request's span. A span costs more than all the metrics, so none is made unless it has
/// somewhere to go.
#[inline]
pub(super) fn begin(inputs: &Inputs, headers: &HeaderMap, make: impl FnOnce() -> Span) -> Span {
    let has_parent = ["traceparent", "baggage"].iter().any(|name| headers.contains_key(*name));
    if !has_parent && !inputs.exports_spans {
        return Span::none();
    }
    crate::traces::ask_for_info();
    let span = make();
    if has_parent {
        let parent = inputs.propagator.extract_with_context(&Default::default(), &Headers(headers));
        let _ = span.set_parent(parent);
    }
    span
}

pub(super) fn of_http(method: &str, scheme: &str, route: Option<&str>, path: &str) -> Span {
    let verb = if method == "_OTHER" { "HTTP" } else { method };
    tracing::info_span!(
        parent: None,
        "request",
        otel.name = route.map_or_else(|| verb.into(), |route| format!("{verb} {route}")),
        otel.kind = "server",
        http.request.method = method,
        http.route = route,
        url.path = path,
        url.scheme = scheme,
        http.response.status_code = Empty,
        "error.type" = Empty,
    )
}

/// Only the answer shows whether the server has this method, so `rpc.method` waits for that.
pub(super) fn of_grpc(method: &str) -> Span {
    tracing::info_span!(
        parent: None,
        "request",
        otel.name = method,
        otel.kind = "server",
        rpc.system.name = "grpc",
        rpc.method = Empty,
        rpc.method_original = Empty,
        rpc.status_code = Empty,
        "error.type" = Empty,
    )
}

/// A span's name must not be one that a client made up.
pub(super) fn method_is_unknown(span: &Span, asked_for: &str) {
    span.record("rpc.method_original", asked_for);
    span.context().span().update_name("grpc");
}

pub(super) fn end(span: &Span, outcome: Outcome, error_type: &str) {
    if !error_type.is_empty() {
        span.record("error.type", error_type);
    }
    if outcome == Outcome::Cancelled {
        // A span ends at its last exit, and this request went on until now.
        span.in_scope(|| ());
    } else if !error_type.is_empty() {
        span.set_status(Status::error(""));
    }
}

struct Headers<'a>(&'a HeaderMap);

impl Extractor for Headers<'_> {
    fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key)?.to_str().ok()
    }

    fn keys(&self) -> Vec<&str> {
        self.0.keys().map(|name| name.as_str()).collect()
    }
}
