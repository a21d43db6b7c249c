//! Whether the server has had a client. With no probe and no known log, nothing else shows that
//! its start is over, and that it may be logging its users' text.

use std::collections::HashSet;
use std::time::Duration;

/// How long Linux keeps a closed connection in its table.
const TIME_WAIT: Duration = Duration::from_secs(60);

/// A row of `/proc/net/tcp`.
struct TcpTableRow {
    local_port: u16,
    remote_port: u16,
    state: TcpState,
    inode: u64,
}

#[derive(PartialEq)]
enum TcpState {
    Listening,
    ClosedFor(Duration),
    Other,
}

/// Whether a process below us has accepted a TCP connection, which is open or closed under a minute
/// ago. `uptime` rules out those of an earlier server on its port. Without `/proc`, it never has.
pub(super) fn has_had_a_client(uptime: Duration) -> bool {
    let tables =
        ["tcp", "tcp6"].map(|name| std::fs::read_to_string(format!("/proc/self/net/{name}")));
    let sockets = Vec::from_iter(
        tables.iter().flatten().flat_map(|table| table.lines().filter_map(TcpTableRow::parse)),
    );
    shows_a_client(&sockets, &inodes_below_us(), uptime)
}

fn shows_a_client(sockets: &[TcpTableRow], ours: &HashSet<u64>, uptime: Duration) -> bool {
    let listening = sockets
        .iter()
        .filter(|socket| socket.state == TcpState::Listening && ours.contains(&socket.inode));
    let ports: HashSet<_> = listening.map(|socket| socket.local_port).collect();
    // Ranks talk to each other on ports of their own, and there both ends are ours.
    let own_ends: HashSet<_> = sockets
        .iter()
        .filter(|socket| ours.contains(&socket.inode))
        .map(|socket| socket.local_port)
        .collect();
    sockets.iter().any(|socket| match socket.state {
        TcpState::Listening => false,
        // Only the end that closed first is kept.
        TcpState::ClosedFor(age) => {
            age < uptime
                && [socket.local_port, socket.remote_port].iter().any(|port| ports.contains(port))
        }
        TcpState::Other => {
            ours.contains(&socket.inode)
                && ports.contains(&socket.local_port)
                && !own_ends.contains(&socket.remote_port)
        }
    })
}

fn inodes_below_us() -> HashSet<u64> {
    let processes = crate::watch::descendants(std::process::id().cast_signed());
    let folders = processes
        .into_iter()
        .filter_map(|process| std::fs::read_dir(format!("/proc/{process}/fd")).ok());
    let targets = folders.flatten().filter_map(|entry| std::fs::read_link(entry.ok()?.path()).ok());
    targets
        .filter_map(|target| {
            target.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()
        })
        .collect()
}

impl TcpTableRow {
    /// The procfs crate leaves out the timer, which gives a closed connection's age.
    fn parse(row: &str) -> Option<Self> {
        let fields = Vec::from_iter(row.split_ascii_whitespace());
        let after_colon =
            |field: usize| u64::from_str_radix(fields.get(field)?.split_once(':')?.1, 16).ok();
        let state = match *fields.get(3)? {
            "0A" => TcpState::Listening,
            "06" => TcpState::ClosedFor(
                TIME_WAIT.saturating_sub(Duration::from_millis(after_colon(5)?.checked_mul(10)?)),
            ),
            _ => TcpState::Other,
        };
        Some(Self {
            local_port: after_colon(1)?.try_into().ok()?,
            remote_port: after_colon(2)?.try_into().ok()?,
            state,
            inode: fields.get(9)?.parse().ok()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_connection_that_this_server_accepted_from_another_program_counts() {
        let row = |local: u16, remote: u16, state: &str, left: u32, inode: u64| {
            let row = format!(
                "0: 0100007F:{local:04X} 0100007F:{remote:04X} {state} 0:0 03:{left:08X} 0 0 0 {inode}"
            );
            TcpTableRow::parse(&row).unwrap()
        };
        for (what, more, expected) in [
            ("accepted", vec![row(80, 5000, "01", 0, 2)], true),
            ("waiting to be accepted", vec![row(80, 5000, "01", 0, 0)], false),
            (
                "between two ranks",
                vec![row(80, 5000, "01", 0, 2), row(5000, 80, "01", 0, 3)],
                false,
            ),
            ("a download", vec![row(5000, 443, "01", 0, 2)], false),
            ("closed 1 s ago", vec![row(5000, 80, "06", 5900, 0)], true),
            ("closed before the start", vec![row(80, 5000, "06", 3000, 0)], false),
        ] {
            let sockets = Vec::from_iter([row(80, 0, "0A", 0, 1)].into_iter().chain(more));
            assert_eq!(
                shows_a_client(&sockets, &[1, 2, 3].into(), Duration::from_secs(10)),
                expected,
                "{what}"
            );
        }
    }
}
