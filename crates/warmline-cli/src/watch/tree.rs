//! The counters of the child and all its descendants.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use procfs::process::{Process, all_processes};
use procfs::{Current, LoadAverage, ProcError};
use warmline::__private::sync::lock;
use warmline::__private::timeline::evidence::Usage;
use warmline::__private::usage::{add_machine, add_threads, thread_cpu};

/// How long a reading is reused: under a tick of the CPU counters. Otherwise each line of a burst
/// would cost a reading, and the child would wait for its output to be taken.
const FRESH_FOR: Duration = Duration::from_millis(5);
/// A process has its id a moment before its parent lists it, so no listing is trusted for good.
const LISTED_FOR: Duration = Duration::from_secs(1);

struct CachedUsage {
    /// When the reading began. On a busy machine, it can be stale by the time that it ends.
    at: Instant,
    usage: Usage,
}

pub(crate) fn of_descendants() -> Usage {
    static LATEST: Mutex<Option<CachedUsage>> = Mutex::new(None);
    let mut latest = lock(&LATEST);
    latest.take_if(|reading| reading.at.elapsed() > FRESH_FOR);
    latest.get_or_insert_with(|| CachedUsage { at: Instant::now(), usage: read() }).usage.clone()
}

/// A process's counters pass to its parent when it is reaped, so those of the living and of what
/// they have reaped make the whole. Our own work is left out, where Linux tells it apart.
fn read() -> Usage {
    let began = thread_cpu();
    let Ok(us) = Process::myself() else { return Usage::default() };
    let Ok(own) = us.stat() else { return Usage::default() };
    let mut ticks = u64::try_from(own.cutime + own.cstime).unwrap_or(0);
    let (mut faults, mut pages) = (own.cmajflt, 0);
    let mut usage = Usage {
        disk_read_bytes: us.io().ok().map(|io| io.read_bytes),
        read_bytes: Some(0),
        written_bytes: Some(0),
        // Before the spawn there is no thread to show whether this kernel times them.
        threads: us.schedstat().ok().map(|_| Default::default()),
        ..Usage::default()
    };
    for process in recent_descendants().into_iter().flat_map(Process::new) {
        let Ok(stat) = process.stat() else { continue };
        ticks += stat.utime + stat.stime + u64::try_from(stat.cutime + stat.cstime).unwrap_or(0);
        faults += stat.majflt + stat.cmajflt;
        pages += stat.rss;
        match process.io() {
            Ok(io) => {
                usage.disk_read_bytes = usage.disk_read_bytes.map(|sum| sum + io.read_bytes);
                usage.read_bytes = usage.read_bytes.map(|sum| sum + io.rchar);
                usage.written_bytes = usage.written_bytes.map(|sum| sum + io.wchar);
            }
            Err(ProcError::NotFound(_)) => {}
            // Another user's process hides its I/O, so the sum is unknown.
            Err(_) => usage.disk_read_bytes = None,
        }
        add_threads(&mut usage, &process);
    }
    add_machine(&mut usage);
    let tick = Duration::from_secs(1) / procfs::ticks_per_second().max(1) as u32;
    Usage {
        cpu: Some(tick.mul_f64(ticks as f64)),
        cpu_resolution: tick,
        major_faults: Some(faults),
        resident_bytes: Some(pages * procfs::page_size()),
        cost: thread_cpu().saturating_sub(began),
        ..usage
    }
}

static HELPERS: Mutex<Vec<i32>> = Mutex::new(Vec::new());

/// Leaves a helper process of ours out of the tree.
pub(crate) fn exclude(helper: i32) {
    lock(&HELPERS).push(helper);
}

struct Listing {
    at: Instant,
    /// The kernel's newest process or thread at that time.
    newest_task: u32,
    pids: Vec<i32>,
}

/// The processes below us, for those who ask again and again. Some may have ended.
///
/// Listing them means asking each of their threads, so a list is reused until a task is created.
pub(crate) fn recent_descendants() -> Vec<i32> {
    static LATEST: Mutex<Option<Listing>> = Mutex::new(None);
    let mut latest = lock(&LATEST);
    // Under gVisor it is always 0.
    let newest_task = LoadAverage::current().map_or(0, |load| load.latest_pid);
    latest.take_if(|listing| {
        newest_task == 0 || newest_task != listing.newest_task || listing.at.elapsed() > LISTED_FOR
    });
    let list = || {
        let pids = descendants(std::process::id().cast_signed());
        Listing { at: Instant::now(), newest_task, pids }
    };
    latest.get_or_insert_with(list).pids.clone()
}

/// The processes below `root`, each after its parent.
pub(crate) fn descendants(root: i32) -> Vec<i32> {
    static LISTS_CHILDREN: LazyLock<bool> =
        LazyLock::new(|| std::path::Path::new("/proc/thread-self/children").exists());

    let mut asked = if *LISTS_CHILDREN { None } else { Some(children_by_parent()) };
    let (mut found, mut pending) = (Vec::new(), vec![root]);
    while let Some(parent) = pending.pop() {
        let mut children = match &mut asked {
            Some(by_parent) => by_parent.remove(&parent).unwrap_or_default(),
            None => listed_children(parent),
        };
        children.retain(|child| !lock(&HELPERS).contains(child));
        found.extend(&children);
        pending.extend(children);
    }
    found
}

fn listed_children(parent: i32) -> Vec<i32> {
    let Ok(tasks) = Process::new(parent).and_then(|process| process.tasks()) else {
        return Vec::new();
    };
    let children = tasks.flatten().flat_map(|task| task.children().unwrap_or_default());
    children.map(u32::cast_signed).collect()
}

/// Not every kernel lists a task's children, and then every process must be asked for its parent.
fn children_by_parent() -> HashMap<i32, Vec<i32>> {
    let mut children = HashMap::<i32, Vec<i32>>::new();
    for stat in all_processes().into_iter().flatten().flatten().flat_map(|process| process.stat()) {
        children.entry(stat.ppid).or_default().push(stat.pid);
    }
    children
}
