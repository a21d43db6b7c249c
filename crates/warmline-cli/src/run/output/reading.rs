//! Our side of the relay: reading the copies, and knowing when we have caught up.

use std::io::{self, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use warmline::__private::console;
use warmline::__private::sync::lock;

use super::StandardStream;
use super::copy::CopyMessage;
use crate::run::process::Variables;
use crate::run::reader::OutputReader;
use crate::supervisor::Supervisor;

/// How long a probe's answer waits for the lines that came before it.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// How long we wait for output that nobody takes.
const PATIENCE: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(1);

pub(in crate::run) struct Output {
    server: Backlog,
    messages: Backlog,
    /// Our standard error as we inherited it, while a stand-in has its place.
    real_stderr: Option<OwnedFd>,
    journal_stream: Option<String>,
}

/// The streams that the relay may be behind on, or we behind the relay.
#[derive(Clone, Default)]
pub(in crate::run) struct Backlog(Vec<Arc<Channel>>);

struct Channel {
    socket: UnixStream,
    reader: Mutex<Option<OutputReader>>,
    marks_asked_for: AtomicU64,
    /// Once the channel has closed, every mark counts as seen.
    marks_seen: AtomicU64,
    frames_seen: AtomicU64,
    is_reading: AtomicBool,
}

impl Output {
    pub(super) fn new(journal_stream: Option<String>) -> Self {
        let (server, messages) = Default::default();
        Self { server, messages, real_stderr: None, journal_stream }
    }

    pub(super) fn add_copy(&mut self, socket: UnixStream) {
        self.server.0.push(Channel::new(socket));
    }

    pub(super) fn send_messages_to(
        &mut self,
        writer: OwnedFd,
        socket: UnixStream,
    ) -> io::Result<()> {
        self.real_stderr = Some(StandardStream::Err.fd().try_clone_to_owned()?);
        StandardStream::Err.replace_with(writer);
        self.messages.0.push(Channel::new(socket));
        Ok(())
    }

    pub(in crate::run) fn backlog(&self) -> Backlog {
        self.server.clone()
    }

    pub(in crate::run) fn add_to(&self, variables: &mut Variables) {
        if let Some(id) = &self.journal_stream {
            variables.set("JOURNAL_STREAM", id);
        }
    }

    /// Reads the server's streams from now on. `reader` gives `None` if nobody is to read one.
    pub(in crate::run) fn start(
        &self,
        supervisor: &Arc<Supervisor>,
        reader: impl Fn() -> Option<OutputReader>,
    ) -> io::Result<()> {
        for channel in &self.server.0 {
            channel.read_on_a_thread(supervisor, reader())?;
        }
        for channel in &self.messages.0 {
            channel.read_on_a_thread(supervisor, None)?;
        }
        Ok(())
    }

    /// The server never ran. Waits until our messages are out, and writes any more of them directly.
    pub(in crate::run) fn abandon(&self) {
        console::flush(PATIENCE);
        if let (Some(stderr), Some(channel)) = (&self.real_stderr, self.messages.0.first()) {
            // Replacing our stderr closes the stand-in. The relay then drains it, and closes the
            // channel.
            StandardStream::Err.replace_with(stderr);
            let _ = channel.socket.set_read_timeout(Some(PATIENCE));
            let _ = CopyMessage::read_from(&mut &channel.socket);
        }
    }

    /// The server has ended. Waits until we have read all that it wrote, unless nobody takes it.
    pub(in crate::run) fn finish_reading(&self) {
        self.server.wait(|stalled_for| stalled_for < PATIENCE);
        for channel in &self.server.0 {
            // The server's last line may lack a line break.
            if let Some(mut reader) = lock(&channel.reader).take() {
                reader.read(b"\n");
            }
        }
    }

    /// Waits until all output is at its destination, or `goes_on` returns false. Its argument is
    /// whether the destination has stalled. The relay delivers what we don't wait for.
    pub(in crate::run) fn deliver(&self, goes_on: impl Fn(bool) -> bool) {
        let _ = [&self.server, &self.messages]
            .iter()
            .all(|backlog| backlog.wait(|stalled_for| goes_on(stalled_for >= PATIENCE)));
    }
}

impl Drop for Output {
    /// Restores standard error, so that a later error, such as a failed fork of the relay, is seen.
    fn drop(&mut self) {
        if let Some(stderr) = &self.real_stderr {
            StandardStream::Err.replace_with(stderr);
        }
    }
}

impl Backlog {
    /// Waits until we have read what the server has written up to now.
    pub(in crate::run) async fn cleared(&self) {
        let (marks, began) = (self.ask_for_marks(), Instant::now());
        while !self.has_seen(&marks) && began.elapsed() < LONGEST_WAIT {
            tokio::time::sleep(POLL).await;
        }
    }

    /// Returns whether the backlog cleared. `goes_on` gets the time since the last progress.
    fn wait(&self, goes_on: impl Fn(Duration) -> bool) -> bool {
        let marks = self.ask_for_marks();
        let (mut frames, mut last_frame_at) = (0, Instant::now());
        while !self.has_seen(&marks) {
            let seen = self.0.iter().map(|channel| channel.frames_seen.load(SeqCst)).sum();
            if seen != frames || self.0.iter().any(|channel| channel.is_reading.load(SeqCst)) {
                (frames, last_frame_at) = (seen, Instant::now());
            }
            if !goes_on(last_frame_at.elapsed()) {
                return false;
            }
            std::thread::sleep(POLL);
        }
        true
    }

    fn ask_for_marks(&self) -> Vec<u64> {
        let ask = |channel: &Arc<Channel>| {
            // The write fails once the relay has closed the channel, which the reader then finds
            // too.
            let _ = (&channel.socket).write_all(&[0]);
            channel.marks_asked_for.fetch_add(1, SeqCst) + 1
        };
        self.0.iter().map(ask).collect()
    }

    fn has_seen(&self, marks: &[u64]) -> bool {
        self.0.iter().zip(marks).all(|(channel, &mark)| channel.marks_seen.load(SeqCst) >= mark)
    }
}

impl Channel {
    fn new(socket: UnixStream) -> Arc<Self> {
        let (reader, marks_asked_for, marks_seen, frames_seen, is_reading) = Default::default();
        Arc::new(Self { socket, reader, marks_asked_for, marks_seen, frames_seen, is_reading })
    }

    fn read_on_a_thread(
        self: &Arc<Self>,
        supervisor: &Arc<Supervisor>,
        reader: Option<OutputReader>,
    ) -> io::Result<()> {
        *lock(&self.reader) = reader;
        let (channel, supervisor) = (self.clone(), supervisor.clone());
        let read = move || {
            channel.read(&supervisor);
            channel.marks_seen.store(u64::MAX, SeqCst);
        };
        std::thread::Builder::new().name("output".into()).spawn(read).map(drop)
    }

    fn read(&self, supervisor: &Supervisor) {
        let mut input = BufReader::new(&self.socket);
        let mut is_after_a_gap = false;
        while let Ok(frame) = CopyMessage::read_from(&mut input) {
            match frame {
                CopyMessage::Bytes(bytes) if is_after_a_gap => {
                    // After a gap, the tail of a line could pass for a whole one.
                    if let Some(end) = memchr::memchr(b'\n', &bytes) {
                        is_after_a_gap = false;
                        self.give_to_reader(&bytes[end..]);
                    }
                }
                CopyMessage::Bytes(bytes) => self.give_to_reader(&bytes),
                CopyMessage::Gap(bytes) => {
                    is_after_a_gap = true;
                    supervisor.output_unread(bytes);
                }
                CopyMessage::WriteFailed(errno) => {
                    supervisor.output_lost(&io::Error::from_raw_os_error(errno));
                }
                CopyMessage::Mark => _ = self.marks_seen.fetch_add(1, SeqCst),
            }
            self.frames_seen.fetch_add(1, SeqCst);
        }
    }

    fn give_to_reader(&self, bytes: &[u8]) {
        if let Some(reader) = &mut *lock(&self.reader) {
            self.is_reading.store(true, SeqCst);
            // The panic has been printed. Marks must still be counted, and later lines may be fine.
            let _ = catch_unwind(AssertUnwindSafe(|| reader.read(bytes)));
            self.is_reading.store(false, SeqCst);
        }
    }
}
