//! Copies of the logs of pods that are starting. A deleted or evicted pod's logs are gone at once.

use std::collections::{HashMap, VecDeque};
use std::pin::Pin;

use futures_util::stream::{self, AbortHandle, LocalBoxStream, SelectAll};
use futures_util::{AsyncBufRead, AsyncBufReadExt, FutureExt, StreamExt};
use kube::api::LogParams;

use crate::pod::log_reader::{LogReader, LogRef, needs_its_log};
use crate::pod::log_text;
use crate::pod::record::{ContainerLog, ContainerRole, Pod, PodLogs, Time, is_known_helper};
use crate::profile::Candidates;

/// The connections for running containers' logs. Further logs wait their turn.
const MAX_FOLLOWED_LOGS: usize = 48;
/// Further connections for the logs of containers that have died, which end at once.
const MAX_RESCUED_LOGS: usize = 16;
const MAX_HEAD_BYTES: usize = 1 << 20;
/// A longer log also keeps this much of its end, which has the cause and the last report line.
const TAIL_BYTES: usize = 128 << 10;
/// Once all copies take this much, heads and tails grow only to [`SHORT_BYTES`].
const MAX_BYTES_IN_ALL: usize = 8 << 20;
/// Enough for the model's name, or for a traceback.
const SHORT_BYTES: usize = 16 << 10;
/// The seconds before a stream that broke off is opened again, and between readings of a copy.
const PAUSE: f64 = 5.0;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct LogKey {
    uid: String,
    container: String,
    restarts: i32,
}

/// What one stream has given. `None` is its end.
pub(super) struct LogChunk(LogKey, Option<Vec<u8>>);

pub(super) struct PodLogFollower<'a> {
    reader: &'a LogReader,
    copies: HashMap<LogKey, LogCopy>,
    streams: SelectAll<LocalBoxStream<'static, LogChunk>>,
}

/// The kubelet serves a container's latest log, or the one before, by a state that may be ahead of
/// the pod's status. So a stream can be of a later attempt, and replaces only a poorer one.
#[derive(Default)]
struct LogCopy {
    stream: Option<LogStream>,
    last_stream: Option<ClosedStream>,
    /// The best of the streams that have ended, until `log` has the attempt's death.
    text: Option<Excerpt>,
    extent: Extent,
    log: ContainerLog,
    read_at: Time,
    has_unread: bool,
}

struct LogStream {
    handle: AbortHandle,
    state: AttemptState,
    text: Excerpt,
}

#[derive(Clone, Copy)]
struct ClosedStream {
    state: AttemptState,
    at: Time,
}

/// What the pod's status said of an attempt when its log was asked for.
#[derive(Clone, Copy, PartialEq)]
enum AttemptState {
    Running,
    Dead,
    /// Another attempt has begun.
    Replaced,
}

/// How much of a log a stream gave.
#[derive(Clone, Copy, Default)]
struct Extent {
    first_line: Option<Time>,
    bytes: usize,
}

/// The first and the last lines of a text.
#[derive(Default)]
struct Excerpt {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    /// The whole text's size, with the dropped bytes between `head` and `tail`.
    bytes: usize,
}

impl<'a> PodLogFollower<'a> {
    pub(super) fn new(reader: &'a LogReader) -> Self {
        Self { reader, copies: HashMap::new(), streams: SelectAll::new() }
    }

    pub(super) async fn next(&mut self) -> Option<LogChunk> {
        self.streams.next().await
    }

    pub(super) fn add(&mut self, LogChunk(key, bytes): LogChunk, now: Time) {
        let held: usize = self.copies.values().map(LogCopy::memory).sum();
        let Some(copy) = self.copies.get_mut(&key) else { return };
        match bytes {
            Some(bytes) => copy.push(&bytes, held < MAX_BYTES_IN_ALL),
            None => copy.end_stream(now),
        }
    }

