//! A gateway before a real Collector, which speaks both protocols and misbehaves as a test says.

use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use end_to_end::Collector;
use http::{HeaderMap, StatusCode, Uri};
use http_body_util::{BodyExt, Full};
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTracePartialSuccess, ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use prost::Message;
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

#[derive(Clone, Debug)]
pub(crate) struct Export {
    pub(crate) at: Instant,
    pub(crate) uri: Uri,
    pub(crate) headers: HeaderMap,
    /// The spans' names, or `None` for metrics.
    pub(crate) spans: Option<Vec<String>>,
    pub(crate) body: Bytes,
    /// How many exports of the same signal came before.
    pub(crate) nth: usize,
}

#[derive(Clone, Debug)]
pub(crate) enum Reply {
    Pass,
    PassAfter(Duration),
    /// Forwards the export, and says that one item was rejected for this reason.
    Partial(&'static str),
    /// 429 with `Retry-After`, or 503 with none.
    Busy(Option<u64>),
    /// Forwards the export at once, and answers after this long.
    Late(Duration),
    /// Forwards the export, and still answers with an error, as a Collector does if one exporter
    /// fails.
    PassAndFail,
    SignInPage,
    Unauthorized,
    /// Reads the export, and never answers.
    Silence,
    TooLarge,
    Invalid,
    Redirect(String),
}

pub(crate) struct Front {
    pub(crate) address: String,
    seen: Arc<Mutex<Vec<Export>>>,
    _runtime: tokio::runtime::Runtime,
}

impl Front {
    pub(crate) fn start(
        collector: &Collector,
        script: impl Fn(&Export) -> Reply + Clone + Send + Sync + 'static,
    ) -> Self {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let seen = Arc::<Mutex<Vec<Export>>>::default();
        let (log, behind) = (seen.clone(), collector.http.clone());
        let handle = move |uri: Uri, headers: HeaderMap, body: Bytes| async move {
            let is_grpc = headers["content-type"] == "application/grpc";
            let body = body.slice(if is_grpc { 5 } else { 0 }..);
            let spans = uri.path().contains("trace").then(|| span_names(&body));
            let url = format!(
                "http://{behind}/v1/{}",
                if spans.is_some() { "traces" } else { "metrics" }
            );
            let reply = {
                let mut log = log.lock().unwrap();
                let nth = log.iter().filter(|old| old.spans.is_some() == spans.is_some()).count();
                log.push(Export {
                    at: Instant::now(),
                    uri,
                    headers,
                    spans,
                    body: body.clone(),
                    nth,
                });
                script(log.last().unwrap())
            };
            if let Reply::Silence = reply {
                std::future::pending::<()>().await;
            }
            if let Reply::PassAfter(delay) = reply {
                tokio::time::sleep(delay).await;
            }
            if matches!(
                reply,
                Reply::Pass
                    | Reply::PassAfter(_)
                    | Reply::Partial(_)
                    | Reply::Late(_)
                    | Reply::PassAndFail
            ) {
                let request = ureq::post(url).config().proxy(None).build();
                let pass = move || request.content_type("application/x-protobuf").send(&body[..]);
                tokio::task::spawn_blocking(pass).await.unwrap().unwrap();
            }
            if let Reply::Late(delay) = reply {
                tokio::time::sleep(delay).await;
            }
            if is_grpc { reply.in_grpc() } else { reply.in_http() }
        };
        runtime.spawn(axum::serve(listener, axum::Router::new().fallback(handle)).into_future());
        Self { address, seen, _runtime: runtime }
    }

    pub(crate) fn receive<'a>(&self, command: &'a mut Command, protocol: &str) -> &'a mut Command {
        command
            .env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", self.address))
    }

    pub(crate) fn exports(&self) -> Vec<Export> {
        self.seen.lock().unwrap().clone()
    }

    pub(crate) fn span_exports(&self) -> Vec<Export> {
        self.exports().into_iter().filter(|export| export.spans.is_some()).collect()
    }
}

fn span_names(body: &[u8]) -> Vec<String> {
    let resources = ExportTraceServiceRequest::decode(body).unwrap().resource_spans.into_iter();
    let spans = resources.flat_map(|resource| resource.scope_spans).flat_map(|scope| scope.spans);
    spans.map(|span| span.name).collect()
}

impl Reply {
    /// The reply for metrics has the same fields under other names.
    fn receipt(&self) -> Vec<u8> {
        let Self::Partial(reason) = self else { return Vec::new() };
        let part =
            ExportTracePartialSuccess { rejected_spans: 1, error_message: reason.to_string() };
        ExportTraceServiceResponse { partial_success: Some(part) }.encode_to_vec()
    }

    fn in_http(self) -> Response {
        match self {
            Self::Busy(Some(wait)) => {
                (StatusCode::TOO_MANY_REQUESTS, [("retry-after", wait.to_string())]).into_response()
            }
            Self::Busy(None) => StatusCode::SERVICE_UNAVAILABLE.into_response(),
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE.into_response(),
            Self::PassAndFail => (StatusCode::INTERNAL_SERVER_ERROR, "oops").into_response(),
            Self::SignInPage => axum::response::Html("Sign in").into_response(),
            Self::Unauthorized => StatusCode::UNAUTHORIZED.into_response(),
            Self::Invalid => StatusCode::BAD_REQUEST.into_response(),
            Self::Redirect(to) => axum::response::Redirect::temporary(&to).into_response(),
            taken => taken.receipt().into_response(),
        }
    }

    fn in_grpc(self) -> Response {
        match self {
            Self::Busy(Some(wait)) => {
                let details = ErrorDetails::with_retry_info(Some(Duration::from_secs(wait)));
                Status::with_error_details(Code::ResourceExhausted, "slow down", details)
                    .into_http()
            }
            Self::Busy(None) => Status::unavailable("busy").into_http(),
            Self::TooLarge => {
                Status::resource_exhausted("received message larger than max").into_http()
            }
            Self::PassAndFail => Status::internal("oops").into_http(),
            Self::SignInPage => axum::response::Html("Sign in").into_response(),
            Self::Unauthorized => Status::unauthenticated("who?").into_http(),
            Self::Invalid | Self::Redirect(_) => Status::invalid_argument("no").into_http(),
            taken => {
                let receipt = taken.receipt();
                let framed = [&[0][..], &(receipt.len() as u32).to_be_bytes(), &receipt].concat();
                let trailers = HeaderMap::from_iter([("grpc-status".parse().unwrap(), 0.into())]);
                let body =
                    Full::new(Bytes::from(framed)).with_trailers(async { Some(Ok(trailers)) });
                ([("content-type", "application/grpc")], Body::new(body)).into_response()
            }
        }
    }
}
