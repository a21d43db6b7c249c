//! One HTTP or gRPC request and its response, recorded once however they end.

use std::fmt;
use std::sync::{Arc, Once, OnceLock};
use std::time::{Duration, Instant};

use http::{HeaderMap, Request, Response, StatusCode};
use tracing::Span;
use warmline_core::backend::Backend;
use warmline_core::console;
use warmline_core::ids::Ids;
use warmline_core::store::{Amount, Feed, Series};
use warmline_core::timeline::Outcome;

use super::grpc::{Call, Code, OTHER_METHOD};
use super::route::{Route, RouteFinder};
use super::{Model, span};
use crate::inputs::Inputs;
use crate::torchserve::{StatusClass, StatusCounters};

/// A client can send any method, so the unknown ones share a label.
const METHODS: [&str; 10] =
    ["POST", "GET", "PUT", "DELETE", "HEAD", "OPTIONS", "PATCH", "CONNECT", "TRACE", "_OTHER"];
const SCHEMES: [&str; 2] = ["http", "https"];

pub(super) struct HttpMeters {
    inputs: Arc<Inputs>,
    model: Option<Model>,
    routes: Option<RouteFinder>,
    /// Runs the check for a missing `http.route` once.
    route_check: Once,
    duration: Feed,
    rpc_duration: Feed,
    active: Feed,
    active_series: [[OnceLock<Option<Arc<Series>>>; SCHEMES.len()]; METHODS.len()],
    torchserve: StatusCounters,
}

impl HttpMeters {
    pub(super) fn new(
        inputs: Arc<Inputs>,
        model: Option<Model>,
        routes: Option<RouteFinder>,
    ) -> Self {
        let labels = [
            "http.request.method",
            "url.scheme",
            "http.route",
            "http.response.status_code",
            "error.type",
            "model",
        ];
        let rpc_labels =
            ["rpc.system.name", "rpc.method", "rpc.status_code", "error.type", "model"];
        let cache = &inputs.cache;
        Self {
            duration: cache.feed("http.server.request.duration", &labels),
            active: cache.feed("http.server.active_requests", &labels[..2]),
            active_series: Default::default(),
            rpc_duration: cache.feed("rpc.server.call.duration", &rpc_labels),
            torchserve: StatusCounters::new(|name, labels| cache.feed(name, labels)),
            route_check: Once::new(),
            inputs,
            model,
            routes,
        }
    }

    /// Warns if a successful request has no route, which means that we can't get one from its
    /// framework.
    fn check_route(&self, route: Option<&Route>) {
        self.route_check.call_once(|| {
            if route.is_none() && self.routes.is_none() && self.duration.0.is_some() {
                console::warn(
                    "a request has no `http.route`; add `RequestLayer` with axum 0.8's \
                     `Router::layer`, or say where the route is with `RequestLayer::route`",
                );
            }
        });
    }

    fn step_active(&self, method: usize, scheme: usize, by: f64) {
        let series = || self.active.series(&[METHODS[method], SCHEMES[scheme]]);
        if let Some(series) = self.active_series[method][scheme].get_or_init(series) {
            series.record(Amount::Number(by));
        }
    }
}

impl fmt::Debug for HttpMeters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpMeters").finish_non_exhaustive()
    }
}

#[derive(Debug)]
enum RequestProtocol {
    Http(Option<Route>),
    Grpc(Call),
}

#[derive(Debug)]
pub(super) struct Exchange {
    meters: Arc<HttpMeters>,
    start: Instant,
    method: usize,
    scheme: usize,
    protocol: RequestProtocol,
    model: Option<Model>,
    status: Option<StatusCode>,
    span: Span,
    /// The outcome to record if the exchange is dropped now.
    outcome: Outcome,
}

impl Exchange {
    pub(super) fn begin<B>(meters: Arc<HttpMeters>, request: &Request<B>) -> Self {
        let method = METHODS.iter().position(|known| *known == request.method().as_str());
        let method = method.unwrap_or(METHODS.len() - 1);
        let scheme = usize::from(request.uri().scheme_str() == Some("https"));
        let start = meters.inputs.clock.now();
        let protocol = match Call::of(request) {
            Some(call) => RequestProtocol::Grpc(call),
            None => RequestProtocol::Http(Route::of(request, meters.routes.as_ref())),
        };
        let span = span::begin(&meters.inputs, request.headers(), || match &protocol {
            RequestProtocol::Grpc(call) => span::of_grpc(call.method()),
            RequestProtocol::Http(route) => {
                let route = route.as_ref().map(Route::template);
                span::of_http(METHODS[method], SCHEMES[scheme], route, request.uri().path())
            }
        });
        meters.step_active(method, scheme, 1.0);
        Self {
            start,
            span,
            meters,
            method,
            scheme,
            protocol,
            model: None,
            status: None,
            outcome: Outcome::Cancelled,
        }
    }

