//! The duties of a parent, and of PID 1: passing each signal on once, job control, and reaping.

use std::fs::File;
use std::time::{Duration, Instant};

use nix::libc::{SIGCHLD, SIGCONT, SIGWINCH};
use nix::libc::{SIGINT, SIGQUIT, SIGSTOP, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU};
use nix::sys::signal::{SigSet, Signal, raise};
use rustix::io::Errno;
use rustix::process::{Pid, WaitOptions, WaitStatus, getpgid, getpgrp, getpid, getppid, wait};
use rustix::termios::tcgetpgrp;

use super::exit::Exit;
use super::helper::Helper;
use super::service_manager;
use super::sys::{self, ReceivedSignal};

/// SIGHUP is not among these, because many servers take it for "reload".
const TO_END: [i32; 3] = [SIGTERM, SIGINT, SIGQUIT];
const TO_SUSPEND: [i32; 3] = [SIGTSTP, SIGTTIN, SIGTTOU];
/// systemd signals its main process first, and then the others in its cgroup one by one.
const SYSTEMD_LAG: Duration = Duration::from_millis(50);
/// How long a process that outlives the server may keep us, for its last lines.
const LINGER: Duration = Duration::from_millis(200);
const LINGER_POLL: Duration = Duration::from_millis(5);

pub(in crate::run) struct Forwarder {
    server: Pid,
    relay: Helper,
    witness: Helper,
    state: ServerState,
    /// The last signal that would suspend the job, until a SIGCONT.
    asked_to_suspend_by: Option<i32>,
    told_to_end_by: Option<i32>,
}

#[derive(Clone, Copy, Debug)]
enum ServerState {
    Running,
    SuspendedBy(i32),
    Ended(WaitStatus),
}

/// Whom a signal was sent to.
enum SignalTarget {
    Us,
    /// Our process group.
    Group,
    /// Every process of our systemd unit.
    Service,
}

impl Forwarder {
    pub(super) fn new(server: Pid, relay: Helper, witness: Helper) -> Self {
        let state = ServerState::Running;
        Self { server, relay, witness, state, asked_to_suspend_by: None, told_to_end_by: None }
    }

    /// Passes signals on until the server has ended. Calls `before_ending` ahead of one in
    /// [`TO_END`].
    pub(in crate::run) fn wait(&mut self, before_ending: impl Fn()) -> Exit {
        loop {
            let arrival = sys::next_signal();
            if is_to_end(arrival.signal) {
                self.told_to_end_by = Some(arrival.signal);
                before_ending();
            }
            match arrival.signal {
                SIGCHLD => self.reap(),
                _ => self.forward(arrival),
            }
            match self.state {
                ServerState::Running => {}
                ServerState::SuspendedBy(signal) => self.follow_suspension(signal),
                ServerState::Ended(status) => {
                    // The server can die of a signal to the group before we hear of it.
                    if let Some(signal) = take_signal_to_end() {
                        self.told_to_end_by = Some(signal);
                        before_ending();
                    }
                    return Exit::new(status, self.told_to_end_by);
                }
            }
        }
    }

    /// Gives a `tee` or a dying worker a moment to write its last lines.
    pub(in crate::run) fn linger(&mut self) {
        let began = Instant::now();
        let any_is_left = || !crate::watch::descendants(getpid().as_raw_pid()).is_empty();
        while any_is_left() && began.elapsed() < LINGER {
            std::thread::sleep(LINGER_POLL);
            self.reap();
        }
    }

    /// Whether a signal in [`TO_END`] has come since the server ended.
    pub(in crate::run) fn is_told_to_end_again(&self) -> bool {
        take_signal_to_end().is_some()
    }

    fn forward(&mut self, ReceivedSignal { signal, sender }: ReceivedSignal) {
        if TO_SUSPEND.contains(&signal) {
            self.asked_to_suspend_by = Some(signal);
        } else if signal == SIGCONT {
            self.asked_to_suspend_by = None;
        }
        let was_resized = [SIGWINCH, SIGCONT].contains(&signal) && self.relay.resize();
        match self.audience(signal) {
            // The server may have asked for its size before the stand-in had it.
            _ if was_resized && signal == SIGWINCH => sys::send(signal, self.server),
            SignalTarget::Service => {}
            SignalTarget::Group if getpgid(Some(self.server)) == Ok(getpgrp()) => {}
            // The server has left our group. Without us it would have led that group, and got the
            // signal.
            SignalTarget::Group => sys::send_with_its_group(signal, self.server),
            // Some servers signal their parent when they are ready.
            SignalTarget::Us if sender == Some(self.server) && !TO_END.contains(&signal) => {
                sys::send(signal, getppid().unwrap_or(self.server));
            }
            SignalTarget::Us => sys::send(signal, self.server),
        }
    }

    /// A signal to our group looks like one to us alone, but the witness gets it too.
    fn audience(&mut self, signal: i32) -> SignalTarget {
        let is_a_service = service_manager::is_parent_systemd();
        if is_a_service {
            std::thread::sleep(SYSTEMD_LAG);
        }
        if !self.witness.was_sent(signal) {
            return SignalTarget::Us;
        }
        match self.relay.was_sent(signal) {
            false => SignalTarget::Group,
            true if is_a_service => SignalTarget::Service,
            // The signal was sent by name, as with `kill $(pidof warmline)`.
            true => SignalTarget::Us,
        }
    }

    /// Reaps every process that has ended, orphans too.
    fn reap(&mut self) {
        loop {
            match wait(WaitOptions::NOHANG | WaitOptions::UNTRACED | WaitOptions::CONTINUED) {
                Ok(Some((process, status))) if process == self.server => self.note(status),
                Ok(Some(_)) | Err(Errno::INTR) => {}
                Ok(None) | Err(_) => return,
            }
        }
    }

    fn note(&mut self, status: WaitStatus) {
        self.state = if let Some(signal) = status.stopping_signal() {
            ServerState::SuspendedBy(signal)
        } else if status.continued() {
            ServerState::Running
        } else {
            self.relay.server_ended();
            ServerState::Ended(status)
        };
    }

    /// A shell watches us, so we are suspended with the server. But not if only the server was
    /// signalled, as by a debugger, and no shell would show that we are to be woken.
    fn follow_suspension(&mut self, suspended_by: i32) {
        // A handler of SIGTSTP may tidy up, and then suspend its process with SIGSTOP.
        let is_as_asked = self.asked_to_suspend_by.is_some_and(|asked| {
            asked == suspended_by || (asked, suspended_by) == (SIGTSTP, SIGSTOP)
        });
        if (is_as_asked || (suspended_by == SIGTSTP && is_foreground_job()))
            && !sys::is_pending(SIGCONT)
            && let Ok(signal) = Signal::try_from(suspended_by)
        {
            self.asked_to_suspend_by = None;
            self.state = ServerState::Running;
            let only = SigSet::from(signal);
            let _ = (raise(signal), only.thread_unblock(), only.thread_block());
        }
    }
}

fn is_foreground_job() -> bool {
    File::open("/dev/tty").is_ok_and(|terminal| tcgetpgrp(terminal) == Ok(getpgrp()))
}

/// A signal that we were started ignoring, as with `&` in a script, is not meant to end anything.
fn is_to_end(signal: i32) -> bool {
    TO_END.contains(&signal) && !sys::is_ignored(signal)
}

fn take_signal_to_end() -> Option<i32> {
    TO_END.into_iter().find(|&signal| is_to_end(signal) && sys::take_pending(signal))
}
