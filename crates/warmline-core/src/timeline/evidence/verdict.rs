//! What may be concluded from what a step used.

use std::time::Duration;

use super::{
    BOUND_BY, COMPUTING_SECONDS, CPU_SECONDS, DISK_READ_BYTES, FILESYSTEM, GPU_OPEN, IDLE_SECONDS,
    MAJOR_FAULTS, MEMORY_GROWTH_BYTES, PAGE_CACHE, QUEUED_SECONDS, READING_SECONDS, RECEIVED_BYTES,
    RECEIVING_SECONDS, THROTTLED_SECONDS, Used, WEIGHT_BYTES, is_remote,
};
use crate::timeline::{Attribute, Attributes};

/// Fewer bytes than this are any process's background noise.
const NOISE_BYTES: f64 = 256e3;

/// A file of weights that the process opened or mapped.
#[derive(Clone, Debug, PartialEq)]
pub struct WeightFile {
    pub path: String,
    pub bytes: u64,
    /// The file system's kind, as in `nfs4` or `fuse.gcsfuse`, and its mount point.
    pub filesystem: String,
    pub mount: String,
}

/// The figures of a stretch of `length`. With `is_judged`, also what follows from them, from the
/// step's `phase` and from the facts that it has `stated`.
pub(crate) fn describe(
    used: Used,
    length: Duration,
    phase: &str,
    stated: &Attributes,
    is_judged: bool,
) -> Attributes {
    let mut facts = Attributes::default();
    facts.set(CPU_SECONDS, Attribute::Float((used.cpu * 1e6).round() / 1e6));
    for (key, amount) in [
        (DISK_READ_BYTES, used.disk_read_bytes),
        (MAJOR_FAULTS, used.major_faults),
        (RECEIVED_BYTES, used.received_bytes),
        (MEMORY_GROWTH_BYTES, used.memory_growth_bytes),
    ] {
        if let Some(amount) = amount {
            facts.set(key, Attribute::Integer(amount.round() as i64));
        }
    }
    if !is_judged {
        return facts;
    }

    let wall = length.as_secs_f64();
    let used = settled(used, wall, stated);
    for (key, time) in [
        (COMPUTING_SECONDS, used.computing),
        (QUEUED_SECONDS, used.queued),
        (THROTTLED_SECONDS, used.throttled),
        (READING_SECONDS, used.reading),
        (RECEIVING_SECONDS, used.receiving),
        (IDLE_SECONDS, used.idle),
    ] {
        if time >= wall / 100.0 {
            facts.set(key, Attribute::Float((time * 1e3).round() / 1e3));
        }
    }
    // CUDA spins while it waits, which can't be told from work.
    let names_a_gpu =
        |device: &str| ["cuda", "gpu", "xpu", "rocm"].iter().any(|gpu| device.starts_with(gpu));
    let may_spin = used.had_gpu_open || stated.text("device").is_some_and(names_a_gpu);
    if may_spin {
        facts.set(GPU_OPEN, Attribute::Flag(true));
    }
    if let Some(cause) = bound_by(&used, wall, may_spin) {
        facts.set(BOUND_BY, Attribute::Text(cause.into()));
    }
    if is_from_page_cache(&used, wall, phase, stated) {
        facts.set(PAGE_CACHE, Attribute::Flag(true));
    }
    facts
}

/// Decides whether time amid traffic was spent receiving, and fits the shares into the wall time.
pub(super) fn settled(mut used: Used, wall: f64, stated: &Attributes) -> Used {
    if received_what_it_states(used.received_bytes, stated) {
        used.receiving += std::mem::take(&mut used.amid_traffic);
    }
    // A process that came and went between two readings may have queued as the others did.
    if used.seen_cpu > 0.0 {
        used.idle -= (used.cpu - used.seen_cpu).max(0.0) * used.queued / used.seen_cpu;
    }
    let runnable = used.computing + used.queued;
    if runnable > wall {
        used.computing *= wall / runnable;
        used.queued *= wall / runnable;
    }
    let mut asleep = (wall - runnable).max(0.0);
    for share in [&mut used.reading, &mut used.receiving, &mut used.amid_traffic, &mut used.idle] {
        *share = share.min(asleep).max(0.0);
        asleep -= *share;
    }
    used.throttled = used.throttled.min(used.queued);
    used
}

/// The cause that accounts for more than half of the time.
fn bound_by(used: &Used, wall: f64, may_spin: bool) -> Option<&'static str> {
    let is_most = |time: f64| time > wall / 2.0;
    if is_most(used.queued) {
        Some("cpu_limit")
    } else if is_most(used.computing) && !may_spin {
        Some("cpu")
    } else if is_most(used.reading) {
        Some("disk")
    } else if is_most(used.receiving) {
        Some("network")
    } else if is_most(used.idle + used.amid_traffic) {
        Some("waiting")
    } else {
        None
    }
}

/// Whether the data came from the page cache: the process read it, and not from a disk, a mount or
/// the network.
fn is_from_page_cache(used: &Used, wall: f64, phase: &str, stated: &Attributes) -> bool {
    let seen = stated.number(WEIGHT_BYTES);
    let said = if phase == "device_load" { stated.number("bytes") } else { None };
    let (Some(bytes), Some(from_disk)) = (said.or(seen), used.disk_read_bytes) else {
        return false;
    };
    let is_local = match stated.text(FILESYSTEM) {
        Some(filesystem) => !is_remote(filesystem),
        None => !used.had_remote_mount,
    };
    is_local
        && used.taken_in() >= bytes / 2.0
        && from_disk < bytes / 10.0
        && used.received_bytes.unwrap_or(0.0) < bytes / 10.0
        && used.reading < wall / 10.0
}

