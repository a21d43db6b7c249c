//! What one line of any program's output says of a failure.

use std::sync::LazyLock;

use regex::bytes::{Regex, RegexSet};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum LineKind {
    /// A warning, or `Exception ignored in`. A traceback right after it belongs to it.
    Warning,
    /// `Traceback (most recent call last):`
    Traceback,
    /// `During handling of the above exception…`, between an exception and the one that it led to.
    Chain,
    /// A launcher's report that something below it has failed, such as `Worker failed to boot`.
    Wrapper,
    /// A panic, an abort or a failed assertion.
    Abort,
    /// `ValueError: too long`
    Exception,
    /// Any other line with a word such as "error" or "killed".
    Complaint,
    Ordinary,
}

const WRAPPER: &str = r"(?i)see root cause|for the root cause|failed to boot|startup failed|shutting down|HaltServer|ChildFailedError|CalledProcessError|ProcessExitedException|(exited|terminated) with (exit )?(code|status)|\(pid:\d+\) exited|RUST_BACKTRACE|check the (logs?|stack trace)|see (the )?(stack trace|logs?) (above|for)|(core|process|proc) initialization failed|Error raised in subprocess|\d sub-exceptions?\)|^Error: \w+$";

/// Each kind's pattern. The first that matches counts.
const CLUES: [(LineKind, &str); 7] = [
    (
        LineKind::Warning,
        r"^(\S+ +){0,5}\[?(WARN|WARNING|[Ww]arning:)\]?[: ]|\wWarning: |(^|\) )Exception ignored",
    ),
    (LineKind::Traceback, r"Traceback \(most recent call last\)"),
    (
        LineKind::Chain,
        "was the direct cause of the following|During handling of the above exception",
    ),
    (LineKind::Wrapper, WRAPPER),
    (
        LineKind::Abort,
        r"panicked at|(^|\] )panic: |what\(\): |Assertion .* failed|(^|\] )[Ff]atal (Python )?error",
    ),
    (LineKind::Exception, r"(^|[\s\]])[\w.]*\w(Error|Exception)(: |:?$)"),
    (
        LineKind::Complaint,
        "(?i)error|exception|panic|fatal|critical|fail|killed|out of memory|denied|not found|no such",
    ),
];

impl LineKind {
    pub(super) fn of(line: &[u8]) -> Self {
        static PATTERNS: LazyLock<RegexSet> = LazyLock::new(|| {
            let patterns = CLUES.map(|(_, pattern)| format!("(?-u){pattern}"));
            RegexSet::new(patterns).expect("the patterns are fixed")
        });
        // Finding which pattern matches is slower than finding that none does.
        if !PATTERNS.is_match(line) {
            return Self::Ordinary;
        }
        PATTERNS.matches(line).iter().next().map_or(Self::Ordinary, |first| CLUES[first].0)
    }
}

/// The line less what loggers and launchers put before each line of a traceback. Its indentation stays.
pub(super) fn message(line: &[u8]) -> &[u8] {
    static PREFIX: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?x-u) ^ (?: (?:
              \( [^()]* pid=\d+ [^()]* \)                             # (EngineCore pid=7)
            | \[ rank\d+ \]:                                          # [rank0]:
            | \[ [^\]]* (?: \d\d:\d\d | \.py:\d+ ) [^\]]* \]          # [2026-03-14 09:00:00 TP0]
            | \[? (?: DEBUG | INFO | ERROR | CRITICAL ) \ ? \]?
            | (?: \d{4}- )? \d\d-\d\d [T\ ] \d\d:\d\d:\d\d \S*
            | \S+\.py:\d+ \]
            | \S+ \ MODEL_LOG \ -                                     # W-9000-m_1.0-stdout MODEL_LOG -
        ) (?: \ | $ ) )*
            (?: \ + [|+] \  )?                                        # an ExceptionGroup's margin
        ";
        Regex::new(pattern).expect("the pattern is fixed")
    });
    &line[PREFIX.find(line).map_or(0, |prefix| prefix.end())..]
}

/// Whether a traceback's first frame is the top of the program, so that nothing was left to catch it.
pub(super) fn is_top_frame(frame: &[u8]) -> bool {
    frame.ends_with(b" in <module>") || frame.ends_with(b" in _run_module_as_main")
}

/// Whether a traceback's last line names an exception. Not each is called `…Error`: onnxruntime has
/// `NoSuchFile`.
pub(super) fn names_an_exception(message: &[u8]) -> bool {
    let name = name_in(message);
    name.iter().any(u8::is_ascii_lowercase)
        && name.iter().any(u8::is_ascii_uppercase)
        && name.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_.<>".contains(byte))
}

/// Whether a traceback's last line shows a stop, such as `KeyboardInterrupt`, which is no error.
pub(super) fn is_a_stop(message: &[u8]) -> bool {
    matches!(name_in(message), b"SystemExit" | b"KeyboardInterrupt")
}

fn name_in(message: &[u8]) -> &[u8] {
    &message[..memchr::memmem::find(message, b": ").unwrap_or(message.len())]
}

/// Whether the substance is on the next line, as after Rust's `panicked at a.rs:1:1:`.
pub(super) fn is_continued(message: &[u8]) -> bool {
    message.ends_with(b":") || memchr::memmem::find(message, b" validation error").is_some()
}
