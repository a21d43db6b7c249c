//! Asks the API server for a pod's logs, as far as its start goes.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{AsyncBufRead, AsyncReadExt};
use k8s_openapi::api::core::v1 as api;
use kube::api::LogParams;

use super::cluster::{ApiError, Cluster};
use super::log_text::{self, last_time};
use super::record::{
    self, Container, ContainerExit, ContainerLog, ContainerRole, LoadSource, Pod, PodRecord,
    ROUNDING, Time,
};
use crate::profile::Candidates;

/// The API can limit a log by its size but not by its last time. So a log is asked for again
/// with each size, until the start is covered. The last is the size of the kubelet's file.
const SIZES: [usize; 5] = [64 << 10, 256 << 10, 1 << 20, 4 << 20, MAX_LOG_BYTES];
const MAX_LOG_BYTES: usize = 10 << 20;
/// A server with several models may load one after the other.
const NEXT_MODEL_WITHIN: f64 = 60.0;
/// `warmline run` may wait this long after the probe's success before it ends a load.
const LAST_REPORT_WITHIN: f64 = 15.0;
const ASK_AGAIN_AFTER: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub(super) struct LogReader {
    pub(super) cluster: Cluster,
    pub(super) candidates: Arc<Candidates>,
    /// The server's container, if the user named it.
    pub(super) container: Option<String>,
}

/// Names the log of one of the two attempts of a container that the kubelet keeps.
#[derive(Clone, Copy)]
pub(super) struct LogRef<'a> {
    pub(super) pod: &'a Pod,
    pub(super) container: &'a Container,
    pub(super) exit: Option<&'a ContainerExit>,
    pub(super) is_previous: bool,
}

impl<'a> LogRef<'a> {
    pub(super) fn last(pod: &'a Pod, container: &'a Container) -> Option<Self> {
        let exit = container.last.as_ref()?.exit.as_ref();
        Some(Self { pod, container, exit, is_previous: false })
    }

    pub(super) fn previous(pod: &'a Pod, container: &'a Container) -> Option<Self> {
        let exit = container.previous.as_ref()?.exit.as_ref();
        Some(Self { pod, container, exit, is_previous: true })
    }

    /// The number of restarts before the attempt.
    pub(super) fn restarts(self) -> i32 {
        self.container.restarts.saturating_sub(self.is_previous.into())
    }

    /// In a back-off, the kubelet serves only the last attempt's.
    pub(super) fn is_served(self) -> bool {
        !self.is_previous || self.container.waiting.is_none()
    }

    pub(super) fn is_dead(self) -> bool {
        self.exit.is_some()
    }

    pub(super) fn params(self) -> LogParams {
        LogParams {
            container: Some(self.container.name.clone()),
            // While a container waits to be restarted, its last attempt is the API's previous one.
            previous: self.is_previous || self.container.waiting.is_some(),
            timestamps: true,
            ..LogParams::default()
        }
    }
}

impl LogReader {
    /// Adds the logs to `record`, and returns whether a later try could get no more of them.
    pub(super) async fn read(&self, record: &mut PodRecord) -> bool {
        record.named_server.clone_from(&self.container);
        let pod = record.pod.clone();
        let mut is_complete = true;
        for container in pod.likely_servers(self.container.as_deref()) {
            is_complete &= self.add(record, LogRef::last(&pod, container)).await;
            for _ in 0..(LAST_REPORT_WITHIN / ASK_AGAIN_AFTER.as_secs_f64()) as u32 {
                if !awaits_report(record, container) {
                    break;
                }
                tokio::time::sleep(ASK_AGAIN_AFTER).await;
                is_complete &= self.add(record, LogRef::last(&pod, container)).await;
            }
            if record.logs.recognise(container) {
                break;
            }
        }
        let server = record.server().map(|server| server.name.clone());
        for container in &pod.containers {
            let is_server = server.as_ref() == Some(&container.name);
            if !is_server && needs_its_log(container) {
                is_complete &= self.add(record, LogRef::last(&pod, container)).await;
            }
            if is_server || container.role == ContainerRole::Init {
                is_complete &= self.add(record, LogRef::previous(&pod, container)).await;
            }
        }
        is_complete
    }

    async fn add(&self, record: &mut PodRecord, attempt: Option<LogRef<'_>>) -> bool {
        let Some(attempt) = attempt.filter(|it| it.is_served()) else { return true };
        let (log, is_complete) = match self.start_of_log(attempt).await {
            Ok(log) => (log, true),
            Err(problem) => (
                ContainerLog { problem: Some(problem.to_string()), ..ContainerLog::default() },
                !problem.is_transient,
            ),
        };
        record.logs.add(&attempt.container.name, attempt.restarts(), log);
        is_complete
    }

    async fn start_of_log(&self, attempt: LogRef<'_>) -> Result<ContainerLog, ApiError> {
        let ready = attempt.pod.ready_since().unwrap_or(Time::INFINITY);
        let mut log = ContainerLog::default();
        for size in SIZES {
            let params = LogParams { limit_bytes: Some(size as i64), ..attempt.params() };
            let text = self.fetch(attempt.pod, &params).await?;
            log = log_text::read(&text, &self.candidates, attempt);
            let start_is_over = match log.ready_at() {
                Some(at) => ready.min(at + NEXT_MODEL_WITHIN),
                None if attempt.is_dead() => Time::INFINITY,
                None if matches!(log.source, LoadSource::Run { .. }) => ready + LAST_REPORT_WITHIN,
                None => ready,
            };
            if text.len() < size {
                return Ok(log);
            }
            // The text is cut at `size`, so its last lines don't tell why the attempt died.
            log.cause = None;
            if last_time(&text) > Some(start_is_over + ROUNDING) {
                return Ok(log);
            }
        }
        if log.is_recognised() && log.ready_at().is_none() {
            let problem = format!("its start is longer than {} MiB", MAX_LOG_BYTES >> 20);
            return Ok(ContainerLog { loads: Vec::new(), problem: Some(problem), ..log });
        }
        Ok(log)
    }

    async fn fetch(&self, pod: &Pod, params: &LogParams) -> Result<Vec<u8>, ApiError> {
        let request = async {
            let stream = self.open(pod, params.clone()).await?;
            let mut text = Vec::new();
            let mut stream = std::pin::pin!(stream.take(params.limit_bytes.unwrap_or(0) as u64));
            stream.read_to_end(&mut text).await.map_err(kube::Error::ReadEvents)?;
            Ok(text)
        };
        self.cluster.ask(request).await
    }

    pub(super) fn open(
        &self,
        pod: &Pod,
        params: LogParams,
    ) -> impl Future<Output = kube::Result<impl AsyncBufRead + use<>>> + use<> {
        let (pods, name) = (self.cluster.around(pod).api::<api::Pod>(), pod.name.clone());
        async move { pods.log_stream(&name, &params).await }
    }
}

/// Whether the pod is ready, and the `warmline run` in this container is about to end its load.
fn awaits_report(record: &PodRecord, container: &Container) -> bool {
    let log = record.logs.last(container);
    log.is_some_and(|log| matches!(log.source, LoadSource::Run { .. }) && log.is_loading())
        && record.pod.ready_since().is_some_and(|ready| record::now() - ready < LAST_REPORT_WITHIN)
}

/// Whether a container other than the server has died, or is an init container that took time.
pub(super) fn needs_its_log(container: &Container) -> bool {
    match container.started().zip(container.exit()) {
        Some((started, exit)) if container.has_completed() => exit.at - started > ROUNDING,
        Some(_) => true,
        None => container.role == ContainerRole::Init,
    }
}
