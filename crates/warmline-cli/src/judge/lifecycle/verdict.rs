//! The verdict that a state and the facts allow.

use std::time::Duration;

use warmline::__private::timeline::{Ending, Outcome};

use super::{Facts, Gate, Lifecycle, LogMode, OpenWork, ReadyEvidence, ReadySignal};
use crate::judge::Doubt;

/// How long a line that was sent to our socket before the probe's answer may take to be read.
pub(crate) const IN_FLIGHT: Duration = Duration::from_millis(50);
/// The longest pause between two phases of one piece of work.
pub(crate) const QUIET: Duration = Duration::from_secs(1);
/// How long to wait for the end of a phase that may never be marked.
pub(crate) const PHASE_PATIENCE: Duration = Duration::from_secs(10);
/// How long to wait for the end of a log's step that may never be logged.
const STEP_PATIENCE: Duration = Duration::from_secs(60);
/// A failure stands once nobody has tried again for this long, or after this many tries.
const RETRY_WITHIN: Duration = Duration::from_secs(5);
const MAX_TRIES: usize = 3;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Verdict {
    pub(crate) at: Duration,
    pub(crate) ending: Ending,
    pub(crate) doubt: Option<Doubt>,
    /// The server was serving, but never said when it became ready, so `at` is a lower bound.
    pub(crate) missed_ready: bool,
}

impl Verdict {
    pub(super) fn new(at: Duration, ending: Ending) -> Self {
        Self { at, ending, doubt: None, missed_ready: false }
    }

    fn ready(at: Duration, doubt: Option<Doubt>) -> Self {
        Self { doubt, ..Self::new(at, Outcome::Ok.into()) }
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.ending.outcome == Outcome::Ok
    }
}

impl ReadyEvidence {
    fn verdict(&self) -> Verdict {
        let missed_ready = self.is_request && self.unfinished.is_none();
        Verdict { missed_ready, ..Verdict::ready(self.at, self.doubt()) }
    }

    /// How long to wait for an observation that overrules this sign.
    pub(super) fn patience(&self, pace: LogMode) -> Duration {
        let lacks_only_its_announcement = !self.is_request && self.unfinished.is_none();
        Duration::from_secs(match (pace, lacks_only_its_announcement) {
            (LogMode::Live, true) => 5,
            (LogMode::Live, false) | (LogMode::Saved, true) => 60,
            (LogMode::Saved, false) => 3600,
        })
    }
}

/// How long a ready line can be taken back. A saved log's times may be in whole seconds.
fn retraction_time(facts: &Facts<'_>) -> Duration {
    match facts.pace {
        _ if !facts.can_retract => Duration::ZERO,
        LogMode::Live => Duration::from_millis(300),
        LogMode::Saved => Duration::from_secs(2),
    }
}

/// The verdict while the server runs, if it is sure by `now`.
pub(super) fn so_far(state: &Lifecycle, facts: &Facts<'_>, now: Duration) -> Option<Verdict> {
    if let Lifecycle::Failing { at, ending, .. } = state
        && has_stopped_trying(facts, *at, now)
    {
        return Some(Verdict::new(*at, ending.clone()));
    }
    match (facts.ready_signal, state) {
        (ReadySignal::Gate, _) => at_gate(state, facts, now),
        (_, Lifecycle::Ready { at }) => {
            of_word(state, facts).filter(|_| now >= *at + retraction_time(facts))
        }
        (ReadySignal::Word, Lifecycle::Unconfirmed(sign)) => {
            (now >= sign.seen_at + sign.patience(facts.pace)).then(|| sign.verdict())
        }
        (ReadySignal::Word, _) => None,
        (ReadySignal::LastPhase | ReadySignal::WordOrLastPhase, _) => {
            let quiet =
                if facts.ready_signal == ReadySignal::LastPhase { QUIET } else { PHASE_PATIENCE };
            (facts.work == OpenWork::Idle && now >= facts.last_step + quiet).then(|| of_work(facts))
        }
    }
}

/// A server such as TorchServe stays up, and tries a broken model again and again.
fn has_stopped_trying(facts: &Facts<'_>, failed_at: Duration, now: Duration) -> bool {
    let is_left = !facts.retries.is_trying && now >= failed_at + RETRY_WITHIN;
    facts.pace == LogMode::Live
        && facts.is_server_up
        && facts.retries.failures > 0
        && (is_left || facts.retries.failures >= MAX_TRIES)
}

fn at_gate(state: &Lifecycle, facts: &Facts<'_>, now: Duration) -> Option<Verdict> {
    match facts.gate {
        Gate::Passed { at } => {
            let may_go_on = facts.last_step > at && state.ready_at().is_none();
            if now < at + IN_FLIGHT || (may_go_on && now < facts.last_step + QUIET) {
                return None;
            }
            after_probe(state, facts, at, now)
        }
        Gate::RequestDue { since } => {
            after_probe(state, facts, since, now).filter(|verdict| !verdict.is_ready())
        }
        Gate::AnsweredByAnother => {
            let said = of_word(state, facts).filter(|said| now >= said.at + PHASE_PATIENCE)?;
            Some(Verdict::ready(said.at, Some(Doubt::ProbeOfAnother)))
        }
        Gate::NoProbe | Gate::Probing | Gate::Requesting => None,
    }
}

