//! Why a start failed, from any program's output.
//!
//! Tracebacks, panics and aborts are known by their structure, so no profile is needed. The cause is
//! the first error that the program did not get past. Later errors followed from it, and a
//! launcher's report that something below it failed counts only if there is nothing better.

mod line_kind;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::time::Duration;

use warmline::__private::text::without_escapes;
use warmline::__private::timeline::kept;

use line_kind::LineKind;

/// Matches any line that matters to a finder that [is calm](CauseFinder::is_calm), unless last lines are wanted.
pub(crate) const FIRST_WORDS: &str =
    r"Error|Exception|Traceback|WARN|[Ww]arning|panic|what\(\)|Assertion|[Ff]atal";

const QUOTED_LINES: usize = 3;
const QUOTED_BYTES: usize = 500;
/// A program that logged more ordinary lines than this after an error had got past it.
const SURVIVED_AFTER_LINES: usize = 40;
/// A program that ran on for this long after an error had got past it.
const SURVIVED_AFTER: Duration = Duration::from_secs(30);
/// The most lines that a script's farewell after an uncaught exception is taken to have.
pub(crate) const LAST_WORDS: usize = 5;

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ProcessExit {
    /// With a status other than 0, or by an abort.
    Failed,
    /// By a fault such as SIGSEGV, which an exception explains only if nothing caught it.
    Faulted,
    /// By SIGKILL or SIGTERM, which an exception doesn't send.
    Killed,
    /// With the status 0.
    Succeeded,
}

/// The cause in a whole log.
pub(crate) fn of_log(log: &[u8], death: ProcessExit) -> Option<String> {
    let mut finder = CauseFinder::default();
    for line in log.split(|&byte| matches!(byte, b'\n' | b'\r')) {
        finder.read(&without_escapes(line), || false);
    }
    finder.explain(death)
}

/// Takes a program's lines one by one, and keeps the best explanation of a failure so far.
#[derive(Debug, Default)]
pub(crate) struct CauseFinder {
    place: TracebackPosition,
    candidate: Option<CauseCandidate>,
    health: Health,
    /// The latest time that the log has given.
    now: Option<Duration>,
    ordinary_lines: usize,
    /// The count of ordinary lines by which all errors so far have been survived.
    calm_at: usize,
    /// The latest lines of each kind, to quote if there is no candidate.
    complaints: Recent,
    wrappers: Recent,
    others: Recent,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Health {
    #[default]
    Running,
    /// A launcher has reported a child's failure, at this count of ordinary lines. The program may
    /// go on.
    Shaken(usize),
    /// A profile's `failed` marker has said that the program is going down.
    Dying,
}

/// Where the next line is in the structure of a traceback.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum TracebackPosition {
    #[default]
    Outside,
    AfterWarning,
    /// The next line is a traceback's first frame.
    AtFirstFrame(Traceback),
    InFrames(Traceback),
    /// The next exception follows from the candidate.
    AfterChain,
    /// The next line has the substance of the candidate's message.
    InMessage,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Traceback {
    has_frames: bool,
    follows_a_warning: bool,
    is_chained: bool,
    reaches_the_top: bool,
}

#[derive(Debug)]
struct CauseCandidate {
    text: String,
    /// The last exception of the chain that this one began, or the rest of its message.
    sequel: Option<String>,
    kind: ErrorKind,
    traceback: Traceback,
    at: Option<Duration>,
    /// The count of ordinary lines when the error was logged.
    ordinary_lines: usize,
    state: CandidateState,
    /// No other error has come since, so the next exception of a chain belongs to this one.
    is_latest: bool,
}

/// The kinds of error, from the one that explains most to the one that explains least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum ErrorKind {
    /// A line that a profile lists under `causes`, with its place in that list.
    Listed(usize),
    Abort,
    Exception,
    Wrapper,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum CandidateState {
    /// Nothing has shown yet whether the program survived the error.
    Open,
    /// A listed cause with ordinary lines after it. C and C++ programs log the root of a failure and
    /// then each caller's view of it, so only a traceback is a better candidate.
    Followed,
    /// The program went on after the error, so a later one is a better candidate.
    Outlived,
    /// The program was going down, so later errors followed from this one.
    Fatal,
}

impl CauseFinder {
    /// Takes a line that has no colours and no line break. `is_harmless` is asked only of an error.
    pub(crate) fn read(&mut self, line: &[u8], is_harmless: impl FnOnce() -> bool) {
        let line = line.trim_ascii_end();
        let message = line_kind::message(line);
        let follows_frames = matches!(self.place, TracebackPosition::InFrames(_));
        let line_kind = match LineKind::of(line) {
            LineKind::Ordinary => LineKind::Ordinary,
            _ if is_harmless() => LineKind::Warning,
            // An exception's message may have any words.
            LineKind::Warning if follows_frames && line_kind::names_an_exception(message) => {
                LineKind::Exception
            }
            line_kind => line_kind,
        };
        if message.is_empty() {
            return;
        }
        let place = std::mem::take(&mut self.place);
        let is_indented = message.starts_with(b" ");
        match (place, line_kind) {
            (TracebackPosition::InMessage, _) if line_kind != LineKind::Traceback => {
                self.continue_candidate(line_kind, message)
            }
            (TracebackPosition::AtFirstFrame(traceback), _) if is_indented => {
                let reaches_the_top = line_kind::is_top_frame(message);
                self.place = TracebackPosition::InFrames(Traceback {
                    has_frames: true,
                    reaches_the_top,
                    ..traceback
                });
            }
            // A traceback quotes source code, which may hold any words.
            (_, _)
                if is_indented
                    && (line_kind != LineKind::Abort
                        || matches!(place, TracebackPosition::InFrames(_))) =>
            {
                self.place = if place == TracebackPosition::AfterWarning {
                    TracebackPosition::Outside
                } else {
                    place
                };
            }
            (_, LineKind::Warning) => self.place = TracebackPosition::AfterWarning,
            (_, LineKind::Traceback) => {
                // A traceback behind a label, such as uvicorn's `ERROR:`, is a message of its own.
                let follows_a_warning =
                    place == TracebackPosition::AfterWarning && line.starts_with(b"Traceback");
                let is_chained = place == TracebackPosition::AfterChain;
                if !is_chained {
                    self.went_on();
                }
                let traceback = Traceback { follows_a_warning, is_chained, ..Traceback::default() };
                self.place = TracebackPosition::AtFirstFrame(traceback);
            }
            (_, LineKind::Chain) => self.place = TracebackPosition::AfterChain,
            (
                TracebackPosition::AtFirstFrame(traceback) | TracebackPosition::InFrames(traceback),
                _,
            ) => {
                self.after_frames(traceback, line_kind, message);
            }
            _ => {
                let traceback = Traceback {
                    is_chained: place == TracebackPosition::AfterChain,
                    ..Traceback::default()
                };
                self.statement(line_kind, message, traceback);
            }
        }
    }

