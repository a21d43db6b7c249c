//! Estimates what a connection received just before it closed.
//!
//! A small file may arrive whole in that moment. The network namespace's traffic has those bytes,
//! but also error pages, and every other program's. So only as much of it counts as the start wrote,
//! or kept in memory.

use procfs::process::Process;

use super::sock_diag::Ends;

/// Opening and closing a connection takes fewer bytes than this, even with TLS.
const HANDSHAKE_BYTES: u64 = 16_000;

#[derive(Default)]
pub(super) struct LastBytes {
    totals: Option<Bytes>,
}

#[derive(Clone, Copy, Default)]
struct Bytes {
    /// What the whole namespace received, by the kind of device.
    loopback: u64,
    network: u64,
    /// What the whole tree wrote. A parent's count takes in that of a child which has ended.
    written: u64,
}

impl Bytes {
    fn of(tree: &[i32]) -> Option<Self> {
        let mut bytes = Self::default();
        for (name, device) in Process::new(*tree.first()?).ok()?.dev_status().ok()? {
            let total = if name == "lo" { &mut bytes.loopback } else { &mut bytes.network };
            *total += device.recv_bytes;
        }
        for &pid in tree {
            bytes.written += Process::new(pid).and_then(|it| it.io()).map_or(0, |io| io.wchar);
        }
        Some(bytes)
    }

    fn since(self, before: Self) -> Self {
        Self {
            loopback: self.loopback.saturating_sub(before.loopback),
            network: self.network.saturating_sub(before.network),
            written: self.written.saturating_sub(before.written),
        }
    }
}

impl LastBytes {
    /// Those of the connections that have `finished` since the last call, while the start's memory
    /// grew by `memory_bytes`.
    pub(super) fn of(&mut self, finished: Vec<Ends>, tree: &[i32], memory_bytes: u64) -> u64 {
        let before = std::mem::replace(&mut self.totals, Bytes::of(tree));
        let (Some(before), Some(now)) = (before, self.totals) else {
            return 0;
        };
        let new = now.since(before);
        let on_its_way = |it: Ends| if it.is_on_loopback() { new.loopback } else { new.network };
        let traffic = finished.into_iter().map(on_its_way).max();
        let own = traffic.unwrap_or(0).min(new.written + memory_bytes);
        if own >= HANDSHAKE_BYTES { own } else { 0 }
    }
}
