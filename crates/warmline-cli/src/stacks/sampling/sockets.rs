//! A process's TCP connections: their peers, and how much each has received.

use std::net::{IpAddr, SocketAddr};

use procfs::net::{TcpNetEntry, TcpState};
use procfs::process::{FDTarget, Process};
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

use crate::stacks::sample::Wait;

pub(super) struct TcpConnection {
    pub(super) inode: u64,
    pub(super) is_within_the_tree: bool,
    pub(super) received: u64,
    pub(super) ends: Ends,
}

#[derive(Clone, Copy)]
pub(super) struct Ends {
    local: SocketAddr,
    remote: SocketAddr,
}

impl Ends {
    pub(super) fn is_on_loopback(&self) -> bool {
        self.remote.ip().to_canonical().is_loopback()
    }
}

struct Table(Vec<TcpNetEntry>);

impl Table {
    fn of(pid: i32) -> Self {
        let Ok(process) = Process::new(pid) else { return Self(Vec::new()) };
        Self([process.tcp(), process.tcp6()].into_iter().flatten().flatten().collect())
    }

    fn listener(&self, port: u16) -> Option<&TcpNetEntry> {
        self.0
            .iter()
            .find(|entry| entry.state == TcpState::Listen && entry.local_address.port() == port)
    }

    /// Whether a client made the connection, as a probe does.
    fn is_inbound(&self, entry: &TcpNetEntry) -> bool {
        self.listener(entry.local_address.port()).is_some()
    }

    fn is_within(&self, entry: &TcpNetEntry, tree: &[i32]) -> bool {
        let peer = entry.remote_address;
        let is_on_this_host =
            peer.ip().to_canonical().is_loopback() || peer.ip() == entry.local_address.ip();
        let listener = self.listener(peer.port()).filter(|_| is_on_this_host);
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

/// What a wait on this socket is for.
pub(super) fn wait_on(pid: i32, inode: u64, tree: &[i32]) -> Wait {
    let table = Table::of(pid);
    let Some(entry) = table.0.iter().find(|entry| entry.inode == inode) else {
        // A name server is the usual reason to wait for a datagram.
        let udp = Process::new(pid).into_iter().flat_map(|process| [process.udp(), process.udp6()]);
        let peer = udp.flatten().flatten().find(|entry| entry.inode == inode);
        let peer = peer.map(|entry| entry.remote_address).filter(|peer| peer.port() != 0);
        return peer.map_or(Wait::LocalSocket, |peer| Wait::Peer(shown(peer).into()));
    };
    if entry.state == TcpState::Listen {
        Wait::Events(format!("listening on {}", shown(entry.local_address)).into())
    } else if table.is_inbound(entry) {
        Wait::Events("".into())
    } else if table.is_within(entry, tree) {
        Wait::OwnPeer(shown(entry.remote_address).into())
    } else {
        Wait::Peer(shown(entry.remote_address).into())
    }
}

/// The connections that this process has made.
pub(super) fn connections(pid: i32, tree: &[i32]) -> Vec<TcpConnection> {
    let inodes = inodes(pid);
    if inodes.is_empty() {
        return Vec::new();
    }
    let table = Table::of(pid);
    let made = table.0.iter().filter(|entry| {
        inodes.contains(&entry.inode)
            && entry.state != TcpState::SynSent
            && !table.is_inbound(entry)
    });
    made.filter_map(|entry| {
        let (inode, is_within_the_tree) = (entry.inode, table.is_within(entry, tree));
        let ends = Ends { local: entry.local_address, remote: entry.remote_address };
        Some(TcpConnection { inode, is_within_the_tree, received: received(entry)?, ends })
    })
    .collect()
}

/// Those of these connections that both sides have closed. A silent peer never closes its side.
pub(super) fn finished(pid: i32, mut connections: Vec<Ends>) -> Vec<Ends> {
    if !connections.is_empty() {
        let table = Table::of(pid);
        let is_over = |state: &_| matches!(state, TcpState::TimeWait | TcpState::LastAck);
        for open in table.0.iter().filter(|entry| !is_over(&entry.state)) {
            connections
                .retain(|it| (it.local, it.remote) != (open.local_address, open.remote_address));
        }
    }
    connections
}

/// `/proc` counts no socket's bytes, so this asks as `ss` does. See sock_diag(7).
fn received(entry: &TcpNetEntry) -> Option<u64> {
    const SOCK_DIAG_BY_FAMILY: u16 = 20;
    const NLM_F_REQUEST: u16 = 1;
    const IPPROTO_TCP: u8 = 6;
    const INET_DIAG_INFO: u16 = 2;
    const REQUEST_BYTES: u32 = 72;
    /// `nlmsghdr` and `inet_diag_msg`, which the attributes follow.
    const REPLY_HEADERS: usize = 16 + 72;
    /// The offset of `tcpi_bytes_received` in `tcp_info`.
    const BYTES_RECEIVED: usize = 128;

    let (local, remote) = (entry.local_address, entry.remote_address);
    let family = if local.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let padded = |address: IpAddr| match address {
        IpAddr::V4(address) => [&address.octets()[..], &[0; 12]].concat(),
        IpAddr::V6(address) => address.octets().to_vec(),
    };
    let (any_state, any_interface, any_cookie) = ([0xff; 4], [0; 4], [0xff; 8]);
    let request = [
        &REQUEST_BYTES.to_ne_bytes()[..],
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &NLM_F_REQUEST.to_ne_bytes(),
        &[0; 8],
        &[family.as_raw() as u8, IPPROTO_TCP, 1 << (INET_DIAG_INFO - 1), 0],
        &any_state,
        &local.port().to_be_bytes(),
        &remote.port().to_be_bytes(),
        &padded(local.ip()),
        &padded(remote.ip()),
        &any_interface,
        &any_cookie,
    ];
    let (family, protocol) = (AddressFamily::NETLINK, Some(netlink::SOCK_DIAG));
    let kernel =
        rustix::net::socket_with(family, SocketType::DGRAM, SocketFlags::CLOEXEC, protocol).ok()?;
    rustix::net::send(&kernel, &request.concat(), SendFlags::empty()).ok()?;
    let mut reply = [0; 1024];
    let (length, _) = rustix::net::recv(&kernel, &mut reply, RecvFlags::DONTWAIT).ok()?;

    let mut attributes = reply.get(REPLY_HEADERS..length)?;
    loop {
        let (&[a, b, c, d], value) = attributes.split_first_chunk()?;
        if u16::from_ne_bytes([c, d]) == INET_DIAG_INFO {
            return value.get(BYTES_RECEIVED..)?.first_chunk().copied().map(u64::from_ne_bytes);
        }
        let length = usize::from(u16::from_ne_bytes([a, b])).max(4);
        attributes = attributes.get(length.next_multiple_of(4)..)?;
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::{TcpListener, TcpStream};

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
        assert_eq!(wait_on(pid, inode, &[]), Wait::Peer(address.to_string().into()));
        assert_eq!(wait_on(pid, inode, &[pid]), Wait::OwnPeer(address.to_string().into()));
        let ours = connections(pid, &[]).into_iter().find(|connection| connection.inode == inode);
        assert_eq!(ours.unwrap().received, 1234);
    }
}
