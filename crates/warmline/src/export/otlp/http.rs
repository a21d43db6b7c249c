//! OTLP over HTTP, as opentelemetry-proto's messages. opentelemetry-otlp's exporter needs its
//! `http-proto` feature, which would change the default transport of the program's own exporters.

use std::sync::Arc;

use bytes::Bytes;
use http::Request;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, USER_AGENT};
use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceResponse;
use opentelemetry_proto::tonic::collector::metrics::v1::{
    ExportMetricsServiceRequest, ExportMetricsServiceResponse,
};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use opentelemetry_proto::transform::common::tonic::ResourceAttributesWithSchema;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::logs::SdkLogRecord;
use opentelemetry_sdk::trace::SpanData;
use warmline_core::text::with_causes;

use super::connect::BoxError;
use super::metrics::{MetricExporter, MetricsClient};
use super::post::HttpClient;
use super::reply::{self, Acknowledgement};
use super::{Built, Cause, Sending, Transport};
use crate::export::collected::Collected;
use crate::export::gzip;
use crate::settings::otel::Destination;

pub(super) fn spans(to: &Destination, resource: &Resource) -> Built<[SpanData]> {
    Ok(Box::new(BatchTransport { messages: MessageClient::new(to)?, resource: resource.into() }))
}

pub(super) fn metrics(to: &Destination, as_deltas: bool) -> Built<Collected> {
    Ok(Box::new(MetricExporter::new(MessageClient::new(to)?, as_deltas)))
}

pub(super) fn logs(to: &Destination, resource: &Resource) -> Built<[SdkLogRecord]> {
    Ok(Box::new(BatchTransport { messages: MessageClient::new(to)?, resource: resource.into() }))
}

struct MessageClient {
    client: Arc<HttpClient>,
    to: Destination,
}

impl MessageClient {
    fn new(to: &Destination) -> Result<Self, Box<dyn std::error::Error>> {
        Ok(Self { client: HttpClient::new(to)?.into(), to: to.clone() })
    }

    fn post<Body: Acknowledgement>(&self, message: impl prost::Message) -> Sending<'static> {
        let (client, request) = (self.client.clone(), self.request(message.encode_to_vec()));
        Box::pin(async move {
            let reply = client.post(request.map_err(|why| Cause::Permanent.because(why))?).await;
            reply::read::<Body>(
                &reply.map_err(|why| Cause::Unreachable.because(with_causes(&*why)))?,
            )
        })
    }

    fn request(&self, mut body: Vec<u8>) -> Result<Request<Bytes>, BoxError> {
        let mut request = Request::post(&self.to.url)
            .header(CONTENT_TYPE, "application/x-protobuf")
            .header(USER_AGENT, concat!("warmline/", env!("CARGO_PKG_VERSION")));
        if self.to.gzip {
            body = gzip::compress(&body)?;
            request = request.header(CONTENT_ENCODING, "gzip");
        }
        Ok(request.body(body.into())?)
    }
}

impl MetricsClient for MessageClient {
    fn export(&self, message: ExportMetricsServiceRequest) -> Sending<'static> {
        self.post::<ExportMetricsServiceResponse>(message)
    }
}

/// Posts spans or log records.
struct BatchTransport {
    messages: MessageClient,
    resource: ResourceAttributesWithSchema,
}

impl Transport<[SpanData]> for BatchTransport {
    fn send<'a>(&'a mut self, spans: &'a [SpanData]) -> Sending<'a> {
        let message = super::spans::message(spans, &self.resource);
        self.messages.post::<ExportTraceServiceResponse>(message)
    }
}

impl Transport<[SdkLogRecord]> for BatchTransport {
    fn send<'a>(&'a mut self, records: &'a [SdkLogRecord]) -> Sending<'a> {
        let message = super::logs::message(records, &self.resource);
        self.messages.post::<ExportLogsServiceResponse>(message)
    }
}
