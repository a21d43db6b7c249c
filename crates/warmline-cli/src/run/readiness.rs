//! Runs the probe and then the request, and tells the supervisor how they went.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::StatusCode;
use tokio::runtime::Runtime;
use tokio::time::{sleep, timeout};
use tower::BoxError;
use warmline::__private::console::warn;

use super::output::Backlog;
use super::probe::{ReadyProbe, pause};
use super::request::{FirstRequest, RequestError};
use crate::http_client::Client;
use crate::supervisor::Supervisor;
use crate::supervisor::loads::{IN_FLIGHT, Turn};

const TURN_POLL: Duration = Duration::from_millis(10);
/// If the request has killed the server, its exit is the better reason.
const EXIT_WAIT: Duration = Duration::from_secs(1);
/// The second request may take this much longer than the first.
const SECOND_REQUEST_SLACK: Duration = Duration::from_secs(10);

pub(super) struct ReadinessCheck {
    runtime: Runtime,
    client: Client,
    pub(super) probe: Arc<ReadyProbe>,
    request: Option<FirstRequest>,
    is_another_server_up: bool,
}

impl ReadinessCheck {
    /// Call this before the child starts.
    pub(super) fn new(probe: ReadyProbe, request: Option<FirstRequest>) -> Result<Self, BoxError> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let client = super::http::client()?;
        let is_another_server_up = runtime.block_on(probe.answers_already(&client));
        Ok(Self { runtime, client, probe: Arc::new(probe), request, is_another_server_up })
    }

    pub(super) fn start(self, supervisor: Arc<Supervisor>, output: Backlog) {
        supervisor.loads().distrust_probe(self.is_another_server_up);
        if self.request.is_some() {
            supervisor.loads().expect_request();
        }
        let run = move || self.runtime.block_on(self.run(&supervisor, &output));
        if let Err(error) = std::thread::Builder::new().name("probe".into()).spawn(run) {
            warn(format!("cannot probe: {error}"));
        }
    }

    async fn run(&self, supervisor: &Supervisor, output: &Backlog) {
        if self.is_another_server_up {
            self.probe.until_down(&self.client).await;
            supervisor.loads().distrust_probe(false);
        }
        self.probe.until_up(&self.client).await;
        let answered = Instant::now();
        // What the server said before it answered may show that it is still loading.
        output.cleared().await;
        supervisor.loads().probe_succeeded(answered);
        if let Some(request) = &self.request {
            self.request(request, supervisor, output).await;
        }
        sleep(IN_FLIGHT).await;
        supervisor.loads().tick();
    }

    async fn request(&self, request: &FirstRequest, supervisor: &Supervisor, output: &Backlog) {
        let private = request.private_texts();
        loop {
            let turn = supervisor.loads().begin_request(&private);
            match turn {
                Turn::Now => break,
                Turn::Later => sleep(TURN_POLL).await,
                Turn::Never => return,
            }
        }
        let began = Instant::now();
        let first = self.send_first(request).await;
        let answered = Instant::now();
        output.cleared().await;
        if let Err(error) = first {
            if matches!(error, RequestError::NoAnswer(_)) {
                sleep(EXIT_WAIT).await;
            }
            return supervisor.loads().request_failed(answered, &format!("--request {error}"));
        }
        supervisor.loads().request_answered(answered);

        let limit = answered - began + SECOND_REQUEST_SLACK;
        let began = Instant::now();
        let second = match timeout(limit, request.send(&self.client)).await {
            Ok(Ok(())) => Ok(began.elapsed()),
            Ok(Err(error)) => Err(error.to_string()),
            Err(_) => Err(format!("had no answer after {} s", limit.as_secs())),
        };
        output.cleared().await;
        supervisor.loads().request_repeated(second);
    }

    /// An open port says little, so without `--ready` a server may still ask us to come back.
    async fn send_first(&self, request: &FirstRequest) -> Result<(), RequestError> {
        let began = Instant::now();
        loop {
            match request.send(&self.client).await {
                Err(RequestError::Status(StatusCode::SERVICE_UNAVAILABLE))
                    if self.probe.only_connects =>
                {
                    pause(began).await;
                }
                result => return result,
            }
        }
    }
}
