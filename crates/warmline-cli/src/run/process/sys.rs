//! The system calls that have no safe wrapper. All of the command's `unsafe` is here.
//!
//! Signals are plain numbers, as the crates' enums leave out the real-time ones.
#![allow(unsafe_code)]

use std::ffi::OsStr;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, RawFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;

use nix::libc;
use nix::sys::signal::{SigHandler, SigSet, Signal};
use nix::unistd::ForkResult;
use rustix::process::Pid;

/// What Rust's runtime changes before `main`: it ignores SIGPIPE, and opens `/dev/null` in place of
/// a closed standard stream.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct BeforeMain {
    pub(super) ignores_sigpipe: bool,
    pub(super) is_closed: [bool; 3],
}

static BEFORE_MAIN: OnceLock<BeforeMain> = OnceLock::new();

// SAFETY: the loader calls these with no arguments that the function reads, and the function makes
// only system calls, which need nothing of Rust's runtime.
#[used]
#[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func"))]
#[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
static CONSTRUCTOR: extern "C" fn() = {
    extern "C" fn note_state() {
        let is_closed = [0, 1, 2].map(|fd| !is_open(fd));
        let _ =
            BEFORE_MAIN.set(BeforeMain { ignores_sigpipe: is_ignored(libc::SIGPIPE), is_closed });
    }
    note_state
};

pub(super) fn before_main() -> BeforeMain {
    BEFORE_MAIN.get().copied().unwrap_or_default()
}

/// The only thread of a new process. It may do what is unsound beside other threads.
pub(super) struct Forked(());

/// Runs `main` in a copy of this process, which exits with its result. Call it before any thread is
/// started.
pub(super) fn fork(main: impl FnOnce(Forked) -> u8) -> io::Result<Pid> {
    // SAFETY: with one thread, no lock is held that the copy could wait for.
    match unsafe { nix::unistd::fork() }? {
        ForkResult::Parent { child } => {
            Pid::from_raw(child.as_raw()).ok_or(io::Error::other("no pid"))
        }
        ForkResult::Child => {
            let status = catch_unwind(AssertUnwindSafe(|| main(Forked(())))).unwrap_or(101);
            // SAFETY: it takes a number. Unlike `exit`, it runs none of the parent's clean-up.
            unsafe { libc::_exit(status.into()) }
        }
    }
}

impl Forked {
    pub(super) fn set_variable(&self, name: &OsStr, value: Option<&OsStr>) {
        // SAFETY: no other thread reads the environment.
        unsafe {
            match value {
                Some(value) => std::env::set_var(name, value),
                None => std::env::remove_var(name),
            }
        }
    }

    /// Closes a descriptor whose owner is a frame of the parent's, which this process never returns to.
    pub(super) fn close(&self, fd: RawFd) {
        // SAFETY: its owner is never used or dropped in this process.
        unsafe { libc::close(fd) };
    }
}

/// A descriptor that came from our parent, and that nothing in this process owns.
#[derive(Debug)]
pub(super) struct InheritedFd(RawFd);

impl InheritedFd {
    /// Call it before anything opens a file.
    pub(super) fn all_above_stderr() -> Vec<Self> {
        open_descriptors().into_iter().filter(|&fd| fd > 2).map(Self).collect()
    }

    pub(super) fn borrow(&self) -> BorrowedFd<'_> {
        // SAFETY: it is open until `close`, which takes `self`.
        unsafe { BorrowedFd::borrow_raw(self.0) }
    }

    pub(super) fn close(self) {
        // SAFETY: nothing else owns it.
        unsafe { libc::close(self.0) };
    }
}

pub(super) fn open_descriptors() -> Vec<RawFd> {
    let folder = if cfg!(target_os = "linux") { "/proc/self/fd" } else { "/dev/fd" };
    let mut listed: Vec<RawFd> = match std::fs::read_dir(folder) {
        Ok(entries) => {
            entries.filter_map(|fd| fd.ok()?.file_name().to_str()?.parse().ok()).collect()
        }
        Err(_) => (0..1024).collect(),
    };
    // The listing's own descriptor is in the list, and closed by now.
    listed.retain(|&fd| is_open(fd));
    listed
}

