//! What `tune` has found out, before it is given a format.

use std::time::Duration;

use serde::Serialize;
use warmline::__private::report::Load;

use crate::diff::Interval;
use crate::fixes::Change;

/// One start that got ready.
#[derive(Clone, Debug)]
pub(super) struct Sample {
    pub(super) load: Load,
    pub(super) seconds: f64,
    /// With all that came before and after it.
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
    /// To the repeats of `--request`, with the seconds that each took.
    pub(super) answers: Vec<Vec<u8>>,
    pub(super) request_seconds: Vec<f64>,
}

/// A fix that this server's start calls for.
#[derive(Clone, Debug)]
pub(super) struct Candidate {
    pub(super) name: String,
    pub(super) risk: String,
    pub(super) change: Change,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Verdict {
    Kept,
    Refused,
    NoGain,
    NotTried,
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct Judged {
    pub(super) name: String,
    pub(super) verdict: Verdict,
    /// In its own trial. Unknown for a fix that was only tried with others.
    pub(super) saves_seconds: Option<f64>,
    pub(super) tried_with: Vec<String>,
    pub(super) reason: String,
    pub(super) risk: String,
}

#[derive(Debug)]
pub(super) struct Findings {
    pub(super) fixes: Vec<Judged>,
    pub(super) kept: Vec<Candidate>,
    /// Neither is empty. They are the same starts if nothing was kept.
    pub(super) before: Vec<Sample>,
    pub(super) after: Vec<Sample>,
    /// Whether those starts took turns with each other, and were made to be reported.
    pub(super) is_confirmed: bool,
    /// Of the seconds saved, at 95%.
    pub(super) saving: Option<Interval>,
    pub(super) notes: Vec<String>,
}

impl Verdict {
    pub(super) fn words(self) -> &'static str {
        match self {
            Self::Kept => "kept",
            Self::Refused => "refused",
            Self::NoGain => "no gain",
            Self::NotTried => "not tried",
        }
    }
}

pub(super) fn seconds(samples: &[Sample]) -> Vec<f64> {
    samples.iter().map(|sample| sample.seconds).collect()
}

/// The start of median length. `samples` must not be empty.
pub(super) fn typical(samples: &[Sample]) -> &Sample {
    let mut sorted = Vec::from_iter(samples);
    sorted.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    sorted[(sorted.len() - 1) / 2]
}
