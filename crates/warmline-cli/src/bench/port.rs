//! The server's port, which one start must have let go of before the next can take it.

use std::io::ErrorKind;
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use tokio::net::TcpSocket;
use warmline::__private::report::Load;

use super::StopReason;
use super::interrupt::Interrupt;

/// Before the first start, a listener is no server of ours, and is unlikely to go away.
const FIRST_TIMEOUT: Duration = Duration::from_secs(2);
/// Linux keeps a closed connection's port for 60 s.
const TIMEOUT: Duration = Duration::from_secs(90);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub(super) struct Port {
    addresses: Vec<SocketAddr>,
    has_been_used: bool,
    /// Whether the server fails on a port that still has closed connections in `TIME_WAIT`.
    must_be_unused: bool,
}

impl Port {
    /// `None` for a host that has no address yet, such as a container that isn't running.
    pub(super) fn of_url(url: &str) -> Option<Self> {
        let addresses = crate::http_url(url)?.socket_addrs(|| None).ok()?;
        Some(Self { addresses, has_been_used: false, must_be_unused: false })
    }

    pub(super) fn wait_until_free(&mut self, interrupt: &Interrupt) -> Result<(), StopReason> {
        let began = Instant::now();
        while let Some(address) = self.addresses.iter().find(|address| self.is_taken(address)) {
            interrupt.check()?;
            if self.has_been_used && began.elapsed() > TIMEOUT {
                return Err(StopReason::Unusable(format!(
                    "{address} is still in use, {} s after the server was stopped",
                    TIMEOUT.as_secs()
                )));
            }
            if !self.has_been_used && began.elapsed() > FIRST_TIMEOUT {
                return Err(StopReason::Unusable(format!(
                    "something already listens on {address}, which is meant for the server; stop it first"
                )));
            }
            std::thread::sleep(POLL);
        }
        self.has_been_used = true;
        Ok(())
    }

    /// Returns whether this start is the first to fail on a port in `TIME_WAIT`.
    pub(super) fn note_time_wait_failure(&mut self, loads: &[Load]) -> bool {
        let mut reasons = loads.iter().filter_map(|load| load.failure.as_ref()?.reason.as_ref());
        let hit_time_wait = !self.must_be_unused
            && reasons.any(|reason| reason.to_lowercase().contains("address already in use"))
            && self.addresses.iter().any(is_in_use);
        self.must_be_unused |= hit_time_wait;
        hit_time_wait
    }

    fn is_taken(&self, address: &SocketAddr) -> bool {
        TcpStream::connect_timeout(address, CONNECT_TIMEOUT).is_ok()
            || (self.must_be_unused && is_in_use(address))
    }
}

/// Binds without `SO_REUSEADDR`, which the standard library's listener always sets.
fn is_in_use(address: &SocketAddr) -> bool {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() };
    let bound = socket.and_then(|socket| socket.bind(*address));
    bound.is_err_and(|error| error.kind() == ErrorKind::AddrInUse)
}
