//! Recovers a start that was killed with its container, from the report that it left behind.

use warmline_core::timeline::{Attribute, Outcome, Timeline, Times};

use crate::report::Load;

/// Marks a load that has been exported after its process's death, so that it is only once.
const RECOVERED: &str = "recovered";

/// The load as it is to be recorded, if its process was killed in it.
pub(super) fn killed_start(mut stored: Load) -> Option<Timeline> {
    let root = stored.spans.iter_mut().find(|span| span.is_root())?;
    if stored.outcome != Outcome::Incomplete || root.attributes.flag(RECOVERED) {
        return None;
    }
    root.attributes.set(RECOVERED, Attribute::Flag(true));
    if let Some(failure) = &mut stored.failure {
        failure.reason = Some("killed; it ran for at least this long".into());
    }
    Some(stored.to_timeline()).filter(|load| load.times == Times::Dated)
}
