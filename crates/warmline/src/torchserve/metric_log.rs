//! Log mode: each recorded value as one of TorchServe's lines, written by a thread of ours.

use std::fmt::Write;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, SyncSender, TrySendError};
use std::time::{Duration, SystemTime};

use jiff::tz::TimeZone;
use warmline_core::clock::Clock;
use warmline_core::drops::{Drops, Reason};
use warmline_core::store::{Descriptor, Tap, TapFactory};
use warmline_core::text::one_line;
use warmline_declarations::{HOSTNAME, OVERFLOW, Section};

use super::Mode;
use super::rotation::RotatingFile;
use crate::InitError;

const FILES: [&str; 2] = ["ts_metrics.log", "model_metrics.log"];
/// A dimension that most models leave empty, and that is then left out of their lines.
const PROVIDER: &str = "gen_ai.provider.name";
const MAX_QUEUED_LINES: usize = 32_768;
const MAX_REQUEST_BYTES: usize = 16 << 10;
const MAX_WAIT_MILLIS: u32 = 1000;
const WRITE_AT_BYTES: usize = 64 << 10;

#[derive(Clone, Debug)]
pub(crate) struct MetricLog {
    queue: SyncSender<Message>,
    mode: Mode,
    hostname: Arc<str>,
    drops: Arc<Drops>,
    backpressure: Arc<Backpressure>,
}

/// Whether recording waits for room in a full queue.
#[derive(Debug, Default)]
struct Backpressure {
    is_enabled: AtomicBool,
    /// Set once a wait has timed out, until the writer has caught up.
    has_timed_out: AtomicBool,
}

#[derive(Debug)]
enum Message {
    Line { series: Arc<Template>, value: f64, request: Option<Box<[u8]>>, at: SystemTime },
    Flush(SyncSender<()>),
}

/// The parts of a series' line that never change.
#[derive(Debug)]
struct Template {
    /// An index into [`FILES`].
    file: usize,
    before_value: String,
    after_value: String,
    names_request: bool,
}

impl MetricLog {
    pub(crate) fn start(
        folder: &Path,
        mode: Mode,
        hostname: Arc<str>,
        drops: Arc<Drops>,
    ) -> Result<Self, InitError> {
        let folder = std::path::absolute(folder).unwrap_or_else(|_| folder.into());
        let files = FILES.map(|name| RotatingFile::new(folder.join(name)));
        let (queue, messages) = mpsc::sync_channel(MAX_QUEUED_LINES);
        let backpressure = Arc::<Backpressure>::default();
        let (losses, writers_backpressure) = (drops.clone(), backpressure.clone());
        std::thread::Builder::new()
            .name("warmline-log".into())
            .spawn(move || write_lines(&messages, files, &losses, &writers_backpressure))
            .map_err(InitError::io("start a thread"))?;
        Ok(Self { queue, mode, hostname, drops, backpressure })
    }

    /// Lets recording wait a little for a full queue. A supervisor's own threads can afford that,
    /// and a burst of a worker's lines would otherwise outrun the disk.
    pub(crate) fn enable_backpressure(&self) {
        self.backpressure.is_enabled.store(true, Relaxed);
    }

    /// Waits, for `timeout` at most, until every line so far is written.
    pub(crate) fn flush(&self, timeout: Duration) {
        let (done, written) = mpsc::sync_channel(1);
        let queue = self.queue.clone();
        // The queue may be full, and a send can't time out.
        let send = move || drop(queue.send(Message::Flush(done)));
        if std::thread::Builder::new().spawn(send).is_ok() {
            let _ = written.recv_timeout(timeout);
        }
    }
}

impl TapFactory for MetricLog {
    fn tap(&self, metric: &Descriptor, labels: &[Arc<str>]) -> Option<Box<dyn Tap>> {
        let Descriptor { declaration, shape, .. } = metric;
        if !self.mode.logs(&shape.prometheus_name) {
            return None;
        }
        let mut hostname = &*self.hostname;
        let mut dimensions = Vec::new();
        for (name, value) in shape.named(labels) {
            if name.eq_ignore_ascii_case(HOSTNAME) {
                hostname = value;
            } else if !(name == PROVIDER && value.is_empty()) {
                dimensions.push(format!("{name}:{}", field(value)));
            }
        }
        if labels.len() < shape.dimensions.len() {
            dimensions.push(format!("{OVERFLOW}:true"));
        }
        let is_model_metric = matches!(declaration.section, Section::Model | Section::Plain);
        let series = Arc::new(Template {
            file: is_model_metric.into(),
            names_request: is_model_metric,
            // A dot would read as the start of the unit.
            before_value: format!("{}.{}:", shape.prometheus_name, field(&declaration.unit)),
            after_value: format!("|#{}|#hostname:{}", dimensions.join(","), field(hostname)),
        });
        Some(Box::new(SeriesLog { series, log: self.clone() }))
    }
}

