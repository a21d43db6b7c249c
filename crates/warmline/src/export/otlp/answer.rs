//! What came of one export, whichever protocol carried it.

use std::time::Duration;

pub(crate) type ExportResult = Result<Receipt, SendError>;

/// The Collector took the export, or a part of it. OTLP forbids sending the rest again.
#[derive(Debug, Default)]
pub(crate) struct Receipt {
    /// How many spans, data points or log records the Collector rejected.
    pub(crate) rejected: usize,
    /// The Collector's reason, or a warning.
    pub(crate) remark: String,
}

#[derive(Debug)]
pub(crate) struct SendError {
    pub(crate) cause: Cause,
    pub(crate) why: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Cause {
    /// Nobody answered.
    Unreachable,
    /// The Collector asks for a retry, and may say after how long.
    Busy(Option<Duration>),
    /// The Collector has not read the data, and reads none until somebody mends a setting or a
    /// route.
    Refused,
    TooLarge,
    /// OTLP forbids another try: the data is bad, or some of it may have been taken.
    Permanent,
}

impl Cause {
    pub(super) fn because(self, why: impl ToString) -> SendError {
        SendError { cause: self, why: why.to_string() }
    }

    /// Whether a later try can succeed with nobody's help.
    pub(crate) fn is_transient(self) -> bool {
        matches!(self, Self::Unreachable | Self::Busy(_))
    }
}

#[cfg(any(feature = "otlp-http", feature = "otlp-grpc"))]
mod from_replies {
    use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceResponse;
    use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceResponse;
    use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;

    use super::Receipt;

    impl From<ExportTraceServiceResponse> for Receipt {
        fn from(reply: ExportTraceServiceResponse) -> Self {
            let part = reply.partial_success.unwrap_or_default();
            let rejected = part.rejected_spans.try_into().unwrap_or(0);
            Self { rejected, remark: part.error_message }
        }
    }

    impl From<ExportLogsServiceResponse> for Receipt {
        fn from(reply: ExportLogsServiceResponse) -> Self {
            let part = reply.partial_success.unwrap_or_default();
            let rejected = part.rejected_log_records.try_into().unwrap_or(0);
            Self { rejected, remark: part.error_message }
        }
    }

    impl From<ExportMetricsServiceResponse> for Receipt {
        fn from(reply: ExportMetricsServiceResponse) -> Self {
            let part = reply.partial_success.unwrap_or_default();
            let rejected = part.rejected_data_points.try_into().unwrap_or(0);
            Self { rejected, remark: part.error_message }
        }
    }
}
