//! `/metrics` and its neighbours, for our listener or for the program's own server.

use std::convert::Infallible;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, VARY, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, Request, Response, StatusCode, Uri};
use http_body::{Body, Frame, SizeHint};
use http_body_util::Full;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use warmline_core::tracker::LoadView;

use super::accept::{accepts_gzip, preferred_format};
use super::exposition::Format;
use super::gzip::compress;
use super::pipeline::MetricView;
use crate::render;
use crate::report::Report;

type Answering = Pin<Box<dyn Future<Output = Result<Response<RoutesBody>, Infallible>> + Send>>;

const TEXT: &str = "text/plain; charset=utf-8";

/// A tower service that answers `/metrics`, `/ready`, `/startup`, `/startup.json` and
/// `/declarations.yaml`.
///
/// Use it in a program that serves these routes on its own port; see
/// [`Telemetry::routes`](crate::Telemetry::routes). The work is done on warmline's threads.
#[derive(Clone)]
pub struct Routes {
    metrics: Arc<MetricView>,
    loads: LoadView,
    runtime: Handle,
    /// One scrape and one page are made at a time. If a callback hangs a scrape, later clients wait
    /// here, and take no thread.
    scraping: Arc<Semaphore>,
    rendering: Arc<Semaphore>,
}

impl Routes {
    /// Must be called inside the runtime that is to do the work.
    pub(super) fn new(metrics: Arc<MetricView>, loads: LoadView) -> Self {
        let [scraping, rendering] = [(); 2].map(|()| Arc::new(Semaphore::new(1)));
        Self { metrics, loads, runtime: Handle::current(), scraping, rendering }
    }

    /// What `/metrics` would say, for a program that keeps its own route. It is made on the calling
    /// thread.
    pub fn metrics_text(&self) -> String {
        self.metrics.scrape(&Default::default(), Format::Text).text
    }
}

/// The body of a response from [`Routes`].
#[derive(Debug)]
pub struct RoutesBody(Full<Bytes>);

impl Body for RoutesBody {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        Pin::new(&mut self.0).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.0.size_hint()
    }
}

impl fmt::Debug for Routes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Routes").finish_non_exhaustive()
    }
}

impl<B> tower_service::Service<Request<B>> for Routes {
    type Response = Response<RoutesBody>;
    type Error = Infallible;
    type Future = Answering;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        // A probe must not wait in line behind scrapes.
        if request.uri().path() == "/ready" {
            let answer = if self.loads.is_ready() {
                reply(StatusCode::OK, TEXT, "ready\n")
            } else {
                reply(StatusCode::SERVICE_UNAVAILABLE, TEXT, "not ready\n")
            };
            return Box::pin(std::future::ready(Ok(answer)));
        }
        let (routes, uri) = (self.clone(), request.uri().clone());
        let (format, gzip) = (preferred_format(request.headers()), accepts_gzip(request.headers()));
        let queue = if is_scrape(uri.path()) { &self.scraping } else { &self.rendering };
        let (queue, runtime) = (queue.clone(), self.runtime.clone());
        Box::pin(async move {
            let turn = queue.acquire_owned().await;
            let answering = runtime.spawn_blocking(move || {
                let _turn = turn;
                answer(&routes, &uri, format, gzip)
            });
            let stopped =
                |_| reply(StatusCode::SERVICE_UNAVAILABLE, TEXT, "telemetry has stopped\n");
            Ok(answering.await.unwrap_or_else(stopped))
        })
    }
}

pub(super) fn wrong_host() -> Answering {
    let why =
        "this is a loopback address, so ask for `localhost`; for other names, listen on 0.0.0.0\n";
    Box::pin(std::future::ready(Ok(reply(StatusCode::FORBIDDEN, TEXT, why))))
}

/// TorchServe answers below `/metrics` too.
fn is_scrape(path: &str) -> bool {
    path == "/metrics" || path.starts_with("/metrics/")
}

fn answer(routes: &Routes, uri: &Uri, format: Format, gzip: bool) -> Response<RoutesBody> {
    let Routes { metrics, loads, .. } = routes;
    let (content_type, text) = match uri.path() {
        path if is_scrape(path) => {
            let query = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
            let names = query.filter(|(key, _)| key == "name[]").map(|(_, name)| name.into());
            let scrape = metrics.scrape(&names.collect(), format);
            (scrape.format.content_type(), scrape.text)
        }
        "/startup" => ("text/html; charset=utf-8", render::page(&loads.snapshot())),
        "/startup.json" => ("application/json", Report::of_snapshot(&loads.snapshot()).to_json()),
        "/declarations.yaml" => (TEXT, metrics.cache.to_yaml()),
        _ => {
            return reply(
                StatusCode::NOT_FOUND,
                TEXT,
                "try /metrics, /ready, /startup, /startup.json or /declarations.yaml\n",
            );
        }
    };
    let mut response = match gzip.then(|| compress(text.as_bytes())) {
        Some(Ok(compressed)) => {
            let mut response = reply(StatusCode::OK, content_type, compressed);
            response.headers_mut().insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
            response
        }
        _ => reply(StatusCode::OK, content_type, text),
    };
    response.headers_mut().insert(VARY, HeaderValue::from_static("accept, accept-encoding"));
    response
}

fn reply(
    status: StatusCode,
    content_type: &'static str,
    body: impl Into<Bytes>,
) -> Response<RoutesBody> {
    let mut response = Response::new(RoutesBody(Full::new(body.into())));
    *response.status_mut() = status;
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}
