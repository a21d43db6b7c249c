//! What processes tell each other: `[PHASE]` and `[METRICS]` lines, and a launcher's hand-off.
#![allow(missing_docs, reason = "public only for the `warmline` command")]

pub(crate) mod handoff;
pub(crate) mod outputs;
mod phase_line;

pub use phase_line::{Id, PhaseLine, Verb};
pub use warmline_core::ids::{parse_traceparent, traceparent};
pub use warmline_core::uplink::{PHASE_PREFIX, SOCKET_VARIABLE};

pub const METRICS_PREFIX: &str = "[METRICS]";

/// The attribute of a load that names the span which `warmline run` was started in.
pub const LINKED_TRACEPARENT: &str = "linked_traceparent";

/// The attribute of a load that names its parent in another process, such as its pod's start.
pub const PARENT_TRACEPARENT: &str = "parent_traceparent";
