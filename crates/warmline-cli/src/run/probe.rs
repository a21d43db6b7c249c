//! `--ready`: asks whether the server is up, until it is.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use http::{HeaderMap, StatusCode};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use url::Url;
use warmline::__private::console::warn;
use warmline::__private::sync::lock;

use crate::http_client::Client;

const TIMEOUT: Duration = Duration::from_secs(5);
/// The child is not started until the first probe is over.
const TIMEOUT_BEFORE_START: Duration = Duration::from_secs(1);
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// A server may give these for a moment, but a wrong path or a missing key does for good.
const SUSPECT: [u16; 4] = [401, 403, 404, 405];
const SUSPECT_AFTER: Duration = Duration::from_secs(5);

pub(super) struct ReadyProbe {
    url: Url,
    /// Without `--ready`, all that can be asked is whether the request's port is open.
    pub(super) only_connects: bool,
    /// Why the probe has not succeeded, where that may explain a failure.
    refusal: Mutex<Option<String>>,
}

#[derive(PartialEq)]
enum ProbeResult {
    Up,
    Refused(StatusCode),
    Down,
    TooSlow,
}

impl ReadyProbe {
    pub(super) fn new(url: &str) -> Result<Self, String> {
        if let Some(address) =
            Url::parse(url).ok().filter(|it| it.scheme() == "tcp" && it.port().is_some())
        {
            return Ok(Self::of_port(address));
        }
        let url = crate::http_url(url)
            .ok_or("--ready: this is not a URL like `http://127.0.0.1:8000/health` or `tcp://127.0.0.1:8000`")?;
        Ok(Self { url, only_connects: false, refusal: Mutex::default() })
    }

    pub(super) fn of_port(url: Url) -> Self {
        Self { url, only_connects: true, refusal: Mutex::default() }
    }

    pub(super) fn refusal(&self) -> Option<String> {
        lock(&self.refusal).clone()
    }

    /// Call this before the child starts: an answer now is some other server's.
    pub(super) async fn answers_already(&self, client: &Client) -> bool {
        if self.ask(client, TIMEOUT_BEFORE_START).await != ProbeResult::Up {
            return false;
        }
        let flag = if self.only_connects { "--request's port" } else { "--ready" };
        let refusal = format!("{flag} answered before the server was started");
        warn(format!("{refusal}, so it counts only once that other server has gone"));
        *lock(&self.refusal) = Some(refusal);
        true
    }

    pub(super) async fn until_down(&self, client: &Client) {
        let began = Instant::now();
        while matches!(self.ask(client, TIMEOUT).await, ProbeResult::Up | ProbeResult::TooSlow) {
            pause(began).await;
        }
        *lock(&self.refusal) = None;
    }

    pub(super) async fn until_up(&self, client: &Client) {
        let began = Instant::now();
        let mut last_unsuspect = began;
        let mut has_warned = false;
        loop {
            let answer = self.ask(client, TIMEOUT).await;
            match answer {
                ProbeResult::Up => return *lock(&self.refusal) = None,
                ProbeResult::Refused(status) => {
                    *lock(&self.refusal) = Some(format!("--ready last answered {status}"));
                }
                ProbeResult::Down | ProbeResult::TooSlow => {}
            }
            match answer {
                ProbeResult::Refused(status) if SUSPECT.contains(&status.as_u16()) => {
                    if !has_warned && last_unsuspect.elapsed() > SUSPECT_AFTER {
                        has_warned = true;
                        warn(format!("--ready keeps answering {status}; check its path"));
                    }
                }
                _ => last_unsuspect = Instant::now(),
            }
            pause(began).await;
        }
    }

    async fn ask(&self, client: &Client, limit: Duration) -> ProbeResult {
        let answer = match self.only_connects {
            true => timeout(limit, self.connect()).await,
            false => timeout(limit, self.get(client)).await,
        };
        answer.unwrap_or(ProbeResult::TooSlow)
    }

    /// As the kubelet does, this takes 200 to 399 for success.
    async fn get(&self, client: &Client) -> ProbeResult {
        match client.send(&self.url, HeaderMap::new(), None).await.map(|reply| reply.status()) {
            Ok(status) if (200..400).contains(&status.as_u16()) => ProbeResult::Up,
            Ok(status) => ProbeResult::Refused(status),
            Err(_) => ProbeResult::Down,
        }
    }

    async fn connect(&self) -> ProbeResult {
        let addresses = self.url.socket_addrs(|| None).unwrap_or_default();
        if TcpStream::connect(&addresses[..]).await.is_ok() {
            ProbeResult::Up
        } else {
            ProbeResult::Down
        }
    }
}

/// The pause between two probes, which adds about a hundredth to the time that is measured.
pub(super) async fn pause(began: Instant) {
    sleep((began.elapsed() / 100).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
}