pub(crate) fn describe_weights(files: &[WeightFile]) -> Attributes {
    let mut facts = Attributes::default();
    if let Some(largest) = files.iter().max_by_key(|file| file.bytes) {
        let bytes: u64 = files.iter().map(|file| file.bytes).sum();
        facts.set(WEIGHT_BYTES, Attribute::Integer(bytes.try_into().unwrap_or(i64::MAX)));
        facts.set("weight_files", Attribute::Integer(files.len() as i64));
        facts.set("weight_file", Attribute::Text(largest.path.clone()));
        facts.set(FILESYSTEM, Attribute::Text(largest.filesystem.clone()));
    }
    facts
}

/// Whether the phase's data came from a disk, and not from the page cache.
pub(crate) fn read_from_disk(facts: &Attributes) -> bool {
    let bytes = facts.number("bytes").or(facts.number(WEIGHT_BYTES));
    facts.number(DISK_READ_BYTES) >= Some(NOISE_BYTES.max(bytes.unwrap_or(0.0) / 10.0))
}

/// Whether the phase's data came over the network. The counter covers the whole network namespace,
/// so traffic counts only if the phase says that it moves that much, or was seen to wait for it.
pub(crate) fn fetched(phase: &str, facts: &Attributes) -> bool {
    let received = facts.number(RECEIVED_BYTES);
    if facts.number("bytes").is_some() {
        return received_what_it_states(received, facts);
    }
    let waited = facts.text(BOUND_BY) == Some("network")
        || (phase == "download" && facts.number(RECEIVING_SECONDS).is_some());
    waited && received >= Some(NOISE_BYTES)
}

fn received_what_it_states(received: Option<f64>, stated: &Attributes) -> bool {
    let Some(bytes) = stated.number("bytes") else { return false };
    received >= Some(NOISE_BYTES.max(bytes / 2.0)) && stated.text("cache") != Some("hit")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::timeline::fixtures::{attributes, ms};

    /// The facts of a `device_load` of 10 s.
    fn judged(used: Used, stated: Value) -> Attributes {
        describe(used, ms(10_000), "device_load", &attributes(stated), true)
    }

    #[test]
    fn a_verdict_needs_a_cause_that_accounts_for_most_of_the_time() {
        let none = Used::default();
        let verdict = |used, stated| judged(used, stated).take_text(BOUND_BY).unwrap_or_default();
        assert_eq!(verdict(Used { computing: 9.0, ..none }, json!({})), "cpu");
        assert_eq!(verdict(Used { computing: 2.0, queued: 8.0, ..none }, json!({})), "cpu_limit");
        assert_eq!(verdict(Used { reading: 6.0, idle: 4.0, ..none }, json!({})), "disk");
        assert_eq!(verdict(Used { receiving: 9.0, ..none }, json!({})), "network");
        assert_eq!(verdict(Used { reading: 0.1, idle: 9.9, ..none }, json!({})), "waiting");
        assert_eq!(
            verdict(Used { computing: 4.0, reading: 3.0, idle: 3.0, ..none }, json!({})),
            ""
        );
        // Sixteen cores for a moment.
        let burst = Used { cpu: 16.0, computing: 1.0, idle: 9.0, ..none };
        assert_eq!(verdict(burst, json!({})), "waiting");

        // The traffic may be a neighbour's, unless the step says that it moves that much.
        let traffic = Used { amid_traffic: 9.0, received_bytes: Some(9e7), ..none };
        assert_eq!(verdict(traffic, json!({})), "waiting");
        assert_eq!(verdict(traffic, json!({"bytes": 9e7})), "network");
        assert_eq!(verdict(traffic, json!({"bytes": 9e8})), "waiting");
        assert_eq!(verdict(traffic, json!({"bytes": 9e7, "cache": "hit"})), "waiting");

        // Short-lived processes on a busy machine, whose time in the queue was not seen.
        let unseen =
            Used { cpu: 2.0, seen_cpu: 0.2, computing: 2.0, queued: 0.8, idle: 7.2, ..none };
        assert_eq!(verdict(unseen, json!({})), "");

        assert_eq!(verdict(Used { computing: 10.0, had_gpu_open: true, ..none }, json!({})), "");
        assert_eq!(verdict(Used { computing: 10.0, ..none }, json!({"device": "cuda:0"})), "");
    }

    #[test]
    fn the_page_cache_is_named_only_when_nothing_else_can_have_given_the_data() {
        let warm = Used { read_bytes: 9e7, disk_read_bytes: Some(0.0), ..Used::default() };
        let is_named = |used| judged(used, json!({"bytes": 9e7})).flag(PAGE_CACHE);
        assert!(is_named(warm));
        assert!(!is_named(Used { read_bytes: 0.0, ..warm }));
        assert!(!is_named(Used { disk_read_bytes: None, ..warm }));
        assert!(!is_named(Used { reading: 5.0, ..warm }));
        assert!(!is_named(Used { had_remote_mount: true, ..warm }));
        assert!(!judged(warm, json!({"bytes": 9e7, FILESYSTEM: "fuse.gcsfuse"})).flag(PAGE_CACHE));
    }
}
