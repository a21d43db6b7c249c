//! Our own messages. A background thread writes them, because standard error can be a full pipe.

use std::fmt::Display;
use std::io::Write;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, SyncSender};
use std::time::{Duration, Instant};

use tracing::subscriber::NoSubscriber;

use crate::SCOPE;
use crate::clock::Clock;
use crate::secrets::redacted;
use crate::text::one_line;

/// How long events wait for a program to install its subscriber, which it does just after set-up.
const SUBSCRIBER_WAIT: Duration = Duration::from_secs(1);

enum Message {
    Text(String),
    Warning(String),
    Event(Box<dyn FnOnce() + Send>),
    Flush(SyncSender<()>),
}

static WRITER: OnceLock<SyncSender<Message>> = OnceLock::new();
/// How many messages were dropped from a full queue since the last warning about that.
static DROPPED: AtomicU64 = AtomicU64::new(0);
static WARNS_BY_EVENTS: AtomicBool = AtomicBool::new(false);

fn send(message: Message) {
    let writer = WRITER.get_or_init(|| {
        let (sender, messages) = mpsc::sync_channel(1024);
        // Without the thread the channel is closed, and messages are dropped.
        let thread = std::thread::Builder::new().name("warmline-stderr".into());
        let _ = thread.spawn(move || {
            for message in messages {
                if let count @ 1.. = DROPPED.swap(0, Relaxed) {
                    write(Message::Warning(format!(
                        "{count} of our messages came too fast to write"
                    )));
                }
                write(message);
            }
        });
        sender
    });
    if writer.try_send(message).is_err() {
        DROPPED.fetch_add(1, Relaxed);
    }
}

fn write(message: Message) {
    match message {
        Message::Text(text) => drop(std::io::stderr().write_all(text.as_bytes())),
        Message::Warning(text) if WARNS_BY_EVENTS.load(Relaxed) && has_subscriber() => {
            tracing::warn!(target: SCOPE, "{text}");
        }
        Message::Warning(text) => write(Message::Text(format!("warmline: {text}\n"))),
        Message::Event(emit) if has_subscriber() => emit(),
        Message::Event(_) => {}
        Message::Flush(done) => drop(done.send(())),
    }
}

fn has_subscriber() -> bool {
    static FIRST_ASKED: OnceLock<Instant> = OnceLock::new();
    let first_asked = *FIRST_ASKED.get_or_init(|| Clock::System.now());
    while tracing::dispatcher::get_default(|dispatch| dispatch.is::<NoSubscriber>()) {
        if Clock::System.since(first_asked) > SUBSCRIBER_WAIT {
            return false;
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    true
}

pub fn print(text: String) {
    send(Message::Text(text));
}

/// Prints a warning on one line, with its secrets redacted.
pub fn warn(message: impl Display) {
    send(Message::Warning(one_line(&redacted(&message.to_string())).into_owned()));
}

/// Makes a `tracing` event on our thread, as the program's subscriber may block or call us back.
pub fn emit(event: impl FnOnce() + Send + 'static) {
    send(Message::Event(Box::new(event)));
}

/// Whether warnings are `tracing` events, and not text on standard error.
pub fn warn_by_events(on: bool) {
    WARNS_BY_EVENTS.store(on, Relaxed);
}

/// Waits, for `timeout` at most, until what was printed has been written.
pub fn flush(timeout: Duration) {
    let (done, written) = mpsc::sync_channel(1);
    if WRITER.get().is_some_and(|writer| writer.try_send(Message::Flush(done)).is_ok()) {
        let _ = written.recv_timeout(timeout);
    }
}

/// Lets one warning through each minute.
#[derive(Debug, Default)]
pub struct Throttle {
    quiet_until_second: AtomicU64,
}

impl Throttle {
    pub const fn new() -> Self {
        Self { quiet_until_second: AtomicU64::new(0) }
    }

    pub fn warn<M: Display>(&self, message: impl FnOnce() -> M) {
        static ORIGIN: OnceLock<Instant> = OnceLock::new();
        let origin = *ORIGIN.get_or_init(|| Clock::System.now());
        let now = Clock::System.since(origin).as_secs();
        let next = |quiet_until| (now >= quiet_until).then_some(now + 60);
        if self.quiet_until_second.fetch_update(Relaxed, Relaxed, next).is_ok() {
            warn(message());
        }
    }
}
