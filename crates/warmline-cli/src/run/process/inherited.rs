//! What we were started with, which is meant for the server.

use std::fs::File;
use std::io;
use std::os::fd::BorrowedFd;
use std::path::PathBuf;

use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use rustix::stdio::{dup2_stdin, dup2_stdout, stdin, stdout};

use super::sys::{self, BeforeMain, Forked, InheritedFd};
use crate::run::output::{FileId, StandardStream};

#[derive(Debug)]
pub(super) struct Inherited {
    before_main: BeforeMain,
    mask: SigSet,
    ignores_sigchld: bool,
    descriptors: Vec<InheritedFd>,
}

impl Inherited {
    /// Notes the inherited signal state and descriptors, and then blocks every signal.
    pub(super) fn take_over() -> io::Result<Self> {
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        let ignores_sigchld = sys::is_ignored(Signal::SIGCHLD as i32);
        // While SIGCHLD is ignored, a child leaves no status.
        sys::set_ignored(Signal::SIGCHLD, false);
        let descriptors = InheritedFd::all_above_stderr();
        Ok(Self { before_main: sys::before_main(), mask, ignores_sigchld, descriptors })
    }

    pub(super) fn open_outputs(&self) -> Vec<StandardStream> {
        let is_open = |stream: &StandardStream| !self.before_main.is_closed[*stream as usize];
        [StandardStream::Out, StandardStream::Err].into_iter().filter(is_open).collect()
    }

    /// Puts the inherited state back, in the server's process.
    pub(super) fn restore(&self, server: &Forked) {
        for (fd, is_closed) in (0..).zip(self.before_main.is_closed) {
            if is_closed {
                server.close(fd);
            }
        }
        sys::set_ignored(Signal::SIGPIPE, self.before_main.ignores_sigpipe);
        sys::set_ignored(Signal::SIGCHLD, self.ignores_sigchld);
        let _ = self.mask.thread_set_mask();
    }

    /// Closes our copies of the server's descriptors, so that a pipe, socket or lock is closed when
    /// the server closes it. One of `our_files` may be among them, as `/dev/stdout` is.
    pub(super) fn release(self, our_files: &[PathBuf]) {
        let ours: Vec<_> = our_files.iter().filter_map(FileId::at).collect();
        let is_ours = |fd: BorrowedFd<'_>| FileId::of(fd).is_some_and(|id| ours.contains(&id));
        for descriptor in self.descriptors {
            if !is_ours(descriptor.borrow()) {
                descriptor.close();
            }
        }
        // In a container, cron jobs and log files' links write to `/proc/1/fd/1`.
        if rustix::process::getpid().is_init() {
            return;
        }
        let Ok(null) = File::options().read(true).write(true).open("/dev/null") else { return };
        if !is_ours(stdin()) {
            let _ = dup2_stdin(&null);
        }
        if !is_ours(stdout()) {
            let _ = dup2_stdout(&null);
        }
    }
}
