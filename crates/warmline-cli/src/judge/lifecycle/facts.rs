//! What the sources know of a load's surroundings. Each time counts from the load's start.

use std::time::Duration;

use warmline::__private::timeline::Ending;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Facts<'a> {
    pub(crate) ready_signal: ReadySignal,
    pub(crate) gate: Gate,
    pub(crate) pace: LogMode,
    /// Whether the server's log or its probe has said that it takes requests.
    pub(crate) is_server_up: bool,
    /// Whether the server has a line that takes its ready line back.
    pub(crate) can_retract: bool,
    pub(crate) work: OpenWork<'a>,
    /// When a step or a phase last began or ended.
    pub(crate) last_step: Duration,
    /// The last outermost phase to end, if it failed.
    pub(crate) failed_phase: Option<&'a FailedPhase>,
    /// The reasons of the phases whose process died in them, and that nobody has begun again.
    pub(crate) lost_phases: &'a [String],
    pub(crate) retries: Retries,
}

/// What a load that goes well ends with.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum ReadySignal {
    /// The probe, and then the request.
    Gate,
    /// The server's word that it is ready.
    #[default]
    Word,
    /// A `ready` line, or else the end of its last phase.
    LastPhase,
    /// As `LastPhase`, in a program that is likely to print the `ready` line.
    WordOrLastPhase,
}

/// How far the checks from outside the server have got: the probe, and then the request.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Gate {
    #[default]
    NoProbe,
    /// The probe succeeded before the server started, so somebody else is answering.
    AnsweredByAnother,
    Probing,
    /// The probe has succeeded, and the request waits for models that are still loading.
    RequestDue {
        since: Duration,
    },
    Requesting,
    Passed {
        at: Duration,
    },
}

impl Gate {
    pub(crate) fn is_waiting(self) -> bool {
        !matches!(self, Self::NoProbe | Self::Passed { .. })
    }

    pub(crate) fn is_probing(self) -> bool {
        matches!(self, Self::Probing | Self::AnsweredByAnother)
    }

    pub(crate) fn has_answered(self) -> bool {
        self != Self::NoProbe && !self.is_probing()
    }

    /// The same gate, with its time counted from `start`.
    pub(in crate::judge) fn since(self, start: Duration) -> Self {
        match self {
            Self::RequestDue { since } => Self::RequestDue { since: since.saturating_sub(start) },
            Self::Passed { at } => Self::Passed { at: at.saturating_sub(start) },
            other => other,
        }
    }
}

/// Whether the log is saved or live. Waiting to be sure is free in a saved log, but live it delays
/// the report and `/ready`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum LogMode {
    #[default]
    Saved,
    Live,
}

/// What the load is in the middle of.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum OpenWork<'a> {
    #[default]
    Idle,
    /// A phase that a script printed. The script may have gone on to `exec` the server, and never
    /// end it.
    PrintedPhase(&'a str),
    /// A step in the log, whose last line the server may have reworded.
    Step(&'a str),
    /// A phase of one of our clients, which end each phase or leave the socket.
    ClientPhase(&'a str),
    /// A model that workers are loading. They are sure to report its end.
    Model,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct FailedPhase {
    pub(crate) phase: String,
    pub(crate) ending: Ending,
    /// The model is of no use without this phase.
    pub(crate) is_essential: bool,
}

/// The tries of a step that fails in a server that stays up, as TorchServe's workers do.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Retries {
    /// The most that one rank has failed in a row.
    pub(crate) failures: usize,
    pub(crate) is_trying: bool,
}
