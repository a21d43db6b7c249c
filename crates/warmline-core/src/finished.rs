//! A finished load as plain data, for a program that records it with its own metrics library.

use std::time::Duration;

use crate::timeline::Timeline;
use crate::tracker::PART_OF;

/// One attempt to make one model ready, once it has ended.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct FinishedLoad {
    /// The model's name.
    pub model: String,
    /// `ok`, `error`, `panic` or `cancelled`.
    pub outcome: &'static str,
    /// The load's wall time, `boot` included.
    pub duration: Duration,
    /// `miss` if any phase missed, `hit` if all that say so hit, and else `unknown`.
    pub cache: &'static str,
    /// The model inside whose load this one began, as for an adapter.
    pub part_of: Option<String>,
    /// Each phase in order of its first start, and then `unattributed`.
    pub phases: Vec<FinishedPhase>,
    /// Where it failed, if that was in a phase.
    pub failed_phase: Option<String>,
    /// Why it failed.
    pub reason: Option<String>,
}

/// One phase's share of a [`FinishedLoad`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct FinishedPhase {
    /// Such as `download`.
    pub name: String,
    /// The union of its spans, each less the other phases inside it.
    pub duration: Duration,
    /// As for the load, or `incomplete` if it outlived a load that succeeded.
    pub outcome: &'static str,
}

impl FinishedLoad {
    pub(crate) fn of(load: &Timeline) -> Self {
        let phases = load.phase_times(Duration::ZERO).into_iter().map(|phase| FinishedPhase {
            name: phase.phase.into(),
            duration: phase.time,
            outcome: phase.outcome.as_str(),
        });
        let failure = load.failure();
        Self {
            model: load.model.clone(),
            outcome: load.root().ending.outcome.as_str(),
            duration: load.total(Duration::ZERO),
            cache: load.cache(),
            part_of: load.root().attributes.text(PART_OF).map(String::from),
            phases: phases.collect(),
            failed_phase: failure.as_ref().and_then(|failure| failure.phase).map(String::from),
            reason: failure.map(|failure| failure.reason.into()),
        }
    }
}
