//! Tells the background tasks that a load has changed.

use std::sync::Arc;

use tokio::sync::Notify;
use warmline_core::timeline::{ROOT, SpanIndex, Timeline};
use warmline_core::tracker::Observer;

/// Wakes the background tasks.
#[derive(Clone, Debug, Default)]
pub(crate) struct Wakeups {
    pub(crate) timeline_changed: Arc<Notify>,
    pub(crate) load_ended: Arc<Notify>,
}

impl Observer for Wakeups {
    fn span_began(&self, _: &Timeline, _: SpanIndex) {
        self.timeline_changed.notify_one();
    }

    fn span_ended(&self, _: &Timeline, index: SpanIndex) {
        self.timeline_changed.notify_one();
        if index == ROOT {
            self.load_ended.notify_one();
        }
    }
}
