//! The counters that show whether a process is getting anywhere.

use std::collections::HashMap;
use std::time::Duration;

use nix::time::{clock_getcpuclockid, clock_gettime};
use nix::unistd::Pid;
use procfs::process::Process;

use super::sockets::{self, Ends, TcpConnection};
use crate::stacks::stall::WorkDone;

/// Opening and closing a connection takes fewer bytes than this, even with TLS.
const HANDSHAKE_BYTES: u64 = 16_000;

/// A process's CPU time in nanoseconds, where `/proc` has only hundredths of a second.
pub(super) fn cpu_time(pid: i32) -> Option<Duration> {
    clock_getcpuclockid(Pid::from_raw(pid)).and_then(clock_gettime).ok().map(Duration::from)
}

#[derive(Default)]
pub(in crate::stacks) struct Counters {
    /// The last totals of each process that was asked about.
    totals: HashMap<i32, Totals>,
    /// The thread that was last asked about, and how many bytes it had written.
    written: Option<(i32, u64)>,
    traffic: Option<Traffic>,
}

/// The bytes that a whole network namespace has received.
#[derive(Clone, Copy, Default)]
struct Traffic {
    loopback: u64,
    others: u64,
}

impl Traffic {
    fn around(pid: i32) -> Option<Self> {
        let mut traffic = Self::default();
        for (name, device) in Process::new(pid).ok()?.dev_status().ok()? {
            let total = if name == "lo" { &mut traffic.loopback } else { &mut traffic.others };
            *total += device.recv_bytes;
        }
        Some(traffic)
    }

    fn on_the_way_of(self, connection: Ends) -> u64 {
        if connection.is_on_loopback() { self.loopback } else { self.others }
    }
}

#[derive(Default)]
struct Totals {
    cpu: Duration,
    file_bytes: u64,
    written_bytes: u64,
    /// The most memory that the process has held, so that churn is not taken for growth.
    resident_bytes: u64,
    /// By the socket's inode.
    connections: HashMap<u64, TcpConnection>,
}

impl Totals {
    /// Grows by at least the size of a download, whether that goes to a file or stays in memory.
    fn stored_bytes(&self) -> u64 {
        self.written_bytes + self.resident_bytes
    }
}

impl Counters {
    /// What these processes have done since the last call.
    pub(in crate::stacks) fn work_of(&mut self, pids: &[i32], tree: &[i32]) -> WorkDone {
        let mut work = WorkDone::default();
        let mut earlier = std::mem::take(&mut self.totals);
        let were_open = earlier.values().flat_map(|totals| totals.connections.values());
        let were_open = were_open.filter(|it| !it.is_within_the_tree).map(|it| it.ends).collect();
        let mut stored_bytes = 0;
        for &pid in pids {
            let Some(cpu) = cpu_time(pid) else { continue };
            let totals = match earlier.remove(&pid) {
                Some(before) if before.cpu == cpu => before,
                Some(before) => {
                    let now = read(pid, cpu, &before, tree, &mut work);
                    stored_bytes += now.stored_bytes().saturating_sub(before.stored_bytes());
                    now
                }
                None => read(pid, cpu, &Totals::default(), tree, &mut WorkDone::default()),
            };
            self.totals.insert(pid, totals);
        }
        if let Some(&pid) = tree.first() {
            // The namespace's traffic may be other programs', so only what these stored is theirs.
            let last_bytes = self.traffic_as_one_finished(pid, were_open).min(stored_bytes);
            if last_bytes >= HANDSHAKE_BYTES {
                work.received_bytes = work.received_bytes.max(last_bytes);
            }
        }
        work
    }

    /// The namespace's traffic since the last call, if one of these connections has finished.
    /// A socket's own count goes with it, and a small file arrives just before that.
    fn traffic_as_one_finished(&mut self, pid: i32, were_open: Vec<Ends>) -> u64 {
        let before = std::mem::replace(&mut self.traffic, Traffic::around(pid));
        let Some((before, now)) = before.zip(self.traffic) else { return 0 };
        let bytes = |it: Ends| now.on_the_way_of(it).saturating_sub(before.on_the_way_of(it));
        sockets::finished(pid, were_open).into_iter().map(bytes).max().unwrap_or(0)
    }

    /// Whether this thread has written to a file or pipe since the last call.
    pub(in crate::stacks) fn has_written(&mut self, pid: i32, thread: i32) -> bool {
        let io = Process::new(pid).and_then(|process| process.task_from_tid(thread)?.io());
        let Ok(io) = io else { return false };
        let before = self.written.replace((thread, io.wchar));
        before.is_some_and(|(known, bytes)| known == thread && bytes < io.wchar)
    }
}

/// Adds what is new since `before` to `work`.
fn read(pid: i32, cpu: Duration, before: &Totals, tree: &[i32], work: &mut WorkDone) -> Totals {
    let mut totals = Totals { cpu, ..Totals::default() };
    if let Ok(process) = Process::new(pid) {
        if let Ok(io) = process.io() {
            // `wchar` is no progress by itself, as it counts the process's log.
            totals.file_bytes = io.rchar.max(io.read_bytes) + io.write_bytes;
            totals.written_bytes = io.wchar;
        }
        let resident = process.statm().map_or(0, |memory| memory.resident * procfs::page_size());
        totals.resident_bytes = resident.max(before.resident_bytes);
    }
    work.cpu += cpu.saturating_sub(before.cpu);
    work.local_bytes += totals.file_bytes.saturating_sub(before.file_bytes);
    work.memory_bytes += totals.resident_bytes.saturating_sub(before.resident_bytes);
    for connection in sockets::connections(pid, tree) {
        let known = before.connections.get(&connection.inode).map_or(0, |known| known.received);
        let new = connection.received.saturating_sub(known);
        if connection.is_within_the_tree {
            work.local_bytes += new;
        } else {
            work.received_bytes += new;
        }
        totals.connections.insert(connection.inode, connection);
    }
    totals
}
