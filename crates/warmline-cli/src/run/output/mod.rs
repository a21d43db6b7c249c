//! The server's output. It goes where it would have gone, and we read a copy.
//!
//! ```text
//!  the server ─► a file ─────────────────────────────► (the relay follows it)  ─┐
//!  the server ─► a stand-in ─► the relay ─► a terminal, a pipe or a socket      ├─► a copy for us
//!                                  └────────────────────────────────────────────┘
//!  our messages ─► a stand-in ─► the relay ─► standard error, between the server's lines
//! ```
//!
//! The relay is a process of its own that doesn't wait for us, so the server doesn't either. Only a
//! flood of our own lines is slowed to our pace.

mod copy;
mod destination;
mod file;
mod reading;
mod relay;
mod stand_in;

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;

pub(super) use reading::{Backlog, Output};
pub(super) use relay::Relay;
use rustix::fs::Stat;

use self::destination::OutputTarget;
use self::file::FollowedFile;
use self::relay::{Messages, RelayInput, RelayRoute};
use self::stand_in::StandIn;

/// A standard output stream, as its descriptor's number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum StandardStream {
    Out = 1,
    Err = 2,
}

impl StandardStream {
    fn fd(self) -> BorrowedFd<'static> {
        match self {
            Self::Out => rustix::stdio::stdout(),
            Self::Err => rustix::stdio::stderr(),
        }
    }

    pub(super) fn replace_with(self, other: impl AsFd) {
        let _ = match self {
            Self::Out => rustix::stdio::dup2_stdout(other),
            Self::Err => rustix::stdio::dup2_stderr(other),
        };
    }
}

/// The device and inode of a file, pipe, socket or terminal, as systemd's `JOURNAL_STREAM` has
/// them.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct FileId(String);

impl FileId {
    pub(super) fn of(fd: impl AsFd) -> Option<Self> {
        rustix::fs::fstat(fd).ok().map(Self::from)
    }

    pub(super) fn at(path: impl AsRef<Path>) -> Option<Self> {
        rustix::fs::stat(path.as_ref()).ok().map(Self::from)
    }
}

impl From<Stat> for FileId {
    fn from(file: Stat) -> Self {
        Self(format!("{}:{}", file.st_dev, file.st_ino))
    }
}

/// Where each standard stream leads, before the processes at its ends are forked.
#[derive(Default)]
pub(super) struct StreamRoutes {
    sources: Vec<(RelayInput, Arc<OutputTarget>)>,
    server_streams: Vec<(StandardStream, OwnedFd)>,
    stderr: Option<Arc<OutputTarget>>,
    journal_stream: Option<FileId>,
}

impl StreamRoutes {
    pub(super) fn open(streams: &[StandardStream]) -> io::Result<Self> {
        let mut routes = Self::default();
        // Two stand-ins for one destination would change the order of what the server wrote.
        let is_same =
            |a: &StandardStream, b: &StandardStream| FileId::of(a.fd()) == FileId::of(b.fd());
        for streams in streams.chunk_by(is_same) {
            routes.add(streams)?;
        }
        Ok(routes)
    }

    fn add(&mut self, streams: &[StandardStream]) -> io::Result<()> {
        let Some(real) = streams.last().map(|stream| stream.fd()) else { return Ok(()) };
        let source = match FollowedFile::open(real) {
            Some(file) => RelayInput::File(file),
            None => {
                let (stand_in, writer) = StandIn::open(real)?;
                for &stream in streams {
                    self.server_streams.push((stream, writer.try_clone()?));
                }
                // A service compares `JOURNAL_STREAM` with its stream, to know that it writes to
                // the journal.
                if std::env::var("JOURNAL_STREAM").ok().map(FileId) == FileId::of(real) {
                    self.journal_stream = FileId::of(&writer);
                }
                RelayInput::StandIn(stand_in)
            }
        };
        let destination = Arc::new(OutputTarget::new(real, source.file())?);
        if streams.contains(&StandardStream::Err) {
            self.stderr = Some(destination.clone());
        }
        self.sources.push((source, destination));
        Ok(())
    }

    /// The stand-ins that the server is to write to. A stream with none is inherited.
    pub(super) fn take_server_streams(&mut self) -> Vec<(StandardStream, OwnedFd)> {
        std::mem::take(&mut self.server_streams)
    }

    /// Returns the relay's end and ours. Our standard error leads to the relay from here on.
    pub(super) fn connect(self) -> io::Result<(Relay, Output)> {
        let mut output = Output::new(self.journal_stream.map(|id| id.0));
        let mut relay = Relay::default();
        for (source, destination) in self.sources {
            let (ours, channel) = UnixStream::pair()?;
            output.add_copy(ours);
            relay.routes.push(RelayRoute { source, destination, channel });
        }
        if let Some(destination) = self.stderr {
            let (stand_in, writer) = StandIn::open_for_messages(StandardStream::Err.fd())?;
            let (ours, channel) = UnixStream::pair()?;
            output.send_messages_to(writer, ours)?;
            relay.messages = Some(Messages { stand_in, destination, channel });
        }
        Ok((relay, output))
    }
}
