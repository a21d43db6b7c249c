//! The relay process: a thread for each of the server's destinations, and one for our messages.

use std::fs::File;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use super::copy::{CopyMessage, CopySender};
use super::destination::OutputTarget;
use super::file::FollowedFile;
use super::stand_in::{self, PIPE_BYTES, StandIn};

/// Waking us costs the server more than its write does, so in a flood we read at this pace.
const LONGEST_PAUSE: Duration = Duration::from_millis(2);
/// The kernel's timers can't sleep for less than this.
const SHORTEST_PAUSE: Duration = Duration::from_micros(100);
/// How often a held message looks for the end of the server's line.
const HELD_POLL: Duration = Duration::from_millis(20);
const MAX_HELD_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(in crate::run) struct Relay {
    pub(super) routes: Vec<RelayRoute>,
    pub(super) messages: Option<Messages>,
}

pub(super) struct RelayRoute {
    pub(super) source: RelayInput,
    pub(super) destination: Arc<OutputTarget>,
    pub(super) channel: UnixStream,
}

pub(super) enum RelayInput {
    StandIn(StandIn),
    File(FollowedFile),
}

/// The standard error of `warmline run`. A request for a mark says that the server has ended.
pub(super) struct Messages {
    pub(super) stand_in: StandIn,
    pub(super) destination: Arc<OutputTarget>,
    pub(super) channel: UnixStream,
}

/// A real terminal and its stand-in. Both are held weakly, so that each closes with its thread.
struct TerminalPair {
    real: Weak<OutputTarget>,
    stand_in: Weak<StandIn>,
}

impl RelayInput {
    pub(super) fn file(&self) -> Option<&File> {
        match self {
            Self::StandIn(_) => None,
            Self::File(followed) => Some(&followed.file),
        }
    }
}

impl Relay {
    pub(in crate::run) fn descriptors(&self) -> Vec<RawFd> {
        let mut all = Vec::new();
        for RelayRoute { source, destination, channel } in &self.routes {
            all.extend(destination.descriptors().chain([channel.as_raw_fd()]));
            match source {
                RelayInput::StandIn(stand_in) => all.push(stand_in.as_fd().as_raw_fd()),
                RelayInput::File(file) => all.extend(file.descriptors()),
            }
        }
        if let Some(Messages { stand_in, channel, .. }) = &self.messages {
            all.extend([stand_in.as_fd().as_raw_fd(), channel.as_raw_fd()]);
        }
        all
    }

    /// Returns when `meanwhile` has, and every writer has closed its stream. `meanwhile` is lent a
    /// function that copies the terminals' sizes, and returns whether any had changed.
    pub(in crate::run) fn run(self, meanwhile: impl FnOnce(&dyn Fn() -> bool)) {
        let mut terminals = Vec::new();
        let mut share = |stand_in, destination: &Arc<OutputTarget>| {
            let stand_in = Arc::new(stand_in);
            let (real, weak) = (Arc::downgrade(destination), Arc::downgrade(&stand_in));
            terminals.push(TerminalPair { real, stand_in: weak });
            stand_in
        };
        let mut jobs: Vec<Box<dyn FnOnce() + Send>> = Vec::new();
        for RelayRoute { source, destination, channel } in self.routes {
            jobs.push(match source {
                RelayInput::File(file) => Box::new(move || {
                    CopySender::with(&channel, |copy| file.follow(&destination, copy))
                }),
                RelayInput::StandIn(stand_in) => {
                    let stand_in = share(stand_in, &destination);
                    Box::new(move || {
                        CopySender::with(&channel, |copy| pump(stand_in, destination, copy))
                    })
                }
            });
        }
        if let Some(Messages { stand_in, destination, channel }) = self.messages {
            let stand_in = share(stand_in, &destination);
            let job =
                move || CopySender::with(&channel, |marks| say(&stand_in, &destination, marks));
            jobs.push(Box::new(job));
        }
        std::thread::scope(|scope| {
            for job in jobs {
                scope.spawn(job);
            }
            meanwhile(&|| terminals.iter().filter(|terminal| terminal.resize()).count() > 0);
        });
    }
}

impl TerminalPair {
    fn resize(&self) -> bool {
        let (Some(real), Some(stand_in)) = (self.real.upgrade(), self.stand_in.upgrade()) else {
            return false;
        };
        stand_in::copy_size(real.as_fd(), stand_in.as_fd())
    }
}

/// Passes the server's bytes on until either end closes, and then closes the other, as a direct
/// pipe would.
fn pump(stand_in: Arc<StandIn>, destination: Arc<OutputTarget>, copy: &CopySender<'_>) {
    // One read empties a pipe, so it ends where a write did.
    let mut buffer = vec![0; PIPE_BYTES];
    let mut pace = ReadRate { capacity: stand_in.capacity, last_read_at: Instant::now() };
    loop {
        let marks = copy.marks_asked_for();
        let mut passed = 0;
        // A terminal or a socket gives what it holds in several reads.
        while passed == 0 || (marks > 0 && passed < PIPE_BYTES) {
            let Some(bytes) = stand_in.read(&mut buffer) else { return };
            if bytes.is_empty() {
                break;
            }
            passed += bytes.len();
            copy.send_output(bytes);
            match destination.pass_on(bytes) {
                Ok(()) => {}
                Err(Errno::PIPE | Errno::CONNRESET | Errno::IO) => return,
                Err(error) => copy.send(CopyMessage::WriteFailed(error.raw_os_error())),
            }
        }
        copy.send_marks(marks);
        if passed == 0 && has_hung_up(destination.as_fd()) {
            return;
        }
        pace.rest_after(passed);
        let hang_up = PollFd::new(&*destination, PollFlags::empty());
        copy.wait_for([PollFd::new(&*stand_in, PollFlags::IN), hang_up], None);
    }
}

fn has_hung_up(destination: impl AsFd) -> bool {
    let mut events = [PollFd::new(&destination, PollFlags::empty())];
    let _ = poll(&mut events, Some(&Timespec::default()));
    events[0].revents().intersects(PollFlags::ERR | PollFlags::HUP)
}

struct ReadRate {
    capacity: usize,
    last_read_at: Instant,
}

impl ReadRate {
    /// In a flood, sleeps for as long as the server takes to fill a quarter of the stand-in.
    fn rest_after(&mut self, bytes: usize) {
        let took = std::mem::replace(&mut self.last_read_at, Instant::now()).elapsed();
        if bytes == 0 || took > 2 * LONGEST_PAUSE {
            return;
        }
        let pause = took.mul_f64(self.capacity as f64 / 4.0 / bytes as f64).min(LONGEST_PAUSE);
        if pause >= SHORTEST_PAUSE {
            std::thread::sleep(pause);
        }
    }
}

fn say(stand_in: &StandIn, destination: &OutputTarget, copy: &CopySender<'_>) {
    let mut buffer = vec![0; 64 << 10];
    let mut held = 0;
    loop {
        let marks = copy.marks_asked_for();
        while held < MAX_HELD_BYTES || marks > 0 || !copy.is_read() {
            match stand_in.read(&mut buffer) {
                Some([]) => break,
                Some(text) => held = destination.say(text, false),
                None => {
                    destination.say(&[], true);
                    return;
                }
            }
        }
        held = destination.say(&[], marks > 0);
        copy.send_marks(marks);
        let input = (held < MAX_HELD_BYTES).then(|| PollFd::new(stand_in, PollFlags::IN));
        copy.wait_for(input, (held > 0).then_some(HELD_POLL));
    }
}
