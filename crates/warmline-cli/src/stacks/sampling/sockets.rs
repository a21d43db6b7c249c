//! A process's TCP connections: their peers, and how much each has received.

use std::cell::LazyCell;
use std::net::SocketAddr;

use procfs::net::{TcpNetEntry, TcpState};
use procfs::process::{FDTarget, Process};

use super::sock_diag::{self, Ends, TcpSocket};
use crate::stacks::sample::Wait;

pub(super) struct TcpConnection {
    pub(super) inode: u64,
    pub(super) is_within_the_tree: bool,
    pub(super) received: u64,
    pub(super) ends: Ends,
}

pub(super) struct Table(Vec<TcpSocket>);

/// Our namespace's open sockets, listed once for all processes, and only if any has a socket.
pub(super) type OpenSockets = LazyCell<Table>;

impl Table {
    pub(super) fn open() -> Self {
        Self(sock_diag::open_sockets())
    }

    /// Slow, and with no counts of bytes, but it works in any namespace and under gVisor.
    pub(super) fn from_proc(pid: i32) -> Self {
        let Ok(process) = Process::new(pid) else { return Self(Vec::new()) };
        let socket = |entry: TcpNetEntry| TcpSocket {
            inode: entry.inode,
            state: entry.state,
            ends: Ends { local: entry.local_address, remote: entry.remote_address },
            received: 0,
        };
        Self([process.tcp(), process.tcp6()].into_iter().flatten().flatten().map(socket).collect())
    }

    fn listener(&self, port: u16) -> Option<&TcpSocket> {
        self.0.iter().find(|it| it.state == TcpState::Listen && it.ends.local.port() == port)
    }

    /// Whether a client made the connection, as a probe does.
    fn is_inbound(&self, entry: &TcpSocket) -> bool {
        self.listener(entry.ends.local.port()).is_some()
    }

    fn is_within(&self, entry: &TcpSocket, tree: &[i32]) -> bool {
        let Ends { local, remote } = entry.ends;
        let is_on_this_host = entry.ends.is_on_loopback() || remote.ip() == local.ip();
        let listener = self.listener(remote.port()).filter(|_| is_on_this_host);
        listener
            .is_some_and(|listener| tree.iter().any(|&pid| inodes(pid).contains(&listener.inode)))
    }
}

fn inodes(pid: i32) -> Vec<u64> {
    let descriptors = Process::new(pid).and_then(|process| process.fd()).into_iter().flatten();
    let inode = |target| if let FDTarget::Socket(inode) = target { Some(inode) } else { None };
    descriptors.flatten().filter_map(|descriptor| inode(descriptor.target)).collect()
}

fn shown(address: SocketAddr) -> String {
    SocketAddr::new(address.ip().to_canonical(), address.port()).to_string()
}

/// Whether this link in `/proc` is to a Unix socket. That is far cheaper to ask than the table.
pub(super) fn is_unix(link: &str) -> bool {
    let mut protocol = [0; 32];
    rustix::fs::getxattr(link, "system.sockprotoname", &mut protocol[..]).is_ok()
        && protocol.starts_with(b"UNIX")
}

/// What a wait on this socket is for.
pub(super) fn wait_on(pid: i32, inode: u64, table: &Table, tree: &[i32]) -> Wait {
    let Some(entry) = table.0.iter().find(|entry| entry.inode == inode) else {
        // A name server is the usual reason to wait for a datagram.
        let udp = Process::new(pid).into_iter().flat_map(|process| [process.udp(), process.udp6()]);
        let peer = udp.flatten().flatten().find(|entry| entry.inode == inode);
        let peer = peer.map(|entry| entry.remote_address).filter(|peer| peer.port() != 0);
        return peer.map_or(Wait::LocalSocket, |peer| Wait::Peer(shown(peer).into()));
    };
    if entry.state == TcpState::Listen {
        Wait::Events(format!("listening on {}", shown(entry.ends.local)).into())
    } else if table.is_inbound(entry) {
        Wait::Events("".into())
    } else if table.is_within(entry, tree) {
        Wait::OwnPeer(shown(entry.ends.remote).into())
    } else {
        Wait::Peer(shown(entry.ends.remote).into())
    }
}

/// The connections that this process has made.
pub(super) fn connections(pid: i32, table: &OpenSockets, tree: &[i32]) -> Vec<TcpConnection> {
    let inodes = inodes(pid);
    if inodes.is_empty() {
        return Vec::new();
    }
    let made = table.0.iter().filter(|entry| {
        inodes.contains(&entry.inode)
            && entry.state != TcpState::SynSent
            && !table.is_inbound(entry)
    });
    made.map(|entry| TcpConnection {
        inode: entry.inode,
        is_within_the_tree: table.is_within(entry, tree),
        received: entry.received,
        ends: entry.ends,
    })
    .collect()
}

/// Those of these connections that both sides have closed. A silent peer never closes its side.
pub(super) fn finished(mut connections: Vec<Ends>, open: &OpenSockets) -> Vec<Ends> {
    connections.retain(|&ends| open.0.iter().all(|socket| socket.ends != ends));
    connections
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::{TcpListener, TcpStream};
    use std::os::fd::AsRawFd;
    use std::os::unix::net::UnixStream;

    use super::*;

    #[test]
    fn a_connection_has_its_peer_and_its_bytes() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let mut client = TcpStream::connect(address).unwrap();
        let (mut served, _) = listener.accept().unwrap();
        served.write_all(&[7; 1234]).unwrap();
        client.read_exact(&mut [0; 1234]).unwrap();

        let (pid, inode) =
            (std::process::id().cast_signed(), rustix::fs::fstat(&client).unwrap().st_ino);
        let table = Table::from_proc(pid);
        assert_eq!(wait_on(pid, inode, &table, &[]), Wait::Peer(address.to_string().into()));
        assert_eq!(wait_on(pid, inode, &table, &[pid]), Wait::OwnPeer(address.to_string().into()));
        let ours = connections(pid, &OpenSockets::new(Table::open), &[])
            .into_iter()
            .find(|connection| connection.inode == inode);
        assert_eq!(ours.unwrap().received, 1234);
    }

    #[test]
    fn a_unix_socket_is_known_without_the_table() {
        let link = |socket: &dyn AsRawFd| format!("/proc/self/fd/{}", socket.as_raw_fd());
        assert!(is_unix(&link(&UnixStream::pair().unwrap().0)));
        assert!(!is_unix(&link(&TcpListener::bind("127.0.0.1:0").unwrap())));
    }
}
