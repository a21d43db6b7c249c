//! What gRPC adds to an HTTP exchange: a method, and a status of its own.

use http::header::CONTENT_TYPE;
use http::uri::PathAndQuery;
use http::{HeaderMap, Method, Request, StatusCode};
use warmline_core::timeline::Outcome;

use crate::torchserve::StatusClass;

/// The method of a call that the server doesn't have. A client could make up any number of those.
pub(super) const OTHER_METHOD: &str = "_OTHER";

/// gRPC's status names, indexed by code.
const NAMES: [&str; 17] = [
    "OK",
    "CANCELLED",
    "UNKNOWN",
    "INVALID_ARGUMENT",
    "DEADLINE_EXCEEDED",
    "NOT_FOUND",
    "ALREADY_EXISTS",
    "PERMISSION_DENIED",
    "RESOURCE_EXHAUSTED",
    "FAILED_PRECONDITION",
    "ABORTED",
    "OUT_OF_RANGE",
    "UNIMPLEMENTED",
    "INTERNAL",
    "UNAVAILABLE",
    "DATA_LOSS",
    "UNAUTHENTICATED",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Code(pub(super) &'static str);

impl Code {
    const UNKNOWN: Self = Self("UNKNOWN");

    fn stated_in(headers: &HeaderMap) -> Option<Self> {
        let stated = headers.get("grpc-status")?.to_str().unwrap_or_default();
        let name = stated.parse().ok().and_then(|number: usize| NAMES.get(number));
        Some(name.map_or(Self::UNKNOWN, |name| Self(name)))
    }

    /// What a gRPC client makes of a response that states no status.
    fn implied_by(status: StatusCode) -> Self {
        Self(match status.as_u16() {
            400 => "INTERNAL",
            401 => "UNAUTHENTICATED",
            403 => "PERMISSION_DENIED",
            404 => "UNIMPLEMENTED",
            429 | 502..=504 => "UNAVAILABLE",
            _ => "UNKNOWN",
        })
    }

    /// The statuses that OpenTelemetry counts as a server's errors, as it does HTTP's 5xx.
    pub(super) fn is_server_error(self) -> bool {
        matches!(
            self.0,
            "UNKNOWN"
                | "DEADLINE_EXCEEDED"
                | "UNIMPLEMENTED"
                | "INTERNAL"
                | "UNAVAILABLE"
                | "DATA_LOSS"
        )
    }

    pub(super) fn class(self) -> StatusClass {
        match self.0 {
            "OK" => StatusClass::Success,
            _ if self.is_server_error() => StatusClass::Other,
            _ => StatusClass::ClientError,
        }
    }
}

#[derive(Debug)]
pub(super) struct Call {
    path: PathAndQuery,
    stated: Option<Code>,
}

impl Call {
    /// gRPC-Web has its status in the body, which we don't read, so it counts as plain HTTP.
    #[inline]
    pub(super) fn of<B>(request: &Request<B>) -> Option<Self> {
        if request.method() != Method::POST {
            return None;
        }
        let content_type = request.headers().get(CONTENT_TYPE)?.as_bytes();
        match content_type.strip_prefix(b"application/grpc")? {
            [] | [b'+' | b';', ..] => {
                Some(Self { path: request.uri().path_and_query()?.clone(), stated: None })
            }
            _ => None,
        }
    }

    /// As in `inference.GRPCInferenceService/ModelInfer`.
    pub(super) fn method(&self) -> &str {
        self.path.path().trim_start_matches('/')
    }

    /// A call that fails at once has its status in the headers, and any other in the trailers.
    pub(super) fn read_status(&mut self, headers: &HeaderMap) {
        self.stated = Code::stated_in(headers).or(self.stated);
    }

    /// `None` where the server failed before it gave one.
    pub(super) fn status(&self, http: Option<StatusCode>, outcome: Outcome) -> Option<Code> {
        if self.stated.is_some() {
            return self.stated;
        }
        match outcome {
            Outcome::Ok => http.map(Code::implied_by),
            Outcome::Cancelled => Some(Code("CANCELLED")),
            _ => None,
        }
    }

    pub(super) fn has_status(&self) -> bool {
        self.stated.is_some()
    }
}
