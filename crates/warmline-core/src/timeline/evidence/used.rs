//! From two readings of the counters to what the process did between them.

use std::collections::BTreeMap;
use std::time::Duration;

/// No disk is slower, so a process that read at a lower rate was held up by something else.
const SLOWEST_DISK_BYTES_PER_SECOND: f64 = 1e6;
/// Traffic below this rate is any machine's background noise.
const SLOWEST_NETWORK_BYTES_PER_SECOND: f64 = 1e5;
/// Loopback also carries probes, scrapes and their answers.
const SLOWEST_LOOPBACK_BYTES_PER_SECOND: f64 = 1e6;

/// A reading of the counters of a process, or of a tree of them. What the system doesn't tell is
/// `None`.
#[derive(Clone, Debug, Default)]
pub struct Usage {
    pub cpu: Option<Duration>,
    /// The step that `cpu` moves in.
    pub cpu_resolution: Duration,
    /// The living threads, by id.
    pub threads: Option<BTreeMap<i32, ThreadTime>>,
    /// Whether any thread is asleep in a file system at this moment.
    pub waits_for_a_file: bool,
    /// The CPU quota in cores, and the time for which it has been enforced.
    pub quota: Option<f64>,
    pub throttled: Option<Duration>,
    /// Bytes read from block devices, so not from the page cache, NFS or FUSE.
    pub disk_read_bytes: Option<u64>,
    /// Bytes that passed through `read` and `write`, to or from anything.
    pub read_bytes: Option<u64>,
    pub written_bytes: Option<u64>,
    /// The time in which some process of the machine waited for a disk.
    pub io_stall: Option<Duration>,
    pub major_faults: Option<u64>,
    /// Bytes received, by network interface.
    pub received_bytes: Vec<(String, u64)>,
    pub resident_bytes: Option<u64>,
    pub has_gpu_open: bool,
    /// Whether any mounted file system [is remote](super::is_remote).
    pub has_remote_mount: bool,
    /// The CPU time that this reading took.
    pub cost: Duration,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct ThreadTime {
    pub ran: Duration,
    /// Time spent runnable, but throttled or waiting for a core.
    pub queued: Duration,
}

impl Usage {
    /// Fills in from the reading before. A child that is reaped during a reading is missing from
    /// it, and must not count twice when it turns up in its parent's counters.
    pub fn carry_over(&mut self, before: &mut Self) {
        self.cpu = self.cpu.max(before.cpu);
        self.major_faults = self.major_faults.max(before.major_faults);
        if self.disk_read_bytes.is_some() {
            self.disk_read_bytes = self.disk_read_bytes.max(before.disk_read_bytes);
        }
        if self.threads.is_none() {
            self.threads = before.threads.take();
        }
    }
}

/// What was used in a stretch of time, in seconds and bytes. Stretches can be cut and added up.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Used {
    pub(crate) cpu: f64,
    /// The part of `cpu` from threads that lived until a reading, so that their queueing is known.
    pub(super) seen_cpu: f64,
    pub(super) disk_read_bytes: Option<f64>,
    pub(super) read_bytes: f64,
    pub(super) major_faults: Option<f64>,
    pub(super) received_bytes: Option<f64>,
    pub(super) memory_growth_bytes: Option<f64>,
    pub(super) throttled: f64,
    pub(super) quota: Option<f64>,
    pub(super) had_gpu_open: bool,
    pub(super) had_remote_mount: bool,

    // The remaining fields divide the wall time between them.
    pub(super) computing: f64,
    pub(super) queued: f64,
    pub(super) reading: f64,
    pub(super) receiving: f64,
    /// Time asleep while the network was busy, perhaps for another process.
    pub(super) amid_traffic: f64,
    /// The rest of the wall time. The kernel counts a wait for a core only when it ends, so an
    /// earlier stretch has counted it as idle. `idle` is then negative here, which corrects the
    /// sum.
    pub(super) idle: f64,
}

impl Used {
    pub(crate) fn between(before: &Usage, after: &Usage, wall: Duration) -> Self {
        let bytes = |now: Option<u64>, then: Option<u64>| Some(now?.saturating_sub(then?) as f64);
        let resident = after.resident_bytes.zip(before.resident_bytes);
        let traffic = Traffic::between(before, after);
        let mut used = Self {
            cpu: growth(after.cpu, before.cpu).unwrap_or(0.0),
            disk_read_bytes: bytes(after.disk_read_bytes, before.disk_read_bytes),
            read_bytes: bytes(after.read_bytes, before.read_bytes).unwrap_or(0.0),
            major_faults: bytes(after.major_faults, before.major_faults),
            received_bytes: traffic.as_ref().map(|traffic| traffic.bytes),
            memory_growth_bytes: resident.map(|(now, then)| now as f64 - then as f64),
            throttled: growth(after.throttled, before.throttled).unwrap_or(0.0),
            quota: after.quota,
            had_gpu_open: after.has_gpu_open,
            had_remote_mount: after.has_remote_mount,
            ..Self::default()
        };
        let wall = wall.as_secs_f64();
        used.share_out_runnable(before, after, wall);
        used.idle = wall - used.computing - used.queued;

        let asleep = used.idle.max(0.0);
        used.reading = if after.waits_for_a_file {
            asleep
        } else {
            let at_slowest = used.disk_read_bytes.unwrap_or(0.0) / SLOWEST_DISK_BYTES_PER_SECOND;
            asleep.min(at_slowest).min(growth(after.io_stall, before.io_stall).unwrap_or(wall))
        };
        let is_awake = used.cpu > 0.0 || used.seen_cpu > 0.0;
        if let Some(traffic) = traffic {
            // The counter is the whole network namespace's. Our bytes go to a file or to memory.
            let written = bytes(after.written_bytes, before.written_bytes).unwrap_or(0.0);
            let kept = written + used.memory_growth_bytes.unwrap_or(0.0).max(0.0);
            if traffic.bytes >= traffic.slowest * wall && kept >= traffic.bytes / 4.0 {
                used.receiving = asleep - used.reading;
            } else if traffic.bytes >= SLOWEST_NETWORK_BYTES_PER_SECOND * wall && is_awake {
                used.amid_traffic = asleep - used.reading;
            }
        }
        used.idle -= used.reading + used.receiving + used.amid_traffic;
        used
    }

