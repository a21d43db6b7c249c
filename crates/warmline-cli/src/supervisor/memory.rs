//! Whether the kernel has killed for memory. A SIGKILL alone could have come from anybody.

use warmline::__private::timeline::{Ending, Outcome};
use warmline::__private::usage::Cgroup;

/// Our cgroup's count of out-of-memory kills, as it stood when a load began.
pub(super) struct MemoryKills(Option<u64>);

impl MemoryKills {
    pub(super) fn so_far() -> Self {
        Self(Cgroup::of_process().oom_kills())
    }

    /// Puts any kill since then at the head of a failure's reason.
    pub(super) fn explain(&self, ending: Ending) -> Ending {
        if ending.outcome != Outcome::Error || self.0.is_none() || Self::so_far().0 <= self.0 {
            return ending;
        }
        let cause = "out of memory: the kernel killed a process in this cgroup";
        match ending.reason {
            Some(reason) => Ending::because(Outcome::Error, format!("{cause}; {reason}")),
            None => Ending::because(Outcome::Error, cause),
        }
    }
}