    /// Takes the reason in a line that a profile lists under `causes`, at `place` in that list.
    pub(crate) fn read_listed(&mut self, place: usize, reason: &str) {
        let is_wrapper = LineKind::of(reason.as_bytes()) == LineKind::Wrapper;
        let kind = if is_wrapper { ErrorKind::Wrapper } else { ErrorKind::Listed(place) };
        let traceback = match std::mem::take(&mut self.place) {
            TracebackPosition::InFrames(traceback) => {
                Traceback { follows_a_warning: false, ..traceback }
            }
            _ => Traceback::default(),
        };
        self.calm_at = self.ordinary_lines + SURVIVED_AFTER_LINES + 1;
        self.consider(kind, reason.as_bytes(), traceback);
    }

    /// Whether no error is under way or recent, so that an ordinary line would change nothing.
    pub(crate) fn is_calm(&self) -> bool {
        self.place == TracebackPosition::Outside && self.ordinary_lines >= self.calm_at
    }

    /// The log's clock reads `now`.
    pub(crate) fn advance(&mut self, now: Duration) {
        self.now = Some(now);
        if let Some(candidate) = &mut self.candidate
            && (candidate.state == CandidateState::Open
                || (candidate.state == CandidateState::Followed && self.health == Health::Running))
            && now > *candidate.at.get_or_insert(now) + SURVIVED_AFTER
        {
            candidate.state = CandidateState::Outlived;
        }
    }

    /// The program has said that it is going down.
    pub(crate) fn going_down(&mut self) {
        self.health = Health::Dying;
        self.convict();
    }

    fn convict(&mut self) {
        if let Some(candidate) = &mut self.candidate
            && candidate.state == CandidateState::Open
        {
            candidate.state = CandidateState::Fatal;
        }
    }

    /// The start has got further. One rank may do that after another has died.
    pub(crate) fn got_further(&mut self) {
        if self.health != Health::Dying {
            (self.candidate, self.health) = (None, Health::Running);
        }
    }

