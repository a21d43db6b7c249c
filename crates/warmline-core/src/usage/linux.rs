//! The counters, from `/proc`.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use procfs::process::{FDTarget, Process};
use procfs::{Current, IoPressure};
use rustix::time::{ClockId, clock_gettime};

use super::{Cgroup, Quota};
use crate::clock::Clock;
use crate::sync::lock;
use crate::timeline::evidence::{ThreadTime, Usage, is_remote};
use crate::tracker::SAMPLER;

/// Parts of the names of the kernel's functions in which a thread sleeps for a file's data. NFS and
/// FUSE move none of a process's counters, so this is all that shows a wait for them.
const FILE_WAITS: [&str; 12] = [
    "folio_wait",
    "folio_lock",
    "wait_on_page",
    "lock_page",
    "io_schedule",
    "wait_on_buffer",
    "request_wait_answer",
    "fuse_direct",
    "rpc_wait",
    "nfs_",
    "p9_client",
    "wait_for_response",
];
/// What a process opens to compute on a GPU: CUDA, ROCm, and either under WSL.
const GPU_DEVICES: [&str; 3] = ["/dev/nvidia-uvm", "/dev/kfd", "/dev/dxg"];

/// The least time between two scans of the threads, so that a run of quick steps doesn't pay for
/// one each.
const THREADS_EVERY: Duration = Duration::from_millis(5);
const MACHINE_EVERY: Duration = Duration::from_secs(2);

pub fn of_process() -> Usage {
    static THREADS_READ: Mutex<Option<Instant>> = Mutex::new(None);
    static SAMPLER_ID: AtomicI32 = AtomicI32::new(0);

    let began = thread_cpu();
    let cpu = clock_gettime(ClockId::ProcessCPUTime).try_into().ok();
    let mut usage = Usage { cpu, ..Usage::default() };
    let Ok(process) = Process::myself() else { return usage };
    if let Ok(stat) = process.stat() {
        usage.major_faults = Some(stat.majflt);
        usage.resident_bytes = Some(stat.rss * procfs::page_size());
    }
    if let Ok(io) = process.io() {
        usage.disk_read_bytes = Some(io.read_bytes);
        usage.read_bytes = Some(io.rchar);
        usage.written_bytes = Some(io.wchar);
    }
    add_machine(&mut usage);
    if std::thread::current().name() == Some(SAMPLER) {
        SAMPLER_ID.store(thread_id().unwrap_or(0), Relaxed);
    }
    if is_due(&mut lock(&THREADS_READ), THREADS_EVERY) {
        add_threads(&mut usage, &process);
    }
    // The sampling thread's waits for a core don't hold the program up.
    if let Some(threads) = &mut usage.threads {
        threads.entry(SAMPLER_ID.load(Relaxed)).and_modify(|time| time.queued = Duration::ZERO);
    }
    usage.cost = thread_cpu().saturating_sub(began);
    usage
}

fn is_due(last: &mut Option<Instant>, every: Duration) -> bool {
    let is_due = last.is_none_or(|last| Clock::System.since(last) >= every);
    if is_due {
        *last = Some(Clock::System.now());
    }
    is_due
}

fn thread_id() -> Option<i32> {
    std::fs::read_link("/proc/thread-self").ok()?.file_name()?.to_str()?.parse().ok()
}

/// Adds how long each thread of `process` ran and queued, and what it may be waiting for.
pub fn add_threads(usage: &mut Usage, process: &Process) {
    for task in process.tasks().into_iter().flatten().flatten() {
        if let Ok(times) = task.schedstat() {
            let ran = Duration::from_nanos(times.sum_exec_runtime);
            let queued = Duration::from_nanos(times.run_delay);
            let threads = usage.threads.get_or_insert_with(BTreeMap::new);
            threads.insert(task.tid, ThreadTime { ran, queued });
        }
        if !usage.waits_for_a_file {
            let mut asleep_in = String::new();
            if let Ok(mut file) = process.open_relative(format!("task/{}/wchan", task.tid)) {
                let _ = file.read_to_string(&mut asleep_in);
            }
            usage.waits_for_a_file = FILE_WAITS.iter().any(|wait| asleep_in.contains(wait));
        }
    }
    if !usage.has_gpu_open && machine().has_gpu {
        let is_gpu = |path: &Path| GPU_DEVICES.iter().any(|device| path == Path::new(device));
        let mut open = process.fd().into_iter().flatten().flatten();
        usage.has_gpu_open =
            open.any(|fd| matches!(&fd.target, FDTarget::Path(path) if is_gpu(path)));
    }
}

/// Adds the counters that Linux keeps by network namespace, cgroup or machine, not by process.
pub fn add_machine(usage: &mut Usage) {
    let interfaces = procfs::net::dev_status().unwrap_or_default().into_iter();
    usage.received_bytes = interfaces.map(|(name, status)| (name, status.recv_bytes)).collect();
    usage.io_stall = IoPressure::current().ok().map(|io| Duration::from_micros(io.some.total));
    let Machine { quota, has_remote_mount, .. } = machine();
    usage.has_remote_mount = has_remote_mount;
    if let Some(quota) = quota {
        usage.quota = Some(quota.cores);
        usage.throttled = quota.throttled();
    }
}

/// The facts about the machine that seldom change, and so are cached.
#[derive(Clone, Default)]
struct Machine {
    quota: Option<Quota>,
    has_remote_mount: bool,
    has_gpu: bool,
    read_at: Option<Instant>,
}

fn machine() -> Machine {
    static MACHINE: Mutex<Option<Machine>> = Mutex::new(None);
    let mut machine = lock(&MACHINE);
    let machine = machine.get_or_insert_with(Machine::default);
    if is_due(&mut machine.read_at, MACHINE_EVERY) {
        machine.quota = Cgroup::of_process().quota();
        machine.has_remote_mount = procfs::mounts()
            .map_or(true, |mounts| mounts.iter().any(|mount| is_remote(&mount.fs_vfstype)));
        machine.has_gpu = GPU_DEVICES.iter().any(|device| Path::new(device).exists());
    }
    machine.clone()
}

/// The CPU time of the calling thread.
pub fn thread_cpu() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

pub fn age() -> Option<Duration> {
    let ticks = Process::myself().ok()?.stat().ok()?.starttime;
    let started = Duration::from_millis((ticks * 1000).checked_div(procfs::ticks_per_second())?);
    Duration::try_from(clock_gettime(ClockId::Boottime)).ok()?.checked_sub(started)
}
