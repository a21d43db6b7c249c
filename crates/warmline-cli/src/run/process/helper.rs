//! Our two helper processes. Each blocks every signal, and says on request which it was sent.

use std::ffi::CStr;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal::{SIGKILL, SIGTERM};
use rustix::process::{Pid, test_kill_process};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};

use super::sys::{self, Forked};
use crate::run::output::Relay;

/// A helper that somebody has stopped must not hold a signal up for long.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(1);
/// How long the server has to stop by itself once we were killed.
const GRACE: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(20);

// A request is a kind, a serial number and a signal. An answer is that number and a yes or no.
const WAS_SENT: u8 = 0;
const RESIZE: u8 = 1;
const SERVER_ENDED: u8 = 2;

pub(super) struct Helper {
    /// The helper sees this close, however `warmline run` ends.
    channel: UnixStream,
    serial: u8,
}

impl Helper {
    pub(super) fn fork_witness() -> io::Result<Self> {
        Self::fork(c"wl-witness", Vec::new(), |channel| {
            answer(channel, || false);
        })
    }

    /// The relay leaves our session, so that no signal to the job stops it or loses what it holds.
    pub(super) fn fork_relay(relay: Relay, server: Pid) -> io::Result<Self> {
        Self::fork(c"wl-relay", relay.descriptors(), move |channel| {
            let _ = rustix::process::setsid();
            relay.run(|resize| {
                let has_server_ended = answer(channel, resize);
                // Whoever killed us meant the server.
                if !has_server_ended {
                    stop(server);
                }
            });
        })
    }

    fn fork(name: &CStr, mut kept: Vec<RawFd>, main: impl FnOnce(UnixStream)) -> io::Result<Self> {
        let (channel, theirs) = UnixStream::pair()?;
        channel.set_read_timeout(Some(ANSWER_TIMEOUT))?;
        kept.push(theirs.as_raw_fd());
        let helper = sys::fork(|process| {
            // Under a name of its own, `pkill warmline` passes it by.
            #[cfg(target_os = "linux")]
            let _ = rustix::thread::set_name(name);
            close_all_but(&process, &kept);
            main(theirs);
            0
        })?;
        crate::watch::exclude(helper.as_raw_pid());
        Ok(Self { channel, serial: 0 })
    }

    /// Whether `signal` has reached the helper since it was last asked.
    pub(super) fn was_sent(&mut self, signal: i32) -> bool {
        self.ask(WAS_SENT, signal as u8).unwrap_or(false)
    }

    /// Has the relay copy each terminal's size to its stand-in. Returns whether any had changed.
    pub(super) fn resize(&mut self) -> bool {
        self.ask(RESIZE, 0).unwrap_or(false)
    }

    /// The server has been reaped, and its id may soon be somebody else's.
    pub(super) fn server_ended(&mut self) {
        let _ = self.channel.write_all(&[SERVER_ENDED, 0, 0]);
    }

    fn ask(&mut self, kind: u8, signal: u8) -> io::Result<bool> {
        self.serial = self.serial.wrapping_add(1);
        self.channel.write_all(&[kind, self.serial, signal])?;
        let mut answer = [0; 2];
        loop {
            self.channel.read_exact(&mut answer)?;
            // Any other number is a late answer to an earlier request.
            if answer[0] == self.serial {
                return Ok(answer[1] != 0);
            }
        }
    }
}

/// A copy in a helper would keep a pipe, a socket or a lock open after its owner has closed it.
fn close_all_but(process: &Forked, kept: &[RawFd]) {
    for fd in sys::open_descriptors() {
        if fd > 2 && !kept.contains(&fd) {
            process.close(fd);
        }
    }
    if let Ok(null) = File::options().read(true).write(true).open("/dev/null") {
        let _ = (dup2_stdin(&null), dup2_stdout(&null), dup2_stderr(&null));
    }
}

/// Answers until `warmline run` is gone. Returns whether the server had ended by then.
fn answer(mut channel: UnixStream, resize: impl Fn() -> bool) -> bool {
    let mut request = [0; 3];
    while channel.read_exact(&mut request).is_ok() {
        let [kind, serial, signal] = request;
        let answer = match kind {
            WAS_SENT => sys::take_pending(signal.into()),
            RESIZE => resize(),
            _ => return true,
        };
        let _ = channel.write_all(&[serial, answer.into()]);
    }
    false
}

fn stop(server: Pid) {
    sys::send_with_its_group(SIGTERM as i32, server);
    let began = Instant::now();
    while test_kill_process(server).is_ok() {
        if began.elapsed() > GRACE {
            return sys::send_with_its_group(SIGKILL as i32, server);
        }
        std::thread::sleep(POLL);
    }
}
