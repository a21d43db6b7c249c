//! What a thread is blocked on, from the system call that `/proc` says it is in.

use std::collections::HashMap;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use nix::libc;
use procfs::process::{FDTarget, Process};
use warmline::__private::timeline::{MAX_TEXT_BYTES, kept};

use super::sockets::{self, Table};
use crate::stacks::sample::{Wait, WaitRole};

/// How many of the descriptors that one call waits for are looked at.
const MAX_DESCRIPTORS: usize = 16;
const MAX_SOCKETS: usize = 256;
const PAGE: u64 = 4096;

pub(super) struct Waits {
    pid: i32,
    /// Each socket's wait, by inode. Finding a socket's peer means reading the kernel's whole
    /// table.
    sockets: HashMap<u64, Wait>,
    /// That table, read once for all the sockets of one wait.
    table: Option<Table>,
}

enum SystemCall {
    /// A call that waits on the descriptor in the argument with this index.
    OnDescriptor(usize),
    OnPath(usize),
    LockFile,
    Poll,
    Select,
    Epoll,
    Futex,
    Sleep,
    WaitForChild,
    Other,
}

fn call(number: libc::c_long) -> SystemCall {
    match number {
        libc::SYS_read | libc::SYS_pread64 | libc::SYS_readv | libc::SYS_preadv => {
            SystemCall::OnDescriptor(0)
        }
        libc::SYS_write | libc::SYS_pwrite64 | libc::SYS_writev | libc::SYS_fsync => {
            SystemCall::OnDescriptor(0)
        }
        libc::SYS_recvfrom | libc::SYS_recvmsg | libc::SYS_sendto | libc::SYS_sendmsg => {
            SystemCall::OnDescriptor(0)
        }
        libc::SYS_connect | libc::SYS_accept | libc::SYS_accept4 => SystemCall::OnDescriptor(0),
        libc::SYS_getdents64 | libc::SYS_fstat | libc::SYS_copy_file_range => {
            SystemCall::OnDescriptor(0)
        }
        libc::SYS_mmap => SystemCall::OnDescriptor(4),
        libc::SYS_openat | libc::SYS_newfstatat | libc::SYS_statx | libc::SYS_faccessat => {
            SystemCall::OnPath(1)
        }
        libc::SYS_flock | libc::SYS_fcntl => SystemCall::LockFile,
        libc::SYS_ppoll => SystemCall::Poll,
        libc::SYS_pselect6 => SystemCall::Select,
        libc::SYS_epoll_pwait | libc::SYS_epoll_pwait2 => SystemCall::Epoll,
        libc::SYS_futex => SystemCall::Futex,
        libc::SYS_nanosleep | libc::SYS_clock_nanosleep | libc::SYS_restart_syscall => {
            SystemCall::Sleep
        }
        libc::SYS_wait4 | libc::SYS_waitid => SystemCall::WaitForChild,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_open | libc::SYS_stat | libc::SYS_lstat | libc::SYS_access => {
            SystemCall::OnPath(0)
        }
        #[cfg(target_arch = "x86_64")]
        libc::SYS_poll => SystemCall::Poll,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_select => SystemCall::Select,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_epoll_wait => SystemCall::Epoll,
        _ => SystemCall::Other,
    }
}

impl Waits {
    pub(super) fn new(pid: i32) -> Self {
        Self { pid, sockets: HashMap::new(), table: None }
    }

    pub(super) fn of_thread(&mut self, thread: i32, tree: &[i32]) -> Wait {
        let text = fs::read_to_string(format!("/proc/{}/task/{thread}/syscall", self.pid));
        let text = text.unwrap_or_default();
        if text.starts_with("running") {
            return Wait::Running;
        }
        let mut fields = text.split_whitespace();
        let number = fields.next().and_then(|number| number.parse().ok());
        let hex = |field: &str| u64::from_str_radix(field.strip_prefix("0x")?, 16).ok();
        let arguments = Vec::from_iter(fields.map_while(hex));
        // Outside a call, as in a page fault, there are only two pointers.
        let in_a_call = number.filter(|_| arguments.len() >= 6);
        let wait = in_a_call.and_then(|number| self.in_call(call(number), &arguments, tree));
        self.table = None;
        wait.unwrap_or_else(|| self.by_state(thread, number == Some(-1)))
    }

