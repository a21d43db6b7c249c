//! A timeline's span as OTel exports it, so that the trace and the report can't disagree.

use std::time::Duration;

use opentelemetry::trace::{Event, Link, SpanContext, SpanId, SpanKind, Status, TraceFlags};
use opentelemetry::{Array, InstrumentationScope, KeyValue, Value};
use opentelemetry_sdk::trace::{SpanData, SpanLinks};
use warmline_core::ids::Ids;
use warmline_core::secrets::{names_a_secret, redacted};
use warmline_core::timeline::{Attribute, SpanIndex, Timeline};

use crate::wire::{LINKED_TRACEPARENT, PARENT_TRACEPARENT, parse_traceparent};

pub(super) fn span_data(load: &Timeline, index: SpanIndex) -> SpanData {
    let span = &load.spans()[index];
    let mut attributes = load.exported_attributes(index);
    attributes.remove(PARENT_TRACEPARENT);
    let attributes = attributes.into_iter().map(|(key, value)| {
        let value = match value {
            Attribute::Text(text) => Value::from(text),
            Attribute::Integer(number) => Value::I64(number),
            Attribute::Float(number) => Value::F64(number),
            Attribute::Flag(flag) => Value::Bool(flag),
        };
        KeyValue::new(key, value)
    });
    let start_time = load.started_at + span.start;
    let mut links = SpanLinks::default();
    if let Some(ids) = span.attributes.text(LINKED_TRACEPARENT).and_then(parse_traceparent) {
        links.links.push(Link::with_context(sampled(ids, true)));
    }
    let remote_parent = span.attributes.text(PARENT_TRACEPARENT).and_then(parse_traceparent);
    let parent = span.parent.map(|parent| load.spans()[parent].id);
    SpanData {
        span_context: sampled(Ids { trace: load.trace_id, span: span.id }, false),
        parent_span_id: parent
            .or(remote_parent.map(|ids| ids.span))
            .map_or(SpanId::INVALID, Into::into),
        parent_span_is_remote: parent.is_none() && remote_parent.is_some(),
        span_kind: SpanKind::Internal,
        name: span.name.clone().into(),
        start_time,
        end_time: start_time + span.length(Duration::ZERO),
        attributes: attributes.collect(),
        dropped_attributes_count: 0,
        events: Default::default(),
        links,
        status: match load.reason_for_failure(index) {
            Some(reason) => Status::error(reason.to_owned()),
            None => Status::Unset,
        },
        instrumentation_scope: InstrumentationScope::builder(warmline_core::SCOPE).build(),
    }
}

fn sampled(Ids { trace, span }: Ids, is_remote: bool) -> SpanContext {
    SpanContext::new(trace.into(), span.into(), TraceFlags::SAMPLED, is_remote, Default::default())
}

/// Redacts a span's event, which comes straight from `tracing` and not through a timeline.
pub(super) fn redact(event: &mut Event) {
    event.name = redacted(&event.name).into();
    for KeyValue { key, value, .. } in &mut event.attributes {
        match value {
            _ if names_a_secret(key.as_str()) => *value = "…".into(),
            Value::String(text) => *text = redacted(text.as_str()).into(),
            Value::Array(Array::String(texts)) => {
                for text in texts {
                    *text = redacted(text.as_str()).into();
                }
            }
            _ => {}
        }
    }
}
