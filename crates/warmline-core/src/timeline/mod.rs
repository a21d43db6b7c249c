//! One load as plain data: no clock, no I/O, no OpenTelemetry.
//!
//! Every source sends [`Event`]s to a [`Timeline`], in time since the load's start, and every sink
//! reads it.

mod accounting;
mod attributes;
mod critical;
mod event;
pub mod evidence;
#[cfg(all(feature = "serde", feature = "testing"))]
pub mod fixtures;
mod intervals;
mod outcome;
mod whereabouts;

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

pub use accounting::{Failure, PhaseTime};
pub use attributes::{Attribute, Attributes};
pub(crate) use attributes::{DROPPED_ATTRIBUTES, MAX_ATTRIBUTES};
pub use critical::CriticalPath;
pub use event::{Change, Event, Part, Refusal};
pub use intervals::Intervals;
pub use outcome::{Ending, Outcome};
pub use whereabouts::{
    Frame, ProcessState, Progress, Stall, Whereabouts, is_installed, short_path,
};

use crate::ids::{Ids, SpanId};
use crate::text::shorten;

/// The name of a load's own span, unless the program gives another.
pub const LOAD_SPAN: &str = "model.load";
/// The derived phase from process start to a load's first phase.
pub const BOOT: &str = "boot";
/// The phase from the probe's success to the answer of `--request`.
pub const FIRST_REQUEST: &str = "first_request";
/// The time under no phase.
pub const UNATTRIBUTED: &str = "unattributed";
/// The phase of a sampled step that lies in no other.
pub const OTHER: &str = "other";

/// The attribute that says what would make a step shorter.
pub const HINT: &str = "hint";
/// What following the hint would save, where that was measured. Such a hint is a whole sentence.
pub const HINT_SAVES: &str = "hint_saves_seconds";
/// The attribute of a load whose times come from a coarse clock: that clock's step.
pub const RESOLUTION: &str = "resolution_seconds";
/// The attribute that tells apart the copies of a step that run side by side.
pub const RANK: &str = "rank";
/// The attributes of a load that was read from a log: whose log it was.
pub const SERVER: &str = "server";
pub const VERSION: &str = "version";
/// The flag of a load that is no start of a server: a reload, a wake-up, or work after ready.
pub const RELOAD: &str = "reload";
/// The attribute of a load that began before its server's container: how far in that started.
pub const CONTAINER_START: &str = "container_start_seconds";
/// The attribute of a load whose log lacks its first or last line, so that it took longer than shown.
pub const MISSED_MARKER: &str = "missed_marker";

/// The flag of a step that was found by sampling, and where in the code it was.
pub const SAMPLED: &str = "sampled";
pub const CODE_FUNCTION: &str = "code.function.name";
pub const CODE_FILE: &str = "code.file.path";
pub const CODE_LINE: &str = "code.line.number";
/// The callee that had most of a sampled step's time, and what that step was mostly waiting on.
pub const MOSTLY_IN: &str = "mostly_in";
pub const WAITS_ON: &str = "waits_on";
/// Which process a step ran in, and which thread if that was not the main one.
pub const PROCESS_PID: &str = "process.pid";
pub const PROCESS_TITLE: &str = "process.title";
pub const THREAD_ID: &str = "thread.id";
/// Whether readiness was waiting for a step.
pub const CRITICAL: &str = "critical";

pub const MAX_SPANS: usize = 10_000;
pub const MAX_DEPTH: usize = 128;
pub const MAX_TEXT_BYTES: usize = 1024;

/// Somebody's text as a timeline keeps it: bounded, and with no secret in it.
pub fn kept(text: &str, bytes: usize) -> String {
    shorten(text.into(), bytes)
}

/// The name of a model, a span or a phase. It may be the URL that something is fetched from.
pub fn kept_name(given: &str) -> String {
    kept(given, MAX_TEXT_BYTES)
}

/// A span's place in its timeline. A parent's is always lower than its children's.
pub type SpanIndex = usize;

/// The span of the load itself.
pub const ROOT: SpanIndex = 0;

#[derive(Clone, Debug, PartialEq)]
pub struct Span {
    pub id: SpanId,
    pub parent: Option<SpanIndex>,
    pub name: String,
    /// `None` for the root alone.
    pub phase: Option<String>,
    pub start: Duration,
    pub end: Option<Duration>,
    pub ending: Ending,
    pub attributes: Attributes,
}

impl Span {
    pub fn new(id: SpanId, name: impl AsRef<str>, start: Duration) -> Self {
        Self {
            id,
            parent: None,
            name: kept_name(name.as_ref()),
            phase: None,
            start,
            end: None,
            ending: Outcome::Incomplete.into(),
            attributes: Attributes::default(),
        }
    }

    pub fn is_sampled(&self) -> bool {
        self.attributes.flag(SAMPLED)
    }

    /// How long the span took, or has taken by `now`.
    pub fn length(&self, now: Duration) -> Duration {
        self.end.unwrap_or(now).saturating_sub(self.start)
    }
}

/// How much is known of a load's times. A saved log may lack dates, or timestamps altogether.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Times {
    Dated,
    /// `started_at` means nothing.
    Undated,
    /// Every span starts at zero, and has no length unless its source stated one.
    OrderOnly,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Timeline {
    pub model: String,
    pub trace_id: u128,
    pub started_at: SystemTime,
    pub times: Times,
    /// What a reader of the figures should know.
    pub notes: Vec<String>,
    /// Why the figures are not to be trusted. Advice and budgets leave such a load out.
    pub doubtful: Vec<String>,
    pub whereabouts: Whereabouts,
    spans: Vec<Span>,
    by_id: HashMap<SpanId, SpanIndex>,
    boot: Option<event::BootSpan>,
}

impl Timeline {
    pub fn new(model: String, trace_id: u128, started_at: SystemTime, root: Span) -> Self {
        Self {
            model: kept_name(&model),
            trace_id,
            started_at,
            times: Times::Dated,
            notes: Vec::new(),
            doubtful: Vec::new(),
            whereabouts: Whereabouts::default(),
            spans: vec![root],
            by_id: HashMap::new(),
            boot: None,
        }
    }

    pub fn ids(&self) -> Ids {
        Ids { trace: self.trace_id, span: self.root().id }
    }

    pub fn root(&self) -> &Span {
        &self.spans[ROOT]
    }

    pub fn spans(&self) -> &[Span] {
        &self.spans
    }

    /// A span's attributes, for adding the measurements that are known only once it has ended.
    pub(crate) fn evidence_mut(&mut self, index: SpanIndex) -> &mut Attributes {
        &mut self.spans[index].attributes
    }

    /// The spans that enclose `index`, innermost first.
    pub fn ancestors(&self, index: SpanIndex) -> impl Iterator<Item = SpanIndex> {
        std::iter::successors(self.spans[index].parent, |&parent| self.spans[parent].parent)
    }

    /// Each span's children, by index.
    pub fn children(&self) -> Vec<Vec<SpanIndex>> {
        let mut children = vec![Vec::new(); self.spans.len()];
        for (index, span) in self.spans.iter().enumerate() {
            if let Some(parent) = span.parent {
                children[parent].push(index);
            }
        }
        children
    }
}