/// The probe has answered, but it doesn't outvote a model that is still loading or has failed.
pub(super) fn after_probe(
    state: &Lifecycle,
    facts: &Facts<'_>,
    answered: Duration,
    now: Duration,
) -> Option<Verdict> {
    let at = answered.max(facts.last_step).max(state.ready_at().unwrap_or_default());
    let unfinished = |step: &str, patience: Duration| {
        let doubt = Doubt::ProbedDuring { step: step.into() };
        (now >= at + patience).then(|| Verdict::ready(at, Some(doubt)))
    };
    match (facts.work, facts.failed_phase) {
        (OpenWork::Model | OpenWork::ClientPhase(_), _) => None,
        (OpenWork::Step(step), _) => unfinished(step, STEP_PATIENCE),
        (OpenWork::PrintedPhase(phase), _) => unfinished(phase, PHASE_PATIENCE),
        (OpenWork::Idle, Some(failed)) if state.ready_at().is_none() => {
            if now < facts.last_step + RETRY_WITHIN {
                None
            } else if failed.is_essential {
                Some(Verdict::new(facts.last_step, failed.ending.clone()))
            } else {
                Some(Verdict::ready(at, Some(Doubt::ProbedDespite { phase: failed.phase.clone() })))
            }
        }
        (OpenWork::Idle, _) => Some(Verdict::ready(at, None)),
    }
}

/// The verdict by the server's own word, once no worker is still loading.
fn of_word(state: &Lifecycle, facts: &Facts<'_>) -> Option<Verdict> {
    let doubt = match facts.work {
        OpenWork::Model => return None,
        OpenWork::PrintedPhase(phase) | OpenWork::ClientPhase(phase) => {
            Some(Doubt::ReadyDuring { phase: phase.into() })
        }
        OpenWork::Idle | OpenWork::Step(_) => None,
    };
    Some(Verdict::ready(state.ready_at()?, doubt))
}

/// A load that is nothing but its phases ends as the last of them did.
pub(super) fn of_work(facts: &Facts<'_>) -> Verdict {
    let failed = facts.failed_phase.map(|failed| failed.ending.clone());
    Verdict::new(facts.last_step, failed.unwrap_or(Outcome::Ok.into()))
}

pub(super) fn at_cut(state: Lifecycle, reason: String, now: Duration) -> Verdict {
    match state {
        Lifecycle::Loading => Verdict::new(now, Ending::because(Outcome::Incomplete, reason)),
        Lifecycle::Failing { at, ending, doubt } => Verdict { doubt, ..Verdict::new(at, ending) },
        Lifecycle::Unconfirmed(sign) => sign.verdict(),
        Lifecycle::Ready { at } => Verdict::ready(at, None),
        Lifecycle::Over(verdict) => verdict,
    }
}

pub(super) fn at_exit(
    state: &Lifecycle,
    facts: &Facts<'_>,
    exit: Ending,
    now: Duration,
) -> Verdict {
    let is_idle = facts.work == OpenWork::Idle;
    let has_crashed = !matches!(exit.outcome, Outcome::Ok | Outcome::Cancelled);
    // Nothing more can happen, so whatever was waiting for that is now sure.
    let sure = match (facts.ready_signal, facts.gate, state) {
        // A server that is stopped between two tries has still failed to load its model.
        (_, _, Lifecycle::Failing { ending, .. }) if facts.retries.failures > 0 && !has_crashed => {
            Some(Verdict::new(now, ending.clone()))
        }
        (ReadySignal::Gate, Gate::Passed { at }, _)
            if exit.outcome == Outcome::Ok || (is_idle && !has_crashed) =>
        {
            after_probe(state, facts, at, now + STEP_PATIENCE)
        }
        (ReadySignal::Gate, ..) => None,
        (_, _, Lifecycle::Ready { .. }) => of_word(state, facts),
        (_, _, Lifecycle::Unconfirmed(sign)) if !has_crashed => Some(sign.verdict()),
        (_, _, Lifecycle::Unconfirmed(sign)) if sign.unfinished.is_none() => {
            let failure = Verdict::new(now, cut_short(facts, exit.clone()));
            Some(Verdict { doubt: Some(Doubt::FailedAfterReady), ..failure })
        }
        (ReadySignal::LastPhase | ReadySignal::WordOrLastPhase, ..) if is_idle => {
            Some(of_work(facts))
        }
        _ => None,
    };
    sure.unwrap_or_else(|| Verdict::new(now, cut_short(facts, exit)))
}

/// The ending of a load whose server has exited before it was over.
fn cut_short(facts: &Facts<'_>, exit: Ending) -> Ending {
    let mut reasons = Vec::from_iter(facts.lost_phases.iter().map(String::as_str).take(3));
    if exit.outcome == Outcome::Ok && facts.ready_signal == ReadySignal::Gate {
        reasons.push(match facts.gate {
            Gate::RequestDue { .. } | Gate::Requesting => "exited before --request was answered",
            Gate::Passed { .. } => "exited before the model was loaded",
            _ => "exited before the probe succeeded",
        });
    } else if exit.outcome == Outcome::Ok
        && exit.reason.is_some()
        && matches!(facts.work, OpenWork::PrintedPhase(_) | OpenWork::ClientPhase(_))
    {
        reasons.push("exited in the middle of a phase");
    }
    let outcome = match exit.outcome {
        Outcome::Ok if reasons.is_empty() => return Outcome::Ok.into(),
        Outcome::Ok => Outcome::Error,
        other => other,
    };
    reasons.extend(exit.reason.as_deref());
    if reasons.is_empty() { outcome.into() } else { Ending::because(outcome, reasons.join("; ")) }
}
