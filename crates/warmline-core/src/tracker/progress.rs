//! How far an open phase has come, as attributes of its span.

use super::{Key, Tracker};
use crate::sync::lock;
use crate::timeline::evidence::seconds;
use crate::timeline::{Attribute, Attributes};

pub const BYTES_DONE: &str = "bytes_done";
pub const BYTES_EXPECTED: &str = "bytes_expected";
/// How far into the load [`BYTES_DONE`] last changed, which tells a stalled phase from a slow one.
pub(crate) const LAST_PROGRESS: &str = "last_progress_seconds";

impl Tracker {
    pub fn progress(&self, key: Key, done: u64, expected: Option<u64>) {
        let state = lock(&self.state);
        let Some(load) = state.open.get(&key.load) else { return };
        let Some(index) = load.timeline.open_index(key.part) else { return };
        let before = load.timeline.spans()[index].attributes.number(BYTES_DONE);
        let now = self.clock.since(load.start);
        drop(state);

        let bytes = |count: u64| Attribute::Integer(count.try_into().unwrap_or(i64::MAX));
        let mut facts = Attributes::default();
        if before != Some(done as f64) {
            facts.set(BYTES_DONE, bytes(done));
            facts.set("bytes", bytes(done));
            facts.set(LAST_PROGRESS, Attribute::Float(seconds(now)));
        }
        if let Some(expected) = expected {
            facts.set(BYTES_EXPECTED, bytes(expected));
        }
        self.annotate(key, facts);
    }
}
