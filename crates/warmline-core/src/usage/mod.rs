//! This process's counters, and when it started. Both need Linux and the `evidence` feature.

mod cgroup;
#[cfg(all(feature = "evidence", target_os = "linux"))]
mod linux;

use std::collections::BTreeMap;
use std::time::Duration;

pub use cgroup::{Cgroup, CpuLimit, MemoryLimit, Quota};
#[cfg(all(feature = "evidence", target_os = "linux"))]
pub use linux::{add_machine, add_threads, age, of_process, thread_cpu};

use crate::clock::Clock;
use crate::timeline::evidence::Usage;
use crate::tracker::Origin;

/// A process's start is known only to a tick of the kernel's clock.
const START_PRECISION: Duration = Duration::from_millis(50);

/// The start of the process, from which `boot` is measured.
pub fn origin(clock: &Clock) -> Origin {
    let now = clock.now();
    let at = match age() {
        Some(age) if !is_older_than_its_program(age, clock) => now.checked_sub(age),
        _ => None,
    };
    let Some(at) = at else { return Origin { at: now, usage: of_process() } };
    let usage = Usage {
        cpu: Some(Duration::ZERO),
        threads: Some(BTreeMap::new()),
        disk_read_bytes: Some(0),
        major_faults: Some(0),
        resident_bytes: Some(0),
        // The machine's counters are older than the process.
        ..Usage::default()
    };
    Origin { at, usage }
}

/// `cargo run` builds the program and then becomes it, so that process's age includes the build.
fn is_older_than_its_program(age: Duration, clock: &Clock) -> bool {
    let written = std::env::current_exe().and_then(|program| program.metadata()?.modified());
    let program_age = written.ok().and_then(|written| clock.wall().duration_since(written).ok());
    program_age.is_some_and(|program_age| program_age + START_PRECISION < age)
}

#[cfg(not(all(feature = "evidence", target_os = "linux")))]
pub fn of_process() -> Usage {
    Usage::default()
}

#[cfg(not(all(feature = "evidence", target_os = "linux")))]
fn age() -> Option<Duration> {
    None
}
