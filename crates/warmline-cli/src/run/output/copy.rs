//! The copy of one stream that the relay sends to `warmline run`, over a socket.
//!
//! In the other direction, each byte asks for a [`CopyMessage::Mark`].

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{RecvFlags, recv};
use warmline::__private::sync::lock;

use crate::supervisor::has_a_tag;

/// How far `warmline run` may fall behind. Beyond that it misses the oldest output.
const MAX_QUEUED_BYTES: usize = 32 << 20;
/// `warmline run` is taken for stopped once it has read nothing for this long.
const STOPPED_AFTER: Duration = Duration::from_secs(1);
/// A followed file can be read again later, so little of it is queued.
const MAX_QUEUED_OF_A_FILE: usize = 256 << 10;

#[derive(Debug, PartialEq)]
pub(super) enum CopyMessage {
    Bytes(Vec<u8>),
    /// This many bytes are missing from the copy here.
    Gap(u64),
    /// The destination refused some bytes, with this error number.
    WriteFailed(i32),
    /// All that was written before the request for it has been copied and passed on.
    Mark,
}

impl CopyMessage {
    fn weight(&self) -> usize {
        size_of::<Self>() + if let Self::Bytes(bytes) = self { bytes.len() } else { 0 }
    }

    fn write_to(&self, out: &mut impl Write) -> io::Result<()> {
        let (kind, number, bytes) = match self {
            Self::Bytes(bytes) => (0, bytes.len() as u64, &bytes[..]),
            Self::Gap(length) => (1, *length, &[][..]),
            Self::WriteFailed(errno) => (2, *errno as u64, &[][..]),
            Self::Mark => (3, 0, &[][..]),
        };
        out.write_all(&[kind])?;
        out.write_all(&number.to_ne_bytes())?;
        out.write_all(bytes)
    }

    pub(super) fn read_from(input: &mut impl Read) -> io::Result<Self> {
        let mut header = [0; 9];
        input.read_exact(&mut header)?;
        let [kind, number @ ..] = header;
        let number = u64::from_ne_bytes(number);
        Ok(match kind {
            0 => {
                let mut bytes = Vec::with_capacity(number as usize);
                input.take(number).read_to_end(&mut bytes)?;
                Self::Bytes(bytes)
            }
            1 => Self::Gap(number),
            2 => Self::WriteFailed(number as i32),
            _ => Self::Mark,
        })
    }
}

#[derive(Default)]
struct CopyQueue {
    frames: VecDeque<CopyMessage>,
    weight: usize,
    /// Bytes dropped from the queue's front, which the next [`CopyMessage::Gap`] reports.
    missing_bytes: u64,
    overtaken_marks: usize,
    is_finished: bool,
    is_unread: bool,
}

impl CopyQueue {
    fn push(&mut self, frame: CopyMessage) {
        self.weight += frame.weight();
        self.frames.push_back(frame);
        // The newest lines are kept, as they say why a server died.
        while self.weight > MAX_QUEUED_BYTES {
            match self.pop_oldest() {
                Some(CopyMessage::Bytes(bytes)) => self.missing_bytes += bytes.len() as u64,
                Some(CopyMessage::Mark) => self.overtaken_marks += 1,
                _ => {}
            }
        }
    }

    fn pop(&mut self) -> Option<CopyMessage> {
        if self.missing_bytes > 0 {
            return Some(CopyMessage::Gap(std::mem::take(&mut self.missing_bytes)));
        }
        if self.overtaken_marks > 0 {
            self.overtaken_marks -= 1;
            return Some(CopyMessage::Mark);
        }
        self.pop_oldest()
    }

    fn pop_oldest(&mut self) -> Option<CopyMessage> {
        self.frames.pop_front().inspect(|frame| self.weight -= frame.weight())
    }
}

/// The relay's end. A thread does the writing, so that a stopped `warmline run` holds nothing up.
pub(super) struct CopySender<'a> {
    channel: &'a UnixStream,
    queue: &'a Mutex<CopyQueue>,
    changed: &'a Condvar,
}

