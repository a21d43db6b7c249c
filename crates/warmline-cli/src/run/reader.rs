//! Gives each line of one of the server's streams to the readers of tags and of the log.

use std::sync::Arc;

use warmline::__private::wire::PHASE_PREFIX;

use super::socket::SocketBacklog;
use crate::logs::{Piece, Splitter};
use crate::supervisor::loads::WantedLines;
use crate::supervisor::{Supervisor, TagReader, has_a_tag};

pub(super) struct OutputReader {
    supervisor: Arc<Supervisor>,
    splitter: Splitter,
    /// Whether the line under way began after a carriage return.
    is_redrawn: bool,
    last_byte: Option<u8>,
    /// The reader of our own tags, if they count in the output.
    tags: Option<TagReader>,
    interest: WantedLines,
    socket: Option<SocketBacklog>,
}

impl OutputReader {
    /// Without `reads_tags`, only a profile reads the stream.
    pub(super) fn new(
        supervisor: &Arc<Supervisor>,
        reads_tags: bool,
        socket: Option<SocketBacklog>,
    ) -> Self {
        Self {
            supervisor: supervisor.clone(),
            splitter: Splitter::default(),
            is_redrawn: false,
            last_byte: None,
            tags: reads_tags.then(|| supervisor.output()),
            interest: WantedLines::EveryLine,
            socket,
        }
    }

    /// A server that is up may log flat out, so its whole lines are searched at once, and skipped.
    pub(super) fn read(&mut self, bytes: &[u8]) {
        // A Rust child that has reported its load must be heard before its log tells of the same one.
        if let (Some(socket), WantedLines::EveryLine) = (&self.socket, &self.interest) {
            socket.clear();
        }
        self.interest = self.supervisor.loads().interest();
        let start = memchr::memchr(b'\n', bytes).map_or(bytes.len(), |end| end + 1);
        let end = memchr::memrchr(b'\n', bytes).map_or(bytes.len(), |end| end + 1);
        self.read_lines(&bytes[..start]);
        let whole_lines = &bytes[start..end];
        if may_matter(&self.interest, whole_lines) || has_a_tag(whole_lines) {
            self.read_lines(whole_lines);
        }
        self.read_lines(&bytes[end..]);
    }

    fn read_lines(&mut self, mut bytes: &[u8]) {
        while let Some(at) = memchr::memchr(b'\r', bytes) {
            self.split(&bytes[..=at]);
            bytes = &bytes[at + 1..];
        }
        self.split(bytes);
    }

    fn split(&mut self, bytes: &[u8]) {
        if bytes.is_empty() {
            return;
        }
        if self.last_byte == Some(b'\r') {
            self.is_redrawn = bytes[0] != b'\n';
        }
        self.last_byte = bytes.last().copied();
        self.splitter.push(bytes, |piece| {
            let is_redrawn = std::mem::take(&mut self.is_redrawn);
            let line = match piece {
                Piece::Whole(line) => line,
                Piece::Overlong(start) => {
                    return self.tags.iter_mut().for_each(|tags| tags.overlong_line(start));
                }
            };
            let read_tag = |tags: &mut TagReader| {
                if is_redrawn { tags.redrawn_line(line) } else { tags.line(line) }
            };
            if self.tags.as_mut().is_some_and(read_tag) {
                if line.starts_with(PHASE_PREFIX.as_bytes()) {
                    self.interest = self.supervisor.loads().interest();
                }
            } else if may_matter(&self.interest, line) {
                let mut loads = self.supervisor.loads();
                loads.log_line(line);
                self.interest = loads.interest();
            }
        });
    }
}

fn may_matter(interest: &WantedLines, lines: &[u8]) -> bool {
    match interest {
        WantedLines::EveryLine => true,
        WantedLines::MarkersOf(profile) => profile.may_matter_when_up(lines),
        WantedLines::Nothing => false,
    }
}