    fn in_call(&mut self, call: SystemCall, arguments: &[u64], tree: &[i32]) -> Option<Wait> {
        match call {
            SystemCall::OnDescriptor(place) => self.on_descriptor(arguments[place] as i32, tree),
            SystemCall::OnPath(place) => self.path_at(arguments[place]).map(Wait::File),
            SystemCall::LockFile => match self.on_descriptor(arguments[0] as i32, tree)? {
                Wait::File(path) => Some(Wait::FileLock(path)),
                _ => None,
            },
            SystemCall::Poll => {
                let count = (arguments[1] as usize).min(MAX_DESCRIPTORS);
                let entries = self.memory(arguments[0], count * size_of::<libc::pollfd>())?;
                let descriptors = entries.chunks(size_of::<libc::pollfd>());
                let descriptors = descriptors.filter_map(|entry| entry.first_chunk().copied());
                Some(self.on_any(descriptors.map(i32::from_ne_bytes).collect(), tree))
            }
            SystemCall::Select => {
                let count = (arguments[0] as i32).clamp(0, 1024) as usize;
                let bits = self.memory(arguments[1], count.div_ceil(8))?;
                let is_set = |&fd: &usize| bits[fd / 8] & (1 << (fd % 8)) != 0;
                let descriptors = (0..count).filter(is_set).take(MAX_DESCRIPTORS);
                Some(self.on_any(descriptors.map(|fd| fd as i32).collect(), tree))
            }
            SystemCall::Epoll => Some(self.in_event_loop(arguments[0] as i32, tree)),
            SystemCall::Futex => Some(Wait::Lock { is_timed: arguments[3] != 0 }),
            SystemCall::Sleep => Some(Wait::Sleep),
            SystemCall::WaitForChild => Some(Wait::Child),
            SystemCall::Other => None,
        }
    }

    /// The wait by the thread's state alone, where its system call is unknown or may not be read.
    fn by_state(&self, thread: i32, is_in_a_fault: bool) -> Wait {
        let task = Process::new(self.pid).and_then(|process| process.task_from_tid(thread));
        match task.and_then(|task| task.stat()).map(|stat| stat.state) {
            Ok('R') => Wait::Running,
            Ok('D') => Wait::Paging,
            Ok('S') if is_in_a_fault => Wait::Paging,
            Ok('T' | 't') => Wait::Stopped,
            _ => Wait::Unknown,
        }
    }

    fn on_descriptor(&mut self, descriptor: i32, tree: &[i32]) -> Option<Wait> {
        let link = format!("/proc/{}/fd/{descriptor}", self.pid);
        match fs::read_link(&link).ok()?.to_string_lossy().parse().ok()? {
            FDTarget::Path(path) => Some(Wait::File(text(&path.to_string_lossy()))),
            FDTarget::Pipe(inode) => Some(Wait::Pipe { inode }),
            FDTarget::Socket(inode) => {
                if self.sockets.len() >= MAX_SOCKETS {
                    self.sockets.clear();
                }
                let find = || {
                    if sockets::is_unix(&link) {
                        return Wait::LocalSocket;
                    }
                    let table = self.table.get_or_insert_with(|| Table::from_proc(self.pid));
                    sockets::wait_on(self.pid, inode, table, tree)
                };
                Some(self.sockets.entry(inode).or_insert_with(find).clone())
            }
            _ => None,
        }
    }

    fn on_any(&mut self, descriptors: Vec<i32>, tree: &[i32]) -> Wait {
        if descriptors.is_empty() {
            return Wait::Sleep;
        }
        let waits = descriptors.into_iter().filter_map(|fd| self.on_descriptor(fd, tree));
        // A server's loop has its listening socket among them.
        let strongest = waits.max_by_key(|wait| (wait.role() == WaitRole::Idle, wait.role()));
        strongest.unwrap_or(Wait::Unknown)
    }

    fn in_event_loop(&mut self, epoll: i32, tree: &[i32]) -> Wait {
        let watched = fs::read_to_string(format!("/proc/{}/fdinfo/{epoll}", self.pid));
        let watched = watched.unwrap_or_default();
        let descriptor =
            |line: &str| line.strip_prefix("tfd:")?.split_whitespace().next()?.parse().ok();
        let (mut addresses, mut is_listening) = (Vec::new(), false);
        for descriptor in watched.lines().filter_map(descriptor).take(MAX_DESCRIPTORS) {
            match self.on_descriptor(descriptor, tree) {
                Some(Wait::Events(address)) if !address.is_empty() => {
                    addresses.push(address.to_string());
                    is_listening = true;
                }
                Some(peer @ Wait::Peer(_)) => addresses.push(peer.to_string()),
                _ => {}
            }
        }
        addresses.sort();
        addresses.dedup();
        let words = addresses.join(", ").into();
        if is_listening || addresses.is_empty() {
            Wait::Events(words)
        } else {
            Wait::Replies(words)
        }
    }

    fn path_at(&self, address: u64) -> Option<Arc<str>> {
        // The next page may not be mapped.
        let rest_of_page = || self.memory(address, (PAGE - address % PAGE) as usize);
        let bytes = self.memory(address, MAX_TEXT_BYTES).or_else(rest_of_page)?;
        let path = bytes.split(|&byte| byte == 0).next().filter(|path| !path.is_empty())?;
        Some(text(&String::from_utf8_lossy(path)))
    }

    fn memory(&self, address: u64, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length];
        let memory = File::open(format!("/proc/{}/mem", self.pid)).ok()?;
        memory.read_exact_at(&mut bytes, address).ok()?;
        Some(bytes)
    }
}

fn text(path: &str) -> Arc<str> {
    kept(path, MAX_TEXT_BYTES).into()
}
