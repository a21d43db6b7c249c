//! Log records as OTLP's message, without their secrets.

use opentelemetry::InstrumentationScope;
use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::common::v1::AnyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::logs::v1::LogRecord;
use opentelemetry_proto::transform::common::tonic::ResourceAttributesWithSchema;
use opentelemetry_proto::transform::logs::tonic::group_logs_by_resource_and_scope;
use opentelemetry_sdk::logs::{LogBatch, SdkLogRecord};
use warmline_core::secrets::{names_a_secret, redacted};

pub(super) fn message(
    records: &[SdkLogRecord],
    resource: &ResourceAttributesWithSchema,
) -> ExportLogsServiceRequest {
    // An event's target takes the place of this name.
    let scope = InstrumentationScope::builder(warmline_core::SCOPE).build();
    let records: Vec<_> = records.iter().map(|record| (record, &scope)).collect();
    let mut resource_logs = group_logs_by_resource_and_scope(&LogBatch::new(&records), resource);
    let scopes = resource_logs.iter_mut().flat_map(|resource| &mut resource.scope_logs);
    scopes.flat_map(|scope| &mut scope.log_records).for_each(redact);
    ExportLogsServiceRequest { resource_logs }
}

/// Redacts a record. An event in a phase is also on that phase's span, where it is redacted too.
fn redact(record: &mut LogRecord) {
    let redact_text = |value: &mut Option<AnyValue>| {
        if let Some(AnyValue { value: Some(Value::StringValue(text)) }) = value {
            *text = redacted(text);
        }
    };
    redact_text(&mut record.body);
    for attribute in &mut record.attributes {
        if names_a_secret(&attribute.key) {
            attribute.value = Some(AnyValue { value: Some(Value::StringValue("…".into())) });
        } else {
            redact_text(&mut attribute.value);
        }
    }
}