    /// The thread that queued longest stands for all, as a sum could exceed the wall time.
    fn share_out_runnable(&mut self, before: &Usage, after: &Usage, wall: f64) {
        let mut worst = ThreadTime::default();
        if let (Some(then), Some(now)) = (&before.threads, &after.threads) {
            for (id, now) in now {
                let then = then.get(id).copied().unwrap_or_default();
                let ran = now.ran.saturating_sub(then.ran);
                let queued = now.queued.saturating_sub(then.queued);
                self.seen_cpu += ran.as_secs_f64();
                if queued > worst.queued {
                    worst = ThreadTime { ran, queued };
                }
            }
        }
        self.queued = worst.queued.as_secs_f64();
        if after.threads.is_none() {
            self.queued = self.throttled.min(wall);
        }
        // Rounding errors are kept, as they cancel out in a sum.
        let rounding = 2.0 * after.cpu_resolution.as_secs_f64();
        let cpu = if self.seen_cpu > self.cpu + rounding { self.seen_cpu } else { self.cpu };
        let room = (wall - self.queued).max(worst.ran.as_secs_f64());
        self.computing = if cpu > room + rounding { room } else { cpu };
    }

    /// How much data the process read or mapped in, at most.
    pub(super) fn taken_in(&self) -> f64 {
        self.read_bytes.max(self.memory_growth_bytes.unwrap_or(0.0))
    }

    /// Whether a stretch of `length` took in a file of this size, or waited for some file.
    pub(crate) fn may_have_loaded(&self, bytes: u64, length: Duration) -> bool {
        self.taken_in() >= bytes as f64 / 2.0 || self.reading > length.as_secs_f64() / 10.0
    }

    /// Adds a share of `other`.
    pub(crate) fn add(&mut self, other: &Self, share: f64) {
        for (sum, part) in [
            (&mut self.cpu, other.cpu),
            (&mut self.seen_cpu, other.seen_cpu),
            (&mut self.read_bytes, other.read_bytes),
            (&mut self.throttled, other.throttled),
            (&mut self.computing, other.computing),
            (&mut self.queued, other.queued),
            (&mut self.reading, other.reading),
            (&mut self.receiving, other.receiving),
            (&mut self.amid_traffic, other.amid_traffic),
            (&mut self.idle, other.idle),
        ] {
            *sum += part * share;
        }
        for (sum, part) in [
            (&mut self.disk_read_bytes, other.disk_read_bytes),
            (&mut self.major_faults, other.major_faults),
            (&mut self.received_bytes, other.received_bytes),
            (&mut self.memory_growth_bytes, other.memory_growth_bytes),
        ] {
            if let Some(part) = part {
                *sum.get_or_insert(0.0) += part * share;
            }
        }
        self.quota = other.quota.or(self.quota);
        self.had_gpu_open |= other.had_gpu_open;
        self.had_remote_mount |= other.had_remote_mount;
    }
}

fn growth(now: Option<Duration>, then: Option<Duration>) -> Option<f64> {
    Some(now?.saturating_sub(then?).as_secs_f64())
}

struct Traffic {
    bytes: f64,
    /// The lowest rate on this interface that can be a transfer.
    slowest: f64,
}

impl Traffic {
    /// Bridges, bonds and local proxies count the same bytes again, so the busiest interface
    /// stands for all.
    fn between(before: &Usage, after: &Usage) -> Option<Self> {
        let traffic = after.received_bytes.iter().filter_map(|(name, now)| {
            let (_, then) = before.received_bytes.iter().find(|(same, _)| same == name)?;
            let slowest = match name.as_str() {
                "lo" => SLOWEST_LOOPBACK_BYTES_PER_SECOND,
                _ => SLOWEST_NETWORK_BYTES_PER_SECOND,
            };
            Some(Self { bytes: now.checked_sub(*then)? as f64, slowest })
        });
        traffic.max_by(|a, b| a.bytes.total_cmp(&b.bytes))
    }
}
