//! The threads that all exporting runs on, so that none of it needs the program's.
//!
//! One thread answers probes and writes files. Pushes have another, as encoding a large one takes
//! long.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use opentelemetry_sdk::Resource;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;
use warmline_core::sync::lock;
use warmline_core::tracker::LoadView;

use super::files::OutputFile;
use super::listener;
use super::logs::LogQueue;
use super::pipeline::MetricView;
use super::push::{Pushers, Retries};
use super::routes::Routes;
use super::spans::SpanQueue;
use super::wakeups::Wakeups;
use crate::InitError;
use crate::report::Load;
use crate::settings::Settings;
use crate::traces::suppress_spans_on_this_thread;
use crate::wire::outputs::{METRICS_OUT, Outputs, REPORT_OUT};

/// With nobody scraping, the periodic refresh ends old gauges and logs the count of drops.
const REFRESH_INTERVAL: Duration = Duration::from_secs(15);

/// Tells a task to finish its work.
#[derive(Clone, Debug)]
pub(super) struct Stop {
    asked: watch::Receiver<bool>,
    /// How long the last exports may take. The rest of the deadline is for recording their losses.
    grace: Duration,
}

impl Stop {
    pub(super) async fn asked(&self) {
        let _ = self.asked.clone().wait_for(|&asked| asked).await;
    }

    pub(super) async fn until_time_is_up<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let time_is_up = async {
            self.asked().await;
            sleep(self.grace).await;
        };
        tokio::select! {
            done = work => Some(done),
            () = time_is_up => None,
        }
    }

    pub(super) fn is_asked(&self) -> bool {
        *self.asked.borrow()
    }

    /// The retries that the last export may make.
    pub(super) fn last_retries(&self) -> Retries {
        Retries::while_busy(self.grace)
    }
}

/// Runs slow work away from the thread that answers probes. `None` if it panicked.
pub(super) async fn off_thread<R: Send + 'static>(
    work: impl FnOnce() -> R + Send + 'static,
) -> Option<R> {
    tokio::task::spawn_blocking(work).await.ok()
}

/// What there is to export. Each task is given only its own part.
#[derive(Clone)]
pub(crate) struct Exports {
    pub(crate) metrics: Arc<MetricView>,
    pub(crate) loads: LoadView,
    pub(crate) spans: SpanQueue,
    pub(crate) logs: Option<LogQueue>,
    pub(crate) wakeups: Wakeups,
    pub(crate) outputs: Arc<Outputs>,
    pub(crate) resource: Resource,
}

/// What starting the tasks gave.
#[derive(Debug)]
pub(crate) struct Started {
    pub(crate) routes: Routes,
    pub(crate) address: Option<SocketAddr>,
    /// What the report file held, which an earlier process wrote.
    pub(crate) earlier_loads: Vec<Load>,
}

#[derive(Debug)]
pub(crate) struct Background {
    stop: watch::Sender<bool>,
    finished: Mutex<mpsc::Receiver<()>>,
}

impl Background {
    /// Starts the thread. The runtime is made there, as one runtime can't be dropped inside
    /// another.
    pub(crate) fn start(
        exports: Exports,
        settings: Arc<Settings>,
    ) -> Result<(Self, Started), InitError> {
        let (stop, asked) = watch::channel(false);
        let (tell_started, started) = mpsc::sync_channel(1);
        let (tell_finished, finished) = mpsc::sync_channel(1);
        let run = move || {
            suppress_spans_on_this_thread();
            let runtime = match new_runtime() {
                Ok(runtime) => runtime,
                Err(error) => return drop(tell_started.send(Err(error))),
            };
            runtime.block_on(async {
                let mut tasks = JoinSet::new();
                let limit = settings.shutdown_timeout;
                let grace = limit - (limit / 4).min(Duration::from_millis(200));
                let stop = Stop { asked, grace };
                let _ = tell_started.send(spawn_tasks(&mut tasks, &exports, &settings, &stop));
                stop.asked().await;
                let all_done = async {
                    while tasks.join_next().await.is_some() {}
                    while !exports.loads.catch_up() {
                        sleep(Duration::from_millis(5)).await;
                    }
                };
                let finished = tokio::time::timeout(limit, all_done).await;
                exports.outputs.stop_listening();
                if finished.is_ok() {
                    let _ = tell_finished.send(());
                }
            });
            runtime.shutdown_background();
        };
        std::thread::Builder::new()
            .name("warmline".into())
            .spawn(run)
            .map_err(InitError::io("start a thread"))?;
        let died = |error| InitError::io("start exporting")(std::io::Error::other(error));
        let started = started.recv().map_err(died)??;
        Ok((Self { stop, finished: Mutex::new(finished) }, started))
    }

