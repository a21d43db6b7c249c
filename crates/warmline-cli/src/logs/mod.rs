//! Start-ups from the logs of servers that know nothing of us.
//!
//! ```text
//! bytes ─► forms ─────► envelope ─► live_log ─► reader ─► the judge ─► saved loads, or a live tracker
//!          splits and   unwraps     picks the   finds and
//!          orders                   profile     times markers
//! ```

pub(crate) mod clock;
pub(crate) mod envelope;
mod forms;
pub(crate) mod live_log;
mod notes;
mod reader;
mod saved;
mod splitter;
mod text;
mod timestamp;
mod unowned;

pub(crate) use forms::Form;
pub(crate) use notes::UNKNOWN_BEFORE;
pub(crate) use saved::{LogContents, RESOLUTION, SOURCE, follow, read};
pub(crate) use splitter::{Piece, Splitter};
pub(crate) use text::{decoded, head};

/// The marker whose absence makes this load's time a lower bound.
pub(crate) fn missed_marker(load: &warmline::__private::report::Load) -> Option<&str> {
    load.spans.first()?.attributes.text(warmline::__private::timeline::MISSED_MARKER)
}
