//! A terminal, socket or pipe that looks like the real one, and that the relay reads.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::fs::{FileType, Gid, Mode, OFlags, Uid, fcntl_getfl, fstat};
use rustix::io::{Errno, FdFlags, fcntl_setfd, ioctl_fionbio};
use rustix::termios::{self, OptionalActions, OutputModes};

/// The most that Linux lets any user put in a pipe. With room, the relay can read it seldom.
pub(super) const PIPE_BYTES: usize = 1 << 20;
/// What a terminal or a socket takes before its writer waits, at the least.
const SMALL_BUFFER_BYTES: usize = 4096;

/// The relay's end of a stand-in, which it reads.
pub(super) struct StandIn {
    reader: OwnedFd,
    pub(super) capacity: usize,
}

impl StandIn {
    /// Returns the relay's end, and the end that the server writes to.
    pub(super) fn open(real: BorrowedFd<'_>) -> io::Result<(Self, OwnedFd)> {
        let (stand_in, writer) = match FileType::from_raw_mode(fstat(real)?.st_mode) {
            FileType::Socket => {
                let (reader, writer) = UnixStream::pair()?;
                (Self::new(reader.into(), SMALL_BUFFER_BYTES)?, writer.into())
            }
            _ => Self::open_for_messages(real)?,
        };
        ioctl_fionbio(&writer, fcntl_getfl(real)?.contains(OFlags::NONBLOCK))?;
        Ok((stand_in, writer))
    }

    /// Our own messages need a terminal only for its colours and width.
    pub(super) fn open_for_messages(real: BorrowedFd<'_>) -> io::Result<(Self, OwnedFd)> {
        let (stand_in, writer) = Self::terminal(real).or_else(|_| Self::pipe())?;
        // Whoever could open `/dev/stdout` after a change of user still can.
        let file = fstat(real)?;
        let (owner, group) = (Uid::from_raw(file.st_uid), Gid::from_raw(file.st_gid));
        let _ = rustix::fs::fchown(&writer, Some(owner), Some(group));
        let _ = rustix::fs::fchmod(&writer, Mode::from_raw_mode(file.st_mode));
        Ok((stand_in, writer))
    }

    /// The new pty is nobody's controlling terminal. The real one stays that, so job control is
    /// unchanged.
    fn terminal(real: BorrowedFd<'_>) -> io::Result<(Self, OwnedFd)> {
        let mut modes = termios::tcgetattr(real)?;
        // The real terminal turns line ends into CR LF, and must be the only one to.
        modes.output_modes.remove(OutputModes::OPOST);
        let pty = nix::pty::openpty(None, None)?;
        for end in [&pty.master, &pty.slave] {
            fcntl_setfd(end, FdFlags::CLOEXEC)?;
        }
        termios::tcsetattr(&pty.slave, OptionalActions::Now, &modes)?;
        copy_size(real, pty.master.as_fd());
        Ok((Self::new(pty.master, SMALL_BUFFER_BYTES)?, pty.slave))
    }

    fn pipe() -> io::Result<(Self, OwnedFd)> {
        let (reader, writer) = io::pipe()?;
        #[cfg(target_os = "linux")]
        let capacity = rustix::pipe::fcntl_setpipe_size(&reader, PIPE_BYTES).ok();
        #[cfg(not(target_os = "linux"))]
        let capacity = None;
        Ok((Self::new(reader.into(), capacity.unwrap_or(SMALL_BUFFER_BYTES))?, writer.into()))
    }

    fn new(reader: OwnedFd, capacity: usize) -> io::Result<Self> {
        ioctl_fionbio(&reader, true)?;
        Ok(Self { reader, capacity })
    }

    /// The bytes that are ready, which may be none. `None` once every writer has closed its end.
    pub(super) fn read<'a>(&self, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        match rustix::io::read(&self.reader, &mut *buffer) {
            Err(Errno::AGAIN | Errno::INTR) => Some(&[]),
            Ok(0) | Err(_) => None,
            Ok(length) => buffer.get(..length),
        }
    }
}

impl AsFd for StandIn {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.reader.as_fd()
    }
}

/// Returns whether both are terminals, and their sizes differed.
pub(super) fn copy_size(real: BorrowedFd<'_>, stand_in: BorrowedFd<'_>) -> bool {
    match (termios::tcgetwinsize(real), termios::tcgetwinsize(stand_in)) {
        (Ok(size), Ok(old)) => size != old && termios::tcsetwinsize(stand_in, size).is_ok(),
        _ => false,
    }
}
