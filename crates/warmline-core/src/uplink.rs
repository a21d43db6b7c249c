//! Under `warmline run`, the supervisor owns the load, and a Rust child only tells it of its phases.

use std::fmt::Write as _;
use std::io::{self, ErrorKind, Write};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, SystemTime};

use crate::clock::Clock;
use crate::console;
use crate::drops::{Drops, Reason};
use crate::ids::{Ids, SpanId, parse_traceparent, traceparent};
use crate::spans::FOREIGN_TRACE;
use crate::sync::lock;
use crate::timeline::{Attribute, Attributes, Outcome, ROOT, SpanIndex, Timeline};
use crate::tracker::Observer;

pub const PHASE_PREFIX: &str = "[PHASE]";
/// Names the socket of the `warmline run` above this process.
pub const SOCKET_VARIABLE: &str = "WARMLINE_SOCKET";
const MAX_UNSENT_BYTES: usize = 1 << 20;

struct Uplink {
    socket: Mutex<Box<dyn Write + Send>>,
    /// Bytes that a stalled supervisor has not read. They go out with the next line, or at the next
    /// refresh.
    unsent: Mutex<Vec<u8>>,
    drops: Arc<Drops>,
    /// The trace that the supervisor puts our first load in, whatever we say.
    supervisors_trace: Option<u128>,
    first_trace: OnceLock<u128>,
}

/// Connects an observer to the supervisor at the socket `path`, or warns if that fails.
pub fn connect(path: &str, drops: Arc<Drops>) -> Option<Box<dyn Observer>> {
    let warn = |error: &_| console::warn(format!("ignoring {SOCKET_VARIABLE}: {error}"));
    let socket = Mutex::new(open(path).inspect_err(warn).ok()?);
    let supervisors_trace = supervisors_ids().map(|ids| ids.trace);
    let (unsent, first_trace) = Default::default();
    Some(Box::new(Uplink { socket, unsent, drops, supervisors_trace, first_trace }))
}

fn supervisors_ids() -> Option<Ids> {
    parse_traceparent(&std::env::var("TRACEPARENT").ok()?)
}

#[cfg(unix)]
fn open(path: &str) -> io::Result<Box<dyn Write + Send>> {
    let socket = std::os::unix::net::UnixStream::connect(path)?;
    socket.set_nonblocking(true)?;
    Ok(Box::new(socket))
}

#[cfg(not(unix))]
fn open(_: &str) -> io::Result<Box<dyn Write + Send>> {
    Err(ErrorKind::Unsupported.into())
}

impl Uplink {
    /// Whether a layer of the program's may export the load under other ids than the supervisor's.
    fn has_a_foreign_trace(&self, load: &Timeline) -> bool {
        let is_first = self.first_trace.get() == Some(&load.trace_id);
        let is_apart = self.supervisors_trace.is_some_and(|theirs| theirs != load.trace_id);
        load.root().attributes.flag(FOREIGN_TRACE) || (is_first && is_apart)
    }

    fn send(&self, line: JsonObject) {
        let mut unsent = lock(&self.unsent);
        if unsent.len() < MAX_UNSENT_BYTES {
            let _ = writeln!(unsent, "{PHASE_PREFIX}{}", line.json());
        } else {
            self.drops.report(
                Reason::ClientDropped,
                1,
                || "`warmline run` is not reading; dropping phases",
            );
        }
        self.write(&mut unsent);
    }

    fn write(&self, unsent: &mut Vec<u8>) {
        match lock(&self.socket).write(unsent) {
            Ok(sent) => drop(unsent.drain(..sent)),
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            Err(error) => {
                unsent.clear();
                self.drops.report(Reason::ClientDropped, 1, || {
                    format!("cannot reach `warmline run`: {error}")
                });
            }
        }
    }
}

/// A JSON object that is being written. This crate is too small to depend on a library for one.
#[derive(Default)]
struct JsonObject(Vec<String>);

impl JsonObject {
    fn with(mut self, key: &str, json: impl std::fmt::Display) -> Self {
        self.0.push(format!("{}:{json}", quoted(key)));
        self
    }

