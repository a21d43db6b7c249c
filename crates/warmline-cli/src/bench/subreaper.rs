//! A subreaper between us and each command, which ends all that the command started when we say so,
//! or when we are killed.
//!
//! Its standard input is a socket. It writes the command's exit status there, and reads one byte
//! for "stop" and another for "stop at once". The end of its input means that we are gone.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, getpgrp, getpid, kill_process, wait};

use super::backoff;
use super::interrupt::Interrupt;
use crate::CommandError;
use crate::watch::descendants;

/// How long a process may take to end, after each signal.
const GRACE: Duration = Duration::from_secs(10);
/// The grace once `bench` has been killed, as whoever did that wants no orderly shutdown.
const ORPHANS_GRACE: Duration = Duration::from_secs(2);

/// The hidden flags that make a `warmline bench` the subreaper of its command.
#[derive(Debug, clap::Args)]
pub(super) struct Subreaper {
    /// Removed if the parent is killed.
    #[arg(long, hide = true, required = false, requires = "subreaper_group")]
    subreaper_folder: PathBuf,
    /// The command's process group, where 0 is a new one.
    #[arg(long, hide = true, required = false, requires = "subreaper_folder")]
    subreaper_group: i32,
}

/// The process group that a command runs in.
#[derive(Clone, Copy, Debug)]
pub(super) enum ProcessGroup {
    /// So that a server doesn't get Ctrl-C from the terminal as well as from us.
    New,
    /// So that `sudo` can ask for a password on the terminal.
    Ours,
}

/// A command and its descendants under a subreaper, as `bench` sees them.
#[derive(Debug)]
pub(super) struct ProcessTree {
    subreaper: Child,
    socket: UnixStream,
}

impl ProcessTree {
    /// The subreaper's command line, to which the caller adds the program and its arguments.
    pub(super) fn command(warmline: &Path, folder: &Path, group: ProcessGroup) -> Command {
        let group = match group {
            ProcessGroup::New => 0,
            ProcessGroup::Ours => getpgrp().as_raw_pid(),
        };
        let mut subreaper = Command::new(warmline);
        subreaper
            .args(["bench", "--subreaper-group", &group.to_string(), "--subreaper-folder"])
            .arg(folder)
            .arg("--");
        // In a group of its own, the subreaper survives a SIGKILL to ours.
        subreaper.process_group(0);
        subreaper
    }

    pub(super) fn spawn(mut subreaper: Command) -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_nonblocking(true)?;
        Ok(Self { subreaper: subreaper.stdin(OwnedFd::from(theirs)).spawn()?, socket })
    }

    /// The command's exit status, which is given once.
    pub(super) fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        let mut status = [0; 4];
        match self.socket.read_exact(&mut status) {
            Ok(()) => Ok(Some(ExitStatus::from_raw(i32::from_ne_bytes(status)))),
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
            Err(_) => self.subreaper.wait().map(Some),
        }
    }

    /// The command and all that it started.
    pub(super) fn processes(&self) -> Vec<i32> {
        descendants(self.subreaper.id().cast_signed())
    }

    /// Ends every process of the tree, and returns once all are gone.
    pub(super) fn stop(mut self, interrupt: &Interrupt) {
        let _ = self.socket.write_all(b".");
        let began = Instant::now();
        while matches!(self.subreaper.try_wait(), Ok(None)) {
            if interrupt.is_repeated() {
                let _ = self.socket.write_all(b".");
            }
            backoff::pause(began);
        }
    }
}

/// What the subreaper's threads share.
#[derive(Debug, Default)]
struct SubreaperState {
    command_has_ended: AtomicBool,
    must_hurry: AtomicBool,
    parent_is_gone: AtomicBool,
}

impl Subreaper {
    pub(super) fn run(&self, words: &[OsString]) -> Result<(), CommandError> {
        self.supervise(words).map_err(|error| {
            CommandError::Unusable(format!("cannot start {}: {error}", words[0].display()))
        })
    }

    fn supervise(&self, words: &[OsString]) -> io::Result<()> {
        // Even a daemon that leaves its session and its parent then stays below us.
        #[cfg(target_os = "linux")]
        rustix::process::set_child_subreaper(Some(getpid()))?;
        let socket = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).stdin(Stdio::null()).process_group(self.subreaper_group);
        let command = Pid::from_child(&command.spawn()?);

        let state = Arc::new(SubreaperState::default());
        let for_reaper = state.clone();
        std::thread::spawn(move || for_reaper.reap(command, socket));
        state.await_stop();
        let for_listener = state.clone();
        std::thread::spawn(move || {
            let is_repeated = for_listener.await_stop();
            for_listener.must_hurry.store(is_repeated, Ordering::SeqCst);
        });

        state.stop_command(command);
        if cfg!(not(target_os = "linux")) && self.subreaper_group == 0 {
            let _ = rustix::process::kill_process_group(command, Signal::KILL);
        }
        state.end_leftovers();
        if state.parent_is_gone.load(Ordering::SeqCst) {
            let _ = std::fs::remove_dir_all(&self.subreaper_folder);
        }
        Ok(())
    }
}

impl SubreaperState {
    /// Waits for the parent's next "stop". Returns false if the parent is gone instead.
    fn await_stop(&self) -> bool {
        let is_received = io::stdin().read_exact(&mut [0]).is_ok();
        self.parent_is_gone.store(!is_received, Ordering::SeqCst);
        is_received
    }

    fn reap(&self, command: Pid, mut socket: File) {
        loop {
            match wait(WaitOptions::empty()) {
                Ok(Some((process, status))) if process == command => {
                    self.command_has_ended.store(true, Ordering::SeqCst);
                    let _ = socket.write_all(&status.as_raw().to_ne_bytes());
                }
                Ok(_) | Err(Errno::INTR) => {}
                Err(_) => return,
            }
        }
    }

    /// `warmline run` passes the signal on, so the server gets it once and can stop its workers.
    fn stop_command(&self, command: Pid) {
        let has_ended = || self.command_has_ended.load(Ordering::SeqCst);
        if !has_ended() {
            let _ = kill_process(command, Signal::TERM);
            self.wait_until(has_ended, Signal::TERM);
        }
        if !has_ended() {
            let _ = kill_process(command, Signal::KILL);
            self.signal_all(Signal::KILL);
        }
    }

    fn end_leftovers(&self) {
        self.signal_all(Signal::TERM);
        self.signal_all(Signal::KILL);
    }

    fn signal_all(&self, signal: Signal) {
        let mut signalled = HashSet::new();
        // A process can start another until it dies, so each look may find new ones.
        let all_are_gone = || {
            let living = descendants(getpid().as_raw_pid());
            let new = living.iter().copied().filter(|&process| signalled.insert(process));
            for process in new.filter_map(Pid::from_raw) {
                let _ = kill_process(process, signal);
            }
            living.is_empty()
        };
        self.wait_until(all_are_gone, signal);
    }

    fn wait_until(&self, mut is_done: impl FnMut() -> bool, after: Signal) {
        let began = Instant::now();
        while !is_done() && began.elapsed() < self.grace(after) {
            backoff::pause(began);
        }
    }

    fn grace(&self, after: Signal) -> Duration {
        if after == Signal::TERM && self.must_hurry.load(Ordering::SeqCst) {
            Duration::ZERO
        } else if after == Signal::TERM && self.parent_is_gone.load(Ordering::SeqCst) {
            ORPHANS_GRACE
        } else {
            GRACE
        }
    }
}
