//! The pusher of each signal that has a destination, on their one thread.

use std::sync::mpsc;

use opentelemetry_sdk::logs::SdkLogRecord;
use opentelemetry_sdk::trace::SpanData;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use super::batches::BatchPusher;
use super::metrics::MetricPusher;
use crate::InitError;
use crate::export::background::{Exports, Stop, new_runtime};
use crate::export::collected::Collected;
use crate::export::otlp::Sender;
use crate::settings::otel::OtelSettings;
use crate::settings::otlp::unless_a_variable_is_bad;
use crate::traces::suppress_spans_on_this_thread;

/// The senders and their thread, built but not yet started.
pub(in crate::export) struct Pushers {
    spans: Option<Sender<[SpanData]>>,
    metrics: Option<Sender<Collected>>,
    logs: Option<Sender<[SdkLogRecord]>>,
    thread: PushThread,
}

/// The thread that pushes, which runs until this handle is dropped.
struct PushThread {
    runtime: Handle,
    _alive: oneshot::Sender<()>,
}

impl PushThread {
    fn start() -> Result<Self, InitError> {
        let (alive, dropped) = oneshot::channel();
        let (tell_started, started) = mpsc::sync_channel(1);
        let run = move || {
            suppress_spans_on_this_thread();
            let runtime = match new_runtime() {
                Ok(runtime) => runtime,
                Err(error) => return drop(tell_started.send(Err(error))),
            };
            let _ = tell_started.send(Ok(runtime.handle().clone()));
            let _ = runtime.block_on(dropped);
            runtime.shutdown_background();
        };
        let thread = std::thread::Builder::new().name("warmline-push".into());
        thread.spawn(run).map_err(InitError::io("start a thread"))?;
        let died = |error| InitError::io("start exporting")(std::io::Error::other(error));
        Ok(Self { runtime: started.recv().map_err(died)??, _alive: alive })
    }
}

impl Pushers {
    /// `None` if no signal has a destination.
    pub(in crate::export) fn prepare(
        Exports { resource, .. }: &Exports,
        otel: &OtelSettings,
    ) -> Result<Option<Self>, InitError> {
        if otel.traces.is_none() && otel.metrics.is_none() && otel.logs.is_none() {
            return Ok(None);
        }
        let thread = PushThread::start()?;
        let runtime = thread.runtime.clone();
        let _inside = runtime.enter();
        let of_spans = |to| Sender::of_spans(to, otel.batching.timeout, resource);
        let of_metrics = |to| Sender::of_metrics(to, otel.metric_timeout, otel.sends_deltas);
        let of_logs = |to| Sender::of_logs(to, otel.log_batching.timeout, resource);
        let spans = otel.traces.as_ref().map(of_spans).transpose();
        let metrics = otel.metrics.as_ref().map(of_metrics).transpose();
        let logs = otel.logs.as_ref().map(of_logs).transpose();
        Ok(Some(Self {
            spans: unless_a_variable_is_bad(spans, "traces")?,
            metrics: unless_a_variable_is_bad(metrics, "metrics")?,
            logs: unless_a_variable_is_bad(logs, "logs")?,
            thread,
        }))
    }

    /// Starts pushing now. The future is done once all have made their last push.
    pub(in crate::export) fn spawn(
        self,
        exports: &Exports,
        otel: &OtelSettings,
        stop: &Stop,
    ) -> impl Future<Output = ()> + use<> {
        let Self { spans, metrics, logs, thread } = self;
        let mut running = JoinSet::new();
        if let Some(sender) = spans {
            let pusher = BatchPusher::new(exports.spans.lanes().clone(), sender);
            running.spawn_on(pusher.run(stop.clone()), &thread.runtime);
        }
        if let (Some(sender), Some(logs)) = (logs, &exports.logs) {
            let pusher = BatchPusher::new(logs.lanes.clone(), sender);
            running.spawn_on(pusher.run(stop.clone()), &thread.runtime);
        }
        if let Some(sender) = metrics {
            exports.metrics.cache.begin_keeping_last_values();
            let pusher = MetricPusher {
                metrics: exports.metrics.clone(),
                load_ended: exports.wakeups.load_ended.clone(),
                sender,
                interval: otel.metric_interval,
                sends_deltas: otel.sends_deltas,
            };
            running.spawn_on(pusher.run(stop.clone()), &thread.runtime);
        }
        async move {
            while running.join_next().await.is_some() {}
            drop(thread);
        }
    }
}
