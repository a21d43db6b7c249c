//! OTLP over gRPC, by opentelemetry-proto's clients. opentelemetry-otlp's exporter keeps a partial
//! success to itself, and can't split an export.

use std::error::Error;

use http::uri::{Scheme, Uri};
use opentelemetry_proto::tonic::collector::logs::v1::logs_service_client::LogsServiceClient;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::collector::metrics::v1::metrics_service_client::MetricsServiceClient;
use opentelemetry_proto::tonic::collector::trace::v1::trace_service_client::TraceServiceClient;
use opentelemetry_proto::transform::common::tonic::ResourceAttributesWithSchema;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::logs::SdkLogRecord;
use opentelemetry_sdk::trace::SpanData;
use tonic::codec::CompressionEncoding::Gzip;
use tonic::metadata::MetadataMap;
use tonic::transport::Channel;
use tonic::{Code, Extensions, Request, Status};
use tonic_types::StatusExt;
use warmline_core::text::with_causes;

use super::connect::Connector;
use super::metrics::{MetricExporter, MetricsClient};
use super::{Built, Cause, SendError, Sending, Transport};
use crate::export::collected::Collected;
use crate::settings::otel::Destination;

pub(super) fn spans(to: &Destination, resource: &Resource) -> Built<[SpanData]> {
    // A Collector answers in the encoding that it was sent.
    let client = TraceServiceClient::new(channel(to)?).accept_compressed(Gzip);
    let client = if to.gzip { client.send_compressed(Gzip) } else { client };
    Ok(Box::new(SpanTransport { client, headers: to.headers.clone(), resource: resource.into() }))
}

pub(super) fn metrics(to: &Destination, as_deltas: bool) -> Built<Collected> {
    let client = MetricsServiceClient::new(channel(to)?).accept_compressed(Gzip);
    let client = if to.gzip { client.send_compressed(Gzip) } else { client };
    Ok(Box::new(MetricExporter::new(
        GrpcMetricsClient { client, headers: to.headers.clone() },
        as_deltas,
    )))
}

pub(super) fn logs(to: &Destination, resource: &Resource) -> Built<[SdkLogRecord]> {
    let client = LogsServiceClient::new(channel(to)?).accept_compressed(Gzip);
    let client = if to.gzip { client.send_compressed(Gzip) } else { client };
    Ok(Box::new(LogTransport { client, headers: to.headers.clone(), resource: resource.into() }))
}

struct SpanTransport {
    client: TraceServiceClient<Channel>,
    headers: http::HeaderMap,
    resource: ResourceAttributesWithSchema,
}

impl Transport<[SpanData]> for SpanTransport {
    fn send<'a>(&'a mut self, spans: &'a [SpanData]) -> Sending<'a> {
        Box::pin(async {
            let request = request(&self.headers, super::spans::message(spans, &self.resource));
            Ok(self.client.export(request).await?.into_inner().into())
        })
    }
}

struct GrpcMetricsClient {
    client: MetricsServiceClient<Channel>,
    headers: http::HeaderMap,
}

impl MetricsClient for GrpcMetricsClient {
    fn export(&self, message: ExportMetricsServiceRequest) -> Sending<'static> {
        let (mut client, request) = (self.client.clone(), request(&self.headers, message));
        Box::pin(async move { Ok(client.export(request).await?.into_inner().into()) })
    }
}

struct LogTransport {
    client: LogsServiceClient<Channel>,
    headers: http::HeaderMap,
    resource: ResourceAttributesWithSchema,
}

impl Transport<[SdkLogRecord]> for LogTransport {
    fn send<'a>(&'a mut self, records: &'a [SdkLogRecord]) -> Sending<'a> {
        Box::pin(async {
            let request = request(&self.headers, super::logs::message(records, &self.resource));
            Ok(self.client.export(request).await?.into_inner().into())
        })
    }
}

fn request<M>(headers: &http::HeaderMap, message: M) -> Request<M> {
    Request::from_parts(MetadataMap::from_headers(headers.clone()), Extensions::new(), message)
}

impl From<Status> for SendError {
    fn from(status: Status) -> Self {
        // Only a status that tonic made for a transport error has a source.
        if let Some(source) = status.source() {
            return Cause::Unreachable.because(with_causes(source));
        }
        let wait = status.get_details_retry_info().and_then(|info| info.retry_delay);
        let cause = match status.code() {
            // grpc-go and tonic use these codes for a message that is too large. A server that is
            // only busy says how long to wait, as OTLP requires.
            Code::ResourceExhausted | Code::OutOfRange if wait.is_none() => Cause::TooLarge,
            Code::ResourceExhausted
            | Code::Unavailable
            | Code::Cancelled
            | Code::DeadlineExceeded
            | Code::Aborted
            | Code::OutOfRange
            | Code::DataLoss => Cause::Busy(wait),
            Code::Unauthenticated
            | Code::PermissionDenied
            | Code::NotFound
            | Code::Unimplemented => Cause::Refused,
            _ => Cause::Permanent,
        };
        cause.because(format!("it answered {:?}: {}", status.code(), status.message()))
    }
}

fn channel(to: &Destination) -> Result<Channel, Box<dyn Error>> {
    // Our connector does the TLS, and tonic without its own would refuse an `https` URL.
    let mut plain = to.url.clone().into_parts();
    plain.scheme = Some(Scheme::HTTP);
    let endpoint = Channel::builder(Uri::from_parts(plain)?).origin(to.url.clone());
    let connector = Connector::new(to)?;
    let connect = tower::service_fn(move |_| connector.clone().connect());
    Ok(endpoint.connect_timeout(to.timeout).connect_with_connector_lazy(connect))
}