fn is_open(fd: RawFd) -> bool {
    // SAFETY: it only asks, and fails for a number that is not open.
    unsafe { libc::fcntl(fd, libc::F_GETFD) != -1 }
}

/// Whether `signal` is ignored, as SIGHUP is under `nohup`.
pub(crate) fn is_ignored(signal: i32) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action it only fills `action`, which is valid as zeroes too.
    unsafe {
        libc::sigaction(signal, std::ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

/// Ignores `signal`, or gives it its default action.
pub(super) fn set_ignored(signal: Signal, is_ignored: bool) {
    let handler = if is_ignored { SigHandler::SigIgn } else { SigHandler::SigDfl };
    // SAFETY: neither runs any code of ours.
    let _ = unsafe { nix::sys::signal::signal(signal, handler) };
}

pub(super) fn send(signal: i32, process: Pid) {
    // SAFETY: it takes two numbers.
    unsafe { libc::kill(process.as_raw_pid(), signal) };
}

/// Sends to the group that `process` leads, or to `process` alone if it leads none.
pub(super) fn send_with_its_group(signal: i32, process: Pid) {
    // SAFETY: it takes two numbers.
    if unsafe { libc::killpg(process.as_raw_pid(), signal) } != 0 {
        send(signal, process);
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct ReceivedSignal {
    pub(super) signal: i32,
    /// The process that sent it, where that is known.
    pub(super) sender: Option<Pid>,
}

/// Waits for any signal. All are blocked.
#[cfg(target_os = "linux")]
pub(super) fn next_signal() -> ReceivedSignal {
    let mut details = MaybeUninit::<libc::siginfo_t>::zeroed();
    // SAFETY: both point to valid values, and zeroes are valid details. `kill` fills the pid in.
    unsafe {
        while libc::sigwaitinfo(SigSet::all().as_ref(), details.as_mut_ptr()) == -1 {}
        let details = details.assume_init();
        let sender = (details.si_code == libc::SI_USER).then(|| details.si_pid());
        ReceivedSignal { signal: details.si_signo, sender: sender.and_then(Pid::from_raw) }
    }
}

#[cfg(not(target_os = "linux"))]
pub(super) fn next_signal() -> ReceivedSignal {
    ReceivedSignal { signal: wait_for(SigSet::all().as_ref()), sender: None }
}

pub(super) fn is_pending(signal: i32) -> bool {
    let mut pending = *SigSet::empty().as_ref();
    // SAFETY: `pending` is a valid set.
    unsafe { libc::sigpending(&mut pending) == 0 && libc::sigismember(&pending, signal) == 1 }
}

/// Takes `signal` off the pending set, and returns whether it was there.
pub(super) fn take_pending(signal: i32) -> bool {
    let mut only = *SigSet::empty().as_ref();
    // SAFETY: `only` is a valid set.
    if !is_pending(signal) || unsafe { libc::sigaddset(&mut only, signal) } != 0 {
        return false;
    }
    // A stop and SIGCONT cancel each other, so it may be gone by now, and a wait would never end.
    #[cfg(target_os = "linux")]
    // SAFETY: the set and the time are valid, and no details are asked for.
    let taken = unsafe { libc::sigtimedwait(&only, std::ptr::null_mut(), &std::mem::zeroed()) };
    #[cfg(not(target_os = "linux"))]
    let taken = wait_for(&only);
    taken == signal
}

#[cfg(not(target_os = "linux"))]
fn wait_for(signals: &libc::sigset_t) -> i32 {
    let mut signal = 0;
    // SAFETY: both point to valid values.
    while unsafe { libc::sigwait(signals, &mut signal) } == libc::EINTR {}
    signal
}
