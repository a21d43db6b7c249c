//! The life of one load. Nothing else decides when a load is over, or how it ended.
//!
//! ```text
//!            ┌─► Failing ─────┐      a step that ends leads back to Loading
//! Loading ───┼─► Unconfirmed ─┼─► Over
//!            └─► Ready ───────┘
//! ```
//!
//! Some verdicts take a while to be sure of. They are dated back, so the wait adds to no figure.

mod facts;
#[cfg(test)]
mod tests;
mod verdict;

use std::time::Duration;

use warmline::__private::timeline::{Ending, Outcome};

pub(crate) use facts::{Facts, FailedPhase, Gate, LogMode, OpenWork, ReadySignal, Retries};
pub(crate) use verdict::{IN_FLIGHT, PHASE_PATIENCE, QUIET, Verdict};

use super::Doubt;

/// A server that fails this soon after its first request was still warming up with it.
const WARM_UP: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Lifecycle {
    #[default]
    Loading,
    /// The log has said that the load failed. A later step would prove that wrong.
    Failing {
        at: Duration,
        ending: Ending,
        doubt: Option<Doubt>,
    },
    /// Something suggests that the load is ready. A further step or a stated end would overrule
    /// that.
    Unconfirmed(ReadyEvidence),
    /// The server has said that it is ready. The probe or other workers may be still to come.
    Ready {
        at: Duration,
    },
    Over(Verdict),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ReadyEvidence {
    /// The sign is a served request, and not a ready line.
    pub(crate) is_request: bool,
    /// The load's end, if the sign is right.
    at: Duration,
    seen_at: Duration,
    /// A step that should have ended first.
    unfinished: Option<String>,
}

/// What a source saw of one load.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Observation {
    StepBegan,
    StepEnded,
    /// A line says that the start failed or was told to stop.
    Failed(Ending),
    /// The load has failed, and will not be tried again.
    GaveUp(Ending),
    /// The server says that it is ready, in a way that no other program could.
    Ready,
    /// A ready line in the log, which a sidecar may have printed.
    ReadyLine {
        unfinished: Option<String>,
        is_announced: bool,
    },
    /// The log shows a request being served.
    Serving {
        unfinished: Option<String>,
        last_marker: Duration,
    },
    /// Phases of some other work have begun.
    OtherWorkBegan,
    Unloaded,
    /// The last process that was loading the model has gone.
    WorkersLeft(Ending),
    /// Time has passed, or the facts have changed.
    Tick,
    Exited(Ending),
    /// Nothing more will be seen of the load, for this reason.
    CutOff(String),
}

impl Lifecycle {
    pub(crate) fn on(self, observation: Observation, facts: &Facts<'_>, now: Duration) -> Self {
        use Observation::*;
        let over = |ending| Self::Over(Verdict::new(now, ending));
        let is_idle = facts.work == OpenWork::Idle;
        let ends_with_its_work =
            matches!(facts.ready_signal, ReadySignal::LastPhase | ReadySignal::WordOrLastPhase);
        match (self, observation) {
            (over @ Self::Over(_), _) => over,
            (_, GaveUp(ending)) => over(ending),
            (state, Tick) => verdict::so_far(&state, facts, now).map_or(state, Self::Over),
            (state, Exited(exit)) => Self::Over(verdict::at_exit(&state, facts, exit, now)),
            (state, CutOff(reason)) => Self::Over(verdict::at_cut(state, reason, now)),

            (_, OtherWorkBegan) if ends_with_its_work && is_idle => {
                Self::Over(verdict::of_work(facts))
            }
            (_, Unloaded) if facts.ready_signal == ReadySignal::LastPhase && is_idle => {
                Self::Over(verdict::of_work(facts))
            }
            (_, Unloaded) if facts.ready_signal != ReadySignal::Gate && is_idle => {
                over(Ending::because(Outcome::Cancelled, "unloaded before it was ready"))
            }
            // Until one worker is ready, a launcher may yet start others.
            (Self::Ready { .. }, WorkersLeft(ending))
                if facts.ready_signal == ReadySignal::Word =>
            {
                over(ending)
            }
            (_, WorkersLeft(ending)) if ends_with_its_work => over(ending),
            (state, OtherWorkBegan | Unloaded | WorkersLeft(_)) => state,

            (Self::Ready { at }, Ready | ReadyLine { unfinished: None, .. }) => {
                Self::Ready { at: at.max(now) }
            }
            (ready @ Self::Ready { .. }, _) => ready,
            (_, Ready | ReadyLine { unfinished: None, is_announced: true }) => {
                Self::Ready { at: now }
            }
            (_, ReadyLine { unfinished, .. }) => Self::Unconfirmed(ReadyEvidence {
                is_request: false,
                at: now,
                seen_at: now,
                unfinished,
            }),
            (unconfirmed @ Self::Unconfirmed(_), Serving { .. }) => unconfirmed,
            // Another model or program may be serving, while this load is known to be failing.
            (failing @ Self::Failing { .. }, Serving { unfinished: Some(_), .. }) => failing,
            (_, Serving { unfinished, last_marker }) => Self::Unconfirmed(ReadyEvidence {
                is_request: true,
                at: last_marker,
                seen_at: now,
                unfinished,
            }),

            (Self::Unconfirmed(sign), Failed(ending)) => {
                let is_error = ending.outcome == Outcome::Error;
                let fails_its_warm_up = is_error && sign.is_request && now < sign.seen_at + WARM_UP;
                if sign.unfinished.is_some() || fails_its_warm_up {
                    Self::Failing { at: now, ending, doubt: sign.doubt() }
                } else if is_error && now < sign.seen_at + sign.patience(facts.pace) {
                    Self::Failing { at: now, ending, doubt: Some(Doubt::FailedAfterReady) }
                } else {
                    Self::Unconfirmed(sign)
                }
            }
            // Being told to stop sets off errors, which are not the reason.
            (Self::Failing { ending: first, doubt, .. }, Failed(ending)) => {
                let ending = if ending.outcome == Outcome::Cancelled { ending } else { first };
                Self::Failing { at: now, ending, doubt }
            }
            (Self::Loading, Failed(ending)) => Self::Failing { at: now, ending, doubt: None },
            (Self::Failing { ending, doubt, .. }, StepBegan) => {
                Self::Failing { at: now, ending, doubt }
            }
            (_, StepBegan | StepEnded) => Self::Loading,
        }
    }

    /// When the server itself said that it was ready.
    pub(crate) fn ready_at(&self) -> Option<Duration> {
        match self {
            Self::Ready { at } => Some(*at),
            _ => None,
        }
    }

    pub(super) fn is_failing(&self) -> bool {
        matches!(self, Self::Failing { .. })
    }

    /// The verdict, if the probe that answered at `answered` is all that is needed.
    pub(super) fn after_probe(
        &self,
        facts: &Facts<'_>,
        answered: Duration,
        now: Duration,
    ) -> Option<Verdict> {
        verdict::after_probe(self, facts, answered, now)
    }
}

impl ReadyEvidence {
    fn doubt(&self) -> Option<Doubt> {
        self.unfinished.clone().map(|step| Doubt::ReadyBefore { step })
    }
}
