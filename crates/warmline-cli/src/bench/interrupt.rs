//! Ctrl-C, and the other signals that ask us to stop.

use std::cell::RefCell;

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use super::StopReason;
use crate::CommandError;

#[derive(Debug)]
pub(crate) struct Interrupt {
    signals: RefCell<Signals>,
    received: RefCell<Vec<i32>>,
}

impl Interrupt {
    pub(crate) fn catch() -> Result<Self, CommandError> {
        let mut caught = vec![SIGINT, SIGTERM, SIGQUIT];
        // A long benchmark is often run under `nohup`.
        if !crate::run::is_ignored(SIGHUP) {
            caught.push(SIGHUP);
        }
        let signals = Signals::new(caught)
            .map_err(|error| CommandError::Unusable(format!("cannot catch signals: {error}")))?;
        Ok(Self { signals: signals.into(), received: RefCell::default() })
    }

    pub(crate) fn is_received(&self) -> bool {
        self.times() > 0
    }

    /// A second Ctrl-C means "don't wait for the server to shut down".
    pub(crate) fn is_repeated(&self) -> bool {
        self.times() > 1
    }

    pub(crate) fn check(&self) -> Result<(), StopReason> {
        if self.is_received() { Err(StopReason::Interrupted) } else { Ok(()) }
    }

    /// Dies of the signal, if one came. A shell ends its loop only for a command that did.
    pub(crate) fn reraise(&self) {
        if let Some(&signal) = self.received.borrow().first() {
            let _ = emulate_default_handler(signal);
        }
    }

    fn times(&self) -> usize {
        let mut received = self.received.borrow_mut();
        received.extend(self.signals.borrow_mut().pending());
        received.len()
    }
}