    /// Opens the streams that these pods lack.
    pub(super) fn follow<'p>(&mut self, pods: impl Iterator<Item = &'p Pod>, now: Time) {
        let mut open = self.copies.values().filter(|copy| copy.stream.is_some()).count();
        for pod in pods {
            for attempt in self.attempts_of(pod) {
                let key = LogKey::of(attempt);
                let is_dead = attempt.is_dead();
                let copy = self.copies.entry(key.clone()).or_default();
                let room = MAX_FOLLOWED_LOGS + if is_dead { MAX_RESCUED_LOGS } else { 0 };
                if open < room && copy.wants_a_stream(attempt, now) {
                    let params = LogParams { follow: !is_dead, ..attempt.params() };
                    let (chunks, handle) =
                        stream::abortable(chunks(self.reader.open(pod, params), key));
                    self.streams.push(chunks.boxed_local());
                    let (state, text) = (AttemptState::of(attempt), Excerpt::default());
                    copy.stream = Some(LogStream { handle, state, text });
                    open += 1;
                }
            }
        }
    }

    /// Whether the log of one of this pod's dead attempts is still on its way.
    pub(super) fn awaits(&self, pod: &Pod, now: Time) -> bool {
        self.attempts_of(pod).into_iter().filter(|attempt| attempt.is_dead()).any(|attempt| {
            let copy = self.copies.get(&LogKey::of(attempt));
            copy.is_none_or(|copy| copy.stream.is_some() || copy.wants_a_stream(attempt, now))
        })
    }

    /// Reads the copies that have grown or ended.
    pub(super) fn read<'p>(&mut self, pods: impl Iterator<Item = &'p Pod>, now: Time) {
        for pod in pods {
            for attempt in self.attempts_of(pod) {
                if let Some(copy) = self.copies.get_mut(&LogKey::of(attempt)) {
                    copy.read_if_due(&self.reader.candidates, attempt, now);
                }
            }
        }
    }

    /// What the copies said when they were last read.
    pub(super) fn logs(&self, pod: &Pod) -> PodLogs {
        let mut logs = PodLogs::default();
        for attempt in self.attempts_of(pod) {
            if let Some(copy) = self.copies.get(&LogKey::of(attempt)) {
                logs.add(&attempt.container.name, attempt.restarts(), copy.log.clone());
            }
        }
        logs
    }

    /// All that the copies say of a pod whose start is over. Drops those copies.
    pub(super) fn finish(&mut self, pod: &Pod, now: Time) -> PodLogs {
        for attempt in self.attempts_of(pod) {
            if let Some(copy) = self.copies.get_mut(&LogKey::of(attempt)) {
                copy.read(&self.reader.candidates, attempt, now);
            }
        }
        let logs = self.logs(pod);
        self.copies.retain(|key, _| key.uid != pod.uid);
        logs
    }

    /// Drops the copies of other pods, and of attempts that their pod's status has forgotten.
    pub(super) fn keep_only<'p>(&mut self, pods: impl Iterator<Item = &'p Pod>) {
        let mut kept = HashMap::new();
        for pod in pods {
            for attempt in self.attempts_of(pod) {
                kept.extend(self.copies.remove_entry(&LogKey::of(attempt)));
            }
        }
        self.copies = kept;
    }

    /// The logs to copy: of each container that may be the server, and of slow init containers.
    fn attempts_of<'p>(&self, pod: &'p Pod) -> Vec<LogRef<'p>> {
        let mut attempts = Vec::new();
        let named = self.reader.container.as_deref();
        for container in &pod.containers {
            let is_wanted = match container.role {
                ContainerRole::Main => {
                    named.map_or(!is_known_helper(&container.name), |it| it == container.name)
                }
                ContainerRole::Init => needs_its_log(container),
                ContainerRole::Sidecar => false,
            };
            if is_wanted {
                attempts.extend(LogRef::last(pod, container));
                attempts.extend(LogRef::previous(pod, container));
            }
        }
        attempts
    }
}

impl LogKey {
    fn of(attempt: LogRef<'_>) -> Self {
        let (uid, container) = (attempt.pod.uid.clone(), attempt.container.name.clone());
        Self { uid, container, restarts: attempt.restarts() }
    }
}

impl AttemptState {
    fn of(attempt: LogRef<'_>) -> Self {
        if attempt.is_previous {
            Self::Replaced
        } else if attempt.is_dead() {
            Self::Dead
        } else {
            Self::Running
        }
    }
}

impl LogCopy {
    fn wants_a_stream(&self, attempt: LogRef<'_>, now: Time) -> bool {
        if self.stream.is_some() || !attempt.is_served() {
            return false;
        }
        match (self.last_stream, attempt.exit) {
            (None, _) => true,
            (Some(last), None) => now - last.at >= PAUSE,
            // A stream of the running container may have broken off before the end.
            (Some(ClosedStream { state: AttemptState::Running, .. }), Some(_)) => true,
            (Some(last), Some(exit)) => {
                let is_its_own = self.extent.first_line.is_some_and(|first| first < exit.at);
                !is_its_own && last.state != AttemptState::of(attempt)
            }
        }
    }

