//! `warmline pod --watch`: each start in a namespace becomes a trace and metrics, once.

mod follow;
mod ledger;
mod metrics;
mod settle;
mod traces;

use std::pin::pin;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use k8s_openapi::api::core::v1 as api;
use kube::api::ListParams;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, watcher};
use warmline::__private::console::warn;
use warmline::__private::render::waterfall;
use warmline::__private::report::Report;

use self::follow::PodLogFollower;
use self::ledger::Ledger;
use self::metrics::PodMetrics;
use self::settle::{Settled, settle};
use self::traces::Traces;
use super::cluster::{Cluster, PAGE, PodSelector};
use super::log_reader::LogReader;
use super::names::SiblingModels;
use super::output::PodFormat;
use super::record::{self, PodRecord};
use super::start::PodStart;
use crate::report::ReportFormat;
use crate::{CommandError, print};

const DEFAULT_LISTEN: &str = "127.0.0.1:9464";
/// Each pod may hold a log of several MiB.
const PODS_AT_ONCE: usize = 4;
const TICK: Duration = Duration::from_millis(250);
const REFRESH: Duration = Duration::from_secs(2);
/// A batch pod whose log shows no load after this many seconds is taken to have none.
const BATCH_LOADS_WITHIN: f64 = 120.0;

pub(super) struct WatchOptions {
    pub(super) output: PodFormat,
    pub(super) listen: Option<String>,
    pub(super) since: Duration,
    /// Without `--export`, traces are sent only if the environment says where to.
    pub(super) must_export: bool,
}

/// Where a start goes once it is over.
struct Sinks {
    format: ReportFormat,
    names: SiblingModels,
    metrics: PodMetrics,
    traces: Option<Traces>,
}

pub(super) async fn run(
    reader: LogReader,
    selection: PodSelector,
    options: WatchOptions,
) -> Result<(), CommandError> {
    let PodFormat::Report(format @ (ReportFormat::Text | ReportFormat::Json)) = options.output
    else {
        return Err(CommandError::Unusable("--watch prints text or json".into()));
    };
    let cluster = &reader.cluster;
    check_access(cluster, &selection).await?;
    let mut stop = pin!(stop_signal()?);
    let _telemetry = telemetry(options.listen)?;
    let mut sinks = Sinks {
        format,
        names: SiblingModels::default(),
        metrics: PodMetrics::declare()
            .map_err(|error| CommandError::Unusable(error.to_string()))?,
        traces: Traces::start(options.must_export)?,
    };

    let config = watcher::Config::default().page_size(PAGE);
    let of_pods = config.clone().fields("involvedObject.kind=Pod");
    let selected = watcher::Config {
        label_selector: selection.labels,
        field_selector: selection.fields,
        ..config
    };
    let mut pods = pin!(watcher(cluster.api::<api::Pod>(), selected).default_backoff());
    let mut events = pin!(watcher(cluster.api::<api::Event>(), of_pods).default_backoff());
    let mut ledger = Ledger::new(record::now(), options.since);
    let mut follower = PodLogFollower::new(&reader);
    let mut settling = FuturesUnordered::new();
    let (mut tick, mut refresh) = (tokio::time::interval(TICK), tokio::time::interval(REFRESH));
    warn(format!("watching the pods {}", cluster.scope()));
    loop {
        tokio::select! {
            Some(change) = pods.next() => match change {
                Ok(change) => {
                    // A pod that has crashed may be deleted within moments.
                    let is_live = matches!(change, watcher::Event::Apply(_));
                    ledger.pod_changed(change, record::now());
                    if is_live {
                        follower.follow(ledger.unready(), record::now());
                    }
                }
                Err(error) => warn_of_broken_watch(cluster, "pods", &error),
            },
            Some(change) = events.next() => match change {
                Ok(change) => ledger.event_changed(change, record::now()),
                Err(error) => warn_of_broken_watch(cluster, "events", &error),
            },
            Some(settled) = settling.next() => sinks.publish(settled)?,
            Some(chunk) = follower.next() => follower.add(chunk, record::now()),
            _ = tick.tick() => follower.follow(ledger.unready(), record::now()),
            _ = refresh.tick() => {
                follower.keep_only(ledger.unsettled());
                follower.read(ledger.unready(), record::now());
                sinks.refresh(&mut ledger, &follower, reader.container.as_deref());
            }
            () = &mut stop => return Ok(()),
        }
        while settling.len() < PODS_AT_ONCE
            && let Some(due) =
                ledger.next_due(record::now(), |pod| follower.awaits(pod, record::now()))
        {
            let copies = follower.finish(&due.pod, record::now());
            settling.push(settle(&reader, due, copies));
        }
    }
}

