//! The server's exit, and how `warmline run` passes it on.

use std::fmt;

use nix::libc::{SIGHUP, SIGINT, SIGPIPE, SIGTERM};
use nix::sys::signal::{SigSet, Signal, raise};
use rustix::process::WaitStatus;

use super::{service_manager, sys};

/// systemd calls a death by one of these a clean stop, and a status such as 143 a failure.
const CLEAN_FOR_SYSTEMD: [i32; 4] = [SIGHUP, SIGINT, SIGTERM, SIGPIPE];

#[derive(Clone, Copy, Debug)]
pub(in crate::run) struct Exit {
    status: WaitStatus,
    pub(in crate::run) told_to_stop_by: Option<&'static str>,
}

impl Exit {
    pub(super) fn new(status: WaitStatus, told_to_end_by: Option<i32>) -> Self {
        let hang_up = status.terminating_signal().filter(|&signal| signal == SIGHUP);
        Self { status, told_to_stop_by: told_to_end_by.or(hang_up).and_then(name) }
    }

    pub(in crate::run) fn is_by_signal(&self) -> bool {
        self.status.signaled()
    }

    /// Dies of the server's signal where our parent would take a status for something else. A shell
    /// stops its loop only for a death by SIGINT, not for status 130.
    pub(in crate::run) fn share_a_fatal_signal(&self) {
        let Some(signal) = self.status.terminating_signal() else { return };
        let is_an_interrupt = signal == SIGINT && self.told_to_stop_by.is_some();
        let is_clean = CLEAN_FOR_SYSTEMD.contains(&signal) && service_manager::is_parent_systemd();
        // PID 1 ignores its own signal, and goes on to exit with a status.
        if (is_an_interrupt || is_clean)
            && let Ok(signal) = Signal::try_from(signal)
        {
            sys::set_ignored(signal, false);
            let _ = (raise(signal), SigSet::from(signal).thread_unblock());
        }
    }

    /// The status as a shell reports it: 128 + N for the signal N.
    pub(in crate::run) fn status(&self) -> u8 {
        let by_signal = self.status.terminating_signal().map(|signal| 128 + signal);
        by_signal.or(self.status.exit_status()).map_or(1, |status| status as u8)
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.status.terminating_signal() {
            None => write!(f, "exited with status {}", self.status()),
            Some(signal) => match name(signal) {
                Some(name) => write!(f, "killed by {name}"),
                None => write!(f, "killed by signal {signal}"),
            },
        }
    }
}

fn name(signal: i32) -> Option<&'static str> {
    Signal::try_from(signal).ok().map(Signal::as_str)
}
