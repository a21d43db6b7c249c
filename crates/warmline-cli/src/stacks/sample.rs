//! What one look at a process found.

use std::fmt;
use std::sync::Arc;

use warmline::__private::timeline::ProcessState;

use super::code::Stack;

#[derive(Clone, Debug)]
pub(super) struct ProcessSample {
    pub(super) pid: i32,
    pub(super) parent: i32,
    pub(super) title: Arc<str>,
    pub(super) is_python: bool,
    /// Whether the stacks could not be read, so that these are an earlier sample's.
    pub(super) is_stale: bool,
    /// The main thread, and then any other that runs code of the program's.
    pub(super) threads: Vec<ThreadSample>,
}

#[derive(Clone, Debug)]
pub(super) struct ThreadSample {
    /// `None` for the main thread.
    pub(super) id: Option<u64>,
    pub(super) stack: Arc<Stack>,
    pub(super) wait: Wait,
    /// How often the thread has woken and gone back to the same wait.
    pub(super) wakes: u32,
    /// Whether the thread was not idle in the sample before this one either.
    pub(super) was_active: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Wait {
    Running,
    /// A file, by its path.
    File(Arc<str>),
    /// A page fault, or another wait inside a file system.
    Paging,
    FileLock(Arc<str>),
    /// An address outside the process tree.
    Peer(Arc<str>),
    /// A child that is not Python, and is at work.
    Tool(Arc<str>),
    Sleep,
    /// An address that the tree itself listens on.
    OwnPeer(Arc<str>),
    Pipe {
        inode: u64,
    },
    LocalSocket,
    Child,
    Lock {
        is_timed: bool,
    },
    /// An event loop or a listening socket, with the addresses that it watches.
    Events(Arc<str>),
    /// An event loop that listens for no client, and watches these peers outside the tree.
    Replies(Arc<str>),
    Stopped,
    Unknown,
}

/// What a wait says about who is holding the start up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum WaitRole {
    /// The thread would answer requests.
    Idle,
    /// The thread waits for another thread or process.
    Waiting,
    Sleeping,
    /// The thread waits for something outside the process tree.
    Outside,
    Working,
}

/// A sleep that has ended this often in one place is a poll or a heartbeat.
pub(super) const POLLING_WAKES: u32 = 2;

impl Wait {
    pub(super) fn role(&self) -> WaitRole {
        match self {
            Self::Running | Self::Tool(_) => WaitRole::Working,
            Self::File(_) | Self::Paging | Self::FileLock(_) | Self::Peer(_) => WaitRole::Outside,
            Self::Stopped => WaitRole::Outside,
            Self::Sleep => WaitRole::Sleeping,
            Self::OwnPeer(_) | Self::Pipe { .. } | Self::LocalSocket => WaitRole::Waiting,
            Self::Child | Self::Lock { .. } | Self::Unknown => WaitRole::Waiting,
            Self::Events(_) | Self::Replies(_) => WaitRole::Idle,
        }
    }

    pub(super) fn is_a_transfer(&self) -> bool {
        matches!(self, Self::File(_) | Self::Peer(_) | Self::OwnPeer(_) | Self::Pipe { .. })
    }

    /// What follows "waiting on".
    pub(super) fn words(&self) -> Option<String> {
        (!matches!(self, Self::Running | Self::Unknown)).then(|| self.to_string())
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Running | Self::Unknown => Ok(()),
            Self::File(path) => write!(f, "the file {path}"),
            Self::Paging => write!(f, "a file system"),
            Self::FileLock(path) => write!(f, "a lock on the file {path}"),
            Self::Peer(address) | Self::OwnPeer(address) => write!(f, "the peer {address}"),
            Self::Tool(title) => write!(f, "its child {title}"),
            Self::Sleep => write!(f, "a sleep"),
            Self::Pipe { .. } => write!(f, "a pipe"),
            Self::LocalSocket => write!(f, "a local socket"),
            Self::Child => write!(f, "a child process"),
            Self::Lock { .. } => write!(f, "a lock or another thread (futex)"),
            Self::Events(addresses) if addresses.is_empty() => write!(f, "events"),
            Self::Events(addresses) | Self::Replies(addresses) => write!(f, "events ({addresses})"),
            Self::Stopped => write!(f, "a signal to continue"),
        }
    }
}

impl ThreadSample {
    /// A thread that polls is waiting for another.
    pub(super) fn role(&self) -> WaitRole {
        match self.wait.role() {
            WaitRole::Sleeping if self.wakes >= POLLING_WAKES => WaitRole::Waiting,
            role => role,
        }
    }
}

impl ProcessSample {
    pub(super) fn main(&self) -> &ThreadSample {
        &self.threads[0]
    }

    /// The main thread, unless that is waiting and another is at work.
    pub(super) fn lead(&self) -> &ThreadSample {
        let main = self.main();
        let takes_over = |thread: &&ThreadSample| match thread.role() {
            WaitRole::Working => thread.was_active,
            // Reporters of usage sleep for minutes at a time.
            WaitRole::Sleeping => thread.was_active && main.stack.awaits_a_thread(),
            WaitRole::Outside => {
                thread.was_active && (main.stack.is_handing_on() || main.role() == WaitRole::Idle)
            }
            WaitRole::Waiting | WaitRole::Idle => false,
        };
        let others = self.threads[1..].iter().filter(takes_over);
        let other = others.max_by_key(|thread| thread.role());
        other.filter(|_| main.role() <= WaitRole::Waiting).unwrap_or(main)
    }

    /// Whether the process runs none of the program's code, as multiprocessing's resource tracker
    /// doesn't.
    pub(super) fn is_a_helper(&self) -> bool {
        let stack = &self.lead().stack;
        stack.own.is_empty() && stack.call.is_some() && self.lead().role() <= WaitRole::Waiting
    }

    pub(super) fn state(&self) -> ProcessState {
        let lead = self.lead();
        let waits_on = match lead.wait {
            Wait::Sleep if lead.wakes >= POLLING_WAKES => Some("a sleep, again and again".into()),
            _ => lead.wait.words(),
        };
        let title = self.title.to_string();
        ProcessState { pid: self.pid, title, waits_on, stack: lead.stack.frames() }
    }
}

/// The processes below `pid`. In `tree`, each process comes after its parent.
pub(super) fn below(tree: &[ProcessSample], pid: i32) -> Vec<&ProcessSample> {
    let mut found: Vec<&ProcessSample> = Vec::new();
    for process in tree {
        if process.parent == pid || found.iter().any(|above| above.pid == process.parent) {
            found.push(process);
        }
    }
    found
}
