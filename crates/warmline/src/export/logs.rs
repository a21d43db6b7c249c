//! Log records for OTLP: one for each finished phase and load, and the program's `tracing` events.

use std::sync::Arc;
use std::time::Duration;

use opentelemetry::InstrumentationScope;
use opentelemetry::logs::{AnyValue, LogRecord, Logger, LoggerProvider, Severity};
use opentelemetry::trace::TraceFlags;
use opentelemetry_appender_tracing::layer::OpenTelemetryTracingBridge;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::logs::{LogProcessor, SdkLogRecord, SdkLogger, SdkLoggerProvider};
use warmline_core::SCOPE;
use warmline_core::clock::Clock;
use warmline_core::drops::{Drops, Reason};
use warmline_core::timeline::evidence::seconds;
use warmline_core::timeline::{Attribute, Outcome, ROOT, SpanIndex, Timeline};
use warmline_core::tracker::Observer;

use super::lanes::{Lane, Lanes, LossReasons};
use crate::settings::otel::Batching;
use crate::traces::is_our_thread;

const LOSSES: LossReasons = LossReasons {
    items: "log records",
    queue_full: Reason::LogRecordQueueFull,
    export_failed: Reason::LogExportFailed,
    rejected: Reason::LogRejected,
};

#[derive(Clone, Debug)]
pub(crate) struct LogQueue {
    pub(super) lanes: Arc<Lanes<SdkLogRecord>>,
    provider: SdkLoggerProvider,
    logger: SdkLogger,
}

impl LogQueue {
    pub(crate) fn new(batching: Batching, drops: Arc<Drops>) -> Self {
        let lanes = Lanes::new(batching, LOSSES, drops);
        let provider =
            SdkLoggerProvider::builder().with_log_processor(Events(lanes.clone())).build();
        Self { lanes, logger: provider.logger(SCOPE), provider }
    }

    /// The layer that makes a record of each event.
    pub(crate) fn layer(&self) -> OpenTelemetryTracingBridge<SdkLoggerProvider, SdkLogger> {
        OpenTelemetryTracingBridge::new(&self.provider)
    }
}

impl Observer for LogQueue {
    fn span_ended(&self, load: &Timeline, index: SpanIndex) {
        let span = &load.spans()[index];
        let (length, outcome) = (span.length(Duration::ZERO), span.ending.outcome);
        let severity = if outcome == Outcome::Ok { Severity::Info } else { Severity::Warn };
        let reason = load.reason_for_failure(index);
        let (event, what) = match index {
            ROOT => ("warmline.load.ended", "load"),
            _ => ("warmline.phase.ended", span.name.as_str()),
        };
        let (model, outcome, seconds) = (&load.model, outcome.as_str(), seconds(length));
        let mut body = format!("{what} of {model}: {outcome} after {seconds:.3} s");
        body.extend(reason.into_iter().flat_map(|reason| [": ", reason]));

        let mut record = self.logger.create_log_record();
        record.set_event_name(event);
        record.set_body(body.into());
        record.set_severity_number(severity);
        record.set_severity_text(severity.name());
        record.set_timestamp(load.started_at + span.start + length);
        record.set_observed_timestamp(Clock::System.wall());
        record.set_trace_context(load.trace_id.into(), span.id.into(), Some(TraceFlags::SAMPLED));
        for (key, value) in load.exported_attributes(index) {
            if key != "seconds" {
                record.add_attribute(key, any_value(value));
            }
        }
        record.add_attribute("seconds", seconds);
        self.lanes.push(Lane::StartUp, record);
    }
}

fn any_value(attribute: Attribute) -> AnyValue {
    match attribute {
        Attribute::Text(text) => text.into(),
        Attribute::Integer(number) => number.into(),
        Attribute::Float(number) => number.into(),
        Attribute::Flag(flag) => flag.into(),
    }
}

#[derive(Debug)]
struct Events(Arc<Lanes<SdkLogRecord>>);

impl LogProcessor for Events {
    /// Skips our own events, which repeat the load's records, and our threads' events, which would
    /// make exporting feed itself.
    fn event_enabled(&self, _: Severity, target: &str, _: Option<&str>) -> bool {
        target != SCOPE && !is_our_thread()
    }

    fn emit(&self, record: &mut SdkLogRecord, _: &InstrumentationScope) {
        self.0.push(Lane::Ordinary, record.clone());
    }

    /// Does nothing: only we have the provider, and `Telemetry` sends what is left.
    fn force_flush(&self) -> OTelSdkResult {
        Ok(())
    }

    fn shutdown_with_timeout(&self, _: Duration) -> OTelSdkResult {
        Ok(())
    }
}
