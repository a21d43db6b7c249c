//! The pause between two polls of a process that is starting or stopping.

use std::time::{Duration, Instant};

const SHORTEST: Duration = Duration::from_millis(1);
const LONGEST: Duration = Duration::from_millis(50);

/// Sleeps for a twentieth of the wait so far. A quick server is then noticed at once, and a slow
/// one, which is being timed, loses next to no CPU to the polls.
pub(super) fn pause(waiting_since: Instant) {
    std::thread::sleep((waiting_since.elapsed() / 20).clamp(SHORTEST, LONGEST));
}