    fn push(&mut self, bytes: &[u8], has_room: bool) {
        if let Some(stream) = &mut self.stream {
            stream.text.push(bytes, has_room);
            self.has_unread = true;
        }
    }

    fn end_stream(&mut self, now: Time) {
        let Some(LogStream { state, text, .. }) = self.stream.take() else { return };
        self.last_stream = Some(ClosedStream { state, at: now });
        if text.extent().exceeds(self.extent) {
            self.extent = text.extent();
            self.text = Some(text);
        }
    }

    fn memory(&self) -> usize {
        let streamed = self.stream.iter().map(|stream| &stream.text);
        self.text.iter().chain(streamed).map(Excerpt::memory).sum()
    }

    fn read_if_due(&mut self, candidates: &Candidates, attempt: LogRef<'_>, now: Time) {
        if attempt.is_dead() && self.stream.is_none() {
            self.read(candidates, attempt, now);
            self.text = None;
        } else if self.has_unread && now - self.read_at >= PAUSE {
            self.read(candidates, attempt, now);
        }
    }

    fn read(&mut self, candidates: &Candidates, attempt: LogRef<'_>, now: Time) {
        (self.read_at, self.has_unread) = (now, false);
        let streamed = self.stream.as_ref().map(|stream| &stream.text);
        let streamed = streamed.filter(|text| text.extent().exceeds(self.extent));
        let Some(text) = streamed.or(self.text.as_ref()) else { return };
        let mut log = log_text::read(&text.lines(), candidates, attempt);
        if text.has_gap() {
            let note = "The log was too long to keep whole, so steps in its middle may be missing.";
            log.loads.iter_mut().for_each(|load| load.notes.push(note.into()));
        }
        self.log.update(log);
    }
}

impl Drop for LogCopy {
    fn drop(&mut self) {
        if let Some(stream) = &self.stream {
            stream.handle.abort();
        }
    }
}

impl Extent {
    /// A text that begins later is of a later attempt, or has been rotated.
    fn exceeds(self, other: Self) -> bool {
        let [own, others] = [self, other].map(|it| it.first_line.unwrap_or(Time::INFINITY));
        own < others || (own == others && self.bytes > other.bytes)
    }
}

impl Excerpt {
    fn push(&mut self, bytes: &[u8], has_room: bool) {
        self.bytes += bytes.len();
        let limit = if has_room { MAX_HEAD_BYTES } else { SHORT_BYTES };
        let room = if self.tail.is_empty() { limit.saturating_sub(self.head.len()) } else { 0 };
        let (first, bytes) = bytes.split_at(room.min(bytes.len()));
        self.head.extend_from_slice(first);

        let limit = if has_room { TAIL_BYTES } else { self.tail.len().max(SHORT_BYTES) };
        self.tail.extend(bytes);
        let excess = self.tail.len().saturating_sub(limit);
        self.tail.drain(..excess);
        self.tail.shrink_to(2 * limit);
    }

    fn extent(&self) -> Extent {
        Extent { first_line: log_text::first_time(&self.head), bytes: self.bytes }
    }

    fn has_gap(&self) -> bool {
        self.bytes > self.head.len() + self.tail.len()
    }

    fn memory(&self) -> usize {
        self.head.capacity() + self.tail.capacity()
    }

    /// The text, without the two lines that the gap has cut.
    fn lines(&self) -> Vec<u8> {
        let (mut head, mut skipped) = (&self.head[..], 0);
        if self.has_gap() {
            head = &head[..memchr::memrchr(b'\n', head).map_or(0, |end| end + 1)];
            skipped = self.tail.iter().position(|&byte| byte == b'\n').map_or(0, |end| end + 1);
        }
        head.iter().chain(self.tail.iter().skip(skipped)).copied().collect()
    }
}