/// Keeps a value from ending its line, its field or its dimension.
fn field(value: &str) -> String {
    one_line(value).replace('|', r"\u{7c}").replace(',', r"\u{2c}")
}

#[derive(Debug)]
struct SeriesLog {
    series: Arc<Template>,
    log: MetricLog,
}

impl Tap for SeriesLog {
    fn record(&self, value: f64, request: Option<&[u8]>) {
        let request = request
            .filter(|ids| !ids.is_empty())
            .map(|ids| ids[..ids.len().min(MAX_REQUEST_BYTES)].into());
        let mut line =
            Message::Line { series: self.series.clone(), value, request, at: Clock::System.wall() };
        let Backpressure { is_enabled, has_timed_out } = &*self.log.backpressure;
        let may_wait = is_enabled.load(Relaxed) && !has_timed_out.load(Relaxed);
        let mut retries = 0..if may_wait { MAX_WAIT_MILLIS } else { 0 };
        loop {
            match self.log.queue.try_send(line) {
                Ok(()) => return,
                Err(TrySendError::Full(again)) if retries.next().is_some() => line = again,
                Err(_) => break,
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        has_timed_out.store(true, Relaxed);
        let message = || "metrics are recorded faster than they can be logged; dropping lines";
        self.log.drops.report(Reason::LogQueueFull, 1, message);
    }
}

fn write_lines(
    messages: &Receiver<Message>,
    mut files: [RotatingFile; 2],
    drops: &Drops,
    backpressure: &Backpressure,
) {
    let failed = |file: &RotatingFile, lines, error: std::io::Error| {
        drops.report(Reason::WriteFailed, lines, || {
            format!("cannot write {}: {error}", file.path.display())
        });
    };
    for file in &mut files {
        if let Err(error) = file.open() {
            failed(file, 0, error);
        }
    }
    let zone = TimeZone::system();
    let stamp = |at: SystemTime| jiff::Timestamp::try_from(at).unwrap_or_default();
    let mut pending = [String::new(), String::new()];
    let wait = |_| {
        backpressure.has_timed_out.store(false, Relaxed);
        messages.recv()
    };
    while let Ok(first) = messages.try_recv().or_else(wait) {
        let mut flushed = None;
        for message in std::iter::once(first).chain(messages.try_iter()) {
            match message {
                Message::Line { series, value, request, at } => {
                    let (at, text) = (stamp(at), &mut pending[series.file]);
                    let local = zone.to_datetime(at);
                    let _ = write!(
                        text,
                        "{local:.0},{:03} - {}",
                        local.millisecond(),
                        series.before_value
                    );
                    write_as_java_does(text, value);
                    text.push_str(&series.after_value);
                    if series.names_request {
                        let ids = request.as_deref().map_or("null".into(), String::from_utf8_lossy);
                        let _ = write!(text, ",requestID:{}", one_line(&ids));
                    }
                    let _ = writeln!(text, ",timestamp:{}", at.as_second());
                    if text.len() >= WRITE_AT_BYTES {
                        break;
                    }
                }
                Message::Flush(done) => {
                    flushed = Some(done);
                    break;
                }
            }
        }
        let today = zone.to_datetime(stamp(Clock::System.wall())).date();
        for (file, text) in files.iter_mut().zip(&mut pending) {
            if text.is_empty() {
                continue;
            }
            match file.append(text, today) {
                Err(error) => failed(file, text.lines().count(), error),
                Ok(Err(not_rotated)) => failed(file, 0, not_rotated),
                Ok(Ok(())) => {}
            }
            text.clear();
        }
        if let Some(done) = flushed {
            let _ = done.send(());
        }
    }
}

fn write_as_java_does(text: &mut String, value: f64) {
    let _ = if value.is_infinite() {
        write!(text, "{}Infinity", if value < 0.0 { "-" } else { "" })
    } else if value == 0.0 || (1e-3..1e7).contains(&value.abs()) {
        write!(text, "{value:?}")
    } else {
        let scientific = format!("{value:E}");
        let point = if scientific.contains('.') { "E" } else { ".0E" };
        write!(text, "{}", scientific.replace('E', point))
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_spelled_as_in_torchserves_logs() {
        let values = [-3.5, 0.0, 42.0, 1e-7, 1e15, 0.001, 12_345_678.0, f64::INFINITY];
        let spelled = values.map(|value| {
            let mut text = String::new();
            write_as_java_does(&mut text, value);
            text
        });
        assert_eq!(
            spelled,
            ["-3.5", "0.0", "42.0", "1.0E-7", "1.0E15", "0.001", "1.2345678E7", "Infinity"]
        );
    }
}