    /// The error that best explains a failure, unless it says no more than that something else has failed.
    pub(crate) fn cause(&self) -> Option<String> {
        let candidate =
            self.candidate.as_ref().filter(|candidate| candidate.kind != ErrorKind::Wrapper)?;
        // A warning's traceback counts only if it turned out to end the program.
        let limit =
            if candidate.traceback.follows_a_warning { LAST_WORDS } else { SURVIVED_AFTER_LINES };
        let may_be_survived =
            self.health == Health::Running && !matches!(candidate.kind, ErrorKind::Listed(_));
        if may_be_survived && self.lines_since(candidate) > limit {
            return None;
        }
        Some(match &candidate.sequel {
            Some(sequel) => format!("{} | {sequel}", candidate.text),
            None => candidate.text.clone(),
        })
    }

    /// The cause, if a profile lists it.
    pub(crate) fn listed_cause(&self) -> Option<String> {
        self.candidate
            .as_ref()
            .filter(|candidate| matches!(candidate.kind, ErrorKind::Listed(_)))
            .and_then(|_| self.cause())
    }

    /// The cause, if it can explain a process's ending by `death`.
    pub(crate) fn cause_of(&self, death: ProcessExit) -> Option<String> {
        let (candidate, cause) = (self.candidate.as_ref()?, self.cause()?);
        if self.health != Health::Running {
            return Some(cause);
        }
        match death {
            ProcessExit::Killed => None,
            ProcessExit::Faulted if candidate.kind == ErrorKind::Exception && !self.has_died(0) => {
                None
            }
            _ if candidate.kind == ErrorKind::Abort || self.lines_since(candidate) == 0 => {
                Some(cause)
            }
            // A traceback that the program printed itself looks like one that ended it.
            _ => {
                let latest = [&self.others, &self.complaints].map(|lines| lines.0.back());
                let last = latest.into_iter().flatten().max_by_key(|line| line.ordinary_lines)?;
                Some(format!(
                    "{cause} (perhaps survived; the last line was: {})",
                    quote(&last.text)
                ))
            }
        }
    }

    /// Whether the output ends with a fatal error, `message_lines` more of its message, and at most
    /// a few last words.
    pub(crate) fn has_died(&self, message_lines: usize) -> bool {
        self.lines_since_death().is_some_and(|lines| lines <= message_lines + LAST_WORDS)
    }

    /// How many ordinary lines have followed an abort, or an exception that nothing seems to have
    /// caught, unless they are enough to show that it was survived.
    pub(crate) fn lines_since_death(&self) -> Option<usize> {
        let candidate = self.candidate.as_ref()?;
        let ends_a_program =
            candidate.kind == ErrorKind::Abort || candidate.traceback.reaches_the_top;
        Some(self.lines_since(candidate))
            .filter(|&lines| ends_a_program && lines <= SURVIVED_AFTER_LINES)
    }

    /// Why the process ended by `death`. If no error stands out, its last lines are quoted.
    pub(crate) fn explain(&self, death: ProcessExit) -> Option<String> {
        let since = self.ordinary_lines.saturating_sub(SURVIVED_AFTER_LINES);
        let last_lines = [&self.complaints, &self.wrappers, &self.others];
        let quote = || last_lines.into_iter().find_map(|lines| lines.quote(since));
        let has_failed = matches!(death, ProcessExit::Failed | ProcessExit::Faulted);
        self.cause_of(death).or_else(|| quote().filter(|_| has_failed))
    }

    fn lines_since(&self, candidate: &CauseCandidate) -> usize {
        self.ordinary_lines - candidate.ordinary_lines
    }

    /// Takes the first line after a traceback's frames, which should name its exception.
    fn after_frames(&mut self, traceback: Traceback, line_kind: LineKind, message: &[u8]) {
        if line_kind::is_a_stop(message) {
            return self.complaints.push(message, self.ordinary_lines);
        }
        let is_unknown = matches!(line_kind, LineKind::Complaint | LineKind::Ordinary);
        let line_kind = if is_unknown && line_kind::names_an_exception(message) {
            LineKind::Exception
        } else {
            line_kind
        };
        if !traceback.follows_a_warning || traceback.reaches_the_top {
            self.statement(line_kind, message, traceback);
        }
    }

