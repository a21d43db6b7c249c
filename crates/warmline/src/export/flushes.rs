//! Lets a thread wait until the spans that it has made are sent.

use std::sync::{Condvar, Mutex};
use std::time::Duration;

use warmline_core::sync::lock;

#[derive(Debug, Default)]
pub(super) struct Flushes {
    tickets: Mutex<Tickets>,
    served_more: Condvar,
}

#[derive(Debug, Default)]
struct Tickets {
    asked: u64,
    served: u64,
}

impl Flushes {
    /// Whether a round of sending that began after this call went through within `timeout`.
    pub(super) fn wait(&self, wake_sender: impl FnOnce(), timeout: Duration) -> bool {
        let mut tickets = lock(&self.tickets);
        tickets.asked += 1;
        let ticket = tickets.asked;
        wake_sender();
        let waited = self
            .served_more
            .wait_timeout_while(tickets, timeout, |tickets| tickets.served < ticket);
        waited.is_ok_and(|(_, wait)| !wait.timed_out())
    }

    /// The last ticket that a round serves if it begins now.
    pub(super) fn asked(&self) -> u64 {
        lock(&self.tickets).asked
    }

    pub(super) fn serve(&self, ticket: u64) {
        lock(&self.tickets).served = ticket;
        self.served_more.notify_all();
    }

    pub(super) fn is_awaited(&self) -> bool {
        let tickets = lock(&self.tickets);
        tickets.served < tickets.asked
    }
}
