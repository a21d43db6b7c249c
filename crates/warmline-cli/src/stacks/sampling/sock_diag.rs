//! How many bytes a TCP connection has received. `/proc` counts none, so this asks as `ss` does.
//! See sock_diag(7). It takes no privilege.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;

use rustix::io::Errno;
use rustix::net::netlink::{self, SocketAddrNetlink};
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const NLM_F_REQUEST: u16 = 1;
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
const MAX_REPLY_BYTES: usize = 1024;
/// Other programs' connections close too, and maybe faster than we read.
const MAX_CLOSINGS: usize = 2000;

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

#[derive(Debug, PartialEq)]
pub(super) struct Received {
    pub(super) ends: Ends,
    pub(super) bytes: u64,
}

/// What an open connection has received so far.
pub(super) fn received(Ends { local, remote }: Ends) -> Option<u64> {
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
    let kernel = open()?;
    rustix::net::send(&kernel, &request.concat(), SendFlags::empty()).ok()?;
    Some(next_reply(&kernel).ok()??.bytes)
}

/// The kernel's notices of each connection that closes in our network namespace, with its total.
pub(super) struct Closings(OwnedFd);

impl Closings {
    pub(super) fn subscribe() -> Option<Self> {
        let kernel = open()?;
        let room = MAX_CLOSINGS * MAX_REPLY_BYTES;
        rustix::net::sockopt::set_socket_recv_buffer_size(&kernel, room).ok()?;
        rustix::net::bind(&kernel, &SocketAddrNetlink::new(0, TCP_DESTROY_GROUPS)).ok()?;
        Some(Self(kernel))
    }

    /// Those since the last call.
    pub(super) fn take(&self) -> Vec<Received> {
        let mut closed = Vec::new();
        for _ in 0..MAX_CLOSINGS {
            match next_reply(&self.0) {
                Ok(reply) => closed.extend(reply),
                // Some were dropped, and the rest are still there.
                Err(Errno::NOBUFS) => {}
                Err(_) => break,
            }
        }
        closed
    }
}

fn open() -> Option<OwnedFd> {
    let (family, protocol) = (AddressFamily::NETLINK, Some(netlink::SOCK_DIAG));
    rustix::net::socket_with(family, SocketType::DGRAM, SocketFlags::CLOEXEC, protocol).ok()
}

fn next_reply(kernel: &OwnedFd) -> Result<Option<Received>, Errno> {
    let mut reply = [0; MAX_REPLY_BYTES];
    let (length, _) = rustix::net::recv(kernel, &mut reply, RecvFlags::DONTWAIT)?;
    Ok(reply.get(NETLINK_HEADER..length).and_then(parse))
}

fn parse(reply: &[u8]) -> Option<Received> {
    let (header, mut attributes) = reply.split_first_chunk::<DIAG_HEADER>()?;
    let is_ipv4 = u16::from(header[0]) == AddressFamily::INET.as_raw();
    let end_at = |port: usize, address: usize| {
        let address = match is_ipv4 {
            true => IpAddr::V4(Ipv4Addr::from(*header[address..].first_chunk::<4>()?)),
            false => IpAddr::V6(Ipv6Addr::from(*header[address..].first_chunk::<16>()?)),
        };
        Some(SocketAddr::new(address, u16::from_be_bytes(*header[port..].first_chunk()?)))
    };
    let ends = Ends { local: end_at(4, 8)?, remote: end_at(6, 24)? };
    loop {
        let (&[a, b, c, d], value) = attributes.split_first_chunk()?;
        if u16::from_ne_bytes([c, d]) == INET_DIAG_INFO {
            let bytes = u64::from_ne_bytes(*value.get(BYTES_RECEIVED..)?.first_chunk()?);
            return Some(Received { ends, bytes });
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
            let expected = Received { ends: Ends { local, remote }, bytes: 1235 };
            let began = Instant::now();
            while !closings.take().contains(&expected) {
                assert!(began.elapsed() < Duration::from_secs(10), "no notice for {host}");
                std::thread::sleep(Duration::from_millis(10));
            }
        }
    }
}