    pub(crate) fn ask_to_stop(&self) {
        self.stop.send_replace(true);
    }

    /// Whether the last exports finished within `timeout`.
    pub(crate) fn wait(&self, timeout: Duration) -> bool {
        lock(&self.finished).recv_timeout(timeout).is_ok()
    }
}

pub(super) fn new_runtime() -> Result<Runtime, InitError> {
    let runtime = Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(8)
        .thread_keep_alive(Duration::from_secs(u32::MAX.into()))
        .thread_name("warmline-work")
        .on_thread_start(suppress_spans_on_this_thread)
        .build()
        .map_err(InitError::io("start a runtime"))?;
    // tokio panics if it has no worker and can't start one, so one starts now and stays.
    runtime.spawn_blocking(|| {});
    Ok(runtime)
}

/// Adds the tasks that shutdown waits for to `tasks`.
fn spawn_tasks(
    tasks: &mut JoinSet<()>,
    exports: &Exports,
    settings: &Settings,
    stop: &Stop,
) -> Result<Started, InitError> {
    let Exports { metrics, loads, wakeups, outputs, .. } = exports;
    let prepare = |path: &Option<_>, variable| {
        let prepare =
            |path: &PathBuf| OutputFile::prepare(path, variable, outputs, metrics.drops());
        path.as_ref().map(prepare).transpose()
    };
    // All that can fail comes first, so that a failed start writes and sends nothing.
    let report = prepare(&settings.report_out, REPORT_OUT)?;
    let scrape = prepare(&settings.metrics_out, METRICS_OUT)?;
    let pushers = Pushers::prepare(exports, &settings.otel)?;
    let listener = listener::open(&settings.listen)?;

    let mut earlier_loads = Vec::new();
    if let Some(file) = report {
        outputs.add_file(REPORT_OUT, file.path.clone());
        earlier_loads = file.earlier_loads();
        tasks.spawn(file.keep_report(
            loads.clone(),
            wakeups.timeline_changed.clone(),
            stop.clone(),
        ));
    }
    let pushing = pushers.map(|pushers| pushers.spawn(exports, &settings.otel, stop));
    let pushed = async move {
        if let Some(pushing) = pushing {
            pushing.await;
        }
    };
    if let Some(file) = scrape {
        outputs.add_file(METRICS_OUT, file.path.clone());
        tasks.spawn(file.write_metrics_at_exit(metrics.clone(), stop.clone(), pushed));
    } else {
        tasks.spawn(pushed);
    }
    tokio::spawn(keep_fresh(metrics.clone()));

    let routes = Routes::new(metrics.clone(), loads.clone());
    let address = listener.as_ref().and_then(|listener| listener.local_addr().ok());
    if let Some(listener) = listener {
        outputs.listen(listener);
        let names = address.and_then(|address| listener::LocalNames::of(address, &settings.listen));
        tokio::spawn(listener::serve(outputs.clone(), routes.clone(), names));
    }
    Ok(Started { routes, address, earlier_loads })
}

async fn keep_fresh(metrics: Arc<MetricView>) {
    loop {
        sleep(REFRESH_INTERVAL).await;
        let metrics = metrics.clone();
        off_thread(move || metrics.refresh()).await;
    }
}
