//! Where a stream really goes. The server's bytes go there as they come, and ours between its lines.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::fs::FileExt;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use memchr::{memchr, memmem, memrchr};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{FileType, fstat};
use rustix::io::Errno;
use rustix::pipe::PIPE_BUF;
use warmline::__private::sync::lock;

/// After this long, a progress bar or a terminal's line that has not moved is ended for our message.
const ABANDONED_AFTER: Duration = Duration::from_secs(10);
/// A server that writes to a file doesn't wait for us. It is taken to be between lines once the
/// file has not grown for this long, or has ended in a line break at two looks in a row.
const QUIET: Duration = Duration::from_millis(20);
const WHOLE_LINES_FOR: Duration = Duration::from_secs(1);

pub(super) struct OutputTarget {
    fd: OwnedFd,
    is_pipe: bool,
    is_terminal: bool,
    /// The same file, open for reading, if the server writes to it directly.
    file: Option<File>,
    state: Mutex<DestinationState>,
}

#[derive(Default)]
struct DestinationState {
    /// Our messages that wait for the end of the server's line.
    held: Vec<u8>,
    line: LastLine,
    /// The file's length when `line` was noted.
    length: u64,
    /// Where our messages are in the file, so that we don't read them as the server's.
    ours: VecDeque<Range<u64>>,
}

/// The server's last line.
#[derive(Default)]
struct LastLine {
    is_unfinished: bool,
    is_redrawn: bool,
    moved_at: Option<Instant>,
    unfinished_at: Option<Instant>,
}

impl LastLine {
    fn extend(&mut self, bytes: &[u8]) {
        let Some(&last) = bytes.last() else { return };
        let start = memrchr(b'\n', bytes).map(|end| end + 1);
        let has_return = memchr(b'\r', &bytes[start.unwrap_or(0)..]).is_some();
        self.is_redrawn = has_return || (self.is_redrawn && start.is_none());
        self.is_unfinished = last != b'\n';
        self.moved_at = Some(Instant::now());
        if self.is_unfinished {
            self.unfinished_at = self.moved_at;
        }
    }
}

fn is_older(time: Option<Instant>, age: Duration) -> bool {
    time.is_none_or(|time| time.elapsed() >= age)
}

impl OutputTarget {
    pub(super) fn new(real: BorrowedFd<'_>, file: Option<&File>) -> io::Result<Self> {
        let status = fstat(real)?;
        Ok(Self {
            fd: real.try_clone_to_owned()?,
            is_pipe: FileType::from_raw_mode(status.st_mode) == FileType::Fifo,
            is_terminal: rustix::termios::isatty(real),
            file: file.map(File::try_clone).transpose()?,
            state: Mutex::new(DestinationState {
                length: status.st_size as u64,
                ..DestinationState::default()
            }),
        })
    }

    pub(super) fn descriptors(&self) -> impl Iterator<Item = RawFd> {
        std::iter::once(self.fd.as_raw_fd()).chain(self.file.as_ref().map(File::as_raw_fd))
    }

    /// Writes the server's bytes, and any message of ours after their last whole line.
    pub(super) fn pass_on(&self, bytes: &[u8]) -> Result<(), Errno> {
        let state = &mut *lock(&self.state);
        state.line.extend(bytes);
        match memrchr(b'\n', bytes) {
            Some(end) if !state.held.is_empty() => {
                self.write(&bytes[..=end])?;
                self.write_held(state);
                self.write(&bytes[end + 1..])
            }
            _ => self.write(bytes),
        }
    }

    /// Adds to our messages, and writes them if the server is between lines. With `is_last`, the
    /// server has ended, and so has its line. Returns how many bytes are still held.
    pub(super) fn say(&self, text: &[u8], is_last: bool) -> usize {
        let state = &mut *lock(&self.state);
        state.held.extend_from_slice(text);
        if memchr(b'\n', &state.held).is_none() {
            return state.held.len();
        }
        self.look_at_file(state);
        let line = &mut state.line;
        let is_abandoned =
            (line.is_redrawn || self.is_terminal) && is_older(line.moved_at, ABANDONED_AFTER);
        if line.is_unfinished && (is_last || is_abandoned) {
            state.held.insert(0, b'\n');
            *line = LastLine::default();
        }
        let is_settled = self.file.is_none()
            || is_last
            || is_older(line.moved_at, QUIET)
            || is_older(line.unfinished_at, WHOLE_LINES_FOR);
        if !line.is_unfinished && is_settled {
            self.write_held(state);
        }
        state.held.len()
    }

    /// The file's length, and the parts before that which are our messages.
    pub(super) fn file_contents(&self) -> (u64, VecDeque<Range<u64>>) {
        let state = &mut *lock(&self.state);
        self.look_at_file(state);
        (state.length, std::mem::take(&mut state.ours))
    }

    fn look_at_file(&self, state: &mut DestinationState) {
        let length = self.file_length();
        if length < state.length {
            *state = DestinationState {
                held: std::mem::take(&mut state.held),
                ..DestinationState::default()
            };
        }
        let new = state.length.max(length.saturating_sub(PIPE_BUF as u64))..length;
        state.line.extend(&self.read_file(new));
        state.length = length;
    }

    fn write_held(&self, state: &mut DestinationState) {
        let Some(end) = memrchr(b'\n', &state.held) else { return };
        let text: Vec<u8> = state.held.drain(..=end).collect();
        // If standard error fails, there is nowhere to report that.
        let _ = self.write(&text);
        // The server may have written just before us.
        let added = self.read_file(state.length..self.file_length());
        if let Some(at) = memmem::find(&added, &text) {
            let start = state.length + at as u64;
            state.ours.push_back(start..start + text.len() as u64);
        }
    }

    fn file_length(&self) -> u64 {
        self.file.as_ref().and_then(|file| file.metadata().ok()).map_or(0, |file| file.len())
    }

    fn read_file(&self, range: Range<u64>) -> Vec<u8> {
        let Some(file) = self.file.as_ref().filter(|_| !range.is_empty()) else {
            return Vec::new();
        };
        let mut bytes = vec![0; (range.end - range.start) as usize];
        let length = file.read_at(&mut bytes, range.start).unwrap_or(0);
        bytes.truncate(length);
        bytes
    }

    fn write(&self, mut bytes: &[u8]) -> Result<(), Errno> {
        while !bytes.is_empty() {
            let piece = if self.is_pipe { atomic_piece(bytes) } else { bytes };
            match rustix::io::write(&self.fd, piece) {
                Ok(length) => bytes = &bytes[length..],
                Err(Errno::AGAIN) => _ = poll(&mut [PollFd::new(&self.fd, PollFlags::OUT)], None),
                Err(Errno::INTR) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

impl AsFd for OutputTarget {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

/// A pipe may have other writers, and keeps a write in one piece only up to `PIPE_BUF`. So this is
/// as many whole lines as fit in that, or else one line.
fn atomic_piece(bytes: &[u8]) -> &[u8] {
    let Some(head) = bytes.get(..PIPE_BUF) else { return bytes };
    let end = memrchr(b'\n', head).or_else(|| memchr(b'\n', bytes));
    end.map_or(bytes, |end| &bytes[..=end])
}
