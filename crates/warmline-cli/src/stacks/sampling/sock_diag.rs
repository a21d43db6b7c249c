//! Our network namespace's TCP sockets, with the bytes that each has received. `/proc` counts none,
//! so this asks as `ss` does. See sock_diag(7). It takes no privilege.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;

use procfs::net::TcpState;
use rustix::buffer::spare_capacity;
use rustix::io::Errno;
use rustix::net::netlink::{self, SocketAddrNetlink};
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const NLM_F_REQUEST_AND_DUMP: u16 = 0x301;
const IPPROTO_TCP: u8 = 6;
const INET_DIAG_INFO: u16 = 2;
/// The bits of `SKNLGRP_INET_TCP_DESTROY` and `SKNLGRP_INET6_TCP_DESTROY`.
const TCP_DESTROY_GROUPS: u32 = 0b101;
const REQUEST_BYTES: u32 = 72;
/// The lengths of `nlmsghdr` and `inet_diag_msg`, which a reply's attributes follow.
const NETLINK_HEADER: usize = 16;
const DIAG_HEADER: usize = 72;
/// The offset of `tcpi_bytes_received` in `tcp_info`.
const BYTES_RECEIVED: usize = 128;
/// The kernel packs a dump's messages into datagrams of at most this length.
const MAX_DATAGRAM_BYTES: usize = 32 << 10;
/// Other programs' connections close too, and maybe faster than we read.
const MAX_CLOSINGS: usize = 2000;
const ROOM_FOR_CLOSINGS: usize = 2 << 20;

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(super) struct Ends {
    pub(super) local: SocketAddr,
    pub(super) remote: SocketAddr,
}

impl Ends {
    pub(super) fn is_on_loopback(&self) -> bool {
        self.remote.ip().to_canonical().is_loopback()
    }
}

pub(super) struct TcpSocket {
    pub(super) inode: u64,
    pub(super) state: TcpState,
    pub(super) ends: Ends,
    pub(super) received: u64,
}

/// All but those that both sides have closed. Many short connections leave thousands of those, and
/// listing them would take longer than one of the connections lasts.
pub(super) fn open_sockets() -> Vec<TcpSocket> {
    let states: u32 = !(1 << TcpState::TimeWait.to_u8() | 1 << TcpState::LastAck.to_u8());
    let mut sockets = Vec::new();
    for family in [AddressFamily::INET, AddressFamily::INET6] {
        let request = [
            &REQUEST_BYTES.to_ne_bytes()[..],
            &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
            &NLM_F_REQUEST_AND_DUMP.to_ne_bytes(),
            &[0; 8],
            &[family.as_raw() as u8, IPPROTO_TCP, 1 << (INET_DIAG_INFO - 1), 0],
            &states.to_ne_bytes(),
            &[0; 48],
        ];
        let Some(kernel) = open() else { break };
        if rustix::net::send(&kernel, &request.concat(), SendFlags::empty()).is_ok() {
            // The kernel makes each datagram as the last is taken, so none is waited for.
            while receive(&kernel, &mut sockets).is_ok() {}
        }
    }
    sockets
}

/// The kernel's notices of each connection that closes in our network namespace, with its total.
pub(super) struct Closings(OwnedFd);

impl Closings {
    pub(super) fn subscribe() -> Option<Self> {
        let kernel = open()?;
        rustix::net::sockopt::set_socket_recv_buffer_size(&kernel, ROOM_FOR_CLOSINGS).ok()?;
        rustix::net::bind(&kernel, &SocketAddrNetlink::new(0, TCP_DESTROY_GROUPS)).ok()?;
        Some(Self(kernel))
    }

    /// Those since the last call.
    pub(super) fn take(&self) -> Vec<TcpSocket> {
        let mut closed = Vec::new();
        for _ in 0..MAX_CLOSINGS {
            // With NOBUFS, some were dropped and the rest are still there.
            if receive(&self.0, &mut closed).is_err_and(|error| error != Errno::NOBUFS) {
                break;
            }
        }
        closed
    }
}

fn open() -> Option<OwnedFd> {
    let (family, protocol) = (AddressFamily::NETLINK, Some(netlink::SOCK_DIAG));
    rustix::net::socket_with(family, SocketType::DGRAM, SocketFlags::CLOEXEC, protocol).ok()
}

/// Adds the sockets of the next datagram.
fn receive(kernel: &OwnedFd, sockets: &mut Vec<TcpSocket>) -> Result<(), Errno> {
    let mut datagram = Vec::with_capacity(MAX_DATAGRAM_BYTES);
    rustix::net::recv(kernel, spare_capacity(&mut datagram), RecvFlags::DONTWAIT)?;
    let mut rest = &datagram[..];
    while let Some(&[a, b, c, d, e, f]) = rest.first_chunk() {
        let length = u32::from_ne_bytes([a, b, c, d]) as usize;
        let Some(message) = rest.get(NETLINK_HEADER..length) else { break };
        if u16::from_ne_bytes([e, f]) == SOCK_DIAG_BY_FAMILY {
            sockets.extend(parse(message));
        }
        rest = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
    }
    Ok(())
}

fn parse(message: &[u8]) -> Option<TcpSocket> {
    let (header, attributes) = message.split_first_chunk::<DIAG_HEADER>()?;
    let is_ipv4 = u16::from(header[0]) == AddressFamily::INET.as_raw();
    let end_at = |port: usize, address: usize| {
        let address = match is_ipv4 {
            true => IpAddr::V4(Ipv4Addr::from(*header[address..].first_chunk::<4>()?)),
            false => IpAddr::V6(Ipv6Addr::from(*header[address..].first_chunk::<16>()?)),
        };
        Some(SocketAddr::new(address, u16::from_be_bytes(*header[port..].first_chunk()?)))
    };
    Some(TcpSocket {
        inode: u32::from_ne_bytes(*header.last_chunk()?).into(),
        state: TcpState::from_u8(header[1]).unwrap_or(TcpState::Close),
        ends: Ends { local: end_at(4, 8)?, remote: end_at(6, 24)? },
        received: bytes_received(attributes).unwrap_or(0),
    })
}

fn bytes_received(mut attributes: &[u8]) -> Option<u64> {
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
    use std::time::{Duration, Instant};

    use super::*;

    #[test]
    fn a_closed_connection_has_its_total() {
        for host in ["127.0.0.1:0", "[::ffff:127.0.0.1]:0"] {
            let closings = Closings::subscribe().unwrap();
            let listener = TcpListener::bind(host).unwrap();
            let mut client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
            let (local, remote) = (client.local_addr().unwrap(), client.peer_addr().unwrap());
            listener.accept().unwrap().0.write_all(&[7; 1234]).unwrap();
            client.read_to_end(&mut Vec::new()).unwrap();
            drop(client);

            // The peer's FIN counts as a byte.
            let is_ours = |it: &TcpSocket| (it.ends, it.received) == (Ends { local, remote }, 1235);
            let began = Instant::now();
            while !closings.take().iter().any(is_ours) {
                assert!(began.elapsed() < Duration::from_secs(10), "no notice for {host}");
                std::thread::sleep(Duration::from_millis(10));
            }
        }
    }
}