    /// Runs some of the server's code for this exchange, if it is measured.
    #[inline]
    pub(super) fn run<R>(exchange: &mut Option<Self>, work: impl FnOnce() -> R) -> R {
        let Some(exchange) = exchange else {
            return work();
        };
        exchange.outcome = Outcome::Panic;
        let result = exchange.span.in_scope(work);
        exchange.outcome = Outcome::Cancelled;
        result
    }

    pub(super) fn end(exchange: &mut Option<Self>, outcome: Outcome) {
        if let Some(mut exchange) = exchange.take() {
            exchange.outcome = outcome;
        }
    }

    /// Notes the response's head, and returns whether there is more to wait for.
    pub(super) fn respond<B>(&mut self, response: &Response<B>) -> bool {
        let status = *self.status.insert(response.status());
        self.model = response.extensions().get::<Model>().cloned();
        if let RequestProtocol::Grpc(call) = &mut self.protocol {
            call.read_status(response.headers());
            return status == StatusCode::OK && !call.has_status();
        }
        let bodiless = status.is_informational()
            || matches!(status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED);
        !bodiless && METHODS[self.method] != "HEAD"
    }

    /// Whether the response goes on after its data.
    pub(super) fn awaits_trailers(&self) -> bool {
        matches!(self.protocol, RequestProtocol::Grpc(_))
    }

    pub(super) fn read_trailers(&mut self, trailers: &HeaderMap) {
        if let RequestProtocol::Grpc(call) = &mut self.protocol {
            call.read_status(trailers);
        }
    }

    /// `server_error` is the status, if it says that the server failed.
    fn error_type<'a>(&self, server_error: Option<&'a str>) -> &'a str {
        match self.outcome {
            Outcome::Ok => server_error.unwrap_or_default(),
            other => other.as_str(),
        }
    }

    fn ids(&self) -> Option<Ids> {
        self.meters.inputs.sampled_ids(&self.span)
    }

    fn record_http(&self, route: Option<&Route>, model: &str, time: Duration) {
        let status = self.status.as_ref().map_or("", StatusCode::as_str);
        let error_type = self.error_type(status.starts_with('5').then_some(status));
        let template = route.map_or("", Route::template);
        let labels =
            [METHODS[self.method], SCHEMES[self.scheme], template, status, error_type, model];
        self.meters.duration.traced_time(&labels, time, || self.ids());

        let torchserve = &self.meters.torchserve;
        match self.status {
            Some(status) if status.is_success() => {
                self.meters.check_route(route);
                torchserve.count(StatusClass::Success, model);
            }
            Some(status) if status.is_client_error() => {
                torchserve.count(StatusClass::ClientError, model)
            }
            None if self.outcome == Outcome::Cancelled => {}
            _ => torchserve.count(StatusClass::Other, model),
        }
        if !self.span.is_disabled() {
            let status = self.status.map(|status| i64::from(status.as_u16()));
            self.span.record("http.response.status_code", status);
            span::end(&self.span, self.outcome, error_type);
        }
    }

    fn record_grpc(&self, call: &Call, model: &str, time: Duration) {
        let code = call.status(self.status, self.outcome);
        let status = code.map_or("", |code| code.0);
        let error_type = self.error_type(code.is_some_and(Code::is_server_error).then_some(status));
        let is_known = status != "UNIMPLEMENTED";
        let method = if is_known { call.method() } else { OTHER_METHOD };
        let labels = ["grpc", method, status, error_type, model];
        self.meters.rpc_duration.traced_time(&labels, time, || self.ids());

        if self.outcome != Outcome::Cancelled {
            self.meters.torchserve.count(code.map_or(StatusClass::Other, Code::class), model);
        }
        if !self.span.is_disabled() {
            self.span.record("rpc.method", method);
            self.span.record("rpc.status_code", code.map(|code| code.0));
            if !is_known {
                span::method_is_unknown(&self.span, call.method());
            }
            span::end(&self.span, self.outcome, error_type);
        }
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        let time = self.meters.inputs.clock.since(self.start);
        let model = self.model.as_ref().or(self.meters.model.as_ref()).map_or("", Model::label);
        match &self.protocol {
            RequestProtocol::Http(route) => self.record_http(route.as_ref(), model, time),
            RequestProtocol::Grpc(call) => self.record_grpc(call, model, time),
        }
        self.meters.step_active(self.method, self.scheme, -1.0);
    }
}