    fn text<'a>(self, key: &str, text: impl Into<Option<&'a str>>) -> Self {
        match text.into() {
            Some(text) => self.with(key, quoted(text)),
            None => self,
        }
    }

    fn id(self, key: &str, id: Option<SpanId>) -> Self {
        self.text(key, id.map(|id| format!("{id:016x}")).as_deref())
    }

    /// Adds the attributes but for `FOREIGN_TRACE`, which is sent separately, as it holds only if
    /// the supervisor exports no trace.
    fn attributes(self, attributes: &Attributes) -> Self {
        let mut all = Self::default();
        for (key, value) in attributes.iter().filter(|(key, _)| *key != FOREIGN_TRACE) {
            all = match value {
                Attribute::Text(text) => all.text(key, text.as_str()),
                // `{:?}` keeps the decimal point, so that the number is not read back as an
                // integer.
                Attribute::Float(number) => all.with(key, format_args!("{number:?}")),
                other => all.with(key, other),
            };
        }
        self.with("attributes", all.json())
    }

    fn json(self) -> String {
        format!("{{{}}}", self.0.join(","))
    }
}

fn quoted(text: &str) -> String {
    let mut json = String::from('"');
    for character in text.chars() {
        if matches!(character, '"' | '\\' | '\0'..' ') {
            let _ = write!(json, "\\u{:04x}", u32::from(character));
        } else {
            json.push(character);
        }
    }
    json + "\""
}

fn about_model(model: &str) -> JsonObject {
    JsonObject::default().text("model", model)
}

/// A line about something that has just happened, `after` the load's start.
fn about(load: &Timeline, after: Duration) -> JsonObject {
    let at = Clock::System.dated(load.started_at + after, Duration::ZERO);
    let at = at.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    about_model(&load.model).with("at", at.as_secs_f64())
}

impl Observer for Uplink {
    fn span_began(&self, load: &Timeline, index: SpanIndex) {
        self.first_trace.get_or_init(|| load.trace_id);
        let span = &load.spans()[index];
        let line = about(load, span.start);
        self.send(match span.parent {
            None => {
                line.text("traceparent", &*traceparent(load.ids())).attributes(&span.attributes)
            }
            Some(parent) => line
                .text("begin", span.phase.as_deref())
                .text("name", &*span.name)
                .id("id", Some(span.id))
                .id("parent", (parent != ROOT).then(|| load.spans()[parent].id)),
        });
    }

    fn span_ended(&self, load: &Timeline, index: SpanIndex) {
        let span = &load.spans()[index];
        let line = about(load, span.end.unwrap_or(span.start))
            .text("end", span.phase.as_deref())
            .with("ready", index == ROOT && span.ending.outcome == Outcome::Ok)
            .with(FOREIGN_TRACE, index == ROOT && self.has_a_foreign_trace(load))
            .id("id", Some(span.id))
            .text("outcome", span.ending.outcome.as_str())
            .text("error", span.ending.reason.as_deref());
        self.send(line.attributes(&span.attributes));
    }

    fn handing_off(&self, load: &Timeline) {
        self.send(about_model(&load.model).with("handoff", true));
    }

    fn catch_up(&self) -> bool {
        let mut unsent = lock(&self.unsent);
        if !unsent.is_empty() {
            self.write(&mut unsent);
        }
        unsent.is_empty()
    }

    fn unloaded(&self, model: &str) {
        self.send(about_model(model).with("unload", true));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_json_whatever_its_texts_hold() {
        let text = "a\"b\\c\n\0é\u{2028}";
        let mut attributes = Attributes::default();
        attributes.set(text, Attribute::Float(1.0));
        attributes.set("huge", Attribute::Float(1e300));
        let line = about_model(text).attributes(&attributes).json();
        assert_eq!(
            serde_json::from_str::<serde_json::Value>(&line).unwrap(),
            serde_json::json!({"model": text, "attributes": {text: 1.0, "huge": 1e300}})
        );
    }
}
