//! Spans as they would have been exported.

use std::fmt::Write;
use std::time::{Duration, SystemTime};

use opentelemetry::KeyValue;
use opentelemetry::trace::{SpanId, Status};
use opentelemetry_sdk::trace::SpanData;

/// A span that has ended.
#[derive(Clone, Debug)]
pub struct FinishedSpan(SpanData);

fn text_of(attributes: &[KeyValue], key: &str) -> Option<String> {
    let attribute = attributes.iter().rfind(|attribute| attribute.key.as_str() == key)?;
    Some(attribute.value.to_string())
}

impl FinishedSpan {
    pub(super) fn new(span: SpanData) -> Self {
        Self(span)
    }

    pub(super) fn start(&self) -> SystemTime {
        self.0.start_time
    }

    /// The span's name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// How far the recorder's clock moved while it was open.
    pub fn duration(&self) -> Duration {
        self.0.end_time.duration_since(self.0.start_time).unwrap_or_default()
    }

    /// An attribute's value, as text.
    pub fn attribute(&self, key: &str) -> Option<String> {
        text_of(&self.0.attributes, key)
    }

    /// The value of the field `key` in each event that has one.
    pub fn event_fields(&self, key: &str) -> Vec<String> {
        self.0.events.iter().filter_map(|event| text_of(&event.attributes, key)).collect()
    }

    /// If its status is an error, the description, which may be empty.
    pub fn error(&self) -> Option<&str> {
        match &self.0.status {
            Status::Error { description } => Some(description),
            _ => None,
        }
    }

    /// The trace's id, in hexadecimal.
    pub fn trace_id(&self) -> String {
        self.0.span_context.trace_id().to_string()
    }

    /// The parent span's id, in hexadecimal.
    pub fn parent_id(&self) -> Option<String> {
        (self.0.parent_span_id != SpanId::INVALID).then(|| self.0.parent_span_id.to_string())
    }

    fn is_child_of(&self, other: &Self) -> bool {
        let (own, other) = (&self.0, &other.0.span_context);
        own.parent_span_id == other.span_id() && own.span_context.trace_id() == other.trace_id()
    }
}

pub(super) fn tree(spans: &[FinishedSpan]) -> String {
    let roots = spans.iter().filter(|span| !spans.iter().any(|other| span.is_child_of(other)));
    let mut pending: Vec<_> = roots.rev().map(|root| (root, 0)).collect();
    let mut text = String::new();
    while let Some((span, depth)) = pending.pop() {
        let outcome = span.attribute("outcome").filter(|outcome| outcome != "ok");
        let outcome = outcome.map(|outcome| format!(" ({outcome})")).unwrap_or_default();
        let _ = writeln!(text, "{}{}{outcome}", "  ".repeat(depth), span.name());
        let children = spans.iter().filter(|other| other.is_child_of(span));
        pending.extend(children.rev().map(|child| (child, depth + 1)));
    }
    text
}