/// A stream that fails just ends: the log is asked for again when the start is over.
fn chunks(
    opening: impl Future<Output = kube::Result<impl AsyncBufRead + 'static>> + 'static,
    key: LogKey,
) -> impl stream::Stream<Item = LogChunk> {
    let read = |log: Option<Pin<Box<_>>>| async {
        let mut log: Pin<Box<dyn AsyncBufRead>> = log?;
        let bytes = log.fill_buf().await.ok().filter(|bytes| !bytes.is_empty())?.to_vec();
        log.consume_unpin(bytes.len());
        Some((bytes, Some(log)))
    };
    let bytes = opening.map(move |log| {
        stream::unfold(log.ok().map(|log| Box::pin(log) as Pin<Box<dyn AsyncBufRead>>), read)
    });
    let bytes = bytes.flatten_stream().map(Some).chain(stream::iter([None]));
    bytes.map(move |bytes| LogChunk(key.clone(), bytes))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pod::tests::{PodFixture, VLLM, exited, log, restarted, running, status};

    const CRASH: [(i64, &str); 2] =
        [(31, "RuntimeError: CUDA out of memory"), (31, "EngineCore failed to start.")];

    /// Gives `copy` a whole stream, which it must want, and has it read.
    #[track_caller]
    fn serve(copy: &mut LogCopy, attempt: LogRef<'_>, text: &str, now: Time) {
        assert!(copy.wants_a_stream(attempt, now));
        let (handle, _) = AbortHandle::new_pair();
        copy.stream =
            Some(LogStream { handle, state: AttemptState::of(attempt), text: Excerpt::default() });
        copy.push(text.as_bytes(), true);
        copy.end_stream(now);
        copy.read_if_due(&Candidates::new(None).unwrap(), attempt, now);
    }

    /// A pod whose first attempt runs, has died, and has been replaced; and both attempts' logs.
    fn crash() -> ([Pod; 3], [String; 2]) {
        let mut fixture = PodFixture::of_a_server();
        let died = exited(2, 33, 1, "Error");
        let statuses = [
            status("server", running(2)),
            status("server", died.clone()),
            restarted("server", 1, died, running(34)),
        ];
        let pods = statuses.map(|status| {
            fixture.reports(None, &[status]);
            fixture.pod()
        });
        (pods, [log(2, &[&VLLM[..3], &CRASH].concat()), log(26, &VLLM[..3])])
    }

    #[test]
    fn a_status_that_comes_late_finds_the_crash_though_the_log_has_gone() {
        let ([alive, dead, _], [first, second]) = crash();
        let [alive, dead] = [&alive, &dead].map(|it| LogRef::last(it, &it.containers[0]).unwrap());
        for later in [&second[..], "", &first[..100]] {
            let mut copy = LogCopy::default();
            serve(&mut copy, alive, &first, 100.0);
            serve(&mut copy, alive, later, 100.0 + PAUSE);
            serve(&mut copy, dead, later, 101.0 + PAUSE);
            assert!(copy.log.cause.as_deref().unwrap().contains("CUDA out of memory"));
            assert!(!copy.wants_a_stream(dead, 1000.0) && copy.memory() == 0);
        }
    }

    #[test]
    fn a_log_that_broke_off_or_was_the_next_attempt_s_is_asked_for_again() {
        let ([alive, dead, replaced], [first, second]) = crash();
        let [alive, dead] = [&alive, &dead].map(|it| LogRef::last(it, &it.containers[0]).unwrap());
        let replaced = LogRef::previous(&replaced, &replaced.containers[0]).unwrap();
        for (attempt, text, next) in [(alive, &first[..200], dead), (dead, &second, replaced)] {
            let mut copy = LogCopy::default();
            serve(&mut copy, attempt, text, 100.0);
            serve(&mut copy, next, &first, 100.0);
            assert!(copy.log.cause.as_deref().unwrap().contains("CUDA out of memory"));
            assert!(!copy.wants_a_stream(replaced, 1000.0));
        }
    }

    #[test]
    fn a_long_log_keeps_whole_lines_of_its_start_and_its_end() {
        let text: String = (0..500_000).map(|number| format!("line {number}\n")).collect();
        let mut excerpt = Excerpt::default();
        text.as_bytes().chunks(1000).for_each(|bytes| excerpt.push(bytes, true));
        let kept = String::from_utf8(excerpt.lines()).unwrap();
        assert!(kept.len() <= MAX_HEAD_BYTES + TAIL_BYTES && excerpt.has_gap());
        assert!(kept.starts_with("line 0\n") && kept.ends_with("\nline 499999\n"));
        let numbers = kept.lines().map(|line| line.strip_prefix("line ").unwrap().parse::<u32>());
        let numbers: Vec<_> = numbers.map(Result::unwrap).collect();
        assert_eq!(numbers.windows(2).filter(|pair| pair[1] != pair[0] + 1).count(), 1);
    }
}
