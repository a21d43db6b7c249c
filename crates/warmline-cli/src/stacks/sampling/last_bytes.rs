//! What a connection received after it was last seen open. A small file may arrive whole then.

use std::collections::HashMap;
use std::time::Instant;

use super::sock_diag::{Closings, Ends};
use super::sockets::TcpConnection;
use crate::stacks::stall::{WINDOW, WorkDone};

/// Opening a connection and being refused takes fewer bytes than this, even with TLS.
const REFUSAL_BYTES: u64 = 16_000;

#[derive(Default)]
pub(super) struct LastBytes {
    /// Only from the first connection, as the kernel works for each notice.
    closings: Option<Closings>,
    /// Each connection as it was last seen, and when. Its notice may come a little later.
    seen: HashMap<Ends, (TcpConnection, Instant)>,
}

impl LastBytes {
    pub(super) fn saw(&mut self, connection: TcpConnection) {
        self.closings = self.closings.take().or_else(Closings::subscribe);
        self.seen.insert(connection.ends, (connection, Instant::now()));
    }

    /// Adds those of the connections that have closed since the last call.
    pub(super) fn add_to(&mut self, work: &mut WorkDone) {
        for closed in self.closings.iter().flat_map(Closings::take) {
            if let Some((connection, _)) = self.seen.remove(&closed.ends)
                && closed.bytes >= REFUSAL_BYTES
            {
                connection.count(closed.bytes.saturating_sub(connection.received), work);
            }
        }
        self.seen.retain(|_, (_, at)| at.elapsed() < WINDOW);
    }
}
