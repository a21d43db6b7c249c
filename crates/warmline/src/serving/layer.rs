//! The tower layer.

use std::sync::Arc;
use std::task::{Context, Poll};

use http::{Extensions, Request, Response, Uri};
use tower_layer::Layer;
use tower_service::Service;

use super::exchange::{Exchange, HttpMeters};
use super::route::RouteFinder;
use super::{Model, OnceRunning, ResponseBody, ResponseFuture};

const SCRAPES_AND_PROBES: [&str; 17] = [
    "/metrics",
    "/startup",
    "/startup.json",
    "/declarations.yaml",
    "/ready",
    "/readyz",
    "/livez",
    "/health",
    "/healthz",
    "/ping",
    "/v2/health/live",
    "/v2/health/ready",
    "/grpc.health.v1.Health/Check",
    "/grpc.health.v1.Health/List",
    "/grpc.health.v1.Health/Watch",
    "/inference.GRPCInferenceService/ServerLive",
    "/inference.GRPCInferenceService/ServerReady",
];

/// Measures HTTP requests and gRPC calls, each to the end of its response, and continues their traces.
///
/// With axum, add it with `Router::layer`, so that routes are labelled by their template. With
/// tonic, add it with `Server::layer`. Scrapes and probes on the usual paths (`/metrics`, `/ready`,
/// `/health`, gRPC's health service and the like) are left out.
///
/// ```
/// use axum::{Router, routing::post};
/// use warmline::serving::{Model, RequestLayer};
///
/// let app: Router = Router::new()
///     .route("/embed", post(|| async { "…" }))
///     .layer(RequestLayer::new().model(Model::new("minilm")));
/// ```
#[derive(Clone, Debug)]
pub struct RequestLayer(Arc<LayerInner>);

/// The layer's options and meters, made once, as axum applies a layer again for each connection.
#[derive(Debug)]
struct LayerInner {
    options: LayerOptions,
    meters: OnceRunning<Arc<HttpMeters>>,
}

#[derive(Clone, Debug)]
struct LayerOptions {
    model: Option<Model>,
    ignored: Vec<String>,
    routes: Option<RouteFinder>,
}

impl LayerInner {
    fn meters(&self) -> Option<&Arc<HttpMeters>> {
        let LayerOptions { model, routes, .. } = &self.options;
        self.meters.get(|inputs| Arc::new(HttpMeters::new(inputs, model.clone(), routes.clone())))
    }

    fn begin<B>(&self, request: &Request<B>) -> Option<Exchange> {
        if self.options.ignored.iter().any(|path| path == request.uri().path()) {
            return None;
        }
        Some(Exchange::begin(self.meters()?.clone(), request))
    }
}

impl RequestLayer {
    /// A layer with no `model` label.
    pub fn new() -> Self {
        let ignored = SCRAPES_AND_PROBES.map(String::from).into();
        Self::with(LayerOptions { model: None, ignored, routes: None })
    }

    /// Labels requests with this model. In a server of several, a handler puts its [`Model`] in the
    /// response's extensions instead.
    #[must_use]
    pub fn model(self, model: Model) -> Self {
        Self::with(LayerOptions { model: Some(model), ..self.0.options.clone() })
    }

    /// Leaves out one more path. A gRPC method's is `/package.Service/Method`.
    #[must_use]
    pub fn ignore(self, path: impl Into<String>) -> Self {
        let mut options = self.0.options.clone();
        options.ignored.push(path.into());
        Self::with(options)
    }

    /// Says how to find a request's route, in any framework but axum 0.8. Each route makes its own
    /// series, so return a template such as `/models/{name}`, and never a path that a client chose.
    ///
    /// ```
    /// use axum::extract::MatchedPath; // of any version
    /// use warmline::serving::RequestLayer;
    ///
    /// let layer = RequestLayer::new()
    ///     .route(|extensions, _uri| extensions.get().map(MatchedPath::as_str));
    /// ```
    #[must_use]
    pub fn route<F>(self, find: F) -> Self
    where
        F: for<'a> Fn(&'a Extensions, &'a Uri) -> Option<&'a str> + Send + Sync + 'static,
    {
        Self::with(LayerOptions {
            routes: Some(RouteFinder(Arc::new(find))),
            ..self.0.options.clone()
        })
    }

    fn with(options: LayerOptions) -> Self {
        let shared = LayerInner { options, meters: OnceRunning::new() };
        // Make the meters now, as a test's recorder is in scope here and not on the server's
        // threads.
        shared.meters();
        Self(Arc::new(shared))
    }
}

impl Default for RequestLayer {
    fn default() -> Self {
        Self::new()
    }
}

impl<S> Layer<S> for RequestLayer {
    type Service = RequestService<S>;

    fn layer(&self, inner: S) -> RequestService<S> {
        RequestService { inner, shared: self.0.clone() }
    }
}

/// The service that [`RequestLayer`] makes.
#[derive(Clone, Debug)]
pub struct RequestService<S> {
    inner: S,
    shared: Arc<LayerInner>,
}

impl<S, In, Out> Service<Request<In>> for RequestService<S>
where
    S: Service<Request<In>, Response = Response<Out>>,
    Out: http_body::Body,
{
    type Response = Response<ResponseBody<Out>>;
    type Error = S::Error;
    type Future = ResponseFuture<S::Future>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let mut exchange = self.shared.begin(&request);
        let inner = Exchange::run(&mut exchange, || self.inner.call(request));
        ResponseFuture::new(inner, exchange)
    }
}