impl CopySender<'_> {
    /// Lends a sender to `produce`, and returns once all that it sent is written or unwanted.
    pub(super) fn with(channel: &UnixStream, produce: impl FnOnce(&mut CopySender<'_>)) {
        let (queue, changed) = (&Mutex::default(), &Condvar::new());
        std::thread::scope(|scope| {
            let writer = CopySender { channel, queue, changed };
            let mut sender = CopySender { channel, queue, changed };
            let thread = std::thread::Builder::new().name("copy".into());
            if thread.spawn_scoped(scope, move || writer.write_queue()).is_err() {
                sender.give_up();
            }
            produce(&mut sender);
            sender.update(|queue| queue.is_finished = true);
        });
    }

    /// Whether `warmline run` is still there.
    pub(super) fn is_read(&self) -> bool {
        !lock(self.queue).is_unread
    }

    pub(super) fn send(&self, frame: CopyMessage) {
        self.update(|queue| {
            if !queue.is_unread {
                queue.push(frame);
            }
        });
    }

    /// Lines with our tags are meant for us, so a flood of them waits for as long as we keep reading.
    pub(super) fn send_output(&self, bytes: &[u8]) {
        let frame = CopyMessage::Bytes(bytes.into());
        let mut queue = lock(self.queue);
        while queue.weight + frame.weight() > MAX_QUEUED_BYTES
            && queue.missing_bytes == 0
            && has_a_tag(bytes)
        {
            let waited = self.changed.wait_timeout(queue, STOPPED_AFTER);
            let (latest, wait) = waited.unwrap_or_else(PoisonError::into_inner);
            queue = latest;
            if wait.timed_out() {
                break;
            }
        }
        drop(queue);
        self.send(frame);
    }

    pub(super) fn send_when_there_is_room(&self, bytes: Vec<u8>) {
        let is_full = |queue: &mut CopyQueue| queue.weight > MAX_QUEUED_OF_A_FILE;
        drop(self.changed.wait_while(lock(self.queue), is_full));
        self.send(CopyMessage::Bytes(bytes));
    }

    pub(super) fn send_marks(&self, count: usize) {
        (0..count).for_each(|_| self.send(CopyMessage::Mark));
    }

    /// How many marks were asked for since the last call.
    pub(super) fn marks_asked_for(&self) -> usize {
        match recv(self.channel, &mut [0; 64], RecvFlags::DONTWAIT) {
            Ok((count @ 1.., _)) => count,
            Err(Errno::AGAIN | Errno::INTR) => 0,
            Ok(_) | Err(_) => {
                self.give_up();
                0
            }
        }
    }

    /// Waits until `input` is readable, a mark is asked for, `limit` has passed, or `warmline run`
    /// is gone.
    pub(super) fn wait(&self, input: Option<BorrowedFd<'_>>, limit: Option<Duration>) {
        let inputs = input.into_iter().chain([self.channel.as_fd()]);
        wait_for(inputs.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)), limit);
    }

    /// As [`wait`](Self::wait), for any `events`, and for a job that outlives `warmline run`.
    pub(super) fn wait_for<'fd>(
        &'fd self,
        events: impl IntoIterator<Item = PollFd<'fd>>,
        limit: Option<Duration>,
    ) {
        let request = self.is_read().then(|| PollFd::new(self.channel, PollFlags::IN));
        wait_for(events.into_iter().chain(request), limit);
    }

    fn write_queue(&self) {
        let mut out = io::BufWriter::new(self.channel);
        while let Some(frame) = self.next_frame() {
            if frame.write_to(&mut out).and_then(|()| out.flush()).is_err() {
                break;
            }
        }
        self.give_up();
    }

    fn next_frame(&self) -> Option<CopyMessage> {
        let mut queue = lock(self.queue);
        loop {
            if let Some(frame) = queue.pop() {
                self.changed.notify_all();
                return Some(frame);
            }
            if queue.is_finished || queue.is_unread {
                return None;
            }
            queue = self.changed.wait(queue).unwrap_or_else(PoisonError::into_inner);
        }
    }

    fn give_up(&self) {
        let _ = self.channel.shutdown(Shutdown::Both);
        self.update(|queue| *queue = CopyQueue { is_unread: true, ..CopyQueue::default() });
    }

    fn update(&self, change: impl FnOnce(&mut CopyQueue)) {
        change(&mut lock(self.queue));
        self.changed.notify_all();
    }
}

fn wait_for<'fd>(events: impl Iterator<Item = PollFd<'fd>>, limit: Option<Duration>) {
    let limit = limit.and_then(|limit| Timespec::try_from(limit).ok());
    let _ = poll(&mut Vec::from_iter(events), limit.as_ref());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nobody_waits_for_a_file_once_warmline_is_gone() {
        let (channel, _) = UnixStream::pair().unwrap();
        let (silent, _writer) = io::pipe().unwrap();
        CopySender::with(&channel, |copy| {
            assert_eq!((copy.marks_asked_for(), copy.is_read()), (0, false));
            copy.wait(Some(silent.as_fd()), None);
        });
    }

    #[test]
    fn a_full_queue_tells_of_its_oldest_bytes_and_still_answers_each_mark() {
        let chunk = |byte| CopyMessage::Bytes(vec![byte; MAX_QUEUED_BYTES / 3]);
        let mut queue = CopyQueue::default();
        for frame in [CopyMessage::Mark, chunk(1), chunk(2), chunk(3)] {
            queue.push(frame);
        }
        let mut wire = Vec::new();
        while let Some(frame) = queue.pop() {
            frame.write_to(&mut wire).unwrap();
        }
        let mut wire = &wire[..];
        let read: Vec<_> = std::iter::from_fn(|| CopyMessage::read_from(&mut wire).ok()).collect();
        let gap = CopyMessage::Gap(MAX_QUEUED_BYTES as u64 / 3);
        assert!(read == [gap, CopyMessage::Mark, chunk(2), chunk(3)]);
    }
}
