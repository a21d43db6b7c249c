//! The counters that show whether a process is getting anywhere.

use std::collections::HashMap;
use std::time::Duration;

use nix::time::{clock_getcpuclockid, clock_gettime};
use nix::unistd::Pid;
use procfs::process::Process;

use super::closed_downloads::ClosedDownloads;
use super::last_bytes::LastBytes;
use super::sockets::{self, OpenSockets, Table, TcpConnection};
use crate::stacks::stall::WorkDone;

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
    last_bytes: LastBytes,
    closed_downloads: ClosedDownloads,
}

#[derive(Default)]
struct Totals {
    cpu: Duration,
    file_bytes: u64,
    /// The most memory that the process has held, so that churn is not taken for growth.
    resident_bytes: u64,
    /// By the socket's inode.
    connections: HashMap<u64, TcpConnection>,
}

impl Counters {
    /// What these processes have done since the last call.
    pub(in crate::stacks) fn work_of(&mut self, pids: &[i32], tree: &[i32]) -> WorkDone {
        let mut work = WorkDone::default();
        let mut earlier = std::mem::take(&mut self.totals);
        let were_open = earlier.values().flat_map(|totals| totals.connections.values());
        let were_open = were_open.filter(|it| !it.is_within_the_tree).map(|it| it.ends).collect();
        let open = OpenSockets::new(Table::open);
        for &pid in pids {
            let Some(cpu) = cpu_time(pid) else { continue };
            let totals = match earlier.remove(&pid) {
                Some(before) if before.cpu == cpu => before,
                Some(before) => read(pid, cpu, &before, &open, tree, &mut work),
                None => read(pid, cpu, &Totals::default(), &open, tree, &mut WorkDone::default()),
            };
            for connection in totals.connections.values().filter(|it| !it.is_within_the_tree) {
                self.closed_downloads.saw_open(connection);
            }
            self.totals.insert(pid, totals);
        }
        work.received_bytes += self.closed_downloads.last_bytes();
        let finished = sockets::finished(were_open, &open);
        let last_bytes = self.last_bytes.of(finished, tree, work.memory_bytes);
        WorkDone { received_bytes: work.received_bytes.max(last_bytes), ..work }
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
fn read(
    pid: i32,
    cpu: Duration,
    before: &Totals,
    open: &OpenSockets,
    tree: &[i32],
    work: &mut WorkDone,
) -> Totals {
    let mut totals = Totals { cpu, ..Totals::default() };
    if let Ok(process) = Process::new(pid) {
        // `wchar` is left out, as it would count the process's log.
        totals.file_bytes =
            process.io().map_or(0, |io| io.rchar.max(io.read_bytes) + io.write_bytes);
        let resident = process.statm().map_or(0, |memory| memory.resident * procfs::page_size());
        totals.resident_bytes = resident.max(before.resident_bytes);
    }
    work.cpu += cpu.saturating_sub(before.cpu);
    work.local_bytes += totals.file_bytes.saturating_sub(before.file_bytes);
    work.memory_bytes += totals.resident_bytes.saturating_sub(before.resident_bytes);
    for connection in sockets::connections(pid, open, tree) {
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
