//! Finds the connections that brought too much for a refusal, though nothing of it was kept.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::time::Instant;

use super::sock_diag::{Closings, Ends};
use super::sockets::TcpConnection;
use crate::stacks::stall::WINDOW;

/// A handshake and an error page take fewer bytes than this.
const REFUSAL_BYTES: u64 = 100_000;

#[derive(Default)]
pub(super) struct ClosedDownloads {
    /// Subscribed to once a connection is seen, since each notice costs the kernel work.
    closings: Option<Closings>,
    seen: HashMap<Ends, Sighting>,
    /// When a download that we saw last ended, by its peer.
    sources: HashMap<SocketAddr, Instant>,
}

struct Sighting {
    received: u64,
    at: Instant,
}

impl ClosedDownloads {
    pub(super) fn saw_open(&mut self, connection: &TcpConnection) {
        self.closings = self.closings.take().or_else(Closings::subscribe);
        let sighting = Sighting { received: connection.received, at: Instant::now() };
        self.seen.insert(connection.ends, sighting);
    }

    /// What those that closed since the last call had received after they were last seen.
    pub(super) fn last_bytes(&mut self) -> u64 {
        let mut bytes = 0;
        for closed in self.closings.iter().flat_map(Closings::take) {
            let sighting = self.seen.remove(&closed.ends);
            if closed.received < REFUSAL_BYTES {
                continue;
            }
            if let Some(sighting) = sighting {
                bytes += closed.received.saturating_sub(sighting.received);
                self.sources.insert(closed.ends.remote, Instant::now());
            } else if self.sources.contains_key(&closed.ends.remote) {
                // A notice names no process, and most short connections are never seen open.
                bytes += closed.received;
            }
        }
        self.sources.retain(|_, at| at.elapsed() < WINDOW);
        // A notice may come a little after its socket has left the process.
        self.seen.retain(|_, sighting| sighting.at.elapsed() < WINDOW);
        bytes
    }
}
