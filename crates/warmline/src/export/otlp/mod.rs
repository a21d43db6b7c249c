//! One export at a time to a destination. When to send, and to send again, is for `push`.
#![cfg_attr(not(all(feature = "otlp-http", feature = "otlp-grpc")), allow(unused))]

mod answer;
#[cfg(any(feature = "otlp-http", feature = "otlp-grpc"))]
pub(super) mod connect;
#[cfg(any(feature = "otlp-http", feature = "otlp-grpc"))]
mod delta;
#[cfg(feature = "otlp-grpc")]
mod grpc;
#[cfg(feature = "otlp-http")]
mod http;
#[cfg(any(feature = "otlp-http", feature = "otlp-grpc"))]
mod logs;
#[cfg(any(feature = "otlp-http", feature = "otlp-grpc"))]
mod metrics;
#[cfg(feature = "otlp-http")]
mod post;
#[cfg(feature = "otlp-http")]
mod reply;
#[cfg(any(feature = "otlp-http", feature = "otlp-grpc"))]
mod spans;
#[cfg(any(feature = "otlp-http", feature = "otlp-grpc"))]
mod split;
#[cfg(all(feature = "tls-own-provider", any(feature = "otlp-http", feature = "otlp-grpc")))]
mod tls;

use std::pin::Pin;
use std::time::Duration;

pub(super) use answer::{Cause, ExportResult, Receipt, SendError};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::logs::SdkLogRecord;
use opentelemetry_sdk::trace::SpanData;
use warmline_core::secrets::redacted_knowing;
use warmline_core::text::{shorten, with_causes};

use super::collected::Collected;
use crate::InitError;
use crate::settings::otel::{Destination, Protocol};

type Sending<'a> = Pin<Box<dyn Future<Output = ExportResult> + Send + 'a>>;
type Built<T> = Result<Box<dyn Transport<T>>, Box<dyn std::error::Error>>;

trait Transport<T: ?Sized>: Send {
    fn send<'a>(&'a mut self, data: &'a T) -> Sending<'a>;
}

/// Sends one signal to its destination. A sender must be made inside the runtime that drives it.
pub(super) struct Sender<T: ?Sized> {
    transport: Box<dyn Transport<T>>,
    timeout: Duration,
    pub(super) to: Destination,
}

impl Sender<[SpanData]> {
    pub(super) fn of_spans(
        to: &Destination,
        timeout: Duration,
        resource: &Resource,
    ) -> Result<Self, InitError> {
        Self::new(to, timeout, || match to.protocol {
            #[cfg(feature = "otlp-http")]
            Protocol::Http => Some(http::spans(to, resource)),
            #[cfg(feature = "otlp-grpc")]
            Protocol::Grpc => Some(grpc::spans(to, resource)),
            #[allow(unreachable_patterns)]
            _ => None,
        })
    }
}

impl Sender<[SdkLogRecord]> {
    pub(super) fn of_logs(
        to: &Destination,
        timeout: Duration,
        resource: &Resource,
    ) -> Result<Self, InitError> {
        Self::new(to, timeout, || match to.protocol {
            #[cfg(feature = "otlp-http")]
            Protocol::Http => Some(http::logs(to, resource)),
            #[cfg(feature = "otlp-grpc")]
            Protocol::Grpc => Some(grpc::logs(to, resource)),
            #[allow(unreachable_patterns)]
            _ => None,
        })
    }
}

impl Sender<Collected> {
    pub(super) fn of_metrics(
        to: &Destination,
        timeout: Duration,
        as_deltas: bool,
    ) -> Result<Self, InitError> {
        Self::new(to, timeout, || match to.protocol {
            #[cfg(feature = "otlp-http")]
            Protocol::Http => Some(http::metrics(to, as_deltas)),
            #[cfg(feature = "otlp-grpc")]
            Protocol::Grpc => Some(grpc::metrics(to, as_deltas)),
            #[allow(unreachable_patterns)]
            _ => None,
        })
    }
}

impl<T: ?Sized> Sender<T> {
    fn new(
        to: &Destination,
        timeout: Duration,
        build: impl FnOnce() -> Option<Built<T>>,
    ) -> Result<Self, InitError> {
        let lacks = |feature| {
            InitError::setting(&to.place, format!("this needs warmline's `{feature}` feature"))
        };
        if is_https(to) && !cfg!(feature = "tls-own-provider") {
            return Err(lacks("tls"));
        }
        let feature = if to.protocol == Protocol::Grpc { "otlp-grpc" } else { "otlp-http" };
        let transport = build().ok_or_else(|| lacks(feature))?.map_err(|error| {
            InitError::setting(&to.place, without_secrets(with_causes(&*error), to))
        })?;
        Ok(Self { transport, timeout: timeout.min(to.timeout), to: to.clone() })
    }

    /// Sends one export. Any text in the result has been redacted.
    pub(super) async fn send(&mut self, data: &T) -> ExportResult {
        let (limit, to) = (self.timeout, &self.to);
        let late = |_| Err(Cause::Unreachable.because(format!("no answer in {limit:?}")));
        match tokio::time::timeout(limit, self.transport.send(data)).await.unwrap_or_else(late) {
            Ok(got) => Ok(Receipt { remark: without_secrets(got.remark, to), ..got }),
            Err(SendError { cause, why }) => {
                let hint = match (to.protocol, to.url.port_u16()) {
                    (Protocol::Http, Some(4317)) => {
                        "; for this port, set OTEL_EXPORTER_OTLP_PROTOCOL=grpc"
                    }
                    (Protocol::Grpc, Some(4318)) => "; gRPC's port is usually 4317",
                    _ => "",
                };
                Err(cause.because(format!("{to:?}: {}{hint}", without_secrets(why, to))))
            }
        }
    }
}

fn is_https(to: &Destination) -> bool {
    to.url.scheme_str() == Some("https")
}

/// Redacts an error. Clients quote the URL in theirs, and servers sometimes quote the headers.
fn without_secrets(text: String, to: &Destination) -> String {
    let user = to.url.authority().and_then(|authority| authority.as_str().rsplit_once('@'));
    let prefix = to.url.path().rsplit_once("/v1/").map_or(to.url.path(), |(prefix, _)| prefix);
    let in_url = [user.map(|(user, _)| user), to.url.query(), Some(prefix)];
    let in_headers =
        to.headers.values().filter_map(|value| std::str::from_utf8(value.as_bytes()).ok());
    // A reply can be megabytes long.
    let text = shorten(text, 8192);
    shorten(redacted_knowing(&text, in_url.into_iter().flatten().chain(in_headers)), 500)
}
