//! How things end.

use super::kept;

const MAX_REASON_BYTES: usize = 4096;

/// How a load, a phase, a call or a request ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "lowercase"))]
pub enum Outcome {
    /// Returned anything but an `Err`.
    Ok,
    /// Returned an `Err`.
    Error,
    /// Unwound with a panic.
    Panic,
    /// Dropped before it finished.
    Cancelled,
    /// Not ended yet.
    Incomplete,
}

impl Outcome {
    pub const COUNT: usize = Self::Incomplete as usize + 1;

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Error => "error",
            Self::Panic => "panic",
            Self::Cancelled => "cancelled",
            Self::Incomplete => "incomplete",
        }
    }

    pub fn failed(self) -> bool {
        matches!(self, Self::Error | Self::Panic | Self::Cancelled)
    }
}

/// An outcome and, where it is known, the reason for it.
#[derive(Clone, Debug, PartialEq)]
pub struct Ending {
    pub outcome: Outcome,
    pub reason: Option<String>,
}

impl Ending {
    pub fn because(outcome: Outcome, reason: impl AsRef<str>) -> Self {
        Self { outcome, reason: Some(kept(reason.as_ref(), MAX_REASON_BYTES)) }
    }
}

impl From<Outcome> for Ending {
    #[inline]
    fn from(outcome: Outcome) -> Self {
        Self { outcome, reason: None }
    }
}
