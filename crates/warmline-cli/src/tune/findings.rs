//! What `tune` has found out, before it is given a format.

use std::time::Duration;

use serde::Serialize;
use warmline::__private::report::Load;

use crate::diff::Interval;
use crate::fixes::ConfigChange;

/// One start that got ready.
#[derive(Clone, Debug)]
pub(super) struct TimedStart {
    pub(super) load: Load,
    pub(super) seconds: f64,
    /// The wall time of the start with its preparation, inspection and stop.
    pub(super) took: Duration,
    pub(super) inspection: Inspection,
    /// Whether a kept cache was filled again.
    pub(super) missed_a_cache: bool,
}

/// A server just after it got ready.
#[derive(Clone, Debug, Default)]
pub(super) struct Inspection {
    pub(super) command_lines: Vec<Vec<String>>,
    pub(super) memory_bytes: Option<u64>,
    /// The answers to the repeats of `--request`, and then the seconds that each took.
    pub(super) answers: Vec<Vec<u8>>,
    pub(super) request_seconds: Vec<f64>,
}

/// A fix that this server's start calls for.
#[derive(Clone, Debug)]
pub(super) struct Candidate {
    pub(super) name: String,
    pub(super) risk: String,
    pub(super) change: ConfigChange,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum FixVerdict {
    Kept,
    Refused,
    NoGain,
    NotTried,
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct FixResult {
    pub(super) name: String,
    pub(super) verdict: FixVerdict,
    /// The saving in the fix's own trial. Unknown for a fix that was only tried with others.
    pub(super) saves_seconds: Option<f64>,
    pub(super) tried_with: Vec<String>,
    pub(super) reason: String,
    pub(super) risk: String,
}

#[derive(Debug)]
pub(super) struct TuneFindings {
    pub(super) fixes: Vec<FixResult>,
    pub(super) kept: Vec<Candidate>,
    /// The starts without and with the kept fixes. Never empty, and equal if none was kept.
    pub(super) before: Vec<TimedStart>,
    pub(super) after: Vec<TimedStart>,
    /// Whether `before` and `after` took turns with each other, and were made to be reported.
    pub(super) is_confirmed: bool,
    /// The 95% confidence interval of the seconds saved.
    pub(super) saving: Option<Interval>,
    pub(super) notes: Vec<String>,
}

impl FixVerdict {
    pub(super) fn words(self) -> &'static str {
        match self {
            Self::Kept => "kept",
            Self::Refused => "refused",
            Self::NoGain => "no gain",
            Self::NotTried => "not tried",
        }
    }
}

pub(super) fn seconds(starts: &[TimedStart]) -> Vec<f64> {
    starts.iter().map(|start| start.seconds).collect()
}

/// The start of median length. `samples` must not be empty.
pub(super) fn median_start(starts: &[TimedStart]) -> &TimedStart {
    let mut sorted = Vec::from_iter(starts);
    sorted.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    sorted[(sorted.len() - 1) / 2]
}
