//! Sends the starts' traces from a thread, so that a slow Collector holds up no watch.

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::{Duration, Instant};

use warmline::__private::drops::Reason;
use warmline::__private::export::{export_traces_patiently, traces_have_a_destination};
use warmline::__private::inputs::Inputs;
use warmline::__private::store::Registry;
use warmline::__private::timeline::Timeline;

use crate::CommandError;

const MAX_WAITING_TRACES: usize = 1000;
const BATCH: usize = 200;
/// Pods tend to start together.
const GATHER_FOR: Duration = Duration::from_millis(500);
/// How long a Collector that is busy or away is waited for.
const RETRY_FOR: Duration = Duration::from_secs(300);
const LAST_TRACES_WITHIN: Duration = Duration::from_secs(2);

pub(super) struct Traces {
    queue: Option<SyncSender<Timeline>>,
    thread: std::thread::JoinHandle<()>,
}

impl Traces {
    /// `None` if traces have nowhere to go.
    pub(super) fn start(is_required: bool) -> Result<Option<Self>, CommandError> {
        if !traces_have_a_destination() {
            let refusal =
                "cannot export: traces have nowhere to go; set OTEL_EXPORTER_OTLP_ENDPOINT";
            return if is_required {
                Err(CommandError::Unusable(refusal.into()))
            } else {
                Ok(None)
            };
        }
        let (queue, waiting) = sync_channel(MAX_WAITING_TRACES);
        let thread = std::thread::Builder::new().spawn(move || deliver(&waiting));
        let thread = thread.map_err(|error| CommandError::Unusable(error.to_string()))?;
        Ok(Some(Self { queue: Some(queue), thread }))
    }

    pub(super) fn send(&self, trace: Timeline) {
        let spans = trace.spans().len();
        if self.queue.as_ref().is_some_and(|queue| queue.try_send(trace).is_err()) {
            let why = format!("{MAX_WAITING_TRACES} are waiting to be sent");
            count_loss(Reason::SpanQueueFull, spans, &why);
        }
    }
}

impl Drop for Traces {
    fn drop(&mut self) {
        self.queue = None;
        let deadline = Instant::now() + LAST_TRACES_WITHIN;
        while !self.thread.is_finished() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

fn deliver(waiting: &Receiver<Timeline>) {
    while let Ok(first) = waiting.recv() {
        std::thread::sleep(GATHER_FOR);
        let mut batch = vec![first];
        batch.extend(waiting.try_iter().take(BATCH - 1));
        if let Err(lost) = export_traces_patiently(&batch, RETRY_FOR) {
            count_loss(Reason::SpanExportFailed, lost.spans, &lost.why);
        }
    }
}

fn count_loss(reason: Reason, spans: usize, why: &str) {
    if let Some(inputs) = Inputs::current() {
        inputs.cache.drops().report(reason, spans, || format!("traces are lost: {why}"));
    }
}
