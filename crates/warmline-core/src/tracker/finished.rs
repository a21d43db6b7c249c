//! The finished loads that the report keeps.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::LoadId;
use crate::timeline::Timeline;

pub(super) const MAX_FINISHED: usize = 100;
/// A server that restarts without end must leave room for its other loads.
const MAX_STARTS: usize = MAX_FINISHED / 2;

#[derive(Default)]
pub(super) struct FinishedLoads {
    pub(super) loads: BTreeMap<LoadId, Arc<Timeline>>,
    /// The loads that started the server, which no load on demand can evict.
    starts: BTreeSet<LoadId>,
}

impl FinishedLoads {
    /// Keeps a load, and returns whether another was evicted for it. The server's first start never
    /// is.
    pub(super) fn keep(&mut self, id: LoadId, load: Timeline, is_a_start: bool) -> bool {
        let evicted = if self.loads.len() < MAX_FINISHED {
            None
        } else if self.starts.len() > MAX_STARTS {
            self.starts.iter().nth(1).copied()
        } else {
            self.loads.keys().find(|id| !self.starts.contains(id)).copied()
        };
        if let Some(evicted) = evicted {
            self.loads.remove(&evicted);
            self.starts.remove(&evicted);
        }
        self.loads.insert(id, load.into());
        if is_a_start {
            self.starts.insert(id);
        }
        evicted.is_some()
    }
}
