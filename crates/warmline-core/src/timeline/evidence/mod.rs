//! What a phase consumed, and what that says about why it took its time.

mod fixes;
mod used;
mod verdict;

use std::time::Duration;

pub(crate) use fixes::{Fix, for_cpu, for_mount};
pub(crate) use used::Used;
pub use used::{ThreadTime, Usage};
pub use verdict::WeightFile;
pub(crate) use verdict::{describe, describe_weights, fetched, read_from_disk};

use super::Attributes;

pub const CPU_SECONDS: &str = "cpu_seconds";
pub(crate) const DISK_READ_BYTES: &str = "disk_read_bytes";
pub(crate) const RECEIVED_BYTES: &str = "received_bytes";
pub(crate) const MAJOR_FAULTS: &str = "major_faults";
pub(crate) const MEMORY_GROWTH_BYTES: &str = "memory_growth_bytes";
pub(crate) const BOUND_BY: &str = "bound_by";
/// Set when another phase ran beside this one, so that the figures are those of both.
pub(crate) const SHARED_COUNTERS: &str = "shared_counters";

// What the process was doing, in wall time. The five add up to the step's length at most.
pub(crate) const COMPUTING_SECONDS: &str = "computing_seconds";
pub const QUEUED_SECONDS: &str = "queued_seconds";
pub const READING_SECONDS: &str = "reading_seconds";
pub(crate) const RECEIVING_SECONDS: &str = "receiving_seconds";
pub(crate) const IDLE_SECONDS: &str = "idle_seconds";
/// The part of `queued_seconds` that a CPU quota caused.
pub const THROTTLED_SECONDS: &str = "throttled_seconds";

/// Set when the step's data can only have come from memory.
pub(crate) const PAGE_CACHE: &str = "page_cache";
/// Set when the process had a GPU open, so that a busy CPU may be a wait for it.
pub(crate) const GPU_OPEN: &str = "gpu_open";
/// The size of the weight files that were opened or mapped, and where the largest one lies.
pub(crate) const WEIGHT_BYTES: &str = "weight_bytes";
pub const FILESYSTEM: &str = "filesystem";

/// The load's attributes under this prefix describe all its time under no phase.
pub(crate) const GAPS: &str = "unattributed.";
/// How many of those stretches are also described alone, each with these two attributes more.
pub(crate) const MAX_GAPS: usize = 5;
pub(crate) const GAP_START: &str = "start_seconds";
pub(crate) const GAP_SECONDS: &str = "seconds";

/// The prefix of one stretch's attributes. They are numbered from 1, in order of time.
pub(crate) fn gap_prefix(number: usize) -> String {
    format!("{GAPS}{number}.")
}

/// Whether reading a file on this kind of file system may go over a network, or through a daemon.
pub fn is_remote(filesystem: &str) -> bool {
    const KINDS: [&str; 12] = [
        "fuse", "nfs", "nfs4", "cifs", "smb3", "9p", "virtiofs", "ceph", "lustre", "gpfs",
        "beegfs", "wekafs",
    ];
    let kind = filesystem.split_once('.').map_or(filesystem, |(kind, _)| kind);
    KINDS.iter().any(|remote| remote.eq_ignore_ascii_case(kind))
}

/// Whether this attribute comes from the counters.
pub(crate) fn is_measured(key: &str) -> bool {
    let counted = [CPU_SECONDS, DISK_READ_BYTES, RECEIVED_BYTES, MAJOR_FAULTS, MEMORY_GROWTH_BYTES];
    let times = [COMPUTING_SECONDS, QUEUED_SECONDS, READING_SECONDS, RECEIVING_SECONDS];
    let others = [IDLE_SECONDS, THROTTLED_SECONDS, BOUND_BY, SHARED_COUNTERS, PAGE_CACHE, GPU_OPEN];
    counted.contains(&key) || times.contains(&key) || others.contains(&key) || key.starts_with(GAPS)
}

/// Seconds, to the microsecond.
pub fn seconds(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1e6
}

/// What is wrong with a fact that the program stated, if we can make nothing of it.
pub(crate) fn misstated(facts: &Attributes) -> Option<&'static str> {
    facts.iter().find_map(|(key, _)| match key {
        "cache" if !matches!(facts.text(key), Some("hit" | "miss")) => {
            Some("`cache` must be \"hit\" or \"miss\"")
        }
        "bytes" if facts.number(key).is_none() => Some("`bytes` must be a number"),
        _ => None,
    })
}
