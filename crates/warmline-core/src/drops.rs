//! The count behind `warmline_dropped_total`.

use std::fmt::Display;
use std::sync::Mutex;

use crate::console::Throttle;
use crate::stripes::StripedSum;
use crate::sync::lock;

macro_rules! reasons {
    ($($(#[$doc:meta])* $reason:ident = $label:literal,)*) => {
        /// Why something was not recorded as it was given.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Reason {
            $($(#[$doc])* $reason,)*
        }

        pub const REASONS: &[&str] = &[$($label),*];
    };
}

reasons! {
    BadValue = "bad_value",
    WrongUnit = "wrong_unit",
    WrongKind = "wrong_kind",
    WrongDimensions = "wrong_dimensions",
    Undeclared = "undeclared",
    /// Left out of a scrape, as another metric has its name or its labels there.
    NameClash = "name_clash",
    BadLine = "bad_line",
    LineTooLong = "line_too_long",
    ClientDropped = "client_dropped",
    /// Recorded, but in the overflow series.
    SeriesLimit = "series_limit",
    /// Recorded, but in the overflow series.
    LabelTooLong = "label_too_long",
    AutoDetectLimit = "auto_detect_limit",
    SpanLimit = "span_limit",
    AttributeLimit = "attribute_limit",
    /// A finished load left the report, to make room.
    LoadLimit = "load_limit",
    Untracked = "untracked",
    SpanQueueFull = "span_queue_full",
    SpanExportFailed = "span_export_failed",
    SpanRejected = "span_rejected",
    MetricQueueFull = "metric_queue_full",
    MetricExportFailed = "metric_export_failed",
    MetricRejected = "metric_rejected",
    LogRecordQueueFull = "log_record_queue_full",
    LogExportFailed = "log_export_failed",
    LogRejected = "log_rejected",
    CallbackPanicked = "callback_panicked",
    LogQueueFull = "log_queue_full",
    WriteFailed = "write_failed",
    OutputUnread = "output_unread",
}

/// The losses by reason. They are counted outside the cache, because losing a log line must not
/// write a log line.
#[derive(Debug)]
pub struct Drops {
    totals: [StripedSum; REASONS.len()],
    throttles: [Throttle; REASONS.len()],
    published: Mutex<[f64; REASONS.len()]>,
}

impl Default for Drops {
    fn default() -> Self {
        Self {
            totals: std::array::from_fn(|_| StripedSum::new()),
            throttles: std::array::from_fn(|_| Throttle::new()),
            published: Mutex::new([0.0; REASONS.len()]),
        }
    }
}

impl Drops {
    pub fn count(&self, reason: Reason, items: usize) {
        self.totals[reason as usize].add(items as f64);
    }

    /// Counts a loss, and warns unless this reason has had a warning in the last minute.
    pub fn report<M: Display>(&self, reason: Reason, items: usize, message: impl FnOnce() -> M) {
        self.count(reason, items);
        self.throttles[reason as usize].warn(message);
    }

    /// As [`report`](Self::report), for a loss that will go on and that needs no action.
    pub fn report_once<M: Display>(
        &self,
        reason: Reason,
        items: usize,
        message: impl FnOnce() -> M,
    ) {
        let is_first = self.totals[reason as usize].total() == 0.0;
        if is_first { self.report(reason, items, message) } else { self.count(reason, items) }
    }

    pub fn total(&self) -> f64 {
        self.totals.iter().map(StripedSum::total).sum()
    }

    /// Calls `add` with each reason's increase since the last call.
    pub fn publish(&self, mut add: impl FnMut(&'static str, f64)) {
        let mut published = lock(&self.published);
        for ((reason, total), published) in REASONS.iter().zip(&self.totals).zip(&mut *published) {
            let total = total.total();
            if total > *published {
                add(reason, total - std::mem::replace(published, total));
            }
        }
    }
}
