//! The time of a line.

use std::time::Duration;

/// Processes that share a log don't write in strict order of time.
pub(super) const CLOCK_SLACK: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Stamp {
    /// Since 1970 if the stamp has a date, else since its clock's own zero.
    pub(crate) at: Duration,
    /// The true time is up to this much later.
    pub(crate) resolution: Duration,
    pub(crate) scale: Scale,
    pub(crate) writer: StampAuthor,
    /// Taken from an earlier line, as this one has no time.
    pub(crate) is_stale: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Scale {
    Dated {
        has_year: bool,
        has_zone: bool,
    },
    TimeOfDay,
    /// Since the process started.
    Uptime,
}

/// Whose clock a stamp is from. Two clocks may differ by a zone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum StampAuthor {
    Server,
    Wrapper,
}

impl Stamp {
    /// The time at which we saw a live line, counted from the server's start.
    pub(crate) fn seen(at: Duration) -> Self {
        Self {
            at,
            resolution: Duration::ZERO,
            scale: Scale::Uptime,
            writer: StampAuthor::Wrapper,
            is_stale: false,
        }
    }

    pub(super) fn before(self, length: Option<Duration>) -> Self {
        Self { at: self.at.saturating_sub(length.unwrap_or_default()), ..self }
    }
}