    fn statement(&mut self, line_kind: LineKind, message: &[u8], traceback: Traceback) {
        let kind = match line_kind {
            LineKind::Abort => ErrorKind::Abort,
            LineKind::Exception => ErrorKind::Exception,
            LineKind::Wrapper => {
                self.wrappers.push(message, self.ordinary_lines);
                if self.health != Health::Dying {
                    self.health = Health::Shaken(self.ordinary_lines);
                }
                self.convict();
                ErrorKind::Wrapper
            }
            LineKind::Complaint => return self.complaints.push(message, self.ordinary_lines),
            _ => return self.ordinary(message),
        };
        self.calm_at = self.ordinary_lines + SURVIVED_AFTER_LINES + 1;
        if let Some(root) = &mut self.candidate
            && traceback.is_chained
            && root.is_latest
            && root.kind != ErrorKind::Wrapper
        {
            root.traceback.reaches_the_top |= traceback.reaches_the_top;
            if kind != ErrorKind::Wrapper && !matches!(root.kind, ErrorKind::Listed(_)) {
                root.sequel = Some(quote(message));
            }
        } else if self.consider(kind, message, traceback) && line_kind::is_continued(message) {
            self.place = TracebackPosition::InMessage;
        }
    }

    fn ordinary(&mut self, message: &[u8]) {
        self.ordinary_lines += 1;
        self.others.push(message, self.ordinary_lines);
        if matches!(self.health, Health::Shaken(at) if self.ordinary_lines > at + SURVIVED_AFTER_LINES)
        {
            (self.candidate, self.health) = (None, Health::Running);
        }
        self.went_on();
    }

    fn went_on(&mut self) {
        if let Some(candidate) = &mut self.candidate
            && candidate.state == CandidateState::Open
        {
            if !matches!(candidate.kind, ErrorKind::Listed(_)) {
                candidate.state = CandidateState::Outlived;
            } else if self.ordinary_lines > candidate.ordinary_lines {
                candidate.state = CandidateState::Followed;
            }
        }
    }

    /// Returns whether the error has become the candidate.
    fn consider(&mut self, kind: ErrorKind, message: &[u8], traceback: Traceback) -> bool {
        let is_better = self.candidate.as_ref().is_none_or(|known| match (kind, known.kind) {
            (ErrorKind::Wrapper, _) => false,
            (_, ErrorKind::Wrapper) => true,
            _ if known.state == CandidateState::Outlived => true,
            _ if known.state == CandidateState::Followed && traceback.has_frames => {
                !traceback.is_chained
            }
            (ErrorKind::Abort, ErrorKind::Exception) => known.state == CandidateState::Open,
            _ => kind < known.kind,
        });
        if is_better {
            let mut text = quote(message);
            if let Some(listed) =
                self.candidate.take_if(|known| known.state == CandidateState::Followed)
                && !matches!(kind, ErrorKind::Listed(_))
            {
                text = format!("{text} (earlier, and perhaps survived: {})", listed.text);
            }
            self.candidate = Some(CauseCandidate {
                text,
                sequel: None,
                kind,
                traceback,
                at: self.now,
                ordinary_lines: self.ordinary_lines,
                state: if self.health == Health::Running {
                    CandidateState::Open
                } else {
                    CandidateState::Fatal
                },
                is_latest: true,
            });
        } else if let Some(known) = &mut self.candidate {
            known.traceback.reaches_the_top |= traceback.reaches_the_top;
            known.is_latest = false;
        }
        is_better
    }

    fn continue_candidate(&mut self, line_kind: LineKind, message: &[u8]) {
        let Some(candidate) = &mut self.candidate else { return };
        candidate.sequel = Some(quote(message));
        if line_kind == LineKind::Wrapper {
            candidate.kind = ErrorKind::Wrapper;
        }
    }
}

fn quote(message: &[u8]) -> String {
    kept(String::from_utf8_lossy(message).trim(), QUOTED_BYTES)
}

/// The last few lines of one kind. They are kept whole, as a secret that is cut is not recognised.
#[derive(Debug, Default)]
struct Recent(VecDeque<RecentLine>);

#[derive(Debug, Default)]
struct RecentLine {
    text: Vec<u8>,
    ordinary_lines: usize,
}

impl Recent {
    fn push(&mut self, text: &[u8], ordinary_lines: usize) {
        let oldest = if self.0.len() < QUOTED_LINES { None } else { self.0.pop_front() };
        let mut line = RecentLine { ordinary_lines, ..oldest.unwrap_or_default() };
        line.text.clear();
        line.text.extend_from_slice(text);
        self.0.push_back(line);
    }

    /// The kept lines that came after `since` ordinary lines.
    fn quote(&self, since: usize) -> Option<String> {
        let lines = self.0.iter().filter(|line| line.ordinary_lines >= since);
        let quotes = Vec::from_iter(lines.map(|line| quote(&line.text)));
        (!quotes.is_empty()).then(|| quotes.join(" | "))
    }
}