impl Sinks {
    fn publish(&mut self, Settled { pod, mut start, is_new }: Settled) -> Result<(), CommandError> {
        self.names.learn(&pod, &start);
        // An earlier watcher may have counted its real start.
        if (start.was_ready_before && !is_new) || !start.is_of_a_model() {
            return Ok(());
        }
        self.names.fill_in(&pod, &mut start);
        self.metrics.record(&pod, &start.load, is_new);
        if let Some(traces) = &self.traces {
            traces.send(start.unexported());
        }
        let text = match self.format {
            ReportFormat::Json => {
                serde_json::to_string(&Report::of(vec![start.load])).unwrap_or_default()
            }
            _ => waterfall(&start.load.to_timeline(), Duration::ZERO),
        };
        print(&(text + "\n"))
    }

    fn refresh(
        &mut self,
        ledger: &mut Ledger,
        follower: &PodLogFollower<'_>,
        server: Option<&str>,
    ) {
        ledger.drop_unclaimed_events(record::now());
        self.names.keep_only(&ledger.siblings());
        let mut started_batches = Vec::new();
        let open = ledger.starting().filter_map(|mut record: PodRecord| {
            (record.logs, record.named_server) =
                (follower.logs(&record.pod), server.map(Into::into));
            if record.pod.is_batch && has_started(&record) {
                started_batches.push(record.pod.uid);
                return None;
            }
            let mut start = PodStart::of(&record);
            self.names.learn(&record.pod, &start);
            self.names.fill_in(&record.pod, &mut start);
            start.is_of_a_model().then_some((record, start.load))
        });
        self.metrics.refresh(open);
        started_batches.iter().for_each(|uid| ledger.conclude(uid, record::now()));
    }
}

/// For a batch pod: whether its model is loaded, or it seems to load none.
fn has_started(record: &PodRecord) -> bool {
    let Some(server) = record.server().filter(|server| server.exit().is_none()) else {
        return false;
    };
    match record.logs.last(server).filter(|log| !log.loads.is_empty()) {
        Some(log) => log.ready_at().is_some(),
        None => server.started().is_some_and(|at| record.now - at > BATCH_LOADS_WITHIN),
    }
}

/// Later failures are waited out, but at the start they are most likely a mistake.
async fn check_access(cluster: &Cluster, selection: &PodSelector) -> Result<(), CommandError> {
    let one = ListParams::default().limit(1);
    let selected = ListParams { label_selector: selection.labels.clone(), ..one.clone() };
    cluster.ask(cluster.api::<api::Pod>().list_metadata(&selected)).await?;
    cluster.ask(cluster.api::<api::Event>().list_metadata(&one)).await?;
    Ok(())
}

fn telemetry(listen: Option<String>) -> Result<warmline::Telemetry, CommandError> {
    let from_variable = std::env::var("WARMLINE_LISTEN").ok().filter(|address| !address.is_empty());
    let listen = listen.or(from_variable).unwrap_or(DEFAULT_LISTEN.into());
    let builder = warmline::builder().service_name("warmline-pod").host_metrics(false);
    // `init` would print the `kube` crate's warnings, which can quote a whole pod.
    builder.listen(listen).build().map_err(|error| CommandError::Unusable(error.to_string()))
}

fn warn_of_broken_watch(cluster: &Cluster, what: &str, error: &watcher::Error) {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    let cause = match error {
        // The API server has forgotten our place, and the watcher lists everything again.
        WatchError(status) if status.code == 410 => return,
        InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => {
            cluster.explain(error).to_string()
        }
        other => other.to_string(),
    };
    warn(format!("the watch of {what} broke off, and is tried again: {cause}"));
}

#[cfg(unix)]
fn stop_signal() -> Result<impl Future<Output = ()>, CommandError> {
    use tokio::signal::unix::{SignalKind, signal};
    let catch = |kind| {
        signal(kind)
            .map_err(|error| CommandError::Unusable(format!("cannot catch signals: {error}")))
    };
    let mut terminate = catch(SignalKind::terminate())?;
    let mut interrupt = catch(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> Result<impl Future<Output = ()>, CommandError> {
    Ok(async { _ = tokio::signal::ctrl_c().await })
}
